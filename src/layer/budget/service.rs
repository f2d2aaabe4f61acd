//! Charging a call before it runs, and settling afterwards.

use std::sync::Arc;
use std::task::{Context, Poll};

use tower::Service;

use super::hold::{Hold, Receipt};
use super::refusal::failed;
use super::shared::Shared;
use super::{BudgetLayer, Price, Spend};
use crate::service::{ResponseFuture, poll_ready, ready_then_call};
use crate::util::{random, unwind};
use crate::{ToolCall, ToolError, ToolOutput, ToolService};

/// The service of [`BudgetLayer`].
#[derive(Clone, Debug)]
pub struct Budget<S> {
    inner: S,
    budget: Arc<BudgetLayer>,
}

impl<S> Budget<S> {
    pub(super) fn new(inner: S, budget: BudgetLayer) -> Self {
        Self { inner, budget: Arc::new(budget) }
    }
}

impl<S: ToolService> Service<ToolCall> for Budget<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        if call.has_run() {
            return match Hold::resume(&self.budget, &call) {
                Some(hold) => self.run_held(hold),
                None => ResponseFuture::forward(&mut self.inner, call),
            };
        }
        let (key, price) = match self.budget.price(&call) {
            Ok(price) => price,
            Err(error) => return ResponseFuture::refuse(&mut self.inner, refusal(&call, error)),
        };
        match self.budget.shared.clone() {
            None => self.count_in_memory(call, key, price),
            Some(shared) => self.count_in_store(shared, call, &key, price),
        }
    }
}

impl<S: ToolService> Budget<S> {
    fn count_in_memory(
        &mut self,
        call: ToolCall,
        key: String,
        price: Price,
    ) -> ResponseFuture<S::Future> {
        let budget = &self.budget;
        let (spend, at) = budget.with_count(&call, budget.tool_of(&call), &key, |count| {
            (count.spend(price.cost, price.limit, budget.window), count.last_used)
        });
        if let Err(error) = budget.verdict(&call, price, spend) {
            return ResponseFuture::refuse(&mut self.inner, refusal(&call, error));
        }
        let receipt = Receipt::InMemory { tool: budget.tool_of(&call).into(), key, at };
        self.run_held(Hold::new(budget.clone(), call, price.cost, receipt))
    }

    fn run_held(&mut self, hold: Hold) -> ResponseFuture<S::Future> {
        let running = ResponseFuture::forward(&mut self.inner, hold.call().clone());
        ResponseFuture::deferred(async move {
            let result = running.await;
            hold.end(&result).await;
            result
        })
    }

    fn count_in_store(
        &mut self,
        shared: Shared,
        call: ToolCall,
        key: &str,
        price: Price,
    ) -> ResponseFuture<S::Future> {
        // A fresh clone holds no permit while the store is asked.
        self.inner = self.inner.clone();
        let (inner, budget) = (self.inner.clone(), self.budget.clone());
        // A call that another runtime has paid for must still fit this limit. Its charge is taken out
        // of the ticket, so that a retry pays for itself.
        let is_paid = call.earlier_ticket_has(|ticket| ticket.take_charge(&shared.name).is_some());
        let price = if is_paid { Price { cost: 0, ..price } } else { price };
        let charge = shared.charge(&budget, budget.tool_of(&call), key, price, random());
        ResponseFuture::deferred(async move {
            let spend = tokio::select! {
                biased;
                () = call.cancelled() => Err(ToolError::cancelled()),
                spend = charge.spend() => spend,
            };
            let verdict = spend.and_then(|spend| budget.verdict(&call, price, spend));
            verdict.map_err(|error| refusal(&call, error))?;
            if is_paid {
                return ready_then_call(inner, call).await;
            }

            let hold = Hold::new(budget, call, price.cost, Receipt::InStore(charge));
            let result = ready_then_call(inner, hold.call().clone()).await;
            hold.end(&result).await;
            result
        })
    }
}

impl BudgetLayer {
    /// It is empty where the ledgers in memory need none.
    pub(super) fn key_of(&self, call: &ToolCall) -> String {
        let needs_key = self.shared.is_some() || self.key.has_many_values();
        if needs_key { self.key.of(call) } else { String::new() }
    }

    /// The call's key and its price.
    fn price(&self, call: &ToolCall) -> Result<(String, Price), ToolError> {
        let (key, price) = unwind::catch(|| {
            let cost = self.estimate.as_ref().map_or(1, |estimate| estimate(call));
            (self.key_of(call), Price { cost, limit: self.limit_of(call) })
        })
        .map_err(failed)?;
        if price.cost > price.limit {
            // No wait would be long enough.
            self.verdict(call, price, Spend::UsedUp)?;
        }
        Ok((key, price))
    }
}

fn refusal(call: &ToolCall, error: ToolError) -> ToolError {
    call.complete_error(error.with_started(false))
}
