//! The futures of the layers' services.

pub use super::after::AfterFuture;
pub use super::option::OptionalFuture;
pub use super::redact::RedactFuture;
pub use super::supervise::SuperviseFuture;
pub use super::timeout::TimeoutFuture;
pub use super::trace::TraceFuture;
pub use super::truncate::TruncateFuture;
pub use crate::service::observe::ObserveFuture;
