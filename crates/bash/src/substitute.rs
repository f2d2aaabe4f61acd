//! Putting the values that are sure into a command's words.
//!
//! A variable with several values, such as that of a loop, gives one *reading* of the command for
//! each. So does `${x:-default}`, and a value that bash would split where zsh would not.

use crate::line::Line;
use crate::scope::{Known, MAX_CHOICES};
use crate::word::{Derived, Expansion, Operation, UNKNOWN, Word};

/// Stands for the folder that `$TMPDIR` names, wherever that is.
pub(crate) const TEMPORARY_FOLDER: &str = "/tmp";

const BLANKS: [char; 3] = [' ', '\t', '\n'];

/// One way to fill in the variables of some words.
#[derive(Clone, Default)]
pub(crate) struct Reading<'k> {
    values: Vec<(&'k str, &'k Word)>,
    /// Whether `${x:-default}` is its default where `x` is unknown.
    takes_defaults: bool,
    /// Whether a value stays one word even without quotes, as in zsh.
    keeps_whole: bool,
    /// Whether `$TMPDIR` is the environment's, although the line assigns to it.
    pub(crate) inherits_temporary_folder: bool,
}

impl Reading<'_> {
    /// Whether it is enough to deny the command, and needs no allow pattern.
    pub(crate) fn is_guess(&self) -> bool {
        self.takes_defaults || self.keeps_whole
    }

    fn value(&self, name: &str) -> Option<&Word> {
        self.values.iter().find(|(known, _)| *known == name).map(|(_, value)| *value)
    }
}

/// Adds the variables in `word` to `names`, and says whether any has a default.
fn collect_variables<'w>(word: &'w Word, names: &mut Vec<&'w str>) -> bool {
    let mut has_default = false;
    for expansion in &word.expansions {
        match expansion {
            Expansion::Variable(name) if names.len() < MAX_CHOICES && !names.contains(&&**name) => {
                names.push(name);
            }
            Expansion::Derived(derived) => {
                has_default |= collect_variables(&derived.subject, names);
                if let Operation::Default(default) = &derived.operation {
                    collect_variables(default, names);
                    has_default = true;
                }
            }
            _ => {}
        }
    }
    has_default
}

impl Line {
    /// The readings of a command with these words. There is at least one that is no guess.
    pub(crate) fn readings<'k>(
        &mut self,
        known: &'k Known,
        words: impl Iterator<Item = &'k Word> + Clone,
    ) -> Vec<Reading<'k>> {
        let (mut names, mut has_default, mut size) = (Vec::new(), false, 0);
        for word in words.clone() {
            has_default |= collect_variables(word, &mut names);
            size += word.text.len() + 16;
        }
        let uses = words.clone().map(|word| word.expansions.len()).sum::<usize>();
        let (mut readings, mut has_blanks) = (vec![Reading::default()], false);
        for (name, values) in names.into_iter().filter_map(|name| Some((name, known.get(name)?))) {
            let longest = values.iter().map(|value| value.text.len()).max().unwrap_or(0);
            let count = readings.len() * values.len();
            if count > MAX_CHOICES || !self.spend_on_readings(count * (size + uses * longest)) {
                continue;
            }
            has_blanks |= values.iter().any(|value| value.text.contains(BLANKS));
            let with_each_value = |reading: &Reading<'k>| {
                let mut extended = vec![reading.clone(); values.len()];
                for (reading, value) in extended.iter_mut().zip(values) {
                    reading.values.push((name, value));
                }
                extended
            };
            readings = readings.iter().flat_map(with_each_value).collect();
        }
        let sure = readings.clone();
        if has_default && self.spend_on_guess(words.clone()) {
            readings
                .extend(sure.iter().map(|sure| Reading { takes_defaults: true, ..sure.clone() }));
        }
        if has_blanks && words.clone().any(|word| word.may_split) && self.spend_on_guess(words) {
            readings.extend(sure.into_iter().map(|sure| Reading { keeps_whole: true, ..sure }));
        }
        readings
    }

    /// The values that `word` may give to a variable. Empty if there are too many.
    pub(crate) fn assigned_values(&mut self, known: &Known, word: &Word) -> Vec<Word> {
        let word = Word { may_split: false, may_repeat: false, ..word.clone() };
        let readings = self.readings(known, [&word].into_iter());
        readings.iter().map(|reading| self.substitute_whole(&word, reading)).collect()
    }

    /// For a place where the shell splits nothing, such as an assignment or a here-document.
    pub(crate) fn substitute_whole(&self, word: &Word, reading: &Reading<'_>) -> Word {
        let whole = Word { may_split: false, ..word.clone() };
        self.substitute(&whole, reading).pop().unwrap_or(whole)
    }

    /// The words that `word` becomes.
    pub(crate) fn substitute(&self, word: &Word, reading: &Reading<'_>) -> Vec<Word> {
        if word.is_literal() || word.text.matches(UNKNOWN).count() != word.expansions.len() {
            return vec![word.clone()];
        }
        let blank = Word {
            may_repeat: word.may_repeat,
            is_array: word.is_array,
            is_download: word.is_download,
            ..Word::default()
        };
        let (mut fields, mut field) = (Vec::new(), blank.clone());
        let mut texts = word.text.split(UNKNOWN);
        field.text.extend(texts.next());
        for (expansion, after) in word.expansions.iter().zip(texts) {
            // It is not recorded which parts of a word are quoted.
            let is_usable = |value: &Word| {
                !word.may_split
                    || !(value.text.contains('[')
                        || (word.has_quotes && value.text.contains([' ', '\t', '\n', '*', '?'])))
            };
            match self.value_of(expansion, after, reading).filter(is_usable) {
                Some(value) if word.may_split => {
                    let mut inner = value.expansions.into_iter();
                    for c in value.text.chars() {
                        match c {
                            UNKNOWN => {
                                self.push_unknown(
                                    &mut field,
                                    inner.next().unwrap_or(Expansion::Other),
                                    true,
                                );
                            }
                            '*' | '?' if !reading.keeps_whole => {
                                self.push_unknown(&mut field, Expansion::Wildcard(c.into()), true);
                            }
                            ' ' | '\t' | '\n' if !reading.keeps_whole => {
                                fields.push(std::mem::replace(&mut field, blank.clone()));
                            }
                            c => field.text.push(c),
                        }
                    }
                }
                Some(value) => field.append(value),
                None => {
                    let is_wildcard = matches!(expansion, Expansion::Wildcard(_));
                    self.push_unknown(
                        &mut field,
                        expansion.clone(),
                        word.may_split && !is_wildcard,
                    );
                }
            }
            field.text.push_str(after);
        }
        fields.push(field);
        fields.retain(|field| !field.text.is_empty() || !word.may_split || word.has_quotes);
        fields
    }

    fn push_unknown(&self, field: &mut Word, expansion: Expansion, is_unquoted: bool) {
        match &expansion {
            Expansion::Wildcard(_) => field.may_repeat |= is_unquoted,
            Expansion::Folder | Expansion::Setup | Expansion::Number => {}
            Expansion::Variable(name)
                if matches!(&**name, "HOME" | "PWD") && self.scope.inherits(name) => {}
            _ => field.may_split |= is_unquoted,
        }
        field.push_expansion(match expansion {
            Expansion::Derived(_) => Expansion::Other,
            plain => plain,
        });
    }

    /// What the expansion becomes, if that is known. The text `after` it is the rest of its word.
    fn value_of(&self, expansion: &Expansion, after: &str, reading: &Reading<'_>) -> Option<Word> {
        match expansion {
            // It is often unset, and then `$TMPDIR/*` is all that lies in the root folder.
            Expansion::Variable(name)
                if name == "TMPDIR"
                    && (reading.inherits_temporary_folder || self.scope.inherits(name)) =>
            {
                (after != "/").then(|| Word::literal(TEMPORARY_FOLDER))
            }
            // Where nothing is known of a value, patterns go by the variable's name.
            Expansion::Variable(name) => {
                let is_unknown = |value: &Word| {
                    value.text == "\0"
                        && !value.is_download
                        && value.expansions == [Expansion::Other]
                };
                reading.value(name).filter(|value| !is_unknown(value)).cloned()
            }
            Expansion::Derived(derived) => self.derive(derived, reading),
            _ => None,
        }
    }

    fn derive(&self, derived: &Derived, reading: &Reading<'_>) -> Option<Word> {
        let subject = self.substitute_whole(&derived.subject, reading);
        let mut text = subject.text.as_str();
        if let Operation::Default(default) = &derived.operation {
            return if text.contains(|c| c != UNKNOWN) {
                Some(subject)
            } else {
                (text.is_empty() || reading.takes_defaults)
                    .then(|| self.substitute_whole(default, reading))
            };
        }
        // A wildcard stays within one name, so the slashes around it are all that there are.
        let is_name = |expansion: &Expansion| matches!(expansion, Expansion::Wildcard(text) if text == "*" || text == "?");
        if !subject.expansions.iter().all(is_name)
            || (derived.subject.may_split && text.contains(BLANKS))
            || text.matches(UNKNOWN).count() != subject.expansions.len()
        {
            return None;
        }
        let mut start = 0;
        match &derived.operation {
            Operation::Default(_) => {}
            Operation::Dirname | Operation::Basename(_) if text.ends_with('/') => return None,
            Operation::Dirname => match text.rfind('/') {
                Some(slash) => text = &text[..slash.max(1)],
                None => return Some(Word::literal(".")),
            },
            Operation::Basename(suffix) => {
                start = text.rfind('/').map_or(0, |slash| slash + 1);
                if text.len() > start + suffix.len() {
                    text = text.strip_suffix(&**suffix).unwrap_or(text);
                }
            }
            Operation::StripSuffix(suffix) => match text.strip_suffix(&**suffix) {
                Some(stem) => text = stem,
                None if subject.is_literal() => {}
                None => return None,
            },
            Operation::StripPrefix(prefix) if text.starts_with(&**prefix) => start = prefix.len(),
            Operation::StripPrefix(_) if subject.is_literal() => {}
            Operation::StripPrefix(_) => return None,
            Operation::BeforeLast(mark) => text = &text[..text.rfind(*mark).unwrap_or(text.len())],
            Operation::AfterLast(mark) => start = text.rfind(*mark).map_or(0, |at| at + 1),
        }
        let wildcards = subject.expansions.iter().skip(text[..start].matches(UNKNOWN).count());
        let text = &text[start..];
        let expansions = wildcards.take(text.matches(UNKNOWN).count()).cloned().collect();
        Some(Word { expansions, ..Word::literal(text) })
    }
}
