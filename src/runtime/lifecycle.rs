//! The hook points of a session's life.
//!
//! The points for a tool call and its result are the layers [`before`](crate::layer::before) and
//! [`after`](crate::layer::after), added with [`add_interceptor`](crate::Runtime::add_interceptor).

use super::Session;
use crate::event::id::SessionId;
use crate::event::payload::CloseReason;
use crate::hook::{Parallel, Serial};

/// Before a session or a fork begins. If a handler blocks, it never does, and has no shutdown hooks.
pub const SESSION_START: Serial<SessionStart> = Serial::new("session.start");

/// Before the host replaces old turns by a summary. The host dispatches it, on the session.
///
/// ```
/// use tower_tool::lifecycle::{BEFORE_COMPACTION, Compaction};
/// use tower_tool::{Runtime, Verdict};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let runtime = Runtime::builder().start().await?;
/// BEFORE_COMPACTION.on(&runtime, "keep the plan", |compaction| async move {
///     Ok(Verdict::modify("the plan matters", compaction.with_instruction("Keep the plan.")))
/// });
///
/// let session = runtime.session().await?;
/// let compaction = BEFORE_COMPACTION.dispatch(&session, Compaction::new(12, 80_000, true)).await?;
/// assert_eq!(compaction.instructions(), ["Keep the plan."]);
/// # Ok(()) }
/// ```
pub const BEFORE_COMPACTION: Serial<Compaction> = Serial::new("session.before-compaction");

/// Once for each session, however it ends, after its calls have ended. A handler with no time
/// limit of its own has 60 seconds.
pub const SESSION_SHUTDOWN: Parallel<SessionShutdown> = Parallel::new("session.shutdown");

/// The payload of [`SESSION_START`].
#[derive(Clone, Debug)]
pub struct SessionStart {
    pub(super) session: Session,
    pub(super) parent: Option<SessionId>,
}

impl SessionStart {
    /// The session, which can already run calls.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The session that it is a fork of.
    pub fn parent(&self) -> Option<&SessionId> {
        self.parent.as_ref()
    }
}

/// The payload of [`BEFORE_COMPACTION`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compaction {
    turns: u64,
    chars: u64,
    auto: bool,
    instructions: Vec<String>,
}

impl Compaction {
    /// A plan to summarize `turns` turns of `chars` characters, with `auto` if no user asked for it.
    pub fn new(turns: u64, chars: u64, auto: bool) -> Self {
        Self { turns, chars, auto, instructions: Vec::new() }
    }

    /// Adds an instruction for the model that writes the summary.
    #[must_use]
    pub fn with_instruction(mut self, instruction: impl Into<String>) -> Self {
        self.instructions.push(instruction.into());
        self
    }

    /// The instructions, in the order in which they were added.
    pub fn instructions(&self) -> &[String] {
        &self.instructions
    }

    /// How many turns would be summarized.
    pub fn turns(&self) -> u64 {
        self.turns
    }

    /// How many characters they have.
    pub fn chars(&self) -> u64 {
        self.chars
    }

    /// Whether the host does it unasked.
    pub fn auto(&self) -> bool {
        self.auto
    }
}

/// The payload of [`SESSION_SHUTDOWN`].
#[derive(Clone, Debug)]
pub struct SessionShutdown {
    pub(super) session: Session,
    pub(super) reason: CloseReason,
}

impl SessionShutdown {
    /// The session. Through this handle it can still run calls, under a fresh cancellation token
    /// that fires when the hooks are over.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Why it ends.
    pub fn reason(&self) -> CloseReason {
        self.reason
    }
}
