//! Matching a sequence of words, in which a pattern's `*` stands for any number of them.

use smallvec::{SmallVec, smallvec};

use super::ANY_WORDS;

/// How far into a pattern the words so far may have led. Following all at once needs no backtracking.
#[derive(Clone)]
pub(super) struct Progress<'a> {
    pattern: &'a [&'a str],
    /// `reached[n]` holds if the words so far can match the first `n` words of `pattern`.
    reached: SmallVec<[bool; 16]>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(pattern: &'a [&'a str]) -> Self {
        let mut progress = Self { pattern, reached: smallvec![false; pattern.len() + 1] };
        progress.reached[0] = true;
        progress.skip_while(|at| pattern[at] == ANY_WORDS);
        progress
    }

    /// Takes one word, which `matches` some of the pattern's by their indexes, and `repeats` if it may
    /// stand for several.
    pub(super) fn advance(&mut self, matches: impl Fn(usize) -> bool, repeats: bool) {
        for at in (0..self.reached.len()).rev() {
            let stays =
                self.reached[at] && self.pattern.get(at).is_some_and(|wanted| *wanted == ANY_WORDS);
            self.reached[at] = stays || (at > 0 && self.reached[at - 1] && matches(at - 1));
        }
        let pattern = self.pattern;
        self.skip_while(|at| pattern[at] == ANY_WORDS || (repeats && matches(at)));
    }

    /// Moves on past the pattern's words that need no further word of the command.
    fn skip_while(&mut self, can_skip: impl Fn(usize) -> bool) {
        for at in 0..self.pattern.len() {
            self.reached[at + 1] |= self.reached[at] && can_skip(at);
        }
    }

    /// Adds what another reading of the same words has reached.
    pub(super) fn include(&mut self, other: &Self) {
        self.reached.iter_mut().zip(&other.reached).for_each(|(own, other)| *own |= other);
    }

    pub(super) fn at_end(&self) -> bool {
        self.reached[self.pattern.len()]
    }
}
