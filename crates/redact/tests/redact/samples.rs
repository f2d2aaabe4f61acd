//! Fills the samples in `secrets.txt` and `harmless.txt` with random text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub const SECRETS: &str = include_str!("secrets.txt");
pub const HARMLESS: &str = include_str!("harmless.txt");

pub fn forms(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

pub struct Sample {
    pub text: String,
    random_parts: Vec<String>,
}

impl Sample {
    pub fn new(form: &str, random: &mut fastrand::Rng) -> Self {
        static SLOT: LazyLock<Regex> = LazyLock::new(|| Regex::new("<([a-z]?)([0-9]+)>").unwrap());
        let mut random_parts = Vec::new();
        let form = form.replace('⏎', "\n").replace('␛', "\x1b");
        let text = SLOT.replace_all(&form, |slot: &Captures<'_>| {
            let alphabet = alphabet(&slot[1]);
            let part: String =
                (0..slot[2].parse().unwrap()).map(|_| random.choice(&alphabet).unwrap()).collect();
            random_parts.push(part.clone());
            part
        });
        Self { text: text.into_owned(), random_parts }
    }

    /// Whether no four random characters in a row are left.
    pub fn is_gone_from(&self, redacted: &str) -> bool {
        let left =
            |part: &String| (4..=part.len()).any(|end| redacted.contains(&part[end - 4..end]));
        !self.random_parts.iter().any(left)
    }
}

fn alphabet(letter: &str) -> Vec<char> {
    let (small, capitals, others) = match letter {
        "h" => (6, 0, ""),
        "u" => (0, 26, ""),
        "l" => (26, 0, ""),
        "b" => (26, 26, "+/"),
        "w" => (26, 26, "-_"),
        "p" => (26, 26, "!@#$%^&*()-_=+"),
        _ => (26, 26, ""),
    };
    let letters = ('a'..='z').take(small).chain(('A'..='Z').take(capitals));
    letters.chain('0'..='9').chain(others.chars()).collect()
}
