//! Bash's grammar, by recursive descent. Each method's comment gives the rule that it reads.

mod compound;

use super::SYNTAX_ERROR;
use super::assignments::DECLARERS;
use super::scanner::{ScannedWord, Scanner};
use super::simple::{RedirectKind, SimpleCommand};
use super::tokens::{Token, Tokens};
use crate::line::{Context, Doubt, Line};
use crate::outputs::downloads;
use crate::programs::is_listed;
use crate::scope::Known;
use crate::word::Word;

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
                self.list_item()?;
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

    /// `list? ")"`, after `$(`, `<(` or `>(`. Gives what it prints, if that is known.
    pub(super) fn substitution(mut self) -> Result<Option<Word>, Doubt> {
        let is_simple = !self.at_compound_command()?;
        self.optional_list()?;
        self.tokens.expect(")")?;
        if self.tokens.has_pending_heredocs() {
            return Err(SYNTAX_ERROR);
        }
        let output = match &self.commands[..] {
            [only]
                if is_simple
                    && only.assignments.is_empty()
                    && only.redirects.iter().all(|redirect| {
                        redirect.descriptor == Some(2) && redirect.target.text == "/dev/null"
                    }) =>
            {
                self.tokens.scanner.line.output(&only.words)
            }
            _ => None,
        };
        self.finish_line();
        Ok(output)
    }

    fn line(&mut self) -> &mut Line {
        self.tokens.scanner.line
    }

    fn known(&mut self) -> &mut Known {
        &mut self.line().scope.known
    }

    /// Runs `read` for code that may not run, or runs in a subshell, so its assignments may not hold.
    fn perhaps(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Doubt>) -> Result<(), Doubt> {
        let before = self.known().clone();
        read(self)?;
        self.known().join(&before);
        Ok(())
    }

    fn at_end_of_line(&mut self) -> Result<bool, Doubt> {
        Ok(matches!(self.tokens.peek()?, Token::Operator("\n") | Token::End))
    }

    fn finish_line(&mut self) {
        let Tokens { scanner, heredoc_bodies, .. } = &mut self.tokens;
        let (mut piped, mut last_download) = (None, None);
        for (at, command) in self.commands.drain(..).enumerate() {
            let is_given_download = scanner.context.is_given_download
                || (!command.upstream.is_empty() && last_download >= Some(command.upstream.start));
            if downloads(&command.words) || command.words.iter().any(|word| word.is_download) {
                last_download = Some(at);
            }
            let context = Context { is_given_download, ..scanner.context };
            piped = command.add_to(scanner.line, heredoc_bodies, piped, context);
        }
    }

    /// `list = and_or ((";" | "&" | newline) and_or)* (";" | "&")?`, with any further line breaks.
    fn list(&mut self) -> Result<(), Doubt> {
        if self.at_end_of_list()? { Err(SYNTAX_ERROR) } else { self.optional_list() }
    }

    fn optional_list(&mut self) -> Result<(), Doubt> {
        while !self.at_end_of_list()? {
            self.list_item()?;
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

    /// An `and_or`, which runs in a subshell if `&` follows.
    fn list_item(&mut self) -> Result<(), Doubt> {
        let before = self.known().clone();
        self.and_or()?;
        if self.tokens.peek_text()? == "&" {
            self.known().join(&before);
        }
        Ok(())
    }

    /// `pipeline (("&&" | "||") newline* pipeline)*`
    fn and_or(&mut self) -> Result<(), Doubt> {
        self.pipeline()?;
        // What holds wherever the chain has stopped so far.
        let mut stopped = self.known().clone();
        loop {
            if self.tokens.eat(&["&&"])? {
                self.known().assume_success();
                self.tokens.skip_newlines()?;
                self.pipeline()?;
            } else if self.tokens.eat(&["||"])? {
                *self.known() = stopped.clone();
                self.tokens.skip_newlines()?;
                self.perhaps(Self::pipeline)?;
            } else {
                *self.known() = stopped;
                return Ok(());
            }
            stopped.join(self.known());
        }
    }

    /// `("!" | time)* command (("|" | "|&") newline* command)*`
    fn pipeline(&mut self) -> Result<(), Doubt> {
        self.known().forget_last_change();
        let has_prefix = matches!(self.tokens.peek_text()?, "!" | "time");
        while self.tokens.eat(&["!"])? || self.eat_time()? {
            // Either may stand alone.
            if self.at_end_of_line()? || self.tokens.peek_text()? == ";" {
                return Ok(());
            }
        }
        let (before, first) = (self.known().clone(), self.commands.len());
        let mut is_simple = !self.at_compound_command()?;
        self.command()?;
        while self.tokens.eat(&["|", "|&"])? {
            self.known().join(&before);
            self.tokens.skip_newlines()?;
            let (start, follows_simple) = (self.commands.len(), is_simple);
            is_simple = !self.at_compound_command()?;
            if self.eat_time()? {
                self.perhaps(Self::timed_within_pipeline)?;
            } else {
                self.perhaps(Self::command)?;
            }
            for command in &mut self.commands[start..] {
                command.upstream = first..start;
                command.follows_pipe |= follows_simple && is_simple;
            }
        }
        if has_prefix || !is_simple {
            self.known().forget_last_change();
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
            let name = self.tokens.expect_word()?;
            self.tokens.eat_empty_parentheses()?;
            return self.function_body(&name.word.text);
        }
        if self.tokens.eat(&["coproc"])? {
            return self.perhaps(Self::coprocess);
        }
        let first = self.first_word()?;
        if let Some(name) = first.as_ref().filter(|name| !name.is_assignment)
            && self.tokens.eat_empty_parentheses()?
        {
            return self.function_body(&name.word.text);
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
    fn function_body(&mut self, name: &str) -> Result<(), Doubt> {
        self.line().scope.note_function(name);
        self.tokens.skip_newlines()?;
        let was_in_function = std::mem::replace(&mut self.line().scope.is_in_function, true);
        self.perhaps(Self::compound_command)?;
        self.line().scope.is_in_function = was_in_function;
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
        let mut command = SimpleCommand { known: self.known().clone(), ..SimpleCommand::default() };
        let mut assigned = command.known.clone();
        let mut is_after_write_both = false;
        loop {
            let next = if first.is_some() { first.take() } else { self.tokens.word()? };
            if let Some(ScannedWord { word, is_assignment, .. }) = next {
                if is_after_write_both {
                    self.line()
                        .note_doubt("some shells take the words after `&>` for another command");
                }
                let item =
                    command.words.is_empty().then(|| self.line().item_assignment(&word)).flatten();
                if let Some(assignment) = item {
                    command.assignments.push(self.line().assign(&mut assigned, assignment));
                } else if is_assignment && command.words.is_empty() {
                    command.assignments.push(self.line().assign(&mut assigned, word));
                    // A later assignment sees the new value, and an argument the old one.
                    self.known().join(&assigned);
                } else {
                    let declares = |first: &Word| is_listed(DECLARERS, &first.text);
                    if word.is_array && !command.words.first().is_some_and(declares) {
                        self.line().note_doubt("zsh takes the parentheses for a glob's qualifiers");
                    }
                    command.words.push(word);
                }
            } else if let Some(redirect) = self.tokens.redirect()? {
                is_after_write_both |=
                    redirect.kind == RedirectKind::WriteBoth && !command.words.is_empty();
                command.redirects.push(redirect);
            } else {
                self.line().note_assignments(&command, &assigned);
                self.commands.push(command);
                return Ok(());
            }
        }
    }
}
