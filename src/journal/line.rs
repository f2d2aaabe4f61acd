//! One line of a journal, as it is read and as the journal itself writes it.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::site::Site;
use crate::Ticket;
use crate::event::Event;
use crate::event::id::Attributes;
use crate::id::{CallId, Ids, RuntimeId};

/// The name of the line that is written before a call goes on to its tool.
pub(super) const AUDIT_RECORD: &str = "audit.call";
/// The name of the line that is written before a caller hears that its call was refused.
pub(super) const AUDIT_REFUSAL: &str = "audit.refused";

/// A line as it is read. The payload is left unparsed, as most of them are never needed.
#[derive(Deserialize)]
pub(super) struct Line<'a> {
    pub(super) v: u64,
    #[serde(borrow)]
    pub(super) runtime: Cow<'a, str>,
    #[serde(rename = "time", deserialize_with = "unix_micros")]
    pub(super) time_us: i64,
    #[serde(borrow)]
    pub(super) event: Cow<'a, str>,
    pub(super) call_id: Option<CallId>,
    pub(super) parent_id: Option<CallId>,
    #[serde(borrow, default)]
    pub(super) session_id: Option<Cow<'a, str>>,
    #[serde(borrow, default)]
    pub(super) principal_id: Option<Cow<'a, str>>,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    #[serde(borrow, default)]
    pub(super) agent: Option<Cow<'a, str>>,
    #[serde(borrow, default)]
    pub(super) policy: Option<Cow<'a, str>>,
    /// This and the next four are for [`as_text`], since a shipper may have put something else under
    /// such a name.
    #[serde(borrow)]
    pub(super) subagent: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) host: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) cwd: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) repository: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) version: Option<&'a RawValue>,
    /// A [`CallContext`].
    #[serde(borrow)]
    pub(super) context: Option<&'a RawValue>,
    /// On the line at which another program took the call over, and on that call's ending.
    #[serde(borrow, default)]
    pub(super) handoff: Option<Cow<'a, str>>,
    /// A [`Ticket`], on the first of those two lines.
    #[serde(borrow)]
    pub(super) ticket: Option<&'a RawValue>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// A known event lacks something that it must have.
pub(super) struct Incomplete;

impl<'a> Line<'a> {
    pub(super) fn data<T: Deserialize<'a>>(&self) -> Result<T, Incomplete> {
        serde_json::from_str(self.data.ok_or(Incomplete)?.get()).map_err(|_| Incomplete)
    }

    pub(super) fn attributes(&self) -> Attributes {
        self.attributes.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub(super) fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_micros(self.time_us.max(0).unsigned_abs())
    }

    /// The same for a line and its copy in another file.
    pub(super) fn fingerprint(&self) -> u64 {
        let ids = (&self.runtime, self.call_id, &self.session_id, &self.principal_id);
        let fields = (ids, self.time_us, &self.event, self.data.map(RawValue::get));
        std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), fields)
    }

    pub(super) fn call(&self) -> Result<CallId, Incomplete> {
        self.call_id.ok_or(Incomplete)
    }
}

pub(super) fn as_text(field: Option<&RawValue>) -> Option<String> {
    serde_json::from_str(field?.get()).ok()
}

fn unix_micros<'de, D: serde::Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
    let time: jiff::Timestamp =
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)?;
    Ok(time.as_microsecond())
}

/// A line whose place the journal chooses: a gap left by a failed write, an audit record, or an event
/// of a runtime that several processes stand for.
#[derive(Serialize)]
pub(super) struct OwnLine<'a, T> {
    v: u32,
    #[serde(flatten)]
    place: &'a Place,
    event: &'a str,
    #[serde(flatten)]
    ids: Ids,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) handoff: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ticket: Option<&'a Ticket>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) context: Option<CallContext>,
    #[serde(flatten)]
    pub(super) site: Option<Site<'a>>,
    data: T,
}

impl<'a, T> OwnLine<'a, T> {
    pub(super) fn at(self, site: Site<'a>) -> Self {
        Self { site: Some(site), ..self }
    }

    pub(super) fn with_context(self, context: Option<CallContext>) -> Self {
        Self { context, ..self }
    }
}

/// Where a line stands among the events of its runtime.
#[derive(Serialize)]
pub(super) struct Place {
    pub(super) runtime: RuntimeId,
    pub(super) seq: u64,
    #[serde(serialize_with = "rfc_3339")]
    pub(super) time: SystemTime,
}

impl Place {
    pub(super) fn of(event: &Event) -> Self {
        Self { runtime: event.runtime_id().clone(), seq: event.seq(), time: event.time() }
    }

    pub(super) fn line<'a, T>(&'a self, event: &'a str, ids: Ids, data: T) -> OwnLine<'a, T> {
        let (handoff, ticket, context, site) = (None, None, None, None);
        OwnLine {
            v: Event::FORMAT_VERSION,
            place: self,
            event,
            ids,
            handoff,
            ticket,
            context,
            site,
            data,
        }
    }
}

pub(super) fn rfc_3339<S: serde::Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    let time = jiff::Timestamp::try_from(*time).map_err(serde::ser::Error::custom)?;
    to.collect_str(&format_args!("{time:.6}"))
}

/// A line with what its journal knows and its event does not.
#[derive(Serialize)]
pub(super) struct Labelled<'a, L> {
    #[serde(flatten)]
    pub(super) line: L,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) agent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) subagent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) policy: Option<Arc<str>>,
}

/// An event with the site of its call.
#[derive(Serialize)]
pub(super) struct Sited<'a> {
    #[serde(flatten)]
    pub(super) event: &'a Event,
    #[serde(flatten)]
    pub(super) site: Site<'a>,
}

/// What rules saw of a call beside its name, its server and its input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CallContext {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tool_aliases: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) server_aliases: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) working_folders: Vec<String>,
    pub(super) read_only: bool,
}

/// Compact JSON that also escapes the three characters at which some readers split lines.
struct OneLine;

impl serde_json::ser::Formatter for OneLine {
    fn write_string_fragment<W: io::Write + ?Sized>(
        &mut self,
        to: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        if !text.is_ascii() {
            let is_break = |(_, c): &(usize, char)| matches!(c, '\u{85}' | '\u{2028}' | '\u{2029}');
            while let Some((at, separator)) = text.char_indices().find(is_break) {
                write!(to, "{}\\u{:04x}", &text[..at], u32::from(separator))?;
                text = &text[at + separator.len_utf8()..];
            }
        }
        to.write_all(text.as_bytes())
    }
}

/// Adds one whole line to `lines`.
pub(super) fn push(lines: &mut Vec<u8>, line: &impl Serialize) -> io::Result<()> {
    push_json(lines, line)?;
    lines.push(b'\n');
    Ok(())
}

/// Adds `value` as a part of a line.
pub(super) fn push_json(line: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(line, OneLine))?)
}
