use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tower_tool::event::payload::{CloseReason, LlmResponse, Usage};
use tower_tool::journal::{Comparison, LiveReport, Report};
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::MockTool;
use tower_tool::{
    CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, tool_fn,
};
use unicode_width::UnicodeWidthStr;

use crate::journal::support::{PATIENCE, Scratch, call, echoing, figures, line, report_of};

fn policy(call: &ToolCall) -> Decision {
    match call.name() {
        "delete" => Decision::deny("protected").with_rule("no-delete"),
        "deploy" => Decision::ask("it is public").with_rule("ask-deploy"),
        "puzzle" => panic!("a policy with a bug"),
        _ => Decision::allow(),
    }
}

async fn with_every_ending(file: &Scratch) -> Runtime {
    let work = tool_fn(|call: ToolCall| async move {
        sleep(Duration::from_millis(call.input()["ms"].as_u64().unwrap())).await;
        Ok(ToolOutput::text("done"))
    });
    let person = |request: ApprovalRequest| async move {
        sleep(Duration::from_secs(3)).await;
        if request.call().input()["safe"] == true {
            Answer::Once
        } else {
            Answer::Decline("".into())
        }
    };
    let failing = |kind| MockTool::answering(move |_| Err(ToolError::new(kind, "no")));
    Runtime::builder()
        .journal(file.journal())
        .layer(PermissionLayer::new(policy).approver(person))
        .layer(TimeoutLayer::new(Duration::from_secs(5)))
        .tool(Tool::new("work", work))
        .tool(Tool::new("deploy", MockTool::new()))
        .tool(Tool::new("broken", failing(ErrorKind::Failed)))
        .tool(Tool::new("busy", failing(ErrorKind::Overloaded)))
        .tool(Tool::new("crash", MockTool::answering(|_| panic!("a tool with a bug"))))
        .start()
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_figures_equal_those_counted_beside_a_run_with_every_ending() {
    let file = Scratch::new();
    let runtime = with_every_ending(&file).await;
    let live = LiveReport::new(runtime.events());
    let work = |ms: u64| ToolCall::new("work", json!({ "ms": ms }));
    let cancelled = CancellationToken::new();
    cancelled.cancel();
    let mut random = fastrand::Rng::with_seed(6);
    let mut calls: Vec<_> = (0..60).map(|_| work(random.u64(1..90))).collect();
    calls.extend(
        ["delete", "delete", "puzzle", "broken", "busy", "crash", "nope", "deploy"].map(call),
    );
    calls.extend([work(9000), work(100).with_cancellation(cancelled)]);
    calls.push(ToolCall::new("deploy", json!({ "safe": true })));
    calls.push(ToolCall::from_json("work", "{oops"));
    random.shuffle(&mut calls);

    let mut outcomes = BTreeMap::<String, u64>::new();
    let mut tools = BTreeMap::<String, (Vec<u64>, u64)>::new();
    let mut asked = Vec::new();
    for call in calls {
        let (tool, began) = (call.name().to_owned(), Instant::now());
        asked.push(format!("{tool} {}", call.input()));
        let kind = runtime.execute(call).await.err().map(|error| error.kind());
        let outcome = kind.map_or(json!("succeeded"), |kind| json!(kind));
        *outcomes.entry(outcome.as_str().unwrap().into()).or_default() += 1;
        let (durations, failures) = tools.entry(tool).or_default();
        durations.push(began.elapsed().as_micros() as u64);
        *failures += u64::from(kind.is_some());
    }
    let _never_ends = runtime.execute(call("stuck"));
    for (model, input, output) in [("big", 1000, 200), ("small", 50, 5), ("big", 3000, 300)] {
        runtime.events().publish(LlmResponse::new("r", model, "stop", Usage::new(input, output)));
    }
    assert!(runtime.events().flush(PATIENCE).await);

    let report = file.report().with_price("big", 2.0, 10.0);
    let got = figures(&report);
    assert_eq!(outcomes.len(), 11, "success and each kind of error: {outcomes:?}");
    assert_eq!(got["outcomes"], json!(outcomes));
    assert_eq!((report.calls(), report.unfinished_calls()), (asked.len() as u64 + 1, 1));
    assert_eq!(report.failures(), asked.len() as u64 - outcomes["succeeded"]);
    let repeats = (0..asked.len()).filter(|&at| asked[..at].contains(&asked[at])).count();
    assert_eq!(report.repeated_calls(), Some(repeats as u64));

    let mut all: Vec<u64> = tools.values().flat_map(|(durations, _)| durations.clone()).collect();
    let time: u64 = all.iter().sum();
    assert_eq!(got["call_time_us"], time);
    for (tool, (mut durations, failures)) in tools {
        durations.sort();
        let (n, total) = (durations.len(), durations.iter().sum::<u64>());
        let expected = json!({
            "tool": tool, "calls": n, "failures": failures, "total_us": total,
            "median_us": (durations[(n - 1) / 2] + durations[n / 2]) / 2,
            "p95_us": durations[(n * 95).div_ceil(100) - 1],
            "share": total as f64 / time as f64,
        });
        assert!(got["tools"].as_array().unwrap().contains(&expected), "{expected} in {got:#}");
    }
    all.sort_by(|a, b| b.cmp(a));
    let slowest: Vec<_> = (0..5).map(|at| &got["slowest"][at]["duration_us"]).collect();
    assert_eq!(json!(slowest), json!(all[..5]));
    assert_eq!(got["slowest"][0]["input_preview"], r#"{"ms":9000}"#);
    assert_eq!(
        got["denials"][0],
        json!({ "rule": "no-delete", "reason": "protected", "count": 2 })
    );
    assert_eq!(got["denials"].as_array().unwrap().len(), 3);
    assert_eq!(got["waiting_for_people"], json!({ "questions": 2, "total_us": 6_000_000 }));
    assert_eq!(report.usage(), Usage::new(4050, 505));
    assert_eq!((&got["models"][0]["cost"], report.cost()), (&json!(0.013), None));
    assert_eq!(report.with_price("small", 0.0, 0.0).cost(), Some(0.013));

    // The live report began a little later, and agrees on all else.
    let mut live = figures(&live.report().await.with_price("big", 2.0, 10.0));
    live["total_time_us"] = got["total_time_us"].clone();
    assert_eq!(live, got);
}

#[tokio::test]
async fn a_live_report_can_cover_one_session() {
    let runtime = echoing(None).await;
    let (ours, other) = (runtime.session().await.unwrap(), runtime.session().await.unwrap());
    let (session, all) = (LiveReport::new(&ours.events()), LiveReport::new(runtime.events()));
    for session in [&ours, &ours, &other] {
        session.execute(call("ping")).await.unwrap();
    }
    ours.close(CloseReason::Finished).await;
    assert_eq!(session.report().await.calls(), 2);
    runtime.shutdown().await;
    let all = all.report().await;
    assert_eq!((all.calls(), all.repeated_calls()), (3, Some(1)));
}

#[tokio::test]
async fn repeats_are_unknown_without_inputs() {
    let file = Scratch::new();
    let builder = Runtime::builder().redactor(Redactor::new().with_detail(Detail::None));
    let runtime = builder.journal(file.journal()).fallback(MockTool::new()).start().await.unwrap();
    for n in 0..2 {
        runtime.execute(ToolCall::new("ping", json!({ "n": n }))).await.unwrap();
    }
    runtime.shutdown().await;
    assert_eq!((file.report().calls(), file.report().repeated_calls()), (2, None));
}

fn report_on(lines: impl IntoIterator<Item = String>) -> Report {
    report_of(String::from_iter(lines)).unwrap()
}

#[test]
fn total_time_counts_overlaps_once_and_pauses_not_at_all() {
    let lives = [("a", 0, 10), ("b", 5, 12), ("c", 6, 7), ("d", 40, 43)];
    let report = report_on(lives.into_iter().flat_map(|(runtime, from, to)| {
        [(from, "runtime.starting"), (to, "runtime.stopped")]
            .map(|(second, event)| line(runtime, second, event, 1, json!({})))
    }));
    assert_eq!(report.total_time(), Duration::from_secs(15));
}

/// Many tools, rules, models and outcomes, with `text` wherever text can be.
fn crowded(text: &str, number: u64) -> Report {
    report_on((0..40).flat_map(|n| {
        let name = format!("{text}{n}");
        let usage = json!({ "input_tokens": number, "output_tokens": number });
        let data = json!({
            "tool": name, "input": { text: text }, "kind": name, "duration_us": number, "rule": name,
            "reason": text, "model": name, "usage": usage, "count": number, "waited_us": number, "answer": "once",
        });
        let ended = ["tool.requested", "permission.denied", "approval.resolved", "tool.failed"];
        let rest = ["tool.requested", "llm.response", "events.dropped"];
        let events = ended.map(|event| (event, n)).into_iter().chain(rest.map(|event| (event, n + 100)));
        events.map(move |(event, id)| line(text, 0, event, id, data.clone()))
    }))
}

#[test]
fn any_text_stays_text_and_fits_one_screen() {
    for text in ["\u{1b}[2J\u{7}\r\n\u{9b}31m\u{202e}", &"long ".repeat(999), &"漢字".repeat(60)]
    {
        let report = crowded(text, 123_456);
        for screen in [report.to_string(), Comparison::new(&report, &crowded("b", 1)).to_string()] {
            assert!(!screen.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'));
            assert!(screen.lines().all(|line| line.width() <= 80), "{screen}");
            assert!(screen.lines().count() <= 45, "{screen}");
        }
    }
}

#[test]
fn absurd_numbers_do_not_overflow() {
    let (huge, empty) = (crowded("a", u64::MAX), report_on([]));
    assert_eq!((huge.lost_events(), huge.usage().input_tokens()), (u64::MAX, u64::MAX));
    assert!(huge.to_string().contains("so the figures are incomplete"));
    assert!(Comparison::new(&huge, &empty).to_string().contains("-100%"));
}

#[tokio::test(start_paused = true)]
async fn a_comparison_gives_both_runs_and_their_differences() {
    async fn run(tools: &[&str], tokens: u64) -> Report {
        let file = Scratch::new();
        let runtime = with_every_ending(&file).await;
        for tool in tools {
            let _ = runtime.execute(ToolCall::new(*tool, json!({ "ms": 100 }))).await;
        }
        runtime.events().publish(LlmResponse::new("r", "model", "stop", Usage::new(tokens, 10)));
        runtime.shutdown().await;
        file.report()
    }
    let (a, b) = (run(&["work", "work", "work", "broken"], 900).await, run(&["work"], 1200).await);
    let comparison = Comparison::new(&a, &b);

    let got = serde_json::to_value(&comparison).unwrap();
    let pair = |a: i64, b: i64| json!({ "a": a, "b": b, "difference": b - a });
    assert_eq!(got["calls"], pair(4, 1));
    assert_eq!(got["failures"], pair(1, 0));
    assert_eq!(got["repeated_calls"], pair(2, 0));
    assert_eq!(got["call_time_us"], pair(300_000, 100_000));
    assert_eq!(got["input_tokens"], pair(900, 1200));
    assert_eq!(got["calls_by_tool"], json!({ "work": pair(3, 1), "broken": pair(1, 0) }));
    assert_eq!(got["cost"]["difference"], Value::Null);
    let words = comparison.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    for row in ["Calls 4 1 -3 -75%", "calls 300 ms 100 ms -200 ms -67%", "in 900 1,200 +300 +33%"] {
        assert!(words.contains(row), "{row} in\n{comparison}");
    }
}
