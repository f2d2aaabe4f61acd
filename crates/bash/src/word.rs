//! Words, of which parts may be unknown, and *shapes*: texts in which [`UNKNOWN`] is a wildcard.

use std::borrow::Cow;
use std::sync::Arc;

use wildmatch::WildMatchPattern;

/// Stands for any text: an expansion in a command, or `*` in a pattern. No argument can hold it.
pub(crate) const UNKNOWN: char = '\0';

/// A word without its quotes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Word {
    /// Has [`UNKNOWN`] in place of each expansion.
    pub(crate) text: String,
    /// Whether it may become any number of words that fit `text`, as a glob does.
    pub(crate) may_repeat: bool,
    /// Whether it has an unquoted expansion, from which any words may split off. `fields` clears it.
    pub(crate) may_split: bool,
    /// One for each [`UNKNOWN`] of the whole text, in order. If the counts differ, none is trusted.
    pub(crate) expansions: Vec<Expansion>,
    /// Set by `fields`: the text after the first expansion, which may end up in a later argument.
    pub(crate) split_suffix: Option<String>,
    /// Whether `fields` added it, to stand for the arguments that split off the word before it.
    pub(crate) is_split_tail: bool,
    /// Whether any part of it is quoted or escaped.
    pub(crate) has_quotes: bool,
    /// Whether it has the form `name=(a b)`.
    pub(crate) is_array: bool,
    /// Whether a part of it is the output of a program such as `curl`.
    pub(crate) is_download: bool,
}

/// Where an unknown part of a word comes from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expansion {
    /// `*`, `?`, `[a-z]` or `{a,b}`, as written.
    Wildcard(String),
    /// `$name` or `${name}`.
    Variable(String),
    /// A name that `find` or `xargs` fills in, or that `read` has read.
    ListItem,
    /// The result of arithmetic, or a status such as `$?`.
    Number,
    /// A branch's name, a date or the like, which is neither an option nor a path.
    Scalar,
    /// The folder where something is installed, such as `$(npm bin)`.
    Folder,
    /// The code by which a tool sets up a shell, such as `$(pyenv init -)`.
    Setup,
    /// Text that is worked out from other text. `substitute` replaces it.
    Derived(Arc<Derived>),
    /// It may be any text.
    Other,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Derived {
    pub(crate) subject: Word,
    pub(crate) operation: Operation,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Operation {
    /// `${x:-default}`
    Default(Word),
    /// `$(dirname x)`
    Dirname,
    /// `$(basename x suffix)`
    Basename(String),
    /// `${x%suffix}`
    StripSuffix(String),
    /// `${x#prefix}`
    StripPrefix(String),
    /// `${x%.*}` and `${x%/*}`
    BeforeLast(char),
    /// `${x##*.}` and `${x##*/}`
    AfterLast(char),
}

impl Word {
    pub(crate) fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    /// One word that is unknown as a whole.
    pub(crate) fn unknown(expansion: Expansion) -> Self {
        Self { text: UNKNOWN.into(), expansions: vec![expansion], ..Self::default() }
    }

    /// Any number of any words.
    pub(crate) fn anything() -> Self {
        Self { may_repeat: true, ..Self::unknown(Expansion::ListItem) }
    }

    pub(crate) fn push_expansion(&mut self, expansion: Expansion) {
        self.text.push(UNKNOWN);
        self.expansions.push(expansion);
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.text.push_str(&other.whole_text());
        self.expansions.extend(other.expansions);
        self.is_download |= other.is_download;
    }

    /// The text as it was before the word was split.
    pub(crate) fn whole_text(&self) -> Cow<'_, str> {
        match &self.split_suffix {
            Some(suffix) => format!("{}{suffix}", self.text).into(),
            None => Cow::from(&self.text),
        }
    }

    pub(crate) fn is_literal(&self) -> bool {
        !self.text.contains(UNKNOWN)
    }

    /// Whether nothing of it is known.
    pub(crate) fn is_unknown(&self) -> bool {
        !self.text.is_empty() && self.text.chars().all(|c| c == UNKNOWN)
    }

    /// Whether evaluating it as an arithmetic expression looks up no variable.
    pub(crate) fn is_number(&self) -> bool {
        self.text.chars().all(|c| c.is_ascii_digit() || "+-.\0".contains(c))
            && self.text.matches(UNKNOWN).count() == self.expansions.len()
            && self.expansions.iter().all(|expansion| *expansion == Expansion::Number)
    }

    pub(crate) fn is_anything(&self) -> bool {
        self.may_repeat && self.text.chars().all(|c| c == UNKNOWN)
    }

    /// The arguments that the word becomes: itself, and a tail of any words if it may split.
    pub(crate) fn fields(mut self) -> impl Iterator<Item = Self> {
        let may_split = std::mem::take(&mut self.may_split);
        if may_split && let Some(first) = self.text.find(UNKNOWN) {
            self.split_suffix = Some(self.text.split_off(first + 1));
        }
        [self].into_iter().chain(may_split.then(|| Self {
            is_split_tail: true,
            expansions: Vec::new(),
            ..Self::anything()
        }))
    }

    /// The program that the word names, without its folder or `.exe`, and in lower case.
    pub(crate) fn program_name(&self) -> String {
        let name = self.text.rsplit('/').next().unwrap_or_default().to_lowercase();
        name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
    }

    /// The variable's name, if the word has the form `name=value`.
    pub(crate) fn assigned_name(&self) -> Option<&str> {
        let (name, _) = self.text.split_once('=')?;
        Some(name.strip_suffix('+').unwrap_or(name)).filter(|name| is_name(name))
    }

    /// Whether the word could turn out to fit `shape`.
    pub(crate) fn may_be(&self, shape: &str) -> bool {
        overlaps(shape, &self.text)
    }
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_char)
}

pub(crate) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether `text` matches `shape`, whatever its own unknown parts turn out to be.
pub(crate) fn fits(shape: &str, text: &str) -> bool {
    if !shape.contains(UNKNOWN) {
        return shape == text;
    }
    // `wildmatch` also wants a wildcard for one character, so it gets one that is no character. In
    // a command's word that widens only what the word may be, which never allows more.
    WildMatchPattern::<UNKNOWN, { char::MAX }>::new(shape).matches(text)
}

/// Whether some text fits both shapes.
pub(crate) fn overlaps(a: &str, b: &str) -> bool {
    fn ends(shape: &str) -> Option<(&str, &str)> {
        Some((shape.split_once(UNKNOWN)?.0, shape.rsplit_once(UNKNOWN)?.1))
    }
    match (ends(a), ends(b)) {
        (Some((a_start, a_end)), Some((b_start, b_end))) => {
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
        (_, None) => fits(a, b),
        (None, _) => fits(b, a),
    }
}

/// Whether the text may be, or be a piece of, a substitution that runs if the text is evaluated.
pub(crate) fn looks_like_code(text: &str) -> bool {
    // In `awk '{print $1}'`, what follows the `$` rules that out.
    text.contains('`') || text.split('$').skip(1).any(|rest| !rest.starts_with(is_name_char))
}
