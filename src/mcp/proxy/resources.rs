//! Reading a resource, as a call that rules can judge.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::session::Session;
use super::upstream;
use crate::policy::Effect;
use crate::policy::rules::{Aliases, OnlyRules};
use crate::{Tool, ToolCall};

/// The method, and the name of the tool in rules and in the journal.
pub const READ: &str = "resources/read";

/// A rule that keeps a file from these tools also keeps it from leaving as a resource.
const READING_TOOLS: [&str; 4] = ["read", "Read", "read_file", "read_text_file"];

pub(super) fn tool() -> Tool {
    let schema = json!({ "properties": { "uri": {}, "path": {} } });
    Tool::new(READ, upstream::service()).input_schema(schema).read_only()
}

/// A file is given to the rules as its path. Any other address may name a file too, as
/// `repo://acme/app/.env` does, so its path is given beside it.
pub(super) fn call(uri: &str) -> ToolCall {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let paths = match Url::parse(uri) {
        Ok(url) if url.scheme() != "file" => {
            let path = decoded(&[url.host_str().unwrap_or_default(), url.path()].concat());
            return as_judged(ToolCall::new(READ, json!({ "uri": uri, "path": path })));
        }
        Ok(url) => {
            // Some servers parse the address, and others only cut off its scheme.
            let rest = uri.split_once(':').map_or(uri, |(_, rest)| rest);
            let cut = rest.strip_prefix("//").map_or(rest, |it| it.trim_start_matches("localhost"));
            let (parsed, cut) = (decoded(url.path()), decoded(cut));
            if parsed == cut { json!(parsed) } else { json!([parsed, cut]) }
        }
        Err(_) => json!(uri),
    };
    as_judged(ToolCall::new(READ, json!({ "path": paths })))
}

/// Tells the rules how to take the read of a resource. Their default is written for tools and
/// files, so any other resource is read unless a rule objects.
pub fn as_judged(read: ToolCall) -> ToolCall {
    match read.input().get("uri") {
        None => read.with_extension(Aliases::new().with_tools(READING_TOOLS)),
        Some(_) => read.with_extension(OnlyRules),
    }
}

impl Session {
    /// Empties the resources anywhere in `value` that a rule denies, such as the files of a folder
    /// or one that is embedded in a prompt.
    pub(super) fn withhold_resources(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|it| self.withhold_resources(it)),
            Value::Object(fields) => {
                for (key, value) in fields {
                    match (key.as_str(), value) {
                        ("structuredContent" | "_meta", _) => {}
                        ("contents", Value::Array(all)) => {
                            all.iter_mut().for_each(|resource| self.withhold(resource));
                        }
                        ("resource", resource) => self.withhold(resource),
                        (_, value) => self.withhold_resources(value),
                    }
                }
            }
            _ => {}
        }
    }

    fn withhold(&self, resource: &mut Value) {
        let Some(uri) = resource["uri"].as_str() else { return };
        let decision =
            self.settings.policy.decide(&self.describe(call(uri).with_extension(OnlyRules)));
        if decision.effect() == Effect::Deny {
            self.note(format_args!("withheld a resource: {}", decision.reason()));
            let text = format!("This resource was withheld: {}", decision.reason());
            *resource = json!({ "uri": uri, "mimeType": "text/plain", "text": text });
        }
    }
}
