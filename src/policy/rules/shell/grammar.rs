//! Finding the commands and redirections in the syntax tree.

use std::mem;

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};
use brush_parser::{ParserOptions, Token};

use super::scanner::Written;
use super::word::{Gap, Word};
use super::{Line, Origin, SYNTAX, Unreadable};

const WRITE: &str = "a write by redirection";

impl Line {
    /// `words` are those that the tokens give by number.
    pub(super) fn parse(
        &mut self,
        tokens: &[Token],
        words: Vec<Written>,
        origin: Origin,
    ) -> Result<(), Unreadable> {
        let program =
            brush_parser::parse_tokens(tokens, &ParserOptions::default()).map_err(|_| SYNTAX)?;
        Walk { line: self, words, origin }.lists(&program.complete_commands)
    }
}

struct Walk<'a> {
    line: &'a mut Line,
    words: Vec<Written>,
    origin: Origin,
}

impl Walk<'_> {
    fn take(&mut self, token: &ast::Word) -> Result<Written, Unreadable> {
        self.take_numbered(&token.value)
    }

    fn take_numbered(&mut self, token: &str) -> Result<Written, Unreadable> {
        let number = token.strip_prefix('w').and_then(|number| number.parse::<usize>().ok());
        number.and_then(|number| self.words.get_mut(number)).map(mem::take).ok_or(SYNTAX)
    }

    fn lists<'t>(
        &mut self,
        lists: impl IntoIterator<Item = &'t ast::CompoundList>,
    ) -> Result<(), Unreadable> {
        for ast::CompoundListItem(chain, _) in lists.into_iter().flat_map(|list| &list.0) {
            let others = chain
                .additional
                .iter()
                .map(|(AndOr::And(pipeline) | AndOr::Or(pipeline))| pipeline);
            for command in
                [&chain.first].into_iter().chain(others).flat_map(|pipeline| &pipeline.seq)
            {
                match command {
                    ast::Command::Simple(simple) => self.simple(simple)?,
                    ast::Command::Compound(compound, redirects) => {
                        self.compound(compound, redirects.as_ref())?
                    }
                    ast::Command::Function(function) => {
                        self.line.note_side_effect("defining a function");
                        self.line.defines_function = true;
                        self.compound(&function.body.0, function.body.1.as_ref())?;
                    }
                    ast::Command::ExtendedTest(..) => return Err(SYNTAX),
                }
            }
        }
        Ok(())
    }

    fn compound(
        &mut self,
        command: &CompoundCommand,
        redirects: Option<&ast::RedirectList>,
    ) -> Result<(), Unreadable> {
        for redirect in redirects.iter().flat_map(|list| &list.0) {
            self.redirect(redirect, &mut None)?;
        }
        let lists = match command {
            CompoundCommand::BraceGroup(group) => vec![&group.list],
            CompoundCommand::Subshell(subshell) => vec![&subshell.list],
            CompoundCommand::ForClause(clause) => {
                let variable = self.take_numbered(&clause.variable_name)?.word.text;
                for token in clause.values.iter().flatten() {
                    let value = self.take(token)?.word;
                    // The variable goes through what a command lists, as the arguments of `xargs` do.
                    let is_list =
                        value.splits && value.gaps == [Gap::Other] && value.text.len() == 1;
                    self.line
                        .note_value(&variable, if is_list { Word::of(Gap::Listed) } else { value });
                }
                if clause.values.is_none() {
                    self.line.note_value(&variable, Word::of(Gap::Other));
                }
                vec![&clause.body.list]
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                vec![&clause.0, &clause.1.list]
            }
            CompoundCommand::CaseClause(clause) => {
                clause.cases.iter().filter_map(|case| case.cmd.as_ref()).collect()
            }
            CompoundCommand::IfClause(clause) => {
                let others = clause
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                [&clause.condition, &clause.then].into_iter().chain(others).collect()
            }
            _ => return Err(SYNTAX),
        };
        self.lists(lists)
    }

    fn simple(&mut self, command: &ast::SimpleCommand) -> Result<(), Unreadable> {
        let name = command.word_or_name.clone().map(Item::Word);
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let (mut assignments, mut words, mut input) = (Vec::new(), Vec::new(), None);
        let mut after_ampersand = false;
        for item in prefix.chain(&name).chain(suffix) {
            match item {
                Item::IoRedirect(redirect) => {
                    after_ampersand |=
                        matches!(redirect, IoRedirect::OutputAndError(..)) && !words.is_empty();
                    self.redirect(redirect, &mut input)?;
                }
                Item::Word(token) => {
                    if after_ampersand {
                        self.line.note_doubt(
                            "some shells take the words after `&>` for another command",
                        );
                    }
                    match self.take(token)? {
                        Written { word, is_assignment: true, .. } if words.is_empty() => {
                            assignments.push(word)
                        }
                        Written { word, .. } => words.extend(word.fields()),
                    }
                }
                _ => return Err(SYNTAX),
            }
        }
        self.line.command(assignments, words, &mut input, self.origin);
        Ok(())
    }

    fn redirect(
        &mut self,
        redirect: &IoRedirect,
        input: &mut Option<Word>,
    ) -> Result<(), Unreadable> {
        use IoFileRedirectKind::{DuplicateInput, DuplicateOutput, Read};
        use IoFileRedirectTarget::{Duplicate, Fd, Filename};
        let (descriptor, kind, target) = match redirect {
            IoRedirect::HereString(descriptor, text) => {
                let text = self.take(text)?.word;
                self.line.texts.push(text.clone());
                *input = Some(text).filter(|_| descriptor.unwrap_or(0) == 0);
                return Ok(());
            }
            IoRedirect::File(_, _, Fd(_)) => return Ok(()),
            IoRedirect::File(descriptor, kind, Filename(target) | Duplicate(target)) => {
                (*descriptor, kind, target)
            }
            IoRedirect::OutputAndError(target, _) => (None, &IoFileRedirectKind::Write, target),
            _ => return Err(SYNTAX),
        };
        let target = self.take(target)?.word;
        self.line.redirected.push(target.clone());
        if descriptor.map_or(
            matches!(kind, Read | DuplicateInput | IoFileRedirectKind::ReadAndWrite),
            |descriptor| descriptor == 0,
        ) {
            *input = None;
        }
        match kind {
            // A file that is read on another descriptor could be written through `/dev/stdout`.
            Read if descriptor.unwrap_or(0) != 0 => self.line.note_side_effect(WRITE),
            Read if target.may_be("/dev/tcp/\0") || target.may_be("/dev/udp/\0") => {
                self.line.note_side_effect("a redirection that may open a connection");
            }
            Read => {}
            DuplicateInput | DuplicateOutput if matches!(&*target.text, "1" | "2" | "-") => {}
            _ if matches!(&*target.text, "/dev/null" | "/dev/stdout" | "/dev/stderr") => {}
            _ => {
                self.line.note_side_effect(WRITE);
                self.line.written.push(target.clone());
                // Bash expands the file name after `>&` twice.
                self.line.evaluates |= matches!(kind, DuplicateOutput);
                if matches!(kind, DuplicateOutput) && target.text.contains('(') {
                    self.line.note_doubt("the target of a redirection may be run");
                }
            }
        }
        Ok(())
    }
}
