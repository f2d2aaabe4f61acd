//! A server may resolve a relative path from any root that the client has given it.

use super::*;

fn rig() -> (Rig, Value) {
    let rig = Rig::with(&format!("{CONFIG}\n[[permission.deny]]\npath = 'top secret/**'"));
    let uri = format!("file://{}/top%20secret", rig.folder.path().display());
    (rig, json!({ "roots": [{ "uri": uri }] }))
}

fn read(id: i32) -> Value {
    call(id, "read", json!({ "path": "key" }))
}

fn give(rig: &mut Rig, roots: Value) {
    rig.passes_down(request("r", "roots/list", json!({})));
    rig.passes_up(response("r", roots));
}

#[test]
fn a_relative_path_is_judged_from_every_root_given_so_far() {
    let (mut rig, roots) = rig();
    rig.passes_up(read(1));
    give(&mut rig, roots);
    give(&mut rig, json!({ "roots": [{ "uri": "file:///usr" }] }));
    for denied in [read(2), call(2, "read", json!({ "path": "top secret/key" }))] {
        rig.client.send(denied);
        assert_tool_error(&rig.client.json(), "denied");
    }
    rig.assert_quiet();
    rig.passes_up(call(3, "read", json!({ "path": "/usr/key" })));
}

#[test]
fn a_stateless_call_is_judged_again_when_its_repeat_brings_roots() {
    let (mut rig, roots) = rig();
    rig.passes_up(stateless(read(1)));
    let asked = json!({ "resultType": "input_required", "inputRequests": { "r": { "method": "roots/list" } } });
    rig.passes_down(response(1, asked));
    let mut repeat = stateless(read(2));
    repeat["params"]["inputResponses"] = json!({ "r": roots });
    rig.client.send(repeat);
    assert_tool_error(&rig.client.json(), "denied");
    rig.assert_quiet();
}

#[test]
fn a_call_that_waited_while_roots_came_is_not_sent() {
    let (mut rig, roots) = rig();
    rig.passes_up(request(0, "initialize", json!({ "capabilities": { "elicitation": {} } })));
    rig.client.send(call(1, "deploy", json!({ "path": "key" })));
    let question = rig.client.json()["id"].take();
    give(&mut rig, roots);
    rig.client.send(response(question, yes()));
    assert_tool_error(&rig.client.json(), "roots changed");
    rig.assert_quiet();
}
