//! Matching a sequence of words, in which a pattern's `*` stands for any number of them.

use smallvec::{SmallVec, smallvec};

use super::ANY_WORDS;

/// How far into a pattern the words so far may have led. Following all at once needs no backtracking.
#[derive(Clone)]
pub(super) struct Progress<'a> {
    pattern: &'a [String],
    /// `reached[n]` holds if the words so far can match the first `n` words of `pattern`.
    reached: SmallVec<[bool; 16]>,
}

impl<'a> Progress<'a> {
    pub(super) fn new(pattern: &'a [String]) -> Self {
        let mut progress = Self { pattern, reached: smallvec![false; pattern.len() + 1] };
        progress.reached[0] = true;
        progress.skip_while(|wanted| wanted == ANY_WORDS);
        progress
    }

    /// Takes one word, which `repeats` if it may stand for several.
    pub(super) fn advance(&mut self, matches: impl Fn(&str) -> bool, repeats: bool) {
        for at in (0..self.reached.len()).rev() {
            let stays =
                self.reached[at] && self.pattern.get(at).is_some_and(|wanted| wanted == ANY_WORDS);
            self.reached[at] =
                stays || (at > 0 && self.reached[at - 1] && matches(&self.pattern[at - 1]));
        }
        self.skip_while(|wanted| wanted == ANY_WORDS || (repeats && matches(wanted)));
    }

    /// Moves on past the pattern's words that need no further word of the command.
    fn skip_while(&mut self, can_skip: impl Fn(&str) -> bool) {
        for (at, wanted) in self.pattern.iter().enumerate() {
            self.reached[at + 1] |= self.reached[at] && can_skip(wanted);
        }
    }

    /// Adds what other readings of the same words have reached.
    pub(super) fn include<'b>(&mut self, others: impl Iterator<Item = &'b Progress<'b>>) {
        for other in others {
            self.reached.iter_mut().zip(&other.reached).for_each(|(own, other)| *own |= other);
        }
    }

    pub(super) fn at_end(&self) -> bool {
        self.reached[self.pattern.len()]
    }
}
