use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use smallvec::SmallVec;

use super::trail::Trail;
use crate::event::content::{Body, Content, join};
use crate::util::json;

/// What a tool gives back: content for the model, perhaps a structured value, and the context
/// that layers attach beside them.
///
/// Clones share their data until one is changed. `Debug` shows sizes only.
#[derive(Clone, Default)]
pub struct ToolOutput {
    pub(super) body: Arc<Body>,
    // Apart from the body, so that attaching a note does not copy a large result.
    pub(super) context: Option<Arc<Vec<String>>>,
    pub(crate) trail: Option<Arc<Trail>>,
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
        Self::of(Body { content: SmallVec::new(), structured: Some(value) })
    }

    fn of(body: Body) -> Self {
        Self { body: Arc::new(body), context: None, trail: None }
    }

    /// Sets the structured value beside the content.
    #[must_use]
    pub fn with_structured(mut self, value: Value) -> Self {
        Arc::make_mut(&mut self.body).structured = Some(value);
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
        &self.body.content
    }

    /// Replaces the pieces that the model reads.
    pub fn set_content(&mut self, content: impl IntoIterator<Item = Content>) {
        let content = content.into_iter().collect();
        match Arc::get_mut(&mut self.body) {
            Some(body) => body.content = content,
            None => {
                self.body = Arc::new(Body { content, structured: self.body.structured.clone() })
            }
        }
    }

    /// The structured value.
    pub fn structured(&self) -> Option<&Value> {
        self.body.structured.as_ref()
    }

    /// Replaces or removes the structured value.
    pub fn set_structured(&mut self, structured: Option<Value>) {
        match Arc::get_mut(&mut self.body) {
            Some(body) => body.structured = structured,
            None => self.body = Arc::new(Body { content: self.body.content.clone(), structured }),
        }
    }

    /// The notes that layers attached.
    pub fn context(&self) -> &[String] {
        self.context.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The notes that layers attached, to add to or change.
    pub fn context_mut(&mut self) -> &mut Vec<String> {
        Arc::make_mut(self.context.get_or_insert_default())
    }

    /// All that the model reads, as one text: the content (or, if there is none, the structured
    /// value), then the context, each piece on a new line.
    pub fn to_text(&self) -> String {
        join(self.content(), self.structured(), self.context())
    }

    /// What happened to the call on its way. Present on results that a runtime returns.
    pub fn trail(&self) -> Option<&Trail> {
        self.trail.as_deref()
    }
}

/// Compares what the model reads, not the trail.
impl PartialEq for ToolOutput {
    fn eq(&self, other: &Self) -> bool {
        (Arc::ptr_eq(&self.body, &other.body) || self.body == other.body)
            && self.context() == other.context()
    }
}

impl fmt::Debug for ToolOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolOutput")
            .field("content", &self.content())
            .field("structured_bytes", &self.structured().map(json::size))
            .field("context_notes", &self.context().len())
            .finish()
    }
}
