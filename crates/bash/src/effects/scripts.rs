//! What a program for sed or awk does besides filtering its input.

use super::{Argument, Effect, Role};
use crate::programs::is_listed;
use crate::word::{UNKNOWN, Word};

/// A regular expression may follow them.
const AWK_KEYWORDS: &str = "print printf return exit else do case in getline length";

/// What a script does. A part that is only known when it runs is taken for a number or plain text.
#[derive(Debug)]
pub(crate) struct Script<'t> {
    pub(crate) effect: Effect,
    /// The files that it opens itself.
    pub(crate) files: Vec<(&'t str, Role)>,
    /// What it may do to a file whose name it is given in a variable.
    pub(crate) computed_files: Option<Role>,
}

impl<'t> Script<'t> {
    /// `None` if the argument is no script.
    pub(crate) fn of(argument: &Argument, words: &'t [Word]) -> Option<Self> {
        let text = argument.text(words)?;
        let mut script = Self { effect: Effect::Reads, files: Vec::new(), computed_files: None };
        match argument.role {
            Role::Sed if script.read_sed(text).is_none() => script.note_code(text),
            Role::Sed => {}
            Role::Awk => script.read_awk(text),
            _ => return None,
        }
        Some(script)
    }

    /// Notes text that may be run, in which any word may be a path.
    fn note_code(&mut self, code: &'t str) {
        (self.effect, self.computed_files) = (Effect::Runs, Some(Role::Any));
        let words = code.split(|c: char| c.is_whitespace() || "\"';|<>()".contains(c));
        self.files.extend(words.map(|word| (word, Role::Any)));
    }

    /// `None` if the script has something that is not known here.
    fn read_sed(&mut self, script: &'t str) -> Option<()> {
        let mut rest = script;
        while let Some(command) = take_char(&mut rest) {
            match command {
                // Addresses, and the commands that take at most a number.
                '0'..='9' | UNKNOWN => {}
                _ if command.is_whitespace() || ";,$!~+{}=IMdDgGhHlnNpPqQxzF".contains(command) => {
                }
                '/' => skip_regex(&mut rest, '/')?,
                '\\' => {
                    let delimiter = take_char(&mut rest)?;
                    skip_regex(&mut rest, delimiter)?;
                }
                's' | 'y' => {
                    let delimiter = take_char(&mut rest)?;
                    match command {
                        's' => skip_regex(&mut rest, delimiter)?,
                        _ => skip_past(&mut rest, delimiter)?,
                    }
                    skip_past(&mut rest, delimiter)?;
                    // The flags `w` and `e` are left to be read as the commands of the same name.
                    rest = rest.trim_start_matches(|c: char| "gpiImM0123456789 \t".contains(c));
                    if rest.starts_with('e') {
                        return None;
                    }
                }
                'a' | 'i' | 'c' => {
                    if skip_past(&mut rest, '\n').is_none() {
                        break;
                    }
                }
                '#' => _ = take_until(&mut rest, &['\n']),
                ':' | 'b' | 't' | 'T' => {
                    rest = rest.trim_start_matches([' ', '\t']);
                    take_until(&mut rest, &['\n', ';', ' ', '\t']);
                }
                'r' | 'R' => self.files.push((take_until(&mut rest, &['\n']).trim(), Role::Read)),
                'w' | 'W' => {
                    self.effect = Effect::Writes;
                    self.files.push((take_until(&mut rest, &['\n']).trim(), Role::Write));
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn read_awk(&mut self, program: &'t str) {
        let (mut rest, mut strings) = (program, Vec::new());
        // `print a > b` redirects, while `a > b` and `print (a > b)` compare.
        let (mut is_printing, mut depth, mut may_open, mut previous) = (false, 0_usize, false, ';');
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        // Whether a `/` here surely divides, and whether one that may not has been met.
        let (mut follows_value, mut has_unclear_slash) = (false, false);
        loop {
            let before = rest;
            let Some(c) = take_char(&mut rest) else { break };
            match c {
                '"' => {
                    let start = rest;
                    if skip_past(&mut rest, '"').is_none() {
                        return self.note_code(program);
                    }
                    strings.push(&start[..start.len() - rest.len() - 1]);
                }
                '/' if "(,;{}!~&|=\n".contains(previous) => {
                    let Some(()) = skip_regex(&mut rest, '/') else {
                        return self.note_code(program);
                    };
                }
                // In `if (a) /#/` it begins a regular expression, so the rest may be misread.
                '/' if !follows_value && !has_unclear_slash => {
                    has_unclear_slash = true;
                    let marks = ["system", "getline", "ARGV", "|", "@", ">"];
                    if rest.contains('/') && marks.iter().any(|mark| rest.contains(mark)) {
                        return self.note_code(program);
                    }
                }
                '#' => {
                    take_until(&mut rest, &['\n']);
                    continue;
                }
                // Some awks join the halves of a name across an escaped line break.
                '\\' => match rest.strip_prefix('\n') {
                    Some(after) if !(is_name(previous) && after.starts_with(is_name)) => {
                        rest = after;
                        continue;
                    }
                    _ => return self.note_code(program),
                },
                ' ' | '\t' | '\r' => continue,
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                ';' | '}' => is_printing = false,
                '\n' if ",&|?:".contains(previous) => continue,
                '\n' => is_printing = false,
                '|' if let Some(after) = rest.strip_prefix('|') => rest = after,
                '|' | '@' => return self.note_code(program),
                '>' if is_printing && depth == 0 => self.effect = Effect::Writes,
                _ if is_name(c) => {
                    rest = rest.trim_start_matches(is_name);
                    match &before[..before.len() - rest.len()] {
                        // A number needs no blank after it.
                        name if name == "system"
                            || (c.is_ascii_digit() && name.ends_with("system")) =>
                        {
                            return self.note_code(program);
                        }
                        "print" | "printf" => (is_printing, depth) = (true, 0),
                        "getline" | "ARGV" => may_open = true,
                        _ => {}
                    }
                }
                _ => {}
            }
            let token = &before[..before.len() - rest.len()];
            follows_value =
                matches!(c, '"' | ']') || (is_name(c) && !is_listed(AWK_KEYWORDS, token));
            previous = c;
        }
        let role = if self.effect == Effect::Writes { Role::Any } else { Role::Read };
        if may_open || role == Role::Any {
            self.computed_files = Some(role);
            self.files.extend(strings.into_iter().map(|text| (text, role)));
        }
    }
}

fn take_char(rest: &mut &str) -> Option<char> {
    let first = rest.chars().next()?;
    *rest = &rest[first.len_utf8()..];
    Some(first)
}

fn take_until<'t>(rest: &mut &'t str, ends: &[char]) -> &'t str {
    let (taken, after) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
    *rest = after;
    taken
}

/// Skips past the next `delimiter` that no backslash escapes.
fn skip_past(rest: &mut &str, delimiter: char) -> Option<()> {
    loop {
        match take_char(rest)? {
            c if c == delimiter => return Some(()),
            '\\' => _ = take_char(rest),
            _ => {}
        }
    }
}

/// As `skip_past`, but a delimiter in a class such as `[^/]` does not count.
fn skip_regex(rest: &mut &str, delimiter: char) -> Option<()> {
    loop {
        match take_char(rest)? {
            c if c == delimiter => return Some(()),
            '\\' => _ = take_char(rest),
            '[' => {
                *rest = rest.strip_prefix('^').unwrap_or(rest);
                *rest = rest.strip_prefix(']').unwrap_or(rest);
                while let Some(c) = take_char(rest).filter(|c| *c != ']') {
                    if c == '[' && rest.starts_with(':') {
                        *rest = rest.split_once(":]")?.1;
                    }
                }
            }
            _ => {}
        }
    }
}
