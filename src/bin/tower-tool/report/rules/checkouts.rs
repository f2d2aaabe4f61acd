//! Telling this project's other checkouts from other projects, by the repositories that calls name.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::journal::RecordedCall;
use tower_tool::policy::rules::{Access, Finding, FindingKind};

pub struct Checkouts<'a> {
    root: &'a Path,
    /// The repository of each working folder outside the root.
    outside: HashMap<String, String>,
    /// The repositories of those inside it.
    own: HashSet<String>,
}

impl<'a> Checkouts<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, outside: HashMap::new(), own: HashSet::new() }
    }

    pub fn note(&mut self, call: &RecordedCall) {
        let Some((cwd, repository)) = call.cwd().zip(call.repository()) else { return };
        if Path::new(cwd).starts_with(self.root) {
            self.own.insert(repository.into());
        } else {
            self.outside.insert(cwd.into(), repository.into());
        }
    }

    pub fn is_in_another(&self, cwd: &str) -> bool {
        self.outside.get(cwd).is_some_and(|repository| self.own.contains(repository))
    }

    /// Never if no call has said which repository this one is.
    pub fn is_in_other_project(&self, cwd: &str) -> bool {
        !self.own.is_empty() && self.outside.contains_key(cwd) && !self.is_in_another(cwd)
    }

    /// A call for each file here that the paths of `call` may stand for. A record does not say where
    /// its checkout begins, so each folder from `cwd` upward is taken for that.
    pub fn moved_here(&self, call: &ToolCall, cwd: &str, findings: &[Finding]) -> Vec<ToolCall> {
        let mut moved = Vec::new();
        for found in findings.iter().filter(|found| found.kind() == FindingKind::Path) {
            let path = Path::new(cwd).join(found.text());
            let tool = if found.access() == [Access::Read] { "read" } else { "edit" };
            let to_call = |here: PathBuf| {
                let moved = ToolCall::new(tool, json!({ "path": here.to_string_lossy() }));
                call.server().into_iter().fold(moved, ToolCall::with_server)
            };
            let below = Path::new(cwd).ancestors().filter_map(|top| path.strip_prefix(top).ok());
            moved.extend(below.map(|below| self.root.join(below)).map(to_call));
        }
        moved
    }
}
