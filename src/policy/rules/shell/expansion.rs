//! What follows `$` or a backquote. Only known forms are read; any other leaves the line in doubt.

use super::programs::output_of;
use super::scanner::Scanner;
use super::word::{Gap, UNKNOWN, Word, is_name_char};
use super::{SYNTAX, Unreadable};

const UNUSUAL: Unreadable = "the command line has an expansion that cannot be followed";

impl Scanner<'_> {
    pub(super) fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<(), Unreadable> {
        let (mut splits, mut gap) = (!quoted, Gap::Other);
        match self.peek() {
            Some('\'') if !quoted => return self.ansi_c_quotes(word),
            Some('"') if !quoted => return Ok(()),
            Some('[') => return Err(UNUSUAL),
            Some('(') if self.eat("((") => {
                self.nested(Self::arithmetic)?;
                (splits, gap) = (false, Gap::Token);
            }
            Some('(') => {
                if quoted && let Some(text) = self.literal_substitution() {
                    word.text.push_str(&text);
                    return Ok(());
                }
                self.next()?;
                let before = self.rest;
                self.nested(|scanner| scanner.script(true))?;
                gap = output_of(self.read_since(before).trim_end_matches(')'));
            }
            Some('{') => {
                self.next()?;
                let before = self.rest;
                splits |= self.nested(|scanner| scanner.parameter(quoted))?;
                let name = self.read_since(before).trim_end_matches('}');
                if name.chars().all(is_name_char) {
                    gap = Gap::Variable(name.into());
                }
            }
            Some(c) if c.is_ascii_digit() || is_special(c) => {
                splits |= self.next()? == '@';
                gap = if "?$#!".contains(c) { Gap::Token } else { Gap::Other };
            }
            Some(c) if is_name_char(c) => gap = Gap::Variable(self.name()),
            _ => {
                word.text.push('$');
                return Ok(());
            }
        }
        word.push_gap(gap);
        word.splits |= splits;
        Ok(())
    }

    fn name(&mut self) -> String {
        std::iter::from_fn(|| {
            self.peek().filter(|c| is_name_char(*c)).and_then(|_| self.next_raw())
        })
        .collect()
    }

    /// The rest of `${...}`. Says whether it gives several words even in quotes.
    fn parameter(&mut self, quoted: bool) -> Result<bool, Unreadable> {
        let indirect = !self.sees("!}") && self.eat("!");
        if !self.sees("#}") {
            self.eat("#");
        }
        let name = self.name();
        let mut several = indirect || self.sees("@") || self.sees("[@]");
        if name.is_empty() && !is_special(self.next()?) {
            return Err(UNUSUAL);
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
        match self.peek().ok_or(SYNTAX)? {
            '=' => {
                self.line.note_variable(&name);
                self.line.note_value(&name, Word::of(Gap::Other));
            }
            '-' | '+' | '?' => {}
            _ if colon => return self.expression('}').map(|()| several),
            '}' | '#' | '%' | '/' | '^' | ',' => {}
            _ => return Err(UNUSUAL),
        }
        let mut operand = Word::default();
        loop {
            match self.next()? {
                '}' => break,
                // In double quotes these hide a brace, but depending on the operator no substitution.
                '\'' if quoted => {
                    let text = self.until_single_quote()?;
                    if text.contains(['$', '`', '"', '\\', '}']) {
                        return Err(UNUSUAL);
                    }
                }
                c @ ('\\' | '\'' | '"') => self.quoted(c, &mut operand)?,
                '$' if quoted && self.sees("'") => return Err(UNUSUAL),
                '$' => self.dollar(&mut operand, quoted)?,
                '`' => self.backquotes(&mut operand, quoted)?,
                '<' | '>' if self.sees("(") => return Err(UNUSUAL),
                _ => {}
            }
        }
        several |= operand.splits;
        if quoted && operand.text.contains(['$', '`']) {
            // Bash takes the quotes off an operand in quotes before it expands it.
            self.line.note_evaluation();
        }
        self.line.has_quoted_code |= operand.text.contains(['$', '`']);
        Ok(several)
    }

    /// The rest of `((...))`.
    pub(super) fn arithmetic(&mut self) -> Result<(), Unreadable> {
        self.expression(')')?;
        if self.eat(")") { Ok(()) } else { Err(UNUSUAL) }
    }

    /// An arithmetic expression, up to and including `end`.
    fn expression(&mut self, end: char) -> Result<(), Unreadable> {
        let mut open = 0_usize;
        let mut operands = Word::default();
        loop {
            match self.next()? {
                c if c == end && open == 0 => break,
                '(' => open += 1,
                ')' => open = open.checked_sub(1).ok_or(UNUSUAL)?,
                '$' => self.dollar(&mut operands, true)?,
                '`' => self.backquotes(&mut operands, false)?,
                '\'' | '"' | '\\' | '#' | '{' | '}' => return Err(UNUSUAL),
                '[' => self.nested(|scanner| scanner.expression(']'))?,
                c => operands.text.push(c),
            }
        }
        if operands.text.contains(|c: char| c.is_alphabetic() || c == '_' || c == UNKNOWN) {
            self.line.note_evaluation();
        }
        Ok(())
    }

    pub(super) fn backquotes(&mut self, word: &mut Word, quoted: bool) -> Result<(), Unreadable> {
        let mut script = String::new();
        loop {
            match self.next()? {
                '`' => break,
                '\\' if self.rest.starts_with(['$', '`', '\\'])
                    || (quoted && self.rest.starts_with('"')) =>
                {
                    // Whether this quote loses its backslash depends on what lies around it.
                    if self.rest.starts_with('"') {
                        self.line.note_doubt(UNUSUAL);
                    }
                    script.extend(self.next_raw());
                }
                c => script.push(c),
            }
        }
        self.line.script(&script, self.origin.deeper(1)?);
        word.push_gap(Gap::Other);
        word.splits |= !quoted;
        Ok(())
    }

    /// The rest of `$'...'`.
    fn ansi_c_quotes(&mut self, word: &mut Word) -> Result<(), Unreadable> {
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
            let (digits, radix, most) = match chars.next().ok_or(UNUSUAL)? {
                '0'..='7' => (escape, 8, 3),
                'x' => (chars.as_str(), 16, 2),
                'u' => (chars.as_str(), 16, 4),
                'U' => (chars.as_str(), 16, 8),
                'c' => return Err(UNUSUAL),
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
                Ok(0) => return Err(UNUSUAL),
                Ok(byte) if byte.is_ascii() => word.text.push(byte.into()),
                // An octal number wraps around, so it may be a zero, which ends the text.
                Err(_) if radix == 8 || digits.is_empty() => return Err(UNUSUAL),
                _ => word.push_gap(Gap::Other),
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
