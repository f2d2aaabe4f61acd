//! `RedactWriter`: output that arrives in pieces.

use std::cell::RefCell;
use std::io::{self, Write};

use tower_tool_redact::{RedactWriter, Redactor};

use crate::samples::{HARMLESS, SECRETS, Sample, forms};

#[derive(Default)]
struct Screen(RefCell<Vec<u8>>);

impl Write for &Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What is shown of `pieces`, with a flush after each if the writer `pauses`.
fn shown<'a>(
    redactor: &Redactor,
    pieces: impl IntoIterator<Item = &'a [u8]>,
    pauses: bool,
) -> Vec<u8> {
    let mut shown = Vec::new();
    let mut writer = RedactWriter::new(redactor.clone(), &mut shown);
    for piece in pieces {
        writer.write_all(piece).unwrap();
        if pauses {
            writer.flush().unwrap();
        }
    }
    writer.finish().unwrap();
    shown
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

#[test]
fn no_cut_changes_what_is_redacted() {
    let (redactor, mut random) = (Redactor::new(), fastrand::Rng::with_seed(1));
    for form in forms(SECRETS).chain(forms(HARMLESS)) {
        let whole = Sample::new(form, &mut random).text + "\n";
        for size in [1, 7, 4096] {
            let streamed = text(shown(&redactor, whole.as_bytes().chunks(size), false));
            assert_eq!(streamed, redactor.redact(&whole), "{form} in pieces of {size}");
        }
    }
}

#[test]
fn no_pause_shows_a_part_of_a_secret() {
    let (redactor, mut random) = (Redactor::new(), fastrand::Rng::with_seed(2));
    let mut leaks = Vec::new();
    // This token has its mark in the middle, so its first few characters look like any word.
    for form in forms(SECRETS).filter(|form| !form.contains(".atlasv1.")) {
        let sample = Sample::new(form, &mut random);
        let streamed = text(shown(&redactor, sample.text.as_bytes().chunks(1), true));
        if sample.is_gone_from(&redactor.redact(&sample.text)) && !sample.is_gone_from(&streamed) {
            leaks.push(format!("{form} gave {streamed}"));
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n"));
}

#[test]
fn registered_values_and_own_patterns_are_found_across_pauses() {
    let redactor = Redactor::new().with_pattern(r"ACME-\d{8}").unwrap();
    let redactor = redactor.with_pattern(r"\bpin is (?<secret>\w+ \w+)").unwrap();
    let redactor = redactor.with_pattern("(?s)<<<.*?>>>").unwrap();
    let long = (0..4000).map(|n| format!("{n} ")).collect::<String>() + "end";
    for secret in ["hunter two", "first\nsecond", "pässwörd", &long] {
        redactor.add_secret(secret);
    }
    for whole in [
        "a hunter two, a hunter three",
        "first\nsecond\nfirst\nthird",
        "pässwörd!",
        "ACME-12345678 and ACME-1234 x",
        "the pin is red fox.",
        "a <<<b\nc\n>>> d\n",
    ] {
        assert_eq!(
            text(shown(&redactor, whole.as_bytes().chunks(1), true)),
            redactor.redact(whole)
        );
    }
    assert_eq!(shown(&redactor, long.as_bytes().chunks(3000), true), b"[REDACTED]");
}

#[test]
fn a_line_is_shown_when_it_ends_and_a_prompt_on_a_flush() {
    let redactor = Redactor::new().with_pattern(r"ACME-\d{8}").unwrap();
    for prompt in [
        "Password: ",
        "Password:",
        "Continue? [y/N]",
        "ready",
        "...",
        "step 1",
        "50%",
        ">>> ",
        "名前",
    ] {
        let screen = Screen::default();
        let mut writer = RedactWriter::new(redactor.clone(), &screen);
        write!(writer, "ACME-12345678\n{prompt}").unwrap();
        assert_eq!(text(screen.0.take()), "[REDACTED]\n");
        writer.flush().unwrap();
        assert_eq!(text(screen.0.take()), prompt);
    }
}

#[test]
fn bytes_that_are_not_utf8_pass_and_hide_no_secret() {
    let mut random = fastrand::Rng::with_seed(3);
    let noise: Vec<u8> = (0..100_000).map(|_| random.u8(..)).collect();
    let token = format!("ghp_{}", "k7Qz".repeat(9));
    let around = |middle: &str| [&noise[..], b"caf\xe9", middle.as_bytes(), b"\xff\xc3"].concat();
    for size in [1000, 70_000] {
        assert!(shown(&Redactor::new(), around(&token).chunks(size), true) == around("[REDACTED]"));
    }
}

#[test]
fn a_huge_line_goes_out_as_it_comes() {
    let (screen, token) = (Screen::default(), format!("ghp_{}", "k7Qz".repeat(9)));
    let mut writer = RedactWriter::new(Redactor::new(), &screen);
    let line = format!("{} {token} ", "x".repeat(300)).repeat(1000);
    line.as_bytes().chunks(4093).for_each(|piece| writer.write_all(piece).unwrap());
    let expected = line.replace(&token, "[REDACTED]");
    assert!(expected.len() - screen.0.borrow().len() <= 16 << 10);
    drop(writer);
    assert!(text(screen.0.take()) == expected);
}

#[test]
fn a_huge_secret_is_one_marker() {
    let mut random = fastrand::Rng::with_seed(4);
    let key = format!(
        "-----BEGIN RSA PRIVATE KEY-----⏎{}-----END RSA PRIVATE KEY-----",
        "<b64>⏎".repeat(1500)
    );
    for form in [&*key, "ghp_<100000>"] {
        let whole = format!("before\n{}\nafter\n", Sample::new(form, &mut random).text);
        for pauses in [false, true] {
            let streamed = shown(&Redactor::new(), whole.as_bytes().chunks(4093), pauses);
            assert_eq!(text(streamed), "before\n[REDACTED]\nafter\n");
        }
    }
}
