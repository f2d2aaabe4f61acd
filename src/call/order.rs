//! Holding back a call that has entered, until the calls before it in its batch have ended.

use tokio_util::sync::CancellationToken;

use super::{ToolCall, ToolError};

/// Tells a call that its tool may start.
#[derive(Clone, Default)]
pub(crate) struct StartSignal(CancellationToken);

impl StartSignal {
    pub(crate) fn give(&self) {
        self.0.cancel();
    }
}

impl ToolCall {
    #[inline]
    pub(crate) fn is_held_back(&self) -> bool {
        self.extension::<StartSignal>().is_some_and(|signal| !signal.0.is_cancelled())
    }

    /// Waits for the call's start signal, if it has one.
    pub(crate) async fn wait_for_start(&self) -> Result<(), ToolError> {
        let Some(StartSignal(signal)) = self.extension() else { return Ok(()) };
        tokio::select! {
            biased;
            () = self.cancelled() => Err(self.stamp(ToolError::cancelled().with_started(false))),
            () = signal.cancelled() => Ok(()),
        }
    }
}
