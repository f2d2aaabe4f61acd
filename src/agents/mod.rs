//! The hooks of coding agents.
//!
#![doc = include_str!("../../docs/agents.md")]

mod agent;
mod event;
mod names;
mod reply;
mod script;
mod write_back;

pub use self::agent::Agent;
pub use self::event::{AgentError, HookEvent};
pub use self::reply::{Clearance, Reply};
pub use self::script::{Script, ScriptLayer};
pub use self::write_back::write_back_guard;
