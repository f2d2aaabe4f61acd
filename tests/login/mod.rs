//! `tower-tool login` against a mock. tests/interop has the official SDK's server.

#![cfg(all(unix, feature = "cli"))]

mod authorizing;
mod keeping;
mod mock;
mod using;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use self::mock::{Mock, token};

/// A user with a home of their own, and a server.
struct Rig {
    home: TempDir,
    mock: Mock,
}

impl Rig {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("policy.toml"), "permission.default = 'allow'").unwrap();
        Self { home, mock: Mock::start() }
    }

    fn logged_in() -> Self {
        let rig = Self::new();
        rig.log_in(&[]).unwrap();
        rig
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(args).current_dir(&self.home).env_clear().env("PATH", "/usr/bin:/bin");
        command
            .env("HOME", self.home.path())
            .env("XDG_STATE_HOME", self.home.path().join("elsewhere"));
        command.env("THE_SECRET", "plain words+more");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// All that it prints, as `Err` if it fails.
    fn run(&self, args: &[&str]) -> Result<String, String> {
        let output = self.command(args).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    fn begin_login(&self, flags: &[&str]) -> Login {
        Login::start(
            self.command(&[&["login", "--no-browser", "--url", &self.mock.url], flags].concat()),
        )
    }

    fn log_in(&self, flags: &[&str]) -> Result<String, String> {
        let login = self.begin_login(flags);
        if let Some(page) = &login.page {
            assert_eq!(self.get(&self.consent(page)).status(), 200);
        }
        login.end()
    }

    /// The address to which the browser is sent from `page`.
    fn consent(&self, page: &str) -> String {
        self.get(page).headers()["location"].to_str().unwrap().into()
    }

    fn get(&self, url: &str) -> reqwest::Response {
        let client =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        self.mock.threads.block_on(async { client.build()?.get(url).send().await }).unwrap()
    }

    fn folder(&self) -> PathBuf {
        self.home.path().join("elsewhere/tower-tool/logins")
    }

    fn files(&self) -> Vec<PathBuf> {
        let paths =
            fs::read_dir(self.folder()).into_iter().flatten().map(|entry| entry.unwrap().path());
        paths
            .filter(|path| {
                let is_aside =
                    |ending| ["lock", "wanted", "changing"].map(OsStr::new).contains(&ending);
                !path.extension().is_some_and(is_aside)
            })
            .collect()
    }

    /// Makes the login as old as if this much time had passed.
    fn age_login(&self, seconds: i64) {
        let file = &self.files()[0];
        let mut login: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        let then = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds);
        login["grant"]["received_at"] = then.to_string().into();
        fs::write(file, login.to_string()).unwrap();
    }

    fn proxy_to(&self, url: &str) -> Proxy {
        let args = ["proxy", "--config", "policy.toml", "--journal", "journal.jsonl", "--url", url];
        let mut process = self.command(&args).spawn().unwrap();
        Proxy { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    /// A proxy whose client has said hello.
    fn proxy(&self) -> Proxy {
        let mut proxy = self.proxy_to(&self.mock.url);
        assert_has(&proxy.initialize(), "serverInfo");
        assert_has(&proxy.ask("tools/list", json!({})), "look");
        proxy
    }
}

struct Login {
    process: Child,
    errors: BufReader<ChildStderr>,
    said: String,
    /// `None` if it ended before it came so far.
    page: Option<String>,
}

impl Login {
    fn start(mut command: Command) -> Self {
        let mut process = command.spawn().unwrap();
        let (mut errors, mut said) =
            (BufReader::new(process.stderr.take().unwrap()), String::new());
        let mut lines = (&mut errors).lines().map(Result::unwrap);
        let page = lines.find(|line| {
            said += line;
            line.starts_with("http")
        });
        Self { process, errors, said, page }
    }

    fn paste(&mut self, line: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn end(mut self) -> Result<String, String> {
        self.errors.read_to_string(&mut self.said).unwrap();
        let output = self.process.wait_with_output().unwrap();
        let said = self.said + str::from_utf8(&output.stdout).unwrap();
        assert!(!said.contains("of-the-mock") && !said.contains("plain words"), "{said}");
        if output.status.success() { Ok(said) } else { Err(said) }
    }
}

struct Proxy {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Proxy {
    fn send(&mut self, method: &str, params: Value) {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        writeln!(self.process.stdin.as_ref().unwrap(), "{request}").unwrap();
    }

    fn answer(&mut self) -> String {
        let mut lines = self.answers.by_ref().map(Result::unwrap);
        let answer = lines.find(|line| line.contains(r#""id":1"#)).expect("the proxy answers");
        assert!(!answer.contains("of-the-mock"), "{answer}");
        answer
    }

    fn ask(&mut self, method: &str, params: Value) -> String {
        self.send(method, params);
        self.answer()
    }

    fn initialize(&mut self) -> String {
        let client = json!({ "name": "test", "version": "1" });
        self.ask(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        )
    }

    fn call(&mut self, tool: &str) -> String {
        self.ask("tools/call", json!({ "name": tool, "arguments": {} }))
    }

    /// Gives its standard error.
    fn end(self) -> String {
        String::from_utf8(self.process.wait_with_output().unwrap().stderr).unwrap()
    }
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in: {text}");
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it did not happen");
        thread::sleep(Duration::from_millis(10));
    }
}
