//! Holding back a call that has entered, until the calls before it in its batch have ended.

use std::future::pending;

use tokio::sync::watch;

use super::{Pause, ToolCall, ToolError};

/// Tells a call whether its tool may start. It holds `None` until that is known.
#[derive(Clone, Default)]
pub(crate) struct StartSignal(watch::Sender<Option<Result<(), ToolError>>>);

impl StartSignal {
    /// Holds `call` back until this signal is given.
    pub(crate) fn hold_back(&self, call: ToolCall) -> ToolCall {
        call.with(|options| options.start_signal = Some(self.clone()))
    }

    pub(crate) fn give(&self, verdict: Result<(), ToolError>) {
        self.0.send_replace(Some(verdict));
    }

    async fn wait(&self) -> Result<(), ToolError> {
        let mut receiver = self.0.subscribe();
        let given = receiver.wait_for(Option::is_some).await.ok().and_then(|given| given.clone());
        given.expect("this is a sender, so the channel is open")
    }
}

/// Whether `call` must still wait for the earlier calls of its batch. Only a batch that
/// [asks together](crate::Batch::ask_together) lets a call enter before its turn.
#[inline]
pub(crate) fn is_held_back(call: &ToolCall) -> bool {
    call.request.start_signal().is_some()
}

/// Ends when the turn of `call` has come.
///
/// A permission layer awaits this, and so must a layer that routes a call past it. Otherwise the call
/// waits in the toolbox, while it holds its permits.
pub(crate) async fn wait_for_turn(call: &ToolCall) -> Result<(), ToolError> {
    let Some(signal) = call.request.start_signal() else { return Ok(()) };
    let _pause = Pause::begin(call);
    let given = tokio::select! {
        biased;
        () = call.cancelled() => Err(ToolError::cancelled()),
        given = signal.wait() => given,
    };
    given.map_err(|error| call.complete_error(error.with_started(false)))
}

/// Waits for the call's turn, if it is held back, and then has it judged afresh.
pub(crate) async fn resume(mut call: ToolCall) -> Result<ToolCall, ToolError> {
    if is_held_back(&call) {
        wait_for_turn(&call).await?;
        call.options_mut().start_signal = None;
    }
    call.open_state().renew_grants().await?;
    Ok(call)
}

/// Ends only if the call's batch gives it up.
pub(crate) async fn given_up(call: &ToolCall) -> ToolError {
    if let Some(signal) = call.request.start_signal()
        && let Err(error) = signal.wait().await
    {
        return call.complete_error(error.with_started(false));
    }
    pending().await
}
