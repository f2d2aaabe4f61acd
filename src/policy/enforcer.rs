use std::sync::Arc;

use super::{Effect, Policy, enforce};
use crate::call::{Judge, PendingChecks, Recheck, ToolCall, ToolError};

/// Binds a policy to a call without judging it, as [`only`](crate::layer::only) does to a call that
/// skips its layer.
///
/// The policy judges the call before its tool runs, if its tool or its input has changed or it has
/// waited for a person. Nobody is asked, so only a plain allow passes.
pub(crate) struct Enforcer(Arc<BoundPolicy>);

struct BoundPolicy(Box<dyn Policy>);

impl Enforcer {
    pub(crate) fn new(policy: impl Policy) -> Self {
        Self(Arc::new(BoundPolicy(Box::new(policy))))
    }

    /// Takes the call as it now is for allowed, and has the policy judge any change to it.
    pub(crate) fn bind(&self, call: &mut ToolCall) {
        call.open_state().grant(self.0.clone());
    }

    /// Frees the call and all its clones from the policy.
    pub(crate) fn unbind(&self, call: &ToolCall) {
        if let Some(state) = call.state() {
            state.withdraw_grant(&*self.0);
        }
    }
}

impl Judge for BoundPolicy {
    fn judge_again(
        self: Arc<Self>,
        call: &ToolCall,
        why: Recheck,
        _: &mut PendingChecks,
    ) -> Result<(), ToolError> {
        let decision = enforce::consult(&*self.0, call)?;
        match decision.effect() {
            Effect::Allow => Ok(()),
            Effect::Ask => Err(enforce::unapproved(call, &decision, enforce::too_late_to_ask(why))),
            Effect::Deny => Err(enforce::deny(call, &decision)),
        }
    }

    fn check_denial(
        self: Arc<Self>,
        call: &ToolCall,
        _: &mut PendingChecks,
    ) -> Result<(), ToolError> {
        enforce::refuse_denied(call, &enforce::consult(&*self.0, call)?)
    }
}
