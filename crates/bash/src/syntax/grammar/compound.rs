//! The compound commands: groups, conditions and loops.

use super::super::SYNTAX_ERROR;
use super::super::scanner::ScannedWord;
use super::super::simple::SimpleCommand;
use super::Parser;
use crate::line::Doubt;
use crate::word::{Expansion, Word, is_name};

const COMPOUND_OPENERS: [&str; 9] =
    ["(", "{", "[[", "if", "while", "until", "for", "select", "case"];

impl Parser<'_, '_> {
    pub(super) fn at_compound_command(&mut self) -> Result<bool, Doubt> {
        Ok(COMPOUND_OPENERS.contains(&self.tokens.peek_text()?))
    }

    /// `(arithmetic | conditional | block) redirection*`
    pub(super) fn compound_command(&mut self) -> Result<(), Doubt> {
        let known = self.known().clone();
        if self.tokens.eat_double_parenthesis()? {
            self.arithmetic_command()?;
        } else if self.tokens.eat(&["[["])? {
            self.conditional_command()?;
        } else {
            // All recursion in the grammar passes here, so the limit on depth bounds the stack.
            let outer = self.tokens.scanner.context;
            self.tokens.scanner.context = outer.deeper()?;
            self.block()?;
            self.tokens.scanner.context = outer;
        }
        // The redirections are made first.
        let after = std::mem::replace(self.known(), known.clone());
        let mut redirects = Vec::new();
        while let Some(redirect) = self.tokens.redirect()? {
            redirects.push(redirect);
        }
        *self.known() = after;
        if !redirects.is_empty() {
            // After a redirection, not even a closing keyword is recognised.
            if self.tokens.word()?.is_some() {
                return Err(SYNTAX_ERROR);
            }
            self.commands.push(SimpleCommand { redirects, known, ..SimpleCommand::default() });
        }
        Ok(())
    }

    /// A compound command that holds lists.
    fn block(&mut self) -> Result<(), Doubt> {
        if self.tokens.eat(&["("])? {
            let before = self.known().clone();
            self.list_until(")")?;
            *self.known() = before;
            Ok(())
        } else if self.tokens.eat(&["{"])? {
            self.list_until("}")
        } else if self.tokens.eat(&["if"])? {
            self.if_clause()
        } else if self.tokens.eat(&["while", "until"])? {
            self.line().scope.forget_reassigned();
            self.perhaps(|parser| {
                parser.list_until("do")?;
                parser.list_until("done")
            })
        } else if self.tokens.eat(&["for"])? {
            self.for_clause()
        } else if self.tokens.eat(&["select"])? {
            // Its variable may also be empty.
            self.line().scope.note_unseen_assignment();
            self.for_clause()
        } else {
            self.tokens.expect("case")?;
            self.case_clause()
        }
    }

    /// `list "then" list ("elif" list "then" list)* ("else" list)? "fi"`, after `if`.
    fn if_clause(&mut self) -> Result<(), Doubt> {
        let mut ends = Vec::new();
        loop {
            self.list_until("then")?;
            let mut otherwise = self.known().clone();
            self.list()?;
            std::mem::swap(self.known(), &mut otherwise);
            ends.push(otherwise);
            if !self.tokens.eat(&["elif"])? {
                break;
            }
        }
        if self.tokens.eat(&["else"])? {
            self.list()?;
        }
        ends.iter().for_each(|end| self.known().join(end));
        self.tokens.expect("fi")
    }

    /// `(arithmetic ";"? | loop_variable) newline* ("do" list "done" | "{" list "}")`, after `for`
    /// or `select`.
    fn for_clause(&mut self) -> Result<(), Doubt> {
        let mut variable = None;
        if self.tokens.eat_double_parenthesis()? {
            self.line().scope.forget_reassigned();
            self.tokens.scanner.arithmetic()?;
            self.tokens.eat(&[";"])?;
        } else {
            variable = Some(self.loop_variable()?);
        }
        self.line().scope.forget_reassigned();
        self.perhaps(|parser| {
            if let Some((name, values)) = variable {
                parser.line().scope.assign(&name, values);
            }
            parser.tokens.skip_newlines()?;
            if parser.tokens.eat(&["{"])? {
                return parser.list_until("}");
            }
            parser.tokens.expect("do")?;
            parser.list_until("done")
        })
    }

    /// `name (";" | newline* "in" word* (";" | newline))?`. Gives the name and its values.
    fn loop_variable(&mut self) -> Result<(String, Vec<Word>), Doubt> {
        let variable = self.tokens.expect_word()?;
        let name = variable.unquoted_text();
        if !is_name(name) {
            return Err("the variable of a loop is not a plain name");
        }
        self.line().note_variable(name);
        // A brace is no keyword right after the name.
        if self.tokens.peek_text()? == "{" {
            return Err(SYNTAX_ERROR);
        }
        if !self.tokens.eat(&[";"])? {
            self.tokens.skip_newlines()?;
            if self.tokens.eat(&["in"])? {
                return Ok((name.into(), self.loop_values(name)?));
            }
        }
        // With no `in`, the loop goes through the script's arguments.
        self.line().note_value(name, Word::unknown(Expansion::Other));
        Ok((name.into(), Vec::new()))
    }

    fn loop_values(&mut self, name: &str) -> Result<Vec<Word>, Doubt> {
        let (known, mut values) = (self.known().clone(), Vec::new());
        while let Some(ScannedWord { word, .. }) = self.tokens.word()? {
            let line = self.line();
            for reading in line.readings(&known, [&word].into_iter()) {
                values.extend(line.substitute(&word, &reading).into_iter().map(loop_value));
            }
        }
        values.iter().for_each(|value| self.line().note_value(name, value.clone()));
        if self.tokens.eat(&[";", "\n"])? { Ok(values) } else { Err(SYNTAX_ERROR) }
    }

    /// `word newline* "in" branch* "esac"`, after `case`. A branch is
    /// `"("? word ("|" word)* ")" list? (";;" | ";&" | ";;&")`, and the last needs no terminator.
    fn case_clause(&mut self) -> Result<(), Doubt> {
        self.tokens.expect_word()?;
        self.tokens.skip_newlines()?;
        self.tokens.expect("in")?;
        loop {
            self.tokens.skip_newlines()?;
            if self.tokens.eat(&["esac"])? {
                return Ok(());
            }
            self.tokens.eat(&["("])?;
            self.tokens.expect_word()?;
            while self.tokens.eat(&["|"])? {
                self.tokens.expect_word()?;
            }
            self.tokens.expect(")")?;
            self.perhaps(Self::optional_list)?;
            if !self.tokens.eat(&[";;", ";&", ";;&"])? {
                return self.tokens.expect("esac");
            }
        }
    }

    /// The rest of `(( … ))`, which counts as a command with the name `((`.
    fn arithmetic_command(&mut self) -> Result<(), Doubt> {
        let scanner = &mut *self.tokens.scanner;
        let before = scanner.rest;
        scanner.arithmetic()?;
        let as_subshells = format!("( ({}", scanner.read_since(before));
        self.add_bash_extension(vec![Word::literal("((")], &as_subshells)
    }

    /// The rest of `[[ … ]]`, which counts as a command with the name `[[`.
    fn conditional_command(&mut self) -> Result<(), Doubt> {
        let scanner = &mut *self.tokens.scanner;
        let before = scanner.rest;
        let words = scanner.conditional()?;
        let as_program = format!("'[[' {}", scanner.read_since(before));
        self.add_bash_extension(words, &as_program)
    }

    /// Adds `words` as a command. Dash knows neither `((a))` nor `[[ a || b ]]`, and would run the
    /// commands of `as_dash_reads`, so those are added as guesses.
    fn add_bash_extension(&mut self, words: Vec<Word>, as_dash_reads: &str) -> Result<(), Doubt> {
        let known = self.known().clone();
        self.commands.push(SimpleCommand { words, known, ..SimpleCommand::default() });
        let context = self.tokens.scanner.context;
        if context.is_for_posix_shell {
            self.line().note_doubt("a script for `sh` has syntax that only bash knows");
        }
        if as_dash_reads.contains(['|', '&']) {
            self.line().note_side_effect("a test that `sh` would take for several commands");
        }
        // A substitution was read already, and reading it again would double the work at each level.
        if !["$(", "<(", ">(", "`"].iter().any(|opening| as_dash_reads.contains(opening)) {
            let inner = context.deeper()?.guessed();
            self.line().without_doubts(|line| line.read_script(as_dash_reads, inner));
        }
        Ok(())
    }
}

/// What a loop's variable holds while it goes through `word`.
fn loop_value(word: Word) -> Word {
    match &word.expansions[..] {
        // It goes through what a command lists, as the arguments of `xargs` do.
        [Expansion::Other] if word.may_split && word.text.len() == 1 => {
            Word::unknown(Expansion::ListItem)
        }
        // Only the last piece of `$dir/*.rs` would end so, but a folder's name is seldom split.
        _ if word.may_split && !word.text.starts_with("\0/") => Word::unknown(Expansion::Other),
        _ => Word { may_repeat: false, may_split: false, ..word },
    }
}
