//! Values under a name that says they are secret: in settings, code, headers, flags and prose.

use std::iter;

use super::join::{Join, after_join, after_wrapper};
use super::name::{self, Kind};
use super::random::{has_unusual_pairs, looks_random};
use super::value::{self, Place, secret};
use super::{Span, command, head, is_among, is_word_byte, leading, tail, trailing};
use super::{kubernetes, record, signed};

/// How far a name may reach on each side of its keyword.
const NAME_BYTES: usize = 48;
/// How much may stand between a name and its value.
const GAP_BYTES: usize = 96;
/// The name under which every value in the data of a Kubernetes secret stands, whatever its key.
pub(crate) const SECRET_DATA: &str = "Secret.data";

/// Adds the secrets under the name that holds `keyword`, and says how far it has read.
pub(super) fn find(text: &str, keyword: Span, spans: &mut Vec<Span>) -> usize {
    if text[keyword.clone()].ends_with('=') {
        // The signature of a shared access address at Azure.
        if !signed::is_for_one_blob(text, keyword.end) {
            spans.extend(secret(text, keyword.end, Kind::Token, Place::Query));
        }
        return keyword.end;
    }
    let name_end = keyword.end + leading(head(&text[keyword.end..], NAME_BYTES), is_word_byte);
    let gap = head(&text[name_end..], GAP_BYTES);
    let Some((join, rest)) = after_join(gap) else { return name_end };
    let rest = after_wrapper(rest);
    let at = name_end + gap.len() - rest.len();

    let before = tail(&text[..keyword.start], NAME_BYTES);
    let mut name_start = keyword.start - trailing(before, is_word_byte);
    if text[..name_start].ends_with('\\') && text[name_start..].starts_with(['n', 'r', 't']) {
        name_start += 1;
    }
    let (before, name) = (tail(&text[..name_start], NAME_BYTES), &text[name_start..name_end]);
    let is_flag = name.starts_with('-');
    let place = match join {
        Join::Tight if signed::is_parameter(text, at) => return name_end,
        Join::Cell(separator @ (',' | ';')) if !begins_cell(before, separator) => return name_end,
        Join::Cell(separator) => Place::Cell(separator),
        Join::Elements => Place::Argument,
        Join::Tag if before.ends_with("name=\"") || before.ends_with("key=\"") => Place::Argument,
        Join::Tight if before.ends_with(['?', '&']) => Place::Query,
        Join::Tight if is_flag || before.ends_with(';') || is_variable(name) => Place::Argument,
        Join::Space if is_flag || (name == "password" && is_netrc(before)) => Place::Argument,
        Join::Tag if before.ends_with(['<', ':']) => Place::Argument,
        Join::Tag => return name_end,
        _ => Place::Bare,
    };
    let (place, start) = place.after_quote(text, at);
    if let Join::Cell(separator) = join
        && (is_variable(name) || before.ends_with('/'))
        && let Some(kind) = name::kind(name, "")
        && secret(text, start, kind, place).is_none()
    {
        spans.extend(record::later_cell(text, start, separator));
    }
    // Most names in code have a short word after them, and this is cheaper than reading the name.
    if !could_hold_secret(&text[start..]) || names_nothing(before, name, join, &text[at..]) {
        return name_end;
    }
    let word_before = before.strip_suffix([' ', '.']).unwrap_or("");
    let word_before = tail(word_before, trailing(word_before, is_word_byte));
    let kind = match name::kind(name, word_before) {
        None => return name_end,
        Some(Kind::AnyKey) if place == Place::Query => Kind::Token,
        Some(Kind::AnyKey) if name == "KEY" && join == Join::Tight => Kind::Token,
        Some(Kind::AnyKey) if is_among(name, "key keys") => return name_end,
        // Test runners print `PASS`, and branches and folders are called `auth`.
        Some(Kind::Password) if name == "PASS" && join != Join::Tight => Kind::AnyKey,
        Some(Kind::Authorization) if name == "auth" && join == Join::Space => Kind::AnyKey,
        Some(Kind::Password) if name == "sshpass" => {
            let flag = text[start..].strip_prefix("-p").map(|rest| rest.trim_start_matches(' '));
            spans.extend(flag.and_then(|rest| command::argument(text, text.len() - rest.len())));
            return name_end;
        }
        Some(Kind::AnyKey) if matches!(join, Join::Space | Join::Cell(_)) && !is_flag => {
            return name_end;
        }
        Some(Kind::Password | Kind::Cookies) if join == Join::Space && place == Place::Bare => {
            Kind::Token
        }
        Some(kind) => kind,
    };
    values(text, start, kind, place, spans).max(name_end)
}

/// Whether the name is a test's verdict or a file, or else `value` is the next pair of a log line.
fn names_nothing(before: &str, name: &str, join: Join, value: &str) -> bool {
    let is_verdict =
        name == "PASS" && (before.ends_with("--- ") || head(value, 4).eq_ignore_ascii_case("test"));
    let is_file = name.ends_with("passwd") && (before.ends_with('/') || name == "htpasswd");
    match join {
        Join::Tight | Join::Cell(_) | Join::Elements => false,
        Join::Space if !name.starts_with('-') && value::begins_pair(value) => true,
        Join::Space | Join::Sign | Join::Tag => is_verdict || is_file,
    }
}

/// Whether a name after this text is a whole cell. Code has commas and semicolons too.
fn begins_cell(before: &str, separator: char) -> bool {
    let before = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "/._-".contains(c));
    let starts = ['\n', '\t', '→', '"', '\\', ':', '+', separator];
    before.is_empty() || (before.ends_with(starts) && !before.ends_with("::"))
}

/// Adds the secrets in the string of a JSON field.
pub(crate) fn in_field(name: &str, text: &str, spans: &mut Vec<Span>) {
    let name = tail(name, 2 * NAME_BYTES);
    if name == SECRET_DATA {
        spans.extend(kubernetes::is_value(text).then_some(0..text.len()));
    } else if could_hold_secret(text)
        && !is_among(name, "key keys")
        && let Some(kind) = name::kind(name, "")
    {
        values(text, 0, kind, Place::Field, spans);
    }
}

/// Whether [`in_field`] finds nothing under this name, whatever the text.
pub(crate) fn is_plain_field(name: &str) -> bool {
    let name = tail(name, 2 * NAME_BYTES);
    name != SECRET_DATA && name::kind(name, "").is_none()
}

/// Whether there is a long word among the first two, of which the first may be a scheme.
fn could_hold_secret(text: &str) -> bool {
    let mut words = head(text, 48).as_bytes().split(u8::is_ascii_whitespace).take(2);
    words.any(|word| {
        word.len() >= value::SHORTEST
            && (word.len() >= 14 || word.iter().any(|byte| !byte.is_ascii_lowercase()))
    })
}

/// Says how far it has read.
fn values(text: &str, start: usize, kind: Kind, place: Place, spans: &mut Vec<Span>) -> usize {
    match kind {
        Kind::Cookies => return cookies(text, start, spans),
        Kind::Authorization => spans.extend(credentials(text, start, place)),
        _ => {
            let first = secret(text, start, kind, place);
            spans.extend(iter::successors(first, |last| next_in_list(text, last.end, kind)));
        }
    }
    0
}

/// The secret in the next string of a list, after the one whose closing quote is at `end`.
fn next_in_list(text: &str, end: usize, kind: Kind) -> Option<Span> {
    let gap = head(&text[end..], GAP_BYTES);
    let next = gap.strip_prefix(['"', '\''])?.strip_prefix(',')?.trim_ascii_start();
    let (place, start) = Place::Bare.after_quote(text, end + gap.len() - next.len());
    // An item has no name of its own, and may be the next field or argument.
    let item = secret(text, start, Kind::Token, place).filter(|_| place != Place::Bare)?;
    let after = text[item.end..].strip_prefix(['"', '\''])?;
    let is_item =
        !after.starts_with(':') && !text[item.clone()].trim_end_matches('=').contains('=');
    (is_item && matches!(kind, Kind::Token | Kind::TokenOrName)).then_some(item)
}

fn is_variable(name: &str) -> bool {
    !name.contains(char::is_lowercase)
}

/// In `.netrc`, the password follows the login, on the same line or the next.
fn is_netrc(before: &str) -> bool {
    before.split_ascii_whitespace().nth_back(1) == Some("login")
}

/// The credentials of an `Authorization` header, with any scheme or none.
fn credentials(text: &str, start: usize, place: Place) -> Option<Span> {
    let rest = head(&text[start..], 32);
    let scheme = &rest[..leading(rest, |byte| byte.is_ascii_alphabetic() || byte == b'-')];
    if !rest[scheme.len()..].starts_with(' ') || looks_random(scheme) {
        return secret(text, start, Kind::Token, place);
    }
    let start = start + scheme.len() + 1;
    if !scheme.eq_ignore_ascii_case("basic") {
        return secret(text, start, Kind::Token, place);
    }
    // A short user and password give too little base64 to look random.
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=');
    let value = &text[start..start + leading(&text[start..], is_base64)];
    let is_encoded = value.len().is_multiple_of(4) && has_unusual_pairs(value, 2);
    (value.len() >= 8 && (is_encoded || looks_random(value))).then_some(start..start + value.len())
}

/// Adds the random values among `a=1; b=2`, and says how far it has read.
fn cookies(text: &str, mut at: usize, spans: &mut Vec<Span>) -> usize {
    let is_value = |byte: u8| byte.is_ascii_graphic() && !b";,\"'\\".contains(&byte);
    let first = at;
    loop {
        let name =
            leading(head(&text[at..], NAME_BYTES), |byte| is_word_byte(byte) || byte == b'.');
        let Some(rest) = text[at + name..].strip_prefix('=') else {
            // A setting such as `COOKIE` holds one value.
            spans.extend(
                (at == first).then(|| secret(text, at, Kind::Token, Place::Bare)).flatten(),
            );
            return at;
        };
        let start = at + name + 1;
        let end = start + leading(rest, is_value);
        spans.extend(secret(&text[..end], start, Kind::Token, Place::Field));
        let Some(next) = text[end..].strip_prefix(';') else { return end };
        at = text.len() - next.trim_start_matches(' ').len();
    }
}
