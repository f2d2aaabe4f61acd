//! `tower-tool simulate`.

use std::fs::File;

use serde_json::{Value, json};
use tower_tool::config::Config;
use tower_tool::policy::{Answer, ApprovalRequest};
use tower_tool::testing::MockTool;
use tower_tool::{Principal, Tool, ToolCall};

use crate::journal::command::{path, run, run_on};
use crate::journal::support::{Scratch, line};

const ALLOW: &str = "[permission]\ndefault = 'allow'\n";

/// Records `calls` of one user under `policy`. The approver says no to `rm` and yes to the rest.
async fn record(policy: &str, calls: &[(&str, Value)]) -> Scratch {
    let file = Scratch::new();
    let approver = |request: ApprovalRequest| async move {
        if request.call().name() == "rm" { Answer::Decline("no".into()) } else { Answer::Once }
    };
    let config = Config::from_toml(policy, ".").unwrap().approver(approver);
    let builder = config.builder().journal(config.open_journal(Some(&file.path)).unwrap());
    let runtime = builder.fallback(MockTool::new()).start().await.unwrap();
    for (tool, input) in calls {
        let call = ToolCall::new(*tool, input.clone()).with_principal(Principal::new("ann"));
        let _ = runtime.execute(call).await;
    }
    runtime.shutdown().await;
    file
}

/// The exit code and the JSON.
fn simulate(journal: &Scratch, policy: &str, flags: &[&str]) -> (i32, Value) {
    let policy = Scratch::holding(policy);
    let arguments = ["simulate", path(journal), "--config", path(&policy), "--json"];
    let (code, printed, error) = run(&[&arguments, flags].concat());
    (code, serde_json::from_str(&printed).expect(&error))
}

/// How many calls changed, were unknown and stayed the same.
fn counts(journal: &Scratch, policy: &str, flags: &[&str]) -> [u64; 3] {
    let (_, found) = simulate(journal, policy, flags);
    ["changed", "unknown", "same"].map(|count| found[count].as_u64().unwrap())
}

fn deny(rule: &str) -> String {
    format!("{ALLOW}[[permission.deny]]\nname = 'new'\n{rule}\n")
}

#[tokio::test]
async fn it_lists_what_would_change_by_rule_and_nothing_under_the_same_policy() {
    let old = "[permission]\ndefault = 'ask'\n[[permission.allow]]\ntool = 'bash'\n\
               [[permission.deny]]\nname = 'secrets'\npath = '.env'\n";
    let bash = |command| ("bash", json!({ "command": command }));
    let mut calls = vec![bash("git push"), bash("ls && git push -f"), bash("ls")];
    calls.extend([("read", json!({ "path": ".env" })), ("rm", json!({})), ("mail", json!({}))]);
    let journal = record(old, &calls).await;
    let (code, found) = simulate(&journal, old, &[]);
    assert_eq!((code, &found["same"]), (0, &json!(6)));

    let new = old.replace("path = '.env'", "command = 'git push'").replace("secrets", "no-push");
    let (code, found) = simulate(&journal, &new, &[]);
    let group = |group: &Value| json!([group["rule"], group["was"], group["now"], group["count"]]);
    let groups: Vec<_> = found["changes"].as_array().unwrap().iter().map(group).collect();
    let expected = json!([["no-push", "allow", "deny", 2], ["default", "deny", "ask", 1]]);
    assert_eq!((code, json!(groups)), (1, expected));

    let new = Scratch::holding(new);
    let (_, screen, _) = run(&["simulate", path(&journal), "--config", path(&new), "--limit=1"]);
    for part in ["no-push: 2 calls from allow to deny", "git push", "and 1 more", "3 the same"] {
        assert!(screen.contains(part), "{part} in\n{screen}");
    }
}

#[tokio::test]
async fn an_input_that_was_changed_where_it_matters_is_unknown() {
    let (long, secret) = ("echo a; ".repeat(100), format!("ghp_{}", "k7Qz".repeat(9)));
    let many: Value = (0..60_000).map(|n| (format!("a{n}"), json!(n))).collect();
    let patch = |last: &str| {
        let file =
            |name| format!("--- a/{name}\n+++ b/{name}\n@@ -0,0 +1,900 @@\n{}", "+a\n".repeat(900));
        json!({ "patch": file("first") + &file(last) })
    };
    let files: Vec<_> = (0..20).map(|n| format!("{n}.txt")).chain([".env".into()]).collect();
    let (unknown, same, changed) = ([0, 1, 0], [0, 0, 1], [1, 0, 0]);
    for (input, rule, expected) in [
        (json!({ "command": format!("{long} git push") }), "command = 'git push'", changed),
        (json!({ "command": format!("run {secret}") }), "command = 'git push'", unknown),
        (
            json!({ "command": "git", "args": ["-C", long, "push"] }),
            "command = 'git push'",
            changed,
        ),
        (json!({ "command": "ls; ".repeat(300_000) }), "command = 'git push'", unknown),
        (patch(".env"), "path = '.env'", changed),
        (patch("last"), "path = '.env'", same),
        (patch("last"), "when = 'input.patch.contains(\"z\")'", unknown),
        (json!({ "patch": format!("a\n{long}") }), "path = '.env'", unknown),
        (json!({ "command": long }), "path = '.env'\nin_commands = false", same),
        (json!({ "command": long }), "path = '.env'", same),
        (json!({ "command": long }), "tool = 'tool'", changed),
        (json!({ "paths": files }), "path = '.env'", changed),
        (many.clone(), "path = '.env'", unknown),
        (many, "when = 'has(input.z)'", unknown),
        (json!({ "path": "a", "text": long }), "path = '.env'", same),
        (json!({ "path": ".env", "text": long }), "path = '.env'", changed),
        (json!({ "n": 1, "text": long }), "when = 'input.n > 1'", same),
        (json!({ "n": 1, "text": long }), "when = 'input.text.contains(\"z\")'", unknown),
    ] {
        let journal = record(ALLOW, &[("tool", input)]).await;
        assert_eq!(counts(&journal, &deny(rule), &[]), expected, "{rule}: {:.999}", journal.text());
    }

    let journal =
        record(ALLOW, &[("bash", json!({ "command": format!("echo {}; rm a", "a".repeat(600)) }))])
            .await;
    let allow = "[permission]\ndefault = 'deny'\n[[permission.allow]]\ncommand = 'echo *'";
    assert_eq!(counts(&journal, allow, &[]), changed);
    let hidden = format!("{ALLOW}[redact]\ndetail = 'none'");
    let journal = record(&hidden, &[("read", json!({ "path": "a" }))]).await;
    assert_eq!(counts(&journal, &deny("path = '.env'"), &[]), unknown);
}

#[tokio::test]
async fn what_records_never_have_is_unknown_until_a_flag_gives_it() {
    let refund = |amount| ("refund", json!({ "amount": amount }));
    let journal = record(ALLOW, &[refund(5), refund(500)]).await;
    let by_group = deny(r#"when = "input.amount > 100 && !('finance' in principal.groups)""#);
    let by_tenant = deny(r#"when = "principal.attributes.tenant == 'acme'""#);
    for (policy, flags, expected) in [
        (&by_group, &[][..], [0, 1, 1]),
        (&by_group, &["--group", "finance"], [0, 0, 2]),
        (&by_group, &["--group", ""], [1, 0, 1]),
        (&by_tenant, &["--group", "finance"], [0, 2, 0]),
        (&by_tenant, &["--attribute", "tenant=acme"], [2, 0, 0]),
        (&deny(r#"when = "principal.id == 'ann'""#), &[], [2, 0, 0]),
        (&deny("read_only = false"), &[], [0, 2, 0]),
        (&deny("read_only = false"), &["--read-only", "ref*"], [0, 0, 2]),
    ] {
        assert_eq!(counts(&journal, policy, flags), expected, "{policy} {flags:?}");
    }
}

#[tokio::test]
async fn turning_enforcement_on_is_a_change() {
    let enforced = deny("tool = 'drop'");
    let tried = enforced.replacen('\n', "\nenforce = false\n", 1);
    let journal = record(&tried, &[("drop", json!({}))]).await;
    assert_eq!(counts(&journal, &tried, &[]), [0, 0, 1]);
    assert_eq!(counts(&journal, &enforced, &[]), [1, 0, 0]);
}

#[test]
fn a_resource_is_judged_as_the_proxy_judges_it() {
    let read = |input: Value| {
        let data = json!({ "tool": "resources/read", "input": input });
        let lines =
            ["tool.requested", "tool.finished"].map(|event| line("a", 0, event, 1, data.clone()));
        Scratch::holding(lines.concat().replacen('{', r#"{"agent":"mcp","#, 1))
    };
    let (file, page) =
        (read(json!({ "path": ".env" })), read(json!({ "uri": "a://b", "path": "b" })));
    assert_eq!(counts(&file, &deny("tool = 'read_file'\npath = '.env'"), &[]), [1, 0, 0]);
    assert_eq!(counts(&page, "[permission]\ndefault = 'deny'", &[]), [1, 0, 0]);
    assert_eq!(counts(&page, &deny("path = 'b'"), &[]), [1, 0, 0]);
}

#[test]
fn the_calls_of_a_hook_keep_their_aliases_folder_and_read_only_status() {
    let (journal, policy) = (Scratch::new(), Scratch::holding(ALLOW));
    let event = Scratch::holding(
        json!({
            "hook_event_name": "PreToolUse", "session_id": "s", "tool_use_id": "t", "tool_name": "Read",
            "tool_input": { "file_path": "lib.rs" }, "cwd": concat!(env!("CARGO_MANIFEST_DIR"), "/src"),
        })
        .to_string(),
    );
    let hook =
        ["hook", "--agent", "claude", "--config", path(&policy), "--journal", path(&journal)];
    assert_eq!(run_on(File::open(&event.path).unwrap(), &hook).0, 0);
    assert_eq!(journal.lines()[0]["agent"], "claude");
    for rule in ["tool = 'Read'", "path = './src/lib.rs'", "read_only = true"] {
        assert_eq!(counts(&journal, &deny(rule), &[]), [1, 0, 0], "{rule}");
    }

    let required = Scratch::holding(format!("{ALLOW}[journal]\nrequired = true"));
    let unrecorded = ["hook", "--agent", "claude", "--config", path(&required)];
    let (code, _, error) = run_on(File::open(&event.path).unwrap(), &unrecorded);
    assert!(code == 2 && error.contains("--journal"), "{error}");
}

#[tokio::test]
async fn it_agrees_about_access_also_for_a_tool_that_was_declared_read_only() {
    let policy = deny("path = 'src/**'\naccess = 'write'");
    let (journal, config) = (Scratch::new(), Config::from_toml(&policy, ".").unwrap());
    let builder = config.builder().journal(config.open_journal(Some(&journal.path)).unwrap());
    let builder = builder.tool(Tool::new("peek", MockTool::new()).read_only());
    let runtime = builder.fallback(MockTool::new()).start().await.unwrap();
    for (tool, runs) in [("peek", true), ("read", true), ("edit", false), ("poke", false)] {
        let call = ToolCall::new(tool, json!({ "path": "src/lib.rs" }));
        assert_eq!(runtime.execute(call).await.is_ok(), runs, "{tool}");
    }
    runtime.shutdown().await;
    assert_eq!(counts(&journal, &policy, &[]), [0, 2, 2]);
    assert_eq!(counts(&journal, &policy, &["--read-only", "peek"]), [0, 0, 4]);
}
