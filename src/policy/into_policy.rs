//! Lets `|_| Decision::allow()` be a policy.
//!
//! The compiler infers that a closure takes a reference of any lifetime only from an `Fn` bound, which
//! `impl Policy` is not. So such a closure is taken as a function of [`Ignored`] instead.

use super::{Decision, Policy};
use crate::call::ToolCall;

/// A [`Policy`], or a closure that ignores its argument, such as `|_| Decision::allow()`.
///
/// Implement `Policy`, and not this. The compiler infers `Kind`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a policy",
    note = "a policy is a `Fn(&ToolCall) -> Decision` that is `Send + Sync + 'static`; for one that awaits, use `PermissionLayer::from_async`",
    note = "write a closure as `|call: &ToolCall| ...`"
)]
pub trait IntoPolicy<Kind> {
    /// The policy itself, or a wrapper of the closure.
    type Policy: Policy;

    /// Gives that policy.
    fn into_policy(self) -> Self::Policy;
}

#[diagnostic::do_not_recommend]
impl<P: Policy> IntoPolicy<()> for P {
    type Policy = P;

    fn into_policy(self) -> P {
        self
    }
}

#[allow(missing_debug_implementations, reason = "a closure that prints its call must not compile")]
pub struct Ignored;

#[derive(Clone, Debug)]
pub struct Constant<F>(F);

#[diagnostic::do_not_recommend]
impl<F: Fn(Ignored) -> Decision + Send + Sync + 'static> IntoPolicy<Ignored> for F {
    type Policy = Constant<F>;

    fn into_policy(self) -> Constant<F> {
        Constant(self)
    }
}

impl<F: Fn(Ignored) -> Decision + Send + Sync + 'static> Policy for Constant<F> {
    fn decide(&self, _: &ToolCall) -> Decision {
        self.0(Ignored)
    }
}
