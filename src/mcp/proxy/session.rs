//! What the two directions share: who waits for what.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::catalog::Catalog;
use super::exchange::Parked;
use super::log::Log;
use super::reply::Reply;
use super::roots::Roots;
use super::tasks::Tasks;
use super::{Pins, Settings, resources};
use crate::mcp::TOOLS_CHANGED;
use crate::mcp::jsonrpc::{self, Code, Id};
use crate::mcp::transport::Outbox;
use crate::redact::Redactor;
use crate::{CancellationToken, Runtime, ToolCall};

/// How many requests of the client may wait for a response at once.
const MAX_WAITING: usize = 10_000;

/// How many ids of abandoned requests are remembered.
const MAX_ABANDONED: usize = 10_000;

pub(super) struct Session {
    pub(super) settings: Settings,
    pub(super) calls: crate::Session,
    pub(super) redactor: Redactor,
    /// The values of the headers that the server gets.
    pub(super) secrets: Vec<String>,
    /// Whether the rules can be reloaded, so that the list of tools can change by our doing.
    pub(super) is_watching: bool,
    pub(super) to_client: Arc<Outbox>,
    pub(super) to_server: Arc<Outbox>,
    pub(super) log: Log,
    pub(super) running: TaskTracker,
    /// Fires once no answer can come from a person.
    pub(super) closing: CancellationToken,
    pub(super) catalog: Arc<Mutex<Catalog>>,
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
    /// Oldest first. A server need not answer a cancelled request, so they would pile up.
    abandoned: VecDeque<Id>,
    /// Our elicitation requests.
    pub(super) questions: HashMap<Id, oneshot::Sender<Value>>,
    /// Calls that wait for the client to repeat them with more input.
    pub(super) parked: Vec<Parked>,
    pub(super) tasks: Tasks,
    pub(super) roots: Roots,
    /// As the client said in `initialize`, if it has sent one.
    pub(super) client_has_forms: Option<bool>,
    pub(super) server_gone: bool,
    names_given: u64,
}

impl State {
    /// Stops waiting for the server's response. Says whether it was being waited for.
    pub(super) fn abandon(&mut self, id: &Id) -> bool {
        let Some(open) = self.open.get_mut(id).filter(|open| !matches!(open, Open::Abandoned))
        else {
            return false;
        };
        *open = Open::Abandoned;
        self.abandoned.push_back(id.clone());
        if self.abandoned.len() > MAX_ABANDONED
            && let Some(oldest) = self.abandoned.pop_front()
            && matches!(self.open.get(&oldest), Some(Open::Abandoned))
        {
            self.open.remove(&oldest);
        }
        true
    }

    /// Why a new request of the client cannot have this id, or cannot be taken at all.
    pub(super) fn objection_to(&self, id: &Id) -> Option<String> {
        if self.calls.contains_key(id) || self.open.contains_key(id) {
            return Some(
                "the id is that of an earlier request, which the server has not answered".into(),
            );
        }
        let open = self.open.len().saturating_sub(self.abandoned.len());
        let waiting = open.max(self.calls.len()) + self.parked.len();
        (waiting >= MAX_WAITING).then(|| format!("{MAX_WAITING} requests are waiting already"))
    }
}

pub(super) enum Open {
    /// Passed on as the client sent it.
    Passed(Expect),
    /// Sent by the stack, or by the proxy for itself.
    Awaited(oneshot::Sender<Result<Reply, String>>),
    /// A request that the server was told to stop. Its id stays taken, or a late result could pass
    /// the stack as the response to something else.
    Abandoned,
}

/// What the response to a passed request holds.
pub(super) enum Expect {
    Anything,
    /// The server's capabilities.
    Greeting,
    /// A page of tools.
    Tools {
        is_first: bool,
    },
    /// Text for a model or a person.
    Prose,
    /// Nothing until the client's subscription to changes of the tools ends.
    ToolChanges,
    /// A task's state, with its result inside once it has one.
    Task,
    /// The result of this task.
    TaskResult(String),
}

impl Session {
    pub(super) async fn begin(
        runtime: &Runtime,
        mut settings: Settings,
        secrets: Vec<String>,
        is_watching: bool,
        to_server: Arc<Outbox>,
    ) -> anyhow::Result<Arc<Self>> {
        let catalog = Catalog::guarding(runtime, settings.pins.take());
        runtime.add_tool(resources::tool())?;
        let redactor = runtime.events().redactor();
        Ok(Arc::new(Self {
            calls: runtime.session_for(settings.principal.clone()).await?,
            log: Log::start(redactor.clone())?,
            settings,
            redactor,
            secrets,
            is_watching,
            to_client: Arc::default(),
            to_server,
            running: TaskTracker::new(),
            closing: CancellationToken::new(),
            catalog,
            state: Mutex::default(),
            prefix: format!("tower-tool-{:016x}-", RandomState::new().hash_one(())),
        }))
    }

    /// Says on the call who makes it, to which server, and where its relative paths count from.
    pub(super) fn stamp(&self, call: ToolCall) -> ToolCall {
        let call = call.with_principal(self.settings.principal.clone());
        let call = call.with_session_id(self.calls.id().clone());
        let call = self.settings.name.iter().fold(call, ToolCall::with_server);
        let folders = self.state.lock().roots.working_folders();
        folders.into_iter().fold(call, ToolCall::with_extension)
    }

    pub(super) fn new_name(&self) -> String {
        let mut state = self.state.lock();
        state.names_given += 1;
        format!("{}{}", self.prefix, state.names_given)
    }

    /// An id that no client uses, for a request of our own to the server.
    pub(super) fn new_id(&self) -> Id {
        Id::String(format!("tower-tool-{:016x}", fastrand::u64(..)))
    }

    pub(super) fn is_our_name(&self, name: &str) -> bool {
        name.starts_with(&self.prefix)
    }

    /// Takes the new pins, and tells the client to list the tools again.
    pub(super) fn reloaded(&self, reload: Result<Option<Pins>, String>) {
        match reload {
            Ok(pins) => self.catalog.lock().set_pins(pins),
            Err(problem) => return self.log.note(format_args!("the old rules stay: {problem}")),
        }
        self.log.note("reloaded the rules");
        let state = self.state.lock();
        if state.client_has_forms.is_some() {
            self.to_client.send(jsonrpc::notification(TOOLS_CHANGED, "{}"));
        }
        for (id, open) in &state.open {
            if let Open::Passed(Expect::ToolChanges) = open {
                let meta = format!(r#"{{"io.modelcontextprotocol/subscriptionId":{}}}"#, id.json());
                let params = format!(r#"{{"_meta":{meta}}}"#);
                self.to_client.send(jsonrpc::notification(TOOLS_CHANGED, params));
            }
        }
    }

    /// Answers every request that the server no longer will.
    pub(super) fn server_ended(&self) {
        let mut state = self.state.lock();
        state.server_gone = true;
        state.tasks.end_all();
        // A call makes its own response, once it finds its sender gone.
        for (id, open) in state.open.drain() {
            if let Open::Passed(_) = open {
                let problem = "the server ended before it answered";
                self.to_client.send(jsonrpc::error(Some(&id), Code::Internal, problem));
            }
        }
    }
}
