//! The sandbox around a server that we start, under `servers = true`.

use std::ffi::OsString;
use std::mem;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tower_tool::config::Config;
use tower_tool::event::Events;
use tower_tool::event::payload::ConnectionRefused;
use tower_tool::layer::{Next, from_fn};
use tower_tool::redact::Redactor;
use tower_tool::{Plugin, Principal, Scope, ToolCall};
use tower_tool_sandbox::{Command, Relay};

use crate::output::complain;
use crate::sandbox::{self, MAX_NOTES};

/// The server can be started for as long as this lives. As a plugin, it reports refused connections.
#[derive(Clone)]
pub struct Confined {
    relay: Arc<Relay>,
    refusals: Arc<Refusals>,
}

#[derive(Default)]
struct Refusals {
    events: OnceLock<Events>,
    /// A connection belongs to no call, so the next result carries these.
    notes: Mutex<Vec<String>>,
    has_served: AtomicBool,
}

/// A server's command, and for whom it runs.
pub struct Server<'a> {
    pub name: &'a str,
    pub argv: &'a [OsString],
    pub variables: Vec<(OsString, OsString)>,
    pub user: Principal,
}

impl Confined {
    /// `None` unless the configuration confines servers.
    pub fn new(
        server: Server<'_>,
        config: &Config,
        journal: Option<&Path>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(layer) = config.sandbox().filter(|_| config.host_settings().confine_servers)
        else {
            return Ok(None);
        };
        // It has no tool's name, since one process serves all of the server's tools.
        let call =
            ToolCall::from_json("", "{}").with_server(server.name).with_principal(server.user);
        let profile = sandbox::hiding(layer.inherit_env(), journal).profile(&call)?;
        sandbox::create_state_folder();

        let (mut command, refusals) = (Command::new(server.argv), Arc::<Refusals>::default());
        let heard = refusals.clone();
        command.env = Some(server.variables);
        let redactor = config.redactor();
        command.on_refusal = Some(Arc::new(move |refusal| heard.add(refusal.into(), &redactor)));
        Ok(Some(Self { relay: Arc::new(Relay::new(profile, command)?), refusals }))
    }

    /// What to start in place of the server.
    pub fn command(&self) -> std::process::Command {
        let (program, args) = self.relay.words().split_first().expect("they name a program");
        let mut command = std::process::Command::new(program);
        command.args(args);
        command
    }
}

impl Refusals {
    fn add(&self, refused: ConnectionRefused, redactor: &Redactor) {
        let (note, mut notes) = (refused.to_string(), self.notes.lock());
        let is_new = notes.len() < MAX_NOTES && !notes.contains(&note);
        notes.extend(is_new.then(|| note.clone()));
        drop(notes);
        if let Some(events) = self.events.get() {
            events.publish(refused);
        }
        // A server that cannot start without the host never gives a result.
        if is_new && !self.has_served.load(Ordering::Relaxed) {
            complain(&redactor.redact(&note));
        }
    }
}

impl Plugin for Confined {
    fn name(&self) -> &str {
        "sandbox"
    }

    async fn setup(self, scope: Scope) -> Result<(), tower::BoxError> {
        let refusals = self.refusals;
        refusals.events.get_or_init(|| scope.events().clone());
        let tell = from_fn(move |call: ToolCall, next: Next| async move {
            refusals.has_served.store(true, Ordering::Relaxed);
            let redactor = call.redactor();
            let mut result = next.run(call).await;
            let output = result.as_mut().unwrap_or_else(|error| error.output_mut());
            let notes = mem::take(&mut *refusals.notes.lock());
            output.context_mut().extend(notes.iter().map(|note| redactor.redact(note).into()));
            result
        });
        scope.add_interceptor("sandbox", tell);
        Ok(())
    }
}
