//! Middleware for the tool calls of LLM agents, built on [tower].
//!
//! A model that calls tools will sooner or later read the wrong file, hang on a command or print a
//! key. This crate goes between the model's calls and your tools. Your program, the *host*, keeps
//! the agent loop and the model client.
//!
//! A tool is a [`tower::Service`] from a [`ToolCall`] to a [`ToolOutput`]. Three kinds of thing go
//! around it: a policy decides, a layer changes, and an observer watches.
//!
//! # A policy decides
//!
//! A [policy] allows a call, denies it, or has a person asked. It is a plain function, and a
//! [`PermissionLayer`](layer::PermissionLayer) enforces it.
//!
//! ```
//! use std::time::Duration;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_tool::layer::{PermissionLayer, TimeoutLayer};
//! use tower_tool::{ErrorKind, ToolCall, policy::Decision, testing::MockTool};
//!
//! fn small_refunds(call: &ToolCall) -> Decision {
//!     match call.input()["amount"].as_u64() {
//!         Some(..=100) => Decision::allow(),
//!         _ => Decision::deny("a refund may be 100 at most"),
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let tool = MockTool::new();
//! let service = ServiceBuilder::new()
//!     .layer(PermissionLayer::new(small_refunds))
//!     .layer(TimeoutLayer::new(Duration::from_secs(30)))
//!     .service(tool.clone());
//!
//! let result = service.oneshot(ToolCall::from_json("refund", r#"{"amount": 500}"#)).await;
//! assert_eq!(result.unwrap_err().kind(), ErrorKind::Denied);
//! assert_eq!(tool.call_count(), 0);
//! # Ok(()) }
//! ```
//!
//! A [`ToolError`]'s text is written for the model. Send it back as the tool's result, and let the
//! model go on.
//!
//! # A layer changes
//!
//! A [layer] may rewrite a call, skip the rest of the stack, or transform the result. Ours add
//! timeouts, redaction, retries and budgets, any [`tower::Layer`] fits among them, and
//! [`from_fn`](layer::from_fn) makes one from an async function.
//!
//! With more than one tool, put the layers in a [`Runtime`]. It finds the tool that a call names
//! and checks the call's input. It also turns a panic or a cancellation into an error, and sees to
//! it that no order of layers gets a call past a policy.
//!
//! ```
//! use tower_tool::layer::{Next, from_fn};
//! use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, ToolResult, tool_fn};
//!
//! async fn dry_run(call: ToolCall, next: Next) -> ToolResult {
//!     match call.name() {
//!         "deploy" => Ok(ToolOutput::text("Nothing was deployed: this is a dry run.")),
//!         _ => next.run(call).await,
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let runtime = Runtime::builder()
//!     .layer(from_fn(dry_run))
//!     .layer(tower::limit::ConcurrencyLimitLayer::new(8))
//!     .tool(Tool::new("deploy", tool_fn(|_| async { Ok(ToolOutput::text("Deployed.")) })))
//!     .start()
//!     .await?;
//!
//! let output = runtime.execute(ToolCall::from_json("deploy", "{}")).await?;
//! assert!(output.to_text().starts_with("Nothing"));
//! # Ok(()) }
//! ```
//!
//! # An observer watches
//!
//! Logs, metrics and user interfaces do not sit in the stack. They receive [events](event), which
//! are immutable and redacted, on a channel of their own. So an observer can neither change a call
//! nor delay it.
//!
//! ```
//! use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let runtime = Runtime::builder().tool(Tool::new("ls", MockTool::new())).start().await?;
//! let mut endings = runtime.events().subscribe(["tool.finished", "tool.failed"]);
//!
//! runtime.execute(ToolCall::from_json("ls", "{}")).await?;
//! assert_eq!(endings.recv().await.unwrap().name(), "tool.finished");
//! # Ok(()) }
//! ```
//!
//! # The rest
//!
//! All else is one of those three, or connects them to something. You need none of it to begin.
//!
//! | To | See | Feature |
//! |---|---|---|
//! | make a tool from an async function over a typed argument | [`Tool`] | `schema`, default |
//! | test a policy or a layer | [`testing`] | |
//! | say who is calling, and keep state for a conversation | [`Principal`], [`Session`] | |
//! | write rules over paths and shell commands | `policy::rules` | `rules`, default |
//! | run shell commands, and confine them | `Shell`, `layer::SandboxLayer` | `shell`; `sandbox`, default |
//! | keep an injected instruction from choosing a destination | `policy::flow` | `flow` |
//! | read the rules and layers from a file | `config` | `config` |
//! | read and write a model provider's JSON | `wire` | `wire`, default |
//! | record every call | `journal` | `journal`, default |
//! | keep questions and budgets over a restart | `store` | `store` |
//! | use or serve tools over MCP | `mcp` | `mcp` |
//! | guard a tool that another program runs | [`Runtime::admit`] | |
//! | let other code take part in a step that is no tool call | [`hook`] | |
//! | add and remove several parts together | [`Plugin`] | |
//!
//! The manual, with its guides, is the folder `docs` of the repository and of this crate's source.
//!
//! [tower]: https://docs.rs/tower/0.5

#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[macro_use]
mod util;

#[cfg(feature = "agents")]
pub mod agents;
mod call;
#[cfg(feature = "config")]
pub mod config;
pub mod event;
pub mod hook;
#[cfg(feature = "journal")]
pub mod journal;
pub mod layer;
#[cfg(all(doctest, target_os = "linux", feature = "cli", feature = "shell", feature = "wire"))]
mod manual;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "plugins")]
pub mod plugins;
pub mod policy;
pub mod redact;
mod runtime;
pub mod service;
#[cfg(feature = "store")]
pub mod store;
pub mod testing;
mod tool;
#[cfg(feature = "wire")]
pub mod wire;

/// The ids that tie calls and events together.
pub mod id {
    pub use crate::event::id::{CallId, Ids, RunId, RuntimeId, SessionId, StepId, TurnId};
}

pub use tokio_util::sync::CancellationToken;

pub use crate::call::error::{ErrorKind, IntoToolError, ToolError, ToolResult};
pub use crate::call::output::ToolOutput;
pub use crate::call::spec::ToolSpec;
pub use crate::call::{Principal, SessionState, Ticket, ToolCall, trail};
pub use crate::event::content::Content;
pub use crate::hook::verdict::Verdict;
pub use crate::runtime::{
    Admission, Batch, Execution, HandOff, Plugin, PluginFn, Runtime, RuntimeBuilder, Scope,
    Session, SessionError, Step, Turn, lifecycle, plugin_fn,
};
pub use crate::service::ToolService;
#[cfg(all(unix, feature = "shell"))]
pub use crate::tool::Shell;
pub use crate::tool::{SetupError, Tool, ToolFn, Toolbox, tool_fn};
pub use crate::util::pattern::Patterns;
pub use crate::util::registration::Registration;
pub use crate::util::text::Printable;
