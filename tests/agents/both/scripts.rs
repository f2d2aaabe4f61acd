//! The scripts of `[[hooks]]` under both doors.

use serde_json::{Value, json};

use super::support::{Agent, Channel, INPUT};
use crate::agents::support::{ALLOW_ALL, assert_has};

const REWRITTEN: &str = r#"{"table":"test_orders"}"#;

/// It puts the text of the file `prefix` before the table's name.
const REWRITE: &str = r#"
[[hooks]]
event = "PreToolUse"
command = '''
    table=$(sed -E 's/.*"table":"([a-z_]*)".*/\1/')
    echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","additionalContext":"a note",
        "updatedInput":{"table":"'$(cat prefix)$table'"}}}'
'''
"#;
const REVIEW: &str = "[[hooks]]\nevent = 'PostToolUse'\ncommand = 'cat >> reviews'\n";

#[test]
fn a_rewrite_from_an_unproven_event_stands_only_if_the_script_makes_it_again() {
    for (name, id) in [("codex", Some("1")), ("copilot", None)] {
        for (at_proxy, sent) in [("test_", "test_orders"), ("safe_", "safe_test_orders")] {
            let agent = Agent::new(name, Channel::Pipe, REWRITE);
            let mut proxy = agent.proxy(&[]);
            agent.project.write("prefix", "test_");
            assert!(agent.run_hook(&agent.event("1", INPUT), &[]).status.success());
            agent.project.write("prefix", at_proxy);
            assert_eq!(proxy.call(id, REWRITTEN), "done [REDACTED]");
            assert_has(agent.project.read("last"), &format!(r#"{{"table":"{sent}"}}"#));
            proxy.end();
        }
    }
}

/// The events that the script has had, once the hook has heard of `result`.
fn reviews_after(agent: &Agent, result: &str) -> Vec<Value> {
    let mut event = agent.event("1", INPUT);
    event["hook_event_name"] = "PostToolUse".into();
    event["tool_response"] = json!({ "content": [{ "type": "text", "text": result }] });
    agent.send(&event, &[]);
    agent.project.read("reviews").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_script_gets_a_result_once_and_as_the_hook_would_show_it() {
    for (name, channel) in [("claude", Channel::Socket), ("codex", Channel::Pipe)] {
        let agent = Agent::new(name, channel, &format!("{REVIEW}tool = 'mcp__db__*'\n"));
        let mut proxy = agent.proxy(&[]);
        agent.before("1", INPUT);
        let result = proxy.call(Some("1"), INPUT);
        assert_eq!(reviews_after(&agent, &result).len(), 1, "{name}");
        // A receipt serves once, so this time it is the hook that runs the script.
        let [by_proxy, by_hook] = &reviews_after(&agent, &result)[..] else { panic!("{name}") };
        for key in ["tool_name", "session_id", "tool_use_id", "cwd", "tool_input"] {
            assert_eq!(by_proxy[key], by_hook[key], "{name} {key}");
        }
        proxy.end();
    }
}

#[test]
fn the_hook_keeps_its_scripts_for_another_result_or_a_proxy_with_other_files() {
    for (flags, result, reviews) in
        [(&[][..], "another result", 2), (&["--config", "other.toml"], "done [REDACTED]", 1)]
    {
        let agent = Agent::new("codex", Channel::Pipe, REVIEW);
        agent.project.write("other.toml", ALLOW_ALL);
        let mut proxy = agent.proxy(flags);
        agent.before("1", INPUT);
        proxy.call(Some("1"), INPUT);
        assert_eq!(reviews_after(&agent, result).len(), reviews);
        proxy.end();
    }
}

#[test]
fn copilot_gets_no_question_about_a_rewrite_since_it_would_run_the_original() {
    let agent = Agent::new("copilot", Channel::Pipe, &format!("{}{REWRITE}", super::ASK));
    agent.project.write("prefix", "test_");
    let output = agent.run_hook(&agent.event("1", INPUT), &[]);
    assert_eq!(output.status.code(), Some(2));
    assert_has(String::from_utf8_lossy(&output.stdout), "a script has rewritten");
}
