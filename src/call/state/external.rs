//! The two steps of a call whose tool runs in another program.
//!
//! Each step is a pass through the layers with a state of its own. The first has no result: the
//! external tool never answers, and the runtime drops the layers' futures. The second has no
//! decision: the layers that decide let it pass, and the tool answers with the given result.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use super::entry::detach;
use super::{CallState, Stage, Status};
use crate::call::{ErrorKind, Ticket, ToolCall, ToolError, ToolResult};
use crate::event::Data;
use crate::event::id::CallId;
use crate::event::outcome::Effect;
use crate::event::payload::{
    ApprovalResolved, Payload, PermissionGranted, Resolution, ToolHandedOff, ToolStarted,
};
use crate::util::wakers::Wakers;

pub(crate) struct ExternalStep {
    /// Filled in by the layers in the first step, and read by them in the second.
    ticket: Mutex<Ticket>,
    kind: StepKind,
}

enum StepKind {
    Admit {
        /// Gets the call when it has come to an external tool.
        arrivals: UnboundedSender<ToolCall>,
        /// What layers would have added to the result for the model.
        notes: Mutex<Vec<String>>,
    },
    Complete(ToolResult),
}

impl ExternalStep {
    /// Makes the next execution of `call` its first step.
    pub(crate) fn admit(call: ToolCall, arrivals: UnboundedSender<ToolCall>) -> ToolCall {
        let ticket = Ticket {
            call_id: Some(CallId::random()),
            admitted_at: Some(SystemTime::now()),
            ..Ticket::default()
        };
        Self::attach(call, ticket, StepKind::Admit { arrivals, notes: Mutex::default() })
    }

    /// Makes the next execution of `call` its second step.
    pub(crate) fn complete(call: ToolCall, ticket: Ticket, result: ToolResult) -> ToolCall {
        Self::attach(call, ticket, StepKind::Complete(result))
    }

    fn attach(call: ToolCall, ticket: Ticket, kind: StepKind) -> ToolCall {
        let step = Arc::new(Self { ticket: Mutex::new(ticket), kind });
        call.with(|options| options.next_step = Some(step))
    }

    pub(super) fn call_id(&self) -> CallId {
        self.ticket.lock().call_id.unwrap_or_else(CallId::random)
    }

    /// Whether an earlier step has published `tool.requested`.
    pub(super) fn was_requested(&self) -> bool {
        self.result().is_some() && self.ticket.lock().call_id.is_some()
    }

    /// Whether the start of a tool is news. In the first step it is not while a question is open,
    /// and the second step has told of it on entry.
    pub(super) fn claim_start(&self) -> bool {
        let mut ticket = self.ticket.lock();
        let is_news = self.result().is_none() && ticket.questions.is_empty();
        ticket.has_started |= is_news;
        is_news
    }

    /// The time since the first step began.
    pub(super) fn age(&self) -> Duration {
        self.ticket.lock().age()
    }

    /// What the other program reported, in the second step.
    pub(crate) fn result(&self) -> Option<&ToolResult> {
        match &self.kind {
            StepKind::Admit { .. } => None,
            StepKind::Complete(result) => Some(result),
        }
    }

    pub(crate) fn with_ticket<T>(&self, use_ticket: impl FnOnce(&mut Ticket) -> T) -> T {
        use_ticket(&mut self.ticket.lock())
    }

    /// Keeps a note for the model, since the first step has no result to add it to.
    pub(crate) fn leave_note(&self, note: &str) {
        if let StepKind::Admit { notes, .. } = &self.kind {
            notes.lock().push(note.into());
        }
    }

    /// Tells the runtime that `call` has come to an external tool.
    pub(crate) fn arrive(&self, call: ToolCall) {
        if let StepKind::Admit { arrivals, .. } = &self.kind {
            // If nobody waits any more, the call has been dropped.
            let _ = arrivals.send(call);
        }
    }
}

/// A call that the first step has let go.
pub(crate) struct HandedOff {
    pub(crate) call: ToolCall,
    pub(crate) ticket: Ticket,
    pub(crate) notes: Vec<String>,
}

impl<'a> CallState<'a> {
    #[inline]
    pub(in crate::call) fn external_step(self) -> Option<&'a ExternalStep> {
        self.shared.entry.step.as_deref()
    }

    pub(in crate::call) fn earlier_ticket(self) -> Option<&'a Mutex<Ticket>> {
        self.shared.entry.earlier_ticket.as_deref()
    }

    /// Ends the first step and publishes `tool.handed_off`, unless the call has been cancelled since
    /// it came to its tool. `will_ask` says whether the other program gets a question.
    pub(crate) fn hand_off(self, will_ask: bool) -> Option<HandedOff> {
        let (step, mut wakers) = (self.external_step()?, Wakers::default());
        let StepKind::Admit { notes, .. } = &step.kind else { return None };
        let mut inner = self.disturb();
        if self.call.request.has_fired_token() || inner.status(self.call.scope) != Status::Live {
            return None;
        }
        if !will_ask {
            // Any that are open belong to attempts that a layer has given up.
            step.ticket.lock().questions.clear();
            for question in inner.history_mut().open_questions.drain(..) {
                self.announce_locked(&mut wakers, || question.withdrawn());
            }
        }
        inner.stage = Stage::Ended;
        self.announce_locked(&mut wakers, || ToolHandedOff { tool: self.call.name().into() });
        inner.scopes.wake_watchers(&mut wakers);
        drop(inner);
        self.leave_lists();

        let redactor = self.call.redactor();
        let notes = notes.lock().iter().map(|note| redactor.redact(note).into()).collect();
        Some(HandedOff { call: detach(self.call), ticket: step.ticket.lock().clone(), notes })
    }

    /// Begins the second step with what the result shows: how the other program's user answered,
    /// and whether the tool started. That holds whatever the layers then do.
    pub(super) fn resume(self, step: &ExternalStep, wakers: &mut Wakers) {
        let Some(result) = step.result() else { return };
        let (call, ticket) = (self.call, step.ticket.lock().clone());
        let refusal = result.as_ref().err().filter(|error| !error.started());
        let answer = match refusal.map(ToolError::kind) {
            None => Resolution::Once,
            Some(ErrorKind::Declined) => Resolution::Declined,
            Some(_) => Resolution::Cancelled,
        };
        let age = ticket.age();
        let mut inner = self.disturb();
        for question in ticket.questions {
            let by = call.principal().filter(|_| answer != Resolution::Cancelled);
            self.announce_locked(wakers, || ApprovalResolved {
                tool: call.name().into(),
                answer,
                waited: age.saturating_sub(ticket.ran_for.unwrap_or_default()),
                includes_run: refusal.is_none() && ticket.ran_for.is_none(),
                by: by.map(|principal| principal.id().into()),
                unverified_login: None,
                comment: None,
                approval_id: None,
                expired_approval_id: None,
            });
            if refusal.is_none() {
                self.announce_locked(wakers, || PermissionGranted {
                    tool: call.name().into(),
                    rule: question.rule,
                    reason: Some("approved by a person".into()),
                    unenforced: None,
                    effect: Some(Effect::Ask),
                    source: Some(question.source),
                });
            }
        }
        if refusal.is_none() {
            inner.attempts = 1;
            if !ticket.has_started {
                let data = || Data::Started(call.current().clone(), 1);
                self.announce_step(ToolStarted::NAME, wakers, data);
            }
        }
    }
}
