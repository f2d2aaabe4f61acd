//! Credentials in a web or database address.

use super::random::{has_unusual_pairs, looks_random};
use super::value::is_placeholder;
use super::{Span, head, is_among, is_word_byte, leading, tail, trailing};

/// The secret in the address that has its `://` just before `start`.
pub(super) fn credentials(text: &str, start: usize) -> Option<Span> {
    let rest = &text[start..];
    let user = &rest[..leading(rest, |byte| !ends_address(byte) && byte != b'/' && byte != b':')];
    let password = rest[user.len()..].strip_prefix(':').and_then(|after| {
        let len = (0..after.len()).find(|&at| {
            // Stopping at the next address keeps many addresses linear.
            let rest = &after.as_bytes()[at..];
            ends_address(rest[0]) || rest.starts_with(b"://") || rest.starts_with(b":\\/")
        });
        password(&after[..len.unwrap_or(after.len())])
    });
    let password_start = start + user.len() + 1;
    match password {
        Some(password) if is_among(password, "x-oauth-basic") => Some(start..start + user.len()),
        Some(password) => Some(password_start..password_start + password.len()),
        None => {
            // Git takes a token in place of the user. A Sentry address has a public id there.
            let (token, host) = user.split_once('@')?;
            let is_token = token.len() >= 20 && token.bytes().all(is_word_byte);
            (is_token && looks_random(token) && !head(host, 64).contains("sentry"))
                .then_some(start..start + token.len())
        }
    }
}

/// The password in `user:password@tcp(host)`, as Go's MySQL driver has it, whose `@` is at `end`.
pub(super) fn go_password(text: &str, end: usize) -> Option<Span> {
    let before = tail(&text[..end], 128);
    let (_, password) =
        tail(before, trailing(before, |byte| !ends_address(byte))).rsplit_once(':')?;
    (!is_sample(password) && !password.contains(')')).then_some(end - password.len()..end)
}

fn ends_address(byte: u8) -> bool {
    byte <= b' ' || matches!(byte, b'"' | b'\'' | b'`')
}

fn is_sample(password: &str) -> bool {
    is_among(password, "password pass passwd pwd mypassword token") || is_placeholder(password)
}

/// The password at the start of what follows the user's colon.
fn password(address: &str) -> Option<&str> {
    let authority = address.split('/').next()?;
    // People leave `@` and `/` in passwords unescaped.
    let end = authority.rfind('@').or_else(|| address.find('@'))?;
    let (password, host) = (&address[..end], &address[end + 1..]);
    // `http://localhost:80?to=me@example.com`, `http://localhost:80/users/@me`
    let digits = leading(password, |byte| byte.is_ascii_digit());
    let is_port = (2..=5).contains(&digits)
        && password[digits..].starts_with(['/', '?', ',', ';', '\\', ')', '<', '>', '|']);
    let is_path = password.contains('/')
        && (is_placeholder(authority) && !authority.is_empty() || !has_unusual_pairs(password, 4));
    let is_digest = host.starts_with("sha256:");
    (!is_port && !is_path && !is_digest && !is_sample(password)).then_some(password)
}
