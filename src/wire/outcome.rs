//! A result reduced to what all providers take: text, and four kinds of image.

use serde_json::Value;

use crate::{Content, ErrorKind, ToolCall, ToolOutput, ToolResult};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) struct Outcome<'a> {
    pub(super) id: &'a str,
    pub(super) failed: bool,
    result: Option<&'a ToolResult>,
    /// Never empty, and no two texts stand side by side.
    pieces: Vec<Piece<'a>>,
}

pub(super) enum Piece<'a> {
    Text(String),
    Image(Image<'a>),
}

pub(super) struct Image<'a> {
    pub(super) mime_type: &'static str,
    pub(super) data: &'a str,
}

impl<'a> Outcome<'a> {
    pub(super) fn new(call: &'a ToolCall, result: Option<&'a ToolResult>) -> Self {
        let failed = !matches!(result, Some(Ok(_)));
        let mut outcome = Self {
            id: call.model_call_id().unwrap_or_default(),
            failed,
            result,
            pieces: Vec::new(),
        };
        match result {
            Some(Ok(output)) => outcome.add(output),
            Some(Err(error)) => {
                outcome.add(error.output());
                // Such as the warning that the effect may have happened.
                if let Some(addition) = error.to_string().strip_prefix(&error.output().to_text()) {
                    outcome.push(Piece::Text(addition.trim_start().to_owned()));
                }
            }
            None => {
                outcome.push(Piece::Text("The run stopped before this call had a result.".into()))
            }
        }
        match outcome.pieces.as_slice() {
            [] if !failed => outcome.pieces = vec![Piece::Text("(no output)".into())],
            pieces if failed && pieces.iter().all(Piece::is_blank) => {
                outcome.pieces = vec![Piece::Text("The tool failed and gave no message.".into())];
            }
            _ => {}
        }
        outcome
    }

    pub(super) fn error_kind(&self) -> Option<ErrorKind> {
        Some(self.result?.as_ref().err()?.kind())
    }

    /// That of a command, where the shell tool puts it.
    pub(super) fn exit_code(&self) -> Option<i64> {
        self.structured("exit_code")?.as_i64()
    }

    pub(super) fn structured(&self, field: &str) -> Option<&'a Value> {
        crate::service::output_of(self.result?).structured()?.get(field)
    }

    fn add(&mut self, output: &'a ToolOutput) {
        output.content().iter().for_each(|content| self.push(Piece::of(content)));
        let structured = output.body().structured.as_ref().filter(|_| output.content().is_empty());
        for text in
            structured.map(ToString::to_string).into_iter().chain(output.context().iter().cloned())
        {
            self.push(Piece::Text(text));
        }
    }

    fn push(&mut self, piece: Piece<'a>) {
        match (self.pieces.last_mut(), piece) {
            (_, Piece::Text(text)) if text.is_empty() => {}
            (Some(Piece::Text(all)), Piece::Text(text)) => all.extend(["\n", &text]),
            (_, piece) => self.pieces.push(piece),
        }
    }

    /// For formats with no flag for a failure.
    pub(super) fn with_failure_in_words(mut self) -> Self {
        match &mut self.pieces[0] {
            _ if !self.failed => {}
            Piece::Text(text) => text.insert_str(0, "Error: "),
            Piece::Image(_) => self.pieces.insert(0, Piece::Text("Error:".into())),
        }
        self
    }

    /// A plain string, or, if there are images, a list of parts.
    pub(super) fn into_content(mut self, part: impl Fn(Piece<'a>) -> Value) -> Value {
        match self.pieces.as_mut_slice() {
            [Piece::Text(text)] => std::mem::take(text).into(),
            _ => self.pieces.into_iter().filter(|piece| !piece.is_blank()).map(part).collect(),
        }
    }

    /// For places that take only one image. All else moves to `later` under a caption.
    pub(super) fn into_last_image(mut self, later: &mut Vec<Piece<'a>>) -> Option<Image<'a>> {
        let last = self.pieces.iter().rposition(|piece| matches!(piece, Piece::Image(_)));
        let image = match last.map(|at| self.pieces.remove(at)) {
            Some(Piece::Image(image)) => Some(image),
            _ => None,
        };
        if !self.pieces.is_empty() {
            let lack = if image.is_none() { ", which has no screenshot" } else { "" };
            later.push(Piece::Text(format!("The result of tool call {}{lack}:", self.id)));
            later.extend(self.pieces.into_iter().filter(|piece| !piece.is_blank()));
        }
        image
    }

    /// For places that take only text: gives that, and moves the images to `later` under a caption.
    pub(super) fn into_text(self, later: &mut Vec<Piece<'a>>) -> String {
        let mut images = 0;
        let texts = self.pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) => text,
            image => {
                images += 1;
                later.extend([
                    Piece::Text(format!("Image {images} of the result of tool call {}:", self.id)),
                    image,
                ]);
                format!("[image {images} follows the tool results]")
            }
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl<'a> Piece<'a> {
    fn of(content: &'a Content) -> Self {
        let piece = match content {
            Content::Image { data, mime_type, .. } => Image::new(mime_type, data).map(Self::Image),
            Content::Other(block) => Self::of_binary_resource(&block["resource"]),
            _ => None,
        };
        piece.unwrap_or_else(|| Self::Text(content.to_string()))
    }

    /// As text, its base64 would cost many tokens and tell the model nothing.
    fn of_binary_resource(resource: &'a Value) -> Option<Self> {
        let data = resource["blob"].as_str()?;
        let mime_type = resource["mimeType"].as_str().unwrap_or("binary");
        let uri = resource["uri"].as_str().unwrap_or("resource");
        Some(
            Image::new(mime_type, data)
                .map_or_else(|| Self::Text(format!("[{uri}: {mime_type}]")), Self::Image),
        )
    }

    fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }
}

impl<'a> Image<'a> {
    fn new(mime_type: &str, data: &'a str) -> Option<Self> {
        let mime_type =
            IMAGE_TYPES.into_iter().find(|known| known.eq_ignore_ascii_case(mime_type))?;
        (!data.is_empty()).then_some(Self { mime_type, data })
    }

    pub(super) fn url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.data)
    }
}
