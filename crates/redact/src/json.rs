//! Redacting JSON text in one pass. All that is no secret keeps its bytes.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::fmt;

use tower_tool_text::changes::owned;
use tower_tool_text::json::{self as json_text, Reader, Splice, Token, quote, requote, unquote};

use super::scan::Scanner;
use super::{MARKER, Redactor, builtin, label};

/// A host's secret that is shorter than this may be a common word, such as `postgres`.
const SHORTEST_IN_NAME: usize = 12;

/// What may be removed from a key or a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    /// Every secret.
    Data,
    /// It is of no use once changed, so only a secret that is no chance match.
    Name,
    /// Nothing. The fields of an object still have their own treatment.
    Keep,
    /// Nothing, at any depth.
    Skip,
}

/// A place in a document whose format is known.
pub trait Place: Copy {
    /// How a value in this place is treated.
    fn treatment(self) -> Treatment;

    /// How the `key` of an object in this place is treated, and the place of its value.
    fn field(self, key: &str, object: &Labels<'_>) -> (Treatment, Self);

    /// The place of the items of a list in this place.
    fn item(self) -> Self;
}

/// Any place in a user's data.
#[derive(Clone, Copy)]
struct Anywhere;

impl Place for Anywhere {
    fn treatment(self) -> Treatment {
        Treatment::Data
    }

    fn field(self, _: &str, _: &Labels<'_>) -> (Treatment, Self) {
        (Treatment::Data, self)
    }

    fn item(self) -> Self {
        self
    }
}

/// The fields of an object that say what its other fields hold. They may come after those, so they
/// are looked up ahead, once and only if needed.
#[derive(Debug)]
pub struct Labels<'a> {
    object: &'a str,
    found: OnceCell<Vec<(&'static str, Cow<'a, str>)>>,
}

impl<'a> Labels<'a> {
    /// The string under `key`, which is `type`, `mode`, `uri` or a field that names a value.
    pub fn get(&self, key: &str) -> Option<Cow<'a, str>> {
        self.find(key).cloned()
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.find(key).map(|text| &**text)
    }

    fn find(&self, key: &str) -> Option<&Cow<'a, str>> {
        let found = self.found.get_or_init(|| {
            let mut found = Vec::new();
            for (key, value) in json_text::fields(self.object).into_iter().flatten() {
                let (key, mut known) = (unquote(key), label::KEYS.iter().chain(&["mode", "uri"]));
                if let Some(&key) = known.find(|known| **known == key) {
                    // Of a repeated key, the last counts.
                    found.retain(|(earlier, _)| *earlier != key);
                    found.extend(value.starts_with('"').then(|| (key, unquote(value))));
                }
            }
            found
        });
        found.iter().find(|(known, _)| *known == key).map(|(_, text)| text)
    }
}

/// Valid JSON without its secrets, if it has any. It must have passed
/// [`json_text::check_depth`].
pub fn redact_json(redactor: &Redactor, json: &str) -> Option<String> {
    redact_document(redactor, json, Anywhere)
}

/// As [`redact_json`], for a document with parts that must stay intact.
pub fn redact_document(redactor: &Redactor, json: &str, root: impl Place) -> Option<String> {
    redact_with(redactor, json, root, &Twin::default())
}

/// A text that the JSON may hold too, as an MCP result often has one file both as text and in its
/// structured value. It is then searched only once.
#[derive(Default)]
pub struct Twin<'a> {
    text: &'a str,
    /// Set once the text has been met in the JSON, to its redacted copy if it has a secret.
    redacted: Cell<Option<Option<String>>>,
}

impl<'a> Twin<'a> {
    /// Looks out for `text`.
    pub fn new(text: &'a str) -> Self {
        Self { text, redacted: Cell::default() }
    }

    /// As [`redact_json`].
    pub fn redact_json(&self, redactor: &Redactor, json: &str) -> Option<String> {
        redact_with(redactor, json, Anywhere, self)
    }

    /// The text without its secrets, if it has any. `redactor` is the one that the JSON had.
    pub fn redact(&self, redactor: &Redactor, text: &str) -> Option<String> {
        let known = if std::ptr::eq(self.text, text) { self.redacted.take() } else { None };
        known.unwrap_or_else(|| owned(redactor.redact(text)))
    }
}

impl fmt::Debug for Twin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Twin").finish_non_exhaustive()
    }
}

fn redact_with(
    redactor: &Redactor,
    json: &str,
    root: impl Place,
    twin: &Twin<'_>,
) -> Option<String> {
    let (reader, copy) = (Reader::new(json), Splice::new(json));
    let mut pass = Pass { scanner: redactor.scanner(), reader, copy, twin };
    pass.value("", root);
    pass.copy.finish()
}

struct Pass<'a, 'twin> {
    scanner: Scanner<'a>,
    reader: Reader<'a>,
    copy: Splice<'a>,
    twin: &'a Twin<'twin>,
}

impl Pass<'_, '_> {
    /// Redacts the next value, which stands under `name`. `None` at the end of a list.
    fn value(&mut self, name: &str, place: impl Place) -> Option<()> {
        let (treatment, start) = (place.treatment(), self.reader.rest());
        if treatment == Treatment::Skip {
            return self.reader.value().map(drop);
        }
        match self.reader.next()? {
            Token::Object => {
                self.object(name, &Labels { object: start, found: OnceCell::new() }, place)
            }
            Token::List => while self.value(name, place.item()).is_some() {},
            Token::String(json) => {
                if let Some(new) = self.redacted_string(treatment, name, json) {
                    self.copy.replace(json, &new);
                }
            }
            Token::Literal("true" | "false" | "null") => {}
            Token::Literal(number) => {
                if self.scanner.reads_numbers()
                    && let Cow::Owned(redacted) = match treatment {
                        Treatment::Data => self.scanner.redact_number(name, number),
                        _ => self.redact(treatment, "", number),
                    }
                {
                    self.copy.replace(number, &quote(&redacted));
                }
            }
            Token::Key(_) | Token::End => return None,
        }
        Some(())
    }

    fn object(&mut self, name: &str, labels: &Labels<'_>, place: impl Place) {
        let mut marked = MarkedKeys::default();
        while let Some(Token::Key(json)) = self.reader.next() {
            let key = unquote(json);
            let (treatment, inner) = place.field(&key, labels);
            let redacted = self.redact(treatment, "", &key);
            if redacted.contains(MARKER) {
                let free = marked.free(&redacted);
                if free != key {
                    self.copy.replace(json, &quote(&free));
                }
            }
            self.value(label::name_of(name, &redacted, |label| labels.text(label)), inner);
        }
    }

    fn redacted_string(&self, treatment: Treatment, name: &str, json: &str) -> Option<String> {
        let text = unquote(json);
        let redacted = owned(self.redact(treatment, name, &text));
        let new = redacted.as_ref().map(|redacted| requote(json, &text, redacted, MARKER));
        if !text.is_empty()
            && text == self.twin.text
            && treatment == Treatment::Data
            && self.scanner.ignores(name)
        {
            self.twin.redacted.set(Some(redacted));
        }
        new
    }

    fn redact<'t>(&self, treatment: Treatment, name: &str, text: &'t str) -> Cow<'t, str> {
        match treatment {
            Treatment::Data => self.scanner.redact_field(name, text),
            Treatment::Name if self.has_telling_secret(name, text) => {
                self.scanner.redact_field(name, text)
            }
            Treatment::Name | Treatment::Keep | Treatment::Skip => text.into(),
        }
    }

    fn has_telling_secret(&self, name: &str, text: &str) -> bool {
        let mut built_in = Vec::new();
        builtin::find(text, &mut built_in);
        !built_in.is_empty()
            || (text.len() >= SHORTEST_IN_NAME
                && self.scanner.find(name, text).iter().any(|span| span.len() >= SHORTEST_IN_NAME))
    }
}

/// The keys of one object that hold a marker, and so may clash.
#[derive(Default)]
struct MarkedKeys {
    taken: HashSet<String>,
    clashes: usize,
}

impl MarkedKeys {
    /// A clash gets a number, so that no field is lost.
    fn free(&mut self, key: &str) -> String {
        let mut free = key.to_owned();
        while !self.taken.insert(free.clone()) {
            self.clashes += 1;
            free = format!("{key} ({})", self.clashes + 1);
        }
        free
    }
}
