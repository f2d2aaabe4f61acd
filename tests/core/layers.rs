//! What `from_fn`, `before`, `after`, `only` and the timeout do.

use serde_json::json;
use tokio::time::Instant;
use tower::{ServiceBuilder, ServiceExt};
use tower_tool::event::Events;
use tower_tool::layer::*;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, Verdict};

use crate::core::support::*;

#[tokio::test]
async fn the_first_layer_added_is_outermost() {
    let log = Log::default();
    let tool = Tool::new("t", MockTool::new()).layer(log.layer("the tool's own"));
    let builder = Runtime::builder().layer(log.layer("first")).layer(log.layer("second"));
    let runtime = builder.tool(tool).start().await.unwrap();
    runtime.add_interceptor("plugin", log.layer("plugin"));
    runtime.execute(call()).await.unwrap();
    assert_eq!(log.entries(), ["plugin", "first", "second", "the tool's own"]);
}

#[tokio::test]
async fn from_fn_runs_next_zero_or_many_times() {
    let layer = from_fn(|call: ToolCall, next: Next| async move {
        for _ in 0..call.input()["times"].as_u64().unwrap() {
            next.run(call.clone()).await?;
        }
        Ok(ToolOutput::text("mine"))
    });
    let tool = MockTool::new();
    let (runtime, _) = start(layer, tool.clone()).await;
    for times in [0, 3] {
        let output = runtime.execute(ToolCall::new("t", json!({ "times": times }))).await.unwrap();
        assert_eq!((output.to_text().as_str(), tool.call_count()), ("mine", times));
    }
}

#[tokio::test]
async fn before_and_after_pass_block_and_modify() {
    let layers = ServiceBuilder::new()
        .layer(after(|call, _| match call.input()["path"].as_str() {
            Some("hidden") => Verdict::block("withheld"),
            Some("short") => Verdict::modify("shortened", Ok(ToolOutput::text("s"))),
            _ => Verdict::pass(),
        }))
        .layer(before(|call| match call.input()["path"].as_str() {
            Some("closed") => Verdict::block("not there"),
            Some("old") => Verdict::modify("renamed", json!({"path": "new"})),
            _ => Verdict::pass(),
        }));
    let tool = MockTool::new();
    let (runtime, _) = start(layers, tool.clone()).await;

    assert_eq!(runtime.execute(at("closed")).await.unwrap_err().to_string(), "not there");
    assert_eq!(tool.call_count(), 0);
    runtime.execute(at("old")).await.unwrap();
    assert_eq!(tool.inputs(), [json!({"path": "new"})]);
    assert_eq!(runtime.execute(at("short")).await.unwrap().to_text(), "s");
    let withheld = runtime.execute(at("hidden")).await.unwrap_err();
    assert_eq!((withheld.kind(), withheld.started()), (ErrorKind::Denied, true));
    assert!(withheld.to_string().contains("may have happened"));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_and_only_go_by_the_tools_name() {
    let log = Log::default();
    let runtime = Runtime::builder()
        .layer(only("build*", log.layer("build")))
        .layer(
            TimeoutLayer::new(SECOND)
                .tool("build*", 60 * SECOND)
                .tool("free", std::time::Duration::MAX),
        )
        .tools(["t", "build_all", "free"].map(|name| Tool::new(name, slow())))
        .start()
        .await
        .unwrap();
    let timed_out = Some(ErrorKind::TimedOut);
    for (tool, took, ending) in
        [("t", SECOND, timed_out), ("build_all", 60 * SECOND, timed_out), ("free", HOUR, None)]
    {
        let began = Instant::now();
        assert_eq!(kind(&runtime.execute(ToolCall::new(tool, json!({}))).await), ending);
        assert_eq!(began.elapsed(), took);
    }
    assert_eq!(log.entries(), ["build"]);
}

#[tokio::test]
async fn observe_and_supervise_work_in_a_plain_stack() {
    let channel = Events::default();
    let events = EventRecorder::new(&channel);
    let service = ServiceBuilder::new()
        .layer(ObserveLayer::new(channel))
        .layer(SuperviseLayer::new())
        .layer(PermissionLayer::new(no_env))
        .service(panicking());
    assert_eq!(kind(&service.oneshot(call()).await), Some(ErrorKind::Panicked));
    assert_eq!(events.names(), ["tool.requested", "permission.granted", "tool.failed"]);
}

#[tokio::test]
async fn a_tools_first_layer_is_outermost_as_a_runtimes_is() {
    let log = Log::default();
    let noting = |name: &'static str| {
        let log = log.clone();
        before(move |_| {
            log.push(name);
            Verdict::pass()
        })
    };
    let tool = Tool::new("t", MockTool::new()).layer(noting("c")).layer(noting("d"));
    let builder = Runtime::builder().layer(noting("a")).layer(noting("b"));
    builder.tool(tool).start().await.unwrap().execute(call()).await.unwrap();
    assert_eq!(log.entries(), ["a", "b", "c", "d"]);
}

#[test]
fn a_wrapped_error_keeps_its_kind_and_stays_fatal() {
    #[derive(Debug, thiserror::Error)]
    #[error("while deploying")]
    struct Wrapper(#[source] ToolError);

    let denied = || ToolError::new(ErrorKind::Denied, "no").fatal();
    for error in [
        ToolError::failed(denied()),
        ToolError::failed(Wrapper(denied())),
        anyhow::Error::new(denied()).into(),
        anyhow::Error::new(denied()).context("while deploying").into(),
    ] {
        assert_eq!((error.kind(), error.is_fatal()), (ErrorKind::Denied, true));
    }
    assert_eq!(ToolError::failed(Wrapper(denied())).to_string(), "while deploying: no");
    assert_eq!(ToolError::from(anyhow::anyhow!("disk full")).kind(), ErrorKind::Failed);
}

#[test]
fn an_error_kind_is_shown_as_events_name_it() {
    use ErrorKind::*;
    let refusals = [Denied, Declined, UnknownTool, InvalidInput, Overloaded];
    for kind in [refusals, [TimedOut, Cancelled, Panicked, InterceptorFailed, Failed]].concat() {
        assert_eq!(json!(kind), kind.to_string());
    }
}
