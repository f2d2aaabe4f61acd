//! Copilot CLI, with events in the two forms that version 1.0.102 sends.

use std::time::Duration;

use serde_json::{Value, json};

use crate::agents::support::{Project, assert_has, feed, reply, secret, stderr};

const RULES: &str = r#"
[[permission.deny]]
path = ".env"
reason = "no secrets"

[[permission.deny]]
server = "prod-*"
tool = "write_file"
reason = "read-only"

[[permission.ask]]
command = "ln *"
reason = "links need a look"

[[permission.allow]]
command = "ls *"
"#;

/// The agent whose settings name the hook.
const REGISTRATIONS: [&str; 2] = ["copilot", "claude"];

fn event(project: &Project, registration: &str, name: &str, more: Value) -> Value {
    let cwd = project.path("");
    let mut event = match registration {
        "copilot" => json!({ "sessionId": "s", "timestamp": 1_798_786_400_722_u64, "cwd": cwd }),
        _ => json!({
            "hook_event_name": name,
            "session_id": "s",
            "timestamp": "2027-01-01T06:53:20.722Z",
            "cwd": cwd,
        }),
    };
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn before(project: &Project, registration: &str, tool: &str, input: Value) -> Value {
    let claudes = match tool {
        "bash" => "Bash",
        "view" => "Read",
        "create" => "Write",
        "edit" | "apply_patch" => "Edit",
        "grep" => "Grep",
        "task" => "Agent",
        other => other,
    };
    let call = match registration {
        "copilot" => json!({ "toolName": tool, "toolArgs": input }),
        _ => json!({ "tool_name": claudes, "tool_input": input }),
    };
    event(project, registration, "PreToolUse", call)
}

fn after(before: &Value, text: &str) -> Value {
    let mut event = before.clone();
    if event["hook_event_name"].is_null() {
        event["toolResult"] = json!({ "resultType": "success", "textResultForLlm": text });
    } else {
        event["hook_event_name"] = "PostToolUse".into();
        event["tool_result"] = json!({ "result_type": "success", "text_result_for_llm": text });
    }
    event
}

fn patch(file: &str) -> Value {
    format!("*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch\n").into()
}

#[track_caller]
fn denial(reply: &Value) -> &str {
    assert_eq!(reply["permissionDecision"], "deny", "{reply}");
    reply["permissionDecisionReason"].as_str().unwrap()
}

#[test]
fn a_path_rule_holds_for_each_tool_and_each_way_to_name_the_file() {
    let project = Project::allowing(RULES);
    let calls = [
        ("bash", json!({ "command": "cat .env" })),
        ("bash", json!(r#"{"command":"cat .env"}"#)),
        ("view", json!({ "path": ".env" })),
        ("view", json!({ "path": ".env", "file_path": "README.md" })),
        ("create", json!({ "path": ".env", "file_text": "x" })),
        ("edit", json!({ "path": ".env", "old_str": "a", "new_str": "b" })),
        ("apply_patch", patch(".env")),
        ("grep", json!({ "pattern": "x", "paths": [".env"] })),
        ("grep", json!({ "pattern": "x", "paths": "src .env" })),
        ("grep", json!({ "pattern": "x", "paths": ["src .env"] })),
        ("grep", json!({ "pattern": "x", "path": "src .env" })),
    ];
    for registration in REGISTRATIONS {
        for (tool, input) in &calls {
            let event = before(&project, registration, tool, input.clone());
            assert_has(denial(&project.reply(registration, &event)), "no secrets");
        }
        let harmless = before(&project, registration, "apply_patch", patch("notes.md"));
        assert_eq!(project.reply(registration, &harmless), json!({}));
    }
}

#[test]
fn it_gets_a_question_and_a_rules_allow() {
    let project = Project::allowing(RULES);
    for registration in REGISTRATIONS {
        let decision = |input| {
            let event = before(&project, registration, "bash", input);
            project.reply(registration, &event)["permissionDecision"].clone()
        };
        assert_eq!(decision(json!({ "command": "ln -s a b" })), "ask");
        assert_eq!(decision(json!({ "command": "ls" })), "allow");
        assert_eq!(decision(json!({ "command": "ls", "requestSandboxBypass": true })), json!(null));
    }
}

#[test]
fn a_result_is_redacted_and_the_call_is_recorded_under_its_name() {
    for registration in REGISTRATIONS {
        let project = Project::allowing("");
        let call = before(&project, registration, "bash", json!({ "command": "cat key" }));
        project.reply(registration, &call);
        let printed = format!("{}\n<shellId: 7 completed with exit code 1>", secret());
        let answer = project.reply(registration, &after(&call, &printed));
        let text = "[REDACTED]\n<completed with exit code 1>";
        assert_eq!(answer["modifiedResult"]["resultType"], "success");
        assert_has(answer["modifiedResult"]["textResultForLlm"].as_str().unwrap(), text);
        assert!(project.journal().iter().all(|line| line["runtime"] == "copilot:s"));
        let report = project.report();
        assert_eq!((&report["calls"], &report["outcomes"]["failed"]), (&json!(1), &json!(1)));
    }
}

#[test]
fn a_fault_gives_its_reason_in_the_answer_and_withholds_a_result() {
    let project = Project::new("[permission");
    for registration in REGISTRATIONS {
        let call = before(&project, registration, "view", json!({ "path": "key" }));
        let output = feed(&mut project.hook_command(registration), call.to_string());
        assert_eq!(output.status.code(), Some(2));
        assert_has(denial(&reply(output)), "tower-tool.toml:1");
        let answer = project.reply(registration, &after(&call, &secret()));
        assert_has(&answer["modifiedResult"]["textResultForLlm"], "was withheld");
    }
}

#[test]
fn the_hook_gives_up_before_it_does() {
    let project = Project::allowing("[[hooks]]\nevent = 'PreToolUse'\ncommand = 'sleep 40'\n");
    let call = before(&project, "claude", "view", json!({ "path": "a" }));
    // This limit was chosen for Claude Code, which waits far longer.
    let mut command = project.hook_command("claude");
    let answer = reply(feed(command.args(["--time-limit", "120"]), call.to_string()));
    assert_has(denial(&answer), &format!("within {:?}", Duration::from_secs(25)));
}

#[test]
fn scripts_get_claudes_names_and_a_rewrite_goes_back_under_its_own() {
    let project = Project::allowing(
        r#"[[hooks]]
event = "PreToolUse"
tool = "Write"
command = "cat > seen.json; cat answer.json"
"#,
    );
    let rewritten = json!({ "file_path": "b.md", "content": "y" });
    let specific = json!({ "updatedInput": rewritten, "additionalContext": "moved" });
    project.write("answer.json", json!({ "hookSpecificOutput": specific }).to_string());
    for registration in REGISTRATIONS {
        let input = json!({ "path": "a.md", "file_text": "x" });
        let answer = project.reply(registration, &before(&project, registration, "create", input));
        let arguments = json!({ "path": "b.md", "file_text": "y" });
        assert_eq!(answer, json!({ "modifiedArgs": arguments, "additionalContext": "moved" }));
        let seen: Value = serde_json::from_str(&project.read("seen.json")).unwrap();
        assert_eq!(seen["tool_name"], "Write");
        assert_eq!(seen["tool_input"], json!({ "file_path": "a.md", "content": "x" }));
    }
}

#[test]
fn a_server_is_found_in_a_name_with_several_dashes() {
    let project = Project::new(&format!(
        "[permission]\ndefault = 'ask'\n[[permission.allow]]\nserver = 'db'\n{RULES}\n\
         [[permission.deny]]\nserver = 'my.site'\n"
    ));
    let decision = |tool| {
        let event = before(&project, "copilot", tool, json!({}));
        project.reply("copilot", &event)["permissionDecision"].clone()
    };
    assert_eq!(decision("prod-files-write_file"), "deny");
    // A repository cannot hide a server that a plugin has brought.
    project.write(".mcp.json", r#"{"mcpServers":{"prod":{}}}"#);
    assert_eq!(decision("prod-files-write_file"), "deny");

    let servers = r#"{"mcpServers":{"db-live":{},"my.site":{}}}"#;
    project.write("home/.copilot/mcp-config.json", servers);
    assert_eq!(decision("db-live-query"), "ask");
    assert_eq!(decision("db-query"), "allow");
    assert_eq!(decision("my-site-get-page"), "deny");
}

#[test]
fn subagents_at_any_depth_share_the_sessions_limits() {
    let project = Project::allowing("[[limits]]\ntool = 'bash'\ncalls = 1\n");
    let by = |mut event: Value, id: &str, parent: &str| {
        (event["sessionId"], event["agentId"]) = (id.into(), id.into());
        event["parentAgentId"] = parent.into();
        project.reply("copilot", &event)
    };
    let shell = before(&project, "copilot", "bash", json!({ "command": "make" }));
    assert_eq!(project.reply("copilot", &shell), json!({}));
    denial(&by(shell.clone(), "child", "s"));
    by(before(&project, "copilot", "task", json!({ "prompt": "go" })), "child", "s");
    denial(&by(shell, "grandchild", "child"));
}

#[test]
fn only_the_users_own_words_are_an_origin() {
    let project = Project::allowing(
        "[flow]\nreads = ['web_fetch']\nallow = [{ tool = 'send' }]\nafter = [{ tool = ['web_fetch'] }]\n",
    );
    let tell = |more| {
        let event = event(&project, "copilot", "", more).to_string();
        assert!(feed(&mut project.hook_command("copilot"), event).status.success());
    };
    let decision = |tool, input| {
        project.reply("copilot", &before(&project, "copilot", tool, input))["permissionDecision"]
            .clone()
    };
    let send = |to: &str| decision("mail-send", json!({ "to": to }));
    tell(json!({ "source": "new" }));
    tell(json!({ "prompt": "Write to first@example.com" }));
    decision("web_fetch", json!({ "url": "https://example.com" }));
    assert_eq!(send("first@example.com"), json!(null));

    let mut transcript = String::new();
    for (to, mut data, expected) in [
        ("typed@example.com", json!({ "delivery": "idle" }), json!(null)),
        ("hook@example.com", json!({ "delivery": "queued" }), json!("ask")),
        ("timer@example.com", json!({ "delivery": "idle", "source": "schedule-1" }), json!("ask")),
    ] {
        tell(json!({ "prompt": to }));
        data["content"] = to.into();
        transcript += &format!("{}\n", json!({ "type": "user.message", "data": data }));
        project.write("home/.copilot/session-state/s/events.jsonl", &transcript);
        assert_eq!(send(to), expected, "{to}");
    }
    tell(json!({ "source": "resume" }));
    tell(json!({ "prompt": "sub@example.com", "agentId": "child", "parentAgentId": "s" }));
    assert_eq!(send("sub@example.com"), "ask");
}

#[test]
fn a_test_may_use_its_names() {
    let project = Project::allowing(&format!(
        "{RULES}[[test]]\nagent = 'copilot'\ntool = 'view'\ninput = {{ path = '.env' }}\nexpect = 'deny'\n"
    ));
    project.run(&["test", "--config", "tower-tool.toml"]);
}

#[test]
fn a_rule_has_the_whole_name_of_a_tool_that_was_cut() {
    let long = format!("delete_{}things", "very_".repeat(20));
    let project =
        Project::allowing(&format!("[[permission.deny]]\nserver = 'db'\ntool = '{long}'"));
    let cut = |end: &str| format!("db-{}{end}", &long[..60]);
    let rows =
        [(cut("1"), long.clone()), (cut("2"), format!("{long}_later"))].map(|(name, tool)| {
            let data = json!({ "toolName": name, "mcpServerName": "db", "mcpToolName": tool });
            format!("{}\n", json!({ "type": "tool.execution_start", "data": data }))
        });
    project.write("home/.copilot/session-state/s/events.jsonl", rows.concat());
    let answer = |end| project.reply("copilot", &before(&project, "copilot", &cut(end), json!({})));
    assert_eq!(answer("1")["permissionDecision"], "deny");
    assert_eq!(answer("2"), json!({}));
}

#[test]
fn a_name_that_may_be_cut_is_refused_without_the_sessions_transcript() {
    let project = Project::allowing("");
    let event = |length: usize| {
        before(&project, "copilot", &format!("db-{}", "x".repeat(length - 3)), json!({}))
    };
    let assert_refused = |event: Value| {
        let output = feed(&mut project.hook_command("copilot"), event.to_string());
        assert_eq!(output.status.code(), Some(2));
        assert_has(stderr(&output), "the tool's name may be cut");
    };
    for length in [63, 65] {
        assert_eq!(project.reply("copilot", &event(length)), json!({}));
    }
    let mut of_no_session = event(64);
    of_no_session.as_object_mut().unwrap().remove("sessionId");
    assert_refused(of_no_session);
    assert_refused(event(64));
    project.write("home/.copilot/session-state/s/workspace.yaml", "");
    assert_refused(event(64));
}

#[test]
fn a_long_names_ending_joins_its_call_however_far_the_transcript_has_grown() {
    // The first is whole, and just as long as a cut one.
    for tool in ["x".repeat(61), "x".repeat(80)] {
        let (project, name) = (Project::allowing(""), format!("db-{}", &tool[..61]));
        let data = json!({ "toolName": name, "mcpServerName": "db", "mcpToolName": tool });
        let (file, row) = ("home/.copilot/session-state/s/events.jsonl", json!({ "data": data }));
        project.write(file, format!("{row}\n"));
        let mut event = before(&project, "copilot", &name, json!({}));
        assert_eq!(project.reply("copilot", &event), json!({}));

        project.write(file, format!("{row}\n{}\n", json!({ "data": "a".repeat(3 << 20) })));
        event["toolResult"] = json!({ "resultType": "success", "textResultForLlm": "done" });
        assert_eq!(project.reply("copilot", &event), json!({}));
        assert_eq!(project.report()["outcomes"], json!({ "succeeded": 1 }));
    }
}
