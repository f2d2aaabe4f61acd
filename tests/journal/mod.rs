//! The journal, and what is made of it: audit, reports, comparisons, replay and traces.

#![cfg(feature = "journal")]

mod ahead;
mod altered;
mod audit;
mod calls;
mod chain;
mod collected;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "config")]
mod config;
#[cfg(unix)]
mod crash;
mod edits;
#[cfg(all(unix, feature = "cli"))]
mod files;
#[cfg(all(unix, feature = "cli"))]
mod following;
mod fuzz;
mod handed_off;
#[cfg(feature = "cli")]
mod log;
#[cfg(all(unix, feature = "metrics"))]
mod metrics;
mod one_reader;
mod otlp;
#[cfg(feature = "cli")]
mod page;
mod personal;
#[cfg(feature = "cli")]
mod printing;
#[cfg(all(feature = "config", feature = "cel"))]
mod questions;
mod reading;
#[cfg(unix)]
mod reading_rotated;
mod replay;
mod report;
#[cfg(unix)]
mod rotation;
#[cfg(feature = "cli")]
mod simulate;
#[cfg(all(unix, feature = "cli"))]
mod suggested_rules;
mod summaries;
mod support;
mod trace;
#[cfg(all(unix, feature = "cli"))]
mod verify;
mod version_1;
mod writing;
