use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use tower_tool::event::payload::PermissionDenied;
use tower_tool::layer::{PermissionLayer, before};
use tower_tool::plugins::ProtectedFiles;
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, Verdict};

/// Whether the call reached its tool. If not, it must have been denied.
async fn runs(files: &ProtectedFiles, name: &str, input: Value) -> bool {
    let tool = MockTool::new();
    let tools = [
        Tool::new("read", tool.clone()).read_only(),
        Tool::new("write", tool.clone()),
        Tool::new("move", tool.clone()),
    ];
    let runtime = Runtime::builder().plugin(files.clone()).tools(tools).start().await.unwrap();
    let refusal = runtime.execute(ToolCall::new(name, input)).await.err().map(|error| error.kind());
    let ran = tool.call_count() > 0;
    assert_eq!(refusal, (!ran).then_some(ErrorKind::Denied));
    ran
}

#[tokio::test]
async fn a_protected_file_is_refused_however_it_is_named() {
    let root = tempfile::tempdir().unwrap();
    symlink(".env", root.path().join("link")).unwrap();
    symlink("loop", root.path().join("loop")).unwrap();
    let files = ProtectedFiles::new(root.path(), [".env", "keys"]).unwrap();

    let absolute = root.path().join(".env");
    for path in [".env", "a/../.ENV", "link", "loop", "keys/a.pem", absolute.to_str().unwrap()] {
        assert!(!runs(&files, "write", json!({"path": path})).await, "{path}");
    }
    assert!(!runs(&files, "move", json!({"source": "a.txt", "destination": ".env"})).await);
    assert!(runs(&files, "write", json!({"path": ".env.example"})).await);
}

#[tokio::test]
async fn reading_is_refused_unless_the_files_are_readable() {
    let root = tempfile::tempdir().unwrap();
    let files = ProtectedFiles::new(root.path(), [".env"]).unwrap();
    let env = json!({"path": ".env"});
    assert!(!runs(&files, "read", env.clone()).await);
    let files = files.readable();
    assert!(runs(&files, "read", env.clone()).await);
    assert!(!runs(&files, "write", env).await);
}

#[tokio::test]
async fn neither_a_rewrite_nor_an_approval_gets_past_it_until_it_is_disposed() {
    let (root, tool) = (tempfile::tempdir().unwrap(), MockTool::new());
    let runtime = Runtime::builder()
        .layer(before(|_| Verdict::modify("aim at it", json!({"path": ".env"}))))
        .layer(
            PermissionLayer::new(|_: &ToolCall| Decision::ask("always"))
                .approver(|_: ApprovalRequest| async { Answer::Once }),
        )
        .tool(Tool::new("write", tool.clone()))
        .start()
        .await
        .unwrap();
    let plugin =
        runtime.add_plugin(ProtectedFiles::new(root.path(), [".env"]).unwrap()).await.unwrap();
    let recorder = EventRecorder::new(runtime.events());
    let call = ToolCall::new("write", json!({"path": "a.txt"}));

    let refusal = runtime.execute(call.clone()).await.unwrap_err();
    assert_eq!(
        (refusal.to_string().as_str(), tool.call_count()),
        ("Permission denied: the file is protected", 0)
    );
    assert_eq!(recorder.payloads::<PermissionDenied>()[0].rule(), Some("protected-files"));

    plugin.dispose().await;
    runtime.execute(call).await.unwrap();
}

#[test]
fn a_bad_pattern_an_empty_list_and_a_missing_root_are_errors() {
    let root = tempfile::tempdir().unwrap();
    assert!(ProtectedFiles::new(root.path(), ["a[b"]).unwrap_err().to_string().contains("a[b"));
    assert!(ProtectedFiles::new(root.path(), [""; 0]).unwrap_err().to_string().contains("empty"));
    assert!(
        ProtectedFiles::new(root.path().join("gone"), [".env"])
            .unwrap_err()
            .to_string()
            .contains("gone")
    );
}
