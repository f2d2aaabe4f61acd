//! OpenAI's Codex. It cannot ask its user for a hook, and would run the call instead.

use std::env;
use std::path::Path;

use anyhow::Context;
use serde_json::value::RawValue;
use tower_tool::ToolResult;

use super::names::{BASH, BuiltIn, EDIT, READ};
use super::reply::labelled_text;
use super::{Clearance, HookEvent, Protocol, Reply, Settings};

const TOOLS: &[BuiltIn] = &[
    BASH.tool("Bash"),
    READ.tool("view_image"),
    EDIT.tool("apply_patch").renaming("command", "patch"),
];

#[derive(Debug)]
pub struct Codex;

impl Protocol for Codex {
    fn command(&self) -> &'static str {
        "codex"
    }

    fn product(&self) -> &'static str {
        "Codex"
    }

    fn tool_events(&self) -> &'static [&'static str] {
        &["PreToolUse", "PostToolUse"]
    }

    fn tools(&self) -> &'static [BuiltIn] {
        TOOLS
    }

    fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings {
            file: ".codex/hooks.json",
            root: root()?,
            next_step: "Codex skips it until you trust the project, and the hook with /hooks.",
        })
    }

    /// Codex turns each `-` into `_`.
    fn spellings(&self, name: &str) -> Vec<String> {
        const MOST_UNDERSCORES: usize = 6;
        if name.matches('_').count() > MOST_UNDERSCORES {
            return vec![name.into(), name.replace('_', "-")];
        }
        let mut words = name.split('_');
        let first = vec![words.next().unwrap_or_default().to_owned()];
        words.fold(first, |starts, word| {
            let both = |start: String| [format!("{start}_{word}"), format!("{start}-{word}")];
            starts.into_iter().flat_map(both).collect()
        })
    }

    /// Codex has `allow` only as the mark of a rewrite, and keeps its own approvals.
    fn proceed(&self, mut reply: Reply, _: Clearance, rewritten: Option<Box<RawValue>>) -> Reply {
        if rewritten.is_none() {
            return reply;
        }
        reply.specific.updated_input = rewritten;
        reply.with_permission("allow", None)
    }

    fn replace_result(&self, event: &HookEvent, _: &ToolResult, result: &ToolResult) -> Reply {
        // Its event does not say how a command ended.
        let text = labelled_text("The call ran.", result);
        self.withhold(&event.name, &event.tool, None, text)
    }

    fn withhold(&self, event: &str, _: &str, _: Option<&str>, message: String) -> Reply {
        Reply::to(event).with_decision("block", Some(message))
    }
}

/// Codex may be started in any folder of a repository, and has no variable for the project.
fn root() -> anyhow::Result<String> {
    if Path::new(".git").exists() {
        return Ok(r#""$(git rev-parse --show-toplevel)""#.into());
    }
    let folder = env::current_dir()?;
    let text = folder.to_str().with_context(|| format!("the path {folder:?} is not UTF-8"))?;
    Ok(shlex::try_quote(text)?.into())
}
