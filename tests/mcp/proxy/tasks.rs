//! Calls that the server turns into tasks.

use super::*;
use crate::mcp::secret;

fn with_task(config: &str) -> Rig {
    let mut rig = Rig::with(config);
    rig.passes_up(request(1, "tools/call", json!({ "name": "read", "task": { "ttl": 1000 } })));
    rig.passes_down(response(1, json!({ "task": state("working") })));
    rig
}

fn state(status: &str) -> Value {
    json!({ "taskId": "t", "status": status })
}

fn exchange(rig: &mut Rig, method: &str, result: Value) {
    rig.passes_up(request(2, method, json!({ "taskId": "t" })));
    rig.passes_down(response(2, result));
}

/// The one line of the journal that ends the call.
fn ending(rig: Rig) -> Value {
    let mut journal = rig.finish();
    journal.retain(|line| line["event"] == "tool.finished" || line["event"] == "tool.failed");
    assert_eq!(journal.len(), 1);
    journal.remove(0)
}

#[test]
fn the_journal_has_the_tasks_real_ending() {
    let failed = json!({ "content": [{ "type": "text", "text": "no disk" }], "isError": true });
    let mut inside = state("completed");
    inside["result"] = failed.clone();
    for (method, result, event, words) in [
        ("tasks/result", text("built"), "tool.finished", "built"),
        ("tasks/result", failed, "tool.failed", "no disk"),
        ("tasks/get", inside, "tool.failed", "no disk"),
        ("tasks/get", state("failed"), "tool.failed", "task failed"),
        ("tasks/cancel", state("cancelled"), "tool.failed", "cancelled"),
        ("tasks/get", state("completed"), "tool.finished", "not fetched"),
        ("tasks/get", state("working"), "tool.failed", "may have happened"),
    ] {
        let mut rig = with_task(&format!(
            "{CONFIG}\n[retry]\nattempts = 2\nbackoff = '1ms'\nassume_idempotent = 'read'"
        ));
        exchange(&mut rig, "tasks/get", state("working"));
        exchange(&mut rig, method, result);
        let ending = ending(rig);
        assert!(ending["event"] == event && ending.to_string().contains(words), "{ending}");
    }
}

#[test]
fn the_result_of_a_task_is_redacted_however_often_it_arrives() {
    let mut rig = with_task(CONFIG);
    let mut done = state("completed");
    (done["result"], done["statusMessage"]) = (text(&secret()), secret().into());
    rig.passes_up(request(3, "tasks/result", json!({ "taskId": "t" })));
    rig.passes_up(request(4, "tasks/get", json!({ "taskId": "t" })));
    rig.server.send(response(3, text(&secret())));
    rig.server.send(response(4, done.clone()));
    rig.server.send(notification("notifications/tasks", done));
    for _ in 0..3 {
        let line = rig.client.line();
        assert!(line.contains("REDACTED") && !line.contains(&secret()), "{line}");
    }
    let journal = rig.finish();
    assert_eq!(count(&journal, "tool.requested"), 1);
    assert!(!format!("{journal:?}").contains(&secret()));
}

#[test]
fn a_timeout_cancels_the_task() {
    let mut rig = with_task(&format!("{CONFIG}\n[timeout]\ndefault = '2s'"));
    let told = rig.server.json();
    assert_eq!(json!([told["method"], told["params"]]), json!(["tasks/cancel", { "taskId": "t" }]));
    rig.server.send(response(told["id"].clone(), state("cancelled")));
    rig.assert_quiet();
    assert!(ending(rig).to_string().contains("timed_out"));
}
