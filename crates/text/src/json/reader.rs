//! Finding the parts of JSON text, with no allocation and no recursion.

use std::iter;

use memchr::memchr;

use super::unquote;

/// Each text is a slice of the JSON, with its quotes and escapes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// The start of an object.
    Object,
    /// The start of a list.
    List,
    /// Of an object or a list.
    End,
    /// A string before a colon.
    Key(&'a str),
    /// Any other string.
    String(&'a str),
    /// A number, `true`, `false` or `null`.
    Literal(&'a str),
}

/// An iterator over the tokens of JSON text.
#[derive(Debug)]
pub struct Reader<'a> {
    /// Begins with a token, unless it is empty.
    rest: &'a str,
}

impl<'a> Reader<'a> {
    /// Starts at the first token.
    #[inline]
    pub fn new(json: &'a str) -> Self {
        let mut reader = Self { rest: json };
        reader.advance(0);
        reader
    }

    /// The text from the next token on.
    #[inline]
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// The text of the next key or whole value. At the end of an object or a list, it passes that
    /// end and gives `None`.
    pub fn value(&mut self) -> Option<&'a str> {
        if self.rest.starts_with(['{', '[']) {
            return Some(self.advance(container_len(self.rest.as_bytes())?));
        }
        match self.next()? {
            Token::Key(json) | Token::String(json) | Token::Literal(json) => Some(json),
            _ => None,
        }
    }

    /// Takes `len` bytes, and passes the separators after them.
    fn advance(&mut self, len: usize) -> &'a str {
        let (text, mut next) = (self.rest, len);
        while let Some(b',' | b':' | b' ' | b'\t' | b'\n' | b'\r') = text.as_bytes().get(next) {
            next += 1;
        }
        self.rest = &text[next..];
        &text[..len]
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.rest.as_bytes();
        let bracket = match bytes.first()? {
            b'{' => Token::Object,
            b'[' => Token::List,
            b'}' | b']' => Token::End,
            b'"' => {
                let len = closing_quote(bytes, 0)? + 1;
                let is_key = bytes[len..].trim_ascii_start().starts_with(b":");
                let json = self.advance(len);
                return Some(if is_key { Token::Key(json) } else { Token::String(json) });
            }
            _ => {
                let ends =
                    |byte: &u8| matches!(byte, b',' | b']' | b'}' | b' ' | b'\t' | b'\n' | b'\r');
                let len = bytes.iter().position(ends).unwrap_or(bytes.len());
                return Some(Token::Literal(self.advance(len)));
            }
        };
        self.advance(1);
        Some(bracket)
    }
}

/// The text of each item, if `json` begins with a list.
pub fn items(json: &str) -> Option<impl Iterator<Item = &str>> {
    let mut reader = Reader::new(json.trim_ascii_start().strip_prefix('[')?);
    Some(iter::from_fn(move || reader.value()).fuse())
}

/// The text of each key and value, if `json` begins with an object.
pub fn fields(json: &str) -> Option<impl Iterator<Item = (&str, &str)>> {
    let mut reader = Reader::new(json.trim_ascii_start().strip_prefix('{')?);
    Some(iter::from_fn(move || Some((reader.value()?, reader.value()?))).fuse())
}

/// The text of the last value under `key`, which is the one that most parsers keep.
pub fn field<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    fields(json)?.filter(|(name, _)| unquote(name) == key).last().map(|(_, value)| value)
}

fn container_len(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => at = closing_quote(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

fn closing_quote(bytes: &[u8], mut quote: usize) -> Option<usize> {
    loop {
        quote += 1 + memchr(b'"', &bytes[quote + 1..])?;
        let backslashes = bytes[..quote].iter().rev().take_while(|byte| **byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(quote);
        }
    }
}
