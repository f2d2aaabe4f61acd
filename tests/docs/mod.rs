//! The manual is checked as code is: its TOML blocks load, and its links lead somewhere.
//!
//! Its Rust blocks are doctests.

mod links;
mod page;
mod source;
#[cfg(feature = "cli")]
mod toml_blocks;
