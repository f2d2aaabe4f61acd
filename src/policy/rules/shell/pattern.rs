//! Patterns over commands: read narrowly to allow, and widely to deny.

use super::super::Fit;
use super::word::{UNKNOWN, Word, fits, overlap};
use super::{Command, Line};
use crate::text::quoted;

/// A `*` that is a word of its own.
const ANY_WORDS: &str = "\0";

#[derive(Clone, Debug)]
pub(in super::super) struct CommandPattern {
    assignments: Vec<String>,
    words: Vec<String>,
    wide: Wide,
}

/// The pattern as a deny rule reads it.
#[derive(Clone, Debug, Default)]
struct Wide {
    program: String,
    /// These may stand anywhere among the arguments.
    options: Vec<String>,
    /// These must come in order, perhaps with options between them.
    operands: Vec<String>,
}

impl CommandPattern {
    pub(in super::super) fn new(pattern: &str) -> Result<Self, &'static str> {
        // The splitter would take the rest for a comment, or a line break for a blank.
        if pattern.trim().contains(['\n', UNKNOWN])
            || pattern.split_whitespace().any(|word| word.starts_with('#'))
        {
            return Err("it must be one line, with no comment");
        }
        let words = shlex::split(pattern.trim()).ok_or("a quote is not closed")?;
        if has_unquoted_operator(pattern) {
            return Err(
                "it must be one command with no operator, since each command of a line is judged by itself",
            );
        }
        let mut words: Vec<_> = words.iter().map(|word| word.replace('*', ANY_WORDS)).collect();
        let count =
            words.iter().take_while(|word| Word::literal(word).assigned_name().is_some()).count();
        let assignments: Vec<_> = words.drain(..count).collect();
        if words.first().map_or(assignments.is_empty(), String::is_empty) {
            return Err("it is empty");
        }
        Ok(Self { assignments, wide: Wide::new(&words), words })
    }

    /// Whether any command of the line is one that the pattern describes.
    pub(in super::super) fn find_in(&self, line: &Line) -> Fit {
        let fit = |command: &Command| {
            let holds = |same: Comparison| {
                self.assignments
                    .iter()
                    .all(|wanted| command.assignments.iter().any(|given| same(wanted, &given.text)))
            };
            if holds(fits) && self.wide.matches(&command.words, true) {
                Fit::Yes
            } else if !command.origin.guessed
                && holds(overlap)
                && self.wide.matches(&command.words, false)
            {
                Fit::Unknown("an argument is only known when the command runs")
            } else {
                Fit::No
            }
        };
        line.commands.iter().map(fit).chain(line.doubt().map(Fit::Unknown)).max().unwrap_or(Fit::No)
    }
}

fn has_unquoted_operator(pattern: &str) -> bool {
    let (mut quote, mut chars) = (None, pattern.chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '\'' | '"') => quote = Some(c),
            (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '`') => return true,
            _ => {}
        }
    }
    false
}

type Comparison = fn(&str, &str) -> bool;

impl Wide {
    fn new(words: &[String]) -> Self {
        let mut words = words.to_vec();
        // `git push*`, and `git push:*` as other tools spell it, are meant to cover arguments.
        if let Some(last) =
            words.last_mut().filter(|last| last.ends_with(UNKNOWN) && last.len() > 1)
        {
            if let Some(stem) = last.strip_suffix(":\0") {
                *last = format!("{stem}{UNKNOWN}");
            }
            words.push(ANY_WORDS.into());
        }
        let Some((program, arguments)) = words.split_first() else {
            return Self { operands: vec![ANY_WORDS.into()], ..Self::default() };
        };
        let (options, mut operands): (Vec<_>, Vec<_>) =
            arguments.iter().cloned().partition(|word| is_option(word));
        if program == ANY_WORDS {
            operands.insert(0, ANY_WORDS.into());
        }
        let program = match Word::literal(program).program_name() {
            // Of `scripts/*` only the folder tells anything.
            name if name.starts_with(UNKNOWN) => program.trim_start_matches("./").to_lowercase(),
            name => name,
        };
        Self { program, options, operands }
    }

    /// Whether the command `surely` matches, or else whether it could.
    fn matches(&self, words: &[Word], surely: bool) -> bool {
        if self.program.is_empty() {
            return true;
        }
        let same: Comparison = if surely { fits } else { overlap };
        let Some((program, arguments)) = words.split_first() else { return false };
        let name = if self.program.contains('/') {
            program.text.trim_start_matches("./").to_lowercase()
        } else {
            program.program_name()
        };
        same(&self.program, &name)
            && self.options.iter().all(|option| has_option(arguments, option, same))
            && self.operands_match(arguments, surely, same)
    }

    fn operands_match(&self, arguments: &[Word], surely: bool, same: Comparison) -> bool {
        let mut places = Places::new(&self.operands);
        // The places to which the next word leads if it is the value of an option.
        let mut as_value = None;
        for word in arguments {
            let before = places.clone();
            let is_skipped =
                is_option(&word.text) || (!surely && (word.many || word.may_be("-\0")));
            let same_path = |wanted: &str| {
                same(wanted, &word.text) || same(plain_path(wanted), plain_path(&word.text))
            };
            places.advance(same_path, !surely && word.many);
            places.include(as_value.take().iter().chain(is_skipped.then_some(&before)));
            if is_skipped && !word.text.contains('=') && !word.text.starts_with("--no-") {
                as_value = Some(before);
            }
        }
        places.at_end()
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with(['-', '+'])
}

/// `./build/` and `build` name the same thing.
fn plain_path(word: &str) -> &str {
    Some(word.trim_start_matches("./").trim_end_matches('/'))
        .filter(|plain| !plain.is_empty())
        .unwrap_or(word)
}

/// Whether `wanted` is among the arguments: as it is, with `=value`, or as letters in any grouping.
fn has_option(arguments: &[Word], wanted: &str, same: Comparison) -> bool {
    let has = |wanted: &str| {
        arguments.iter().any(|word| {
            same(wanted, &word.text)
                || word.text.split_once('=').is_some_and(|(name, _)| same(wanted, name))
        })
    };
    let has_letter = |letter| {
        arguments.iter().any(|word| letters(&word.text).contains(letter))
            || has(&format!("-{letter}"))
    };
    // A longer one is more likely a word, as in `find -delete`.
    let is_group = wanted.len() <= 4 && wanted.len() == 1 + letters(wanted).len();
    has(wanted) || (is_group && letters(wanted).chars().all(has_letter))
}

/// The `rf` of `-rf`, and the `i` of `-i.bak`.
fn letters(word: &str) -> &str {
    word.strip_prefix('-')
        .and_then(|group| group.split(|c: char| !c.is_ascii_alphabetic()).next())
        .unwrap_or_default()
}

/// How far into a pattern the words so far may have led. Following all at once needs no backtracking.
#[derive(Clone)]
struct Places<'a> {
    pattern: &'a [String],
    reached: smallvec::SmallVec<[bool; 16]>,
}

impl<'a> Places<'a> {
    fn new(pattern: &'a [String]) -> Self {
        let mut places = Self { pattern, reached: smallvec::smallvec![false; pattern.len() + 1] };
        places.reached[0] = true;
        places.pass(|wanted| wanted == ANY_WORDS);
        places
    }

    /// Takes one word, which `repeats` if it may stand for several.
    fn advance(&mut self, matches: impl Fn(&str) -> bool, repeats: bool) {
        for at in (0..self.reached.len()).rev() {
            let stays =
                self.reached[at] && self.pattern.get(at).is_some_and(|wanted| wanted == ANY_WORDS);
            self.reached[at] =
                stays || (at > 0 && self.reached[at - 1] && matches(&self.pattern[at - 1]));
        }
        self.pass(|wanted| wanted == ANY_WORDS || (repeats && matches(wanted)));
    }

    fn pass(&mut self, is_free: impl Fn(&str) -> bool) {
        for (at, wanted) in self.pattern.iter().enumerate() {
            self.reached[at + 1] |= self.reached[at] && is_free(wanted);
        }
    }

    fn include<'b>(&mut self, others: impl Iterator<Item = &'b Places<'b>>) {
        for other in others {
            self.reached.iter_mut().zip(&other.reached).for_each(|(own, other)| *own |= other);
        }
    }

    fn at_end(&self) -> bool {
        self.reached[self.pattern.len()]
    }
}

/// Whether the words are just what the pattern says.
fn matches_narrowly(pattern: &[String], words: &[Word]) -> bool {
    let mut places = Places::new(pattern);
    for word in words {
        // A `*` within a word must not lead out of a folder, as in `scripts/../x`.
        let is_plain = word.is_literal() && !word.text.split('/').any(|part| part == "..");
        places.advance(
            |wanted| {
                if wanted.contains(UNKNOWN) {
                    is_plain && fits(wanted, &word.text)
                } else {
                    wanted == word.text
                }
            },
            false,
        );
    }
    places.at_end()
}

/// The number of a pattern that allows the first command, if all of the line is allowed, and
/// otherwise what is not.
pub(in super::super) fn check_allowed(
    line: &Line,
    patterns: &[&CommandPattern],
) -> Result<usize, String> {
    if let Some(why) = line.doubt() {
        return Err(why.into());
    }
    // For each command, the patterns that match it, and from which of their words on.
    let mut matched: Vec<Vec<(usize, usize)>> = Vec::new();
    for command in &line.commands {
        let mut candidates: Vec<_> = (0..patterns.len()).map(|number| (number, 0)).collect();
        let mut vouched_for = Vec::new();
        // `sudo apt update` and `xargs grep *` speak for the inner command too; `sudo *` does not.
        for &(number, start) in command.origin.wrapper.iter().flat_map(|wrapper| &matched[*wrapper])
        {
            let words = &patterns[number].words;
            if words.iter().any(|word| word.contains(UNKNOWN)) {
                candidates.extend(
                    (start + 1..words.len())
                        .filter(|at| words[*at] != ANY_WORDS)
                        .map(|at| (number, at)),
                );
            } else {
                vouched_for.push((number, start));
            }
        }
        candidates.retain(|&(number, start)| patterns[number].allows(command, start));
        candidates.extend(vouched_for);
        candidates.sort_unstable();
        candidates.dedup();
        if candidates.is_empty() && !command.origin.guessed {
            return Err(command.refusal());
        }
        matched.push(candidates);
    }
    match (line.side_effect, matched.first().and_then(|first| first.first())) {
        (Some(what), _) => Err(format!("no command rule covers {what}")),
        (None, Some((number, _))) => Ok(*number),
        (None, None) => Err("the command line holds no command".into()),
    }
}

impl CommandPattern {
    fn allows(&self, command: &Command, start: usize) -> bool {
        let is_named =
            |given: &Word| self.assignments.iter().any(|wanted| fits(wanted, &given.text));
        (self.words == [ANY_WORDS] && self.assignments.is_empty())
            || (command.assignments.iter().all(is_named)
                && matches_narrowly(&self.words[start..], &command.words))
    }
}

impl Command {
    /// Names the program only, since arguments may be long or secret.
    fn refusal(&self) -> String {
        let program = self.words.first().map(|program| quoted(&program.text.replace(UNKNOWN, "*")));
        let variable = self.assignments.first().and_then(Word::assigned_name).map(quoted);
        match (program, variable) {
            (Some(program), Some(variable)) => {
                format!("no rule allows this use of {program} with {variable} set")
            }
            (Some(program), None) => format!("no rule allows this use of {program}"),
            (None, variable) => {
                format!("no rule allows setting {}", variable.as_deref().unwrap_or("a variable"))
            }
        }
    }
}
