use std::future::ready;
use std::task::{Context, Poll};
use std::time::SystemTime;
use std::{io, mem};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tower::{Layer, Service};

use super::Journal;
use super::file::LineFile;
use super::line::{AUDIT_RECORD, AUDIT_REFUSAL, CallContext, OwnLine, Place};
use super::writer::Sink;
use crate::event::payload::HookFailed;
use crate::id::CallId;
use crate::redact::{Alterations, Detail, view_with_alterations};
use crate::service::{ResponseFuture, poll_ready};
#[cfg(feature = "store")]
use crate::store::journal::Row;
use crate::tool::CallRecorder;
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService};

/// Lets a call go on only after a record of it has been synced to the disk, or committed to the store.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::journal::{AuditLayer, Journal};
/// use tower_tool::{ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("audit.jsonl");
/// let service = AuditLayer::new(Journal::open(&path)?).layer(MockTool::new());
///
/// service.oneshot(ToolCall::from_json("refund", r#"{"amount": 20}"#)).await?;
/// assert!(std::fs::read_to_string(&path)?.contains(r#""input":{"amount":20}"#));
/// # Ok(()) }
/// ```
///
/// The record is an `audit.call` line in the journal. If it cannot be written, the call is refused
/// as [`InterceptorFailed`](ErrorKind::InterceptorFailed).
///
/// The record shows the call as this layer sees it, so add the layer after any that rewrite or
/// retry. A record means only that the call got this far. A guard may still refuse it.
///
/// A runtime with a [journal](crate::RuntimeBuilder::journal) writes such a line by itself, with no
/// sync. Add this layer where the record must also outlast a power cut, or in a stack without a
/// runtime.
///
/// The service passes backpressure on, and holds its permit while it writes.
#[derive(Clone, Debug)]
pub struct AuditLayer {
    journal: Journal,
    detail: Option<Detail>,
}

/// The `data` of an audit line.
#[derive(Serialize)]
struct Record {
    tool: String,
    /// The name that the model asked for, if a layer has changed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    original_tool: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    input: Value,
    altered: Alterations,
    detail: Detail,
    /// Of a refusal.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<ErrorKind>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unsynced: bool,
}

/// Tells the runtime that a layer has recorded the call. A child call inherits it, hence the id.
struct Recorded {
    journal: Journal,
    call: CallId,
}

impl AuditLayer {
    /// Writes to `journal`, which may be the runtime's own as well.
    pub fn new(journal: Journal) -> Self {
        Self::of(journal.synced(true))
    }

    /// Syncs only if the journal asks for that.
    pub(crate) fn of(journal: Journal) -> Self {
        Self { journal, detail: None }
    }

    /// How much of the input a record shows, if not as much as events do. It is always redacted.
    #[must_use]
    pub fn detail(mut self, detail: Detail) -> Self {
        self.detail = Some(detail);
        self
    }

    /// Gives `write` the call's line, with its name and its time.
    fn with_line<T>(
        &self,
        call: &ToolCall,
        refusal: Option<ErrorKind>,
        write: impl FnOnce(&str, SystemTime, &OwnLine<'_, Record>) -> T,
    ) -> T {
        let events = call.events();
        let redactor = events.redactor();
        let detail = self.detail.unwrap_or(redactor.detail());
        let names = redactor.clone().with_detail(Detail::Summary);
        let (name, syncs) = match refusal {
            None => (AUDIT_RECORD, self.journal.syncs),
            Some(_) => (AUDIT_REFUSAL, false),
        };
        let (input, altered) = view_with_alterations(&redactor.with_detail(detail), call.input());
        let record = Record {
            tool: names.view_text(call.name()),
            original_tool: (call.original_name() != call.name())
                .then(|| names.view_text(call.original_name())),
            server: call.server().map(|server| names.view_text(server)),
            input,
            altered,
            detail,
            kind: refusal,
            unsynced: !syncs,
        };
        let place = Place {
            runtime: events.runtime_id().clone(),
            seq: events.next_seq(),
            time: SystemTime::now(),
        };
        let site = self.journal.sites().of_call(call, &names.for_records());
        let line = place.line(name, call.ids(), record).with_context(context_of(call)).at(site);
        write(name, place.time, &line)
    }

    fn append(
        &self,
        file: &LineFile,
        call: &ToolCall,
        refusal: Option<ErrorKind>,
    ) -> io::Result<()> {
        let mut lines = Vec::new();
        self.with_line(call, refusal, |name, time, line| {
            self.journal.push(&mut lines, name, time, line)
        })?;
        self.journal.append(file, self.journal.syncs && refusal.is_none(), |_| Ok(lines))
    }

    #[cfg(feature = "store")]
    fn row(&self, call: &ToolCall, refusal: Option<ErrorKind>) -> io::Result<Row> {
        let age = call.state().map(|state| state.age()).unwrap_or_default();
        self.with_line(call, refusal, |name, time, line| {
            let came_in = time.checked_sub(age).unwrap_or(time);
            Ok(Row::new(self.journal.text_of(name, time, line)?, call.ids(), came_in))
        })
    }

    async fn record(self, call: ToolCall) -> Result<(), ToolError> {
        let write = async {
            match self.journal.sink() {
                // An append costs less than a trip to another thread, and keeps the calls in order.
                Sink::File(file, _) if !self.journal.syncs && !file.is_stream => {
                    self.append(file, &call, None)
                }
                Sink::File(file, _) => {
                    let (layer, file, call) = (self.clone(), file.clone(), call.clone());
                    tokio::task::spawn_blocking(move || layer.append(&file, &call, None)).await?
                }
                #[cfg(feature = "store")]
                Sink::Store(writer) => {
                    let row = self.row(&call, None)?;
                    let copy = self.journal.copy_rows(std::slice::from_ref(&row));
                    writer.commit(row, self.journal.syncs).await?;
                    copy.finish(None, false)
                }
            }
        };
        let written = tokio::select! {
            biased;
            () = call.cancelled() => Err(ToolError::cancelled()),
            written = write => written.map_err(|error| {
                call.events().publish(HookFailed::new("audit", error.to_string(), false));
                let message = "The call was refused because its audit record could not be written.";
                ToolError::new(ErrorKind::InterceptorFailed, message).with_cause(error)
            }),
        };
        written.map_err(|error| call.complete_error(error.with_started(false)))
    }
}

/// The folders from which the call's relative paths count, if it names any, so that another policy
/// can be tried on its record.
#[cfg(feature = "rules")]
fn context_of(call: &ToolCall) -> Option<CallContext> {
    let folders = call.extension::<crate::policy::rules::WorkingFolders>()?.iter();
    let redactor = call.redactor().for_records();
    Some(CallContext {
        working_folders: folders
            .map(|folder| redactor.redact(&folder.to_string_lossy()).into())
            .collect(),
        read_only: call.spec().is_some_and(crate::ToolSpec::is_read_only),
        ..CallContext::default()
    })
}

#[cfg(not(feature = "rules"))]
fn context_of(_: &ToolCall) -> Option<CallContext> {
    None
}

impl CallRecorder for AuditLayer {
    fn before_tool(&self, call: &ToolCall) -> BoxFuture<'static, Result<(), ToolError>> {
        let is_recorded = call.extension::<Recorded>().is_some_and(|recorded| {
            recorded.call == call.id() && recorded.journal.is_clone_of(&self.journal)
        });
        if is_recorded {
            Box::pin(ready(Ok(())))
        } else {
            Box::pin(self.clone().record(call.clone()))
        }
    }

    fn refused(&self, call: &ToolCall, error: &ToolError) {
        // Nothing has run, so this line is not worth a wait or an error. The events still follow.
        let refusal = Some(error.kind());
        let _ = match self.journal.sink() {
            Sink::File(file, _) if file.is_stream => Ok(()),
            Sink::File(file, _) => self.append(file, call, refusal),
            #[cfg(feature = "store")]
            Sink::Store(writer) => self.row(call, refusal).and_then(|row| {
                let copy = self.journal.copy_rows(std::slice::from_ref(&row));
                writer.offer(row).and_then(|()| copy.finish(None, false))
            }),
        };
    }
}

impl<S> Layer<S> for AuditLayer {
    type Service = Audit<S>;

    fn layer(&self, inner: S) -> Audit<S> {
        Audit { inner, log: self.clone() }
    }
}

/// The service of [`AuditLayer`].
#[derive(Clone, Debug)]
pub struct Audit<S> {
    inner: S,
    log: AuditLayer,
}

impl<S: ToolService> Service<ToolCall> for Audit<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        if call.has_run() {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        let fresh = self.inner.clone();
        let mut readied = mem::replace(&mut self.inner, fresh);
        let log = self.log.clone();
        ResponseFuture::deferred(async move {
            let recorded = Recorded { journal: log.journal.clone(), call: call.id() };
            log.record(call.clone()).await?;
            ResponseFuture::forward(&mut readied, call.with_extension(recorded)).await
        })
    }
}
