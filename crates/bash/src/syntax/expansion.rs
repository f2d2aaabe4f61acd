//! What follows `$` or a backquote. Only known forms are read; any other leaves the line in doubt.

use super::SYNTAX_ERROR;
use super::scanner::Scanner;
use crate::line::Doubt;
use crate::programs::output_of;
use crate::word::{Expansion, UNKNOWN, Word, is_name_char};

const UNUSUAL_EXPANSION: Doubt = "the command line has an expansion that cannot be followed";

impl Scanner<'_> {
    /// Reads what follows a `$` into `word`. `quoted` holds in double quotes and in here-documents.
    pub(super) fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<(), Doubt> {
        let (mut may_split, mut expansion) = (!quoted, Expansion::Other);
        match self.peek() {
            Some('\'') if !quoted => return self.ansi_c_quotes(word),
            Some('"') if !quoted => return Ok(()),
            Some('[') => return Err(UNUSUAL_EXPANSION),
            Some('(') if self.eat("((") => {
                self.nested(Self::arithmetic)?;
                (may_split, expansion) = (false, Expansion::Scalar);
            }
            Some('(') => {
                if quoted && let Some(text) = self.inline_cat_heredoc() {
                    word.text.push_str(&text);
                    return Ok(());
                }
                self.next()?;
                let before = self.rest;
                self.substitution()?;
                expansion = output_of(self.read_since(before).trim_end_matches(')'));
            }
            Some('{') => {
                self.next()?;
                let before = self.rest;
                may_split |= self.nested(|scanner| scanner.parameter(quoted))?;
                let name = self.read_since(before).trim_end_matches('}');
                if name.chars().all(is_name_char) {
                    expansion = Expansion::Variable(name.into());
                }
            }
            Some(c) if c.is_ascii_digit() || is_special(c) => {
                may_split |= self.next()? == '@';
                expansion = if "?$#!".contains(c) { Expansion::Scalar } else { Expansion::Other };
            }
            Some(c) if is_name_char(c) => expansion = Expansion::Variable(self.name()),
            _ => {
                word.text.push('$');
                return Ok(());
            }
        }
        word.push_expansion(expansion);
        word.may_split |= may_split;
        Ok(())
    }

    fn name(&mut self) -> String {
        std::iter::from_fn(|| {
            self.peek().filter(|c| is_name_char(*c)).and_then(|_| self.next_raw())
        })
        .collect()
    }

    /// The rest of `${...}`. Says whether it gives several words even in quotes.
    fn parameter(&mut self, quoted: bool) -> Result<bool, Doubt> {
        let indirect = !self.sees("!}") && self.eat("!");
        if !self.sees("#}") {
            self.eat("#");
        }
        let name = self.name();
        let mut gives_several = indirect || self.sees("@") || self.sees("[@]");
        if name.is_empty() && !is_special(self.next()?) {
            return Err(UNUSUAL_EXPANSION);
        }
        if !(self.eat("[@]") || self.eat("[*]")) {
            if indirect {
                self.line.note_evaluation();
            }
            if self.eat("[") {
                self.expression(']')?;
            }
        }
        let colon = self.eat(":");
        match self.peek().ok_or(SYNTAX_ERROR)? {
            '=' => {
                self.line.note_variable(&name);
                self.line.note_value(&name, Word::unknown(Expansion::Other));
            }
            '-' | '+' | '?' => {}
            _ if colon => return self.expression('}').map(|()| gives_several),
            '}' | '#' | '%' | '/' | '^' | ',' => {}
            _ => return Err(UNUSUAL_EXPANSION),
        }
        let mut operand = Word::default();
        loop {
            match self.next()? {
                '}' => break,
                // Within double quotes, single quotes hide a `}`. Whether they also hide a
                // substitution depends on the operator.
                '\'' if quoted => {
                    let text = self.until_single_quote()?;
                    if text.contains(['$', '`', '"', '\\', '}']) {
                        return Err(UNUSUAL_EXPANSION);
                    }
                }
                c @ ('\\' | '\'' | '"') => self.quoted(c, &mut operand)?,
                '$' if quoted && self.sees("'") => return Err(UNUSUAL_EXPANSION),
                '$' => self.dollar(&mut operand, quoted)?,
                '`' => self.backquotes(&mut operand, quoted)?,
                '<' | '>' if self.sees("(") => return Err(UNUSUAL_EXPANSION),
                _ => {}
            }
        }
        gives_several |= operand.may_split;
        if quoted && operand.text.contains(['$', '`']) {
            // Bash takes the quotes off an operand in quotes before it expands it.
            self.line.note_evaluation();
        }
        self.line.has_quoted_code |= operand.text.contains(['$', '`']);
        Ok(gives_several)
    }

    /// The rest of `((...))`.
    pub(super) fn arithmetic(&mut self) -> Result<(), Doubt> {
        self.expression(')')?;
        if self.eat(")") { Ok(()) } else { Err(UNUSUAL_EXPANSION) }
    }

    /// An arithmetic expression, up to and including `end`.
    fn expression(&mut self, end: char) -> Result<(), Doubt> {
        let mut open = 0_usize;
        let mut operands = Word::default();
        loop {
            match self.next()? {
                c if c == end && open == 0 => break,
                '(' => open += 1,
                ')' => open = open.checked_sub(1).ok_or(UNUSUAL_EXPANSION)?,
                '$' => self.dollar(&mut operands, true)?,
                '`' => self.backquotes(&mut operands, false)?,
                '\'' | '"' | '\\' | '#' | '{' | '}' => return Err(UNUSUAL_EXPANSION),
                '[' => self.nested(|scanner| scanner.expression(']'))?,
                c => operands.text.push(c),
            }
        }
        if operands.text.contains(|c: char| c.is_alphabetic() || c == '_' || c == UNKNOWN) {
            self.line.note_evaluation();
        }
        Ok(())
    }

    /// The rest of a substitution in backquotes, whose script is read once its escapes are removed.
    pub(super) fn backquotes(&mut self, word: &mut Word, quoted: bool) -> Result<(), Doubt> {
        let mut script = String::new();
        loop {
            match self.next()? {
                '`' => break,
                '\\' if self.rest.starts_with(['$', '`', '\\'])
                    || (quoted && self.rest.starts_with('"')) =>
                {
                    // Whether this quote loses its backslash depends on what lies around it.
                    if self.rest.starts_with('"') {
                        self.line.note_doubt(UNUSUAL_EXPANSION);
                    }
                    script.extend(self.next_raw());
                }
                c => script.push(c),
            }
        }
        self.line.read_script(&script, self.context.deeper()?);
        word.push_expansion(Expansion::Other);
        word.may_split |= !quoted;
        Ok(())
    }

    /// The rest of `$'...'`.
    fn ansi_c_quotes(&mut self, word: &mut Word) -> Result<(), Doubt> {
        self.next()?;
        let body = self.until_single_quote()?;
        let mut chars = body.chars();
        while let Some(c) = chars.next() {
            if c != '\\' {
                word.text.push(c);
                continue;
            }
            // After `\'` bash reads on, where dash ends the quotation.
            let escape = chars.as_str();
            let (digits, radix, most) = match chars.next().ok_or(UNUSUAL_EXPANSION)? {
                '0'..='7' => (escape, 8, 3),
                'x' => (chars.as_str(), 16, 2),
                'u' => (chars.as_str(), 16, 4),
                'U' => (chars.as_str(), 16, 8),
                'c' => return Err(UNUSUAL_EXPANSION),
                c => {
                    match simple_escape(c) {
                        Some(meant) => word.text.push(meant),
                        None => word.text.extend(['\\', c]),
                    }
                    continue;
                }
            };
            let (digits, rest) = digits
                .split_at(digits.chars().take(most).take_while(|c| c.is_digit(radix)).count());
            chars = rest.chars();
            match u8::from_str_radix(digits, radix) {
                Ok(0) => return Err(UNUSUAL_EXPANSION),
                Ok(byte) if byte.is_ascii() => word.text.push(byte.into()),
                // An octal number wraps around, so it may be a zero, which ends the text.
                Err(_) if radix == 8 || digits.is_empty() => return Err(UNUSUAL_EXPANSION),
                _ => word.push_expansion(Expansion::Other),
            }
        }
        Ok(())
    }
}

fn is_special(c: char) -> bool {
    matches!(c, '@' | '*' | '#' | '?' | '-' | '$' | '!')
}

fn simple_escape(c: char) -> Option<char> {
    Some(match c {
        'a' => '\x07',
        'b' => '\x08',
        'e' | 'E' => '\x1b',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        '\\' | '"' | '?' => c,
        _ => return None,
    })
}
