use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::policy::{Answer, ApprovalRequest, Approver};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolResult, ToolService};

pub const SECOND: Duration = Duration::from_secs(1);

pub fn call(tool: &str) -> ToolCall {
    ToolCall::new(tool, json!({}))
}

pub fn kind(result: &ToolResult) -> Option<ErrorKind> {
    result.as_ref().err().map(ToolError::kind)
}

/// What the model reads.
pub fn text(result: &ToolResult) -> String {
    result.as_ref().map_or_else(ToolError::to_string, ToolOutput::to_text)
}

pub fn giving(result: ToolResult) -> MockTool {
    MockTool::answering(move |_| result.clone())
}

pub fn saying(text: &str) -> MockTool {
    giving(Ok(ToolOutput::text(text)))
}

/// Fails this many times, and then answers `ok`.
pub fn flaky(failures: usize) -> MockTool {
    let seen = AtomicUsize::new(0);
    MockTool::answering(move |_| match seen.fetch_add(1, Ordering::SeqCst) {
        n if n < failures => Err(ToolError::failed(format!("failure {}", n + 1))),
        _ => Ok(ToolOutput::text("ok")),
    })
}

pub fn broken() -> MockTool {
    flaky(usize::MAX)
}

/// What a layer makes of a result, in a bare stack.
pub async fn through<L>(layer: &L, result: ToolResult) -> ToolResult
where
    L: Layer<MockTool, Service: ToolService + tower::Service<ToolCall, Error = ToolError>>,
{
    layer.layer(giving(result)).oneshot(call("tool")).await
}

/// Letters and digits, the same for the same length.
pub fn noise(len: usize) -> String {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.alphanumeric()).collect()
}

pub fn made_up_token() -> String {
    format!("{}_{}", "ghp", noise(36))
}

/// Whether any five characters in a row of the secret are in the text.
pub fn leaks(text: &str, secret: &str) -> bool {
    (0..=secret.len() - 5).any(|at| text.contains(&secret[at..at + 5]))
}

/// Gives one answer to every question, after a delay, and counts them.
#[derive(Clone)]
pub struct Person {
    answer: Answer,
    delay: Duration,
    asked: Arc<AtomicUsize>,
}

impl Person {
    pub fn new(answer: Answer, delay: Duration) -> Self {
        Self { answer, delay, asked: Arc::default() }
    }

    pub fn agreeing() -> Self {
        Self::new(Answer::Once, Duration::ZERO)
    }

    pub fn asked(&self) -> usize {
        self.asked.load(Ordering::SeqCst)
    }
}

impl Approver for Person {
    async fn ask(&self, _: ApprovalRequest) -> Result<Answer, tower::BoxError> {
        self.asked.fetch_add(1, Ordering::SeqCst);
        tokio::time::sleep(self.delay).await;
        Ok(self.answer.clone())
    }
}
