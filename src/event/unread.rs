//! Payloads as they were published, and how a reader's safe copy is made of them.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::payload::{
    OutputCopy, Payload, PermissionGranted, ToolFailed, ToolFinished, ToolRequested, ToolStarted,
};
use crate::call::error::{ErrorKind, ToolResult, describe, output_of};
use crate::call::invocation::Invocation;
use crate::call::output::{self, ToolOutput};
use crate::call::trail::{Revision, ToolStatus};
use crate::redact::{Detail, Redactor};
use crate::util::json;

/// Shares a call's data, so that the call's path neither copies nor redacts it.
pub(crate) enum Unread {
    Json(Value, Content),
    Requested(Arc<Invocation>),
    Granted(Arc<Invocation>, Option<Arc<str>>),
    Started(Arc<Invocation>, u32),
    Ended(Ending),
}

/// Which parts of a JSON payload are users' content, which [`Detail`] shortens or leaves out.
pub(crate) enum Content {
    All,
    Fields(&'static [&'static str]),
}

pub(crate) struct Ending {
    pub(crate) sent: Arc<Invocation>,
    pub(crate) result: ToolResult,
    pub(crate) duration: Duration,
    pub(crate) attempts: u32,
    pub(crate) tool_status: ToolStatus,
    pub(crate) revisions: Vec<Revision>,
}

impl Unread {
    pub(super) fn of<P: Payload>(payload: &P) -> Self {
        Self::Json(to_json(payload), Content::Fields(P::CONTENT))
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Json(data, _) => json::size(data),
            Self::Requested(call) | Self::Granted(call, _) | Self::Started(call, _) => call.size,
            Self::Ended(ending) => {
                let reasons: usize =
                    ending.revisions.iter().map(|revision| revision.reason.len()).sum();
                ending.sent.size + output_of(&ending.result).size() + reasons
            }
        }
    }

    pub(super) fn read(&self, redactor: &Redactor) -> Value {
        let copier = Copier::new(redactor);
        let detail = redactor.detail();
        match self {
            Self::Json(data, Content::All) => redactor.view(data),
            Self::Json(data, Content::Fields(content)) => copier.typed(data, content),
            Self::Requested(call) => to_json(&ToolRequested {
                tool: copier.label(&call.tool),
                input: redactor.view(&call.input),
                detail,
            }),
            Self::Granted(call, rule) => to_json(&PermissionGranted {
                tool: copier.label(&call.tool),
                rule: rule.as_deref().map(|rule| copier.label(rule)),
                reason: None,
                unenforced: None,
            }),
            Self::Started(call, attempt) => to_json(&ToolStarted {
                tool: copier.label(&call.tool),
                input: redactor.view(&call.input),
                attempt: *attempt,
                detail,
            }),
            Self::Ended(ending) => copier.ending(ending),
        }
    }
}

fn to_json(payload: &impl Serialize) -> Value {
    serde_json::to_value(payload).unwrap_or_default()
}

struct Copier<'a> {
    content: &'a Redactor,
    /// For names and reasons, without which an event says nothing: never left out.
    labels: Redactor,
}

impl<'a> Copier<'a> {
    /// How many pieces of an output a summary shows.
    const SUMMARY_PIECES: usize = 8;

    fn new(content: &'a Redactor) -> Self {
        let detail =
            if content.detail() == Detail::Whole { Detail::Whole } else { Detail::Summary };
        Self { content, labels: content.clone().with_detail(detail) }
    }

    fn label(&self, text: &str) -> String {
        self.labels.view_text(text)
    }

    /// Keeps the shape, so that the copy still reads as its type.
    fn typed(&self, data: &Value, content: &[&str]) -> Value {
        match data {
            Value::String(text) => self.label(text).into(),
            Value::Array(items) => items.iter().map(|item| self.typed(item, &[])).collect(),
            Value::Object(fields) => {
                let copy = |(key, value): (&String, &Value)| {
                    let value = match value {
                        _ if !content.contains(&key.as_str()) => self.typed(value, &[]),
                        Value::String(text) => self.content.view_text(text).into(),
                        _ => self.content.view(value),
                    };
                    (self.labels.redact(key).into_owned(), value)
                };
                Value::Object(fields.iter().map(copy).collect())
            }
            plain => plain.clone(),
        }
    }

    fn output(&self, output: &ToolOutput) -> OutputCopy {
        let (pieces, media) = match self.content.detail() {
            Detail::Whole => (usize::MAX, true),
            Detail::Summary => (Self::SUMMARY_PIECES, false),
            Detail::None => return OutputCopy::default(),
        };
        let copy = |piece: &output::Content| {
            let kept = |data: &str| if media { data.to_owned() } else { String::new() };
            match piece {
                output::Content::Text { text } => {
                    output::Content::text(self.content.view_text(text))
                }
                output::Content::Image { data, mime_type } => {
                    output::Content::image(kept(data), self.label(mime_type))
                }
                output::Content::Audio { data, mime_type } => {
                    output::Content::audio(kept(data), self.label(mime_type))
                }
                output::Content::Other(block) => output::Content::Other(self.content.view(block)),
            }
        };
        let mut content: Vec<_> = output.content().iter().take(pieces).map(copy).collect();
        if let more @ 1.. = output.content().len().saturating_sub(pieces) {
            content.push(output::Content::text(format!("[{more} more pieces]")));
        }
        OutputCopy {
            content,
            structured: output.structured().map(|value| self.content.view(value)),
            context: output
                .context()
                .iter()
                .take(pieces)
                .map(|note| self.content.view_text(note))
                .collect(),
        }
    }

    fn ending(&self, ending: &Ending) -> Value {
        let &Ending { duration, attempts, tool_status, .. } = ending;
        let tool = self.label(&ending.sent.tool);
        let started = tool_status != ToolStatus::NotStarted;
        let detail = self.content.detail();
        let redacted = |revision: &Revision| Revision {
            changed: revision.changed,
            reason: self.label(&revision.reason),
        };
        let trail = ending.revisions.iter().map(redacted).collect();
        let output = self.output(output_of(&ending.result));
        match &ending.result {
            Ok(_) => to_json(&ToolFinished {
                tool,
                output,
                duration,
                started,
                attempts,
                tool_status,
                trail,
                detail,
            }),
            Err(error) => {
                // For the other kinds the cause is what the message said before any transform.
                let hidden =
                    matches!(error.kind(), ErrorKind::Panicked | ErrorKind::InterceptorFailed);
                let cause = error
                    .cause()
                    .filter(|_| hidden)
                    .map(|cause| self.content.view_text(&describe(cause)));
                to_json(&ToolFailed {
                    tool,
                    kind: error.kind(),
                    error: output,
                    cause,
                    fatal: error.is_fatal(),
                    duration,
                    started,
                    attempts,
                    tool_status,
                    trail,
                    detail,
                })
            }
        }
    }
}
