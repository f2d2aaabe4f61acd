//! Plugins, and the scope that owns what they register.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::timeout;
use tower::{BoxError, Layer};

use super::{CLEANUP_TIMEOUT, Runtime, Spawner, WeakRuntime, intercept};
use crate::event::payload::{PluginDispose, PluginFailed, PluginSetup};
use crate::event::{Events, Owner};
use crate::hook::{Hook, Hooks};
use crate::policy::IntoPolicy;
use crate::service::{Next, ToolService};
use crate::tool::{PreparedTool, SetupError, Tool};
use crate::util::registration::Registration;
use crate::util::text::describe;
use crate::util::unwind;

/// Tools, guards, interceptors, hooks and observers that come and go together.
///
/// ```
/// use tower_tool::policy::Decision;
/// use tower_tool::{Plugin, Scope, ToolCall};
///
/// struct ReadOnly;
///
/// impl Plugin for ReadOnly {
///     fn name(&self) -> &str {
///         "read-only"
///     }
///
///     async fn setup(self, scope: Scope) -> Result<(), tower::BoxError> {
///         scope.add_guard(|call: &ToolCall| match call.spec() {
///             Some(tool) if tool.is_read_only() => Decision::allow(),
///             _ => Decision::deny("this run may only read"),
///         });
///         Ok(())
///     }
/// }
/// ```
pub trait Plugin: Send + 'static {
    /// What events and listings call the plugin.
    fn name(&self) -> &str;

    /// Registers the plugin's parts on `scope`. An error or a panic removes them all again.
    fn setup(self, scope: Scope) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// A plugin from its name and its setup.
pub fn plugin_fn<F, Fut>(name: impl Into<String>, setup: F) -> PluginFn<F>
where
    F: FnOnce(Scope) -> Fut + Send + 'static,
    Fut: Future<Output = Result<(), BoxError>> + Send,
{
    PluginFn { name: name.into(), setup }
}

/// The plugin from [`plugin_fn`].
#[derive(Clone)]
pub struct PluginFn<F> {
    name: String,
    setup: F,
}

impl<F, Fut> Plugin for PluginFn<F>
where
    F: FnOnce(Scope) -> Fut + Send + 'static,
    Fut: Future<Output = Result<(), BoxError>> + Send,
{
    fn name(&self) -> &str {
        &self.name
    }

    fn setup(self, scope: Scope) -> impl Future<Output = Result<(), BoxError>> + Send {
        (self.setup)(scope)
    }
}

opaque_debug!(PluginFn<F>);

type Work = BoxFuture<'static, Result<(), BoxError>>;

/// A plugin with its type erased, not yet set up.
pub(super) struct BoxPlugin {
    name: Arc<str>,
    setup: Box<dyn FnOnce(Scope) -> Work + Send>,
}

impl BoxPlugin {
    pub(super) fn new(plugin: impl Plugin) -> Self {
        Self {
            name: plugin.name().into(),
            setup: Box::new(|scope| Box::pin(async move { plugin.setup(scope).await })),
        }
    }

    pub(super) async fn set_up(self, runtime: &Runtime) -> Result<Scope, SetupError> {
        let scope = Scope::open(runtime, self.name)?;
        let mut rollback = Rollback(Some(scope.clone()));
        let outcome = unwind::catch_async((self.setup)(scope.clone()))
            .await
            .unwrap_or_else(|panic| Err(panic.into()));
        rollback.0 = None;
        if let Err(error) = outcome {
            let reason = scope.report(&error);
            scope.dispose().await;
            return Err(SetupError::Plugin { plugin: scope.name().into(), reason });
        }
        scope.activate(runtime)?;
        Ok(scope)
    }
}

/// Undoes a setup whose future is dropped half way.
struct Rollback(Option<Scope>);

impl Drop for Rollback {
    fn drop(&mut self) {
        if let Some(scope) = self.0.take() {
            scope.report(&"the setup was dropped before it ended".into());
            scope.withdraw();
            scope.0.spawner.detach(scope.clone().clean_up());
        }
    }
}

impl Runtime {
    /// Sets a plugin up while calls run. Its scope is the way to dispose it.
    ///
    /// # Errors
    ///
    /// If the setup fails, and is then rolled back, or if the runtime is shutting down.
    pub async fn add_plugin(&self, plugin: impl Plugin) -> Result<Scope, SetupError> {
        BoxPlugin::new(plugin).set_up(self).await
    }

    /// The scopes of all plugins, in the order in which they were added.
    pub fn plugins(&self) -> Vec<Scope> {
        self.0.plugins.lock().clone()
    }
}

/// One plugin's place in a runtime. It owns all that is registered through it, hooks and observers
/// included. Cheap to clone, and dropping it removes nothing.
#[derive(Clone)]
pub struct Scope(Arc<Inner>);

struct Inner {
    name: Arc<str>,
    runtime: WeakRuntime,
    spawner: Spawner,
    events: Events,
    hooks: Hooks,
    /// Apart from the rest and ended first, so that no tool outlives the plugin's guards.
    tools: Arc<Owner>,
    rest: Arc<Owner>,
    stage: Mutex<Stage>,
    cleanups: Mutex<Vec<Work>>,
    /// Held while disposing. True while a `plugin.setup` still lacks its `plugin.dispose`.
    disposing: tokio::sync::Mutex<bool>,
}

enum Stage {
    /// With the tools that stay hidden until the plugin's guards are in place too.
    SettingUp(Vec<String>),
    Active,
    Ended,
}

impl Scope {
    fn open(runtime: &Runtime, name: Arc<str>) -> Result<Self, SetupError> {
        let rest = Owner::new(Some(name.clone()), None);
        let events = runtime.events().owned_by(rest.clone());
        let scope = Self(Arc::new(Inner {
            name,
            runtime: runtime.downgrade(),
            spawner: runtime.0.spawner.clone(),
            hooks: runtime.0.hooks.with_events(events.clone()),
            events,
            tools: Owner::new(None, None),
            rest,
            stage: Mutex::new(Stage::SettingUp(Vec::new())),
            cleanups: Mutex::default(),
            disposing: tokio::sync::Mutex::new(false),
        }));
        // Checked under the lock, so that a shutdown either finds the plugin or refuses it.
        let mut plugins = runtime.0.plugins.lock();
        if runtime.is_stopping() {
            return Err(SetupError::Ended);
        }
        plugins.push(scope.clone());
        Ok(scope)
    }

    fn activate(&self, runtime: &Runtime) -> Result<(), SetupError> {
        let mut stage = self.0.stage.lock();
        let Stage::SettingUp(hidden) = &*stage else { return Err(SetupError::Ended) };
        if !hidden.is_empty() {
            runtime.edit(|parts| hidden.iter().for_each(|tool| parts.registry.reveal(tool)));
        }
        *stage = Stage::Active;
        self.0.events.announce(|| PluginSetup { name: self.name().into() });
        Ok(())
    }

    /// The plugin's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The runtime's observer channel. Listening through this handle ends with the plugin.
    pub fn events(&self) -> &Events {
        &self.0.events
    }

    /// As [`Runtime::add_tool`]. A tool that is added during the setup appears when that ends.
    ///
    /// # Errors
    ///
    /// If the name is taken, the schema is invalid or the plugin has been disposed.
    pub fn add_tool(&self, tool: Tool) -> Result<Registration, SetupError> {
        let tool = PreparedTool::new(&tool)?;
        let runtime = self.0.runtime.upgrade().ok_or(SetupError::Ended)?;
        let mut stage = self.0.stage.lock();
        let registration = match &mut *stage {
            Stage::SettingUp(hidden) => runtime
                .register_tool(&tool, false)
                .inspect(|_| hidden.push(tool.spec.name().into())),
            Stage::Active => runtime.register_tool(&tool, true),
            Stage::Ended => Err(SetupError::Ended),
        };
        Ok(self.0.tools.hold(registration?))
    }

    /// As [`Runtime::add_guard`].
    pub fn add_guard<K>(&self, guard: impl IntoPolicy<K>) -> Registration {
        self.register(|runtime| self.0.rest.hold(runtime.add_guard(guard)))
    }

    /// As [`Runtime::add_interceptor`].
    pub fn add_interceptor<L>(&self, name: impl Into<Hook>, layer: L) -> Registration
    where
        L: Layer<Next, Service: ToolService>,
    {
        self.register(|runtime| intercept::add(runtime, &self.0.events, name.into(), layer))
    }

    fn register(&self, add: impl FnOnce(&Runtime) -> Registration) -> Registration {
        self.0.runtime.upgrade().as_ref().map_or_else(|| Registration::new(|| ()), add)
    }

    /// Runs `cleanup` when the plugin is disposed or its setup is rolled back, after its parts are
    /// removed. The latest runs first, and each has 60 seconds. A failure is a `plugin.failed`.
    pub fn on_dispose(&self, cleanup: impl Future<Output = Result<(), BoxError>> + Send + 'static) {
        self.0.cleanups.lock().push(Box::pin(cleanup));
        if matches!(*self.0.stage.lock(), Stage::Ended) {
            self.0.spawner.detach(self.clone().clean_up());
        }
    }

    /// Removes all that the plugin registered and runs its clean-ups. Calls that have begun go on
    /// with its parts. It goes on if this future is dropped, and a second call waits for the first.
    pub async fn dispose(&self) {
        self.0.spawner.spawn(self.clone().clean_up()).await;
    }

    async fn clean_up(self) {
        let mut unannounced = self.0.disposing.lock().await;
        *unannounced |= self.withdraw();
        let next = || self.0.cleanups.lock().pop();
        while let Some(cleanup) = next() {
            let outcome = match timeout(CLEANUP_TIMEOUT, unwind::catch_async(cleanup)).await {
                Ok(outcome) => outcome.unwrap_or_else(|panic| Err(panic.into())),
                Err(_) => {
                    Err(format!("a clean-up overran its time limit of {CLEANUP_TIMEOUT:?}").into())
                }
            };
            if let Err(error) = outcome {
                self.report(&error);
            }
        }
        if std::mem::take(&mut *unannounced) {
            self.0.events.announce(|| PluginDispose { name: self.name().into() });
        }
        if let Some(runtime) = self.0.runtime.upgrade() {
            runtime.0.plugins.lock().retain(|other| !Arc::ptr_eq(&other.0, &self.0));
        }
    }

    /// Says whether the plugin was active until now.
    fn withdraw(&self) -> bool {
        let stage = std::mem::replace(&mut *self.0.stage.lock(), Stage::Ended);
        self.0.tools.end();
        self.0.rest.end();
        matches!(stage, Stage::Active)
    }

    /// Publishes a failure, and gives its redacted text.
    fn report(&self, error: &BoxError) -> String {
        let error = self.0.events.redactor().redact(&describe(&**error)).into_owned();
        self.0.events.announce(|| PluginFailed { name: self.name().into(), error: error.clone() });
        error
    }
}

impl From<&Scope> for Hooks {
    fn from(scope: &Scope) -> Self {
        scope.0.hooks.clone()
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("plugin", &self.name()).finish_non_exhaustive()
    }
}
