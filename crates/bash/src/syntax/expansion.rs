//! What follows `$` or a backquote. Only known forms are read; any other leaves the line in doubt.

use std::sync::Arc;

use super::SYNTAX_ERROR;
use super::scanner::Scanner;
use crate::line::{Context, Doubt};
use crate::programs::output_of;
use crate::word::{Derived, Expansion, Operation, UNKNOWN, Word, is_name, is_name_char};

const UNUSUAL_EXPANSION: Doubt = "the command line has an expansion that cannot be followed";

impl Scanner<'_> {
    /// Reads what follows a `$` into `word`. `quoted` holds in double quotes and in here-documents.
    pub(super) fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<(), Doubt> {
        let mut may_split = !quoted;
        let expansion;
        match self.peek() {
            Some('\'') if !quoted => return self.ansi_c_quotes(word),
            Some('"') if !quoted => return Ok(()),
            Some('[') => return Err(UNUSUAL_EXPANSION),
            Some('(') if self.eat("((") => {
                self.nested(Self::arithmetic)?;
                (may_split, expansion) = (false, Expansion::Number);
            }
            Some('(') => {
                if quoted && let Some(text) = self.inline_cat_heredoc() {
                    word.text.push_str(&text);
                    return Ok(());
                }
                self.next()?;
                let before = self.rest;
                if let Some(output) = self.substitution(word)? {
                    word.may_split |= !quoted && !output.is_literal();
                    word.append(output);
                    return Ok(());
                }
                expansion = output_of(self.read_since(before).trim_end_matches(')'));
            }
            Some('{') => {
                self.next()?;
                let (before, mut operand) = (self.rest, Word::default());
                may_split |= self.nested(|scanner| scanner.parameter(quoted, &mut operand))?;
                let written = self.read_since(before);
                expansion = braced(written.strip_suffix('}').unwrap_or(written), operand);
            }
            Some(c) if c.is_ascii_digit() || is_special(c) => {
                may_split |= self.next()? == '@';
                expansion = match c {
                    // To zsh, `$#name` is a length.
                    '#' if self.peek().is_some_and(is_name_char) => return Err(UNUSUAL_EXPANSION),
                    '?' | '$' | '#' => Expansion::Number,
                    '!' => Expansion::Scalar,
                    _ => Expansion::Other,
                };
                may_split |= self.zsh_suffix();
            }
            Some(c) if is_name_char(c) => {
                let name = self.name();
                let has_suffix = self.zsh_suffix();
                may_split |= has_suffix;
                expansion = if has_suffix { Expansion::Other } else { Expansion::Variable(name) };
            }
            Some('~' | '=' | '^' | '+') if self.has_zsh_flags(quoted) => {
                return Err("zsh expands what bash takes for text");
            }
            _ => {
                word.text.push('$');
                return Ok(());
            }
        }
        word.push_expansion(expansion);
        word.may_split |= may_split;
        Ok(())
    }

    /// Whether zsh takes what follows a `$` for flags, as in `$=x`, which splits the value, and in
    /// `$~x`, which makes it a glob whose qualifiers may run code. Some even apply to no name.
    fn has_zsh_flags(&mut self, quoted: bool) -> bool {
        let before = self.rest;
        let only_tests = self.sees("+");
        while ["~", "=", "^", "+"].iter().any(|flag| self.eat(flag)) {}
        let has_name = self.peek().is_some_and(|c| is_name_char(c) || is_special(c) || c == '{');
        self.rest = before;
        has_name || !(quoted || only_tests)
    }

    /// Whether zsh applies what follows a parameter to its value, even with no braces: a modifier
    /// as in `$x:r`, or a subscript as in `$x[2,5]`. It is left to be read as bash's text.
    fn zsh_suffix(&mut self) -> bool {
        if self.sees("[") {
            let subscript = self.rest[1..]
                .trim_start_matches(|c: char| c.is_ascii_digit() || ",-@*".contains(c));
            if !subscript.starts_with(']') {
                self.line.note_evaluation();
            }
            return true;
        }
        let before = self.rest;
        let mut is_modified = false;
        if self.eat(":") {
            while ["g", "w", "f"].iter().any(|prefix| self.eat(prefix)) {}
            is_modified = self.peek().is_some_and(|c| "aAcehlPqQrsStu&FW".contains(c));
            if self.sees("F") {
                self.line.note_evaluation();
            }
        }
        self.rest = before;
        is_modified
    }

    fn name(&mut self) -> String {
        std::iter::from_fn(|| {
            self.peek().filter(|c| is_name_char(*c)).and_then(|_| self.next_raw())
        })
        .collect()
    }

    /// The rest of `${...}`. Says whether it gives several words even in quotes. `operand` receives
    /// the operator and what follows it.
    fn parameter(&mut self, quoted: bool, operand: &mut Word) -> Result<bool, Doubt> {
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
                self.line.scope.assign(&name, Vec::new());
                self.line.note_value(&name, Word::unknown(Expansion::Other));
            }
            '-' | '+' | '?' => {}
            _ if colon => return self.expression('}').map(|()| gives_several),
            '}' | '#' | '%' | '/' | '^' | ',' => {}
            _ => return Err(UNUSUAL_EXPANSION),
        }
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
                c @ ('\\' | '\'' | '"') => self.quoted(c, operand)?,
                '$' if quoted && self.sees("'") => return Err(UNUSUAL_EXPANSION),
                '$' => self.dollar(operand, quoted)?,
                '`' => self.backquotes(operand, quoted)?,
                '<' | '>' if self.sees("(") => return Err(UNUSUAL_EXPANSION),
                c => operand.text.push(c),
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
        // As in `for ((i = 0; …))`.
        if let Some((name, value)) =
            operands.text.split(';').next().and_then(|first| first.split_once('='))
            && is_name(name.trim())
            && value.trim().parse::<i64>().is_ok()
        {
            self.line.scope.assign(name.trim(), vec![Word::unknown(Expansion::Number)]);
        }
        let is_number = |name: &str| {
            self.line.scope.known.get(name).is_some_and(|values| values.iter().all(Word::is_number))
        };
        let is_numeric = |expansion: &Expansion| match expansion {
            Expansion::Variable(name) => is_number(name),
            other => *other == Expansion::Number,
        };
        let names = || operands.text.split(|c| !is_name_char(c)).filter(|name| is_name(name));
        let numbers: Vec<_> = names().map(is_number).collect();
        let is_plain = operands.text.is_ascii()
            && operands.text.matches(UNKNOWN).count() == operands.expansions.len()
            && operands.expansions.iter().all(is_numeric);
        if !is_plain || numbers.contains(&false) {
            self.line.note_evaluation();
        }
        if ["=", "++", "--"].iter().any(|operator| operands.text.contains(operator)) {
            for (name, was_number) in names().zip(numbers) {
                // It may only be read here, so it is a number only if it was one before.
                let number = was_number.then(|| Word::unknown(Expansion::Number));
                self.line.scope.assign(name, Vec::from_iter(number));
                self.line.note_variable(name);
            }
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
        let (known, first) = (self.line.scope.known.clone(), self.line.commands.len());
        self.line.read_script_with(known, &script, self.context.deeper()?);
        word.is_download |= self.has_download_since(first);
        // Plain words need no parser to tell what they print, as in `mktemp -d`.
        let is_plain = script.chars().all(|c| c.is_ascii_alphanumeric() || " -".contains(c));
        let words = || Vec::from_iter(script.split_whitespace().map(Word::literal));
        let output = is_plain.then(|| self.line.output(&words())).flatten();
        let output = output.unwrap_or_else(|| Word::unknown(output_of(&script)));
        word.may_split |= !quoted && !output.is_literal();
        word.append(output);
        Ok(())
    }

    /// The rest of `$'...'`.
    fn ansi_c_quotes(&mut self, word: &mut Word) -> Result<(), Doubt> {
        self.next()?;
        let before = self.rest;
        let is_escaped = |text: &str| (text.len() - text.trim_end_matches('\\').len()) % 2 == 1;
        if is_escaped(self.until_single_quote()?) {
            // After `\'` bash and zsh read on, where dash ends the quotation.
            if self.context.is_for_posix_shell {
                return Err(UNUSUAL_EXPANSION);
            }
            self.line.note_side_effect("a quotation that `sh` would end earlier");
            self.line.add_possible_script(
                self.rest,
                Context { is_unlikely: true, ..self.context.deeper()? },
            );
            while is_escaped(self.until_single_quote()?) {}
        }
        let body = self.read_since(before).strip_suffix('\'').unwrap_or_default();
        let mut chars = body.chars();
        while let Some(c) = chars.next() {
            if c != '\\' {
                word.text.push(c);
                continue;
            }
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

/// What `${written}` is. `operand` is its operator and what follows that, without quotes.
fn braced(written: &str, mut operand: Word) -> Expansion {
    let (name, rest) =
        written.split_at(written.find(|c| !is_name_char(c)).unwrap_or(written.len()));
    let is_plain = |text: &str| text.chars().all(|c| is_name_char(c) || "./-".contains(c));
    let operation = match rest {
        _ if name.is_empty() => return Expansion::Other,
        "" => return Expansion::Variable(name.into()),
        _ if rest.starts_with(":?") => return Expansion::Variable(name.into()),
        "%.*" => Operation::BeforeLast('.'),
        "%/*" => Operation::BeforeLast('/'),
        "##*." => Operation::AfterLast('.'),
        "##*/" => Operation::AfterLast('/'),
        _ if rest.starts_with(":-") && !rest.contains(['\'', '\\', '{', '[']) => {
            operand.text.remove(0);
            Operation::Default(operand)
        }
        _ => match rest.split_at_checked(1) {
            Some(("%", suffix)) if is_plain(suffix) => Operation::StripSuffix(suffix.into()),
            Some(("#", prefix)) if is_plain(prefix) => Operation::StripPrefix(prefix.into()),
            _ => return Expansion::Other,
        },
    };
    let subject = Word::unknown(Expansion::Variable(name.into()));
    Expansion::Derived(Arc::new(Derived { subject, operation }))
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
        '\\' | '\'' | '"' | '?' => c,
        _ => return None,
    })
}
