//! Every call and every question ends on record, however a runtime or a session ends.

use futures::{StreamExt, poll};
use tokio::time::timeout;
use tower_tool::event::payload::{ApprovalResolved, CloseReason, Resolution};
use tower_tool::event::{Subscription, Topic};
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::policy::{Answer, ApprovalRequest};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool};

use crate::core::support::*;

async fn names(events: Subscription) -> Vec<String> {
    events.map(|event| event.name().to_owned()).collect().await
}

#[tokio::test(start_paused = true)]
async fn promise_01_a_call_that_nobody_polls_ends_at_shutdown() {
    let tool = slow();
    let (runtime, _) = bare(tool.clone()).await;
    let events = runtime.events().subscribe(["tool.failed", "runtime.stopped"]);
    let (mut started, unpolled) = (runtime.execute(call()), runtime.execute(call()));
    assert!(poll!(&mut started).is_pending());
    runtime.shutdown().await;

    assert_eq!(names(events).await, ["tool.failed", "tool.failed", "runtime.stopped"]);
    assert!(tool.calls()[0].cancellation().is_cancelled());
    let errors = [started.await.unwrap_err(), unpolled.await.unwrap_err()];
    let seen = errors.map(|error| (error.kind(), error.started(), error.trail().is_some()));
    assert_eq!(seen, [(ErrorKind::Cancelled, true, true), (ErrorKind::Cancelled, false, true)]);
    assert_eq!(tool.call_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn promise_01_a_call_that_nobody_polls_ends_before_its_session() {
    let (runtime, everything) = bare(slow()).await;
    let session = runtime.session().await.unwrap();
    let events = session.events().subscribe(["tool.*", "session.closed"]);
    let mut held = session.execute(call());
    assert!(poll!(&mut held).is_pending());
    session.close(CloseReason::Finished).await;

    let expected = ["tool.requested", "tool.started", "tool.failed", "session.closed"];
    assert_eq!(names(events).await, expected);
    drop(held);
    assert_eq!(count(&everything, "tool.failed"), 1);
}

#[tokio::test(start_paused = true)]
async fn promise_01_a_grace_beyond_the_drain_timeout_is_cut_short() {
    let builder = Runtime::builder().drain_timeout(SECOND).tool(Tool::new("t", slow()));
    let runtime = builder.layer(TimeoutLayer::new(HOUR).grace(60 * SECOND)).start().await.unwrap();
    let events = runtime.events().subscribe("tool.*");
    let running = tokio::spawn(runtime.execute(call()));
    settle().await;
    runtime.shutdown().await;

    assert_eq!(kind(&timeout(SECOND, running).await.unwrap().unwrap()), Some(ErrorKind::Cancelled));
    assert_eq!(names(events).await, ["tool.requested", "tool.started", "tool.failed"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn promise_01_calls_that_race_with_an_ending_are_on_record_whole_or_not_at_all() {
    for round in 0..200 {
        let (runtime, _) = bare(MockTool::new()).await;
        let session = runtime.session().await.unwrap();
        let topic = Topic::new(["tool.requested", "tool.finished", "tool.failed"]);
        let listeners =
            [runtime.events().subscribe(topic.clone()), session.events().subscribe(topic)];
        let callers = [(); 3].map(|()| {
            let session = session.clone();
            tokio::spawn(async move {
                for _ in 0..60 {
                    let _ = session.execute(call()).await;
                }
            })
        });
        if round % 2 == 0 {
            session.cancel();
        }
        runtime.shutdown().await;
        futures::future::try_join_all(callers).await.unwrap();
        for events in listeners {
            let names = names(events).await;
            let requested = names.iter().filter(|name| *name == "tool.requested").count();
            assert_eq!(2 * requested, names.len());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn promise_01_every_question_is_resolved_before_its_call_ends() {
    let never = |_: ApprovalRequest| std::future::pending::<Answer>();
    let (runtime, events) = start(PermissionLayer::new(always_ask).approver(never), slow()).await;
    assert!(timeout(SECOND, runtime.execute(call())).await.is_err());
    let mut held = runtime.execute(call());
    assert!(poll!(&mut held).is_pending());
    runtime.shutdown().await;
    drop(held);

    let names: Vec<_> =
        events.names().into_iter().filter(|name| !name.starts_with("runtime")).collect();
    assert_eq!(
        names,
        ["tool.requested", "approval.requested", "approval.resolved", "tool.failed"].repeat(2)
    );
    let answers = events.payloads::<ApprovalResolved>();
    assert!(answers.iter().all(|resolved| resolved.answer() == Resolution::Cancelled));
}
