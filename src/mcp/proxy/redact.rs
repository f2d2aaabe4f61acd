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
    /// Redacts the message's text, and withholds the resources that rules deny.
    pub(super) fn redact(&self, message: &mut Message) -> Result<(), String> {
        message.edit(|body| {
            self.withhold_resources(body);
            each_string(body, "", &|key, text| {
                if PROSE.contains(&key)
                    && let Cow::Owned(redacted) = self.redactor.redact(text)
                {
                    *text = redacted;
                }
            });
            // That of an error or of a log message, which can be any value.
            if let Some(data) = body.get_mut("data")
                && let Cow::Owned(redacted) = self.redactor.redact_value(data)
            {
                *data = redacted;
            }
        })
    }

    /// Removes the values of our headers, in whatever field the server repeats them.
    pub(super) fn remove_credentials(&self, message: &mut Message) -> Result<(), String> {
        let credentials = || self.secrets.iter().filter(|it| it.len() >= SHORTEST_CREDENTIAL);
        // JSON has several spellings for some characters, but encoders leave these as they are.
        let may_hold = |secret: &String| {
            let mut runs = secret.split(|c: char| !c.is_ascii_alphanumeric());
            runs.all(|run| message.body().contains(run))
        };
        if !credentials().any(may_hold) {
            return Ok(());
        }
        let remove = |_: &str, text: &mut String| {
            credentials().for_each(|secret| *text = text.replace(secret, MARKER));
        };
        message.edit(|body| each_string(body, "", &remove))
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
