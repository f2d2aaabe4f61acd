//! Redacting a text that arrives in pieces, so that no cut hides a secret.

use std::ops::Range;

use super::{MARKER, Redactor};

/// How much earlier text is searched with a piece, for the name or the header before a secret.
const CONTEXT: usize = 1 << 10;
/// The longest secret that is still found where text has to be cut without regard to its lines.
pub(super) const MARGIN: usize = 8 << 10;
/// How much text may wait for the end of its line or of its private key.
const MAX_HELD: usize = 2 * MARGIN;
/// How far after the last full line of a private key its next line or its footer may end.
const KEY_GAP: usize = 200;

/// Gives a text out line by line, since only the rest of a line shows whether it holds a secret.
pub(crate) struct Pieces {
    text: String,
    /// The text up to here has been given out, and is kept as context.
    given: usize,
}

impl Pieces {
    /// For the text that follows `earlier`, which is not given out.
    pub(crate) fn after(earlier: &str) -> Self {
        Self { text: earlier.to_owned(), given: earlier.len() }
    }

    /// How many bytes have not been given out yet.
    pub(crate) fn held(&self) -> usize {
        self.text.len() - self.given
    }

    /// Takes the next piece, and gives what is now safe to show.
    pub(crate) fn push(&mut self, redactor: &Redactor, piece: &str) -> String {
        let line_end = piece.rfind(['\n', '\r']).map(|at| self.text.len() + at + 1);
        self.text.push_str(piece);
        let is_full = self.held() > MAX_HELD;
        if line_end.is_none() && !is_full {
            return String::new();
        }
        let secrets = redactor.secrets_in(&self.text);
        let mut end = line_end.map_or(0, |end| self.settled_end(redactor, &secrets, end));
        if is_full {
            end = end.max(self.text.floor_char_boundary(self.text.len() - MARGIN));
        }
        if end <= self.given {
            return String::new();
        }
        let end = secrets.iter().find(|it| it.start < end && end < it.end).map_or(end, |it| it.end);
        let shown = without(&secrets, &self.text, self.given..end);
        let unneeded = self.text.floor_char_boundary(end.saturating_sub(CONTEXT));
        self.text.drain(..unneeded);
        self.given = end - unneeded;
        shown
    }

    /// Gives the rest.
    pub(crate) fn finish(self, redactor: &Redactor) -> String {
        redactor.redact_part(&self.text, self.given..self.text.len())
    }

    /// Moves `end` back to the start of a secret of several lines that may not be over yet.
    fn settled_end(&self, redactor: &Redactor, secrets: &[Range<usize>], end: usize) -> usize {
        let is_open_key = |secret: &&Range<usize>| {
            let found = &self.text[(*secret).clone()];
            found.starts_with("-----BEGIN ")
                && !found.ends_with("-----")
                && secret.end + KEY_GAP > end
        };
        let lines = &self.text[..end];
        let registered = redactor.secrets.read();
        let first_lines = registered
            .spellings
            .keys()
            .flat_map(|secret| secret.match_indices(['\n', '\r']).map(|(at, _)| &secret[..=at]));
        let begun = first_lines.filter(|it| lines.ends_with(it)).map(|it| end - it.len());
        begun.chain(secrets.iter().filter(is_open_key).map(|it| it.start)).fold(end, usize::min)
    }
}

impl Redactor {
    /// One part of `text`, without the secrets that are found in all of it.
    pub(super) fn redact_part(&self, text: &str, part: Range<usize>) -> String {
        without(&self.secrets_in(text), text, part)
    }

    /// In order, and with no two that overlap.
    fn secrets_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = self.scanner().find("", text);
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, last| {
            let overlaps = next.start < last.end;
            if overlaps {
                last.end = last.end.max(next.end);
            }
            overlaps
        });
        spans
    }
}

fn without(secrets: &[Range<usize>], text: &str, part: Range<usize>) -> String {
    let (mut shown, mut done) = (String::new(), part.start);
    for secret in secrets.iter().filter(|it| it.end > part.start && it.start < part.end) {
        shown.extend([&text[done..secret.start.max(done)], MARKER]);
        done = secret.end.min(part.end);
    }
    shown + &text[done..part.end]
}
