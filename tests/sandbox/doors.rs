//! The sandbox under `run`, the shell prefix and the proxy, and what `doctor` says of it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::support::{Backend, Case, Site, each, once, printed, succeeded};
use crate::agents::support::{assert_has, feed, secret};

#[test]
fn run_keeps_its_input_status_and_redaction_and_drops_other_variables() {
    each(|case| {
        case.set_up("env = 'WANTED'");
        let mut command = case.run("cat; echo $WANTED $USER $OTHER >&2; exit 3");
        let output = feed(command.envs([("WANTED", "a"), ("OTHER", "b")]), secret());
        assert_eq!((printed(&output), output.status.code()), ("[REDACTED]a ann\n".into(), Some(3)));
        let absent = case.tower_tool(&["run", "--", "absent"]).output().unwrap();
        assert_eq!(absent.status.code(), Some(127), "{}", printed(&absent));
    });
}

#[test]
fn run_passes_a_signal_on() {
    each(|case| {
        case.set_up("");
        let mut command = case.run("trap 'exit 7' TERM; echo ready; while :; do sleep 0.1; done");
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "ready");
        succeeded(Command::new("sh").args(["-c", &format!("kill {}", child.id())]));
        assert_eq!(child.wait().unwrap().code(), Some(7));
    });
}

#[test]
fn a_refused_connection_is_told_once_and_recorded_each_time() {
    each(|case| {
        let (listed, other) = (Site::start(), Site::start());
        case.set_up(&format!("hosts = '127.0.0.1:{}'", listed.port));
        assert_eq!(succeeded(&mut case.run(&listed.fetch())), "hello");
        let said = printed(&case.run(&format!("{0}; {0}", other.fetch())).output().unwrap());
        let note =
            format!("`127.0.0.1`, port {}. A person can add that host to `hosts`", other.port);
        assert_eq!((said.matches(&note).count(), other.visits()), (1, 0), "{said}");
        let recorded: Vec<_> = case.refusals().iter().map(|line| line["data"].clone()).collect();
        assert_eq!(recorded, vec![json!({"host": "127.0.0.1", "port": other.port}); 2]);
        succeeded(&mut case.tower_tool(&["log"]));
    });
}

/// What Claude Code starts for a line.
pub fn prefixed(case: &Case, line: &str) -> Command {
    let mut command = case.tower_tool(&[line]);
    command.env("CLAUDE_CODE_SHELL_PREFIX", "tower-tool").env("CLAUDE_CODE_SESSION_ID", "s-1");
    command
}

#[test]
fn claude_codes_command_is_confined_with_its_two_files_and_its_hooks_are_not() {
    each(|case| {
        case.write("api/.env", "PLAN=merger\n");
        case.set_up("");
        let scratch = tempfile::tempdir().unwrap();
        succeeded(Command::new("chmod").arg("777").arg(scratch.path()));
        let [snapshot, ended_in] =
            ["snapshot.sh", "claude-1a2b-cwd"].map(|name| scratch.path().join(name));
        std::fs::write(&snapshot, "enter() { cd api; }").unwrap();
        let models = |command: &str| {
            let (snapshot, file) = (snapshot.display(), ended_in.display());
            prefixed(case, &format!("source {snapshot} && eval '{command}' && pwd -P >| {file}"))
        };

        let site = Site::start();
        let failed =
            models(&format!("grep -q PLAN api/.env || {}", site.fetch())).output().unwrap();
        assert!(!failed.status.success() && !ended_in.exists(), "{}", printed(&failed));
        succeeded(&mut models(&format!("enter; curl -s --noproxy \"\" 127.0.0.1:{}", site.port)));
        assert!(std::fs::read_to_string(&ended_in).unwrap().ends_with("shop/api\n"));
        assert_has(case.refusals().last().unwrap(), r#""s-1""#);
        assert_eq!(succeeded(&mut prefixed(case, "cat api/.env")), "PLAN=merger\n");
    });
}

#[test]
fn claude_codes_command_cannot_take_the_prefix_from_the_next() {
    each(|case| {
        // No pack protects anything here.
        case.write("tower-tool.toml", "[sandbox]");
        case.write(".venv/bin/activate", "");
        let can = |command: &str| {
            let line = format!("eval '{command}' && pwd -P >| /dev/null");
            let mut command = prefixed(case, &line);
            let usual = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
            let search = format!("{}:{}", case.path(".venv/bin").display(), usual.display());
            command.env("PATH", search).output().unwrap().status.success()
        };
        assert!(can("touch .venv/bin/pytest && mkdir .claude && touch .claude/notes.md"));
        for file in [".venv/bin/tower-tool", ".claude/settings.json", ".claude/settings.local.json"]
        {
            assert!(!can(&format!("touch {file}")) && !case.path(file).exists(), "{file}");
        }
        assert!(!can("mv .venv old"));
    });
}

#[test]
fn a_journal_that_the_hook_names_is_hidden_with_its_rotated_files() {
    each(|case| {
        for file in ["logs/calls.jsonl.2.gz", "logs/build.log"] {
            case.write(file, "PLAN\n");
        }
        case.set_up("");
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "s-1", "tool_use_id": "t-1",
            "cwd": case.path("."), "tool_name": "Bash", "tool_input": {"command": "echo PLAN"},
        });
        let hook = ["hook", "--agent", "claude", "--journal", "logs/calls.jsonl"];
        feed(&mut case.tower_tool(&hook), event.to_string());
        assert_has(case.read("logs/calls.jsonl"), "PLAN");
        assert!(case.can("grep PLAN logs/build.log"));
        assert!(!case.can("grep -q PLAN logs/calls.*") && !case.can("echo > logs/calls.jsonl"));
    });
}

#[test]
fn a_host_that_a_server_needs_to_start_is_named_and_recorded() {
    each(|case| {
        case.set_up("servers = true");
        let site = Site::start();
        let mut proxy = case.tower_tool(&["proxy", "--", "sh", "-c", &site.fetch()]);
        let mut proxy = proxy.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _open = proxy.stdin.take();
        assert_has(printed(&proxy.wait_with_output().unwrap()), "`hosts` under [sandbox]");
        assert_eq!((case.refusals().len(), site.visits()), (1, 0));
    });
}

/// Its one tool tries what `PROBE` says, and gives the exit status.
const SERVER: &str = r#"
while read -r line; do
  id=$(printf %s "$line" | sed -nE 's/.*"id":("[^"]*"|[0-9]+).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"probe","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"probe","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) sh -c "$PROBE" >&2 </dev/null; result='{"content":[{"type":"text","text":"status '$?'"}]}' ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
"#;

/// The result of one call to the server, through the proxy.
fn call_server(case: &Case, probe: &str) -> String {
    case.write("server.sh", SERVER);
    let mut proxy = case.tower_tool(&["proxy", "--name", "probe", "--", "sh", "server.sh"]);
    let mut proxy =
        proxy.env("PROBE", probe).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = proxy.stdin.take().unwrap();
    let mut lines = BufReader::new(proxy.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
        )
        .unwrap();
        lines.next().unwrap().unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    let result = ask("tools/call", json!({"name": "probe", "arguments": {}}));
    drop(input);
    assert!(proxy.wait().unwrap().success());
    result
}

#[test]
fn a_server_is_confined_if_the_policy_says_so_and_keeps_its_variables() {
    each(|case| {
        case.write(".env", "PLAN=merger\n");
        case.write("ledger.csv", "PLAN");
        case.set_up("");
        assert_has(call_server(case, "grep -q PLAN .env"), "status 0");

        case.set_up("servers = true\n[[permission.deny]]\nserver = 'probe'\npath = 'ledger.csv'");
        assert_has(call_server(case, "! grep -q PLAN .env ledger.csv && touch own"), "status 0");
        assert!(case.path("own").exists() && case.can("grep -q PLAN ledger.csv"));
        let site = Site::start();
        assert_has(call_server(case, &site.fetch()), "`hosts` under [sandbox]");
        assert_eq!((case.refusals().len(), site.visits()), (1, 0));
    });
}

fn doctor(case: &Case) -> Value {
    serde_json::from_slice(&case.tower_tool(&["doctor", "--json"]).output().unwrap().stdout)
        .unwrap()
}

#[test]
fn doctor_names_the_backend() {
    each(|case| {
        let name = if case.backend == Backend::Landlock { "Landlock" } else { "bubblewrap" };
        let health = |on| json!({"on": on, "servers": false, "backend": name, "fault": null});
        assert_eq!(doctor(case)["sandbox"], health(false));
        case.set_up("");
        assert_eq!(doctor(case)["sandbox"], health(true));
        let screen = printed(&case.tower_tool(&["doctor"]).output().unwrap());
        assert_has(screen, &format!("Sandbox      on, with {name}\n"));
    });
}

#[test]
fn doctor_says_whether_an_agents_own_sandbox_is_on() {
    once(|case| {
        let own = |agent: &str| {
            let agents = doctor(case)["agents"].as_array().unwrap().clone();
            agents.into_iter().find(|one| one["agent"] == agent).unwrap()["own_sandbox"].clone()
        };
        for (agent, file, settings, is_on) in [
            ("codex", "../.codex/config.toml", "", true),
            ("codex", "../.codex/config.toml", "sandbox_mode = 'danger-full-access'", false),
            (
                "codex",
                "../.codex/config.toml",
                "default_permissions = ':danger-full-access'",
                false,
            ),
            ("gemini", "../.gemini/settings.json", "{}", false),
            ("gemini", "../.gemini/settings.json", r#"{"tools": {"sandbox": "docker"}}"#, true),
            (
                "gemini",
                "../.gemini/settings.json",
                r#"{"security": {"toolSandboxing": true}}"#,
                true,
            ),
        ] {
            case.write(file, settings);
            assert_eq!(own(agent), is_on, "{settings}");
        }
        case.write("../.claude/settings.json", r#"{"sandbox": {"enabled": true}}"#);
        let is_warned =
            || doctor(case)["findings"].to_string().contains("inside Claude Code's own");
        assert!(!is_warned());
        case.set_up("");
        assert!(is_warned());
    });
}
