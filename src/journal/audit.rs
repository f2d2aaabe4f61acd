use std::task::{Context, Poll};
use std::time::SystemTime;
use std::{io, mem};

use serde::Serialize;
use serde_json::Value;
use tower::{BoxError, Layer, Service};

use super::Journal;
use super::line::{AUDIT_RECORD, Place};
use crate::event::payload::HookFailed;
use crate::redact::Detail;
use crate::service::{ResponseFuture, poll_ready};
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService};

/// Lets a call go on only after a record of it has been synced to the disk.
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
/// The service passes backpressure on, and holds its permit while it writes.
#[derive(Clone, Debug)]
pub struct AuditLayer {
    journal: Journal,
    detail: Option<Detail>,
}

impl AuditLayer {
    /// Writes to the file of `journal`, which may be [attached](Journal::attach) as well.
    pub fn new(journal: Journal) -> Self {
        Self { journal, detail: None }
    }

    /// How much of the input a record shows, if not as much as events do. It is always redacted.
    #[must_use]
    pub fn detail(mut self, detail: Detail) -> Self {
        self.detail = Some(detail);
        self
    }

    fn write(&self, call: &ToolCall) -> io::Result<()> {
        #[derive(Serialize)]
        struct Record {
            tool: String,
            #[serde(skip_serializing_if = "Option::is_none")]
            server: Option<String>,
            input: Value,
            detail: Detail,
        }
        let events = call.events();
        let redactor = events.redactor();
        let detail = self.detail.unwrap_or(redactor.detail());
        let names = redactor.clone().with_detail(Detail::Summary);
        let record = Record {
            tool: names.view_text(call.name()),
            server: call.server().map(|server| names.view_text(server)),
            input: redactor.with_detail(detail).view(call.input()),
            detail,
        };
        let place = Place {
            runtime: events.runtime_id().clone(),
            seq: events.next_seq(),
            time: SystemTime::now(),
        };
        let mut lines = Vec::new();
        let line = place.line(AUDIT_RECORD, call.ids(), record);
        self.journal.push(&mut lines, AUDIT_RECORD, place.time, &line)?;
        self.journal.append(|_| Ok(lines))?.sync()
    }

    async fn record(self, call: &ToolCall) -> Result<(), ToolError> {
        let recorded = call.clone();
        let write = async {
            Ok::<_, BoxError>(tokio::task::spawn_blocking(move || self.write(&recorded)).await??)
        };
        let written = tokio::select! {
            biased;
            () = call.cancelled() => return Err(ToolError::cancelled()),
            written = write => written,
        };
        written.map_err(|error| {
            call.events().publish(HookFailed::new("audit", error.to_string(), false));
            let message = "The call was refused because its audit record could not be written.";
            ToolError::new(ErrorKind::InterceptorFailed, message).with_cause(error)
        })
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
        let fresh = self.inner.clone();
        let mut readied = mem::replace(&mut self.inner, fresh);
        let log = self.log.clone();
        ResponseFuture::deferred(async move {
            log.record(&call)
                .await
                .map_err(|error| call.complete_error(error.with_started(false)))?;
            ResponseFuture::forward(&mut readied, call).await
        })
    }
}
