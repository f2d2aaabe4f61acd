//! Typed hook points, where handlers take part in the host's work and the host waits for them.
//!
//! A point's mode is its type: [`Parallel`], [`Serial`], [`Bail`] or [`Waterfall`]. The points that
//! a runtime has of its own are in [`lifecycle`](crate::lifecycle).
//!
//! ```
//! use tower_tool::hook::Serial;
//! use tower_tool::{Runtime, Verdict};
//!
//! const BEFORE_PROMPT: Serial<String> = Serial::new("agent.before-prompt");
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let runtime = Runtime::builder().start().await?;
//! BEFORE_PROMPT.on(&runtime, "be brief", |prompt| async move {
//!     Ok(Verdict::modify("house style", prompt + " Be brief."))
//! });
//! assert_eq!(BEFORE_PROMPT.dispatch(&runtime, "Why?".into()).await?, "Why? Be brief.");
//! # Ok(()) }
//! ```

mod dispatch;
mod error;
mod handler;
mod point;
mod registry;
pub(crate) mod waterfall;

pub(crate) use self::dispatch::Dispatch;
pub use self::error::{HookError, HookErrorKind};
pub(crate) use self::handler::{Chain, Handler};
pub use self::handler::{HandlerInfo, Hook};
pub use self::point::{Bail, Parallel, Serial};
pub use self::registry::Hooks;
pub use self::waterfall::Waterfall;
