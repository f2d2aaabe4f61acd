//! The events of runtimes, plugins, sessions, hooks and the channel itself.

use serde::{Deserialize, Serialize};

use crate::event::id::{RuntimeId, SessionId, TurnId};

payloads! {
    /// the runtime is about to set up its plugins.
    RuntimeStarting = "runtime.starting" {
        /// The runtime.
        runtime_id: RuntimeId => &RuntimeId,
    }

    /// the runtime takes calls.
    RuntimeStarted = "runtime.started" {
        /// The runtime.
        runtime_id: RuntimeId => &RuntimeId,
    }

    /// the runtime takes no new calls, and is ending its work.
    RuntimeStopping = "runtime.stopping" {
        /// The runtime.
        runtime_id: RuntimeId => &RuntimeId,
    }

    /// the runtime's last event.
    RuntimeStopped = "runtime.stopped" {
        /// The runtime.
        runtime_id: RuntimeId => &RuntimeId,
    }

    /// a plugin is set up.
    PluginSetup = "plugin.setup" {
        /// The plugin.
        name: String => &str,
    }

    /// a plugin is removed, with all that it registered.
    PluginDispose = "plugin.dispose" {
        /// The plugin.
        name: String => &str,
    }

    /// a plugin's setup or disposal failed.
    PluginFailed = "plugin.failed" {
        /// The plugin.
        name: String => &str,
        /// What went wrong.
        error: String => &str,
    }

    /// a session began.
    SessionCreated = "session.created" {}

    /// a session began as a fork of another.
    SessionForked = "session.forked" {
        /// The session that it came from.
        parent: SessionId => &SessionId,
        /// How many turns the parent had begun.
        turns: u64 => u64,
    }

    /// a session ended, and its shutdown hooks have run.
    SessionClosed = "session.closed" {
        /// Why.
        reason: CloseReason => CloseReason,
    }

    /// a turn began.
    TurnStart = "session.turn.start" {
        /// The turn.
        turn_id: TurnId => &TurnId,
    }

    /// a turn ended.
    TurnEnd = "session.turn.end" {
        /// The turn.
        turn_id: TurnId => &TurnId,
    }

    /// a hook, an interceptor or a policy failed, panicked or overran its time.
    HookFailed = "hook.failed" {
        /// Which one.
        name: String => &str,
        /// What went wrong.
        error: String => &str,
        /// Whether the work went on without it.
        [default] advisory: bool => bool,
    }

    /// an observer failed, or an event could not be published.
    ObserverFailed = "observer.failed" {
        /// The observer, its pattern, or the event's name.
        name: String => &str,
        /// What went wrong.
        error: String => &str,
    }

    /// this subscriber missed events here.
    EventsDropped = "events.dropped" {
        /// How many.
        count: u64 => u64,
        /// Why the first of them was lost.
        cause: DropCause => DropCause,
    }
}

constructors! {
    HookFailed(name: impl Into<String>, error: impl Into<String>, advisory: bool);
    ObserverFailed(name: impl Into<String>, error: impl Into<String>);
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CloseReason {
    /// Its work is done.
    Finished,
    /// The host gave up after an error.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// Its last handle was dropped.
    Dropped,
    /// The runtime shut down.
    RuntimeStopping,
}

/// Why events were lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DropCause {
    /// The queue held as many events as it may.
    TooManyEvents,
    /// The queue held as many bytes as it may.
    TooManyBytes,
    /// The observer could not store them, as on a full disk.
    WriteFailed,
}
