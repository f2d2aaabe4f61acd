//! Here-documents, whose bodies follow the line that names them.

use super::scanner::Scanner;
use super::word::Word;
use super::{SYNTAX, Unreadable};

pub(super) struct Heredoc {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
}

impl Scanner<'_> {
    /// Reads the word after `<<` or `<<-`.
    pub(super) fn heredoc(&mut self, strips_tabs: bool) -> Result<Heredoc, Unreadable> {
        self.skip_blanks_and_comment();
        let before = self.rest;
        let written = self.word()?;
        let spelling = self.read_since(before);
        if !written.word.is_literal() || spelling.contains(['$', '`', '\n']) {
            return Err("a here-document has an unusual delimiter");
        }
        Ok(Heredoc { delimiter: written.word.text, expands: !written.quoted, strips_tabs })
    }

    pub(super) fn body(&mut self, heredoc: &Heredoc) -> Result<Word, Unreadable> {
        let mut body = String::new();
        loop {
            let whole = self.body_line(heredoc.expands)?;
            let text = if heredoc.strips_tabs { whole.trim_start_matches('\t') } else { &whole };
            if text == heredoc.delimiter || whole == heredoc.delimiter {
                break;
            }
            // In a substitution bash also ends the body at a line such as `EOF)`.
            if self.origin.depth > 0 && text.starts_with(&heredoc.delimiter) && text.contains(')') {
                return Err("it is unclear where a here-document ends");
            }
            body.extend([text, "\n"]);
        }
        let mut word = Word::default();
        if heredoc.expands {
            Scanner::new(&body, self.line, self.origin)
                .nested(|scanner| scanner.expanding_text(&mut word, false))?;
        } else {
            word.text = body;
        }
        self.line.has_quoted_code |= word.text.contains(['$', '`']);
        Ok(word)
    }

    fn body_line(&mut self, joins_lines: bool) -> Result<String, Unreadable> {
        if self.rest.is_empty() {
            return Err(SYNTAX);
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
