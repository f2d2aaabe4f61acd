//! The rule for what counts as a repeat, and where the counts are kept.

use std::fmt;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tower::BoxError;

use super::hash;
use crate::{ErrorKind, ToolCall, ToolResult};

/// How many different calls a loop may go through and still be noticed.
const LONGEST_LOOP: usize = 8;

/// What a [`RepeatLayer`](super::RepeatLayer) remembers of one session.
///
/// It holds counts and hashes for the last eight different calls, and no inputs or results. Its
/// JSON takes under a kilobyte, and later releases can read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepeatHistory {
    /// The newest first.
    calls: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    call: u64,
    times: u32,
    last_run: Option<u64>,
    last_result: Option<u64>,
}

/// A call, as the history sees it.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    call: u64,
    run: Option<u64>,
    is_retry: bool,
}

impl Attempt {
    pub(super) fn new(call: &ToolCall) -> Self {
        Self { call: hash::of_call(call), run: hash::of_run(call), is_retry: call.is_retry() }
    }
}

/// A result, as the history sees it.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    /// The hash of what the tool said.
    Answered(u64),
    /// A layer's refusal says nothing of progress, even if its text changes.
    Refused,
    /// The call waits for approval, and the model is told to send it again.
    Pending,
}

impl Outcome {
    pub(super) fn new(result: &ToolResult) -> Self {
        match result {
            Ok(output) => Self::Answered(hash::of_output(output, false)),
            Err(error) if error.kind() == ErrorKind::Pending => Self::Pending,
            Err(error) if error.started() => Self::Answered(hash::of_output(error.output(), true)),
            Err(_) => Self::Refused,
        }
    }
}

impl RepeatHistory {
    /// Counts a call, and says how many times the model has now made it.
    pub(super) fn begin(&mut self, attempt: Attempt) -> u32 {
        let Attempt { call, run, is_retry } = attempt;
        if let Some(entry) = self.calls.iter_mut().find(|entry| entry.call == call) {
            let is_same_run = is_retry || (run.is_some() && run == entry.last_run);
            entry.times = entry.times.saturating_add((!is_same_run).into());
            entry.last_run = run;
            return entry.times;
        }
        self.calls.truncate(LONGEST_LOOP - 1);
        self.start_afresh();
        self.calls.insert(0, Entry { call, times: 1, last_run: run, last_result: None });
        1
    }

    /// Notes how a call ended, and says how many times it counts now.
    pub(super) fn end(&mut self, attempt: Attempt, outcome: Outcome) -> u32 {
        let Some(at) = self.calls.iter().position(|entry| entry.call == attempt.call) else {
            return 0;
        };
        let entry = &mut self.calls[at];
        match outcome {
            Outcome::Answered(result) => {
                if entry.last_result.replace(result).is_some_and(|last| last != result) {
                    // Reset all counts, because the call that waits between two polls is repeated
                    // too.
                    self.start_afresh();
                    self.calls[at].times = 1;
                }
            }
            Outcome::Refused => {}
            Outcome::Pending => {
                entry.times = entry.times.saturating_sub(1);
                return 0;
            }
        }
        self.calls[at].times
    }

    fn start_afresh(&mut self) {
        self.calls.iter_mut().for_each(|entry| entry.times = 0);
    }
}

/// Keeps each session's [`RepeatHistory`] outside the process.
///
/// Pass it to [`RepeatLayer::with_store`](super::RepeatLayer::with_store). The layer decides what
/// counts as a repeat, so the store only has to load and save.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::Mutex;
///
/// use tower::BoxError;
/// use tower_tool::ToolCall;
/// use tower_tool::id::SessionId;
/// use tower_tool::layer::{RepeatHistory, RepeatLayer, RepeatStore};
///
/// #[derive(Default)]
/// struct Table(Mutex<HashMap<Option<SessionId>, RepeatHistory>>);
///
/// impl RepeatStore for Table {
///     async fn update(
///         &self,
///         call: &ToolCall,
///         mut change: impl FnMut(&mut RepeatHistory) + Send,
///     ) -> Result<(), BoxError> {
///         change(self.0.lock().unwrap().entry(call.session_id().cloned()).or_default());
///         Ok(())
///     }
/// }
///
/// let layer = RepeatLayer::new().with_store(Table::default());
/// ```
pub trait RepeatStore: Send + Sync + 'static {
    /// Loads the history of the call's session, applies `change` to it and saves it, in one atomic
    /// step.
    ///
    /// Use the default history if the session has none yet. To retry after a conflict, load the
    /// history again and call `change` again.
    fn update(
        &self,
        call: &ToolCall,
        change: impl FnMut(&mut RepeatHistory) + Send,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// [`RepeatStore`] as a trait object.
pub(super) trait DynStore: Send + Sync {
    fn update<'a>(
        &'a self,
        call: &'a ToolCall,
        change: &'a mut (dyn FnMut(&mut RepeatHistory) + Send),
    ) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<S: RepeatStore> DynStore for S {
    fn update<'a>(
        &'a self,
        call: &'a ToolCall,
        change: &'a mut (dyn FnMut(&mut RepeatHistory) + Send),
    ) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(RepeatStore::update(self, call, change))
    }
}

impl fmt::Debug for dyn DynStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RepeatStore")
    }
}
