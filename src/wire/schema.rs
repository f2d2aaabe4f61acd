//! A tool's input schema, in a form that its provider takes.
//!
//! A provider refuses the whole request over one schema that it does not like, and MCP servers
//! publish many such. The toolbox checks each call against the original, so this one may be looser.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::Format;
use crate::ToolSpec;

/// OpenAI refuses these at the top of a schema, and Anthropic the first three.
const NOT_AT_TOP: [&str; 5] = ["allOf", "anyOf", "oneOf", "enum", "not"];

/// How many alternatives and references inside each other are searched for arguments.
const MAX_DEPTH: usize = 32;

pub(super) fn for_format(format: Format, tool: &ToolSpec) -> Value {
    let mut schema = tool.input_schema().and_then(Value::as_object).cloned().unwrap_or_default();
    // Providers insist on two keys that JSON Schema lets a schema leave out.
    schema.entry("type").or_insert("object".into());
    schema.entry("properties").or_insert(Map::new().into());
    let mut schema = Value::Object(schema);
    if format != Format::Gemini && NOT_AT_TOP.iter().any(|keyword| schema.get(keyword).is_some()) {
        list_arguments_at_top(&mut schema);
        move_conditions_from_top(&mut schema);
    }
    if matches!(format, Format::OpenAiChat | Format::OpenAiResponses) {
        for_each_schema(&mut schema, &give_array_items);
    }
    schema
}

/// Makes the arguments of all alternatives the schema's own. One is required if all require it.
fn list_arguments_at_top(schema: &mut Value) {
    let mut search = Search { root: schema, seen: HashSet::new(), arguments: IndexMap::new() };
    let required = json!(Vec::from_iter(search.required_by(schema, 0)));
    let arguments = search.arguments.into_iter().map(|(name, forms)| {
        let form = match (schema["properties"].get(name), forms.len()) {
            (Some(own), _) => own.clone(),
            (None, 1) => forms[0].clone(),
            (None, _) => json!({"anyOf": Vec::from_iter(forms)}),
        };
        (name, form)
    });
    schema["properties"] = arguments.collect();
    if required != json!([]) {
        schema["required"] = required;
    }
}

struct Search<'a> {
    root: &'a Value,
    /// Each reference is followed once, since references can form a cycle.
    seen: HashSet<&'a str>,
    /// The schemas that each argument has in some alternative.
    arguments: IndexMap<&'a str, IndexSet<&'a Value>>,
}

impl<'a> Search<'a> {
    /// Notes the arguments of `schema`, and returns those that it is known to require.
    fn required_by(&mut self, schema: &'a Value, depth: usize) -> IndexSet<&'a str> {
        if depth > MAX_DEPTH {
            return IndexSet::new();
        }
        for (name, form) in schema["properties"].as_object().into_iter().flatten() {
            self.arguments.entry(name).or_default().insert(form);
        }
        let list = |keyword| schema[keyword].as_array().into_iter().flatten();
        let mut required: IndexSet<_> = list("required").filter_map(Value::as_str).collect();
        let reference = schema["$ref"].as_str().filter(|reference| self.seen.insert(reference));
        let target =
            reference.and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        for part in list("allOf").chain(target) {
            required.extend(self.required_by(part, depth + 1));
        }
        for keyword in ["anyOf", "oneOf"] {
            let by_each = list(keyword).map(|part| self.required_by(part, depth + 1));
            required
                .extend(by_each.reduce(|by_all, by_next| &by_all & &by_next).unwrap_or_default());
        }
        required
    }
}

/// Moves the refused keywords into `$defs`, where the model still reads which arguments go together.
fn move_conditions_from_top(schema: &mut Value) {
    let mut name = String::from("conditions");
    while schema["$defs"].get(&name).is_some() {
        name.push('_');
    }
    for_each_schema(schema, &|inner| {
        if let Some(Value::String(reference)) = inner.get_mut("$ref")
            && let Some(path) = reference.strip_prefix("#/")
            && path.split('/').next().is_some_and(|first| NOT_AT_TOP.contains(&first))
        {
            *reference = format!("#/$defs/{name}/{path}");
        }
    });
    let Some(top) = schema.as_object_mut() else { return };
    let conditions = NOT_AT_TOP.iter().filter_map(|keyword| top.remove_entry(*keyword)).collect();
    let note = format!("The arguments must also fit `#/$defs/{name}`.");
    let description = match top.get("description").and_then(Value::as_str) {
        Some(own) => format!("{own}\n\n{note}"),
        None => note,
    };
    top.insert("description".into(), description.into());
    if let Value::Object(definitions) = top.entry("$defs").or_insert(Map::new().into()) {
        definitions.insert(name, conditions);
    }
}

/// OpenAI refuses an array without `items`. The empty schema allows any, as their absence does.
fn give_array_items(schema: &mut Map<String, Value>) {
    let kinds = schema.get("type").map_or(&[][..], super::entries);
    if kinds.iter().any(|kind| kind == "array") {
        schema.entry("items").or_insert(Map::new().into());
    }
}

/// Visits `schema` and those inside it, but no value such as a `default` that only looks like one.
fn for_each_schema(schema: &mut Value, visit: &impl Fn(&mut Map<String, Value>)) {
    match schema {
        Value::Array(schemas) => {
            schemas.iter_mut().for_each(|schema| for_each_schema(schema, visit))
        }
        Value::Object(keywords) => {
            visit(keywords);
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("const" | "default" | "enum" | "example" | "examples", _) => {}
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "$defs"
                        | "definitions",
                        Value::Object(by_name),
                    ) => by_name.values_mut().for_each(|schema| for_each_schema(schema, visit)),
                    (_, value) => for_each_schema(value, visit),
                }
            }
        }
        _ => {}
    }
}
