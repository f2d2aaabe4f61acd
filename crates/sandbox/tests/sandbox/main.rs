//! What a confined command can and cannot do.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod files;
mod harness;
mod landlock;
mod network;
mod new_files;
mod process;
mod programs;
mod root;
mod supervisor;
mod together;
