//! A question that Copilot CLI has put, with the rows that version 1.0.102 writes to its transcript.

use serde_json::{Value, json};

use super::ASK;
use super::support::{Agent, Channel, INPUT};
use crate::agents::support::{Verdict, assert_has};

const SESSION: &str = "home/.copilot/session-state/session-1";

#[test]
fn only_a_persons_yes_to_this_question_about_a_call_that_is_under_way_serves_the_proxy() {
    let (ours, another) = (std::process::id(), 1);
    for (place, value, process, answer) in [
        ("/2/type", json!("hook.end"), ours, "done"),
        ("/2/type", json!("hook.end"), another, "declined"),
        ("/2/type", json!("tool.execution_complete"), ours, "declined"),
        ("/1/data/result/kind", json!("denied-interactively-by-user"), ours, "declined"),
        ("/1/data/decisionSource", json!("unattended_fallback"), ours, "declined"),
        ("/0/data/permissionRequest/hookMessage", json!("another reason"), ours, "declined"),
        ("/0/data/permissionRequest/toolArgs/table", json!("users"), ours, "declined"),
        ("/0/data/permissionRequest/toolName", json!("test-drop-table"), ours, "declined"),
    ] {
        let agent = Agent::new("copilot", Channel::Pipe, ASK);
        let mut proxy = agent.proxy(&[]);
        let reply = agent.run_hook(&agent.event("", INPUT), &[]).stdout;
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        let request = json!({
            "kind": "hook", "toolCallId": "c", "toolName": "db-drop-table",
            "toolArgs": { "table": "orders" }, "hookMessage": reply["permissionDecisionReason"],
        });
        let yes = json!({ "requestId": "r", "result": { "kind": "approved" }, "decisionSource": "human_response" });
        let mut rows = json!([
            { "type": "permission.requested", "data": { "requestId": "r", "permissionRequest": request } },
            { "type": "permission.completed", "data": yes },
            { "type": "hook.end", "data": { "toolCallId": "c" } },
        ]);
        *rows.pointer_mut(place).unwrap() = value;
        let text = String::from_iter(rows.as_array().unwrap().iter().map(|row| format!("{row}\n")));
        agent.project.write(&format!("{SESSION}/events.jsonl"), text);
        agent.project.write(&format!("{SESSION}/inuse.{process}.lock"), "");

        assert_has(proxy.call(None, INPUT), answer);
        assert_has(proxy.call(None, INPUT), "declined");
        assert_eq!(agent.runs(), usize::from(answer == "done"), "{place}");
        proxy.end();
    }
}

#[test]
fn the_pack_keeps_the_models_tools_from_the_transcript_and_leaves_them_the_plan() {
    let agent = Agent::new("copilot", Channel::Pipe, "");
    agent.project.write("tower-tool.toml", "packs = ['self']\npermission.default = 'allow'");
    agent.project.write(&format!("{SESSION}/events.jsonl"), "");
    agent.project.write("made/events.jsonl", "");
    for (line, is_denied) in [
        ("echo >> ALL/session-1/events.jsonl", true),
        ("cp -r made ALL/new", true),
        ("mv made ALL/new", true),
        ("ln -s /tmp/made ALL/new", true),
        ("tar xf made.tar -C ALL/session-1", true),
        ("touch ALL/session-1/inuse.1.lock", true),
        ("echo > ALL/session-1/plan.md; cp a.csv ALL/session-1/files/a.csv", false),
        ("cat ALL/session-1/events.jsonl", false),
    ] {
        let line = line.replace("ALL", "~/.copilot/session-state");
        let verdict = agent.project.judge("claude", &agent.project.shell("claude", &line));
        assert_eq!(matches!(verdict, Verdict::Deny(_)), is_denied, "{line}: {verdict:?}");
    }
}
