//! Hook points, at which other code takes part in the host's own work.
//!
//! Layers cover tool calls. For any other step, such as building a prompt, the host defines a
//! point and *dispatches* it with a payload. That runs the handlers that are registered on the
//! point, and waits for them. [`lifecycle`](crate::lifecycle) has the points of a session.
//!
//! A point's type says how its handlers are combined:
//!
//! | Type | The handlers |
//! |---|---|
//! | [`Parallel`] | all run together, and return nothing |
//! | [`Serial`] | run in order, and each passes, modifies or blocks the payload |
//! | [`Bail`] | run in order, until one gives an answer |
//! | [`Waterfall`] | are nested, and each calls `next` or skips it |
//!
//! ```
//! use tower_tool::{Runtime, Verdict, hook::Serial};
//!
//! const PROMPT: Serial<String> = Serial::new("agent.prompt");
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let runtime = Runtime::builder().start().await?;
//! PROMPT.on(&runtime, "be brief", |prompt| async move {
//!     Ok(Verdict::modify("house style", prompt + " Be brief."))
//! });
//! assert_eq!(PROMPT.dispatch(&runtime, "Why?".into()).await?, "Why? Be brief.");
//! # Ok(()) }
//! ```
//!
//! `docs/hooks.md` says what happens when a handler fails or a dispatch is cancelled.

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
