//! What the two directions share.

use std::fmt::Display;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tower_tool::policy::flow::UnnamedServer;
use tower_tool::redact::Redactor;
use tower_tool::{CancellationToken, Printable, Runtime, ToolCall};
use tower_tool_mcp_transport::jsonrpc::{self, Code, Id};
use tower_tool_mcp_transport::peer::Peer;
use tower_tool_mcp_transport::transport::{Credentials, Outbox};

use super::catalog::Catalog;
use super::exchange::Parked;
use super::from_server::Expect;
use super::roots::Roots;
use super::tasks::Tasks;
use super::{Pins, Settings, resources};
use crate::prepare::{Setting, prepare};

pub(super) struct Session {
    pub(super) settings: Settings,
    pub(super) calls: tower_tool::Session,
    pub(super) redactor: Redactor,
    pub(super) credentials: Credentials,
    /// The server never learns the ids of our questions to the client, so it cannot ask in our name.
    pub(super) client: Peer,
    pub(super) server: Peer<Expect>,
    /// Standard error, which the client may never read.
    pub(super) log: Arc<Outbox>,
    pub(super) running: TaskTracker,
    pub(super) catalog: Arc<Mutex<Catalog>>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The calls for which the client awaits our response, with what cancels them.
    pub(super) calls: HashMap<Id, CancellationToken>,
    /// Calls that wait for the client to repeat them with more input.
    pub(super) parked: Vec<Parked>,
    pub(super) tasks: Tasks,
    /// The rule that asked about the task whose result is in the message that is screened next.
    pub(super) answered_for_task: Option<String>,
    pub(super) roots: Roots,
    /// As the client said in `initialize`, if it has sent one.
    pub(super) client_has_forms: Option<bool>,
    /// The latest subscription in which the server has agreed to tell of nothing.
    pub(super) empty_subscription: Option<Id>,
}

impl Session {
    pub(super) async fn begin(
        runtime: &Runtime,
        mut settings: Settings,
        credentials: Credentials,
        to_server: Arc<Outbox>,
    ) -> anyhow::Result<Arc<Self>> {
        let prefix = || getrandom::u64().map(|random| Some(format!("tower-tool-{random:016x}-")));
        runtime.add_tool(resources::tool())?;
        let principal = settings.principal.clone();
        // `[flow]` takes a session with an id of the host's for one that has a past.
        let calls = if settings.has_flow && settings.open.is_none() {
            let id = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
            runtime.session_with_id_for(id, principal).await?
        } else {
            runtime.session_for(principal).await?
        };
        Ok(Arc::new(Self {
            catalog: Catalog::guarding(runtime, settings.pins.take()),
            calls,
            settings,
            redactor: runtime.events().redactor(),
            credentials,
            client: Peer::new(Arc::default(), prefix()?),
            server: Peer::new(to_server, prefix()?),
            log: Arc::default(),
            running: TaskTracker::new(),
            state: Mutex::default(),
        }))
    }

    pub(super) fn note(&self, note: impl Display) {
        let note = note.to_string();
        let note = self.redactor.for_records().redact(&note);
        self.log.offer(format!("tower-tool: {}\n", Printable(&note)).into());
    }

    /// Says on the call who makes it, to which server, and where its relative paths count from.
    pub(super) fn describe(&self, call: ToolCall) -> ToolCall {
        let (principal, server) =
            (Some(self.settings.principal.clone()), self.settings.name.as_deref());
        let call = prepare(call, Setting { principal, server, ..Setting::default() });
        let call = if server.is_none() { call.with_extension(UnnamedServer) } else { call };
        let call = call.with_session_id(self.calls.id().clone());
        let folders = self.state.lock().roots.working_folders();
        match folders {
            Some(folders) => call.with_extension(folders),
            None => call,
        }
    }

    /// Answers a request that was passed on, in place of the server.
    pub(super) fn fail_passed(&self, id: &Id, why: &str) {
        self.client.outbox.send(jsonrpc::error(Some(id), Code::Internal, why));
    }

    /// Takes the new pins, and tells the client to list the tools again.
    pub(super) fn reloaded(&self, reload: Result<Option<Pins>, String>) {
        match reload {
            Ok(pins) => self.catalog.lock().set_pins(pins),
            Err(problem) => return self.note(format_args!("the old rules stay: {problem}")),
        }
        self.note("reloaded the rules");
        self.tell_of_changes();
    }
}
