#[path = "../../server.rs"]
mod server;

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use serde_json::{Value, json};
use tower_tool::event::payload::{LlmResponse, Usage};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{Runtime, Tool, ToolOutput};
use tower_tool_async_openai::run;

use crate::server::Server;

fn chunk(delta: Value, reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
    let usage = reason.map(|_| json!({"prompt_tokens": 9, "completion_tokens": 4}));
    format!("data: {}\n\n", json!({"model": "tiny", "choices": [choice], "usage": usage}))
}

/// Two interleaved calls, with no end.
fn calls() -> String {
    let pieces = [
        json!({"index": 0, "id": "c1", "function": {"name": "read", "arguments": r#"{"path":"#}}),
        json!({"index": 1, "id": "c2", "function": {"name": "read", "arguments": r#"{"path":"b"}"#}}),
        json!({"index": 0, "function": {"arguments": r#""a"}"#}}),
    ];
    let calls = pieces.map(|piece| chunk(json!({"tool_calls": [piece]}), None)).concat();
    chunk(json!({"reasoning_content": "Hm.", "content": "Reading. "}), None) + &calls
}

async fn start(script: Vec<String>) -> (Server, Client<OpenAIConfig>, Runtime, MockTool) {
    let server = Server::start("text/event-stream", script).await;
    let client =
        Client::with_config(OpenAIConfig::new().with_api_base(&server.url).with_api_key("key"));
    let tool = MockTool::answering(|call| Ok(ToolOutput::text(call.input()["path"].to_string())));
    let runtime = Runtime::builder().tool(Tool::new("read", tool.clone())).start().await.unwrap();
    (server, client, runtime, tool)
}

fn request() -> Value {
    json!({"model": "tiny", "messages": [{"role": "user", "content": "Read."}]})
}

#[tokio::test]
async fn the_loop_streams_text_runs_calls_and_sends_their_results() {
    let script = [
        calls() + &chunk(json!({}), Some("tool_calls")),
        chunk(json!({"content": "Done."}), Some("stop")),
    ];
    let (server, client, runtime, _) =
        start(script.map(|body| body + "data: [DONE]\n\n").into()).await;
    let (recorder, session) =
        (EventRecorder::new(runtime.events()), runtime.session().await.unwrap());
    let mut shown = String::new();
    let reply = run(&client, &session, &mut request(), 5, |text| shown += text).await.unwrap();

    assert_eq!((reply.text(), shown.as_str()), ("Done.", "Reading. Done."));
    let second = &server.requests()[1];
    assert_eq!(second["tools"][0]["function"]["name"], "read");
    assert_eq!(second["messages"][1]["reasoning_content"], "Hm.");
    assert_eq!(
        second["messages"][2],
        json!({"role": "tool", "tool_call_id": "c1", "content": r#""a""#})
    );
    assert_eq!(second["messages"][3]["content"], r#""b""#);
    assert_eq!(
        recorder.payloads::<LlmResponse>()[1],
        LlmResponse::new("2", "tiny", "stop", Usage::new(9, 4))
    );
}

#[tokio::test]
async fn a_broken_stream_runs_no_call_and_leaves_the_conversation_as_it_was() {
    let error = r#"data: {"error": {"message": "Overloaded"}}"#;
    for (end, cause) in [("", "ended before"), (error, "Overloaded")] {
        let (_server, client, runtime, tool) = start(vec![calls() + end + "\n\n"]).await;
        let (session, mut sent) = (runtime.session().await.unwrap(), request());
        let error = run(&client, &session, &mut sent, 5, |_| {}).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!((tool.call_count(), sent), (0, request()));
    }
}
