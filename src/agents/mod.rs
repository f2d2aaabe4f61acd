//! The hooks of coding agents.
//!
#![doc = include_str!("../../docs/hook-scripts.md")]

mod agent;
mod event;
mod names;
mod outline;
mod reply;
mod script;
mod shape;

pub use self::script::{Script, ScriptLayer};
// These serve the command. They follow the agents' protocols, so they may change in any release.
#[doc(hidden)]
pub use self::{
    agent::Agent,
    event::{AgentError, HookEvent},
    outline::EventOutline,
    reply::{Clearance, Reply},
};
