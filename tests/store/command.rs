//! `tower-tool approvals`.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tower_tool::ErrorKind;
use tower_tool::policy::Answer;
use tower_tool::store::Store;
use tower_tool::testing::MockTool;

use crate::store::support::*;

on_both_databases!(a_person_lists_approves_declines_and_withdraws);

pub fn real_login() -> String {
    let login = Command::new("id").arg("-un").output().unwrap().stdout;
    String::from_utf8(login).unwrap().trim().into()
}

fn approvals(db: &Db, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command.current_dir(db.folder.path()).arg("approvals").args(arguments);
    command.env("USER", "manager").env("XDG_STATE_HOME", db.folder.path());
    command.env("STORE_ADDRESS", &db.url).output().unwrap()
}

#[track_caller]
fn printed(db: &Db, arguments: &[&str]) -> String {
    let output = approvals(db, &[arguments, &["--config", "tower-tool.toml"]].concat());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn listed(db: &Db, flags: &[&str]) -> Vec<Value> {
    serde_json::from_str(&printed(db, &[&["list", "--json"], flags].concat())).unwrap()
}

async fn a_person_lists_approves_declines_and_withdraws(db: Db) {
    let host = Host::of(db.config("approvals = true")).await;
    assert!(listed(&db, &[]).is_empty());
    let id = host.park(refund(500)).await;
    let [row] = &*listed(&db, &["--user", "u-17", "--attribute", "tenant=acme"]) else { panic!() };
    let shown = ["id", "tool", "input", "user"].map(|field| &row[field]);
    assert_eq!(json!(shown), json!([id, "refund", { "amount": 500 }, "u-17"]));
    assert!(listed(&db, &["--attribute", "tenant=globex"]).is_empty());

    // As `"$(cat edit.json)"` gives a file that was saved on Windows.
    printed(&db, &["approve", &id, "--edit", "\u{feff}{\"amount\": 50}\r", "--comment", "a part"]);
    host.send(refund(500)).await.unwrap();
    let answer = db.store().approvals().get(&id).await.unwrap().answer().cloned();
    let edit = Answer::Edit(json!({ "amount": 50 }));
    assert_eq!(answer, Some(edit.by_unverified("manager", real_login()).with_comment("a part")));

    let id = host.park(refund(500)).await;
    printed(&db, &["decline", &id, "--message", "once is enough", "--user", "u-2"]);
    let error = host.send(refund(500)).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Declined && error.to_string().contains("once is enough"));
    assert_eq!((listed(&db, &[]).len(), listed(&db, &["--all"]).len()), (0, 2));

    printed(&db, &["withdraw", &id]);
    host.park(refund(500)).await;
    assert_eq!(host.tool.inputs(), [json!({ "amount": 50 })]);
}

#[tokio::test]
async fn the_list_stays_text_and_says_what_it_does_not_show() {
    let db = Db::sqlite().await.unwrap();
    let host = Host::of(db.config("approvals = true")).await;
    let input = json!({ "a": "\u{1b}[2J\u{9b}\u{202e}", "b": made_up_token() });
    host.park(refund_with(input).with_server("x\n  tool     read")).await;
    host.park(refund_with(json!({ "text": " ".repeat(300_000) }))).await;

    let list = printed(&db, &["list"]);
    assert!(list.replace('…', "").is_ascii(), "{list}");
    assert!(!list.contains('\u{1b}') && !list.contains(&made_up_token()), "{list}");
    assert_eq!(list.lines().filter(|line| line.starts_with("  tool ")).count(), 2, "{list}");
    assert!(list.contains("NOT WHOLE") && list.contains("runs with secrets"), "{list}");
}

#[tokio::test]
async fn an_answer_that_is_not_taken_fails_with_the_cause() {
    let db = Db::sqlite().await.unwrap();
    let id = Host::of(db.config("approvals = true")).await.park(refund(500)).await;
    printed(&db, &["decline", &id]);
    fs::write(db.folder.path().join("plain.toml"), "[permission]\ndefault = 'ask'").unwrap();

    let cases: [(&[&str], _, _); 5] = [
        (&["approve", &id], "tower-tool.toml", "it is declined, and `manager` answered it"),
        (&["approve", "123"], "tower-tool.toml", "there is no approval `123`"),
        (&["approve", &id, "--edit", "{"], "tower-tool.toml", "not valid JSON"),
        (&["list", "--attribute", "tenant"], "tower-tool.toml", "NAME=VALUE"),
        (&["list"], "plain.toml", "has no [store] section"),
    ];
    for (arguments, file, cause) in cases {
        let output = approvals(&db, &[&["--config", file], arguments].concat());
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[tokio::test]
async fn the_store_is_in_the_state_folder_unless_the_file_or_a_variable_says_otherwise() {
    let db = Db::sqlite().await.unwrap();
    let default = Store::sqlite(db.folder.path().join("tower-tool/state.db"));
    let here = Host::with(asking, default.approver(), MockTool::new()).await.park(refund(1)).await;
    let there = Host::on(&db).await.park(refund(1)).await;

    assert!(String::from_utf8_lossy(&approvals(&db, &["list"]).stdout).contains(&here));
    for (keys, id) in [("", here), ("url_env = 'STORE_ADDRESS'", there)] {
        let text = format!("[permission]\ndefault = 'ask'\n[store]\n{keys}");
        fs::write(db.folder.path().join("tower-tool.toml"), text).unwrap();
        assert_eq!(listed(&db, &[])[0]["id"], id);
    }
}

#[tokio::test]
async fn the_person_is_named_also_where_the_environment_is_empty() {
    let db = Db::sqlite().await.unwrap();
    let id = Host::of(db.config("approvals = true")).await.park(refund(500)).await;
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command.env_clear().current_dir(db.folder.path());
    command.args(["approvals", "approve", &id, "--config", "tower-tool.toml"]).output().unwrap();

    assert_eq!(listed(&db, &["--all"])[0]["answer"]["by"], real_login());
}
