use std::path::{Path, PathBuf};

use serde_json::json;
use tower::BoxError;

use crate::policy::rules::{Rule, Rules, RulesError};
use crate::policy::{Decision, Effect, Policy};
use crate::{Patterns, Plugin, Scope, ToolCall, ToolSpec};

const NAME: &str = "protected-files";

/// Refuses every call that names one of some files. It is a guard, so no layer and no approval gets
/// past it. Cheap to clone.
///
/// Paths match as for a [deny rule](Rule::paths): through links and `..`, in any letter case, and
/// under a protected folder. That includes a shell command such as `cat .env`. For a script that
/// finds the file by itself there is [`SandboxLayer`](crate::layer::SandboxLayer).
///
/// ```
/// use tower_tool::{Runtime, plugins::ProtectedFiles};
///
/// let builder = Runtime::builder()
///     .plugin(ProtectedFiles::new(".", [".env", "*.pem"])?)
///     .plugin(ProtectedFiles::new(".", [".git", "Cargo.lock"])?.readable());
/// # Ok::<(), tower::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ProtectedFiles {
    rules: Rules,
    readable: bool,
}

impl ProtectedFiles {
    /// Protects what matches `patterns`, which are as in gitignore. They and relative paths count
    /// from `root`, which must be the folder from which the tools count them.
    ///
    /// # Errors
    ///
    /// If there is no pattern or a bad one, or `root` is not a folder.
    pub fn new(
        root: impl Into<PathBuf>,
        patterns: impl Into<Patterns>,
    ) -> Result<Self, RulesError> {
        let rule = Rule::deny().paths(patterns).name(NAME).reason("the file is protected");
        let rules = Rules::builder(Effect::Allow).root(root).rule(rule).build()?;
        Ok(Self { rules, readable: false })
    }

    /// Lets [read-only](crate::Tool::read_only) tools reach the files.
    pub fn readable(mut self) -> Self {
        self.readable = true;
        self
    }

    /// Whether `path` is protected, or cannot be told from a path that is.
    pub(super) fn covers(&self, path: impl AsRef<Path>) -> bool {
        let call = ToolCall::new(NAME, json!({"path": path.as_ref().to_string_lossy()}));
        self.rules.decide(&call).effect() != Effect::Allow
    }
}

impl Plugin for ProtectedFiles {
    fn name(&self) -> &str {
        NAME
    }

    async fn setup(self, scope: Scope) -> Result<(), BoxError> {
        scope.add_guard(move |call: &ToolCall| {
            if self.readable && call.spec().is_some_and(ToolSpec::is_read_only) {
                Decision::allow()
            } else {
                self.rules.decide(call)
            }
        });
        Ok(())
    }
}
