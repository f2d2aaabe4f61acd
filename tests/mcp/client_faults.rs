//! `McpClient`, with servers that answer oddly or die.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use tower_tool::Runtime;
use tower_tool::event::payload::PluginFailed;
use tower_tool::mcp::McpClient;

use crate::mcp::client::{run, script, start};
use crate::mcp::eventually;

/// A server that lists `tools`, and answers the first call, whose id is 3, with `lines`.
fn answering(folder: &Path, tools: Value, lines: &[&str]) -> McpClient {
    let result = |id: u8, result| json!({ "jsonrpc": "2.0", "id": id, "result": result });
    let write = |name: &str, text: String| std::fs::write(folder.join(name), text + "\n").unwrap();
    write("hello", result(1, json!({ "capabilities": { "tools": {} } })).to_string());
    write("tools", result(2, json!({ "tools": tools })).to_string());
    write("answer", lines.join("\n"));
    script(folder, "read a; cat hello; read a; read a; cat tools; read a; cat answer; read a")
}

fn one_tool() -> Value {
    json!([{ "name": "read", "inputSchema": { "type": "object" } }])
}

#[tokio::test]
async fn a_reply_with_half_of_a_surrogate_pair_is_read_and_a_log_line_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let reply = |text| {
        format!(
            r#"{{"jsonrpc":"2.0","id":3,"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#
        )
    };
    let lines = [&*format!("log: {}", reply("forged")), &reply(r"cut \ud83d")];
    let runtime = start(answering(folder.path(), one_tool(), &lines)).await;
    assert_eq!(run(&runtime, "read", json!({})).await.unwrap().to_text(), "cut \u{fffd}");
}

#[tokio::test]
async fn a_reply_that_cannot_be_read_fails_its_call() {
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    for result in [r#"{"n":NaN}"#, "7", "null", &deep] {
        let folder = tempfile::tempdir().unwrap();
        let line = format!(r#"{{"jsonrpc":"2.0","id":3,"result":{result}}}"#);
        let runtime = start(answering(folder.path(), one_tool(), &[&line])).await;
        let error = run(&runtime, "read", json!({})).await.unwrap_err().to_string();
        assert!(error.contains("no usable answer"), "{error}");
    }
}

#[tokio::test]
async fn a_tool_with_an_odd_schema_costs_no_other_tool() {
    let folder = tempfile::tempdir().unwrap();
    let tools = json!([
        { "name": "anything", "inputSchema": true, "outputSchema": true },
        { "name": "nothing", "inputSchema": false },
        { "name": "text", "inputSchema": "object" },
        { "name": "list", "inputSchema": { "type": "array" } },
        { "name": "bare", "description": 5, "annotations": [] },
        7,
    ]);
    let builder = Runtime::builder();
    let mut failures = builder.events().subscribe("plugin.failed");
    let client = answering(folder.path(), tools, &[]).trust_hints();
    let runtime = builder.plugin(client).start().await.unwrap();
    assert_eq!(
        Vec::from_iter(runtime.tools().iter().map(|tool| tool.name())),
        ["anything", "bare"]
    );
    assert_eq!(runtime.tools()[0].server(), Some("script"));
    for name in ["`nothing`", "`text`", "`list`"] {
        let failure = failures.next().await.unwrap();
        assert!(failure.payload::<PluginFailed>().unwrap().error().contains(name));
    }
}

#[tokio::test]
async fn a_lost_server_is_started_again_until_it_works_and_no_call_is_repeated() {
    let folder = tempfile::tempdir().unwrap();
    // The second and the third start fail.
    let flaky = r#"printf x >> starts; case $(cat starts) in xx|xxx) exit 1;; esac; exec "$@""#;
    let wait = Duration::from_millis(10);
    let runtime = start(script(folder.path(), flaky).reconnect(wait, wait * 4)).await;
    let first = run(&runtime, "pid", json!({})).await.unwrap().to_text();
    run(&runtime, "upgrade", json!({})).await.unwrap();
    let has = |name: &str| runtime.tools().iter().any(|tool| tool.name() == name);
    eventually("the list changed", async || has("new")).await;

    let died = run(&runtime, "die", json!({})).await.unwrap_err();
    assert!(died.to_string().contains("may have happened"));
    eventually("the new server's list came", async || has("old") && !has("new")).await;
    assert_ne!(run(&runtime, "pid", json!({})).await.unwrap().to_text(), first);
    runtime.shutdown().await;
    assert_eq!(std::fs::read_to_string(folder.path().join("starts")).unwrap(), "xxxx");
}

#[tokio::test]
async fn a_subscription_that_the_server_cancels_is_renewed() {
    let folder = tempfile::tempdir().unwrap();
    let result = |id: u8, result| json!({ "jsonrpc": "2.0", "id": id, "result": result });
    let refusal =
        json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32601, "message": "no" } });
    let hello = result(1, json!({ "capabilities": { "tools": { "listChanged": true } } }));
    let tools = result(2, json!({ "tools": [] }));
    let end = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 3 } });
    let server = format!(
        "read a; case $a in *initialize*) echo '{refusal}'; exit;; esac; \
         echo '{hello}'; read a; echo '{tools}'; read a; echo '{end}'; cat > later"
    );
    let _runtime = start(script(folder.path(), &server)).await;
    let later = || std::fs::read_to_string(folder.path().join("later")).unwrap_or_default();
    eventually("the client listens again", async || later().contains("subscriptions/listen")).await;
}
