//! One tool call, from the client's request to the response.
//!
//! From protocol version 2026-07-28 that can take several requests: whoever needs input says so in
//! a result, and the client repeats the call with the answer. To the stack they are one call.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::message::Id;
use super::relay::Relay;
use super::reply::Reply;
use super::request::Request;
use crate::mcp::result::to_mcp;

use crate::{CancellationToken, ErrorKind, ToolCall, ToolError};

/// Travels with the call as an extension.
pub(super) struct Exchange {
    pub(super) relay: Arc<Relay>,
    pub(super) first: Arc<Request>,
    cancel: CancellationToken,
    current: Mutex<Option<Arc<Request>>>,
    reply: Mutex<Option<Reply>>,
}

/// A call that waits to be repeated.
pub(super) struct Parked {
    exchange: Arc<Exchange>,
    call: ToolCall,
    last: Arc<Request>,
    state: Option<String>,
    /// Takes the repeat's `inputResponses`.
    wake: oneshot::Sender<Option<String>>,
}

impl Parked {
    /// What cancels the call, if `id` is its latest request.
    pub(super) fn token_for(&self, id: &Id) -> Option<CancellationToken> {
        (self.last.id == *id).then(|| self.exchange.cancel.clone())
    }

    fn is_repeated_by(&self, state: &Option<String>, call: &ToolCall) -> bool {
        self.state == *state
            && !self.exchange.cancel.is_cancelled()
            && self.call.original_name() == call.name()
            && self.call.original_input() == call.input()
    }
}

/// Runs a closure when dropped, as a future is when its call is cancelled or times out.
pub(super) struct OnDrop<F: FnMut()>(pub(super) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Exchange {
    pub(super) fn of(call: &ToolCall) -> Result<&Arc<Self>, ToolError> {
        call.extension()
            .ok_or_else(|| ToolError::failed("The call did not come from the MCP client."))
    }

    /// Begins a call, or goes on with the one that `request` repeats.
    pub(super) async fn receive(relay: &Arc<Relay>, request: Request, call: ToolCall) {
        if request.is_repeat() {
            let state = request.state();
            let ours = state.as_deref().is_some_and(|state| relay.is_our_name(state));
            let parked = relay
                .state
                .lock()
                .parked
                .extract_if(.., |parked| parked.is_repeated_by(&state, &call))
                .next();
            if let Some(parked) = parked {
                let responses = request.responses.clone();
                parked.exchange.await_with(Arc::new(if ours {
                    request.in_place_of(&parked.last)
                } else {
                    request
                }));
                let _ = parked.wake.send(responses);
                return;
            }
            if ours {
                let stale = "Permission denied: this approval has expired, was used, or is for another call. Make the call again.";
                return relay.to_client.send(
                    &request.respond(to_mcp(&Err(ToolError::new(ErrorKind::Denied, stale)))),
                );
            }
        }

        let first = Arc::new(request);
        let cancel = CancellationToken::new();
        let call = relay.parties.stamp(call);
        let call = call.with_model_call_id(first.id.json()).with_cancellation(cancel.clone());
        let exchange = Arc::new(Self {
            relay: relay.clone(),
            first: first.clone(),
            cancel,
            current: Mutex::default(),
            reply: Mutex::default(),
        });
        exchange.await_with(first);
        let mut run = Box::pin(exchange.run(call));
        // An allowed call is sent in its first poll, so no later message overtakes it.
        if std::future::poll_fn(|cx| std::task::Poll::Ready(run.as_mut().poll(cx)))
            .await
            .is_pending()
        {
            relay.running.spawn(run);
        }
    }

    fn await_with(&self, request: Arc<Request>) {
        self.relay.state.lock().calls.insert(request.id.clone(), self.cancel.clone());
        *self.current.lock() = Some(request);
    }

    /// The request that the client waits on, if it does.
    pub(super) fn current(&self) -> Option<Arc<Request>> {
        self.current.lock().clone().filter(|_| !self.cancel.is_cancelled())
    }

    /// Keeps the server's last reply, from which the response is made.
    pub(super) fn keep(&self, reply: Option<Reply>) {
        *self.reply.lock() = reply;
    }

    /// Takes the request that is about to get its response, unless the client has cancelled it.
    fn settle(&self) -> Option<Arc<Request>> {
        let request = self.current.lock().take().filter(|_| !self.cancel.is_cancelled())?;
        self.relay.state.lock().calls.remove(&request.id);
        Some(request)
    }

    async fn run(self: Arc<Self>, call: ToolCall) {
        let mut result = self.relay.calls.execute(call.clone().with_extension(self.clone())).await;
        if let Some(pending) = result.as_mut().err().filter(|error| error.approval_id().is_some()) {
            let how = "Tell the user, who answers with the command `tower-tool approvals`.";
            pending.output_mut().context_mut().push(how.into());
        }
        let Some(request) = self.settle() else { return };
        let reply = self.reply.lock().take();
        let line = match reply {
            Some(reply) => {
                let mut state = self.relay.state.lock();
                let schema = state.output_schemas.get(call.name()).cloned();
                state.task_schemas.extend(reply.task.clone().zip(schema.clone()));
                drop(state);
                reply.revise(result, schema.as_deref())
            }
            None => request.respond(to_mcp(&result)),
        };
        self.relay.to_client.send(&line);
    }

    /// Responds with a request for input, and waits until the client repeats the call with `state`.
    /// Gives the repeat's `inputResponses`.
    pub(super) async fn park(
        self: &Arc<Self>,
        call: &ToolCall,
        state: Option<String>,
        response: impl FnOnce(&Id) -> String,
    ) -> Result<Option<String>, ToolError> {
        let last = self.settle().ok_or_else(ToolError::cancelled)?;
        self.relay.to_client.send(&response(&last.id));
        let (wake, woken) = oneshot::channel();
        self.relay.state.lock().parked.push(Parked {
            exchange: self.clone(),
            call: call.clone(),
            last,
            state,
            wake,
        });
        let _unpark = OnDrop(|| {
            self.relay.state.lock().parked.retain(|parked| !Arc::ptr_eq(&parked.exchange, self))
        });
        self.relay
            .closing
            .run_until_cancelled(woken)
            .await
            .and_then(Result::ok)
            .ok_or_else(ToolError::cancelled)
    }
}
