//! Confines a process to the files and hosts that a profile allows.
//!
//! A [`Profile`] says what a command may do. [`Profile::spawn`] starts a command under it, and a
//! [`Relay`] serves code that starts its processes by itself. A command never runs with less
//! confinement than its profile asks for. Only Linux has backends, so elsewhere both fail.
//!
//! ```no_run
//! use tower_tool_sandbox::{Command, Hosts, Network, Profile};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let profile = Profile {
//!     writable: vec!["/srv/app".into()],
//!     hidden: vec!["/srv/app/.env".into()],
//!     network: Network::Hosts(Hosts::new(["*.crates.io"])?),
//!     ..Profile::default()
//! };
//! let status = profile.spawn(Command::new(["cargo", "test"])).await?.wait().await?;
//! # Ok(()) }
//! ```

#![warn(clippy::undocumented_unsafe_blocks)]
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

#[cfg(target_os = "linux")]
mod bubblewrap;
mod command;
mod hosts;
#[cfg(target_os = "linux")]
#[cfg_attr(
    not(all(target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "landlock/unsupported.rs"
)]
mod landlock;
#[cfg(target_os = "linux")]
mod linux;
mod profile;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub use self::command::{Child, Command, Relay};
pub use self::hosts::{Hosts, Refusal, Why};
#[cfg(target_os = "linux")]
use self::linux as platform;
pub use self::profile::{Backend, Creation, Env, Limits, Network, Patterns, Profile, Restriction};
#[cfg(not(target_os = "linux"))]
use self::unsupported as platform;

/// Why a command was not run, and what would mend that.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
