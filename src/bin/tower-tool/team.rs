//! A laptop's side of the team's server, and what the two send each other.

pub mod approver;
mod client;
pub mod device;
pub mod login;
pub mod token;
pub mod upload;

pub use self::client::{Client, Error};
