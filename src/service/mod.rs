//! What the author of a layer needs.
//!
//! Most layers are shortest as a [`from_fn`](crate::layer::from_fn). Write a service by hand when it
//! must pass backpressure on, or cost no allocation:
//!
//! ```
//! use std::task::{Context, Poll};
//! use tower_tool::service::{ResponseFuture, poll_ready};
//! use tower_tool::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService};
//!
//! #[derive(Clone)]
//! struct SignedIn<S>(S);
//!
//! impl<S: ToolService> tower::Service<ToolCall> for SignedIn<S> {
//!     type Response = ToolOutput;
//!     type Error = ToolError;
//!     type Future = ResponseFuture<S::Future>;
//!
//!     fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
//!         poll_ready(&mut self.0, cx)
//!     }
//!
//!     fn call(&mut self, call: ToolCall) -> Self::Future {
//!         match call.principal() {
//!             Some(_) => ResponseFuture::forward(&mut self.0, call),
//!             None => ResponseFuture::refuse(&mut self.0, ToolError::new(ErrorKind::Denied, "Sign in first.")),
//!         }
//!     }
//! }
//! ```
//!
//! [`SessionState`](crate::SessionState) keeps something for each session. The model reads errors
//! too, so change a result through [`output_of_mut`].

pub(crate) mod boxed;
mod future;
pub(crate) mod next;
pub(crate) mod observe;
mod ready;

use tower::Service;

pub(crate) use self::boxed::BoxService;
pub use self::future::ResponseFuture;
pub(crate) use self::next::Next;
pub use self::ready::poll_ready;
pub(crate) use self::ready::ready_then_call;
pub(crate) use crate::call::{Attempt, CancelScope};
use crate::call::{IntoToolError, ToolCall, ToolOutput};
pub use crate::call::{StateKey, StateStore, output_of, output_of_mut};

/// Any [`Service`] that runs tool calls and can be shared between them. Never implemented by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot run tool calls",
    label = "not a `Clone + Send + Sync` service from `ToolCall` to `ToolOutput`",
    note = "the cause may be any service inside this type",
    note = "if it is a service or layer of yours, add `#[derive(Clone)]` and keep its state in an `Arc`",
    note = "if it cannot be `Clone + Send + Sync`, as with `RateLimit`, put `Buffer` around it: add `tower::buffer::BufferLayer::new(n)` just before its layer",
    note = "its future must be `Send + 'static`, and its error must convert into `tower::BoxError`",
    note = "if it is an async function or a closure, wrap it in `tower_tool::tool_fn`"
)]
pub trait ToolService:
    Service<ToolCall, Response = ToolOutput, Error: IntoToolError, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
}

#[diagnostic::do_not_recommend]
impl<S> ToolService for S where
    S: Service<ToolCall, Response = ToolOutput, Error: IntoToolError, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static
{
}
