//! The narrowest allow rule that covers some approved calls, as text for the configuration file.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::ToolCall;
use crate::policy::rules::{AlteredValues, Rule, Rules};
use crate::policy::{Effect, Policy};
use crate::util::text::Printable;

/// The arguments that say what a call is about, where it has one of them.
const MAIN_FIELDS: [&str; 5] = ["command", "cmd", "file_path", "path", "url"];
const MAX_SUBJECT_BYTES: usize = 1024;
/// Longer text, and text with spaces, is taken for content that differs from call to call.
const MAX_SETTING_BYTES: usize = 128;
const MAX_SETTINGS: usize = 8;

/// What makes two questions the same.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    pub(super) tool: String,
    pub(super) server: Option<String>,
    /// The main argument. Without one, the text is the whole input.
    field: Option<&'static str>,
    pub(super) text: String,
}

impl Subject {
    /// `None` if the record does not show what the question was about.
    pub(super) fn of(
        tool: &str,
        server: Option<&str>,
        input: &Value,
        altered: &AlteredValues<'_>,
    ) -> Option<Self> {
        let field = MAIN_FIELDS.into_iter().find(|field| input[field].is_string());
        let main = field.map_or(input, |field| &input[field]);
        let is_whole = input.is_object()
            && altered.at(input).is_none()
            && !altered.any_in(main)
            && !altered.lacks_fields(input);
        let mut main = main.clone();
        main.sort_all_objects();
        let text = main.as_str().map_or_else(|| main.to_string(), Into::into);
        (is_whole && text.len() <= MAX_SUBJECT_BYTES).then(|| Self {
            tool: tool.into(),
            server: server.map(Into::into),
            field,
            text,
        })
    }

    pub(super) fn is_path(&self) -> bool {
        matches!(self.field, Some("path" | "file_path"))
    }

    /// A pattern that matches this command or path and no other, if there is one.
    fn pattern(&self) -> Option<String> {
        let text = &self.text;
        let is_plain = text.chars().all(|c| c.is_alphanumeric() || " -_./:=@+".contains(c));
        match self.field.filter(|_| is_plain)? {
            "url" => None,
            // The path of a folder would allow all that is in it.
            _ if self.is_path() && (text.contains("..") || text.ends_with(['.', '/'])) => None,
            // A bare name would match in every folder.
            _ if self.is_path() && !text.starts_with(['/']) && !text.starts_with("./") => {
                Some(format!("./{text}"))
            }
            _ => Some(text.clone()),
        }
    }
}

/// The other arguments that were equal in all the approved calls.
#[derive(Clone)]
pub(super) struct CommonArguments(BTreeMap<String, Value>);

impl CommonArguments {
    pub(super) fn new(subject: &Subject, input: &Value, altered: &AlteredValues<'_>) -> Self {
        let is_setting = |(name, value): &(&String, &Value)| {
            let text = value.to_string();
            subject.field.is_some_and(|field| field != *name)
                && text.len() + name.len() <= MAX_SETTING_BYTES
                && !text.contains([' ', '\\'])
                && !altered.any_in(value)
        };
        let settings =
            input.as_object().into_iter().flatten().filter(is_setting).take(MAX_SETTINGS);
        Self(settings.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub(super) fn add(&mut self, input: &Value, altered: &AlteredValues<'_>) {
        self.0.retain(|name, value| {
            input.get(name).is_some_and(|again| again == value && !altered.any_in(again))
        });
    }

    /// A rule is only offered once it has been seen to load, and to allow the call.
    pub(super) fn allow_rule(&self, subject: &Subject) -> Option<String> {
        let names = subject.server.iter().chain([&subject.tool]);
        if names.into_iter().any(|name| name.contains(['*', '?'])) {
            return None;
        }
        let by_pattern =
            subject.pattern().and_then(|pattern| self.checked(subject, Some(&pattern)));
        by_pattern.or_else(|| self.checked(subject, None))
    }

    fn checked(&self, subject: &Subject, pattern: Option<&str>) -> Option<String> {
        let mut rule = Rule::allow().tools(&subject.tool);
        let mut lines = vec![("tool", subject.tool.clone())];
        if let Some(server) = &subject.server {
            rule = rule.servers(server);
            lines.push(("server", server.clone()));
        }
        let mut conditions: Vec<_> =
            self.0.iter().map(|(name, value)| equals(name, value)).collect();
        match (pattern, subject.field) {
            (Some(pattern), _) if subject.is_path() => {
                rule = rule.paths(pattern);
                lines.push(("path", pattern.into()));
            }
            (Some(pattern), _) => {
                rule = rule.commands(pattern);
                lines.push(("command", pattern.into()));
            }
            (None, Some(field)) => {
                conditions.insert(0, equals(field, &subject.text.as_str().into()))
            }
            (None, None) => conditions.push(format!("input == {}", subject.text)),
        }
        if !conditions.is_empty() {
            #[cfg(feature = "cel")]
            {
                rule = rule.when(conditions.join(" && "));
            }
            cfg!(feature = "cel").then(|| lines.push(("when", conditions.join(" && "))))?;
        }
        let input = match subject.field {
            Some(field) => {
                let main = (field.to_owned(), subject.text.as_str().into());
                self.0.clone().into_iter().chain([main]).collect()
            }
            None => serde_json::from_str(&subject.text).ok()?,
        };
        let mut call = ToolCall::new(&subject.tool, input);
        if let Some(server) = &subject.server {
            call = call.with_server(server);
        }
        let rules = Rules::builder(Effect::Ask).rule(rule).build().ok()?;
        let lines = lines.iter().map(|(key, text)| format!("\n{key} = {}", toml_string(text)));
        (rules.decide(&call).effect() == Effect::Allow)
            .then(|| lines.fold("[[permission.allow]]".to_owned(), |all, line| all + &line))
    }
}

/// JSON's literals are also CEL's.
fn equals(name: &str, value: &Value) -> String {
    if name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
        format!("input.{name} == {value}")
    } else {
        format!("input[{}] == {value}", Value::from(name))
    }
}

/// It is shown on a terminal, so whatever does not print is escaped.
fn toml_string(text: &str) -> String {
    let is_plain = Printable(text).to_string() == text;
    if is_plain && text.contains('"') && !text.contains('\'') {
        return format!("'{text}'");
    }
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!(
        "\"{}\"",
        Printable(&escaped).spell_with(|hidden| format!("\\U{:08X}", u32::from(hidden)))
    )
}
