use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{Layer, Service};

use crate::service::{PerSession, ResponseFuture, poll_ready};
use crate::util::text::quoted;
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService};

/// Limits how many calls pass, in all or in a span of time, and tells the model what to do about
/// one that does not.
///
/// Each session has its own count, and calls without a session share one. All clones of the layer
/// and of its services count together. It counts whatever it hands on, so beneath a
/// [`RetryLayer`](super::RetryLayer) each attempt counts. To limit some tools, use
/// [`only`](super::only()).
///
/// It refuses and never waits; tower's `RateLimit` is for waiting. The service passes backpressure
/// on, and gives its permit back when it refuses.
///
/// ```
/// use std::time::Duration;
/// use tower_tool::layer::{BudgetLayer, only};
///
/// let for_each_session = BudgetLayer::total(200);
/// let rate = BudgetLayer::rate(30, Duration::from_secs(60)).per_tool().across_sessions();
/// let for_the_api = only("web_*", rate);
/// ```
#[derive(Clone, Debug)]
pub struct BudgetLayer {
    calls: u32,
    window: Option<Duration>,
    per_tool: bool,
    ledgers: Ledgers,
}

#[derive(Clone, Debug)]
enum Ledgers {
    Each(PerSession<Ledger>),
    Shared(Arc<Mutex<Ledger>>),
}

/// What was spent, by tool. The empty name stands for those that are not counted apart.
type Ledger = HashMap<String, Spent>;

#[derive(Debug, Default)]
struct Spent {
    total: u32,
    recent: VecDeque<Instant>,
}

impl BudgetLayer {
    /// Lets this many calls pass, and then refuses as [`Denied`](ErrorKind::Denied).
    pub fn total(calls: u32) -> Self {
        Self { calls, window: None, per_tool: false, ledgers: Ledgers::Each(PerSession::default()) }
    }

    /// Lets this many calls pass in any span of `window`. More are refused as
    /// [`Overloaded`](ErrorKind::Overloaded), with the time to wait.
    pub fn rate(calls: u32, window: Duration) -> Self {
        // With no calls at all there is nothing to wait for.
        Self { window: (calls > 0).then_some(window), ..Self::total(calls) }
    }

    /// Counts each tool apart.
    #[must_use]
    pub fn per_tool(mut self) -> Self {
        self.per_tool = true;
        self
    }

    /// Counts all sessions together.
    #[must_use]
    pub fn across_sessions(mut self) -> Self {
        self.ledgers = Ledgers::Shared(Arc::default());
        self
    }

    fn admit(&self, call: &ToolCall) -> Result<(), ToolError> {
        let spend = |ledger: &mut Ledger| {
            let account = self.account(ledger, call);
            match ledger.get_mut(account) {
                Some(spent) => self.spend(call, spent),
                None => self.spend(call, ledger.entry(account.to_owned()).or_default()),
            }
        };
        match &self.ledgers {
            Ledgers::Each(sessions) => sessions.with(call, spend),
            Ledgers::Shared(ledger) => spend(&mut ledger.lock()),
        }
    }

    /// A model can make up names without end, so only so many unknown ones are counted apart.
    fn account<'c>(&self, ledger: &Ledger, call: &'c ToolCall) -> &'c str {
        const NAMES: usize = 4096;
        const NAME_BYTES: usize = 256;
        let name = call.name();
        let has_room = ledger.len() < NAMES && name.len() <= NAME_BYTES;
        if self.per_tool && (has_room || ledger.contains_key(name) || call.spec().is_some()) {
            name
        } else {
            ""
        }
    }

    fn spend(&self, call: &ToolCall, spent: &mut Spent) -> Result<(), ToolError> {
        let Some(window) = self.window else {
            if spent.total == self.calls {
                return Err(self.used_up(call));
            }
            spent.total += 1;
            return Ok(());
        };
        let now = Instant::now();
        while spent.recent.pop_front_if(|then| now - *then >= window).is_some() {}
        match spent.recent.front() {
            Some(&oldest) if spent.recent.len() >= self.calls as usize => {
                Err(self.too_fast(call, window, window - (now - oldest)))
            }
            _ => {
                spent.recent.push_back(now);
                Ok(())
            }
        }
    }

    fn limit(&self, call: &ToolCall) -> String {
        let calls = if self.calls == 1 { "call" } else { "calls" };
        let tool =
            if self.per_tool { format!(" of {}", quoted(call.name())) } else { String::new() };
        format!("{} {calls}{tool}", self.calls)
    }

    fn used_up(&self, call: &ToolCall) -> ToolError {
        let message = format!(
            "The budget of {} is used up. Do not call {} again: go on with what you have, \
             and say what is left undone.",
            self.limit(call),
            quoted(call.name()),
        );
        ToolError::new(ErrorKind::Denied, message)
    }

    fn too_fast(&self, call: &ToolCall, window: Duration, wait: Duration) -> ToolError {
        let seconds = wait.as_nanos().div_ceil(1_000_000_000);
        let message = format!(
            "The limit of {} in {window:?} is reached. Wait {seconds}s, then try again.",
            self.limit(call)
        );
        ToolError::new(ErrorKind::Overloaded, message)
    }
}

impl<S> Layer<S> for BudgetLayer {
    type Service = Budget<S>;

    fn layer(&self, inner: S) -> Budget<S> {
        Budget { inner, budget: self.clone() }
    }
}

/// The service of [`BudgetLayer`].
#[derive(Clone, Debug)]
pub struct Budget<S> {
    inner: S,
    budget: BudgetLayer,
}

impl<S: ToolService> Service<ToolCall> for Budget<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        match self.budget.admit(&call) {
            Ok(()) => ResponseFuture::forward(&mut self.inner, call),
            Err(refusal) => ResponseFuture::refuse(&mut self.inner, call.stamp(refusal)),
        }
    }
}
