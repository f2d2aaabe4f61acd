use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::ToolProgress;
use tower_tool::layer::{RetryLayer, TimeoutLayer, TruncateLayer};
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::EventRecorder;
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolOutput, ToolService, tool_fn,
};

use crate::shell::{joined, reports, token};

const MINUTE: Duration = Duration::from_secs(60);

fn call() -> ToolCall {
    ToolCall::new("work", json!({}))
}

async fn start(redactor: Redactor, tool: impl ToolService) -> Runtime {
    let builder = Runtime::builder().redactor(redactor).layer(TimeoutLayer::new(MINUTE));
    builder.tool(Tool::new("work", tool)).start().await.unwrap()
}

/// What a listener gets when a tool reports `text` in pieces of `size` characters.
async fn heard(redactor: &Redactor, text: &str, size: usize) -> Vec<ToolProgress> {
    let characters: Vec<_> = text.chars().collect();
    let tool = tool_fn(move |call: ToolCall| async move {
        characters.chunks(size).for_each(|piece| call.report_output(&String::from_iter(piece)));
        Ok(ToolOutput::text("done"))
    });
    let runtime = start(redactor.clone(), tool).await;
    let mut events = runtime.events().subscribe("tool.progress");
    assert_eq!(runtime.execute(call()).await.unwrap().to_text(), "done");
    reports(&mut events)
}

fn hanging_after(text: String) -> impl ToolService {
    tool_fn(move |call: ToolCall| async move {
        call.report_output(&text);
        pending().await
    })
}

fn private_key(prefix: &str) -> String {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut line = |length| {
        format!("{prefix}{}\n", String::from_iter((0..length).map(|_| rng.alphanumeric())))
    };
    let body = String::from_iter((0..50).map(|_| line(64))) + &line(12);
    format!("{prefix}-----BEGIN {0} KEY-----\n{body}{prefix}-----END {0} KEY-----\n", "PRIVATE")
}

#[tokio::test]
async fn progress_stands_between_the_start_and_the_end_and_never_after_it() {
    let kept = Arc::new(Mutex::new(None));
    let slot = kept.clone();
    let tool = tool_fn(move |call: ToolCall| async move {
        call.report_progress(1.0, Some(4.0), &format!("using {}", token()));
        call.report_output("a line with no end");
        *slot.lock().unwrap() = Some(call);
        Ok(ToolOutput::text("done"))
    });
    let runtime = start(Redactor::new(), tool).await;
    let recorder = EventRecorder::new(runtime.events());
    runtime.execute(call()).await.unwrap();
    let ended = kept.lock().unwrap().take().unwrap();
    ended.report_progress(2.0, None, "");
    ended.report_output("too late\n");
    ended.events().publish_json("tool.progress", json!({}));

    let names =
        "tool.requested tool.started tool.progress tool.progress tool.finished observer.failed";
    assert_eq!(recorder.names().join(" "), names);
    let [step, output] = &recorder.payloads::<ToolProgress>()[..] else { panic!() };
    assert_eq!(
        (step.done(), step.total(), step.message()),
        (Some(1.0), Some(4.0), Some("using [REDACTED]"))
    );
    assert_eq!((output.tool(), output.output()), ("work", "a line with no end"));
}

#[tokio::test]
async fn the_pieces_add_up_to_the_redacted_whole_wherever_they_are_cut() {
    let redactor = Redactor::new().with_pattern("[0-9]{4} [0-9]{4}").unwrap();
    redactor.add_secret("correct horse\nbattery\nstaple");
    let long_line = format!("{0} {1} {0}", "é".repeat(8180), token());
    let texts = [
        format!("first\r\nkey {} and card 1234 5678\nlast {}", token(), token()),
        "say correct horse\nbattery\nstaple, but correct horse\nbattery\nacid\n".to_owned(),
        "api_key: |\n  R7mQx2LpZ9vKd4TnWc8Y\nnext: 1\n".to_owned(),
        long_line.repeat(2),
    ];
    for (text, size) in texts.iter().flat_map(|text| [1, 7, 100_000].map(|size| (text, size))) {
        let expected = redactor.redact(text);
        assert_ne!(expected, *text);
        assert_eq!(joined(&heard(&redactor, text, size).await), expected, "{size}");
    }
}

#[tokio::test]
async fn no_line_of_a_private_key_gets_out() {
    for (prefix, size) in [("", 1), ("", 65), ("12: ", 30)] {
        let shown =
            joined(&heard(&Redactor::new(), &(private_key(prefix) + "after\n"), size).await);
        let rest = shown.replace("-----BEGIN PRIVATE KEY-----\n", "").replace("12: ", "");
        assert_eq!(rest, "[REDACTED]\nafter\n");
    }
}

#[tokio::test]
async fn a_listener_that_comes_in_the_middle_of_a_secret_does_not_see_its_rest() {
    let tool = tool_fn(|call: ToolCall| async move {
        call.report_output(&token()[..10]);
        let mut events = call.events().subscribe("tool.progress");
        call.report_output(&format!("{} ok\n", &token()[10..]));
        Ok(ToolOutput::text(joined(&reports(&mut events))))
    });
    let output = start(Redactor::new(), tool).await.execute(call()).await.unwrap();
    assert_eq!(output.to_text(), "[REDACTED] ok\n");
}

#[tokio::test(start_paused = true)]
async fn a_flood_is_thinned_and_every_missed_byte_is_counted() {
    let text = "line\n".repeat(20_000);
    let reports = heard(&Redactor::new(), &text, 5).await;
    let skipped: u64 = reports.iter().map(ToolProgress::skipped_bytes).sum();
    assert_eq!((reports.len(), joined(&reports).len() + skipped as usize), (4097, text.len()));
}

#[tokio::test]
async fn events_without_detail_hold_no_output() {
    let reports = heard(&Redactor::new().with_detail(Detail::None), "private\n", 3).await;
    assert_eq!((reports.len(), joined(&reports).as_str()), (1, ""));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_and_a_cancellation_give_the_model_the_redacted_output_so_far() {
    let runtime = start(Redactor::new(), hanging_after(format!("using {}\nhalf", token()))).await;
    let cancel = CancellationToken::new();
    let cancelled = runtime.execute(call().with_cancellation(cancel.clone()));
    let (timed_out, cancelled, ()) =
        tokio::join!(runtime.execute(call()), cancelled, async { cancel.cancel() });
    for (result, kind) in [(timed_out, ErrorKind::TimedOut), (cancelled, ErrorKind::Cancelled)] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_eq!(error.output().context(), ["The output so far:\nusing [REDACTED]\nhalf"]);
    }
    let bare = TimeoutLayer::new(MINUTE).layer(hanging_after("begun".into())).oneshot(call());
    assert!(bare.await.unwrap_err().to_string().contains("so far:\nbegun"));
}

#[tokio::test(start_paused = true)]
async fn the_output_so_far_is_bounded_and_no_cut_splits_a_secret() {
    let ends = "x ".repeat(2040);
    for middle in [100, 20_000, 1_000_000] {
        let text = format!("{ends}{0} {1}{0} {ends}", token(), "y ".repeat(middle));
        let error = start(Redactor::new(), hanging_after(text.clone())).await.execute(call()).await;
        let count = text.len() - 8192;
        let expected = format!(
            "{ends}[REDACTED]\n[… {count} bytes left out …]\n[REDACTED] {}",
            ends.trim_end()
        );
        assert_eq!(
            error.unwrap_err().output().context(),
            [format!("The output so far:\n{expected}")]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn layers_above_a_timeout_see_the_output_so_far() {
    let builder =
        Runtime::builder().layer(TruncateLayer::new(300)).layer(TimeoutLayer::new(MINUTE));
    let runtime = builder.tool(Tool::new("work", hanging_after("z".repeat(5000)))).start().await;
    let text = runtime.unwrap().execute(call()).await.unwrap_err().to_string();
    assert!(text.len() <= 300 && text.contains("zzz"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_its_own_output() {
    let attempts = Arc::new(Mutex::new(0));
    let tool = tool_fn(move |call: ToolCall| async move {
        *attempts.lock().unwrap() += 1;
        call.report_output(&format!("attempt {}.", attempts.lock().unwrap()));
        pending().await
    });
    let builder = Runtime::builder().layer(RetryLayer::new(2)).layer(TimeoutLayer::new(MINUTE));
    let runtime = builder.tool(Tool::new("work", tool).read_only()).start().await.unwrap();
    let mut events = runtime.events().subscribe("tool.progress");
    let text = runtime.execute(call()).await.unwrap_err().to_string();
    assert!(text.contains("so far:\nattempt 2.") && !text.contains("attempt 1."), "{text}");
    assert_eq!(joined(&reports(&mut events)), "attempt 1.attempt 2.");
}
