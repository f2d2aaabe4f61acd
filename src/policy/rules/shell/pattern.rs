//! Patterns over commands: read narrowly to allow, and widely to deny.

use super::super::Fit;
use super::text::TextPattern;
use super::wide::{Comparison, Wide};
use super::word::{UNKNOWN, Word, fits, overlap};
use super::{Command, Line};
use crate::util::text::quoted;

/// A `*` that is a word of its own.
pub(super) const ANY_WORDS: &str = "\0";

#[derive(Clone, Debug)]
pub(in super::super) struct CommandPattern {
    assignments: Vec<String>,
    words: Vec<String>,
    wide: Wide,
    text: Option<TextPattern>,
}

/// A pattern of an allow rule, with the rule's exceptions and the variables that it lets a command set.
pub(in super::super) struct Allowing<'a> {
    pub(in super::super) pattern: &'a CommandPattern,
    pub(in super::super) except: &'a [CommandPattern],
    pub(in super::super) env: &'a [String],
}

impl CommandPattern {
    /// The patterns that `text` stands for. `git status:*` is how Claude Code spells `git status *`,
    /// and `npm run test:*` is also meant for the script `test:unit`. `*:*` gets no second
    /// reading, since that would allow nearly anything.
    pub(in super::super) fn readings(text: &str) -> Result<Vec<Self>, String> {
        let stem = text
            .trim()
            .strip_suffix(":*")
            .filter(|stem| !stem.trim().is_empty() && !stem.ends_with('*'));
        let with_arguments = stem.map(|stem| Self::new(&format!("{stem} *")));
        [Self::new(text)]
            .into_iter()
            .chain(with_arguments)
            .map(|it| it.map_err(Into::into))
            .collect()
    }

    fn new(pattern: &str) -> Result<Self, &'static str> {
        // The splitter would take the rest for a comment, or a line break for a blank.
        if pattern.trim().contains(['\n', UNKNOWN])
            || pattern.split_whitespace().any(|word| word.starts_with('#'))
        {
            return Err("it must be one line, with no comment");
        }
        let words = shlex::split(pattern.trim()).ok_or("a quote is not closed")?;
        check_spelling(&unquoted(pattern))?;
        let mut words: Vec<_> =
            words.iter().map(|word| word.replace("**", "*").replace('*', ANY_WORDS)).collect();
        let count =
            words.iter().take_while(|word| Word::literal(word).assigned_name().is_some()).count();
        let assignments: Vec<_> = words.drain(..count).collect();
        if words.first().map_or(assignments.is_empty(), String::is_empty) {
            return Err("it is empty");
        }
        Ok(Self { assignments, wide: Wide::new(&words), text: TextPattern::new(&words), words })
    }

    /// Whether any command of the line is one that the pattern describes.
    pub(in super::super) fn find_in(&self, line: &Line, except: &[Self]) -> Fit {
        if self.text.as_ref().is_some_and(|text| text.is_beside_commands(line)) {
            return Fit::Yes;
        }
        let fits = line.commands.iter().map(|command| self.fit(line, command, except));
        fits.chain(line.doubt().map(Fit::Unknown)).max().unwrap_or(Fit::No)
    }

    /// Whether one command of the line is.
    pub(in super::super) fn fit(&self, line: &Line, command: &Command, except: &[Self]) -> Fit {
        if self.wide.is_for_other_program(command) {
            return Fit::No;
        }
        let holds = |same: Comparison| {
            self.assignments
                .iter()
                .all(|wanted| command.assignments.iter().any(|given| same(wanted, &given.text)))
        };
        let may_match = || match &self.text {
            Some(text) => text.may_be_in(line, command),
            None => self.wide.matches(command, false),
        };
        let is_in_text = || self.text.as_ref().is_some_and(|text| text.is_in(command));
        let fit = if holds(fits) && (is_in_text() || self.wide.matches(command, true)) {
            Fit::Yes
        } else if !command.origin.guessed && holds(overlap) && may_match() {
            Fit::Unknown("an argument is only known when the command runs")
        } else {
            return Fit::No;
        };
        if except.iter().any(|exception| exception.allows(command, 0, &[])) { Fit::No } else { fit }
    }
}

/// The pattern with `_` in place of all that is quoted.
fn unquoted(pattern: &str) -> String {
    let (mut quote, mut chars, mut bare) = (None, pattern.chars(), String::new());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '\'' | '"') => quote = Some(c),
            (None, _) => {
                bare.push(c);
                continue;
            }
            _ => {}
        }
        bare.push('_');
    }
    bare
}

/// Refuses what would load and then match nothing.
fn check_spelling(bare: &str) -> Result<(), &'static str> {
    let is_wildcard = |word: &str| {
        word.contains('?')
            || word.trim_start_matches('[').contains('[')
            || (word.starts_with('[') && word.contains(']'))
            || word.split_once('{').is_some_and(|(_, rest)| rest.contains(','))
            || word == "..."
    };
    let is_typeset = |c: char| (c.is_whitespace() && !c.is_ascii()) || "–—‘’“”…".contains(c);
    if bare.contains(['|', '&', ';', '<', '>', '(', ')', '`']) {
        Err(
            "it must be one command with no operator, since each command of a line is judged by itself",
        )
    } else if bare.starts_with('^') || bare.split(' ').any(is_wildcard) {
        Err(
            "`*` is the only wildcard: list each command, and quote a character that is meant as it is",
        )
    } else if bare.contains(is_typeset) {
        Err("it has a typographic dash, quote or space")
    } else {
        Ok(())
    }
}

/// How far into a pattern the words so far may have led. Following all at once needs no backtracking.
#[derive(Clone)]
pub(super) struct Places<'a> {
    pattern: &'a [String],
    reached: smallvec::SmallVec<[bool; 16]>,
}

impl<'a> Places<'a> {
    pub(super) fn new(pattern: &'a [String]) -> Self {
        let mut places = Self { pattern, reached: smallvec::smallvec![false; pattern.len() + 1] };
        places.reached[0] = true;
        places.pass(|wanted| wanted == ANY_WORDS);
        places
    }

    /// Takes one word, which `repeats` if it may stand for several.
    pub(super) fn advance(&mut self, matches: impl Fn(&str) -> bool, repeats: bool) {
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

    pub(super) fn include<'b>(&mut self, others: impl Iterator<Item = &'b Places<'b>>) {
        for other in others {
            self.reached.iter_mut().zip(&other.reached).for_each(|(own, other)| *own |= other);
        }
    }

    pub(super) fn at_end(&self) -> bool {
        self.reached[self.pattern.len()]
    }
}

/// Whether the words are just what the pattern says.
fn matches_narrowly(pattern: &[String], words: &[Word]) -> bool {
    // Most patterns are for another program, which is much quicker to tell.
    if let (Some(wanted), Some(program)) = (pattern.first(), words.first())
        && *wanted != program.text
        && !wanted.contains(UNKNOWN)
    {
        return false;
    }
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
    patterns: &[Allowing<'_>],
) -> Result<usize, String> {
    if let Some(why) = line.doubt() {
        return Err(why.into());
    }
    let numbers = allowed_by(line, patterns);
    let mut sure =
        line.commands.iter().zip(&numbers).filter(|(command, _)| !command.origin.guessed);
    if let Some((command, _)) = sure.clone().find(|(_, number)| number.is_none()) {
        return Err(command.refusal());
    }
    match (line.side_effect, sure.find_map(|(_, number)| *number)) {
        (Some(what), _) => Err(format!("no command rule covers {what}")),
        (None, Some(number)) => Ok(number),
        (None, None) => Err("the command line holds no command".into()),
    }
}

/// For each command of the line, the number of a pattern that allows it.
pub(in super::super) fn allowed_by(line: &Line, patterns: &[Allowing<'_>]) -> Vec<Option<usize>> {
    // For each command, the patterns that match it, and from which of their words on.
    let mut matched: Vec<Vec<(usize, usize)>> = Vec::new();
    for command in &line.commands {
        let mut candidates: Vec<_> = (0..patterns.len()).map(|number| (number, 0)).collect();
        let mut vouched_for = Vec::new();
        // `sudo apt update` and `xargs grep *` speak for the inner command too; `sudo *` does not.
        for &(number, start) in command.origin.wrapper.iter().flat_map(|wrapper| &matched[*wrapper])
        {
            let words = &patterns[number].pattern.words;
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
        candidates.retain(|&(number, start)| {
            let Allowing { pattern, env, .. } = patterns[number];
            pattern.allows(command, start, env)
        });
        candidates.extend(vouched_for);
        let may_be_excepted = |exception: &CommandPattern| {
            exception.fit(line, command, &[]) != Fit::No
                || exception.text.as_ref().is_some_and(|text| text.is_beside_commands(line))
        };
        candidates.retain(|&(number, _)| !patterns[number].except.iter().any(may_be_excepted));
        candidates.sort_unstable();
        candidates.dedup();
        matched.push(candidates);
    }
    matched.iter().map(|candidates| Some(candidates.first()?.0)).collect()
}

impl CommandPattern {
    fn allows(&self, command: &Command, start: usize, env: &[String]) -> bool {
        let is_named = |given: &Word| {
            self.assignments.iter().any(|wanted| fits(wanted, &given.text))
                || (!self.words.is_empty() && sets_plainly(given, env))
        };
        (self.words == [ANY_WORDS] && self.assignments.is_empty())
            || (command.assignments.iter().all(is_named)
                && matches_narrowly(&self.words[start..], &command.words))
    }
}

/// Whether the assignment gives one of `names` a value that holds no path and no expansion.
fn sets_plainly(assignment: &Word, names: &[String]) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.,:=".contains(c);
    assignment.text.split_once('=').is_some_and(|(name, value)| {
        names.iter().any(|listed| listed == name) && value.chars().all(is_plain)
    })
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
