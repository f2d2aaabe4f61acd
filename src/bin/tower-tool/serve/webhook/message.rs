//! The words of a message.
//!
//! A chat has more readers than the inbox. So a message has nothing of the input, and no rule or
//! reason either, since those may quote it.

use tower_tool::store::Approval;

use super::MAX_QUESTIONS;
use crate::serve::{App, inbox};

/// How many questions get a line of their own. Discord takes 2,000 characters.
const MAX_LINES: usize = 5;

const MAX_NAME: usize = 50;

pub fn text(app: &App, questions: &[Approval]) -> String {
    let mut lines =
        Vec::from_iter(questions.iter().take(MAX_LINES).map(|question| line(app, question)));
    if questions.len() > MAX_LINES {
        let bound = if questions.len() == MAX_QUESTIONS as usize { "at least " } else { "" };
        lines.push(format!("And {bound}{} more: {}", questions.len() - MAX_LINES, app.link("/")));
    }
    lines.join("\n")
}

fn line(app: &App, question: &Approval) -> String {
    let mut line = question.user().map_or("Somebody".into(), name);
    line += &format!(" needs approval for {}", name(question.tool()));
    for (word, attribute) in [("in", "repository"), ("on", "machine")] {
        if let Some(value) = question.attribute(attribute) {
            line += &format!(" {word} {}", name(value));
        }
    }
    format!("{line}: {}", app.link(&inbox::path_of(question)))
}

/// A name that no chat takes for a mention, a link or markup.
///
/// Chats share no way to escape, but all leave the emphasis in a code span alone. Some find
/// mentions and addresses even there, so punctuation gives way to characters that look like it.
fn name(text: &str) -> String {
    let harmless = |character: char| match character {
        '-' | '_' | '/' | ' ' => character,
        '.' => '\u{2024}',
        _ if character.is_alphanumeric() => character,
        // The full-width forms are in the order of ASCII.
        '!'..='~' => char::from_u32(u32::from(character) + 0xfee0).unwrap_or('?'),
        _ => char::REPLACEMENT_CHARACTER,
    };
    let mut characters = text.trim().chars().map(harmless);
    let start: String = characters.by_ref().take(MAX_NAME).collect();
    // An empty span would pair its backticks with those of the next.
    let end = if start.is_empty() || characters.next().is_some() { "…" } else { "" };
    format!("`{start}{end}`")
}
