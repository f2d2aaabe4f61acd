//! What a call asks for, as one of its clones has it.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

use super::invocation::Invocation;
use super::state::SharedState;
use super::{ExternalStep, Principal, SessionLink, StartGate, StartSignal, Ticket, ToolSpec};
use crate::event::id::Ids;

/// Copied on write, so a layer that changes its clone of a call leaves the other clones as they are.
#[derive(Clone)]
pub(super) struct CallRequest {
    /// The tool and the input as the model sent them.
    pub(super) sent: Arc<Invocation>,
    pub(super) principal: Option<Principal>,
    pub(super) options: Option<Box<Options>>,
    /// `ToolCall::ids`, cached by the call's first event and cleared by `ToolCall::request_mut`.
    pub(super) event_ids: OnceLock<Arc<Ids>>,
    /// `None` until the call enters a runtime, or a layer has something to note. Copies of the
    /// request point to the same state.
    pub(super) state: Option<triomphe::Arc<SharedState>>,
}

/// What the `with_` methods, sessions, batches and layers add to a request.
#[derive(Clone, Default)]
pub(super) struct Options {
    /// The tool and the input after the last `rewrite` or `redirect`.
    pub(super) revised: Option<Arc<Invocation>>,
    pub(super) ids: Ids,
    pub(super) tokens: SmallVec<[CancellationToken; 2]>,
    pub(super) spec: Option<ToolSpec>,
    pub(super) server: Option<Arc<str>>,
    pub(super) session: Option<Arc<SessionLink>>,
    pub(super) extensions: Vec<Arc<dyn Any + Send + Sync>>,
    /// Set for a child call and a shutdown hook's, which may run while their session or runtime ends.
    pub(super) is_follow_up: bool,
    /// Set by a batch that asks together, and cleared when the call's turn has come.
    pub(super) start_signal: Option<StartSignal>,
    /// Set by `Runtime::admit` or `complete`, and moved to the state on entry.
    pub(super) next_step: Option<Arc<ExternalStep>>,
    /// Set by `with_ticket`, and moved to the state on entry.
    pub(super) earlier_ticket: Option<Arc<Mutex<Ticket>>>,
    /// Set if the `model_call_id` of `ids` came from `with_request_id`.
    pub(super) is_request_id: bool,
    pub(super) idempotency_key: Option<Arc<str>>,
    /// Set with `idempotency_key`, and taken as the tool starts.
    pub(super) start_gate: Option<Arc<dyn StartGate>>,
}

impl CallRequest {
    #[inline]
    pub(super) fn new(sent: Arc<Invocation>) -> Self {
        let (principal, options, event_ids, state) = Default::default();
        Self { sent, principal, options, event_ids, state }
    }

    #[inline]
    pub(super) fn revised(&self) -> Option<&Arc<Invocation>> {
        self.options.as_ref()?.revised.as_ref()
    }

    #[inline]
    pub(super) fn session(&self) -> Option<&Arc<SessionLink>> {
        self.options.as_ref()?.session.as_ref()
    }

    #[inline]
    pub(super) fn start_signal(&self) -> Option<&StartSignal> {
        self.options.as_ref()?.start_signal.as_ref()
    }

    #[inline]
    pub(super) fn tokens(&self) -> &[CancellationToken] {
        self.options.as_ref().map_or(&[], |options| &options.tokens)
    }

    #[inline]
    pub(super) fn has_fired_token(&self) -> bool {
        self.tokens().iter().any(CancellationToken::is_cancelled)
    }

    /// The token that still reaches the work of a tool after its call has ended.
    pub(super) fn parent_token(&self) -> Option<&CancellationToken> {
        self.tokens().first().or_else(|| Some(&self.session()?.cancelled))
    }
}
