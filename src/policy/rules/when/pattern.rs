//! CEL's patterns are those of RE2, and are matched by the `regex` crate.
//!
//! To RE2, `١` is no digit and a no-break space is no space. To the crate, and to the tools of many
//! languages, they are. Neither reading is the safe one for all rules, so a condition gets both.

use regex::Regex;

#[derive(Clone, Copy, Default)]
pub(super) enum Dialect {
    #[default]
    Re2,
    Unicode,
}

impl Dialect {
    /// `written` for the `regex` crate. It is read in the other dialect if only that takes it.
    pub(super) fn spell(self, written: &str) -> Option<String> {
        let readings = match self {
            Self::Re2 => [from_re2(written), written.into()],
            Self::Unicode => [written.into(), from_re2(written)],
        };
        readings.into_iter().find(|reading| Regex::new(reading).is_ok())
    }
}

pub(super) fn has_two_readings(written: &str) -> bool {
    from_re2(written) != written
}

/// Spells out the escapes that the two read differently. In RE2, `\d`, `\s`, `\w` and `\b` know only
/// ASCII, and `\<` and `\>` are plain characters.
fn from_re2(pattern: &str) -> String {
    let (mut spelled, mut rest) = (String::new(), pattern.chars());
    while let Some(c) = rest.next() {
        if c != '\\' {
            spelled.push(c);
            continue;
        }
        // A class may stand inside another, so each of these fits there too.
        match rest.next() {
            Some('d') => spelled += "[0-9]",
            Some('D') => spelled += "[^0-9]",
            Some('s') => spelled += r"[\t\n\f\r\x20]",
            Some('S') => spelled += r"[^\t\n\f\r\x20]",
            Some('w') => spelled += "[0-9A-Za-z_]",
            Some('W') => spelled += "[^0-9A-Za-z_]",
            Some('b') => spelled += r"(?-u:\b)",
            Some('B') => spelled += r"(?-u:\B)",
            Some('<') => spelled += r"\x3C",
            Some('>') => spelled += r"\x3E",
            other => spelled.extend([c].into_iter().chain(other)),
        }
    }
    spelled
}
