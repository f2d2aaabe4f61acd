//! `McpClient`, against an rmcp server in a child process and over HTTP.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use tower_tool::event::payload::PluginFailed;
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::mcp::McpClient;
use tower_tool::policy::Decision;
use tower_tool::{CancellationToken, Content, ErrorKind, Runtime, ToolCall, ToolResult, ToolSpec};

use crate::mcp::fixture;
use crate::mcp::remote::Http;
use crate::mcp::{PATIENCE, eventually, is_running};

/// One for each family of protocol versions.
const ROLES: [&str; 2] = ["files", "stateless-files"];

pub fn files(role: &str, folder: &Path) -> McpClient {
    McpClient::stdio("files", fixture::command(role, folder))
}

pub fn script(folder: &Path, script: &str) -> McpClient {
    let mut command = Command::new("sh");
    command.current_dir(folder).args(["-c", script, "sh"]).args(fixture::words("files"));
    McpClient::stdio("script", command)
}

pub async fn start(client: McpClient) -> Runtime {
    Runtime::builder().plugin(client).start().await.unwrap()
}

async fn refusal(client: McpClient) -> String {
    Runtime::builder().plugin(client).start().await.unwrap_err().to_string()
}

pub async fn run(runtime: &Runtime, tool: &str, input: Value) -> ToolResult {
    tokio::time::timeout(PATIENCE, runtime.execute(ToolCall::new(tool, input)))
        .await
        .expect("the call ends")
}

fn spec(runtime: &Runtime, name: &str) -> Option<ToolSpec> {
    runtime.tools().into_iter().find(|tool| tool.name() == name)
}

async fn appears(folder: &Path, name: &str) {
    eventually(&format!("the server wrote `{name}`"), async || folder.join(name).exists()).await;
}

fn hang(started: &str) -> ToolCall {
    ToolCall::new("hang", json!({ "started": started }))
}

#[tokio::test]
async fn every_page_of_tools_joins_under_the_prefix_and_passes_the_layers() {
    for role in ROLES {
        let folder = tempfile::tempdir().unwrap();
        let no_env = |call: &ToolCall| {
            if call.input()["path"] == ".env" {
                Decision::deny("protected")
            } else {
                Decision::allow()
            }
        };
        let builder = Runtime::builder().layer(PermissionLayer::new(no_env));
        let mut failures = builder.events().subscribe("plugin.failed");
        let runtime =
            builder.plugin(files(role, folder.path()).prefix("fs_")).start().await.unwrap();

        assert_eq!(runtime.tools().len(), 12);
        let left_out = failures.next().await.unwrap();
        assert!(left_out.payload::<PluginFailed>().unwrap().error().contains("`fs_broken`"));
        let read = spec(&runtime, "fs_read_file").unwrap();
        assert_eq!(
            (read.description(), &read.output_schema().unwrap()["required"]),
            ("Reads a file.", &json!(["content"]))
        );

        run(&runtime, "fs_write_file", json!({ "path": "a", "content": "é" })).await.unwrap();
        let output = run(&runtime, "fs_read_file", json!({ "path": "a" })).await.unwrap();
        assert_eq!(
            (&*output.to_text(), output.structured()),
            ("é", Some(&json!({ "content": "é" })))
        );
        assert_eq!(
            run(&runtime, "fs_read_file", json!({ "path": 1 })).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        let denied = run(&runtime, "fs_write_file", json!({ "path": ".env", "content": "" })).await;
        assert_eq!(denied.unwrap_err().kind(), ErrorKind::Denied);
        assert!(!folder.path().join(".env").exists());
        runtime.shutdown().await;
    }
}

#[tokio::test]
async fn hints_count_only_when_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = start(files("files", folder.path())).await;
    runtime.add_plugin(files("files", folder.path()).prefix("t_").trust_hints()).await.unwrap();
    let hints = |name| {
        spec(&runtime, name).map(|tool| (tool.is_read_only(), tool.is_idempotent())).unwrap()
    };
    assert_eq!(["read_file", "write_file", "t_move_file"].map(hints), [(false, false); 3]);
    assert_eq!(["t_read_file", "t_write_file"].map(hints), [(true, true), (false, true)]);
}

#[tokio::test]
async fn media_and_errors_keep_their_content() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = start(files("stateless-files", folder.path())).await;
    let image = Content::image("aGk=", "image/png");
    let link =
        Content::Other(json!({ "type": "resource_link", "uri": "file:///a.png", "name": "a" }));
    assert_eq!(run(&runtime, "picture", json!({})).await.unwrap().content(), [image.clone(), link]);

    let failed = run(&runtime, "fail", json!({})).await.unwrap_err();
    assert_eq!(
        (failed.kind(), failed.output().content()),
        (ErrorKind::Failed, &[Content::text("no"), image][..])
    );
    assert_eq!(failed.output().structured(), Some(&json!({ "code": 7 })));
    assert_eq!(run(&runtime, "reject", json!({})).await.unwrap_err().to_string(), "not today");
    assert_eq!(run(&runtime, "resume", json!({})).await.unwrap().to_text(), "half way");
}

async fn follows_an_upgrade(runtime: &Runtime) {
    run(runtime, "upgrade", json!({})).await.unwrap();
    eventually("the old tool went", async || spec(runtime, "old").is_none()).await;
    assert_eq!(spec(runtime, "read_file").unwrap().description(), "Reads better.");
    assert_eq!(run(runtime, "new", json!({})).await.unwrap().to_text(), "done");
    assert_eq!(runtime.tools().len(), 12);
}

#[tokio::test]
async fn the_tools_follow_the_servers_list() {
    for role in ROLES {
        let folder = tempfile::tempdir().unwrap();
        follows_an_upgrade(&start(files(role, folder.path())).await).await;
    }
}

async fn tells_of_a_cancellation(runtime: &Runtime, folder: &Path) {
    let token = CancellationToken::new();
    let call = tokio::spawn(runtime.execute(hang("started").with_cancellation(token.clone())));
    appears(folder, "started").await;
    token.cancel();
    assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    appears(folder, "told").await;
}

#[tokio::test]
async fn a_cancellation_tells_the_server() {
    for role in ROLES {
        let folder = tempfile::tempdir().unwrap();
        tells_of_a_cancellation(&start(files(role, folder.path())).await, folder.path()).await;
    }
}

#[tokio::test]
async fn a_timeout_tells_the_server() {
    let folder = tempfile::tempdir().unwrap();
    let limit = PATIENCE * 2;
    let runtime = Runtime::builder()
        .layer(TimeoutLayer::new(limit))
        .plugin(files("files", folder.path()))
        .start()
        .await
        .unwrap();
    let call = tokio::spawn(runtime.execute(hang("started")));
    appears(folder.path(), "started").await;
    tokio::time::pause();
    tokio::time::advance(limit).await;
    tokio::time::resume();
    assert_eq!(call.await.unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
    appears(folder.path(), "told").await;
}

#[tokio::test]
async fn when_the_server_dies_every_call_gets_an_error() {
    let folder = tempfile::tempdir().unwrap();
    // Its child keeps the pipes open.
    let runtime = start(script(folder.path(), r#"sleep 600 & exec "$@""#)).await;
    let pending = tokio::spawn(runtime.execute(hang("started")));
    appears(folder.path(), "started").await;
    for result in [run(&runtime, "die", json!({})).await, pending.await.unwrap()] {
        assert!(result.unwrap_err().to_string().contains("may have happened"));
    }
    let later = run(&runtime, "pid", json!({})).await.unwrap_err();
    assert!(later.to_string().contains("MCP server"), "{later}");
    runtime.shutdown().await;
}

#[tokio::test]
async fn however_the_plugin_ends_so_does_the_whole_group() {
    for ending in ["shutdown", "dispose", "drop"] {
        let folder = tempfile::tempdir().unwrap();
        let runtime = start(script(
            folder.path(),
            r#"trap '' TERM; sleep 600 & echo $$ $! > pids; exec "$@""#,
        ))
        .await;
        let pids = std::fs::read_to_string(folder.path().join("pids")).unwrap();
        assert!(pids.split_whitespace().all(is_running));
        match ending {
            "shutdown" => runtime.shutdown().await,
            "dispose" => {
                runtime.plugins()[0].dispose().await;
                assert!(runtime.tools().is_empty());
            }
            _ => drop(runtime),
        }
        eventually(&format!("the group ended on {ending}"), async || {
            !pids.split_whitespace().any(is_running)
        })
        .await;
    }
}

#[tokio::test]
async fn a_bad_start_names_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    for (client, cause) in [
        (McpClient::stdio("a", Command::new("./no-such-server")), "no-such-server"),
        (script(folder.path(), "exit 3"), "exit status: 3"),
        (
            script(folder.path(), "sleep 600").connect_timeout(Duration::from_millis(50)),
            "within 50ms",
        ),
        (McpClient::http("a", "no address"), "http://"),
    ] {
        let error = refusal(client).await;
        assert!(error.contains(cause), "{error}");
    }
    let runtime = start(files("files", folder.path())).await;
    let clash = runtime.add_plugin(files("files", folder.path())).await.unwrap_err().to_string();
    assert!(clash.contains("`read_file`") && clash.contains("prefix"), "{clash}");
    assert_eq!(runtime.tools().len(), 12);
}

#[tokio::test]
async fn streamable_http_carries_headers_calls_changes_and_cancellations() {
    let folder = tempfile::tempdir().unwrap();
    let server = Http::start(folder.path());
    assert!(!format!("{:?}", server.client("open sesame")).contains("sesame"));
    assert!(refusal(server.client("wrong")).await.contains("403"));
    assert!(refusal(server.client("two\nlines")).await.contains("`X-Key`"));

    let runtime = start(server.client("open sesame")).await;
    tells_of_a_cancellation(&runtime, folder.path()).await;
    follows_an_upgrade(&runtime).await;
    runtime.shutdown().await;
}

#[tokio::test]
async fn when_an_http_server_dies_every_pending_call_gets_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let server = Http::start(folder.path());
    let runtime = start(server.client("open sesame")).await;
    let calls: Vec<_> =
        (0..20).map(|n| tokio::spawn(runtime.execute(hang(&n.to_string())))).collect();
    for n in 0..20 {
        appears(folder.path(), &n.to_string()).await;
    }
    drop(server);
    for call in calls {
        let error = tokio::time::timeout(PATIENCE, call).await.unwrap().unwrap().unwrap_err();
        assert!(error.to_string().contains("may have happened"), "{error}");
    }
}
