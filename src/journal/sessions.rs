//! The starts of coding agents' sessions, by which an idle machine is told from an unguarded one.

use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{io, iter};

use serde::{Deserialize, Serialize};

use super::error::{Fault, JournalError};
use super::line::{Incomplete, Line, Place, as_text, rfc_3339};
use super::writer::{Journal, Sink};
use super::{JournalReader, steps};
use crate::id::Ids;
use crate::redact::Redactor;
#[cfg(feature = "store")]
use crate::store::journal::{FEW_ROWS, Label, Row, Terms};

pub(super) const SESSION_STARTED: &str = "audit.session";

/// Two starts of one session within this time are one, which two hooks were told of.
const SAME_START: Duration = Duration::from_secs(10);
/// How far back in a file the other hook's line is looked for.
const TAIL_BYTES: u64 = 256 << 10;

/// The start of a coding agent's session. `Serialize` gives a line of
/// `tower-tool log --sessions --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RecordedSession {
    /// When it started, or was resumed.
    #[serde(serialize_with = "rfc_3339")]
    pub time: SystemTime,
    /// The agent's id for it.
    pub session_id: Option<String>,
    /// Whose it is.
    pub user: Option<String>,
    /// Such as `claude`.
    pub agent: Option<String>,
    /// The machine's name.
    pub host: Option<String>,
    /// Where it was started.
    pub folder: String,
    /// As [for a call](super::RecordedCall::repository).
    pub repository: Option<String>,
    /// The version of tower-tool that recorded it.
    pub version: String,
    /// The hash of the policy in force.
    pub policy: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Data {
    folder: String,
    version: String,
}

impl Journal {
    /// Writes down that `user` has started `session` in `folder`, with the [agent](Self::with_agent),
    /// the [policy](Self::with_policy) and this crate's version. It writes nothing if another
    /// process has just recorded that start.
    ///
    /// # Errors
    ///
    /// If the line cannot be written.
    pub async fn record_session_start(
        &self,
        session: &str,
        user: &str,
        folder: &Path,
        redactor: &Redactor,
    ) -> Result<(), JournalError> {
        let (runtime, time) = (self.runtime_of(session), SystemTime::now());
        let place = Place { runtime, seq: steps::first_seq(), time };
        let (session_id, principal_id) = (Some(session.into()), Some(user.into()));
        let ids = Ids { session_id, principal_id, ..Ids::default() };
        let site = self.sites().of_folder(folder, redactor);
        let folder = redactor.redact(&folder.to_string_lossy()).into();
        let data = Data { folder, version: env!("CARGO_PKG_VERSION").into() };
        let line = place.line(SESSION_STARTED, ids.clone(), data).at(site);
        match self.sink() {
            Sink::File(file, path) => {
                let appended = self.append(file, false, |tail| {
                    let (tail, mut lines) = (tail.read(TAIL_BYTES)?, Vec::new());
                    if !String::from_utf8_lossy(&tail).lines().any(|text| is_start(text, &place)) {
                        self.push(&mut lines, SESSION_STARTED, time, &line)?;
                    }
                    Ok(lines)
                });
                appended.map_err(|error: io::Error| Fault::from(error).at(Some(path)))
            }
            #[cfg(feature = "store")]
            Sink::Store(writer) => {
                let terms = Terms { keep_for: writer.keep_for, syncs: false };
                let mut copy = super::outbox::Copied::default();
                let rows = |newest: &[String]| {
                    if newest.iter().any(|text| is_start(text, &place)) {
                        return Ok(Vec::new());
                    }
                    let rows =
                        vec![Row::new(self.text_of(SESSION_STARTED, time, &line)?, ids, time)];
                    copy = self.copy_rows(&rows);
                    Ok(rows)
                };
                let added = writer.table.append_after(Label::Session(session), terms, rows).await;
                added.map_err(|error| Fault::from(io::Error::other(error)).at(None))?;
                copy.finish(None, false).map_err(|error| Fault::from(error).at(None))?;
                writer.table.clean_up(FEW_ROWS).await;
                Ok(())
            }
        }
    }
}

/// Whether `text` is the line of the start that would be written at `place`.
fn is_start(text: &str, place: &Place) -> bool {
    let is_same = |line: Line<'_>| {
        let apart = place.time.duration_since(line.time()).unwrap_or_else(|later| later.duration());
        line.event == SESSION_STARTED
            && line.runtime == place.runtime.as_str()
            && apart < SAME_START
    };
    text.contains(SESSION_STARTED) && serde_json::from_str(text).is_ok_and(is_same)
}

impl JournalReader {
    /// Iterates over the [starts of sessions](Journal::record_session_start), up to the first error.
    pub fn sessions(self) -> impl Iterator<Item = Result<RecordedSession, JournalError>> + Send {
        let mut reader = Some(self);
        iter::from_fn(move || {
            loop {
                let mut found = None;
                let stepped = reader.as_mut()?.step(|line| {
                    found = RecordedSession::of(line)?;
                    Ok(())
                });
                match stepped {
                    Ok(true) if found.is_some() => return found.map(Ok),
                    Ok(true) => {}
                    ended => {
                        reader = None;
                        return ended.err().map(Err);
                    }
                }
            }
        })
    }
}

impl RecordedSession {
    /// `None` for a line about anything else.
    fn of(line: &Line<'_>) -> Result<Option<Self>, Incomplete> {
        if line.event != SESSION_STARTED {
            return Ok(None);
        }
        let Data { folder, version } = line.data()?;
        Ok(Some(Self {
            time: line.time(),
            session_id: line.session_id.as_deref().map(Into::into),
            user: line.principal_id.as_deref().map(Into::into),
            agent: line.agent.as_deref().map(Into::into),
            host: as_text(line.host),
            folder,
            repository: as_text(line.repository),
            version,
            policy: line.policy.as_deref().map(Into::into),
        }))
    }
}
