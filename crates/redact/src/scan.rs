//! Replacing what the patterns find.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memchr_iter;
use regex::Regex;

use super::builtin::{self, Span, color};
use super::{Audience, MARKER, personal};

/// What a redactor knows at one moment.
pub(super) struct Scanner<'a> {
    pub(super) patterns: &'a [Regex],
    pub(super) exact: Option<Arc<Exact>>,
    pub(super) audience: Audience,
    pub(super) personal_data: bool,
}

/// The search for the values that are known to be secrets.
pub(super) struct Exact {
    finder: AhoCorasick,
    /// For each text of `finder`, the length of the label that stays.
    labels: Vec<usize>,
}

impl Exact {
    pub(super) fn new(spellings: &HashMap<String, usize>) -> Self {
        let (texts, labels): (Vec<_>, Vec<usize>) = spellings.iter().unzip();
        // The default, a full table, takes quadratic time to build for a value that repeats itself.
        let finder = AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(texts);
        Self { finder: finder.expect("secrets total less than 2 GiB"), labels }
    }

    fn find(&self, text: &str) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for found in self.finder.find_overlapping_iter(text) {
            let label = self.labels[found.pattern().as_usize()];
            let secret = found.start() + label..found.end();
            match spans.last_mut() {
                // A value that needs a label is a common one, and a longer word is another value.
                _ if label > 0 && text[secret.end..].starts_with(is_word_char) => {}
                Some(last) if secret.start < last.end => {
                    *last = last.start.min(secret.start)..secret.end
                }
                _ => spans.push(secret),
            }
        }
        spans
    }
}

impl Audience {
    /// Adds what the built-in patterns keep from this audience.
    pub(super) fn find_built_in(self, text: &str, spans: &mut Vec<Span>) {
        builtin::find(text, spans);
        if self == Self::Records {
            builtin::find_for_records(text, spans);
        }
    }
}

impl Scanner<'_> {
    pub(super) fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.redact_field("", text)
    }

    /// Redacts a string that stands under `name` in an object.
    ///
    /// Removing one secret can uncover another, say by giving it a word boundary, so this goes on
    /// until nothing is found. A text that never settles is withheld, which keeps the time linear.
    pub(super) fn redact_field<'t>(&self, name: &str, text: &'t str) -> Cow<'t, str> {
        const ROUNDS: usize = 8;
        let mut text = Cow::Borrowed(text);
        for _ in 0..ROUNDS {
            match self.replace(name, &text) {
                Some(cleaner) => text = Cow::Owned(cleaner),
                None => return text,
            }
        }
        Cow::Owned(MARKER.to_owned())
    }

    /// Whether a text under `name` is redacted as one that stands alone.
    pub(super) fn ignores(&self, name: &str) -> bool {
        !self.finds_personal_data() && builtin::is_plain_field(name)
    }

    /// Whether anything could be found in a number. No built-in secret is one, but a card is, and so
    /// is a PIN that the host registered.
    pub(super) fn reads_numbers(&self) -> bool {
        self.is_extended() || self.finds_personal_data()
    }

    /// Redacts a number that stands under `name`. Only a telephone number is known by its name.
    pub(super) fn redact_number<'t>(&self, name: &str, number: &'t str) -> Cow<'t, str> {
        let is_phone = self.finds_personal_data() && personal::is_phone_label(name);
        self.redact_field(if is_phone { name } else { "" }, number)
    }

    pub(super) fn finds_personal_data(&self) -> bool {
        self.personal_data && self.audience == Audience::Records
    }

    /// Whether the host added anything to the built-in patterns.
    fn is_extended(&self) -> bool {
        !self.patterns.is_empty() || self.exact.is_some()
    }

    /// One round. `None` if it changes nothing.
    fn replace(&self, name: &str, text: &str) -> Option<String> {
        let mut spans = self.find(name, text);
        if spans.is_empty() {
            return None;
        }
        // With the markers among the spans, a match inside one changes nothing.
        let markers =
            memchr_iter(b'[', text.as_bytes()).filter(|at| text[*at..].starts_with(MARKER));
        spans.extend(markers.map(|start| start..start + MARKER.len()));
        // The stable sort merges runs that are in order already.
        spans.sort_by_key(|span| span.start);
        let mut cleaner = String::with_capacity(text.len() + MARKER.len());
        let mut done = 0;
        for span in spans {
            if span.start >= done {
                cleaner.push_str(&text[done..span.start]);
                cleaner.push_str(MARKER);
            }
            done = done.max(span.end);
        }
        cleaner.push_str(&text[done..]);
        (cleaner != text).then_some(cleaner)
    }

    /// Each pattern sees the same text, so that where two secrets overlap both go whole.
    pub(super) fn find(&self, name: &str, text: &str) -> Vec<Span> {
        let mut spans = Vec::new();
        self.audience.find_built_in(text, &mut spans);
        if !name.is_empty() {
            builtin::in_field(name, text, &mut spans);
        }
        if self.finds_personal_data() {
            personal::find(name, text, &mut spans);
        }
        self.find_added(text, &mut spans);
        if self.is_extended() && color::is_in(text) {
            color::find_in_lines(text, &mut spans, |line, spans| self.find_added(line, spans));
        }
        spans
    }

    /// Adds what the host's own values and patterns find.
    fn find_added(&self, text: &str, spans: &mut Vec<Span>) {
        spans.extend(self.exact.iter().flat_map(|exact| exact.find(text)));
        // Looking for groups allocates, while most patterns have none and most texts hold no match.
        for pattern in self.patterns {
            if pattern.captures_len() == 1 {
                spans.extend(
                    pattern
                        .find_iter(text)
                        .filter(|found| !found.is_empty())
                        .map(|found| found.range()),
                );
            } else if pattern.is_match(text) {
                let parts = pattern
                    .captures_iter(text)
                    .filter_map(|groups| groups.name("secret").or(groups.get(0)));
                spans.extend(parts.map(|part| part.range()).filter(|span| !span.is_empty()));
            }
        }
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}
