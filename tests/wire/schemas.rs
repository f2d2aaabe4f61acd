//! Schemas that are valid, and for which a provider would refuse the whole request.

use serde_json::{Value, json};
use tower_tool::testing::MockTool;
use tower_tool::wire::Format;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall};

const ALL_BUT_GEMINI: [Format; 4] =
    [Format::OpenAiChat, Format::OpenAiResponses, Format::Anthropic, Format::Bedrock];

fn tool(schema: Value) -> Tool {
    Tool::new("issue", MockTool::new()).input_schema(schema)
}

/// The schema that the provider gets for a tool with `schema`.
fn sent(format: Format, schema: &Value) -> Value {
    let definitions = format.definitions(&[tool(schema.clone()).spec().clone()]).unwrap();
    let place = match format {
        Format::OpenAiChat => "/function/parameters",
        Format::OpenAiResponses => "/parameters",
        Format::Anthropic => "/input_schema",
        _ => "/toolSpec/inputSchema/json",
    };
    definitions[0].pointer(place).unwrap().clone()
}

/// Whether a tool with `schema` runs for each of the inputs.
async fn runs<const N: usize>(schema: Value, inputs: [Value; N]) -> Vec<bool> {
    let runtime = Runtime::builder().tool(tool(schema)).start().await.unwrap();
    let results = runtime.batch(inputs.map(|input| ToolCall::new("issue", input))).await;
    let mut errors = results.iter().filter_map(|result| result.as_ref().err());
    assert!(errors.all(|error| error.kind() == ErrorKind::InvalidInput && !error.started()));
    results.iter().map(Result::is_ok).collect()
}

#[tokio::test]
async fn the_arguments_of_alternatives_at_the_top_become_the_schemas_own() {
    let open = json!({
        "properties": {"action": {"const": "open"}, "title": {"type": "string"}},
        "required": ["action", "title"],
    });
    let close = json!({
        "properties": {"action": {"const": "close"}, "note": {"$ref": "#/oneOf/0/properties/title"}},
        "required": ["action"],
    });
    let schema = json!({
        "description": "Changes an issue.",
        "oneOf": [open, {"$ref": "#/$defs/conditions"}],
        "$defs": {"conditions": close},
    });
    let note = json!({"$ref": "#/$defs/conditions_/oneOf/0/properties/title"});
    let mut moved_close = close.clone();
    moved_close["properties"]["note"] = note.clone();
    let expected = json!({
        "type": "object",
        "description": "Changes an issue.\n\nThe arguments must also fit `#/$defs/conditions_`.",
        "properties": {
            "action": {"anyOf": [{"const": "open"}, {"const": "close"}]},
            "title": {"type": "string"},
            "note": note,
        },
        "required": ["action"],
        "$defs": {"conditions": moved_close, "conditions_": {"oneOf": schema["oneOf"]}},
    });
    for format in ALL_BUT_GEMINI {
        assert_eq!(sent(format, &schema), expected, "{format}");
    }

    // What is sent is a valid schema and a looser one, and the tool's own is still enforced.
    let inputs = [
        json!({"action": "close", "note": "Done."}),
        json!({"action": "close", "note": 5}),
        json!({"action": "open"}),
    ];
    assert_eq!(runs(expected, inputs.clone()).await, [true, false, true]);
    assert_eq!(runs(schema, inputs).await, [true, false, false]);
}

#[test]
fn parts_add_up_and_a_cycle_of_references_ends() {
    let schema = json!({
        "properties": {"id": {"type": "integer"}},
        "allOf": [{"$ref": "#"}, {"properties": {"id": {}, "body": {}}, "required": ["body"]}],
        "anyOf": [{"required": ["id"]}, {"required": ["url"]}],
        "not": {"required": ["id", "url"]},
    });
    let sent = sent(Format::OpenAiChat, &schema);
    assert_eq!(sent["properties"], json!({"id": {"type": "integer"}, "body": {}}));
    assert_eq!(sent["required"], json!(["body"]));
    for keyword in ["allOf", "anyOf", "not"] {
        assert_eq!(
            (sent.get(keyword), &sent["$defs"]["conditions"][keyword]),
            (None, &schema[keyword])
        );
    }
}

#[test]
fn an_array_gets_the_items_that_openai_insists_on() {
    let schema = json!({"type": "object", "properties": {
        "default": {"type": "array"},
        "rows": {"type": "array", "items": {"type": ["array", "null"]}},
        "column": {"type": "object", "default": {"type": "array"}},
    }});
    let mut expected = schema.clone();
    expected["properties"]["default"]["items"] = json!({});
    expected["properties"]["rows"]["items"]["items"] = json!({});
    assert_eq!(sent(Format::OpenAiChat, &schema), expected);
    assert_eq!(sent(Format::OpenAiResponses, &schema), expected);
    assert_eq!(sent(Format::Anthropic, &schema), schema);
}
