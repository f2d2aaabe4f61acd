use std::time::Duration;

use tokio::time::sleep;
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::CloseReason;
use tower_tool::layer::BudgetLayer;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall};

use crate::support::*;

/// Which of the calls, each a session and a tool, get through.
async fn passing<const N: usize>(layer: BudgetLayer, calls: [(&str, &str); N]) -> [bool; N] {
    let mut passed = [false; N];
    for (passed, (session, tool)) in passed.iter_mut().zip(calls) {
        let service = layer.clone().layer(MockTool::new());
        *passed = service.oneshot(call(tool).with_session_id(session)).await.is_ok();
    }
    passed
}

#[tokio::test]
async fn a_spent_budget_refuses_and_says_what_to_do() {
    let tool = MockTool::new();
    let service = BudgetLayer::total(2).per_tool().layer(tool.clone());
    for _ in 0..2 {
        service.clone().oneshot(call("search")).await.unwrap();
    }
    let error = service.oneshot(call("search")).await.unwrap_err();
    assert_eq!((error.kind(), error.started(), tool.call_count()), (ErrorKind::Denied, false, 2));
    assert!(
        error.to_string().starts_with(
            "The budget of 2 calls of `search` is used up. Do not call `search` again"
        ),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn counts_are_kept_for_each_session_or_tool_or_both() {
    let calls = [("s1", "a"), ("s1", "b"), ("s2", "a"), ("s1", "a")];
    for one in [|| BudgetLayer::total(1), || BudgetLayer::rate(1, SECOND)] {
        assert_eq!(passing(one(), calls).await, [true, false, true, false]);
        assert_eq!(passing(one().per_tool(), calls).await, [true, true, true, false]);
        assert_eq!(passing(one().across_sessions(), calls).await, [true, false, false, false]);
        assert_eq!(
            passing(one().per_tool().across_sessions(), calls).await,
            [true, true, false, false]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_holds_in_any_window_and_names_a_wait_that_is_enough() {
    let tool = MockTool::new();
    let service = BudgetLayer::rate(2, 60 * SECOND).layer(tool.clone());
    let run = async || service.clone().oneshot(call("search")).await;
    run().await.unwrap();
    sleep(Duration::from_millis(40_500)).await;
    run().await.unwrap();

    let refusal = run().await;
    assert_eq!(kind(&refusal), Some(ErrorKind::Overloaded));
    assert_eq!(text(&refusal), "The limit of 2 calls in 60s is reached. Wait 20s, then try again.");
    sleep(20 * SECOND).await;
    run().await.unwrap();
    assert!(text(&run().await).contains("Wait 40s"));
    assert_eq!(tool.call_count(), 3);
}

#[tokio::test]
async fn a_limit_of_zero_lets_nothing_pass() {
    for layer in [BudgetLayer::total(0), BudgetLayer::rate(0, SECOND)] {
        assert_eq!(passing(layer, [("s", "a")]).await, [false]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_clones_spend_exactly_the_budget() {
    let tool = MockTool::new();
    let service = BudgetLayer::total(100).layer(tool.clone());
    futures::future::join_all((0..500).map(|_| tokio::spawn(service.clone().oneshot(call("a")))))
        .await;
    assert_eq!(tool.call_count(), 100);
}

#[tokio::test]
async fn closing_a_session_frees_its_count() {
    let runtime = Runtime::builder()
        .layer(BudgetLayer::total(1))
        .tool(Tool::new("a", MockTool::new()))
        .start()
        .await
        .unwrap();
    for _ in 0..2 {
        let session = runtime.session_with_id("same").await.unwrap();
        assert_eq!(kind(&session.execute(call("a")).await), None);
        assert_eq!(kind(&session.execute(call("a")).await), Some(ErrorKind::Denied));
        session.close(CloseReason::Finished).await;
    }
}

#[tokio::test]
async fn endless_made_up_names_share_a_count_and_real_tools_keep_theirs() {
    let layer = BudgetLayer::total(1).per_tool();
    let service = layer.layer(MockTool::new());
    let mut last = None;
    for n in 0..5000 {
        last =
            kind(&service.clone().oneshot(ToolCall::from_json(format!("made up {n}"), "")).await);
    }
    assert_eq!(last, Some(ErrorKind::Denied));
    let runtime = Runtime::builder()
        .layer(layer)
        .tool(Tool::new("real", MockTool::new()))
        .start()
        .await
        .unwrap();
    assert_eq!(kind(&runtime.execute(call("real")).await), None);
}
