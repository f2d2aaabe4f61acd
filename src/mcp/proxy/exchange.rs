//! One call, from the client's request to the response.
//!
//! From protocol version 2026-07-28 that can take several requests: whoever needs input says so in
//! a result, and the client repeats the call with the answer. To the stack they are one call.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tower::Layer;

use super::reply::Reply;
use super::request::Request;
use super::session::Session;
use super::{Settings, upstream};
use crate::layer::{BoxLayer, ObserveLayer};
use crate::mcp::OnDrop;
use crate::mcp::jsonrpc::{Id, Message};
use crate::service::Next;
use crate::{CancellationToken, ErrorKind, ToolCall, ToolError, ToolResult};

/// How long a call waits to be repeated with input. A later repeat is a new call.
const REPEAT_WITHIN: Duration = Duration::from_secs(3600);

/// Travels with the call as an extension.
pub(super) struct Exchange {
    pub(super) session: Arc<Session>,
    pub(super) first: Arc<Request>,
    /// How many roots the call was judged by.
    pub(super) roots: usize,
    /// How the task ended that the call became.
    pub(super) task_ending: OnceLock<ToolResult>,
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

impl Exchange {
    pub(super) fn of(call: &ToolCall) -> Result<&Arc<Self>, ToolError> {
        call.extension()
            .ok_or_else(|| ToolError::failed("The call did not come from the MCP client."))
    }

    /// Begins a call, or goes on with the one that `request` repeats.
    pub(super) async fn receive(session: &Arc<Session>, request: Request, call: ToolCall) {
        let roots = session.state.lock().roots.count();
        if request.is_repeat() {
            let state = request.state();
            let ours = state.as_deref().is_some_and(|state| session.is_our_name(state));
            let parked = session
                .state
                .lock()
                .parked
                .extract_if(.., |parked| parked.is_repeated_by(&state, &call))
                .next();
            // With new roots its paths may lead elsewhere, so the repeat is judged as a new call.
            if let Some(parked) = parked.filter(|parked| ours || parked.exchange.roots == roots) {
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
                return session
                    .to_client
                    .send(request.respond(&Err(ToolError::new(ErrorKind::Denied, stale))));
            }
        }

        let first = Arc::new(request);
        let cancel = CancellationToken::new();
        let call = session.stamp(call);
        let call = call.with_model_call_id(first.id.json()).with_cancellation(cancel.clone());
        let exchange = Arc::new(Self {
            session: session.clone(),
            first: first.clone(),
            roots,
            task_ending: OnceLock::new(),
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
            session.running.spawn(run);
        }
    }

    fn await_with(&self, request: Arc<Request>) {
        self.session.state.lock().calls.insert(request.id.clone(), self.cancel.clone());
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
    pub(super) fn settle(&self) -> Option<Arc<Request>> {
        let request = self.current.lock().take().filter(|_| !self.cancel.is_cancelled())?;
        self.session.state.lock().calls.remove(&request.id);
        Some(request)
    }

    async fn execute(self: &Arc<Self>, call: ToolCall) -> ToolResult {
        let (session, call) = (&self.session, call.with_extension(self.clone()));
        if session.is_beyond_rules(&call) {
            let Settings { output_layer, audit, .. } = &session.settings;
            let layers = BoxLayer::from_iter([output_layer].into_iter().chain(audit).cloned());
            let layers = layers.layer(upstream::service());
            return Next::new(ObserveLayer::new(session.calls.events()).layer(layers))
                .run(call)
                .await;
        }
        let unlisted = session.register_unlisted(call.name());
        let execution = session.calls.execute(call);
        unlisted.inspect(|tool| tool.dispose());
        execution.await
    }

    async fn run(self: Arc<Self>, call: ToolCall) {
        let mut result = self.execute(call.clone()).await;
        if let Some(pending) = result.as_mut().err().filter(|error| error.approval_id().is_some()) {
            let how = "Tell the user, who answers with the command `tower-tool approvals`.";
            pending.output_mut().context_mut().push(how.into());
        }
        let Some(request) = self.settle() else { return };
        let reply = self.reply.lock().take();
        let line = match reply {
            Some(reply) if request.is_resource && !reply.is_protocol_error() => {
                let line = result.and_then(|_| self.redact_resource(&reply));
                line.unwrap_or_else(|error| request.respond(&Err(error)))
            }
            Some(reply) => {
                let schema = self.session.catalog.lock().output_schema(call.name());
                reply.revise(result, schema.as_deref())
            }
            None => request.respond(&result),
        };
        self.session.to_client.send(line);
    }

    /// Not the stack's result, which may be shortened: a resource is a file that must stay whole.
    fn redact_resource(&self, reply: &Reply) -> Result<String, ToolError> {
        let message = Message::parse(&reply.line)?;
        Ok(self.session.redacted(&message, "result").map_err(ToolError::failed)?.into())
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
        self.session.to_client.send(response(&last.id));
        let (wake, woken) = oneshot::channel();
        self.session.state.lock().parked.push(Parked {
            exchange: self.clone(),
            call: call.clone(),
            last,
            state,
            wake,
        });
        let _unpark = OnDrop(|| {
            self.session.state.lock().parked.retain(|parked| !Arc::ptr_eq(&parked.exchange, self))
        });
        let repeat = timeout(REPEAT_WITHIN, self.session.closing.run_until_cancelled(woken)).await;
        let never = "The client never gave the input that it was asked for.";
        let repeat = repeat.map_err(|_| ToolError::new(ErrorKind::TimedOut, never))?;
        repeat.and_then(Result::ok).ok_or_else(ToolError::cancelled)
    }
}
