//! An agent with a hook, and with the server `db` behind the proxy.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use serde_json::{Value, json};

use crate::agents::support::{ALLOW_ALL, Project, Verdict, after, reply, secret};

pub const INPUT: &str = r#"{"table":"orders"}"#;

/// Notes each call in `runs`, and answers it with its first argument.
const SERVER: &str = r#"
while read -r line; do
    id=$(printf %s "$line" | sed -nE 's/.*"id":("[^"]*"|[0-9]+).*/\1/p')
    case $line in
        *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
        *tools/list*) result='{"tools":[{"name":"drop-table","inputSchema":{"type":"object"}}]}' ;;
        *resources/read*) result='{"contents":[]}' ;;
        *tools/call*) printf %s "$line" > last; echo >> runs; result='{"content":[{"type":"text","text":"done '$1'"}]}' ;;
        *) continue ;;
    esac
    echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done
"#;

/// What an agent gives its children as their input.
#[derive(Clone, Copy)]
pub enum Channel {
    Socket,
    Pipe,
}

pub struct Agent {
    pub project: Project,
    name: &'static str,
    channel: Channel,
}

/// Its user declines every question.
pub struct Proxy {
    child: Child,
    input: Box<dyn Write>,
    output: BufReader<ChildStdout>,
    id_key: &'static str,
    requests: u32,
    questions: u32,
}

impl Agent {
    pub fn new(name: &'static str, channel: Channel, sections: &str) -> Self {
        let project = Project::empty();
        project.write("home/.config/tower-tool/tower-tool.toml", format!("{ALLOW_ALL}{sections}"));
        project.write("server.sh", SERVER);
        project.write("runs", "");
        project.write("home/.copilot/mcp-config.json", r#"{"mcpServers": {"db": {}}}"#);
        Self { project, name, channel }
    }

    fn start(&self, mut command: Command) -> (Child, Box<dyn Write>) {
        let (ours, theirs): (Box<dyn Write>, OwnedFd) = match self.channel {
            Channel::Socket => {
                UnixStream::pair().map(|(ours, theirs)| (Box::new(ours) as _, theirs.into()))
            }
            Channel::Pipe => {
                std::io::pipe().map(|(theirs, ours)| (Box::new(ours) as _, theirs.into()))
            }
        }
        .unwrap();
        (command.stdin(theirs).stdout(Stdio::piped()).spawn().unwrap(), ours)
    }

    pub fn event(&self, id: &str, input: &str) -> Value {
        let tool = if self.name == "codex" { "mcp__db__drop_table" } else { "mcp__db__drop-table" };
        if self.name == "copilot" {
            let (folder, input) = (self.project.path("."), input.parse::<Value>().unwrap());
            return json!({ "sessionId": "session-1", "timestamp": 1, "cwd": folder, "toolName": "db-drop-table", "toolArgs": input });
        }
        let mut event = self.project.before(self.name, tool, input.parse().unwrap());
        if self.name != "gemini" {
            event["tool_use_id"] = id.into();
        }
        event
    }

    pub fn send(&self, event: &Value, flags: &[&str]) -> Verdict {
        Verdict::of(self.name, &reply(self.run_hook(event, flags)))
    }

    /// Begins the session with a prompt.
    pub fn hears(&self, prompt: &str) {
        for (name, source) in [("SessionStart", "startup"), ("UserPromptSubmit", "user")] {
            let event = json!({ "hook_event_name": name, "session_id": "session-1", "source": source, "prompt": prompt });
            assert!(self.run_hook(&event, &[]).status.success());
        }
    }

    /// Through a shell that stays, as the registered command's does.
    pub fn run_hook(&self, event: &Value, flags: &[&str]) -> Output {
        let mut shell = self.project.program("/bin/sh");
        shell.args(["-c", "\"$@\" || exit 2", "sh", env!("CARGO_BIN_EXE_tower-tool")]);
        shell.args(["hook", "--agent", self.name]).args(flags).stderr(Stdio::piped());
        let (child, mut input) = self.start(shell);
        input.write_all(event.to_string().as_bytes()).unwrap();
        drop(input);
        child.wait_with_output().unwrap()
    }

    pub fn before(&self, id: &str, input: &str) -> Verdict {
        self.send(&self.event(id, input), &[])
    }

    pub fn after(&self, id: &str, input: &str) {
        self.send(&after(self.name, &self.event(id, input), "done"), &[]);
    }

    pub fn proxy(&self, flags: &[&str]) -> Proxy {
        let mut command = self.project.command(&["proxy", "--name", "db"]);
        command.args(flags).args(["--", "sh", "server.sh", &secret()]);
        let (mut child, input) = self.start(command);
        let output = BufReader::new(child.stdout.take().unwrap());
        let id_key = if self.name == "codex" { "callId" } else { "claudecode/toolUseId" };
        let mut proxy = Proxy { child, input, output, id_key, requests: 0, questions: 0 };
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
        proxy.request("initialize", hello);
        proxy
    }

    /// How many calls the server has had.
    pub fn runs(&self) -> usize {
        self.project.read("runs").len()
    }

    pub fn passes(&self) -> Vec<PathBuf> {
        let inside =
            |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        inside(self.project.path("home/.local/state/tower-tool/passes")).flat_map(inside).collect()
    }

    pub fn log(&self) -> Vec<Value> {
        let rows = self.project.run(&["log", "--json"]);
        let rows = rows.lines().map(|line| line.parse::<Value>().unwrap());
        rows.filter(|row| row.get("outcome").is_some() && row.get("event").is_none()).collect()
    }

    pub fn report(&self) -> Value {
        self.project.run(&["report", "--json"]).parse().unwrap()
    }
}

impl Proxy {
    fn write(&mut self, message: Value) {
        self.input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params }),
        );
        loop {
            let mut line = String::new();
            self.output.read_line(&mut line).unwrap();
            let message: Value = line.parse().unwrap();
            if message.get("id").is_none() {
                continue;
            }
            if message["method"] != "elicitation/create" {
                return message["result"].clone();
            }
            self.questions += 1;
            self.write(
                json!({ "jsonrpc": "2.0", "id": message["id"], "result": { "action": "decline" } }),
            );
        }
    }

    /// What the model reads. `id` is the model's.
    pub fn call(&mut self, id: Option<&str>, input: &str) -> String {
        let mut params =
            json!({ "name": "drop-table", "arguments": input.parse::<Value>().unwrap() });
        if let Some(id) = id {
            params["_meta"] = json!({ self.id_key: id });
        }
        let result = self.request("tools/call", params);
        let blocks = result["content"].as_array().unwrap().iter();
        blocks.map(|block| block["text"].as_str().unwrap()).collect()
    }

    /// As a client does when its user mentions a resource, of which no hook hears.
    pub fn read_resource(&mut self) {
        assert!(
            self.request("resources/read", json!({ "uri": "db://passwords" }))["contents"]
                .is_array()
        );
    }

    /// Gives the number of questions that it has asked.
    pub fn end(mut self) -> u32 {
        drop(self.input);
        assert!(self.child.wait().unwrap().success());
        self.questions
    }
}
