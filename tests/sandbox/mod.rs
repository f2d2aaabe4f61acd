//! `[sandbox]` through the command, with real programs.

#![cfg(all(target_os = "linux", feature = "cli"))]

mod doors;
mod git;
mod levels;
mod programs;
mod support;
