//! The texts of a call that a search looks at, and the form in which they are compared. These
//! follow report/page/search.js.

use serde::Deserialize;
use serde_json::Value;
use tower_tool::Printable;
use unicode_normalization::UnicodeNormalization;

use crate::report::row::Row;

/// Where a search looks.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    All,
    Input,
    Paths,
    Result,
}

/// With one kind of space, of quote and of accent, and with invisible characters spelled out.
pub fn plain(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ' ' | '\t' | '\r' | '\n' | '\u{a0}' if spaced.ends_with(' ') => {}
            '\t' | '\r' | '\n' | '\u{a0}' => spaced.push(' '),
            '‘' | '’' => spaced.push('\''),
            '“' | '”' => spaced.push('"'),
            '\0' => spaced.push_str(r"\u{0}"),
            other => spaced.push(other),
        }
    }
    if spaced.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return spaced;
    }
    Printable(&spaced).to_string().nfc().collect()
}

/// By way of upper case, since the lower case of a Greek sigma depends on what follows it.
pub fn lower(character: char) -> impl Iterator<Item = char> {
    character.to_uppercase().flat_map(char::to_lowercase)
}

/// Plain, and in lower case.
pub fn folded(text: &str) -> String {
    let mut plain = plain(text);
    if !plain.is_ascii() {
        return plain.chars().flat_map(lower).collect();
    }
    plain.make_ascii_lowercase();
    plain
}

/// The summary, the input's JSON as one may copy it from `log --json`, and its names and values
/// without JSON's escapes.
pub fn of_input(call: &Row) -> Vec<String> {
    fn add(value: Value, texts: &mut Vec<String>) {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => items.into_iter().for_each(|item| add(item, texts)),
            Value::Object(fields) => fields.into_iter().for_each(|(name, value)| {
                texts.push(name);
                add(value, texts);
            }),
            other => texts.push(other.to_string()),
        }
    }
    let mut texts = vec![call.summary.clone()];
    texts.extend(call.inputs().map(String::from));
    for input in call.inputs().filter_map(|input| serde_json::from_str(input).ok()) {
        add(input, &mut texts);
    }
    texts
}

pub fn of_paths(call: &Row) -> impl Iterator<Item = &str> {
    call.paths.iter().flatten().map(String::as_str)
}

/// The names and reasons, which only [`Scope::All`] looks at.
pub fn of_rest(call: &Row) -> impl Iterator<Item = &str> {
    let Row { user, final_tool, server, agent, subagent, host, cwd, repository, session, .. } =
        call;
    let names = [user, final_tool, server, agent, subagent, host, cwd, repository, session];
    let decided = call.decision.iter().flat_map(|decision| [&decision.rule, &decision.reason]);
    let answered = (call.question.iter())
        .flat_map(|asked| [&asked.by, &asked.unverified_login, &asked.comment, &asked.approval_id]);
    (names.into_iter().chain(decided).chain(answered).flatten())
        .chain([&call.tool, &call.outcome])
        .chain(call.trail.iter().map(|change| &change.reason))
        .map(String::as_str)
}

impl Scope {
    /// Whether this part of the call has `needle`, which is folded.
    pub fn finds(self, needle: &str, call: &Row) -> bool {
        let has = |text: &str| folded(text).contains(needle);
        match self {
            Self::Input => has(&call.summary) || of_input(call).iter().any(|text| has(text)),
            // Its paths are in its input, so a call is not missed for lack of time to find them.
            Self::Paths if call.paths.is_none() => Self::Input.finds(needle, call),
            Self::Paths => of_paths(call).any(has),
            Self::Result => call.result.as_deref().is_some_and(has),
            Self::All => {
                [Self::Input, Self::Paths, Self::Result].iter().any(|part| part.finds(needle, call))
                    || of_rest(call).any(has)
            }
        }
    }
}
