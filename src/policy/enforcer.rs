use std::sync::Arc;

use super::{Decision, Effect, Policy, enforce};
use crate::call::{Judge, PendingChecks, Recheck, ToolCall, ToolError};

/// Lets a layer of your own make a decision that no layer further in can get past.
///
/// A policy that is bound to a call judges it again before the tool runs, if its tool or its input
/// has changed or it has waited for a person. Nobody is asked, so only a plain allow passes. To ask
/// a person, use a [`PermissionLayer`](super::PermissionLayer) with your own
/// [`Approver`](super::Approver). Clones are the same enforcer.
///
/// ```
/// use tower_tool::ToolCall;
/// use tower_tool::layer::{Next, from_fn};
/// use tower_tool::policy::{Decision, Enforcer};
///
/// let dry_run = Enforcer::new(|call: &ToolCall| match call.input()["dry_run"].as_bool() {
///     Some(true) => Decision::allow(),
///     _ => Decision::deny("only dry runs are allowed"),
/// });
/// let layer = from_fn(move |mut call: ToolCall, next: Next| async move {
///     call.rewrite("only dry runs", |input| input["dry_run"] = true.into());
///     dry_run.check(&mut call)?;
///     next.run(call).await
/// });
/// ```
#[derive(Clone)]
pub struct Enforcer(Arc<Bound>);

struct Bound(Box<dyn Policy>);

impl Enforcer {
    /// An enforcer of `policy`.
    pub fn new(policy: impl Policy) -> Self {
        Self(Arc::new(Bound(Box::new(policy))))
    }

    /// Judges the call now, publishes `permission.granted` or `permission.denied`, and
    /// [binds](Self::bind) the policy to a call that it allows.
    pub fn check(&self, call: &mut ToolCall) -> Result<(), ToolError> {
        call.check_input()?;
        let decision = enforce::consult(&*self.0.0, call)?;
        require_allow(call, &decision, "there is nobody to ask")?;
        super::permission::grant(call, self.0.clone(), &decision);
        Ok(())
    }

    /// Takes the call as it now is for allowed, and has the policy judge any change to it.
    pub fn bind(&self, call: &mut ToolCall) {
        call.open_state().grant(self.0.clone());
    }

    /// Frees the call and all its clones from the policy.
    pub fn unbind(&self, call: &ToolCall) {
        if let Some(state) = call.state() {
            state.withdraw_grant(&*self.0);
        }
    }
}

fn require_allow(call: &ToolCall, decision: &Decision, why_not: &str) -> Result<(), ToolError> {
    match decision.effect() {
        Effect::Allow => Ok(()),
        Effect::Ask => Err(enforce::unapproved(call, decision, why_not)),
        Effect::Deny => Err(enforce::deny(call, decision)),
    }
}

impl Judge for Bound {
    fn judge_again(
        self: Arc<Self>,
        call: &ToolCall,
        why: Recheck,
        _: &mut PendingChecks,
    ) -> Result<(), ToolError> {
        require_allow(call, &enforce::consult(&*self.0, call)?, enforce::too_late_to_ask(why))
    }

    fn check_denial(
        self: Arc<Self>,
        call: &ToolCall,
        _: &mut PendingChecks,
    ) -> Result<(), ToolError> {
        enforce::refuse_denied(call, &enforce::consult(&*self.0, call)?)
    }
}

opaque_debug!(Enforcer);
