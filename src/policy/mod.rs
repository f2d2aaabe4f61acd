//! Policies, which decide whether a call may run.
//!
//! A [`Policy`] gives a [`Decision`] for each call: allow, deny or ask. A function of a
//! [`ToolCall`] is one, and a [`PermissionLayer`] enforces it. To
//! ask, the layer needs an [`Approver`], which puts the question to a person and returns their
//! [`Answer`]. Without one, such a call is refused.
//!
//! ```
//! use tower::{Layer, ServiceExt};
//! use tower_tool::policy::{Answer, Decision};
//! use tower_tool::testing::{MockTool, ScriptedApprover};
//! use tower_tool::{ToolCall, layer::PermissionLayer};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let policy = |_: &ToolCall| Decision::ask("this sends mail");
//! let person = ScriptedApprover::new([Answer::Once]);
//! let service = PermissionLayer::new(policy).approver(person).layer(MockTool::new());
//! assert!(service.oneshot(ToolCall::from_json("send", "{}")).await.is_ok());
//! # Ok(()) }
//! ```
//!
//! [`TerminalApprover`] asks at the terminal, and [`ChannelApprover`] in an interface of your own.
//! The module `rules` has a ready policy over paths, commands and hosts. `docs/approvals.md`
//! covers users, policies that await, and questions.

mod answer;
mod approver;
mod channel;
mod decision;
mod discover;
pub(crate) mod edit;
mod enforce;
mod enforcer;
#[cfg(feature = "flow")]
pub mod flow;
mod guard;
mod into_policy;
pub(crate) mod permission;
mod replaceable;
mod request;
#[cfg(feature = "rules")]
pub mod rules;
mod terminal;

use std::sync::Arc;

pub use self::answer::Answer;
pub use self::approver::Approver;
pub use self::channel::{ChannelApprover, Question, Questions};
pub use self::decision::Decision;
pub use self::discover::guard_only;
#[cfg(feature = "store")]
pub(crate) use self::discover::note_idempotency;
#[cfg(feature = "flow")]
pub(crate) use self::discover::note_session_polled;
pub(crate) use self::discover::{
    Checks, ForkHandler, Redaction, discover, note_fork_handler, note_redaction, note_routes,
};
pub(crate) use self::enforcer::Enforcer;
pub(crate) use self::guard::{Checkpoint, Guard};
pub use self::into_policy::IntoPolicy;
pub use self::permission::IntoDecision;
pub(crate) use self::permission::{Passed, PermissionLayer};
pub use self::replaceable::Replaceable;
pub use self::request::ApprovalRequest;
pub use self::terminal::TerminalApprover;
use crate::call::{Principal, ToolCall, ToolSpec};
pub use crate::event::outcome::{DecisionSource, Effect};

/// Decides about calls. Any `fn(&ToolCall) -> Decision` is one, and so is an `Arc<dyn Policy>`.
///
/// A policy is asked again when a call changes after it passed, so it must have no side effects.
/// If it panics, the call is refused.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a policy",
    note = "a policy is a `Fn(&ToolCall) -> Decision` that is `Send + Sync + 'static`; for one that awaits, use `PermissionLayer::from_async`",
    note = "write a closure as `|call: &ToolCall| ...`"
)]
pub trait Policy: Send + Sync + 'static {
    /// Allows the call, denies it, or wants someone asked.
    fn decide(&self, call: &ToolCall) -> Decision;

    /// Whether every call of `tool` is denied, so that the model need not hear of it. `principal` is
    /// that of the model's session, if it has one.
    fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        let _ = (tool, principal);
        false
    }

    /// Both policies together: deny beats ask, and ask beats allow.
    fn and<K, P: IntoPolicy<K>>(self, other: P) -> And<Self, P::Policy>
    where
        Self: Sized,
    {
        And(self, other.into_policy())
    }
}

#[diagnostic::do_not_recommend]
impl<F: Fn(&ToolCall) -> Decision + Send + Sync + 'static> Policy for F {
    fn decide(&self, call: &ToolCall) -> Decision {
        self(call)
    }
}

impl<P: Policy + ?Sized> Policy for Arc<P> {
    fn decide(&self, call: &ToolCall) -> Decision {
        P::decide(self, call)
    }

    fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        P::always_denies(self, tool, principal)
    }
}

/// The stricter of two policies, from [`Policy::and`].
#[derive(Clone, Debug)]
pub struct And<A, B>(A, B);

impl<A: Policy, B: Policy> Policy for And<A, B> {
    fn decide(&self, call: &ToolCall) -> Decision {
        self.0.decide(call).strictest(self.1.decide(call))
    }

    fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        self.0.always_denies(tool, principal) || self.1.always_denies(tool, principal)
    }
}
