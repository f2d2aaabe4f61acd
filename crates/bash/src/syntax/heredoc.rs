//! Here-documents, whose bodies follow the line that names them.

use super::SYNTAX_ERROR;
use super::scanner::Scanner;
use crate::line::Doubt;
use crate::word::{UNKNOWN, Word, is_name_char, looks_like_code};

pub(super) struct Heredoc {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

impl Scanner<'_> {
    /// Reads the word after `<<` or `<<-`.
    pub(super) fn heredoc(&mut self, strips_tabs: bool) -> Result<Heredoc, Doubt> {
        let before = self.rest;
        let scanned = self.word()?;
        let spelling = self.read_since(before);
        if !scanned.word.is_literal() || spelling.contains(['$', '`', '\n']) {
            return Err("a here-document has an unusual delimiter");
        }
        Ok(Heredoc { expands: !scanned.word.has_quotes, delimiter: scanned.word.text, strips_tabs })
    }

    /// Reads the lines up to the delimiter, as one word.
    pub(super) fn body(&mut self, heredoc: &Heredoc) -> Result<Word, Doubt> {
        let mut body = String::new();
        loop {
            let whole = self.body_line(heredoc.expands)?;
            let text = if heredoc.strips_tabs { whole.trim_start_matches('\t') } else { &whole };
            if text == heredoc.delimiter || whole == heredoc.delimiter {
                break;
            }
            // In a substitution bash also ends the body at a line such as `EOF)`.
            if self.context.depth > 0 && text.starts_with(&heredoc.delimiter) && text.contains(')')
            {
                return Err("it is unclear where a here-document ends");
            }
            body.extend([text, "\n"]);
        }
        let mut word = Word::default();
        if heredoc.expands {
            // Its command may stand before assignments that were read since.
            let known = std::mem::take(&mut self.line.scope.known);
            Scanner::new(&body, self.line, self.context)
                .nested(|scanner| scanner.expanding_text(&mut word, false))?;
            self.line.scope.known = known;
        } else {
            word.text = body;
        }
        self.line.has_quoted_code |= looks_like_code(&word.text);
        Ok(word)
    }

    /// Reads the rest of `$(cat <<'EOF' … )`, which is how agents write a message of several lines,
    /// and gives its text. Reads nothing if the substitution has any other form.
    pub(super) fn inline_cat_heredoc(&mut self) -> Option<String> {
        const BLANKS: [char; 2] = [' ', '\t'];
        let opening = self
            .rest
            .strip_prefix('(')
            .filter(|_| !self.awaits_heredoc)?
            .trim_start_matches([' ', '\t', '\n']);
        let operand = opening.strip_prefix("cat")?.trim_start_matches(BLANKS).strip_prefix("<<")?;
        let (strips_tabs, operand) =
            operand.strip_prefix('-').map_or((false, operand), |rest| (true, rest));
        let operand = operand.trim_start_matches(BLANKS);
        let length = operand.find(|c| !is_name_char(c) && !"'\"\\".contains(c))?;
        let (spelling, rest) = operand.split_at(length);
        let mut rest = rest.trim_start_matches(BLANKS).strip_prefix('\n')?;
        let in_quotes = |quote| spelling.strip_prefix(quote)?.strip_suffix(quote);
        let quoted = in_quotes('\'').or(in_quotes('"')).or(spelling.strip_prefix('\\'));
        let delimiter = Some(quoted.unwrap_or(spelling))
            .filter(|name| !name.is_empty() && name.chars().all(is_name_char))?;
        let mut body = String::new();
        loop {
            let (line, after) = rest.split_once('\n')?;
            let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
            rest = after;
            if line == delimiter {
                break;
            } else if (line.starts_with(delimiter) && line.contains(')'))
                || line.contains(UNKNOWN)
                || (quoted.is_none() && line.contains(['$', '`', '\\']))
            {
                return None;
            }
            body.extend([line, "\n"]);
        }
        self.rest = rest.trim_start_matches([' ', '\t', '\n']).strip_prefix(')')?;
        self.line.has_inlined_cat = true;
        self.line.add_command(
            Vec::new(),
            vec![Word::literal("cat")],
            &mut None,
            self.context.guessed(),
        );
        body.truncate(body.trim_end_matches('\n').len());
        self.line.has_quoted_code |= looks_like_code(&body);
        Some(body)
    }

    fn body_line(&mut self, joins_lines: bool) -> Result<String, Doubt> {
        if self.rest.is_empty() {
            return Err(SYNTAX_ERROR);
        }
        let mut text = String::new();
        while let Some(c) = self.next_raw().filter(|c| *c != '\n') {
            if c != '\\' || !joins_lines {
                text.push(c);
            } else if let Some(escaped) = self.next_raw().filter(|c| *c != '\n') {
                text.extend([c, escaped]);
            }
        }
        Ok(text)
    }
}
