//! What a tool reports while it runs.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{ErrorKind, ToolCall, ToolError, ToolResult};
use crate::event::payload::{Payload, ToolProgress};
use crate::redact::{Excerpt, Pieces, STRING_BYTES};

/// How much of the output so far the model gets.
const EXCERPT_BYTES: usize = 8 << 10;
/// How many events of output a call may publish at once: half of a listener's queue.
const BURST: u32 = 4096;
/// The time in which it earns one more. A flood would crowd out other events and fill journals.
const INTERVAL: Duration = Duration::from_millis(10);

impl ToolCall {
    /// Publishes `tool.progress`: `done` steps of `total` are over. `message` may be empty.
    ///
    /// It never waits, and does nothing if nobody listens or the call has ended.
    pub fn report_progress(&self, done: f64, total: Option<f64>, message: &str) {
        if self.has_progress_listener() {
            self.announce(|| ToolProgress {
                done: Some(done),
                total,
                message: (!message.is_empty()).then(|| message.to_owned()),
                ..self.no_progress()
            });
        }
    }

    /// Reports the next piece of the tool's output. It never waits.
    ///
    /// Listeners get the output as `tool.progress` events, redacted. It goes out in whole lines,
    /// so that a secret is found although it spans two pieces. If the call times out or is
    /// cancelled, the error gives the model the first and the last 4 KiB, also redacted. The
    /// pieces are no part of any other result, so return the whole output as usual.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_tool::{Runtime, Tool, ToolCall, layer::TimeoutLayer, tool_fn};
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), tower::BoxError> {
    /// let build = tool_fn(|call: ToolCall| async move {
    ///     call.report_output("Compiling app\n");
    ///     std::future::pending().await
    /// });
    /// let builder = Runtime::builder().layer(TimeoutLayer::new(Duration::from_secs(60)));
    /// let runtime = builder.tool(Tool::new("build", build)).start().await?;
    ///
    /// let error = runtime.execute(ToolCall::from_json("build", "{}")).await.unwrap_err();
    /// assert!(error.to_string().contains("Compiling app"));
    /// # Ok(()) }
    /// ```
    pub fn report_output(&self, text: &str) {
        let record = self.record().filter(|_| !text.is_empty());
        let Some((record, attempt)) = record.zip(record.and_then(|it| it.attempts_if_open()))
        else {
            return;
        };
        let mut output = record.output.get_or_init(Box::default).lock();
        if output.attempt != attempt {
            output.flush(self);
            *output = PartialOutput { attempt, ..PartialOutput::default() };
        }
        output.push(self, text);
    }

    /// Whether anyone listens to `tool.progress` now, for a tool whose reports take work to make.
    pub fn has_progress_listener(&self) -> bool {
        self.observed_by().is_some_and(|it| it.is_heard(ToolProgress::NAME, self.session_id()))
    }

    fn no_progress(&self) -> ToolProgress {
        let (done, total, message, output, skipped_bytes) = Default::default();
        ToolProgress { tool: self.name().to_owned(), done, total, message, output, skipped_bytes }
    }

    /// Adds the output so far to a timeout as soon as it arises, so that the layers above see it.
    pub(super) fn with_output_if_timed_out(&self, error: ToolError) -> ToolError {
        if error.kind() == ErrorKind::TimedOut { self.with_output_so_far(error) } else { error }
    }

    /// Publishes the output that was held back, before the call's last event.
    pub(super) fn end_progress(&self, result: ToolResult) -> ToolResult {
        if let Some(output) = self.record().and_then(|record| record.output.get()) {
            output.lock().flush(self);
        }
        result.map_err(|error| match error.kind() {
            ErrorKind::TimedOut | ErrorKind::Cancelled => self.with_output_so_far(error),
            _ => error,
        })
    }

    fn with_output_so_far(&self, mut error: ToolError) -> ToolError {
        let reported =
            self.record().and_then(|it| Some((it.output.get()?, it.attempts_if_open()?)));
        let Some((output, attempt)) = reported else { return error };
        let mut output = output.lock();
        if output.attempt == attempt && output.shown_in.replace(error.kind()) != Some(error.kind())
        {
            let redactor = self.redactor();
            let text = output.excerpt.to_text(&redactor);
            let note = format!("The output so far:\n{}", redactor.redact(text.trim_end()));
            error.output_mut().context_mut().push(note);
        }
        error
    }
}

/// The output that the tool of one attempt has reported.
pub(super) struct PartialOutput {
    attempt: u32,
    excerpt: Excerpt,
    /// The kind of error that has the excerpt already.
    shown_in: Option<ErrorKind>,
    /// `None` while nothing is published.
    pieces: Option<Pieces>,
    /// The bytes that listeners have missed, and not yet been told of.
    skipped_bytes: u64,
    events_left: u32,
    earned_until: Option<Instant>,
}

impl Default for PartialOutput {
    fn default() -> Self {
        Self {
            attempt: 0,
            excerpt: Excerpt::new(EXCERPT_BYTES),
            shown_in: None,
            pieces: None,
            skipped_bytes: 0,
            events_left: BURST,
            earned_until: None,
        }
    }
}

impl PartialOutput {
    fn push(&mut self, call: &ToolCall, text: &str) {
        if call.has_progress_listener() {
            self.earn_events();
            let room = self.events_left as usize * STRING_BYTES;
            let (shown, skipped) = text.split_at(text.floor_char_boundary(room));
            if !shown.is_empty() {
                let pieces =
                    self.pieces.get_or_insert_with(|| Pieces::after(&self.excerpt.recent()));
                let redacted = pieces.push(&call.redactor(), shown.as_bytes());
                self.publish(call, &String::from_utf8_lossy(&redacted));
            }
            if !skipped.is_empty() {
                let held = self.pieces.take().map_or(0, |pieces| pieces.held());
                self.skipped_bytes += (held + skipped.len()) as u64;
            }
        } else {
            self.pieces = None;
        }
        self.excerpt.push(text);
    }

    fn earn_events(&mut self) {
        let now = Instant::now();
        let until = self.earned_until.get_or_insert(now);
        let earned = (now - *until).div_duration_f64(INTERVAL) as u32;
        *until += INTERVAL * earned;
        self.events_left = self.events_left.saturating_add(earned).min(BURST);
    }

    /// Publishes `text` in events that are short enough for a summary to show whole.
    fn publish(&mut self, call: &ToolCall, mut text: &str) {
        while !text.is_empty() {
            let fitting = &text[..text.floor_char_boundary(STRING_BYTES)];
            let line_end = fitting.rfind('\n').filter(|_| fitting.len() < text.len());
            let piece;
            (piece, text) = text.split_at(line_end.map_or(fitting.len(), |at| at + 1));
            self.events_left = self.events_left.saturating_sub(1);
            self.announce(call, piece);
        }
    }

    fn announce(&mut self, call: &ToolCall, output: &str) {
        let skipped_bytes = mem::take(&mut self.skipped_bytes);
        call.announce(|| ToolProgress {
            output: output.to_owned(),
            skipped_bytes,
            ..call.no_progress()
        });
    }

    fn flush(&mut self, call: &ToolCall) {
        if let Some(mut pieces) = self.pieces.take() {
            self.publish(call, &String::from_utf8_lossy(&pieces.finish(&call.redactor())));
        }
        if self.skipped_bytes > 0 {
            self.announce(call, "");
        }
    }
}
