//! Decisions about calls.

#[cfg(feature = "rules")]
pub mod rules;
