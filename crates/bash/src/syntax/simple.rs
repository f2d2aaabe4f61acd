//! A simple command as the grammar reads it, and what its redirections do.

use std::collections::VecDeque;
use std::ops::Range;

use super::assignments::DECLARERS;
use crate::line::{Context, Line};
use crate::outputs::printed_text;
use crate::programs::is_listed;
use crate::scope::Known;
use crate::substitute::Reading;
use crate::word::{Expansion, Word};

const WRITE: &str = "a write by redirection";

/// The redirections of a compound command are kept as one of these with no words.
#[derive(Default)]
pub(super) struct SimpleCommand {
    pub(super) assignments: Vec<Word>,
    pub(super) words: Vec<Word>,
    pub(super) redirects: Vec<Redirect>,
    /// The variables as they are before it runs.
    pub(super) known: Known,
    /// The indices of the commands that come before it in its pipeline.
    pub(super) upstream: Range<usize>,
    /// Whether all its input comes from the simple command right before it.
    pub(super) follows_pipe: bool,
}

/// Text that goes through a pipe.
#[derive(Clone)]
pub(super) struct Piped {
    text: Word,
    /// See [`Context::has_printed_input`].
    is_printed: bool,
}

pub(super) struct Redirect {
    pub(super) descriptor: Option<i32>,
    pub(super) kind: RedirectKind,
    /// Empty for a here-document, whose body is read later.
    pub(super) target: Word,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RedirectKind {
    /// `<`
    Read,
    /// `<>`
    ReadWrite,
    /// `>`, `>>` or `>|`
    Write,
    /// `&>` or `&>>`
    WriteBoth,
    /// `<&`
    DuplicateInput,
    /// `>&`
    DuplicateOutput,
    /// `<<<`
    HereString,
    /// `<<` or `<<-`
    Heredoc { strips_tabs: bool },
}

impl Redirect {
    fn is_on_standard_input(&self) -> bool {
        match self.descriptor {
            Some(descriptor) => descriptor == 0,
            None => !matches!(
                self.kind,
                RedirectKind::Write | RedirectKind::WriteBoth | RedirectKind::DuplicateOutput
            ),
        }
    }
}

impl SimpleCommand {
    /// Takes a body from the front of `heredoc_bodies` for each of its here-documents. `piped` is
    /// what the command before it prints, and the result is what this one prints.
    pub(super) fn add_to(
        mut self,
        line: &mut Line,
        heredoc_bodies: &mut VecDeque<Word>,
        piped: Option<Piped>,
        context: Context,
    ) -> Option<Piped> {
        for redirect in &mut self.redirects {
            if let RedirectKind::Heredoc { .. } = redirect.kind {
                redirect.target = heredoc_bodies.pop_front().unwrap_or_default();
            }
        }
        let piped = piped.filter(|_| self.follows_pipe);
        let targets = self.redirects.iter().map(|redirect| &redirect.target);
        let mut readings = line.readings(&self.known, self.words.iter().chain(targets));
        // Each reading gets a copy of the text.
        let copies = piped.iter().map(|piped| &piped.text).cycle().take(readings.len() - 1);
        if !line.spend_on_guess(copies) {
            readings.truncate(1);
        }
        // The words of `TMPDIR=/a rm "$TMPDIR/b"` are expanded before the assignment is made.
        if self.assignments.iter().any(|word| word.assigned_name() == Some("TMPDIR"))
            && line.scope.inherits_until_assigned("TMPDIR")
        {
            readings.iter_mut().for_each(|reading| reading.inherits_temporary_folder = true);
        }
        let outer = std::mem::take(&mut line.scope.known);
        let mut output: Option<Piped> = None;
        for reading in &readings {
            line.scope.known = self.known.clone();
            let mut printed = None;
            if reading.is_guess() {
                line.without_doubts(|line| {
                    printed = self.add_reading(line, reading, piped.clone(), context.guessed());
                });
            } else {
                printed = self.add_reading(line, reading, piped.clone(), context);
            }
            match (&mut output, printed) {
                (Some(output), Some(printed)) => {
                    output.text.text.push('\n');
                    output.text.append(printed.text);
                    output.is_printed = true;
                }
                (_, printed) => output = output.or(printed),
            }
        }
        line.scope.known = outer;
        output
    }

    fn add_reading(
        &self,
        line: &mut Line,
        reading: &Reading<'_>,
        piped: Option<Piped>,
        mut context: Context,
    ) -> Option<Piped> {
        let (mut has_input, mut files) = (!self.upstream.is_empty(), Vec::new());
        context.is_piped |= has_input;
        context.has_printed_input = piped.as_ref().is_some_and(|piped| piped.is_printed);
        let mut input = piped.map(|piped| piped.text);
        for redirect in &self.redirects {
            let is_on_standard_input = redirect.is_on_standard_input();
            let whole = line.substitute_whole(&redirect.target, reading);
            context.is_given_download |= whole.is_download;
            let text = match redirect.kind {
                RedirectKind::Heredoc { .. } | RedirectKind::HereString => Some(whole),
                _ => {
                    let target =
                        match <[Word; 1]>::try_from(line.substitute(&redirect.target, reading)) {
                            Ok([only]) => only,
                            Err(_) => whole,
                        };
                    if redirect.kind == RedirectKind::Write && redirect.descriptor.is_none() {
                        files.push(target.clone());
                    }
                    let written =
                        line.written_text(&target).filter(|_| redirect.kind == RedirectKind::Read);
                    line.note_file_redirect(Redirect { target, ..*redirect });
                    context.has_printed_input |= written.is_some();
                    written.map(|text| Word::literal(&text))
                }
            };
            line.inline_texts.extend(text.clone());
            // Text on another descriptor may still be moved to the input, which is then unknown.
            if is_on_standard_input || text.is_some() {
                let mut text = text.filter(|_| is_on_standard_input);
                // Bash reads only the last input, and zsh reads each in turn.
                if let Some(last) = text.as_mut().filter(|_| has_input) {
                    last.text.push('\n');
                    last.append(input.take().unwrap_or_else(|| Word::unknown(Expansion::Other)));
                }
                (input, has_input) = (text, true);
            }
        }
        let declares = self.words.first().is_some_and(|first| is_listed(DECLARERS, &first.text));
        let mut words = Vec::new();
        for word in &self.words {
            if declares && !word.has_quotes && word.assigned_name().is_some() {
                words.push(line.substitute_whole(word, reading));
            } else {
                words.extend(line.substitute(word, reading).into_iter().flat_map(Word::fields));
            }
        }
        context.is_given_download |= words.iter().any(|word| word.is_download);
        let program = words.first().map_or("", |program| &program.text);
        let output = match &words[..] {
            _ if line.scope.has_function(program) => None,
            [_, rest @ ..] if program == "tee" || (program == "cat" && rest.is_empty()) => {
                files.extend(rest.iter().take(8).cloned());
                input.clone().map(|text| Piped { text, is_printed: context.has_printed_input })
            }
            _ => printed_text(&words).map(|text| Piped { text, is_printed: true }),
        };
        if let Some(Piped { text, .. }) = &output
            && line.spend_on_guess(files.iter().map(|_| text))
        {
            files.iter().for_each(|file| line.note_written_text(file, text));
        }
        // What goes into a file need not reach the pipe.
        let output = output.map(|piped| Piped {
            is_printed: piped.is_printed
                || self.redirects.iter().any(|redirect| !redirect.is_on_standard_input()),
            ..piped
        });
        line.add_command(self.assignments.clone(), words, &mut input, context);
        output
    }
}

impl Line {
    fn note_file_redirect(&mut self, redirect: Redirect) {
        use RedirectKind::{DuplicateInput, DuplicateOutput, Read};
        let target = &redirect.target;
        match redirect.kind {
            // A file that is read on another descriptor could be written through `/dev/stdout`.
            Read if !redirect.is_on_standard_input() => self.note_side_effect(WRITE),
            Read if target.may_be("/dev/tcp/\0") || target.may_be("/dev/udp/\0") => {
                self.note_side_effect("a redirection that may open a connection");
            }
            Read => {}
            DuplicateInput | DuplicateOutput if matches!(&*target.text, "1" | "2" | "-") => {}
            _ if matches!(&*target.text, "/dev/null" | "/dev/stdout" | "/dev/stderr") => {}
            kind => {
                self.note_side_effect(WRITE);
                self.write_targets.push(target.clone());
                if kind == RedirectKind::ReadWrite {
                    self.redirect_targets.push(target.clone());
                }
                // Bash expands the file name after `>&` twice.
                self.evaluates |= kind == DuplicateOutput;
                if kind == DuplicateOutput && target.text.contains('(') {
                    self.note_doubt("the target of a redirection may be run");
                }
            }
        }
        self.redirect_targets.push(redirect.target);
    }
}
