use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::lifecycle::{SESSION_SHUTDOWN, SESSION_START, SessionShutdown, SessionStart};
use super::turn::Marks;
use super::{CLEANUP_TIMEOUT, Execution, Runtime};
use crate::call::error::ToolError;
use crate::call::output::ToolOutput;
use crate::call::{Phase, SessionLink, ToolCall};
use crate::event::Events;
use crate::event::payload::{CloseReason, SessionClosed, SessionCreated, SessionForked};
use crate::hook::{HookError, Hooks};
use crate::id::SessionId;
use crate::util::registration::Holder;

/// One conversation. It stamps its ids on calls and events, and bounds the life of what layers keep
/// for it, such as approvals and budgets. Cheap to clone, and a [`Service`] that is always ready.
///
/// Dropping the last handle queues its close. Awaiting [`close`](Self::close) or
/// [`Runtime::shutdown`] guarantees it.
///
/// ```
/// use tower_tool::event::payload::CloseReason;
/// use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// # let runtime = Runtime::builder().tool(Tool::new("ls", MockTool::new())).start().await?;
/// let session = runtime.session().await?;
/// let turn = session.turn();
/// session.execute(ToolCall::from_json("ls", "{}")).await?;
/// turn.end();
/// session.close(CloseReason::Finished).await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    runtime: Runtime,
    pub(super) state: Arc<State>,
    role: Role,
}

#[derive(Clone)]
enum Role {
    /// The host's handles, the last of which closes the session.
    Host { _last: Arc<CloseOnDrop> },
    /// Does not keep the session open.
    Borrowed,
    /// A shutdown hook's, which can run calls while the session is closing.
    Shutdown(CancellationToken),
}

pub(super) struct State {
    id: SessionId,
    link: Arc<SessionLink>,
    holder: Arc<Holder>,
    pub(super) marks: Mutex<Marks>,
    /// Whether the start hooks let it begin.
    begun: Mutex<bool>,
    cancelled: CancellationToken,
    closed: CancellationToken,
}

/// Why a session did not begin.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// A handler of [`SESSION_START`] blocked it or failed.
    #[error(transparent)]
    Hook(HookError),
    /// An open session has that id.
    #[error("a session with this id is open already")]
    IdInUse,
    /// The runtime has shut down, or the session ended before it began.
    #[error("the session did not begin: it or its runtime has ended")]
    Ended,
}

impl Runtime {
    /// Begins a session with a random id.
    ///
    /// # Errors
    ///
    /// If a start hook blocks it, or the runtime has shut down.
    pub async fn session(&self) -> Result<Session, SessionError> {
        self.session_with_id(SessionId::random()).await
    }

    /// Begins a session under the host's own id.
    ///
    /// # Errors
    ///
    /// As [`session`](Self::session), and if an open session has that id.
    pub async fn session_with_id(&self, id: impl Into<SessionId>) -> Result<Session, SessionError> {
        Session::begin(self, id.into(), None).await
    }
}

impl Session {
    pub(super) fn of(runtime: &Runtime, state: &Arc<State>) -> Self {
        Self { runtime: runtime.clone(), state: state.clone(), role: Role::Borrowed }
    }

    async fn begin(
        runtime: &Runtime,
        id: SessionId,
        forked: Option<SessionForked>,
    ) -> Result<Self, SessionError> {
        let holder = Holder::new(None, Some(id.clone()));
        let turns = forked.as_ref().map_or(0, SessionForked::turns);
        let state = Arc::new(State {
            marks: Mutex::new(Marks::new(
                runtime.events().held_by(holder.clone()),
                id.clone(),
                turns,
            )),
            id: id.clone(),
            link: Arc::default(),
            holder,
            begun: Mutex::new(false),
            cancelled: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        // Checked under the lock, so that a shutdown either finds the session or refuses it.
        match runtime.0.sessions.lock().entry(id) {
            _ if runtime.0.gate.phase() != Phase::Open => return Err(SessionError::Ended),
            Entry::Occupied(_) => return Err(SessionError::IdInUse),
            Entry::Vacant(place) => place.insert(state.clone()),
        };
        let borrowed = Self::of(runtime, &state);
        let session = Self {
            role: Role::Host { _last: Arc::new(CloseOnDrop(borrowed.clone())) },
            ..borrowed.clone()
        };

        let start = SessionStart {
            session: borrowed,
            parent: forked.as_ref().map(|fork| fork.parent.clone()),
        };
        if let Err(error) = SESSION_START.dispatch(&session, start).await {
            session.close(CloseReason::Cancelled).await;
            return Err(SessionError::Hook(error));
        }
        let mut begun = state.begun.lock();
        if !session.is_open() {
            return Err(SessionError::Ended);
        }
        *begun = true;
        match forked {
            Some(forked) => session.events().announce(|| forked),
            None => session.events().announce(|| SessionCreated {}),
        }
        Ok(session)
    }

    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.state.id
    }

    /// The runtime that it belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// As [`Runtime::execute`], with the ids of this session and its current run, turn and step.
    pub fn execute(&self, call: ToolCall) -> Execution {
        let ids = self.state.marks.lock().ids();
        let follow_up = matches!(self.role, Role::Shutdown(_));
        self.runtime.execute(call.join_session(
            self.state.link.clone(),
            &ids,
            self.token().clone(),
            follow_up,
        ))
    }

    /// The observer channel. It stamps the ids of this moment on what is published through it, and
    /// listening through it gives this session's events, up to `session.closed`.
    pub fn events(&self) -> Events {
        self.state.marks.lock().events()
    }

    /// Begins a new session that goes on from this one's turns. It has its own approvals, budgets
    /// and cancellation, and may outlive this one.
    ///
    /// # Errors
    ///
    /// As [`Runtime::session`].
    pub async fn fork(&self) -> Result<Session, SessionError> {
        let turns = self.state.marks.lock().turns();
        Self::begin(
            &self.runtime,
            SessionId::random(),
            Some(SessionForked { parent: self.id().clone(), turns }),
        )
        .await
    }

    /// A token for the host's own work, which fires when the session is cancelled or has closed.
    pub fn cancellation(&self) -> CancellationToken {
        self.token().child_token()
    }

    fn token(&self) -> &CancellationToken {
        match &self.role {
            Role::Shutdown(fresh) => fresh,
            _ => &self.state.cancelled,
        }
    }

    /// Cancels all calls and dispatches of the session, and queues its close.
    ///
    /// To stop one turn and go on, give its calls a token with [`ToolCall::with_cancellation`].
    pub fn cancel(&self) {
        self.queue_close(CloseReason::Cancelled);
    }

    /// Whether it still takes calls.
    pub fn is_open(&self) -> bool {
        self.state.link.phase() == Phase::Open
    }

    /// Takes no new calls, waits for those in flight up to the
    /// [drain timeout](crate::RuntimeBuilder::drain_timeout) and then cancels them, runs the
    /// shutdown hooks, and frees all that was kept for the session.
    ///
    /// [`CloseReason::Cancelled`] cancels at once. The first reason counts. The close goes on if
    /// this future is dropped, and a second call waits for the first.
    pub async fn close(&self, reason: CloseReason) {
        self.queue_close(reason);
        // A shutdown hook would wait for itself.
        if !matches!(self.role, Role::Shutdown(_)) {
            self.state.closed.cancelled().await;
        }
    }

    fn queue_close(&self, reason: CloseReason) {
        let first = self.state.link.begin_closing();
        if reason == CloseReason::Cancelled {
            self.state.cancelled.cancel();
        }
        if first {
            let (session, done) =
                (Self::of(&self.runtime, &self.state), self.state.closed.clone().drop_guard());
            self.runtime.spawn(async move {
                session.wind_down(reason).await;
                drop(done);
            });
        }
    }

    async fn wind_down(self, reason: CloseReason) {
        let state = &self.state;
        let drain = || timeout(self.runtime.0.drain_timeout, state.link.idle());
        let _ = drain().await;
        state.cancelled.cancel();
        let _ = drain().await;
        state.marks.lock().end_all();

        let begun = *state.begun.lock();
        if begun {
            let fresh = CancellationToken::new();
            let session = Self { role: Role::Shutdown(fresh.clone()), ..self.clone() };
            let hooks = Hooks::from(&session).with_default_timeout(CLEANUP_TIMEOUT);
            // Each failure has been published as `hook.failed`.
            let _ = SESSION_SHUTDOWN.dispatch(hooks, SessionShutdown { session, reason }).await;
            fresh.cancel();
        }
        state.link.finish_closing();
        if begun {
            self.events().announce(|| SessionClosed { reason });
        }
        state.holder.end();
        self.runtime.0.sessions.lock().remove(&state.id);
    }
}

struct CloseOnDrop(Session);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.queue_close(CloseReason::Dropped);
    }
}

impl Service<ToolCall> for Session {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = Execution;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Execution {
        self.execute(call)
    }
}

impl From<&Session> for Hooks {
    fn from(session: &Session) -> Self {
        session
            .runtime
            .0
            .hooks
            .with_events(session.events())
            .with_cancellation(session.token().clone())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", self.id())
            .field("phase", &self.state.link.phase())
            .finish_non_exhaustive()
    }
}
