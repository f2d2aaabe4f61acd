//! What a word may turn out to be, as far as the line itself tells.

use super::Line;
use super::word::{Gap, UNKNOWN, Word};

/// Past these a word counts as unknown.
const MAX_VALUES: usize = 64;
const MAX_VALUE_BYTES: usize = 8192;
const MAX_INDIRECTION: usize = 2;

/// One thing that a word may become.
#[derive(Clone, Debug, Default)]
pub(super) struct Value {
    /// With [`UNKNOWN`] for each wildcard and each unknown part.
    pub(super) shape: String,
    /// As a glob, with `\` before a character that is meant as it is.
    pub(super) glob: String,
    pub(super) has_wildcard: bool,
    /// Part of it is the output of a command, or a variable that the line does not set.
    pub(super) has_unknown: bool,
    /// Part of it is a name that `find` or `xargs` fills in, or that `read` has read.
    pub(super) has_listed: bool,
}

impl Value {
    fn text(text: &str) -> Self {
        let mut glob = String::with_capacity(text.len());
        for c in text.chars() {
            glob.extend("*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c]));
        }
        Self { shape: text.into(), glob, ..Self::default() }
    }

    /// Text that the shell may read as a glob.
    fn unquoted(text: &str) -> Self {
        if !text.contains(['*', '?', '[']) {
            return Self::text(text);
        }
        let shape =
            if text.contains('[') { UNKNOWN.into() } else { text.replace(['*', '?'], "\0") };
        Self { shape, glob: text.into(), has_wildcard: true, ..Self::default() }
    }

    fn unknown() -> Self {
        Self { has_unknown: true, ..Self::text("\0") }
    }

    fn listed() -> Self {
        Self { has_listed: true, ..Self::text("\0") }
    }

    fn then(&self, next: &Self) -> Self {
        Self {
            shape: format!("{}{}", self.shape, next.shape),
            glob: format!("{}{}", self.glob, next.glob),
            has_wildcard: self.has_wildcard || next.has_wildcard,
            has_unknown: self.has_unknown || next.has_unknown,
            has_listed: self.has_listed || next.has_listed,
        }
    }
}

impl Line {
    pub(super) fn values(&self, word: &Word) -> Vec<Value> {
        self.values_within(word, MAX_INDIRECTION)
    }

    fn values_within(&self, word: &Word, levels: usize) -> Vec<Value> {
        let text = word.whole_text();
        if word.is_literal() {
            return vec![Value::text(&text)];
        }
        let unknown = || vec![Value { has_unknown: true, ..Value::text(&text) }];
        if text.matches(UNKNOWN).count() != word.gaps.len() || word.gaps.len() > 16 {
            return unknown();
        }
        let mut texts = text.split(UNKNOWN).map(Value::text);
        let mut values = Vec::from_iter(texts.next());
        for (gap, after) in word.gaps.iter().zip(texts) {
            let choices = self.choices(gap, word.cut.is_some(), levels);
            let longest =
                |values: &[Value]| values.iter().map(|it| it.glob.len()).max().unwrap_or(0);
            let size = longest(&values) + longest(&choices);
            if values.len() * choices.len() > MAX_VALUES
                || size > MAX_VALUE_BYTES
                || !self.may_spend(size * values.len() * choices.len())
            {
                return unknown();
            }
            let extend = |value: &Value| -> Vec<_> {
                choices.iter().map(|it| value.then(it).then(&after)).collect()
            };
            values = values.iter().flat_map(extend).collect();
        }
        values
    }

    fn choices(&self, gap: &Gap, is_unquoted: bool, levels: usize) -> Vec<Value> {
        match gap {
            Gap::Wildcard(text) => match text.strip_prefix('{').and_then(|it| it.strip_suffix('}'))
            {
                None if !text.contains('{') => vec![Value::unquoted(text)],
                Some(list) if !list.contains(['{', '}']) && list.contains(',') => {
                    list.split(',').map(Value::unquoted).collect()
                }
                Some(range) if range.split("..").all(|end| end.parse::<i64>().is_ok()) => {
                    vec![Value::unquoted("*")]
                }
                _ => vec![Value::unknown()],
            },
            Gap::Variable(name) => {
                let set = self.variables.get(name).map_or(&[][..], Vec::as_slice);
                let mut values = match &**name {
                    "HOME" => vec![Value::text("~")],
                    "PWD" => vec![Value::text(".")],
                    _ if set.is_empty() => vec![Value::unknown()],
                    _ => Vec::new(),
                };
                if !set.is_empty()
                    && (levels == 0
                        || self.evaluates
                        || set.len() > MAX_VALUES
                        || !self.may_spend(64 * set.len()))
                {
                    return vec![Value::unknown()];
                }
                for word in set {
                    if word.is_literal() && is_unquoted && word.text.len() <= MAX_VALUE_BYTES {
                        values.extend(word.text.split(' ').map(Value::unquoted));
                    } else {
                        values.extend(self.values_within(word, levels - 1));
                    }
                }
                values
            }
            Gap::Token => vec![Value::text("0")],
            Gap::Listed => vec![Value::listed()],
            Gap::Other => vec![Value::unknown()],
        }
    }

    /// Notes a value that the variable may have.
    pub(super) fn note_value(&mut self, name: &str, value: Word) {
        self.variables.entry(name.into()).or_default().push(value);
    }

    /// Does nothing unless the word has the form `name=value`.
    pub(super) fn note_assignment(&mut self, word: &Word) {
        let (Some(name), Some((target, value))) = (word.assigned_name(), word.text.split_once('='))
        else {
            return;
        };
        self.note_value(name, Word { text: value.into(), ..word.clone() });
        if target.ends_with('+') {
            self.note_value(name, Word::of(Gap::Other));
        }
    }
}
