//! What a tool reports while it runs.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::{ErrorKind, ToolCall, ToolError};
use crate::event::payload::ToolProgress;
use crate::redact::{Excerpt, Pieces, STRING_BYTES};

/// How much of the output so far the model gets.
const EXCERPT_BYTES: usize = 8 << 10;
/// How many events of output a call may publish at once: half of a listener's queue.
const BURST: u32 = 4096;
/// The time in which it earns one more. A flood would crowd out other events and fill journals.
const INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn empty_report(call: &ToolCall) -> ToolProgress {
    let (done, total, message, output, skipped_bytes) = Default::default();
    ToolProgress { tool: call.name().to_owned(), done, total, message, output, skipped_bytes }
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
    /// Adds `text`, and forgets what an earlier attempt reported.
    pub(super) fn push(&mut self, call: &ToolCall, attempt: u32, text: &str) {
        if self.attempt != attempt {
            self.flush(call);
            *self = Self { attempt, ..Self::default() };
        }
        if call.has_progress_listener() {
            self.earn_events();
            let room = self.events_left as usize * STRING_BYTES;
            let (shown, skipped) = text.split_at(text.floor_char_boundary(room));
            if !shown.is_empty() {
                let pieces =
                    self.pieces.get_or_insert_with(|| Pieces::after(&self.excerpt.recent()));
                let redacted = pieces.push(&call.redactor().for_records(), shown.as_bytes());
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

    /// Gives `error` an excerpt of what `attempt` has reported, once for each kind of error.
    pub(super) fn attach_to(&mut self, call: &ToolCall, attempt: u32, error: &mut ToolError) {
        if self.attempt == attempt && self.shown_in.replace(error.kind()) != Some(error.kind()) {
            let redactor = call.redactor();
            let text = self.excerpt.to_text(&redactor);
            let note = format!("The output so far:\n{}", redactor.redact(text.trim_end()));
            error.output_mut().context_mut().push(note);
        }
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
            ..empty_report(call)
        });
    }

    /// Publishes what was held back.
    pub(super) fn flush(&mut self, call: &ToolCall) {
        if let Some(mut pieces) = self.pieces.take() {
            let rest = pieces.finish(&call.redactor().for_records());
            self.publish(call, &String::from_utf8_lossy(&rest));
        }
        if self.skipped_bytes > 0 {
            self.announce(call, "");
        }
    }
}
