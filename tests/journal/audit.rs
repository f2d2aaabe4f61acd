use std::collections::HashSet;
use std::fs;

use serde_json::json;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_tool::journal::AuditLayer;
use tower_tool::layer::{Next, from_fn};
use tower_tool::redact::Detail;
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, ErrorKind, Runtime, ToolCall, ToolOutput};

use crate::journal::support::{Scratch, call, figures, parse};

#[tokio::test]
async fn the_tool_finds_its_own_record_in_the_file() {
    let file = Scratch::new();
    let path = file.path.clone();
    let runtime = Runtime::builder()
        .layer(from_fn(|mut call: ToolCall, next: Next| async move {
            call.rewrite("never production", |input| input["target"] = "staging".into());
            next.run(call).await
        }))
        .layer(AuditLayer::new(file.journal()))
        .fallback(MockTool::answering(move |_| Ok(ToolOutput::text(fs::read_to_string(&path)?))))
        .start()
        .await
        .unwrap();
    runtime.events().redactor().add_secret("hunter2");
    let deploy = ToolCall::new("deploy", json!({ "target": "production", "as": "hunter2" }));
    let id = deploy.id();

    let found = parse(&runtime.execute(deploy).await.unwrap().to_text());
    let [record] = &found[..] else { panic!("{found:?}") };
    assert_eq!((&record["event"], &record["call_id"]), (&json!("audit.call"), &json!(id)));
    let input = json!({ "target": "staging", "as": "[REDACTED]" });
    let altered = json!({ "/as": "redacted" });
    assert_eq!(
        record["data"],
        json!({ "tool": "deploy", "input": input, "altered": altered, "detail": "summary" })
    );
}

#[tokio::test]
async fn whole_records_can_share_a_file_with_short_events() {
    let file = Scratch::new();
    let journal = file.journal();
    let audit = AuditLayer::new(journal.clone()).detail(Detail::Whole);
    let builder = Runtime::builder().journal(journal).layer(audit).fallback(MockTool::new());
    let runtime = builder.start().await.unwrap();
    let input = json!({ "content": "echo hello; ".repeat(100) });
    let calls = (0..20).map(|_| runtime.execute(ToolCall::new("bash", input.clone())));
    futures::future::try_join_all(calls).await.unwrap();
    runtime.shutdown().await;

    assert_eq!(file.named("audit.call")[0]["data"]["input"], input);
    assert_ne!(file.named("tool.requested")[0]["data"]["input"], input);
    let seqs: HashSet<_> = file.lines().iter().map(|line| line["seq"].as_u64()).collect();
    assert_eq!(seqs.len(), file.lines().len());
    let report = file.report();
    assert_eq!((report.calls(), &figures(&report)["audit_records"]), (20, &json!(20)));
}

#[cfg(unix)]
#[tokio::test]
async fn on_a_full_disk_no_call_runs_without_its_record() {
    use tower_tool::event::payload::HookFailed;
    use tower_tool::journal::Journal;
    use tower_tool::testing::EventRecorder;

    use crate::journal::support::{as_child_on_small_disk, child_argument};

    let Some(path) = child_argument() else {
        let file = Scratch::new();
        assert!(as_child_on_small_disk(&file.path).status().unwrap().success());
        return;
    };
    let (tool, audit) = (MockTool::new(), AuditLayer::new(Journal::open(&path).unwrap()));
    let runtime = Runtime::builder().layer(audit).fallback(tool.clone()).start().await.unwrap();
    let seen = EventRecorder::new(runtime.events());
    let refusal = loop {
        if let Err(error) =
            runtime.execute(ToolCall::new("w", json!({ "a": "a ".repeat(250) }))).await
        {
            break error;
        }
        assert!(tool.call_count() < 1000, "the disk never filled up");
    };
    assert_eq!((refusal.kind(), refusal.started()), (ErrorKind::InterceptorFailed, false));
    assert!(tool.call_count() > 0);
    assert_eq!(parse(&fs::read_to_string(path).unwrap()).len(), tool.call_count());
    assert_eq!(seen.payloads::<HookFailed>()[0].name(), "audit");
}

#[cfg(unix)]
#[tokio::test]
async fn a_deleted_folder_refuses_and_gives_the_permit_back() {
    let (file, tool) = (Scratch::new(), MockTool::new());
    let limited = ServiceBuilder::new().concurrency_limit(1).service(tool.clone());
    let mut stack = AuditLayer::new(file.journal()).layer(limited);
    file.remove_folder();
    for _ in 0..2 {
        let refusal = (&mut stack).oneshot(call("write")).await.unwrap_err();
        assert_eq!((refusal.kind(), refusal.started()), (ErrorKind::InterceptorFailed, false));
    }
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn a_cancelled_call_is_neither_recorded_nor_run() {
    let (file, tool, token) = (Scratch::new(), MockTool::new(), CancellationToken::new());
    token.cancel();
    let stack = AuditLayer::new(file.journal()).layer(tool.clone());
    let error = stack.oneshot(call("write").with_cancellation(token)).await.unwrap_err();
    assert_eq!((error.kind(), error.started()), (ErrorKind::Cancelled, false));
    assert_eq!((tool.call_count(), file.text().len()), (0, 0));
}
