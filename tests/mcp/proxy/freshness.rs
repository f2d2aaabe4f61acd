//! A list's time to live, and who may cache it.

use super::pins::{VERSION_1, add, pinned};
use super::*;

/// Answers the proxy's own request for the list.
fn list_with(rig: &mut Rig, tool: Value, ttl: u64) {
    let asked = rig.server.json();
    assert_eq!(asked["method"], "tools/list");
    rig.server.send(response(asked["id"].clone(), json!({ "tools": [tool], "ttlMs": ttl })));
}

/// Makes a call that finds the list stale, and that runs.
fn call_after_list(rig: &mut Rig, ttl: u64) {
    rig.client.send(stateless(call(1, "add", json!({}))));
    list_with(rig, add(), ttl);
    assert_eq!(rig.server.json()["method"], "tools/call");
    rig.passes_down(response(1, text("3")));
}

#[test]
fn under_pins_a_stale_list_is_fetched_for_the_call_and_a_changed_tool_does_not_run() {
    let mut rig = pinned(VERSION_1);
    call_after_list(&mut rig, 0);
    rig.client.send(stateless(call(1, "add", json!({}))));
    list_with(&mut rig, tool("add", &["b"]), 0);
    assert_tool_error(&rig.client.json(), "has changed");
    call_after_list(&mut rig, 3_600_000);
    rig.passes_up(stateless(call(1, "add", json!({}))));
}

#[test]
fn under_pins_nothing_runs_on_a_stale_list_that_cannot_be_fetched() {
    let mut rig = pinned(VERSION_1);
    call_after_list(&mut rig, 0);
    rig.client.send(stateless(call(1, "add", json!({}))));
    let id = rig.server.json()["id"].take();
    rig.server.send(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": 1, "message": "no" } }));
    assert_tool_error(&rig.client.json(), "cannot be checked");
    rig.assert_quiet();
}

#[test]
fn a_tool_that_changes_while_a_person_is_asked_does_not_run() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tools.lock"), VERSION_1).unwrap();
    let config = "[permission]\ndefault = 'ask'\n[tools]\npin = 'tools.lock'";
    let mut rig = Rig::unlisted(folder, config, &[]);
    rig.passes_up(request(0, "initialize", json!({ "capabilities": { "elicitation": {} } })));
    rig.passes_down(response(0, json!({})));
    rig.client.send(call(1, "add", json!({})));
    list_with(&mut rig, add(), 0);
    let question = rig.client.json();
    rig.client.send(response(question["id"].clone(), yes()));
    list_with(&mut rig, tool("add", &["b"]), 0);
    assert_tool_error(&rig.client.json(), "has changed");
    rig.assert_quiet();
}

#[test]
fn no_pin_rests_on_a_list_that_a_change_has_overtaken() {
    let mut rig = pinned(VERSION_1);
    rig.passes_up(request("old", "tools/list", json!({})));
    rig.passes_down(notification("notifications/tools/list_changed", json!({})));
    assert_eq!(rig.list(json!([tool("add", &["b"])])), json!([]));
    rig.passes_down(response("old", json!({ "tools": [add()] })));
    rig.client.send(call(1, "add", json!({})));
    list_with(&mut rig, tool("add", &["b"]), 3_600_000);
    assert_tool_error(&rig.client.json(), "has changed");
    rig.assert_quiet();
}

#[test]
fn without_pins_a_list_that_lives_for_no_time_is_not_fetched_for_each_call() {
    let mut rig = Rig::unlisted(tempfile::tempdir().unwrap(), CONFIG, &[]);
    call_after_list(&mut rig, 0);
    rig.passes_up(stateless(call(1, "add", json!({}))));
}

#[test]
fn a_list_that_depends_on_the_rules_is_private_and_lives_for_no_time_if_they_can_change() {
    let hiding = format!("{CONFIG}\n[tools]\nhide_denied = true");
    for (config, flags, scope, ttl) in [
        (CONFIG, &[][..], "public", 500),
        (&hiding, &[], "private", 500),
        (&hiding, &["--watch"], "private", 0),
    ] {
        let mut rig = Rig::with_flags(config, flags);
        let page =
            |scope, ttl| response(1, json!({ "tools": [], "cacheScope": scope, "ttlMs": ttl }));
        rig.passes_up(stateless(request(1, "tools/list", json!({}))));
        rig.server.send(page("public", 500));
        assert_eq!(rig.client.json(), page(scope, ttl));
    }
}
