//! Sessions: their ids, their hooks and every way in which they end.

use std::sync::Arc;

use futures::StreamExt;
use serde_json::json;
use tokio::time::Instant;
use tower_tool::event::payload::{CloseReason, SessionClosed, SessionForked};
use tower_tool::layer::{BudgetLayer, Next, PermissionLayer, from_fn};
use tower_tool::lifecycle::{SESSION_SHUTDOWN, SESSION_START};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, SessionError, Tool, ToolCall, Verdict, tool_fn};

use crate::core::support::*;
use crate::layers::session_state::close_sessions;

#[tokio::test]
async fn a_session_stamps_its_ids_and_marks_turns_and_steps() {
    let tool = MockTool::new();
    let (runtime, events) = bare(tool.clone()).await;
    let session = runtime.session_with_id("s").await.unwrap();
    session.set_run_id("r");
    let (_turn, _step) = (session.turn(), session.step());
    session.execute(call()).await.unwrap();
    session.close(CloseReason::Finished).await;

    assert_eq!(
        events.names().join(" "),
        "session.created session.turn.start agent.step.start tool.requested tool.started \
         tool.finished agent.step.end session.turn.end session.closed"
    );
    let ids = serde_json::to_value(events.events()[5].ids()).unwrap();
    assert_eq!(ids, serde_json::to_value(tool.calls()[0].ids()).unwrap());
    assert_eq!(
        ["session_id", "run_id", "turn_id", "step_id"].map(|id| &ids[id]),
        ["s", "r", "1", "1"]
    );
    assert!(events.events().iter().all(|event| event.ids().session_id() == Some(session.id())));
}

#[tokio::test]
async fn a_fork_names_its_parent_and_outlives_it() {
    let (runtime, events) = bare(MockTool::new()).await;
    let parent = runtime.session().await.unwrap();
    (0..2).for_each(|_| parent.turn().end());
    let fork = parent.fork().await.unwrap();
    parent.close(CloseReason::Cancelled).await;

    fork.execute(call()).await.unwrap();
    let forked = &events.payloads::<SessionForked>()[0];
    assert_eq!((forked.parent(), forked.turns()), (parent.id(), 2));
    assert_eq!(fork.turn().id().to_string(), "3");
}

#[tokio::test]
async fn a_start_hook_may_block_and_an_id_cannot_be_open_twice() {
    let (runtime, events) = bare(MockTool::new()).await;
    let closed = SESSION_START.on(&runtime, "hours", |_| async { Ok(Verdict::block("closed")) });
    let error = runtime.session_with_id("s").await.unwrap_err();
    assert_eq!(error.to_string(), "`hours` blocked `session.start`: closed");
    assert!(events.names().is_empty());

    closed.dispose();
    let _open = runtime.session_with_id("s").await.unwrap();
    assert!(matches!(runtime.session_with_id("s").await, Err(SessionError::IdInUse)));
}

#[tokio::test(start_paused = true)]
async fn shutdown_hooks_run_once_however_the_session_ends_and_can_call_tools() {
    use CloseReason::*;
    for reason in [Finished, Failed, Cancelled, Dropped, RuntimeStopping] {
        let (tool, log) = (MockTool::new().delay(SECOND), Log::default());
        let (runtime, events) = bare(tool.clone()).await;
        SESSION_SHUTDOWN.on(&runtime, "broken", |_| async { panic!() });
        SESSION_SHUTDOWN.on(&runtime, "stuck", |_| std::future::pending());
        let ran = log.clone();
        SESSION_SHUTDOWN.on(&runtime, "save", |ending| async move {
            ending.session().execute(call()).await?;
            ran.push(format!("{:?}", ending.reason()));
            Ok(())
        });

        let session = runtime.session().await.unwrap();
        match reason {
            Cancelled => session.cancel(),
            Dropped => drop(session),
            RuntimeStopping => runtime.shutdown().await,
            _ => _ = tokio::join!(session.close(reason), session.close(Cancelled)),
        }
        runtime.shutdown().await;
        assert_eq!((log.entries(), tool.call_count()), (vec![format!("{reason:?}")], 1));
        let closed: Vec<_> = events.payloads().iter().map(SessionClosed::reason).collect();
        assert_eq!((closed, count(&events, "hook.failed")), (vec![reason], 2));
    }
}

#[tokio::test(start_paused = true)]
async fn closing_waits_for_calls_up_to_the_deadline_and_takes_no_new_ones() {
    for (needs, took, ending) in [(3, 3, None), (60, 10, Some(ErrorKind::Cancelled))] {
        let tool = MockTool::new().delay(needs * SECOND);
        let (runtime, _) = bare(tool.clone()).await;
        let session = runtime.session().await.unwrap();
        let running = tokio::spawn(session.execute(call()));
        let began = Instant::now();
        session.close(CloseReason::Finished).await;
        assert_eq!((began.elapsed(), kind(&running.await.unwrap())), (took * SECOND, ending));

        let late = session.execute(call()).await.unwrap_err();
        assert!(late.is_fatal() && late.to_string().contains("its session has ended"));
        assert_eq!(tool.call_count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_a_session_reaches_its_nested_calls_and_no_other_session() {
    let leaf = slow();
    let parent = tool_fn(|call: ToolCall| async move {
        tokio::spawn(call.execute_child(ToolCall::new("leaf", json!({})))).await.unwrap()
    });
    let (runtime, _) = bare(parent).await;
    runtime.add_tool(Tool::new("leaf", leaf.clone())).unwrap();
    let sessions = [runtime.session().await.unwrap(), runtime.session().await.unwrap()];
    let [first, second] = sessions.each_ref().map(|session| tokio::spawn(session.execute(call())));
    settle().await;
    sessions[0].cancel();

    assert_eq!(kind(&first.await.unwrap()), Some(ErrorKind::Cancelled));
    assert_eq!(
        leaf.calls().iter().map(|call| call.cancellation().is_cancelled()).collect::<Vec<_>>(),
        [true, false]
    );
    second.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_nested_call_passes_the_whole_stack_as_a_child() {
    let leaf = MockTool::new();
    let parent = tool_fn(|call: ToolCall| {
        call.execute_child(ToolCall::new("leaf", json!({"path": call.input()["then"]})))
    });
    let (runtime, _) = start(PermissionLayer::new(no_env), parent).await;
    runtime.add_tool(Tool::new("leaf", leaf.clone())).unwrap();
    let session = runtime.session().await.unwrap();

    let denied = session.execute(ToolCall::new("t", json!({"then": ".env"}))).await;
    assert_eq!((kind(&denied), leaf.call_count()), (Some(ErrorKind::Denied), 0));
    let outer = ToolCall::new("t", json!({"then": "a"}));
    let id = outer.id();
    session.execute(outer).await.unwrap();
    let child = &leaf.calls()[0];
    assert_eq!((child.parent_id(), child.session_id()), (Some(id), Some(session.id())));
}

#[tokio::test]
async fn what_is_registered_through_a_session_is_for_it_alone_and_ends_with_it() {
    let (runtime, _) = bare(MockTool::new()).await;
    let (mine, other) = (runtime.session().await.unwrap(), runtime.session().await.unwrap());
    let heard = mine.events().subscribe(["tool.finished", "session.closed"]);
    let (kept, log) = (Arc::new(()), Log::default());
    let (held, ran) = (kept.clone(), log.clone());
    SESSION_SHUTDOWN.on(&mine, "mine", |ending| async move {
        let _held = held;
        ran.push(ending.session().id());
        Ok(())
    });
    for session in [&other, &mine] {
        session.execute(call()).await.unwrap();
        session.close(CloseReason::Finished).await;
    }
    assert_eq!((heard.count().await, log.entries()), (2, vec![mine.id().to_string()]));
    assert_eq!((Arc::strong_count(&kept), runtime.handlers().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_may_go_on_to_another_runtime_while_its_session_closes() {
    let tool = MockTool::new();
    let (inner, _) = bare(tool.clone()).await;
    let late = from_fn(|call, next: Next| async move {
        tokio::time::sleep(SECOND).await;
        next.run(call).await
    });
    let (outer, _) = start(late, inner).await;
    let session = outer.session().await.unwrap();
    let running = tokio::spawn(session.execute(call()));
    session.close(CloseReason::Finished).await;
    assert_eq!((kind(&running.await.unwrap()), tool.call_count()), (None, 1));
}

#[tokio::test]
async fn shutdown_hooks_run_for_a_session_that_was_dropped_as_another_executor_ended() {
    let ((runtime, _), log) = (bare(MockTool::new()).await, Log::default());
    let ran = log.clone();
    SESSION_SHUTDOWN.on(&runtime, "note", |_| async move {
        ran.push("ran");
        Ok(())
    });
    let session = runtime.session().await.unwrap();
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || executor.block_on(async { drop(session) })).join().unwrap();
    runtime.shutdown().await;
    assert_eq!(log.entries(), ["ran"]);
}

#[tokio::test]
async fn closing_frees_what_a_layer_began_to_keep_under_the_bare_id() {
    let (runtime, _) = start(BudgetLayer::total(2), MockTool::new()).await;
    // Opening this id in any runtime of the process would keep its count, so no other test has it.
    let id = "bare-then-closed";
    let session = runtime.session_with_id(id).await.unwrap();
    runtime.execute(call().with_session_id(id)).await.unwrap();
    session.execute(call()).await.unwrap();
    assert_eq!(kind(&session.execute(call()).await), Some(ErrorKind::Denied));
    session.close(CloseReason::Finished).await;
    close_sessions(&runtime, call().name(), 4096).await;
    let again = runtime.session_with_id(id).await.unwrap();
    assert_eq!(kind(&again.execute(call()).await), None);
}

#[tokio::test]
async fn nobody_else_can_say_that_a_session_or_a_runtime_ended() {
    let (runtime, events) = bare(MockTool::new()).await;
    for name in ["session.closed", "runtime.stopped", "plugin.dispose"] {
        runtime.events().publish_json(name, json!({}));
    }
    assert_eq!(events.names(), ["observer.failed"; 3]);
}

#[tokio::test]
async fn promise_11_a_dropped_session_opens_again_under_its_id_once_it_has_closed() {
    let (runtime, events) = bare(MockTool::new()).await;
    drop(runtime.session_with_id("chat-1").await.unwrap());
    let again = runtime.session_with_id("chat-1").await.unwrap();
    assert_eq!(events.names(), ["session.created", "session.closed", "session.created"]);
    assert!(again.execute(call()).await.is_ok());
}

#[tokio::test]
async fn an_id_that_a_layer_sets_is_on_the_events_from_further_in_and_on_no_others() {
    let mark = from_fn(|call: ToolCall, next: Next| next.run(call.with_step_id("inner")));
    let (runtime, events) = start(mark, MockTool::new()).await;
    runtime.execute(call().with_step_id("outer")).await.unwrap();

    let steps = events.events().into_iter().map(|event| event.ids().step_id().unwrap().to_string());
    assert_eq!(steps.collect::<Vec<_>>(), ["outer", "inner", "outer"]);
}
