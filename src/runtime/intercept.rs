//! Layers that are added while running, as handlers of a waterfall.

use std::sync::{Arc, Weak};

use futures_util::future::{BoxFuture, ready};
use tower::Layer;

use super::Runtime;
use crate::call::ToolCall;
use crate::call::error::{ErrorKind, ToolError, ToolResult};
use crate::call::output::ToolOutput;
use crate::event::Events;
use crate::hook::waterfall::{ChainRun, WaterfallTypes, Wrap};
use crate::hook::{Chain, Dispatch, Handler, Hook, HookError};
use crate::policy::discover;
use crate::service::{Next, ToolService};
use crate::util::registration::Registration;
use crate::util::text::describe;
use crate::util::unique;
use crate::util::unwind::Panic;

pub(super) const POINT: &str = "tool.call";

/// What lies beneath an interceptor differs from call to call, so it travels with the call.
/// Weak, since it leads back to the interceptor, which may keep the call.
struct InnerService(Weak<Next>);

pub(super) fn add<L>(runtime: &Runtime, events: &Events, options: Hook, layer: L) -> Registration
where
    L: Layer<Next, Service: ToolService>,
{
    let onward = Next::from_fn(|call: ToolCall| {
        let error = match call.extension().map(|InnerService(next)| next.upgrade()) {
            Some(Some(next)) => return next.run(call),
            Some(None) => call.complete_error(ToolError::cancelled()),
            None => ToolError::stray(),
        };
        Box::pin(ready(Err(error)))
    });
    let (service, checks) = discover(|| Next::new(layer.layer(onward)));
    let checks_id = unique();
    let wrap: Wrap<ToolCalls> = Box::new(move |call, next| {
        let next = Arc::new(next);
        let running = service.run(call.with_extension(InnerService(Arc::downgrade(&next))));
        Box::pin(async move {
            // `InnerService` is weak, so this keeps it alive until the interceptor has answered.
            let _next = next;
            running.await
        })
    });
    let weak = runtime.downgrade();
    let handler = Handler::new(options, events, wrap, move |id| {
        weak.edit(|parts| (parts.interceptors.remove(id), parts.registry.remove_checks(checks_id)))
    });
    runtime.edit(|parts| {
        handler.clone().add_to(&mut parts.interceptors);
        parts.registry.add_checks(checks_id, &checks);
    });
    events.hold(handler.registration.clone())
}

pub(super) fn run(
    interceptors: &Chain,
    stack: &Next,
    call: ToolCall,
) -> BoxFuture<'static, ToolResult> {
    ChainRun::<ToolCalls>::new(
        Dispatch::new(POINT, interceptors.clone(), call.events()),
        stack.clone(),
    )
    .run(0, call)
}

struct ToolCalls;

impl WaterfallTypes for ToolCalls {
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
