//! Why a flow asks, and trying it on an invented session.

use std::fmt;

use futures_util::FutureExt;
use tower::BoxError;

use super::Flow;
use super::learn::Consent;
use super::ledger::Ledger;
use super::state::Head;
use crate::event::id::SessionId;
use crate::policy::Decision;
use crate::util::text::quoted;
use crate::{ToolCall, ToolResult};

/// A flow's decision about a call, with the origin of each argument.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub(super) decision: Decision,
    pub(super) findings: Vec<Finding>,
    pub(super) level: Option<&'static str>,
}

impl Explanation {
    /// An allow, or a question for a person. A flow denies nothing.
    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// If the flow is that of several levels, the highest one that asks.
    pub fn level(&self) -> Option<&str> {
        self.level
    }

    /// What each section that holds found in the call. A read has none.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

/// One value of a call, and where it is from. It displays as a clause.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Such as `to` or `attachments.file_id`.
    pub argument: String,
    /// The value, or a link in a free argument. It is empty for a free argument as a whole.
    pub value: String,
    /// Where it is from.
    pub source: Source,
}

/// Where a value is from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The user's own words.
    User,
    /// A listed value.
    Listed {
        /// The pattern that it fits.
        pattern: String,
    },
    /// A result that an origin names.
    Result {
        /// The tool that gave it.
        tool: String,
    },
    /// A call that a person approved in this session.
    Approval,
    /// The argument is free, and needs no origin.
    Free,
    /// The argument is free, but the session may have read a secret.
    Secret {
        /// The tool that gave it. `None` if the session's beginning is not on record.
        tool: Option<String>,
    },
    /// It has no origin.
    Unknown {
        /// The tool in whose result it first appeared. This only explains, and never decides.
        seen_in: Option<String>,
    },
}

impl Source {
    /// Whether the value may pass unasked.
    pub(super) fn is_proof(&self) -> bool {
        !matches!(self, Self::Secret { .. } | Self::Unknown { .. })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let argument = quoted(&self.argument);
        // `true` or `7` says nothing without its name, and a long value is not quoted.
        let is_telling = self.value.len() <= 200
            && self.value.contains(char::is_alphabetic)
            && !matches!(&*self.value, "true" | "false");
        let value = match &*self.value {
            value if is_telling => quoted(value),
            value if value.is_empty() || value.len() > 200 => format!("the value of {argument}"),
            value => format!("{} in {argument}", quoted(value)),
        };
        match &self.source {
            Source::User => write!(f, "{value} is from you"),
            Source::Listed { pattern } => write!(f, "{value} is listed as {}", quoted(pattern)),
            Source::Result { tool } => write!(f, "{value} is from the result of {}", quoted(tool)),
            Source::Approval => write!(f, "{value} was approved earlier"),
            Source::Free => write!(f, "{argument} is free"),
            Source::Secret { tool: Some(tool) } => {
                write!(f, "{argument} may hold the secret result of {}", quoted(tool))
            }
            Source::Secret { tool: None } => write!(f, "{argument} may hold a secret result"),
            Source::Unknown { seen_in: None } => write!(f, "{value} is not from you"),
            Source::Unknown { seen_in: Some(tool) } => {
                let tool = quoted(tool);
                write!(f, "{value} is not from you; it first appeared in the result of {tool}")
            }
        }
    }
}

/// An invented session on which to try a flow. No tool runs, and nothing is stored.
#[derive(Debug)]
pub struct Trial {
    flow: Flow,
    id: SessionId,
}

impl Flow {
    /// Begins an invented session that has read nothing.
    pub fn trial(&self) -> Trial {
        let trial = Trial { flow: Self::of(self.sections()), id: "trial".into() };
        at_once(trial.flow.history(trial.id.clone(), None).begin());
        trial
    }
}

impl Trial {
    /// As [`History::user_said`](super::History::user_said).
    pub fn user_said(&mut self, text: &str) {
        at_once(self.ledger().hear(text));
    }

    /// A person has approved `call`.
    pub fn approved(&mut self, call: &ToolCall) {
        at_once(self.ledger().note_consent(&self.flow.sections(), call, Consent::Given));
    }

    /// `call` has run, and ended with `result`.
    pub fn ran(&mut self, call: &ToolCall, result: &ToolResult) {
        let (ledger, sections) = (self.ledger(), self.flow.sections());
        at_once(ledger.note_start(&sections, call));
        at_once(ledger.note_result(&sections, call, result));
    }

    /// Calls have run of which nothing is known, so each `secret` and `after` entry counts as met.
    pub fn lose(&mut self) {
        at_once(self.ledger().update(|head: &mut Head| head.watched.clear()));
    }

    /// What the flow says about `call` at this point.
    pub fn explain(&self, call: &ToolCall) -> Explanation {
        at_once(self.ledger().explain(&self.flow.sections(), call, &mut None))
    }

    fn ledger(&self) -> Ledger<'_> {
        let mut ledger = Ledger::unnamed(&self.flow);
        ledger.id = Some(&self.id);
        ledger
    }
}

fn at_once<T>(work: impl Future<Output = Result<T, BoxError>>) -> T {
    work.now_or_never().and_then(Result::ok).expect("a state in memory neither waits nor fails")
}
