//! Typed hook points.

mod dispatch;
mod error;
mod handler;
mod point;
mod registry;
pub(crate) mod verdict;
pub(crate) mod waterfall;

pub(crate) use self::dispatch::Dispatch;
pub use self::error::{HookError, HookErrorKind};
pub(crate) use self::handler::{Chain, Handler};
pub use self::handler::{HandlerInfo, Hook};
pub use self::point::{Bail, Parallel, Serial};
pub use self::registry::Hooks;
pub use self::waterfall::Waterfall;
