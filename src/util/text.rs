//! Showing other people's text.

use std::fmt::{self, Write};

/// Shows text on one line, with control and invisible characters spelled out.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `escape_debug` knows which characters do not print, but it also escapes these three.
        const PLAIN: [char; 3] = ['"', '\'', '\\'];
        for piece in self.0.split_inclusive(PLAIN) {
            let body = piece.strip_suffix(PLAIN).unwrap_or(piece);
            body.escape_debug().try_for_each(|c| f.write_char(c))?;
            f.write_str(&piece[body.len()..])?;
        }
        Ok(())
    }
}

/// A name from the model, fit to quote in a message. An overlong one is left out whole, since a
/// cut could split a secret and hide it from the redactor.
pub(crate) fn quoted(name: &str) -> String {
    const LONGEST: usize = 200;
    if name.len() > LONGEST {
        format!("(a name of {} bytes)", name.len())
    } else {
        format!("`{}`", Printable(name))
    }
}
