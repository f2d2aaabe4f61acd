//! A charge whose call has not ended, and what that call costs in the end.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::ready;
use tokio::time::Instant;

use super::key::Key;
use super::shared::StoredCharge;
use super::{BudgetLayer, Price, Spend};
use crate::call::OpenCharge;
use crate::service::CancelScope;
use crate::util::unwind;
use crate::{ToolCall, ToolResult};

/// Finds a charge again, to change it.
pub(super) enum Receipt {
    InMemory { tool: String, key: String, at: Option<Instant> },
    InStore(StoredCharge),
}

/// Gives the charge back if it is dropped before a tool has started, as under a timeout.
pub(super) struct Hold {
    budget: Arc<BudgetLayer>,
    scope: CancelScope,
    estimate: u64,
    /// Taken by whichever of `end` and `drop` comes first.
    receipt: Option<Receipt>,
    /// A retry or a route above may have started a tool for this call already.
    earlier_attempts: u32,
    /// The layer is among a tool's own layers, so the tool has started.
    is_inside_tool: bool,
    /// Its entry in the ticket of a call that may be handed off.
    in_ticket: Option<OpenCharge>,
}

impl Hold {
    pub(super) fn new(
        budget: Arc<BudgetLayer>,
        call: ToolCall,
        estimate: u64,
        receipt: Receipt,
    ) -> Self {
        let scope = CancelScope::new(call);
        let earlier_attempts = scope.attempts().unwrap_or(0);
        let is_inside_tool = earlier_attempts > 0 && scope.may_be_running();
        let in_ticket = scope.call().external_step().map(|step| {
            let id = match &receipt {
                Receipt::InMemory { at, .. } => {
                    at.map_or(0, |at| (at - budget.made_at).as_nanos() as u64)
                }
                Receipt::InStore(charge) => charge.id(),
            };
            let (call, is_custom) = (scope.call(), matches!(budget.key, Key::Custom(_)));
            let charge = OpenCharge {
                budget: budget.name(),
                tool: budget.tool_of(call).into(),
                key: is_custom.then(|| unwind::catch(|| budget.key_of(call)).ok()).flatten(),
                cost: estimate,
                id: id.to_string(),
            };
            step.with_ticket(|ticket| ticket.charges.push(charge.clone()));
            charge
        });
        let receipt = Some(receipt);
        Self { budget, scope, estimate, receipt, earlier_attempts, is_inside_tool, in_ticket }
    }

    /// The hold of a call that has run elsewhere, if this budget charged it when it was admitted.
    pub(super) fn resume(budget: &Arc<BudgetLayer>, call: &ToolCall) -> Option<Self> {
        let name = budget.name();
        let OpenCharge { tool, key, cost, id, .. } =
            call.external_step()?.with_ticket(|ticket| ticket.take_charge(&name))?;
        let id = id.parse().ok()?;
        let key = key.or_else(|| unwind::catch(|| budget.key_of(call)).ok())?;
        let receipt = match budget.shared.clone() {
            Some(shared) => {
                let limit = unwind::catch(|| budget.limit_of(call)).unwrap_or(cost);
                Receipt::InStore(shared.charge(budget, &tool, &key, Price { cost, limit }, id))
            }
            None => {
                let at = budget.made_at.checked_add(Duration::from_nanos(id));
                Receipt::InMemory { tool, key, at }
            }
        };
        Some(Self {
            budget: budget.clone(),
            scope: CancelScope::new(call.clone()),
            estimate: cost,
            receipt: Some(receipt),
            earlier_attempts: 0,
            is_inside_tool: false,
            in_ticket: None,
        })
    }

    /// The call to hand to the inner service.
    pub(super) fn call(&self) -> &ToolCall {
        self.scope.call()
    }

    /// Replaces the estimate with what the call has cost.
    pub(super) async fn end(mut self, result: &ToolResult) {
        let receipt = self.receipt.take();
        match (receipt, self.final_cost(result)) {
            (Some(Receipt::InMemory { tool, key, at }), Some(cost)) => {
                self.correct(&tool, &key, at, cost)
            }
            (Some(Receipt::InStore(charge)), Some(cost)) => charge.settle(cost).await,
            _ => {}
        }
    }

    /// `None` if the estimate stands.
    fn final_cost(&self, result: &ToolResult) -> Option<u64> {
        let mut is_outcome_known = true;
        if let Err(error) = result {
            // A runtime beneath this layer has a record of its own, which the trail tells of.
            let started_beneath = error.trail().is_some_and(|trail| trail.attempts() > 0);
            if !started_beneath && self.never_started().unwrap_or(!error.started()) {
                return Some(0);
            }
            // The error of the last attempt says nothing of an earlier one that timed out.
            let is_only_attempt = self.attempts().is_none_or(|attempts| attempts <= 1);
            let error = self.call().complete_error(error.clone()).with_started(true);
            let was_cut_short = !error.effect_warning().is_empty();
            is_outcome_known = is_only_attempt && !was_cut_short;
        }
        let settle = self.budget.settle.as_ref()?;
        let actual = unwind::catch(|| settle(self.call(), result)).ok()??;
        (is_outcome_known || actual > self.estimate).then_some(actual)
    }

    /// How many times a tool started beneath this layer, if a toolbox tells.
    fn attempts(&self) -> Option<u32> {
        Some(self.scope.attempts()? - self.earlier_attempts + u32::from(self.is_inside_tool))
    }

    /// Whether no tool has started and none will, if a toolbox tells.
    fn never_started(&self) -> Option<bool> {
        if self.attempts()? == 0 {
            // Otherwise a call that is still queued on another task could start unpaid.
            self.scope.cancel();
        }
        Some(self.attempts()? == 0)
    }

    fn correct(&self, tool: &str, key: &str, at: Option<Instant>, cost: u64) {
        let (charged, window) = ((at, self.estimate), self.budget.window);
        self.budget.with_count(self.call(), tool, key, |count| count.settle(charged, cost, window));
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // A ticket that was handed out has its own copy.
        if let (Some(own), Some(step)) = (&self.in_ticket, self.call().external_step()) {
            step.with_ticket(|ticket| ticket.charges.retain(|charge| charge != own));
        }
        match self.receipt.take().filter(|_| self.never_started() == Some(true)) {
            Some(Receipt::InMemory { tool, key, at }) => self.correct(&tool, &key, at, 0),
            Some(Receipt::InStore(charge)) => charge.give_back(Box::pin(ready(Ok(Spend::Granted)))),
            None => {}
        }
    }
}
