//! What a call allocates. Counts are exact, so unlike times they can be tests.

use allocation_counter::AllocationInfo;
use serde_json::{Value, json};
use tower::layer::util::Identity;
use tower::{Layer, ServiceBuilder};
use tower_tool::layer::*;
use tower_tool::policy::Decision;
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, ToolService, Toolbox, Verdict, tool_fn};

const LIMIT: std::time::Duration = std::time::Duration::from_secs(30);

/// What the second of two calls allocates, with the tool's answer and the input made beforehand.
fn allocated(
    layer: impl Layer<Toolbox, Service: ToolService>,
    data: &str,
    watched: bool,
) -> AllocationInfo {
    let executor = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let answer = ToolOutput::text(data).with_structured(data.into());
    let tool = Tool::new("t", tool_fn(|_| async { Ok(answer) }));
    let runtime = executor.block_on(Runtime::builder().layer(layer).tool(tool).start()).unwrap();
    let _events = watched.then(|| runtime.events().subscribe("*"));
    let run = |input: Value| {
        allocation_counter::measure(|| {
            executor.block_on(async { runtime.execute(ToolCall::new("t", input)).await.unwrap() });
        })
    };
    run(json!({ "data": data }));
    run(json!({ "data": data }))
}

fn count(layer: impl Layer<Toolbox, Service: ToolService>) -> u64 {
    allocated(layer, "small", false).count_total
}

fn permission() -> PermissionLayer {
    PermissionLayer::new(|_: &ToolCall| Decision::allow())
}

#[test]
fn before_after_permission_and_timeout_allocate_nothing_when_they_allow() {
    let four = || {
        ServiceBuilder::new()
            .layer(before(|_| Verdict::pass()))
            .layer(after(|_, _| Verdict::pass()))
            .layer(permission())
            .layer(TimeoutLayer::new(LIMIT))
    };
    let none = count(Identity::new());
    assert_eq!(
        [count(four()), count((four(), four(), four())), count((four(), four(), four(), four()))],
        [none; 3]
    );
}

#[test]
fn each_from_fn_allocates_once() {
    let one = || from_fn(|call, next: Next| async move { next.run(call).await });
    let none = count(Identity::new());
    assert_eq!([count(one()), count((one(), one(), one()))], [none + 1, none + 3]);
}

#[test]
fn a_large_input_or_result_is_not_copied_watched_or_not() {
    let text = |bytes: usize| "few words ".repeat(bytes / 10);
    let note =
        from_fn(|call, next: Next| async move { Ok(next.run(call).await?.with_context("n")) });
    let check = after(|_, _| Verdict::pass());
    let layers = (note, check, permission(), RetryLayer::new(2), TimeoutLayer::new(LIMIT));
    for watched in [false, true] {
        let passed = allocated(&layers, &text(10_000_000), watched).bytes_total;
        // Less text, since a debug build scans slowly.
        let scanned = allocated(RedactLayer::new(), &text(200_000), watched).bytes_total;
        assert!(passed < 20_000 && scanned < 20_000, "{passed} and {scanned} bytes");
    }
}

#[test]
fn promise_03_a_stalled_queue_keeps_no_more_bytes_alive_than_its_bound() {
    const BOUND: usize = 1 << 20;
    let rows = || json!({ "rows": (0..200).map(|id| json!({ "id": id })).collect::<Vec<_>>() });
    let tool = tool_fn(move |call: ToolCall| async move {
        match call.input()["act"].as_str() {
            Some("spare room") => Ok(ToolOutput::text(String::with_capacity(90_000))),
            Some("cause") => {
                Err(tower_tool::ToolError::failed("no").with_cause("x".repeat(90_000)))
            }
            Some("rows") => Ok(ToolOutput::json(rows())),
            _ => Ok(ToolOutput::text("ok")),
        }
    });
    let executor = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let runtime = executor.block_on(Runtime::builder().tool(Tool::new("t", tool)).start()).unwrap();
    let acts = ["spare room", "cause", "rows", "nothing"].map(|act| json!({ "act": act }));
    for input in acts.into_iter().chain([rows()]) {
        let topic = tower_tool::event::Topic::new("tool.*").max_bytes(BOUND);
        let (_stalled, mut reader) =
            (runtime.events().subscribe(topic), runtime.events().subscribe("*"));
        let held = allocation_counter::measure(|| {
            for _ in 0..500 {
                let _ = executor.block_on(runtime.execute(ToolCall::new("t", input.clone())));
                while let Some(event) = reader.try_recv() {
                    event.data();
                }
            }
        });
        assert!(
            held.bytes_current < BOUND as i64 * 11 / 10,
            "{} bytes for {input}",
            held.bytes_current
        );
    }
}
