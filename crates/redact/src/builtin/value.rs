//! Where a value ends, and whether it is a secret or only stands for one.

use super::name::Kind;
use super::random::{has_unusual_pairs, is_filler, is_made_of_words, is_symbol, looks_random};
use super::{Span, head, is_word_byte, leading};
use crate::MARKER;

/// How much of a value is read to judge it.
const SAMPLE: usize = 128;
/// The least length of a password that is recognised.
pub(super) const SHORTEST: usize = 8;

/// Where a value stands, which says where it ends and whether it could be code.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// After this quote, which has a backslash before it if the text is itself in a string.
    Quoted { quote: u8, is_escaped: bool },
    /// The string of a JSON field.
    Field,
    /// After a flag or the name of an environment variable, so it is no code.
    Argument,
    /// In the query of a web address.
    Query,
    /// In a row of a table, whose cells this sign separates.
    Cell(char),
    /// In code, YAML or prose.
    Bare,
}

impl Place {
    /// The place and the start of the value, which is past its quote if it has one.
    pub(super) fn after_quote(self, text: &str, at: usize) -> (Self, usize) {
        let backslashes = leading(head(&text[at..], 3), |byte| byte == b'\\');
        match text.as_bytes().get(at + backslashes) {
            Some(&quote @ (b'"' | b'\'' | b'`')) => {
                (Self::Quoted { quote, is_escaped: backslashes > 0 }, at + backslashes + 1)
            }
            _ => (self, at),
        }
    }

    /// The length of a quoted value, up to its closing quote or the end of its line.
    pub(super) fn quoted_len(self, text: &str) -> usize {
        let Self::Quoted { quote, is_escaped } = self else { return 0 };
        let mut after_backslash = false;
        let end = text.bytes().position(|byte| {
            let ends = byte == b'\n' || (byte == quote && (is_escaped || !after_backslash));
            after_backslash = byte == b'\\' && !after_backslash;
            ends
        });
        text[..end.unwrap_or(text.len())].trim_end_matches('\\').len()
    }

    /// A quoted value that goes on after its first word, up to its closing quote.
    fn phrase(self, text: &str, word_len: usize) -> Option<&str> {
        let Self::Quoted { quote, .. } = self else { return None };
        let rest = text[word_len..].strip_prefix(' ')?;
        let len = leading(rest, |byte| byte != quote && byte != b'\\' && byte >= b' ');
        (rest.as_bytes().get(len) == Some(&quote)).then(|| &text[..word_len + 1 + len])
    }

    /// The length of the value's first word.
    fn word_len(self, text: &str) -> usize {
        let bytes = text.as_bytes();
        let ends = |at: usize| {
            let rest = &bytes[at + 1..];
            let next = rest.first().copied().unwrap_or(b' ');
            match (self, bytes[at]) {
                // Letters of two bytes are in passwords, and wider signs end a sentence.
                (_, ..=b' ' | 0xE0..) => true,
                (Self::Field, b'"') => false,
                (_, b'\\') => {
                    let is_inner = matches!(self, Self::Quoted { is_escaped: false, .. });
                    matches!(next, b'n' | b'r' | b't' | b' ' | b'\n')
                        || rest.starts_with(b"u00")
                        || (!is_inner && matches!(next, b'"' | b'\'' | b'\\'))
                }
                (Self::Quoted { quote, .. }, byte) => {
                    byte == quote && (at == 0 || bytes[at - 1] != b'\\')
                }
                (Self::Field, _) => false,
                // Some tokens begin with a short number and a bar.
                (Self::Cell('|'), b'|') if next.is_ascii_alphanumeric() && at < 4 => false,
                (Self::Cell(separator), byte) if separator == char::from(byte) => true,
                (Self::Query, b'&' | b'#' | b')' | b'<' | b'>') => true,
                (_, b'"' | b'\'' | b'`') => !next.is_ascii_alphanumeric(),
                (_, b'<') => next == b'/',
                (_, b'&' | b';' | b',') => begins_pair(&text[at + 1..]),
                _ => false,
            }
        };
        let word = &text[..(0..bytes.len()).find(|&at| ends(at)).unwrap_or(bytes.len())];
        match self {
            Self::Quoted { .. } | Self::Field => word.len(),
            _ => word.trim_end_matches([',', ';', '.', ')', ']', '}', '>']).len(),
        }
    }
}

/// `Database=`, `User Id=` or `page=`, as in a connection string or a form.
pub(super) fn begins_pair(text: &str) -> bool {
    let text = head(text, 32);
    let name = &text[..leading(text, |byte| byte.is_ascii_alphabetic() || b" _".contains(&byte))];
    !name.is_empty() && text[name.len()..].starts_with('=') && !has_unusual_pairs(name, 2)
}

/// The secret that starts at `start`, if the value there is one.
pub(super) fn secret(text: &str, start: usize, kind: Kind, place: Place) -> Option<Span> {
    let rest = &text[start..];
    let sample = head(rest, SAMPLE);
    let word = &sample[..place.word_len(sample)];
    if word.len() < SHORTEST || word.starts_with(MARKER) || is_public(word) {
        return None;
    }
    let is_literal = !matches!(place, Place::Bare | Place::Cell(_));
    let phrase = place.phrase(sample, word.len()).filter(|_| kind == Kind::Password);
    let is_secret = match kind {
        Kind::Password => {
            looks_random(word)
                || is_chosen_password(word, is_literal)
                || phrase
                    .is_some_and(|phrase| phrase.contains(char::is_numeric) && looks_random(phrase))
        }
        // Hashes and ids are mostly in hexadecimal.
        Kind::AnyKey => {
            word.len() >= 20
                && word.bytes().all(is_token_byte)
                && word.bytes().any(|byte| matches!(byte, b'G'..=b'Z'))
                && word.bytes().any(|byte| matches!(byte, b'g'..=b'z'))
                && looks_random(word)
        }
        Kind::TokenOrName if is_resource_name(word) => false,
        Kind::Bearer if word.len() >= 16 && word.bytes().all(is_token_byte) => {
            let digits = word.bytes().filter(u8::is_ascii_digit).count();
            (digits >= 4 && word.contains(char::is_lowercase)) || looks_random(word)
        }
        _ => word.len() >= 14 && looks_random(word),
    };
    let may_be_code = !is_literal || word.contains("('") || word.contains("(\"");
    if !is_secret || is_placeholder(word) || (may_be_code && is_code(word, kind)) {
        return None;
    }
    // What follows a whole token is no part of it, as in `TOKEN=…|tee`.
    let (token, after) = word.split_at(leading(word, is_token_byte));
    let ends_early = kind != Kind::Password
        && token.len() >= 20
        && after.starts_with(['&', ';', ',', '|', ')', '<', '>', '}', ']', '\\'])
        && !has_unusual_pairs(after, 2);
    let whole = phrase.or(ends_early.then_some(token));
    Some(start..start + whole.map_or_else(|| place.word_len(rest), str::len))
}

/// `web-5c8d7f9b4e-k7m2q-tls`: a word, and the short suffixes that a cluster makes up.
fn is_resource_name(name: &str) -> bool {
    let is_part = |part: &str| {
        (part.len() <= 10 || !has_unusual_pairs(part, 3))
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    let is_word = |part: &str| {
        part.len() >= 3 && !part.contains(char::is_numeric) && !has_unusual_pairs(part, 2)
    };
    name.split(['-', '.']).all(is_part) && name.split(['-', '.']).any(is_word)
}

fn is_token_byte(byte: u8) -> bool {
    is_word_byte(byte) || matches!(byte, b'.' | b'+' | b'/' | b'=' | b'~' | b'%')
}

/// A password with several kinds of characters. Samples and names seldom have them.
fn is_chosen_password(word: &str, is_literal: bool) -> bool {
    let has = |class: fn(u8) -> bool| word.bytes().any(class);
    let has_small = has(|byte| byte.is_ascii_lowercase());
    let has_capital = has(|byte| byte.is_ascii_uppercase());
    let has_digit = has(|byte| byte.is_ascii_digit());
    let has_symbol = word.bytes().skip(1).any(is_symbol);
    if has_symbol {
        (has_digit && (has_small || has_capital)) || has_unusual_pairs(word, 4)
    } else if is_literal {
        let lower = word.to_ascii_lowercase();
        let is_sample = ["pass", "secret", "test"].iter().any(|sample| lower.contains(sample));
        let is_mixed = has_digit && has_small && (has_capital || !word.contains(['_', '-', '.']));
        (is_mixed && !is_sample) || has_unusual_pairs(word, 5)
    } else {
        has_digit && has_unusual_pairs(word, 4)
    }
}

/// An address, a path, a number, a digest, a ciphertext or a key that is meant to be published.
pub(super) fn is_public(word: &str) -> bool {
    let starts =
        ["./", "../", "~/", "\\x", "arn:", "urn:", "sha256:", "SHA256:", "sha512-", "pk_", "ENC["];
    let is_number = |byte: u8| byte.is_ascii_hexdigit() || b"_ui".contains(&byte);
    let folder = word.strip_prefix('/').and_then(|path| path.split_once('/'));
    starts.iter().any(|start| word.starts_with(start))
        || word
            .strip_prefix("0x")
            .is_some_and(|digits| digits.len() <= 40 && digits.bytes().all(is_number))
        || word.contains("::")
        || is_version(word)
        || head(word, 16).contains("://")
        || word.get(1..3) == Some(":\\")
        || folder.is_some_and(|(folder, _)| {
            folder.len() >= 3 && folder.bytes().all(|byte| byte.is_ascii_lowercase())
        })
}

/// `1.2.3` or `v1.2.3`, with anything after it.
fn is_version(word: &str) -> bool {
    let parts = word.trim_start_matches(['v', '^', '~']).split(['.', '-', '+']).take(3);
    parts.filter(|part| part.len() <= 4 && part.parse::<u16>().is_ok()).count() == 3
}

/// An expression such as `sha256(k1+k2)` or `cfg.v2.key`, or a name such as `EcdsaP256KeyPair`.
fn is_code(word: &str, kind: Kind) -> bool {
    // A cast in C, such as `(u32)`.
    let cast = word.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    let word = cast.filter(|(name, _)| !has_unusual_pairs(name, 2)).map_or(word, |(_, rest)| rest);
    let word = word.trim_start_matches(['&', '*', '(', '[', '!', '@']);
    let (name, rest) = word.split_at(leading(word, is_word_byte));
    let is_readable = !name.is_empty() && !has_unusual_pairs(name, 2);
    if word.contains("->") {
        true
    } else if rest.is_empty() {
        is_made_of_words(name) || ["Key", "Token", "Secret"].iter().any(|end| name.ends_with(end))
    } else if rest.starts_with('.') {
        is_readable && !rest.split(['.', '(']).any(looks_random)
    } else if rest.starts_with(['(', '[', '<', '{']) || rest.starts_with("!(") {
        // Only a password can have a bracket, so any other value with one is a call.
        let could_be_name = kind != Kind::Password || name.contains('_');
        (is_readable && !has_unusual_pairs(rest, 6))
            || (could_be_name && !has_unusual_pairs(rest, 2))
    } else {
        false
    }
}

/// `${PASSWORD}`, `{password}`, `<password>`, `$DB_PASS_4`, `%s`, `****`, `[^@]+` and their like.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(is_word_byte) && !has_unusual_pairs(name, 4);
    let is_template = |&(open, close): &(&str, char)| {
        value.match_indices(open).take(4).any(|(at, _)| {
            let (before, inner) = (&value[..at], &value[at + open.len()..]);
            let (inner, after) = inner.split_once(close).unwrap_or((inner, ""));
            let is_readable = [before, inner, after].iter().all(|part| !has_unusual_pairs(part, 3));
            is_readable && (at == 0 || value.contains(close) || before.ends_with('$'))
        })
    };
    let is_pattern = ["[^", "a-z", "A-Z", "0-9", ".*", ".+", "\\w", "\\S", "\\d"]
        .iter()
        .any(|piece| value.contains(piece) && !has_unusual_pairs(value, 8));
    let is_sample = value.split(['-', '_', '.']).any(|word| {
        super::is_among(word, "your yourpassword here changeme placeholder example dummy")
    });
    [("{", '}'), ("<", '>'), ("$(", ')'), ("\\(", ')'), ("%(", ')')].iter().any(is_template)
        || value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).is_some_and(is_name)
        || value
            .strip_prefix(['$', '%', '+'])
            .is_some_and(|name| is_name(name.trim_end_matches(['%', '+'])))
        || value.bytes().all(|byte| byte == b'*' || byte == b'.')
        || value.contains("***")
        || value.contains("...")
        || is_filler(value)
        || is_pattern
        || is_sample
}
