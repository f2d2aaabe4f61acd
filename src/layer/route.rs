use std::sync::Arc;
use std::task::{Context, Poll};

use tower::{Layer, Service};

use crate::policy::note_routes;
use crate::service::{
    Attempt, CancelScope, ResponseFuture, output_of_mut, poll_ready, ready_then_call,
};
use crate::util::text::quoted;
use crate::{ErrorKind, Patterns, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

/// Sends a call to another tool, either always or when its own tool fails.
///
/// ```
/// use tower_tool::{Runtime, Tool, ToolCall, ToolError, ToolOutput};
/// use tower_tool::{layer::RouteLayer, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let runtime = Runtime::builder()
///     .layer(RouteLayer::new().on_failure("web_search", "cached_search"))
///     .tool(Tool::new("web_search", MockTool::answering(|_| Err(ToolError::failed("offline")))))
///     .tool(Tool::new("cached_search", MockTool::answering(|_| Ok(ToolOutput::text("cached")))))
///     .start()
///     .await?;
///
/// let output = runtime.execute(ToolCall::from_json("web_search", "{}")).await?;
/// assert_eq!(output.to_text(), "cached");
/// # Ok(()) }
/// ```
///
/// The other tool is called the stand-in. It gets the same input, which must pass the stand-in's
/// schema, the guards and every permission layer.
///
/// Put this layer above the permission layer if a person should be asked about the stand-in.
/// Beneath that layer nobody can be asked, so the stand-in runs only if the policy allows it
/// outright.
///
/// The service passes backpressure on.
#[derive(Clone, Debug, Default)]
pub struct RouteLayer {
    always: Vec<(Patterns, String)>,
    on_failure: Vec<(Patterns, String)>,
    idempotent: Vec<Patterns>,
}

impl RouteLayer {
    /// Creates a layer with no routes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `stand_in` in place of the tools whose names match. The first match counts.
    #[must_use]
    pub fn always(mut self, tools: impl Into<Patterns>, stand_in: impl Into<String>) -> Self {
        self.always.push((tools.into(), stand_in.into()));
        self
    }

    /// Runs `stand_in` when a matching tool fails, panics, times out, is overloaded or is missing.
    ///
    /// A tool that timed out or panicked may have had its effect. So the stand-in then runs only if
    /// that tool is [idempotent](crate::Tool::idempotent), [read-only](crate::Tool::read_only) or
    /// [assumed](Self::assume_idempotent) to be. It never runs after a refusal, bad input, a
    /// cancellation or a fatal error.
    ///
    /// If a tool has several stand-ins, they are tried in order. If the last one fails too, the
    /// earlier errors are attached to its error. The patterns see the name that
    /// [`always`](Self::always) has left, and a stand-in's own routes are not followed.
    #[must_use]
    pub fn on_failure(mut self, tools: impl Into<Patterns>, stand_in: impl Into<String>) -> Self {
        self.on_failure.push((tools.into(), stand_in.into()));
        self
    }

    /// Also falls back from the tools whose names match when their outcome is unknown, though they do
    /// not declare that it is safe.
    #[must_use]
    pub fn assume_idempotent(mut self, tools: impl Into<Patterns>) -> Self {
        self.idempotent.push(tools.into());
        self
    }

    fn assumes(&self, tool: &str) -> bool {
        self.idempotent.iter().any(|tools| tools.matches(tool))
    }

    fn stand_in(&self, tool: &str) -> Option<&str> {
        let route = self.always.iter().find(|(tools, _)| tools.matches(tool));
        route.map(|(_, stand_in)| stand_in.as_str())
    }

    fn fallbacks<'a>(&'a self, tool: &'a str) -> impl Iterator<Item = &'a str> + Send {
        let routes = self
            .on_failure
            .iter()
            .filter(move |(tools, stand_in)| tools.matches(tool) && stand_in != tool);
        routes.map(|(_, stand_in)| stand_in.as_str())
    }

    async fn fall_back<S: ToolService>(
        &self,
        service: S,
        call: ToolCall,
        mut tried: Attempt,
        mut result: ToolResult,
    ) -> ToolResult {
        use ErrorKind::{Failed, Overloaded, Panicked, TimedOut, UnknownTool};
        // The model gets the warnings if a stand-in succeeds, and the failures if none does.
        let (mut warnings, mut failures) = (Vec::new(), Vec::new());
        let mut started = false;
        for stand_in in self.fallbacks(call.name()) {
            let Err(error) = &result else { break };
            if error.is_fatal()
                || !matches!(error.kind(), Failed | Panicked | TimedOut | Overloaded | UnknownTool)
            {
                break;
            }
            // Otherwise the first tool could start late, and run beside its stand-in.
            tried.cancel();
            let error = call.complete_error(error.clone());
            started |= error.started();
            let failed = quoted(tried.call().name());
            let is_outcome_unknown = matches!(error.kind(), Failed | Panicked | TimedOut)
                && !error.effect_warning().is_empty();
            if is_outcome_unknown && !tried.ran_only_idempotent_tools(|_| false) {
                if !tried.ran_only_idempotent_tools(|tool| self.assumes(tool)) {
                    break;
                }
                warnings.push(format!(
                    "{failed} was cut short, so its effect may have happened. \
                     A stand-in was called."
                ));
            }
            failures.push(format!(
                "{} stood in for {failed}, which had failed: {}",
                quoted(stand_in),
                error.output().to_text()
            ));
            let mut redirected = call.clone();
            redirected.redirect(format!("stand-in after {failed} failed"), stand_in);
            tried = Attempt::first(redirected);
            result = ready_then_call(service.clone(), tried.call().clone()).await;
        }
        let notes = if result.is_ok() { warnings } else { failures };
        if !notes.is_empty() {
            call.explain_result("noted what happened before the stand-in");
            output_of_mut(&mut result).context_mut().extend(notes);
        }
        result.map_err(|error| {
            let started = started || error.started();
            call.complete_error(error.with_started(started))
        })
    }
}

impl<S> Layer<S> for RouteLayer {
    type Service = Route<S>;

    fn layer(&self, inner: S) -> Route<S> {
        let routes = Arc::new(self.clone());
        note_routes({
            let routes = routes.clone();
            move |tool| routes.stand_in(tool).map(Into::into)
        });
        Route { inner, routes }
    }
}

/// The service of [`RouteLayer`].
#[derive(Clone, Debug)]
pub struct Route<S> {
    inner: S,
    routes: Arc<RouteLayer>,
}

impl<S: ToolService> Service<ToolCall> for Route<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, mut call: ToolCall) -> Self::Future {
        if call.has_run() {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        if let Some(stand_in) = self.routes.stand_in(call.name()) {
            call.redirect("routed to a stand-in", stand_in);
        }
        if self.routes.fallbacks(call.name()).next().is_none() {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        // The outer scope gives all tries one state, also in a stack that has none yet.
        let call = CancelScope::new(call).call().clone();
        let tried = Attempt::first(call.clone());
        let first = ResponseFuture::forward(&mut self.inner, tried.call().clone());
        let (inner, routes) = (self.inner.clone(), self.routes.clone());
        ResponseFuture::deferred(async move {
            let result = first.await;
            routes.fall_back(inner, call, tried, result).await
        })
    }
}
