//! A simple command as the grammar reads it, and what its redirections do.

use std::collections::VecDeque;

use crate::line::{Context, Line};
use crate::word::Word;

const WRITE: &str = "a write by redirection";

/// The redirections of a compound command are kept as one of these with no words.
#[derive(Default)]
pub(super) struct SimpleCommand {
    pub(super) assignments: Vec<Word>,
    pub(super) words: Vec<Word>,
    pub(super) redirects: Vec<Redirect>,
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
    /// Takes a body from the front of `heredoc_bodies` for each of its here-documents.
    pub(super) fn add_to(
        self,
        line: &mut Line,
        heredoc_bodies: &mut VecDeque<Word>,
        context: Context,
    ) {
        let mut input = None;
        for redirect in self.redirects {
            let is_on_standard_input = redirect.is_on_standard_input();
            let text = match redirect.kind {
                RedirectKind::Heredoc { .. } => heredoc_bodies.pop_front(),
                RedirectKind::HereString => Some(redirect.target),
                _ => {
                    line.note_file_redirect(redirect);
                    None
                }
            };
            line.inline_texts.extend(text.clone());
            // Text on another descriptor may still be moved to the input, which is then unknown.
            if is_on_standard_input || text.is_some() {
                input = text.filter(|_| is_on_standard_input);
            }
        }
        line.add_command(self.assignments, self.words, &mut input, context);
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
