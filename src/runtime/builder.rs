use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tower::Layer;
use tower::layer::util::{Identity, Stack};

use super::gate::{Gate, KeepOpen};
use super::plugin::Pending;
use super::state::{Live, State};
use super::{Plugin, Runtime, Shared};
use crate::event::Events;
use crate::event::payload::{RuntimeStarted, RuntimeStarting};
use crate::hook::{Chain, Hooks};
use crate::layer::OptionLayer;
use crate::policy::Policy;
use crate::redact::Redactor;
use crate::service::{Next, ToolService};
use crate::tool::{SetupError, Shelf, Stocked, Tool, Toolbox};

/// Puts a [`Runtime`] together. `L` is its stack of layers.
#[must_use]
pub struct RuntimeBuilder<L = Identity> {
    layers: L,
    parts: Parts,
}

struct Parts {
    events: Events,
    tools: Vec<Tool>,
    guards: Vec<Arc<dyn Policy>>,
    fallback: Option<Tool>,
    plugins: Vec<Pending>,
    drain_timeout: Duration,
}

impl RuntimeBuilder {
    pub(super) fn new() -> Self {
        let parts = Parts {
            events: Events::default(),
            tools: Vec::new(),
            guards: Vec::new(),
            fallback: None,
            plugins: Vec::new(),
            drain_timeout: Duration::from_secs(10),
        };
        Self { layers: Identity::new(), parts }
    }
}

impl<L> RuntimeBuilder<L> {
    /// Adds a layer around all tools: ours, tower's, or a whole `ServiceBuilder`. The first one
    /// added is outermost.
    pub fn layer<T>(self, layer: T) -> RuntimeBuilder<Stack<T, L>> {
        RuntimeBuilder { layers: Stack::new(layer, self.layers), parts: self.parts }
    }

    /// Adds the layer if there is one.
    pub fn option_layer<T>(self, layer: Option<T>) -> RuntimeBuilder<Stack<OptionLayer<T>, L>> {
        self.layer(OptionLayer::new(layer))
    }

    /// Adds a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Adds tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.parts.tools.extend(tools);
        self
    }

    /// Adds a policy that the toolbox asks just before a tool runs, whatever the layers did.
    ///
    /// A guard can only refuse. It asks nobody: its `ask` passes only if that very call was
    /// approved in a [`PermissionLayer`](crate::layer::PermissionLayer).
    pub fn guard(mut self, guard: impl Policy) -> Self {
        self.parts.guards.push(Arc::new(guard));
        self
    }

    /// Sends calls of unknown tools to `service`, after the guards and the grants, instead of
    /// failing them.
    pub fn fallback(mut self, service: impl ToolService) -> Self {
        self.parts.fallback = Some(Tool::new("fallback", service));
        self
    }

    /// Sets the one redactor that serves events, spans and layers. The built-in one by default.
    ///
    /// It takes over the secrets that were added to the earlier one so far. Add later ones to it.
    pub fn redactor(self, redactor: Redactor) -> Self {
        self.parts.events.set_redactor(redactor);
        self
    }

    /// Adds a plugin. Plugins are set up in order, and disposed in reverse.
    pub fn plugin(mut self, plugin: impl Plugin) -> Self {
        self.parts.plugins.push(Pending::new(plugin));
        self
    }

    /// How long a closing session or runtime waits for calls before it cancels them, then for those
    /// to stop, and then for observers. 10 seconds by default.
    pub fn drain_timeout(mut self, limit: Duration) -> Self {
        self.parts.drain_timeout = limit;
        self
    }

    /// The runtime's observer channel, to hear its very first events.
    pub fn events(&self) -> &Events {
        &self.parts.events
    }

    /// Applies the layers and sets up the plugins.
    ///
    /// # Errors
    ///
    /// If two tools have one name, a schema is invalid or a plugin's setup fails. The plugins that
    /// were set up are then disposed.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub async fn start(self) -> Result<Runtime, SetupError>
    where
        L: Layer<Toolbox, Service: ToolService>,
    {
        let stack = Next::new(self.layers.layer(Toolbox::of_runtime()));
        self.parts.start(stack).await
    }
}

impl Parts {
    async fn start(self, stack: Next) -> Result<Runtime, SetupError> {
        // First, so that a failure below ends the subscriptions by dropping it.
        let keep_open = Arc::new(KeepOpen(self.events.clone()));
        let mut shelf = Shelf::default();
        for tool in self.tools {
            shelf.add(&Stocked::new(tool)?, true)?;
        }
        for guard in self.guards {
            shelf.add_guard(guard);
        }
        shelf.fallback = self.fallback.map(Stocked::new).transpose()?;
        let runtime = Runtime(Arc::new(Shared {
            gate: Arc::new(Gate::new(self.events.clone())),
            keep_open,
            live: Live::new(State { shelf, interceptors: Chain::default(), stack: Some(stack) }),
            hooks: Hooks::new(self.events.clone()),
            plugins: Mutex::default(),
            sessions: Mutex::default(),
            drain_timeout: self.drain_timeout,
            tokio: Handle::current(),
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
        self.events.announce(|| RuntimeStarted { runtime_id: runtime_id() });
        Ok(runtime)
    }
}

opaque_debug!(RuntimeBuilder<L>);
