//! This program as Claude Code's shell prefix.
//!
//! Claude Code starts its prefix with one argument, a line for a shell. It does so for the model's
//! commands, and also for hooks, the status line and MCP servers. The prefix can have no arguments
//! of its own, since Claude Code takes all of it for a program's name when it starts a server.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::Context;
use regex::{Captures, Regex};

use super::hooks::HookFlags;
use super::{AgentNeeds, Job, PolicyFlags, project};
use crate::agents::Claude;
use crate::flags::PrincipalFlags;
use crate::settings::PROGRAM;
use crate::settings::prefix::{self, INNER_PREFIX, PREFIX, is_this_program, users_prefix};

/// Claude Code ends the line of each of the model's commands with this and a file's name, to learn
/// where a `cd` has led.
const COMMAND_END: &str = " pwd -P >| ";

/// Set for a hook that this program starts. The model's commands then run under it too.
pub const IS_IN_USE: &str = "TOWER_TOOL_IS_SHELL_PREFIX";

/// The line to run, if Claude Code has started this process as its prefix.
pub fn line<C: clap::Subcommand>() -> Option<String> {
    env::var(PREFIX).ok().filter(|prefix| is_this_program(prefix))?;
    let [line] = <[OsString; 1]>::try_from(env::args_os().skip(1).collect::<Vec<_>>()).ok()?;
    let line = line.into_string().ok()?;
    let is_ours = line.starts_with('-') || line == "help" || C::has_subcommand(&line);
    (!is_ours).then_some(line)
}

pub fn run(line: &str) -> anyhow::Result<ExitCode> {
    let is_models = line.contains(COMMAND_END);
    // A repository can choose the other prefix, which could drop the answer of a hook above it.
    let is_installed_hook = !is_models
        && ["machine", "user"]
            .iter()
            .any(|level| line.contains(&format!("claude --level {level}")));
    let inner = if is_installed_hook { None } else { inner_prefix() };
    let command = |program: &OsStr, args: &[&str]| {
        let mut command = Command::new(program);
        // What runs sees the prefix that it would have seen without us. So a model that types
        // `tower-tool 'LINE'` gets an error, and no shell that the rules do not know.
        match &inner {
            Some(prefix) => command.env(PREFIX, prefix),
            None => command.env_remove(PREFIX),
        };
        command.args(args).envs((!is_models).then_some((IS_IN_USE, "1")));
        command
    };
    let own_line = line;
    let line = if is_models { line.into() } else { with_our_path(line) };
    let line = match &inner {
        Some(prefix) => behind(prefix, &line),
        None => line.into_owned(),
    };
    if is_models {
        let root = project::find(&agent_process());
        let hooks = HookFlags::of_session().context("the command was not run")?;
        let mut users = Vec::from_iter(hooks.iter().map(|hook| &hook.principal));
        users.dedup();
        let users = users.into_iter().map(PrincipalFlags::or_login).collect();
        let agent = AgentNeeds { users, ..needs_of(own_line, &root) };
        let policies = PolicyFlags::of_hooks(&root, &hooks);
        // The model reads this output, and the hook has told the user.
        let command = command(&shell(), &["-c", &line]);
        return super::redacted(Job { command, agent, tell: |_| {} }, &policies);
    }
    // If this fails the hook must still run, and a command has other ways to find the project.
    let _ = project::remember();
    // A server must take this process's place, to get its signals and each of its variables.
    // What cannot be started so is the shell's own word, or is for the shell to report.
    if let Some([program, args @ ..]) = plain_words(&line).as_deref() {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        let _ = command(program.as_ref(), &args).exec();
    }
    Err(command("/bin/sh".as_ref(), &["-c", &line]).exec()).context("cannot start /bin/sh")
}

/// The model's words lie between the two parts that this reads, so they can choose neither file.
fn needs_of(line: &str, project: &Path) -> AgentNeeds {
    let first_word = |text: &str| shlex::Shlex::new(text).next().map(PathBuf::from);
    let settings = [Claude::SETTINGS, Claude::LOCAL_SETTINGS].map(|file| project.join(file));
    let own = env::var(PREFIX).unwrap_or_default();
    // An active virtual environment puts a folder of the project first.
    let places = prefix::places(&own).into_iter();
    AgentNeeds {
        snapshot: line.strip_prefix("source ").and_then(first_word),
        folder_file: line.rsplit_once(COMMAND_END).and_then(|(_, file)| first_word(file)),
        guarded: settings.into_iter().chain(places).collect(),
        variables: &[PREFIX, "CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH"],
        session: project::session(),
        users: Vec::new(),
        loophole: prefix::loophole(&own)
            .map(|found| format!("{} The user can {}", found.problem, found.mend)),
        is_confined: env::var_os("SANDBOX_RUNTIME").is_some(),
    }
}

/// A prefix with a path vouches for no other name, so our hook and our proxy get that path too.
/// Shared settings name them without one, and a command may have put another program on the `PATH`.
fn with_our_path(line: &str) -> Cow<'_, str> {
    let own = env::var(PREFIX).ok().filter(|prefix| Path::new(prefix).is_absolute());
    let Some(Ok(own)) = own.as_deref().map(shlex::try_quote) else { return line.into() };
    let started = format!(r"((?:^|[(;&|]|\bexec )\s*)'?{PROGRAM}'?( +'?(?:hook|proxy)\b)");
    let replace = |found: &Captures<'_>| format!("{}{own}{}", &found[1], &found[2]);
    Regex::new(&started).expect("it is valid").replace_all(line, replace)
}

/// The shell that the line is written for, which Claude Code names in `SHELL`.
fn shell() -> OsString {
    let is_supported = |shell: &OsString| {
        let name = Path::new(shell).file_name().unwrap_or_default().to_string_lossy();
        name.contains("bash") || name.contains("zsh")
    };
    env::var_os("SHELL").filter(is_supported).unwrap_or_else(|| "bash".into())
}

/// The words of a line that only names a program and its arguments.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let plain = Regex::new(r#"^([A-Za-z0-9_@%+=:,./ -]|'[^']*'|"'")*$"#).expect("it is valid");
    let words = shlex::split(line).filter(|_| plain.is_match(line))?;
    // The shell's own `echo` and `printf` differ from the programs of those names.
    (!matches!(words.first()?.as_str(), "echo" | "printf")).then_some(words)
}

/// The line as Claude Code hands it to `prefix`, which is a program up to its last ` -`.
fn behind(prefix: &str, line: &str) -> String {
    let (program, flags) = prefix.split_at(prefix.rfind(" -").unwrap_or(prefix.len()));
    let quote = |word: &str| format!("'{}'", word.replace('\'', r#"'"'"'"#));
    format!("{}{flags} {}", quote(program), quote(line))
}

/// The prefix that ours has displaced, from the places that Claude Code reads, in its order.
fn inner_prefix() -> Option<String> {
    let agents_own = || {
        let variables = fs::read(agent_process().join("environ")).ok()?;
        let mut variables = variables.split(|&byte| byte == 0).flat_map(str::from_utf8);
        variables.find_map(|pair| Some(pair.strip_prefix(PREFIX)?.strip_prefix('=')?.to_owned()))
    };
    let prefix = env::var(INNER_PREFIX).ok().or_else(users_prefix).or_else(agents_own);
    prefix.filter(|prefix| !prefix.is_empty() && !is_this_program(prefix))
}

/// Where Linux describes Claude Code's process. Its sandbox hides that.
fn agent_process() -> PathBuf {
    let id = env::var("CLAUDE_PID").ok().and_then(|id| id.parse().ok()).unwrap_or_else(parent_id);
    format!("/proc/{id}").into()
}
