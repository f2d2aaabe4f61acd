//! Words, of which parts may be unknown.

use std::borrow::Cow;

/// Stands for any text: an expansion in a command, or `*` in a pattern. No argument can hold it.
pub(super) const UNKNOWN: char = '\0';

/// A word without its quotes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Word {
    pub(super) text: String,
    /// It may become any number of words of this shape, as a glob does.
    pub(super) many: bool,
    /// Any words at all may follow, split off an unquoted expansion.
    pub(super) splits: bool,
    /// What stood where the text has [`UNKNOWN`], in order. If the numbers differ, nothing is known.
    pub(super) gaps: Vec<Gap>,
    /// If the word was split, the text that followed its first unknown part.
    pub(super) cut: Option<String>,
    /// It stands for the words that may split off the one before it.
    pub(super) is_rest: bool,
}

/// Where an unknown part of a word comes from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Gap {
    /// `*`, `?`, `[a-z]` or `{a,b}`, as written.
    Wildcard(String),
    Variable(String),
    /// A name that `find` or `xargs` fills in, or that `read` has read.
    Listed,
    /// A number, a date or the like, which is neither an option nor a path.
    Token,
    Other,
}

impl Word {
    pub(super) fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    /// One word that is unknown as a whole.
    pub(super) fn of(gap: Gap) -> Self {
        Self { text: UNKNOWN.into(), gaps: vec![gap], ..Self::default() }
    }

    /// Any number of any words.
    pub(super) fn anything() -> Self {
        Self { many: true, ..Self::of(Gap::Listed) }
    }

    pub(super) fn push_gap(&mut self, gap: Gap) {
        self.text.push(UNKNOWN);
        self.gaps.push(gap);
    }

    /// The text as it was before the word was split.
    pub(super) fn whole_text(&self) -> Cow<'_, str> {
        self.cut.as_ref().map_or(Cow::from(&self.text), |cut| format!("{}{cut}", self.text).into())
    }

    pub(super) fn is_literal(&self) -> bool {
        !self.text.contains(UNKNOWN)
    }

    pub(super) fn is_anything(&self) -> bool {
        self.many && self.text.chars().all(|c| c == UNKNOWN)
    }

    /// The arguments that the word becomes.
    pub(super) fn fields(mut self) -> impl Iterator<Item = Self> {
        let splits = std::mem::take(&mut self.splits);
        if splits && let Some(first) = self.text.find(UNKNOWN) {
            self.cut = Some(self.text.split_off(first + 1));
        }
        [self].into_iter().chain(splits.then(|| Self {
            is_rest: true,
            gaps: Vec::new(),
            ..Self::anything()
        }))
    }

    /// The program that the word names, however its file system spells it.
    pub(super) fn program_name(&self) -> String {
        let name = self.text.rsplit('/').next().unwrap_or_default().to_lowercase();
        name.strip_suffix(".exe").map(str::to_owned).unwrap_or(name)
    }

    /// The variable's name, if the word has the form `name=value`.
    pub(super) fn assigned_name(&self) -> Option<&str> {
        let (name, _) = self.text.split_once('=')?;
        Some(name.strip_suffix('+').unwrap_or(name)).filter(|name| is_name(name))
    }

    /// Whether the word could turn out to fit `shape`.
    pub(super) fn may_be(&self, shape: &str) -> bool {
        overlap(shape, &self.text)
    }
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_char)
}

pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether all that `text` stands for fits `shape`.
pub(super) fn fits(shape: &str, text: &str) -> bool {
    let Some((prefix, rest)) = shape.split_once(UNKNOWN) else { return shape == text };
    let (middle, suffix) = rest.rsplit_once(UNKNOWN).unwrap_or(("", rest));
    let inner = text.strip_prefix(prefix).and_then(|text| text.strip_suffix(suffix));
    inner.is_some_and(|inner| {
        middle
            .split(UNKNOWN)
            .try_fold(inner, |left, piece| Some(left.split_once(piece)?.1))
            .is_some()
    })
}

/// Whether some text fits both shapes.
pub(super) fn overlap(a: &str, b: &str) -> bool {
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
