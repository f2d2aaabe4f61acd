//! Text that another program wrote: reading and changing JSON without building its value, and
//! showing text so that it cannot mislead its reader.

#![forbid(unsafe_code)]

pub mod changes;
pub mod json;
mod printable;

pub use self::printable::{Printable, quoted};
