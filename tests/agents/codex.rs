//! What Codex alone puts into its events, and what it leaves out of them.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::agents::support::{Project, Verdict, after, assert_has, feed, reply, secret};

const VAULT: &str = "[[permission.deny]]\npath = 'vault/**'\nreason = 'not the vault'\n";
const STORE: &str = "[store]\nurl = 'sqlite:state.db'\napprovals = true\n";

/// The event of the command with these arguments, which only the transcript has in full.
fn recorded(project: &Project, arguments: &Value) -> Value {
    let row = |id: &str, arguments: &Value| {
        let arguments = arguments.to_string();
        json!({ "payload": { "type": "function_call", "call_id": id, "arguments": arguments } })
    };
    let later = row("call-10", &json!({ "cmd": "x".repeat(100_000) }));
    project.write("rollout.jsonl", format!("{}\n{later}\n", row("call-1", arguments)));
    let mut event = project.shell("codex", arguments["cmd"].as_str().unwrap());
    event["transcript_path"] = json!(project.path("rollout.jsonl"));
    event
}

fn approve_the_one_that_waits(project: &Project) {
    let list = project.run(&["approvals", "list", "--json", "--config", "tower-tool.toml"]);
    let list: Vec<Value> = serde_json::from_str(&list).unwrap();
    assert_eq!(list.len(), 1, "{list:?}");
    let id = list[0]["id"].as_str().unwrap();
    project.run(&["approvals", "approve", id, "--config", "tower-tool.toml"]);
}

/// The two events of a patch that is sent through the shell.
fn patch_in_shell(project: &Project, file: &str) -> [Value; 2] {
    let mut patch = project.edit("codex", file);
    let text = patch["tool_input"]["command"].as_str().unwrap();
    let command = project.shell("codex", &format!("apply_patch <<'E'\n{text}E"));
    (patch["tool_use_id"], patch["parent_tool_use_id"]) = ("inner".into(), "call-1".into());
    [command, patch]
}

#[test]
fn a_command_is_judged_in_its_workdir_whether_or_not_the_event_has_it() {
    let project = Project::allowing(VAULT);
    let mut event = recorded(&project, &json!({ "cmd": "cat db.txt", "workdir": "vault" }));
    assert_has(project.judge("codex", &event).denial(), "not the vault");
    event["cwd"] = json!(project.path("vault"));
    assert_has(project.judge("codex", &event).denial(), "not the vault");

    let mut event = recorded(&project, &json!({ "cmd": "cat ../vault/db.txt", "workdir": "app" }));
    event["cwd"] = json!(project.path("app"));
    assert_has(project.judge("codex", &event).denial(), "not the vault");
}

#[test]
fn a_workdir_outside_the_project_does_not_drop_its_rules() {
    let project = Project::allowing("[[permission.deny]]\ncommand = 'make deploy'");
    let elsewhere = Project::empty();
    let mut event = project.shell("codex", "make deploy");
    event["cwd"] = json!(elsewhere.path(""));
    let hook = &mut project.command(&["hook", "--agent", "codex"]);
    Verdict::of("codex", &reply(feed(hook, event.to_string()))).denial();
}

#[test]
fn a_line_for_another_shell_needs_a_person() {
    let project = Project::allowing("[[permission.deny]]\ncommand = 'rm *'");
    let judge = |shell| {
        project.judge("codex", &recorded(&project, &json!({ "cmd": "ls", "shell": shell })))
    };
    assert_has(judge("/usr/bin/fish").denial(), "approval");
    assert_eq!(judge("/bin/bash"), Verdict::Silent);
}

#[test]
fn a_shell_that_could_be_typed_into_needs_a_person() {
    let project = Project::allowing("[[permission.deny]]\ncommand = 'rm *'");
    for command in ["bash", "zsh -l", "env sh -s", "sudo -i", "cat | sh", "script /dev/null"] {
        assert_has(project.judge("codex", &project.shell("codex", command)).denial(), "approval");
    }
}

#[test]
fn an_approval_does_not_serve_outside_the_sandbox() {
    let project = Project::allowing(&format!("[[permission.ask]]\ncommand = 'make'\n{STORE}"));
    let judge = |permissions| {
        let arguments = json!({ "cmd": "make", "sandbox_permissions": permissions });
        project.judge("codex", &recorded(&project, &arguments))
    };
    judge("use_default").denial();
    approve_the_one_that_waits(&project);
    judge("require_escalated").denial();
    assert_eq!(judge("use_default"), Verdict::Silent);
}

#[test]
fn a_review_is_judged_and_uses_nothing_up() {
    let sections = "[[permission.ask]]\ncommand = 'make'\n[[limits]]\ncalls = 1\n";
    let project = Project::allowing(&format!("{VAULT}{sections}{STORE}"));
    let review = |command| {
        let mut event = project.shell("codex", command);
        event["review_only"] = true.into();
        project.judge("codex", &event)
    };
    project.judge("codex", &project.shell("codex", "make")).denial();
    approve_the_one_that_waits(&project);
    assert_has(review("cat vault/db.txt").denial(), "not the vault");
    assert_eq!([review("ls"), review("make")], [Verdict::Silent, Verdict::Silent]);
    assert_eq!(project.report()["calls"], 1);
    assert_eq!(project.judge("codex", &project.shell("codex", "make")), Verdict::Silent);
}

#[test]
fn a_patch_in_the_shell_counts_once_against_each_limit() {
    for (tool, refused_at) in [("*", 0), ("bash", 0), ("edit", 1)] {
        let project = Project::allowing(&format!("[[limits]]\ntool = '{tool}'\ncalls = 2\n"));
        for event in ["a", "b"].iter().flat_map(|file| patch_in_shell(&project, file)) {
            assert_eq!(project.judge("codex", &event), Verdict::Silent, "{tool}");
        }
        project.judge("codex", &patch_in_shell(&project, "c")[refused_at]).denial();
    }
}

#[test]
fn a_patch_in_the_shell_needs_one_approval_and_is_still_judged_as_an_edit() {
    let rules = "[[permission.ask]]\npath = 'docs/**'\n[[permission.deny]]\ntool = 'edit'\npath = 'docs/old'\n";
    let project = Project::allowing(&format!("{rules}{STORE}"));
    for (file, is_applied) in [("docs/new", true), ("docs/old", false)] {
        let [command, patch] = patch_in_shell(&project, file);
        project.judge("codex", &command).denial();
        approve_the_one_that_waits(&project);
        assert_eq!(project.judge("codex", &command), Verdict::Silent);
        assert_eq!(project.judge("codex", &patch) == Verdict::Silent, is_applied);
    }
    let [_, mut unapproved] = patch_in_shell(&project, "docs/new");
    unapproved["parent_tool_use_id"] = "call-2".into();
    assert_has(project.judge("codex", &unapproved).denial(), "approvals approve");
}

#[test]
fn a_remote_target_is_not_looked_up_here() {
    let project = Project::allowing(VAULT);
    symlink("vault", project.path("link")).unwrap();
    let remote = |mut event: Value| {
        event["tool_target_is_remote"] = true.into();
        project.judge("codex", &event)
    };
    project.judge("codex", &project.edit("codex", "link/a")).denial();
    assert_eq!(remote(project.edit("codex", "link/a")), Verdict::Silent);

    let mut elsewhere = project.edit("codex", "vault/a");
    elsewhere["cwd"] = "/srv/checkout".into();
    assert_has(remote(elsewhere).denial(), "not the vault");

    let patch = "*** Begin Patch\n*** Add File: a\n+KEY=[REDACTED]\n*** End Patch";
    let marked = project.before("codex", "apply_patch", json!({ "command": patch }));
    assert_has(remote(marked).denial(), "another machine");
}

#[test]
fn an_input_that_is_no_object_is_judged() {
    let project = Project::allowing(&format!("{VAULT}[[permission.deny]]\ntool = 'drop'"));
    for input in [json!(null), json!("text"), json!([1])] {
        let judge = |tool| project.judge("codex", &project.before("codex", tool, input.clone()));
        assert_eq!(judge("mcp__db__list"), Verdict::Silent);
        judge("mcp__db__drop").denial();
    }
    let line = project.before("codex", "Bash", json!("cat vault/db.txt"));
    assert_has(project.judge("codex", &line).denial(), "not the vault");
}

#[test]
fn a_redacted_result_is_labelled_and_says_where_its_whole_is() {
    let project = Project::allowing("");
    for lines in [1, 5000] {
        let text = format!("{}\n{}", secret(), "line\n".repeat(lines));
        let reply = project.reply("codex", &after("codex", &project.shell("codex", "ls"), &text));
        let reason = reply["reason"].as_str().unwrap();
        assert_has(reason, "The call ran. Its result, redacted:\n[REDACTED]");
        assert_eq!(reason.matches("line\n").count(), lines);
        assert_eq!(reason.starts_with("If the middle"), lines > 1);
    }
}

#[test]
fn a_command_that_the_transcript_shows_to_have_failed_is_recorded_so() {
    for (code, outcome) in [(0, "succeeded"), (3, "failed")] {
        let project = Project::allowing("");
        let before = recorded(&project, &json!({ "cmd": "make" }));
        project.judge("codex", &before);
        let rows = [("call-1", code), ("call-10", 3 - code)].map(|(id, code)| {
            let item = json!({ "type": "CommandExecution", "id": id, "exit_code": code });
            format!("{}\n", json!({ "payload": { "type": "item_completed", "item": item } }))
        });
        project.write("rollout.jsonl", rows.concat());
        let ended = |text: &str| {
            feed(&mut project.hook_command("codex"), after("codex", &before, text).to_string())
        };
        assert!(ended("no such target").status.success());
        assert_eq!(project.report()["outcomes"], json!({ outcome: 1 }));
        let shown = String::from_utf8(ended(&secret()).stderr).unwrap();
        assert!(shown.contains("[REDACTED]") && !shown.contains(&secret()), "{shown}");
    }
}

#[test]
fn a_script_gets_a_failed_command_where_the_agents_own_would() {
    let script = "[[hooks]]\nevent = 'PostToolUse'\ncommand = '! grep -q customer'";
    let project = Project::allowing(script);
    let item = json!({ "type": "CommandExecution", "id": "call-1", "exit_code": 1 });
    let codex = recorded(&project, &json!({ "cmd": "cat list missing" }));
    project.write("rollout.jsonl", format!("{}\n", json!({ "payload": { "item": item } })));
    for (agent, before) in [("codex", codex), ("gemini", project.shell("gemini", "cat a b"))] {
        let ended = |text: &str| {
            let mut event = after(agent, &before, text);
            if agent == "gemini" {
                event["tool_response"]["llmContent"] = format!("{text}\nExit Code: 1").into();
            }
            project.reply(agent, &event)
        };
        assert_eq!(ended("nobody"), json!({}));
        let reply = ended("a customer").to_string();
        assert!(reply.contains("was withheld") && !reply.contains("a customer"), "{reply}");
    }
    assert_eq!(project.report()["outcomes"]["succeeded"], Value::Null);

    let mut failure = project.shell("claude", "cat list missing");
    failure["hook_event_name"] = "PostToolUseFailure".into();
    failure["error"] = "a customer".into();
    let project = Project::allowing("[[hooks]]\nevent = 'PostToolUse'\ncommand = 'touch ran'");
    project.reply("claude", &failure);
    assert!(!project.path("ran").exists());
}
