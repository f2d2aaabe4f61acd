//! What is sent, and that no call waits for it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;

use super::*;

#[tokio::test]
async fn calls_arrive_in_the_background_under_the_tokens_user() {
    on_both(async |db| {
        let (_team, reader, laptop) = start(&db).await;
        laptop.call(0..3);
        let has_all = async || reader.shipped_lines().await == [laptop.outbox_text()];
        eventually("the lines arrived", has_all).await;
        reader.assert_has_all(&laptop, 3).await;
        for call in reader.shipped_calls().await {
            assert_eq!([&call["user"], &call["outcome"]], ["ann", "succeeded"]);
        }

        let page = reader.get("/machines").await.text;
        let policy = matches(r#""policy":"(\w+)""#, &laptop.outbox_text()).remove(0);
        for shown in ["ann", "desk", env!("CARGO_PKG_VERSION"), &policy, &laptop.head()] {
            assert!(page.contains(&format!(">{shown}<")), "{shown}: {page}");
        }
        fs::write(laptop.path("ann.jsonl.gz"), &reader.downloads().await[0]).unwrap();
        assert!(laptop.command("verify ann.jsonl.gz").output().unwrap().status.success());
        let log = laptop.command("log ann.jsonl.gz --json").output().unwrap();
        assert_eq!(log.stdout.lines().count(), 3);
    })
    .await;
}

#[tokio::test]
async fn the_calls_of_other_projects_and_those_from_before_stay_on_the_laptop() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    fs::create_dir_all(laptop.journal().parent().unwrap()).unwrap();
    fs::copy("tests/journal/version_1.jsonl", laptop.journal()).unwrap();
    for project in ["work", "private", "stranger"] {
        fs::create_dir(laptop.path(project)).unwrap();
        let file = fs::read_to_string(laptop.path("team.toml")).unwrap();
        let file = if project == "private" { "" } else { &file };
        fs::write(laptop.path(project).join("tower-tool.toml"), file).unwrap();
    }
    assert!(
        laptop.command("trust").current_dir(laptop.path("work")).output().unwrap().status.success()
    );
    for number in 0..3 {
        laptop.call_with("hook --agent claude --root private", 100..101);
        laptop.call_with("hook --agent claude --root stranger", 101..102);
        laptop.call_with("hook --agent claude --root work", number..number + 1);
    }
    laptop.upload();
    reader.assert_has_all(&laptop, 3).await;
    assert!(!laptop.outbox_text().contains("case-10"));
    assert!(fs::read_to_string(laptop.journal()).unwrap().contains("case-100"));
}

#[tokio::test]
async fn every_kind_of_journal_is_sent() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    laptop.call_with("hook --agent claude --config team.toml --journal logs/a.jsonl", 0..1);
    laptop.call_with("hook --agent claude --config team.toml --journal b.jsonl", 1..2);
    let piped = "hook --agent claude --config team.toml --journal /dev/stderr";
    laptop.hook(piped, &laptop.event("PreToolUse", 2));
    laptop.configure("store.url = 'sqlite:own.db'\njournal.store = true");
    laptop.hook(
        piped,
        &json!({ "hook_event_name": "SessionStart", "session_id": "s", "source": "startup" }),
    );
    laptop.call(3..5);
    laptop.upload();
    reader.assert_has_all(&laptop, 5).await;
    assert!(laptop.outbox_text().contains("audit.session"));
    let page = reader.get("/machines").await.text;
    assert!(page.contains("logs/a.jsonl") && page.contains("b.jsonl"), "{page}");
}

#[tokio::test]
async fn a_proxys_calls_arrive_also_if_it_is_killed() {
    const SERVER: &str = r#"while read -r line; do
        id=$(printf %s "$line" | sed 's/.*"id":\("[^"]*"\|[0-9]*\).*/\1/')
        printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[],"tools":[{"name":"note","inputSchema":{"type":"object"}}]}}\n' "$id"
    done"#;
    for tables in ["", "store.url = 'sqlite:own.db'\njournal.store = true"] {
        let db = Db::sqlite();
        let (_team, reader, laptop) = start(&db).await;
        laptop.configure(tables);
        let mut proxy = laptop.command("proxy --config team.toml -- sh -c");
        let mut proxy =
            proxy.arg(SERVER).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut answers = BufReader::new(proxy.stdout.take().unwrap()).lines();
        for id in 0..3 {
            let params = json!({ "name": "note", "arguments": { "text": format!("case-{id}") } });
            let call =
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            writeln!(proxy.stdin.as_ref().unwrap(), "{call}").unwrap();
            let answer = answers.next().unwrap().unwrap();
            assert!(answer.contains("result") && !answer.contains("isError"), "{answer}");
        }
        proxy.kill().unwrap();
        proxy.wait().unwrap();
        eventually("the calls arrived", async || reader.shipped_numbers().await == [0, 1, 2]).await;
    }
}

#[tokio::test]
async fn a_line_that_is_larger_than_a_request_arrives_shortened() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    laptop.call_padded(0, 5 << 20);
    laptop.call(1..2);
    laptop.upload();
    reader.assert_has_all(&laptop, 2).await;
    let sent = laptop.outbox_text();
    assert!(sent.lines().all(|line| line.len() < 1 << 20));
    assert!(sent.contains(r#""altered":{"":"unspecified"}"#) && sent.contains("more bytes]"));
    assert!(laptop.journal().metadata().unwrap().len() > 5 << 20);
}

#[tokio::test]
async fn a_torn_line_is_passed_over() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    laptop.call(0..1);
    for file in [laptop.journal(), laptop.outbox("outbox.jsonl")] {
        let mut file = fs::File::options().append(true).open(file).unwrap();
        file.write_all(br#"{"v":1,"runtime":"clau"#).unwrap();
    }
    laptop.upload();
    laptop.call(1..2);
    laptop.upload();
    assert_eq!(reader.shipped_numbers().await, [0, 1]);
    assert_eq!(reader.findings().await, [""; 0]);
}

#[tokio::test]
async fn a_server_that_never_answers_holds_neither_the_hook_nor_its_pipes() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let laptop = Laptop::new(&url, &format!("ttteam_{}", "0".repeat(64)));
    // The hook also inherits its output under another number, as a careless parent leaves it.
    let mut shell = laptop.in_home("sh");
    shell.args(["-c", r#""$0" hook --agent claude --config team.toml 7>&1"#]);
    shell.arg(env!("CARGO_BIN_EXE_tower-tool"));
    assert!(laptop.feed(shell, &laptop.event("PreToolUse", 0)).status.success());
    let _unanswered = server.accept().unwrap();
    laptop.call(1..3);
    assert!(laptop.has_sender());
    drop(server);
}

#[tokio::test]
async fn a_call_whose_copy_cannot_be_written_is_refused() {
    let laptop = Laptop::new("http://127.0.0.1:1", "");
    let _held = laptop.hold_senders();
    fs::create_dir(laptop.outbox("outbox.jsonl")).unwrap();
    let hook = laptop.command("hook --agent claude --config team.toml");
    let output = laptop.feed(hook, &laptop.event("PreToolUse", 0));
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("outbox.jsonl"), "{output:?}");
}

#[tokio::test]
async fn the_built_in_level_guards_the_outbox() {
    let laptop = Laptop::new("http://127.0.0.1:1", "");
    let _held = laptop.hold_senders();
    let input = json!({ "file_path": laptop.outbox("progress.json"), "content": "" });
    let checked = laptop.command("check write").arg(input.to_string()).output().unwrap();
    let answer = String::from_utf8_lossy(&checked.stdout);
    assert!(answer.starts_with("deny") && answer.contains("built-in"), "{checked:?}");
}
