//! Whose lines an outbox holds, who sends them, and how long it is kept.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::SystemTime;

use serde_json::json;

use super::*;
use crate::team::tokens::command::Laptop as Account;

#[tokio::test]
async fn the_server_gets_a_line_whose_writer_is_killed_or_fails_at_the_journal() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let (_held, hook) = (laptop.hold_senders(), "hook --agent claude --config team.toml");

    // Nobody reads this journal, and the line is more than a pipe holds.
    laptop.configure("redact.detail = 'whole'");
    let mut event = laptop.event("PreToolUse", 0);
    event["tool_input"]["description"] = "some words. ".repeat(10_000).into();
    fs::write(laptop.path("event"), event.to_string()).unwrap();
    let mut stuck = laptop.command(&format!("{hook} --journal /dev/stderr"));
    stuck.stdin(File::open(laptop.path("event")).unwrap()).stderr(Stdio::piped());
    let mut stuck = stuck.spawn().unwrap();
    let is_copied = async || laptop.outbox_text().ends_with('\n');
    eventually("the outbox has the line", is_copied).await;
    stuck.kill().unwrap();
    stuck.wait().unwrap();

    // This journal may not grow, and what it never got must not look like a cut.
    event["tool_input"]["description"] = "some words. ".repeat(100_000).into();
    fs::write(laptop.path("alone.toml"), "permission.default = 'allow'\nredact.detail = 'whole'")
        .unwrap();
    laptop.hook("hook --agent claude --config alone.toml --journal large.jsonl", &event);
    let mut shell = laptop.in_home("sh");
    let script = format!(r#"ulimit -f 1024; exec "$0" {hook} --journal large.jsonl"#);
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_tower-tool")]);
    assert!(!laptop.feed(shell, &laptop.event("PreToolUse", 1)).status.success());
    laptop.call_with(&format!("{hook} --journal large.jsonl"), 2..3);
    assert!(!fs::read_to_string(laptop.path("large.jsonl")).unwrap().contains("case-1"));
    laptop.upload();
    reader.assert_has_all(&laptop, 3).await;
}

#[tokio::test]
async fn what_waits_for_one_user_does_not_go_with_anothers_login() {
    let db = Db::sqlite();
    let (team, reader, _) = start(&db).await;
    let (ann, bob) = (team.log_in("ann", &[]).await, team.log_in("bob", &[]).await);
    let account = Account::of(&team.url, "permission.default = 'allow'");
    let call = |number| account.judge("Bash", json!({ "command": format!("echo case-{number}") }));
    account.log_in(&ann).await;
    let revoked = team.bearer(&account.token()).request(Method::DELETE, "/api/v1/token");
    assert!(revoked.send().await.unwrap().status().is_success());
    call(0);
    account.log_in(&bob).await;
    call(1);
    account.run(&["logout", "--team"]).await.unwrap();
    assert_eq!(reader.shipped_numbers().await, [1]);

    account.log_in(&ann).await;
    account.run(&["upload"]).await.unwrap();
    let users =
        Vec::from_iter(reader.shipped_calls().await.iter().map(|call| call["user"].clone()));
    assert_eq!(users, ["bob", "ann"]);
    assert_eq!(reader.findings().await, [""; 0]);
}

#[tokio::test]
async fn an_old_tokens_outbox_goes_once_it_is_sent_and_unused() {
    let db = Db::sqlite();
    let (team, _reader, mut laptop) = start(&db).await;
    let (ann, mut outboxes, mut held) = (team.log_in("ann", &[]).await, vec![], vec![]);
    for (number, name) in (0..).zip(["sent", "recent", "in-use", "waiting", "present"]) {
        laptop.token = ann.new_ci_token(name).await;
        held.push(laptop.hold_senders());
        laptop.call(number..number + 1);
        if name != "waiting" {
            laptop.upload();
        }
        outboxes.push(laptop.outbox("outbox.jsonl"));
    }
    let proxy = File::open(outboxes[2].with_file_name("writers.lock")).unwrap();
    proxy.lock_shared().unwrap();
    for (outbox, days) in outboxes.iter().zip([31, 29, 31, 31, 31]) {
        let written = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        File::open(outbox).unwrap().set_modified(written).unwrap();
    }
    laptop.upload();
    let left = Vec::from_iter(outboxes.iter().map(|outbox| outbox.parent().unwrap().exists()));
    assert_eq!(left, [false, true, true, true, true]);
}

#[tokio::test]
async fn a_stuck_sender_with_other_proxy_settings_keeps_none_from_starting() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let (_stuck, proxy) = (laptop.hold_senders(), TcpListener::bind("127.0.0.1:0").unwrap());
    laptop.call(0..1);
    let mut hook = laptop.command("hook --agent claude --config team.toml");
    hook.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    assert!(laptop.feed(hook, &laptop.event("PreToolUse", 1)).status.success());
    eventually("both calls arrived", async || reader.shipped_numbers().await == [0, 1]).await;
}
