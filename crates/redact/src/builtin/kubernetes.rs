//! The data of a Kubernetes secret, whose names say nothing, in YAML and in JSON.
//!
//! `kubectl` sorts the fields, so `data` comes before the `kind` that makes it secret. Each object's
//! values are therefore collected, and judged when the object ends.

use std::sync::LazyLock;

use memchr::memchr3_iter;
use memchr::memmem::Finder;

use super::random::looks_random;
use super::value::{Place, is_placeholder};
use super::{Span, is_word_byte, leading, tail, trailing};

/// Whether an object with this `kind` and `type` is a secret. The items of a list have no `kind`.
pub(crate) fn is_secret(kind: Option<&str>, type_name: Option<&str>) -> bool {
    match (kind, type_name) {
        (Some(kind), _) => kind == "Secret",
        (None, Some(name)) => name == "Opaque" || name.starts_with("kubernetes.io/"),
        (None, None) => false,
    }
}

pub(crate) fn is_data(key: &str) -> bool {
    matches!(key, "data" | "stringData")
}

/// Whether a value in a secret's data is removed whole. Text of several words is a template or a
/// file, in which the other patterns find the secrets.
pub(super) fn is_value(value: &str) -> bool {
    !matches!(value, "" | "null" | "~")
        && !value.starts_with(['|', '>', '{', '#'])
        && !value.starts_with("ENC[")
        && !value.contains(|c: char| c.is_whitespace() || c == '`')
        && !value.contains("$(")
        && !is_placeholder(value)
}

/// What a text holds of Kubernetes secrets.
#[derive(Default)]
pub(crate) struct Reading {
    pub(super) secrets: Vec<Span>,
    /// Where the object starts that may be a secret and has not ended with the text.
    pub(crate) open_from: Option<usize>,
    /// The first value of that object, if its `kind` is yet to come.
    pub(crate) undecided_from: Option<usize>,
}

pub(crate) fn read(text: &str) -> Reading {
    let mut reader = Reader { text, open: Vec::new(), reading: Reading::default() };
    if has_mark(text) {
        reader.yaml();
        reader.end();
        reader.json();
        reader.end();
    }
    reader.reading
}

/// Whether the text is worth reading, as very few are.
fn has_mark(text: &str) -> bool {
    static MARKS: LazyLock<[(&str, Finder<'_>); 2]> =
        LazyLock::new(|| [("kind", Finder::new("Secret")), ("apiVersion", Finder::new("v1"))]);
    MARKS
        .iter()
        .any(|(key, value)| value.find_iter(text.as_bytes()).any(|at| is_under(text, at, key)))
}

/// Whether the word is the value in `kind: Secret`.
pub(super) fn is_secret_kind(text: &str, word: Span) -> bool {
    &text[word.clone()] == "Secret" && is_under(text, word.start, "kind")
}

fn is_under(text: &str, value: usize, key: &str) -> bool {
    tail(&text[..value], 24).trim_end_matches([' ', ':', '"', '\'', '\\']).ends_with(key)
}

#[derive(Default)]
struct Object<'a> {
    start: usize,
    indent: usize,
    /// The key that it stands under, and its own latest key.
    under: &'a str,
    latest: &'a str,
    api_version: Option<&'a str>,
    kind: Option<&'a str>,
    type_name: Option<&'a str>,
    values: Vec<Span>,
}

impl Object<'_> {
    fn is_undecided(&self) -> bool {
        self.kind.is_none() && self.api_version == Some("v1")
    }
}

struct Reader<'a> {
    text: &'a str,
    open: Vec<Object<'a>>,
    reading: Reading,
}

impl<'a> Reader<'a> {
    fn yaml(&mut self) {
        let mut end = 0;
        for line in self.text.split_inclusive('\n') {
            let start = end;
            end += line.len();
            let body = without_margin(line);
            let content = body.trim_start_matches([' ', '-', '+']);
            let (marks, at) = (&body[..body.len() - content.len()], end - content.len());
            let (content, indent) = (content.trim_end(), marks.len());
            let is_separator = marks.contains("---");
            if !is_separator && (content.is_empty() || content.starts_with('#')) {
                continue;
            }
            let (key, value) = content.split_once(':').unwrap_or(("", content));
            // The first line may begin with the command that prints it.
            let key = key.trim_end_matches(['"', '\'']);
            let key = key.rsplit(['"', '\'']).next().unwrap_or(key);
            // In the first column, a dash may also be the mark of a diff.
            let is_item = marks.ends_with("- ");
            while self.open.last().is_some_and(|object| {
                let begins_next = is_item || (key == "apiVersion" && object.api_version.is_some());
                is_separator || object.indent > indent || (object.indent == indent && begins_next)
            }) {
                self.close();
            }
            if is_separator {
                continue;
            }
            if self.open.last().is_none_or(|object| object.indent < indent) {
                self.begin(start, indent);
            }
            let value = value.trim_start();
            let uncommented = value.split(" #").next().unwrap_or(value).trim_end();
            let unquoted = uncommented.trim_start_matches(['"', '\'']);
            let from = at + content.len() - value.len() + uncommented.len() - unquoted.len();
            let span = from..from + unquoted.trim_end_matches(['"', '\'']).len();
            match &mut self.open[..] {
                // Pretty JSON has the shape of YAML, but is read as what it is.
                _ if content.starts_with('"') && value.ends_with([',', '{']) => {}
                // A line of a long value.
                [.., secret, data, _] if is_data(data.under) => {
                    if key.is_empty() && is_base64(content) {
                        secret.values.push(span);
                    }
                }
                _ if key.is_empty() => {}
                _ => _ = self.field(key, span),
            }
        }
    }

    /// Does not tell strings from what is around them, so that JSON inside a string is read too:
    /// `kubectl apply` keeps a copy of the secret in an annotation.
    fn json(&mut self) {
        let (text, mut done) = (self.text, 0);
        for at in memchr3_iter(b'{', b'}', b':', text.as_bytes()) {
            match text.as_bytes()[at] {
                _ if at < done => {}
                b'{' => self.begin(at, 0),
                b'}' => self.close(),
                _ => {
                    let before = tail(&text[..at], 24).trim_end_matches([' ', '"', '\'', '\\']);
                    let key = tail(before, trailing(before, is_word_byte));
                    let after = at + 1 + leading(&text[at + 1..], |byte| byte == b' ');
                    let (place, start) = Place::Bare.after_quote(text, after);
                    let value = start..start + place.quoted_len(&text[start..]);
                    done = value.end;
                    if !self.field(key, value.clone()) && text[value].starts_with('{') {
                        done = start;
                    }
                }
            }
        }
    }

    /// Takes a field of the innermost object, and says whether that is some object's data.
    fn field(&mut self, key: &'a str, span: Span) -> bool {
        let value = &self.text[span.clone()];
        match &mut self.open[..] {
            [.., secret, data] if is_data(data.under) => {
                secret.values.extend(is_value(value).then_some(span));
                return true;
            }
            [.., object] => {
                object.latest = key;
                match key {
                    "apiVersion" => object.api_version = Some(value),
                    "kind" if !value.is_empty() => object.kind = Some(value),
                    "type" => object.type_name = Some(value),
                    _ => {}
                }
            }
            [] => {}
        }
        false
    }

    fn begin(&mut self, start: usize, indent: usize) {
        let under = self.open.last().map_or("", |parent| parent.latest);
        self.open.push(Object { start, indent, under, ..Object::default() });
    }

    fn close(&mut self) {
        let Some(object) = self.open.pop() else { return };
        if is_secret(object.kind, object.type_name) {
            self.reading.secrets.extend(object.values);
        } else if object.is_undecided() {
            // The output was cut before its `kind`, as by `head`.
            let encoded = object.values.into_iter().filter(|span| {
                let value = &self.text[span.clone()];
                is_base64(value) && (value.ends_with('=') || looks_random(value))
            });
            self.reading.secrets.extend(encoded);
        }
    }

    fn end(&mut self) {
        // Only an object that is at its data can bring more secrets, or be waiting for its `kind`.
        for object in &self.open {
            let is_waiting = object.is_undecided() && is_data(object.latest);
            if is_waiting || object.kind == Some("Secret") {
                self.reading.open_from.get_or_insert(object.start);
            }
            if is_waiting && let Some(first) = object.values.first() {
                self.reading.undecided_from.get_or_insert(first.start);
            }
        }
        while !self.open.is_empty() {
            self.close();
        }
    }
}

/// The line without the number that `cat -n` or an agent's file tool puts before it.
fn without_margin(line: &str) -> &str {
    let numbered = line.trim_start_matches(' ');
    let rest = numbered.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix(['\t', '→', ':']).filter(|_| rest.len() < numbered.len()).unwrap_or(line)
}

fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && (text.ends_with('=') || text.contains(char::is_uppercase))
}
