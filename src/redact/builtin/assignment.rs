//! Values under a name that says they are secret: in settings, code, headers, flags and prose.

use super::name::{self, Kind};
use super::random::{has_unusual_pairs, looks_random};
use super::value::{self, Place, secret};
use super::{Span, command, head, is_among, is_word_byte, leading, tail, trailing};

/// How far a name may reach on each side of its keyword.
const NAME_BYTES: usize = 48;
/// How much may stand between a name and its value.
const GAP_BYTES: usize = 96;
const BLANKS: [char; 2] = [' ', '\t'];

/// How a value is joined to its name.
#[derive(Clone, Copy, PartialEq)]
enum Join {
    /// `NAME=value`, with no spaces.
    Tight,
    /// The `>` of a tag.
    Tag,
    /// Any other sign.
    Sign,
    /// Only white space, so the name may be a word of a sentence.
    Space,
}

/// Adds the secrets under the name that holds `keyword`, and says how far it has read.
pub(super) fn find(text: &str, keyword: Span, spans: &mut Vec<Span>) -> usize {
    if text[keyword.clone()].ends_with('=') {
        // The signature of a shared access address at Azure.
        spans.extend(secret(text, keyword.end, Kind::Token, Place::Query));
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
        Join::Tight if before.ends_with(['?', '&']) => Place::Query,
        Join::Tight if is_flag || before.ends_with(';') || is_variable(name) => Place::Argument,
        Join::Space if is_flag || (name == "password" && is_netrc(before)) => Place::Argument,
        Join::Tag if before.ends_with(['<', ':']) => Place::Argument,
        Join::Tag => return name_end,
        _ => Place::Bare,
    };
    let (place, start) = place.after_quote(text, at);
    // Most names in code have a short word after them, and this is cheaper than reading the name.
    if !could_hold_secret(&text[start..]) {
        return name_end;
    }
    let word_before = before.strip_suffix([' ', '.']).unwrap_or("");
    let word_before = tail(word_before, trailing(word_before, is_word_byte));
    let kind = match name::kind(name, word_before) {
        None => return name_end,
        Some(Kind::AnyKey) if place == Place::Query => Kind::Token,
        Some(Kind::AnyKey) if name == "KEY" && join == Join::Tight => Kind::Token,
        Some(Kind::AnyKey) if is_among(name, "key keys") => return name_end,
        Some(Kind::Password) if name == "sshpass" => {
            let flag = text[start..].strip_prefix("-p").map(|it| it.trim_start_matches(' '));
            spans.extend(flag.and_then(|rest| command::argument(text, text.len() - rest.len())));
            return name_end;
        }
        Some(Kind::AnyKey) if join == Join::Space && !is_flag => return name_end,
        Some(Kind::Password | Kind::Cookies) if join == Join::Space && place == Place::Bare => {
            Kind::Token
        }
        Some(kind) => kind,
    };
    values(text, start, kind, place, spans).max(name_end)
}

/// Adds the secrets in the string of a JSON field.
pub(in crate::redact) fn in_field(name: &str, text: &str, spans: &mut Vec<Span>) {
    let name = tail(name, 2 * NAME_BYTES);
    if could_hold_secret(text)
        && !is_among(name, "key keys")
        && let Some(kind) = name::kind(name, "")
    {
        values(text, 0, kind, Place::Field, spans);
    }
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
        _ => spans.extend(secret(text, start, kind, place)),
    }
    0
}

fn is_variable(name: &str) -> bool {
    !name.contains(char::is_lowercase)
}

/// In `.netrc`, the password follows the login, on the same line or the next.
fn is_netrc(before: &str) -> bool {
    before.split_ascii_whitespace().nth_back(1) == Some("login")
}

/// What follows the signs that join a name to its value.
fn after_join(gap: &str) -> Option<(Join, &str)> {
    let closed = gap.trim_start_matches(['\\', '"', '\'', '`', '*', '[', ']']);
    let is_quoted = closed.len() < gap.len();
    let rest = closed.trim_start_matches(BLANKS);
    let has_space = rest.len() < closed.len();
    if let Some(value) = after_value_field(rest) {
        return Some((Join::Sign, value));
    }
    let signs =
        leading(rest, |byte| matches!(byte, b'=' | b':' | b'>' | b'?' | b'|' | b',' | b'('));
    let (sign, after) = rest.split_at(signs);
    let value = after.trim_start_matches(BLANKS);
    let opens_string = value.trim_start_matches('\\').starts_with(['"', '\'']);
    match sign {
        "=" if !has_space && value.len() == after.len() => Some((Join::Tight, value)),
        ":" => Some((Join::Sign, after_type(value).unwrap_or_else(|| after_break(value)))),
        "=" | ":=" | "=>" | "?=" | "==" | "===" => Some((Join::Sign, after_break(value))),
        ">" if !has_space => Some((Join::Tag, after)),
        "|" if has_space => Some((Join::Space, value)),
        "," if is_quoted && opens_string => Some((Join::Space, value)),
        "(" if opens_string => Some((Join::Space, value)),
        "" if has_space => match after_type(value) {
            Some(value) => Some((Join::Sign, value)),
            None => {
                let verb = ["is: ", "is "].iter().find_map(|verb| value.strip_prefix(verb));
                Some((Join::Space, verb.unwrap_or(value)))
            }
        },
        // A value that itself begins with one of the signs.
        _ => rest.strip_prefix('=').filter(|_| !has_space).map(|value| (Join::Tight, value)),
    }
}

/// The value of a pair such as `name: API_KEY` and `value: …`, in YAML, JSON or XML.
fn after_value_field(rest: &str) -> Option<&str> {
    let is_between = |c: char| c.is_ascii_whitespace() || matches!(c, ',' | '"' | '\\');
    let field = rest.trim_start_matches(is_between);
    let after = field.strip_prefix("value").or_else(|| field.strip_prefix("Value"))?;
    let value = after.trim_start_matches(['\\', '"']).strip_prefix([':', '='])?;
    Some(value.trim_start_matches(BLANKS))
}

/// What follows `str = `, as in `api_key: str = "…"`.
fn after_type(rest: &str) -> Option<&str> {
    let is_type = |byte: u8| byte.is_ascii_alphanumeric() || b"_ &'[]<>|.?:".contains(&byte);
    let (name, after) = rest.split_at(leading(rest, is_type));
    let value = after.strip_prefix('=')?.trim_start_matches(BLANKS);
    // Base64 ends in `=` too.
    let is_assignment = name.ends_with(' ') || (value.starts_with(['"', '\'']) && name.len() < 8);
    (is_assignment && !name.split(' ').any(looks_random)).then(|| after_break(value))
}

/// Formatters and YAML's `|` and `>-` move a long value to the next line, indented.
fn after_break(rest: &str) -> &str {
    let line = rest.trim_start_matches(['|', '>', '-', '\r']).strip_prefix('\n');
    line.filter(|line| line.starts_with(BLANKS)).map_or(rest, |it| it.trim_start_matches(BLANKS))
}

/// The string in `Some("…")`, `b"…"` or `["…"]`, and the value after Markdown's `**`.
fn after_wrapper(rest: &str) -> &str {
    let is_call = |byte: u8| byte.is_ascii_alphabetic() || matches!(byte, b':' | b'(' | b'[');
    let (wrapper, after) = rest.split_at(leading(rest, is_call));
    let wraps = wrapper.ends_with('(') || matches!(wrapper, "b" | "r" | "[");
    if wraps && after.starts_with(['"', '\'']) { after } else { rest.trim_start_matches("** ") }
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
    spans.extend(
        secret(text, at, Kind::Token, Place::Bare).filter(|it| !text[it.clone()].contains('=')),
    );
    loop {
        let name = leading(head(&text[at..], NAME_BYTES), |it| is_word_byte(it) || it == b'.');
        let Some(rest) = text[at + name..].strip_prefix('=') else { return at };
        let start = at + name + 1;
        let end = start + leading(rest, is_value);
        spans.extend(secret(&text[..end], start, Kind::Token, Place::Field));
        let Some(next) = text[end..].strip_prefix(';') else { return end };
        at = text.len() - next.trim_start_matches(' ').len();
    }
}
