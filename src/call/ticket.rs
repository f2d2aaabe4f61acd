//! What the second step of a call needs to know of the first.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::ToolCall;
use crate::event::id::CallId;
use crate::event::outcome::DecisionSource;

/// Ties [`Runtime::complete`](crate::Runtime::complete) to the [`admit`](crate::Runtime::admit) of
/// the same call.
///
/// It is a small serde value, so another process can complete the call. It holds no input, apart
/// from what a budget's [`per_key`](crate::layer::BudgetLayer::per_key) returns. Keep it on your
/// side and use it once: each use ends the call, and may give its cost back to a budget.
///
/// The default ticket is for a call that nobody admitted. Its result is checked all the same, and
/// its events show a whole call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ticket {
    /// `None` if nobody admitted the call.
    pub(crate) call_id: Option<CallId>,
    pub(crate) admitted_at: Option<SystemTime>,
    /// Whether `tool.started` has been published. An open question holds it back.
    pub(crate) has_started: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) questions: Vec<DeferredQuestion>,
    /// Set if an approver that parks has said yes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parked: Option<ParkedApproval>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) charges: Vec<OpenCharge>,
    /// The patterns of each `only` whose layer the call went through. After a redirect, its name
    /// cannot tell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) matched: Vec<String>,
    /// Set if the call's session is for nobody, and the call has a principal. What the session knows
    /// is then not that principal's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_of_shared_session: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) keys: Vec<HeldKey>,
    /// The count at which a `RepeatLayer` that has counted the call refuses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repeat_limit: Option<u32>,
    /// The ids of a flow's `secret` and `after` entries that counted as met. As text, since
    /// JavaScript would round a number.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) flow_marks: BTreeSet<String>,
    /// The labels of the scripts that have rewritten the call or left a note.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) scripts: Vec<String>,
    /// The labels of the scripts that are to see the result.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) reviewers: Vec<String>,
    /// No stored ticket can say this of itself.
    #[serde(skip)]
    #[cfg_attr(not(any(feature = "flow", feature = "agents")), allow(dead_code))]
    pub(crate) is_trusted: bool,
    #[serde(skip)]
    pub(crate) ran_for: Option<Duration>,
}

impl Ticket {
    /// Says how long the tool itself took, so that this does not count as a wait for approval.
    #[must_use]
    pub fn ran_for(self, time: Duration) -> Self {
        Self { ran_for: Some(time), ..self }
    }

    /// Vouches, for [`ToolCall::with_ticket`], that the runtime which admitted the call has the same
    /// configuration, and that nobody has made up what it was told.
    ///
    /// A flow then leaves the call to that runtime, which may have heard the user's words, unless
    /// this one has seen the session read something that the other has not. A script does not
    /// rewrite the call a second time. All rules and all objections of scripts still hold.
    ///
    /// For [`Runtime::complete`](crate::Runtime::complete), it vouches that such a runtime has run the
    /// call and has shown the result to the scripts, which then do not get it again.
    #[must_use]
    pub fn trusted(self) -> Self {
        Self { is_trusted: true, ..self }
    }

    /// Removes a charge of the budget with this name.
    pub(crate) fn take_charge(&mut self, budget: &str) -> Option<OpenCharge> {
        let place = self.charges.iter().position(|charge| charge.budget == budget)?;
        Some(self.charges.remove(place))
    }

    /// The time since the call came in.
    pub(crate) fn age(&self) -> Duration {
        let since_admission = self.admitted_at.and_then(|time| time.elapsed().ok());
        since_admission.or(self.ran_for).unwrap_or_default()
    }
}

impl ToolCall {
    /// Says that another runtime has [admitted](crate::Runtime::admit) this very call, and that this
    /// one now runs it, as a proxy does behind an agent's hook.
    ///
    /// Every policy judges it again and may ask, so a ticket approves nothing. But the call keeps
    /// its id, by which a journal shows both parts as one call. It is not counted again by a
    /// `RepeatLayer`, or by a budget or an idempotency key in a store that both runtimes share.
    #[must_use]
    pub fn with_ticket(self, ticket: Ticket) -> Self {
        self.with(|options| options.earlier_ticket = Some(Arc::new(Mutex::new(ticket))))
    }

    /// What `check` says of the ticket from [`with_ticket`](Self::with_ticket), or false without one.
    #[inline]
    pub(crate) fn earlier_ticket_has(&self, check: impl FnOnce(&mut Ticket) -> bool) -> bool {
        let ticket = self.state().and_then(|state| state.earlier_ticket());
        ticket.is_some_and(|ticket| check(&mut ticket.lock()))
    }
}

/// A question that the other program puts to its user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeferredQuestion {
    pub(crate) rule: Option<String>,
    pub(crate) source: DecisionSource,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ParkedApproval {
    /// By which a `ParkingApprover` finds its row. The call cannot tell after an edit or a rewrite.
    pub(crate) fingerprint: Option<String>,
}

/// What a budget has charged, and may have to correct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OpenCharge {
    /// Tells the budget from the others that the call passes.
    pub(crate) budget: String,
    /// Empty unless the budget counts each tool apart. A later layer may redirect the call.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) tool: String,
    /// Set for a key of the host's own, which may rest on an input that a later layer rewrites.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<String>,
    pub(crate) cost: u64,
    /// Tells the charge from the budget's others. As text, since JavaScript would round a number.
    pub(crate) id: String,
}

/// An idempotency key that a call has taken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeldKey {
    pub(crate) key: String,
    /// Tells the call from any other that takes the key before or after it.
    pub(crate) holder: String,
}
