//! The hooks of coding agents.
//!
#![doc = include_str!("../../docs/hook-scripts.md")]

mod agent;
mod event;
mod names;
mod reply;
mod script;

pub use self::script::{Script, ScriptLayer};
// These serve the command. They follow the agents' protocols, so they may change in any release.
#[doc(hidden)]
pub use self::{
    agent::Agent,
    event::{AgentError, HookEvent},
    reply::{Clearance, Reply},
};
