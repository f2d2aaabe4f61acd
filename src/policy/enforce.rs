//! Consulting a policy and refusing a call, for permission layers and guards alike.

use tower::BoxError;

use super::{Decision, DecisionSource, Effect, Policy};
use crate::call::{Approval, ErrorKind, Recheck, ToolCall, ToolError};
use crate::event::payload::{HookFailed, PermissionDenied, PermissionGranted};
use crate::util::text::describe;
use crate::util::unwind;

/// The policy's decision. A panic refuses the call.
#[inline]
pub(super) fn consult(policy: &dyn Policy, call: &ToolCall) -> Result<Decision, ToolError> {
    unwind::catch(|| policy.decide(call))
        .map_err(|panic| decider_failed(call, "policy", panic.into()))
}

/// Where nobody can be asked any more, an ask passes only if this very call was approved on
/// the same grounds.
/// `family` says whose question counts; `None` takes anyone's.
pub(super) fn without_asking(
    call: &ToolCall,
    decision: &Decision,
    family: Option<u64>,
    why_not: &str,
) -> Result<(), ToolError> {
    let covers = |approval: &Approval| {
        family.is_none_or(|family| family == approval.family)
            && approval.answers(&decision.grounds(), decision.needs)
            && approval.approved.same_as(call.current())
    };
    match decision.effect() {
        Effect::Allow => Ok(()),
        Effect::Deny => Err(deny(call, decision)),
        Effect::Ask if Approval::find(call, covers).is_some() => Ok(()),
        Effect::Ask => Err(unapproved(call, decision, why_not)),
    }
}

pub(super) fn refuse_denied(call: &ToolCall, decision: &Decision) -> Result<(), ToolError> {
    if decision.effect() == Effect::Deny { Err(deny(call, decision)) } else { Ok(()) }
}

/// Why an ask cannot be put to anyone when a call is judged again.
pub(super) fn too_late_to_ask(why: Recheck) -> &'static str {
    match why {
        Recheck::Changed => "it is not the call that passed the permission check",
        Recheck::Expired => "no approval covered it when it was judged again after a wait",
    }
}

pub(super) fn announce_grant(call: &ToolCall, decision: &Decision, reason: &str) {
    call.announce(|| PermissionGranted {
        tool: call.name().into(),
        rule: decision.rule().map(Into::into),
        reason: Some(reason.into()),
        unenforced: decision.would_have(),
        effect: Some(decision.would_have().unwrap_or(decision.effect())),
        source: Some(decision.source()),
    });
}

pub(super) fn deny(call: &ToolCall, decision: &Decision) -> ToolError {
    let message = format!("Permission denied: {}", decision.reason());
    refuse(call, ErrorKind::Denied, decision, decision.reason(), message)
}

pub(super) fn unapproved(call: &ToolCall, decision: &Decision, why_not: &str) -> ToolError {
    let reason = format!("the call needs approval ({}), but {why_not}", decision.reason());
    let message = decision.advise(format!("Permission denied: {reason}."));
    refuse(call, ErrorKind::Denied, decision, &reason, message)
}

pub(super) fn decider_failed(call: &ToolCall, name: &str, error: BoxError) -> ToolError {
    call.announce(|| HookFailed { name: name.into(), error: describe(&*error), advisory: false });
    let reason = format!("the {name} failed");
    let message = format!("The call was refused because {reason}.");
    let decision = Decision::deny(&*reason).with_source(DecisionSource::Failure);
    refuse(call, ErrorKind::InterceptorFailed, &decision, &reason, message).with_cause(error)
}

pub(super) fn refuse(
    call: &ToolCall,
    kind: ErrorKind,
    decision: &Decision,
    reason: &str,
    message: String,
) -> ToolError {
    call.announce(|| PermissionDenied {
        tool: call.name().into(),
        rule: decision.rule().map(Into::into),
        reason: reason.into(),
        effect: Some(decision.effect()),
        source: Some(decision.source()),
    });
    call.complete_error(ToolError::new(kind, message).with_started(false))
}

pub(super) fn cancelled(call: &ToolCall) -> ToolError {
    call.complete_error(ToolError::cancelled().with_started(false))
}
