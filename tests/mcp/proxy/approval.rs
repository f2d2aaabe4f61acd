use super::*;

fn deploy(id: i32) -> Value {
    call(id, "deploy", json!({ "to": "prod\u{202e}" }))
}

fn initialized(version: &str, capabilities: Value) -> Rig {
    let mut rig = Rig::new();
    rig.passes_up(request(
        0,
        "initialize",
        json!({ "protocolVersion": version, "capabilities": capabilities }),
    ));
    rig.passes_down(response(0, json!({ "protocolVersion": version })));
    rig
}

/// A proxy whose client has been asked about call 1, and the id of that question.
fn asking() -> (Rig, Value) {
    let mut rig = initialized("2025-06-18", json!({ "elicitation": {} }));
    rig.client.send(deploy(1));
    let mut question = rig.client.json();
    assert_eq!(question["method"], "elicitation/create");
    let message = question["params"]["message"].as_str().unwrap();
    assert!(
        ["deploy", "it goes live", r"prod\u{202e}"].iter().all(|words| message.contains(words)),
        "{message}"
    );
    let form = &question["params"]["requestedSchema"];
    assert_eq!(
        json!([form["required"], form["properties"]["approve"]["default"]]),
        json!([["approve"], false])
    );
    rig.assert_quiet();
    (rig, question["id"].take())
}

#[test]
fn an_accepted_call_is_sent_as_it_came() {
    let (mut rig, question) = asking();
    rig.client.send(response(question, yes()));
    assert_eq!(rig.server.line(), deploy(1).to_string());
    rig.passes_down(response(1, text("live")));
    assert_eq!(count(&rig.finish(), "approval.resolved"), 1);
}

#[test]
fn the_form_has_the_reason_of_every_rule_that_asks() {
    let second = "[[permission.ask]]\ntool = 'dep*'\nreason = 'it is Friday'";
    let mut rig = Rig::with(&format!("{CONFIG}\n{second}"));
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": { "elicitation": {} } });
    rig.passes_up(request(0, "initialize", hello));
    rig.passes_down(response(0, json!({ "protocolVersion": "2025-06-18" })));
    rig.client.send(deploy(1));
    let message = rig.client.json()["params"]["message"].to_string();
    assert!(message.contains("it goes live; it is Friday"), "{message}");
}

#[test]
fn code_that_the_form_would_hide_as_a_secret_is_refused() {
    let mut rig = initialized("2025-06-18", json!({ "elicitation": {} }));
    let input = json!({ "command": "deploy --password \"abc1$(touch made)\"" });
    rig.client.send(call(1, "deploy", input));
    assert_tool_error(&rig.client.json(), "read that part as code");
    rig.assert_quiet();
}

#[test]
fn every_other_answer_refuses() {
    for (key, answer, words) in [
        ("result", json!({ "action": "decline" }), "declined"),
        ("result", json!({ "action": "cancel" }), "dismissed"),
        ("result", json!({ "action": "accept" }), "without a yes"),
        ("result", json!({ "action": "accept", "content": {} }), "without a yes"),
        ("result", json!({ "action": "accept", "content": { "approve": false } }), "without a yes"),
        ("result", json!({ "action": "decline", "content": { "approve": true } }), "declined"),
        ("result", json!({}), "failed to ask"),
        ("error", json!({ "code": -32601, "message": "no" }), "failed to ask"),
    ] {
        let (mut rig, question) = asking();
        rig.client.send(json!({ "jsonrpc": "2.0", "id": question, key: answer }));
        assert_tool_error(&rig.client.json(), words);
        rig.assert_quiet();
    }
}

#[test]
fn a_cancellation_withdraws_the_question_and_the_call_is_never_sent() {
    let (mut rig, question) = asking();
    rig.client.send(format!("{}\n{}", cancel(1), response(question.clone(), yes())));
    rig.client.send(deploy(2));
    // The answer may be read before the first question is withdrawn.
    let second = std::iter::repeat_with(|| rig.client.json())
        .find(|message| message["method"] == "elicitation/create")
        .unwrap();
    rig.client.send(cancel(2));
    let withdrawn = std::iter::repeat_with(|| rig.client.json())
        .find(|message| message["params"]["requestId"] != question)
        .unwrap();
    assert_eq!(
        (&withdrawn["method"], &withdrawn["params"]["requestId"]),
        (&json!("notifications/cancelled"), &second["id"])
    );
    rig.client.send(response(second["id"].clone(), yes()));
    rig.assert_quiet();
    assert_eq!(count(&rig.finish(), "tool.started"), 0);
}

#[test]
fn closing_during_a_question_ends_the_call_unsent() {
    let journal = asking().0.finish();
    assert_eq!((count(&journal, "tool.failed"), count(&journal, "tool.started")), (1, 0));
}

#[test]
fn a_client_without_forms_is_told_so() {
    for capabilities in [json!({}), json!({ "elicitation": { "url": {} } })] {
        let mut rig = initialized("2025-11-25", capabilities.clone());
        rig.client.send(deploy(1));
        assert_tool_error(&rig.client.json(), "does not support form elicitation");
        let mut stateless = stateless(deploy(2));
        stateless["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities;
        rig.client.send(stateless);
        let refusal = rig.client.json();
        assert_tool_error(&refusal, "does not support form elicitation");
        assert_eq!(refusal["result"]["resultType"], "complete");
        rig.assert_quiet();
    }
}

/// Call `id` again, with `action` as the answer to the one question in `asked`.
fn repeat(id: i32, asked: &Value, action: &str) -> Value {
    assert_eq!(asked["result"]["resultType"], "input_required", "{asked}");
    let (key, question) =
        asked["result"]["inputRequests"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(question["method"], "elicitation/create");
    let mut call = stateless(deploy(id));
    call["params"]["inputResponses"] =
        json!({ key: { "action": action, "content": { "approve": true } } });
    if let Some(state) = asked["result"].get("requestState") {
        call["params"]["requestState"] = state.clone();
    }
    call
}

fn asking_statelessly() -> (Rig, Value) {
    let mut rig = Rig::new();
    rig.client.send(stateless(deploy(1)));
    let asked = rig.client.json();
    rig.assert_quiet();
    (rig, asked)
}

#[test]
fn a_stateless_client_is_asked_in_the_result_and_only_once_for_all_rounds() {
    let (mut rig, asked) = asking_statelessly();
    rig.client.send(repeat(2, &asked, "accept"));
    assert_eq!(rig.server.json(), stateless(deploy(2)));

    let mut own = json!({ "resultType": "input_required", "inputRequests": { "region": { "method": "elicitation/create" } } });
    rig.passes_down(response(2, own.clone()));
    rig.passes_up(repeat(3, &response(2, own.clone()), "accept"));
    own["requestState"] = "the server's".into();
    rig.passes_down(response(3, own.clone()));
    rig.passes_up(repeat(4, &response(3, own), "accept"));
    rig.server.send(response(4, text(&crate::mcp::secret())));
    assert!(rig.client.line().contains("REDACTED"));
    let journal = rig.finish();
    assert_eq!(
        ["tool.requested", "approval.requested", "tool.finished"]
            .map(|event| count(&journal, event)),
        [1; 3]
    );
}

#[test]
fn a_stateless_approval_is_good_for_that_call_and_once() {
    let (mut rig, asked) = asking_statelessly();
    let mut other = repeat(2, &asked, "accept");
    other["params"]["arguments"]["to"] = "elsewhere".into();
    rig.client.send(other);
    assert_tool_error(&rig.client.json(), "for another call");

    let mut invented = repeat(3, &asked, "accept");
    invented["params"]["requestState"] = "approved".into();
    rig.client.send(invented);
    assert_eq!(rig.client.json()["result"]["resultType"], "input_required");

    rig.client.send(repeat(4, &asked, "decline"));
    assert_tool_error(&rig.client.json(), "declined");
    rig.client.send(repeat(5, &asked, "accept"));
    assert_tool_error(&rig.client.json(), "was used");
    assert_eq!(count(&rig.finish(), "tool.started"), 0);
}

#[test]
fn a_stateless_call_that_was_cancelled_cannot_be_approved() {
    let (mut rig, asked) = asking_statelessly();
    rig.client.send(format!("{}\n{}", cancel(1), repeat(2, &asked, "accept")));
    assert_tool_error(&rig.client.json(), "expired");
    rig.assert_quiet();
}
