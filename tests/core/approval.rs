//! Asking a person, and the modes that do without one.

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::{ApprovalResolved, Resolution};
use tower_tool::layer::{BoxLayer, PermissionLayer, TimeoutLayer};
use tower_tool::policy::{Answer, ApprovalRequest, ChannelApprover, Decision};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Tool, ToolCall, tool_fn};

use crate::core::support::*;

fn by_path(call: &ToolCall) -> Decision {
    match call.input()["path"].as_str() {
        Some(".env") => Decision::deny("protected"),
        Some("free") => Decision::allow(),
        Some("unclear") => Decision::ask_person("it cannot be judged"),
        _ => Decision::ask("it writes"),
    }
}

/// Gives `answer` to every question, and notes what was asked.
fn answering(answer: Answer, log: &Log) -> PermissionLayer {
    let log = log.clone();
    PermissionLayer::new(by_path).approver(move |request: ApprovalRequest| {
        log.push(format!("{} {}", request.call().input()["path"], request.reason()));
        std::future::ready(answer.clone())
    })
}

#[tokio::test]
async fn the_approver_sees_the_final_input_and_once_means_once() {
    let (tool, log) = (MockTool::new(), Log::default());
    let layers = stack([set_path("b"), BoxLayer::new(answering(Answer::Once, &log))]);
    let (runtime, events) = start(layers, tool.clone()).await;
    runtime.execute(at("a")).await.unwrap();
    assert_eq!(
        events.names()[1..5],
        ["approval.requested", "approval.resolved", "permission.granted", "tool.started"]
    );
    runtime.execute(at("a")).await.unwrap();
    assert_eq!(log.entries(), [r#""b" it writes"#; 2]);
}

#[tokio::test]
async fn for_session_covers_that_same_call_in_that_session_only() {
    let log = Log::default();
    let (runtime, _) = start(answering(Answer::ForSession, &log), MockTool::new()).await;
    let session = runtime.session_with_id("s").await.unwrap();
    let fork = session.fork().await.unwrap();
    for (session, path, asked) in
        [(&session, "a", 1), (&session, "a", 1), (&session, "b", 2), (&fork, "a", 3)]
    {
        session.execute(at(path)).await.unwrap();
        assert_eq!(log.entries().len(), asked);
    }

    session.close(tower_tool::event::payload::CloseReason::Finished).await;
    runtime.session_with_id("s").await.unwrap().execute(at("a")).await.unwrap();
    assert_eq!(log.entries().len(), 4);
}

#[tokio::test]
async fn an_approval_under_a_bare_id_ends_with_the_session_that_used_it() {
    let log = Log::default();
    let (runtime, _) = start(answering(Answer::ForSession, &log), MockTool::new()).await;
    runtime.execute(at("a").with_session_id("s")).await.unwrap();
    for asked in [1, 2] {
        let session = runtime.session_with_id("s").await.unwrap();
        session.execute(at("a")).await.unwrap();
        assert_eq!(log.entries().len(), asked);
    }
}

#[tokio::test]
async fn an_edit_is_judged_again() {
    for (edit, ending) in [
        (json!({"path": "b"}), None),
        (json!({"path": ".env"}), Some(ErrorKind::Denied)),
        (json!("b"), Some(ErrorKind::InvalidInput)),
    ] {
        let tool = MockTool::new();
        let layer = answering(Answer::Edit(edit.clone()), &Log::default());
        let (runtime, _) = start(layer, tool.clone()).await;
        assert_eq!(kind(&runtime.execute(at("a")).await), ending);
        assert_eq!(tool.inputs(), if ending.is_none() { vec![edit] } else { vec![] });
    }
}

#[tokio::test]
async fn a_refusal_reaches_the_model_with_its_message() {
    let tool = MockTool::new();
    let layer = answering(Answer::Decline("use the staging folder".into()), &Log::default());
    let error = layer.layer(tool.clone()).oneshot(at("a")).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::Declined, 0));
    assert_eq!(error.to_string(), "The user declined this call: use the staging folder");
}

#[tokio::test]
async fn each_mode_runs_what_it_should_and_a_deny_holds_in_all() {
    let background = PermissionLayer::new(by_path);
    let automatic = background.clone().approve_automatically();
    let interactive = answering(Answer::Once, &Log::default());
    let anything = |_: &ToolCall| Decision::allow();
    let not_free = |call: &ToolCall| match call.input()["path"] == "free" {
        true => Decision::deny("not for a sub-agent"),
        false => Decision::allow(),
    };
    for (layer, expected) in [
        (background.delegate(anything).approve_automatically(), &["free"][..]),
        (interactive.delegate(anything).approve_automatically(), &["free"]),
        (interactive.delegate(not_free), &["a", "unclear"]),
        (automatic.delegate(not_free).delegate(anything), &["a"]),
        (background, &["free"]),
        (automatic, &["free", "a"]),
        (interactive, &["free", "a", "unclear"]),
    ] {
        let tool = MockTool::new();
        let service = layer.layer(tool.clone());
        for path in ["free", "a", "unclear", ".env"] {
            let _ = service.clone().oneshot(at(path)).await;
        }
        let expected: Vec<_> = expected.iter().map(|path| json!({ "path": path })).collect();
        assert_eq!(tool.inputs(), expected);
    }
}

#[tokio::test]
async fn a_delegates_limits_bind_the_calls_that_its_tools_make() {
    let log = Log::default();
    let ran = log.clone();
    let tool = tool_fn(|call: ToolCall| async move {
        ran.push(&call.input()["path"]);
        call.execute_child(at(".env")).await
    });
    let parent = PermissionLayer::new(|_: &ToolCall| Decision::allow());
    let (runtime, _) = start(parent.clone(), tool).await;
    let result = parent.delegate(no_env).layer(runtime).oneshot(at("a")).await;
    assert_eq!((kind(&result), log.entries().len()), (Some(ErrorKind::Denied), 1));
}

#[tokio::test(start_paused = true)]
async fn no_answer_in_time_refuses() {
    let tool = MockTool::new();
    let (approver, _questions) = ChannelApprover::new();
    let layer = PermissionLayer::new(by_path).approver(approver).answer_within(60 * SECOND);
    let (runtime, events) = start(layer, tool.clone()).await;
    let error = runtime.execute(at("a")).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::Denied, 0));
    let resolved = &events.payloads::<ApprovalResolved>()[0];
    assert_eq!((resolved.answer(), resolved.waited()), (Resolution::TimedOut, 60 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn thinking_uses_up_no_inner_timeout_and_calls_with_one_model_id_are_asked_apart() {
    let tool = MockTool::new().delay(SECOND / 2);
    let (approver, mut questions) = ChannelApprover::new();
    let layers = tower::ServiceBuilder::new()
        .layer(PermissionLayer::new(by_path).approver(approver))
        .layer(TimeoutLayer::new(SECOND))
        .concurrency_limit(1);
    let (runtime, _) = start(layers, tool.clone()).await;
    let [first, second] =
        [(); 2].map(|()| tokio::spawn(runtime.execute(at("a").with_model_call_id("call_0"))));
    let asked = [questions.recv().await.unwrap(), questions.recv().await.unwrap()];

    let began = Instant::now();
    runtime.execute(at("free")).await.unwrap();
    assert_eq!(began.elapsed(), SECOND / 2);
    sleep(360 * SECOND).await;
    for (question, answer) in asked.into_iter().zip([Answer::Once, Answer::Decline(String::new())])
    {
        question.answer(answer);
    }
    let endings = [kind(&first.await.unwrap()), kind(&second.await.unwrap())];
    assert_eq!((endings, tool.call_count()), ([None, Some(ErrorKind::Declined)], 2));
}

#[tokio::test]
async fn an_approval_for_the_session_does_not_reach_another_runtime() {
    let log = Log::default();
    let asked = log.clone();
    let approver = std::sync::Arc::new(move |_: ApprovalRequest| {
        asked.push("asked");
        async { Answer::ForSession }
    });
    let shared = PermissionLayer::new(always_ask).approver(approver);
    for runtimes in 1..=2 {
        let (runtime, _) = start(shared.clone(), MockTool::new()).await;
        for _ in 0..2 {
            runtime.execute(call()).await.unwrap();
        }
        assert_eq!(log.entries().len(), runtimes);
    }
}

#[tokio::test]
async fn nobody_is_asked_about_a_call_that_could_not_run() {
    let tool = MockTool::new();
    let layer =
        PermissionLayer::new(always_ask).approver(|_: ApprovalRequest| async { Answer::Once });
    let (runtime, events) = start(layer, tool.clone()).await;
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    runtime.add_tool(Tool::new("write", tool.clone()).input_schema(schema)).unwrap();
    for (name, expected) in [("wirte", ErrorKind::UnknownTool), ("write", ErrorKind::InvalidInput)]
    {
        let result = runtime.execute(ToolCall::new(name, json!({"path": 3}))).await;
        assert_eq!(kind(&result), Some(expected));
    }
    assert_eq!((count(&events, "approval.requested"), tool.call_count()), (0, 0));
}
