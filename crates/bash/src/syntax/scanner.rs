//! Reading words from characters: quotes, escapes and wildcards.

use super::SYNTAX_ERROR;
use super::grammar::Parser;
use crate::line::{Context, Doubt, Line};
use crate::outputs::downloads;
use crate::word::{Expansion, UNKNOWN, Word, is_name_char, looks_like_code};

pub(super) struct Scanner<'a> {
    /// The text that is still to be read.
    pub(super) rest: &'a str,
    /// Receives the commands of substitutions as they are met.
    pub(super) line: &'a mut Line,
    pub(super) context: Context,
    /// Whether the next line break begins the body of a here-document. `Tokens` sets it.
    pub(super) awaits_heredoc: bool,
}

/// A word and how it was written.
#[derive(Default)]
pub(super) struct ScannedWord {
    pub(super) word: Word,
    pub(super) is_assignment: bool,
}

impl ScannedWord {
    /// Empty if any part is quoted, since such a word is neither a keyword nor a file descriptor.
    pub(super) fn unquoted_text(&self) -> &str {
        if self.word.has_quotes { "" } else { &self.word.text }
    }
}

/// The offsets in a word's text of its first `[` and `{`, which may turn out to open wildcards.
#[derive(Default)]
struct Openings {
    bracket: Option<usize>,
    brace: Option<usize>,
    brace_has_list: bool,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str, line: &'a mut Line, context: Context) -> Self {
        Self { rest: text, line, context, awaits_heredoc: false }
    }

    /// The next character, past any line continuations.
    pub(super) fn peek(&mut self) -> Option<char> {
        while let Some(rest) = self.rest.strip_prefix("\\\n") {
            self.rest = rest;
        }
        self.rest.chars().next()
    }

    pub(super) fn next(&mut self) -> Result<char, Doubt> {
        self.peek();
        self.next_raw().ok_or(SYNTAX_ERROR)
    }

    /// Takes the next character, even if it begins a line continuation.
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

    /// Whether `text` comes next.
    pub(super) fn sees(&mut self, text: &str) -> bool {
        let before = self.rest;
        let found = self.eat(text);
        self.rest = before;
        found
    }

    pub(super) fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") {}
    }

    pub(super) fn skip_blanks_and_comment(&mut self) {
        self.skip_blanks();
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

    /// Runs `read` one level deeper, or fails at the limit on depth.
    pub(super) fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Doubt>,
    ) -> Result<T, Doubt> {
        let outer = self.context;
        self.context = outer.deeper()?;
        let result = read(self);
        self.context = outer;
        result
    }

    /// The rest of `$( … )`, `<( … )` or `>( … )`, which is a part of `word`. Gives what it prints,
    /// if that is known.
    pub(super) fn substitution(&mut self, word: &mut Word) -> Result<Option<Word>, Doubt> {
        let (known, first) = (self.line.scope.known.clone(), self.line.commands.len());
        let output = self.nested(|scanner| Parser::new(scanner).substitution())?;
        self.line.scope.known = known;
        word.is_download |= self.has_download_since(first);
        Ok(output)
    }

    pub(super) fn has_download_since(&self, first_command: usize) -> bool {
        self.line.commands[first_command..].iter().any(|command| downloads(&command.words))
    }

    pub(super) fn word(&mut self) -> Result<ScannedWord, Doubt> {
        if !self.at_word() {
            return Err(SYNTAX_ERROR);
        }
        let mut scanned = ScannedWord::default();
        let mut openings = Openings::default();
        let mut seen_equals = false;
        while self.at_word() {
            let word = &mut scanned.word;
            match self.next()? {
                c @ ('\\' | '\'' | '"') => {
                    word.has_quotes = true;
                    self.quoted(c, word)?;
                }
                '$' => {
                    word.has_quotes |= matches!(self.peek(), Some('\'' | '"'));
                    self.dollar(word, false)?;
                }
                '`' => self.backquotes(word, false)?,
                '<' | '>' => {
                    self.next()?;
                    self.substitution(word)?;
                    word.text.push_str("/dev/fd/");
                    word.push_expansion(Expansion::Scalar);
                }
                '=' if !seen_equals => {
                    seen_equals = true;
                    word.text.push('=');
                    scanned.is_assignment = !word.has_quotes && word.assigned_name().is_some();
                    if scanned.is_assignment && self.eat("(") {
                        self.nested(Self::array)?;
                        word.is_array = true;
                        word.push_expansion(Expansion::Other);
                    }
                }
                c => self.unquoted(c, word, &mut openings),
            }
        }
        if self.context.has_list_items && scanned.word.expansions.is_empty() {
            scanned.word.expansions =
                vec![Expansion::ListItem; scanned.word.text.matches(UNKNOWN).count()];
        }
        self.line.has_quoted_code |= looks_like_code(&scanned.word.text);
        if openings.brace_has_list && scanned.word.text.contains(['$', '`']) {
            self.line.note_doubt("a brace expansion may put code together");
        }
        Ok(scanned)
    }

    /// Adds an unquoted character. One that completes a wildcard replaces all of it by an expansion.
    fn unquoted(&mut self, c: char, word: &mut Word, openings: &mut Openings) {
        let wildcard_start = match c {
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
            UNKNOWN => word.may_split = true,
            _ => {}
        }
        let Some(start) = wildcard_start else { return word.text.push(c) };
        // The wildcard leaves the text, so `word` would no longer notice a `$` within it.
        let has_code = word.text[start..].contains(['$', '`']);
        if has_code && c == '}' {
            self.line.note_doubt("a brace expansion may put code together");
        }
        self.line.has_quoted_code |= has_code;
        let dropped = word.text.split_off(start);
        let inner = word
            .expansions
            .split_off(word.expansions.len().saturating_sub(dropped.matches(UNKNOWN).count()));
        word.push_expansion(
            wildcard(&dropped, &inner, c).map_or(Expansion::Other, Expansion::Wildcard),
        );
        word.may_repeat = true;
        for opening in [&mut openings.bracket, &mut openings.brace].into_iter().flatten() {
            *opening = start.min(*opening);
        }
    }

    /// Reads what the backslash or quote `opening` protects.
    pub(super) fn quoted(&mut self, opening: char, word: &mut Word) -> Result<(), Doubt> {
        match opening {
            '\\' => word.text.push(self.next_raw().ok_or(SYNTAX_ERROR)?),
            '\'' => word.text.push_str(self.until_single_quote()?),
            _ => self.expanding_text(word, true)?,
        }
        Ok(())
    }

    pub(super) fn until_single_quote(&mut self) -> Result<&'a str, Doubt> {
        let (text, rest) = self.rest.split_once('\'').ok_or(SYNTAX_ERROR)?;
        self.rest = rest;
        Ok(text)
    }

    /// Reads up to a closing double quote, or else the whole body of a here-document.
    pub(super) fn expanding_text(&mut self, word: &mut Word, in_quotes: bool) -> Result<(), Doubt> {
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
    fn array(&mut self) -> Result<(), Doubt> {
        loop {
            self.skip_blanks_and_comment();
            if self.eat(")") {
                return Ok(());
            } else if self.sees("[") {
                let key =
                    self.rest[1..].trim_start_matches(|c| is_name_char(c) || "\"'.-$".contains(c));
                if !key.starts_with("]=") {
                    return Err("an array has subscripts, which are evaluated");
                }
                self.line.note_evaluation();
                let item = self.word()?.word;
                self.line.inline_texts.push(item);
            } else if self.awaits_heredoc || !self.eat("\n") {
                let item = self.word()?.word;
                self.line.inline_texts.push(item);
            }
        }
    }

    /// The words of `[[ … ]]`, after the opening one. Its operators count as words.
    pub(super) fn conditional(&mut self) -> Result<Vec<Word>, Doubt> {
        let mut words = vec![Word::literal("[[")];
        let mut open_parentheses = 0_usize;
        loop {
            self.skip_blanks();
            if self.sees("#") {
                // It may begin a comment, or be part of a regular expression.
                return Err(SYNTAX_ERROR);
            } else if self.at_word() {
                let scanned = self.word()?;
                let is_last = scanned.unquoted_text() == "]]";
                words.push(Word { may_repeat: false, may_split: false, ..scanned.word });
                if is_last {
                    return if open_parentheses == 0 { Ok(words) } else { Err(SYNTAX_ERROR) };
                }
            } else {
                let operator = ["&&", "||", "|", "(", ")", "<", ">"]
                    .into_iter()
                    .find(|operator| self.eat(operator))
                    .ok_or(SYNTAX_ERROR)?;
                open_parentheses = (open_parentheses + usize::from(operator == "("))
                    .checked_sub(usize::from(operator == ")"))
                    .ok_or(SYNTAX_ERROR)?;
                words.push(Word::literal(operator));
            }
        }
    }
}

/// The wildcard as it was written, which ends with `last`. `None` if it is long or holds an expansion.
fn wildcard(text: &str, expansions: &[Expansion], last: char) -> Option<String> {
    let mut pieces = text.split(UNKNOWN);
    let mut written = pieces.next()?.to_owned();
    for (at, piece) in pieces.enumerate() {
        let Expansion::Wildcard(inner) = expansions.get(at)? else { return None };
        written.extend([inner, piece]);
    }
    written.push(last);
    (written.len() <= 256).then_some(written)
}
