mod ask;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tower::{Layer, Service};

use self::ask::{Mode, Remembered};
use crate::call::Judge;
use crate::event::{Frequent, Unread};
use crate::policy::{Approver, Effect, Policy, enforce};
use crate::service::{PerSession, ResponseFuture, poll_ready, ready_then_call};
use crate::util::unique;
use crate::{ToolCall, ToolError, ToolOutput, ToolService};

/// Lets a call pass only if a [`Policy`] allows it, or asks for it and it is approved.
///
/// The grant is bound to the tool and the input that were judged. If a layer further in changes
/// either, the [`Toolbox`](crate::Toolbox) asks the policy again and runs the tool only on a plain
/// allow. A stack with no toolbox judges once, and layers inside a [`Tool`](crate::Tool) are trusted.
///
/// | Mode | Set by | An `ask` |
/// |---|---|---|
/// | background | the default | is refused at once |
/// | background | [`approve_automatically`](Self::approve_automatically) | is approved, unless it needs a person |
/// | interactive | [`approver`](Self::approver) | goes to a person |
/// | delegated | [`delegate`](Self::delegate) | is handled as by the parent |
///
/// The mode that is set last counts, and a deny holds in every mode. In a runtime, a call of an
/// unknown tool or against its schema fails as such before a person is asked.
///
/// The service passes backpressure on, and gives its permit back when it refuses or waits for a
/// person.
#[derive(Clone)]
pub struct PermissionLayer {
    settings: Settings,
}

#[derive(Clone)]
struct Settings {
    policy: Arc<dyn Policy>,
    mode: Mode,
    patience: Duration,
    /// Shared with delegates, so that a person is not asked twice about one call.
    family: u64,
    /// False for the delegate of a layer that does not approve automatically.
    may_automate: bool,
    remembered: PerSession<Remembered>,
}

impl PermissionLayer {
    /// Enforces `policy`, and refuses whatever it asks about.
    pub fn new(policy: impl Policy) -> Self {
        let settings = Settings {
            policy: Arc::new(policy),
            mode: Mode::Refuse,
            patience: Duration::from_secs(15 * 60),
            family: unique(),
            may_automate: true,
            remembered: PerSession::default(),
        };
        Self { settings }
    }

    /// Puts the policy's questions to `approver`.
    #[must_use]
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.settings.mode = Mode::interactive(approver);
        self
    }

    /// How long the approver may take before the call is refused. 15 minutes by default.
    #[must_use]
    pub fn answer_within(mut self, limit: Duration) -> Self {
        self.settings.patience = limit;
        self
    }

    /// Approves what the policy asks about without asking anyone, and publishes that it did.
    /// A [`Decision::ask_person`](crate::policy::Decision::ask_person) is refused.
    #[must_use]
    pub fn approve_automatically(mut self) -> Self {
        self.settings.mode = if self.settings.may_automate { Mode::Approve } else { Mode::Refuse };
        self
    }

    /// A layer for a sub-agent, which allows only what both this layer and `rights` allow.
    ///
    /// It inherits no approvals, and cannot approve automatically unless this layer does. Put it
    /// into the sub-agent's runtime, or around the parent's: there it binds nested calls too.
    pub fn delegate(&self, rights: impl Policy) -> Self {
        let settings = Settings {
            policy: Arc::new(self.settings.policy.clone().and(rights)),
            may_automate: matches!(self.settings.mode, Mode::Approve),
            remembered: PerSession::default(),
            ..self.settings.clone()
        };
        Self { settings }
    }
}

impl<S> Layer<S> for PermissionLayer {
    type Service = Permission<S>;

    fn layer(&self, inner: S) -> Permission<S> {
        Permission { inner, settings: Arc::new(self.settings.clone()) }
    }
}

/// The service of [`PermissionLayer`].
#[derive(Clone)]
pub struct Permission<S> {
    inner: S,
    settings: Arc<Settings>,
}

impl<S: ToolService> Service<ToolCall> for Permission<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, mut call: ToolCall) -> Self::Future {
        let decision = match enforce::consult(&*self.settings.policy, &call) {
            Ok(decision) => decision,
            Err(error) => return ResponseFuture::refuse(&mut self.inner, error),
        };
        match decision.effect() {
            Effect::Allow if decision.would_have().is_some() => {
                enforce::announce(&call, || crate::event::payload::PermissionGranted {
                    tool: call.name().into(),
                    rule: decision.rule().map(Into::into),
                    reason: Some(decision.reason().into()),
                    unenforced: decision.would_have(),
                });
                call.grant(self.settings.clone());
                ResponseFuture::forward(&mut self.inner, call)
            }
            Effect::Allow => {
                call.announce_while_open(Frequent::Granted, || {
                    Unread::Granted(call.current().clone(), decision.rule)
                });
                call.grant(self.settings.clone());
                ResponseFuture::forward(&mut self.inner, call)
            }
            Effect::Deny => {
                ResponseFuture::refuse(&mut self.inner, enforce::deny(&call, &decision))
            }
            Effect::Ask => {
                self.inner = self.inner.clone();
                let (inner, settings) = (self.inner.clone(), self.settings.clone());
                ResponseFuture::deferred(async move {
                    let mut approved = None;
                    let result = async {
                        settings.get_approval(&mut call, decision, &mut approved).await?;
                        call.grant(settings.clone());
                        ready_then_call(inner, call).await
                    }
                    .await;
                    if let (Mode::Interactive(approver), Some(request)) = (&settings.mode, approved)
                    {
                        ask::DynApprover::call_ended(&**approver, &request, &result).await;
                    }
                    result
                })
            }
        }
    }
}

impl Judge for Settings {
    fn judge_again(&self, call: &ToolCall) -> Result<(), ToolError> {
        enforce::without_asking(
            &*self.policy,
            call,
            Some(self.family),
            "it is not the call that passed the permission check",
        )
    }
}

impl fmt::Debug for PermissionLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PermissionLayer")
            .field("remembered", &self.settings.remembered)
            .finish_non_exhaustive()
    }
}

opaque_debug!(Permission<S>);
