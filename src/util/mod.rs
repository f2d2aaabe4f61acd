//! Helpers that know nothing of tools.

#[macro_use]
mod debug;

pub(crate) mod changes;
pub(crate) mod depth;
pub(crate) mod in_flight;
pub(crate) mod json;
// Most of it serves the hook and the proxy.
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
pub(crate) mod json_text;
pub(crate) mod list;
pub(crate) mod padded;
pub(crate) mod pattern;
#[cfg(any(feature = "agents", feature = "mcp", all(unix, feature = "shell")))]
pub(crate) mod process;
pub(crate) mod rare;
pub(crate) mod registration;
pub(crate) mod sync;
pub(crate) mod text;
mod unique;
pub(crate) mod unwind;
pub(crate) mod wakers;

pub(crate) use self::unique::unique;
