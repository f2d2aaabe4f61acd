//! The fields of payloads that are counted. Kinds are text: what a later release adds must not matter.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::event::payload::Usage;

#[derive(Deserialize)]
pub(super) struct Requested<'a> {
    #[serde(borrow)]
    pub(super) tool: Cow<'a, str>,
    #[cfg(feature = "rules")]
    pub(super) server: Option<String>,
    #[serde(default)]
    pub(super) input: Value,
    pub(super) detail: Option<String>,
    /// These three are on audit lines alone.
    pub(super) original_tool: Option<String>,
    pub(super) kind: Option<String>,
    #[serde(default)]
    pub(super) unsynced: bool,
}

#[derive(Deserialize)]
pub(super) struct Ended<'a> {
    #[serde(borrow)]
    pub(super) tool: Cow<'a, str>,
    pub(super) duration_us: u64,
    pub(super) kind: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Granted<'a> {
    #[serde(borrow)]
    pub(super) rule: Option<Cow<'a, str>>,
    pub(super) reason: Option<String>,
    pub(super) unenforced: Option<String>,
    #[cfg(feature = "rules")]
    pub(super) source: Option<crate::policy::DecisionSource>,
}

#[derive(Deserialize)]
pub(super) struct Resolved {
    pub(super) answer: String,
    pub(super) waited_us: u64,
}

#[derive(Deserialize)]
pub(super) struct Responded {
    pub(super) model: String,
    pub(super) usage: Option<Usage>,
}

#[derive(Deserialize)]
pub(super) struct Dropped {
    pub(super) count: u64,
}
