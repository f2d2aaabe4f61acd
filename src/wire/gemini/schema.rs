//! The part of JSON Schema that Gemini takes. What is left out here, the toolbox still checks.

use serde_json::{Map, Value, json};

use crate::wire::entries;

/// The keywords whose values hold no schema, and pass as they are.
const PLAIN: [&str; 16] = [
    "$anchor",
    "$id",
    "default",
    "description",
    "format",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "pattern",
    "propertyOrdering",
    "title",
    "type",
    "uniqueItems",
];

pub(super) fn supported(schema: &Value) -> Value {
    let mut kept = Map::new();
    add(&mut kept, schema);
    if kept.contains_key("$ref") {
        kept.retain(|keyword, _| keyword.starts_with('$'));
    }
    // A required name with no property makes the server refuse the request.
    if let Some(Value::Array(mut names)) = kept.remove("required") {
        let properties = kept.get("properties").unwrap_or(&Value::Null);
        names.retain(|name| name.as_str().is_some_and(|name| properties.get(name).is_some()));
        kept.extend((!names.is_empty()).then(|| ("required".to_owned(), names.into())));
    }
    kept.into()
}

/// Adds the keywords of `schema`, and then those of its `allOf` that are not yet there.
fn add(kept: &mut Map<String, Value>, schema: &Value) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let Some((keyword, value)) = translate(keyword, value) else { continue };
        match (kept.get_mut(keyword), value) {
            (None, value) => _ = kept.insert(keyword.to_owned(), value),
            (Some(Value::Object(all)), Value::Object(more)) if keyword != "default" => {
                more.into_iter().for_each(|(name, schema)| _ = all.entry(name).or_insert(schema));
            }
            (Some(Value::Array(all)), Value::Array(mut more)) if keyword == "required" => {
                more.retain(|name| !all.contains(name));
                all.append(&mut more);
            }
            _ => {}
        }
    }
    schema["allOf"].as_array().into_iter().flatten().for_each(|part| add(kept, part));
}

fn translate<'a>(keyword: &'a str, value: &Value) -> Option<(&'a str, Value)> {
    let list = || entries(value).iter().map(supported).collect();
    let by_name = || {
        let schemas = value.as_object().into_iter().flatten();
        schemas.map(|(name, schema)| (name.clone(), supported(schema))).collect()
    };
    let is_choice = |choice: &Value| choice.is_string() || choice.is_number();
    Some(match keyword {
        "properties" => (keyword, by_name()),
        "$defs" | "definitions" => ("$defs", by_name()),
        "anyOf" | "oneOf" => ("anyOf", list()),
        "items" | "prefixItems" if value.is_array() => ("prefixItems", list()),
        "additionalProperties" if value.is_boolean() => (keyword, value.clone()),
        "items" | "additionalProperties" => (keyword, supported(value)),
        "const" if is_choice(value) => ("enum", json!([value])),
        "enum" => {
            let choices = entries(value).iter().filter(|choice| !choice.is_null());
            (
                keyword,
                choices
                    .map(|choice| is_choice(choice).then(|| choice.clone()))
                    .collect::<Option<_>>()?,
            )
        }
        "$ref" => {
            let target = value.as_str()?.replace("/definitions/", "/$defs/");
            (keyword, target.replace("/oneOf/", "/anyOf/").into())
        }
        _ if keyword == "required" || PLAIN.contains(&keyword) => (keyword, value.clone()),
        _ => return None,
    })
}
