//! Rules and layers from a TOML file.
//!
#![doc = include_str!("../../docs/configuration.md")]

mod format;
mod permission;
mod source;
mod stack;

use std::path::Path;

use tower::layer::util::{Identity, Stack};

pub use self::source::ConfigError;
use self::source::Source;
use self::stack::Layers;
use crate::layer::{BoxLayer, PermissionLayer};
use crate::policy::Approver;
use crate::policy::rules::Rules;
use crate::redact::Redactor;
use crate::{Runtime, RuntimeBuilder, ToolSpec};

/// A configuration file, read and checked.
#[derive(Clone, Debug)]
pub struct Config {
    rules: Rules,
    permission: PermissionLayer,
    redactor: Redactor,
    layers: Layers,
}

impl Config {
    /// Reads `file`. Its path patterns, and the relative paths of calls, count from `root`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or has any fault, or `root` is not a folder.
    pub fn load(file: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let text = source::read(file.as_ref())?;
        Self::of(&Source::new(file.as_ref(), &text), root.as_ref())
    }

    /// As [`load`](Self::load), from the text of a file.
    pub fn from_toml(text: &str, root: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::of(&Source::new("configuration".as_ref(), text), root.as_ref())
    }

    fn of(source: &Source<'_>, root: &Path) -> Result<Self, ConfigError> {
        let file = format::File::parse(source)?;
        let rules = permission::rules(&file.permission, source, root)?;
        let mut permission = PermissionLayer::new(rules.clone());
        if let Some(limit) = file.permission.answer_within {
            permission = permission.answer_within(limit.0);
        }
        let redactor = stack::redactor(&file.redact, source)?;
        Ok(Self { rules, permission, redactor, layers: Layers::new(&file, source, root)? })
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
    /// the file again for budgets of their own.
    pub fn builder(&self) -> RuntimeBuilder<Stack<BoxLayer, Identity>> {
        Runtime::builder()
            .redactor(self.redactor())
            .guard(self.rules.to_guard())
            .layer(self.layer())
    }

    /// The file's layers as one, outermost first: truncate, redact, repeat, routes, permission,
    /// retry, timeout, limits.
    ///
    /// The file's redaction patterns and its guard are not in it: give [`redactor`](Self::redactor)
    /// and [`Rules::to_guard`] to the runtime, as [`builder`](Self::builder) does.
    pub fn layer(&self) -> BoxLayer {
        self.layers.all(self.permission.clone())
    }

    /// Only truncate and redact, for results that arrive outside a call. They use the redactor of
    /// the runtime or `ObserveLayer` around them, so give that [`redactor`](Self::redactor).
    #[cfg(feature = "cli")]
    pub(crate) fn output_layer(&self) -> BoxLayer {
        self.layers.output()
    }

    /// The rules of `[permission]`.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The tool that `[[routes]]` always runs in place of `tool`, and which the rules then judge.
    #[doc(hidden)] // For the `check` command.
    pub fn stand_in(&self, tool: &str) -> Option<&str> {
        self.layers.stand_in(tool)
    }

    /// The built-in patterns and those of `[redact]`.
    pub fn redactor(&self) -> Redactor {
        self.redactor.clone()
    }

    /// A sentence for each rule that fits none of `tools` or none of their arguments, and for each
    /// other setting that names no tool among them.
    pub fn warnings(&self, tools: &[ToolSpec]) -> Vec<String> {
        let mut warnings = self.rules.warnings(tools);
        warnings.extend(self.layers.warnings(tools));
        warnings
    }
}
