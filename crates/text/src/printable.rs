//! Showing other people's text.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

/// Displays text on one line, so that it can neither steer a terminal nor hide from its reader.
///
/// Control codes, changes of direction and other invisible characters are spelled out. Every
/// script's letters and marks stay as they are, and so do the joiners within its words and emoji.
/// Use it wherever a person reads what a model or a tool wrote, as in an approver of your own.
///
/// ```
/// # use tower_tool_text::Printable;
/// assert_eq!(Printable("कृपया\u{1b}[2J\n").to_string(), r"कृपया\u{1b}[2J\n");
/// assert_eq!(Printable("\"\u{202e}é\"").as_json(), r#""\u202eé""#);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl<'a> Printable<'a> {
    /// For text that is JSON: the same value, with those characters as JSON's own escapes.
    pub fn as_json(self) -> Cow<'a, str> {
        self.spell_with(|hidden| match hidden {
            // JSON has these three only between its tokens.
            '\n' => "\n".into(),
            '\r' | '\t' => " ".into(),
            _ => {
                let mut units = [0; 2];
                hidden
                    .encode_utf16(&mut units)
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}"))
                    .collect()
            }
        })
    }

    /// The text with each hidden character replaced by what `spell` gives for it, for a format that
    /// has escapes of its own.
    pub fn spell_with(self, spell: impl Fn(char) -> String) -> Cow<'a, str> {
        let text = self.0;
        if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return text.into();
        }
        let mut shown = String::with_capacity(text.len());
        let (mut characters, mut before) = (text.chars().peekable(), None);
        while let Some(character) = characters.next() {
            if is_invisible(character) && !is_in_word(before, character, characters.peek().copied())
            {
                shown += &spell(character);
            } else {
                shown.push(character);
            }
            before = Some(character);
        }
        shown.into()
    }
}

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell_with(|hidden| match hidden {
            '\0' | '\t' | '\n' | '\r' => hidden.escape_debug().to_string(),
            _ => hidden.escape_unicode().to_string(),
        }))
    }
}

/// Whether a character shows as nothing, or as a space that a shell does not take for one.
fn is_invisible(character: char) -> bool {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        // The last two are the blank of Braille and the brackets of annotations.
        let class = r"[\p{Control}\p{Separator}\p{Default_Ignorable_Code_Point}\p{Private_Use}\p{Noncharacter_Code_Point}\u{2800}\u{fff9}-\u{fffb}]";
        Regex::new(class).expect("the pattern is valid")
    });
    if character.is_ascii() {
        return character.is_ascii_control();
    }
    INVISIBLE.is_match(character.encode_utf8(&mut [0; 4]))
}

/// Whether an invisible character is a part of how its neighbours are written. It needs a visible
/// neighbour, so a run of them cannot carry a hidden message.
fn is_in_word(before: Option<char>, invisible: char, after: Option<char>) -> bool {
    let is_beyond_ascii = |neighbour: char| !neighbour.is_ascii() && !is_invisible(neighbour);
    // Scripts with capitals need none of these, and there they would only disguise a name.
    let may_need_it = |neighbour: char| {
        is_beyond_ascii(neighbour) && !neighbour.is_lowercase() && !neighbour.is_uppercase()
    };
    match invisible {
        // The joiners, which may also stand between a Latin word and its Persian ending.
        '\u{200c}' | '\u{200d}' | '\u{34f}' => {
            before.is_some_and(may_need_it) || after.is_some_and(may_need_it)
        }
        // These choose between a symbol and its emoji, or put a digit on a key.
        '\u{fe0e}' | '\u{fe0f}' => before.is_some_and(is_beyond_ascii) || after == Some('\u{20e3}'),
        // These choose a form of the letter before them, as in Mongolian and in Japanese names.
        '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0d}' | '\u{e0100}'..='\u{e01ef}' => {
            before.is_some_and(|letter| letter.is_alphabetic() && may_need_it(letter))
        }
        // The spaces of Chinese and Japanese, and of Mongolian.
        '\u{3000}' | '\u{202f}' => {
            before.is_some_and(may_need_it) && after.is_some_and(may_need_it)
        }
        _ => false,
    }
}

/// A name from the model, fit to quote in a message. An overlong one is left out whole, since a
/// cut could split a secret and hide it from the redactor.
pub fn quoted(name: &str) -> String {
    const LONGEST: usize = 200;
    if name.len() > LONGEST {
        format!("(a name of {} bytes)", name.len())
    } else {
        format!("`{}`", Printable(name))
    }
}
