//! Words and operators, read on demand.

use std::collections::VecDeque;
use std::mem;

use super::SYNTAX_ERROR;
use super::heredoc::Heredoc;
use super::scanner::{ScannedWord, Scanner};
use super::simple::{Redirect, RedirectKind};
use crate::line::Doubt;
use crate::word::Word;

/// Each comes before those that it begins with. `&>` must also be tried before `&`.
const REDIRECTIONS: [(&str, RedirectKind); 12] = [
    ("&>>", RedirectKind::WriteBoth),
    ("&>", RedirectKind::WriteBoth),
    ("<<<", RedirectKind::HereString),
    ("<<-", RedirectKind::Heredoc { strips_tabs: true }),
    ("<<", RedirectKind::Heredoc { strips_tabs: false }),
    ("<&", RedirectKind::DuplicateInput),
    ("<>", RedirectKind::ReadWrite),
    ("<", RedirectKind::Read),
    (">>", RedirectKind::Write),
    (">&", RedirectKind::DuplicateOutput),
    (">|", RedirectKind::Write),
    (">", RedirectKind::Write),
];

/// Each comes before those that it begins with.
const CONTROL_OPERATORS: [&str; 12] =
    ["\n", "(", ")", ";;&", ";;", ";&", ";", "&&", "&", "||", "|&", "|"];

const ZSH_OPERATOR: Doubt = "the command line has an operator that zsh reads otherwise";

pub(super) enum Token {
    /// It may be a keyword, which only the grammar can tell.
    Word(ScannedWord),
    /// With its descriptor and its target.
    Redirect(Redirect),
    Operator(&'static str),
    End,
}

/// The tokens of one script or substitution.
///
/// Reading a word adds the commands of its substitutions to the line, so each token is read once.
pub(super) struct Tokens<'s, 'a> {
    /// Stands right after `peeked`, if there is one.
    pub(super) scanner: &'s mut Scanner<'a>,
    peeked: Option<Token>,
    /// Pushed at each `<<`, and taken at the next line break, where their bodies begin.
    pending_heredocs: Vec<Heredoc>,
    /// The bodies that were read, in the order of their redirections.
    pub(super) heredoc_bodies: VecDeque<Word>,
    /// Whether the script around this substitution has pending here-documents.
    outer_awaits_heredoc: bool,
}

impl<'s, 'a> Tokens<'s, 'a> {
    pub(super) fn new(scanner: &'s mut Scanner<'a>) -> Self {
        Self {
            outer_awaits_heredoc: scanner.awaits_heredoc,
            scanner,
            peeked: None,
            pending_heredocs: Vec::new(),
            heredoc_bodies: VecDeque::new(),
        }
    }

    pub(super) fn has_pending_heredocs(&self) -> bool {
        !self.pending_heredocs.is_empty()
    }

    pub(super) fn next(&mut self) -> Result<Token, Doubt> {
        match self.peeked.take() {
            Some(token) => Ok(token),
            None => self.read(),
        }
    }

    pub(super) fn peek(&mut self) -> Result<&Token, Doubt> {
        let token = self.next()?;
        Ok(self.peeked.insert(token))
    }

    /// The text of the next token if it is an operator or could be a keyword, and otherwise `""`.
    pub(super) fn peek_text(&mut self) -> Result<&str, Doubt> {
        Ok(match self.peek()? {
            Token::Word(scanned) => scanned.unquoted_text(),
            Token::Operator(operator) => operator,
            Token::Redirect(_) | Token::End => "",
        })
    }

    /// Skips the next token if it is one of these operators or keywords.
    pub(super) fn eat(&mut self, choices: &[&str]) -> Result<bool, Doubt> {
        let is_found = choices.contains(&self.peek_text()?);
        if is_found {
            self.peeked = None;
        }
        Ok(is_found)
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<(), Doubt> {
        if self.eat(&[text])? { Ok(()) } else { Err(SYNTAX_ERROR) }
    }

    /// Says whether there were any.
    pub(super) fn skip_newlines(&mut self) -> Result<bool, Doubt> {
        let is_found = self.eat(&["\n"])?;
        while self.eat(&["\n"])? {}
        Ok(is_found)
    }

    /// Takes the next token if it is a word.
    pub(super) fn word(&mut self) -> Result<Option<ScannedWord>, Doubt> {
        match self.next()? {
            Token::Word(scanned) => return Ok(Some(scanned)),
            other => self.peeked = Some(other),
        }
        Ok(None)
    }

    pub(super) fn expect_word(&mut self) -> Result<ScannedWord, Doubt> {
        self.word()?.ok_or(SYNTAX_ERROR)
    }

    /// Takes the next token if it is a redirection.
    pub(super) fn redirect(&mut self) -> Result<Option<Redirect>, Doubt> {
        match self.next()? {
            Token::Redirect(redirect) => return Ok(Some(redirect)),
            other => self.peeked = Some(other),
        }
        Ok(None)
    }

    /// Skips `((`. With a blank between them, the parentheses would open two subshells.
    pub(super) fn eat_double_parenthesis(&mut self) -> Result<bool, Doubt> {
        Ok(self.peek_text()? == "(" && self.scanner.eat("(") && self.eat(&["("])?)
    }

    /// Skips the `()` after a function's name, but not the `(` of a subshell.
    pub(super) fn eat_empty_parentheses(&mut self) -> Result<bool, Doubt> {
        if self.peek_text()? != "(" {
            return Ok(false);
        }
        // Only the blanks before a `)` may go, or `( (` would turn into `((`.
        let before = self.scanner.rest;
        self.scanner.skip_blanks();
        if !self.scanner.eat(")") {
            self.scanner.rest = before;
            return Ok(false);
        }
        self.eat(&["("])
    }

    fn read(&mut self) -> Result<Token, Doubt> {
        self.scanner.skip_blanks_and_comment();
        if self.scanner.at_word() {
            return self.read_word();
        }
        if self.scanner.peek().is_none() {
            return if self.has_pending_heredocs() { Err(SYNTAX_ERROR) } else { Ok(Token::End) };
        }
        if let Some(redirect) = self.read_redirect(None)? {
            return Ok(Token::Redirect(redirect));
        }
        let found = CONTROL_OPERATORS.into_iter().find(|operator| self.scanner.eat(operator));
        // To zsh, `&!` is one operator, and the `!` is no part of the next word.
        if found == Some("&")
            && self.scanner.sees("!")
            && !self.scanner.sees("! ")
            && self.scanner.rest != "!"
        {
            self.scanner.line.note_doubt(ZSH_OPERATOR);
        }
        if found == Some("\n") {
            self.read_heredoc_bodies()?;
        }
        found.map(Token::Operator).ok_or(SYNTAX_ERROR)
    }

    /// A word that touches `<` or `>` may be the descriptor of that redirection.
    fn read_word(&mut self) -> Result<Token, Doubt> {
        let scanned = self.scanner.word()?;
        if matches!(self.scanner.peek(), Some('<' | '>')) {
            let digits = scanned.unquoted_text();
            if digits.bytes().all(|byte| byte.is_ascii_digit())
                && let Ok(descriptor) = digits.parse()
            {
                return self
                    .read_redirect(Some(descriptor))?
                    .map(Token::Redirect)
                    .ok_or(SYNTAX_ERROR);
            }
            if scanned.word.text.starts_with('{') && scanned.word.text.ends_with('}') {
                return Err("a redirection assigns a variable");
            }
        }
        Ok(Token::Word(scanned))
    }

    fn read_redirect(&mut self, descriptor: Option<i32>) -> Result<Option<Redirect>, Doubt> {
        let found = REDIRECTIONS.into_iter().find(|(operator, _)| self.scanner.eat(operator));
        let Some((_, kind)) = found else { return Ok(None) };
        // Zsh has `>!` for `>|`, and takes `<1-9>` for a glob.
        let range = self.scanner.rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
        if self.scanner.sees("!") || (kind == RedirectKind::Read && range.starts_with('>')) {
            self.scanner.line.note_doubt(ZSH_OPERATOR);
        }
        self.scanner.skip_blanks_and_comment();
        let target = match kind {
            RedirectKind::Heredoc { strips_tabs } => {
                self.pending_heredocs.push(self.scanner.heredoc(strips_tabs)?);
                self.scanner.awaits_heredoc = true;
                Word::default()
            }
            // This dash closes a descriptor, and whatever touches it begins the next word.
            RedirectKind::DuplicateInput | RedirectKind::DuplicateOutput
                if self.scanner.eat("-") =>
            {
                if self.scanner.at_word() {
                    self.scanner.line.note_side_effect("a redirection that zsh takes for a write");
                }
                Word::literal("-")
            }
            _ => self.scanner.word()?.word,
        };
        Ok(Some(Redirect { descriptor, kind, target }))
    }

    fn read_heredoc_bodies(&mut self) -> Result<(), Doubt> {
        if self.outer_awaits_heredoc {
            return Err("it is unclear where a here-document begins");
        }
        self.scanner.awaits_heredoc = false;
        for heredoc in mem::take(&mut self.pending_heredocs) {
            self.heredoc_bodies.push_back(self.scanner.body(&heredoc)?);
        }
        Ok(())
    }
}
