//! Ready-made [`Plugin`](crate::Plugin)s. They use nothing that yours cannot.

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
