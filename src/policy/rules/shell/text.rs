//! Patterns such as `*DROP TABLE*`, which are looked for in all that a line spells out.

use super::values::Value;
use super::word::{UNKNOWN, Word, fits, overlap};
use super::{Command, Line};

#[derive(Clone, Debug)]
pub(super) struct TextPattern(String);

impl TextPattern {
    /// `None` unless the pattern's words begin and end with a star that touches the text.
    pub(super) fn new(words: &[String]) -> Option<Self> {
        let whole = words.join(" ");
        let inner = whole.strip_prefix(UNKNOWN)?.strip_suffix(UNKNOWN)?;
        (inner.trim() == inner).then(|| Self(single_spaced([&*whole])))
    }

    fn inner(&self) -> &str {
        self.0.trim_matches(UNKNOWN)
    }

    pub(super) fn is_in(&self, command: &Command) -> bool {
        let text = command.text.get_or_init(|| {
            let words: Vec<_> =
                command.assignments.iter().chain(&command.words).map(Word::whole_text).collect();
            single_spaced(words.iter().map(|word| &**word))
        });
        fits(&self.0, text)
            || command.words.iter().any(|word| super::wide::shortens(&word.text, self.inner()))
    }

    /// Whether it is in a here-document, the target of a redirection or the value of a variable.
    pub(super) fn is_beside_commands(&self, line: &Line) -> bool {
        let texts = line.other_text.get_or_init(|| {
            let words = line
                .texts
                .iter()
                .chain(&line.redirected)
                .map(|word| single_spaced([&*word.whole_text()]));
            let assignments = line.variables.iter().flat_map(|(name, values)| {
                values
                    .iter()
                    .map(move |value| single_spaced([&*format!("{name}={}", value.whole_text())]))
            });
            words.chain(assignments).collect()
        });
        texts.iter().any(|text| fits(&self.0, text))
    }

    /// Whether an expansion may put the text where it would matter. Any `$X` could hold any text,
    /// but `echo $X` does nothing with it, and `*.rs` never becomes an option.
    pub(super) fn may_be_in(&self, line: &Line, command: &Command) -> bool {
        let inner = self.inner();
        let has_words = inner.contains(' ');
        let is_option = inner.starts_with('-') && !has_words;
        let is_file = !is_option && !has_words;
        let matters = || if is_file { !command.is_inert() } else { !command.runs_nothing() };
        let may_hold = |(word, value): (&Word, &Value)| {
            let name = value.shape.rsplit('/').next().unwrap_or_default();
            let is_open =
                value.has_unknown || value.has_listed || (has_words && !value.has_wildcard);
            fits(&self.0, &value.shape)
                || (name.contains(UNKNOWN)
                    && name.contains(|c| c != UNKNOWN)
                    && overlap(name, inner.rsplit('/').next().unwrap_or(inner)))
                || (is_open
                    && matters()
                    && (!is_option || word.cut.is_some() || overlap(&value.shape, inner)))
        };
        let open = command.open_words.get_or_init(|| {
            let is_open = |(at, word): &(usize, &Word)| {
                !word.is_literal() && !word.is_rest && !command.is_message(*at)
            };
            command
                .words
                .iter()
                .enumerate()
                .filter(is_open)
                .map(|(at, word)| (at, line.values(word)))
                .collect()
        });
        (command.has_unknown_input && has_words && matters())
            || open.iter().any(|(at, values)| {
                values.iter().any(|value| may_hold((&command.words[*at], value)))
            })
    }
}

/// The amount of white space between words is of no account.
fn single_spaced<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
