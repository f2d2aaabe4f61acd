//! The tests that are mostly of the command, with those of the manual and the examples.

mod agents;
#[cfg(all(unix, feature = "cli"))]
#[path = "store/cluster.rs"]
#[allow(dead_code, reason = "the tests of the store use the rest")]
mod cluster;
mod docs;
mod examples;
mod install;
// Keep this apart from other tests of `TraceLayer`. `tracing` caches for the whole process whether a
// span is wanted, so a thread with no subscriber could turn off the spans that these tests expect.
mod journal;
mod login;
mod mcp;
#[cfg(feature = "journal")]
#[path = "fuzz/mutator.rs"]
mod mutator;
mod sandbox;
mod team;
