//! The secrets that every redactor finds.
//!
//! Searches for short literals find the places that are worth a look, and plain code reads what
//! stands there. That starts faster than regular expressions, which matters to a process that
//! redacts a few strings and exits. A look that finds nothing reads a bounded stretch, and the
//! search goes on after a secret, so the time is linear.

mod assignment;
pub(super) mod color;
mod command;
pub(super) mod dotenv;
mod join;
pub(super) mod kubernetes;
mod name;
mod password_file;
mod private_key;
mod random;
mod record;
mod signed;
mod store_command;
mod token;
mod url;
mod value;

use std::iter;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use smallvec::SmallVec;

pub(super) use self::assignment::{SECRET_DATA, in_field, is_plain_field};
use self::name::Kind;
pub(super) use self::token::may_begin_token;

/// Where in a text a secret lies.
pub(super) type Span = Range<usize>;

/// The length of the shortest text that can hold a secret: a piece of a web address.
const SHORTEST: usize = 6;

/// What a literal may be part of.
#[derive(Clone, Copy)]
enum Keyword {
    Name,
    Url,
    GoAddress,
    PrivateKey,
    UserFlag,
    PasswordFlag,
    SqlPassword,
    ApiVersion,
    SecureString,
    EscapedColor,
}

/// The search is fastest for a few literals that all have four bytes, so there are several.
const KEYWORDS: [&[(Keyword, &[&str])]; 3] = [
    &[
        (Keyword::Name, &["key", "Key", "KEY", "pwd", "Pwd", "PWD", "_pw", "_PW"]),
        (Keyword::Url, &["://", ":\\/\\/"]),
        (Keyword::EscapedColor, &["1b[", "1B[", "33["]),
    ],
    &[
        (Keyword::Name, &["token", "Token", "TOKEN", "secret", "Secret", "SECRET"]),
        (Keyword::Name, &["pass", "Pass", "PASS", "auth", "Auth", "AUTH"]),
        (Keyword::Name, &["bearer", "Bearer", "BEARER", "cookie", "Cookie", "COOKIE"]),
        (Keyword::Name, &["cred", "Cred", "CRED", "_PAT"]),
    ],
    &[
        (Keyword::Name, &["&sig="]),
        (Keyword::GoAddress, &["@tcp("]),
        (Keyword::PrivateKey, &[private_key::BEGIN]),
        (Keyword::UserFlag, &[" -u ", "-user ", "-user="]),
        (Keyword::PasswordFlag, &["mysql", "mariadb", "mongo", "redis-cli", "login "]),
        (Keyword::SqlPassword, &["IFIED BY ", "ified by "]),
        (Keyword::ApiVersion, &["apiVersion"]),
        (Keyword::SecureString, &["SecureString"]),
    ],
];

/// Each search, and the keyword of each of its literals.
static SEARCHES: LazyLock<[(AhoCorasick, Vec<Keyword>); 3]> = LazyLock::new(|| {
    KEYWORDS.map(|group| {
        let pairs = group.iter().flat_map(|&(keyword, all)| all.iter().zip(iter::repeat(keyword)));
        let (literals, keywords): (Vec<&str>, Vec<Keyword>) = pairs.unzip();
        // The default, a full table, takes several times as long to build.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::ContiguousNFA)).match_kind(MatchKind::LeftmostFirst);
        (builder.build(literals).expect("the literals are few and short"), keywords)
    })
});

/// Adds the secrets of the text to `spans`. They may overlap.
pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    if text.len() >= SHORTEST && (find_as_is(text, spans) || color::has_escape(text)) {
        color::find_in_lines(text, spans, |line, spans| _ = find_as_is(line, spans));
    }
}

/// Adds what the model may read and a record may not hold.
pub(super) fn find_for_records(text: &str, spans: &mut Vec<Span>) {
    signed::find(text, spans);
    if color::has_escape(text) {
        color::find_in_lines(text, spans, signed::find);
    }
}

/// Whether the text holds a token that its issuer marks with a prefix, or a private key.
pub fn has_well_known_secret(text: &str) -> bool {
    let mut spans = Vec::new();
    token::find(text, &mut spans);
    let mut headers = text.match_indices(private_key::BEGIN);
    !spans.is_empty() || headers.any(|(start, _)| private_key::block(text, start).is_some())
}

/// Says whether the text may have colour codes that are spelled out, as in a JSON string.
fn find_as_is(text: &str, spans: &mut Vec<Span>) -> bool {
    let known = spans.len();
    token::find(text, spans);
    spans.extract_if(known.., |token| signed::is_key_id(text, token.start)).for_each(drop);
    password_file::find(text, spans);
    let (mut has_color, mut has_manifest, mut secure_done) = (false, false, 0);
    for (search, keywords) in &*SEARCHES {
        let (mut done, mut ahead) = (0, 0..0);
        for found in search.find_iter(text) {
            let keyword = keywords[found.pattern()];
            // Other secrets may stand before these values, so the search does not skip to their ends.
            if matches!(keyword, Keyword::Name)
                && found.start() >= done
                && !ahead.contains(&found.start())
            {
                let known = spans.len();
                spans.extend(record::named_value(text, found.range()));
                store_command::find(text, found.range(), spans);
                ahead = spans[known..].iter().max_by_key(|span| span.end).cloned().unwrap_or(ahead);
            }
            let known = spans.len();
            has_manifest |= kubernetes::is_secret_kind(text, found.range());
            match keyword {
                Keyword::ApiVersion => has_manifest = true,
                Keyword::SecureString => {
                    if found.start() >= secure_done
                        && let Some(value) = secure_string(text, found.start())
                    {
                        secure_done = value.end;
                        spans.push(value);
                    }
                    // Other secrets may stand before this value too.
                    continue;
                }
                _ if found.start() < done => {}
                Keyword::Name => done = assignment::find(text, found.range(), spans),
                Keyword::Url => spans.extend(url::credentials(text, found.end())),
                Keyword::GoAddress => spans.extend(url::go_password(text, found.start())),
                Keyword::PrivateKey => spans.extend(private_key::block(text, found.start())),
                Keyword::UserFlag => spans.extend(command::user_password(text, found.end())),
                Keyword::PasswordFlag => spans.extend(command::password_flag(text, found.range())),
                Keyword::SqlPassword => spans.extend(command::sql_password(text, found.range())),
                Keyword::EscapedColor => has_color = true,
            }
            done = spans[known..].last().map_or(done, |span| span.end.max(done));
        }
    }
    if has_manifest {
        spans.extend(kubernetes::read(text).secrets);
    }
    has_color
}

/// The value of the encrypted parameter at AWS whose type stands at `at`, whatever its name.
fn secure_string(text: &str, at: usize) -> Option<Span> {
    let label = tail(&text[..at], 16).trim_end_matches([' ', ':', '=', '"', '\\']);
    if label.ends_with("Type") {
        record::value(text, at, "Name", Kind::Password)
    } else {
        store_command::secure_parameter(text, at)
    }
}

/// How many bytes at the start of the text fit.
pub(super) fn leading(text: &str, fits: impl Fn(u8) -> bool) -> usize {
    text.bytes().position(|byte| !fits(byte)).unwrap_or(text.len())
}

/// How many bytes at the end of the text fit.
fn trailing(text: &str, fits: impl Fn(u8) -> bool) -> usize {
    text.bytes().rev().position(|byte| !fits(byte)).unwrap_or(text.len())
}

/// The start of the text, in at most this many bytes.
pub(super) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The end of the text, in at most this many bytes.
pub(super) fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Whether the word is in a list of lower-case words with spaces between them.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    let lower: SmallVec<[u8; 32]> = word.bytes().map(|byte| byte.to_ascii_lowercase()).collect();
    // Most words are not in the list, and a search says so much sooner than a walk.
    str::from_utf8(&lower)
        .is_ok_and(|lower| list.contains(lower) && list.split(' ').any(|own| own == lower))
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}
