//! The machine's, the user's and the project's policy together.

mod answers;
mod default_journal;
mod keys;
mod never_loosens;
pub mod support;
mod team;
mod trust;
