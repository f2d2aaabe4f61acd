use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use serde_json::{Value, json};
use tower::{Layer, Service};
use tracing::Span;
use tracing::field::Empty;

use crate::redact::{Detail, Redactor, keeping_personal_data};
use crate::service::{ResponseFuture, poll_ready};
use crate::util::text::Printable;
use crate::{ErrorKind, IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Runs each call in a [`tracing`] span that follows OpenTelemetry's GenAI conventions.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::{ToolCall, ToolOutput, layer::TraceLayer, tool_fn};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// tracing_subscriber::fmt().init();
/// let name_of_span = tool_fn(|_| async {
///     let span = tracing::Span::current();
///     Ok(ToolOutput::text(span.metadata().map_or("none", |span| span.name())))
/// });
/// let service = TraceLayer::new().record_input().layer(name_of_span);
///
/// let output = service.oneshot(ToolCall::from_json("search", "{}")).await?;
/// assert_eq!(output.to_text(), "execute_tool");
/// # Ok(()) }
/// ```
///
/// The span has the level `INFO`. A call that is made with [`ToolCall::execute_child`] gets a child
/// span, on whatever task it runs. A failed call has its [`ErrorKind`] in `error.type`. Inputs,
/// results and error messages are left out unless you ask for them, and all text passes through the
/// runtime's redactor.
///
/// Add this layer first, so that the span covers approval and retries.
///
/// The service passes backpressure on.
#[derive(Clone, Debug, Default)]
pub struct TraceLayer {
    agent: Option<Arc<str>>,
    arguments: bool,
    results: bool,
    inject: Option<Inject>,
}

type Inject = fn(&Span) -> HashMap<String, String>;

impl TraceLayer {
    /// Creates a layer whose spans have names, ids and outcomes, but no inputs or results.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the agent whose calls these are, as `gen_ai.agent.name`. Use a name that many runs share.
    #[must_use]
    pub fn agent_name(mut self, name: impl Into<String>) -> Self {
        self.agent = Some(name.into().into());
        self
    }

    /// Also records the input, as `gen_ai.tool.call.arguments`, in as much detail as events do.
    #[must_use]
    pub fn record_input(mut self) -> Self {
        self.arguments = true;
        self
    }

    /// Also records the output as `gen_ai.tool.call.result`, or the error's message as the span's
    /// status, in as much detail as events do.
    #[must_use]
    pub fn record_output(mut self) -> Self {
        self.results = true;
        self
    }

    /// Lets an MCP server continue the trace. `inject` gives the fields of a call's span, such as
    /// `traceparent`, and an `McpClient` sends them in the call's `_meta`.
    ///
    /// ```
    /// use opentelemetry::global::get_text_map_propagator;
    /// use tracing_opentelemetry::OpenTelemetrySpanExt;
    ///
    /// let layer = tower_tool::layer::TraceLayer::new().propagate(|span| {
    ///     let mut fields = std::collections::HashMap::new();
    ///     get_text_map_propagator(|format| format.inject_context(&span.context(), &mut fields));
    ///     fields
    /// });
    /// ```
    #[must_use]
    pub fn propagate(mut self, inject: fn(&Span) -> HashMap<String, String>) -> Self {
        self.inject = Some(inject);
        self
    }
}

impl<S> Layer<S> for TraceLayer {
    type Service = Trace<S>;

    fn layer(&self, inner: S) -> Trace<S> {
        Trace { inner, shown: self.clone() }
    }
}

/// The service of [`TraceLayer`].
#[derive(Clone, Debug)]
pub struct Trace<S> {
    inner: S,
    shown: TraceLayer,
}

/// The span of a call, which its child calls find in their extensions. The reference is weak, so
/// that a tool which keeps its call does not keep the span open.
struct Enclosing(Weak<Span>);

/// What [`TraceLayer::propagate`] gave for a call, in its extensions.
#[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only an MCP client sends it"))]
pub(crate) struct TraceContext(pub(crate) HashMap<String, String>);

/// An extension for a call whose session lasts for one request, and so is no conversation.
#[cfg_attr(not(feature = "mcp"), allow(dead_code, reason = "only an MCP server has such sessions"))]
pub(crate) struct NoConversation;

impl<S: ToolService> Service<ToolCall> for Trace<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = TraceFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        // A call that is handed off has its span when it is completed, where its outcome is known.
        let is_traced = call.has_run() || !call.runs_elsewhere();
        let span = if is_traced { open(&call, self.shown.agent.as_deref()) } else { Span::none() };
        if span.is_disabled() {
            return TraceFuture {
                inner: ResponseFuture::forward(&mut self.inner, call),
                traced: None,
            };
        }
        let content = Some(call.redactor()).filter(|redactor| redactor.detail() != Detail::None);
        if let Some(redactor) = content.as_ref().filter(|_| self.shown.arguments) {
            span.record("gen_ai.tool.call.arguments", redactor.view(call.input()).to_string());
        }
        let call = match self.shown.inject {
            Some(inject) => call.with_extension(TraceContext(inject(&span))),
            None => call,
        };
        let span = Arc::new(span);
        let call = call.with_extension(Enclosing(Arc::downgrade(&span)));
        let inner = span.in_scope(|| ResponseFuture::forward(&mut self.inner, call));
        let results = content.filter(|_| self.shown.results);
        TraceFuture {
            inner,
            traced: Some(Traced { span, results, failure: Some(ErrorKind::Cancelled) }),
        }
    }
}

fn open(call: &ToolCall, agent: Option<&str>) -> Span {
    // This runs only if a subscriber wants the span. Some subscribers print fields unescaped, so
    // control characters are escaped here.
    let redactor = || call.redactor().with_detail(Detail::Summary);
    let label = |text: &str| Printable(&redactor().view_text(text)).to_string();
    // The host's ids must tell users apart, as they do in events.
    let id = |id: &str| Printable(&keeping_personal_data(redactor()).view_text(id)).to_string();
    let open = || {
        let conversation =
            call.session_id().filter(|_| call.extension::<NoConversation>().is_none());
        tracing::info_span!(
            "execute_tool",
            otel.name = format!("execute_tool {}", label(call.name())),
            otel.kind = "internal",
            otel.status_code = Empty,
            otel.status_description = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = label(call.name()),
            "gen_ai.tool.type" = "function",
            gen_ai.tool.description = call
                .spec()
                .map(|spec| spec.description())
                .filter(|text| !text.is_empty())
                .map(label),
            gen_ai.tool.call.id = call.lasting_id().map(id),
            gen_ai.agent.name = agent.map(label),
            gen_ai.conversation.id = conversation.map(|session| id(session.as_str())),
            user.id = call.principal().map(|principal| id(principal.id())),
            tower_tool.principal.attributes = recorded_attributes(call),
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
            "error.type" = Empty,
        )
    };
    match call.extension::<Enclosing>().and_then(|enclosing| enclosing.0.upgrade()) {
        Some(parent) => parent.in_scope(open),
        None => open(),
    }
}

/// One JSON object, since the names of a span's fields are fixed when it is compiled. It is not
/// redacted, which could make two tenants look alike.
fn recorded_attributes(call: &ToolCall) -> Option<String> {
    let attributes = call.ids().attributes;
    (!attributes.is_empty()).then(|| json!(attributes).to_string())
}

pin_project! {
    /// The future of [`Trace`].
    pub struct TraceFuture<F> {
        #[pin]
        inner: ResponseFuture<F>,
        traced: Option<Traced>,
    }
}

struct Traced {
    span: Arc<Span>,
    results: Option<Redactor>,
    /// What the span says if it ends now.
    failure: Option<ErrorKind>,
}

impl<F: Future<Output = Result<ToolOutput, E>>, E: IntoToolError> Future for TraceFuture<F> {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let this = self.project();
        let Some(traced) = this.traced else { return this.inner.poll(cx) };
        traced.failure = Some(ErrorKind::Panicked);
        let poll = traced.span.in_scope(|| this.inner.poll(cx));
        traced.failure = Some(ErrorKind::Cancelled);
        if let Poll::Ready(result) = &poll {
            traced.note(result);
            *this.traced = None;
        }
        poll
    }
}

impl Traced {
    fn note(&mut self, result: &ToolResult) {
        self.failure = result.as_ref().err().map(ToolError::kind);
        let Some(redactor) = self.results.take() else { return };
        match result {
            Ok(output) => {
                // The conventions ask for an object.
                let shown = match output.structured() {
                    Some(object @ Value::Object(_)) => redactor.view_result(object),
                    _ => json!({ "content": redactor.view_text(&output.to_text()) }),
                };
                self.span.record("gen_ai.tool.call.result", shown.to_string());
            }
            Err(error) => {
                // The description comes second, since the code resets it.
                self.mark_failed();
                self.span.record("otel.status_description", redactor.view_text(&error.to_string()));
            }
        }
    }

    fn mark_failed(&mut self) {
        if let Some(kind) = self.failure.take() {
            self.span.record("error.type", kind.as_str()).record("otel.status_code", "error");
        }
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        self.mark_failed();
    }
}

opaque_debug!(TraceFuture<F>);
