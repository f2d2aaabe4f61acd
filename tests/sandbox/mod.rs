//! `[sandbox]` through the command, with real programs.

#![cfg(all(target_os = "linux", feature = "cli"))]

mod doors;
mod git;
mod hooks;
mod levels;
mod programs;
mod support;
