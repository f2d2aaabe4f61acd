//! What stands between a name and its value.

use super::random::looks_random;
use super::{is_among, leading};

const BLANKS: [char; 2] = [' ', '\t'];
/// What terminals draw tables with.
const BARS: [char; 6] = ['│', '┃', '║', '┆', '┊', '¦'];

/// How a value is joined to its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Join {
    /// `NAME=value`, with no spaces.
    Tight,
    /// The `>` of a tag.
    Tag,
    /// The sign between the cells of a table.
    Cell(char),
    /// The end of one element and the start of the next, as in a property list.
    Elements,
    /// Any other sign.
    Sign,
    /// Only white space, so the name may be a word of a sentence.
    Space,
}

/// What follows the signs that join a name to its value.
pub(super) fn after_join(gap: &str) -> Option<(Join, &str)> {
    let closed = gap.trim_start_matches(['\\', '"', '\'', '`', '*', '[', ']']);
    let is_quoted = closed.len() < gap.len();
    let rest = closed.trim_start_matches(BLANKS);
    let has_space = rest.len() < closed.len();
    if let Some(value) = after_value_field(rest) {
        return Some((Join::Sign, value));
    }
    if let Some(value) = after_elements(rest) {
        return Some((Join::Elements, value));
    }
    if let Some(separator) = rest.chars().next().filter(|sign| BARS.contains(sign)) {
        let value = rest[separator.len_utf8()..].trim_start_matches(BLANKS);
        return Some((Join::Cell(separator), value));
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
        "||" | "??" if opens_string => Some((Join::Sign, value)),
        "|" => Some((Join::Cell('|'), value)),
        "," if is_quoted && opens_string => Some((Join::Space, value)),
        "," => Some((Join::Cell(','), value)),
        "" if rest.starts_with(';') => {
            Some((Join::Cell(';'), rest[1..].trim_start_matches(BLANKS)))
        }
        "(" if opens_string => Some((Join::Space, value)),
        "" if has_space => match after_type(value) {
            Some(value) => Some((Join::Sign, value)),
            None => {
                // `Key 2: …`, a sentence, or a command that goes on in the next line.
                let numbered = value.trim_start_matches(|c: char| c.is_ascii_digit());
                let mut fillers =
                    [(numbered, ": "), (value, "is: "), (value, "is "), (value, "\\\n")]
                        .into_iter();
                let after = fillers.find_map(|(rest, filler)| rest.strip_prefix(filler));
                Some((Join::Space, after.unwrap_or(value).trim_start_matches(BLANKS)))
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

/// The value in `</key><string>…` or `</name><value>…`.
fn after_elements(rest: &str) -> Option<&str> {
    let (_, next) = rest.strip_prefix("</")?.split_once('>')?;
    let next = next.trim_start_matches(|c: char| c.is_ascii_whitespace() || "\\nrt".contains(c));
    let (tag, value) = next.strip_prefix('<')?.split_once('>')?;
    is_among(tag, "string data value").then(|| value.trim_ascii_start())
}

/// What follows `str = `, as in `api_key: str = "…"`.
fn after_type(rest: &str) -> Option<&str> {
    let is_type = |byte: u8| byte.is_ascii_alphanumeric() || b"_ &'[]<>|.?:,".contains(&byte);
    let (name, after) = rest.split_at(leading(rest, is_type));
    let value = after.strip_prefix('=')?.trim_start_matches(BLANKS);
    // Base64 ends in `=` too.
    let is_assignment = name.ends_with(' ') || (value.starts_with(['"', '\'']) && name.len() < 8);
    (is_assignment
        && (name.contains(['<', '[']) || !name.contains(','))
        && !name.split([' ', ',']).any(looks_random))
    .then(|| after_break(value))
}

/// Formatters and YAML's `|` and `>-` move a long value to the next line, indented.
fn after_break(rest: &str) -> &str {
    let line = rest.trim_start_matches(['|', '>', '-', '\r']).strip_prefix('\n');
    line.filter(|line| line.starts_with(BLANKS))
        .map_or(rest, |line| line.trim_start_matches(BLANKS))
}

/// The string in `Some("…")`, `b"…"` or `["…"]`, and the value after Markdown's `**`.
pub(super) fn after_wrapper(rest: &str) -> &str {
    let is_call = |byte: u8| byte.is_ascii_alphabetic() || matches!(byte, b':' | b'(' | b'[');
    let (wrapper, after) = rest.split_at(leading(rest, is_call));
    let wraps = wrapper.ends_with('(') || matches!(wrapper, "b" | "r" | "[");
    if wraps && after.starts_with(['"', '\'']) { after } else { rest.trim_start_matches("** ") }
}
