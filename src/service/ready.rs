//! Waiting for the readiness of an inner service.

use std::future::poll_fn;
use std::task::{Context, Poll};

use super::{ResponseFuture, ToolService};
use crate::call::{IntoToolError, ToolCall, ToolError, ToolResult};

/// Passes the backpressure of `service` on, with its error as a [`ToolError`].
#[inline]
pub fn poll_ready<S: ToolService>(
    service: &mut S,
    cx: &mut Context<'_>,
) -> Poll<Result<(), ToolError>> {
    service.poll_ready(cx).map_err(IntoToolError::into_tool_error)
}

/// Waits until `service` is ready, and calls it. A cancellation of the call ends the wait.
pub(crate) async fn ready_then_call<S: ToolService>(mut service: S, call: ToolCall) -> ToolResult {
    let not_started = |error: ToolError| call.complete_error(error.with_started(false));
    let ready = poll_fn(|cx| poll_ready(&mut service, cx));
    tokio::select! {
        biased;
        () = call.cancelled() => return Err(not_started(ToolError::cancelled())),
        ready = ready => ready.map_err(not_started)?,
    }
    ResponseFuture::forward(&mut service, call).await
}
