//! JSON with comments.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode, ObjectPropName};
use serde_json::{Value, json};

use super::Edit;

/// No agent reads any more than this.
const COMMENTS_ONLY: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn parse(text: &str, allow_trailing_commas: bool) -> anyhow::Result<Value> {
    let root = CstRootNode::parse(text, &ParseOptions { allow_trailing_commas, ..COMMENTS_ONLY })?;
    Ok(root.to_serde_value().unwrap_or_else(|| json!({})))
}

pub fn apply(text: &str, keys: &[&str], edit: Edit<'_>) -> Option<String> {
    let text = if text.is_empty() { "{}\n" } else { text };
    let root =
        CstRootNode::parse(text, &ParseOptions { allow_trailing_commas: true, ..COMMENTS_ONLY })
            .ok()?;
    root.object_value_or_create()?;
    let child = |node: CstNode, key: &str| match node.as_array() {
        Some(list) => list.elements().into_iter().nth(key.parse().ok()?),
        None => node.as_object()?.get(key)?.value(),
    };
    let node = keys.iter().copied().try_fold(root.value()?, child)?;
    match edit {
        Edit::Set(key, value) => match node.as_object()?.get(key) {
            Some(member) => member.set_value(input(value)),
            None => _ = node.as_object()?.append(key, input(value)),
        },
        Edit::Push(item) => _ = node.as_array()?.append(input(item)),
        Edit::Rename(key, name) => match node.as_object()?.get(key)?.name()? {
            ObjectPropName::String(key) => key.set_raw_value(json!(name).to_string()),
            ObjectPropName::Word(_) => return None,
        },
        Edit::ReplaceFirst(count, items) => {
            let list = node.as_array()?;
            list.elements().into_iter().take(count).for_each(CstNode::remove);
            for (place, item) in items.iter().enumerate() {
                list.insert(place, input(item));
            }
        }
        Edit::Remove(key) => match node.as_object() {
            Some(object) => object.get(key)?.remove(),
            None => child(node, key)?.remove(),
        },
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
