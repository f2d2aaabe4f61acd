//! Format version 1. Files are stored, so keys may be added here but never changed or removed.
//!
//! The doc comment of each key, here and in the other sections, is what an editor shows for it.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};

use super::permission::Permission;
use super::source::{ConfigError, Source, Spanned};
use super::{limit, rule_test};
use crate::Patterns;
use crate::policy::rules::check_tool_pattern;
use crate::redact::Detail;

const VERSION: i64 = 1;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    /// The version of this format, which is 1.
    pub(super) version: Option<Spanned<i64>>,
    /// Other files whose rules and settings add to these, from this file's folder or from `~`. No
    /// file can loosen another's deny or ask rules.
    pub(super) include: Option<Spanned<Texts>>,
    /// Built-in packs of rules to turn on. `tower-tool packs` lists them.
    #[cfg_attr(test, schemars(extend("items" = super::packs::name_schema())))]
    pub(super) packs: Option<Spanned<Texts>>,
    /// Rules of this file's own packs to leave out, such as "git/branch-delete".
    pub(super) without: Option<Spanned<Texts>>,
    /// Which calls may run. Deny beats ask and ask beats allow, in any order.
    #[serde(default)]
    pub(super) permission: Permission,
    /// Asks before a call with an effect whose arguments have no origin.
    #[cfg(feature = "flow")]
    pub(super) flow: Option<super::flow::Section>,
    #[cfg(not(feature = "flow"))]
    #[cfg_attr(test, schemars(skip))]
    pub(super) flow: Option<Spanned<de::IgnoredAny>>,
    /// Secrets to remove from results and records. Well-known keys and tokens are always removed.
    #[serde(default)]
    pub(super) redact: Redact,
    /// What events and journals record of the user.
    pub(super) events: Option<Events>,
    /// Shortens results that are too large for the model.
    pub(super) truncate: Option<Truncate>,
    /// How long a call may run.
    pub(super) timeout: Option<Timeout>,
    /// Repeats a failed call if its tool did not start, or is read-only or idempotent.
    pub(super) retry: Option<Retry>,
    /// Warns, and then stops, a model that makes the same call again and again.
    pub(super) repeat: Option<Repeat>,
    /// Whether a journal is required, and when its file is rotated.
    pub(super) journal: Option<super::journal::Section>,
    /// How many calls may run, in all or at once. A call must pass every limit that fits its tool.
    #[serde(default)]
    pub(super) limits: Vec<Spanned<limit::Section>>,
    /// The database in which questions wait and limits count, over restarts and between processes.
    #[cfg(feature = "store")]
    pub(super) store: Option<Spanned<super::store::Section>>,
    #[cfg(not(feature = "store"))]
    #[cfg_attr(test, schemars(skip))]
    pub(super) store: Option<Spanned<de::IgnoredAny>>,
    /// The team's server, where questions wait and to which records are sent.
    #[cfg(feature = "store")]
    pub(super) team: Option<Spanned<super::team::Section>>,
    #[cfg(not(feature = "store"))]
    #[cfg_attr(test, schemars(skip))]
    pub(super) team: Option<Spanned<de::IgnoredAny>>,
    /// Runs a tool at most once for a key, and gives the result that it kept to a later call.
    #[cfg(feature = "store")]
    #[serde(default)]
    pub(super) idempotency: Vec<Spanned<super::idempotency::Section>>,
    #[cfg(not(feature = "store"))]
    #[serde(default)]
    #[cfg_attr(test, schemars(skip))]
    pub(super) idempotency: Vec<Spanned<de::IgnoredAny>>,
    /// Has the operating system confine commands: what the rules deny is hidden or read-only, and
    /// writes stay in the root. It needs Linux.
    #[cfg(feature = "sandbox")]
    pub(super) sandbox: Option<super::sandbox::Section>,
    #[cfg(not(feature = "sandbox"))]
    #[cfg_attr(test, schemars(skip))]
    pub(super) sandbox: Option<Spanned<de::IgnoredAny>>,
    /// Scripts that run before or after a call, by the protocol of Claude Code's hooks.
    #[cfg(feature = "agents")]
    #[serde(default)]
    pub(super) hooks: Vec<Spanned<super::hooks::Section>>,
    #[cfg(not(feature = "agents"))]
    #[serde(default)]
    #[cfg_attr(test, schemars(skip))]
    pub(super) hooks: Vec<Spanned<de::IgnoredAny>>,
    /// Which of an MCP server's tools `tower-tool proxy` offers.
    #[serde(default)]
    pub(super) tools: super::tools::Section,
    /// Sends calls to another tool, which gets the same input and needs its own permission.
    #[serde(default)]
    pub(super) routes: Vec<Spanned<Route>>,
    /// Calls, and what the rules must say about them. `tower-tool test` checks these.
    #[serde(default)]
    pub(super) test: Vec<Spanned<rule_test::Section>>,
}

impl File {
    pub(super) fn parse(source: &Source) -> Result<Self, ConfigError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Spanned<i64>>,
        }
        let locate = |error: toml::de::Error| {
            let cause = error.message().trim_end().replace(
                "expected a sequence",
                "expected a list, or sections in [[double brackets]]",
            );
            let is_unknown = cause.starts_with("unknown ");
            let error = source.error_at(error.span().map_or(0, |span| span.start), cause);
            if is_unknown { error.with_upgrade_hint() } else { error }
        };
        let locate_syntax = |error| {
            let error = locate(error);
            let line = error.line().and_then(|number| source.text.lines().nth(number - 1));
            match line.and_then(lookalike) {
                Some(hint) => error.with_hint(hint),
                None => error,
            }
        };
        let file = toml::from_str::<Self>(&source.text);
        // A newer file likely fails on a key that this release lacks, but its version is the cause.
        let version = match &file {
            Ok(file) => file.version.clone(),
            Err(_) => toml::from_str::<Versioned>(&source.text).map_err(locate_syntax)?.version,
        };
        let Some(version) = version.filter(|version| *version.get_ref() != VERSION) else {
            return file.map_err(locate);
        };
        let number = *version.get_ref();
        let mend = if number > VERSION {
            ": the file needs a newer one, so upgrade tower-tool"
        } else {
            ""
        };
        let cause = format!("this release reads format version {VERSION}, not {number}{mend}");
        Err(source.error(&version, cause))
    }
}

/// Text from a web page or a word processor has characters that look right, and that TOML refuses.
fn lookalike(line: &str) -> Option<String> {
    line.chars().find_map(|found| {
        let what = match found {
            '‘' | '’' | '“' | '”' => "a curly quotation mark",
            '\u{200b}' | '\u{2060}' => "an invisible character",
            _ if found.is_whitespace() && !found.is_ascii() => "an unusual space",
            _ => return None,
        };
        Some(format!("this line has {what}, U+{:04X}", u32::from(found)))
    })
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[redact]` section")]
pub(super) struct Redact {
    /// Regular expressions whose matches are removed. A group named `secret` narrows what is
    /// removed.
    pub(super) patterns: Option<Spanned<Texts>>,
    /// Environment variables whose values are removed, if they are set.
    pub(super) env: Option<Texts>,
    /// Whether mail addresses, telephone numbers, card numbers and IBANs are kept out of records. The
    /// model and a person who is asked still read them.
    #[serde(default)]
    pub(super) personal_data: bool,
    /// How much of a call's input and result the events and the journal carry. "summary" by
    /// default.
    pub(super) detail: Option<Detail>,
    /// The tools whose input may hold a redaction or truncation marker. Other tools are kept from
    /// writing one back.
    pub(super) allow_markers_in: Option<Spanned<Tools>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "an `[events]` section")]
pub(super) struct Events {
    /// The user's attributes that are recorded, such as "tenant". Their values are never redacted.
    pub(super) record_attributes: Option<Texts>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[truncate]` section")]
pub(super) struct Truncate {
    /// The largest result that the model gets, in bytes.
    pub(super) max_bytes: NonZeroUsize,
    /// A folder that keeps each whole result in a file, from the root or from `~`.
    pub(super) spill_to: Option<PathBuf>,
    /// The oldest files in that folder are removed to keep it under this size. No limit by default.
    pub(super) spill_max_bytes: Option<u64>,
    /// Files older than this, such as "168h", are removed when the next one is written.
    pub(super) spill_max_age: Option<Time>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[timeout]` section")]
pub(super) struct Timeout {
    /// The time limit, such as "30s", of every tool that `tools` does not name. None by default.
    pub(super) default: Option<Time>,
    /// How long a tool may clean up after its time is over, such as "2s". Not at all by default.
    pub(super) grace: Option<Time>,
    /// Time limits by tool pattern, as in `{ "build*" = "10m" }`. The first match counts.
    #[serde(default)]
    pub(super) tools: BTreeMap<String, Spanned<Time>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[retry]` section")]
pub(super) struct Retry {
    /// How often a call is tried, including the first time.
    pub(super) attempts: NonZeroU32,
    /// The first wait, which doubles with each attempt. "200ms" by default.
    pub(super) backoff: Option<Time>,
    /// The longest wait. "10s" by default, or `backoff` if that is longer.
    pub(super) max_backoff: Option<Time>,
    /// Tools that are safe to repeat although they are not declared so.
    pub(super) assume_idempotent: Option<Spanned<Tools>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[repeat]` section")]
pub(super) struct Repeat {
    /// From this many same calls on, the result carries a warning. 3 by default.
    pub(super) warn_at: Option<NonZeroU32>,
    /// From this many same calls on, the call is refused. 5 by default.
    pub(super) refuse_at: Option<NonZeroU32>,
    /// Tools that may be called again and again, such as those that poll.
    pub(super) except: Option<Spanned<Tools>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[[routes]]` section")]
pub(super) struct Route {
    /// The tools whose calls are sent elsewhere, with `*` and `?` as wildcards.
    pub(super) tool: Spanned<Tools>,
    /// The tool that always runs in their place. Give this or `on_failure`.
    pub(super) to: Option<Spanned<String>>,
    /// The tool that runs after a failure, or after a timeout of a tool that is safe to repeat.
    pub(super) on_failure: Option<Spanned<String>>,
}

/// A length of time with its unit, such as `"30s"` or `"1h 30m"`.
#[derive(Clone, Copy)]
pub(super) struct Time(pub(super) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let text = String::deserialize(reader).ok();
        let in_days = |text: &str| {
            let span: jiff::Span = text.parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()
        };
        let time = text.and_then(|text| text.trim().parse().ok().or_else(|| in_days(text.trim())));
        match time.filter(|time| time.is_positive()) {
            Some(time) => Ok(Self(time.unsigned_abs())),
            None => Err(de::Error::custom(
                r#"expected a time above zero with its unit, such as "500ms", "30s", "5m" or "24h""#,
            )),
        }
    }
}

/// One string or a list of them.
pub(super) struct Texts {
    pub(super) items: Vec<String>,
    /// Where each item of a list begins.
    offsets: Vec<usize>,
}

impl Texts {
    pub(super) fn offset_of(texts: &Spanned<Self>, item: &str) -> usize {
        let Self { items, offsets } = texts.get_ref();
        let found = items.iter().zip(offsets).find(|(text, _)| *text == item);
        found.map_or(texts.span().start, |(_, offset)| *offset)
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Texts;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a list of strings")
            }

            fn visit_str<E>(self, text: &str) -> Result<Texts, E> {
                Ok(Texts { items: vec![text.into()], offsets: Vec::new() })
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Texts, A::Error> {
                let mut texts = Texts { items: Vec::new(), offsets: Vec::new() };
                while let Some(item) = list.next_element::<Spanned<String>>()? {
                    texts.offsets.push(item.span().start);
                    texts.items.push(item.into_inner());
                }
                Ok(texts)
            }
        }

        reader.deserialize_any(OneOrMany)
    }
}

/// Patterns over the names of tools.
#[derive(Deserialize)]
#[serde(try_from = "Texts")]
pub(super) struct Tools(pub(super) Patterns);

impl TryFrom<Texts> for Tools {
    type Error = String;

    fn try_from(Texts { items, .. }: Texts) -> Result<Self, String> {
        if items.is_empty() {
            return Err("the list of tools is empty, so it would match nothing".into());
        }
        items
            .iter()
            .try_for_each(|pattern| check_tool_pattern(pattern))
            .map_err(|why| why.to_string())?;
        Ok(Self(items.into()))
    }
}
