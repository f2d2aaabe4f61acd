//! The server's tools, as its lists describe them.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tower_tool::mcp::OutputSchema;
use tower_tool::policy::{Decision, DecisionSource};
use tower_tool::{Registration, Runtime, Tool, ToolCall, ToolSpec};
use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_mcp_transport::list::{Expiry, List};
use tower_tool_text::json::{self as json_text, MAX_VALUES, PastLimit};
use tower_tool_text::quoted;

use super::pins::Change;
use super::reply::make_private;
use super::session::Session;
use super::skills::SkillPins;
use super::{Pins, resources, upstream};

/// How long a stale list still serves where no pin rests on it. Many servers let a list live for no
/// time at all, and each call would then cost two requests.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Catalog {
    tools: HashMap<String, Entry>,
    reading: Option<Reading>,
    /// That of the whole list, if we have had one since the last change.
    expiry: Option<Expiry>,
    /// How often we have heard that the list may have changed.
    changes: u64,
    /// Our latest request for the list failed.
    pub(super) has_failed: bool,
    has_warned: bool,
    pins: Option<Pins>,
}

/// A list that is being read from its first page.
#[derive(Default)]
struct Reading {
    names: HashSet<String>,
    expiry: Expiry,
}

struct Entry {
    definition: Value,
    registration: Option<Registration>,
    output_schema: Option<Arc<OutputSchema>>,
    /// How it differs from its pin.
    change: Option<Change>,
}

impl Catalog {
    /// An empty catalog, with a guard on `runtime` that refuses the tools that are not as pinned.
    pub(super) fn guarding(runtime: &Runtime, pins: Option<Pins>) -> Arc<Mutex<Self>> {
        let catalog = Arc::new(Mutex::new(Self { pins, ..Self::default() }));
        let guarded = catalog.clone();
        runtime.add_guard(move |call: &ToolCall| match guarded.lock().early_refusal(call.name()) {
            Some(reason) => {
                Decision::deny(reason).with_rule("pin").with_source(DecisionSource::Pin)
            }
            None => Decision::allow(),
        });
        catalog
    }

    pub(super) fn has_pins(&self) -> bool {
        self.pins.is_some()
    }

    /// Whether a call of this name needs a pin.
    pub(super) fn is_pinned(&self, name: &str) -> bool {
        self.has_pins() && name != resources::READ
    }

    pub(super) fn skill_pins(&self) -> Option<&SkillPins> {
        self.pins.as_ref()?.skills.as_ref()
    }

    /// Without a list the call is left to fail before it is sent, since a server that is down or
    /// wants a login is no denial of ours.
    fn early_refusal(&self, name: &str) -> Option<String> {
        self.refusal(name).filter(|_| !self.has_failed || self.tools.contains_key(name))
    }

    pub(super) fn refusal(&self, name: &str) -> Option<String> {
        let change = match self.tools.get(name) {
            _ if !self.is_pinned(name) => return None,
            Some(entry) => entry.change.as_ref()?.summary(),
            None => "is not in the server's list",
        };
        Some(format!(
            "the tool {} {change}. The user can review it and run `tower-tool pin`.",
            quoted(name)
        ))
    }

    pub(super) fn set_pins(&mut self, pins: Option<Pins>) {
        for entry in self.tools.values_mut() {
            entry.change = pins.as_ref().and_then(|pins| pins.change_of(&entry.definition));
        }
        self.pins = pins;
    }

    pub(super) fn is_current(&self) -> bool {
        let grace = if self.has_pins() { Duration::ZERO } else { GRACE };
        self.expiry.is_some_and(|expiry| !expiry.has_passed(grace))
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes
    }

    /// Without pins, the tools count as known until the server tells of a change.
    pub(super) fn do_without_list(&mut self) {
        self.expiry = self.pins.is_none().then(Expiry::default);
    }

    pub(super) fn outdate(&mut self) {
        (self.expiry, self.reading) = (None, None);
        self.changes += 1;
    }

    pub(super) fn output_schema(&self, tool: &str) -> Option<Arc<OutputSchema>> {
        self.tools.get(tool)?.output_schema.clone()
    }
}

/// The names of the arguments at any depth of `schema`.
fn collect_arguments(schema: &Value, names: &mut Map<String, Value>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| collect_arguments(item, names)),
        Value::Object(keywords) => {
            let declared = schema["properties"].as_object().into_iter().flat_map(Map::keys);
            names.extend(declared.map(|name| (name.clone(), json!({}))));
            keywords.values().for_each(|inner| collect_arguments(inner, names));
        }
        _ => {}
    }
}

impl Session {
    /// Rules need the names of the arguments. Their values are left for the server to check, so
    /// that the proxy refuses no input that the server would take.
    fn register(&self, name: &str, schema: &Value) -> Option<Registration> {
        let mut arguments = Map::new();
        collect_arguments(schema, &mut arguments);
        let mut tool = Tool::new(name, upstream::service());
        if let Some(server) = &self.settings.name {
            tool = tool.server(server);
        }
        self.calls.runtime().add_tool(tool.input_schema(json!({ "properties": arguments }))).ok()
    }

    /// Makes a name that the server has not listed a tool with no arguments, so that none can earn
    /// its call a pass. A call keeps the tools with which it began, so this can be undone at once.
    pub(super) fn register_unlisted(&self, name: &str) -> Option<Registration> {
        let is_known = name == resources::READ || self.catalog.lock().tools.contains_key(name);
        if is_known { None } else { self.register(name, &Value::Null) }
    }

    /// Takes in a page that was asked for when the catalog had seen so many `changes`. Says whether
    /// the list is still needed, since a pin cannot rest on a page that a change has overtaken.
    fn learn(&self, tools: &[Value], is_last: bool, changes: u64) -> bool {
        let catalog = &mut *self.catalog.lock();
        tools.iter().for_each(|tool| self.learn_tool(catalog, tool));
        if let Some(Reading { names, expiry }) = catalog.reading.take_if(|_| is_last) {
            let gone = catalog.tools.extract_if(|name, _| !names.contains(name));
            gone.filter_map(|(_, entry)| entry.registration).for_each(|added| added.dispose());
            (catalog.expiry, catalog.has_failed) = (Some(expiry), false);
            if !catalog.tools.is_empty() && !mem::replace(&mut catalog.has_warned, true) {
                self.warn_of_rules();
            }
        }
        let is_overtaken = catalog.has_pins() && catalog.changes != changes;
        if is_overtaken {
            (catalog.expiry, catalog.reading) = (None, None);
        }
        is_overtaken
    }

    fn warn_of_rules(&self) {
        let warnings = &self.settings.warnings;
        let mut tools = self.calls.runtime().tools();
        // A rule is fine if it fits either the server's tools or a read of its resources.
        let with_resources = warnings(&tools);
        tools.retain(|tool| tool.name() != resources::READ);
        for warning in warnings(&tools).iter().filter(|warning| with_resources.contains(warning)) {
            self.note(format_args!("warning: {warning}"));
        }
    }

    fn learn_tool(&self, catalog: &mut Catalog, definition: &Value) {
        let Some(name) = definition["name"].as_str() else { return };
        if let Some(reading) = &mut catalog.reading {
            reading.names.insert(name.into());
        }
        if catalog.tools.get(name).is_some_and(|entry| entry.definition == *definition) {
            return;
        }
        catalog
            .tools
            .remove(name)
            .and_then(|entry| entry.registration)
            .inspect(|added| added.dispose());
        let change = catalog.pins.as_ref().and_then(|pins| pins.change_of(definition));
        if let Some(change) = &change {
            self.note(format_args!("hid the tool {}, which {change}", quoted(name)));
        }
        let output_schema = definition.get("outputSchema").filter(|schema| schema.is_object());
        let entry = Entry {
            registration: self.register(name, &definition["inputSchema"]),
            output_schema: output_schema.map(|schema| Arc::new(OutputSchema::new(schema.clone()))),
            change,
            definition: definition.clone(),
        };
        catalog.tools.insert(name.into(), entry);
    }

    /// Learns from the response to a `tools/list`, and takes the hidden tools out of it.
    pub(super) fn screen_list(
        &self,
        mut response: Message,
        is_first: bool,
        changes: u64,
    ) -> Result<Message, String> {
        if json_text::has_more_values(response.body(), MAX_VALUES) {
            return Err(PastLimit::Values.into());
        }
        let page = response.fields();
        let Some(texts) = page.get("tools").and_then(json_text::items).map(Vec::from_iter) else {
            return Ok(response);
        };
        let tools: Vec<_> = texts.iter().copied().map(json_text::to_value).collect();
        if is_first {
            self.catalog.lock().reading = Some(Reading::default());
        }
        if let Some(reading) = &mut self.catalog.lock().reading {
            reading.expiry.shorten_to(&page);
        }
        let has_ttl = page.get("ttlMs").is_some();
        self.learn(&tools, page.string("nextCursor").is_none(), changes);

        let offered = self.settings.hide_denied.then(|| self.calls.offered_tools());
        let offered: Option<HashSet<_>> =
            offered.as_ref().map(|all| all.iter().map(ToolSpec::name).collect());
        let is_shown = |tool: &Value| {
            self.catalog.lock().pins.as_ref().is_none_or(|pins| pins.change_of(tool).is_none())
                && offered
                    .as_ref()
                    .is_none_or(|names| names.contains(tool["name"].as_str().unwrap_or("")))
        };
        let shown: Vec<_> = texts
            .iter()
            .zip(&tools)
            .filter(|(_, tool)| is_shown(tool))
            .map(|(text, _)| *text)
            .collect();
        if shown.len() < texts.len() {
            response.set_field("tools", Some(&format!("[{}]", shown.join(","))));
        }
        // All pages must have the same scope, so it does not matter whether this one lost a tool.
        if self.settings.hide_denied || self.catalog.lock().has_pins() {
            make_private(&mut response);
            if has_ttl && self.settings.is_watching {
                response.set_field("ttlMs", Some("0"));
            }
        }
        Ok(response)
    }

    /// As `learn`, for a whole list that we asked for.
    pub(super) fn learn_list(&self, list: List, changes: u64) -> bool {
        let is_current = self.catalog.lock().changes == changes;
        self.catalog.lock().reading =
            is_current.then(|| Reading { expiry: list.expiry, ..Reading::default() });
        self.learn(&list.items, true, changes)
    }
}
