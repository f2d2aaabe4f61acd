//! Helpers that know nothing of tools.

#[macro_use]
mod debug;

pub(crate) mod depth;
#[cfg(any(feature = "config", feature = "sandbox", feature = "store"))]
pub(crate) mod folders;
pub(crate) mod in_flight;
pub(crate) mod json;
pub(crate) mod list;
pub(crate) mod padded;
#[cfg(feature = "rules")]
pub(crate) mod path;
pub(crate) mod pattern;
pub(crate) mod registration;
#[cfg(any(feature = "journal", feature = "store"))]
pub(crate) mod repository;
pub(crate) mod sync;
mod unique;
pub(crate) mod unwind;
#[cfg(any(feature = "rules", feature = "sandbox", feature = "store"))]
pub(crate) mod variables;
pub(crate) mod wakers;

#[cfg(any(feature = "agents", all(unix, feature = "shell")))]
pub(crate) use tower_tool_process as process;
pub(crate) use tower_tool_text::{self as text, changes, json as json_text};

pub(crate) use self::unique::{random, unique};
