//! Bash's grammar, by recursive descent. Each method's comment gives the rule that it reads.

use super::SYNTAX_ERROR;
use super::scanner::{ScannedWord, Scanner};
use super::simple::{RedirectKind, SimpleCommand};
use super::tokens::{Token, Tokens};
use crate::line::{Doubt, Line};
use crate::word::{Expansion, Word, is_name};

const COMPOUND_OPENERS: [&str; 9] =
    ["(", "{", "[[", "if", "while", "until", "for", "select", "case"];

const LIST_CLOSERS: [&str; 12] =
    [")", "}", "then", "elif", "else", "fi", "do", "done", "esac", ";;", ";&", ";;&"];

/// Bash also reserves `]]`. Dash does not, and runs the rest of a line that has it for a command.
const OTHER_KEYWORDS: [&str; 4] = ["!", "in", "function", "coproc"];

pub(super) struct Parser<'s, 'a> {
    tokens: Tokens<'s, 'a>,
    /// Pushed as they are read, and taken in `finish_line`, when their here-documents are known.
    commands: Vec<SimpleCommand>,
}

impl<'s, 'a> Parser<'s, 'a> {
    pub(super) fn new(scanner: &'s mut Scanner<'a>) -> Self {
        Self { tokens: Tokens::new(scanner), commands: Vec::new() }
    }

    /// Lines up to the end of the text. Bash runs each before it meets an error in the next.
    pub(super) fn script(mut self) -> Result<(), Doubt> {
        loop {
            while !self.at_end_of_line()? {
                self.and_or()?;
                if !self.tokens.eat(&[";", "&"])? && !self.at_end_of_line()? {
                    return Err(SYNTAX_ERROR);
                }
            }
            self.finish_line();
            if let Token::End = self.tokens.next()? {
                return Ok(());
            }
        }
    }

    /// `list? ")"`, after `$(`, `<(` or `>(`.
    pub(super) fn substitution(mut self) -> Result<(), Doubt> {
        self.optional_list()?;
        self.tokens.expect(")")?;
        if self.tokens.has_pending_heredocs() {
            return Err(SYNTAX_ERROR);
        }
        self.finish_line();
        Ok(())
    }

    fn line(&mut self) -> &mut Line {
        self.tokens.scanner.line
    }

    fn at_end_of_line(&mut self) -> Result<bool, Doubt> {
        Ok(matches!(self.tokens.peek()?, Token::Operator("\n") | Token::End))
    }

    fn finish_line(&mut self) {
        let Tokens { scanner, heredoc_bodies, .. } = &mut self.tokens;
        for command in self.commands.drain(..) {
            command.add_to(scanner.line, heredoc_bodies, scanner.context);
        }
    }

    /// `list = and_or ((";" | "&" | newline) and_or)* (";" | "&")?`, with any further line breaks.
    fn list(&mut self) -> Result<(), Doubt> {
        if self.at_end_of_list()? { Err(SYNTAX_ERROR) } else { self.optional_list() }
    }

    fn optional_list(&mut self) -> Result<(), Doubt> {
        while !self.at_end_of_list()? {
            self.and_or()?;
            if !self.tokens.eat(&[";", "&", "\n"])? {
                break;
            }
        }
        Ok(())
    }

    fn at_end_of_list(&mut self) -> Result<bool, Doubt> {
        self.tokens.skip_newlines()?;
        Ok(LIST_CLOSERS.contains(&self.tokens.peek_text()?))
    }

    fn list_until(&mut self, closer: &str) -> Result<(), Doubt> {
        self.list()?;
        self.tokens.expect(closer)
    }

    /// `pipeline (("&&" | "||") newline* pipeline)*`
    fn and_or(&mut self) -> Result<(), Doubt> {
        self.pipeline()?;
        while self.tokens.eat(&["&&", "||"])? {
            self.tokens.skip_newlines()?;
            self.pipeline()?;
        }
        Ok(())
    }

    /// `("!" | time)* command (("|" | "|&") newline* command)*`
    fn pipeline(&mut self) -> Result<(), Doubt> {
        while self.tokens.eat(&["!"])? || self.eat_time()? {
            // Either may stand alone.
            if self.at_end_of_line()? || self.tokens.peek_text()? == ";" {
                return Ok(());
            }
        }
        self.command()?;
        while self.tokens.eat(&["|", "|&"])? {
            self.tokens.skip_newlines()?;
            if self.eat_time()? {
                self.timed_within_pipeline()?;
            } else {
                self.command()?;
            }
        }
        Ok(())
    }

    /// `time = "time" "-p"?`
    fn eat_time(&mut self) -> Result<bool, Doubt> {
        let is_found = self.tokens.eat(&["time"])?;
        if is_found {
            self.tokens.eat(&["-p"])?;
        }
        Ok(is_found)
    }

    /// After a `|`, bash takes `time` for a program, and so a keyword after it for an argument.
    fn timed_within_pipeline(&mut self) -> Result<(), Doubt> {
        if self.at_compound_command()? || OTHER_KEYWORDS.contains(&self.tokens.peek_text()?) {
            self.line().note_doubt("it is unclear whether `time` is a keyword");
        }
        self.simple_command(None)
    }

    /// `compound | function | coprocess | simple`
    fn command(&mut self) -> Result<(), Doubt> {
        if self.at_compound_command()? {
            return self.compound_command();
        }
        if self.tokens.eat(&["function"])? {
            self.tokens.expect_word()?;
            self.tokens.eat_empty_parentheses()?;
            return self.function_body();
        }
        if self.tokens.eat(&["coproc"])? {
            return self.coprocess();
        }
        let first = self.first_word()?;
        if first.as_ref().is_some_and(|name| !name.is_assignment)
            && self.tokens.eat_empty_parentheses()?
        {
            return self.function_body();
        }
        self.simple_command(first)
    }

    /// The word that begins a simple command, or `None` if a redirection does.
    fn first_word(&mut self) -> Result<Option<ScannedWord>, Doubt> {
        if let Token::Redirect(_) = self.tokens.peek()? {
            return Ok(None);
        }
        let first = self.tokens.expect_word()?;
        let text = first.unquoted_text();
        if LIST_CLOSERS.contains(&text) || OTHER_KEYWORDS.contains(&text) {
            return Err(SYNTAX_ERROR);
        }
        Ok(Some(first))
    }

    /// `newline* compound`
    fn function_body(&mut self) -> Result<(), Doubt> {
        self.tokens.skip_newlines()?;
        self.compound_command()?;
        self.line().note_side_effect("defining a function");
        self.line().defines_function = true;
        Ok(())
    }

    /// `compound | simple`, after `coproc`.
    fn coprocess(&mut self) -> Result<(), Doubt> {
        self.line().note_side_effect("a coprocess");
        if self.at_compound_command()? {
            return self.compound_command();
        }
        let first = self.first_word()?;
        if self.at_compound_command()? {
            return Err("some shells take the name of a coprocess for a command");
        }
        self.simple_command(first)
    }

    /// `(assignment | redirection)* (word | redirection)*`, of which `first` was read already.
    fn simple_command(&mut self, mut first: Option<ScannedWord>) -> Result<(), Doubt> {
        let mut command = SimpleCommand::default();
        let mut is_after_write_both = false;
        loop {
            let next = if first.is_some() { first.take() } else { self.tokens.word()? };
            if let Some(ScannedWord { word, is_assignment, .. }) = next {
                if is_after_write_both {
                    self.line()
                        .note_doubt("some shells take the words after `&>` for another command");
                }
                if is_assignment && command.words.is_empty() {
                    command.assignments.push(word);
                } else {
                    command.words.extend(word.fields());
                }
            } else if let Some(redirect) = self.tokens.redirect()? {
                is_after_write_both |=
                    redirect.kind == RedirectKind::WriteBoth && !command.words.is_empty();
                command.redirects.push(redirect);
            } else {
                self.commands.push(command);
                return Ok(());
            }
        }
    }

    fn at_compound_command(&mut self) -> Result<bool, Doubt> {
        Ok(COMPOUND_OPENERS.contains(&self.tokens.peek_text()?))
    }

    /// `(arithmetic | conditional | block) redirection*`
    fn compound_command(&mut self) -> Result<(), Doubt> {
        if self.tokens.eat_double_parenthesis()? {
            self.arithmetic_command()?;
        } else if self.tokens.eat(&["[["])? {
            self.conditional_command()?;
        } else {
            // All recursion in this file passes here, so the limit on depth bounds the stack.
            let outer = self.tokens.scanner.context;
            self.tokens.scanner.context = outer.deeper()?;
            self.block()?;
            self.tokens.scanner.context = outer;
        }
        let mut redirects = Vec::new();
        while let Some(redirect) = self.tokens.redirect()? {
            redirects.push(redirect);
        }
        if !redirects.is_empty() {
            // After a redirection, not even a closing keyword is recognised.
            if self.tokens.word()?.is_some() {
                return Err(SYNTAX_ERROR);
            }
            self.commands.push(SimpleCommand { redirects, ..SimpleCommand::default() });
        }
        Ok(())
    }

    /// A compound command that holds lists.
    fn block(&mut self) -> Result<(), Doubt> {
        if self.tokens.eat(&["("])? {
            self.list_until(")")
        } else if self.tokens.eat(&["{"])? {
            self.list_until("}")
        } else if self.tokens.eat(&["if"])? {
            self.if_clause()
        } else if self.tokens.eat(&["while", "until"])? {
            self.list_until("do")?;
            self.list_until("done")
        } else if self.tokens.eat(&["for", "select"])? {
            self.for_clause()
        } else {
            self.tokens.expect("case")?;
            self.case_clause()
        }
    }

    /// `list "then" list ("elif" list "then" list)* ("else" list)? "fi"`, after `if`.
    fn if_clause(&mut self) -> Result<(), Doubt> {
        loop {
            self.list_until("then")?;
            self.list()?;
            if !self.tokens.eat(&["elif"])? {
                break;
            }
        }
        if self.tokens.eat(&["else"])? {
            self.list()?;
        }
        self.tokens.expect("fi")
    }

    /// `(arithmetic ";"? | loop_variable) newline* ("do" list "done" | "{" list "}")`, after `for`
    /// or `select`.
    fn for_clause(&mut self) -> Result<(), Doubt> {
        if self.tokens.eat_double_parenthesis()? {
            self.tokens.scanner.arithmetic()?;
            self.tokens.eat(&[";"])?;
        } else {
            self.loop_variable()?;
        }
        self.tokens.skip_newlines()?;
        if self.tokens.eat(&["{"])? {
            return self.list_until("}");
        }
        self.tokens.expect("do")?;
        self.list_until("done")
    }

    /// `name (";" | newline* "in" word* (";" | newline))?`
    fn loop_variable(&mut self) -> Result<(), Doubt> {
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
                return self.loop_values(name);
            }
        }
        // With no `in`, the loop goes through the script's arguments.
        self.line().note_value(name, Word::unknown(Expansion::Other));
        Ok(())
    }

    fn loop_values(&mut self, name: &str) -> Result<(), Doubt> {
        while let Some(ScannedWord { word, .. }) = self.tokens.word()? {
            // The variable goes through what a command lists, as the arguments of `xargs` do.
            let is_list =
                word.may_split && word.expansions == [Expansion::Other] && word.text.len() == 1;
            let value = if is_list { Word::unknown(Expansion::ListItem) } else { word };
            self.line().note_value(name, value);
        }
        if self.tokens.eat(&[";", "\n"])? { Ok(()) } else { Err(SYNTAX_ERROR) }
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
            self.optional_list()?;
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
        self.commands.push(SimpleCommand { words, ..SimpleCommand::default() });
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
