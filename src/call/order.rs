//! Holding back a call that has entered, until the calls before it in its batch have ended.

use std::future::pending;

use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::{ToolCall, ToolError};

/// Tells a call whether its tool may start. It holds `None` until that is known.
#[derive(Clone, Default)]
pub(crate) struct StartSignal(watch::Sender<Option<Result<(), ToolError>>>);

impl StartSignal {
    pub(crate) fn give(&self, verdict: Result<(), ToolError>) {
        self.0.send_replace(Some(verdict));
    }

    async fn wait(&self) -> Result<(), ToolError> {
        let mut receiver = self.0.subscribe();
        let given = receiver.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        given.expect("this is a sender, so the channel is open")
    }
}

impl ToolCall {
    /// Gives a future that ends when this call's turn in its batch has come. It gives `None` unless
    /// the batch [asks together](crate::Batch::ask_together), since other calls enter in their turn.
    ///
    /// A permission layer awaits this. A layer that routes a call past the permission layer must
    /// await it too. Otherwise the call waits in the toolbox, while it holds its permits.
    pub fn wait_for_start(&self) -> Option<BoxFuture<'static, Result<(), ToolError>>> {
        let (signal, call) = (self.start_signal()?.clone(), self.clone());
        Some(Box::pin(async move {
            let _pause = call.pause();
            let given = tokio::select! {
                biased;
                () = call.cancelled() => Err(ToolError::cancelled()),
                given = signal.wait() => given,
            };
            given.map_err(|error| call.complete_error(error.with_started(false)))
        }))
    }

    pub(crate) fn with_start_signal(self, signal: StartSignal) -> Self {
        self.with(|extra| extra.start_signal = Some(signal))
    }

    fn start_signal(&self) -> Option<&StartSignal> {
        self.extra()?.start_signal.as_ref()
    }

    /// Whether it entered before its place in the order had come, and has not been judged since.
    #[inline]
    pub(crate) fn is_held_back(&self) -> bool {
        self.start_signal().is_some()
    }

    /// Waits for the call's place in its batch, if it has one, and then has it judged afresh.
    pub(crate) async fn resume(mut self) -> Result<Self, ToolError> {
        if let Some(start) = self.wait_for_start() {
            start.await?;
            self = self.with(|extra| extra.start_signal = None);
        }
        self.renew_grants().await?;
        Ok(self)
    }

    /// Ends only if the call's batch gives it up.
    pub(crate) async fn given_up(&self) -> ToolError {
        if let Some(signal) = self.start_signal()
            && let Err(error) = signal.wait().await
        {
            return self.complete_error(error.with_started(false));
        }
        pending().await
    }
}
