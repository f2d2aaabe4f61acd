use std::fs::{self, File};
use std::time::Duration;

use serde_json::json;
use tower_tool::event::payload::ObserverFailed;
use tower_tool::layer::before;
use tower_tool::plugins::CallLogger;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Runtime, Tool, ToolCall, Verdict};

/// The log of these calls, without the times. A later interceptor blocks the tool `rm`.
async fn log_of(calls: impl IntoIterator<Item = ToolCall>) -> Vec<String> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let tools = ["ls", "rm"].map(|name| Tool::new(name, MockTool::new()));
    let runtime = Runtime::builder()
        .plugin(CallLogger::new(log.reopen().unwrap()))
        .tools(tools)
        .start()
        .await
        .unwrap();
    runtime.add_interceptor(
        "no rm",
        before(
            |call| if call.name() == "rm" { Verdict::block("Not that.") } else { Verdict::pass() },
        ),
    );
    runtime.session_with_id("s1").await.unwrap().batch(calls).await;
    runtime.shutdown().await;

    let without_time = |line: &str| {
        let (time, rest) = line.split_once(' ').unwrap();
        time.parse::<jiff::Timestamp>().unwrap();
        rest.to_owned()
    };
    fs::read_to_string(log).unwrap().lines().map(without_time).collect()
}

#[tokio::test]
async fn calls_that_run_and_calls_that_are_blocked_are_logged() {
    let lines =
        log_of([ToolCall::new("ls", json!({})), ToolCall::new("rm", json!({"path": "a"}))]).await;
    let names: Vec<_> = lines.iter().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(
        names,
        ["tool.requested", "tool.started", "tool.finished", "tool.requested", "tool.failed"]
    );
    assert!(lines[3].ends_with(r#"tool="rm" input={"path":"a"} session="s1""#), "{}", lines[3]);
    assert!(lines[4].contains("Not that."), "{}", lines[4]);
}

#[tokio::test]
async fn a_call_can_put_no_secret_no_line_and_no_control_code_into_the_log() {
    let secret = ["ghp", &"a1B2".repeat(9)].join("_");
    let lines =
        log_of([ToolCall::new("x\n\u{1b}[2J", json!({"note": format!("{secret}\n\u{9b}")}))]).await;
    assert_eq!(lines.len(), 2);
    assert!(
        !lines.concat().contains(&secret) && !lines.concat().contains(char::is_control),
        "{lines:?}"
    );
}

#[tokio::test]
async fn a_failing_writer_fails_no_call_and_is_reported_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read_only = CallLogger::new(File::open(&file).unwrap());
    let runtime = Runtime::builder()
        .plugin(read_only)
        .tool(Tool::new("ls", MockTool::new()))
        .start()
        .await
        .unwrap();
    let recorder = EventRecorder::new(runtime.events());
    runtime.execute(ToolCall::new("ls", json!({}))).await.unwrap();
    assert!(runtime.events().flush(Duration::from_secs(60)).await);
    let failures = recorder.payloads::<ObserverFailed>();
    assert_eq!(failures.iter().map(ObserverFailed::name).collect::<Vec<_>>(), ["call-logger"]);
}
