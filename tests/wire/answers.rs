use std::time::Duration;

use serde_json::{Value, json};
use tower_tool::layer::TimeoutLayer;
use tower_tool::testing::MockTool;
use tower_tool::wire::Format;
use tower_tool::{Content, ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolResult};

use crate::wire::{FORMATS, reply_with_ids, results_in};

const URL: &str = "data:image/png;base64,AAAA";

fn answer(format: Format, results: &[ToolResult]) -> Value {
    reply_with_ids(format, &[json!("a"), json!("b")]).answer(results).into()
}

/// The content of one result, which must be the same in all formats but for the `Error: `.
fn text(result: ToolResult) -> String {
    let texts = FORMATS.map(|format| {
        let answer = reply_with_ids(format, &[json!("a")]).answer(std::slice::from_ref(&result));
        results_in(format, &answer)[0].1.as_str().unwrap().to_owned()
    });
    let in_words = if result.is_err() { format!("Error: {}", texts[2]) } else { texts[2].clone() };
    assert_eq!([&texts[0], &texts[1]], [&in_words, &in_words]);
    texts[2].clone()
}

fn screenshot() -> ToolOutput {
    ToolOutput::new([Content::text("The page:"), Content::image("AAAA", "image/png")])
        .with_context("From the web.")
}

fn with_images() -> [ToolResult; 2] {
    [Ok(screenshot()), Err(ToolError::from_output(screenshot()))]
}

#[test]
fn an_output_and_an_error_in_each_format() {
    let results = [Ok(ToolOutput::text("42")), Err(ToolError::new(ErrorKind::Denied, "No."))];
    let expected = [
        json!([{"role": "tool", "tool_call_id": "a", "content": "42"}, {"role": "tool", "tool_call_id": "b", "content": "Error: No."}]),
        json!([
            {"type": "function_call_output", "call_id": "a", "output": "42"},
            {"type": "function_call_output", "call_id": "b", "output": "Error: No."},
        ]),
        json!([{"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "a", "content": "42"},
            {"type": "tool_result", "tool_use_id": "b", "content": "No.", "is_error": true},
        ]}]),
    ];
    assert_eq!(FORMATS.map(|format| answer(format, &results)), expected);
}

#[test]
fn chat_images_follow_the_last_tool_message() {
    let text = "The page:\n[image 1 follows the tool results]\nFrom the web.";
    let image = json!({"type": "image_url", "image_url": {"url": URL}});
    let expected = json!([
        {"role": "tool", "tool_call_id": "a", "content": text},
        {"role": "tool", "tool_call_id": "b", "content": format!("Error: {text}")},
        {"role": "user", "content": [
            {"type": "text", "text": "Image 1 of the result of tool call a:"}, image,
            {"type": "text", "text": "Image 1 of the result of tool call b:"}, image,
        ]},
    ]);
    assert_eq!(answer(Format::OpenAiChat, &with_images()), expected);
}

#[test]
fn responses_images_stay_in_their_output() {
    let answer = answer(Format::OpenAiResponses, &with_images());
    let expected = json!([
        {"type": "input_text", "text": "The page:"},
        {"type": "input_image", "image_url": URL, "detail": "auto"},
        {"type": "input_text", "text": "From the web."},
    ]);
    assert_eq!(answer[0]["output"], expected);
    assert_eq!(answer[1]["output"][0]["text"], "Error: The page:");
}

#[test]
fn anthropic_images_stay_in_their_result_unless_it_is_an_error() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let expected = json!([{"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "a", "content": [
            {"type": "text", "text": "The page:"}, image, {"type": "text", "text": "From the web."},
        ]},
        {"type": "tool_result", "tool_use_id": "b", "is_error": true,
            "content": "The page:\n[image 1 follows the tool results]\nFrom the web."},
        {"type": "text", "text": "Image 1 of the result of tool call b:"}, image,
    ]}]);
    assert_eq!(answer(Format::Anthropic, &with_images()), expected);

    let blank_beside_image =
        ToolOutput::new([Content::text("\n"), Content::image("AAAA", "IMAGE/PNG")]);
    assert_eq!(
        answer(Format::Anthropic, &[Ok(blank_beside_image)])[0]["content"][0]["content"],
        json!([image])
    );
}

#[test]
fn context_follows_the_content_or_the_structured_value() {
    assert_eq!(
        text(Ok(ToolOutput::json(json!({"n": 1})).with_context("Cached."))),
        "{\"n\":1}\nCached."
    );
    assert_eq!(text(Ok(ToolOutput::text("one").with_structured(json!(1)))), "one");
    assert_eq!(
        text(Err(ToolError::from_output(ToolOutput::text("Gone.").with_context("Try b.")))),
        "Gone.\nTry b."
    );
}

#[test]
fn no_result_is_empty() {
    assert_eq!(text(Ok(ToolOutput::default())), "(no output)");
    assert_eq!(text(Ok(ToolOutput::text(""))), "(no output)");
    assert_eq!(text(Err(ToolError::failed(" "))), "The tool failed and gave no message.");
}

#[test]
fn media_that_providers_refuse_is_named_and_left_out() {
    let pdf = json!({"type": "resource", "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": "AAAA"}});
    let output = ToolOutput::new([
        Content::image("AAAA", "image/tiff"),
        Content::audio("AAAA", "audio/wav"),
        Content::Other(pdf),
    ]);
    assert_eq!(
        text(Ok(output)),
        "[image: image/tiff]\n[audio: audio/wav]\n[file:///a.pdf: application/pdf]"
    );

    let png = json!({"type": "resource", "resource": {"uri": "file:///a.png", "mimeType": "image/png", "blob": "AAAA"}});
    assert_eq!(
        answer(Format::OpenAiResponses, &[Ok(ToolOutput::new([Content::Other(png)]))])[0]["output"]
            [0]["image_url"],
        URL
    );
}

#[tokio::test(start_paused = true)]
async fn the_model_learns_that_a_timed_out_call_may_have_had_its_effect() {
    let slow = Tool::new("slow", MockTool::new().delay(Duration::from_secs(2)));
    let runtime = Runtime::builder()
        .layer(TimeoutLayer::new(Duration::from_secs(1)))
        .tool(slow)
        .start()
        .await
        .unwrap();
    let error = runtime.execute(ToolCall::new("slow", json!({}))).await.unwrap_err();
    assert!(error.to_string().contains("may have happened"));
    assert_eq!(text(Err(error.clone())), error.to_string());
}

#[test]
fn calls_without_a_result_are_answered_too() {
    let answer = answer(Format::OpenAiChat, &[Ok(ToolOutput::text("done"))]);
    assert_eq!(
        answer[1],
        json!({"role": "tool", "tool_call_id": "b", "content": "Error: The run stopped before this call had a result."})
    );
}

#[test]
#[should_panic(expected = "3 results for 2 calls")]
fn a_result_without_a_call_is_not_lost_silently() {
    answer(Format::OpenAiChat, &vec![Ok(ToolOutput::default()); 3]);
}
