use tower_tool::layer::{BoxLayer, Next, PermissionLayer, RouteLayer, TimeoutLayer, from_fn};
use tower_tool::policy::Decision;
use tower_tool::testing::MockTool;
use tower_tool::trail::Changed;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolResult};

use crate::layers::support::*;

fn both_ways() -> [RouteLayer; 2] {
    [RouteLayer::new().always("first", "second"), RouteLayer::new().on_failure("first", "second")]
}

async fn run(
    layers: impl IntoIterator<Item = BoxLayer>,
    first: &MockTool,
    second: &MockTool,
) -> ToolResult {
    let tools = [Tool::new("first", first.clone()), Tool::new("second", second.clone())];
    Runtime::builder()
        .layer(BoxLayer::from_iter(layers))
        .tools(tools)
        .start()
        .await
        .unwrap()
        .execute(call("first"))
        .await
}

#[tokio::test]
async fn the_stand_in_answers_and_the_trail_says_so() {
    for (route, first_runs) in both_ways().into_iter().zip([0, 1]) {
        let first = broken();
        let output = run([BoxLayer::new(route)], &first, &saying("second")).await.unwrap();
        assert_eq!((output.to_text().as_str(), first.call_count()), ("second", first_runs));
        let trail = output.trail().unwrap();
        assert_eq!(
            (trail.original_name(), trail.ran().unwrap().0, trail.revisions()[0].changed()),
            ("first", "second", Changed::Tool)
        );
    }
}

#[tokio::test]
async fn success_refusals_bad_input_and_fatal_errors_get_no_stand_in() {
    use ErrorKind::*;
    let errors = [Denied, Declined, InvalidInput, Cancelled, InterceptorFailed]
        .map(|kind| ToolError::new(kind, "no"));
    let tools =
        errors.into_iter().chain([ToolError::failed("no").fatal()]).map(|error| giving(Err(error)));
    for first in tools.chain([saying("no")]) {
        let second = MockTool::new();
        let result =
            run([BoxLayer::new(RouteLayer::new().on_failure("first", "second"))], &first, &second)
                .await;
        assert!(text(&result).starts_with("no") && second.call_count() == 0);
    }
}

#[tokio::test]
async fn stand_ins_are_tried_in_order_and_routes_do_not_loop() {
    let (first, second) = (broken(), giving(Err(ToolError::failed("second failed"))));
    let route = RouteLayer::new()
        .on_failure("first", "missing")
        .on_failure("*", "first")
        .on_failure("first", "second");
    let error = run([BoxLayer::new(route)], &first, &second).await.unwrap_err();
    let [of_first, of_missing] = error.output().context() else { panic!("{error}") };
    assert!(error.to_string().starts_with("second failed\n"));
    assert_eq!(of_first, "`missing` stood in for `first`, which had failed: failure 1");
    assert!(of_missing.starts_with("`second` stood in for `missing`"));
    assert_eq!((first.call_count(), second.call_count()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_model_hears_of_a_first_tool_that_was_cut_short() {
    let layers = [
        BoxLayer::new(RouteLayer::new().on_failure("first", "second").assume_idempotent("first")),
        BoxLayer::new(TimeoutLayer::new(SECOND)),
    ];
    let result = run(layers, &MockTool::new().delay(5 * SECOND), &saying("second")).await;
    assert_eq!(
        text(&result),
        "second\n`first` was cut short, so its effect may have happened. A stand-in was called."
    );
}

fn cut_short() -> [(MockTool, ErrorKind); 2] {
    [
        (MockTool::new().delay(5 * SECOND), ErrorKind::TimedOut),
        (MockTool::answering(|_| panic!("half way")), ErrorKind::Panicked),
    ]
}

#[tokio::test(start_paused = true)]
async fn no_stand_in_repeats_an_effect_that_may_have_happened() {
    for (first, ending) in cut_short() {
        let second = MockTool::new();
        let layers = [
            BoxLayer::new(RouteLayer::new().on_failure("first", "second")),
            BoxLayer::new(TimeoutLayer::new(SECOND)),
        ];
        let error = run(layers, &first, &second).await.unwrap_err();
        assert_eq!((error.kind(), second.call_count()), (ending, 0));
        assert!(error.to_string().ends_with("its effect may have happened."), "{error}");
    }
}

#[tokio::test]
async fn no_stand_in_follows_a_layers_failure_that_hides_the_tools_success() {
    let failing_after = from_fn(|call, next: Next| async move {
        next.run(call).await?;
        Err(ToolError::failed("the ledger is down"))
    });
    let route = RouteLayer::new().on_failure("first", "second");
    let (first, second) = (MockTool::new(), MockTool::new());
    let result = run([BoxLayer::new(route), BoxLayer::new(failing_after)], &first, &second).await;
    assert_eq!((kind(&result), second.call_count()), (Some(ErrorKind::Failed), 0));
}

#[tokio::test(start_paused = true)]
async fn the_tool_that_really_ran_decides_whether_an_unknown_outcome_is_safe() {
    for (ran, stand_in_runs) in [("get", 1), ("put", 1), ("pay", 0)] {
        for (tool, _) in cut_short() {
            let second = MockTool::new();
            let runtime = Runtime::builder()
                .layer(RouteLayer::new().on_failure("get", "second"))
                .layer(RouteLayer::new().always("get", ran))
                .layer(TimeoutLayer::new(SECOND))
                .tool(Tool::new("get", tool.clone()).read_only())
                .tool(Tool::new("put", tool.clone()).idempotent())
                .tools([Tool::new("pay", tool), Tool::new("second", second.clone())])
                .start()
                .await
                .unwrap();
            let _ = runtime.execute(call("get")).await;
            assert_eq!(second.call_count(), stand_in_runs, "{ran}");
        }
    }
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn a_file_says_under_retry_that_falling_back_is_safe() {
    const FILE: &str = "[permission]\ndefault = 'allow'\n[timeout]\ndefault = '1s'\n\
                        [[routes]]\ntool = 'first'\non_failure = 'second'\n";
    for (retry, stand_in_runs) in
        [("", 0), ("[retry]\nattempts = 1\nassume_idempotent = 'first'", 1)]
    {
        let config = tower_tool::config::Config::from_toml(&format!("{FILE}{retry}"), ".").unwrap();
        let second = MockTool::new();
        let _ = run([config.layer()], &MockTool::new().delay(5 * SECOND), &second).await;
        assert_eq!(second.call_count(), stand_in_runs);
    }
}

fn for_second(decision: Decision) -> impl Fn(&ToolCall) -> Decision {
    move |call| if call.name() == "second" { decision.clone() } else { Decision::allow() }
}

#[tokio::test]
async fn the_stand_in_passes_permission_in_either_order() {
    for route in both_ways().map(BoxLayer::new) {
        let (second, person) = (MockTool::new(), Person::agreeing());
        let deny = BoxLayer::new(PermissionLayer::new(for_second(Decision::deny("closed"))));
        let ask = BoxLayer::new(
            PermissionLayer::new(for_second(Decision::ask("risky"))).approver(person.clone()),
        );
        for layers in [[&route, &deny], [&deny, &route], [&ask, &route]] {
            assert_eq!(
                kind(&run(layers.map(Clone::clone), &broken(), &second).await),
                Some(ErrorKind::Denied)
            );
        }
        assert_eq!((second.call_count(), person.asked()), (0, 0));
        run([route, ask], &broken(), &second).await.unwrap();
        assert_eq!((second.call_count(), person.asked()), (1, 1));
    }
}

#[tokio::test]
async fn the_stand_in_passes_the_guards() {
    for route in both_ways() {
        let second = MockTool::new();
        let builder = Runtime::builder().layer(route).guard(for_second(Decision::deny("closed")));
        let runtime = builder
            .tools([Tool::new("first", broken()), Tool::new("second", second.clone())])
            .start()
            .await
            .unwrap();
        assert_eq!(
            (kind(&runtime.execute(call("first")).await), second.call_count()),
            (Some(ErrorKind::Denied), 0)
        );
    }
}

#[cfg(feature = "schema")]
#[tokio::test]
async fn the_stand_in_passes_its_schema() {
    for route in both_ways() {
        let second = MockTool::new();
        let strict = Tool::new("second", second.clone())
            .input_schema(serde_json::json!({"type": "object", "required": ["path"]}));
        let runtime = Runtime::builder()
            .layer(route)
            .tools([Tool::new("first", broken()), strict])
            .start()
            .await
            .unwrap();
        assert_eq!(
            (kind(&runtime.execute(call("first")).await), second.call_count()),
            (Some(ErrorKind::InvalidInput), 0)
        );
    }
}
