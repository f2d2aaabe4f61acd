//! Environment variables, as the user has set them.
//!
//! Gemini CLI takes the variables that look like secrets from a hook's environment, and in GitHub
//! Actions nearly all. Those are the very ones that a policy names, so a hook reads them from the
//! agent's process. They are not passed on to any script.

use std::collections::HashMap;
use std::ffi::OsString;
use std::process::{self, Command};
use std::sync::LazyLock;
use std::{env, fs, iter};

/// Gemini CLI sets this for its hooks, and does not have it itself.
const HOOK_MARK: &str = "GEMINI_SESSION_ID";

/// How many shells and wrappers may stand between the agent and its hook.
const MAX_ANCESTORS: usize = 8;

type Variables = HashMap<String, String>;

static OF_AGENT: LazyLock<Variables> = LazyLock::new(|| of_agent().unwrap_or_default());

pub(crate) fn get(name: &str) -> Option<OsString> {
    env::var_os(name).or_else(|| OF_AGENT.get(name).map(Into::into))
}

/// `None` also if the value is not Unicode.
#[cfg(any(feature = "config", feature = "store"))]
pub(crate) fn text(name: &str) -> Option<String> {
    get(name)?.into_string().ok()
}

/// Each name with its value, where both are Unicode.
#[cfg(feature = "config")]
pub(crate) fn all() -> impl Iterator<Item = (String, String)> {
    let own = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    own.chain(OF_AGENT.clone())
}

fn of_agent() -> Option<Variables> {
    let session = env::var(HOOK_MARK).ok().filter(|_| cfg!(unix))?;
    let line = iter::successors(Process::of(process::id()), |child| Process::of(child.parent));
    let mut variables = line.take(MAX_ANCESTORS + 1).map(|process| process.variables);
    variables.find(|variables| variables.get(HOOK_MARK) != Some(&session))
}

struct Process {
    parent: u32,
    variables: Variables,
}

impl Process {
    fn of(id: u32) -> Option<Self> {
        if cfg!(target_os = "linux") {
            let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            let entries = fs::read(format!("/proc/{id}/environ")).ok()?;
            let variables = pairs(String::from_utf8_lossy(&entries).split('\0'));
            return Some(Self { parent: parent.trim().parse().ok()?, variables });
        }
        let mut ps = Command::new("/bin/ps");
        let row = ps.args(["eww", "-o", "ppid=", "-o", "command=", "-p", &id.to_string()]);
        let row = row.output().ok()?.stdout;
        // It parts the variables by spaces, so a value with one is known up to there.
        let row = String::from_utf8_lossy(&row);
        let mut words = row.split_whitespace();
        Some(Self { parent: words.next()?.parse().ok()?, variables: pairs(words) })
    }
}

fn pairs<'a>(entries: impl Iterator<Item = &'a str>) -> Variables {
    let pairs = entries.filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}
