use super::*;
use crate::mcp::secret;

fn parsed(line: &str) -> Value {
    serde_json::from_str(line).unwrap()
}

/// A proxy that has seen `schema` go by for the tool `typed`.
fn with_output_schema(schema: &Value) -> Rig {
    let mut rig = Rig::new();
    rig.passes_up(request(0, "tools/list", json!({ "cursor": "2" })));
    rig.passes_down(response(
        0,
        json!({ "tools": [{ "name": "typed", "inputSchema": {}, "outputSchema": schema }] }),
    ));
    rig
}

#[test]
fn redaction_changes_the_secrets_and_nothing_else() {
    let mut rig = Rig::new();
    let result = |value: &str| {
        let text =
            format!(r#"{{"type":"text","text":"key {value}","annotations":{{"priority":0.50}}}}"#);
        let resource =
            format!(r#"{{"type":"resource","resource":{{"uri":"a:b","text":"{value}"}}}}"#);
        let structured = format!(
            r#"{{"z":123456789012345678901234567890,"list":[1.10,"{value}",{{ "k": 1 }}]}}"#
        );
        format!(
            r#"{{"isError":false,"structuredContent":{structured},"content":[{text},{resource}],"_meta":{{ "a": 1 }}}}"#
        )
    };
    let line = rig.relayed("read", result("ACME-12345678"));
    let marker =
        parsed(&line)["result"]["structuredContent"]["list"][1].as_str().unwrap().to_owned();
    assert!(marker.contains("REDACTED"));
    assert_eq!(line, format!(r#"{{"jsonrpc":"2.0","id":1,"result":{}}}"#, result(&marker)));
}

#[test]
fn a_script_replaces_both_copies_of_a_result() {
    let script = "[[hooks]]\nevent = 'PostToolUse'\ncommand = 'cat said'";
    let mut rig = Rig::with(&format!("{CONFIG}\n{script}"));
    let said = json!({ "hookSpecificOutput": { "updatedToolOutput": { "who": secret() } } });
    fs::write(rig.folder.path().join("said"), said.to_string()).unwrap();
    let result = |who: &str| {
        let mut result = text(&json!({ "who": who }).to_string());
        result["structuredContent"] = json!({ "who": who });
        result
    };
    assert_eq!(parsed(&rig.relayed("read", result("a customer")))["result"], result("[REDACTED]"));
}

#[test]
fn errors_are_redacted_and_keep_their_form() {
    let mut rig = Rig::new();
    let failed = rig.relayed(
        "read",
        json!({ "content": [{ "type": "text", "text": secret() }], "isError": true }),
    );
    assert_tool_error(&parsed(&failed), "REDACTED");
    rig.passes_up(call(2, "read", json!({})));
    rig.server.send(json!({ "jsonrpc": "2.0", "id": 2, "error": { "code": -32042, "message": secret(), "data": { "was": secret(), "n": 1 } } }));
    let error = rig.client.json()["error"].take();
    assert_eq!((&error["code"], &error["data"]["n"]), (&json!(-32042), &json!(1)));
    assert!(!format!("{failed}{error}{:?}", rig.finish()).contains(&secret()));
}

#[test]
fn a_result_that_the_stack_cannot_read_is_withheld() {
    let mut rig = Rig::new();
    let deep =
        format!(r#"{{"structuredContent":{}"{}"{}}}"#, "[".repeat(500), secret(), "]".repeat(500));
    for result in
        [format!(r#"{{"content":"{}","n":NaN}}"#, secret()), json!([secret()]).to_string(), deep]
    {
        let line = rig.relayed("read", result);
        assert_tool_error(&parsed(&line), "withheld");
        assert!(!line.contains(&secret()));
    }
    let cut = rig.relayed(
        "read",
        format!(r#"{{"content":[{{"type":"text","text":"{} \ud83d"}}]}}"#, secret()),
    );
    assert!(cut.contains("REDACTED") && !cut.contains("isError"), "{cut}");
}

#[test]
fn a_shortened_result_still_fits_its_output_schema() {
    let schema = json!({
        "type": "object",
        "properties": { "log": { "type": "string" }, "sizes": { "type": "array", "items": { "type": "integer" } } },
        "required": ["log", "sizes"],
        "additionalProperties": false,
    });
    let mut rig = with_output_schema(&schema);
    let mut result = text(&"é".repeat(50_000));
    result["structuredContent"] =
        json!({ "log": "x".repeat(50_000), "sizes": (0..9000).collect::<Vec<_>>() });
    let line = rig.relayed("typed", result);
    let result = &parsed(&line)["result"];
    assert!(line.len() < 6000, "{}", line.len());
    assert!(
        result["isError"].is_null() && jsonschema::is_valid(&schema, &result["structuredContent"]),
        "{line}"
    );
}

#[test]
fn a_value_that_no_longer_fits_its_schema_becomes_text() {
    let mut rig = with_output_schema(
        &json!({ "type": "object", "properties": { "key": { "pattern": "^ghp_" } } }),
    );
    let line = rig.relayed(
        "typed",
        json!({ "content": [], "structuredContent": { "key": secret(), "user": "ci" } }),
    );
    let response = parsed(&line);
    assert_tool_error(&response, "The tool succeeded");
    assert!(response["result"].get("structuredContent").is_none() && !line.contains(&secret()));
    assert_eq!(parsed(response["result"]["content"][0]["text"].as_str().unwrap())["user"], "ci");
}

#[test]
fn a_redacted_text_is_right_however_its_characters_are_spelled() {
    const PIECES: [(&str, &str); 11] = [
        ("word ", "word "),
        ("é€😀", "é€😀"),
        (r"\n", "\n"),
        (r#"\""#, "\""),
        (r"\\", "\\"),
        (r"\\u0041", r"\u0041"),
        (r"\/]}:,", "/]}:,"),
        (r"\u0041\u00e9\u20AC", "Aé€"),
        (r"\ud83d\ude00", "😀"),
        (r" ACME-12345678 ", " [REDACTED] "),
        (r" \u0041CME-12345678 ", " [REDACTED] "),
    ];
    let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(9));
    for _ in 0..300 {
        let piece =
            |_| PIECES[if random.u8(..30) == 0 { random.usize(9..11) } else { random.usize(..9) }];
        let (sent, shown): (String, String) = (0..60).map(piece).unzip();
        let blocks = format!(r#"[ {{"type":"text", "text" : "{sent}"}} ]"#);
        let list = [&*sent; 2].map(|text| format!(r#""{text}""#)).join(" , ");
        let line = rig.relayed(
            "read",
            format!(r#"{{"content":{blocks},"structuredContent":{{"a":[{list}]}}}}"#),
        );
        let mut expected = text(&shown);
        expected["structuredContent"] = json!({ "a": [shown, shown] });
        assert_eq!(parsed(&line)["result"], expected, "{sent}");
    }
}

#[test]
fn text_far_from_a_secret_keeps_its_bytes() {
    let mut rig = Rig::new();
    let far = format!(r"\ud83d \u00e9\/{}\udc00", " ".repeat(200));
    let result = |key: &str| {
        format!(
            r#"{{"content":[{{"type":"text","text":"{far}{0}{key}{0}{far}"}}]}}"#,
            " ".repeat(100)
        )
    };
    let expected = format!(r#"{{"jsonrpc":"2.0","id":1,"result":{}}}"#, result("[REDACTED]"));
    assert_eq!(rig.relayed("read", result("ACME-12345678")), expected);
}

#[test]
fn a_repeated_key_or_an_error_beside_a_result_hides_no_secret() {
    let mut rig = Rig::new();
    let key = secret();
    for result in [
        format!(r#"{{"content":[{{"type":"text","text":"{key}","text":"{key}"}}]}}"#),
        format!(r#"{{"content":[],"structuredContent":{{"a":"{key}","a":"{key}"}}}}"#),
        format!(r#"{0},"result":{0}"#, text(&key)),
        format!(r#"{},"error":{{"code":1,"message":"no"}}"#, text(&key)),
    ] {
        let line = rig.relayed("read", result);
        assert!(!line.contains(&key) && parsed(&line)["id"] == 1, "{line}");
    }
}

#[test]
fn a_text_that_is_also_a_field_is_redacted_in_each_place_as_if_it_stood_only_there() {
    let (mut rig, word) = (Rig::new(), "Tr0ub4dor-and-3");
    for (text, field, in_text, in_field) in [
        ("see ACME-12345678", "content", "see [REDACTED]", "see [REDACTED]"),
        (word, "content", word, word),
        (word, "password", word, "[REDACTED]"),
    ] {
        let result = |first: &str, second: &str, value: &str| {
            let blocks = [first, second].map(|text| json!({ "type": "text", "text": text }));
            json!({ "content": blocks, "structuredContent": { field: value } })
        };
        let relayed = rig.relayed("read", result(text, "ACME-87654321", text));
        assert_eq!(parsed(&relayed)["result"], result(in_text, "[REDACTED]", in_field));
    }
}
