//! A home folder in which the real hook runs under `[team]`.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::team::ship::matches;

const HOOK: &str = "hook --agent claude --config team.toml";

pub struct Laptop {
    home: TempDir,
    pub url: String,
    pub token: String,
}

impl Laptop {
    pub fn new(url: &str, token: &str) -> Self {
        let laptop =
            Self { home: tempfile::tempdir().unwrap(), url: url.into(), token: token.into() };
        laptop.configure("");
        laptop
    }

    /// Writes `team.toml`, which ends with `tables`.
    pub fn configure(&self, tables: &str) {
        let file = format!("permission.default = 'allow'\nteam.url = '{}'\n{tables}", self.url);
        fs::write(self.path("team.toml"), file).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn journal(&self) -> PathBuf {
        self.path(".local/state/tower-tool/journal.jsonl")
    }

    pub fn outboxes(&self) -> PathBuf {
        self.journal().with_file_name("outboxes")
    }

    /// In that of the present token. It is there after the first call.
    pub fn outbox(&self, name: &str) -> PathBuf {
        let digest = |text: &str| {
            let digest = <sha2::Sha256 as sha2::Digest>::digest(text);
            String::from_iter(digest[..16].iter().map(|byte| format!("{byte:02x}")))
        };
        let token = if self.token.is_empty() { String::new() } else { digest(&self.token) };
        self.outboxes().join(digest(&self.url)).with_extension(token).join(name)
    }

    pub fn outbox_text(&self) -> String {
        let rotated = (1..50).rev().map(|number| format!("outbox.jsonl.{number}"));
        let names = rotated.chain(["outbox.jsonl".into()]);
        names.filter_map(|name| fs::read_to_string(self.outbox(&name)).ok()).collect()
    }

    pub fn in_home(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().env("HOME", self.home.path());
        command.env("USER", "local").env("TOWER_TOOL_TEAM_TOKEN", &self.token);
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = self.in_home(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(args.split(' '));
        command
    }

    /// Ends once the command's pipes are closed.
    pub fn feed(&self, mut command: Command, event: &Value) -> Output {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    pub fn event(&self, name: &str, number: u32) -> Value {
        json!({
            "hook_event_name": name,
            "session_id": "session-1",
            "cwd": self.home.path(),
            "tool_name": "Bash",
            "tool_use_id": format!("call-{number}"),
            "tool_input": { "command": format!("echo case-{number}") },
            "tool_response": { "stdout": "done" },
        })
    }

    pub fn hook(&self, args: &str, event: &Value) {
        let output = self.feed(self.command(args), event);
        assert!(output.status.success(), "{output:?}");
    }

    /// Both events of each call.
    pub fn call_with(&self, args: &str, numbers: Range<u32>) {
        for number in numbers {
            self.hook(args, &self.event("PreToolUse", number));
            self.hook(args, &self.event("PostToolUse", number));
        }
    }

    pub fn call(&self, numbers: Range<u32>) {
        self.call_with(HOOK, numbers);
    }

    /// A call whose input has so many bytes more, twice: as it is asked for and as it starts.
    pub fn call_padded(&self, number: u32, bytes: usize) {
        self.configure("redact.detail = 'whole'");
        let mut event = self.event("PreToolUse", number);
        event["tool_input"]["description"] = "some words. ".repeat(bytes / 12).into();
        self.hook(HOOK, &event);
    }

    pub fn try_upload(&self, retry_for: u32) -> Output {
        self.command(&format!("upload --config team.toml --retry-for {retry_for}"))
            .output()
            .unwrap()
    }

    pub fn upload(&self) {
        let output = self.try_upload(60);
        assert!(output.status.success(), "{output:?}");
    }

    /// No sender starts while the file is open. Call it before the first call.
    pub fn hold_senders(&self) -> File {
        fs::create_dir_all(self.outbox("")).unwrap();
        let lock = File::create(self.outbox("sender.lock")).unwrap();
        lock.lock().unwrap();
        lock
    }

    pub fn has_sender(&self) -> bool {
        File::open(self.outbox("sender.lock")).is_ok_and(|lock| lock.try_lock().is_err())
    }

    /// The link of the default journal's last line.
    pub fn head(&self) -> String {
        let journal = fs::read_to_string(self.journal()).unwrap();
        matches(r#""chain":"([^"]+)"\}\n$"#, &journal).remove(0)
    }
}

/// A sender ends when its folder is gone.
impl Drop for Laptop {
    fn drop(&mut self) {
        let Ok(outboxes) = self.outboxes().read_dir() else { return };
        let lock = |outbox: fs::DirEntry| File::open(outbox.path().join("sender.lock"));
        let locks = Vec::from_iter(outboxes.flatten().flat_map(lock));
        fs::rename(self.outboxes(), self.path("ended")).unwrap();
        locks.iter().for_each(|lock| lock.lock().unwrap());
    }
}
