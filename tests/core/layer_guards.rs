//! A permission layer's denials are a guard, however the layer joins a runtime.

use serde_json::json;
use tower::ServiceBuilder;
use tower_tool::layer::*;
use tower_tool::policy::{Answer, Decision, Policy};
use tower_tool::testing::{MockTool, ScriptedApprover};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolSpec};

use crate::core::support::*;

const TOOLS: [&str; 3] = ["read", "rm", "safe_rm"];

/// Denies the tools that it lists.
struct Denies(&'static [&'static str]);

impl Policy for Denies {
    fn decide(&self, call: &ToolCall) -> Decision {
        if self.0.contains(&call.name()) { Decision::deny("listed") } else { Decision::allow() }
    }

    fn always_denies(&self, tool: &ToolSpec, _: Option<&tower_tool::Principal>) -> bool {
        self.0.contains(&tool.name())
    }
}

fn denies(tools: &'static [&'static str]) -> PermissionLayer {
    PermissionLayer::new(Denies(tools))
}

fn cache() -> BoxLayer {
    BoxLayer::new(from_fn(|_, _| async { Ok(ToolOutput::text("cached")) }))
}

fn broken() -> BoxLayer {
    BoxLayer::new(from_fn(|_, _| async { Err(ToolError::failed("the ledger is down")) }))
}

async fn with_tools(layers: BoxLayer) -> Runtime {
    let tools = TOOLS.map(|name| Tool::new(name, MockTool::new()));
    Runtime::builder().layer(layers).tools(tools).start().await.unwrap()
}

fn offered(runtime: &Runtime) -> Vec<String> {
    runtime.offered_tools().iter().map(|tool| tool.name().to_owned()).collect()
}

/// The tools whose calls get an answer. All others must be denied.
async fn answered(runtime: &Runtime) -> Vec<&'static str> {
    let mut answered = Vec::new();
    for tool in TOOLS {
        match kind(&runtime.execute(ToolCall::from_json(tool, "{}")).await) {
            None => answered.push(tool),
            error => assert_eq!(error, Some(ErrorKind::Denied)),
        }
    }
    answered
}

#[tokio::test]
async fn promise_14_a_permission_layer_is_as_strong_inside_any_other_layer() {
    let no_rm = || denies(&["rm"]);
    let spellings = [
        BoxLayer::new(no_rm()),
        BoxLayer::new(ServiceBuilder::new().concurrency_limit(4).layer(no_rm())),
        BoxLayer::new((RedactLayer::new(), no_rm())),
        BoxLayer::new(OptionLayer::new(Some(no_rm()))),
        BoxLayer::new(only("*", no_rm())),
        BoxLayer::new(only("r*", only("*m", denies(&TOOLS)))),
    ];
    for (index, layer) in spellings.into_iter().enumerate() {
        let runtime = with_tools(stack([cache(), layer])).await;
        assert_eq!(answered(&runtime).await, ["read", "safe_rm"], "{index}");
        assert_eq!(offered(&runtime), ["read", "safe_rm"], "{index}");
    }
}

#[cfg(feature = "config")]
#[tokio::test]
async fn promise_14_the_layer_of_a_configuration_file_is_a_guard_too() {
    let file = "[permission]\ndefault = 'allow'\n[[permission.deny]]\ntool = 'rm'";
    let config = tower_tool::config::Config::from_toml(file, ".").unwrap();
    let runtime = with_tools(stack([cache(), config.layer()])).await;
    assert_eq!(answered(&runtime).await, ["read", "safe_rm"]);
    assert_eq!(offered(&runtime), ["read", "safe_rm"]);
}

#[tokio::test]
async fn promise_14_a_cache_does_not_get_around_a_policy_that_awaits() {
    let awaiting = PermissionLayer::from_async(|call| async move { Denies(&["rm"]).decide(&call) });
    let runtime = with_tools(stack([cache(), BoxLayer::new(awaiting)])).await;
    assert_eq!(answered(&runtime).await, ["read", "safe_rm"]);
}

#[tokio::test]
async fn an_interceptors_permission_layer_guards_until_it_is_disposed() {
    let runtime = with_tools(stack([])).await;
    runtime.add_interceptor("cache", cache());
    let registration = runtime.add_interceptor("no rm", denies(&["rm"]));
    assert_eq!(answered(&runtime).await, ["read", "safe_rm"]);
    assert_eq!(offered(&runtime), ["read", "safe_rm"]);

    registration.dispose();
    assert_eq!(answered(&runtime).await, TOOLS);
    assert_eq!(offered(&runtime), TOOLS);
}

#[tokio::test]
async fn a_tools_own_permission_layer_guards_that_tool_alone() {
    let tools = TOOLS.map(|name| match Tool::new(name, MockTool::new()) {
        tool if name == "rm" => tool.layer(denies(&TOOLS)),
        tool => tool,
    });
    let runtime = Runtime::builder().layer(cache()).tools(tools).start().await.unwrap();
    assert_eq!(answered(&runtime).await, ["read", "safe_rm"]);
    assert_eq!(offered(&runtime), ["read", "safe_rm"]);
}

#[tokio::test]
async fn the_guard_beneath_a_route_judges_the_stand_in() {
    let route =
        || BoxLayer::new(RouteLayer::new().always("rm", "safe_rm").always("safe_rm", "read"));
    let cases: [(&[_], &[_]); 2] = [(&["rm"], &TOOLS), (&["safe_rm"], &["read", "safe_rm"])];
    for (denied, expected) in cases {
        for above in [stack([route()]), stack([cache(), route()]), stack([route(), cache()])] {
            let runtime = with_tools(stack([above, BoxLayer::new(denies(denied))])).await;
            assert_eq!(answered(&runtime).await, expected);
            assert_eq!(offered(&runtime), expected);
        }
    }
}

#[tokio::test]
async fn a_call_that_a_layer_above_makes_acceptable_runs() {
    let tool = MockTool::new();
    let (runtime, _) = start((set_path("a"), PermissionLayer::new(no_env)), tool.clone()).await;
    runtime.execute(at(".env")).await.unwrap();
    assert_eq!(tool.inputs(), [json!({"path": "a"})]);
}

#[tokio::test]
async fn an_upper_layers_failure_is_not_told_as_a_denial() {
    let needs_manager = |call: &ToolCall| match call.input()["path"].as_str() {
        Some("free") => Decision::allow(),
        _ => Decision::ask_another_person("over the limit"),
    };
    let person = ScriptedApprover::new([Answer::Once.by("u-2")]);
    let asking = || BoxLayer::new(PermissionLayer::new(needs_manager).approver(person.clone()));
    let tool = MockTool::new();
    let (beneath, _) = start(stack([broken(), asking()]), tool.clone()).await;
    let (rewritten, _) = start(stack([asking(), set_path("b"), broken()]), tool.clone()).await;
    let (guarded, _) = start(broken(), tool.clone()).await;
    guarded.add_guard(needs_manager);
    for (runtime, path) in [(beneath, "a"), (rewritten, "free"), (guarded, "a")] {
        let error = runtime.execute(at(path)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert_eq!(error.to_string(), "the ledger is down");
    }
    assert_eq!((person.requests().len(), tool.call_count()), (0, 0));
}

#[tokio::test]
async fn promise_14_a_denial_holds_for_an_error_that_a_cache_repeats() {
    let permission = || BoxLayer::new(PermissionLayer::new(no_env));
    let above = stack([set_path(".env"), broken(), permission()]);
    let beneath = stack([permission(), set_path(".env"), broken()]);
    for layers in [above, beneath] {
        let (runtime, _) = start(layers, MockTool::new()).await;
        assert_eq!(kind(&runtime.execute(at("a")).await), Some(ErrorKind::Denied));
    }
}
