//! A model must not write a marker back over what it stands for.

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::CloseReason;
use tower_tool::layer::{RedactLayer, TruncateLayer};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Session, Tool, ToolCall, ToolOutput, ToolResult};

use crate::layers::session_state::close_sessions;
use crate::layers::support::*;

/// A session whose `read` gives back its input's `text` or else its `value`.
struct Agent {
    runtime: Runtime,
    session: Session,
    write: MockTool,
}

impl Agent {
    async fn new(limit: usize) -> Self {
        let read = MockTool::answering(|call| {
            Ok(match call.input()["text"].as_str() {
                Some(text) => ToolOutput::text(text),
                None => ToolOutput::json(call.input()["value"].clone()),
            })
        });
        let write = MockTool::new();
        let builder = Runtime::builder()
            .layer(TruncateLayer::new(limit).allow_markers_in("tell_*"))
            .layer(RedactLayer::new().allow_markers_in("tell_*"))
            .tool(Tool::new("read", read).read_only())
            .tools([Tool::new("write", write.clone()), Tool::new("tell_user", MockTool::new())]);
        let runtime = builder.start().await.unwrap();
        Self { session: runtime.session().await.unwrap(), runtime, write }
    }

    async fn run(&self, tool: &str, input: Value) -> ToolResult {
        self.session.execute(ToolCall::new(tool, input)).await
    }

    async fn read(&self, file: &str) -> String {
        text(&self.run("read", json!({"text": file})).await)
    }

    /// The reason, if writing this is refused.
    async fn refusal(&self, content: impl Into<Value>) -> Option<String> {
        let before = self.write.call_count();
        let error = self.run("write", json!({"content": content.into()})).await.err();
        assert_eq!(self.write.call_count() - before, usize::from(error.is_none()));
        error.map(|error| {
            assert_eq!((error.kind(), error.started()), (ErrorKind::Denied, false));
            error.to_string()
        })
    }
}

#[tokio::test]
async fn a_redacted_file_cannot_be_written_back_however_it_is_retyped() {
    let agent = Agent::new(10_000).await;
    let shown = agent.read(&format!("PORT=80\nAPI_KEY={}\n", noise(32))).await;
    let reason = agent.refusal(shown.replace("80", "81")).await.unwrap();
    assert!(reason.contains("[REDACTED] next to `API_KEY`") && reason.contains("Make an edit"));

    for content in [
        json!("export API_KEY=\"[REDACTED]\"\r\n"),
        json!("apiKey: '[REDACTED]'"),
        json!("printf 'PORT=81\\nAPI_KEY=[REDACTED]\\n' > .env"),
        json!("@@ -1 +1 @@\n-API_KEY=[REDACTED]\n"),
        json!([{"settings": {"api_key": "[REDACTED]"}}]),
    ] {
        assert!(agent.refusal(content.clone()).await.is_some(), "{content}");
    }
    assert_eq!(agent.refusal("PORT=81").await, None);
}

#[tokio::test]
async fn a_marker_is_known_without_the_decoration_that_it_was_shown_with() {
    let token = made_up_token();
    let cases = [
        (json!({"text": format!("     7\t{token}\n")}), "[REDACTED]\n"),
        (json!({"text": format!("\x1b[32mA\x1b[0m={token}")}), "A=[REDACTED]"),
        (json!({"text": format!(r#"{{"file": "B=1\nA={token}"}}"#)}), "B=1\nA=[REDACTED]"),
        (json!({"value": {"github": token}}), "{\n  \"github\": \"[REDACTED]\"\n}"),
        (json!({"value": {"file": format!("{token}\n")}}), "[REDACTED]"),
    ];
    for (input, content) in cases {
        let agent = Agent::new(10_000).await;
        assert_eq!(agent.refusal(content).await, None);
        agent.run("read", input).await.unwrap();
        assert!(agent.refusal(content).await.is_some(), "{content}");
    }
}

#[tokio::test]
async fn the_same_word_passes_in_text_that_we_did_not_produce() {
    let agent = Agent::new(10_000).await;
    let own = "Name: [REDACTED]\n[REDACTED]\npassword: [REDACTED]\n[… 12 bytes left out …]";
    agent.read(&format!("{own}\nAPI_KEY={}", noise(32))).await;
    assert_eq!(agent.refusal(own).await, None);
    assert_eq!(agent.refusal("Secrets are shown as [REDACTED].").await, None);

    agent.read(&format!("{own}\npassword: {}", noise(32))).await;
    assert!(agent.refusal("password: [REDACTED]").await.is_some());
}

#[tokio::test]
async fn searches_exempt_tools_and_other_sessions_pass() {
    let agent = Agent::new(500).await;
    let shown = agent.read(&format!("API_KEY={}\n{}", noise(32), "line\n".repeat(500))).await;
    assert!(agent.refusal(shown.as_str()).await.is_some());

    assert_eq!(agent.read(&shown).await, shown);
    agent.run("write", json!({"pattern": shown})).await.unwrap();
    let replace = agent.run("write", json!({"pattern": "a", "replacement": shown})).await;
    assert_eq!((kind(&replace), agent.write.call_count()), (Some(ErrorKind::Denied), 1));
    agent.run("tell_user", json!({"text": shown})).await.unwrap();
    let other = agent.runtime.session().await.unwrap();
    other.execute(ToolCall::new("write", json!({"content": shown}))).await.unwrap();
}

#[cfg(feature = "rules")]
#[tokio::test]
async fn a_shell_may_search_for_a_marker_that_it_was_shown() {
    let agent = Agent::new(10_000).await;
    agent.read(&format!("API_KEY={}", noise(32))).await;
    let run = |command: &str| agent.run("write", json!({"command": command}));
    run("grep -rF 'API_KEY=[REDACTED]' . | head").await.unwrap();
    let sent = run("deploy --set 'API_KEY=[REDACTED]'").await;
    assert_eq!((kind(&sent), agent.write.call_count()), (Some(ErrorKind::Denied), 1));
}

#[cfg(feature = "rules")]
#[tokio::test]
async fn a_new_process_does_not_write_a_marker_over_a_files_secret() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("API_KEY={}\n", noise(32))).unwrap();
    let agent = Agent::new(10_000).await;
    let input = json!({"path": file.path(), "content": "API_KEY=[REDACTED]\n"});
    let written = agent.run("write", input).await;
    assert_eq!((kind(&written), agent.write.call_count()), (Some(ErrorKind::Denied), 0));
}

#[tokio::test]
async fn a_shortened_result_cannot_be_written_back() {
    let agent = Agent::new(500).await;
    let shown = agent.read(&"line\n".repeat(500)).await;
    let marker = shown.lines().find(|line| line.contains("left out")).unwrap();
    let reason = agent.refusal(shown.as_str()).await.unwrap();
    assert!(reason.contains(marker) && reason.contains("Read the missing part"), "{reason}");
    assert!(agent.refusal(shown.replace('…', "...")).await.is_some());
    assert_eq!(agent.refusal("It prints [… 990 bytes left out …].").await, None);

    let list = agent.run("read", json!({"value": vec![1; 1000]})).await;
    assert!(agent.refusal(text(&list)).await.is_some());
}

#[tokio::test]
async fn truncation_alone_guards_what_it_redacts() {
    let layer = TruncateLayer::new(500);
    let long = format!("API_KEY={}\n{}", noise(32), "line\n".repeat(500));
    through(&layer, Ok(ToolOutput::text(long))).await.unwrap();

    let write = MockTool::new();
    let call = ToolCall::new("write", json!({"content": "API_KEY=[REDACTED]"}));
    assert_eq!(kind(&layer.layer(write.clone()).oneshot(call).await), Some(ErrorKind::Denied));
    assert_eq!(write.call_count(), 0);
}

#[tokio::test]
async fn a_session_with_too_many_markers_to_remember_refuses_them_all() {
    let agent = Agent::new(1_000_000).await;
    let token = made_up_token();
    agent.read(&(0..4200).map(|n| format!("A{n} {token}\n")).collect::<String>()).await;
    for n in (0..4200).step_by(20) {
        assert!(agent.refusal(format!("A{n} [REDACTED]")).await.is_some());
    }
    assert_eq!(agent.refusal("[… 990 bytes left out …]").await, None);
}

#[tokio::test]
async fn the_markers_of_a_closed_session_are_forgotten_when_4096_more_have_closed() {
    let layer = RedactLayer::new();
    let read = Tool::new("read", saying(&made_up_token()));
    let runtime = Runtime::builder().layer(layer.clone()).tool(read).start().await.unwrap();
    let session = runtime.session().await.unwrap();
    let shown = text(&session.execute(call("read")).await);

    let write =
        ToolCall::new("write", json!({"content": shown})).with_session_id(session.id().clone());
    let attempt = || layer.layer(MockTool::new()).oneshot(write.clone());
    assert_eq!(kind(&attempt().await), Some(ErrorKind::Denied));
    session.close(CloseReason::Finished).await;
    close_sessions(&runtime, "read", 4096).await;
    assert_eq!(kind(&attempt().await), None);
}

#[cfg(feature = "config")]
#[tokio::test]
async fn a_configuration_file_guards_both_markers_and_can_exempt_tools() {
    let file = r#"
        permission.default = "allow"
        redact.allow_markers_in = "tell_*"
        truncate.max_bytes = 500
    "#;
    let config = tower_tool::config::Config::from_toml(file, ".").unwrap();
    let long = format!("API_KEY={}\n{}", noise(32), "line\n".repeat(500));
    let others = MockTool::new();
    let builder = config.builder().tool(Tool::new("read", saying(&long))).fallback(others.clone());
    let runtime = builder.start().await.unwrap();

    let shown = text(&runtime.execute(call("read")).await);
    for line in shown.lines().filter(|line| line.contains('[')) {
        for (tool, expected) in [("write", Some(ErrorKind::Denied)), ("tell_user", None)] {
            let result = runtime.execute(ToolCall::new(tool, json!({"text": line}))).await;
            assert_eq!(kind(&result), expected, "{tool} {line}");
        }
    }
    assert_eq!(others.call_count(), 2);
}
