//! The top of a call's way: observe, supervise, resolve.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::gate::Gate;
use super::state::State;
use super::{Shared, WeakRuntime, intercept};
use crate::call::{Host, Owner, Phase, ToolCall};
use crate::error::{ErrorKind, ToolError, ToolResult};
use crate::event::Events;
use crate::layer::{ObserveFuture, SuperviseFuture};
use crate::service::Next;
use crate::spec::ToolSpec;

/// A call on its way, from [`Runtime::execute`](crate::Runtime::execute). Dropping it cancels the call.
#[must_use = "a call does nothing until it is awaited"]
pub struct Execution(ObserveFuture<SuperviseFuture<BoxFuture<'static, ToolResult>>>);

impl Future for Execution {
    type Output = ToolResult;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        Pin::new(&mut self.0).poll(cx)
    }
}

opaque_debug!(Execution);

/// One lane's handle on a runtime's state.
#[repr(align(128))]
pub(super) struct View {
    runtime: WeakRuntime,
    gate: Arc<Gate>,
    state: Arc<State>,
    lane: usize,
    aborted: CancellationToken,
}

impl View {
    pub(super) fn new(runtime: &Arc<Shared>, state: Arc<State>, lane: usize) -> Arc<Self> {
        let gate = runtime.gate.clone();
        Arc::new(Self {
            runtime: WeakRuntime(Arc::downgrade(runtime)),
            aborted: gate.aborted.child_token(),
            gate,
            state,
            lane,
        })
    }

    pub(super) fn start(self: Arc<Self>, call: ToolCall) -> Execution {
        let admitted = self.admit(&call);
        let depth = self.gate.events.depth();
        Execution(ObserveFuture::new(call, Owner::Runtime(self.clone()), depth, |call| {
            match admitted.and_then(|stack| resolve(&call).map(|()| stack)) {
                Ok(stack) => SuperviseFuture::new(call, |call| {
                    intercept::run(&self.state.interceptors, stack, call)
                }),
                Err(refusal) => SuperviseFuture::refused(call, refusal),
            }
        }))
    }

    /// Counts the call in whatever the answer, since a refused one ends too.
    fn admit(&self, call: &ToolCall) -> Result<&Next, ToolError> {
        let by_runtime = self.gate.enter(self.lane).admits(call);
        let by_session = call.session().is_none_or(|session| session.admit(call));
        let why = match &self.state.stack {
            Some(stack) if by_runtime && by_session => return Ok(stack),
            Some(_) if by_runtime => "The call was not run: its session has ended.",
            _ => "The call was not run: the runtime has shut down.",
        };
        Err(ToolError::new(ErrorKind::Cancelled, why).fatal())
    }
}

fn resolve(call: &ToolCall) -> Result<(), ToolError> {
    let too_deep = |what: &str, limit: u8| {
        Err(ToolError::new(
            ErrorKind::Denied,
            format!("The call was refused: {what} more than {limit} times in a row."),
        ))
    };
    if call.nesting() > ToolCall::MAX_NESTING {
        too_deep("tools called tools", ToolCall::MAX_NESTING)
    } else if call.event_depth() >= Events::MAX_DEPTH {
        // One short of the limit, so that the refusal is still published and ends the chain.
        too_deep("events caused calls", Events::MAX_DEPTH - 1)
    } else {
        call.check_input()
    }
}

impl Host for View {
    fn events(&self) -> &Events {
        &self.gate.events
    }

    fn spec(&self, tool: &str) -> Option<&ToolSpec> {
        self.state.shelf.spec(tool)
    }

    fn shelf(&self) -> &dyn Any {
        &self.state.shelf
    }

    fn abort_token(&self) -> &CancellationToken {
        &self.aborted
    }

    fn is_aborted(&self) -> bool {
        self.gate.phase() == Phase::Closed
    }

    fn execute(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, ToolResult> {
        // A child is a new call, so it meets the guards of now.
        Box::pin(match self.runtime.upgrade() {
            Some(runtime) => runtime.execute(call),
            None => self.start(call),
        })
    }

    fn call_ended(&self) {
        self.gate.leave(self.lane);
    }
}
