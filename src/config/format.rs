//! Format version 1. Files are stored, so keys may be added here but never changed or removed.

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use toml::Spanned;

use super::permission::Permission;
use super::source::{ConfigError, Source};
use super::{limit, rule_test};
use crate::Patterns;
use crate::policy::rules::check_tool_pattern;
use crate::redact::Detail;

const VERSION: i64 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    version: Option<Spanned<i64>>,
    pub(super) include: Option<Spanned<Texts>>,
    #[serde(default)]
    pub(super) permission: Permission,
    #[serde(default)]
    pub(super) redact: Redact,
    pub(super) truncate: Option<Truncate>,
    pub(super) timeout: Option<Timeout>,
    pub(super) retry: Option<Retry>,
    pub(super) repeat: Option<Repeat>,
    pub(super) journal: Option<super::journal::Section>,
    #[serde(default)]
    pub(super) limits: Vec<Spanned<limit::Section>>,
    #[cfg(feature = "store")]
    pub(super) store: Option<Spanned<super::store::Section>>,
    #[cfg(not(feature = "store"))]
    pub(super) store: Option<Spanned<de::IgnoredAny>>,
    #[cfg(feature = "agents")]
    #[serde(default)]
    pub(super) hooks: Vec<Spanned<super::hooks::Section>>,
    #[cfg(not(feature = "agents"))]
    #[serde(default)]
    pub(super) hooks: Vec<Spanned<de::IgnoredAny>>,
    #[serde(default)]
    pub(super) tools: super::tools::Section,
    #[serde(default)]
    pub(super) routes: Vec<Spanned<Route>>,
    #[serde(default)]
    pub(super) test: Vec<Spanned<rule_test::Written>>,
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
            source.error_at(error.span().map_or(0, |span| span.start), cause)
        };
        let file = toml::from_str::<Self>(&source.text);
        // A newer file likely fails on a key that this release lacks, but its version is the cause.
        let version = match &file {
            Ok(file) => file.version.clone(),
            Err(_) => toml::from_str::<Versioned>(&source.text).map_err(locate)?.version,
        };
        match version {
            Some(version) if *version.get_ref() != VERSION => Err(source.error(
                &version,
                format!("this release reads format version {VERSION}, not {}", version.get_ref()),
            )),
            _ => file.map_err(locate),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[redact]` section")]
pub(super) struct Redact {
    pub(super) patterns: Option<Spanned<Texts>>,
    pub(super) env: Option<Texts>,
    pub(super) detail: Option<Detail>,
    pub(super) allow_markers_in: Option<Spanned<Tools>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[truncate]` section")]
pub(super) struct Truncate {
    pub(super) max_bytes: NonZeroUsize,
    pub(super) spill_to: Option<PathBuf>,
    pub(super) spill_max_bytes: Option<u64>,
    pub(super) spill_max_age: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[timeout]` section")]
pub(super) struct Timeout {
    pub(super) default: Option<Time>,
    pub(super) grace: Option<Time>,
    #[serde(default)]
    pub(super) tools: BTreeMap<String, Spanned<Time>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[retry]` section")]
pub(super) struct Retry {
    pub(super) attempts: NonZeroU32,
    pub(super) backoff: Option<Time>,
    pub(super) max_backoff: Option<Time>,
    pub(super) assume_idempotent: Option<Spanned<Tools>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[repeat]` section")]
pub(super) struct Repeat {
    pub(super) warn_at: Option<NonZeroU32>,
    pub(super) refuse_at: Option<NonZeroU32>,
    pub(super) except: Option<Spanned<Tools>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[routes]]` section")]
pub(super) struct Route {
    pub(super) tool: Spanned<Tools>,
    pub(super) to: Option<Spanned<String>>,
    pub(super) on_failure: Option<Spanned<String>>,
}

/// A length of time with its unit, such as `"30s"` or `"1h 30m"`.
#[derive(Clone, Copy)]
pub(super) struct Time(pub(super) Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let text = String::deserialize(reader).ok();
        let time = text.and_then(|text| text.trim().parse::<jiff::SignedDuration>().ok());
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
