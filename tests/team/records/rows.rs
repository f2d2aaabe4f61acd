//! What uploads make of the table.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::lines::{Call, DAY, HOUR, micros};
use super::{Laptop, ids, reader, search};
use crate::team::provider::Provider;
use crate::team::rig::{Db, Team, on_both};

fn keeping_for(db: &Db, time: &str) -> Team {
    let keys = format!("keep_for = '{time}'\nmembers.users = '*'\nread.groups = 'auditors'");
    Team::custom(db, Provider::start(), &keys, "user_claim = 'sub'", &[])
}

/// A call that a hook hands off and a proxy runs. The proxy's ending comes after the hook's.
fn relayed_call(time: SystemTime) -> Vec<String> {
    let mut hook = Call::bash(1 << 50, time, "make release");
    hook.fields = json!({ "runtime": "hook", "agent": "claude-code" });
    let proxy = Call { fields: json!({ "runtime": "proxy" }), ..hook.clone() };
    let handed =
        Call { fields: json!({ "runtime": "hook", "handoff": "toolu_1" }), ..hook.clone() };
    let input = json!({ "input": hook.input });
    let output = json!({ "content": [{ "type": "text", "text": "too slow" }] });
    vec![
        hook.line("tool.requested", input.clone()),
        hook.line("permission.granted", json!({ "rule": "make" })),
        handed.line("tool.handed_off", json!({})),
        proxy.line("audit.call", input.clone()),
        handed.line("tool.finished", json!({ "duration_us": 5000, "output": output })),
        proxy.line("tool.requested", input),
        proxy.line("tool.failed", json!({ "duration_us": 4000, "kind": "timed_out" })),
    ]
}

/// The calls that the command itself finds in a journal: those of `log`, and those of the page.
fn read_by_the_command(lines: &[String]) -> (Vec<Value>, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("run.jsonl"), lines.join("\n") + "\n").unwrap();
    let run = |words: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        String::from_utf8(command.args(words).current_dir(&folder).output().unwrap().stdout)
            .unwrap()
    };
    let log = run(&["log", "run.jsonl", "--json"]);
    run(&["report", "run.jsonl", "--html", "page.html"]);
    let page = fs::read_to_string(folder.path().join("page.html")).unwrap();
    let data = page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0;
    let data: Value = serde_json::from_str(data).unwrap();
    let log = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    (log, data["calls"].as_array().unwrap().clone())
}

#[tokio::test]
async fn a_call_that_arrives_line_by_line_at_two_replicas_is_one_row_as_in_log() {
    let released = fs::read_to_string("tests/journal/version_1.jsonl").unwrap();
    let mut lines: Vec<_> = released.lines().map(String::from).collect();
    lines.extend(relayed_call(SystemTime::now() - HOUR));
    let (log, page) = read_by_the_command(&lines);
    assert_eq!((log.len(), &log[9]["outcome"]), (10, &json!("timed_out")));

    on_both(async |db| {
        let team = keeping_for(&db, "36500d");
        let (second, reader) = (team.replica().await, reader(&team).await);
        let mut ann = Laptop::of(&team, "ann").await;
        let mut keys = Vec::new();
        for (at, line) in lines.iter().enumerate() {
            ann.send(if at % 2 == 0 { &team } else { &second }, std::slice::from_ref(line)).await;
            let found = search(&reader, &[("search", "make release")]).await;
            keys.extend(found.into_iter().map(|call| call["key"].clone()));
        }
        assert_eq!(keys, vec![keys[0].clone(); 7], "a link to a call lasts");
        Laptop::of(&team, "bob").await.send(&team, &lines).await;

        for user in ["ann", "bob"] {
            let mut rows = search(&reader, &[("user", user)]).await;
            rows.reverse();
            assert_eq!(rows.len(), log.len());
            for ((mut row, logged), shown) in rows.into_iter().zip(&log).zip(&page) {
                let outcome = logged["outcome"].as_str().unwrap().replace('_', " ");
                assert_eq!((&row["id"], &row["outcome"]), (&logged["call_id"], &json!(outcome)));
                assert_eq!(row["user"].take(), user);
                row.as_object_mut().unwrap().retain(|name, _| name != "key" && name != "claimed");
                row["question"].as_object_mut().map(|question| question.remove("is_claim"));
                assert_eq!(&row, shown);
            }
        }
        assert_eq!(ids(&reader, &[("outcome", "unknown"), ("search", "release")]).await, [0; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_laptop_writes_only_its_own_users_calls() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let mut call = Call::bash(1 << 50, SystemTime::now(), "make deploy");
        call.fields = json!({ "principal_id": "ann" });
        let (mut ann, mut eve) = (Laptop::of(&team, "ann").await, Laptop::of(&team, "eve").await);
        ann.send(&team, &call.lines()[..1]).await;
        eve.send(&team, &call.lines()[1..]).await;

        let reader = reader(&team).await;
        let [anns] = &search(&reader, &[("user", "ann")]).await[..] else { panic!() };
        let [eves] = &search(&reader, &[("user", "eve")]).await[..] else { panic!() };
        assert_eq!([&anns["outcome"], &eves["outcome"]], ["unfinished", "succeeded"]);
        assert_eq!((&anns["claimed"], &eves["claimed"]), (&json!({}), &json!({ "user": "ann" })));
        assert_ne!(anns["key"], eves["key"]);
    })
    .await;
}

#[tokio::test]
async fn hostile_lines_stop_no_upload_and_hide_no_call() {
    let now = SystemTime::now();
    let bash = |id, command: &str| Call::bash(id, now - HOUR * id as u32, command);
    let huge = "ü\0".repeat(30_000);
    let mut names = bash(1, "echo \0 names");
    names.tool = huge.clone();
    names.fields = json!({ "runtime": huge, "session_id": huge, "host": "\0", "version": "1" });
    let many_words: String =
        (0..4000).map(|word| format!(" W{:x}", word * 7_919_993_u64)).collect();
    let calls = [
        names,
        bash(2, &format!("cat {} padded.txt", "x".repeat(100_000))),
        bash(3, &format!("echo {many_words} needle")),
        bash(4, &format!("cat {} {}nested.txt", "{a,b}".repeat(40), "$(".repeat(3000))),
        bash(5, &"y".repeat(400_000)),
        Call::bash(6, now + DAY * 365 * 900, "from the future"),
    ];
    let deep = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    let mut lines: Vec<_> = calls.iter().flat_map(Call::lines).collect();
    lines.extend(bash(7, "DEEP").lines().iter().map(|line| line.replace("\"DEEP\"", &deep)));
    lines.extend([
        "{\"v\":1,\"runtime\":\"raw \0\",\"call_id\":8}".into(),
        r#"{"v":2,"runtime":"run","call_id":9}"#.into(),
        r#"{"v":1,"runtime":"run","call_id":9,"time":"never","event":"tool.requested"}"#.into(),
        r#"{"v":1,"runtime":"\ud800","call_id":-1}"#.into(),
    ]);
    lines.extend(bash(9, "sound").lines());

    on_both(async |db| {
        let team = Team::start(&db).await;
        let (mut eve, reader) = (Laptop::of(&team, "eve").await, reader(&team).await);
        for lines in lines.chunks(3) {
            eve.send(&team, lines).await;
        }
        let later = Call::bash(10, SystemTime::now() + Duration::from_millis(1), "later");
        eve.send_calls(&team, &[later]).await;

        let rows = search(&reader, &[]).await;
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["id"])), [10, 6, 1, 2, 3, 4, 5, 7, 9]);
        assert_eq!(rows[1]["claimed"]["start"], micros(calls[5].time));
        assert!(rows[1]["start"].as_u64() < rows[0]["start"].as_u64());
        assert!(rows.iter().all(|row| row.to_string().len() < 300_000));
        for (scope, text, id) in
            [("paths", "padded.txt", 2), ("all", "needle", 3), ("input", "nested", 4)]
        {
            assert_eq!(ids(&reader, &[("scope", scope), ("search", text)]).await, [id]);
        }
        assert_eq!(ids(&reader, &[("session", rows[2]["session"].as_str().unwrap())]).await, [1]);
    })
    .await;
}

#[tokio::test]
async fn old_calls_are_deleted() {
    on_both(async |db| {
        let now = SystemTime::now();
        let calls =
            [Call::bash(1, now - HOUR, "make new"), Call::bash(2, now - DAY * 9, "make old")];
        let open = Call::bash(3, now - DAY * 9, "make open");
        let long = keeping_for(&db, "30d");
        let mut ann = Laptop::of(&long, "ann").await;
        ann.send_calls(&long, &calls).await;
        ann.send(&long, &open.lines()[..1]).await;
        let of_long = reader(&long).await;
        assert_eq!(ids(&of_long, &[("search", "make")]).await.len(), 3);

        let short = keeping_for(&db, "7d");
        assert_eq!(ids(&reader(&short).await, &[]).await, [1], "unseen before they are deleted");
        ann.send_calls(&short, &[Call::bash(4, now - DAY * 8, "make late")]).await;
        let deleted = async {
            while ids(&of_long, &[("search", "make")]).await != [1] {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(90), deleted).await.unwrap();

        // The lines of the open call are gone too, so its ending has no input.
        ann.send(&long, &open.lines()[1..]).await;
        assert_eq!(search(&of_long, &[]).await[1]["input"], Value::Null);
    })
    .await;
}
