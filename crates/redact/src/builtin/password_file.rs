//! The lines of PostgreSQL's password file: `host:port:database:user:password`.

use memchr::memchr_iter;

use super::name::Kind;
use super::value::{Place, secret};
use super::{Span, head, is_word_byte, leading};

pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    let mut done = 0;
    let may_begin_port = |at: usize| matches!(text.as_bytes().get(at), Some(b'0'..=b'9' | b'*'));
    for colon in memchr_iter(b':', text.as_bytes()).filter(|colon| may_begin_port(colon + 1)) {
        if colon >= done
            && let Some(span) = password(text, colon)
        {
            done = span.end;
            // A colon in a password is escaped, so any other one begins a sixth field.
            let mut parts = text[span.clone()].rsplit(':').skip(1);
            spans.extend(parts.all(|part| part.ends_with('\\')).then_some(span));
        }
    }
}

/// The password of the line whose host ends at `colon`.
fn password(text: &str, colon: usize) -> Option<Span> {
    let rest = &text[colon + 1..];
    let port = match leading(head(rest, 6), |byte| byte.is_ascii_digit()) {
        0 if rest.starts_with('*') => 1,
        digits @ (4 | 5) => digits,
        _ => return None,
    };
    let rest = after_name(after_name(rest[port..].strip_prefix(':')?)?)?;
    let has_host = text[..colon].ends_with(|last: char| last.is_alphanumeric() || last == '*');
    has_host.then(|| secret(text, text.len() - rest.len(), Kind::Password, Place::Argument))?
}

/// What follows the name of a database or a user, and its colon.
fn after_name(text: &str) -> Option<&str> {
    let len = leading(head(text, 64), |byte| is_word_byte(byte) || b"*.@".contains(&byte));
    let is_name = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '*');
    text[len..].strip_prefix(':').filter(|_| is_name)
}
