//! All that the server sends is redacted, apart from what the protocol needs intact.

use super::*;
use crate::mcp::secret;

/// Where the samples have a secret that must go.
const GONE: &str = "<secret>";
/// It matches the configured pattern, and stands where nothing may change.
const KEPT: &str = "ACME-87654321";

#[track_caller]
fn assert_redacts(rig: &mut Rig, message: &Value, secret: &str) {
    // With white space, which must stay too.
    let line = format!("{message:#}").replace('\n', "");
    rig.server.send(line.replace(GONE, secret));
    assert_eq!(rig.client.line(), line.replace(GONE, "[REDACTED]"));
}

fn extras() -> Value {
    let mut data = json!({ GONE: [GONE], "progressToken": KEPT });
    data["acme"] = json!({ "id": GONE, "taskId": GONE, "blob": GONE, "uri": GONE, "name": GONE });
    data
}

#[test]
fn the_rest_of_a_tools_result_is_redacted() {
    let mut rig = Rig::new();
    let notes = json!({ "audience": ["user"], "note": GONE });
    let result = json!({
        "content": [
            { "type": "text", "text": "fine", "annotations": notes, "_meta": extras(), "x": GONE },
            { "type": "image", "data": KEPT, "mimeType": "image/png", "text": GONE },
        ],
        "_meta": extras(),
        "toolResult": { "nextCursor": GONE },
        "id": GONE,
    });
    let error = json!({ "code": 1, "message": "no", "stack": GONE });
    for secret in [&secret(), "ACME-12345678"] {
        let mut beside = response(1, result.clone());
        beside["debug"] = GONE.into();
        for message in [beside, json!({ "jsonrpc": "2.0", "id": 1, "error": error })] {
            rig.passes_up(call(1, "read", json!({})));
            assert_redacts(&mut rig, &message, secret);
        }
    }
}

#[test]
fn a_key_that_the_protocol_has_elsewhere_hides_no_secret_in_a_result() {
    let mut rig = Rig::new();
    for key in ["requestId", "nextCursor", "cursor", "taskId", "progressToken", "toolUseId"] {
        let block = json!({ "type": "text", "text": "a", key: GONE, "annotations": { key: GONE } });
        let result = json!({ "content": [block], key: GONE, "result": { key: GONE } });
        let error = json!({ "code": 1, "message": "no", key: GONE });
        for message in [response(1, result), json!({ "jsonrpc": "2.0", "id": 1, "error": error })] {
            rig.passes_up(call(1, "read", json!({})));
            assert_redacts(&mut rig, &message, &secret());
        }
        rig.passes_up(request(1, "prompts/get", json!({})));
        let prompt = json!({ "messages": [{ "content": block }] });
        assert_redacts(&mut rig, &response(1, prompt), &secret());
    }
}

#[test]
fn every_other_response_is_redacted() {
    let mut rig = Rig::new();
    let schema = json!({ "properties": { "key": { "default": GONE, "enum": [GONE] } } });
    let tool = json!({ "name": "a", "description": GONE, "inputSchema": schema });
    let blob = json!({ "uri": "a:b", "blob": KEPT, "_meta": extras() });
    for (method, result) in [
        ("initialize", json!({ "instructions": GONE, "serverInfo": { "version": GONE } })),
        ("tools/list", json!({ "tools": [tool], "nextCursor": KEPT })),
        ("prompts/list", json!({ "prompts": [{ "name": "a", "title": GONE }] })),
        ("resources/list", json!({ "resources": [{ "uri": format!("db://a/?k={GONE}") }] })),
        ("resources/read", json!({ "contents": [blob], "_meta": extras() })),
        ("completion/complete", json!({ "completion": { "values": [GONE] } })),
        ("tasks/get", json!({ "taskId": KEPT, "status": "working", "_meta": extras() })),
        ("skills/get", json!({ "skill": { "body": GONE } })),
        ("acme/unknown", json!([GONE])),
    ] {
        rig.passes_up(request(KEPT, method, json!({ "uri": "a:b" })));
        assert_redacts(&mut rig, &response(KEPT, result), "ACME-12345678");
    }
}

#[test]
fn the_servers_requests_and_notifications_are_redacted() {
    let mut rig = Rig::new();
    let used = json!({ "type": "tool_use", "id": KEPT, "name": "a", "input": { "id": GONE } });
    let login = json!({ "mode": "url", "url": KEPT, "elicitationId": KEPT, "message": GONE });
    for message in [
        request(KEPT, "sampling/createMessage", json!({ "messages": [{ "content": [used] }] })),
        request(KEPT, "sampling/createMessage", json!({ "metadata": { "a": GONE } })),
        request(KEPT, "elicitation/create", login.clone()),
        request(KEPT, "acme/unknown", json!({ "url": GONE, "data": GONE, "blob": GONE })),
        notification("notifications/message", json!({ "logger": GONE, "data": extras()["acme"] })),
        notification("notifications/cancelled", json!({ "requestId": KEPT, "reason": GONE })),
        notification("notifications/resources/updated", json!({ "uri": GONE })),
    ] {
        assert_redacts(&mut rig, &message, &secret());
    }
    rig.passes_up(stateless(call(1, "read", json!({}))));
    let asks = json!({ "a": { "method": "elicitation/create", "params": login } });
    let result =
        json!({ "resultType": "input_required", "requestState": KEPT, "inputRequests": asks });
    assert_redacts(&mut rig, &response(1, result), &secret());
}

#[test]
fn a_secret_that_is_a_common_word_leaves_the_protocol_working() {
    let words = "['postgres', 'text', 'object', '2', 'description', 'progress']";
    let mut rig =
        Rig::with(&format!("[permission]\ndefault = 'allow'\n[redact]\npatterns = {words}"));
    let schema = json!({ "type": "object", "properties": { "text": { "maxLength": 20 } }, "required": ["text"] });
    let tool = json!({ "name": "postgres_query", "description": GONE, "inputSchema": schema });
    for (method, result) in [
        ("initialize", json!({ "protocolVersion": "2025-11-25", "instructions": GONE })),
        ("tools/list", json!({ "tools": [tool] })),
        ("resources/list", json!({ "resources": [{ "uri": "postgres://db", "size": 12 }] })),
        ("prompts/get", json!({ "messages": [{ "content": { "type": "text", "text": GONE } }] })),
    ] {
        rig.passes_up(request(2, method, json!({})));
        assert_redacts(&mut rig, &response(2, result), "postgres");
    }
    let progress = json!({ "progressToken": 2, "progress": 2, "_meta": { "name": GONE } });
    assert_redacts(&mut rig, &notification("notifications/progress", progress), "postgres");
}

#[test]
fn the_first_of_two_equal_keys_hides_no_secret() {
    let mut rig = Rig::new();
    for result in [
        r#"{"content":[{"type":"text","text":"<secret>","text":"fine"}]}"#,
        r#"{"content":[[{"type":"text","text":"<secret>","text":"fine"}]]}"#,
        r#"{"content":[{"type":"resource","resource":{"text":"<secret>","text":"fine"}}]}"#,
        r#"{"structuredContent":{"a":"<secret>","a":"fine"}}"#,
        r#"{"structuredContent":"<secret>","structuredContent":"fine"}"#,
    ] {
        let line = rig.relayed("read", result.replace(GONE, &secret()));
        assert!(!line.contains(&secret()), "{line}");
    }
}
