//! Telling the secrets among the built-in patterns' matches from the code that mentions one.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::patterns;

/// Where in the text the secret of a match lies, if it holds one.
type Locate = fn(&str, &Captures<'_>) -> Option<Range<usize>>;

pub(super) static FINDERS: LazyLock<[(Regex, Locate); 7]> = LazyLock::new(|| {
    let finders: [(&str, Locate); 7] = [
        (patterns::TOKEN, secret_part),
        (patterns::WORD_TOKEN, secret_part),
        (patterns::JSON_WEB_TOKEN, secret_part),
        (patterns::PRIVATE_KEY_HEADER, private_key),
        (patterns::URL_PASSWORD, url_password),
        (patterns::AUTHORIZATION, credentials),
        (patterns::ASSIGNMENT, assigned_value),
    ];
    finders.map(|(pattern, locate)| (compile(pattern), locate))
});

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("built-in patterns are valid")
}

/// The group named `secret`, or else the whole match.
pub(super) fn secret_part(_: &str, found: &Captures<'_>) -> Option<Range<usize>> {
    found.name("secret").or(found.get(0)).map(|part| part.range())
}

/// The secret that begins the value of a JSON field, by the rule for assignments.
pub(super) fn field_secret(name: &str, value: &str) -> Option<Range<usize>> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| compile(patterns::FIELD_NAME));
    static VALUE: LazyLock<Regex> = LazyLock::new(|| compile(patterns::FIELD_VALUE));
    let secret = VALUE.find(value).filter(|_| NAME.is_match(name))?;
    is_assigned_secret(name, secret.as_str()).then(|| secret.range())
}

fn assigned_value(text: &str, found: &Captures<'_>) -> Option<Range<usize>> {
    let (whole, secret) = (found.get(0)?, found.name("secret")?);
    let name =
        text[..whole.end() - secret.len()].trim_end_matches(['\\', '"', '\'', ' ', '\t', ':', '=']);
    is_assigned_secret(name, secret.as_str()).then(|| secret.range())
}

fn is_assigned_secret(name: &str, value: &str) -> bool {
    // The model needs these to ask for the next page.
    const CURSORS: [&str; 5] = ["page", "next", "continuation", "pagination", "sync"];
    let is_cursor = strip_suffix_any_case(name, "token").is_some_and(|stem| {
        let stem = stem.trim_end_matches(['_', '-', ' ']);
        CURSORS.iter().any(|cursor| strip_suffix_any_case(stem, cursor).is_some())
    });
    !is_cursor && looks_random(value)
}

fn strip_suffix_any_case<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(stem)
}

/// Names are made of words. Random text keeps switching between digits, capitals and small
/// letters, so its pieces are short.
fn looks_random(value: &str) -> bool {
    let pairs = || value.as_bytes().array_windows::<2>();
    let count = |fits: fn(&u8, &u8) -> bool| pairs().filter(|[a, b]| fits(a, b)).count();
    let into_digit = count(|a, b| a.is_ascii_alphabetic() && b.is_ascii_digit());
    let digit_into_small = count(|a, b| a.is_ascii_digit() && b.is_ascii_lowercase());
    let digit_into_capital = count(|a, b| a.is_ascii_digit() && b.is_ascii_uppercase());
    let into_capital = count(|a, b| a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let capitals = count(|a, b| a.is_ascii_uppercase() && b.is_ascii_uppercase());
    let with_digits = into_digit + digit_into_small + digit_into_capital;
    // Acronyms make a name switch often too, but much of it is still runs of small letters.
    let runs = value.split(|c: char| !c.is_ascii_lowercase()).map(str::len);
    let in_words: usize = runs.filter(|&len| len >= 3).sum();
    (with_digits >= 5 && with_digits * 8 >= value.len())
        || (into_capital >= 3
            && capitals >= 2
            && in_words * 2 < value.len()
            && (with_digits + into_capital + capitals) * 3 >= value.len())
}

fn credentials(_: &str, found: &Captures<'_>) -> Option<Range<usize>> {
    let secret = found.name("secret")?;
    let value = secret.as_str();
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    // Not `Bearer authentication`, `Bearer YOUR_API_KEY` or `Bearer cfg.token`.
    let mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_lowercase);
    let is_secret = match found.name("basic") {
        Some(_) => {
            value.len() % 4 == 0 && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase)
        }
        None => (value.len() >= 16 && mixed) || looks_random(value),
    };
    is_secret.then(|| secret.range())
}

fn url_password(_: &str, found: &Captures<'_>) -> Option<Range<usize>> {
    let secret = found.name("secret")?;
    let value = secret.as_str();
    // `http://localhost:80?to=me@example.com`
    let after_digits = value.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_port = (2..=5).contains(&(value.len() - after_digits.len()))
        && after_digits.starts_with(['?', ',', ';', '\\', ')', '<', '>', '|']);
    (!is_port && !is_placeholder(value) && found.name("digest").is_none()).then(|| secret.range())
}

/// `${PASSWORD}`, `{password}`, `<password>`, `$PASSWORD`, `%s`, `****` and their like.
fn is_placeholder(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_');
    let encloses = |open: &str, close: &str| value.contains(open) && value.ends_with(close);
    [("{", "}"), ("<", ">"), ("<", ">]"), ("$(", ")"), ("\\(", ")"), ("%(", ")s")]
        .iter()
        .any(|(open, close)| encloses(open, close))
        || (value.starts_with('[') && value.ends_with(']') && is_name(&value[1..value.len() - 1]))
        || value
            .strip_prefix(['$', '%'])
            .is_some_and(|name| is_name(name.trim_end_matches(['%', '1', '2', '3'])))
        || value.bytes().all(|b| b == b'*' || b == b'.')
}

/// The block that a header begins, if key material follows: with or without its footer, and also
/// with its lines numbered, quoted or escaped.
fn private_key(text: &str, found: &Captures<'_>) -> Option<Range<usize>> {
    /// Room for what stands between two lines of a key, or for the headers of an encrypted one.
    const GAP: usize = 200;
    static FULL_LINE: LazyLock<Regex> = LazyLock::new(|| compile("[A-Za-z0-9+/]{40,}=*"));
    static BARE_LINES: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^(?:(?:\r?\n|(?:\\r)?\\n)+[ \t]*[A-Za-z0-9+/=]{4,})+"));
    static FOOTER: LazyLock<Regex> =
        LazyLock::new(|| compile("^-----END [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"));

    let header = found.get(0)?;
    let rest = &text[header.end()..];
    // No further than the next header, which keeps many headers linear.
    let body = rest.find("-----").map_or(rest, |dashes| &rest[..dashes]);
    let footer = FOOTER.find(&rest[body.len()..]);

    let mut end = 0;
    for line in FULL_LINE.find_iter(body) {
        if line.start() - end > GAP
            || (end == 0 && !looks_random(line.as_str()) && !line.as_str().contains("AAAA"))
        {
            break;
        }
        end = line.end();
    }
    end += BARE_LINES.find(&body[end..]).map_or(0, |lines| lines.len());
    match footer {
        _ if end < 8 => None,
        Some(footer) if body.len() - end <= GAP => {
            Some(header.start()..header.end() + body.len() + footer.len())
        }
        _ => (end >= 16).then(|| header.start()..header.end() + end),
    }
}
