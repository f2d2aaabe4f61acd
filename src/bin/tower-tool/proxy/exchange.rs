//! One call, from the client's request to the response.
//!
//! From protocol version 2026-07-28 that can take several requests: whoever needs input says so in
//! a result, and the client repeats the call with the answer. To the stack they are one call.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::time::timeout;
use tower_tool::{CancellationToken, ErrorKind, ToolCall, ToolError, ToolResult};
use tower_tool_mcp_transport::OnDrop;
use tower_tool_mcp_transport::jsonrpc::{Body, Id};

use super::heap;
use super::listing::Listed;
use super::reply::Reply;
use super::request::Request;
use super::session::Session;
use crate::passes::{DueReceipt, SeenByHook};

/// How long a call waits to be repeated with input. A later repeat is a new call.
const REPEAT_WITHIN: Duration = Duration::from_secs(3600);

/// Travels with the call as an extension.
pub(super) struct Exchange {
    pub(super) session: Arc<Session>,
    pub(super) first: Arc<Request>,
    /// How many roots the call was judged by.
    pub(super) roots: usize,
    /// The list that was fetched for this call, until the call is sent or has waited.
    pub(super) listed: Mutex<Option<Listed>>,
    /// The server may have acted on one of its requests.
    pub(super) may_have_run: AtomicBool,
    cancel: CancellationToken,
    pub(super) progress: Mutex<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// The request whose response the client waits for.
    awaited: Option<Arc<Request>>,
    /// Whether the server has had a request with its id.
    is_sent: bool,
    /// The server's last reply, from which the response is made.
    pub(super) reply: Option<Reply>,
    /// How the task ended that the call became.
    pub(super) task_ending: Option<ToolResult>,
}

/// A call that waits to be repeated.
pub(super) struct Parked {
    exchange: Arc<Exchange>,
    call: ToolCall,
    last: Arc<Request>,
    /// The `requestState` that the repeat must have. Ours is an id of our own.
    state: Option<Id>,
    /// Takes the repeat's `inputResponses`.
    wake: oneshot::Sender<Option<String>>,
}

impl Parked {
    /// What cancels the call, if `id` is its latest request.
    pub(super) fn token_for(&self, id: &Id) -> Option<CancellationToken> {
        (self.last.id == *id).then(|| self.exchange.cancel.clone())
    }

    fn is_repeated_by(&self, state: &Option<Id>, call: &ToolCall) -> bool {
        self.state == *state
            && !self.exchange.cancel.is_cancelled()
            && self.call.original_name() == call.name()
            && self.call.original_input() == call.input()
    }

    /// The server gets the arguments as they were judged, and nothing of a question that is `ours`.
    fn resume(self, mut repeat: Request, ours: bool) {
        let responses = repeat.message.fields().get("inputResponses").map(str::to_owned);
        let last = self.last.message.fields();
        let kept: &[_] =
            if ours { &["arguments", "requestState", "inputResponses"] } else { &["arguments"] };
        kept.iter().for_each(|key| repeat.message.set_field(key, last.get(key)));
        self.exchange.await_with(Arc::new(repeat));
        let _ = self.wake.send(responses);
    }
}

impl Exchange {
    pub(super) fn of(call: &ToolCall) -> Result<&Arc<Self>, ToolError> {
        call.extension()
            .ok_or_else(|| ToolError::failed("The call did not come from the MCP client."))
    }

    /// Begins a call, or goes on with the one that `request` repeats.
    pub(super) fn receive(
        session: &Arc<Session>,
        request: Request,
        call: ToolCall,
        listed: Option<Listed>,
    ) {
        let roots = session.state.lock().roots.count();
        if request.is_repeat {
            let state = request.message.fields().string("requestState").map(Id::String);
            let ours = state.as_ref().is_some_and(|state| session.client.is_own(state));
            let is_repeated = |parked: &mut Parked| parked.is_repeated_by(&state, &call);
            let parked = session.state.lock().parked.extract_if(.., is_repeated).next();
            // With new roots its paths may lead elsewhere, so the repeat is judged as a new call.
            if let Some(parked) = parked.filter(|parked| ours || parked.exchange.roots == roots) {
                return parked.resume(request, ours);
            } else if ours {
                let stale = "Permission denied: this approval has expired, was used, or is for another call. Make the call again.";
                let refusal = request.respond(&Err(ToolError::new(ErrorKind::Denied, stale)));
                return session.client.outbox.send(refusal);
            }
        }

        let (first, cancel) = (Arc::new(request), CancellationToken::new());
        let call = session
            .describe(call)
            .with_request_id(first.id.json())
            .with_cancellation(cancel.clone());
        let call = session.settings.passes.claim(call, &first.message);
        let (session, listed) = (session.clone(), listed.into());
        let (may_have_run, progress) = Default::default();
        let exchange =
            Arc::new(Self { session, first, roots, listed, may_have_run, cancel, progress });
        exchange.await_with(exchange.first.clone());
        let mut run = Box::pin(exchange.clone().run(call));
        // An allowed call is sent in its first poll, so no later message overtakes it. Tokio must not
        // cut that poll short for the sake of other tasks.
        if unconstrained(run.as_mut()).now_or_never().is_none() {
            exchange.listed.lock().take();
            exchange.session.running.spawn(run);
        }
    }

    fn await_with(&self, request: Arc<Request>) {
        self.session.state.lock().calls.insert(request.id.clone(), self.cancel.clone());
        *self.progress.lock() = Progress { awaited: Some(request), ..Progress::default() };
    }

    /// The request that the client waits on, and whether the server has had it before.
    pub(super) fn next_attempt(&self) -> Result<(Arc<Request>, bool), ToolError> {
        let mut progress = self.progress.lock();
        let request = progress.awaited.clone().filter(|_| !self.cancel.is_cancelled());
        progress.reply = None;
        Ok((request.ok_or_else(ToolError::cancelled)?, mem::replace(&mut progress.is_sent, true)))
    }

    /// Sends the response to the request that the client waits on, unless it has cancelled that.
    pub(super) fn respond(
        &self,
        response: impl FnOnce(&Request) -> String,
    ) -> Result<Arc<Request>, ToolError> {
        let request = self.progress.lock().awaited.take().filter(|_| !self.cancel.is_cancelled());
        let request = request.ok_or_else(ToolError::cancelled)?;
        self.session.state.lock().calls.remove(&request.id);
        let response = response(&request);
        heap::note_response(response.len());
        self.session.client.outbox.send(response);
        Ok(request)
    }

    async fn run(self: Arc<Self>, call: ToolCall) {
        let (session, name) = (&self.session, call.name().to_owned());
        let unlisted = session.register_unlisted(&name);
        let receipt = call.extension::<DueReceipt>().cloned();
        let is_news = session.settings.has_flow && call.extension::<SeenByHook>().is_none();
        let unseen = is_news.then(|| call.clone());
        let execution = session.calls.execute(call.with_extension(self.clone()));
        unlisted.inspect(|tool| tool.dispose());
        let mut result = execution.await;
        if let Some(call) = unseen.filter(|_| self.may_have_run.load(Relaxed))
            && let Err(why) = session.settings.passes.tell_hook(&call).await
        {
            session.note(format_args!("{why:#}"));
        }
        // The client may have fetched a task's result by itself.
        if let (Some(receipt), Ok(output)) = (receipt, &result)
            && self.progress.lock().task_ending.is_none()
        {
            receipt.leave(output);
        }
        // The model is told only that a check failed, such as the store. The operator needs why.
        if let Err(error) = &result
            && let (ErrorKind::InterceptorFailed, Some(cause)) = (error.kind(), error.cause())
        {
            session.note(cause);
        }
        if let Err(error) = &mut result
            && let Some(id) = error.approval_id()
        {
            let how = session.settings.inbox.directions(id);
            error.output_mut().context_mut().push(how);
        }
        let reply = self.progress.lock().reply.take();
        let _ = self.respond(|request| match reply {
            // Not the stack's result, which may be shortened: a resource is a file that must stay whole.
            Some(Reply { message, .. })
                if request.is_resource() && message.kind == Body::Result =>
            {
                match result {
                    Ok(_) => session.redact_whole(message).into(),
                    Err(error) => request.respond(&Err(error)),
                }
            }
            Some(reply) => {
                let schema = session.catalog.lock().output_schema(&name);
                session.screen_rest(reply.revise(result, schema.as_deref())).into()
            }
            None => request.respond(&result),
        });
    }

    /// Responds with a request for input, and waits until the client repeats the call with `state`.
    /// Gives the repeat's `inputResponses`.
    pub(super) async fn park(
        self: &Arc<Self>,
        call: &ToolCall,
        state: Option<Id>,
        response: impl FnOnce(&Request) -> String,
    ) -> Result<Option<String>, ToolError> {
        let (last, (wake, woken)) = (self.respond(response)?, oneshot::channel());
        let parked = Parked { exchange: self.clone(), call: call.clone(), last, state, wake };
        self.session.state.lock().parked.push(parked);
        let _unpark = OnDrop(|| {
            self.session.state.lock().parked.retain(|parked| !Arc::ptr_eq(&parked.exchange, self))
        });
        let repeat =
            timeout(REPEAT_WITHIN, self.session.client.closed.run_until_cancelled(woken)).await;
        let never = "The client never gave the input that it was asked for.";
        let repeat = repeat.map_err(|_| ToolError::new(ErrorKind::TimedOut, never))?;
        repeat.and_then(Result::ok).ok_or_else(ToolError::cancelled)
    }
}
