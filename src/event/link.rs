//! The hash that ties each line of a journal to the one before it.

#![cfg_attr(not(feature = "journal"), allow(dead_code))]

use std::fmt;
use std::io::Write;
use std::str::FromStr;

use sha2::{Digest, Sha256};

use crate::util::random;
use crate::util::text::strip_bom_bytes;

/// What stands between a line's other fields and its link.
pub(crate) const BEFORE_LINK: &str = r#","chain":""#;
const AFTER_LINK: &[u8] = br#""}"#;

/// A line's place in its chain: the value of its field `chain`. The link of a journal's last line is
/// its head, and vouches for all lines before it.
///
/// ```
/// use tower_tool::journal::Link;
///
/// let journal = std::fs::read_to_string("tests/journal/chained/run.jsonl")?;
/// let links: Vec<Link> = journal.lines().map(|line| Link::of(line).unwrap()).collect();
/// assert!(links[1].follows(&links[0]));
///
/// let kept_elsewhere = links[1].to_string();
/// assert_eq!(kept_elsewhere.parse::<Link>()?, links[1]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub(crate) chain: u64,
    pub(crate) number: u64,
    pub(crate) previous: Hash,
    pub(crate) hash: Hash,
}

/// A text is not a [`Link`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected CHAIN:NUMBER:HASH:HASH, as in the field `chain` of a journal's line")]
#[non_exhaustive]
pub struct ParseLinkError;

/// The first half of a SHA-256.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Hash([u8; 16]);

const HASH_DIGITS: usize = 32;

impl Link {
    /// The link of `line`, unless it has none or does not fit its hash.
    pub fn of(line: impl AsRef<[u8]>) -> Option<Self> {
        let line = strip_bom_bytes(line.as_ref()).trim_ascii();
        let link = Self::claimed_by(line)?;
        let hashed = &line[..line.len() - AFTER_LINK.len() - HASH_DIGITS];
        (Hash::of(hashed) == link.hash).then_some(link)
    }

    /// Names the chain. All its lines have the same.
    pub fn chain(&self) -> String {
        format!("{:016x}", self.chain)
    }

    /// Counts the chain's lines from 1, across rotations.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether its line comes right after that of `earlier`.
    pub fn follows(&self, earlier: &Self) -> bool {
        (self.chain, self.number, self.previous)
            == (earlier.chain, earlier.number + 1, earlier.hash)
    }

    /// What the first line of a new chain follows. `previous` is the hash of a line that stands
    /// before it, or zero.
    pub(crate) fn before_first(previous: Hash) -> Self {
        Self { chain: random(), number: 0, previous: Hash::default(), hash: previous }
    }

    /// The link at the end of `line`, which is not checked. So the line's end is enough.
    pub(crate) fn claimed_by(line: &[u8]) -> Option<Self> {
        let line = line.trim_ascii_end().strip_suffix(AFTER_LINK)?;
        let (fields, link) = line.split_at(memchr::memrchr(b'"', line)? + 1);
        Self::parse(link).filter(|_| fields.ends_with(BEFORE_LINK.as_bytes()))
    }

    /// Makes the next line of the text from `start` on, which ends with [`BEFORE_LINK`], and gives
    /// that line's link.
    pub(crate) fn seal_next(&self, text: &mut Vec<u8>, start: usize) -> Self {
        let number = self.number + 1;
        let _ = write!(text, "{:016x}:{number}:", self.chain);
        text.extend(self.hash.digits());
        text.push(b':');
        let hash = Hash::of(&text[start..]);
        text.extend(hash.digits());
        text.extend(AFTER_LINK);
        Self { chain: self.chain, number, previous: self.hash, hash }
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let (chain, rest) = text.split_at_checked(16)?;
        let (rest, hash) = rest.split_last_chunk::<HASH_DIGITS>()?;
        let (rest, previous) = rest.strip_suffix(b":")?.split_last_chunk::<HASH_DIGITS>()?;
        let number = str::from_utf8(rest.strip_prefix(b":")?.strip_suffix(b":")?).ok()?;
        Some(Self {
            chain: u64::from_be_bytes(from_hex(chain)?),
            // Within a database's integers, and so one more never overflows.
            number: number.parse::<i64>().ok()?.try_into().ok()?,
            previous: Hash(from_hex(previous)?),
            hash: Hash(from_hex(hash)?),
        })
    }
}

impl Hash {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(*Sha256::digest(bytes).first_chunk().expect("a SHA-256 has 32 bytes"))
    }

    fn digits(self) -> [u8; HASH_DIGITS] {
        let half = |at: usize| self.0[at / 2] >> (4 - at % 2 * 4) & 15;
        std::array::from_fn(|at| b"0123456789abcdef"[usize::from(half(at))])
    }
}

/// Takes small letters only, so that a hash has one spelling. It does not branch on the digits,
/// which are random.
fn from_hex<const N: usize>(digits: &[u8]) -> Option<[u8; N]> {
    let is_digit = |digit: &u8| digit.is_ascii_digit() | (b'a'..=b'f').contains(digit);
    let value = |at: usize| (digits[at] & 15) + 9 * (digits[at] >> 6);
    let is_hex = digits.iter().fold(true, |all, digit| all & is_digit(digit));
    is_hex.then(|| std::array::from_fn(|at| value(2 * at) << 4 | value(2 * at + 1)))
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}:{}:{}:{}", self.chain, self.number, self.previous, self.hash)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl FromStr for Link {
    type Err = ParseLinkError;

    fn from_str(text: &str) -> Result<Self, ParseLinkError> {
        Self::parse(text.trim().as_bytes()).ok_or(ParseLinkError)
    }
}

impl<'de> serde::Deserialize<'de> for Link {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

impl serde::Serialize for Link {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
