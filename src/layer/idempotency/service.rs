//! A call's way through the layer: to its tool under a key, or to the result that the key has.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};
use tower::Service;

use super::hold::Hold;
use super::{Ending, IdempotencyLayer, KeptResult, KeyRefusal, KeyState};
use crate::call::{CallState, HeldKey};
use crate::layer::markers::Markers;
use crate::policy::note_idempotency;
use crate::service::{ResponseFuture, output_of, poll_ready, ready_then_call};
use crate::util::{random, unwind};
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolResult, ToolService, ToolSpec};

/// The pause between two looks at a key that is in use doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// The service of [`IdempotencyLayer`].
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    inner: S,
    layer: Arc<IdempotencyLayer>,
    /// The markers in replays, unless `is_redacted_above`.
    markers: Markers,
    /// Set by a runtime in which a `RedactLayer` stands above, and so guards those markers.
    is_redacted_above: Arc<AtomicBool>,
}

impl<S> Idempotency<S> {
    pub(super) fn new(inner: S, layer: IdempotencyLayer) -> Self {
        let is_redacted_above = Arc::<AtomicBool>::default();
        note_idempotency(is_redacted_above.clone());
        let markers = Markers::new("tower_tool.idempotency");
        Self { inner, layer: Arc::new(layer), markers, is_redacted_above }
    }

    fn own_markers(&self) -> Option<&Markers> {
        (!self.is_redacted_above.load(Relaxed)).then_some(&self.markers)
    }
}

impl<S: ToolService> Service<ToolCall> for Idempotency<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        if call.has_run() {
            let running = ResponseFuture::forward(&mut self.inner, call.clone());
            let layer = self.layer.clone();
            return ResponseFuture::deferred(
                async move { layer.complete(&call, running.await).await },
            );
        }
        let checked = call.check_input().and_then(|()| {
            let store_check =
                self.own_markers().map_or(Ok(None), |markers| markers.check(&call))?;
            Ok((self.layer.key_of(&call)?, store_check))
        });
        match checked {
            Err(error) => ResponseFuture::refuse(&mut self.inner, refusal(&call, error)),
            Ok((None, None)) => ResponseFuture::forward(&mut self.inner, call),
            Ok((key, store_check)) => {
                // A fresh clone holds no permit while the store is asked.
                self.inner = self.inner.clone();
                ResponseFuture::deferred(self.clone().ask_store(call, key, store_check))
            }
        }
    }
}

impl<S: ToolService> Idempotency<S> {
    async fn ask_store(
        self,
        mut call: ToolCall,
        key: Option<String>,
        marker_check: Option<BoxFuture<'static, Result<(), ToolError>>>,
    ) -> ToolResult {
        if let Some(check) = marker_check {
            check.await.map_err(|error| refusal(&call, error))?;
        }
        let Some(key) = key else { return ready_then_call(self.inner, call).await };
        let held = HeldKey { key: key.clone(), holder: format!("{:016x}", random()) };
        let hold = Hold::new(self.layer.clone(), held, call.take_start_gate());
        let found = tokio::select! {
            biased;
            () = call.cancelled() => Err(ToolError::cancelled()),
            found = self.layer.reserve(&hold.gate.held, &call) => found,
        };
        let why = match found.map_err(|error| refusal(&call, error))? {
            KeyState::Reserved => return self.run(call, hold).await,
            KeyState::Finished(json) => {
                hold.forget();
                return replay(call, &json, self.own_markers().cloned()).await;
            }
            KeyState::InUse => KeyRefusal::InUse,
            KeyState::Unknown => KeyRefusal::OutcomeUnknown { key },
            KeyState::OtherInput => KeyRefusal::OtherInput,
        };
        hold.forget();
        Err(refusal(&call, why.into_error()))
    }

    async fn run(self, mut call: ToolCall, mut hold: Hold) -> ToolResult {
        hold.keep_alive();
        // In a plain stack, or among a tool's own layers, no toolbox may follow to pass the gate.
        let is_start_unseen = call.open_state().may_be_running();
        if is_start_unseen {
            if let Err(error) = hold.gate.start(&call).await {
                hold.end(Ending::Free).await;
                return Err(refusal(&call, error));
            }
            hold.gate.expect_start();
        }
        let keyed = call.clone().with_key(&hold.gate.held.key, hold.gate.clone());
        let result = ready_then_call(self.inner, keyed).await;

        let has_passed_gate = hold.close();
        let ending = match &result {
            Err(error) if is_start_unseen && is_refusal(&call, error) => Ending::Free,
            Err(_) if !has_passed_gate => Ending::Free,
            Err(error) if !is_start_unseen => {
                self.layer.ending(&call, &Err(call.complete_error(error.clone())))
            }
            _ => self.layer.ending(&call, &result),
        };
        hold.end(ending).await;
        result
    }
}

impl IdempotencyLayer {
    /// `None` for a call that passes without a key.
    fn key_of(&self, call: &ToolCall) -> Result<Option<String>, ToolError> {
        let name = match &self.key {
            Some(key) => match unwind::catch(|| key(call))? {
                Some(name) => Some(name),
                None => return Ok(None),
            },
            None => None,
        };
        let reads = is_read_only(call);
        // A read is given again only to the step that made it, since another wants a fresh one.
        let name = name.filter(|_| !reads);
        if name.is_none() {
            // The key of its parent covers a child.
            if call.parent_id().is_some() || (reads && call.runs_elsewhere()) {
                return Ok(None);
            }
            if call.session_id().is_none() || call.lasting_id().is_none() {
                return if reads { Ok(None) } else { Err(KeyRefusal::NoKey.into_error()) };
            }
        }
        let key = self.store.key_of(call, name.as_deref());
        // A second layer with the same key would wait for the first.
        let is_held = call.idempotency_key() == Some(key.as_str())
            || call.earlier_ticket_has(|ticket| ticket.keys.iter().any(|held| held.key == key));
        Ok((!is_held).then_some(key))
    }

    /// Takes the key, or waits for as long as allowed while another call has it.
    async fn reserve(&self, held: &HeldKey, call: &ToolCall) -> Result<KeyState, ToolError> {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let found = self.store.reserve(held, call, self.lease, self.lifetime).await?;
            let left = self.wait.saturating_sub(began.elapsed());
            if left.is_zero() || !matches!(found, KeyState::InUse) {
                return Ok(found);
            }
            sleep(left.min(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// The ending of a call that a tool, or a layer in its place, has had.
    fn ending(&self, call: &ToolCall, result: &ToolResult) -> Ending {
        let ran = call.state().map_or_else(|| call.clone(), CallState::latest);
        if let Err(error) = result {
            // A child of the tool waits for a person, so the tool is half done.
            let is_half_done = error.kind() == ErrorKind::Pending;
            if is_half_done && ran.spec().is_some_and(ToolSpec::is_idempotent) {
                return Ending::Free;
            }
            if is_half_done || !error.effect_warning().is_empty() {
                return Ending::Unknown;
            }
        }
        let stand_in = (ran.name() != call.name()).then(|| ran.name().to_owned());
        match KeptResult::whole(result, stand_in.clone(), &call.redactor(), self.max_bytes) {
            Some(json) => Ending::Finished(json),
            None if is_read_only(&ran) => Ending::Free,
            None => Ending::Finished(KeptResult::note(result, stand_in)),
        }
    }

    /// Keeps the result that another program has reported.
    async fn complete(self: Arc<Self>, call: &ToolCall, result: ToolResult) -> ToolResult {
        let result = result.map_err(|error| call.complete_error(error));
        for held in self.holds_of(call).await {
            let ending = match &result {
                Err(error) if !error.started() => Ending::Free,
                _ => self.ending(call, &result),
            };
            Hold::new(self.clone(), held, None).end(ending).await;
        }
        result
    }

    /// The keys in the call's ticket. Without a ticket, the call itself tells its key.
    async fn holds_of(&self, call: &ToolCall) -> Vec<HeldKey> {
        let admitted = call.external_step().and_then(|step| {
            step.with_ticket(|ticket| ticket.call_id.map(|_| ticket.keys.clone()))
        });
        if let Some(keys) = admitted {
            return keys;
        }
        let Ok(Some(key)) = self.key_of(call) else { return Vec::new() };
        // If the store fails here, the outcome stays unknown.
        self.store.handed_off(&key, call).await.unwrap_or_default().into_iter().collect()
    }
}

async fn replay(mut call: ToolCall, json: &str, markers: Option<Markers>) -> ToolResult {
    let mut kept: KeptResult = serde_json::from_str(json).map_err(|_| {
        // The parser's message can quote the row.
        let message = "This call has run before, and its result could not be read from the store.";
        refusal(&call, ToolError::new(ErrorKind::InterceptorFailed, message))
    })?;
    // So that the guards judge the tool whose result this is.
    if let Some(tool) = kept.stand_in.take() {
        call.redirect("the earlier call went to a stand-in", tool);
    }
    call.open_state().note_replay();
    let result = kept.into_result();
    let Some(markers) = markers else { return result };
    markers.remember_excerpt(&call, output_of(&result));
    markers.save(call, result).await
}

fn is_read_only(call: &ToolCall) -> bool {
    call.spec().is_some_and(ToolSpec::is_read_only)
}

/// Whether `error` shows that no tool has started, where the gate cannot tell.
fn is_refusal(call: &ToolCall, error: &ToolError) -> bool {
    use ErrorKind::{Declined, Denied, Overloaded, Pending};
    if call.runtime().is_none() {
        return !error.started();
    }
    // Among a tool's own layers every error says that it has started. A child's has a trail.
    matches!(error.kind(), Denied | Declined | Pending | Overloaded) && error.trail().is_none()
}

fn refusal(call: &ToolCall, error: ToolError) -> ToolError {
    call.complete_error(error.with_started(false))
}
