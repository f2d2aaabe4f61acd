//! Running a tool once, after its call has passed every check.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Context;

use futures_util::future::{BoxFuture, Either, select};

use crate::call::error::{ToolError, ToolResult};
use crate::call::{Outcome, ToolCall, Watch};
use crate::layer::BoxService;
use crate::service::ToolService;
use crate::service::{ResponseFuture, poll_ready};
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
    let ready = poll_fn(|cx| unwind::catch(|| poll_ready(&mut service, cx))?);
    match select(ready, pin!(call.cancelled())).await {
        Either::Left((ready, _)) => ready.map_err(|error| call.stamp(error))?,
        Either::Right(_) => return Err(call.stamp(ToolError::cancelled())),
    }

    // Declared first and so dropped last: the tool's token fires before the tool is dropped.
    let mut running = pin!(None);
    let attempt = call.begin_attempt()?;
    running.set(Some(ResponseFuture::forward(&mut service, attempt.call.clone())));
    let mut tool = running.as_pin_mut().expect("just set");
    // Panics are caught here, and not only at the top, so that the layers see them as errors.
    let mut work = |cx: &mut Context<'_>| unwind::catch(|| tool.as_mut().poll(cx))?;
    let mut watch = Watch::Idle;
    match poll_fn(|cx| watch.poll(&attempt.call, cx, &mut work)).await {
        Outcome::Done(result) => attempt.returned(result),
        Outcome::Cancelled(last_word) => {
            if let Some(result) = last_word {
                let _ = attempt.returned(result);
            }
            Err(ToolError::cancelled())
        }
    }
}
