//! Rules about MCP servers.

use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::policy::Effect::{self, Allow, Ask, Deny};
use tower_tool::policy::Policy;
use tower_tool::policy::rules::{Aliases, Rule, Rules};

fn effect(default: Effect, rule: &Rule, call: ToolCall) -> Effect {
    Rules::builder(default).rule(rule.clone()).build().unwrap().decide(&call).effect()
}

fn call(server: &str, tool: &str) -> ToolCall {
    ToolCall::new(tool, json!({})).with_server(server)
}

#[test]
fn one_rule_denies_every_server_but_ours() {
    let rule = Rule::deny().servers("*").except(["our-db", "ours"]);
    let also = |name| Aliases::new().with_servers([name]);
    assert_eq!(effect(Allow, &rule, call("ours", "a")), Allow);
    assert_eq!(effect(Allow, &rule, call("theirs", "a")), Deny);
    assert_eq!(effect(Allow, &rule, call("theirs", "ours")), Deny);
    assert_eq!(effect(Allow, &rule, ToolCall::new("bash", json!({}))), Allow);
    assert_eq!(effect(Allow, &rule, call("our_db", "a").with_extension(also("our-db"))), Allow);
    assert_eq!(effect(Allow, &rule, call("ours", "a").with_extension(also("ours__not"))), Deny);
}

#[test]
fn an_exception_that_lists_tools_still_holds() {
    let rule = Rule::deny().servers("github").except("get_*");
    assert_eq!(effect(Allow, &rule, call("github", "get_issue")), Allow);
    assert_eq!(effect(Allow, &rule, call("github", "merge")), Deny);
    let rule = Rule::deny().servers("git").except("git*");
    assert_eq!(effect(Allow, &rule, call("git", "push")), Deny);
    let rule = Rule::deny().servers("*").tools("delete_*").except("delete_draft");
    assert_eq!(effect(Allow, &rule, call("mail", "delete_draft")), Allow);
    let rule = Rule::allow().servers("*").except(["delete_*", "theirs"]);
    assert_eq!(effect(Ask, &rule, call("ours", "delete_all")), Ask);
    assert_eq!(effect(Ask, &rule, call("theirs", "get")), Ask);
    assert_eq!(effect(Ask, &rule, call("ours", "get")), Allow);
}

#[cfg(feature = "cel")]
#[test]
fn a_condition_reads_the_server() {
    let rule = Rule::deny().when("!(server in ['', 'ours'])");
    assert_eq!(effect(Allow, &rule, call("theirs", "a")), Deny);
    assert_eq!(effect(Allow, &rule, call("ours", "a")), Allow);
    assert_eq!(effect(Allow, &rule, ToolCall::new("bash", json!({}))), Allow);
}

#[test]
fn a_refusal_says_that_a_tool_was_read_as_a_server() {
    let rules =
        Rules::builder(Allow).rule(Rule::deny().servers("*").except("ping")).build().unwrap();
    let has_hint = |tool| format!("{:?}", rules.decide(&call("a", tool))).contains("lists servers");
    assert!(has_hint("ping"));
    assert!(!has_hint("send"));
}

#[test]
fn a_path_or_a_host_among_excepted_names_is_an_error() {
    let build = |rule: Rule| Rules::builder(Ask).rule(rule).build();
    for (tools, except) in [
        ("write_file", "secret/**"),
        ("write_file", "secret/key"),
        ("write_file", "*.pem"),
        ("fetch", "evil.example"),
        ("write_*", ".env"),
        ("*", "~/.ssh"),
        ("*", "out/**"),
    ] {
        let error = build(Rule::allow().tools(tools).except(except)).unwrap_err().to_string();
        assert!(error.contains(&format!("bad exception `{except}`")), "{error}");
    }
    for (tools, except) in
        [("files.*", "files.write"), ("*", "resources/read"), ("read_file", "resources/read")]
    {
        let rule = Rule::allow().tools(tools).except(except);
        assert_eq!(effect(Ask, &rule, call("ours", except)), Ask);
    }
}
