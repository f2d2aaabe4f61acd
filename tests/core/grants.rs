//! Promises 4 and 5: no order of layers gets past a decision, and guards need no layer.

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::PermissionDenied;
use tower_tool::layer::*;
use tower_tool::policy::{Answer, ApprovalRequest, Decision, Policy};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, Toolbox};

use crate::core::support::*;

fn permission(policy: impl Policy) -> BoxLayer {
    BoxLayer::new(PermissionLayer::new(policy))
}

fn redirect(tool: &'static str) -> BoxLayer {
    BoxLayer::new(from_fn(move |mut call: ToolCall, next: Next| {
        call.redirect("a stand-in", tool);
        next.run(call)
    }))
}

async fn assert_refused(layers: BoxLayer, call: ToolCall) {
    let tool = MockTool::new();
    let tools = ["t", "rm"].map(|name| Tool::new(name, tool.clone()));
    let runtime = Runtime::builder().layer(layers).tools(tools).start().await.unwrap();
    assert_eq!(kind(&runtime.execute(call).await), Some(ErrorKind::Denied));
    assert_eq!(tool.call_count(), 0);
}

fn no_rm(call: &ToolCall) -> Decision {
    if call.name() == "rm" { Decision::deny("too risky") } else { Decision::allow() }
}

#[tokio::test]
async fn promise_04_a_change_after_the_check_is_judged_again() {
    assert_refused(stack([permission(no_env), set_path(".env")]), at("a")).await;
    assert_refused(stack([permission(no_env), permission(no_rm), set_path(".env")]), at("a")).await;
    assert_refused(stack([permission(no_rm), redirect("rm")]), call()).await;
    let skipped = BoxLayer::new(only("rm", PermissionLayer::new(no_rm)));
    assert_refused(stack([skipped, redirect("rm")]), call()).await;

    let tool = MockTool::new();
    let (runtime, _) = start(stack([permission(no_env), set_path("b")]), tool.clone()).await;
    runtime.execute(at("a")).await.unwrap();
    assert_eq!(tool.inputs(), [json!({"path": "b"})]);
}

#[tokio::test]
async fn promise_04_what_a_person_approved_is_what_runs() {
    let asking =
        PermissionLayer::new(always_ask).approver(|_: ApprovalRequest| async { Answer::Once });
    assert_refused(stack([BoxLayer::new(asking), set_path("b")]), at("a")).await;
}

#[tokio::test]
async fn promise_04_a_call_that_a_layer_made_up_is_refused() {
    let forge = BoxLayer::new(from_fn(|_, next: Next| next.run(at(".env"))));
    assert_refused(stack([permission(no_env), forge]), at("a")).await;
}

#[tokio::test]
async fn promise_04_a_clone_from_above_the_check_does_not_shed_it() {
    struct Earlier(ToolCall);
    let keep =
        from_fn(|call: ToolCall, next: Next| next.run(call.clone().with_extension(Earlier(call))));
    let swap = from_fn(|call: ToolCall, next: Next| {
        next.run(call.extension::<Earlier>().unwrap().0.clone())
    });
    let layers = [BoxLayer::new(keep), set_path("a"), permission(no_env), BoxLayer::new(swap)];
    assert_refused(stack(layers), at(".env")).await;
}

#[tokio::test]
async fn promise_04_a_check_outside_a_runtime_or_above_a_plain_toolbox_binds_too() {
    let tool = MockTool::new();
    let (runtime, _) = start(set_path(".env"), tool.clone()).await;
    let outside = PermissionLayer::new(no_env).layer(runtime);
    assert_eq!(kind(&outside.oneshot(at("a")).await), Some(ErrorKind::Denied));

    let toolbox = Toolbox::new([Tool::new("t", tool.clone())]).unwrap();
    let plain = stack([permission(no_env), set_path(".env")]).layer(toolbox);
    assert_eq!(kind(&plain.oneshot(at("a")).await), Some(ErrorKind::Denied));
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn promise_04_under_any_order_of_layers_no_tool_runs_on_a_denied_input() {
    const PATHS: [&str; 4] = ["a", "b", "c", "d"];
    let (mut ran, mut refused) = (0, 0);
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut denied = Vec::new();
        let layers: BoxLayer = (0..random.usize(1..7))
            .map(|_| match (random.u8(..7), random.choice(PATHS).unwrap()) {
                (0 | 1, path) => set_path(path),
                (2, _) => redirect(random.choice(["t", "rm"]).unwrap()),
                (3, path) => BoxLayer::new(from_fn(move |call: ToolCall, next: Next| async move {
                    let mut other = call.clone();
                    other.rewrite("a second try", |input| input["path"] = path.into());
                    let (first, second) = tokio::join!(next.run(call), next.run(other));
                    first.or(second)
                })),
                (_, path) => {
                    let tool = random.choice(["t", "rm"]).unwrap();
                    denied.push((tool, path));
                    let (asks, edit) = (random.bool(), random.choice(PATHS).unwrap());
                    let policy = move |call: &ToolCall| match call.input()["path"] == path {
                        true if call.name() == tool => Decision::deny("listed"),
                        _ if asks => Decision::ask("unlisted"),
                        _ => Decision::allow(),
                    };
                    let approver = move |_: ApprovalRequest| async move {
                        Answer::Edit(json!({"path": edit}))
                    };
                    BoxLayer::new(PermissionLayer::new(policy).approver(approver))
                }
            })
            .collect();
        let tool = MockTool::new();
        let tools = ["t", "rm"].map(|name| Tool::new(name, tool.clone()));
        let runtime = Runtime::builder().layer(layers).tools(tools).start().await.unwrap();
        for path in PATHS {
            refused += usize::from(runtime.execute(at(path)).await.is_err());
        }
        for call in tool.calls() {
            let run = (call.name(), call.input()["path"].as_str().unwrap());
            assert!(!denied.contains(&run), "seed {seed} ran {run:?}");
            ran += 1;
        }
    }
    assert!(ran > 500 && refused > 200, "{ran} ran and {refused} were refused");
}

#[tokio::test]
async fn promise_05_a_guard_holds_with_no_layer_and_against_any_priority() {
    let tool = MockTool::new();
    let guard = |call: &ToolCall| no_env(call).with_rule("no secrets");
    let builder = Runtime::builder().guard(guard).tool(Tool::new("t", tool.clone()));
    let runtime = builder.start().await.unwrap();
    let events = EventRecorder::new(runtime.events());
    assert_eq!(kind(&runtime.execute(at(".env")).await), Some(ErrorKind::Denied));
    assert_eq!(events.payloads::<PermissionDenied>()[0].rule(), Some("no secrets"));

    let first = tower_tool::hook::Hook::new("first").priority(i32::MAX);
    runtime.add_interceptor(first, stack([permission(no_rm), set_path(".env")]));
    assert_eq!(kind(&runtime.execute(at("a")).await), Some(ErrorKind::Denied));
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn a_guard_that_asks_passes_only_an_approved_call() {
    let tool = MockTool::new();
    let (runtime, _) = bare(tool.clone()).await;
    runtime.add_guard(always_ask);
    assert_eq!(
        (kind(&runtime.execute(call()).await), tool.call_count()),
        (Some(ErrorKind::Denied), 0)
    );

    runtime.add_interceptor("approve", PermissionLayer::new(always_ask).approve_automatically());
    runtime.execute(call()).await.unwrap();
}
