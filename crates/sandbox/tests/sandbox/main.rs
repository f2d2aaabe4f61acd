//! What a confined command can and cannot do.

#![cfg(target_os = "linux")]

mod files;
mod harness;
mod network;
mod new_files;
mod process;
