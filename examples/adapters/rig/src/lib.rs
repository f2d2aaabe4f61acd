//! Joins [rig](https://docs.rs/rig-core) and tower-tool, in both directions.
//!
//! ```
//! use rig_agent::{Agent, AgentBuilder};
//! use rig_core::{DynModel, operation::Completion, tool::Tool};
//! use tower_tool::{Runtime, layer::RedactLayer};
//! use tower_tool_rig::{from_rig, rig_tools};
//!
//! async fn agent(model: DynModel<Completion>, tool: impl Tool + 'static) -> Result<Agent, Box<dyn std::error::Error>> {
//!     let runtime = Runtime::builder().layer(RedactLayer::new()).tool(from_rig(tool)).start().await?;
//!     let session = runtime.session().await?;
//!     Ok(AgentBuilder::new(model).dynamic_tools(rig_tools(&session)).build())
//! }
//! ```

use std::sync::Arc;

use rig_core::completion::message::{
    DocumentSourceKind, Image, ImageMediaType, MimeType, ToolName, ToolResultContent,
};
use rig_core::tool::{
    self as rig, DynamicTool, ErasedTool, ToolContext, ToolErrorKind, ToolExecutionError,
};
use serde_json::json;
use tower_tool::wire::Format;
use tower_tool::{Content, ErrorKind, Session, Tool, ToolCall, ToolError, ToolOutput, tool_fn};

/// The tools that `session` offers now, for `AgentBuilder::dynamic_tools`. Each call goes through the
/// runtime's layers, as a call of that session.
///
/// A name that providers refuse gets an alias, and rules still see the real one. rig does not tell a
/// tool the model's id for the call, and does not stop for a fatal error.
pub fn rig_tools(session: &Session) -> Vec<DynamicTool> {
    let specs = session.offered_tools();
    // This format has the strictest rules for names, and rig may talk to any provider.
    let set = Format::OpenAiChat.tool_set(&specs);
    let tools = specs.iter().zip(set.definitions()).map(|(spec, definition)| {
        let alias = ToolName::new(set.offered_name(spec.name())).expect("an alias is never empty");
        let (session, name) = (session.clone(), spec.name().to_owned());
        let schema = definition["function"]["parameters"].clone();
        DynamicTool::new(alias, spec.description(), schema, move |input| {
            let (session, call) = (session.clone(), ToolCall::new(&name, input));
            Box::pin(async move {
                let result = session.execute(call).await;
                result.map(|output| to_rig_output(&output, "")).map_err(to_rig_error)
            })
        })
    });
    tools.collect()
}

/// A rig tool as one of ours, to put behind layers. It gets an empty `ToolContext`.
pub fn from_rig(tool: impl ErasedTool + 'static) -> Tool {
    let (name, description, schema) = (tool.name(), tool.description(), tool.parameters());
    let tool = Arc::new(tool);
    let service = tool_fn(move |call: ToolCall| async move {
        let result = tool.execute(call.input().to_string(), &mut ToolContext::new()).await;
        result.into_result().map(|output| from_rig_output(&output)).map_err(from_rig_error)
    });
    Tool::new(name, service).description(description).input_schema(schema)
}

/// All text goes into one piece, since several providers take only one text in a result.
fn to_rig_output(output: &ToolOutput, suffix: &str) -> rig::ToolOutput {
    let image = |content: &Content| {
        let Content::Image { data, mime_type, .. } = content else { return None };
        let media_type = Some(ImageMediaType::from_mime_type(mime_type)?);
        let data = DocumentSourceKind::Base64(data.clone());
        Some(ToolResultContent::Image(Image { data, media_type, ..Image::default() }))
    };
    // In the text, a placeholder marks the place of each image.
    let text = ToolResultContent::text(output.to_text() + suffix);
    let content = [text].into_iter().chain(output.content().iter().filter_map(image));
    rig::ToolOutput::content(content.collect()).expect("the text is always there")
}

fn to_rig_error(error: ToolError) -> ToolExecutionError {
    let message = error.to_string();
    let converted = match error.kind() {
        ErrorKind::Denied | ErrorKind::Declined | ErrorKind::Pending => {
            ToolExecutionError::refused(message)
        }
        ErrorKind::InvalidInput => ToolExecutionError::new(ToolErrorKind::InvalidArgs, message),
        ErrorKind::UnknownTool => ToolExecutionError::new(ToolErrorKind::NotFound, message),
        ErrorKind::TimedOut => ToolExecutionError::new(ToolErrorKind::Timeout, message),
        ErrorKind::Cancelled => ToolExecutionError::new(ToolErrorKind::Cancelled, message),
        ErrorKind::Overloaded => ToolExecutionError::new(ToolErrorKind::RateLimited, message),
        _ => ToolExecutionError::new(ToolErrorKind::Other, message),
    };
    // Only `RetryLayer` knows whether the tool may run twice.
    let converted = converted.with_retryable(false);
    converted
        .with_model_output(to_rig_output(error.output(), error.effect_warning()))
        .with_source(error)
}

fn from_rig_output(output: &rig::ToolOutput) -> ToolOutput {
    if let Some(value) = output.as_json() {
        return ToolOutput::json(value.clone());
    }
    ToolOutput::new(output.as_content().iter().map(|content| match content {
        ToolResultContent::Text(text) => Content::text(&text.text),
        ToolResultContent::Json { value } => Content::text(value.to_string()),
        ToolResultContent::Image(Image {
            data: DocumentSourceKind::Base64(data),
            media_type: Some(kind),
            ..
        }) => Content::image(data, kind.to_mime_type()),
        ToolResultContent::Image(Image { data: DocumentSourceKind::Url(url), .. }) => {
            Content::Other(json!({"type": "resource_link", "name": "image", "uri": url}))
        }
        ToolResultContent::Image(_) => Content::text("[an image that is not in base64]"),
    }))
}

/// The model reads only what rig would show it. The rest stays in the cause.
fn from_rig_error(error: ToolExecutionError) -> ToolError {
    let kind = match error.kind() {
        ToolErrorKind::InvalidArgs => ErrorKind::InvalidInput,
        ToolErrorKind::Timeout => ErrorKind::TimedOut,
        ToolErrorKind::Cancelled => ErrorKind::Cancelled,
        ToolErrorKind::RateLimited => ErrorKind::Overloaded,
        _ if error.is_refusal() => ErrorKind::Denied,
        _ => ErrorKind::Failed,
    };
    let mut converted = ToolError::new(kind, "");
    *converted.output_mut() = from_rig_output(error.model_output());
    converted.with_cause(error)
}
