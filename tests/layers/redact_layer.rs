use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_tool::event::Events;
use tower_tool::layer::{ObserveLayer, RedactLayer};
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Content, ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput};

use crate::layers::support::*;

#[tokio::test]
async fn every_part_of_an_output_is_redacted() {
    let output = |secret: &str| {
        let resource =
            json!({"type": "resource", "resource": {"uri": "file:///a", "text": secret}});
        ToolOutput::new([
            Content::text("clean"),
            Content::text(format!("a {secret}")),
            Content::Other(resource),
        ])
        .with_structured(json!({"a": 1, "list": ["x", {"deep": secret}], secret: true, "z": null}))
        .with_context(format!("note {secret}"))
    };
    let result = through(&RedactLayer::new(), Ok(output(&made_up_token()))).await.unwrap();
    assert_eq!(result, output("[REDACTED]"));
    assert_eq!(through(&RedactLayer::new(), Ok(result.clone())).await.unwrap(), result);
}

#[tokio::test]
async fn an_error_is_redacted_and_stays_what_it_was() {
    let error = ToolError::failed(format!("bad key {}", made_up_token())).fatal();
    let error = through(&RedactLayer::new(), Err(error)).await.unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), error.kind(), error.is_fatal()),
        ("bad key [REDACTED]", ErrorKind::Failed, true)
    );
}

#[tokio::test]
async fn an_error_from_readiness_is_redacted_too() {
    let (service, mut handle) = tower_test::mock::pair::<ToolCall, ToolOutput>();
    handle.send_error(format!("cannot log in with {}", made_up_token()));
    let error = RedactLayer::new().layer(service).oneshot(call("tool")).await.unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), error.started()),
        ("cannot log in with [REDACTED]", false)
    );
}

#[tokio::test]
async fn fields_are_judged_by_name_and_none_is_lost() {
    let (one, other) = (made_up_token(), made_up_token().replace("ghp", "ghs"));
    let value = json!({
        "api_key": noise(32), "nextPageToken": noise(32), "id": noise(32),
        "by_key": {one: 1, other: 1},
    });
    let result = through(&RedactLayer::new(), Ok(ToolOutput::json(value))).await.unwrap();
    let by_key = json!({"[REDACTED]": 1, "[REDACTED] (2)": 1});
    assert_eq!(
        result.structured(),
        Some(
            &json!({"api_key": "[REDACTED]", "nextPageToken": noise(32), "id": noise(32), "by_key": by_key})
        )
    );
}

#[tokio::test]
async fn binary_data_stays_as_it_is() {
    let bytes = format!("AA/{}{}", "AIza", noise(41));
    let output = |secret: &str| {
        let resource =
            json!({"type": "resource", "resource": {"uri": format!("x:{secret}"), "blob": bytes}});
        ToolOutput::new([Content::image(&bytes, "image/png"), Content::Other(resource)])
    };
    assert_eq!(
        through(&RedactLayer::new(), Ok(output(&made_up_token()))).await.unwrap(),
        output("[REDACTED]")
    );
}

#[tokio::test]
async fn a_clean_result_is_not_copied() {
    let output = ToolOutput::text("clean").with_structured(json!({"a": ["b"]}));
    let result = through(&RedactLayer::new(), Ok(output.clone())).await.unwrap();
    assert!(std::ptr::eq(result.content(), output.content()));
}

#[tokio::test]
async fn the_runtimes_redactor_serves_results_and_events_but_not_the_tool() {
    let redactor = Redactor::new();
    let echo = MockTool::answering(|call| Ok(ToolOutput::json(call.input().clone())));
    let builder = Runtime::builder().layer(RedactLayer::new()).redactor(redactor.clone());
    let runtime = builder.tool(Tool::new("echo", echo.clone())).start().await.unwrap();
    let events = EventRecorder::new(runtime.events());
    redactor.add_secret("90817263");

    let input = json!({"text": "pin 90817263", "number": 90817263});
    let output = runtime.execute(ToolCall::new("echo", input.clone())).await.unwrap();
    assert_eq!(
        output.structured(),
        Some(&json!({"text": "pin [REDACTED]", "number": "[REDACTED]"}))
    );
    assert_eq!(echo.inputs(), [input]);
    assert_eq!(output.trail().unwrap().revisions()[0].reason(), "redacted secrets");
    assert!(events.events().iter().all(|event| !event.data().to_string().contains("90817263")));
}

#[tokio::test]
async fn a_bare_stack_gets_its_redactor_from_an_observe_layer() {
    let events = Events::new(Redactor::new().with_pattern("ACME-[0-9]+").unwrap());
    let layers = (ObserveLayer::new(events), RedactLayer::new());
    assert_eq!(text(&through(&layers, Ok(ToolOutput::text("id ACME-1"))).await), "id [REDACTED]");
}

async fn input_in_event(detail: Detail, input: Value) -> Value {
    let runtime =
        Runtime::builder().redactor(Redactor::new().with_detail(detail)).start().await.unwrap();
    let events = EventRecorder::new(runtime.events());
    runtime.execute(ToolCall::new("missing", input)).await.unwrap_err();
    events.events()[0].data()["input"].clone()
}

#[tokio::test]
async fn detail_sets_how_much_an_event_carries() {
    let wide: Value = (0..200)
        .map(|n| (format!("{n} {}", "k".repeat(200)), json!(vec!["é".repeat(400); 20])))
        .collect();
    let deep = (0..40).fold(json!(1), |inner, _| json!([inner, "x".repeat(600)]));
    for (input, most) in [(wide, 1 << 20), (json!({"content": deep}), 22_000)] {
        assert_eq!(input_in_event(Detail::Whole, input.clone()).await, input);
        assert_eq!(input_in_event(Detail::None, input.clone()).await, Value::Null);
        let summary = input_in_event(Detail::Summary, input).await.to_string();
        assert!(summary.len() < most && summary.contains("more bytes]"), "{summary}");
    }
    let small = json!({"path": "a.rs", "lines": [1, 2], "all": true});
    assert_eq!(input_in_event(Detail::Summary, small.clone()).await, small);
}

#[tokio::test]
async fn no_piece_of_a_secret_survives_the_cut_of_a_summary() {
    let token = made_up_token();
    // The text is cut after its head and before its tail, and a key after its first 32 KiB.
    for shift in 0..50 {
        let pad = |before, after| format!("{}{token}{}", " ".repeat(before), " ".repeat(after));
        let input = json!({"content": [pad(315 + shift, 900), pad(900, 75 + shift)], pad(32_725 + shift, 99): 1});
        let summary = input_in_event(Detail::Summary, input).await.to_string();
        assert!(summary.contains("more bytes]") && !leaks(&summary, &token), "{summary}");
    }
}
