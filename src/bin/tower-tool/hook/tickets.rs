//! Keeping a ticket in the store, for a hook without a journal.
//!
//! Only a parked approval then needs the ticket, to hear how its call has ended.

use tower_tool::config::Config;
use tower_tool::store::Store;
use tower_tool::{SessionState, Ticket, ToolCall, ToolError};

/// The agent may never report a call, so a session's oldest tickets make room.
const KEPT: usize = 64;

pub struct StoredTickets {
    store: Store,
    by_key: SessionState<Vec<(String, Ticket)>>,
}

impl StoredTickets {
    /// `None` unless the file parks questions.
    pub fn of(config: &Config) -> Option<Self> {
        let store = config.parking_approver().and(config.store())?.clone();
        Some(Self { store, by_key: SessionState::new("tower_tool.tickets").expendable() })
    }

    pub async fn keep(
        &self,
        call: &ToolCall,
        key: String,
        ticket: Ticket,
    ) -> Result<(), ToolError> {
        let call = call.clone().with_state_store(self.store.clone());
        let add = |tickets: &mut Vec<_>| {
            tickets.truncate(KEPT - 1);
            tickets.insert(0, (key, ticket));
        };
        self.by_key.update(&call, add).await
    }

    /// Takes the newest ticket with `key`.
    pub async fn take(&self, call: &ToolCall, key: &str) -> Result<Option<Ticket>, ToolError> {
        let call = call.clone().with_state_store(self.store.clone());
        let place = |tickets: &Vec<(String, _)>| tickets.iter().position(|(own, _)| own == key);
        // Most calls have none, and a read makes no row.
        if self.by_key.read(&call, place).await?.is_none() {
            return Ok(None);
        }
        self.by_key.update(&call, |tickets| Some(tickets.remove(place(tickets)?).1)).await
    }
}
