//! What a command does, by the table in the crate's `programs` folder.
//!
//! The table only ever rules something out. A program or an option that it lacks may do anything to
//! the paths that it names.

mod entry;
mod invocation;
mod role;
mod scripts;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use self::entry::{KnownOption, Takes};
pub(crate) use self::invocation::{Argument, Invocation, Kind};
pub(crate) use self::role::{Effect, Role};
pub(crate) use self::scripts::Script;
