//! A timeout counts all but the time that a call waits for a person.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower::buffer::BufferLayer;
use tower::{Layer, ServiceExt};
use tower_tool::layer::{BoxLayer, Next, PermissionLayer, TimeoutLayer, from_fn};
use tower_tool::policy::{Answer, ApprovalRequest, Decision, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Principal, Runtime, Tool, ToolCall, ToolResult, tool_fn};

use crate::core::support::*;

const LIMIT: Duration = Duration::from_secs(60);
const THINKING: Duration = Duration::from_secs(300);

fn timeout() -> BoxLayer {
    BoxLayer::new(TimeoutLayer::new(LIMIT))
}

fn slow_person(policy: impl Policy) -> PermissionLayer {
    PermissionLayer::new(policy).approver(|_: ApprovalRequest| async {
        sleep(THINKING).await;
        Answer::Once
    })
}

fn asking() -> BoxLayer {
    BoxLayer::new(slow_person(always_ask))
}

fn asks_about_t(call: &ToolCall) -> Decision {
    if call.name() == "t" { Decision::ask("it writes") } else { Decision::allow() }
}

fn busy_for(time: Duration) -> BoxLayer {
    BoxLayer::new(from_fn(move |call, next: Next| async move {
        sleep(time).await;
        next.run(call).await
    }))
}

/// How the work ended, and after how many whole seconds.
async fn timed(work: impl Future<Output = ToolResult>) -> (Option<ErrorKind>, u64) {
    let began = Instant::now();
    (kind(&work.await), began.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_timeout_above_the_permission_layer_does_not_count_the_persons_time() {
    let on_another_task = || BoxLayer::new(BufferLayer::new(4));
    let stacks = [
        (stack([timeout(), asking()]), 300),
        (stack([timeout(), timeout(), asking(), timeout()]), 300),
        (stack([timeout(), asking(), timeout(), asking()]), 600),
        (stack([timeout(), on_another_task(), asking()]), 300),
    ];
    for (layers, waited) in stacks {
        for (tool, expected) in [
            (MockTool::new().delay(59 * SECOND), (None, waited + 59)),
            (slow(), (Some(ErrorKind::TimedOut), waited + 60)),
        ] {
            assert_eq!(timed(layers.layer(tool.clone()).oneshot(call())).await, expected);
            let (runtime, _) = start(layers.clone(), tool).await;
            assert_eq!(timed(runtime.execute(call())).await, expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_time_before_between_and_after_the_questions_counts() {
    let (busy, tool) = (|| busy_for(25 * SECOND), MockTool::new());
    let layers = stack([timeout(), busy(), asking(), busy(), asking(), busy()]);
    let ending = timed(layers.layer(tool.clone()).oneshot(call())).await;
    assert_eq!((ending, tool.call_count()), ((Some(ErrorKind::TimedOut), 660), 0));
}

#[tokio::test(start_paused = true)]
async fn a_person_who_never_answers_meets_the_permission_layers_own_limit() {
    let never = |_: ApprovalRequest| std::future::pending::<Answer>();
    let layers = (timeout(), PermissionLayer::new(always_ask).approver(never));
    let ending = timed(layers.layer(MockTool::new()).oneshot(call())).await;
    assert_eq!(ending, (Some(ErrorKind::Denied), 900));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_around_a_runtime_or_a_session_does_not_count_it() {
    let (runtime, _) = start(asking(), slow()).await;
    let expected = (Some(ErrorKind::TimedOut), 360);
    assert_eq!(timed(timeout().layer(runtime.clone()).oneshot(call())).await, expected);

    let session = runtime.session_for(Principal::new("u-1")).await.unwrap();
    let in_session = tool_fn({
        let session = session.clone();
        move |call| session.execute(call)
    });
    assert_eq!(timed(timeout().layer(in_session).oneshot(call())).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_parents_timeout_counts_overlapping_questions_of_its_descendants_not_at_all() {
    let parent = tool_fn(|own: ToolCall| async move {
        let first = tokio::spawn(own.execute_child(call()));
        sleep(100 * SECOND).await;
        own.execute_child(call()).await?;
        first.await.unwrap()
    });
    let grandparent = tool_fn(|own: ToolCall| async move {
        own.execute_child(ToolCall::from_json("parent", "{}")).await?;
        std::future::pending().await
    });
    let tool = MockTool::new();
    let runtime = Runtime::builder()
        .layer(slow_person(asks_about_t))
        .layer(timeout())
        .tools([Tool::new("t", tool.clone()), Tool::new("grandparent", grandparent)])
        .tool(Tool::new("parent", parent).layer(timeout()))
        .start()
        .await
        .unwrap();
    let ending = timed(runtime.execute(ToolCall::from_json("grandparent", "{}"))).await;
    assert_eq!((ending, tool.call_count()), ((Some(ErrorKind::TimedOut), 460), 2));
}

#[tokio::test(start_paused = true)]
async fn a_question_does_not_stop_the_timeout_of_work_beside_it() {
    let both = from_fn(|asked: ToolCall, next: Next| async move {
        let mut unasked = asked.clone();
        unasked.redirect("a second try", "slow");
        tokio::select! {
            result = next.run(asked) => result,
            result = next.run(unasked) => result,
        }
    });
    let service = (both, timeout(), slow_person(asks_about_t)).layer(slow());
    assert_eq!(timed(service.oneshot(call())).await, (Some(ErrorKind::TimedOut), 60));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_its_turn_in_a_batch_keeps_its_time() {
    let tool = MockTool::new().delay(50 * SECOND);
    let tools = ["t", "unasked"].map(|name| Tool::new(name, tool.clone()));
    let builder = Runtime::builder().layer(timeout()).layer(slow_person(asks_about_t));
    let runtime = builder.tools(tools).start().await.unwrap();
    let calls = ["t", "unasked", "t"].map(|name| ToolCall::from_json(name, "{}"));
    let results = runtime.batch(calls).ask_together().await;
    assert_eq!(results.iter().map(kind).collect::<Vec<_>>(), [None; 3]);
}

/// The script is a real process, so time is paused only once it has ended.
#[cfg(all(unix, feature = "agents"))]
#[tokio::test]
async fn a_timeout_does_not_count_the_answer_to_a_scripts_question() {
    use tower_tool::agents::{Script, ScriptLayer};

    let asks = r#"cat > /dev/null; echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse",
        "permissionDecision": "ask", "permissionDecisionReason": "look first"}}'"#;
    let person = |request: ApprovalRequest| async move {
        assert_eq!(request.reason(), "look first");
        tokio::time::pause();
        sleep(THINKING).await;
        Answer::Once
    };
    let permission = PermissionLayer::new(|_: &ToolCall| Decision::allow()).approver(person);
    let scripts = ScriptLayer::new([Script::pre_tool_use(asks)]).ask_through(permission.clone());
    let (runtime, _) = start((timeout(), scripts, permission), MockTool::new()).await;
    let (error, seconds) = timed(runtime.execute(call())).await;
    assert!(error.is_none() && seconds >= 300, "{error:?} after {seconds} s");
}
