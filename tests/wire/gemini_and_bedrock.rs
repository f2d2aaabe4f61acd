use serde_json::{Value, json};
use tower_tool::testing::MockTool;
use tower_tool::wire::Format;
use tower_tool::{Content, Tool, ToolError, ToolOutput, ToolResult};

use crate::wire::{call_ids, reply_with_ids};

fn results() -> [ToolResult; 3] {
    let image = ToolOutput::new([Content::text("Seen."), Content::image("aGk=", "image/png")]);
    [Ok(ToolOutput::text("Fine.")), Err(ToolError::failed("No.")), Ok(image)]
}

#[test]
fn gemini_is_answered_in_order_and_with_ids_only_where_it_gave_some() {
    let content = json!({"role": "model", "parts": [
        {"functionCall": {"name": "a", "args": {}}, "thoughtSignature": "signed"},
        {"functionCall": {"name": "a"}},
        {"functionCall": {"id": "c3", "name": "b", "args": {}}},
    ]});
    let reply = Format::Gemini.read(content.clone()).unwrap();
    assert_eq!(reply.messages(), [content]);
    assert_ne!(call_ids(&reply)[0], call_ids(&reply)[1]);
    let expected = json!([
        {"role": "user", "parts": [
            {"functionResponse": {"name": "a", "response": {"output": "Fine."}}},
            {"functionResponse": {"name": "a", "response": {"error": "No."}}},
            {"functionResponse": {"id": "c3", "name": "b", "response": {"output": "Seen.\n[image 1 follows the tool results]"}}},
        ]},
        {"role": "user", "parts": [
            {"text": "Image 1 of the result of tool call c3:"},
            {"inlineData": {"mimeType": "image/png", "data": "aGk="}},
        ]},
    ]);
    assert_eq!(json!(reply.answer(&results())), expected);
}

#[test]
fn a_candidate_that_a_filter_emptied_is_a_reply_with_nothing_to_send_back() {
    let reply = Format::Gemini.read(json!({"candidates": [{"finishReason": "SAFETY"}]})).unwrap();
    assert!(reply.is_cut_off() && reply.messages().is_empty() && reply.calls().is_empty());
}

#[test]
fn calls_that_cannot_be_read_whole_are_refused() {
    for (part, cause) in [
        (json!({"function_call": {"name": "a"}}), "camel case"),
        (json!({"functionCall": {"name": "a", "willContinue": true}}), "in pieces"),
    ] {
        let error = Format::Gemini.read(json!({"parts": [part]})).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn bedrock_gets_all_results_in_one_message() {
    let reply = reply_with_ids(Format::Bedrock, &[json!("a"), json!("a"), json!("c")]);
    let expected = json!([{"role": "user", "content": [
        {"toolResult": {"toolUseId": "a", "content": [{"text": "Fine."}]}},
        {"toolResult": {"toolUseId": "a_2", "content": [{"text": "No."}], "status": "error"}},
        {"toolResult": {"toolUseId": "c", "content": [{"text": "Seen."}, {"image": {"format": "png", "source": {"bytes": "aGk="}}}]}},
    ]}]);
    assert_eq!(json!(reply.answer(&results())), expected);
}

#[test]
fn bedrock_keeps_its_own_tools_and_gets_no_blank_text_back() {
    let own = json!({"toolUse": {"toolUseId": "s", "name": "code", "input": {}, "type": "server_tool_use"}});
    let reply = Format::Bedrock.read(json!({"content": [{"text": "\n"}, own]})).unwrap();
    assert_eq!((reply.calls().len(), &reply.messages()[0]["content"]), (0, &json!([own])));
    let error = Format::Bedrock.read(json!({"message": "Too many requests"})).unwrap_err();
    assert!(error.to_string().ends_with("an error: Too many requests"));
}

#[test]
fn definitions_have_each_providers_shape() {
    let tools = [Tool::new("now", MockTool::new()).description("The time.").spec().clone()];
    let schema = json!({"type": "object", "properties": {}});
    assert_eq!(
        Format::Gemini.definitions(&tools).unwrap(),
        [
            json!({"functionDeclarations": [{"name": "now", "description": "The time.", "parametersJsonSchema": schema}]})
        ]
    );
    assert_eq!(
        Format::Bedrock.definitions(&tools).unwrap(),
        [
            json!({"toolSpec": {"name": "now", "description": "The time.", "inputSchema": {"json": schema}}})
        ]
    );
    assert_eq!(Format::Gemini.definitions(&[]).unwrap(), [] as [Value; 0]);
}

#[cfg(feature = "schema")]
#[test]
fn gemini_gets_the_part_of_a_schema_that_it_takes() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"id": {"type": "integer", "exclusiveMinimum": 0}},
        "properties": {
            "const": {"const": "a", "examples": ["a"]},
            "id": {"$ref": "#/definitions/id", "description": "Which."},
            "either": {"oneOf": [{"enum": ["a", null]}, {"enum": [true]}]},
            "pair": {"items": [true, {"type": "string", "not": {}}]},
        },
        "required": ["id", "undefined"],
        "allOf": [{"properties": {"more": {"type": "string"}}, "required": ["more", "id"]}],
    });
    let expected = json!({
        "type": "object",
        "$defs": {"id": {"type": "integer"}},
        "properties": {
            "const": {"enum": ["a"]},
            "id": {"$ref": "#/$defs/id"},
            "either": {"anyOf": [{"enum": ["a"]}, {}]},
            "pair": {"prefixItems": [{}, {"type": "string"}]},
            "more": {"type": "string"},
        },
        "required": ["id", "more"],
    });
    let tool = Tool::new("find", MockTool::new()).input_schema(schema);
    let definitions = Format::Gemini.definitions(&[tool.spec().clone()]).unwrap();
    assert_eq!(definitions[0]["functionDeclarations"][0]["parametersJsonSchema"], expected);
}
