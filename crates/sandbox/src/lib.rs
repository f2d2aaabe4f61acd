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
#![cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    allow(dead_code)
)]

mod command;
mod hosts;
mod profile;

// A filter names system calls by their numbers, which differ from one architecture to the next.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod bubblewrap;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod landlock;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod proxy;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod supervise;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod unsupported;

pub use self::command::{Child, Command, Relay};
pub use self::hosts::{Hosts, Refusal, Why};
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use self::linux as platform;
pub use self::profile::{Backend, Creation, Env, Limits, Network, Patterns, Profile, Restriction};
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
use self::unsupported as platform;

/// Why a command was not run, and what would mend that.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
