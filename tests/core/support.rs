//! What the tests share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tower::Layer;
use tower_tool::layer::{BoxLayer, before};
use tower_tool::policy::Decision;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{
    ErrorKind, Runtime, Tool, ToolCall, ToolResult, ToolService, Toolbox, Verdict, tool_fn,
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Ends a wait for a thread that hangs. Nothing that works comes near it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A call of the tool `t`.
pub fn call() -> ToolCall {
    ToolCall::new("t", json!({}))
}

pub fn at(path: &str) -> ToolCall {
    ToolCall::new("t", json!({ "path": path }))
}

/// A runtime of one layer and the tool `t`, with all its events from now on.
pub async fn start(
    layer: impl Layer<Toolbox, Service: ToolService>,
    tool: impl ToolService,
) -> (Runtime, EventRecorder) {
    let runtime = Runtime::builder().layer(layer).tool(Tool::new("t", tool)).start().await.unwrap();
    let events = EventRecorder::new(runtime.events());
    (runtime, events)
}

pub async fn bare(tool: impl ToolService) -> (Runtime, EventRecorder) {
    start(tower::layer::util::Identity::new(), tool).await
}

pub fn stack(layers: impl IntoIterator<Item = BoxLayer>) -> BoxLayer {
    layers.into_iter().collect()
}

pub fn kind(result: &ToolResult) -> Option<ErrorKind> {
    result.as_ref().err().map(|error| error.kind())
}

pub fn count(events: &EventRecorder, name: &str) -> usize {
    events.names().iter().filter(|seen| *seen == name).count()
}

pub fn no_env(call: &ToolCall) -> Decision {
    if call.input()["path"] == ".env" { Decision::deny("protected") } else { Decision::allow() }
}

pub fn always_ask(_: &ToolCall) -> Decision {
    Decision::ask("it writes")
}

pub fn set_path(path: &'static str) -> BoxLayer {
    BoxLayer::new(before(move |_| Verdict::modify("moved", json!({ "path": path }))))
}

pub fn slow() -> MockTool {
    MockTool::new().delay(HOUR)
}

pub fn panicking() -> impl ToolService {
    tool_fn(|_| async { panic!("boom") })
}

/// Lets every task run until it waits. Needs paused time.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Uses up tokio's budget in every poll, as reading an endless stream does.
pub async fn busy<T>() -> T {
    loop {
        tokio::task::coop::consume_budget().await;
    }
}

/// Moves paused time on by hand, which a busy task keeps from moving by itself.
pub async fn ends_within_seconds<T>(task: tokio::task::JoinHandle<T>) -> T {
    for _ in 0..20 {
        tokio::time::advance(SECOND).await;
    }
    assert!(task.is_finished(), "it is still running");
    task.await.unwrap()
}

/// A made-up token, in pieces so that no scanner takes this file for a leak.
pub fn secret() -> String {
    ["ghp", "_", &"k7Qz".repeat(9)].concat()
}

/// What happened, in order.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, entry: impl ToString) {
        self.0.lock().unwrap().push(entry.to_string());
    }

    pub fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    /// A layer that notes each call under `name`.
    pub fn layer(&self, name: &'static str) -> BoxLayer {
        let log = self.clone();
        BoxLayer::new(before(move |_| {
            log.push(name);
            Verdict::pass()
        }))
    }
}
