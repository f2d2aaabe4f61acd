//! The numbers under which a call is indexed, and those that a search asks for.
//!
//! A term is the hash of a word or of a filter's value, or it names a stretch of time. So no user's text
//! reaches a database's own syntax for searches. Two things with one hash only make a candidate that
//! is then turned down.
//!
//! The beginnings of a word are terms of their own, since both databases answer a search for a prefix
//! by reading every call that has it. Results are the bulk of the text, so they get whole words only.
//! An input also has a term for each two neighbours, which rules out a call that has them far apart.
//! Likewise some filters have a term for each two values, since both may be common and never meet.

use std::fmt::Write;
use std::ops::Range;

use indexmap::IndexSet;

use super::facets::Facet;
use super::texts::{self, Scope};
use crate::report::row::Row;

/// The lengths at which a word's beginning is indexed. A search takes the longest that fits.
const PREFIX_LENGTHS: [usize; 9] = [1, 2, 3, 4, 5, 6, 8, 11, 16];
/// Ids are cut into stretches of 2 to these powers: from 4 seconds to 51 days.
const STRETCH_BITS: [u32; 6] = [32, 36, 40, 44, 48, 52];
const MAX_STRETCHES: i64 = 32;
/// A word that changes more often between letters and digits is a hash, and has no parts.
const MAX_NUMBERED_PARTS: usize = 4;

/// Stands for all words, in a call that has too many to index. Each search then reads that call.
const ANY_WORD: Term = Term(0);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

/// A call is a candidate if it has any of these.
pub type AnyOf = Vec<Term>;

/// FNV-1a, which can be read off after each letter. Stored terms depend on it.
#[derive(Clone, Copy)]
struct Hash(u64);

impl Hash {
    const PREFIX: Self = Self::EMPTY.with(b"p");
    const WORD: Self = Self::EMPTY.with(b"w");
    const PAIR: Self = Self::EMPTY.with(b"n");
    const FACET: Self = Self::EMPTY.with(b"f");
    const FACETS: Self = Self::EMPTY.with(b"g");
    const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    const fn with(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            (self.0, bytes) = ((self.0 ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
        }
        self
    }

    fn with_letter(self, letter: char) -> Self {
        self.with(letter.encode_utf8(&mut [0; 4]).as_bytes())
    }

    /// It fits a positive `INTEGER`.
    fn term(self) -> Term {
        Term((self.0 ^ (self.0 >> 32)) as u32 >> 1)
    }
}

/// Thai, Lao, Tibetan, Burmese, Khmer, Chinese, Japanese and Korean put no space around each word.
fn stands_alone(letter: char) -> bool {
    matches!(u32::from(letter),
        0xe00..0x10a0 | 0x1780..0x1800 | 0x3000..0xa000 | 0xac00..0xd7b0 | 0xf900..0xfb00
        | 0xff66..0xffe0 | 0x2_0000..0x4_0000)
}

/// The runs of letters and digits in a plain text. One of a single byte is too common to help.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    let next = move || {
        text = &text[text.find(char::is_alphanumeric)?..];
        let first = text.chars().next()?;
        let end = text.find(|letter: char| !letter.is_alphanumeric() || stands_alone(letter));
        let word;
        (word, text) = text.split_at(end.unwrap_or(text.len()).max(first.len_utf8()));
        Some(word)
    };
    std::iter::from_fn(next).filter(|word| word.len() > 1)
}

/// Where a search may begin in a word: at its start, and at each part of `parseHTMLFile` or `q3report`.
fn starts(word: &str) -> impl Iterator<Item = usize> {
    let pairs = || word.chars().zip(word.char_indices().skip(1));
    let is_numbered = |before: char, letter: char| before.is_numeric() != letter.is_numeric();
    let numbered = pairs().filter(|(before, (_, letter))| is_numbered(*before, *letter)).count();
    let parts = pairs().filter(move |&(before, (at, letter))| {
        let goes_on_small = || word[at..].chars().nth(1).is_some_and(char::is_lowercase);
        (letter.is_uppercase() && (before.is_lowercase() || goes_on_small()))
            || (numbered <= MAX_NUMBERED_PARTS && is_numbered(before, letter))
    });
    std::iter::once(0).chain(parts.map(|(_, (at, _))| at))
}

/// The terms of a word's beginnings, the shortest first.
fn prefixes(word: &str) -> impl Iterator<Item = Term> {
    let longest = PREFIX_LENGTHS[PREFIX_LENGTHS.len() - 1];
    let mut hash = Hash::PREFIX;
    let letters = word.chars().flat_map(texts::lower).take(longest);
    letters.zip(1..).filter_map(move |(letter, length)| {
        hash = hash.with_letter(letter);
        let is_indexed = PREFIX_LENGTHS.contains(&length) && (length > 1 || !letter.is_ascii());
        is_indexed.then(|| hash.term())
    })
}

fn whole(word: &str) -> Term {
    word.chars().flat_map(texts::lower).fold(Hash::WORD, Hash::with_letter).term()
}

/// The two letters on either side of the gap, since a search may have only a part of each word.
fn pair(first: &str, second: &str) -> Option<Term> {
    let end = &first[first.char_indices().nth_back(1).map_or(0, |(at, _)| at)..];
    let end =
        end.chars().flat_map(texts::lower).fold([None; 2], |[_, last], next| [last, Some(next)]);
    let mut start = second.chars().flat_map(texts::lower);
    let letters = [end[0]?, end[1]?, start.next()?, start.next()?];
    Some(letters.into_iter().fold(Hash::PAIR, Hash::with_letter).term())
}

pub fn of_value(facet: Facet, value: &str) -> Term {
    Hash::FACET.with(&[facet as u8]).with(value.as_bytes()).term()
}

pub fn of_values(first: (Facet, &str), second: (Facet, &str)) -> Term {
    let [Term(first), Term(second)] = [first, second].map(|(facet, value)| of_value(facet, value));
    Hash::FACETS.with(&first.to_le_bytes()).with(&second.to_le_bytes()).term()
}

/// Not a hash, so that new stretches lie side by side in the index. benches/search.rs computes it too.
fn of_stretch(bits: u32, number: i64) -> Term {
    Term((1 << 30) + ((bits / 4 - 8) << 27) + (number % (1 << 27)) as u32)
}

/// The terms of a call, but for those of its id. It gets [`ANY_WORD`] if its words make more than `most`.
pub fn of_call(call: &Row, most: usize) -> Vec<Term> {
    let mut terms = Vec::new();
    let input = texts::of_input(call);
    for text in input.iter().map(String::as_str).chain(texts::of_paths(call)) {
        let (plain, mut last) = (texts::plain(text), None);
        for word in words(&plain) {
            terms.extend(starts(word).flat_map(|start| prefixes(&word[start..])));
            terms.extend(last.replace(word).and_then(|last| pair(last, word)));
        }
    }
    for text in texts::of_rest(call).chain(call.result.as_deref()) {
        terms.extend(words(&texts::plain(text)).map(whole));
    }
    terms.sort_unstable();
    terms.dedup();
    if terms.len() > most {
        terms = vec![ANY_WORD];
    }
    let values = |facet: Facet| facet.of(call).into_iter().map(move |value| (facet, value));
    let values: Vec<_> = Facet::ALL.into_iter().flat_map(values).collect();
    for (facet, value) in &values {
        terms.push(of_value(*facet, value));
        let partners = values.iter().filter(|(other, _)| facet.is_paired(value, *other));
        terms.extend(partners.map(|(other, its)| of_values((*facet, value), (*other, its))));
    }
    terms
}

pub fn of_id(id: i64) -> impl Iterator<Item = Term> {
    STRETCH_BITS.into_iter().map(move |bits| of_stretch(bits, id >> bits))
}

/// What every call with one of these ids has, and few others do. Empty for a range of many years.
pub fn covering(ids: &Range<i64>) -> AnyOf {
    let covers = STRETCH_BITS.map(|bits| (bits, ids.start >> bits, (ids.end - 1) >> bits));
    let finest = covers.into_iter().find(|(_, first, last)| last - first < MAX_STRETCHES);
    let terms = finest.map(|(bits, first, last)| (first..=last).map(move |n| of_stretch(bits, n)));
    terms.into_iter().flatten().collect()
}

/// What a call needs for each word of a search, and then for each two neighbours. Long words come
/// first, since they tend to be rare.
pub fn of_search(text: &str, scope: Scope) -> Vec<AnyOf> {
    let plain = texts::plain(text);
    let words: Vec<_> = words(&plain).collect();
    let mut by_length = words.clone();
    by_length.sort_by_key(|word| std::cmp::Reverse(word.len()));
    let singles = by_length.into_iter().filter_map(|word| Some((prefixes(word).last()?, word)));
    let pairs = words.windows(2).filter_map(|two| Some((pair(two[0], two[1])?, two)));
    let pairs = pairs.flat_map(|(pair, two)| [(pair, two[0]), (pair, two[1])]);
    let needs = singles.chain(pairs).map(|(in_input, word)| match scope {
        Scope::All => vec![in_input, whole(word), ANY_WORD],
        Scope::Input | Scope::Paths => vec![in_input, ANY_WORD],
        Scope::Result => vec![whole(word), ANY_WORD],
    });
    needs.collect::<IndexSet<_>>().into_iter().collect()
}

/// The terms as numbers, with `separator` between them.
pub fn joined(terms: impl IntoIterator<Item = Term>, separator: &str) -> String {
    let mut text = String::new();
    for Term(number) in terms {
        let _ = write!(text, "{}{number}", if text.is_empty() { "" } else { separator });
    }
    text
}
