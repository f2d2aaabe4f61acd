use serde_json::json;
use tower_tool::testing::MockTool;
use tower_tool::wire::Format;
use tower_tool::{Tool, ToolSpec};

use crate::wire::{ALL_FORMATS, FORMATS, body};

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

#[test]
fn an_alias_is_valid_stable_and_its_own() {
    let long = |end: &str| format!("server__{}__{end}", "x".repeat(200));
    let names = ["files.read", "files/read", "files_read", "9 läufe", &long("a"), &long("b")];
    let mut tools: Vec<_> = names.into_iter().flat_map(named).collect();
    for format in ALL_FORMATS {
        let set = format.tool_set(&tools);
        let offered = names.map(|name| set.offered_name(name).to_owned());
        assert_eq!(offered.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
        assert_eq!(offered[2], "files_read");
        for (name, offered) in names.iter().zip(&offered) {
            assert!(format.definitions(&named(offered)).is_ok(), "{offered}");
            assert_eq!(format.tool_set(&named(name)).offered_name(name), offered);
            assert!(json!(set.definitions()).to_string().contains(&format!("\"{offered}\"")));
        }
    }
    // Saved conversations hold aliases, so this value must never change.
    let alias = "files_read_feef3122";
    assert_eq!(Format::OpenAiChat.tool_set(&tools).offered_name("files.read"), alias);
    tools.extend(named(alias));
    let set = Format::OpenAiChat.tool_set(&tools);
    assert_eq!(set.offered_name(alias), alias);
    assert_ne!(set.offered_name("files.read"), alias);
}

#[test]
fn a_call_has_the_real_name_and_the_conversation_keeps_the_alias() {
    for format in ALL_FORMATS {
        let set = format.tool_set(&named("files/read"));
        let alias = set.offered_name("files/read");
        let response = body(format, &[(json!("c1"), alias, json!({}))]);
        let mut joiner = set.joiner();
        joiner.push_bytes(response.to_string().as_bytes()).unwrap();
        for reply in [set.read(response).unwrap(), joiner.finish().unwrap()] {
            let call = &reply.calls()[0];
            assert_eq!([call.name(), call.original_name()], ["files/read"; 2]);
            let sent = json!([reply.messages(), reply.answer(&[])]).to_string();
            assert!(sent.contains(alias) && !sent.contains("files/read"), "{sent}");
        }
    }
}
