//! Running a tool once, after its call has passed every check.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use crate::call::{
    CancelWatch, IntoToolError, RunningTool, ScopeOutcome, ToolCall, ToolError, ToolResult,
};
use crate::service::{BoxService, ToolService, poll_ready};
use crate::util::unwind;

/// A tool's service with its type erased, at the cost of one allocation for each attempt.
pub(super) trait Runnable: Send + Sync {
    fn attempt(&self, call: ToolCall) -> BoxFuture<'static, ToolResult>;

    /// Erased in a way that keeps its backpressure, for the tool's own layers.
    fn boxed(&self) -> BoxService;
}

impl<S: ToolService> Runnable for S {
    fn attempt(&self, call: ToolCall) -> BoxFuture<'static, ToolResult> {
        Box::pin(attempt(self.clone(), call))
    }

    fn boxed(&self) -> BoxService {
        BoxService::new(self.clone())
    }
}

async fn attempt<S: ToolService>(mut service: S, call: ToolCall) -> ToolResult {
    // A call that waits for the tool's own capacity has not started.
    let ready = match poll_fn(|cx| Poll::Ready(poll_tool(&mut service, cx))).await {
        Poll::Ready(ready) => ready,
        Poll::Pending => Box::pin(wait_for_capacity(&mut service, &call)).await,
    };
    ready.map_err(|error| call.complete_error(error))?;

    // Declared first and so dropped last: the tool's token fires before the tool is dropped.
    let mut future = pin!(None);
    let mut running = RunningTool::start(call)?;
    // The watch turns a panic into an error here, so that the layers see it as one.
    let mut watch = CancelWatch::default();
    let outcome = poll_fn(|cx| {
        watch.poll(running.state(), cx, |cx| {
            if future.is_none() {
                future.set(Some(service.call(running.call().clone())));
            }
            let tool = future.as_mut().as_pin_mut().expect("it was just set");
            tool.poll(cx).map_err(IntoToolError::into_tool_error)
        })
    });
    match outcome.await {
        ScopeOutcome::Done(result) => running.returned(result),
        ScopeOutcome::Cancelled(last) => {
            if let Some(result) = last {
                let _ = running.returned(result);
            }
            Err(ToolError::cancelled())
        }
    }
}

#[inline]
fn poll_tool(service: &mut impl ToolService, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
    unwind::catch(|| poll_ready(service, cx))?
}

async fn wait_for_capacity(
    service: &mut impl ToolService,
    call: &ToolCall,
) -> Result<(), ToolError> {
    tokio::select! {
        biased;
        ready = poll_fn(|cx| poll_tool(service, cx)) => ready,
        () = call.cancelled() => Err(ToolError::cancelled()),
    }
}
