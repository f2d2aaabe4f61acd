//! Replacing what the patterns find.

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use regex::Regex;

use super::builtin::{FINDERS, secret_part};

pub(super) const MARKER: &str = "[REDACTED]";

/// What a redactor knows at one moment.
pub(super) struct Scanner<'a> {
    pub(super) patterns: &'a [Regex],
    pub(super) exact: Option<AhoCorasick>,
}

impl Scanner<'_> {
    /// Removing one secret can uncover another, say by giving it a word boundary, so this goes on
    /// until nothing is found. A text that never settles is withheld, which keeps the time linear.
    pub(super) fn redact<'t>(&self, text: &'t str) -> Cow<'t, str> {
        const ROUNDS: usize = 8;
        let mut text = Cow::Borrowed(text);
        for _ in 0..ROUNDS {
            match self.replace(&text) {
                Some(cleaner) => text = Cow::Owned(cleaner),
                None => return text,
            }
        }
        Cow::Owned(MARKER.to_owned())
    }

    /// Whether the host added anything to the built-in patterns.
    pub(super) fn is_extended(&self) -> bool {
        !self.patterns.is_empty() || self.exact.is_some()
    }

    /// One round. `None` if it changes nothing.
    fn replace(&self, text: &str) -> Option<String> {
        let mut spans = self.find(text);
        if spans.is_empty() {
            return None;
        }
        // With the markers among the spans, a match inside one changes nothing.
        spans.extend(text.match_indices(MARKER).map(|(start, _)| start..start + MARKER.len()));
        // The stable sort merges runs that are in order already.
        spans.sort_by_key(|span| span.start);
        let mut cleaner = String::with_capacity(text.len());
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
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        for found in self.exact.iter().flat_map(|exact| exact.find_overlapping_iter(text)) {
            match spans.last_mut() {
                Some(last) if found.start() < last.end => {
                    *last = last.start.min(found.start())..found.end()
                }
                _ => spans.push(found.range()),
            }
        }
        let built_in = FINDERS.iter().map(|(pattern, locate)| (pattern, *locate));
        for (pattern, locate) in
            built_in.chain(self.patterns.iter().map(|pattern| (pattern, secret_part as _)))
        {
            // Looking for groups allocates, and most texts hold no match at all.
            if pattern.is_match(text) {
                let located = pattern.captures_iter(text).filter_map(|found| locate(text, &found));
                spans.extend(located.filter(|span| !span.is_empty()));
            }
        }
        spans
    }
}
