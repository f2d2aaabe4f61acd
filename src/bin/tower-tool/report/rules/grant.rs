//! What one pattern of an allow rule may grant.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use tower_tool::ToolCall;
use tower_tool::policy::rules::{Access, Finding, FindingKind, Rule, WorkingFolders};

use super::evidence::Wanted;
use super::programs;

/// A tool whose name begins with one of these only looks, unless the name has one of the next.
const READING_VERBS: [&str; 9] =
    ["get", "list", "search", "find", "read", "describe", "view", "fetch", "webfetch"];
const DELICATE_WORDS: [&str; 14] = [
    "secret",
    "password",
    "token",
    "credential",
    "key",
    "env",
    "sql",
    "query",
    "and",
    "or",
    "replace",
    "exec",
    "delete",
    "file",
];

/// Whoever writes one of these instructs every later session.
const INSTRUCTIONS: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "GEMINI.md"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grant {
    pub server: Option<String>,
    pub scope: Scope,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    Command(String),
    Path(String, Access),
    Host(String),
    /// Any call of this tool.
    Tool(String),
    /// The calls of this tool with no other arguments than those seen, and so with no path.
    Arguments(String),
}

/// What the calls that use a grant have in common.
#[derive(Clone, Default)]
pub struct Suggestion {
    pub calls: u64,
    pub tools: BTreeSet<String>,
    pub arguments: BTreeSet<String>,
}

impl Suggestion {
    pub fn add(&mut self, Wanted { call, count, .. }: &Wanted) {
        self.calls += count;
        self.tools.insert(call.name().into());
        let names = call.input().as_object().into_iter().flat_map(|arguments| arguments.keys());
        self.arguments.extend(names.cloned());
    }
}

impl Grant {
    /// For every tool, since what was refused to one is not to be allowed to another.
    pub fn to_rule(&self) -> Rule {
        let rule = self.server.iter().fold(Rule::allow(), |rule, server| rule.servers(server));
        match &self.scope {
            Scope::Command(pattern) => rule.commands(pattern),
            Scope::Path(pattern, access) => rule.paths(pattern).access(*access),
            Scope::Host(host) => rule.hosts(host),
            Scope::Tool(tool) => rule.tools(tool),
            Scope::Arguments(tool) => {
                rule.tools(tool).when("!has(input.path) && !has(input.file_path)")
            }
        }
    }
}

/// For each finding, the grants that would cover it, widest first.
pub fn choices(
    call: &ToolCall,
    findings: &[Finding],
    is_read_only: bool,
    root: &Path,
) -> Vec<Vec<Grant>> {
    let tool = call.name();
    if !is_plain(tool) || call.server().is_some_and(|server| !is_plain(server)) {
        return Vec::new();
    }
    let has_commands = findings.iter().any(|found| found.kind() == FindingKind::Command);
    let scopes = |found: &Finding| match found.kind() {
        FindingKind::Command => {
            programs::patterns(found.text()).into_iter().map(Scope::Command).collect()
        }
        FindingKind::Path if !has_commands => path_scopes(call, found, root),
        FindingKind::Host if !has_commands && (is_read_only || only_looks(tool)) => {
            Vec::from_iter(is_public_name(found.text()).then(|| Scope::Host(found.text().into())))
        }
        _ => Vec::new(),
    };
    let mut all: Vec<Vec<Scope>> = findings.iter().map(scopes).collect();
    if findings.is_empty() && is_read_only {
        all.push(vec![Scope::Arguments(tool.into())]);
    } else if findings.is_empty() && only_looks(tool) && !tool.to_lowercase().contains("fetch") {
        all.push(vec![Scope::Tool(tool.into())]);
    }
    let grant = |scope| Grant { server: call.server().map(Into::into), scope };
    all.into_iter().map(|scopes| scopes.into_iter().map(grant).collect()).collect()
}

/// Whether it means the same in a pattern as it does as text.
fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.@+".contains(c))
}

fn only_looks(tool: &str) -> bool {
    // An agent puts the server's name before the tool's.
    let name = tool.rsplit("__").next().unwrap_or(tool).to_lowercase();
    let words = || name.split(['_', '-']);
    let is_delicate = |word: &str| DELICATE_WORDS.contains(&word.trim_end_matches('s'));
    words().find(|word| *word != "web").is_some_and(|verb| READING_VERBS.contains(&verb))
        && !words().any(is_delicate)
}

fn is_public_name(host: &str) -> bool {
    let is_public = |suffix: &str| {
        suffix.chars().all(char::is_alphabetic)
            && !["internal", "local", "localhost"].contains(&suffix)
    };
    is_plain(host) && host.rsplit_once('.').is_some_and(|(_, suffix)| is_public(suffix))
}

/// The folders below the root that hold the path, and the path itself. There are none for deleting,
/// for the root, for what is outside it, or for hidden names, which is where settings are kept.
fn path_scopes(call: &ToolCall, found: &Finding, root: &Path) -> Vec<Scope> {
    let access = match found.access() {
        [access @ (Access::Read | Access::Write)] => *access,
        _ => return Vec::new(),
    };
    let folder = call.extension::<WorkingFolders>().and_then(|folders| folders.iter().next());
    let path = root.join(folder.unwrap_or(root)).join(found.text());
    if access == Access::Write && INSTRUCTIONS.iter().any(|name| path.ends_with(name)) {
        return Vec::new();
    }
    let name = |part| match part {
        Component::Normal(name) => {
            name.to_str().filter(|name| is_plain(name) && !name.starts_with('.'))
        }
        _ => None,
    };
    let below = path.strip_prefix(root).ok();
    let names: Option<Vec<_>> = below.and_then(|below| below.components().map(name).collect());
    let names = names.unwrap_or_default();
    let pattern = |depth: usize| {
        let start = names[..depth].join("/");
        let is_folder = depth < names.len() || path.is_dir();
        if is_folder { format!("{start}/**") } else { format!("./{start}") }
    };
    (1..=names.len()).map(|depth| Scope::Path(pattern(depth), access)).collect()
}
