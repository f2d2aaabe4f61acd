//! One job in each library: check a path, start a timeout, run a tool that answers `ok`.
//!
//! Each call builds its own request and drops its result, as a host would.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use synaptic_core::SynapticError;
use synaptic_middleware::{AgentMiddleware, MiddlewareChain, ToolCallRequest, ToolCaller};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_tool::layer::{BoxLayer, PermissionLayer, TimeoutLayer};
use tower_tool::policy::Decision;
use tower_tool::{Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolService, tool_fn};

pub const LIMIT: Duration = Duration::from_secs(30);

/// Whether the tool answers at once, or waits once as a tool that does I/O would.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    Instant,
    Waits,
}

impl Work {
    async fn run(self) {
        let mut waits = matches!(self, Self::Waits);
        std::future::poll_fn(|cx| {
            if std::mem::take(&mut waits) {
                cx.waker().wake_by_ref();
                return std::task::Poll::Pending;
            }
            std::task::Poll::Ready(())
        })
        .await;
    }
}

pub fn executor() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
}

pub fn input() -> Value {
    json!({"path": black_box("src/main.rs")})
}

fn check(input: &Value) -> Result<(), String> {
    if input["path"] == ".env" { Err("protected".into()) } else { Ok(()) }
}

fn answering(work: Work) -> impl ToolService<Error = ToolError> {
    tool_fn(move |_| async move {
        work.run().await;
        Ok(ToolOutput::text("ok"))
    })
}

pub fn tool(name: &str, work: Work) -> Tool {
    Tool::new(name, answering(work))
}

pub fn policy(call: &ToolCall) -> Decision {
    check(call.input()).map_or_else(Decision::deny, |()| Decision::allow())
}

pub async fn runtime(work: Work) -> Runtime {
    let builder = Runtime::builder().layer(PermissionLayer::new(policy));
    builder.layer(TimeoutLayer::new(LIMIT)).tool(tool("read", work)).start().await.unwrap()
}

#[allow(dead_code, reason = "only timed")]
pub async fn from_fn_layers(count: usize) -> Runtime {
    use tower_tool::layer::{Next, from_fn};
    // Nested by hand: a `BoxLayer` for each would add an allocation of its own.
    let chain = tower::layer::layer_fn(move |inner: Next| {
        let layer = from_fn(|call, next: Next| async move { next.run(call).await });
        let first = tower::Layer::layer(&layer, inner);
        (1..count).fold(first, |inner, _| tower::Layer::layer(&layer, inner))
    });
    let builder = Runtime::builder().layer(BoxLayer::new(chain));
    builder.tool(tool("read", Work::Instant)).start().await.unwrap()
}

pub fn ours(runtime: &Runtime) -> impl AsyncFn() {
    async || drop(black_box(runtime.execute(ToolCall::new("read", input())).await.unwrap()))
}

/// Our permission and timeout layers with no runtime, boxed once as the stack by hand is.
pub fn our_layers(work: Work) -> impl AsyncFn() {
    let stack = ServiceBuilder::new()
        .layer(PermissionLayer::new(policy))
        .layer(TimeoutLayer::new(LIMIT))
        .service(answering(work));
    let stack = BoxCloneSyncService::new(stack);
    async move || {
        black_box(stack.clone().oneshot(ToolCall::new("read", input())).await.unwrap());
    }
}

pub fn by_hand(work: Work) -> impl AsyncFn() {
    struct Request {
        _name: String,
        input: Value,
    }
    let stack = ServiceBuilder::new()
        .filter(|request: Request| check(&request.input).map(|()| request))
        .timeout(LIMIT)
        .service_fn(move |request: Request| async move {
            work.run().await;
            black_box(request);
            Ok::<_, BoxError>(String::from("ok"))
        });
    let stack = BoxCloneSyncService::new(stack);
    async move || {
        let request = Request { _name: "read".into(), input: input() };
        black_box(stack.clone().oneshot(request).await.unwrap());
    }
}

pub fn tower_mcp(work: Work) -> impl AsyncFn() {
    let tool = tower_mcp::ToolBuilder::new("read")
        .skip_input_validation()
        .handler(move |input: Value| async move {
            work.run().await;
            black_box(input);
            Ok(tower_mcp::CallToolResult::text("ok"))
        })
        .layer(tower::timeout::TimeoutLayer::new(LIMIT))
        .build()
        .with_guard(|request: &tower_mcp::ToolRequest| check(&request.args));
    async move || assert!(!black_box(tool.call(input()).await).is_error)
}

pub fn synaptic(work: Work) -> impl AsyncFn() {
    type Answer = Result<Value, SynapticError>;
    struct Permission;
    struct Timeout;
    struct Read(Work);

    #[async_trait]
    impl AgentMiddleware for Permission {
        async fn wrap_tool_call(&self, request: ToolCallRequest, next: &dyn ToolCaller) -> Answer {
            check(&request.call.arguments).map_err(SynapticError::Tool)?;
            next.call(request).await
        }
    }

    #[async_trait]
    impl AgentMiddleware for Timeout {
        async fn wrap_tool_call(&self, request: ToolCallRequest, next: &dyn ToolCaller) -> Answer {
            let answer = tokio::time::timeout(LIMIT, next.call(request)).await;
            answer.map_err(|late| SynapticError::Tool(late.to_string()))?
        }
    }

    #[async_trait]
    impl ToolCaller for Read {
        async fn call(&self, request: ToolCallRequest) -> Answer {
            self.0.run().await;
            black_box(request);
            Ok("ok".into())
        }
    }

    let chain = MiddlewareChain::new(vec![Arc::new(Permission), Arc::new(Timeout)]);
    async move || {
        let call =
            synaptic_core::ToolCall { id: String::new(), name: "read".into(), arguments: input() };
        black_box(chain.call_tool(ToolCallRequest { call }, &Read(work)).await.unwrap());
    }
}
