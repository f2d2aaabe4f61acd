//! Marking a session's runs, turns and steps.

use std::fmt;
use std::sync::Arc;

use super::Session;
use super::session::State;
use crate::event::Events;
use crate::event::id::{Ids, RunId, StepId, TurnId};
use crate::event::payload::{StepEnd, StepStart, TurnEnd, TurnStart};

/// Where a session stands.
pub(super) struct Position {
    events: Events,
    ids: Ids,
    turns: u64,
    steps: u64,
    over: bool,
}

impl Position {
    pub(super) fn new(events: Events, ids: Ids, turns: u64) -> Self {
        Self { events, ids, turns, steps: 0, over: false }
    }

    pub(super) fn ids(&self) -> &Ids {
        &self.ids
    }

    pub(super) fn events(&self) -> Events {
        self.events.with(self.ids.clone(), 0)
    }

    pub(super) fn turns(&self) -> u64 {
        self.turns
    }

    fn end_step(&mut self) {
        if let Some(step_id) = self.ids.step_id.clone() {
            self.events().publish(StepEnd { step_id });
            self.ids.step_id = None;
        }
    }

    fn end_turn(&mut self) {
        self.end_step();
        if let Some(turn_id) = self.ids.turn_id.clone() {
            self.events().announce(|| TurnEnd { turn_id });
            self.ids.turn_id = None;
        }
    }

    pub(super) fn end_all(&mut self) {
        self.end_turn();
        self.over = true;
    }
}

impl Session {
    /// Stamps `id` on the session's calls and events from now on.
    pub fn set_run_id(&self, id: impl Into<RunId>) {
        self.state.position.lock().ids.run_id = Some(id.into());
    }

    /// Begins a turn, and publishes `session.turn.start`. Turns are numbered from 1.
    ///
    /// It ends when the guard is dropped, the next turn begins or the session closes.
    pub fn turn(&self) -> Turn {
        let mut position = self.state.position.lock();
        position.end_turn();
        position.turns += 1;
        let id = TurnId::from(position.turns.to_string());
        if !position.over {
            position.ids.turn_id = Some(id.clone());
            position.events().announce(|| TurnStart { turn_id: id.clone() });
        }
        Turn { session: self.state.clone(), id }
    }

    /// Begins a step, and publishes `agent.step.start`. Steps are numbered from 1 in each session.
    ///
    /// It ends when the guard is dropped, the next step begins or its turn ends.
    pub fn step(&self) -> Step {
        let mut position = self.state.position.lock();
        position.end_step();
        position.steps += 1;
        let id = StepId::from(position.steps.to_string());
        if !position.over {
            position.ids.step_id = Some(id.clone());
            position.events().publish(StepStart { step_id: id.clone() });
        }
        Step { session: self.state.clone(), id }
    }
}

macro_rules! guard {
    ($(#[$doc:meta])* $name:ident, $id:ty, $field:ident, $end:ident) => {
        $(#[$doc])*
        #[must_use = "dropping this ends it"]
        pub struct $name {
            session: Arc<State>,
            id: $id,
        }

        impl $name {
            /// Its id.
            pub fn id(&self) -> &$id {
                &self.id
            }

            /// Ends it, as dropping does.
            pub fn end(self) {}
        }

        impl Drop for $name {
            fn drop(&mut self) {
                let mut position = self.session.position.lock();
                if position.ids.$field.as_ref() == Some(&self.id) {
                    position.$end();
                }
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.id).finish()
            }
        }
    };
}

guard! {
    /// A user's message and all the work that answers it, from [`Session::turn`].
    Turn, TurnId, turn_id, end_turn
}

guard! {
    /// A request to the model and the calls that it asks for, from [`Session::step`].
    Step, StepId, step_id, end_step
}
