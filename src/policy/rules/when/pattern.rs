//! CEL's patterns are those of RE2, and are matched by the `regex` crate.

/// Spells out the escapes that the two read differently. In RE2, `\d`, `\s`, `\w` and `\b` know only
/// ASCII, and `\<` and `\>` are plain characters.
pub(super) fn from_re2(pattern: &str) -> String {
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
