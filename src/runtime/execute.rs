//! The top of a call's way: it is admitted, supervised, and ended exactly once.

use std::future::ready;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;

use super::intercept;
use super::snapshot::Snapshot;
use crate::call::{ErrorKind, Keys, Origin, Outcome, ToolCall, ToolError, ToolResult, Watch};
use crate::event::Events;
use crate::util::in_flight::{Entries, Phase};
use crate::util::sync::MutexGuard;
use crate::util::wakers::Wakers;
use crate::util::{depth, unwind};

/// A call on its way, from [`Runtime::execute`](crate::Runtime::execute). Dropping it cancels the call.
#[must_use = "a call does nothing until it is awaited"]
pub struct Execution {
    call: ToolCall,
    state: State,
}

enum State {
    Running(Running),
    /// The result is `None` once it has been handed out.
    Ended(Option<ToolResult>),
}

struct Running {
    work: BoxFuture<'static, ToolResult>,
    progress: Progress,
    watch: Watch,
    snapshot: Arc<Snapshot>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    NotPolled,
    InLayers,
    /// A layer has answered, and async policies are judging the call.
    CheckingAnswer,
}

pub(super) fn shut_down() -> ToolError {
    not_admitted("The call was not run: the runtime has shut down.")
}

fn not_admitted(why: &str) -> ToolError {
    ToolError::new(ErrorKind::Cancelled, why).fatal().with_started(false)
}

impl Execution {
    /// Lists the call and publishes `tool.requested` under the locks of its lane and its session. So
    /// when either ends, it finds every call that has begun and not yet published its ending.
    #[inline]
    pub(super) fn start(
        lane: MutexGuard<'_, Entries<ToolCall, Option<Arc<Snapshot>>>>,
        snapshot: Arc<Snapshot>,
        call: ToolCall,
    ) -> Self {
        let (mut wakers, link) = (Wakers::default(), call.session().cloned());
        let mut lane = lane;
        let mut session = link.as_ref().map(|link| link.calls.lock());
        // A call that one runtime hands on to another was let into its session when it began.
        let is_under_way = || call.is_follow_up() || call.is_running();
        let refusal = if !lane.phase().admits(|| call.is_follow_up()) {
            Some(shut_down())
        } else if session.as_ref().is_some_and(|it| !it.phase().admits(is_under_way)) {
            Some(not_admitted("The call was not run: its session has ended."))
        } else {
            None
        };
        let origin = match lane.phase() {
            // The channel may close at any moment, so half of the events could be lost.
            Phase::Closed => Origin::Layer,
            _ => Origin::Runtime(snapshot.hosted.clone()),
        };
        if let Some(error) = refusal {
            let call = call.enter(origin, Keys::default(), &mut wakers);
            let result = call.end(Err(error), &mut wakers);
            return Self { call, state: State::Ended(Some(result)) };
        }
        let keys = Keys {
            runtime: Some(lane.next_key()),
            session: session.as_ref().map(|it| it.next_key()),
        };
        let call = call.enter(origin, keys, &mut wakers);
        lane.enter(call.clone(), &mut wakers);
        if let Some(session) = &mut session {
            session.enter(call.clone(), &mut wakers);
        }
        drop((session, lane));

        let state = match check_entry(&call).and_then(|()| enter_layers(&snapshot, call.clone())) {
            Ok(work) => {
                let (progress, watch) = (Progress::NotPolled, Watch::default());
                State::Running(Running { work, progress, watch, snapshot })
            }
            Err(error) => State::Ended(Some(call.end(Err(error), &mut wakers))),
        };
        Self { call, state }
    }

    /// Ends the call with `error`, unless it has ended.
    pub(super) fn stop(&mut self, error: ToolError) -> ToolResult {
        self.call.cancel_scope();
        self.end(Err(error))
    }

    #[inline]
    fn end(&mut self, result: ToolResult) -> ToolResult {
        match mem::replace(&mut self.state, State::Ended(None)) {
            // The snapshot is kept until the last event is out, since it keeps the channel open.
            State::Running(Running { work, snapshot: _snapshot, .. }) => {
                // The work goes first, so that what it says on being dropped comes before the last event.
                let _ = unwind::catch(|| drop(work));
                self.call.end(result, &mut Wakers::default())
            }
            State::Ended(earlier) => earlier.unwrap_or(result),
        }
    }
}

#[inline]
fn check_entry(call: &ToolCall) -> Result<(), ToolError> {
    if call.nesting() > ToolCall::MAX_NESTING {
        Err(ToolError::too_deep("tools called tools", ToolCall::MAX_NESTING))
    } else if call.event_depth() >= Events::MAX_DEPTH {
        // One short of the limit, so that the refusal is still published and ends the chain.
        Err(ToolError::too_deep("events caused calls", Events::MAX_DEPTH - 1))
    } else {
        call.check_input()
    }
}

#[inline]
fn enter_layers(
    snapshot: &Snapshot,
    call: ToolCall,
) -> Result<BoxFuture<'static, ToolResult>, ToolError> {
    let parts = &snapshot.parts;
    let stack = parts.stack.as_ref().ok_or_else(shut_down)?;
    if parts.interceptors.is_empty() {
        return Ok(unwind::catch(|| stack.direct.run(call))?);
    }
    Ok(intercept::run(&parts.interceptors, &stack.beneath_interceptors, call))
}

impl Running {
    #[inline]
    fn poll(&mut self, call: &ToolCall, cx: &mut Context<'_>) -> Poll<ToolResult> {
        if self.progress == Progress::NotPolled {
            self.progress = Progress::InLayers;
            if call.is_stopped() {
                return Poll::Ready(Err(ToolError::cancelled()));
            }
            if call.nesting() > 0 && depth::is_stack_deep() {
                let work = mem::replace(&mut self.work, Box::pin(std::future::pending()));
                self.work = depth::on_new_task(work);
            }
        }
        loop {
            let outcome = ready!(self.watch.poll(call, cx, |cx| self.work.as_mut().poll(cx)));
            match outcome {
                Outcome::Done(result) if self.needs_check(call, &result) => {
                    self.check_answer(call, result)
                }
                outcome => return Poll::Ready(outcome.into_result(ToolError::cancelled)),
            }
        }
    }

    /// Whether `result` may be a layer's own answer, such as a cache's, which no guard has seen.
    #[inline]
    fn needs_check(&self, call: &ToolCall, result: &ToolResult) -> bool {
        !call.has_tool_started()
            && self.progress == Progress::InLayers
            && result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Failed)
    }

    #[cold]
    fn check_answer(&mut self, call: &ToolCall, result: ToolResult) {
        let (checks, redactor) = (self.snapshot.check_answer(call), call.redactor());
        let checked = async move {
            // This refusal arises above the layers, so none of them will redact it.
            async { checks?.finish().await }.await.map_err(|error| error.redacted(&redactor))?;
            result
        };
        self.progress = Progress::CheckingAnswer;
        let finished = mem::replace(&mut self.work, Box::pin(checked));
        if let Err(panic) = unwind::catch(|| drop(finished)) {
            self.work = Box::pin(ready(Err(panic.into())));
        }
    }
}

impl Future for Execution {
    type Output = ToolResult;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ToolResult> {
        let this = self.get_mut();
        let result = match &mut this.state {
            State::Running(running) => ready!(this.call.nested(|| running.poll(&this.call, cx))),
            State::Ended(result) => result.take().expect("polled after completion"),
        };
        Poll::Ready(this.end(result))
    }
}

impl Drop for Execution {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.state, State::Running(_)) {
            let _ = self.stop(ToolError::dropped());
        }
    }
}

opaque_debug!(Execution);
