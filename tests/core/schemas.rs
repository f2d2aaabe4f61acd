//! What any validator behind `Tool::input_schema` must do: its messages, its reach and its cost.

use serde_json::{Value, json};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, SetupError, Tool, ToolCall};

/// The message with which `schema` refuses `input`, if it does.
async fn refusal(schema: &Value, input: Value) -> Option<String> {
    let mock = MockTool::new();
    let tool = Tool::new("t", mock.clone()).input_schema(schema.clone());
    let runtime = Runtime::builder().tool(tool).start().await.unwrap();
    let error = runtime.execute(ToolCall::new("t", input)).await.err();
    assert_eq!(mock.call_count() == 0, error.is_some());
    error.map(|error| {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        error.to_string()
    })
}

/// The same for the schema and the value of the field `a`.
async fn field_refusal(schema: &Value, value: Value) -> Option<String> {
    refusal(&json!({ "properties": { "a": schema } }), json!({ "a": value })).await
}

#[tokio::test]
async fn a_message_names_the_field_and_quotes_no_value() {
    let (text, number) = (json!("x4711"), json!(4711));
    for (schema, value) in [
        (json!({ "type": "integer" }), text.clone()),
        (json!({ "enum": ["on", "off"] }), text.clone()),
        (json!({ "const": 1 }), text.clone()),
        (json!({ "pattern": "^y" }), text.clone()),
        (json!({ "maxLength": 2 }), text.clone()),
        (json!({ "not": {} }), text.clone()),
        (json!(false), text.clone()),
        (json!({ "anyOf": [{ "type": "null" }, { "type": "array" }] }), text.clone()),
        (json!({ "oneOf": [{}, {}] }), text.clone()),
        (json!({ "maximum": 10 }), number.clone()),
        (json!({ "multipleOf": 2 }), number),
        (json!({ "uniqueItems": true }), json!([text, text])),
        (json!({ "contains": { "type": "null" } }), json!([text])),
        (json!({ "unevaluatedItems": false }), json!([text])),
        (json!({ "required": ["b"] }), json!({ "c": text })),
        (json!({ "additionalProperties": false }), json!({ "c": text })),
    ] {
        let message = field_refusal(&schema, value).await.unwrap();
        assert!(message.contains("field `a") && !message.contains("4711"), "{schema}: {message}");
    }
}

#[tokio::test]
async fn a_message_shows_five_problems_or_the_first_of_a_huge_input() {
    let pair = json!({ "prefixItems": [{ "type": "integer" }], "items": { "type": "string" } });
    assert_eq!(
        field_refusal(&pair, json!([1, "two", 3])).await.unwrap(),
        r#"Invalid arguments for `t`: field `a.2`: the value is not of type "string"."#
    );
    for (items, shown) in [(100, 5), (100_000, 1)] {
        let message = field_refusal(&pair, vec![0; items].into()).await.unwrap();
        assert_eq!(message.matches("field `a.").count(), shown, "{message}");
    }
}

#[tokio::test]
async fn what_generators_of_schemas_write_is_checked() {
    for (schema, good, bad) in [
        (json!({ "pattern": r"^(?!\.)(?!.*\.\.)[\w.]+@\w+$" }), json!("a.b@c"), json!("a..b@c")),
        (json!({ "pattern": r"(?<!\.exe)$" }), json!("a.txt"), json!("a.exe")),
        (json!({ "pattern": r"^\d+$" }), json!("42"), json!("٤٢")),
        (json!({ "multipleOf": 0.01 }), json!(19.99), json!(19.995)),
        (json!({ "maximum": 1_u64 << 53 }), json!(1_u64 << 53), json!((1_u64 << 53) + 1)),
        (json!({ "type": "integer", "format": "uint8", "nullable": true }), json!(1.0), json!(1.5)),
        (json!({ "uniqueItems": true }), json!([1, true, [1]]), json!([1, 1.0])),
        (json!({ "uniqueItems": true }), json!([u64::MAX, u64::MAX - 1]), json!([0, -0.0])),
        (json!({ "uniqueItems": false, "maxItems": 2 }), json!([1, 1]), json!([1, 1, 1])),
    ] {
        assert_eq!(field_refusal(&schema, good).await, None, "{schema}");
        assert!(field_refusal(&schema, bad).await.is_some(), "{schema}");
    }
}

#[tokio::test]
async fn a_schema_is_read_by_the_draft_that_it_names() {
    let positive = json!({ "exclusiveMinimum": 0 });
    for (draft, positive) in [
        (
            "http://json-schema.org/draft-04/schema#",
            &json!({ "minimum": 0, "exclusiveMinimum": true }),
        ),
        ("http://json-schema.org/draft-06/schema#", &positive),
        ("http://json-schema.org/draft-07/schema#", &positive),
        ("https://json-schema.org/draft-07/schema", &positive),
        ("https://json-schema.org/draft/2019-09/schema", &positive),
    ] {
        let schema = json!({
            "$schema": draft,
            "definitions": { "positive": positive },
            "properties": { "a": { "items": [{ "$ref": "#/definitions/positive" }] } },
        });
        assert_eq!(refusal(&schema, json!({ "a": [1, 0] })).await, None, "{draft}");
        assert!(refusal(&schema, json!({ "a": [0] })).await.unwrap().contains("`a.0`"), "{draft}");
    }
}

#[tokio::test]
async fn a_reference_reads_no_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let path = file.path().display();
    for address in [format!("file://{path}"), path.to_string()] {
        let tool = Tool::new("t", MockTool::new()).input_schema(json!({ "$ref": address }));
        let error = Runtime::builder().tool(tool).start().await.unwrap_err();
        assert!(matches!(error, SetupError::InvalidSchema { .. }), "{error}");
    }
}

/// Trying each branch at each level would take 3^40 steps.
#[tokio::test]
async fn a_deep_input_for_a_recursive_union_gets_its_answer() {
    for union in ["anyOf", "oneOf"] {
        let filter = json!({ "$ref": "#/$defs/filter" });
        let branch =
            |op| json!({ "type": "object", "properties": { "of": filter, "op": { "const": op } } });
        let branches = json!([branch("not"), branch("any"), branch("all"), { "type": "string" }]);
        let schema =
            json!({ "properties": { "a": filter }, "$defs": { "filter": { union: branches } } });
        let nested =
            |leaf| json!({ "a": (0..40).fold(leaf, |of, _| json!({ "op": "all", "of": of })) });
        assert_eq!(refusal(&schema, nested(json!("open"))).await, None);
        let message = refusal(&schema, nested(json!(7))).await.unwrap();
        assert!(message.contains("field `a`") && message.contains(union), "{message}");
    }
}

#[tokio::test]
async fn a_field_that_a_union_declares_is_not_blamed() {
    let schema = json!({
        "anyOf": [{ "$ref": "#/$defs/named" }],
        "required": ["age"],
        "unevaluatedProperties": false,
        "$defs": { "named": { "properties": { "name": { "type": "string" } } } },
    });
    assert_eq!(
        refusal(&schema, json!({ "name": "a" })).await.unwrap(),
        r#"Invalid arguments for `t`: "age" is a required property."#
    );
}

/// Comparing each pair would take 2^29 steps.
#[tokio::test]
async fn many_lists_that_differ_only_in_their_nesting_are_unique() {
    let digit =
        |number: u32, place: u32| if number >> place & 1 == 0 { json!(0) } else { json!([0]) };
    let list = |number| (0..15).map(|place| digit(number, place)).collect::<Value>();
    let lists = (0..1 << 15).map(list).collect();
    assert_eq!(field_refusal(&json!({ "uniqueItems": true }), lists).await, None);
}
