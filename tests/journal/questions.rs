//! The report's table of users, and its rules in place of questions.

use serde_json::{Value, json};
use tower_tool::config::Config;
use tower_tool::journal::Report;
use tower_tool::policy::{Answer, ApprovalRequest, Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{Principal, ToolCall};

use crate::journal::support::{Scratch, figures, line};

const ASK: &str = "[permission]\ndefault = 'ask'\n";

/// Every call is asked about. Those of `eve` are declined, and all others approved.
async fn report_on(policy: &str, calls: &[(&str, &Value)]) -> Report {
    let file = Scratch::new();
    let approver = |request: ApprovalRequest| async move {
        let is_eve = request.call().principal().is_some_and(|user| user.id() == "eve");
        if is_eve { Answer::Decline("no".into()) } else { Answer::Once }
    };
    let builder = Config::from_toml(policy, ".").unwrap().approver(approver).builder();
    let runtime = builder.journal(file.journal()).fallback(MockTool::new()).start().await.unwrap();
    for (user, input) in calls {
        let call = ToolCall::new("tool", (*input).clone()).with_principal(Principal::new(*user));
        let _ = runtime.execute(call).await;
    }
    runtime.shutdown().await;
    file.report()
}

#[tokio::test]
async fn calls_are_counted_by_user() {
    let input = &json!({});
    let report = report_on(ASK, &[("eve", input), ("ann", input), ("ann", input)]).await;
    let row =
        |user: &Value| json!([user["user"], user["calls"], user["refused"], user["questions"]]);
    let rows: Vec<_> = figures(&report)["users"].as_array().unwrap().iter().map(row).collect();
    assert_eq!(json!(rows), json!([["ann", 2, 0, 2], ["eve", 1, 1, 1]]));
    assert!(report.to_string().contains("\nUser  Calls  Errors  Refused  Questions"), "{report}");
}

#[tokio::test]
async fn the_rule_allows_what_was_approved_and_not_its_neighbours() {
    let command = |text: &str| json!({ "command": text });
    for (approved, neighbour, part) in [
        (command("cargo test"), command("cargo test --all"), "command = \"cargo test\""),
        (command("rm *.o"), command("rm a.o"), "when"),
        (command("cd x && rm y"), command("rm y"), "when"),
        (command("echo 'a\"\n\u{1b}\u{202e}'"), command("echo a"), "when"),
        (json!({ "path": "a.md" }), json!({ "path": "docs/a.md" }), "path = \"./a.md\""),
        (json!({ "path": "a", "repo": "x" }), json!({ "path": "a", "repo": "y" }), "input.repo"),
        (json!({ "path": "." }), json!({ "path": "src" }), "when"),
        (json!({ "amount": 5, "to": ["b"] }), json!({ "amount": 6, "to": ["b"] }), "input =="),
    ] {
        let report = report_on(ASK, &[("ann", &approved), ("bob", &approved)]).await;
        let found = figures(&report);
        let rule =
            found["always_approved"][0]["rule"].as_str().unwrap_or_else(|| panic!("{approved}"));
        assert!(rule.contains(part) && report.to_string().contains(rule), "{rule}");
        assert!(!rule.contains(['\u{1b}', '\u{202e}']));
        let config = Config::from_toml(&format!("{ASK}{rule}"), ".").unwrap();
        let effect = |tool, input| config.rules().decide(&ToolCall::new(tool, input)).effect();
        let effects = [
            effect("tool", approved.clone()),
            effect("other", approved),
            effect("tool", neighbour),
        ];
        assert_eq!(effects, [Effect::Allow, Effect::Ask, Effect::Ask], "{rule}");
    }
}

#[tokio::test]
async fn no_rule_is_offered_after_a_no_for_one_yes_or_for_an_input_that_is_not_whole() {
    let (ls, long) = (&json!({ "command": "ls" }), &json!({ "command": "ls ".repeat(400) }));
    let (folder, inside) = (&json!({ "path": "src" }), &json!({ "path": "./src/key" }));
    for calls in [
        &[("ann", ls)][..],
        &[("ann", ls), ("eve", ls), ("ann", ls)],
        &[("ann", long), ("ann", long)],
        &[("ann", folder), ("ann", folder), ("eve", inside)],
    ] {
        assert_eq!(figures(&report_on(ASK, calls).await).get("always_approved"), None, "{calls:?}");
    }
}

#[test]
fn a_question_without_an_answer_counts_as_a_no() {
    let data =
        json!({ "tool": "bash", "input": { "command": "ls" }, "answer": "once", "waited_us": 1 });
    let events = ["tool.requested", "approval.requested", "approval.resolved", "tool.started"];
    let call = |id, lines| {
        events[..lines]
            .iter()
            .map(|event| line("a", 0, event, id, data.clone()))
            .collect::<String>()
    };
    let offers =
        |text: String| figures(&Scratch::holding(text).report()).get("always_approved").is_some();
    assert!(offers(call(1, 4) + &call(2, 4)));
    assert!(!offers(call(1, 4) + &call(2, 4) + &call(3, 2)));
}

#[tokio::test]
async fn no_rule_is_offered_where_an_ask_rule_would_overrule_it() {
    let policy = format!("{ASK}[[permission.ask]]\nname = 'careful'\ntool = 'tool'");
    let report = report_on(&policy, &[("ann", &json!({})), ("ann", &json!({}))]).await;
    assert_eq!(figures(&report).get("always_approved"), None, "{report}");
}
