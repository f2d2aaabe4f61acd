//! Text that another program wrote: reading and changing JSON without building its value, and
//! showing text so that it cannot mislead its reader.

#![forbid(unsafe_code)]

mod bom;
pub mod changes;
mod describe;
pub mod json;
mod printable;

pub use self::bom::{strip_bom, strip_bom_bytes};
pub use self::describe::describe;
pub use self::printable::{Printable, quoted};
