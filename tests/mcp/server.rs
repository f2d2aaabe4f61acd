//! `McpServer`, with rmcp's client.

use futures::StreamExt;
use rmcp::model::{ErrorCode, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::{ServiceError, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, duplex, split};
use tower_tool::event::payload::ToolFailed;
use tower_tool::layer::{PermissionLayer, RedactLayer};
use tower_tool::mcp::McpServer;
use tower_tool::policy::Decision;
use tower_tool::{Content, ErrorKind, Runtime, Tool, ToolCall, ToolOutput, tool_fn};

use crate::mcp::fixture::{self, call, child, parse};
use crate::mcp::secret;

#[derive(serde::Deserialize, schemars::JsonSchema)]
/// Makes an empty file.
struct Touch {
    path: String,
}

fn gives(name: &str, output: ToolOutput) -> Tool {
    Tool::new(name, tool_fn(|_| async { Ok(output) }))
}

async fn runtime() -> Runtime {
    let touch = |args: Touch, _| async move {
        std::fs::write(args.path, "")?;
        Ok(ToolOutput::text("made").with_context("a note"))
    };
    let no_env = |call: &ToolCall| {
        if call.input()["path"] == ".env" { Decision::deny("protected") } else { Decision::allow() }
    };
    let key = ToolOutput::json(json!({ "key": secret() }));
    let schema = |key| json!({ "type": "object", "properties": { "key": key } });
    let media =
        [Content::image("aGk=", "image/png"), Content::Other(json!({ "type": "hologram" }))];
    Runtime::builder()
        .layer(RedactLayer::new())
        .layer(PermissionLayer::new(no_env))
        .tool(Tool::typed("touch", touch).idempotent())
        .tool(
            gives("key", key.clone())
                .output_schema(schema(json!({ "type": "string" })))
                .read_only(),
        )
        .tool(gives("exact_key", key).output_schema(schema(json!({ "pattern": "^ghp_" }))))
        .tool(gives("media", ToolOutput::new(media)))
        .tool(Tool::new("hang", tool_fn(|_| std::future::pending())))
        .start()
        .await
        .unwrap()
}

/// The role `runtime` of the fixture.
pub async fn serve() {
    McpServer::new(&runtime().await, "demo", "1.2.3").serve_stdio().await.unwrap();
}

#[tokio::test]
async fn a_client_lists_and_calls_the_tools_over_stdio_through_the_layers() {
    let stateless =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    for lifecycle in [ClientLifecycleMode::Initialize, stateless] {
        let folder = tempfile::tempdir().unwrap();
        let client =
            ().serve_with_lifecycle(child(fixture::command("runtime", folder.path())), lifecycle)
                .await
                .unwrap();
        assert_eq!(
            json!(client.peer_info().unwrap().server_info),
            json!({ "name": "demo", "version": "1.2.3" })
        );

        let tools = json!(client.list_all_tools().await.unwrap());
        assert_eq!(
            (&tools[0]["description"], &tools[0]["inputSchema"]["required"]),
            (&json!("Makes an empty file."), &json!(["path"]))
        );
        assert_eq!(
            tools[0]["annotations"],
            json!({ "readOnlyHint": false, "idempotentHint": true })
        );
        assert_eq!(
            (&tools[1]["inputSchema"], &tools[1]["outputSchema"]["type"]),
            (&json!({ "type": "object" }), &json!("object"))
        );

        let made = call(&client, "touch", json!({ "path": "a" })).await;
        assert_eq!(made["content"], json!([Content::text("made"), Content::text("a note")]));
        for (input, words) in [
            (json!({ "path": ".env" }), "protected"),
            (json!({}), "Invalid arguments"),
            (json!({ "path": "no/folder" }), "No such file"),
        ] {
            let refusal = call(&client, "touch", input).await;
            assert!(
                refusal["isError"] == true && refusal["content"].to_string().contains(words),
                "{refusal}"
            );
        }
        assert!(folder.path().join("a").exists() && !folder.path().join(".env").exists());

        let Err(ServiceError::McpError(unknown)) =
            client.call_tool(parse(json!({ "name": "tuch" }))).await
        else {
            panic!("not a protocol error")
        };
        assert!(unknown.code == ErrorCode::INVALID_PARAMS && unknown.message.contains("`touch`"));
    }
}

#[tokio::test]
async fn results_stay_acceptable_to_a_client() {
    let (ours, theirs) = duplex(1 << 16);
    let (input, output) = split(theirs);
    tokio::spawn(McpServer::new(&runtime().await, "demo", "1").serve(input, output));
    let client = ().serve(ours).await.unwrap();

    let key = call(&client, "key", json!({})).await;
    assert!(
        key["isError"] == false
            && key["structuredContent"]["key"].as_str().unwrap().contains("REDACTED")
    );
    assert_eq!(key["content"][0]["text"], key["structuredContent"].to_string());

    let misfit = call(&client, "exact_key", json!({})).await;
    assert!(misfit["isError"] == true && misfit.get("structuredContent").is_none(), "{misfit}");
    assert_eq!(misfit["content"][0], key["content"][0]);

    let media = call(&client, "media", json!({})).await;
    assert_eq!(
        media["content"],
        json!([Content::image("aGk=", "image/png"), Content::text(r#"{"type":"hologram"}"#)])
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_or_the_clients_end_stops_the_tool_and_the_session_closes() {
    let runtime = runtime().await;
    let mut events = runtime.events().subscribe(["tool.started", "tool.failed", "session.closed"]);
    let (mut ours, theirs) = duplex(1 << 16);
    let (input, output) = split(theirs);
    let serving = tokio::spawn(McpServer::new(&runtime, "demo", "1").serve(input, output));
    let mut send = async |mut message: serde_json::Value| {
        message["jsonrpc"] = "2.0".into();
        ours.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    };
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    send(json!({ "id": 0, "method": "initialize", "params": hello })).await;
    for id in [1, 2] {
        send(json!({ "id": id, "method": "tools/call", "params": { "name": "hang" } })).await;
        assert_eq!(events.next().await.unwrap().name(), "tool.started");
    }
    send(json!({ "method": "notifications/cancelled", "params": { "requestId": 2 } })).await;
    let cancelled = events.next().await.unwrap();
    assert_eq!(
        (cancelled.payload::<ToolFailed>().unwrap().kind(), cancelled.ids().model_call_id()),
        (ErrorKind::Cancelled, Some("2"))
    );

    drop(ours);
    serving.await.unwrap().unwrap();
    assert_eq!(events.next().await.unwrap().ids().model_call_id(), Some("1"));
    assert_eq!(events.next().await.unwrap().name(), "session.closed");
}

#[tokio::test(start_paused = true)]
async fn a_stateless_client_that_subscribes_hears_of_a_new_tool() {
    let (runtime, (ours, theirs)) = (runtime().await, duplex(1 << 16));
    let (input, output) = split(theirs);
    tokio::spawn(McpServer::new(&runtime, "demo", "1").serve(input, output));
    let stateless =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = ().serve_with_lifecycle(ours, stateless).await.unwrap();
    let filter = rmcp::model::SubscriptionFilter::builder().tools_list_changed().build();
    let mut changes = client.listen(filter).await.unwrap();
    let minute = std::time::Duration::from_secs(60);
    assert!(tokio::time::timeout(minute, changes.next()).await.is_err());
    runtime.add_tool(gives("new", ToolOutput::text(""))).unwrap();
    assert!(tokio::time::timeout(minute, changes.next()).await.unwrap().unwrap().is_some());
}

#[tokio::test]
async fn a_request_that_cannot_be_read_gets_an_error() {
    let (mut ours, theirs) = duplex(1 << 16);
    let (input, output) = split(theirs);
    tokio::spawn(McpServer::new(&runtime().await, "demo", "1").serve(input, output));
    let request = r#"{"jsonrpc":"2.0","id":7,"method":"initialize","params":{"a":"\ud83d"}}"#;
    ours.write_all(format!("{request}\n").as_bytes()).await.unwrap();
    let line = BufReader::new(ours).lines().next_line().await.unwrap().unwrap();
    assert!(line.contains(r#""id":7,"error""#), "{line}");
}
