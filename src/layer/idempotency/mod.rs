//! Running a tool at most once for a key. `store/keys` has the rows, and the layer's constructor.

mod hold;
mod refusal;
mod result;
mod service;
mod store;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower::Layer;

pub use self::refusal::KeyRefusal;
pub(crate) use self::result::KeptResult;
pub use self::service::Idempotency;
pub(crate) use self::store::{Ending, KeyState, KeyStore};
use crate::ToolCall;

type KeyFn = Arc<dyn Fn(&ToolCall) -> Option<String> + Send + Sync>;

/// Starts a tool at most once for a key, across restarts and replicas.
///
/// A conversation that goes on after a restart sends its last step again, which would pay a refund
/// twice. This layer keeps each call's result in a store, and gives it again to a later call with
/// the same key. By default that is made of the principal, the session, the model's id for the
/// call, the tool and the input.
///
/// ```
/// use tower_tool::{Runtime, Tool, ToolCall, layer::IdempotencyLayer, store::Store};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// # let (path, refund) = (folder.path().join("state.db"), tower_tool::testing::MockTool::new());
/// let runtime = Runtime::builder()
///     .layer(IdempotencyLayer::new(Store::sqlite(path)))
///     .tool(Tool::new("refund", refund.clone()))
///     .start()
///     .await?;
///
/// let session = runtime.session_with_id("conversation-7").await?;
/// for _ in 0..2 {
///     session.execute(ToolCall::from_json("refund", "{}").with_model_call_id("call_1")).await?;
/// }
/// assert_eq!(refund.call_count(), 1);
/// # Ok(()) }
/// ```
///
/// Add it beneath redaction, and above the permission layer, budgets, routes, retries and timeouts.
/// `docs/idempotency.md` covers calls that are cut short.
///
/// A runtime does not start if an approver that parks stands above this layer. Any other layer
/// above it takes a replay for a new call. The cause of each refusal is a [`KeyRefusal`]. A result
/// that a stalled process brings after its [lease](Self::lease) has run out is still kept.
#[derive(Clone)]
pub struct IdempotencyLayer {
    store: Arc<dyn KeyStore>,
    key: Option<KeyFn>,
    lifetime: Duration,
    max_bytes: usize,
    lease: Duration,
    wait: Duration,
}

impl IdempotencyLayer {
    pub(crate) const DEFAULT_MAX_BYTES: usize = 1 << 20;

    pub(crate) fn in_store(store: impl KeyStore) -> Self {
        Self {
            store: Arc::new(store),
            key: None,
            lifetime: Duration::from_secs(7 * 24 * 60 * 60),
            max_bytes: Self::DEFAULT_MAX_BYTES,
            lease: Duration::from_secs(10),
            wait: Duration::from_secs(15),
        }
    }

    /// Keys a call by its principal, its tool and what `key` returns, such as an order's number.
    /// That holds across sessions. A call for which it returns `None` passes without a key.
    #[must_use]
    pub fn key(
        mut self,
        key: impl Fn(&ToolCall) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.key = Some(Arc::new(key));
        self
    }

    /// How long a result is kept. After that its key runs again. 7 days by default.
    #[must_use]
    pub fn expire_after(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// The largest result that is kept, as JSON. In place of a larger one, a replay says that the
    /// call has run. 1 MiB by default.
    #[must_use]
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// How long after its last sign of life a call counts as dead. A call gives three such signs in
    /// that time. 10 seconds by default, and at least 30 ms.
    #[must_use]
    pub fn lease(mut self, time: Duration) -> Self {
        self.lease = time.max(Duration::from_millis(30));
        self
    }

    /// How long a call waits while another has its key, before it ends as
    /// [`Overloaded`](crate::ErrorKind::Overloaded). 15 seconds by default. Keep it above the
    /// [`lease`](Self::lease), so that it outlasts a call whose process has died.
    #[must_use]
    pub fn wait(mut self, time: Duration) -> Self {
        self.wait = time;
        self
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency::new(inner, self.clone())
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotencyLayer")
            .field("lifetime", &self.lifetime)
            .field("max_bytes", &self.max_bytes)
            .field("lease", &self.lease)
            .field("wait", &self.wait)
            .finish_non_exhaustive()
    }
}
