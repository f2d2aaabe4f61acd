//! Reading a resource, as a call that rules can judge.

use std::cell::LazyCell;

use percent_encoding::percent_decode_str;
use serde_json::json;
use tower_tool::event::Events;
use tower_tool::policy::rules::AllowByDefault;
use tower_tool::policy::{Decision, Effect};
use tower_tool::{Tool, ToolCall};
use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_text::json::{self as json_text, Reader, Splice, Token, unquote};
use url::Url;

use super::reply::make_private;
use super::session::Session;
use super::upstream;

/// The method, and the name of the tool in rules and in the journal.
pub const READ: &str = "resources/read";

pub(super) fn tool() -> Tool {
    let schema = json!({ "properties": { "uri": {}, "path": {} } });
    Tool::new(READ, upstream::service()).input_schema(schema).read_only()
}

/// A file is given to the rules as its path. Any other address may name a file too, as
/// `repo://acme/app/.env` does, so its path is given beside it.
pub fn call(uri: &str) -> ToolCall {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let paths = match Url::parse(uri) {
        Ok(url) if url.scheme() != "file" => {
            let path = decoded(&[url.host_str().unwrap_or_default(), url.path()].concat());
            return ToolCall::new(READ, json!({ "uri": uri, "path": path }));
        }
        Ok(url) => {
            // Some servers parse the address, and others only cut off its scheme.
            let rest = uri.split_once(':').map_or(uri, |(_, rest)| rest);
            let cut =
                rest.strip_prefix("//").map_or(rest, |rest| rest.trim_start_matches("localhost"));
            let (parsed, cut) = (decoded(url.path()), decoded(cut));
            if parsed == cut { json!(parsed) } else { json!([parsed, cut]) }
        }
        Err(_) => json!(uri),
    };
    ToolCall::new(READ, json!({ "path": paths }))
}

/// The event for a resource that a server sends inside another message.
const JUDGED: &str = "resource.judged";

impl Session {
    /// Empties the resources anywhere in the message that a rule denies, such as the files of a
    /// folder or one that is embedded in a prompt. A denied skill is left out of its list. Each
    /// decision is published to `events`.
    ///
    /// Nobody can be asked by now. So a rule that asks withholds too, unless it is the one that
    /// `answered` gives.
    pub(super) fn withhold_resources(
        &self,
        message: &mut Message,
        events: Option<&Events>,
        answered: impl Fn() -> Option<String>,
    ) {
        let (mut reader, mut copy) = (Reader::new(message.body()), Splice::new(message.body()));
        let answered = LazyCell::new(answered);
        let is_answered = |ask: &Decision| answered.is_some() && answered.as_deref() == ask.rule();
        let stand_in = |resource: &str| {
            let (uri, decision) = self.denial(resource, events, is_answered)?;
            let mut text = format!("This resource was withheld: {}", decision.reason());
            if decision.effect() == Effect::Ask {
                text += "\nRead it by its address, so that a person can be asked.";
            }
            Some(json!({ "uri": uri, "mimeType": "text/plain", "text": text }).to_string())
        };
        while let Some(token) = reader.next() {
            let Token::Key(key) = token else { continue };
            match &*unquote(key) {
                "structuredContent" | "_meta" => _ = reader.value(),
                "contents" if reader.rest().starts_with('[') => {
                    for resource in reader.value().and_then(json_text::items).into_iter().flatten()
                    {
                        stand_in(resource).inspect(|note| copy.replace(resource, note));
                    }
                }
                "resource" => {
                    let resource = reader.value().unwrap_or_default();
                    stand_in(resource).inspect(|note| copy.replace(resource, note));
                }
                "skills" if reader.rest().starts_with('[') => {
                    let list = reader.value().unwrap_or_default();
                    let skills = || json_text::items(list).into_iter().flatten();
                    // A person is asked when the skill is read.
                    let kept = Vec::from_iter(
                        skills().filter(|skill| self.denial(skill, events, |_| true).is_none()),
                    );
                    if kept.len() < skills().count() {
                        copy.replace(list, &format!("[{}]", kept.join(",")));
                    }
                }
                _ => {}
            }
        }
        if let Some(body) = copy.finish() {
            message.set_body(&body);
            make_private(message);
        }
    }

    /// The rule that has asked about `call`. Since the call has run, the answer was yes.
    pub(super) fn answered_rule(&self, call: &ToolCall) -> Option<String> {
        let decision = self.settings.policy.decide(call);
        decision.rule().filter(|_| decision.effect() == Effect::Ask).map(Into::into)
    }

    /// The address of a resource and the decision, if it is withheld.
    fn denial(
        &self,
        resource: &str,
        events: Option<&Events>,
        passes_ask: impl Fn(&Decision) -> bool,
    ) -> Option<(String, Decision)> {
        let uri = unquote(json_text::field(resource, "uri").filter(|json| json.starts_with('"'))?);
        let read = self.describe(call(&uri).with_extension(AllowByDefault));
        let decision =
            self.changed_file(&uri, resource).unwrap_or_else(|| self.settings.policy.decide(&read));
        let is_withheld = decision.effect() == Effect::Deny
            || (decision.effect() == Effect::Ask && !passes_ask(&decision));
        if let Some(events) = events {
            let judged = json!({
                "uri": uri,
                "withheld": is_withheld,
                "effect": decision.effect(),
                "rule": decision.rule(),
                "reason": decision.reason(),
            });
            events.publish_json(JUDGED, judged);
            if is_withheld {
                self.note(format_args!("withheld a resource: {}", decision.reason()));
            }
        }
        is_withheld.then(|| (uri.into(), decision))
    }
}
