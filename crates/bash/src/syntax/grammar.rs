//! Bash's grammar, by recursive descent. Each method's comment gives the rule that it reads.

use super::SYNTAX_ERROR;
use super::assignments::DECLARERS;
use super::scanner::{ScannedWord, Scanner};
use super::simple::{RedirectKind, SimpleCommand};
use super::tokens::{Token, Tokens};
use crate::line::{Context, Doubt, Line};
use crate::outputs::downloads;
use crate::programs::is_listed;
use crate::scope::Known;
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

    fn at_compound_command(&mut self) -> Result<bool, Doubt> {
        Ok(COMPOUND_OPENERS.contains(&self.tokens.peek_text()?))
    }

    /// `(arithmetic | conditional | block) redirection*`
    fn compound_command(&mut self) -> Result<(), Doubt> {
        let known = self.known().clone();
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
