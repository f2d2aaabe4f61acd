//! Reading words, in one pass.

use super::word::{Gap, UNKNOWN, Word};
use super::{Line, Origin, SYNTAX, Unreadable};

pub(super) struct Scanner<'a> {
    pub(super) rest: &'a str,
    /// Receives the commands of substitutions as they are met.
    pub(super) line: &'a mut Line,
    pub(super) origin: Origin,
    /// Whether an enclosing list still waits for the body of a here-document.
    pub(super) awaits_body: bool,
}

/// A word and how it was written.
#[derive(Default)]
pub(super) struct Written {
    pub(super) word: Word,
    /// Keywords and file descriptors count only if nothing in them is quoted.
    pub(super) quoted: bool,
    pub(super) is_assignment: bool,
}

/// Where a bracket or a brace expansion of a word began.
#[derive(Default)]
struct Openings {
    bracket: Option<usize>,
    brace: Option<usize>,
    brace_has_list: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, line: &'a mut Line, origin: Origin) -> Self {
        Self { rest: text, line, origin, awaits_body: false }
    }

    /// The next character, past any line continuations.
    pub(super) fn peek(&mut self) -> Option<char> {
        while let Some(rest) = self.rest.strip_prefix("\\\n") {
            self.rest = rest;
        }
        self.rest.chars().next()
    }

    pub(super) fn next(&mut self) -> Result<char, Unreadable> {
        self.peek();
        self.next_raw().ok_or(SYNTAX)
    }

    pub(super) fn next_raw(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// What was read since `rest` was `before`.
    pub(super) fn read_since(&self, before: &'a str) -> &'a str {
        &before[..before.len() - self.rest.len()]
    }

    /// Skips `text` if it comes next.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.peek();
        let before = self.rest;
        let found = text.chars().all(|c| self.next() == Ok(c));
        if !found {
            self.rest = before;
        }
        found
    }

    pub(super) fn sees(&mut self, text: &str) -> bool {
        let before = self.rest;
        let found = self.eat(text);
        self.rest = before;
        found
    }

    pub(super) fn skip_blanks_and_comment(&mut self) {
        while self.eat(" ") || self.eat("\t") {}
        if self.peek() == Some('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
    }

    pub(super) fn at_word(&mut self) -> bool {
        match self.peek() {
            Some('<' | '>') => self.sees("<(") || self.sees(">("),
            None | Some(' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')') => false,
            Some(_) => true,
        }
    }

    /// Runs `read` one level further in.
    pub(super) fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Unreadable>,
    ) -> Result<T, Unreadable> {
        let outer = self.origin;
        self.origin = outer.deeper(1)?;
        let result = read(self);
        self.origin = outer;
        result
    }

    pub(super) fn word(&mut self) -> Result<Written, Unreadable> {
        if !self.at_word() {
            return Err(SYNTAX);
        }
        let mut written = Written::default();
        let mut openings = Openings::default();
        let mut seen_equals = false;
        while self.at_word() {
            let word = &mut written.word;
            match self.next()? {
                c @ ('\\' | '\'' | '"') => {
                    written.quoted = true;
                    self.quoted(c, word)?;
                }
                '$' => {
                    written.quoted |= matches!(self.peek(), Some('\'' | '"'));
                    self.dollar(word, false)?;
                }
                '`' => self.backquotes(word, false)?,
                '<' | '>' => {
                    self.next()?;
                    self.nested(|scanner| scanner.script(true))?;
                    word.text.push_str("/dev/fd/");
                    word.push_gap(Gap::Token);
                }
                '=' if !seen_equals => {
                    seen_equals = true;
                    word.text.push('=');
                    written.is_assignment = !written.quoted && word.assigned_name().is_some();
                    if written.is_assignment && self.eat("(") {
                        self.nested(Self::array)?;
                        word.push_gap(Gap::Other);
                    }
                }
                c => self.unquoted(c, word, &mut openings),
            }
        }
        let has_code = written.word.text.contains(['$', '`']);
        self.line.has_quoted_code |= has_code;
        if openings.brace_has_list && has_code {
            self.line.note_doubt("a brace expansion may put code together");
        }
        Ok(written)
    }

    fn unquoted(&mut self, c: char, word: &mut Word, openings: &mut Openings) {
        let unknown_from = match c {
            '*' | '?' => Some(word.text.len()),
            ']' => openings.bracket,
            '}' => openings.brace.filter(|_| openings.brace_has_list),
            _ => None,
        };
        match c {
            '[' => _ = openings.bracket.get_or_insert(word.text.len()),
            '{' => _ = openings.brace.get_or_insert(word.text.len()),
            ',' => openings.brace_has_list |= openings.brace.is_some(),
            '.' => openings.brace_has_list |= openings.brace.is_some() && word.text.ends_with('.'),
            UNKNOWN => word.splits = true,
            _ => {}
        }
        let Some(start) = unknown_from else { return word.text.push(c) };
        // Code among the text that is dropped must still be noticed.
        let has_code = word.text[start..].contains(['$', '`']);
        if has_code && c == '}' {
            self.line.note_doubt("a brace expansion may put code together");
        }
        self.line.has_quoted_code |= has_code;
        let dropped = word.text.split_off(start);
        let inner =
            word.gaps.split_off(word.gaps.len().saturating_sub(dropped.matches(UNKNOWN).count()));
        word.push_gap(wildcard(&dropped, &inner, c).map_or(Gap::Other, Gap::Wildcard));
        word.many = true;
        for opening in [&mut openings.bracket, &mut openings.brace].into_iter().flatten() {
            *opening = start.min(*opening);
        }
    }

    /// Reads what the backslash or quote `opening` protects.
    pub(super) fn quoted(&mut self, opening: char, word: &mut Word) -> Result<(), Unreadable> {
        match opening {
            '\\' => word.text.push(self.next_raw().ok_or(SYNTAX)?),
            '\'' => word.text.push_str(self.until_single_quote()?),
            _ => self.expanding_text(word, true)?,
        }
        Ok(())
    }

    pub(super) fn until_single_quote(&mut self) -> Result<&'a str, Unreadable> {
        let (text, rest) = self.rest.split_once('\'').ok_or(SYNTAX)?;
        self.rest = rest;
        Ok(text)
    }

    /// Reads up to a closing double quote, or else the whole body of a here-document.
    pub(super) fn expanding_text(
        &mut self,
        word: &mut Word,
        in_quotes: bool,
    ) -> Result<(), Unreadable> {
        while in_quotes || self.peek().is_some() {
            match self.next()? {
                '"' if in_quotes => break,
                '\\' if self.rest.starts_with(['$', '`', '\\'])
                    || (in_quotes && self.rest.starts_with('"')) =>
                {
                    word.text.extend(self.next_raw());
                }
                '$' => self.dollar(word, true)?,
                '`' => self.backquotes(word, in_quotes)?,
                c => word.text.push(c),
            }
        }
        Ok(())
    }

    /// The rest of `name=(a b c)`.
    fn array(&mut self) -> Result<(), Unreadable> {
        loop {
            self.skip_blanks_and_comment();
            if self.eat(")") {
                return Ok(());
            } else if self.sees("[") {
                return Err("an array has subscripts, which are evaluated");
            } else if self.awaits_body || !self.eat("\n") {
                let item = self.word()?.word;
                self.line.texts.push(item);
            }
        }
    }
}

/// The wildcard as it was written, which ends with `last`. `None` if it is long or holds an expansion.
fn wildcard(text: &str, gaps: &[Gap], last: char) -> Option<String> {
    let mut pieces = text.split(UNKNOWN);
    let mut written = pieces.next()?.to_owned();
    for (at, piece) in pieces.enumerate() {
        let Gap::Wildcard(inner) = gaps.get(at)? else { return None };
        written.extend([inner, piece]);
    }
    written.push(last);
    (written.len() <= 256).then_some(written)
}
