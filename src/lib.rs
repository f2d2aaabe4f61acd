//! Middleware for the tool calls of LLM agents.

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
