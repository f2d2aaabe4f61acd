//! What the two directions share: who waits for what.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::Parties;
use super::exchange::Parked;
use super::lines::Outbox;
use super::log::Log;
use super::message::{self, Code, Id};
use super::reply::Reply;
use crate::mcp::result::OutputSchema;
use crate::{CancellationToken, Runtime, ToolSpec};

/// Says which rules fit none of the server's tools.
type Warnings = Box<dyn Fn(&[ToolSpec]) -> Vec<String> + Send + Sync>;

pub(super) struct Relay {
    pub(super) warnings: Warnings,
    pub(super) parties: Parties,
    pub(super) calls: Runtime,
    /// For the results of tasks, whose calls have ended.
    pub(super) late_results: Runtime,
    pub(super) to_client: Outbox,
    pub(super) to_server: Outbox,
    pub(super) log: Log,
    pub(super) running: TaskTracker,
    /// Fires once no answer can come from a person.
    pub(super) closing: CancellationToken,
    pub(super) state: Mutex<State>,
    /// Begins the names of our questions. The server never learns it, so it cannot ask in our name.
    prefix: String,
}

#[derive(Default)]
pub(super) struct State {
    /// The calls for which the client awaits our response, with what cancels them.
    pub(super) calls: HashMap<Id, CancellationToken>,
    /// The requests that the server has yet to answer. No other response reaches the client.
    pub(super) open: HashMap<Id, Open>,
    /// Our elicitation requests.
    pub(super) questions: HashMap<Id, oneshot::Sender<Value>>,
    /// Calls that wait for the client to repeat them with more input.
    pub(super) parked: Vec<Parked>,
    /// As the client said in `initialize`.
    pub(super) client_has_forms: bool,
    /// By tool, from the lists that went by.
    pub(super) output_schemas: HashMap<String, Arc<OutputSchema>>,
    /// The pages of the first list so far.
    pub(super) listed: Vec<ToolSpec>,
    /// Whether that list is complete, and the rules were checked against it.
    pub(super) rules_checked: bool,
    /// By task, for the tools that have one.
    pub(super) task_schemas: HashMap<String, Arc<OutputSchema>>,
    pub(super) server_gone: bool,
    names_given: u64,
}

impl State {
    /// Stops waiting for the server's reply to a call. Says whether it was being waited for.
    pub(super) fn abandon(&mut self, id: &Id) -> bool {
        let waiting = self.open.get_mut(id).filter(|open| matches!(open, Open::Call(_)));
        waiting.map(|open| *open = Open::Abandoned).is_some()
    }
}

pub(super) enum Open {
    /// Not a tool call.
    Passed(Expect),
    Call(oneshot::Sender<Result<Reply, String>>),
    /// A call that the server was told to stop. Its id stays taken, or a late result could pass
    /// the stack as the response to something else.
    Abandoned,
}

/// What a response that is not a call's holds.
pub(super) enum Expect {
    Anything,
    Tools,
    /// A task's state, with its result inside once it has one.
    Task,
    /// The result of this task.
    TaskResult(String),
}

impl Relay {
    pub(super) fn new(
        warnings: Warnings,
        parties: Parties,
        calls: Runtime,
        late_results: Runtime,
        log: Log,
    ) -> Arc<Self> {
        Arc::new(Self {
            warnings,
            parties,
            calls,
            late_results,
            to_client: Outbox::default(),
            to_server: Outbox::default(),
            log,
            running: TaskTracker::new(),
            closing: CancellationToken::new(),
            state: Mutex::default(),
            prefix: format!("tower-tool-{:016x}-", RandomState::new().hash_one(())),
        })
    }

    pub(super) fn new_name(&self) -> String {
        let mut state = self.state.lock();
        state.names_given += 1;
        format!("{}{}", self.prefix, state.names_given)
    }

    /// An id that no client uses.
    pub(super) fn new_attempt_id(&self) -> Id {
        Id::String(format!("tower-tool-attempt-{:016x}", fastrand::u64(..)))
    }

    pub(super) fn is_our_name(&self, name: &str) -> bool {
        name.starts_with(&self.prefix)
    }

    /// Answers every request that the server no longer will.
    pub(super) fn server_ended(&self) {
        let mut state = self.state.lock();
        state.server_gone = true;
        // A call makes its own response, once it finds its sender gone.
        for (id, open) in state.open.drain() {
            if let Open::Passed(_) = open {
                self.to_client.send(&message::error(
                    Some(&id),
                    Code::Internal,
                    "the server ended before it answered",
                ));
            }
        }
    }
}
