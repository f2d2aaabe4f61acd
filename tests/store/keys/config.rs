//! `[[idempotency]]`, and `tower-tool outcomes`.

use tower_tool::policy::Answer;

use super::*;

on_both_databases!(the_section_keys_its_tools_by_their_arguments);

async fn the_section_keys_its_tools_by_their_arguments(db: Db) {
    let sections = "approvals = true\n[[idempotency]]\ntool = ['refund', 'ship']\nkey = 'order'";
    let host = Host::of(db.config(sections)).await;
    db.answer(&host.park(order("17", 5)).await, Answer::Once).await;
    host.send(order("17", 5)).await.unwrap();
    assert!(is_replay(&host.send(order("17", 5)).await));
    let as_number = refund_with(json!({ "order": 17, "amount": 5 }));
    assert_eq!(refusal(&host.send(as_number).await), Some(KeyRefusal::OtherInput));

    for (tool, is_keyed) in [("ship", true), ("search", false)] {
        host.send(ToolCall::from_json(tool, "{}")).await.unwrap();
        assert_eq!(is_replay(&host.send(ToolCall::from_json(tool, "{}")).await), is_keyed);
    }
    assert_eq!(host.tool.call_count(), 4);
}

#[test]
fn a_key_of_no_arguments_is_an_error() {
    let text = "[permission]\ndefault = 'allow'\n[[idempotency]]\ntool = 'refund'\nkey = []";
    let error = tower_tool::config::Config::from_toml(text, ".").unwrap_err();
    assert!(error.to_string().contains("at least one argument"), "{error}");
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn a_person_lists_and_settles_unknown_outcomes_at_the_terminal() {
    let db = Db::sqlite().await.unwrap();
    db.config("");
    let outcomes = |arguments: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.current_dir(db.folder.path()).args(["outcomes", "--config", "tower-tool.toml"]);
        let output = command.args(arguments).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    };
    let cut_short = MockTool::answering(|_| Err(tower_tool::ToolError::cancelled()));
    let first = keyed(by_order(&db), &cut_short).await;
    let calls = [order("A\u{9b}", 1), order("B", 1)];
    let mut keys = Vec::new();
    for call in &calls {
        first.send(call.clone()).await.unwrap_err();
        keys.push(unknown_key(&first.send(call.clone()).await));
    }
    let (_, list) = outcomes(&["list", "--attribute", "tenant=acme"]);
    assert!(list.is_ascii() && keys.iter().all(|key| list.contains(key)), "{list}");
    assert_eq!(outcomes(&["list", "--json", "--user", "u-2"]).1, "[]\n");

    assert_eq!(outcomes(&["run-again", &keys[0]]).0, Some(0));
    assert_eq!(
        outcomes(&["confirm", &keys[1], "--result", "paid by hand", "--user", "u-2"]).0,
        Some(0)
    );
    assert_eq!(outcomes(&["run-again", &keys[1]]).0, Some(2));
    let mut log = std::process::Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    let log = String::from_utf8(log.args(["log", &db.url]).output().unwrap().stdout).unwrap();
    assert!(log.contains(&format!("no effect   [key {}]  [settled by ", keys[0])), "{log}");
    assert!(
        log.contains(&format!(
            "confirmed   [key {}]  [settled by u-2]  [unverified, login ",
            keys[1]
        )),
        "{log}"
    );
    let second = keyed(by_order(&db), &MockTool::new()).await;
    for (call, text) in calls.into_iter().zip(["ok", "paid by hand"]) {
        assert_eq!(second.send(call).await.unwrap().to_text(), text);
    }
}
