//! Promise 8: secrets stay out of records.

use serde_json::json;
use tower_tool::event::payload::{ToolFinished, ToolRequested};
use tower_tool::layer::*;
use tower_tool::policy::Decision;
use tower_tool::redact::{Detail, Redactor};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Runtime, Tool, ToolCall, ToolError, ToolOutput, Verdict};

use crate::core::support::*;

#[tokio::test]
async fn promise_08_no_event_or_debug_text_shows_a_secret_but_the_tool_gets_it() {
    let tool = MockTool::answering(|call| match call.input()["path"].as_str().unwrap() {
        "fails" => Err(ToolError::failed(secret())),
        "panics" => panic!("{}", secret()),
        _ => Ok(ToolOutput::text(secret()).with_structured(json!({secret(): [secret()]}))),
    });
    let policy = |call: &ToolCall| match call.input()["path"].as_str().unwrap() {
        "denied" => Decision::deny(secret()).with_rule(secret()),
        "asks" => Decision::ask(secret()),
        _ => Decision::allow().with_rule(secret()),
    };
    let note = after(|_, result| match result {
        Ok(output) => Verdict::modify(secret(), Ok(output.clone().with_context(secret()))),
        Err(_) => Verdict::pass(),
    });
    for detail in [Detail::None, Detail::Summary, Detail::Whole] {
        let runtime = Runtime::builder()
            .redactor(Redactor::new().with_detail(detail))
            .layer(note.clone())
            .layer(PermissionLayer::new(policy).approve_automatically())
            .tool(Tool::new("t", tool.clone()))
            .start()
            .await
            .unwrap();
        let events = EventRecorder::new(runtime.events());
        let calls = ["works", "fails", "panics", "denied", "asks"]
            .map(|path| ToolCall::new("t", json!({"path": path, "token": secret()})));
        let odd = [
            ToolCall::from_json("t", &format!(r#"{{"token": "{}"#, secret())),
            ToolCall::new(secret(), json!({"path": "works"})),
        ];
        let mut shown = String::new();
        for call in calls.into_iter().chain(odd) {
            if call.name() == "t" {
                shown += &format!("{call:?}");
            }
            shown += &format!("{:?}", runtime.execute(call).await);
        }
        runtime.events().publish_json("custom", json!({"key": secret()}));
        for event in events.events() {
            shown += &format!("{event} {event:?} {}", serde_json::to_string(&event).unwrap());
        }
        assert!(!shown.contains("k7Qz"), "{shown}");
    }
    assert!(tool.inputs().iter().all(|input| input["token"] == secret()));
}

#[tokio::test]
async fn promise_08_one_redactor_serves_events_and_layers() {
    let redactor = Redactor::new();
    let tool = MockTool::answering(|_| Err(ToolError::failed("wrong password: tangerine-42")));
    let builder = Runtime::builder().redactor(redactor.clone()).layer(RedactLayer::new());
    let runtime = builder.tool(Tool::new("t", tool)).start().await.unwrap();
    let events = EventRecorder::new(runtime.events());
    redactor.add_secret("tangerine-42");

    let error = runtime.execute(at("tangerine-42")).await.unwrap_err();
    let report = format!("{:?}", anyhow::Error::from(error));
    assert!(report.contains("wrong password") && !report.contains("tangerine"), "{report}");
    assert!(!format!("{:?}", events.events()).contains("tangerine"));
}

#[tokio::test]
async fn promise_08_events_are_short_by_default_and_whole_or_empty_by_choice() {
    let long = "word ".repeat(10_000);
    let mut shown = Vec::new();
    for redactor in [
        Redactor::new(),
        Redactor::new().with_detail(Detail::Whole),
        Redactor::new().with_detail(Detail::None),
    ] {
        let echo = MockTool::answering(|call| {
            Ok(ToolOutput::text(call.input()["path"].as_str().unwrap()))
        });
        let builder = Runtime::builder().redactor(redactor).tool(Tool::new("t", echo));
        let runtime = builder.start().await.unwrap();
        let events = EventRecorder::new(runtime.events());
        runtime.execute(at(&long)).await.unwrap();
        let input =
            events.payloads::<ToolRequested>()[0].input()["path"].as_str().map_or(0, str::len);
        shown.push((input, events.payloads::<ToolFinished>()[0].output().to_text().len()));
    }
    assert!(matches!(shown[..], [(1..1000, 1..1000), (50_000, 50_000), (0, 0)]), "{shown:?}");
}

#[tokio::test]
async fn promise_08_a_secret_outlasts_a_change_of_the_builders_redactor() {
    let builder = Runtime::builder().tool(Tool::new("t", MockTool::new()));
    builder.events().redactor().add_secret("correct horse");
    let runtime = builder.redactor(Redactor::new()).start().await.unwrap();
    let events = EventRecorder::new(runtime.events());
    runtime.execute(at("correct horse")).await.unwrap();
    assert_eq!(events.events()[0].data()["input"]["path"], "[REDACTED]");
}

#[tokio::test]
async fn promise_08_debug_of_an_error_hides_a_registered_secret() {
    let failing = MockTool::answering(|_| Err(ToolError::failed("cannot log in with hunter2")));
    let (runtime, _) = bare(failing).await;
    runtime.events().redactor().add_secret("hunter2");
    let error = runtime.execute(call()).await.unwrap_err();
    let own = error.trail().unwrap().tool_result();
    for shown in [
        format!("{error:?}"),
        format!("{own:?}"),
        format!("{:?}", anyhow::Error::from(error.clone()).downcast::<ToolError>()),
    ] {
        assert!(shown.contains("log in with [REDACTED]"), "{shown}");
    }
}

/// Interceptors that put a secret into a note, into the content and into a refusal.
fn leaking() -> [BoxLayer; 3] {
    let note =
        from_fn(|call, next: Next| async move { Ok(next.run(call).await?.with_context(secret())) });
    let content = from_fn(|_, _: Next| async { Ok(ToolOutput::text(secret())) });
    [
        BoxLayer::new(note),
        BoxLayer::new(content),
        BoxLayer::new(before(|_| Verdict::block(secret()))),
    ]
}

async fn text_of(runtime: &Runtime, tool: &str) -> String {
    let result = runtime.execute(ToolCall::new(tool, json!({}))).await;
    result.map_or_else(|error| error.to_string(), |output| output.to_text())
}

#[tokio::test]
async fn promise_08_what_an_interceptor_adds_is_redacted_wherever_the_layer_stands() {
    for leak in leaking() {
        let tool = || Tool::new("t", MockTool::new());
        let in_stack = Runtime::builder().layer(RedactLayer::new()).tool(tool());
        let in_tool = Runtime::builder().tool(tool().layer(RedactLayer::new()));
        let added_later = Runtime::builder().tool(tool()).start().await.unwrap();
        let runtimes =
            [in_stack.start().await.unwrap(), in_tool.start().await.unwrap(), added_later];
        for runtime in &runtimes {
            runtime.add_interceptor("leak", leak.clone());
        }
        let redaction = runtimes[2].add_interceptor("redact", RedactLayer::new());
        for runtime in &runtimes {
            let text = text_of(runtime, "t").await;
            assert!(text.contains("[REDACTED]") && !text.contains(&secret()), "{text}");
        }
        redaction.dispose();
        assert!(text_of(&runtimes[2], "t").await.contains(&secret()));
    }
}

#[tokio::test]
async fn a_layer_for_some_tools_redacts_what_a_plugin_adds_for_those_and_guards_its_markers() {
    let plugin = tower_tool::plugin_fn("leak", |scope| async move {
        let note = format!("API_KEY={}", secret());
        let add =
            from_fn(|call, next: Next| async move { Ok(next.run(call).await?.with_context(note)) });
        scope.add_interceptor("leak", add);
        Ok(())
    });
    let write = MockTool::new();
    let runtime = Runtime::builder()
        .layer(only(["read", "write"], RedactLayer::new()))
        .tools(["read", "raw"].map(|name| Tool::new(name, MockTool::new())))
        .tool(Tool::new("write", write.clone()))
        .plugin(plugin)
        .start()
        .await
        .unwrap();
    assert!(text_of(&runtime, "raw").await.contains(&secret()));
    assert_eq!(text_of(&runtime, "read").await, "ok\nAPI_KEY=[REDACTED]");
    let written = runtime.execute(ToolCall::new("write", json!({"text": "API_KEY=[REDACTED]"})));
    assert!(written.await.is_err() && write.call_count() == 0);
}

#[tokio::test]
async fn the_model_reads_and_uses_a_signed_address_that_no_event_shows() {
    let signature = "k7QzX2vJ9qWm4RzT8xKp".repeat(40);
    let address = format!("https://files.example.org/a?X-Amz-Signature={signature}");
    let tool = MockTool::answering(|call| {
        let address = call.input()["url"].as_str().unwrap();
        call.report_output(address);
        Ok(ToolOutput::text(address).with_structured(json!({ "url": address })))
    });
    let runtime = Runtime::builder()
        .redactor(Redactor::new().with_detail(Detail::Whole))
        .layer(RedactLayer::new())
        .tool(Tool::new("fetch", tool))
        .start()
        .await
        .unwrap();
    let events = EventRecorder::new(runtime.events());
    // The second call would be refused if the first result had shown a marker.
    for note in ["", "X-Amz-Signature=[REDACTED]"] {
        let call = ToolCall::new("fetch", json!({ "url": address, "note": note }));
        assert_eq!(runtime.execute(call).await.unwrap().to_text(), address);
    }
    let recorded = serde_json::to_string(&events.events()).unwrap();
    assert!(recorded.contains("tool.progress"), "{recorded}");
    assert!(!recorded.contains(&signature[..10]), "{recorded}");
}
