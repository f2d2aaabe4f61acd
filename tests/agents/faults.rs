//! Agents go on when a hook crashes, so every fault must block, and say why.

use std::process::{Output, Stdio};

use serde_json::json;

use crate::agents::support::{AGENTS, Project, assert_has, feed, reply, stderr};

#[track_caller]
fn assert_blocks(output: Output, cause: &str) {
    assert_eq!(output.status.code(), Some(2), "{}", stderr(&output));
    assert!(output.stdout.is_empty());
    assert_has(stderr(&output), cause);
}

#[test]
fn a_missing_or_broken_policy_blocks() {
    for agent in AGENTS {
        let project = Project::empty();
        let event = project.shell(agent, "ls").to_string();
        assert_blocks(feed(&mut project.hook_command(agent), &event), "tower-tool.toml");
        project.write("tower-tool.toml", "[permission]\ndefault = 'alow'");
        assert_blocks(feed(&mut project.hook_command(agent), &event), "tower-tool.toml:2");
    }
}

#[test]
fn an_event_that_cannot_be_read_blocks() {
    let project = Project::allowing("");
    let deep = format!(r#"{{"tool_input": {}"#, "[".repeat(100_000));
    let with = |field: &str, value| {
        let mut event = project.shell("claude", "ls");
        event[field] = value;
        event.to_string().into_bytes()
    };
    for (event, cause) in [
        (Vec::new(), "not the JSON of Claude Code"),
        (b"{\"hook_event_name\": \"PreToolUse\"".into(), "EOF"),
        (b"\xff\xfe{\0}\0".into(), "not the JSON"),
        (b"[]".into(), "a JSON object"),
        (b"{}".into(), "hook_event_name"),
        (deep.into(), "EOF"),
        (with("tool_name", json!(null)), "tool_name"),
        (with("tool_input", json!("ls")), "tool_input"),
        (project.shell("gemini", "ls").to_string().into(), "`BeforeTool`"),
        (vec![b' '; (64 << 20) + 1], "larger than 64 MiB"),
    ] {
        assert_blocks(feed(&mut project.hook_command("claude"), event), cause);
    }
}

#[test]
fn an_input_past_the_limits_of_a_call_is_refused() {
    let project = Project::allowing("");
    let deep = (0..70).fold(json!(1), |inner, _| json!({ "a": inner }));
    assert_has(project.judge("codex", &project.before("codex", "Bash", deep)).denial(), "64");
}

#[test]
fn a_byte_order_mark_and_unknown_fields_change_nothing() {
    let project = Project::allowing("[[permission.allow]]\ntool = 'bash'");
    let mut event = project.shell("claude", "ls");
    let clean = project.reply("claude", &event);
    event["added_later"] = json!({ "a": [1] });
    let sent = format!("\u{feff}{event:#}\n").replace('\n', "\r\n");
    assert_eq!(reply(feed(&mut project.hook_command("claude"), sent)), clean);
}

#[test]
fn an_event_about_no_tool_is_let_be() {
    let project = Project::allowing("");
    let output = feed(&mut project.hook_command("claude"), r#"{"hook_event_name": "Stop"}"#);
    assert!(output.status.success() && output.stdout.is_empty());
}

#[test]
fn a_journal_that_cannot_be_kept_blocks_and_is_left_alone() {
    let project = Project::allowing("");
    project.write("journal.jsonl", "my notes\n");
    let event = project.shell("codex", "ls").to_string();
    assert_blocks(feed(&mut project.hook_command("codex"), event), "not a journal");
    assert_eq!(project.read("journal.jsonl"), "my notes\n");
}

#[test]
fn a_hook_that_is_stuck_blocks_before_the_agent_gives_up_on_it() {
    let project = Project::allowing("");
    let mut hook = project.hook_command("gemini");
    hook.args(["--time-limit", "0"]).stdin(Stdio::piped());
    let mut child = hook.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _never_closed = child.stdin.take();
    assert_blocks(child.wait_with_output().unwrap(), "did not finish");
}
