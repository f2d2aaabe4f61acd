use std::fmt;

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

use super::{Execution, Runtime, Session};
use crate::call::ToolCall;
use crate::call::error::{ToolError, ToolResult};
use crate::call::spec::ToolSpec;

/// A model's calls for one step. Awaiting it gives one result for each, in the model's order.
///
/// Calls start in that order too. Neighbours whose tools are [read-only](crate::Tool::read_only)
/// run together. Any other call waits for all before it, and runs alone. The tool that the model
/// named decides this, so a stand-in for a read-only tool should be read-only too.
///
/// An error stops nothing, unless it is [fatal](ToolError::is_fatal): then the calls that have not
/// begun end as cancelled. A call is requested, and gets its session's turn and step, when it begins.
///
/// ```
/// use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// # let read = Tool::new("read", MockTool::new()).read_only();
/// # let runtime = Runtime::builder().tools([read, Tool::new("write", MockTool::new())]).start().await?;
/// let calls = ["read", "read", "write"].map(|tool| ToolCall::from_json(tool, "{}"));
/// let results = runtime.batch(calls).max_concurrent(4).await;
/// assert_eq!(results.len(), 3);
/// # Ok(()) }
/// ```
#[must_use = "a batch does nothing until it is awaited"]
pub struct Batch {
    runtime: Runtime,
    session: Option<Session>,
    calls: Vec<ToolCall>,
    max_concurrent: usize,
}

impl Runtime {
    /// Runs the calls of one step, together where that is safe.
    pub fn batch(&self, calls: impl IntoIterator<Item = ToolCall>) -> Batch {
        Batch {
            runtime: self.clone(),
            session: None,
            calls: calls.into_iter().collect(),
            max_concurrent: 8,
        }
    }
}

impl Session {
    /// As [`Runtime::batch`], with each call run as by [`execute`](Self::execute).
    pub fn batch(&self, calls: impl IntoIterator<Item = ToolCall>) -> Batch {
        Batch { session: Some(self.clone()), ..self.runtime().batch(calls) }
    }
}

impl Batch {
    /// How many calls may run at once. 8 by default, and at least one.
    pub fn max_concurrent(mut self, calls: usize) -> Self {
        self.max_concurrent = calls.max(1);
        self
    }

    /// Adds a token that cancels every call. Finished calls keep their results, and waiting ones
    /// never start. Dropping the future cancels too, but loses the results.
    pub fn with_cancellation(mut self, token: CancellationToken) -> Self {
        self.calls =
            self.calls.into_iter().map(|call| call.with_cancellation(token.clone())).collect();
        self
    }

    fn is_read_only(&self, call: &ToolCall) -> bool {
        self.runtime.0.live.now().shelf.catalog.get(call.name()).is_some_and(ToolSpec::is_read_only)
    }

    fn execute(&self, call: ToolCall) -> Execution {
        match &self.session {
            Some(session) => session.execute(call),
            None => self.runtime.execute(call),
        }
    }

    async fn run(mut self) -> Vec<ToolResult> {
        let mut results = Vec::with_capacity(self.calls.len());
        let mut waiting = std::mem::take(&mut self.calls).into_iter().enumerate().peekable();
        let mut running = FuturesUnordered::new();
        let (mut only_reading, mut stopped) = (true, false);
        loop {
            while let Some((_, next)) = waiting.peek() {
                // Asked late, since an earlier call may have changed the tools.
                let reads = self.is_read_only(next);
                let may_join = reads && only_reading && running.len() < self.max_concurrent;
                let Some((place, mut call)) = waiting.next_if(|_| may_join || running.is_empty())
                else {
                    break;
                };
                only_reading = reads;
                if stopped {
                    // It still goes through the runtime, to get its events and its trail.
                    let cancelled = CancellationToken::new();
                    cancelled.cancel();
                    call = call.with_cancellation(cancelled);
                }
                running.push(self.execute(call).map(move |result| (place, result)));
            }
            let Some((place, result)) = running.next().await else { break };
            stopped |= result.as_ref().is_err_and(ToolError::is_fatal);
            results.push((place, result));
        }
        results.sort_by_key(|(place, _)| *place);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl IntoFuture for Batch {
    type Output = Vec<ToolResult>;
    type IntoFuture = BoxFuture<'static, Vec<ToolResult>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("calls", &self.calls)
            .field("max_concurrent", &self.max_concurrent)
            .finish_non_exhaustive()
    }
}
