//! Layers that are added while running, as handlers of a waterfall.

use futures::future::{BoxFuture, ready};
use tower::Layer;

use super::Runtime;
use crate::call::ToolCall;
use crate::error::{ErrorKind, ToolError, ToolResult, describe};
use crate::event::Events;
use crate::hook::waterfall::{Cascade, Flow, Wrap};
use crate::hook::{Chain, Dispatch, Handler, Hook, HookError};
use crate::output::ToolOutput;
use crate::registration::Registration;
use crate::service::{Next, ToolService};
use crate::unwind::Panic;

pub(super) const POINT: &str = "tool.call";

/// What lies beneath an interceptor differs from call to call, so it travels with the call.
struct Beneath(Next);

pub(super) fn add<L>(runtime: &Runtime, holder: &Events, hook: Hook, layer: L) -> Registration
where
    L: Layer<Next, Service: ToolService>,
{
    let service =
        Next::new(layer.layer(Next::from_fn(|call: ToolCall| match call.extension::<Beneath>() {
            Some(Beneath(next)) => next.clone().run(call),
            None => Box::pin(ready(Err(ToolError::stray()))),
        })));
    let wrap: Wrap<ToolCalls> =
        Box::new(move |call, next| service.run(call.with_extension(Beneath(next))));
    let weak = runtime.downgrade();
    let handler = Handler::new(hook, holder, wrap, move |id| {
        weak.edit(|state| state.interceptors.remove(id))
    });
    runtime.0.live.edit(|state| state.interceptors.insert(handler.clone()));
    holder.hold(handler.registration.clone())
}

pub(super) fn run(
    interceptors: &Chain,
    stack: &Next,
    call: ToolCall,
) -> BoxFuture<'static, ToolResult> {
    if interceptors.handlers().is_empty() {
        return stack.run(call);
    }
    Cascade::<ToolCalls>::new(
        Dispatch::new(POINT, interceptors.clone(), call.events()),
        stack.clone(),
    )
    .run(0, call)
}

struct ToolCalls;

impl Flow for ToolCalls {
    type Request = ToolCall;
    type Output = ToolOutput;
    type Error = ToolError;

    fn keep(result: &ToolResult) -> Option<ToolResult> {
        Some(result.clone())
    }

    fn as_failure(error: &ToolError) -> Option<String> {
        matches!(
            error.kind(),
            ErrorKind::Failed | ErrorKind::InterceptorFailed | ErrorKind::Panicked
        )
        .then(|| error.cause().map_or_else(|| error.output().to_text(), |cause| describe(cause)))
    }

    fn stopped(failure: HookError, returned: Option<ToolError>) -> ToolError {
        returned.filter(|error| error.kind() != ErrorKind::Panicked).unwrap_or_else(|| {
            ToolError::new(
                ErrorKind::InterceptorFailed,
                "The call was stopped because a check on it failed.",
            )
            .with_cause(failure)
        })
    }

    fn end_panicked(panic: Panic, _: HookError) -> ToolError {
        panic.into()
    }
}
