use serde_json::json;
use tower_tool::testing::MockTool;
use tower_tool::wire::Format;
use tower_tool::{Tool, ToolSpec};

use crate::FORMATS;

fn named(name: &str) -> [ToolSpec; 1] {
    [Tool::new(name, MockTool::new()).spec().clone()]
}

#[cfg(feature = "schema")]
#[test]
fn a_tool_in_each_format() {
    let schema =
        json!({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]});
    let tools = [Tool::new("read", MockTool::new())
        .description("Reads.")
        .input_schema(schema.clone())
        .spec()
        .clone()];
    let expected = [
        [
            json!({"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": schema}}),
        ],
        [
            json!({"type": "function", "name": "read", "description": "Reads.", "parameters": schema, "strict": false}),
        ],
        [json!({"name": "read", "description": "Reads.", "input_schema": schema})],
    ];
    assert_eq!(FORMATS.map(|format| format.definitions(&tools).unwrap()), expected);
}

#[test]
fn a_tool_without_a_schema_gets_the_one_that_providers_insist_on() {
    let expected = [json!({"name": "now", "input_schema": {"type": "object", "properties": {}}})];
    assert_eq!(Format::Anthropic.definitions(&named("now")).unwrap(), expected);
}

#[test]
fn a_name_that_the_provider_refuses_is_an_error_that_names_it() {
    for format in FORMATS {
        let error = format.definitions(&named("files.read")).unwrap_err().to_string();
        assert!(error.starts_with("rename the tool `files.read`"), "{error}");
    }
    let fits = |length: usize| {
        FORMATS.map(|format| format.definitions(&named(&"a".repeat(length))).is_ok())
    };
    assert_eq!([fits(64), fits(65), fits(129)], [[true; 3], [false, false, true], [false; 3]]);
}
