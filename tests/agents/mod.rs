//! `tower-tool hook`, `tower-tool init` and hook scripts, through real processes and files.

#![cfg(all(unix, feature = "cli"))]

mod after_faults;
mod as_written;
pub mod both;
mod by_file;
mod codex;
mod copilot;
mod cursor;
mod decisions;
mod doctor;
mod doors;
mod dotenv;
mod events;
mod faults;
mod flow;
mod idempotency;
mod import;
mod init;
mod install;
mod journal;
mod levels;
mod own_names;
mod personal;
mod prefix;
mod readings;
mod reasons;
mod results;
mod rule_tests;
mod run;
mod scripts;
mod sections;
mod senders;
mod shared_journal;
mod sites;
mod state;
mod store;
pub mod support;
mod tenants;
mod write_back;
