//! What a tool or a layer can do with a call that is under way.

use futures_util::future::{BoxFuture, ready};
use tokio_util::sync::CancellationToken;

use super::trail::Changed;
use super::{CallState, ExternalStep, RuntimeLink, ToolCall, ToolError, ToolResult, ToolSpec};
use super::{cancel, progress, retry};
use crate::event::Events;
use crate::event::id::RuntimeId;
use crate::event::payload::{Payload, ToolProgress};
use crate::redact::Redactor;

impl ToolCall {
    /// Runs another call through the whole stack of this call's runtime, as its child.
    ///
    /// The child joins this call's session, gets its principal and its extensions, and is cancelled
    /// with it. Past 16 tools in a row, or without a runtime, it fails. Its grace period ends when
    /// this call's tool is dropped.
    pub fn execute_child(&self, child: ToolCall) -> BoxFuture<'static, ToolResult> {
        let (Some(runtime), Some(state)) = (self.runtime(), self.state()) else {
            let error = ToolError::failed("A tool can call another only inside a runtime.");
            return Box::pin(ready(Err(error.with_started(false))));
        };
        runtime.execute(state.adopt(child))
    }

    /// A token for a tool to watch. It fires when the call is cancelled or dropped, or this attempt
    /// times out. Cancelling it cancels nothing else.
    pub fn cancellation(&self) -> CancellationToken {
        let parent = self.request.parent_token();
        let token = match self.state() {
            Some(state) => state.token(parent),
            None => parent.map(CancellationToken::child_token).unwrap_or_default(),
        };
        if self.request.has_fired_token() {
            token.cancel();
        }
        token
    }

    /// Whether [`cancellation`](Self::cancellation) has fired.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.state().map_or_else(|| self.request.has_fired_token(), CallState::is_cancelled)
            || self.request.parent_token().is_some_and(CancellationToken::is_cancelled)
    }

    /// Ends when anything cancels this call, or the call has ended.
    pub async fn cancelled(&self) {
        cancel::wait_for_cancellation(self).await;
    }

    /// Whether a retrying layer sent this, and not the model.
    pub(crate) fn is_retry(&self) -> bool {
        retry::is_repeat(self)
    }

    /// Whether the call only comes to fetch a result that [another program](crate::Runtime::complete)
    /// has reported. It was judged before, so a layer that decides or counts should pass it on.
    #[inline]
    pub fn has_run(&self) -> bool {
        self.external_step().is_some_and(|step| step.result().is_some())
    }

    /// Whether another program runs the call's tool, so that no layer can time or repeat it.
    #[inline]
    pub(crate) fn runs_elsewhere(&self) -> bool {
        self.external_step().is_some_and(|step| {
            step.result().is_some() || self.spec().is_some_and(ToolSpec::is_external)
        })
    }

    /// `None` unless the call came through `Runtime::admit` or `complete`.
    #[inline]
    pub(crate) fn external_step(&self) -> Option<&ExternalStep> {
        self.state()?.external_step()
    }

    /// Publishes `tool.progress`: `done` steps of `total` are over. `message` may be empty.
    ///
    /// It never waits, and does nothing if nobody listens or the call has ended.
    pub fn report_progress(&self, done: f64, total: Option<f64>, message: &str) {
        if self.has_progress_listener() {
            self.announce(|| ToolProgress {
                done: Some(done),
                total,
                message: (!message.is_empty()).then(|| message.to_owned()),
                ..progress::empty_report(self)
            });
        }
    }

    /// Reports the next piece of the tool's output. It never waits.
    ///
    /// Listeners get the output as `tool.progress` events, redacted. It goes out in whole lines,
    /// so that a secret is found although it spans two pieces. If the call times out or is
    /// cancelled, the error gives the model the first and the last 4 KiB, also redacted. The
    /// pieces are no part of any other result, so return the whole output as usual.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_tool::{Runtime, Tool, ToolCall, layer::TimeoutLayer, tool_fn};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), tower::BoxError> {
    /// let build = tool_fn(|call: ToolCall| async move {
    ///     call.report_output("Compiling app\n");
    ///     std::future::pending().await
    /// });
    /// let builder = Runtime::builder().layer(TimeoutLayer::new(Duration::from_secs(60)));
    /// let runtime = builder.tool(Tool::new("build", build)).start().await?;
    ///
    /// let error = runtime.execute(ToolCall::from_json("build", "{}")).await.unwrap_err();
    /// assert!(error.to_string().contains("Compiling app"));
    /// # Ok(()) }
    /// ```
    pub fn report_output(&self, text: &str) {
        if let Some(state) = self.state().filter(|_| !text.is_empty()) {
            state.report_output(text);
        }
    }

    /// Whether anyone listens to `tool.progress` now, for a tool whose reports take work to make.
    pub(crate) fn has_progress_listener(&self) -> bool {
        let is_heard = |events: &Events| events.is_heard(ToolProgress::NAME, self);
        self.observed_by().is_some_and(is_heard)
    }

    /// Puts a reason into the trail for a change that a layer made to this call's result.
    pub fn explain_result(&self, reason: impl Into<String>) {
        if let Some(state) = self.state() {
            state.note_revision(Changed::Result, reason.into());
        }
    }

    /// The observer channel, stamping this call's ids. In a stack that nothing observes, what is
    /// published there goes nowhere.
    pub fn events(&self) -> Events {
        self.state().and_then(CallState::stamped_events).unwrap_or_default()
    }

    /// The id of the runtime or the [`ObserveLayer`](crate::layer::ObserveLayer) that the call has
    /// entered. If it is `None`, all clones of the call share one [`id`](Self::id).
    pub(crate) fn runtime_id(&self) -> Option<&RuntimeId> {
        self.observed_by().map(Events::runtime_id)
    }

    /// The one redactor of the call's runtime, or the built-in one in a bare stack.
    pub fn redactor(&self) -> Redactor {
        self.observed_by().map_or_else(Redactor::new, Events::redactor)
    }

    /// `None` while there is nothing to know of the call but its request.
    #[inline]
    pub(crate) fn state(&self) -> Option<CallState<'_>> {
        CallState::of(self)
    }

    /// The state, made now if no runtime or `ObserveLayer` has made it.
    #[inline]
    pub(crate) fn open_state(&mut self) -> CallState<'_> {
        CallState::open(self)
    }

    /// The runtime that the call has entered.
    #[inline]
    pub(crate) fn runtime(&self) -> Option<&dyn RuntimeLink> {
        self.state()?.runtime()
    }

    /// The channel of the runtime or the `ObserveLayer` that the call has entered.
    pub(crate) fn observed_by(&self) -> Option<&Events> {
        self.state()?.channel()
    }

    /// Publishes an event of the call, unless the call has ended.
    pub(crate) fn announce<P: Payload>(&self, payload: impl FnOnce() -> P) {
        if let Some(state) = self.state() {
            state.announce(payload);
        }
    }

    /// Completes an error that a layer has made, with what the call's state knows.
    #[cold]
    pub(crate) fn complete_error(&self, error: ToolError) -> ToolError {
        match self.state() {
            Some(state) => state.complete_error(error),
            None => error,
        }
    }
}
