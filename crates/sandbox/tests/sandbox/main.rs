//! What a confined command can and cannot do.

#![cfg(target_os = "linux")]

mod files;
mod harness;
mod landlock;
mod network;
mod new_files;
mod process;
mod programs;
mod supervisor;
