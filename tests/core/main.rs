//! The core, through its public API. Tests named `promise_NN_*` hold what docs/guarantees.md states.

mod approval;
mod cancellation;
mod contract;
mod endings;
mod fail_closed;
mod grants;
mod hooks;
mod input;
mod layers;
mod loops;
mod observers;
mod plugins;
mod registration;
#[cfg(feature = "schema")]
mod schemas;
mod secrets;
mod sessions;
mod stock;
mod support;
mod surface;
mod terminal;
mod tokens;
mod trail;
