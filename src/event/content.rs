//! What a model reads, as results and events both hold it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smallvec::SmallVec;

use super::structured::Structured;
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

/// The part of a result that can be large, and so is shared and not copied.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Body {
    pub(crate) content: SmallVec<[Content; 1]>,
    pub(crate) structured: Option<Structured>,
}

impl Body {
    /// About how many bytes it keeps alive.
    pub(super) fn heap(&self) -> usize {
        let piece = |piece: &Content| match piece {
            Content::Text { text } => json::text_heap(text),
            Content::Image { data, mime_type } | Content::Audio { data, mime_type } => {
                json::text_heap(data) + json::text_heap(mime_type)
            }
            Content::Other(block) => json::heap(block),
        };
        size_of::<Self>()
            + self.content.capacity() * size_of::<Content>()
            + self.content.iter().map(piece).sum::<usize>()
            + self.structured.as_ref().map_or(0, Structured::heap)
    }
}

pub(crate) fn join(
    content: &[Content],
    structured: Option<&impl fmt::Display>,
    context: &[String],
) -> String {
    let content_or_structured = content
        .iter()
        .map(Content::to_string)
        .chain(structured.filter(|_| content.is_empty()).map(ToString::to_string));
    content_or_structured
        .chain(context.iter().cloned())
        .reduce(|all, piece| all + "\n" + &piece)
        .unwrap_or_default()
}
