//! Telling the secrets of a dotenv file from its settings.
//!
//! The patterns for any text must let `password = hunter2` pass, since it may be a sample. In a
//! dotenv file it is real, so there the name alone decides.

use std::collections::HashSet;
use std::iter;

use super::is_among;
use super::name::{self, Kind};
use super::random::looks_random;
use super::value::is_public;
use crate::Secret;

/// A shorter value turns up by chance in other text.
const SHORTEST_DISTINCT: usize = 6;
/// From this length on, a random value is a secret whatever its name.
const SHORTEST_RANDOM: usize = 20;

const SWITCHES: &str = "true false yes no on off null none nil 0 1";
/// Passwords that are also everyday words of a project. Removing them everywhere would damage its
/// files, and would show what the password is.
const EVERYDAY_WORDS: &str = "password passwd secret postgres postgresql mariadb mongodb rabbitmq \
    elastic keycloak grafana ollama django laravel symfony wordpress drupal strapi airflow docker \
    database testing develop development production staging localhost default example sample \
    changeme placeholder undefined public private server client service session bearer required \
    optional enabled disabled";
/// What stands between the pairs of a connection string or a query.
const SEPARATORS: [char; 4] = [';', '?', '&', ' '];
const KEY_FILE_ENDINGS: [&str; 6] = [".json", ".pem", ".key", ".crt", ".p12", ".pfx"];

/// `NAME=value` in a dotenv file.
struct Assignment<'a> {
    name: &'a str,
    /// What stands from the name to the value, such as `NAME = "`.
    label: &'a str,
    /// As it is written, between its quotes.
    value: &'a str,
}

/// The secrets in the text of a dotenv file.
pub fn secrets(text: &str) -> Vec<Secret> {
    let all: Vec<_> = assignments(text).collect();
    let settings = all.iter().filter(|one| one.kind().is_none());
    let settings: HashSet<_> = settings.flat_map(Assignment::public_words).collect();
    let mut found = Vec::new();
    for assignment in &all {
        for secret in
            iter::once(assignment).chain(&assignment.parts()).filter(|one| one.is_secret())
        {
            secret.add_spellings(&settings, &mut found);
        }
    }
    found
}

/// A line that is commented out counts too, since it often holds the key of another stage.
fn assignments(mut text: &str) -> impl Iterator<Item = Assignment<'_>> {
    iter::from_fn(move || {
        while !text.is_empty() {
            let line = text.trim_start_matches(['\u{feff}', '\u{fffd}', '#', ' ', '\t']);
            let is_comment = text[..text.len() - line.len()].contains('#');
            let line = line.strip_prefix("export ").unwrap_or(line).trim_start_matches(' ');
            // A comment such as `# Token: GitHub` is prose.
            let assignment =
                Assignment::read(line).filter(|one| !is_comment || one.label.contains('='));
            let read = assignment.as_ref().map_or(0, |one| one.label.len() + one.value.len());
            text = line[read..].split_once(['\n', '\r']).map_or("", |(_, rest)| rest);
            if assignment.is_some() {
                return assignment;
            }
        }
        None
    })
}

impl<'a> Assignment<'a> {
    /// Reads the one at the start of `text`. A value in quotes may go on over several lines.
    fn read(text: &'a str) -> Option<Self> {
        let name_len = text.find(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))?;
        let (name, rest) = text.split_at(name_len);
        let rest = rest.trim_start_matches([' ', '\t']);
        let rest = rest.strip_prefix('=').or_else(|| rest.strip_prefix(": "))?;
        let rest = rest.trim_start_matches([' ', '\t']);
        let (rest, value) =
            quoted(rest).map_or_else(|| (rest, bare(rest)), |inner| (&rest[1..], inner));
        Some(Self { name, label: &text[..text.len() - rest.len()], value })
    }

    /// What the value is, if the name ends in a word for a secret.
    fn kind(&self) -> Option<Kind> {
        name::kind_in_dotenv(self.name)
    }

    /// The pieces of an address or a connection string, and the default in `${OTHER:-default}`.
    fn parts(&self) -> Vec<Self> {
        let mut parts = Vec::new();
        if let Some((_, address)) = self.value.split_once("://") {
            if let Some((user, password)) =
                address.rsplit_once('@').and_then(|(login, _)| login.split_once(':'))
            {
                let label = &self.value[..self.value.len() - address.len() + user.len() + 1];
                parts.push(Self { name: "password", label, value: password });
            }
            let segments =
                address.split(['/', '?', '&', '=', '@']).filter(|part| !part.contains('.'));
            parts.extend(segments.map(|value| Self { name: "", label: "", value }));
        }
        if let Some((_, default)) =
            self.value.strip_prefix("${").and_then(|inner| inner.split_once(":-"))
        {
            let label = &self.value[..self.value.len() - default.len()];
            parts.push(Self { name: self.name, label, value: default.trim_end_matches('}') });
        }
        if self.value.contains(SEPARATORS) {
            parts.extend(self.value.split(SEPARATORS).filter_map(|pair| {
                let (name, value) = pair.split_once('=')?;
                Some(Self { name, label: &pair[..=name.len()], value })
            }));
        }
        parts
    }

    /// The value, or the user and the database if it is an address.
    fn public_words(&self) -> Vec<&'a str> {
        let Some((_, address)) = self.value.split_once("://") else { return vec![self.value] };
        let (login, place) = address.rsplit_once('@').unwrap_or(("", address));
        login.split(':').take(1).chain(place.split(['/', ':', '?']).take(3)).collect()
    }

    fn is_secret(&self) -> bool {
        let value = self.value.trim();
        let is_file = KEY_FILE_ENDINGS.iter().any(|ending| value.ends_with(ending));
        if value.is_empty()
            || is_file
            || is_among(value, SWITCHES)
            || is_reference(value)
            || name::is_setting(self.name)
        {
            return false;
        }
        match self.kind() {
            Some(Kind::Password) => !(value.starts_with(['/', '.', '~']) && is_public(value)),
            _ if is_public(value) => false,
            Some(_) => true,
            // `DB_PASSWORD_REPLICA`
            None if name::mentions_password(self.name) => value.contains(char::is_alphabetic),
            None => {
                value.len() >= SHORTEST_RANDOM && !value.contains([' ', ';']) && looks_random(value)
            }
        }
    }

    /// `settings` are the values of the file that are no secrets.
    fn add_spellings(&self, settings: &HashSet<&str>, found: &mut Vec<Secret>) {
        let value = self.value;
        if value.contains('\n') {
            // A search prints each line by itself.
            let lines = value.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
            found
                .extend(lines.filter(|line| line.len() >= SHORTEST_DISTINCT).map(Secret::anywhere));
            return;
        }
        let is_distinct = value.len() >= SHORTEST_DISTINCT
            && !is_among(value, EVERYDAY_WORDS)
            && !name::is_identifier_for_secret(value)
            && !"01234567890".contains(value)
            && !settings.contains(value);
        if is_distinct {
            let unescaped = value.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\");
            found.extend([value, &unescaped].map(Secret::anywhere));
        } else {
            // As the file has it, and as `env` prints it.
            let labels = [self.label, &format!("{}=", self.name)];
            found.extend(labels.map(|label| Secret::after(label, value)));
        }
    }
}

/// What stands between the quotes at the start of `text`.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\'' | '`'))?;
    let inner = &text[1..];
    let is_escaped =
        |at: usize| quote == '"' && (at - inner[..at].trim_end_matches('\\').len()) % 2 == 1;
    let (end, _) = inner.match_indices(quote).find(|(at, _)| !is_escaped(*at))?;
    // A quote that was never closed must not swallow the lines up to the next one.
    bare(&inner[end + 1..]).is_empty().then(|| &inner[..end])
}

/// The rest of the line, without a comment.
fn bare(text: &str) -> &str {
    let line = text.split(['\n', '\r']).next().unwrap_or(text);
    [" #", "\t#"].iter().fold(line, |line, mark| line.split(mark).next().unwrap_or(line)).trim_end()
}

/// `${OTHER}` or `$OTHER`, whose value stands elsewhere.
fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    (value.starts_with("${") && value.ends_with('}'))
        || value.strip_prefix('$').is_some_and(is_name)
}
