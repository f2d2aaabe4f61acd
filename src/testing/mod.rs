//! Stand-ins for testing a policy or a layer.
//!
//! ```
//! use serde_json::json;
//! use tower::{Layer, ServiceExt};
//! use tower_tool::{ErrorKind, ToolCall, layer::PermissionLayer, policy::Decision, testing::MockTool};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let tool = MockTool::new();
//! let service = PermissionLayer::new(|_: &ToolCall| Decision::deny("closed")).layer(tool.clone());
//! let refusal = service.oneshot(ToolCall::new("write", json!({}))).await.unwrap_err();
//! assert_eq!((refusal.kind(), tool.call_count()), (ErrorKind::Denied, 0));
//! # }
//! ```

mod approver;
mod assert;

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tower::Service;

pub use self::approver::ScriptedApprover;
pub use self::assert::{assert_allows, assert_asks, assert_denies};
use crate::event::payload::Payload;
use crate::event::{Event, Events, Subscription, Topic};
use crate::{ToolCall, ToolError, ToolOutput, ToolResult};

/// A tool that records its calls. Clones share the record.
#[derive(Clone)]
pub struct MockTool {
    answer: Arc<dyn Fn(&ToolCall) -> ToolResult + Send + Sync>,
    delay: Duration,
    calls: Arc<Mutex<Vec<ToolCall>>>,
}

impl MockTool {
    /// A tool that answers `ok`.
    pub fn new() -> Self {
        Self::answering(|_| Ok(ToolOutput::text("ok")))
    }

    /// A tool that answers with what `answer` gives.
    pub fn answering(answer: impl Fn(&ToolCall) -> ToolResult + Send + Sync + 'static) -> Self {
        Self { answer: Arc::new(answer), delay: Duration::ZERO, calls: Arc::default() }
    }

    /// Makes each answer take this long, by tokio's clock.
    #[must_use]
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// The calls that reached the tool, in order.
    pub fn calls(&self) -> Vec<ToolCall> {
        self.calls.lock().clone()
    }

    /// Their inputs.
    pub fn inputs(&self) -> Vec<Value> {
        self.calls.lock().iter().map(|call| call.input().clone()).collect()
    }

    /// How many there were.
    pub fn call_count(&self) -> usize {
        self.calls.lock().len()
    }
}

impl Default for MockTool {
    fn default() -> Self {
        Self::new()
    }
}

impl Service<ToolCall> for MockTool {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = BoxFuture<'static, ToolResult>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        self.calls.lock().push(call.clone());
        let (answer, delay) = (self.answer.clone(), self.delay);
        Box::pin(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            answer(&call)
        })
    }
}

/// Keeps every event from now on. What is published can be read at once, with nothing to await.
#[derive(Debug)]
pub struct EventRecorder(Mutex<(Subscription, Vec<Event>)>);

impl EventRecorder {
    /// Records all of `events`, with no bound.
    pub fn new(events: &Events) -> Self {
        let everything = Topic::new("*").max_events(usize::MAX).max_bytes(usize::MAX);
        Self(Mutex::new((events.subscribe(everything), Vec::new())))
    }

    /// The events so far.
    pub fn events(&self) -> Vec<Event> {
        let (subscription, seen) = &mut *self.0.lock();
        seen.extend(std::iter::from_fn(|| subscription.try_recv()));
        seen.clone()
    }

    /// Their names.
    pub fn names(&self) -> Vec<String> {
        self.events().iter().map(|event| event.name().to_owned()).collect()
    }

    /// The payloads of those of one type.
    pub fn payloads<P: Payload>(&self) -> Vec<P> {
        self.events().iter().filter_map(Event::payload).collect()
    }
}

opaque_debug!(MockTool);
