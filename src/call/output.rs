use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smallvec::SmallVec;

use crate::call::trail::Trail;
use crate::util::json;

/// One piece of what the model reads. Serializes as an MCP content block; text and media keep no
/// `annotations` or `_meta`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
    },
    /// An image.
    #[non_exhaustive]
    Image {
        /// The bytes, in base64.
        data: String,
        /// Such as `image/png`.
        mime_type: String,
    },
    /// Sound.
    #[non_exhaustive]
    Audio {
        /// The bytes, in base64.
        data: String,
        /// Such as `audio/wav`.
        mime_type: String,
    },
    /// Any other MCP content block, such as a resource or a link to one. These kinds stay here in
    /// later releases.
    #[serde(untagged)]
    Other(Value),
}

impl Content {
    /// Text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// An image, from its bytes in base64.
    pub fn image(data: impl Into<String>, mime_type: impl Into<String>) -> Self {
        Self::Image { data: data.into(), mime_type: mime_type.into() }
    }

    /// Sound, from its bytes in base64.
    pub fn audio(data: impl Into<String>, mime_type: impl Into<String>) -> Self {
        Self::Audio { data: data.into(), mime_type: mime_type.into() }
    }

    /// The text, if this is text.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            _ => None,
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Text { text } => text.len(),
            Self::Image { data, mime_type } | Self::Audio { data, mime_type } => {
                data.len() + mime_type.len()
            }
            Self::Other(block) => json::size(block),
        }
    }
}

impl fmt::Display for Content {
    /// Text as it is, media as a short placeholder, and other blocks as JSON.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { text } => f.write_str(text),
            Self::Image { mime_type, .. } => write!(f, "[image: {mime_type}]"),
            Self::Audio { mime_type, .. } => write!(f, "[audio: {mime_type}]"),
            Self::Other(block) => block.fmt(f),
        }
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Text { .. } => "Text",
            Self::Image { .. } => "Image",
            Self::Audio { .. } => "Audio",
            Self::Other(_) => "Other",
        };
        write!(f, "{kind}({} bytes)", self.size())
    }
}

/// What a tool gives back: content for the model, perhaps a structured value, and the context
/// that layers attach beside them.
///
/// Clones share their data until one is changed. `Debug` shows sizes only.
#[derive(Clone, Default)]
pub struct ToolOutput {
    body: Arc<Body>,
    // Apart from the body, so that attaching a note does not copy a large result.
    context: Option<Arc<Vec<String>>>,
    pub(crate) trail: Option<Arc<Trail>>,
}

#[derive(Clone, Default, PartialEq)]
struct Body {
    content: SmallVec<[Content; 1]>,
    structured: Option<Value>,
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

    /// Roughly how many bytes this holds.
    pub(crate) fn size(&self) -> usize {
        let content: usize = self.content().iter().map(Content::size).sum();
        let context: usize = self.context().iter().map(String::len).sum();
        content + context + self.structured().map_or(0, json::size)
    }
}

pub(crate) fn join(content: &[Content], structured: Option<&Value>, context: &[String]) -> String {
    let content_or_structured = content
        .iter()
        .map(Content::to_string)
        .chain(structured.filter(|_| content.is_empty()).map(Value::to_string));
    content_or_structured
        .chain(context.iter().cloned())
        .reduce(|all, piece| all + "\n" + &piece)
        .unwrap_or_default()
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
