//! Where a permission layer's flows meet a call.

use std::sync::Arc;

use tower::BoxError;

use super::{PermissionLayer, Settings};
use crate::call::{
    Approval, Authority, ErrorKind, PendingChecks, Recheck, ToolCall, ToolError, ToolResult,
    state_failure,
};
use crate::event::id::CallId;
use crate::policy::flow::{Consent, Exposure, Flow, is_flows};
use crate::policy::{Decision, Effect, enforce};
use crate::service::{ToolService, ready_then_call};

/// What a call's session had read when each flow first judged it. It is an extension, and a child
/// call inherits those, so it names the call.
#[derive(Clone)]
struct Exposures {
    call: CallId,
    by_flow: Vec<(Flow, Exposure)>,
}

impl Exposures {
    fn of(call: &ToolCall) -> Self {
        let own = call.extension::<Self>().filter(|known| known.call == call.id());
        own.cloned().unwrap_or(Self { call: call.id(), by_flow: Vec::new() })
    }
}

/// An extension for a call that a delegate is sending on to a session.
pub(super) struct BoundForSession;

impl PermissionLayer {
    /// Also asks a person about each call with an effect whose arguments have no origin under `flow`.
    /// It only tightens the policy, and a call that both ask about gets one question.
    #[must_use]
    pub fn flow(self, flow: Flow) -> Self {
        if self.0.flows.iter().any(|own| own.is(&flow)) {
            return self;
        }
        self.with(|settings| settings.flows.push(flow))
    }
}

impl Settings {
    #[inline]
    pub(super) fn has_flow(&self) -> bool {
        self.flows.iter().any(|flow| !flow.is_empty())
    }

    /// A delegate around its parent's session meets a call before the call has a session. The parent's
    /// flow then judges it inside.
    fn leaves_to_parent(&self, flow: &Flow, call: &ToolCall) -> bool {
        self.is_delegate
            && flow.is_in_runtime()
            && call.runtime().is_none()
            && call.session_id().is_none()
            && call.extension::<BoundForSession>().is_some()
    }

    fn flows_for(&self, call: &ToolCall) -> Vec<&Flow> {
        let judges = |flow: &&Flow| !flow.is_empty() && !self.leaves_to_parent(flow, call);
        self.flows.iter().filter(judges).collect()
    }

    /// Joins what the flows say to the policies' `decision`.
    pub(super) async fn with_flows(
        &self,
        call: ToolCall,
        decision: Decision,
    ) -> Result<(ToolCall, Decision), ToolError> {
        if decision.effect() == Effect::Deny {
            return Ok((call, decision));
        }
        let mut exposures = Exposures::of(&call);
        let of_flows = self.ask_flows(&call, &mut exposures).await?;
        let decision = match of_flows.effect() {
            Effect::Allow => decision.strictest(of_flows),
            _ => of_flows.strictest(decision),
        };
        Ok((call.with_extension(exposures), decision))
    }

    async fn ask_flows(
        &self,
        call: &ToolCall,
        exposures: &mut Exposures,
    ) -> Result<Decision, ToolError> {
        let mut decision = Decision::allow();
        // What a person has written into the call is the user's own.
        if self.approval_by_person(call, Approval::is_edited).is_some() {
            return Ok(decision);
        }
        for flow in self.flows_for(call) {
            let place = exposures.by_flow.iter().position(|(own, _)| own.is(flow));
            let mut exposure = place.map(|place| exposures.by_flow.swap_remove(place).1);
            if let Some(own) = require(flow, call, flow.decide(call, &mut exposure).await)? {
                decision = decision.strictest(own);
            }
            exposures.by_flow.extend(exposure.map(|exposure| (flow.clone(), exposure)));
        }
        Ok(decision)
    }

    fn approval_by_person(
        &self,
        call: &ToolCall,
        fits: impl Fn(&Approval) -> bool,
    ) -> Option<Approval> {
        Approval::find(call, |approval| {
            approval.family == self.family
                && approval.authority >= Authority::Person
                && approval.approved.same_as(call.current())
                && fits(approval)
        })
    }

    /// Judges a call that has changed or waited. Nobody can be asked any more.
    pub(super) fn judge_flows_again(
        self: &Arc<Self>,
        call: &ToolCall,
        why: Recheck,
        pending: &mut PendingChecks,
    ) {
        if !self.has_flow() {
            return;
        }
        let (settings, call) = (self.clone(), call.clone());
        pending.push(async move {
            let decision = settings.ask_flows(&call, &mut Exposures::of(&call)).await?;
            let (family, why_not) = (Some(settings.family), enforce::too_late_to_ask(why));
            enforce::without_asking(&call, &decision, family, why_not)?;
            settings.note_start(&call).await
        });
    }

    /// A layer has answered by itself. Nothing has had an effect, but the model reads the answer.
    pub(in crate::policy) fn note_answer(
        self: &Arc<Self>,
        call: &ToolCall,
        pending: &mut PendingChecks,
    ) {
        if self.has_flow() {
            let (settings, call) = (self.clone(), call.clone());
            pending.push(async move { settings.note_start(&call).await });
        }
    }

    async fn note_start(&self, call: &ToolCall) -> Result<(), ToolError> {
        for flow in self.flows_for(call) {
            require(flow, call, flow.note_start(call).await)?;
        }
        Ok(())
    }

    /// Sends on a call that may run, or that has run elsewhere, and learns from it.
    ///
    /// The marks are saved first. So they stand before any output, whether it is a result, an error or
    /// a report of progress, and whether or not this future is polled to its end.
    pub(super) async fn run_under_flows(
        self: Arc<Self>,
        inner: impl ToolService,
        mut call: ToolCall,
    ) -> ToolResult {
        let reported = call.external_step().and_then(|step| step.result());
        let consent = match reported.map(Result::as_ref) {
            Some(Err(error)) if !error.started() => return ready_then_call(inner, call).await,
            Some(Err(error)) if error.kind() != ErrorKind::Failed => None,
            Some(_) => Some(Consent::Shown),
            None => self.consent(&call),
        };
        self.note_start(&call).await?;
        let flows = self.flows_for(&call);
        if let Some(consent) = consent {
            for flow in &flows {
                tolerate(flow.note_consent(&call, consent).await);
            }
        }
        if self.flows.iter().any(|flow| self.leaves_to_parent(flow, &call)) {
            call.open_state().expire_grant(&*self);
        }

        let result = ready_then_call(inner, call.clone()).await;
        if result.as_ref().err().is_none_or(ToolError::started) {
            // A layer beneath may have sent the call to another tool, and even answered it.
            let ran = call.state().map_or_else(|| call.clone(), |state| state.latest());
            if !ran.current().same_as(call.current()) {
                self.note_start(&ran).await?;
            }
            for flow in flows {
                tolerate(flow.note_result(&ran, &result).await);
            }
        }
        result
    }

    fn consent(&self, call: &ToolCall) -> Option<Consent> {
        let is_about_flow =
            |approval: &Approval| approval.is_edited() || approval.grounds.iter().any(is_flows);
        let approval = self.approval_by_person(call, is_about_flow)?;
        Some(if approval.is_deferred { Consent::Deferred } else { Consent::Given })
    }
}

/// A state that cannot be read or saved stops the call, unless the flow is only being tried.
fn require<T>(
    flow: &Flow,
    call: &ToolCall,
    outcome: Result<T, BoxError>,
) -> Result<Option<T>, ToolError> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(cause) if flow.is_enforced() => Err(state_failure(call, cause)),
        Err(cause) => {
            tolerate(Err(cause));
            Ok(None)
        }
    }
}

/// A proof that is not saved only brings a question.
fn tolerate(outcome: Result<(), BoxError>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "the flow's state of a session could not be read or saved");
    }
}
