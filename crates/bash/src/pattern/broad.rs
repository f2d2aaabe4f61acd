//! A pattern as it is read to deny a command, which catches other spellings too.

use super::ANY_WORDS;
use super::progress::Progress;
use crate::command::Command;
use crate::word::{UNKNOWN, Word, fits, overlaps};

/// How the unknown parts of a command count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    /// It must match whatever they turn out to be.
    Surely,
    /// It matches if they could turn out so.
    Possibly,
}

impl Certainty {
    pub(super) fn matches(self, wanted: &str, text: &str) -> bool {
        match self {
            Self::Surely => fits(wanted, text),
            Self::Possibly => overlaps(wanted, text),
        }
    }
}

/// The options that patterns name most, in all their spellings.
const SYNONYMS: [(&[&str], &[&str]); 3] = [
    (&["rm", "cp", "mv", "git"], &["-f", "--force"]),
    (&["rm", "cp"], &["-r", "-R", "--recursive"]),
    (&["chmod", "chown"], &["-R", "--recursive"]),
];

#[derive(Clone, Debug, Default)]
pub(super) struct BroadPattern {
    program: String,
    /// Whether `program` has no wildcard and no folder.
    is_plain_name: bool,
    /// These may stand anywhere among the arguments.
    options: Vec<String>,
    /// These must come in order, perhaps with options between them.
    operands: Vec<String>,
}

impl BroadPattern {
    pub(super) fn new(words: &[String]) -> Self {
        let mut words = words.to_vec();
        // To deny, `git push --force:*` stands for any text that begins so.
        if let Some(last) = words.last_mut()
            && let Some(stem) = last.strip_suffix(":\0")
        {
            *last = format!("{stem}{UNKNOWN}");
        }
        let Some(program) = words.first() else { return Self::default() };
        let (mut options, mut operands) = (Vec::new(), Vec::new());
        for (before, word) in words.iter().zip(&words[1..]) {
            if is_option(word) {
                options.push(word.clone());
                continue;
            }
            // Unlike a subcommand, the last words of `curl -X POST` and `dd of=a` may come later.
            if is_option(before) || word.contains('=') {
                operands.push(ANY_WORDS.into());
            }
            operands.push(word.clone());
        }
        if program == ANY_WORDS {
            operands.insert(0, ANY_WORDS.into());
        }
        // Whoever denies `git push` means `git push origin` too.
        operands.push(ANY_WORDS.into());
        let program = match Word::literal(program).program_name() {
            // The name in `scripts/*` would match any program, so the folder is kept.
            name if name.starts_with(UNKNOWN) => program.trim_start_matches("./").to_lowercase(),
            name => name,
        };
        Self { is_plain_name: !program.contains([UNKNOWN, '/']), program, options, operands }
    }

    /// Most patterns are for another program, which is much quicker to tell than a match.
    pub(super) fn is_for_other_program(&self, command: &Command) -> bool {
        self.is_plain_name
            && !command.name.starts_with(&self.program)
            && !command.name.contains(UNKNOWN)
    }

    pub(super) fn matches(&self, command: &Command, certainty: Certainty) -> bool {
        if self.program.is_empty() {
            return true;
        }
        let Some((program, arguments)) = command.words.split_first() else { return false };
        let with_folder = self
            .program
            .contains('/')
            .then(|| program.text.trim_start_matches("./").to_lowercase());
        let name = with_folder.as_ref().unwrap_or(&command.name);
        if !certainty.matches(&self.program, name) && self.program != without_version(name) {
            return false;
        }
        let operands = match arguments {
            // The folder of `git -C "$dir" status` is no subcommand, whatever it turns out to be.
            [flag, folder, rest @ ..]
                if self.program == "git"
                    && flag.text == "-C"
                    && !folder.may_repeat
                    && self.operands[0] != ANY_WORDS =>
            {
                rest
            }
            all => all,
        };
        let may_be_options = || {
            let numbered = (1..).zip(arguments);
            numbered
                .filter(|(at, word)| word.is_literal() || !command.is_message(*at))
                .map(|(_, word)| &*word.text)
        };
        self.options.iter().all(|option| has_option(name, may_be_options(), option, certainty))
            && self.operands_match(operands, certainty)
    }

    fn operands_match(&self, arguments: &[Word], certainty: Certainty) -> bool {
        let same_path = |wanted: &str, word: &Word| {
            let (written, plain) =
                ((wanted, &*word.text), (plain_path(wanted), plain_path(&word.text)));
            certainty.matches(written.0, written.1)
                || (plain != written && certainty.matches(plain.0, plain.1))
        };
        // Most patterns name a word that the command lacks, and then the order is of no account.
        let is_present = |wanted: &String| {
            wanted == ANY_WORDS || arguments.iter().any(|word| same_path(wanted, word))
        };
        if !self.operands.iter().all(is_present) {
            return false;
        }
        let mut progress = Progress::new(&self.operands);
        // The progress before the last option, which still holds if the next word is that option's value.
        let mut before_option = None;
        for word in arguments {
            let before = progress.clone();
            let is_skipped = is_option(&word.text)
                || (certainty == Certainty::Possibly && (word.may_repeat || word.may_be("-\0")));
            progress.advance(
                |wanted| same_path(wanted, word),
                certainty == Certainty::Possibly && word.may_repeat,
            );
            progress.include(before_option.take().iter().chain(is_skipped.then_some(&before)));
            if is_skipped && !word.text.contains('=') && !word.text.starts_with("--no-") {
                before_option = Some(before);
            }
        }
        progress.at_end()
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with(['-', '+'])
}

/// The `pip` of `pip3.12`, and the `npm` of `npm@latest`.
fn without_version(program: &str) -> &str {
    let name = program.split('@').next().unwrap_or(program);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

/// `./build/` and `build` name the same thing.
fn plain_path(word: &str) -> &str {
    Some(word.trim_start_matches("./").trim_end_matches('/'))
        .filter(|plain| !plain.is_empty())
        .unwrap_or(word)
}

/// Whether `wanted` is among the arguments: as it is, shortened, with `=value`, by a synonym, or as
/// letters in any grouping.
fn has_option<'a>(
    program: &str,
    arguments: impl Iterator<Item = &'a str> + Clone,
    wanted: &str,
    certainty: Certainty,
) -> bool {
    let has_spelling = |wanted: &str| {
        arguments.clone().any(|word| {
            certainty.matches(wanted, word)
                || abbreviates(word, wanted)
                || word.split_once('=').is_some_and(|(name, _)| certainty.matches(wanted, name))
                || (wanted.len() == 2
                    && letters(wanted).chars().any(|letter| letters(word).contains(letter)))
        })
    };
    let synonyms = || SYNONYMS.iter().filter(|(programs, _)| programs.contains(&program));
    let has = |wanted: &str| match synonyms().find(|(_, options)| options.contains(&wanted)) {
        Some((_, options)) => options.iter().copied().any(has_spelling),
        None => has_spelling(wanted),
    };
    // For other programs a longer one is more likely a word, as in `find -delete`.
    let is_group = (wanted.len() <= 4 || synonyms().next().is_some())
        && wanted.len() == 1 + letters(wanted).len();
    has(wanted) || (is_group && letters(wanted).chars().all(|letter| has(&format!("-{letter}"))))
}

/// Whether `word` may be the long option `wanted`, cut short as GNU programs and git take it.
pub(super) fn abbreviates(word: &str, wanted: &str) -> bool {
    let (Some(word), Some(wanted)) = (word.strip_prefix("--"), wanted.strip_prefix("--")) else {
        return false;
    };
    let (given, value) = word.split_once('=').unwrap_or((word, ""));
    let (name, shape) = wanted.split_once('=').unwrap_or((wanted, "\0"));
    // `--force` is an option of its own, and not short for `--force-with-lease`.
    let is_other_option =
        |rest: &str| rest.starts_with('-') && given != "no" && !given.contains('-');
    !given.is_empty()
        && name.strip_prefix(given).is_some_and(|rest| !is_other_option(rest))
        && fits(shape, value)
}

/// The `rf` of `-rf`, and the `i` of `-i.bak`.
fn letters(word: &str) -> &str {
    word.strip_prefix('-')
        .and_then(|group| group.split(|c: char| !c.is_ascii_alphabetic()).next())
        .unwrap_or_default()
}
