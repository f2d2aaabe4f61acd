//! Layers, which change a call or its result.
//!
//! Each is an ordinary [`tower::Layer`]. Put it around all tools with
//! [`RuntimeBuilder::layer`](crate::RuntimeBuilder::layer), around one with
//! [`Tool::layer`](crate::Tool::layer), or around any service with [`tower::ServiceBuilder`].
//!
//! The first layer that you add is outermost: it sees the call first and the result last. It is
//! *above* the later layers, which are *beneath* it. Add those that you need in this order:
//!
//! | Layer | Job |
//! |---|---|
//! | [`TruncateLayer`] | shortens results and errors |
//! | [`RedactLayer`] | removes secrets from them |
//! | [`RepeatLayer`] | stops a model that keeps making the same call |
//! | [`RouteLayer`] | sends a call to another tool |
//! | [`PermissionLayer`] | enforces a [policy](crate::policy) |
//! | [`RetryLayer`] | repeats a failed call, if that is safe |
//! | [`TimeoutLayer`] | ends a slow call |
//! | [`BudgetLayer`] | limits the number, the rate or the cost of calls |
//! | [`ConcurrencyLayer`] | limits how many calls run at once |
//!
//! Another order changes what is counted and who is asked. It gets no call past a policy, as long as
//! the stack is a runtime's or ends in a [`Tool`](crate::Tool) or a [`Toolbox`](crate::Toolbox).
//! `docs/layers.md` has the reason for each place, and the places of the other layers.
//!
//! For a layer of your own, give a function to [`before`], [`after`] or [`from_fn`], or write a
//! [service](crate::service) by hand. [`only`] applies a layer to some tools.

mod after;
mod before;
mod boxed;
mod budget;
mod concurrency;
mod from_fn;
pub mod future;
#[cfg(feature = "store")]
mod idempotency;
mod markers;
mod only;
mod option;
mod redact;
mod repeat;
mod retry;
mod route;
#[cfg(feature = "sandbox")]
pub(crate) mod sandbox;
mod supervise;
mod timeout;
mod trace;
mod truncate;

pub use self::after::{After, AfterLayer, after};
pub use self::before::{Before, BeforeLayer, before};
pub use self::boxed::BoxLayer;
pub use self::budget::{Budget, BudgetLayer, BudgetStore, Charge, Spend};
pub use self::concurrency::{Concurrency, ConcurrencyLayer};
pub use self::from_fn::{FromFn, FromFnLayer, from_fn};
#[cfg(feature = "store")]
pub(crate) use self::idempotency::{Ending, KeptResult, KeyState, KeyStore};
#[cfg(feature = "store")]
pub use self::idempotency::{Idempotency, IdempotencyLayer, KeyRefusal};
pub use self::only::{OnlyLayer, only};
pub use self::option::{OptionLayer, Optional};
pub use self::redact::{Redact, RedactLayer};
#[cfg(feature = "store")]
pub(crate) use self::repeat::REPEAT_STATE;
pub use self::repeat::{Repeat, RepeatLayer};
pub use self::retry::{Retry, RetryLayer};
pub use self::route::{Route, RouteLayer};
#[cfg(feature = "sandbox")]
pub use self::sandbox::{Sandbox, SandboxLayer};
pub use self::supervise::{Supervise, SuperviseLayer};
pub use self::timeout::{Timeout, TimeoutLayer};
#[cfg(feature = "mcp")]
pub(crate) use self::trace::{NoConversation, TraceContext};
pub use self::trace::{Trace, TraceLayer};
pub use self::truncate::{Truncate, TruncateLayer};
pub use crate::policy::permission::{Permission, PermissionLayer};
pub use crate::service::boxed::BoxService;
pub use crate::service::next::Next;
pub use crate::service::observe::{Observe, ObserveLayer};
