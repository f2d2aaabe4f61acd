use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use smallvec::SmallVec;

use super::trail::Trail;
use crate::event::content::{Body, Content, join};
use crate::event::structured::Structured;

/// What a tool gives back: content for the model, perhaps a structured value, and the context
/// that layers attach beside them.
///
/// Clones share their data until one is changed. `Debug` shows sizes only.
#[derive(Clone, Default)]
pub struct ToolOutput {
    body: triomphe::Arc<Body>,
    /// Apart from `body`, so that attaching a note copies no large result.
    attached: Option<Box<Attached>>,
}

#[derive(Clone, Default)]
struct Attached {
    context: Option<Arc<Vec<String>>>,
    trail: Option<Trail>,
}

impl ToolOutput {
    /// An output of the given pieces.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self::of(Body { content: content.into_iter().collect(), structured: None })
    }

    /// An output of one text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::of(Body { content: [Content::text(text)].into(), structured: None })
    }

    /// An output of one structured value, which the model reads as JSON.
    pub fn json(value: Value) -> Self {
        Self::of(Body { content: SmallVec::new(), structured: Some(Structured::Value(value)) })
    }

    /// As [`json`](Self::json), for a value that another program wrote. It keeps its text, and so
    /// the order of its keys and all its digits.
    ///
    /// # Errors
    ///
    /// If it nests deeper than 128 levels.
    pub fn raw_json(json: &serde_json::value::RawValue) -> Result<Self, tower::BoxError> {
        crate::util::json_text::check_depth(json.get())?;
        Ok(Self::of(Body { structured: Some(Structured::text(json.get())), ..Body::default() }))
    }

    #[inline]
    pub(crate) fn of(body: Body) -> Self {
        Self { body: body.into(), attached: None }
    }

    /// Sets the structured value beside the content.
    #[must_use]
    pub fn with_structured(mut self, value: Value) -> Self {
        self.set_structured(Some(value));
        self
    }

    /// Attaches a note that the model reads after the content.
    #[must_use]
    pub fn with_context(mut self, note: impl Into<String>) -> Self {
        self.context_mut().push(note.into());
        self
    }

    /// The pieces that the model reads.
    pub fn content(&self) -> &[Content] {
        &self.body().content
    }

    /// Replaces the pieces that the model reads.
    pub fn set_content(&mut self, content: impl IntoIterator<Item = Content>) {
        let content = content.into_iter().collect();
        match triomphe::Arc::get_mut(&mut self.body) {
            Some(body) => body.content = content,
            None => self.set_body(Body { content, structured: self.body.structured.clone() }),
        }
    }

    /// The structured value.
    ///
    /// One that came from an MCP server is kept as JSON text, and the first call of this builds the
    /// `Value`. That takes many times the room, and rounds numbers of more than 64 bits.
    pub fn structured(&self) -> Option<&Value> {
        self.body().structured.as_ref().map(Structured::value)
    }

    /// The structured value as JSON. One that came from an MCP server is as the server wrote it.
    pub fn structured_json(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.body().structured.as_ref().map(Structured::json)
    }

    /// Replaces or removes the structured value.
    pub fn set_structured(&mut self, structured: Option<Value>) {
        self.replace_structured(structured.map(Structured::Value));
    }

    pub(crate) fn replace_structured(&mut self, structured: Option<Structured>) {
        match triomphe::Arc::get_mut(&mut self.body) {
            Some(body) => body.structured = structured,
            None => self.set_body(Body { content: self.body.content.clone(), structured }),
        }
    }

    /// Replaces both parts. Each setter would copy the other part of a shared output.
    pub(crate) fn set_body(&mut self, body: Body) {
        self.body = body.into();
    }

    /// The notes that layers attached.
    pub fn context(&self) -> &[String] {
        let context = self.attached.as_ref().and_then(|attached| attached.context.as_deref());
        context.map_or(&[], Vec::as_slice)
    }

    /// The notes that layers attached, to add to or change.
    pub fn context_mut(&mut self) -> &mut Vec<String> {
        Arc::make_mut(self.attached.get_or_insert_default().context.get_or_insert_default())
    }

    /// All that the model reads, as one text: the content (or, if there is none, the structured
    /// value), then the context, each piece on a new line.
    pub fn to_text(&self) -> String {
        join(self.content(), self.body().structured.as_ref(), self.context())
    }

    /// What happened to the call on its way. Present on results that a runtime returns.
    pub fn trail(&self) -> Option<&Trail> {
        self.attached.as_ref()?.trail.as_ref()
    }

    #[inline]
    pub(super) fn with_trail(mut self, trail: Trail) -> Self {
        self.attached.get_or_insert_default().trail = Some(trail);
        self
    }

    #[inline]
    pub(super) fn remove_trail(&mut self) {
        if let Some(attached) = &mut self.attached {
            attached.trail = None;
        }
    }

    /// The body, for an event. It keeps no trail alive.
    pub(super) fn shared_body(&self) -> triomphe::Arc<Body> {
        self.body.clone()
    }

    pub(super) fn shared_context(&self) -> Option<Arc<Vec<String>>> {
        self.attached.as_ref()?.context.clone()
    }

    pub(crate) fn body(&self) -> &Body {
        &self.body
    }
}

/// Compares what the model reads, not the trail.
impl PartialEq for ToolOutput {
    fn eq(&self, other: &Self) -> bool {
        // `Arc` compares its pointers first.
        self.body == other.body && self.context() == other.context()
    }
}

impl fmt::Debug for ToolOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolOutput")
            .field("content", &self.content())
            .field("structured_bytes", &self.body().structured.as_ref().map(Structured::size))
            .field("context_notes", &self.context().len())
            .finish()
    }
}
