//! The journal, and what is made of it: audit, reports, comparisons, replay and traces.

mod audit;
#[cfg(feature = "cli")]
mod command;
#[cfg(feature = "config")]
mod config;
#[cfg(unix)]
mod crash;
mod fuzz;
#[path = "../fuzz/mutator.rs"]
mod mutator;
mod otlp;
mod reading;
mod replay;
mod report;
#[cfg(unix)]
mod rotation;
mod support;
mod trace;
mod version_1;
mod writing;
