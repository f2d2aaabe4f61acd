//! The runtime as a call sees it. `runtime` imports `call`, so here it is a trait.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Concern, Judge, PendingChecks, StateStore, ToolCall, ToolError, ToolResult, ToolSpec};
use crate::event::Events;

/// What a call can ask of the runtime that it entered.
///
/// It holds the host's tools and layers only weakly, so one that keeps a call does not keep itself alive.
pub(crate) trait RuntimeLink: Send + Sync {
    /// The spec of a tool, as it was when the call entered.
    fn spec(&self, tool: &str) -> Option<&ToolSpec>;

    /// Checks the name, the input and the guards' denials before `asker` asks a person.
    fn check_before_asking(
        &self,
        call: &ToolCall,
        asker: &dyn Judge,
    ) -> Result<PendingChecks, ToolError>;

    /// What the guards want approved beside the question of `asker`, whose family this is.
    fn guard_concerns(
        &self,
        call: &ToolCall,
        asker: &dyn Judge,
        family: u64,
    ) -> Result<Vec<Concern>, ToolError>;

    /// The tools as they were when the call entered, unless its future has been dropped.
    fn tools(&self) -> Option<Arc<dyn ToolRunner>>;

    /// Where the state of sessions is kept, if not in memory.
    fn state_store(&self) -> Option<&Arc<dyn StateStore>>;

    /// Runs a new call through the whole stack.
    fn execute(&self, child: ToolCall) -> BoxFuture<'static, ToolResult>;

    /// Takes a call that has ended off the list of calls in flight.
    fn leave(&self, key: u32);
}

pub(crate) trait ToolRunner: Send + Sync {
    /// Checks the call and runs its tool.
    fn run(&self, call: ToolCall) -> BoxFuture<'static, ToolResult>;
}

/// The runtime or the `ObserveLayer` that a call has entered.
// Each lane of a runtime has one, and the alignment keeps their reference counts apart.
#[repr(align(128))]
pub(crate) struct EntryPoint {
    pub(crate) events: Events,
    /// `None` for an `ObserveLayer`.
    pub(crate) runtime: Option<Box<dyn RuntimeLink>>,
}

opaque_debug!(EntryPoint);

/// A call's keys among the calls in flight of its runtime and of its session.
#[derive(Clone, Copy, Default)]
pub(crate) struct InFlightKeys {
    pub(crate) runtime: Option<u32>,
    pub(crate) session: Option<u32>,
}
