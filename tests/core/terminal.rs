//! The terminal approver, over pipes.

use std::io::{BufReader, PipeReader, PipeWriter, Read, Write, pipe};

use serde_json::json;
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::TerminalApprover;
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, ErrorKind, Runtime};

use crate::core::support::*;

struct Person {
    keyboard: PipeWriter,
    screen: PipeReader,
}

impl Person {
    /// What appears up to the end of `prompt`.
    fn reads(&mut self, prompt: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(prompt.as_bytes()) {
            let mut byte = [0];
            self.screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    fn answers(&mut self, line: &str) -> String {
        let shown = self.reads("[message]: ");
        self.keyboard.write_all(line.as_bytes()).unwrap();
        shown
    }
}

async fn at_a_terminal(tool: &MockTool) -> (Runtime, Person) {
    let ((input, keyboard), (screen, output)) = (pipe().unwrap(), pipe().unwrap());
    let approver = TerminalApprover::with_io(BufReader::new(input), output);
    let (runtime, _) =
        start(PermissionLayer::new(always_ask).approver(approver), tool.clone()).await;
    (runtime, Person { keyboard, screen })
}

#[tokio::test(flavor = "multi_thread")]
async fn questions_come_one_at_a_time_with_control_characters_as_text() {
    let tool = MockTool::new();
    let (runtime, mut person) = at_a_terminal(&tool).await;
    let path = "a\u{1b}[2K\r\u{9b}\u{202e}b";
    let calls = [(); 2].map(|()| tokio::spawn(runtime.execute(at(path))));
    for line in ["Y\r\n", "no, not twice\n"] {
        let shown = person.answers(line);
        assert_eq!(shown.matches("needs approval").count(), 1, "{shown}");
        assert!(shown.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{shown:?}");
    }
    let results = futures::future::try_join_all(calls).await.unwrap();
    let refusal = results.into_iter().find_map(Result::err).unwrap();
    assert!(refusal.to_string().ends_with(": not twice"));
    assert_eq!(tool.inputs(), [json!({ "path": path })]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unclear_answer_or_a_broken_edit_asks_again() {
    let tool = MockTool::new();
    let (runtime, mut person) = at_a_terminal(&tool).await;
    let running = tokio::spawn(runtime.execute(at("a")));
    for line in ["\n", "yes but not that file\n", "e\n{broken\n", "e\n{\"path\": \"b\"}\n"] {
        person.answers(line);
    }
    running.await.unwrap().unwrap();
    assert_eq!(tool.inputs(), [json!({"path": "b"})]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_yes_to_a_withdrawn_question_does_not_answer_the_next() {
    let (tool, token) = (MockTool::new(), CancellationToken::new());
    let (runtime, mut person) = at_a_terminal(&tool).await;
    let first = tokio::spawn(runtime.execute(at("a").with_cancellation(token.clone())));
    person.reads("[message]: ");
    token.cancel();
    first.await.unwrap().unwrap_err();

    let second = tokio::spawn(runtime.execute(at("b")));
    person.reads("for the next one. ");
    person.keyboard.write_all(b"y\n").unwrap();
    person.answers("n\n");
    assert_eq!((kind(&second.await.unwrap()), tool.call_count()), (Some(ErrorKind::Declined), 0));
}

#[tokio::test]
async fn a_closed_terminal_refuses_and_says_so() {
    let tool = MockTool::new();
    let (runtime, Person { keyboard, screen: _screen }) = at_a_terminal(&tool).await;
    drop(keyboard);
    let error = runtime.execute(call()).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::Denied, 0));
    assert!(error.to_string().contains("the terminal was closed"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_person_reads_and_edits_an_address_but_no_secret() {
    let (tool, token) = (MockTool::new(), format!("ghp_{}", "k7Qz".repeat(9)));
    let ((input, keyboard), (screen, output)) = (pipe().unwrap(), pipe().unwrap());
    let approver = TerminalApprover::with_io(BufReader::new(input), output);
    let runtime = Runtime::builder()
        .redactor(tower_tool::redact::Redactor::new().with_personal_data())
        .layer(PermissionLayer::new(always_ask).approver(approver))
        .fallback(tool.clone());
    let (runtime, mut person) = (runtime.start().await.unwrap(), Person { keyboard, screen });
    let mail = json!({ "to": "ana@example.com", "body": format!("use {token}") });
    let running = tokio::spawn(runtime.execute(tower_tool::ToolCall::new("mail", mail)));

    let shown = person.answers("e\n{\"to\": \"bo@example.com\", \"body\": \"try [REDACTED]\"}\n");
    assert!(shown.contains("ana@example.com") && shown.contains("Secrets are hidden"), "{shown}");
    assert!(!shown.contains(&token), "{shown}");
    let shown = person.answers("e\n{\"to\": \"bo@example.com\", \"body\": \"use [REDACTED]\"}\n");
    assert!(shown.contains("replace all of it"), "{shown}");
    running.await.unwrap().unwrap();
    assert_eq!(tool.inputs(), [json!({ "to": "bo@example.com", "body": format!("use {token}") })]);
}

#[cfg(feature = "rules")]
#[tokio::test(flavor = "multi_thread")]
async fn code_that_would_be_hidden_as_a_secret_is_refused() {
    let tool = MockTool::new();
    let ((input, _keyboard), (_screen, output)) = (pipe().unwrap(), pipe().unwrap());
    let approver = TerminalApprover::with_io(BufReader::new(input), output);
    let runtime = Runtime::builder().layer(PermissionLayer::new(always_ask).approver(approver));
    let runtime = runtime.fallback(tool.clone()).start().await.unwrap();

    let input = json!({ "command": "deploy --password \"abc1$(touch made)\"" });
    let error = runtime.execute(tower_tool::ToolCall::new("bash", input)).await.unwrap_err();
    assert!(error.to_string().contains("read that part as code"), "{error}");
    assert_eq!(tool.call_count(), 0);
}
