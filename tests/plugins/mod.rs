//! The plugins that come with the crate.

#![cfg(all(unix, feature = "plugins", feature = "rules"))]

mod auto_commit;
mod logger;
mod protected;
mod repo;
mod safety;
