//! Ready-made [`Plugin`](crate::Plugin)s. They use nothing that yours cannot.
//!
//! [events]: crate::event
//! [hooks]: crate::hook
//! [journal]: crate::journal
//! [sandbox]: crate::layer::SandboxLayer
//! [telemetry]: crate::journal
//!
#![cfg_attr(feature = "rules", doc = include_str!("../../docs/plugins.md"))]

mod auto_commit;
mod logger;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "rules")]
mod protected;
mod safety;

pub use self::auto_commit::{AutoCommit, Committed};
pub use self::logger::CallLogger;
#[cfg(feature = "metrics")]
pub use self::metrics::Metrics;
#[cfg(feature = "rules")]
pub use self::protected::ProtectedFiles;
pub use self::safety::SafetyInstructions;
