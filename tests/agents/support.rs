//! A project folder, and events in the shapes that the real agents send.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const AGENTS: [&str; 3] = ["claude", "codex", "gemini"];
pub const ALLOW_ALL: &str = "[permission]\ndefault = \"allow\"\n";

pub fn secret() -> String {
    format!("ghp_{}", "k7Qz".repeat(9))
}

pub struct Project(TempDir);

/// What an agent makes of a hook's answer.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The agent's own prompts decide.
    Silent,
    Allow,
    Ask(String),
    Deny(String),
}

impl Project {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn new(policy: &str) -> Self {
        let project = Self::empty();
        project.write("tower-tool.toml", policy);
        project
    }

    /// A policy that allows by default, with `sections` after that.
    pub fn allowing(sections: &str) -> Self {
        Self::new(&format!("{ALLOW_ALL}{sections}"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A program that sees none of the variables or files of whoever runs the tests.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", self.path("home")).env("USER", "tester");
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(args);
        command
    }

    /// The output of a command that must succeed.
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {}", stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn hook_command(&self, agent: &str) -> Command {
        let mut command = self.command(&["hook", "--agent", agent, "--config"]);
        command.arg(self.path("tower-tool.toml")).arg("--journal").arg(self.path("journal.jsonl"));
        command
    }

    pub fn reply(&self, agent: &str, event: &Value) -> Value {
        reply(feed(&mut self.hook_command(agent), event.to_string()))
    }

    pub fn judge(&self, agent: &str, event: &Value) -> Verdict {
        Verdict::of(agent, &self.reply(agent, event))
    }

    /// The event before a call of the agent's `tool`.
    pub fn before(&self, agent: &str, tool: &str, input: Value) -> Value {
        let mut event = json!({
            "hook_event_name": if agent == "gemini" { "BeforeTool" } else { "PreToolUse" },
            "session_id": "session-1",
            "cwd": self.0.path(),
            "tool_name": tool,
            "tool_input": input,
        });
        if agent != "gemini" {
            event["tool_use_id"] = "call-1".into();
        }
        event
    }

    pub fn shell(&self, agent: &str, command: &str) -> Value {
        let tool = if agent == "gemini" { "run_shell_command" } else { "Bash" };
        self.before(agent, tool, json!({ "command": command }))
    }

    pub fn edit(&self, agent: &str, path: &str) -> Value {
        let patch = format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n");
        match agent {
            "claude" => self.before(agent, "Write", json!({ "file_path": path, "content": "x" })),
            "codex" => self.before(agent, "apply_patch", json!({ "command": patch })),
            _ => self.before(agent, "write_file", json!({ "file_path": path, "content": "x" })),
        }
    }

    pub fn journal(&self) -> Vec<Value> {
        self.read("journal.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.run(&["report", "journal.jsonl", "--json"])).unwrap()
    }
}

/// The event after the shell command of `before`, which printed `text`.
pub fn after(agent: &str, before: &Value, text: &str) -> Value {
    let mut event = before.clone();
    event["hook_event_name"] = if agent == "gemini" { "AfterTool" } else { "PostToolUse" }.into();
    event["tool_response"] = match agent {
        "claude" => json!({ "stdout": text, "stderr": "", "interrupted": false }),
        "codex" => text.into(),
        _ => json!({ "llmContent": text, "returnDisplay": text }),
    };
    event
}

pub fn feed(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A program that cannot be started reads nothing, and its status says so.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    child.wait_with_output().unwrap()
}

/// A denial has the status 2 too, but a fault has no JSON.
#[track_caller]
pub fn assert_answered(output: &Output) {
    let denies = output.status.code() == Some(2) && !output.stdout.is_empty();
    assert!(output.status.success() || (denies && !output.stderr.is_empty()), "{}", stderr(output));
}

pub fn reply(output: Output) -> Value {
    assert_answered(&output);
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in {text}");
}

impl Verdict {
    pub fn of(agent: &str, reply: &Value) -> Self {
        let specific = &reply["hookSpecificOutput"];
        let (decision, reason) = match agent {
            "gemini" => (&reply["decision"], &reply["reason"]),
            _ => (&specific["permissionDecision"], &specific["permissionDecisionReason"]),
        };
        let reason = || reason.as_str().unwrap().to_owned();
        match decision.as_str() {
            None => Self::Silent,
            Some("allow") => Self::Allow,
            Some("ask") => Self::Ask(reason()),
            Some("deny") => Self::Deny(reason()),
            Some(other) => panic!("no agent knows {other}"),
        }
    }

    /// The reason of what must be a denial.
    #[track_caller]
    pub fn denial(self) -> String {
        let Self::Deny(reason) = self else { panic!("not denied: {self:?}") };
        reason
    }
}

/// The account that runs the tests, whatever `$USER` says.
#[cfg(unix)]
pub fn real_login() -> String {
    let login = std::process::Command::new("id").arg("-un").output().unwrap().stdout;
    String::from_utf8(login).unwrap().trim().into()
}
