use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tower::Layer;
use tower::layer::util::{Identity, Stack};

use super::lanes::{KeepOpen, Lanes};
use super::plugin::BoxPlugin;
use super::snapshot::Parts;
use super::spawner::Spawner;
use super::{Plugin, Runtime, Shared};
use crate::event::Events;
use crate::event::payload::{RuntimeStarted, RuntimeStarting};
use crate::hook::{Chain, Hooks};
use crate::policy::{Checks, Guard, IntoPolicy, PermissionLayer, discover};
use crate::redact::Redactor;
use crate::service::{Next, StateStore, ToolService};
use crate::tool::{CallRecorder, PreparedTool, Registry, SetupError, Tool, Toolbox};
use crate::util::sync::Mutex;
use crate::util::unique;

/// Puts a [`Runtime`] together. `L` is its stack of layers.
#[must_use]
pub struct RuntimeBuilder<L = Identity> {
    layers: L,
    options: Options,
}

struct Options {
    events: Events,
    tools: Vec<Tool>,
    guards: Vec<Guard>,
    fallback: Option<Tool>,
    recorders: Vec<Arc<dyn CallRecorder>>,
    plugins: Vec<BoxPlugin>,
    state_store: Option<Arc<dyn StateStore>>,
    drain_timeout: Duration,
}

impl RuntimeBuilder {
    pub(super) fn new() -> Self {
        let options = Options {
            events: Events::default(),
            tools: Vec::new(),
            guards: Vec::new(),
            fallback: None,
            recorders: Vec::new(),
            plugins: Vec::new(),
            state_store: None,
            drain_timeout: Duration::from_secs(10),
        };
        Self { layers: Identity::new(), options }
    }
}

impl<L> RuntimeBuilder<L> {
    /// Adds a layer around all tools: ours, tower's, or a whole `ServiceBuilder`. The first one
    /// added is outermost.
    ///
    /// The denials of each [`PermissionLayer`] in it become a [guard](Self::guard). So they also hold
    /// for an answer that an interceptor or a cache further out gives by itself, and the tools that
    /// the policy always denies are not [offered](Runtime::offered_tools). A call that passes the
    /// layer is still judged only once.
    pub fn layer<T>(self, layer: T) -> RuntimeBuilder<Stack<T, L>> {
        RuntimeBuilder { layers: Stack::new(layer, self.layers), options: self.options }
    }

    /// Adds a permission layer here, as [`layer`](Self::layer) does.
    pub fn permission(self, layer: PermissionLayer) -> RuntimeBuilder<Stack<PermissionLayer, L>> {
        self.layer(layer)
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.options.tools.extend(tools);
        self
    }

    /// Adds a policy that holds whatever the layers do. It is asked just before a tool runs, before a
    /// person is asked, and before the caller gets an answer that a layer gave by itself.
    ///
    /// A guard can only refuse. It asks nobody itself. If a [`PermissionLayer`] of this runtime asks
    /// about the call, the guard's `ask` joins that question, and otherwise it refuses the call.
    pub fn guard<K>(mut self, guard: impl IntoPolicy<K>) -> Self {
        self.options.guards.push(Guard::Policy(Arc::new(guard.into_policy())));
        self
    }

    /// Sends calls of unknown tools to `service`, after the guards and the permission layers,
    /// instead of failing them.
    pub fn fallback(mut self, service: impl ToolService) -> Self {
        self.options.fallback = Some(Tool::new("fallback", service));
        self
    }

    #[cfg(feature = "journal")]
    pub(crate) fn recorder(mut self, recorder: impl CallRecorder + 'static) -> Self {
        self.options.recorders.push(Arc::new(recorder));
        self
    }

    /// Sets the one redactor that serves events, spans and layers. The built-in one by default.
    ///
    /// It takes over the secrets that were added to the earlier one so far. Add later ones to it.
    pub fn redactor(self, redactor: Redactor) -> Self {
        self.options.events.set_redactor(redactor);
        self
    }

    /// Lets events, journals and spans carry these attributes of a [`Principal`](crate::Principal),
    /// such as the tenant, so that listeners can be [narrowed](Events::for_attribute) by them.
    ///
    /// Their values are never redacted. No other attribute and no group is recorded.
    pub fn record_attributes(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.events.record_attributes(names);
        self
    }

    /// Keeps each [`SessionState`](crate::SessionState) in `store` instead of memory, so that it
    /// survives a restart and several processes can serve one session. That includes the repeat
    /// guard's history and the markers of redaction and truncation. A budget needs a name, which
    /// [`counted_in`](crate::layer::BudgetLayer::counted_in) gives it.
    pub fn state_store(mut self, store: impl StateStore) -> Self {
        self.options.state_store = Some(Arc::new(store));
        self
    }

    /// Adds a plugin. Plugins are set up in order, and disposed in reverse.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.options.plugins.push(BoxPlugin::new(plugin));
        self
    }

    /// How long a closing session or runtime waits for calls before it cancels them, then for those
    /// to stop, and then for observers. 10 seconds by default.
    pub fn drain_timeout(mut self, limit: Duration) -> Self {
        self.options.drain_timeout = limit;
        self
    }

    /// The runtime's observer channel, to hear its very first events.
    pub fn events(&self) -> &Events {
        &self.options.events
    }

    /// Applies the layers and sets up the plugins.
    ///
    /// # Errors
    ///
    /// If two tools have one name, a schema is invalid, a plugin's setup fails, or a call would meet
    /// two approvers that park their questions. The plugins that were set up are then disposed.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub async fn start(self) -> Result<Runtime, SetupError>
    where
        L: Layer<Toolbox, Service: ToolService>,
    {
        let (service, checks) = discover(|| self.layers.layer(Toolbox::of_runtime()));
        self.options.start(Next::new(service), checks).await
    }
}

impl Options {
    async fn start(self, stack: Next, checks: Checks) -> Result<Runtime, SetupError> {
        // First, so that a failure below ends the subscriptions by dropping it.
        let keep_open = Arc::new(KeepOpen(self.events.clone()));
        if checks.parks_above_idempotency {
            return Err(SetupError::ParkingAboveIdempotency);
        }
        let mut registry = Registry::default();
        for tool in self.tools {
            registry.add(&PreparedTool::new(&tool)?, true)?;
        }
        for guard in self.guards {
            registry.add_guard(guard);
        }
        registry.add_checks(unique(), &checks);
        registry.fallback = self.fallback.map(|tool| PreparedTool::new(&tool)).transpose()?;
        registry.recorders = self.recorders;
        let parts = Parts { registry, interceptors: Chain::default(), stack: Some(stack) };
        let runtime = Runtime(Arc::new(Shared {
            lanes: Arc::new(Lanes::new(self.events.clone())),
            keep_open,
            parts: Mutex::new(Arc::new(parts)),
            hooks: Hooks::new(self.events.clone()),
            plugins: Mutex::default(),
            sessions: Mutex::default(),
            state_store: self.state_store,
            drain_timeout: self.drain_timeout,
            spawner: Spawner::current(),
            is_stopping: false.into(),
            stopped: CancellationToken::new(),
        }));

        let runtime_id = || self.events.runtime_id().clone();
        self.events.announce(|| RuntimeStarting { runtime_id: runtime_id() });
        for plugin in self.plugins {
            if let Err(error) = plugin.set_up(&runtime).await {
                runtime.shutdown().await;
                return Err(error);
            }
        }
        // After the plugins, since an interceptor can be a permission layer.
        let parking = runtime.parts().registry.check_parking();
        if let Err(error) = parking {
            runtime.shutdown().await;
            return Err(error);
        }
        #[cfg(feature = "flow")]
        for flow in runtime.parts().registry.flows() {
            flow.enter_runtime(runtime.0.state_store.as_ref());
        }
        self.events.announce(|| RuntimeStarted { runtime_id: runtime_id() });
        Ok(runtime)
    }
}

opaque_debug!(RuntimeBuilder<L>);
