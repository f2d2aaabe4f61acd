//! Tokens for the grammar. It gets keywords and operators, and for each other word only a number.
//!
//! Keywords are followed far enough to find the end of a substitution and to bound the depth to
//! which the grammar recurses.

use std::mem;

use brush_parser::{SourceSpan, Token};

use super::heredoc::Heredoc;
use super::scanner::{Scanner, Written};
use super::word::{Word, is_name};
use super::{SYNTAX, TOO_DEEP, Unreadable};

/// Each before those that it begins with.
const OPERATORS: [&str; 24] = [
    "\n", "(", ")", ";;&", ";;", ";&", ";", "&&", "&>>", "&>", "&", "||", "|&", "|", "<<<", "<<-",
    "<<", "<&", "<>", "<", ">>", ">&", ">|", ">",
];

/// The grammar may read the last branch of a `case` twice, which doubles with each level.
const MAX_NESTED_CASES: usize = 3;

/// What the next word is.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    Command,
    Argument,
    FunctionName,
    LoopVariable,
    AfterLoopVariable,
    CaseSubject,
    AfterCaseSubject,
    FirstPattern,
    Pattern,
}

#[derive(Default)]
struct Tokens {
    list: Vec<Token>,
    words: Vec<Written>,
    position: Position,
    /// The keywords or parentheses that would close what is open.
    closers: Vec<&'static str>,
    /// Each with the number of the word that its body becomes.
    heredocs: Vec<(usize, Heredoc)>,
    /// Shared by all tokens, since nothing reports a position.
    span: SourceSpan,
}

impl Tokens {
    fn operator(&mut self, text: &str) {
        self.list.push(Token::Operator(text.into(), self.span.clone()));
    }

    fn keyword(&mut self, text: &str, next: Position) {
        self.list.push(Token::Word(text.into(), self.span.clone()));
        self.position = next;
    }

    fn word(&mut self, written: Written, next: Position) {
        self.keyword(&format!("w{}", self.words.len()), next);
        self.words.push(written);
    }

    fn open(&mut self, keyword: &str, closer: &'static str, next: Position) {
        self.closers.push(closer);
        self.keyword(keyword, next);
    }

    fn close(&mut self, closer: &str) -> Result<(), Unreadable> {
        self.closers.pop_if(|expected| *expected == closer).ok_or(SYNTAX)?;
        self.position = Position::Command;
        Ok(())
    }

    /// Whether a line break here would end a command, with nothing left open.
    fn is_finished(&self) -> bool {
        let back = |by| self.list.iter().nth_back(by).map(Token::to_str);
        let awaits_body =
            matches!((back(1), back(0)), (Some("function"), _) | (Some("("), Some(")")));
        self.closers.is_empty()
            && !awaits_body
            && !matches!(back(0), None | Some("&&" | "||" | "|" | "|&" | "\n"))
    }

    /// Hands over `[[ ... ]]` or `(( ... ))` as a group with one simple command.
    fn group(&mut self, words: Vec<Word>) {
        self.keyword("{", Position::Command);
        for word in words {
            self.word(Written { word, ..Written::default() }, Position::Argument);
        }
        self.operator(";");
        self.keyword("}", Position::Command);
    }
}

impl Scanner<'_> {
    /// Reads commands to the end of the text, or of a substitution.
    pub(super) fn script(&mut self, in_substitution: bool) -> Result<(), Unreadable> {
        let mut tokens = Tokens::default();
        let (outer, outer_awaits_body) = (self.origin, self.awaits_body);
        loop {
            self.origin = outer.deeper(tokens.closers.len())?;
            self.awaits_body = outer_awaits_body || !tokens.heredocs.is_empty();
            self.skip_blanks_and_comment();
            if self.at_word() {
                self.word_token(&mut tokens)?;
            } else if self.peek().is_none() && !in_substitution {
                break;
            } else if tokens.position == Position::Command && self.eat("((") {
                let before = self.rest;
                self.arithmetic()?;
                self.line.as_dash_reads(&format!("( ({}", self.read_since(before)), self.origin)?;
                tokens.group(vec![Word::literal("((")]);
            } else if tokens.position == Position::LoopVariable && self.eat("((") {
                self.arithmetic()?;
                tokens.word(Written::default(), Position::AfterLoopVariable);
            } else {
                match OPERATORS.into_iter().find(|operator| self.eat(operator)).ok_or(SYNTAX)? {
                    ")" if in_substitution && tokens.closers.is_empty() => break,
                    "\n" if outer_awaits_body => {
                        return Err("it is unclear where a here-document begins");
                    }
                    // Bash runs each finished line before it meets a fault in the next.
                    "\n" if !in_substitution && tokens.is_finished() => {
                        self.operator_token("\n", &mut tokens)?;
                        let Tokens { list, words, .. } = mem::take(&mut tokens);
                        self.line.parse(&list, words, outer)?;
                    }
                    operator => self.operator_token(operator, &mut tokens)?,
                }
            }
        }
        (self.origin, self.awaits_body) = (outer, outer_awaits_body);
        if !tokens.heredocs.is_empty() {
            return Err(SYNTAX);
        }
        self.line.parse(&tokens.list, tokens.words, outer)
    }

    fn operator_token(&mut self, operator: &str, tokens: &mut Tokens) -> Result<(), Unreadable> {
        use Position::{
            AfterCaseSubject, AfterLoopVariable, Argument, Command, FirstPattern, Pattern,
        };
        match (operator, tokens.position) {
            ("\n", position) => {
                for (number, heredoc) in mem::take(&mut tokens.heredocs) {
                    self.awaits_body = false;
                    tokens.words[number].word = self.body(&heredoc)?;
                }
                if !matches!(position, AfterCaseSubject | AfterLoopVariable | FirstPattern) {
                    tokens.position = Command;
                }
            }
            ("(" | "|", FirstPattern | Pattern) => tokens.position = Pattern,
            (")", Pattern) => tokens.position = Command,
            ("(", _) => {
                // The grammar would take `( (` for arithmetic.
                if tokens.list.last().is_some_and(|last| last.to_str() == "(") {
                    tokens.operator("\n");
                }
                tokens.closers.push(")");
                tokens.position = Command;
            }
            (")", _) => tokens.close(")")?,
            (";;" | ";&" | ";;&", _) => tokens.position = FirstPattern,
            ("<<" | "<<-", _) => {
                tokens.heredocs.push((tokens.words.len(), self.heredoc(operator == "<<-")?));
                tokens.operator("<<<");
                tokens.word(Written::default(), Argument);
                return Ok(());
            }
            _ if operator.contains(['<', '>']) => {
                self.skip_blanks_and_comment();
                tokens.operator(operator);
                // This dash closes a descriptor, and whatever touches it begins the next word.
                let target = if operator.ends_with('&') && self.eat("-") {
                    Written { word: Word::literal("-"), ..Written::default() }
                } else {
                    self.word()?
                };
                tokens.word(target, Argument);
                return Ok(());
            }
            _ => tokens.position = Command,
        }
        tokens.operator(operator);
        Ok(())
    }

    fn word_token(&mut self, tokens: &mut Tokens) -> Result<(), Unreadable> {
        use Position::*;
        let written = self.word()?;
        let bare = if written.quoted { "" } else { written.word.text.as_str() };
        if matches!(self.peek(), Some('<' | '>')) {
            if bare.parse::<i32>().is_ok() && bare.bytes().all(|byte| byte.is_ascii_digit()) {
                tokens.keyword(bare, Argument);
                return Ok(());
            } else if written.word.text.starts_with('{') && written.word.text.ends_with('}') {
                return Err("a redirection assigns a variable");
            }
        }
        match (tokens.position, bare) {
            (Command, "{") => tokens.open(bare, "}", Command),
            (Command, "if") => tokens.open(bare, "fi", Command),
            (Command, "while" | "until") => tokens.open(bare, "done", Command),
            (Command, "for" | "select") => tokens.open("for", "done", LoopVariable),
            (Command, "case") => {
                if tokens.closers.iter().filter(|closer| **closer == "esac").count()
                    == MAX_NESTED_CASES
                {
                    return Err(TOO_DEEP);
                }
                // In a group, or the grammar would take the `esac)` that ends a subshell for a pattern.
                tokens.keyword("{", Command);
                tokens.open(bare, "esac", CaseSubject);
            }
            (Command | FirstPattern, "esac") => {
                tokens.close(bare)?;
                tokens.keyword(bare, Command);
                tokens.keyword("}", Command);
            }
            (Command, "}" | "fi" | "done") => {
                tokens.close(bare)?;
                tokens.keyword(bare, Command);
            }
            (Command, "!" | "then" | "elif" | "else" | "do") | (AfterLoopVariable, "do") => {
                tokens.keyword(bare, Command)
            }
            (Command, "function") => tokens.keyword(bare, FunctionName),
            (Command, "coproc") => self.line.note_side_effect("a coprocess"),
            (Command, "time") => {
                self.skip_blanks_and_comment();
                self.eat("-p ");
            }
            (Command, "[[") => {
                let before = self.rest;
                tokens.group(self.conditional()?);
                self.line
                    .as_dash_reads(&format!("'[[' {}", self.read_since(before)), self.origin)?;
            }
            (AfterLoopVariable, "in") => tokens.keyword(bare, Argument),
            (AfterCaseSubject, "in") => tokens.keyword(bare, FirstPattern),
            (LoopVariable, _) if is_name(bare) => {
                self.line.note_variable(bare);
                tokens.word(written, AfterLoopVariable);
            }
            (LoopVariable | AfterLoopVariable | AfterCaseSubject, _) => return Err(SYNTAX),
            (FunctionName, _) => tokens.word(written, Command),
            (CaseSubject, _) => tokens.word(written, AfterCaseSubject),
            (FirstPattern | Pattern, _) => tokens.word(written, Pattern),
            (Command | Argument, _) => tokens.word(written, Argument),
        }
        Ok(())
    }

    /// The rest of `[[ ... ]]`, in which operators are only words.
    fn conditional(&mut self) -> Result<Vec<Word>, Unreadable> {
        let mut words = vec![Word::literal("[[")];
        let mut open = 0_usize;
        loop {
            while self.eat(" ") || self.eat("\t") {}
            if self.sees("#") {
                // A comment, or part of a regular expression.
                return Err(SYNTAX);
            } else if self.at_word() {
                let Written { word, quoted, .. } = self.word()?;
                let ends = !quoted && word.text == "]]";
                words.push(Word { many: false, splits: false, ..word });
                if ends {
                    return if open == 0 { Ok(words) } else { Err(SYNTAX) };
                }
            } else {
                let operator = ["&&", "||", "|", "(", ")", "<", ">"]
                    .into_iter()
                    .find(|operator| self.eat(operator))
                    .ok_or(SYNTAX)?;
                open = (open + usize::from(operator == "("))
                    .checked_sub(usize::from(operator == ")"))
                    .ok_or(SYNTAX)?;
                words.push(Word::literal(operator));
            }
        }
    }
}
