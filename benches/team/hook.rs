//! The real hook under the starter file, with and without `[team]`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tempfile::TempDir;

/// Each of these calls finds no sender's lock, and starts one.
const COLD_ROUNDS: usize = 20;

/// Its senders end when it is deleted.
pub struct Home {
    folder: TempDir,
    token: String,
}

impl Home {
    pub fn new(url: &str, token: String) -> anyhow::Result<Self> {
        let home = Self { folder: tempfile::tempdir()?, token };
        home.run("init", "")?;
        let starter = fs::read_to_string(home.folder.path().join("tower-tool.toml"))?;
        fs::write(home.folder.path().join("alone.toml"), &starter)?;
        fs::write(
            home.folder.path().join("team.toml"),
            format!("{starter}\n[team]\nurl = '{url}'"),
        )?;
        Ok(home)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = crate::program();
        command.args(args.split(' ')).current_dir(&self.folder).env_clear();
        command.env("HOME", self.folder.path()).env("USER", "ann");
        command.env("TOWER_TOOL_TEAM_TOKEN", &self.token);
        command
    }

    /// The time until its pipes are closed.
    fn run(&self, args: &str, input: &str) -> anyhow::Result<Duration> {
        let mut command = self.command(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let began = Instant::now();
        let mut child = command.spawn()?;
        child.stdin.take().context("no pipe")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        let time = began.elapsed();
        ensure!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(time)
    }

    fn hook(&self, file: &str, event: &str, round: usize) -> anyhow::Result<Duration> {
        let event = json!({
            "hook_event_name": event,
            "session_id": "SESSION",
            "cwd": self.folder.path(),
            "tool_name": "Bash",
            "tool_use_id": format!("CALL-{round}"),
            "tool_input": { "command": format!("cargo test CASE-{round} && git status --short") },
            "tool_response": { "stdout": "a line of a result\n".repeat(50) },
        });
        let args = format!("hook --agent claude --config {file}.toml --journal {file}.jsonl");
        self.run(&args, &event.to_string())
    }

    fn in_outbox(&self, name: &str) -> anyhow::Result<PathBuf> {
        let mut outboxes =
            self.folder.path().join(".local/state/tower-tool/outboxes").read_dir()?;
        Ok(outboxes.next().context("there is no outbox")??.path().join(name))
    }

    /// Those of the first call, whose number is 0.
    pub fn lines_of_one_call(&self) -> anyhow::Result<String> {
        for event in ["PreToolUse", "PostToolUse"] {
            self.hook("team", event, 0)?;
        }
        Ok(fs::read_to_string(self.in_outbox("outbox.jsonl")?)?)
    }

    /// The cases take turns, while the sender works.
    pub fn compare(&self, rounds: usize) -> anyhow::Result<()> {
        let (mut before, mut after, mut cold) = (Vec::new(), Vec::new(), Vec::new());
        let pair = |event, round| {
            anyhow::Ok([self.hook("alone", event, round)?, self.hook("team", event, round)?])
        };
        for round in 1..=rounds {
            before.push(pair("PreToolUse", round)?);
            after.push(pair("PostToolUse", round)?);
        }
        for round in 1..=COLD_ROUNDS {
            fs::remove_file(self.in_outbox("sender.lock")?)?;
            cold.push(pair("PreToolUse", rounds + round)?);
            // So that the sender's start does not slow the next case down.
            std::thread::sleep(Duration::from_millis(100));
        }
        self.run("upload --config team.toml", "")?;

        println!("the hook, median ms     alone   with [team]   added");
        for (name, times) in
            [("before a call", before), ("after it", after), ("starting a sender", cold)]
        {
            let [alone, with] = [0, 1].map(|case| {
                let mut times = Vec::from_iter(times.iter().map(|pair| pair[case]));
                times.sort();
                times[times.len() / 2].as_secs_f64() * 1e3
            });
            println!("{name:<20} {alone:>8.2} {with:>13.2} {:>6.1}%", 100.0 * (with / alone - 1.0));
        }
        Ok(())
    }
}
