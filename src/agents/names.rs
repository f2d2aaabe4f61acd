//! One name for each kind of tool that the agents have, and one shape for its paths.

use serde_json::{Map, Value};

use super::Agent;

/// The tools that do the same job in every agent.
pub(super) struct Family {
    /// The name in rules and records.
    pub(super) name: &'static str,
    /// Further names that a rule may use for the whole family.
    pub(super) synonyms: &'static [&'static str],
    pub(super) read_only: bool,
    /// What the agents call them. No two agents use one name for different jobs.
    members: &'static [&'static str],
}

const FAMILIES: &[Family] = &[
    Family {
        name: "bash",
        synonyms: &["Bash"],
        read_only: false,
        members: &["Bash", "Monitor", "run_shell_command"],
    },
    Family {
        name: "read",
        synonyms: &["Read", "read_file"],
        read_only: true,
        members: &["Read", "view_image", "read_file", "read_many_files"],
    },
    Family {
        name: "edit",
        synonyms: &["Edit", "write", "edit_file", "write_file"],
        read_only: false,
        members: &[
            "Edit",
            "Write",
            "MultiEdit",
            "NotebookEdit",
            "apply_patch",
            "replace",
            "write_file",
        ],
    },
    Family {
        name: "search",
        synonyms: &[],
        read_only: true,
        // Gemini CLI still runs `grep_search` under its former name, and tells the hook that name.
        members: &[
            "Grep",
            "Glob",
            "LS",
            "grep_search",
            "search_file_content",
            "glob",
            "list_directory",
        ],
    },
    Family {
        name: "web_fetch",
        synonyms: &["WebFetch"],
        read_only: false,
        members: &["WebFetch", "web_fetch"],
    },
    Family {
        name: "web_search",
        synonyms: &["WebSearch"],
        read_only: false,
        members: &["WebSearch", "google_web_search"],
    },
];

/// Arguments whose names would mislead the rules: the tool, its name for one, and ours.
const RENAMED: &[(&str, &str, &str)] = &[
    ("apply_patch", "command", "patch"),
    ("read_many_files", "include", "paths"),
    ("Grep", "glob", "files"),
    ("grep_search", "include_pattern", "files"),
    ("search_file_content", "include_pattern", "files"),
    ("run_shell_command", "dir_path", "cwd"),
];

pub(super) fn family(tool: &str) -> Option<&'static Family> {
    FAMILIES.iter().find(|family| family.members.contains(&tool))
}

/// What the agents call the tools that rules know as `name`.
pub(super) fn members(name: &str) -> Option<&'static [&'static str]> {
    FAMILIES.iter().find(|family| family.name == name).map(|family| family.members)
}

/// The name that a script for Claude Code expects, where Claude Code's tool takes the same input.
pub(super) fn in_claude(tool: &str) -> &str {
    match tool {
        "run_shell_command" => "Bash",
        "read_file" => "Read",
        "write_file" => "Write",
        "replace" => "Edit",
        other => other,
    }
}

/// Gives the arguments of `tool` the names that the rules look for.
pub(super) fn to_our_arguments(tool: &str, input: &mut Map<String, Value>) {
    for (_, theirs, ours) in RENAMED.iter().filter(|(name, ..)| *name == tool) {
        rename(input, theirs, ours);
    }
    // Claude Code takes each word of this filter for a pattern of its own.
    if let ("Grep", Some(files)) = (tool, input.get_mut("files"))
        && let Some(text) = files.as_str().filter(|text| text.contains(char::is_whitespace))
    {
        *files = text.split_whitespace().collect();
    }
}

/// Undoes [`to_our_arguments`].
pub(super) fn to_their_arguments(tool: &str, input: &mut Map<String, Value>) {
    for (_, theirs, ours) in RENAMED.iter().filter(|(name, ..)| *name == tool) {
        rename(input, ours, theirs);
    }
    if let ("Grep", Some(glob)) = (tool, input.get_mut("glob"))
        && let Some(patterns) = glob.as_array()
    {
        *glob = Vec::from_iter(patterns.iter().filter_map(Value::as_str)).join(" ").into();
    }
}

/// The name that an argument of `tool` had before [`to_our_arguments`].
pub(super) fn their_argument<'a>(tool: &str, argument: &'a str) -> &'a str {
    let renamed = RENAMED.iter().find(|(name, _, ours)| *name == tool && *ours == argument);
    renamed.map_or(argument, |(_, theirs, _)| theirs)
}

fn rename(input: &mut Map<String, Value>, from: &str, to: &str) {
    if let Some(value) = input.remove(from) {
        input.insert(to.into(), value);
    }
}

/// The server and the tool in `mcp__server__tool`. Either may itself hold `__`, so without the
/// server's name every place to cut is a reading, and the first is the likeliest.
pub(super) fn split_mcp<'a>(name: &'a str, server: Option<&'a str>) -> Vec<(&'a str, &'a str)> {
    let Some(rest) = name.strip_prefix("mcp__") else { return Vec::new() };
    let cuts = rest.match_indices("__").take(8).map(|(at, _)| (&rest[..at], &rest[at + 2..]));
    let mut readings: Vec<_> = cuts.collect();
    if let Some(server) = server
        && let Some(&(written, tool)) =
            readings.iter().find(|(written, _)| written.len() == server.len()).or(readings.first())
    {
        // Claude Code writes the server `plugin:db` as `plugin_db`, in its permissions too.
        readings = vec![(server, tool), (written, tool)];
    }
    readings
}

/// The names that the agent may have written as `name`. Codex turns each `-` into `_`.
pub(super) fn spellings(agent: Agent, name: &str) -> Vec<String> {
    const MOST_UNDERSCORES: usize = 6;
    if agent != Agent::Codex {
        return vec![name.into()];
    }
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
