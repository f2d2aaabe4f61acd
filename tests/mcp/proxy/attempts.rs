//! Settings under which one request is not one call at the server.

use super::*;

fn with(section: &str) -> Rig {
    Rig::with(&format!("{CONFIG}\n{section}"))
}

const RETRY: &str = "[retry]\nattempts = 3\nbackoff = \"1ms\"\nassume_idempotent = \"fetch\"";

fn failure(id: impl Into<Value>) -> Value {
    response(id, json!({ "content": [], "isError": true }))
}

/// The id of the next attempt, which must be a new one.
fn next_attempt(rig: &Rig, tool: &str) -> Value {
    let attempt = rig.server.json();
    assert!(attempt["id"].is_string());
    assert_eq!(attempt, call(attempt["id"].clone(), tool, json!({ "n": 1 })));
    attempt["id"].clone()
}

#[test]
fn a_retry_has_an_id_of_its_own_and_the_client_gets_one_response() {
    let mut rig = with(RETRY);
    rig.passes_up(call(1, "fetch", json!({ "n": 1 })));
    rig.server.send(failure(1));
    let second = next_attempt(&rig, "fetch");
    rig.server.send(failure(second.clone()));
    let third = next_attempt(&rig, "fetch");
    assert_ne!(second, third);
    rig.server.send(response(third, text("at last")));
    assert_eq!(rig.client.json(), response(1, text("at last")));

    rig.passes_up(call(2, "pay", json!({})));
    rig.passes_down(failure(2));
    rig.assert_quiet();
}

#[test]
fn a_cancellation_reaches_the_attempt_that_runs() {
    let mut rig = with(RETRY);
    rig.passes_up(call(1, "fetch", json!({ "n": 1 })));
    rig.server.send(failure(1));
    let second = next_attempt(&rig, "fetch");
    rig.client.send(cancel(1));
    assert_eq!(rig.server.json()["params"]["requestId"], second);
    rig.server.send(response(second, text("late")));
    rig.assert_quiet();
}

#[test]
fn the_late_result_of_a_timed_out_attempt_is_not_taken_for_the_next() {
    let mut rig = with(&format!(
        "{RETRY}\n[[routes]]\ntool = \"slow\"\non_failure = \"quick\"\n[timeout.tools]\nfetch = \"1s\""
    ));
    rig.passes_up(call(1, "fetch", json!({ "n": 1 })));
    assert_eq!(rig.server.json()["params"]["requestId"], 1);
    let second = next_attempt(&rig, "fetch");
    rig.server.send(format!("{}\n{}", response(1, text("late")), response(second, text("fresh"))));
    assert_eq!(rig.client.json(), response(1, text("fresh")));

    rig.passes_up(call(2, "slow", json!({ "n": 1 })));
    rig.server.send(failure(2));
    let fallback = next_attempt(&rig, "quick");
    rig.server.send(response(fallback, text("instead")));
    let answer = rig.client.json();
    assert_eq!(
        (&answer["id"], &answer["result"]["content"][0]["text"]),
        (&json!(2), &json!("instead"))
    );
}

#[test]
fn limits_count_the_calls_of_the_connection() {
    let mut rig = with("[[limits]]\nconcurrency = 1\ncalls = 3");
    rig.passes_up(call(1, "a", json!({})));
    rig.client.send(format!(
        "{}\n{}\n{}",
        call(2, "b", json!({})),
        cancel(2),
        call(3, "c", json!({}))
    ));
    rig.assert_quiet();
    rig.passes_down(response(1, text("a")));
    assert_eq!(rig.server.json()["id"], 3);
    rig.passes_down(response(3, text("c")));
    // The call that was cancelled in the queue has cost nothing.
    rig.passes_up(call(4, "d", json!({})));
    rig.passes_down(response(4, text("d")));
    rig.client.send(call(5, "e", json!({})));
    assert_eq!(rig.client.json()["result"]["isError"], true);
    rig.assert_quiet();
}
