//! Redacting the messages that are no result of a tool.

use std::borrow::Cow;

use serde_json::Value;

use super::session::Session;
use crate::mcp::jsonrpc::Message;
use crate::redact::MARKER;

/// The keys under which the protocol has text for a model or a person. Ids, cursors, tokens and
/// base64 stand under others, and would break if a chance match changed them.
const PROSE: [&str; 5] = ["text", "message", "statusMessage", "description", "systemPrompt"];

/// A shorter header value, such as a version, would also be found in ids and names.
const SHORTEST_CREDENTIAL: usize = 8;

impl Session {
    /// The message with the text under `key` redacted, and without the resources that rules deny.
    pub(super) fn redacted<'a>(
        &self,
        message: &Message<'a>,
        key: &str,
    ) -> Result<Cow<'a, str>, String> {
        let redact = |body: &mut Value| {
            self.withhold_resources(body);
            self.redact_prose(body);
            // That of an error or of a log message, which can be any value.
            if let Some(data) = body.get_mut("data")
                && let Cow::Owned(redacted) = self.redactor.redact_value(data)
            {
                *data = redacted;
            }
        };
        message.edit(key, redact).map_err(|error| error.to_string())
    }

    fn redact_prose(&self, value: &mut Value) {
        each_string(value, "", &|key, text| {
            if PROSE.contains(&key)
                && let Cow::Owned(redacted) = self.redactor.redact(text)
            {
                *text = redacted;
            }
        });
    }

    /// The message without the values of our headers, in whatever field the server repeats them.
    pub(super) fn without_credentials<'a>(
        &self,
        message: &Message<'a>,
    ) -> Result<Cow<'a, str>, String> {
        let credentials = || self.secrets.iter().filter(|it| it.len() >= SHORTEST_CREDENTIAL);
        // JSON has several spellings for some characters, but encoders leave these as they are.
        let may_hold = |secret: &String| {
            let mut runs = secret.split(|c: char| !c.is_ascii_alphanumeric());
            runs.all(|run| message.text.contains(run))
        };
        let body = ["result", "error", "params"]
            .into_iter()
            .find(|key| message.fields.get(key).is_some_and(|json| json != "null"));
        let Some(key) = body.filter(|_| credentials().any(may_hold)) else {
            return Ok(message.text.into());
        };
        let remove = |_: &str, text: &mut String| {
            credentials().for_each(|secret| *text = text.replace(secret, MARKER));
        };
        message.edit(key, |body| each_string(body, "", &remove)).map_err(|error| error.to_string())
    }
}

fn each_string(value: &mut Value, key: &str, visit: &impl Fn(&str, &mut String)) {
    match value {
        Value::String(text) => visit(key, text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, key, visit)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, it)| each_string(it, key, visit))
        }
        _ => {}
    }
}
