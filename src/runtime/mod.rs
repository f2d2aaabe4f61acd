//! Assembly: the runtime, its sessions and its plugins.

mod batch;
mod builder;
mod execute;
mod gate;
mod intercept;
pub mod lifecycle;
mod plugin;
mod session;
mod state;
mod turn;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{FutureExt, join_all};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service};

pub use self::batch::Batch;
pub use self::builder::RuntimeBuilder;
pub use self::execute::Execution;
use self::gate::{Gate, KeepOpen};
pub use self::plugin::{Plugin, PluginFn, Scope, plugin_fn};
pub use self::session::{Session, SessionError};
use self::state::Live;
pub use self::turn::{Step, Turn};
use crate::call::ToolCall;
use crate::call::error::ToolError;
use crate::call::output::ToolOutput;
use crate::call::spec::ToolSpec;
use crate::event::Events;
use crate::event::payload::{CloseReason, RuntimeStopped, RuntimeStopping};
use crate::hook::{HandlerInfo, Hook, Hooks};
use crate::id::SessionId;
use crate::policy::Policy;
use crate::service::{Next, ToolService};
use crate::tool::{SetupError, Stocked, Tool};
use crate::util::registration::Registration;

/// How long a shutdown hook or a plugin's clean-up may take, unless it has a limit of its own.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);

/// Tools, with the layers around them and the events that tell of their calls. Cheap to clone.
///
/// It is also a [`Service`], which is always ready. End it with [`shutdown`](Self::shutdown): merely
/// dropping it waits for nothing and runs no plugin's clean-up.
///
/// ```
/// use serde_json::json;
/// use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, tool_fn};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let ping = tool_fn(|_| async { Ok(ToolOutput::text("pong")) });
/// let runtime = Runtime::builder().tool(Tool::new("ping", ping)).start().await?;
/// assert_eq!(runtime.execute(ToolCall::new("ping", json!({}))).await?.to_text(), "pong");
/// runtime.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    gate: Arc<Gate>,
    keep_open: Arc<KeepOpen>,
    live: Live,
    hooks: Hooks,
    plugins: Mutex<Vec<Scope>>,
    sessions: Mutex<HashMap<SessionId, Arc<session::State>>>,
    drain_timeout: Duration,
    /// For work that must go on when nobody awaits it, such as the close of a dropped session.
    tokio: Handle,
    stopped: CancellationToken,
}

impl Runtime {
    /// Begins a runtime with no tools and no layers.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::new()
    }

    /// Runs a call through the plugins, the layers and the toolbox.
    ///
    /// `tool.requested` is published now, and the rest happens as the future is polled. Dropping
    /// the future cancels the call.
    pub fn execute(&self, call: ToolCall) -> Execution {
        self.0.live.view(&self.0).start(call)
    }

    /// The observer channel.
    pub fn events(&self) -> &Events {
        &self.0.gate.events
    }

    /// All tools, in the order in which they were added.
    pub fn tools(&self) -> Vec<ToolSpec> {
        self.0.live.now().shelf.specs().cloned().collect()
    }

    /// The tools to tell the model of: all but those that a guard always denies.
    pub fn offered_tools(&self) -> Vec<ToolSpec> {
        self.0.live.now().shelf.offered().cloned().collect()
    }

    /// The interceptors, then the hooks by the name of their point, each in running order.
    pub fn handlers(&self) -> Vec<HandlerInfo> {
        self.0.live.now().interceptors.list(intercept::POINT).chain(self.0.hooks.list()).collect()
    }

    /// Adds a tool, whose calls pass through the same layers as any other's.
    ///
    /// # Errors
    ///
    /// If the name is taken, the schema is invalid or the runtime has shut down.
    pub fn add_tool(&self, tool: Tool) -> Result<Registration, SetupError> {
        self.stock(&Stocked::new(tool)?, true)
    }

    fn stock(&self, stocked: &Arc<Stocked>, visible: bool) -> Result<Registration, SetupError> {
        self.0.live.edit(|state| state.shelf.add(stocked, visible)).ok_or(SetupError::Ended)??;
        let (runtime, name) = (self.downgrade(), stocked.name().to_owned());
        Ok(Registration::new(move || runtime.edit(|state| state.shelf.remove(&name))))
    }

    /// Adds a [guard](RuntimeBuilder::guard) for the calls that begin from now on.
    pub fn add_guard(&self, guard: impl Policy) -> Registration {
        let guard: Arc<dyn Policy> = Arc::new(guard);
        let id = self.0.live.edit(|state| state.shelf.add_guard(guard.clone()));
        let runtime = self.downgrade();
        Registration::new(move || runtime.edit(|state| state.shelf.remove_guard(id?)))
    }

    /// Adds any layer, outside those of the builder, for the calls that begin from now on.
    ///
    /// The layer is applied once, so it keeps its state while others come and go. It sees a call
    /// before the builder's permission check and a result after the builder's redaction, so text
    /// that it adds is not redacted.
    pub fn add_interceptor<L>(&self, hook: impl Into<Hook>, layer: L) -> Registration
    where
        L: Layer<Next, Service: ToolService>,
    {
        intercept::add(self, self.events(), hook.into(), layer)
    }

    /// Ends the runtime, in this order: closes every session, waits for the calls in flight up to
    /// the [drain timeout](RuntimeBuilder::drain_timeout) and then cancels them, disposes the plugins
    /// in reverse, and lets observers drain. Later calls fail as `Cancelled`, marked fatal.
    ///
    /// It goes on if this future is dropped, and a second call waits for the first.
    pub async fn shutdown(&self) {
        if self.0.gate.begin_closing() {
            self.events()
                .announce(|| RuntimeStopping { runtime_id: self.events().runtime_id().clone() });
            let (runtime, done) = (self.clone(), self.0.stopped.clone().drop_guard());
            self.spawn(async move {
                runtime.stop().await;
                drop(done);
            });
        }
        self.0.stopped.cancelled().await;
    }

    async fn stop(&self) {
        let Shared { gate, drain_timeout, .. } = &*self.0;
        let deadline = tokio::time::sleep(*drain_timeout);
        let sessions: Vec<_> =
            self.0.sessions.lock().values().map(|state| Session::of(self, state)).collect();
        join_all(sessions.iter().map(|session| session.close(CloseReason::RuntimeStopping))).await;
        tokio::select! {
            () = gate.idle() => {}
            () = deadline => {}
        }
        gate.abort();
        // Cancelled tools have their grace. A call that nobody polls never ends.
        let _ = timeout(*drain_timeout, gate.idle()).await;

        for plugin in self.plugins().iter().rev() {
            plugin.dispose().await;
        }
        let events = self.events();
        // Breaks any cycle through a tool or a handler that holds the runtime.
        self.0.live.end();
        self.0.hooks.clear();
        events.announce(|| RuntimeStopped { runtime_id: events.runtime_id().clone() });
        events.close();
        events.flush(*drain_timeout).await;
    }

    /// Both the current executor and the first one drive `work`, since either may have ended or be idle.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = work.shared();
        if let Some(current) = Handle::try_current().ok().filter(|it| it.id() != self.0.tokio.id())
        {
            current.spawn(work.clone());
        }
        self.0.tokio.spawn(work);
    }

    fn downgrade(&self) -> WeakRuntime {
        WeakRuntime(Arc::downgrade(&self.0))
    }
}

#[derive(Clone)]
struct WeakRuntime(Weak<Shared>);

impl WeakRuntime {
    fn upgrade(&self) -> Option<Runtime> {
        self.0.upgrade().map(Runtime)
    }

    /// What `change` gives back is dropped outside the lock, since it holds users' values.
    fn edit<T>(&self, change: impl FnOnce(&mut state::State) -> T) {
        if let Some(runtime) = self.upgrade() {
            runtime.0.live.edit(change);
        }
    }
}

impl Service<ToolCall> for Runtime {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = Execution;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Execution {
        self.execute(call)
    }
}

impl From<&Runtime> for Hooks {
    fn from(runtime: &Runtime) -> Self {
        runtime.0.hooks.clone()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("id", self.events().runtime_id())
            .field("phase", &self.0.gate.phase())
            .finish_non_exhaustive()
    }
}
