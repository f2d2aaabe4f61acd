//! Many calls on several threads, with panics, drops, cancellations, timeouts, stalled observers
//! plugins that come and go, and a shutdown that races with calls.
//! `STRESS_CALLS=1000000` makes it longer, and `STRESS_SEED` another.
//!
//! One test in a binary of its own, since it watches the memory of the whole process.

use std::alloc::System;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, poll};
use serde_json::json;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::task::yield_now;
use tower::limit::ConcurrencyLimitLayer;
use tower_tool::event::payload::CloseReason;
use tower_tool::event::{Subscription, Topic};
use tower_tool::layer::*;
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, Scope, Session, Tool, ToolCall, ToolError, ToolOutput,
    ToolResult, Verdict, plugin_fn, tool_fn,
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TASKS: u64 = 16;
const CALL_EVENTS: [&str; 3] = ["tool.requested", "tool.finished", "tool.failed"];

static EXECUTED: AtomicU64 = AtomicU64::new(0);
static RAN: AtomicU64 = AtomicU64::new(0);
static RAN_DENIED: AtomicU64 = AtomicU64::new(0);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// Panics without the hook, which would print each one.
fn crash() -> ! {
    std::panic::resume_unwind(Box::new("a planned panic"))
}

async fn tool(call: ToolCall) -> ToolResult {
    RAN.fetch_add(1, Relaxed);
    RAN_DENIED.fetch_add((call.input()["path"] == "denied").into(), Relaxed);
    match call.input()["act"].as_u64().unwrap_or_default() {
        1 => crash(),
        2 => return Err(ToolError::failed("it failed")),
        3 => std::future::pending().await,
        4 => {
            EXECUTED.fetch_add(1, Relaxed);
            return call.execute_child(ToolCall::new("t", json!({"path": "denied"}))).await;
        }
        5..12 => yield_now().await,
        _ => {}
    }
    Ok(ToolOutput::text("ok"))
}

fn policy(call: &ToolCall) -> Decision {
    match call.input()["path"].as_str() {
        Some("denied") => Decision::deny("it is listed"),
        Some("asks") => Decision::ask("it writes"),
        Some("crashes") => crash(),
        _ => Decision::allow(),
    }
}

async fn start() -> Runtime {
    let approver = |_: ApprovalRequest| async {
        yield_now().await;
        Answer::ForSession
    };
    let behind_the_check = before(|call| match call.input()["path"].as_str() {
        Some("turns") => Verdict::modify("turned", json!({"path": "denied"})),
        _ => Verdict::pass(),
    });
    let builder = Runtime::builder()
        .layer(PermissionLayer::new(policy).approver(approver))
        .layer(RetryLayer::new(2).backoff(Duration::ZERO, Duration::ZERO))
        .layer(TimeoutLayer::new(Duration::from_millis(2)))
        .layer(ConcurrencyLimitLayer::new(12))
        .layer(behind_the_check);
    builder.tool(Tool::new("t", tool_fn(tool)).idempotent()).start().await.unwrap()
}

async fn one_call(session: &Session, random: &mut fastrand::Rng) {
    let path = ["denied", "asks", "crashes", "turns"].get(random.usize(..16)).unwrap_or(&"free");
    let token = CancellationToken::new();
    let call = ToolCall::new("t", json!({"path": path, "act": random.u8(..32)}));
    EXECUTED.fetch_add(1, Relaxed);
    let mut running = pin!(session.execute(call.with_cancellation(token.clone())));
    let fate = random.u8(..8);
    if fate < 2 {
        for _ in 0..random.u8(..3) {
            if poll!(running.as_mut()).is_ready() {
                return;
            }
            yield_now().await;
        }
        if fate == 0 {
            return;
        }
        token.cancel();
    }
    let result = running.await;
    if *path == "denied" {
        assert!(result.is_err_and(|error| !error.started() && error.kind() != ErrorKind::Failed));
    }
}

async fn worker(runtime: Runtime, seed: u64, calls: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..calls.div_ceil(50) {
        let crashes = random.u8(..32);
        let plugin = plugin_fn("passing", move |scope: Scope| async move {
            let check = after(move |call, _| match call.input()["act"] == crashes {
                true => crash(),
                false => Verdict::pass(),
            });
            scope.add_interceptor("check", check);
            scope.add_guard(|_: &ToolCall| Decision::allow());
            scope.events().on(Topic::new("tool.failed").max_events(4), |_| crash());
            Ok(())
        });
        let scope = runtime.add_plugin(plugin).await.unwrap();
        let session = runtime.session().await.unwrap();
        for _ in 0..50 {
            one_call(&session, &mut random).await;
        }
        session.close(CloseReason::Finished).await;
        scope.dispose().await;
    }
}

/// How many events came and how many were lost.
async fn drain(mut events: Subscription) -> (u64, u64) {
    let received =
        events.by_ref().filter(|event| std::future::ready(event.name() != "events.dropped"));
    (received.count().await as u64, events.dropped())
}

/// Shuts a runtime down at a random moment while tasks make calls. Each call and each question that
/// is on record must have its ending there.
async fn shut_down_under_load(seed: u64) {
    let (runtime, mut random) = (start().await, fastrand::Rng::with_seed(seed));
    let count = |names: &[&str]| tokio::spawn(drain(runtime.events().subscribe(names)));
    let opened = [count(&["tool.requested"]), count(&["approval.requested"])];
    let ended = [count(&["tool.finished", "tool.failed"]), count(&["approval.resolved"])];
    let mut started = runtime.events().subscribe("tool.requested").take(random.usize(..100));
    let mut callers = Vec::new();
    for _ in 0..4 {
        let (session, mut random) = (runtime.session().await.unwrap(), random.fork());
        callers.push(tokio::spawn(async move {
            for _ in 0..40 {
                one_call(&session, &mut random).await;
            }
        }));
    }
    while started.next().await.is_some() {}
    runtime.shutdown().await;
    try_join_all(callers).await.unwrap();
    assert_eq!(try_join_all(opened).await.unwrap(), try_join_all(ended).await.unwrap());
}

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated.saturating_sub(stats.bytes_deallocated)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_promises_hold_under_load_and_memory_stays_flat() {
    let (calls, seed) = (setting("STRESS_CALLS", 20_000), setting("STRESS_SEED", 1));
    let runtime = start().await;
    let events = runtime.events();
    let requested = tokio::spawn(drain(events.subscribe("tool.requested")));
    let ended = tokio::spawn(drain(events.subscribe(["tool.finished", "tool.failed"])));
    let cramped = tokio::spawn(drain(events.subscribe(Topic::new(CALL_EVENTS).max_events(2))));
    let unread = events.subscribe(Topic::new(CALL_EVENTS).max_events(100));

    let mut live = Vec::new();
    for (round, calls) in [(0, calls / 10), (1, calls - calls / 10)] {
        let (release, stalled) = mpsc::channel::<()>();
        let observer = events.on(Topic::new("*").max_events(100), move |_| _ = stalled.recv());
        let work = |task| worker(runtime.clone(), (seed * 2 + round) * TASKS + task, calls / TASKS);
        try_join_all((0..TASKS).map(work).map(tokio::spawn)).await.unwrap();
        observer.dispose();
        drop(release);
        assert!(events.flush(Duration::from_secs(120)).await);
        live.push(live_bytes());
    }
    runtime.shutdown().await;

    let executed = EXECUTED.load(Relaxed);
    let total = |(received, dropped): (u64, u64)| received + dropped;
    assert!(executed >= calls * 99 / 100 && RAN.load(Relaxed) > calls / 10);
    assert_eq!(RAN_DENIED.load(Relaxed), 0);
    assert_eq!([requested.await.unwrap(), ended.await.unwrap()].map(total), [executed; 2]);
    assert_eq!([cramped.await.unwrap(), drain(unread).await].map(total), [2 * executed; 2]);
    println!("{executed} calls; live bytes after a tenth and after all: {live:?}");
    // The queues' buffers may still grow. One leaked allocation for each call would be more.
    assert!(live[1] < live[0] + 300_000, "{live:?}");

    for round in 0..calls / 400 {
        shut_down_under_load(seed + round).await;
    }
    assert_eq!(RAN_DENIED.load(Relaxed), 0);
}
