//! `tower-tool proxy`, between a test that plays both sides line by line, or between rmcp's.

mod approval;
mod attempts;
mod every_message;
mod faithful;
mod freshness;
mod fuzz;
mod generated;
mod http;
mod idempotency;
mod large;
mod lifecycle;
mod listing;
mod no_way_round;
mod parked;
mod personal;
mod pins;
mod record;
mod remote;
mod resources;
mod restarts;
mod results;
mod roots;
mod skills;
mod stalls;
mod store;
mod tasks;
mod untrusted_input;
mod watch;
mod with_rmcp;
mod write_back;

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mcp::{PATIENCE, fixture};

const CONFIG: &str = r#"
[permission]
default = "allow"

[[permission.deny]]
tool = ["write*", "move_file"]
path = [".env"]
reason = "protected by policy"

[[permission.ask]]
tool = "deploy"
reason = "it goes live"

[redact]
patterns = ["ACME-[0-9]{8}"]

[truncate]
max_bytes = 2000
"#;

fn proxy_command(folder: &Path, config: &str, server: &[impl AsRef<OsStr>]) -> Command {
    proxy_with_flags(folder, config, &[], server)
}

fn proxy_with_flags(
    folder: &Path,
    config: &str,
    flags: &[&str],
    server: &[impl AsRef<OsStr>],
) -> Command {
    fs::write(folder.join("tower-tool.toml"), config).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command
        .current_dir(folder)
        .args(["proxy", "--config", "tower-tool.toml", "--journal", "journal.jsonl"])
        .args(flags)
        .arg("--")
        .args(server);
    command
}

fn spawn(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn journal(folder: &Path) -> Vec<Value> {
    fs::read_to_string(folder.join("journal.jsonl"))
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn count(journal: &[Value], event: &str) -> usize {
    journal.iter().filter(|line| line["event"] == event).count()
}

/// One end of a connection with the proxy.
struct End {
    output: Option<Box<dyn Write>>,
    lines: Receiver<String>,
}

impl End {
    fn new(input: impl Read + Send + 'static, output: impl Write + 'static) -> Self {
        let (sender, lines) = channel();
        thread::spawn(move || {
            BufReader::new(input)
                .split(b'\n')
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(String::from_utf8(line).unwrap()))
        });
        Self { output: Some(Box::new(output)), lines }
    }

    fn send_bytes(&mut self, line: &[u8]) {
        self.output.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    fn send(&mut self, line: impl ToString) {
        self.send_bytes(line.to_string().as_bytes());
    }

    #[track_caller]
    fn line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("a line")
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }
}

/// A running proxy. Nobody reads its standard error.
struct Rig {
    client: End,
    server: End,
    socket: TcpStream,
    proxy: Child,
    folder: TempDir,
}

const MARK: &str = r#"{"jsonrpc":"2.0","method":"mark"}"#;

impl Rig {
    fn new() -> Self {
        Self::with(CONFIG)
    }

    fn with(config: &str) -> Self {
        Self::with_flags(config, &[])
    }

    /// Its client has listed the tools, of which there are none, so the proxy need not.
    fn with_flags(config: &str, flags: &[&str]) -> Self {
        let mut rig = Self::unlisted(tempfile::tempdir().unwrap(), config, flags);
        rig.list(json!([]));
        rig
    }

    /// The tools that the client gets when it lists them and the server has `tools`.
    fn list(&mut self, tools: Value) -> Value {
        self.passes_up(request("list", "tools/list", json!({})));
        self.server.send(response("list", json!({ "tools": tools })));
        self.client.json()["result"]["tools"].take()
    }

    fn unlisted(folder: TempDir, config: &str, flags: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let bridge = fixture::words(&format!("bridge {}", listener.local_addr().unwrap().port()));
        let mut proxy = spawn(proxy_with_flags(folder.path(), config, flags, &bridge));
        let (sender, accepted) = channel();
        thread::spawn(move || sender.send(listener.accept().unwrap().0));
        let socket = accepted.recv_timeout(PATIENCE).expect("the proxy starts its server");
        socket.set_nodelay(true).unwrap();
        let client = End::new(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
        Self {
            client,
            server: End::new(socket.try_clone().unwrap(), socket.try_clone().unwrap()),
            socket,
            proxy,
            folder,
        }
    }

    #[track_caller]
    fn passes_up(&mut self, line: impl ToString) {
        self.client.send(line.to_string());
        assert_eq!(self.server.line(), line.to_string());
    }

    #[track_caller]
    fn passes_down(&mut self, line: impl ToString) {
        self.server.send(line.to_string());
        assert_eq!(self.client.line(), line.to_string());
    }

    /// Shows that neither side has got a line that the test has not read.
    #[track_caller]
    fn assert_quiet(&mut self) {
        self.passes_up(MARK);
        self.passes_down(MARK);
    }

    /// The line that the client gets when the server gives `result` to a call of `tool`.
    #[track_caller]
    fn relayed(&mut self, tool: &str, result: impl std::fmt::Display) -> String {
        self.passes_up(call(1, tool, json!({})));
        self.server.send(format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#));
        self.client.line()
    }

    /// Closes both sides and gives the journal.
    fn finish(mut self) -> Vec<Value> {
        self.client.output = None;
        assert_eq!(self.server.lines.iter().collect::<Vec<_>>(), [""; 0], "the server got more");
        self.socket.shutdown(std::net::Shutdown::Write).unwrap();
        assert!(self.proxy.wait().unwrap().success());
        journal(self.folder.path())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        self.client.output = None;
        self.proxy.wait().unwrap();
    }
}

fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({ "name": tool, "arguments": arguments }))
}

fn response(id: impl Into<Value>, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "result": result })
}

fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

/// A tool that declares these arguments.
fn tool(name: &str, arguments: &[&str]) -> Value {
    let typed = arguments.iter().map(|name| (*name, json!({ "type": "string" })));
    json!({ "name": name, "inputSchema": { "type": "object", "properties": Value::from_iter(typed) } })
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "approve": true } })
}

fn stateless(mut call: Value) -> Value {
    call["params"]["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
    });
    call
}

fn cancel(id: impl Into<Value>) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id.into(), "reason": "enough" } })
}

fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

#[track_caller]
fn assert_tool_error(response: &Value, words: &str) {
    assert_eq!(response["result"]["isError"], true, "{response}");
    assert!(response["result"]["content"].to_string().contains(words), "{response}");
}
