//! The server's tools, as its lists describe them.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::session::Session;
use super::{Pins, resources, upstream};
use crate::mcp::jsonrpc::raw::{self, Object};
use crate::mcp::jsonrpc::{self, Message};
use crate::mcp::result::OutputSchema;
use crate::policy::Decision;
use crate::util::text::quoted;
use crate::{Registration, Runtime, Tool, ToolCall};

const MAX_PAGES: usize = 1000;

#[derive(Default)]
pub(super) struct Catalog {
    tools: HashMap<String, Entry>,
    /// The names so far of a list that is being read from its first page.
    seen: Option<HashSet<String>>,
    /// Whether we have had a whole list since the server last said that it changed.
    is_current: bool,
    has_warned: bool,
    pins: Option<Pins>,
}

struct Entry {
    definition: Value,
    registration: Option<Registration>,
    output_schema: Option<Arc<OutputSchema>>,
    /// How it differs from its pin.
    change: Option<String>,
}

impl Catalog {
    /// An empty catalog, with a guard on `runtime` that refuses the tools that are not as pinned.
    pub(super) fn guarding(runtime: &Runtime, pins: Option<Pins>) -> Arc<Mutex<Self>> {
        let catalog = Arc::new(Mutex::new(Self { pins, ..Self::default() }));
        let guarded = catalog.clone();
        runtime.add_guard(move |call: &ToolCall| match guarded.lock().refusal(call.name()) {
            Some(reason) => Decision::deny(reason).with_rule("pin"),
            None => Decision::allow(),
        });
        catalog
    }

    fn refusal(&self, name: &str) -> Option<String> {
        self.pins.as_ref().filter(|_| name != resources::READ)?;
        let change = match self.tools.get(name) {
            Some(entry) => entry.change.as_deref()?,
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
        self.is_current
    }

    pub(super) fn outdate(&mut self) {
        (self.is_current, self.seen) = (false, None);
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
        let tool = Tool::new(name, upstream::service());
        let tool = self.settings.name.iter().fold(tool, Tool::server);
        self.calls.runtime().add_tool(tool.input_schema(json!({ "properties": arguments }))).ok()
    }

    /// Makes a name that the server has not listed a tool with no arguments, so that none can earn
    /// its call a pass. A call keeps the tools with which it began, so this can be undone at once.
    pub(super) fn register_unlisted(&self, name: &str) -> Option<Registration> {
        let is_known = name == resources::READ || self.catalog.lock().tools.contains_key(name);
        if is_known { None } else { self.register(name, &Value::Null) }
    }

    /// Takes in a page of the list. Gives the name of each tool on it, unless the pins hide it.
    fn learn(&self, page: &Object<'_>, tools: &[&str], is_first: bool) -> Vec<Option<String>> {
        let catalog = &mut *self.catalog.lock();
        if is_first {
            catalog.seen = Some(HashSet::new());
        }
        let names = tools.iter().map(|tool| self.learn_tool(catalog, tool)).collect();
        if page.string("nextCursor").is_none()
            && let Some(seen) = catalog.seen.take()
        {
            let gone = catalog.tools.extract_if(|name, _| !seen.contains(name));
            gone.filter_map(|(_, entry)| entry.registration).for_each(|it| it.dispose());
            catalog.is_current = true;
            if !catalog.tools.is_empty() && !mem::replace(&mut catalog.has_warned, true) {
                self.warn_of_rules();
            }
        }
        names
    }

    fn warn_of_rules(&self) {
        let warnings = &self.settings.warnings;
        let mut tools = self.calls.runtime().tools();
        // A rule is fine if it fits either the server's tools or a read of its resources.
        let with_resources = warnings(&tools);
        tools.retain(|tool| tool.name() != resources::READ);
        for warning in warnings(&tools).iter().filter(|it| with_resources.contains(it)) {
            self.log.note(format_args!("warning: {warning}"));
        }
    }

    fn learn_tool(&self, catalog: &mut Catalog, json: &str) -> Option<String> {
        let definition = raw::approximate(json).unwrap_or_default();
        let Some(name) = definition["name"].as_str().map(str::to_owned) else {
            return catalog.pins.is_none().then(String::new);
        };
        if let Some(seen) = &mut catalog.seen {
            seen.insert(name.clone());
        }
        if catalog.tools.get(&name).is_none_or(|entry| entry.definition != definition) {
            catalog.tools.remove(&name).and_then(|it| it.registration).inspect(|it| it.dispose());
            let change = catalog.pins.as_ref().and_then(|pins| pins.change_of(&definition));
            if let Some(change) = &change {
                self.log.note(format_args!("hid the tool {}, which {change}", quoted(&name)));
            }
            let output_schema = definition.get("outputSchema").filter(|schema| schema.is_object());
            let entry = Entry {
                registration: self.register(&name, &definition["inputSchema"]),
                output_schema: output_schema.map(|it| Arc::new(OutputSchema::new(it.clone()))),
                change,
                definition,
            };
            catalog.tools.insert(name.clone(), entry);
        }
        catalog.tools[&name].change.is_none().then_some(name)
    }

    /// Learns from the response to a `tools/list`, and gives it without the hidden tools.
    pub(super) fn screen_list(&self, response: &Message<'_>, is_first: bool) -> String {
        let page = response.fields.object("result");
        let Some((list, Ok(tools))) = page.get("tools").map(|list| (list, raw::items(list))) else {
            return response.text.into();
        };
        let mut names = self.learn(&page, &tools, is_first);
        if self.settings.hide_denied {
            let offered = self.calls.offered_tools();
            let offered: HashSet<_> = offered.iter().map(|tool| tool.name()).collect();
            for name in &mut names {
                name.take_if(|name| !offered.contains(name.as_str()));
            }
        }
        if names.iter().all(Option::is_some) {
            return response.text.into();
        }
        let shown: Vec<_> =
            tools.iter().zip(names).filter_map(|(it, name)| name.map(|_| *it)).collect();
        raw::splice(response.text, list, &format!("[{}]", shown.join(",")))
    }

    /// Asks the server for its tools. `meta` is what a request must say of its client, if anything.
    pub(super) async fn fetch_list(&self, meta: Option<Value>) {
        let mut params: Map<_, _> = meta.map(|meta| ("_meta".into(), meta)).into_iter().collect();
        for number in 0..MAX_PAGES {
            let id = self.new_id();
            let request = jsonrpc::request(&id, "tools/list", json!(params));
            let Ok(reply) = self.request(&id, request).await else { return };
            let Ok(response) = Message::parse(&reply.line) else { return };
            self.screen_list(&response, number == 0);
            let Some(cursor) = response.fields.object("result").string("nextCursor") else {
                return;
            };
            params.insert("cursor".into(), cursor.into());
        }
    }

    /// Not every later call should wait as long. With pins they must, or all would be refused.
    pub(super) fn give_up_on_list(&self) {
        self.log.note("the server did not list its tools in time");
        let mut catalog = self.catalog.lock();
        catalog.is_current = catalog.pins.is_none();
    }
}
