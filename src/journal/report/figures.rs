//! The parts of a report. Their field names are those of `--json`, which scripts rely on.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::id::CallId;

pub(super) const SUCCEEDED: &str = "succeeded";
/// The outcome of a call that another program took over and never reported on.
pub(super) const UNKNOWN: &str = "unknown";

/// Calls by `succeeded` or their kind of error. As text, since a later release may add kinds.
pub(super) type Outcomes = BTreeMap<String, u64>;

#[derive(Clone, Debug, Serialize)]
pub(super) struct ToolFigures {
    pub(super) tool: String,
    pub(super) calls: u64,
    pub(super) failures: u64,
    pub(super) median_us: Option<u64>,
    pub(super) p95_us: Option<u64>,
    pub(super) total_us: u64,
    pub(super) share: f64,
}

/// Enough to know a call, and to find its lines in the journal.
#[derive(Clone, Debug, Serialize)]
pub(super) struct CallLabel {
    pub(super) runtime: String,
    pub(super) call_id: CallId,
    pub(super) tool: String,
    pub(super) input_preview: String,
    #[serde(skip)]
    pub(super) summary: String,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct SlowCall {
    #[serde(flatten)]
    pub(super) call: CallLabel,
    pub(super) duration_us: u64,
    pub(super) outcome: String,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Denials {
    pub(super) rule: Option<String>,
    /// That of the first, where a rule gave several.
    pub(super) reason: String,
    pub(super) count: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Waiting {
    pub(super) questions: u64,
    pub(super) total_us: u64,
    /// The questions whose waits are not known, and so not in the total.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) untimed: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct ModelFigures {
    pub(super) model: String,
    pub(super) responses: u64,
    pub(super) input_tokens: u64,
    pub(super) output_tokens: u64,
    pub(super) cost: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Unfinished {
    pub(super) count: u64,
    /// How many of them have the outcome [`UNKNOWN`].
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) unknown: u64,
    pub(super) first: Vec<UnfinishedCall>,
}

pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct UnfinishedCall {
    #[serde(flatten)]
    pub(super) call: CallLabel,
    pub(super) stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) outcome: Option<&'static str>,
}

/// How far a call had come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    Requested,
    AwaitingApproval,
    Started,
}

/// A sum that no number in a file can overflow.
pub(super) fn sum(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, u64::saturating_add)
}

/// The middle value, or the mean of the two middle ones.
pub(super) fn median(sorted: &[u64]) -> Option<u64> {
    let upper = *sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// The smallest value that at least 95% do not exceed.
pub(super) fn p95(sorted: &[u64]) -> Option<u64> {
    sorted.get((sorted.len() - sorted.len() / 20).checked_sub(1)?).copied()
}

/// The calls that one rule would have stopped, had it been enforced.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Unenforced {
    /// `ask` or `deny`.
    pub(super) would_have: String,
    pub(super) rule: Option<String>,
    pub(super) reason: String,
    pub(super) count: u64,
}

/// A question that people approved each time, and the allow rule that could replace it.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(not(feature = "rules"), allow(dead_code))]
pub(super) struct AlwaysApproved {
    pub(super) tool: String,
    pub(super) server: Option<String>,
    pub(super) approvals: u64,
    /// A section for the configuration file.
    pub(super) rule: String,
}
