//! Reading and changing JSON as text.
//!
//! A `Value` can take over 100 times the room of its text. It also rounds large numbers, sorts keys,
//! drops repeated ones and cannot hold half of a surrogate pair. So what a peer sends stays text.
//!
//! Nothing here checks the syntax, which is left to `serde_json`. On broken text these functions
//! give a meaningless answer, but they do not panic.

mod reader;
mod spelling;
mod splice;
mod string;

use std::fmt::{self, Write};

use serde_json::{Map, Value};

pub use self::reader::{Reader, Token, field, fields, items};
pub use self::spelling::Spelling;
pub use self::splice::{Splice, range_in};
pub use self::string::{quote, requote, unquote};

/// The deepest text that is given to code which recurses.
pub const MAX_DEPTH: usize = 128;

/// The most values of which a `Value` is built. They take up to 170 MB.
pub const MAX_VALUES: usize = 250_000;

/// So few values take a few megabytes, which is worth it for a mere convenience.
pub const FEW_VALUES: usize = 25_000;

/// A text is past a limit. `Display` gives a clause about it.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum PastLimit {
    /// [`MAX_DEPTH`].
    #[error("it nests deeper than the limit of {MAX_DEPTH} levels")]
    Depth,
    /// [`MAX_VALUES`].
    #[error("it holds more than the limit of {MAX_VALUES} values")]
    Values,
}

impl From<PastLimit> for String {
    fn from(limit: PastLimit) -> Self {
        limit.to_string()
    }
}

/// Fails if the text nests deeper than [`MAX_DEPTH`].
pub fn check_depth(json: &str) -> Result<(), PastLimit> {
    if memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(MAX_DEPTH).is_none() {
        return Ok(());
    }
    let mut depth = 0_usize;
    for token in Reader::new(json) {
        match token {
            Token::Object | Token::List if depth == MAX_DEPTH => return Err(PastLimit::Depth),
            Token::Object | Token::List => depth += 1,
            Token::End => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// One item for each object, list, string, number, boolean and null, at any depth.
pub fn values(json: &str) -> impl Iterator<Item = Token<'_>> {
    Reader::new(json).filter(|token| !matches!(token, Token::End | Token::Key(_)))
}

/// Whether the text has more [`values`] than `than`. It reads no further.
pub fn has_more_values(json: &str, than: usize) -> bool {
    json.len() > than && values(json).nth(than).is_some()
}

/// As [`to_value`], for a text of any size and depth.
pub fn to_value_within_limits(json: &str) -> Result<Value, PastLimit> {
    if has_more_values(json, MAX_VALUES) {
        return Err(PastLimit::Values);
    }
    check_depth(json).map(|()| to_value(json))
}

/// The value, with stand-ins for what `Value` cannot hold: half of a surrogate pair, as JavaScript
/// leaves when it cuts a string, and numbers beyond `f64`.
pub fn to_value(json: &str) -> Value {
    fn next(reader: &mut Reader<'_>) -> Option<Value> {
        Some(match reader.next()? {
            Token::List => std::iter::from_fn(|| next(reader)).collect(),
            Token::Object => {
                let mut fields = Map::new();
                while let Some(Token::Key(key)) = reader.next() {
                    fields.insert(unquote(key).into(), next(reader)?);
                }
                fields.into()
            }
            Token::String(json) => unquote(json).into(),
            Token::Literal(json) => json.parse().unwrap_or_else(|_| f64::MAX.into()),
            Token::Key(_) | Token::End => return None,
        })
    }
    next(&mut Reader::new(json)).unwrap_or_default()
}

/// Shows JSON without white space and needless escapes. Numbers and the order of keys stay.
#[derive(Debug)]
pub struct Compact<'a>(pub &'a str);

impl fmt::Display for Compact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut reader, mut follows_value) = (Reader::new(self.0), false);
        while let (rest, Some(token)) = (reader.rest(), reader.next()) {
            if follows_value && token != Token::End {
                f.write_char(',')?;
            }
            match token {
                Token::Object | Token::List | Token::End => f.write_str(&rest[..1])?,
                Token::Key(json) | Token::String(json) => string::write_plainly(json, f)?,
                Token::Literal(json) => f.write_str(json)?,
            }
            if let Token::Key(_) = token {
                f.write_char(':')?;
            }
            follows_value = !matches!(token, Token::Object | Token::List | Token::Key(_));
        }
        Ok(())
    }
}
