//! The top of a call's way: observe, supervise, resolve.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, ready};

use super::gate::{Gate, KeepOpen};
use super::state::State;
use super::{Shared, WeakRuntime, intercept};
use crate::call::error::{ErrorKind, ToolError, ToolResult};
use crate::call::spec::ToolSpec;
use crate::call::{Host, Owner, Parts, Phase, Snapshot, ToolCall};
use crate::event::Events;
use crate::layer::future::{ObserveFuture, SuperviseFuture};
use crate::service::Next;
use crate::tool::Catalog;

const SHUT_DOWN: &str = "The call was not run: the runtime has shut down.";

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
    host: Arc<Lane>,
    state: Arc<State>,
    _events: Arc<KeepOpen>,
}

/// The part of a [`View`] that outlives a call's end.
#[repr(align(128))]
struct Lane {
    runtime: WeakRuntime,
    gate: Arc<Gate>,
    catalog: Catalog,
    lane: usize,
}

impl View {
    pub(super) fn new(runtime: &Arc<Shared>, state: Arc<State>, lane: usize) -> Arc<Self> {
        let host = Arc::new(Lane {
            runtime: WeakRuntime(Arc::downgrade(runtime)),
            gate: runtime.gate.clone(),
            catalog: state.shelf.catalog.clone(),
            lane,
        });
        Arc::new(Self { host, state, _events: runtime.keep_open.clone() })
    }

    pub(super) fn start(self: Arc<Self>, call: ToolCall) -> Execution {
        let admitted = self.admit(&call);
        let (owner, depth) = (Owner::Runtime(self.host.clone()), self.host.gate.events.depth());
        Execution(ObserveFuture::new(call, owner, Some(self.clone()), depth, |call| match admitted
            .and_then(|stack| resolve(&call).map(|()| stack))
        {
            Ok(stack) => SuperviseFuture::new(call, |call| {
                intercept::run(&self.state.interceptors, stack, call)
            }),
            Err(refusal) => SuperviseFuture::refused(call, refusal),
        }))
    }

    /// Counts the call in whatever the answer, since a refused one ends too.
    fn admit(&self, call: &ToolCall) -> Result<&Next, ToolError> {
        let by_runtime = self.host.gate.enter(self.host.lane).admits(call);
        let by_session = call.session().is_none_or(|session| session.admit(call));
        let why = match &self.state.stack {
            Some(stack) if by_runtime && by_session => return Ok(stack),
            Some(_) if by_runtime => "The call was not run: its session has ended.",
            _ => SHUT_DOWN,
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

impl Snapshot for View {
    fn shelf(&self) -> &dyn Any {
        &self.state.shelf
    }
}

impl Host for Lane {
    fn events(&self) -> &Events {
        &self.gate.events
    }

    fn spec(&self, tool: &str) -> Option<&ToolSpec> {
        self.catalog.get(tool)
    }

    fn call_waits(&self, call: ToolCall) -> usize {
        self.gate.wait(self.lane, call)
    }

    fn is_aborted(&self) -> bool {
        self.gate.phase() == Phase::Closed
    }

    fn execute(&self, parts: Option<Parts>, child: ToolCall) -> BoxFuture<'static, ToolResult> {
        // A child is a new call, so it meets the guards of now.
        if let Some(runtime) = self.runtime.upgrade() {
            return Box::pin(runtime.execute(child));
        }
        match parts.and_then(|parts| (parts as Arc<dyn Any + Send + Sync>).downcast::<View>().ok())
        {
            Some(view) => Box::pin(view.start(child)),
            None => {
                let error = ToolError::new(ErrorKind::Cancelled, SHUT_DOWN);
                Box::pin(ready(Err(error.fatal().with_started(false))))
            }
        }
    }

    fn call_ended(&self, place: Option<usize>) {
        self.gate.leave(self.lane, place);
    }
}
