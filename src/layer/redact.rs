use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use serde_json::{Map, Value};
use tower::{Layer, Service};

use super::markers::Markers;
use crate::event::content::Body;
use crate::policy::note_redaction;
use crate::redact::{Redactor, Twin};
use crate::service::{ResponseFuture, output_of, output_of_mut, poll_ready, ready_then_call};
use crate::util::changes::{changed_items, owned};
use crate::util::unwind;
use crate::{
    Content, ErrorKind, IntoToolError, Patterns, ToolCall, ToolError, ToolOutput, ToolResult,
    ToolService,
};

/// Removes secrets from results and errors before the model reads them.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ToolCall, ToolOutput, layer::RedactLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let tool = MockTool::answering(|_| Ok(ToolOutput::text("API_KEY=4f9a1c77e2b8d035")));
///
/// let output = RedactLayer::new().layer(tool).oneshot(ToolCall::from_json("env", "{}")).await?;
/// assert_eq!(output.to_text(), "API_KEY=[REDACTED]");
/// # Ok(()) }
/// ```
///
/// The layer redacts text, structured values and context. It leaves inputs, images and sound as
/// they are. It uses the [`Redactor`] of the call's runtime or
/// [`ObserveLayer`](super::ObserveLayer), or the built-in patterns if there is neither. To add
/// patterns of your own, use [`RuntimeBuilder::redactor`](crate::RuntimeBuilder::redactor).
///
/// In a runtime, the layer also covers what [interceptors](crate::Runtime::add_interceptor) add to a
/// result, although they stand outside it.
///
/// A model that reads `KEY=[REDACTED]` and writes the file back would destroy the key. So the layer
/// remembers the word next to each marker that it puts into a session's results. A later call whose
/// input has a marker next to the same word is refused as [`Denied`](ErrorKind::Denied). With the
/// feature `rules`, so is any call that would write a marker to a file with a secret in it.
/// Read-only tools and searches are exempt.
///
/// For that check a relative path counts from the call's `WorkingFolders`, or else from the
/// configuration's root, or else from the working folder. The remembered words are a
/// [`SessionState`](crate::SessionState), so they pass to a fork and into a store.
///
/// The service passes backpressure on. An error from the inner service's `poll_ready` becomes the
/// result of the next call, so that it is redacted too.
#[derive(Clone, Debug)]
pub struct RedactLayer {
    markers: Markers,
}

impl RedactLayer {
    /// Creates the layer.
    pub fn new() -> Self {
        Self { markers: Markers::new("tower_tool.redact") }
    }

    /// Accepts markers in the input of the tools whose names match. Use this for a tool that
    /// overwrites nothing, such as one that sends the user a message.
    #[must_use]
    pub fn allow_markers_in(self, tools: impl Into<Patterns>) -> Self {
        Self { markers: self.markers.exempting(tools.into()) }
    }

    /// Finds the files that a call writes as these rules do.
    #[cfg(feature = "config")]
    pub(crate) fn finding_files_by(self, rules: &crate::policy::rules::Rules) -> Self {
        Self { markers: self.markers.finding_files_by(rules) }
    }
}

impl Default for RedactLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for RedactLayer {
    type Service = Redact<S>;

    fn layer(&self, inner: S) -> Redact<S> {
        let markers = self.markers.clone();
        note_redaction(move |call, result| redact_result(call, result, &markers));
        Redact { inner: DeferErrors::new(inner), markers: self.markers.clone() }
    }
}

/// The service of [`RedactLayer`].
#[derive(Clone, Debug)]
pub struct Redact<S> {
    inner: DeferErrors<S>,
    markers: Markers,
}

impl<S: ToolService> Service<ToolCall> for Redact<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = RedactFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        self.inner.poll_ready(cx).map(Ok)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let inner = self.inner.call(call.clone(), &self.markers);
        RedactFuture { inner, call, markers: self.markers.clone(), saving: None }
    }
}

pin_project! {
    /// The future of [`Redact`].
    pub struct RedactFuture<F> {
        #[pin]
        inner: ResponseFuture<F>,
        call: ToolCall,
        markers: Markers,
        saving: Option<BoxFuture<'static, ToolResult>>,
    }
}

impl<F: Future<Output = Result<ToolOutput, E>>, E: IntoToolError> Future for RedactFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let this = self.project();
        if let Some(saving) = this.saving {
            return saving.as_mut().poll(cx);
        }
        let result = ready!(this.inner.poll(cx));
        let result = redact_result(this.call, result, this.markers);
        this.markers.remember_excerpt(this.call, output_of(&result));
        if !this.markers.are_stored(this.call) {
            return Poll::Ready(result);
        }
        let saving = this.markers.clone().save(this.call.clone(), result);
        this.saving.insert(Box::pin(saving)).as_mut().poll(cx)
    }
}

opaque_debug!(RedactFuture<F>);

/// Holds an error from `poll_ready` back until the next call. Only a call has a redactor, so the
/// error could not be redacted any earlier.
#[derive(Debug)]
pub(super) struct DeferErrors<S> {
    service: S,
    unready: Option<ToolError>,
}

impl<S> DeferErrors<S> {
    pub(super) fn new(service: S) -> Self {
        Self { service, unready: None }
    }
}

impl<S: Clone> Clone for DeferErrors<S> {
    fn clone(&self) -> Self {
        Self::new(self.service.clone())
    }
}

impl<S: ToolService> DeferErrors<S> {
    pub(super) fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.unready.is_none() {
            self.unready = ready!(poll_ready(&mut self.service, cx)).err();
        }
        Poll::Ready(())
    }

    /// Hands the call on, unless the service has failed or the call would write back a marker.
    pub(super) fn call(&mut self, call: ToolCall, markers: &Markers) -> ResponseFuture<S::Future> {
        let refusal =
            |call: &ToolCall, error: ToolError| call.complete_error(error.with_started(false));
        match self.unready.take().map_or_else(|| markers.check(&call), Err) {
            Ok(None) => ResponseFuture::forward(&mut self.service, call),
            Err(error) => ResponseFuture::refuse(&mut self.service, refusal(&call, error)),
            Ok(Some(store_check)) => {
                // Replacing the readied service gives its permit back for the wait.
                self.service = self.service.clone();
                let service = self.service.clone();
                ResponseFuture::deferred(async move {
                    let checked = tokio::select! {
                        biased;
                        () = call.cancelled() => Err(ToolError::cancelled()),
                        checked = store_check => checked,
                    };
                    checked.map_err(|error| refusal(&call, error))?;
                    ready_then_call(service, call).await
                })
            }
        }
    }
}

/// Redacts the result, or withholds it if redacting panics.
pub(super) fn redact_result(
    call: &ToolCall,
    mut result: ToolResult,
    markers: &Markers,
) -> ToolResult {
    let output = output_of_mut(&mut result);
    match unwind::catch(|| redact_output(&call.redactor(), output, Some((markers, call)))) {
        Ok(false) => {}
        Ok(true) => call.explain_result("redacted secrets"),
        Err(panic) => {
            call.explain_result("withheld: redacting it failed");
            let started = result.as_ref().err().is_none_or(ToolError::started);
            let error = ToolError::new(
                ErrorKind::InterceptorFailed,
                "The result was withheld because redacting it failed.",
            );
            result = Err(error.with_cause(panic).with_started(started));
        }
    }
    result.map_err(|error| call.complete_error(error))
}

/// Redacts the output, and returns whether that changed anything. If the model will read it, give
/// the `markers` of its call.
pub(super) fn redact_output(
    redactor: &Redactor,
    output: &mut ToolOutput,
    markers: Option<(&Markers, &ToolCall)>,
) -> bool {
    let twin = Twin::new(output.content().iter().find_map(Content::as_text).unwrap_or_default());
    // First, since it takes the most room while it works.
    let structured =
        output.body().structured.as_ref().and_then(|value| value.redacted(redactor, &twin));
    let content = changed_items(output.content(), |piece| match piece {
        Content::Text { text, .. } => twin.redact(redactor, text).map(Content::text),
        Content::Other(block) => redact_block(redactor, block).map(Content::Other),
        _media => None,
    });
    let context = changed_items(output.context(), |note| owned(redactor.redact(note)));
    if content.is_none() && structured.is_none() && context.is_none() {
        return false;
    }
    let replace = |output: &mut ToolOutput| {
        match (content, structured) {
            (Some(content), None) => output.set_content(content),
            (Some(content), structured) => {
                output.set_body(Body { content: content.into(), structured });
            }
            (None, Some(structured)) => output.replace_structured(Some(structured)),
            (None, None) => {}
        }
        if let Some(context) = context {
            *output.context_mut() = context;
        }
    };
    match markers {
        Some((markers, call)) => markers.remember_added(call, output, replace),
        None => replace(output),
    }
    true
}

/// Redacts an MCP block, except for the bytes of a binary resource. A chance match there would
/// break the base64.
fn redact_block(redactor: &Redactor, block: &Value) -> Option<Value> {
    let (Some(blob @ Value::String(_)), Some(outer), Some(resource)) =
        (block["resource"].get("blob"), block.as_object(), block["resource"].as_object())
    else {
        return owned(redactor.redact_value(block));
    };
    let without = |fields: &Map<String, Value>, name: &str| -> Value {
        fields
            .iter()
            .filter(|(key, _)| *key != name)
            .map(|(key, item)| (key.clone(), item.clone()))
            .collect()
    };
    let mut rest = without(outer, "resource");
    rest["resource"] = without(resource, "blob");
    let mut rest = owned(redactor.redact_value(&rest))?;
    rest["resource"]["blob"] = blob.clone();
    Some(rest)
}
