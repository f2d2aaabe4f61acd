//! The arguments that a tool's schema wants repeated in headers, by `x-mcp-header`.

use reqwest::header::HeaderName;
use serde_json::Value;

const KEYWORD: &str = "x-mcp-header";

pub(super) struct Annotated {
    /// Of the argument, as a JSON pointer.
    pub(super) pointer: String,
    pub(super) header: HeaderName,
}

/// Fails with the reason for which a client must leave the tool out.
pub(super) fn of(schema: &Value) -> Result<Vec<Annotated>, &'static str> {
    let mut found = Vec::new();
    find(schema, Some(""), &mut found).map(|()| found)
}

/// `pointer` is `None` where the way from the root has had another keyword than `properties`.
fn find(
    schema: &Value,
    pointer: Option<&str>,
    found: &mut Vec<Annotated>,
) -> Result<(), &'static str> {
    for item in schema.as_array().into_iter().flatten() {
        find(item, None, found)?;
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            KEYWORD => found.push(annotated(schema, pointer, found)?),
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, inner) in value.as_object().into_iter().flatten() {
                    let step = |at| format!("{at}/{}", name.replace('~', "~0").replace('/', "~1"));
                    let pointer = pointer.filter(|_| keyword == "properties").map(step);
                    find(inner, pointer.as_deref(), found)?;
                }
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => find(value, None, found)?,
        }
    }
    Ok(())
}

fn annotated(
    schema: &Value,
    pointer: Option<&str>,
    others: &[Annotated],
) -> Result<Annotated, &'static str> {
    let pointer = pointer.filter(|pointer| !pointer.is_empty()).ok_or("is not on a property")?;
    let name = schema[KEYWORD].as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let header = header.ok_or("is no name for a header")?;
    let types =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    if types.iter().any(|kind| matches!(kind.as_str(), Some("number" | "object" | "array"))) {
        Err("is on an argument that is no string, integer or boolean")
    } else if others.iter().any(|other| other.header == header) {
        Err("names a header twice")
    } else {
        Ok(Annotated { pointer: pointer.into(), header })
    }
}
