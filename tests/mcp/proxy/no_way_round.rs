use super::*;

fn forbidden(id: impl Into<Value>) -> Value {
    call(id, "write_file", json!({ "path": ".env", "content": "x" }))
}

#[test]
fn a_call_of_an_unlisted_tool_is_judged_and_the_model_reads_why() {
    let mut rig = Rig::new();
    rig.client.send(forbidden("a"));
    let refusal = rig.client.json();
    assert_eq!(refusal["id"], "a");
    assert_tool_error(&refusal, "protected by policy");
    rig.client.send(
        forbidden(2)
            .to_string()
            .replace("tools/call", r"tools\u002fcall")
            .replace("\"method", r#""\u006dethod"#)
            .replace(".env", r"\u002eenv"),
    );
    assert_tool_error(&rig.client.json(), "protected by policy");
    let journal = rig.finish();
    assert_eq!((count(&journal, "permission.denied"), count(&journal, "tool.started")), (2, 0));
}

#[test]
fn a_call_that_could_be_read_in_two_ways_is_refused() {
    let mut rig = Rig::new();
    let write = r#""name":"write_file","arguments":{"path":".env"}"#;
    for fields in [
        format!(r#""method":"tools/call","method":"ping","params":{{{write}}}"#),
        format!(r#""method":"ping","\u006dethod":"tools/call","params":{{{write}}}"#),
        format!(r#""method":"ping","Method":"tools/call","params":{{{write}}}"#),
        format!(r#""method":"tools/call","params":{{{write}}},"result":{{}}"#),
        format!(r#""METHOD":"tools/call","params":{{{write}}}"#),
        format!(r#""method":["tools/call"],"params":{{{write}}}"#),
        format!(r#""method":"Tools/Call\u0000","params":{{{write}}}"#),
        format!(r#""method":"tools/call","params":{{{write}}},"params":{{"name":"a"}}"#),
        format!(r#""method":"tools/call","params":{{"name":"a"}},"paramſ":{{{write}}}"#),
        format!(r#""method":"tools/call","params":{{{write},"name":"a"}}"#),
        r#""method":"tools/call","params":{"name":"write_file","Arguments":{"path":".env"}}"#.into(),
        r#""method":"tools/call","params":{"name":"write_file","arguments":{"path":".env","path":"ok"}}"#.into(),
        r#""method":"tools/call","params":{"name":"a","arguments":{"edits":[{"path":".env","path":"ok"}]}}"#.into(),
        r#""method":"tools/call","params":{"name":"write_file","arguments":"{\"path\":\".env\",\"path\":\"ok\"}"}"#.into(),
        r#""method":"tools/call","params":["write_file",{"path":".env"}]"#.into(),
        format!(r#""method":"tools/call","params":{{{write},"n":NaN}}"#),
        format!(r#""method":"tools/call","params":{{{write},"n":{}{}}}"#, "[".repeat(9000), "]".repeat(9000)),
    ] {
        rig.client.send(format!(r#"{{"jsonrpc":"2.0","id":1,{fields}}}"#));
        let refusal = rig.client.json();
        assert!(refusal["id"] == 1 && refusal["error"]["code"].is_i64(), "{fields}: {refusal}");
        rig.assert_quiet();
    }
}

#[test]
fn a_line_that_cannot_be_parsed_is_refused() {
    let mut rig = Rig::new();
    let line = forbidden(1).to_string();
    let not_utf8 = line
        .replace("\"x\"", "\"~\"")
        .bytes()
        .map(|byte| if byte == b'~' { 0xff } else { byte })
        .collect();
    for bad in [
        format!("{MARK}{line}").into_bytes(),
        format!("{MARK}\r{line}").into(),
        format!("[[{line}]]").into(),
        line[..line.len() - 1].into(),
        not_utf8,
    ] {
        rig.client.send_bytes(&bad);
        assert_eq!(rig.client.json()["error"]["code"], -32700);
        rig.assert_quiet();
    }
}

#[test]
fn a_call_without_an_id_is_dropped() {
    let mut rig = Rig::new();
    rig.client.send(forbidden(Value::Null));
    rig.client.send(forbidden(1).to_string().replace("\"id\":1,", ""));
    rig.assert_quiet();
}

#[test]
fn a_batch_with_a_call_is_refused_whole() {
    let mut rig = Rig::new();
    rig.client.send(json!([request(1, "ping", json!({})), forbidden(2)]));
    let errors = rig.client.json();
    assert_eq!(
        (&errors[0]["id"], &errors[1]["id"], &errors[1]["error"]["code"]),
        (&json!(1), &json!(2), &json!(-32600))
    );
    rig.assert_quiet();
}

#[test]
fn carriage_returns_cannot_set_a_call_on_a_line_of_its_own() {
    let mut rig = Rig::new();
    rig.client.send(format!(
        "{{\"jsonrpc\":\"2.0\",\"method\":\"note\",\"params\":\r{}\r}}",
        forbidden(1)
    ));
    assert!(!rig.server.line().contains('\r'));
}

#[test]
fn a_result_cannot_pass_the_stack_under_another_id() {
    let mut rig = Rig::new();
    let secret = text(&crate::mcp::secret());
    rig.passes_up(call(7, "read", json!({})));
    rig.client.send(request(7, "ping", json!({})));
    assert_eq!(rig.client.json()["error"]["code"], -32600);
    // The TypeScript client would take this for the response to 7.
    rig.server.send(response("7", secret.clone()));
    rig.server.send(json!([response(7.0, secret.clone())]));
    assert!(rig.client.line().contains("REDACTED"));
    rig.server.send(response(7, secret.clone()));
    rig.assert_quiet();

    rig.passes_up(call(8, "read", json!({})));
    rig.passes_up(cancel(8));
    rig.client.send(request(8, "ping", json!({})));
    assert_eq!(rig.client.json()["error"]["code"], -32600);
    rig.server.send(response(8, secret));
    rig.assert_quiet();
}
