//! What an idempotency layer attaches to a call: its key, and a last step before its tool.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{ToolCall, ToolError};

/// The last step before a tool's own code runs, after every question and every limit.
pub(crate) trait StartGate: Send + Sync {
    /// The tool starts only if this succeeds.
    fn pass(self: Arc<Self>, call: ToolCall) -> BoxFuture<'static, Result<(), ToolError>>;
}

impl ToolCall {
    /// As [`with_model_call_id`](Self::with_model_call_id), for an id that does not stand for one
    /// call of the model, such as that of a JSON-RPC request. Records show it, and no
    /// idempotency key is made of it.
    #[must_use]
    pub fn with_request_id(self, id: impl Into<String>) -> Self {
        self.with_model_call_id(id).with(|options| options.is_request_id = true)
    }

    /// The key under which an `IdempotencyLayer` runs the call, as 32 hexadecimal digits. It is the
    /// same each time that the call is sent, so a tool can pass it to a payment provider.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.request.options.as_ref()?.idempotency_key.as_deref()
    }

    /// The model's id, if the same call has it again when it is sent again.
    pub(crate) fn lasting_id(&self) -> Option<&str> {
        let options = self.request.options.as_ref().filter(|options| !options.is_request_id)?;
        options.ids.model_call_id().filter(|id| !id.trim().is_empty())
    }

    #[cfg(feature = "store")]
    pub(crate) fn with_key(self, key: &str, gate: Arc<dyn StartGate>) -> Self {
        self.with(|options| {
            options.idempotency_key = Some(key.into());
            options.start_gate = Some(gate);
        })
    }

    /// Takes the gate off this clone, so that a toolbox inside the tool does not pass it again.
    #[inline]
    pub(crate) fn take_start_gate(&mut self) -> Option<Arc<dyn StartGate>> {
        self.request.options.as_ref()?.start_gate.as_ref()?;
        self.options_mut().start_gate.take()
    }
}
