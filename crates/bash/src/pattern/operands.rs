//! Whether a command has the subcommands and operands that a deny pattern names.

use std::borrow::Cow;

use super::options::{WantedOperand, is_option};
use super::progress::Progress;
use super::unknown::{Guess, is_value_of_unknown_option};
use super::{ANY_WORDS, Certainty, path};
use crate::command::Command;
use crate::effects::{Kind, Role, Takes};
use crate::line::Line;
use crate::programs::is_listed;
use crate::word::{UNKNOWN, Word};

/// After one of these, an unknown word is what is worked on, and no further subcommand.
const VERBS: &str = "api apply checkout comment cp create describe download edit get inspect list logs \
    ls rerun set show status sync tail view watch";

/// How a word of the command takes part in a match.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// It must be matched, or covered by a `*`.
    Fixed,
    /// It may be matched or passed over, as one of several files may.
    Loose,
    /// An option's value, which only matches after a `*`.
    Value,
    /// It is passed over.
    Option,
}

struct Token<'c> {
    text: Cow<'c, str>,
    word: &'c Word,
    part: Part,
    role: Role,
    guess: Guess,
    /// Whether it is unknown, and stands where only the object of a verb or a setting's value can.
    is_object: bool,
}

/// Whether the command has `wanted` in order, perhaps with options between them and more after them.
pub(super) fn have(
    line: &Line,
    command: &Command,
    wanted: &[WantedOperand<'_>],
    certainty: Certainty,
) -> bool {
    let mut shapes = Vec::new();
    for operand in wanted {
        // Unlike a subcommand, the last words of `curl -X POST`, `dd of=a` and `chmod +x` may come later.
        if operand.follows_option || operand.shape.contains('=') || operand.shape.starts_with('+') {
            shapes.push(ANY_WORDS);
        }
        shapes.push(operand.shape);
    }
    let Some(first) = shapes.iter().position(|shape| *shape != ANY_WORDS) else { return true };
    // Whoever denies `git push` means `git push origin` too.
    shapes.push(ANY_WORDS);
    let has_subcommand = command.invocation().has_subcommand();
    let mut progress = Progress::new(&shapes);
    for token in tokens(line, command) {
        let is_match = |at: usize| {
            let follows_star = at > 0 && shapes[at - 1] == ANY_WORDS;
            let is_prose = matches!(token.role, Role::Message | Role::Pattern);
            let is_name = token.guess < Guess::Anything && !token.role.is_path();
            let may_be_other = follows_star || token.part == Part::Loose;
            match token.part {
                Part::Option => false,
                Part::Value if !follows_star || !token.word.is_literal() => false,
                _ if token.is_object
                    && follows_star
                    && shapes[at].starts_with(char::is_alphabetic) =>
                {
                    false
                }
                _ if at == first && may_be_other && (is_name || (is_prose && has_subcommand)) => {
                    false
                }
                _ => token.matches(shapes[at], certainty, command.name == "git"),
            }
        };
        let may_vary = certainty == Certainty::Possibly && token.part != Part::Option;
        let repeats = may_vary && token.word.may_repeat;
        let may_be_option = may_vary && token.guess == Guess::Anything && token.word.may_be("-\0");
        let before = progress.clone();
        progress.advance(is_match, repeats);
        if token.part != Part::Fixed || repeats || may_be_option {
            progress.include(&before);
        }
    }
    progress.at_end()
}

fn tokens<'c>(line: &Line, command: &'c Command) -> Vec<Token<'c>> {
    let (invocation, words) = (command.invocation(), &command.words);
    let mut parts = vec![(Part::Value, Role::Any); words.len()];
    let (mut has_ended, mut may_be_value) = (false, false);
    for argument in &invocation.arguments {
        let word = &words[argument.at];
        let is_switch = !has_ended && (is_option(&word.text) || word.text.starts_with('+'));
        let part = match argument.kind {
            Kind::Operand | Kind::Subcommand
                if may_be_value || is_switch || argument.role.is_path() =>
            {
                Part::Loose
            }
            Kind::Operand | Kind::Subcommand => Part::Fixed,
            // As dd's `of=a`.
            Kind::Option(_) if !is_switch => Part::Loose,
            _ => Part::Option,
        };
        parts[argument.at] = (part, argument.role);
        if let Some((at, 0)) = argument.value.filter(|(at, _)| *at != argument.at) {
            // The further matches of a glob are operands.
            parts[at] =
                (if words[at].may_repeat { Part::Loose } else { Part::Value }, argument.role);
        }
        has_ended |= argument.kind == Kind::EndOfOptions;
        may_be_value = match argument.kind {
            Kind::Option(option) => option.takes == Takes::Words,
            Kind::UnknownOption => !word.text.contains('=') && !word.text.starts_with("--no-"),
            Kind::Operand => line.may_be_option(command, argument.at),
            _ => false,
        };
    }
    let is_git_config = command.name == "git" && command.subcommand() == Some("config");
    let is_verb =
        |text: &str| if is_git_config { text.contains('.') } else { is_listed(VERBS, text) };
    let mut follows_verb = false;
    let token = |(at, (word, (part, role))): (usize, (&'c Word, (Part, Role)))| {
        let is_name =
            !word.is_literal() && (follows_verb || is_value_of_unknown_option(command, at));
        let guess =
            line.guess(command, at).min(if is_name { Guess::Path } else { Guess::Anything });
        // What git works on may be the very branch or file that a pattern names.
        let is_object = is_name && follows_verb && (is_git_config || command.name != "git");
        follows_verb |= part == Part::Fixed && is_verb(&word.text);
        Token { text: path::shape_of(word), word, part, role, guess, is_object }
    };
    words.iter().zip(parts).enumerate().skip(1).map(token).collect()
}

impl Token<'_> {
    fn matches(&self, wanted: &str, certainty: Certainty, is_for_git: bool) -> bool {
        let text = &*self.text;
        let is_ruled_out = text.starts_with(UNKNOWN)
            && match self.guess {
                Guess::Name => wanted.starts_with(['.', '/', '~', '$', ':', '+']),
                Guess::Path => wanted.starts_with([':', '+']),
                Guess::Anything => false,
            };
        let is_same_path = || {
            (text.contains('/') || wanted.contains(['/', '$']))
                && certainty.matches(&path::normalize(wanted), &path::normalize(text))
        };
        // git takes the name of a setting, such as `core.hooksPath`, in any case.
        let is_same_setting = || {
            is_for_git
                && wanted.contains('.')
                && certainty.matches(&wanted.to_lowercase(), &text.to_lowercase())
        };
        // `/tmp/../srv` is not under `/tmp`, though its text begins so.
        let is_same_text = || {
            !(text.contains("/..") && wanted.contains('/'))
                && (certainty.matches(wanted, text) || is_same_setting())
        };
        !is_ruled_out && (is_same_text() || is_same_path())
    }
}
