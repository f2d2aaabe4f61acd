//! Pins for the skills that a server offers.
//!
//! A skill's entry has its frontmatter and the digest of each file. A client loads no skill without
//! its entry, so pinning that pins the whole skill.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tower_tool::policy::{Decision, DecisionSource};
use tower_tool::{ErrorKind, ToolError};
use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_text::json::{self as json_text, MAX_VALUES, PastLimit, unquote};
use tower_tool_text::quoted;

use super::pins::{Change, difference};
use super::reply::make_private;
use super::session::Session;
use crate::hex::hex;

/// The method that gives the entry of one skill.
pub(super) const GET: &str = "skills/get";

const REVIEW: &str = "The user can review it and run `tower-tool pin`.";

/// By the address of each skill.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SkillPins(pub(super) BTreeMap<String, Value>);

impl SkillPins {
    pub(super) fn of(entries: &[Value]) -> Self {
        let pin = |entry: &Value| Some((entry["uri"].as_str()?.to_owned(), pinned_part(entry)?));
        Self(entries.iter().filter_map(pin).collect())
    }

    fn change_of(&self, entry: &Value) -> Option<Change> {
        match (self.0.get(address(entry)), pinned_part(entry)) {
            (_, None) => Some(Change::Dynamic),
            (None, Some(_)) => Some(Change::New),
            (Some(pinned), Some(now)) => difference(pinned, &now).map(Change::Differs),
        }
    }

    fn digest_of(&self, file: &str) -> Option<&str> {
        self.0.values().find_map(|skill| skill["resources"][file].as_str())
    }
}

fn sha256_digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex(&Sha256::digest(bytes)))
}

fn address(entry: &Value) -> &str {
    entry["uri"].as_str().unwrap_or_default()
}

/// The files become a digest for each address, so that their order does not matter.
fn pinned_part(entry: &Value) -> Option<Value> {
    let files = entry["resources"].as_array()?;
    let digest = |file: &Value| Some((address(file).to_owned(), file["digest"].as_str()?.into()));
    let digests: Map<String, Value> = files.iter().filter_map(digest).collect();
    if digests.len() < files.len() {
        return None;
    }
    let mut part = entry.as_object()?.clone();
    part.retain(|key, _| !["uri", "_meta", "icons"].contains(&key.as_str()));
    part.insert("resources".into(), digests.into());
    Some(part.into())
}

impl Session {
    /// Tells the user how the entry differs from its pin, if it does.
    fn changed_skill(&self, entry: &str) -> Option<Change> {
        let entry = json_text::to_value(entry);
        let change = self.catalog.lock().skill_pins()?.change_of(&entry)?;
        self.note(format_args!("hid the skill {}, which {change}", quoted(address(&entry))));
        Some(change)
    }

    /// Takes the skills that are not as pinned out of the response to a `skills/list`.
    pub(super) fn screen_skills(&self, mut response: Message) -> Result<Message, String> {
        if self.catalog.lock().skill_pins().is_none() {
            if self.catalog.lock().has_pins() {
                self.note(
                    "warning: the pins do not cover skills until `tower-tool pin` is run again",
                );
            }
            return Ok(response);
        } else if json_text::has_more_values(response.body(), MAX_VALUES) {
            return Err(PastLimit::Values.into());
        }
        let page = response.fields();
        let mut entries =
            Vec::from_iter(page.get("skills").and_then(json_text::items).into_iter().flatten());
        let listed = entries.len();
        entries.retain(|entry| self.changed_skill(entry).is_none());
        if entries.len() < listed {
            response.set_field("skills", Some(&format!("[{}]", entries.join(","))));
        }
        make_private(&mut response);
        Ok(response)
    }

    /// Refuses the response to a `skills/get` if its skill is not as pinned.
    pub(super) fn check_skill(&self, response: &Message) -> Result<(), ToolError> {
        let result = response.fields();
        let Some(entry) = result.get("skill") else { return Ok(()) };
        if json_text::has_more_values(entry, MAX_VALUES) {
            return Err(ToolError::failed(String::from(PastLimit::Values)));
        }
        let Some(change) = self.changed_skill(entry) else { return Ok(()) };
        let refusal = format!("Permission denied: the skill {}. {REVIEW}", change.summary());
        Err(ToolError::new(ErrorKind::Denied, refusal))
    }

    /// Denies a pinned skill's file whose content is not what was pinned. A client that knows no
    /// skills would read it as any resource, and check no digest.
    pub(super) fn changed_file(&self, uri: &str, resource: &str) -> Option<Decision> {
        let catalog = self.catalog.lock();
        let pinned = catalog.skill_pins()?.digest_of(uri)?;
        let differs = |(key, json): (&str, &str)| match &*unquote(key) {
            _ if !json.starts_with('"') => false,
            "text" => sha256_digest(unquote(json).as_bytes()) != pinned,
            "blob" => !BASE64_STANDARD
                .decode(&*unquote(json))
                .is_ok_and(|bytes| sha256_digest(&bytes) == pinned),
            _ => false,
        };
        json_text::fields(resource)?.any(differs).then(|| {
            let reason = format!("the skill's file has changed since it was pinned. {REVIEW}");
            Decision::deny(reason).with_rule("pin").with_source(DecisionSource::Pin)
        })
    }
}
