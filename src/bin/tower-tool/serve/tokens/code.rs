//! The short code that a person carries from the terminal to the browser.

use std::fmt;

use crate::serve::secret;

/// Those of RFC 8628, section 6.1. With no vowels, they make no words.
const LETTERS: &[u8; 20] = b"BCDFGHJKLMNPQRSTVWXZ";
const LENGTH: usize = 8;

pub struct UserCode(String);

impl UserCode {
    pub fn generate() -> Result<Self, getrandom::Error> {
        let base = LETTERS.len() as u64;
        let digits = std::iter::successors(Some(getrandom::u64()?), |rest| Some(rest / base));
        Ok(Self(digits.take(LENGTH).map(|rest| LETTERS[(rest % base) as usize] as char).collect()))
    }

    /// Case, spaces and dashes do not matter.
    pub fn parse(typed: &str) -> Option<Self> {
        let letters = typed.chars().filter(|sign| sign.is_alphanumeric());
        let code = String::from_iter(letters).to_ascii_uppercase();
        (code.len() == LENGTH && code.bytes().all(|b| LETTERS.contains(&b))).then_some(Self(code))
    }

    pub fn digest(&self) -> String {
        secret::digest(&self.0)
    }
}

impl fmt::Display for UserCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, second) = self.0.split_at(LENGTH / 2);
        write!(f, "{first}-{second}")
    }
}
