//! The same call and policy, given to `hook`, `proxy`, `check`, `test` and `simulate`.

mod each;
mod flow;
mod mcp_client;

use std::os::unix::fs::symlink;

use serde::Deserialize;
use serde_json::{Value, json};
use tower_tool::policy::Effect::{self, Allow, Ask, Deny};

use self::each::{Case, Doors};
use self::mcp_client::McpClient;
use crate::agents::support::{ALLOW_ALL, Project, Verdict, feed};

/// A model-labelled row of `rules/cases/decisions.jsonl`.
#[derive(Deserialize)]
struct Row {
    config: String,
    #[serde(default)]
    flags: Vec<String>,
    tool: String,
    input: Value,
    expect: String,
}

fn rows() -> Vec<Row> {
    let lines = include_str!("../rules/cases/decisions.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn promise_16_every_door_gives_the_same_answer_to_the_decision_cases() {
    let rows: Vec<_> = rows().into_iter().filter(|row| row.expect != "error").collect();
    for group in rows.chunk_by(|a, b| (&a.config, &a.flags) == (&b.config, &b.flags)) {
        let doors = Doors::new(&group[0].config).with_flags(&group[0].flags);
        doors.project.write(".env", "");
        doors.project.write("app/main.rs", "");
        symlink("../.env", doors.project.path("app/notes")).unwrap();

        let cases: Vec<_> =
            group.iter().map(|row| Case::tool(&row.tool, row.input.clone())).collect();
        for (row, answer) in group.iter().zip(doors.common_answers(&cases)) {
            let is_right = match &*row.expect {
                "not allow" => answer != Allow,
                expected => answer.to_string() == expected,
            };
            assert!(is_right, "{} gave {answer}", row.input);
        }
    }
}

#[test]
fn promise_16_every_door_refuses_a_faulty_policy() {
    let row = rows().into_iter().find(|row| row.expect == "error").unwrap();
    let project = Project::new(&row.config);
    project.write("journal.jsonl", "");
    let event = project.before("claude", &row.tool, row.input).to_string();
    for door in
        ["hook --agent claude", "proxy -- true", "check t {}", "test", "simulate journal.jsonl"]
    {
        let mut args: Vec<_> = door.split(' ').collect();
        args.splice(1..1, ["--config", "tower-tool.toml"]);
        let output = feed(&mut project.command(&args), &event);
        assert_eq!(output.status.code(), Some(2), "{door}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("tower-tool.toml:"), "{door}");
    }
}

#[test]
fn promise_16_a_rule_may_have_any_name() {
    for name in ["pin", "hook files", "default", "only(a)", "redaction marker", "invalid input"] {
        let doors = Doors::new(&format!(
            "[permission]\ndefault = 'ask'\n\
             deny = [{{ name = '{name}', tool = 'erase' }}]\n"
        ));
        let cases = [Case::tool("erase", json!({})), Case::tool("other", json!({}))];
        assert_eq!(doors.common_answers(&cases), [Deny, Ask], "{name}");
    }
}

#[test]
fn promise_16_an_allow_rule_named_default_lifts_the_prompt() {
    let project = Project::allowing("allow = [{ name = 'default', command = 'ls' }]");
    assert_eq!(project.judge("claude", &project.shell("claude", "ls")), Verdict::Allow);
    assert_eq!(project.judge("claude", &project.shell("claude", "pwd")), Verdict::Silent);
}

#[test]
fn promise_16_a_denial_may_have_any_reason() {
    let doors = Doors::new(&format!(
        "{ALLOW_ALL}deny = [{{ tool = 'erase', reason = 'the call needs approval (by mail)' }}]"
    ));
    assert_eq!(doors.common_answers(&[Case::tool("erase", json!({}))]), [Deny]);
}

#[test]
fn promise_16_a_route_is_followed_by_any_name_of_its_tool() {
    let doors = Doors::new(&format!(
        "{ALLOW_ALL}deny = [{{ tool = 'jail' }}]\n\
         [[routes]]\ntool = ['Bash', 'erase', 'read_file']\nto = 'jail'"
    ));
    let cases = [
        Case::Agent("Bash", json!({ "command": "ls" })),
        Case::Agent("Write", json!({ "file_path": "a", "content": "" })),
        Case::tool("erase", json!({})),
        // Rules for `read_file` apply to a resource, but its routes do not.
        Case::Resource("file:///notes.md".into()),
    ];
    assert_eq!(doors.common_answers(&cases), [Deny, Allow, Deny, Allow]);
}

#[test]
fn promise_16_a_resource_is_judged_as_the_file_that_it_names() {
    let doors = Doors::new(
        "[permission]\ndefault = 'ask'\nallow = [{ read_only = true, path = 'docs/**' }]\n\
         deny = [{ tool = 'read_file', path = '.env' }, { path = '*.pem' }]",
    );
    let file = |name| format!("file://{}", doors.project.path(name).display());
    let uris = [
        file(".env"),
        file("docs/a.md"),
        file("a.md"),
        "repo://acme/a.pem".into(),
        "repo://acme/a.md".into(),
    ];
    assert_eq!(doors.common_answers(&uris.map(Case::Resource)), [Deny, Allow, Ask, Deny, Ask]);
    assert_eq!(doors.check(&Case::tool("resources/read", json!({ "path": ".env" }))), Deny);
}

#[test]
fn promise_16_an_agents_reading_tools_are_read_only() {
    let doors = Doors::new("[permission]\ndefault = 'deny'\nallow = [{ read_only = true }]");
    let cases = ["Read", "Write"].map(|tool| Case::Agent(tool, json!({ "file_path": "a" })));
    assert_eq!(doors.common_answers(&cases), [Allow, Deny]);
}

#[test]
fn promise_16_the_stand_in_for_a_read_only_tool_is_not_read_only() {
    let doors = Doors::new(
        "[permission]\ndefault = 'deny'\nallow = [{ read_only = true }]\n\
         [[routes]]\ntool = ['Read', 'resources/read']\nto = 'jail'",
    );
    let read = Case::Agent("Read", json!({ "file_path": "a" }));
    assert_eq!(doors.common_answers(&[read, Case::Resource("file:///a".into())]), [Deny, Deny]);
}

#[test]
fn promise_16_simulate_counts_paths_from_the_roots_that_the_proxy_was_given() {
    let doors = Doors::new(&format!("{ALLOW_ALL}deny = [{{ path = 'private/**' }}]"));
    let case = Case::tool("read", json!({ "path": "notes.md" }));
    let answer_under = |policy: &str, journal: &str| -> Effect {
        let proxy = doors.project.command(&["proxy", "--config", policy, "--journal", journal]);
        let mut client = McpClient::start(&doors.project, proxy, std::slice::from_ref(&case));
        client.give_root(&doors.project.path("private"));
        let answer = client.send(&case);
        client.close();
        answer
    };
    assert_eq!(answer_under("tower-tool.toml", "denied.jsonl"), Deny);
    assert_eq!(answer_under("open.toml", "ran.jsonl"), Allow);
    assert_eq!(doors.simulate("denied.jsonl", "tower-tool.toml"), [Deny]);
    assert_eq!(doors.simulate("ran.jsonl", "tower-tool.toml"), [Deny]);
}

#[test]
fn promise_16_the_journal_says_what_decided() {
    let project = Project::new(
        "[permission]\ndefault = 'allow'\nask = [{ command = 'make' }]\n\
         [[hooks]]\nevent = 'PreToolUse'\ntool = 'Write'\ncommand = 'exit 2'",
    );
    project.judge("claude", &project.shell("claude", "ls"));
    project.judge("codex", &project.shell("codex", "make"));
    project.judge("claude", &project.edit("claude", "a"));
    let is_decision = |line: &&Value| line["event"].as_str().unwrap().starts_with("permission.");
    let journal = project.journal();
    let decisions = journal.iter().filter(is_decision);
    let decisions: Value =
        decisions.map(|line| json!([line["data"]["effect"], line["data"]["source"]])).collect();
    assert_eq!(decisions, json!([["allow", "default"], ["ask", "rule"], ["deny", "script"]]));

    // A script's denial stands whatever the rules become.
    let args = ["simulate", "journal.jsonl", "--config", "tower-tool.toml", "--json"];
    let summary: Value = serde_json::from_str(&project.run(&args)).unwrap();
    assert_eq!((&summary["same"], &summary["not_judged"]), (&json!(2), &json!(1)));
}
