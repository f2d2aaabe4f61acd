//! The journal in the store, from the configuration file and at the terminal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tower_tool::config::Config;
use tower_tool::policy::Answer;
use tower_tool::testing::MockTool;

use crate::store::cluster::PASSWORD;
use crate::store::journal::{count, payment, replica};
use crate::store::support::*;

on_both_databases!(
    log_report_and_simulate_read_the_store,
    log_follows_the_store,
    log_and_report_show_what_became_of_parked_questions,
    a_name_that_is_typed_at_a_terminal_is_marked_everywhere,
    a_replay_is_not_shown_as_a_run,
    the_proxy_records_in_the_store,
    the_hooks_two_processes_find_their_ticket,
    the_hook_records_a_sessions_start,
    equal_calls_without_ids_each_get_their_ending,
);

const IN_STORE: &str = "[journal]\nstore = true\nrequired = true\nkeep_for = '400d'\n\
                        [events]\nrecord_attributes = ['tenant']";
const CONFIG: [&str; 2] = ["--config", "tower-tool.toml"];

fn command(db: &Db, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command.current_dir(db.folder.path()).args(arguments).env("USER", "manager");
    command.env("XDG_STATE_HOME", db.folder.path()).env_remove("CLAUDE_PROJECT_DIR");
    command
}

#[track_caller]
fn text_of(output: Output) -> String {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn printed(db: &Db, arguments: &[&str]) -> String {
    text_of(command(db, arguments).args(CONFIG).output().unwrap())
}

#[track_caller]
fn logged(db: &Db, flags: &[&str]) -> Vec<Value> {
    let text = printed(db, &[&["log", "--json"], flags].concat());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn host(config: Config) -> Host {
    let (tool, journal) = (MockTool::new(), config.open_journal(None).unwrap());
    let runtime = config.builder().journal(journal).fallback(tool.clone());
    Host { runtime: runtime.start().await.unwrap(), tool }
}

async fn log_report_and_simulate_read_the_store(db: Db) {
    let host = host(db.config(&format!("scope = 'shop'\n{IN_STORE}"))).await;
    for (amount, tenant) in [(1, "acme"), (2, "globex"), (3, "acme")] {
        host.send(payment(amount, tenant).with_session_id(format!("chat-{amount}"))).await.unwrap();
    }
    host.runtime.shutdown().await;
    let kept_for = "SELECT CAST(kept_for / 86400000 AS TEXT) FROM tower_tool_journal_minutes";
    assert_eq!(db.direct().await.texts(kept_for).await[0], "400");

    let amounts = |flags: &[&str]| {
        json!(Vec::from_iter(logged(&db, flags).iter().map(|call| &call["input"]["amount"])))
    };
    assert_eq!(amounts(&["--since", "1h"]), json!([1, 2, 3]));
    assert_eq!(amounts(&["--attribute", "tenant=acme"]), json!([1, 3]));
    assert_eq!(amounts(&["--session", "chat-2"]), json!([2]));
    let report = printed(&db, &["report", "--json", "--attribute", "tenant=globex"]);
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["calls"], 1);

    let by_address = |more: &[&str]| {
        text_of(command(&db, &["log", "--json", &db.url]).args(more).output().unwrap())
            .lines()
            .count()
    };
    assert_eq!([by_address(&[]), by_address(&["--scope", "shop"])], [0, 3]);
    assert!(
        !text_of(command(&db, &["diff", &db.url, &db.url]).output().unwrap()).contains(PASSWORD)
    );
    let missing = format!("{}_missing", db.url);
    for arguments in [&["log", &missing][..], &["report", &missing], &["log", &db.url, "a.jsonl"]] {
        let output = command(&db, arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(!String::from_utf8_lossy(&output.stderr).contains(PASSWORD), "{output:?}");
    }

    db.config("scope = 'shop'\n[[permission.deny]]\ntool = 'pay'\nwhen = 'input.amount > 2'");
    let output = command(&db, &["simulate"]).args(CONFIG).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("amount: 3"), "{output:?}");
}

async fn log_follows_the_store(db: Db) {
    db.config("");
    let runtime = replica(&db.store()).await;
    let mut log = command(&db, &["log", "--follow", "--json", "--attribute", "tenant=acme"]);
    let mut log = log.args(CONFIG).stdout(Stdio::piped()).spawn().unwrap();
    let mut rows = BufReader::new(log.stdout.take().unwrap()).lines();
    let mut amounts = Vec::new();
    for amount in 1..=3 {
        runtime.execute(payment(0, "globex")).await.unwrap();
        runtime.execute(payment(amount, "acme")).await.unwrap();
        let row: Value = serde_json::from_str(&rows.next().unwrap().unwrap()).unwrap();
        amounts.push(row["input"]["amount"].clone());
    }
    log.kill().unwrap();
    log.wait().unwrap();
    assert_eq!(amounts, [1, 2, 3]);
}

async fn log_and_report_show_what_became_of_parked_questions(db: Db) {
    let (host, mut ids) = (host(db.config(&format!("approvals = true\n{IN_STORE}"))).await, vec![]);
    for amount in 0..4 {
        ids.push(host.park(refund(amount)).await);
    }
    assert!(host.runtime.events().flush(PATIENCE).await);
    printed(&db, &["approvals", "approve", &ids[0], "--comment", "fine\u{1b}[2J"]);
    db.answer(&ids[1], Answer::Decline("too much".into()).by("u-2")).await;
    printed(&db, &["approvals", "withdraw", &ids[2]]);
    host.send(refund(0)).await.unwrap();
    host.runtime.shutdown().await;
    db.advance(72 * HOUR).await;
    assert!(db.store().approvals().pending().await.unwrap().is_empty());

    let story = |id: &str| {
        let rows = logged(&db, &["--approval", id, "--attribute", "tenant=acme"]);
        json!(Vec::from_iter(rows.iter().map(|row| &row["outcome"])))
    };
    assert_eq!(story(&ids[0]), json!(["pending", "approved", "succeeded"]));
    assert_eq!(story(&ids[1]), json!(["pending", "declined"]));
    assert_eq!(story(&ids[2]), json!(["pending", "withdrawn"]));
    assert_eq!(story(&ids[3]), json!(["pending", "expired"]));
    assert!(logged(&db, &["--approval", &ids[0], "--attribute", "tenant=globex"]).is_empty());
    assert_eq!(logged(&db, &["--outcome", "declined,succeeded"]).len(), 1);

    let (rows, login) = (printed(&db, &["log"]), super::command::real_login());
    let answer = format!(
        "[approval {}]  [approved by manager]  [unverified, login {login}]  \"fine",
        ids[0]
    );
    assert!(rows.contains(&answer) && rows.contains("[declined by u-2]"), "{rows}");
    let withdrawal = format!("[withdrawn by manager]  [unverified, login {login}]");
    assert!(rows.contains(&withdrawal), "{rows}");
    assert!(!rows.contains('\u{1b}'));
    let screen = printed(&db, &["report"]);
    assert!(screen.contains("1 approved, 1 declined, 1 withdrawn, 1 expired"), "{screen}");
    let report: Value = serde_json::from_str(&printed(&db, &["report", "--json"])).unwrap();
    let manager =
        json!({ "by": "manager", "unverified_login": login, "approved": 1, "declined": 0 });
    assert_eq!([&report["calls"], &report["parked_questions"]["people"][0]], [&json!(5), &manager]);

    let days = "SELECT DISTINCT CAST(kept_for / 86400000 AS TEXT) FROM tower_tool_journal_minutes";
    assert_eq!(db.direct().await.texts(days).await, ["400"]);
}

async fn a_name_that_is_typed_at_a_terminal_is_marked_everywhere(db: Db) {
    let host = host(db.config(&format!("approvals = true\n{IN_STORE}"))).await;
    let (typed, real) = (host.park(refund(1)).await, host.park(refund(2)).await);
    printed(&db, &["approvals", "approve", &typed, "--user", "cto", "--edit", r#"{"amount": 0}"#]);
    db.answer(&real, Answer::Once.by("cto")).await;
    for amount in [1, 2] {
        host.send(refund(amount)).await.unwrap();
    }
    host.runtime.shutdown().await;

    // `USER` says "manager", and anybody can set that.
    let login = super::command::real_login();
    for (id, login) in [(&typed, json!(login)), (&real, Value::Null)] {
        let [_, answered, call] = &*logged(&db, &["--approval", id]) else { panic!() };
        for answer in [answered, &call["question"]] {
            assert_eq!([&answer["by"], &answer["unverified_login"]], [&json!("cto"), &login]);
        }
    }
    let mark = format!("unverified, login {login}");
    assert_eq!(printed(&db, &["log"]).matches(&format!("by cto]  [{mark}]")).count(), 2);
    let report = printed(&db, &["report"]);
    let marked =
        report.lines().filter(|row| row.starts_with("cto ")).map(|row| row.ends_with(&mark));
    assert_eq!(Vec::from_iter(marked), [true, false], "{report}");
    let list = printed(&db, &["approvals", "list", "--all"]);
    assert_eq!(
        list.matches(&format!("UNVERIFIED: the login {login} gave it")).count(),
        1,
        "{list}"
    );
    let late = db.store().approvals().answer(&typed, Answer::Once).await.unwrap_err();
    assert!(late.to_string().contains("`cto` answered it (unverified, login"), "{late}");
}

async fn a_replay_is_not_shown_as_a_run(db: Db) {
    let keyed = "[[idempotency]]\ntool = 'pay'\nkey = ['amount']";
    let host = host(db.config(&format!("{IN_STORE}\n{keyed}"))).await;
    for _ in 0..2 {
        host.send(payment(1, "acme")).await.unwrap();
    }
    host.runtime.shutdown().await;

    assert_eq!((host.tool.call_count(), count(&db, "audit.call").await), (1, 1));
    let calls = logged(&db, &[]);
    assert_eq!(json!([calls[0]["replayed"], calls[1]["replayed"]]), json!([null, true]));
    assert_eq!(printed(&db, &["log"]).matches("[replayed, not run]").count(), 1);
    let report: Value = serde_json::from_str(&printed(&db, &["report", "--json"])).unwrap();
    assert_eq!(report["replayed_calls"], 1);

    db.config("[[permission.ask]]\ntool = 'pay'");
    let output = command(&db, &["simulate"]).args(CONFIG).output().unwrap();
    let listed = String::from_utf8_lossy(&output.stdout).matches("amount: 1").count();
    assert_eq!(listed, 1, "{output:?}");
}

async fn the_proxy_records_in_the_store(db: Db) {
    db.config(IN_STORE);
    // A server that answers each request with an empty list of tools or an empty result.
    let answer = r#"s/.*"id":\("[^"]*"\|[0-9]*\).*/{"jsonrpc":"2.0","id":\1,"result":{"tools":[],"content":[]}}/"#;
    let mut proxy = command(&db, &["proxy", "--attribute", "tenant=acme"]);
    proxy.args(CONFIG).args(["--", "sed", "-u", answer]);
    let mut proxy = proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let params = json!({ "name": "search", "arguments": {} });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    writeln!(proxy.stdin.as_mut().unwrap(), "{request}").unwrap();
    BufReader::new(proxy.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(count(&db, "audit.call").await, 1);
    assert!(proxy.wait().unwrap().success());

    let [call] = &logged(&db, &["--attribute", "tenant=acme"])[..] else { panic!() };
    assert_eq!([&call["tool"], &call["agent"], &call["outcome"]], ["search", "mcp", "succeeded"]);
}

fn hook(db: &Db, agent: &str, event: &Value) -> Output {
    let mut hook = command(db, &["hook", "--agent", agent, "--journal", "unused.jsonl"]);
    hook.args(CONFIG).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut hook = hook.spawn().unwrap();
    hook.stdin.take().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    hook.wait_with_output().unwrap()
}

async fn the_hooks_two_processes_find_their_ticket(db: Db) {
    db.config(IN_STORE);
    let event = |name: &str, id: &str| {
        json!({
            "hook_event_name": name, "session_id": "s", "cwd": db.folder.path(), "tool_use_id": id,
            "tool_name": "Bash", "tool_input": { "command": format!("echo {id}") },
            "tool_response": { "stdout": id, "stderr": "" },
        })
    };
    for (name, id) in [("PreToolUse", "a"), ("PreToolUse", "b"), ("PostToolUse", "a")] {
        text_of(hook(&db, "claude", &event(name, id)));
    }
    let calls = logged(&db, &[]);
    let shown = calls.iter().map(|call| [&call["input"]["command"], &call["outcome"]]);
    assert_eq!(
        json!(Vec::from_iter(shown)),
        json!([["echo a", "succeeded"], ["echo b", "unknown"]])
    );
    assert_eq!(count(&db, "tool.requested").await, 2);
    assert!(!db.folder.path().join("unused.jsonl").exists());

    db.direct().await.execute("ALTER TABLE tower_tool_journal RENAME TO away").await;
    // Claude Code's model reads the reason in the JSON, and not the error stream.
    let output = hook(&db, "claude", &event("PreToolUse", "c"));
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    let reply = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["hookSpecificOutput"];
    assert_eq!(reply["permissionDecision"], "deny");
    let reason = reply["permissionDecisionReason"].as_str().unwrap();
    assert!(reason.ends_with("the store that it needs failed."), "{reason}");
    assert!(String::from_utf8(output.stderr).unwrap().contains("the store at "));
}

async fn the_hook_records_a_sessions_start(db: Db) {
    db.config(IN_STORE);
    let start = json!({
        "hook_event_name": "SessionStart", "session_id": "s", "cwd": db.folder.path(),
        "source": "startup",
    });
    text_of(hook(&db, "claude", &start));
    let sessions = logged(&db, &["--sessions"]);
    assert_eq!(Vec::from_iter(sessions.iter().map(|session| &session["agent"])), ["claude"]);
    assert!(logged(&db, &[]).is_empty());
}

async fn equal_calls_without_ids_each_get_their_ending(db: Db) {
    db.config(IN_STORE);
    let send = |name: &str| {
        let event = json!({
            "hook_event_name": name, "session_id": "s", "cwd": db.folder.path(),
            "tool_name": "run_shell_command", "tool_input": { "command": "echo a" },
            "tool_response": { "llmContent": "a" },
        });
        text_of(hook(&db, "gemini", &event))
    };
    for name in ["BeforeTool", "AfterTool"] {
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| send(name)))));
    }
    let calls = logged(&db, &[]);
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &call["outcome"])), ["succeeded"; 4]);
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    let store = "[store]\nurl = 'sqlite:state.db'\n";
    for (text, why) in [
        ("[journal]\nstore = true".to_owned(), "needs a `[store]` section"),
        (format!("{store}[journal]\nkeep_for = '1d'"), "goes with `store = true`"),
        (format!("{store}[journal]\nstore = true\nmax_bytes = 9"), "is for a file"),
    ] {
        let error = Config::from_toml(&format!("[permission]\ndefault = 'allow'\n{text}"), ".");
        assert!(error.unwrap_err().to_string().contains(why), "{text}");
    }
}
