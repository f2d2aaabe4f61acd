//! Consulting a policy and refusing a call, for permission layers and guards alike.

use super::{Decision, Effect, Policy};
use crate::call::ToolCall;
use crate::call::error::{ErrorKind, ToolError};
use crate::event::payload::{HookFailed, Payload, PermissionDenied};
use crate::util::unwind;

/// The policy's decision. A panic refuses the call.
pub(crate) fn consult(policy: &dyn Policy, call: &ToolCall) -> Result<Decision, ToolError> {
    unwind::catch(|| policy.decide(call))
        .map_err(|panic| decider_failed(call, "policy", panic.into()))
}

/// Where nobody can be asked any more, an ask passes only if this very call was approved.
/// `family` says whose question counts; `None` takes anyone's.
pub(crate) fn without_asking(
    policy: &dyn Policy,
    call: &ToolCall,
    family: Option<u64>,
    why_not: &str,
) -> Result<(), ToolError> {
    let decision = consult(policy, call)?;
    match decision.effect() {
        Effect::Allow => Ok(()),
        Effect::Deny => Err(deny(call, &decision)),
        Effect::Ask => call
            .find_approval(|approval| {
                family.is_none_or(|family| family == approval.family)
                    && (approval.by_person || !decision.needs_person())
                    && approval.approved.same_as(call.current())
            })
            .map(drop)
            .ok_or_else(|| unapproved(call, &decision, why_not)),
    }
}

pub(crate) fn deny(call: &ToolCall, decision: &Decision) -> ToolError {
    let message = format!("Permission denied: {}", decision.reason());
    refuse(call, ErrorKind::Denied, decision.rule(), decision.reason(), message)
}

pub(crate) fn unapproved(call: &ToolCall, decision: &Decision, why_not: &str) -> ToolError {
    let reason = format!("the call needs approval ({}), but {why_not}", decision.reason());
    refuse(
        call,
        ErrorKind::Denied,
        decision.rule(),
        &reason,
        format!("Permission denied: {reason}."),
    )
}

pub(crate) fn decider_failed(call: &ToolCall, name: &str, error: tower::BoxError) -> ToolError {
    announce(call, || HookFailed {
        name: name.into(),
        error: crate::call::error::describe(&*error),
        advisory: false,
    });
    let reason = format!("the {name} failed");
    let message = format!("The call was refused because {reason}.");
    refuse(call, ErrorKind::InterceptorFailed, None, &reason, message).with_cause(error)
}

pub(crate) fn refuse(
    call: &ToolCall,
    kind: ErrorKind,
    rule: Option<&str>,
    reason: &str,
    message: String,
) -> ToolError {
    announce(call, || PermissionDenied {
        tool: call.name().into(),
        rule: rule.map(Into::into),
        reason: reason.into(),
    });
    call.stamp(ToolError::new(kind, message).with_started(false))
}

/// Publishes an event of the call, unless the call has ended.
pub(crate) fn announce<P: Payload>(call: &ToolCall, payload: impl FnOnce() -> P) {
    if call.observed_by().is_some() {
        let events = call.events();
        call.while_open(|| events.announce(payload));
    }
}
