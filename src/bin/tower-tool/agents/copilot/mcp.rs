//! Copilot CLI calls an MCP tool `SERVER-TOOL`, and both parts may hold a `-` themselves.

use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;
use std::{iter, thread};

use anyhow::ensure;
use tower_tool_text::json::field;

use super::Copilot;
use crate::agents::event::McpTool;
use crate::agents::session::string;
use crate::agents::transcript::find_recent;
use crate::agents::{Rows, Settings, servers};

const BUILT_IN: [&str; 2] = ["github-mcp-server", "githubiq"];

const PROJECT_FILES: [&str; 2] = [".mcp.json", ".github/mcp.json"];

/// It cuts a name to this length, and ends it with a number if two are then the same.
const LONGEST_NAME: usize = 64;

/// It saves a call's row while the hook starts, and may only then create the transcript.
const POLL: Duration = Duration::from_millis(20);
const POLLS: usize = 250;

/// The server and the tool of a `name` that may have been cut. Before a call it is an error if the
/// session's transcript does not tell, since a deny rule could miss the name.
pub fn uncut(
    name: &str,
    transcript: Option<&Path>,
    is_before: bool,
) -> anyhow::Result<Option<McpTool>> {
    if name.len() != LONGEST_NAME {
        return Ok(None);
    }
    let read = |row: &str| {
        let call = field(row, "data")?;
        let (server_name, tool_name) =
            (string(call, "mcpServerName")?, string(call, "mcpToolName")?);
        (string(call, "toolName")? == name).then_some(McpTool { server_name, tool_name })
    };
    let found = transcript.and_then(|file| {
        let polls = if is_before && file.parent()?.is_dir() { POLLS } else { 0 };
        let pauses = iter::once(Duration::ZERO).chain(iter::repeat_n(POLL, polls));
        let recent = pauses.map(thread::sleep).find_map(|()| find_recent(file, name, read));
        // Large inputs and results may have come since.
        let rows = || Rows::open(file, 0).filter(|row| row.contains(name));
        recent.or_else(|| rows().filter_map(|row| read(&row)).last())
    });
    ensure!(
        found.is_some() || !is_before,
        "the tool's name may be cut, and no transcript in Copilot's folder has the whole. The user \
         can give its server a shorter name"
    );
    Ok(found)
}

/// The servers and tools that `name` may mean, the likeliest first. Its own tools have no `-`.
pub fn readings(name: &str, folder: &Path) -> Vec<McpTool> {
    if !name.contains('-') {
        return Vec::new();
    }
    let mut users = Vec::from(BUILT_IN.map(String::from));
    if let Some(home) = Copilot.home() {
        users.extend(servers::named_in(&home.join("mcp-config.json")));
    }
    let files = folder.ancestors().flat_map(|folder| PROJECT_FILES.map(|file| folder.join(file)));
    let projects = files.flat_map(|file| servers::named_in(&file));

    let reading = |server: String| {
        let tool = name.strip_prefix(&as_written(&server))?.strip_prefix('-')?;
        Some(McpTool { server_name: server, tool_name: tool.into() })
    };
    let mut known: Vec<_> = users.into_iter().filter_map(reading).collect();
    let is_users = !known.is_empty();
    known.extend(projects.filter_map(reading));
    known.sort_by_key(|known| Reverse(known.server_name.len()));
    if is_users {
        return known;
    }
    // The server may be a plugin's or a flag's, and a project must not hide it behind a shorter name.
    let longest = known.first().map_or(0, |known| known.server_name.len());
    let cuts = name.rmatch_indices('-').map(|(at, _)| at).filter(|&at| at > longest).take(8);
    known.extend(cuts.filter_map(|at| reading(name[..at].into())));
    known
}

fn as_written(server: &str) -> String {
    server.replace(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_', "-")
}
