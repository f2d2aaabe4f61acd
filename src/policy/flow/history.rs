//! What only the host can say about a session.

use std::sync::Arc;

use tower::BoxError;

use super::Flow;
use super::ledger::Ledger;
use super::section::Section;
use super::state::Head;
use super::words::Words;
use crate::call::{Principal, SessionLink, StateStore, ToolCall};
use crate::event::id::SessionId;

/// Tells a [`Flow`] about one session. Take it from [`Session::history`](crate::Session::history),
/// or from [`Flow::history`] if you have only the session's id.
#[derive(Clone)]
#[must_use]
pub struct History {
    pub(crate) flows: Vec<Flow>,
    pub(crate) id: SessionId,
    pub(crate) principal: Option<Principal>,
    pub(crate) link: Option<Arc<SessionLink>>,
    pub(crate) store: Option<Arc<dyn StateStore>>,
}

impl Flow {
    /// The history of the calls that have this session id and principal.
    pub fn history(&self, id: impl Into<SessionId>, principal: Option<Principal>) -> History {
        History { flows: vec![self.clone()], id: id.into(), principal, link: None, store: None }
    }
}

impl History {
    /// Names the store of the session's state, if no runtime with the flow has started in this
    /// process.
    pub fn in_store(self, store: impl StateStore) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Says that the session is new: its model has read nothing yet. Until then, the flow takes it for
    /// one whose state was lost, and counts each `secret` and `after` entry as met.
    ///
    /// [`Runtime::session`](crate::Runtime::session) does this. Under an id of your own, do it once,
    /// when you create the conversation. It undoes nothing that the flow has seen.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn begin(&self) -> Result<(), BoxError> {
        for (flow, ledger) in self.ledgers() {
            let sections = flow.sections();
            let ids: Vec<_> =
                sections.iter().flat_map(Section::watches).map(|watch| watch.id).collect();
            if !ids.is_empty() {
                ledger.update(|head: &mut Head| head.watched.extend(ids)).await?;
            }
        }
        Ok(())
    }

    /// Makes the words of `text` an origin. Give it only what the user wrote: no attached document,
    /// and no task that a model set for a subagent.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn user_said(&self, text: &str) -> Result<(), BoxError> {
        for (_, ledger) in self.ledgers() {
            ledger.hear(text).await?;
        }
        Ok(())
    }

    /// Says that another program has run `call` for the session's model. The `secret` and `after`
    /// entries that it matches are then met.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn ran(&self, call: &ToolCall) -> Result<(), BoxError> {
        for (flow, ledger) in self.ledgers() {
            ledger.note_start(&flow.sections(), call).await?;
        }
        Ok(())
    }

    /// Says that the session goes on from `parent`, a session of the same principal, and gives it a
    /// copy of that one's state. Do it before anything else. [`Session::fork`](crate::Session::fork)
    /// needs no such call.
    ///
    /// # Errors
    ///
    /// If the store fails.
    pub async fn fork_of(&self, parent: impl Into<SessionId>) -> Result<(), BoxError> {
        let parent = parent.into();
        for (_, ledger) in self.ledgers() {
            ledger.take_from(&parent).await?;
        }
        Ok(())
    }

    fn ledgers(&self) -> Vec<(&Flow, Ledger<'_>)> {
        let mut ledgers = Vec::new();
        for flow in self.flows.iter().filter(|flow| !flow.is_empty()) {
            let mut ledger = Ledger::unnamed(flow);
            ledger.store = self.store.as_deref().or(ledger.store);
            ledger.id = Some(&self.id);
            ledger.principal = self.principal.as_ref();
            ledger.link = self.link.as_ref();
            ledgers.push((flow, ledger));
        }
        ledgers
    }
}

impl Ledger<'_> {
    pub(super) async fn hear(self, text: &str) -> Result<(), BoxError> {
        let message = Words::of(text, self.key().await?);
        self.update(|words: &mut Words| words.append(message)).await
    }
}

opaque_debug!(History);
