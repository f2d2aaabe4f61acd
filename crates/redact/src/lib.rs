//! Finds secrets, and removes them from text, JSON and streams. Start with [`Redactor`].
//!
//! `tower_tool::redact` re-exports what its users need, and has the guide.

#![forbid(unsafe_code)]

mod builtin;
mod excerpt;
mod json;
mod label;
mod personal;
mod pieces;
mod scan;
mod unfinished;
mod value;
mod view;
mod writer;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::builtin::dotenv::secrets as dotenv_secrets;
pub use self::builtin::has_well_known_secret;
pub use self::excerpt::Excerpt;
pub use self::json::{Labels, Place, Treatment, Twin, redact_document, redact_json};
pub use self::personal::widen_gap;
pub use self::pieces::Pieces;
use self::scan::{Exact, Scanner};
use self::view::Limits;
pub use self::view::STRING_BYTES;
pub use self::view::altered::{Alteration, Alterations};
pub use self::writer::RedactWriter;

/// What stands in place of a secret.
pub const MARKER: &str = "[REDACTED]";

/// How much of a call's input and result its events carry. What they carry is always redacted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Detail {
    /// Commands, paths, addresses and short values are whole. Bulk, such as a file's content or a
    /// long result, is shortened.
    #[default]
    Summary,
    /// Everything.
    Whole,
    /// Nothing.
    None,
}

/// Replaces secrets with `[REDACTED]`.
///
/// It knows well-known key and token formats, private key blocks, passwords in URLs, credentials in
/// headers and flags, and values that look like secrets under names such as `api_key`. Add
/// your own formats with [`with_pattern`](Self::with_pattern) and the values that you hold with
/// [`add_secret`](Self::add_secret). Code that only mentions a secret stays as it is, and redacting
/// twice equals redacting once.
///
/// It guards against accidents. A secret that was encoded or split up is not found.
///
/// ```
/// # use tower_tool_redact::Redactor;
/// let redactor = Redactor::new().with_pattern("ACME-[0-9]{8}")?;
/// redactor.add_secret("correct horse");
///
/// assert_eq!(redactor.redact("ACME-12345678, correct horse"), "[REDACTED], [REDACTED]");
/// assert_eq!(redactor.redact("token = cfg.token"), "token = cfg.token");
/// # Ok::<(), tower_tool_redact::InvalidPattern>(())
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    patterns: Option<Arc<Vec<Regex>>>,
    secrets: Arc<RwLock<Secrets>>,
    detail: Detail,
    audience: Audience,
    personal_data: bool,
}

/// Who reads the redacted text. Secrets are kept from all.
#[derive(Clone, Copy, Default, PartialEq)]
enum Audience {
    /// Those who act on it now: the model, and a person who is asked.
    #[default]
    Participants,
    /// Whoever reads events, journals, the store or logs, and has no need of what a task uses.
    Records,
}

#[derive(Default)]
struct Secrets {
    /// Each text to look for, with the length of its label.
    spellings: HashMap<String, usize>,
    /// Built on first use, so that adding many values builds it once.
    finder: OnceLock<Arc<Exact>>,
}

/// A value that is known to be a secret.
pub struct Secret {
    /// The label and the value, plain and as they are spelled inside a JSON string.
    spellings: [(String, usize); 2],
}

/// Shows nothing of it.
impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

impl Secret {
    fn anywhere(value: &str) -> Self {
        Self::after("", value)
    }

    /// A value that is removed only where `label` stands just before it.
    fn after(label: &str, value: &str) -> Self {
        let in_json = |text: &str| {
            let quoted = Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let (plain, label_in_json) = (format!("{label}{value}"), in_json(label));
        Self { spellings: [(in_json(&plain), label_in_json.len()), (plain, label.len())] }
    }
}

/// A pattern for a [`Redactor`] is not a regular expression.
#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid redaction pattern: {0}")]
pub struct InvalidPattern(String);

impl Redactor {
    /// A redactor with the built-in patterns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also removes what a [regular expression](https://docs.rs/regex/1/regex/#syntax) matches. If
    /// it has a group named `secret`, as in `pin=(?<secret>[0-9]+)`, only that part is removed.
    pub fn with_pattern(mut self, pattern: &str) -> Result<Self, InvalidPattern> {
        let pattern = Regex::new(pattern).map_err(|error| InvalidPattern(error.to_string()))?;
        Arc::make_mut(self.patterns.get_or_insert_default()).push(pattern);
        Ok(self)
    }

    /// Also keeps mail addresses, telephone numbers, card numbers and IBANs out of
    /// [records](Self::for_records). The model and a person who is asked still read them.
    ///
    /// ```
    /// # use tower_tool_redact::Redactor;
    /// let (redactor, text) = (Redactor::new().with_personal_data(), "to ana@example.com");
    /// assert_eq!(redactor.redact(text), text);
    /// assert_eq!(redactor.for_records().redact(text), "to [REDACTED]");
    /// ```
    #[must_use]
    pub fn with_personal_data(mut self) -> Self {
        self.personal_data = true;
        self
    }

    /// Sets how much events carry. It has no effect on what the model reads.
    #[must_use]
    pub fn with_detail(mut self, detail: Detail) -> Self {
        self.detail = detail;
        self
    }

    /// A redactor for text that is kept, as in a log. It also removes what a model needs and a record
    /// must not hold: the signature of a signed address, and [personal data](Self::with_personal_data)
    /// if that is turned on. The `view` methods always do.
    ///
    /// ```
    /// # use tower_tool_redact::Redactor;
    /// let (redactor, address) = (Redactor::new(), "https://a.example/b?Signature=k7QzX2vJ9qWm4RzT");
    /// assert_eq!(redactor.redact(address), address);
    /// assert_eq!(redactor.for_records().redact(address), "https://a.example/b?Signature=[REDACTED]");
    /// ```
    #[must_use]
    pub fn for_records(&self) -> Self {
        Self { audience: Audience::Records, ..self.clone() }
    }

    /// How much events carry.
    pub fn detail(&self) -> Detail {
        self.detail
    }

    /// From now on, this redactor and all its clones remove this exact value, also as it is
    /// spelled inside a JSON string. White space around it is ignored, and so is a blank value.
    pub fn add_secret(&self, value: impl AsRef<str>) {
        let value = value.as_ref().trim();
        if !value.is_empty() {
            add_secrets(self, &[Secret::anywhere(value)]);
        }
    }

    /// The text without its secrets. It is borrowed if there were none.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.scanner().redact(text)
    }

    /// The value without the secrets in its keys and values. It is borrowed if there were none.
    pub fn redact_value<'a>(&self, value: &'a Value) -> Cow<'a, Value> {
        self.scanner().redact_value(value)
    }

    /// The copy of a call's input that an event carries.
    ///
    /// A summary shortens only bulk, such as a file's content, and each value by itself. It holds
    /// about 1 MiB at most.
    pub fn view(&self, value: &Value) -> Value {
        view_with_alterations(self, value).0
    }

    /// The copy of a structured result that an event carries. A summary holds about 4 KiB at most,
    /// and keeps the short values first.
    pub fn view_result(&self, value: &Value) -> Value {
        self.view_within(value, Limits::RESULT).0
    }

    fn view_within(&self, value: &Value, limits: Limits) -> (Value, Alterations) {
        match self.detail {
            Detail::Summary => view::summary(&self.records_scanner(), value, limits),
            Detail::Whole => view::summary(&self.records_scanner(), value, Limits::NONE),
            Detail::None => (Value::Null, view::altered::everywhere()),
        }
    }

    /// The copy of a text that an event carries.
    pub fn view_text(&self, text: &str) -> String {
        match self.detail {
            Detail::Summary => {
                view::shorten(&self.records_scanner().redact(text), view::STRING_BYTES)
            }
            Detail::Whole => self.records_scanner().redact(text).into_owned(),
            Detail::None => String::new(),
        }
    }

    fn records_scanner(&self) -> Scanner<'_> {
        Scanner { audience: Audience::Records, ..self.scanner() }
    }

    fn scanner(&self) -> Scanner<'_> {
        let secrets = self.secrets.read();
        let build = || Arc::new(Exact::new(&secrets.spellings));
        Scanner {
            audience: self.audience,
            personal_data: self.personal_data,
            patterns: self.patterns.as_deref().map_or(&[], Vec::as_slice),
            exact: (!secrets.spellings.is_empty())
                .then(|| secrets.finder.get_or_init(build).clone()),
        }
    }
}

/// Like [`Redactor::view`], and says where the copy differs from `value`. The copy alone cannot tell,
/// since an input may hold the words that mark a gap.
///
/// ```
/// # use tower_tool_redact::{Alteration, Redactor, view_with_alterations};
/// let input = serde_json::json!({ "note": "[REDACTED]", "content": "a".repeat(9000) });
/// let (_, altered) = view_with_alterations(&Redactor::new(), &input);
/// assert_eq!(altered, [("/content".into(), Alteration::Shortened)].into());
/// ```
pub fn view_with_alterations(redactor: &Redactor, value: &Value) -> (Value, Alterations) {
    redactor.view_within(value, Limits::INPUT)
}

/// As [`Redactor::add_secret`], for the secrets of a file.
pub fn add_secrets(redactor: &Redactor, added: &[Secret]) {
    let spellings = || added.iter().flat_map(|secret| &secret.spellings);
    let known = redactor.secrets.read();
    if spellings().all(|(text, _)| known.spellings.contains_key(text)) {
        return;
    }
    drop(known);
    let mut secrets = redactor.secrets.write();
    secrets.spellings.extend(spellings().cloned());
    secrets.finder.take();
}

/// `redactor`, but it leaves personal data alone even in its `view` methods. This is for the copies
/// that a model or an approver reads, and for the ids that tell users apart.
pub fn keeping_personal_data(redactor: Redactor) -> Redactor {
    Redactor { personal_data: false, ..redactor }
}

/// Whether [`Redactor::with_personal_data`] was called.
pub fn hides_personal_data(redactor: &Redactor) -> bool {
    redactor.personal_data
}

/// Teaches `redactor` the values that `other` has been given so far.
pub fn add_secrets_of(redactor: &Redactor, other: &Redactor) {
    let spellings = other.secrets.read().spellings.clone();
    let mut secrets = redactor.secrets.write();
    secrets.spellings.extend(spellings);
    secrets.finder.take();
}

/// Shows counts only, since a pattern can give a secret away too.
impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor")
            .field("patterns", &self.patterns.as_deref().map_or(0, Vec::len))
            .field("detail", &self.detail)
            .field("personal_data", &self.personal_data)
            .finish_non_exhaustive()
    }
}
