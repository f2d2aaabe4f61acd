//! The `[[hooks]]` sections, and the file's layers for a host that is itself an agent's hook.

use std::cmp::Reverse;
use std::path::Path;

use serde::Deserialize;

use super::Config;
use super::files::Files;
use super::format::{Time, Tools};
use super::source::{Source, Spanned};
use crate::agents::{Script, ScriptLayer};
use crate::layer::{BoxLayer, PermissionLayer, RouteLayer};
use crate::policy::rules::Aliases;
use crate::{Patterns, ToolCall};

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[[hooks]]` section")]
pub(super) struct Section {
    /// When the script runs.
    event: Event,
    /// The command, which /bin/sh runs in the root.
    command: String,
    /// The tools that it runs for, with `*` and `?` as wildcards. All by default.
    pub(super) tool: Option<Spanned<Tools>>,
    /// How long it may take before it is killed and counts as failed. "30s" by default.
    timeout: Option<Time>,
    /// Lets the call go on if the script fails.
    #[serde(default)]
    advisory: bool,
    /// What events and messages call the script. By default that is its command.
    name: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum Event {
    /// Before the call, which the script may refuse or rewrite.
    PreToolUse,
    /// After the call, with its result.
    PostToolUse,
}

/// The words that may stand before a script, as in `uv run` and `npx tsx`.
const RUNNERS: &str =
    "bash bun deno env exec node npx pnpm poetry python python3 ruby run sh tsx uv";

/// The files that the commands name as a program or as its script.
pub(super) fn script_files(files: &Files, root: &Path) -> Vec<std::path::PathBuf> {
    let named = in_order(files).into_iter().flat_map(|(section, source)| {
        let words = Vec::from_iter(shlex::Shlex::new(&section.get_ref().command));
        let leads = |word: &&String| {
            let name = word.rsplit('/').next().unwrap_or_default();
            word.starts_with('-') || word.contains('=') || RUNNERS.split(' ').any(|one| one == name)
        };
        let script_at = words.iter().take_while(leads).count().max(1);
        words.into_iter().take(script_at + 1).map(move |word| {
            let mut from_root = ["$CLAUDE_PROJECT_DIR/", "${CLAUDE_PROJECT_DIR}/"].into_iter();
            let word = from_root.find_map(|start| word.strip_prefix(start)).unwrap_or(&word);
            super::files::from_folder(source.root_or(root), word.as_ref())
        })
    });
    named.filter(|path| path.is_file()).collect()
}

/// The sections of all files. A lower level's come first, so that a higher level's scripts see
/// whatever those rewrite.
pub(super) fn in_order(files: &Files) -> Vec<(&Spanned<Section>, &Source)> {
    let mut sections: Vec<_> = files.each(|file| &file.hooks).collect();
    sections.sort_by_key(|(_, source)| Reverse(source.level));
    sections
}

#[derive(Clone, Debug, Default)]
pub(super) struct Scripts {
    before: Vec<Script>,
    after: Vec<Script>,
}

impl Scripts {
    /// Adds the script of `section`, or says what is wrong with it.
    pub(super) fn add(&mut self, section: &Section, root: &Path) -> Result<(), &'static str> {
        if section.command.trim().is_empty() {
            return Err("the `command` of a hook is empty, so it would check nothing");
        }
        let tools = section.tool.as_ref().map(|tools| tools.get_ref().0.clone());
        if tools
            .iter()
            .flat_map(|tools| tools.texts())
            .any(|tool| tool.contains('|') || tool.contains(".*"))
        {
            return Err(
                r#"`tool` is no regular expression; write a list, as in ["Edit", "mcp__*"]"#,
            );
        }
        let (list, mut script) = match section.event {
            Event::PreToolUse => (&mut self.before, Script::pre_tool_use(&section.command)),
            Event::PostToolUse => (&mut self.after, Script::post_tool_use(&section.command)),
        };
        // The host may change its working folder after it has loaded the file.
        script = script.folder(std::path::absolute(root).as_deref().unwrap_or(root));
        if let Some(tools) = tools {
            script = script.tools(tools);
        }
        if let Some(name) = &section.name {
            script = script.name(name);
        }
        if let Some(time) = &section.timeout {
            script = script.timeout(time.0);
        }
        list.push(if section.advisory { script.advisory() } else { script });
        Ok(())
    }

    /// `None` without scripts, so that a call pays nothing for them.
    pub(super) fn layer(&self, permission: &PermissionLayer) -> Option<BoxLayer> {
        let scripts: Vec<_> = self.before.iter().chain(&self.after).cloned().collect();
        (!scripts.is_empty())
            .then(|| BoxLayer::new(ScriptLayer::new(scripts).ask_through(permission.clone())))
    }
}

impl Config {
    /// The configuration for one call of a coding agent, in a host that is that agent's hook.
    ///
    /// - `[truncate]` is left out, since a hook cannot put a shorter result in place of the tool's.
    /// - A section of `[[limits]]`, `[[routes]]` or `[repeat]` that names the tool by one of the
    ///   call's [`Aliases`] applies to it, as a rule does.
    /// - If the call is a step of another, `parent_tool` has the names of that one's tool. The
    ///   `[[limits]]` that have counted it are left out.
    #[must_use]
    pub fn for_hook(mut self, call: &ToolCall, parent_tool: Option<&[&str]>) -> Self {
        self.layers.truncate = None;
        if let Some(names) = parent_tool {
            let misses = |tools: &Patterns| !names.iter().any(|name| tools.matches(name));
            self.layers.limits.retain(|limit| limit.tools.as_ref().is_some_and(misses));
        }
        // The layers do not read aliases themselves, because the proxy gives a resource the aliases
        // of the tools that read files, and a route for such a tool must not catch a resource.
        let Some(aliases) = call.extension::<Aliases>() else { return self };
        let names_it = |tools: &Patterns| aliases.tools().any(|alias| tools.matches(alias));
        let layers = &mut self.layers;
        for limit in &mut layers.limits {
            limit.tools.take_if(|tools| names_it(tools));
        }
        if let Some(stand_in) = layers.stand_in(call) {
            let route = RouteLayer::new().always(call.name(), stand_in);
            layers.above_permission.push(BoxLayer::new(route));
        }
        if self.repeat_except.as_ref().is_some_and(names_it) {
            layers.repeat = layers.repeat.take().map(|layer| layer.except(call.name()));
        }
        self
    }
}
