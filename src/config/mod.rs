//! Rules and layers from a TOML file, the same that the `tower-tool` command reads.
//!
//! [`Config::load`] takes the file, and the folder from which its paths count. [`Config::builder`]
//! gives a runtime with the file's layers, to which you add your tools.
//!
//! ```
//! use tower_tool::{ErrorKind, Tool, ToolCall, config::Config, testing::MockTool};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let config = Config::load("examples/tower-tool.toml", ".")?;
//! let runtime = config.builder().tool(Tool::new("read_file", MockTool::new())).start().await?;
//!
//! let result = runtime.execute(ToolCall::from_json("read_file", r#"{"path": ".env"}"#)).await;
//! assert_eq!(result.unwrap_err().kind(), ErrorKind::Denied);
//! # Ok(()) }
//! ```
//!
//! `docs/configuration.md` lists the keys.

mod files;
#[cfg(feature = "flow")]
mod flow;
mod format;
#[cfg(feature = "agents")]
mod hooks;
mod host;
#[cfg(feature = "store")]
mod idempotency;
mod journal;
mod levels;
mod limit;
mod own_files;
mod packs;
mod permission;
mod reload;
mod rule_test;
#[cfg(feature = "sandbox")]
mod sandbox;
#[cfg(test)]
mod schema;
mod source;
mod stack;
#[cfg(feature = "store")]
mod store;
#[cfg(feature = "store")]
mod store_variables;
#[cfg(feature = "store")]
mod team;
mod tools;

use std::path::Path;
use std::sync::Arc;

use tower::layer::util::{Identity, Stack};

use self::files::Files;
pub use self::host::HostSettings;
pub use self::levels::{Level, LevelFile, Levels, state_folder};
use self::reload::{InForce, Origin};
pub use self::rule_test::{EarlierCall, RuleTest};
pub use self::source::ConfigError;
use self::stack::Layers;
#[cfg(feature = "store")]
pub use self::team::Team;
use crate::layer::{BoxLayer, PermissionLayer};
use crate::policy::Approver;
use crate::redact::Redactor;
use crate::{Runtime, RuntimeBuilder, ToolCall, ToolSpec};

/// A configuration file, read and checked.
///
/// Begin with [`load`](Self::load) and [`builder`](Self::builder), as [the module](crate::config) shows.
#[derive(Clone, Debug)]
pub struct Config {
    in_force: Arc<InForce>,
    tests: Vec<RuleTest>,
    permission: PermissionLayer,
    redactor: Redactor,
    recorded_attributes: Vec<String>,
    layers: Layers,
    /// The `except` of `[repeat]`, which its layer does not give back.
    #[cfg(feature = "agents")]
    repeat_except: Option<crate::Patterns>,
    journal: journal::Settings,
    tools: tools::Settings,
    #[cfg(feature = "sandbox")]
    sandbox: Option<sandbox::Settings>,
    /// Those of `[[hooks]]`, which run outside the sandbox.
    #[cfg(all(feature = "agents", feature = "sandbox"))]
    script_files: Vec<std::path::PathBuf>,
    #[cfg(feature = "store")]
    store: store::Settings,
}

impl Config {
    /// Reads `file` and those that it includes. Their path patterns, and the relative paths of calls, count from `root`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or has any fault, or `root` is not a folder.
    pub fn load(file: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let (origin, root) = (Origin::File(file.as_ref().into()), root.as_ref());
        let files = origin.read(root)?;
        Self::of(origin, &files, root)
    }

    /// As [`load`](Self::load), from the text of a file. What it includes counts from `root`.
    pub fn from_toml(text: &str, root: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let (origin, root) = (Origin::Text(text.into()), root.as_ref());
        let files = origin.read(root)?;
        Self::of(origin, &files, root)
    }

    fn of(origin: Origin, files: &Files, root: &Path) -> Result<Self, ConfigError> {
        #[cfg(not(feature = "sandbox"))]
        if let Some((section, source)) = files.first(|file| file.sandbox.as_ref()) {
            return Err(source.error(section, "`[sandbox]` needs tower-tool's feature `sandbox`"));
        }
        let (rules, journal) = match &files.combined {
            Some(levels) => (levels.rules.clone(), levels.journal.clone()),
            None => (permission::rules(files, root)?, journal::Settings::new(files)?),
        };
        let rules = match own_files::Guard::of(files, root) {
            Some(own) => own.of_named(rules, files, root)?,
            None => rules,
        };
        let in_force = Arc::new(InForce::new(origin, root, files, &rules)?);
        let mut permission = PermissionLayer::new(in_force.policy.clone());
        #[cfg(feature = "flow")]
        {
            permission = permission.flow(in_force.flow.clone());
        }
        if let Some((limit, _)) = files.first(|file| file.permission.answer_within) {
            permission = permission.answer_within(limit.0);
        }
        let tests = files.each(|file| &file.test).map(|(test, source)| RuleTest::new(test, source));
        let config = Self {
            layers: Layers::new(files, root, &rules)?,
            in_force,
            tests: tests.collect::<Result<_, _>>()?,
            permission,
            redactor: stack::redactor(files)?,
            recorded_attributes: files
                .each(|file| &file.events)
                .flat_map(|(section, _)| &section.record_attributes)
                .flat_map(|names| names.items.clone())
                .collect(),
            #[cfg(feature = "agents")]
            repeat_except: files
                .first(|file| file.repeat.as_ref())
                .and_then(|(section, _)| Some(section.except.as_ref()?.get_ref().0.clone())),
            journal,
            tools: tools::Settings::new(files),
            #[cfg(all(feature = "agents", feature = "sandbox"))]
            script_files: hooks::script_files(files, root),
            #[cfg(feature = "sandbox")]
            sandbox: match &files.combined {
                Some(levels) => levels.sandbox.clone(),
                None => sandbox::Settings::new(files, root)?,
            },
            #[cfg(feature = "store")]
            store: store::Settings::none(root),
        };
        config.with_store_of(files)
    }

    #[cfg(not(feature = "store"))]
    fn with_store_of(self, files: &Files) -> Result<Self, ConfigError> {
        if let Some((section, source)) = files.each(|file| &file.idempotency).next() {
            let why = "`[[idempotency]]` needs tower-tool's feature `store`";
            return Err(source.error(section, why));
        }
        if let Some((section, source)) = files.first(|file| file.team.as_ref()) {
            return Err(source.error(section, "`[team]` needs tower-tool's feature `store`"));
        }
        match files.first(|file| file.store.as_ref()) {
            Some((section, source)) => {
                Err(source.error(section, "`[store]` needs tower-tool's feature `store`"))
            }
            None => Ok(self),
        }
    }

    /// Puts the rules' questions to `approver`. Without one, what they ask about is refused.
    #[must_use]
    pub fn approver(self, approver: impl Approver) -> Self {
        self.map_permission(|layer| layer.approver(approver))
    }

    /// Changes the permission layer, for instance to approve automatically or to delegate.
    #[must_use]
    pub fn map_permission(
        mut self,
        change: impl FnOnce(PermissionLayer) -> PermissionLayer,
    ) -> Self {
        self.permission = change(self.permission);
        self
    }

    /// A runtime with the file's layers and redactor, and its rules as a guard. Add the tools, and
    /// any layers that belong further in.
    ///
    /// The runtimes of one `Config` and its clones spend from the same `calls` of `[[limits]]`. Load
    /// the file again for budgets of their own, unless they count in a store.
    pub fn builder(&self) -> RuntimeBuilder<Stack<BoxLayer, Identity>> {
        // The guard holds even if `map_permission` has replaced the permission layer.
        let guard = self.in_force.guard.clone();
        let builder = Runtime::builder().redactor(self.redactor()).guard(guard).layer(self.layer());
        let builder = builder.record_attributes(&self.recorded_attributes);
        #[cfg(feature = "store")]
        if let Some(store) = &self.store.for_state {
            return builder.state_store(store.clone());
        }
        builder
    }

    /// The file's layers as one, outermost first: truncate, redact, idempotency, repeat, hooks,
    /// routes, permission, retry, timeout, limits.
    ///
    /// The file's redaction patterns are not in it: give [`redactor`](Self::redactor) to the runtime,
    /// as [`builder`](Self::builder) does.
    pub fn layer(&self) -> BoxLayer {
        let permission = self.permission.clone();
        // `map_permission` may have replaced the layer with one that lacks it.
        #[cfg(feature = "flow")]
        let permission = permission.flow(self.flow());
        self.layers.all(permission)
    }

    /// Only truncate and redact, for a result that arrives outside a call, as that of a background
    /// task does. Put it inside a runtime or an `ObserveLayer` that has the
    /// [`redactor`](Self::redactor).
    pub fn output_layer(&self) -> BoxLayer {
        self.layers.output()
    }

    /// Sends `call` to its stand-in, if `[[routes]]` has one, so that you can judge it as the rules
    /// in a runtime would. A route also catches a tool by its [`Aliases`](crate::policy::rules::Aliases),
    /// as it does in a runtime from `for_hook`.
    pub fn routed(&self, mut call: ToolCall) -> ToolCall {
        if let Some(stand_in) = self.layers.stand_in(&call) {
            call.redirect("routed", stand_in);
        }
        call
    }

    /// The `[[test]]` sections of all files.
    pub fn tests(&self) -> &[RuleTest] {
        &self.tests
    }

    /// The built-in patterns, those of `[redact]`, and the secrets in the root's denied dotenv files.
    pub fn redactor(&self) -> Redactor {
        self.rules().add_secrets_to(&self.redactor);
        self.redactor.clone()
    }

    /// A sentence for each rule that fits none of `tools` or none of their arguments, and for each
    /// other setting that names no tool among them.
    pub fn warnings(&self, tools: &[ToolSpec]) -> Vec<String> {
        let mut warnings = self.rules().warnings(tools);
        warnings.extend(self.layers.warnings(tools));
        warnings
    }
}
