//! Work that starts more of itself reaches a stated limit, and neither the stack's nor a deadlock.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures::future::join_all;
use tokio::time::{Instant, timeout};
use tower::{Layer, ServiceExt};
use tower_tool::layer::{ConcurrencyLayer, Next, PermissionLayer, from_fn};
use tower_tool::policy::{Answer, ApprovalRequest};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolOutput, ToolService, tool_fn};

use crate::core::support::*;

fn add_interceptors(runtime: &Runtime, count: usize) {
    for index in 0..count {
        let pass = from_fn(|call: ToolCall, next: Next| async move { next.run(call).await });
        runtime.add_interceptor(format!("pass {index}"), pass);
    }
}

#[tokio::test]
async fn promise_12_recursion_beneath_many_interceptors_reaches_the_depth_limit() {
    for interceptors in [20, 200] {
        let again = tool_fn(|parent: ToolCall| async move { parent.execute_child(call()).await });
        let (runtime, events) = bare(again).await;
        add_interceptors(&runtime, interceptors);
        assert_eq!(kind(&runtime.execute(call()).await), Some(ErrorKind::Denied));
        assert_eq!([count(&events, "tool.started"), count(&events, "tool.failed")], [17, 18]);
    }
}

#[tokio::test]
async fn promise_12_a_very_long_chain_of_interceptors_fits_the_stack() {
    let (runtime, _) = bare(MockTool::new()).await;
    add_interceptors(&runtime, 2000);
    assert_eq!(runtime.execute(call()).await.unwrap().to_text(), "ok");
}

/// A stack whose approver first makes a call of its own through that stack, and how often it did.
fn asking_itself(limit: usize, on_a_task: bool, tool: MockTool) -> (Next, Arc<AtomicUsize>) {
    let (stack, asked) = (Arc::new(OnceLock::<Next>::new()), Arc::new(AtomicUsize::new(0)));
    let (own_stack, questions) = (stack.clone(), asked.clone());
    let approver = move |_: ApprovalRequest| {
        questions.fetch_add(1, Relaxed);
        let own_call = own_stack.get().unwrap().run(call());
        async move {
            let result =
                if on_a_task { tokio::spawn(own_call).await.unwrap() } else { own_call.await };
            result.map_or_else(|error| Answer::Decline(error.kind().to_string()), |_| Answer::Once)
        }
    };
    let layer = PermissionLayer::new(always_ask).approver(approver).max_open_questions(limit);
    (stack.get_or_init(|| Next::new(layer.layer(tool))).clone(), asked)
}

#[tokio::test]
async fn promise_12_an_approver_whose_own_call_needs_approval_stops() {
    for (on_a_task, expected) in [(false, 17), (true, 40)] {
        let tool = MockTool::new();
        let (stack, asked) = asking_itself(40, on_a_task, tool.clone());
        assert_eq!(kind(&stack.oneshot(call()).await), Some(ErrorKind::Declined));
        assert_eq!((asked.load(Relaxed), tool.call_count()), (expected, 0));
    }
}

async fn limited_to(calls: usize, parent: impl ToolService) -> Runtime {
    let tools = [Tool::new("parent", parent), Tool::new("t", MockTool::new().delay(SECOND))];
    Runtime::builder().layer(ConcurrencyLayer::new(calls)).tools(tools).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn promise_12_children_take_turns_at_their_parents_place() {
    let parent = tool_fn(|parent: ToolCall| async move {
        let children = join_all([(); 3].map(|()| tokio::spawn(parent.execute_child(call())))).await;
        Ok(ToolOutput::text(children.into_iter().flatten().flatten().count().to_string()))
    });
    let (runtime, began) = (limited_to(1, parent).await, Instant::now());
    let both = join_all([(); 2].map(|()| runtime.execute(ToolCall::from_json("parent", "{}"))));
    let results = timeout(HOUR, both).await.unwrap();
    assert!(results.iter().all(|result| result.as_ref().unwrap().to_text() == "3"));
    assert_eq!(began.elapsed(), 6 * SECOND, "the six children ran one at a time");
}

#[tokio::test(start_paused = true)]
async fn promise_12_a_tool_that_calls_its_runtime_directly_lends_its_place_too() {
    let parent = tool_fn(|parent: ToolCall| async move {
        parent.extension::<Runtime>().unwrap().execute(call()).await
    });
    let runtime = limited_to(1, parent).await;
    let outer = ToolCall::from_json("parent", "{}").with_extension(runtime.clone());
    assert!(timeout(HOUR, runtime.execute(outer)).await.unwrap().is_ok());
}

#[cfg(feature = "config")]
#[tokio::test(start_paused = true)]
async fn promise_12_the_files_concurrency_limit_lets_a_child_run() {
    let file = "[permission]\ndefault = 'allow'\n[[limits]]\nconcurrency = 1";
    let parent = tool_fn(|parent: ToolCall| async move { parent.execute_child(call()).await });
    let tools = [Tool::new("parent", parent), Tool::new("t", MockTool::new())];
    let config = tower_tool::config::Config::from_toml(file, ".").unwrap();
    let runtime = config.builder().tools(tools).start().await.unwrap();
    let result = timeout(HOUR, runtime.execute(ToolCall::from_json("parent", "{}"))).await;
    assert!(result.unwrap().is_ok());
}
