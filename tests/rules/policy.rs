//! Rules as a policy: in a runtime, as a guard, and when they are built.

use serde_json::json;
use tower_tool::layer::{OptionLayer, PermissionLayer};
use tower_tool::policy::rules::Rule;
use tower_tool::policy::{Answer, ApprovalRequest, Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall};

use crate::rules::project::{Case, Project, answer, sample_rules};

#[tokio::test]
async fn every_case_gets_its_answer_and_only_the_allowed_ones_run() {
    let project = Project::new();
    let (rules, tool) = (project.rules(Effect::Ask, sample_rules()), MockTool::new());
    let builder = Runtime::builder().layer(PermissionLayer::new(rules.clone()));
    let runtime = builder.fallback(tool.clone()).start().await.unwrap();
    for case in Case::all() {
        let call = ToolCall::new(&case.tool, case.input.clone());
        let (effect, before) = (rules.decide(&call).effect(), tool.call_count());
        case.check(&effect.to_string());
        assert_eq!(runtime.execute(call).await.is_ok(), effect == Effect::Allow);
        assert_eq!(tool.call_count() - before, usize::from(effect == Effect::Allow));
    }
}

#[test]
fn deny_applies_to_the_call_as_sent_and_as_changed() {
    let project = Project::new();
    let rules = project.rules(Effect::Allow, sample_rules());
    for (sent, changed) in [(".env", "app/a"), ("app/a", ".env")] {
        let mut call = ToolCall::new("write", json!({"path": sent}));
        call.rewrite("test", |input| input["path"] = changed.into());
        assert_eq!(rules.decide(&call).effect(), Effect::Deny);
        call.redirect("test", "another");
        assert_eq!(rules.decide(&call).effect(), Effect::Deny);
    }
}

#[tokio::test]
async fn only_a_person_approves_what_a_deny_rule_cannot_evaluate() {
    let rules = Project::new().rules(Effect::Allow, sample_rules());
    let layer = PermissionLayer::new(rules.clone());
    let person = layer.clone().approver(|_: ApprovalRequest| async { Answer::Once });
    for (layer, runs) in [(None, 0), (Some(layer.approve_automatically()), 0), (Some(person), 1)] {
        let tool = MockTool::new();
        let builder = Runtime::builder().guard(rules.to_guard()).layer(OptionLayer::new(layer));
        let runtime = builder.tool(Tool::new("bash", tool.clone())).start().await.unwrap();
        let run = |line| runtime.execute(ToolCall::new("bash", json!({"command": line})));
        assert_eq!(run("$CMD push").await.is_ok(), runs == 1);
        assert_eq!(run("git push").await.unwrap_err().kind(), ErrorKind::Denied);
        assert_eq!(tool.call_count(), runs);
    }
}

#[tokio::test]
async fn tools_that_are_always_denied_are_not_offered() {
    let tool = |name| Tool::new(name, MockTool::new());
    let rules = [
        Rule::deny().tools("drop*"),
        Rule::deny().paths([".env"]),
        Rule::allow().read_only(true),
        Rule::ask().tools("write"),
    ];
    for (default, offered) in
        [(Effect::Ask, &["read", "write", "send"][..]), (Effect::Deny, &["read", "write"])]
    {
        let guard = Project::new().rules(default, rules.clone()).to_guard();
        let tools =
            [tool("read").read_only(), tool("write"), tool("send"), tool("drop_table").read_only()];
        let runtime = Runtime::builder().guard(guard).tools(tools).start().await.unwrap();
        assert_eq!(
            runtime.offered_tools().iter().map(|spec| spec.name()).collect::<Vec<_>>(),
            offered
        );
    }
}

#[test]
fn a_decision_names_its_rule_and_the_strictest_wins() {
    let rules = Project::new().rules(
        Effect::Deny,
        [
            Rule::allow().tools("bash"),
            Rule::ask().commands(["git *"]).name("git").reason("it changes history"),
            Rule::deny().commands(["rm *", "git push *"]),
        ],
    );
    for (tool, line, effect, rule, reason) in [
        ("bash", "ls", Effect::Allow, "allow tool bash", ""),
        ("bash", "git add", Effect::Ask, "git", "it changes history"),
        (
            "bash",
            "git push",
            Effect::Deny,
            "deny command git push *",
            "a command that matches `git push *` is not allowed",
        ),
        ("zsh", "ls", Effect::Deny, "default", "no rule allows this call of `zsh`"),
    ] {
        let decision = rules.decide(&ToolCall::new(tool, json!({"command": line})));
        assert_eq!(
            (decision.effect(), decision.rule(), decision.reason()),
            (effect, Some(rule), reason)
        );
    }
}

#[test]
fn an_added_argument_earns_a_call_no_pass() {
    let project = Project::new();
    let rules = project.rules(Effect::Ask, [Rule::allow().paths(["app/**"])]);
    assert_eq!(answer(&rules, "bash", json!({"command": "rm a", "path": "app/a"})), "ask");
    let rules = project.rules(Effect::Ask, [Rule::allow().commands(["ls"])]);
    assert_eq!(answer(&rules, "write", json!({"command": "ls", "path": "a"})), "ask");
    let rules = project.rules(
        Effect::Ask,
        [Rule::allow().tools("edit").paths(["app/**"]), Rule::allow().commands(["ls"])],
    );
    assert_eq!(answer(&rules, "edit", json!({"command": "view", "path": "app/a"})), "allow");
    assert_eq!(answer(&rules, "edit", json!({"command": "ls", "path": "a"})), "ask");
}

#[cfg(feature = "schema")]
#[test]
fn the_schema_tells_which_rules_fit_a_tool() {
    let schema = json!({"type": "object", "properties": {"sql": {"type": "string"}}});
    let spec = Tool::new("query", MockTool::new()).input_schema(schema).spec().clone();
    let project = Project::new();
    let rules = project.rules(
        Effect::Ask,
        [
            Rule::allow().paths(["app/**"]),
            Rule::deny().tools("qeury"),
            Rule::deny().commands(["drop *"]).arg("sql"),
        ],
    );
    assert_eq!(
        rules.warnings(std::slice::from_ref(&spec)),
        [
            "the rule `allow path app/**` fits no argument of its tools: name the one that holds the path in `arg`",
            "the rule `deny tool qeury` fits no tool",
        ]
    );
    let call = ToolCall::new("query", json!({"sql": "select 1", "path": "app/a"})).with_spec(spec);
    assert_eq!(rules.decide(&call).effect(), Effect::Ask);
}

#[test]
fn each_list_of_a_rule_grows_when_it_is_set_again() {
    let deny = Rule::deny().tools("a").tools("b").paths("x").paths("y").arg("one").arg("two");
    let rules = Project::new().rules(Effect::Allow, [deny]);
    for (tool, input) in [("a", json!({"one": "x"})), ("b", json!({"two": "y"}))] {
        assert_eq!(rules.decide(&ToolCall::new(tool, input)).effect(), Effect::Deny);
    }
}
