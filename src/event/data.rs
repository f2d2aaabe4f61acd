//! Payloads as they were published, and how a reader's safe copy is made of them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::content::{Body, Content};
use super::outcome::{DecisionSource, Effect, ErrorKind, Revision, ToolStatus};
use super::payload::{
    OutputCopy, Payload, PermissionGranted, ToolFailed, ToolFinished, ToolRequested, ToolStarted,
};
use crate::redact::{Detail, Redactor, keeping_personal_data, view_with_alterations};
use crate::util::json;

/// An event's payload. It shares a call's data, so that the call neither copies nor redacts it.
#[derive(Clone)]
pub(crate) enum Data {
    /// With the name.
    Json(Cow<'static, str>, Arc<Value>, UserContent),
    /// With the server.
    Requested(Arc<dyn Request>, Option<Arc<str>>),
    /// With the rule.
    Granted(Arc<dyn Request>, Option<Arc<str>>, DecisionSource),
    /// With the number of the attempt.
    Started(Arc<dyn Request>, u32),
    Ended(Ending),
}

/// Which parts of a JSON payload are users' content, which [`Detail`] shortens or leaves out.
#[derive(Clone, Copy)]
pub(crate) enum UserContent {
    All,
    Fields(&'static [&'static str]),
}

/// A tool's name and an input, which can be read but not changed.
pub(crate) trait Request: Send + Sync {
    fn tool(&self) -> &str;
    fn input(&self) -> &Value;
    /// About how many bytes it keeps alive.
    fn heap(&self) -> usize;
}

#[derive(Clone)]
pub(crate) struct Ending {
    pub(crate) request: Arc<dyn Request>,
    pub(crate) body: triomphe::Arc<Body>,
    pub(crate) notes: Option<Box<Notes>>,
    pub(crate) duration: Duration,
    pub(crate) attempts: u32,
    pub(crate) tool_status: ToolStatus,
}

/// What a plain success does without. It is boxed, since every event takes the room of the largest.
#[derive(Clone)]
pub(crate) struct Notes {
    context: Option<Arc<Vec<String>>>,
    revisions: Vec<Revision>,
    failure: Option<Box<Failure>>,
}

impl Notes {
    pub(crate) fn of(
        context: Option<Arc<Vec<String>>>,
        revisions: &[Revision],
        failure: Option<Box<Failure>>,
    ) -> Option<Box<Self>> {
        let is_empty = context.is_none() && revisions.is_empty() && failure.is_none();
        (!is_empty).then(|| Box::new(Self { context, revisions: revisions.to_vec(), failure }))
    }
}

/// What an event shows of an error. It does not hold the error, whose cause can be of any size.
#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) kind: ErrorKind,
    pub(crate) fatal: bool,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) cause: Option<String>,
}

impl Ending {
    fn context(&self) -> &[String] {
        self.notes.as_ref().and_then(|notes| notes.context.as_deref()).map_or(&[], Vec::as_slice)
    }

    fn revisions(&self) -> &[Revision] {
        self.notes.as_ref().map_or(&[], |notes| &notes.revisions)
    }

    fn failure(&self) -> Option<&Failure> {
        self.notes.as_ref()?.failure.as_deref()
    }

    fn heap(&self) -> usize {
        let reasons = self.revisions().iter().map(|revision| &revision.reason);
        let cause = self.failure().and_then(|failure| failure.cause.as_ref());
        let texts = self.context().iter().chain(reasons).chain(cause);
        let texts: usize = texts.map(|text| size_of::<Revision>() + json::text_heap(text)).sum();
        self.request.heap() + self.body.heap() + texts
    }
}

impl Data {
    pub(super) fn of<P: Payload>(payload: &P) -> Self {
        Self::Json(P::NAME.into(), Arc::new(to_json(payload)), UserContent::Fields(P::CONTENT))
    }

    /// The name of its event.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Json(name, ..) => name,
            Self::Requested(..) => ToolRequested::NAME,
            Self::Granted(..) => PermissionGranted::NAME,
            Self::Started(..) => ToolStarted::NAME,
            Self::Ended(ending) if ending.failure().is_none() => ToolFinished::NAME,
            Self::Ended(_) => ToolFailed::NAME,
        }
    }

    /// About how many bytes it keeps alive.
    pub(super) fn heap(&self) -> usize {
        match self {
            Self::Json(name, data, _) => name.len() + json::heap(data),
            Self::Requested(request, _)
            | Self::Granted(request, ..)
            | Self::Started(request, _) => request.heap(),
            Self::Ended(ending) => ending.heap(),
        }
    }

    pub(super) fn read(&self, redactor: &Redactor) -> Value {
        let copier = Copier::new(redactor);
        let detail = redactor.detail();
        match self {
            Self::Json(_, data, UserContent::All) => redactor.view(data),
            Self::Json(name, data, UserContent::Fields(content)) => {
                let mut copy = copier.typed(data, content);
                // A record must say who answered, even if that person's id is a mail address.
                if name.starts_with("approval.") {
                    let names = keeping_personal_data(copier.labels);
                    for field in ["by", "unverified_login"] {
                        if let Some(person) = data[field].as_str() {
                            copy[field] = names.view_text(person).into();
                        }
                    }
                }
                copy
            }
            Self::Requested(request, server) => {
                let (input, altered) = view_with_alterations(redactor, request.input());
                to_json(&ToolRequested {
                    server: server.as_deref().map(|server| copier.label(server)),
                    tool: copier.label(request.tool()),
                    input,
                    altered: Some(altered),
                    detail,
                })
            }
            Self::Granted(request, rule, source) => to_json(&PermissionGranted {
                tool: copier.label(request.tool()),
                rule: rule.as_deref().map(|rule| copier.label(rule)),
                reason: None,
                unenforced: None,
                effect: Some(Effect::Allow),
                source: Some(*source),
            }),
            Self::Started(request, attempt) => {
                let (input, altered) = view_with_alterations(redactor, request.input());
                to_json(&ToolStarted {
                    tool: copier.label(request.tool()),
                    input,
                    altered: Some(altered),
                    attempt: *attempt,
                    detail,
                })
            }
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
        Self { content, labels: content.for_records().with_detail(detail) }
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

    fn output(&self, body: &Body, context: &[String]) -> OutputCopy {
        let (pieces, media) = match self.content.detail() {
            Detail::Whole => (usize::MAX, true),
            Detail::Summary => (Self::SUMMARY_PIECES, false),
            _ => return OutputCopy::default(),
        };
        let copy = |piece: &Content| {
            let kept = |data: &str| if media { data.to_owned() } else { String::new() };
            match piece {
                Content::Text { text } => Content::text(self.content.view_text(text)),
                Content::Image { data, mime_type } => {
                    Content::image(kept(data), self.label(mime_type))
                }
                Content::Audio { data, mime_type } => {
                    Content::audio(kept(data), self.label(mime_type))
                }
                Content::Other(block) => Content::Other(self.content.view_result(block)),
            }
        };
        let mut content: Vec<_> = body.content.iter().take(pieces).map(copy).collect();
        if let more @ 1.. = body.content.len().saturating_sub(pieces) {
            content.push(Content::text(format!("[{more} more pieces]")));
        }
        OutputCopy {
            content,
            structured: body.structured.as_ref().map(|value| value.view(self.content)),
            context: context.iter().take(pieces).map(|note| self.content.view_text(note)).collect(),
        }
    }

    fn ending(&self, ending: &Ending) -> Value {
        let &Ending { duration, attempts, tool_status, .. } = ending;
        let tool = self.label(ending.request.tool());
        let started = tool_status != ToolStatus::NotStarted;
        let detail = self.content.detail();
        let redacted = |revision: &Revision| Revision {
            changed: revision.changed,
            reason: self.label(&revision.reason),
        };
        let trail = ending.revisions().iter().map(redacted).collect();
        let output = self.output(&ending.body, ending.context());
        match ending.failure() {
            None => to_json(&ToolFinished {
                tool,
                output,
                duration,
                started,
                attempts,
                tool_status,
                trail,
                detail,
            }),
            Some(failure) => to_json(&ToolFailed {
                tool,
                kind: failure.kind,
                error: output,
                cause: failure.cause.as_deref().map(|cause| self.content.view_text(cause)),
                fatal: failure.fatal,
                retry_after: failure.retry_after,
                duration,
                started,
                attempts,
                tool_status,
                trail,
                detail,
            }),
        }
    }
}
