//! Model checks: loom runs each of these in every order in which its threads can take the engine's
//! locks. They need its locks in place of ours, so `.ci/models` builds them with `--cfg loom`.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::{FutureExt, Stream};
use loom::thread::{Builder, JoinHandle};
use serde_json::json;

use super::{Runtime, lanes};
use crate::event::payload::EventsDropped;
use crate::event::{Events, Subscription, Topic};
use crate::policy::{Decision, PermissionLayer};
use crate::util::in_flight::Phase;
use crate::{ErrorKind, Tool, ToolCall, ToolOutput, tool_fn};

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    // Loom's default is too small for a debug build.
    Builder::new().stack_size(1 << 17).spawn(work).unwrap()
}

fn model(check: fn()) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let _entered = tokio.enter();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || spawn(check).join().unwrap());
}

/// A runtime whose tool answers at once, and a subscription to its calls.
fn start() -> (Runtime, Subscription) {
    let tool = Tool::new("t", tool_fn(|_| async { Ok(ToolOutput::text("ok")) }));
    let builder = Runtime::builder().layer(PermissionLayer::new(|_: &ToolCall| Decision::allow()));
    let runtime = builder.tool(tool).start().now_or_never().unwrap().unwrap();
    let events = runtime.events().subscribe(["tool.*", "permission.*", "runtime.stopped"]);
    (runtime, events)
}

fn names(events: &mut Subscription) -> Vec<String> {
    std::iter::from_fn(|| events.try_recv()).map(|event| event.name().to_owned()).collect()
}

/// Checks that the events are those of one whole call, and gives the last.
fn ending(names: &[String]) -> &str {
    let (last, before) = names.split_last().unwrap();
    assert!(!before.is_empty() && before.len() <= 3, "{names:?}");
    assert_eq!(before, &["tool.requested", "permission.granted", "tool.started"][..before.len()]);
    last
}

#[test]
fn promise_01_a_call_that_is_aborted_while_it_runs_has_one_ending_which_its_caller_gets() {
    model(|| {
        let (runtime, mut events) = start();
        let execution = runtime.execute(ToolCall::new("t", json!({})));
        let caller = spawn(|| execution.now_or_never().unwrap());
        runtime.end_calls();
        let names = names(&mut events);
        let result = caller.join().unwrap();

        assert!(events.try_recv().is_none(), "an event came after the calls had ended");
        assert_eq!(ending(&names), if result.is_ok() { "tool.finished" } else { "tool.failed" });
        if let Err(error) = result {
            assert_eq!((error.kind(), error.started()), (ErrorKind::Cancelled, names.len() == 4));
        }
    });
}

#[test]
fn promise_01_a_call_that_is_dropped_while_it_is_aborted_has_one_ending() {
    model(|| {
        let (runtime, mut events) = start();
        let execution = runtime.execute(ToolCall::new("t", json!({})));
        let caller = spawn(|| drop(execution));
        runtime.end_calls();
        caller.join().unwrap();
        assert_eq!(names(&mut events), ["tool.requested", "tool.failed"]);
        assert!(runtime.0.lanes.idle().now_or_never().is_some());
    });
}

#[test]
fn promise_01_a_call_that_races_with_shutdown_is_on_record_whole_or_not_at_all() {
    model(|| {
        let (runtime, mut events) = start();
        let racing = runtime.clone();
        let caller = spawn(move || racing.execute(ToolCall::new("t", json!({}))).now_or_never());
        runtime.0.lanes.advance(Phase::Draining);
        lanes::cancel(runtime.0.lanes.advance(Phase::Cancelling));
        runtime.end_calls();
        runtime.close();
        let result = caller.join().unwrap().unwrap();

        let mut names = names(&mut events);
        assert_eq!(names.pop().unwrap(), "runtime.stopped");
        match result {
            Ok(_) => assert_eq!(ending(&names), "tool.finished"),
            Err(error) if names.is_empty() => assert!(error.is_fatal() && !error.started()),
            Err(_) => assert_eq!(ending(&names), "tool.failed"),
        }
    });
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn promise_03_a_full_queue_counts_each_loss_and_never_misses_a_wake() {
    model(|| {
        let channel = Events::default();
        let mut events = channel.subscribe(Topic::new("note").max_events(1));
        let publishers = [1, 2].map(|count| {
            let channel = channel.clone();
            spawn(move || (0..count).for_each(|_| channel.publish_json("note", json!({}))))
        });
        let (flag, mut seen) = (Arc::new(Flag::default()), Vec::new());
        let waker = Waker::from(flag.clone());
        let mut poll = || Pin::new(&mut events).poll_next(&mut Context::from_waker(&waker));
        while let Poll::Ready(Some(event)) = poll() {
            seen.push(event);
        }
        publishers.into_iter().for_each(|publisher| publisher.join().unwrap());

        let later: Vec<_> = std::iter::from_fn(|| events.try_recv()).collect();
        assert!(later.is_empty() || flag.0.load(SeqCst), "the reader was not woken");
        let lost = |event: &crate::event::Event| Some(event.payload::<EventsDropped>()?.count());
        let all = || seen.iter().chain(&later);
        assert_eq!(all().filter_map(lost).sum::<u64>(), events.dropped());
        assert_eq!(all().map(|event| lost(event).unwrap_or(1)).sum::<u64>(), 3);
    });
}
