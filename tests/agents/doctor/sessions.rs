//! The start of a session in the journal.

use serde_json::{Value, json};

use super::{Health, installed};
use crate::agents::install::support::{Computer, POLICY, SHOP, STATE};
use crate::agents::support::{assert_has, feed};

fn start(computer: &Computer, session: &str, source: &str) -> String {
    let event = json!({
        "hook_event_name": "SessionStart", "session_id": session, "source": source,
        "cwd": computer.0.path(SHOP),
    });
    let output = feed(&mut computer.command(&["hook", "--agent", "claude"]), event.to_string());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn sessions(computer: &Computer) -> Vec<Value> {
    let lines = computer.run(&["log", "--sessions", "--json"]);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_start_is_recorded_once_and_is_no_call() {
    for policy in ["", "[flow]\nreads = 'read'\n", "[store]\n[journal]\nstore = true\n"] {
        let computer = installed("claude");
        computer.0.write(POLICY, policy);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(start(&computer, "session-1", "startup"), ""));
            }
        });
        start(&computer, "session-2", "resume");
        start(&computer, "session-3", "compact");
        let sessions = sessions(&computer);
        let ids: Vec<_> = sessions.iter().map(|session| &session["session_id"]).collect();
        assert_eq!(ids, ["session-1", "session-2"], "{policy}");
        assert_eq!(computer.calls(), [] as [Value; 0]);
        assert_eq!(Health::of(&computer).agent("claude")["last_heard"], sessions[1]["time"]);

        computer.send(super::CLAUDE, &computer.event("claude", "ls"));
        let expected = json!({
            "time": sessions[0]["time"], "session_id": "session-1", "user": "tester",
            "agent": "claude", "folder": computer.0.path(SHOP).canonicalize().unwrap(),
            "version": env!("CARGO_PKG_VERSION"), "policy": computer.calls()[0]["policy"],
            "host": computer.calls()[0]["host"].as_str().unwrap(),
            "repository": computer.calls()[0]["repository"],
        });
        assert_eq!(sessions[0], expected);
        let rows = computer.run(&["log", "--sessions", "--session", "session-2"]);
        assert_eq!(rows.lines().count(), 2, "{rows}");
    }
}

#[test]
fn a_journal_that_fails_warns_and_lets_the_session_start() {
    let computer = installed("claude");
    computer.0.write(&format!("{STATE}/journal.jsonl/in-the-way"), "");
    assert_has(start(&computer, "session-1", "startup"), "journal.jsonl");
}

#[test]
fn a_projects_variables_cannot_hide_the_users_policy_from_gemini_cli() {
    let computer = installed("gemini");
    computer.0.write("home/shop/.env", "export XDG_CONFIG_HOME = /nowhere\n");
    let mut hook = computer.command(&["hook", "--agent", "gemini"]);
    let event = computer.event("gemini", "cat .env").to_string();
    let output = feed(hook.env("XDG_CONFIG_HOME", "/nowhere"), event);
    assert_eq!(output.status.code(), Some(2));
    Health::of(&computer).says("gemini", "unknown", "sets XDG_CONFIG_HOME");
}
