//! Promises 2 and 3: observers only observe, and loss is never silent.

use std::sync::mpsc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tower_tool::event::payload::{self, DropCause, EventsDropped, ObserverFailed};
use tower_tool::event::{Events, Topic};
use tower_tool::testing::{EventRecorder, MockTool};

use crate::core::support::*;

#[tokio::test]
async fn promise_02_a_stalled_or_panicking_observer_affects_no_call_and_no_other_observer() {
    let (runtime, events) = bare(MockTool::new()).await;
    let (release, stalled) = mpsc::channel::<()>();
    runtime.events().on(Topic::new("*").max_events(1), move |_| _ = stalled.recv());
    runtime.events().on("tool.finished", |_| panic!("a broken observer"));
    let _never_read = runtime.events().subscribe(Topic::new("*").max_events(1));
    let (finished, seen) = mpsc::channel();
    runtime
        .events()
        .on("tool.finished", move |_| finished.send(std::thread::current().id()).unwrap());

    for _ in 0..20 {
        runtime.execute(call()).await.unwrap();
    }
    for _ in 0..20 {
        assert_ne!(seen.recv_timeout(PATIENCE).unwrap(), std::thread::current().id());
    }
    assert!(!runtime.events().flush(Duration::from_millis(1)).await);
    drop(release);
    assert!(runtime.events().flush(PATIENCE).await);
    let failures = events.payloads::<ObserverFailed>();
    assert_eq!(failures.len(), 20);
    assert!(failures[0].error().contains("a broken observer"));
}

#[test]
fn promise_03_a_marker_stands_at_each_gap_whatever_the_pattern() {
    let events = Events::default();
    let mut numbers = events.subscribe(Topic::new("n").max_events(2));
    let mut seen = Vec::new();
    for burst in [0..5, 5..9] {
        burst.for_each(|n| events.publish_json("n", json!(n)));
        events.publish_json("other", json!(0));
        seen.extend(std::iter::from_fn(|| numbers.try_recv()).map(|event| {
            match event.payload::<EventsDropped>() {
                Some(gap) => format!("lost {}", gap.count()),
                None => event.data().to_string(),
            }
        }));
    }
    assert_eq!(seen, ["0", "1", "lost 3", "5", "6", "lost 2"]);
    assert_eq!(numbers.dropped(), 5);
}

#[test]
fn promise_03_queues_are_bounded_in_bytes() {
    let events = Events::default();
    let mut large = events.subscribe(Topic::new("*").max_bytes(25_000));
    (0..5).for_each(|_| events.publish_json("large", "x".repeat(10_000).into()));
    let received: Vec<_> = std::iter::from_fn(|| large.try_recv()).collect();
    let gap = received[2].payload::<EventsDropped>().unwrap();
    assert_eq!((received.len(), gap.count(), gap.cause()), (3, 3, DropCause::TooManyBytes));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn promise_03_received_plus_dropped_adds_up_and_each_tasks_events_are_in_order() {
    let (runtime, _) = bare(MockTool::new()).await;
    let mut numbers = runtime.events().subscribe(Topic::new("n").max_events(16));
    let reader = tokio::spawn(async move {
        let (mut last, mut received, mut marked) = ([-1; 3], 0, 0);
        while let Some(event) = numbers.next().await {
            if let Some(gap) = event.payload::<EventsDropped>() {
                marked += gap.count();
                continue;
            }
            let (task, n): (usize, i64) = serde_json::from_value(event.data().clone()).unwrap();
            assert!(std::mem::replace(&mut last[task], n) < n);
            received += 1;
        }
        (received, marked, numbers.dropped())
    });
    let publish = |task| {
        let events = runtime.events().clone();
        tokio::spawn(
            async move { (0..3000).for_each(|n| events.publish_json("n", json!([task, n]))) },
        )
    };
    futures::future::try_join_all((0..3).map(publish)).await.unwrap();
    runtime.shutdown().await;

    let (received, marked, dropped) = reader.await.unwrap();
    assert_eq!((received + dropped, marked), (9000, dropped));
}

#[tokio::test]
async fn once_hears_one_event_and_dispose_ends_a_handler() {
    let (events, log) = (Events::default(), Log::default());
    let (first, all) = (log.clone(), Log::default());
    events.once("n", move |event| first.push(event.data()));
    let each = all.clone();
    let handler = events.on("n", move |event| each.push(event.data()));
    (0..2).for_each(|n| events.publish_json("n", json!(n)));
    handler.dispose();
    events.publish_json("n", json!(2));
    assert!(events.flush(PATIENCE).await);
    assert_eq!(log.entries(), ["0"]);
    assert_eq!(all.entries(), ["0", "1"]);
}

#[test]
fn nobody_can_forge_a_calls_events() {
    let channel = Events::default();
    let events = EventRecorder::new(&channel);
    for name in ["tool.finished", "permission.granted", "events.dropped", "audit.call"] {
        channel.publish_json(name, json!({}));
    }
    assert_eq!(events.names(), ["observer.failed"; 4]);
}

#[test]
fn an_event_is_one_line_of_text_whatever_it_holds() {
    let channel = Events::default();
    let events = EventRecorder::new(&channel);
    channel.publish_json("a\nb", json!({"k\u{1b}[2J": "v\u{9b}\u{202e}\r"}));
    let line = events.events()[0].to_string();
    assert!(line.is_ascii() && !line.contains(char::is_control), "{line:?}");
}

#[test]
fn every_host_event_reads_back_as_its_type() {
    use payload::*;
    fn check<P: Payload + Clone + PartialEq + std::fmt::Debug>(name: &str, payload: P) {
        let channel = Events::default();
        let events = EventRecorder::new(&channel);
        channel.publish(payload.clone());
        assert_eq!((events.names(), events.payloads()), (vec![name.to_owned()], vec![payload]));
    }
    check("agent.started", AgentStarted::new("task"));
    check("agent.finished", AgentFinished::new("done", "stop"));
    check("agent.failed", AgentFailed::new("error"));
    check("agent.cancelled", AgentCancelled::new());
    check("agent.assistant-stream", AssistantStream::new("text"));
    check("agent.step.start", StepStart::new("1"));
    check("agent.step.end", StepEnd::new("1"));
    check("agent.context.trimmed", ContextTrimmed::new(1, 2, 3));
    check("agent.context.compacted", ContextCompacted::new(1, 2, true));
    check("agent.context.compact-failed", CompactFailed::new("error"));
    check("llm.request", LlmRequest::new("r", "model", 2));
    check("llm.response", LlmResponse::new("r", "model", "stop", Usage::new(1, 2)));
    check("llm.error", LlmError::new("r", "error"));
    check("llm.stream", LlmStream::new("r", "text"));
    check("llm.retry", LlmRetry::new(2, SECOND, "busy"));
    check("storage.checkpoint", StorageCheckpoint::new("c", "1", "tool"));
    check("storage.appended", StorageAppended::new(3));
    check("scheduler.job.start", JobStart::new("j"));
    check("scheduler.job.end", JobEnd::new("j", "ok"));
}

#[tokio::test]
async fn promise_02_a_reader_with_a_long_queue_lets_other_tasks_run() {
    let events = Events::default();
    let mut reader = events.subscribe("*");
    (0..5000).for_each(|n| events.publish_json("tick", json!(n)));
    let other = tokio::spawn(async {});
    for _ in 0..5000 {
        reader.recv().await.unwrap();
    }
    assert!(other.is_finished());
}

#[test]
fn a_listener_that_has_read_one_calls_events_sleeps_until_the_next() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::task::{Context, Wake};

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    let (events, wakes) =
        (tower_tool::event::Events::default(), std::sync::Arc::new(Wakes::default()));
    let (mut listener, waker) = (events.subscribe("*"), wakes.clone().into());
    let publish = || (0..4).for_each(|_| events.publish_json("note", serde_json::json!({})));
    for round in 0..3 {
        std::thread::scope(|scope| _ = scope.spawn(publish));
        let mut poll =
            || futures::StreamExt::poll_next_unpin(&mut listener, &mut Context::from_waker(&waker));
        let read = std::iter::from_fn(|| poll().is_ready().then_some(())).count();
        assert_eq!((read, wakes.0.load(SeqCst)), (4, round));
    }
}
