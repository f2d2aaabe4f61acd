//! Replacing parts of a text, and keeping every other byte.

use std::ops::Range;

/// A copy of a text that is made only once a part of it is replaced.
#[derive(Debug)]
pub struct Splice<'a> {
    text: &'a str,
    copy: Option<String>,
    /// How much of `text` is in `copy`, or was replaced.
    done: usize,
}

impl<'a> Splice<'a> {
    /// Starts with nothing replaced.
    pub fn new(text: &'a str) -> Self {
        Self { text, copy: None, done: 0 }
    }

    /// `part` is a slice of the text, which lies after those that were replaced earlier.
    pub fn replace(&mut self, part: &str, replacement: &str) {
        let part = range_in(self.text, part);
        let copy = self.copy.get_or_insert_with(|| {
            // One spare byte, for the line break that a message gets.
            String::with_capacity(self.text.len() - part.len() + replacement.len() + 1)
        });
        copy.extend([&self.text[self.done..part.start], replacement]);
        self.done = part.end;
    }

    /// The new text, if anything was replaced.
    pub fn finish(self) -> Option<String> {
        Some(self.copy? + &self.text[self.done..])
    }
}

/// Where `part`, which is a slice of `text`, stands in it.
pub fn range_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
