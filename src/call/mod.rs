//! A call, its state and its result.

mod approval;
mod cancel;
mod context;
pub(crate) mod error;
pub(crate) mod invocation;
mod key;
mod link;
pub(crate) mod order;
pub(crate) mod output;
mod pause;
mod principal;
mod progress;
mod request;
mod retry;
mod session;
pub(crate) mod spec;
mod state;
pub(crate) mod subfolder;
mod ticket;
pub mod trail;

use std::fmt;
use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use self::approval::{Approval, Authority, Concern, Ground};
pub(crate) use self::cancel::{CancelScope, CancelWatch, ScopeOutcome};
pub use self::error::{ErrorKind, IntoToolError, ToolError, ToolResult, output_of, output_of_mut};
use self::invocation::Invocation;
pub(crate) use self::key::StartGate;
pub(crate) use self::link::{EntryPoint, InFlightKeys, RuntimeLink, ToolRunner};
pub(crate) use self::order::StartSignal;
pub use self::output::ToolOutput;
pub(crate) use self::pause::Pause;
pub use self::principal::Principal;
use self::request::{CallRequest, Options};
pub(crate) use self::retry::Attempt;
#[cfg(feature = "flow")]
pub(crate) use self::session::state_failure;
pub(crate) use self::session::{Memory, Owner, SessionLink};
pub use self::session::{SessionState, StateKey, StateStore};
pub use self::spec::ToolSpec;
use self::state::ScopeId;
pub(crate) use self::state::{
    CallState, EnteredCall, ExternalStep, HandedOff, Judge, OpenQuestion, PendingChecks, Recheck,
    RunningTool, replace_principal,
};
#[cfg(feature = "store")]
pub(crate) use self::ticket::HeldKey;
pub use self::ticket::Ticket;
pub(crate) use self::ticket::{DeferredQuestion, OpenCharge};
use self::trail::Changed;
use crate::event::Origin;
use crate::event::id::{Attributes, CallId, Ids, RunId, SessionId, StepId, TurnId};
use crate::util::unique;

/// A model's request to run a tool.
///
/// A host makes one with [`new`](Self::new) or [`from_json`](Self::from_json). A policy, a layer or a
/// tool reads its [`name`](Self::name), its [`input`](Self::input) and its [`principal`](Self::principal).
///
/// Cheap to clone. Its tool and input change only through [`rewrite`](Self::rewrite) and
/// [`redirect`](Self::redirect), which leave a trail. `Debug` shows ids and sizes only.
///
/// Making a call never fails. If the input is no JSON object, nests deeper than 64 levels or is
/// larger than 32 MiB, the call ends as [`InvalidInput`](crate::ErrorKind::InvalidInput) before any
/// layer of a runtime sees it. The size is that of its strings and keys, plus 8 bytes for each value.
/// An input that comes as text may also hold no more than 250,000 values, and is not built if it does.
#[derive(Clone)]
pub struct ToolCall {
    request: triomphe::Arc<CallRequest>,
    /// The cancel scope that this clone is in.
    scope: ScopeId,
}

impl ToolCall {
    /// How many tools in a row may call another.
    pub(crate) const MAX_NESTING: u8 = 16;

    /// A call of the tool `name`.
    ///
    /// `null` and a blank string mean `{}`, and a string that holds an object is decoded once.
    pub fn new(name: impl Into<String>, input: Value) -> Self {
        Self::of(Invocation::from_model(name.into(), input))
    }

    /// A call whose arguments are JSON text, as most models send them.
    pub fn from_json(name: impl Into<String>, arguments: &str) -> Self {
        Self::of(Invocation::from_json(name.into(), arguments))
    }

    /// A call that must not run, such as one that the model did not finish. It has its events, and
    /// ends as [`InvalidInput`](crate::ErrorKind::InvalidInput) with `why` as the text for the model.
    #[cfg(feature = "wire")]
    pub(crate) fn invalid(name: impl Into<String>, input: Value, why: impl Into<String>) -> Self {
        Self::of(Invocation::from_model(name.into(), input).with_fault(why.into()))
    }

    /// Sets the id that the model gave the call, under which it expects the result.
    #[must_use]
    pub fn with_model_call_id(self, id: impl Into<String>) -> Self {
        self.with(|options| {
            options.ids.model_call_id = Some(id.into().into());
            options.is_request_id = false;
        })
    }

    /// Sets the session id. A [`Session`](crate::Session) does this, and tells the layers when it
    /// closes. What they keep in memory for a bare id lives as long as they do.
    #[must_use]
    pub fn with_session_id(self, id: impl Into<SessionId>) -> Self {
        self.with(|options| options.ids.session_id = Some(id.into()))
    }

    /// Sets the run id.
    #[must_use]
    pub fn with_run_id(self, id: impl Into<RunId>) -> Self {
        self.with(|options| options.ids.run_id = Some(id.into()))
    }

    /// Sets the turn id.
    #[must_use]
    pub fn with_turn_id(self, id: impl Into<TurnId>) -> Self {
        self.with(|options| options.ids.turn_id = Some(id.into()))
    }

    /// Sets the step id.
    #[must_use]
    pub fn with_step_id(self, id: impl Into<StepId>) -> Self {
        self.with(|options| options.ids.step_id = Some(id.into()))
    }

    /// Says on whose behalf the call is made. Only the host can: this does nothing once the call
    /// has entered a runtime or an [`ObserveLayer`](crate::layer::ObserveLayer), or has been judged.
    #[must_use]
    pub fn with_principal(mut self, principal: Principal) -> Self {
        if self.state().is_none_or(CallState::may_set_principal) {
            self.request_mut().principal = Some(principal);
        }
        self
    }

    /// Names the MCP server that the call goes to, for a tool that does not declare one.
    #[must_use]
    pub fn with_server(self, server: impl Into<String>) -> Self {
        self.with(|options| options.server = Some(server.into().into()))
    }

    /// On whose behalf the call is made.
    pub fn principal(&self) -> Option<&Principal> {
        self.request.principal.as_ref()
    }

    /// The MCP server that the call goes to.
    pub fn server(&self) -> Option<&str> {
        self.spec()
            .and_then(ToolSpec::server)
            .or_else(|| self.request.options.as_ref()?.server.as_deref())
    }

    /// Adds a token that cancels the call. Those added earlier still do.
    #[must_use]
    pub fn with_cancellation(self, token: CancellationToken) -> Self {
        self.with(|options| options.tokens.push(token))
    }

    /// Supplies the tool's spec in a stack without a runtime, such as a policy's test. A runtime
    /// ignores it and attaches its own.
    #[must_use]
    pub fn with_spec(self, spec: ToolSpec) -> Self {
        self.with(|options| options.spec = Some(spec))
    }

    /// Attaches a value for layers and tools further in, in place of any other of its type.
    #[must_use]
    pub fn with_extension<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.with(|options| {
            options.extensions.retain(|other| !other.is::<T>());
            options.extensions.push(Arc::new(value));
        })
    }

    /// A copy of a call that was sent as JSON.
    pub(crate) fn with_ids(name: String, input: Value, ids: Ids) -> Self {
        let mut sent = Invocation::from_model(name, input);
        if let (Some(sent), Some(id)) = (Arc::get_mut(&mut sent), ids.call_id()) {
            sent.call_id = id;
        }
        Self::of(sent).with(|options| options.ids = ids)
    }

    /// The tool's name.
    #[inline]
    pub fn name(&self) -> &str {
        &self.current().tool
    }

    /// The input.
    #[inline]
    pub fn input(&self) -> &Value {
        &self.current().input
    }

    /// The name that the model asked for, before any redirect.
    pub fn original_name(&self) -> &str {
        &self.request.sent.tool
    }

    /// The input as the model sent it, before any rewrite.
    pub fn original_input(&self) -> &Value {
        &self.request.sent.input
    }

    /// Our own id for the call. If clones are executed, each run after the first gets a new one.
    #[inline]
    pub fn id(&self) -> CallId {
        self.state().and_then(CallState::id).unwrap_or(self.request.sent.call_id)
    }

    /// The id that the model gave the call. Models repeat and omit them.
    pub fn model_call_id(&self) -> Option<&str> {
        self.request.options.as_ref()?.ids.model_call_id()
    }

    /// The call whose tool made this one.
    pub fn parent_id(&self) -> Option<CallId> {
        self.request.options.as_ref()?.ids.parent_id()
    }

    /// The session.
    pub fn session_id(&self) -> Option<&SessionId> {
        self.request.options.as_ref()?.ids.session_id()
    }

    /// The run.
    pub(crate) fn run_id(&self) -> Option<&RunId> {
        self.request.options.as_ref()?.ids.run_id()
    }

    /// The turn.
    pub(crate) fn turn_id(&self) -> Option<&TurnId> {
        self.request.options.as_ref()?.ids.turn_id()
    }

    /// All of the call's ids, as its events carry them.
    pub fn ids(&self) -> Ids {
        Ids {
            call_id: Some(self.id()),
            principal_id: self.principal().map(Principal::shared_id),
            attributes: self.recorded_attributes(),
            ..self.request.options.as_ref().map(|options| options.ids.clone()).unwrap_or_default()
        }
    }

    fn recorded_attributes(&self) -> Attributes {
        let Some(principal) = self.principal() else { return Attributes::default() };
        match (self.observed_by(), &self.request.options) {
            (Some(events), _) => events.recorded(principal.attributes()),
            // A copy of a call has no channel, and goes by what its original recorded.
            (None, Some(options)) => {
                let was_recorded = |name: &str| options.ids.attribute(name).is_some();
                principal.attributes().filter(|(name, _)| was_recorded(name)).collect()
            }
            (None, None) => Attributes::default(),
        }
    }

    /// What the tool declares, if there is a tool of this name. It follows a redirect.
    pub fn spec(&self) -> Option<&ToolSpec> {
        match self.runtime() {
            Some(runtime) => runtime.spec(self.name()),
            None => self
                .request
                .options
                .as_ref()?
                .spec
                .as_ref()
                .filter(|spec| spec.name() == self.name()),
        }
    }

    /// The attached value of type `T`.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.request.options.as_ref()?.extensions.iter().find_map(|value| value.downcast_ref())
    }

    /// Changes the input. The original stays in the trail, beside `reason`.
    ///
    /// Every permission layer that the call has passed judges it again before the tool runs.
    pub fn rewrite(&mut self, reason: impl Into<String>, change: impl FnOnce(&mut Value)) {
        let mut input = self.input().clone();
        change(&mut input);
        self.replace_input(reason, input);
    }

    /// Sends the call to another tool, which it reaches through the same checks.
    pub fn redirect(&mut self, reason: impl Into<String>, tool: impl Into<String>) {
        let tool = tool.into();
        if tool != self.name() {
            let mut next = Invocation::new(tool, self.input().clone(), unique());
            if let Some(fault) = self.current().fault.as_deref() {
                next = next.with_fault(fault.into());
            }
            self.revise(Changed::Tool, reason.into(), next);
        }
    }

    /// A copy that names `tool`, for a policy to judge. Unlike a redirect, it leaves no trail.
    pub(crate) fn as_call_of(&self, tool: &str) -> Self {
        if tool == self.name() {
            return self.clone();
        }
        let renamed = Invocation::new(tool.into(), self.input().clone(), unique());
        self.clone().with(|options| options.revised = Some(renamed))
    }

    /// Replaces the whole input. It has the effect of [`rewrite`](Self::rewrite), and does not copy
    /// the old input first.
    pub(crate) fn replace_input(&mut self, reason: impl Into<String>, input: Value) {
        if input != *self.input() {
            let next = Invocation::new(self.name().to_owned(), input, unique());
            self.revise(Changed::Input, reason.into(), next);
        }
    }

    /// Makes `next` the call's tool and input, and puts `reason` into the trail.
    fn revise(&mut self, changed: Changed, reason: String, next: Arc<Invocation>) {
        self.options_mut().revised = Some(next);
        self.open_state().note_revision(changed, reason);
    }

    /// Refuses an input that is not JSON, is no object or is past a limit.
    #[inline]
    pub fn check_input(&self) -> Result<(), ToolError> {
        match self.current().fault.as_deref() {
            Some(fault) => Err(self.complete_error(ToolError::new(ErrorKind::InvalidInput, fault))),
            None => Ok(()),
        }
    }

    /// The tool and the input as they now are.
    #[inline]
    pub(crate) fn current(&self) -> &Arc<Invocation> {
        self.request.revised().unwrap_or(&self.request.sent)
    }

    /// Whether it is part of work that began earlier, and so may run while that work is ending.
    pub(crate) fn is_follow_up(&self) -> bool {
        self.request.options.as_ref().is_some_and(|options| options.is_follow_up)
    }

    #[inline]
    fn of(sent: Arc<Invocation>) -> Self {
        Self { request: CallRequest::new(sent).into(), scope: ScopeId::WHOLE_CALL }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(self.options_mut());
        self
    }

    fn options_mut(&mut self) -> &mut Options {
        self.request_mut().options.get_or_insert_default()
    }

    #[inline]
    fn request_mut(&mut self) -> &mut CallRequest {
        let request = triomphe::Arc::make_mut(&mut self.request);
        request.event_ids.take();
        request
    }
}

impl fmt::Debug for ToolCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolCall")
            .field("name", &self.name())
            .field("id", &self.id())
            .field("model_call_id", &self.model_call_id())
            .field("session_id", &self.session_id())
            .field("principal", &self.principal())
            .field("input_bytes", &self.current().size.content)
            .finish_non_exhaustive()
    }
}

impl Origin for ToolCall {
    fn session(&self) -> Option<&SessionId> {
        self.session_id()
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.principal()?.attribute(name)
    }
}
