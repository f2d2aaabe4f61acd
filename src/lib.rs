#![doc = include_str!("../docs/architecture.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[macro_use]
mod debug;

mod call;
#[cfg(feature = "config")]
pub mod config;
mod error;
pub mod event;
#[cfg(doc)]
#[doc = include_str!("../docs/guarantees.md")]
pub mod guarantees {}
pub mod hook;
pub mod id;
mod invocation;
pub mod journal;
mod json;
pub mod layer;
#[cfg(feature = "mcp")]
pub mod mcp;
mod output;
mod pattern;
pub mod plugins;
pub mod policy;
pub mod redact;
mod registration;
mod runtime;
mod service;
mod spec;
pub mod testing;
mod text;
mod tool;
pub mod trail;
mod unwind;
mod verdict;
pub mod wire;

pub use tokio_util::sync::CancellationToken;

pub use crate::call::ToolCall;
pub use crate::error::{ErrorKind, IntoToolError, ToolError, ToolResult};
pub use crate::output::{Content, ToolOutput};
pub use crate::pattern::Patterns;
pub use crate::registration::Registration;
pub use crate::runtime::{
    Batch, Execution, Plugin, PluginFn, Runtime, RuntimeBuilder, Scope, Session, SessionError,
    Step, Turn, lifecycle, plugin_fn,
};
pub use crate::service::ToolService;
pub use crate::spec::ToolSpec;
pub use crate::tool::{SetupError, Tool, ToolFn, Toolbox, tool_fn};
pub use crate::verdict::Verdict;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
