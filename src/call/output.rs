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
pub struct ToolOutput(Arc<Parts>);

#[derive(Clone)]
enum Parts {
    Bare(Body),
    Annotated(Annotated),
}

/// What is attached to a body. It lies apart, so that attaching a note copies no large result.
#[derive(Clone)]
struct Annotated {
    bare: Arc<Parts>,
    context: Option<Arc<Vec<String>>>,
    trail: Option<Trail>,
}

impl Default for Parts {
    fn default() -> Self {
        Self::Bare(Body::default())
    }
}

impl AsRef<Body> for Parts {
    fn as_ref(&self) -> &Body {
        match self {
            Self::Bare(body) => body,
            Self::Annotated(annotated) => (*annotated.bare).as_ref(),
        }
    }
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
        Self(Arc::new(Parts::Bare(body)))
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
        let bare = self.bare_mut();
        match Arc::get_mut(bare) {
            Some(Parts::Bare(body)) => body.content = content,
            _ => {
                let structured = (**bare).as_ref().structured.clone();
                *bare = Self::of(Body { content, structured }).0;
            }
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
        let bare = self.bare_mut();
        match Arc::get_mut(bare) {
            Some(Parts::Bare(body)) => body.structured = structured,
            _ => {
                let content = (**bare).as_ref().content.clone();
                *bare = Self::of(Body { content, structured }).0;
            }
        }
    }

    /// Replaces both parts. Each setter would copy the other part of a shared output.
    pub(crate) fn set_body(&mut self, body: Body) {
        *self.bare_mut() = Self::of(body).0;
    }

    /// The notes that layers attached.
    pub fn context(&self) -> &[String] {
        self.annotated()
            .and_then(|annotated| annotated.context.as_deref())
            .map_or(&[], Vec::as_slice)
    }

    /// The notes that layers attached, to add to or change.
    pub fn context_mut(&mut self) -> &mut Vec<String> {
        Arc::make_mut(self.annotated_mut().context.get_or_insert_default())
    }

    /// All that the model reads, as one text: the content (or, if there is none, the structured
    /// value), then the context, each piece on a new line.
    pub fn to_text(&self) -> String {
        join(self.content(), self.body().structured.as_ref(), self.context())
    }

    /// What happened to the call on its way. Present on results that a runtime returns.
    pub fn trail(&self) -> Option<&Trail> {
        self.annotated()?.trail.as_ref()
    }

    /// Whether it has neither notes nor a trail.
    #[inline]
    pub(super) fn is_bare(&self) -> bool {
        self.annotated().is_none()
    }

    #[inline]
    pub(super) fn with_trail(mut self, trail: Trail) -> Self {
        if self.is_bare() {
            let annotated = Annotated { bare: self.0, context: None, trail: Some(trail) };
            return Self(Arc::new(Parts::Annotated(annotated)));
        }
        self.annotated_mut().trail = Some(trail);
        self
    }

    #[inline]
    pub(super) fn remove_trail(&mut self) {
        if self.trail().is_some() {
            self.annotated_mut().trail = None;
        }
    }

    /// The body, for an event. It keeps no trail alive.
    pub(super) fn shared_body(&self) -> Arc<dyn AsRef<Body> + Send + Sync> {
        self.annotated().map_or(&self.0, |annotated| &annotated.bare).clone()
    }

    pub(super) fn shared_context(&self) -> Option<Arc<Vec<String>>> {
        self.annotated()?.context.clone()
    }

    pub(crate) fn body(&self) -> &Body {
        (*self.0).as_ref()
    }

    fn bare_mut(&mut self) -> &mut Arc<Parts> {
        if self.is_bare() { &mut self.0 } else { &mut self.annotated_mut().bare }
    }

    #[inline]
    fn annotated(&self) -> Option<&Annotated> {
        match &*self.0 {
            Parts::Bare(_) => None,
            Parts::Annotated(annotated) => Some(annotated),
        }
    }

    fn annotated_mut(&mut self) -> &mut Annotated {
        if self.is_bare() {
            let annotated = Annotated { bare: self.0.clone(), context: None, trail: None };
            self.0 = Arc::new(Parts::Annotated(annotated));
        }
        match Arc::make_mut(&mut self.0) {
            Parts::Annotated(annotated) => annotated,
            Parts::Bare(_) => unreachable!("it was just annotated"),
        }
    }

    /// Whether `other` is a clone of this, and neither has changed since.
    #[inline]
    pub(super) fn ptr_eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Compares what the model reads, not the trail.
impl PartialEq for ToolOutput {
    fn eq(&self, other: &Self) -> bool {
        let (body, other_body) = (self.body(), other.body());
        (std::ptr::eq(body, other_body) || body == other_body) && self.context() == other.context()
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
