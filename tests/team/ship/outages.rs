//! Whatever goes away for a while, each call arrives once.

use std::fs;
use std::process::Stdio;

use super::*;
use crate::cluster::connect;

fn complaint(output: &std::process::Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[tokio::test]
async fn records_wait_while_the_server_is_away_and_the_journal_rotates() {
    on_both(async |db| {
        let (team, reader, laptop) = start(&db).await;
        laptop.configure("journal = { max_bytes = 3000, keep = 1 }");
        laptop.call(0..2);
        laptop.upload();
        team.kill();
        laptop.call(2..10);
        let left = [laptop.journal(), laptop.journal().with_added_extension("1")];
        assert!(left.iter().all(|file| !fs::read_to_string(file).unwrap().contains("case-3")));
        assert!(complaint(&laptop.try_upload(0)).contains("cannot be reached"));

        team.restart().await;
        let has_all = async || reader.shipped_lines().await == [laptop.outbox_text()];
        eventually("the sender caught up with no further call", has_all).await;
        laptop.upload();
        reader.assert_has_all(&laptop, 10).await;
    })
    .await;
}

#[tokio::test]
async fn the_outboxs_own_files_stay_until_they_are_sent() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let _held = laptop.hold_senders();
    let name = |number: u32| laptop.outbox(&format!("outbox.jsonl.{number}"));
    laptop.call(0..1);
    laptop.upload();
    for number in 1..6 {
        laptop.call(2 * number - 1..2 * number);
        (1..number).rev().for_each(|old| fs::rename(name(old), name(old + 1)).unwrap());
        fs::rename(laptop.outbox("outbox.jsonl"), name(1)).unwrap();
        laptop.call(2 * number..2 * number + 1);
    }
    let lines = laptop.outbox_text();
    laptop.upload();
    assert_eq!(reader.shipped_numbers().await, Vec::from_iter(0..11));
    assert_eq!(reader.shipped_lines().await, [lines]);
    assert_eq!([2, 3, 4, 5].map(|number| name(number).exists()), [true, false, false, false]);
}

#[tokio::test]
async fn a_replica_the_database_and_the_sender_are_killed_in_mid_upload() {
    let Some(db) = Db::postgres().await else { return };
    let (team, reader, laptop) = start(&db).await;
    let _held = laptop.hold_senders();
    for (victim, first) in ["replica", "database", "sender"].into_iter().zip([0, 2, 4]) {
        laptop.call(first..first + 2);
        // The upload stops at the table of calls, after it has added its lines.
        let blocker = connect(&db.url).await;
        blocker.batch_execute("BEGIN; LOCK tower_tool_team_calls").await.unwrap();
        let mut upload = laptop.command("upload --config team.toml");
        let mut upload = upload.stdout(Stdio::null()).spawn().unwrap();
        let stuck = "SELECT 1 FROM pg_locks waiting JOIN pg_locks held USING (pid)
            WHERE NOT waiting.granted AND held.relation = 'tower_tool_team_batches'::regclass";
        eventually("it is stuck", async || !blocker.query(stuck, &[]).await.unwrap().is_empty())
            .await;
        match victim {
            "replica" => team.restart().await,
            "database" => {
                db.crash();
                db.resume();
            }
            _ => upload.kill().unwrap(),
        }
        // A crash has ended the transaction already.
        let _ = blocker.batch_execute("ROLLBACK").await;
        assert_eq!(upload.wait().unwrap().success(), victim != "sender", "{victim}");
        laptop.upload();
        reader.assert_has_all(&laptop, first + 2).await;
    }
}

#[tokio::test]
async fn a_sender_that_missed_its_answer_or_lost_its_place_doubles_nothing() {
    on_both(async |db| {
        let (_team, reader, laptop) = start(&db).await;
        let (_held, progress) = (laptop.hold_senders(), laptop.outbox("progress.json"));
        laptop.call(0..1);
        laptop.upload();
        let early = fs::read_to_string(&progress).unwrap();
        for (count, state) in [(3, &*early), (5, ""), (7, r#"{"version":9}"#)] {
            laptop.call(count - 2..count - 1);
            laptop.upload();
            fs::write(&progress, state).unwrap();
            laptop.call(count - 1..count);
            laptop.upload();
            reader.assert_has_all(&laptop, count).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_killed_sender_is_followed_by_the_next_calls() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let held = laptop.hold_senders();
    laptop.call(0..2);
    held.unlock().unwrap();
    let mut sender =
        laptop.command(&format!("upload --background {}", laptop.url)).spawn().unwrap();
    eventually("it has sent", async || reader.shipped_numbers().await == [0, 1]).await;
    laptop.call(2..3);
    sender.kill().unwrap();
    sender.wait().unwrap();
    laptop.call(3..4);
    let has_all = async || reader.shipped_lines().await == [laptop.outbox_text()];
    eventually("another has sent the rest", has_all).await;
    reader.assert_has_all(&laptop, 4).await;
}

#[tokio::test]
async fn a_server_that_is_restored_from_a_backup_gets_the_rest_again() {
    let db = Db::sqlite();
    let (team, reader, laptop) = start(&db).await;
    let (_held, file) = (laptop.hold_senders(), &db.url["sqlite:".len()..]);
    let back_up = async || {
        assert!(team.terminate().success());
        let backup = fs::read(file).unwrap();
        team.restart().await;
        backup
    };
    let empty = back_up().await;
    laptop.call(0..2);
    laptop.upload();
    for (backup, calls) in [(back_up().await, 2..4), (empty, 4..6)] {
        laptop.call(calls.clone());
        laptop.upload();
        team.kill();
        for suffix in ["-wal", "-shm"] {
            let _ = fs::remove_file(format!("{file}{suffix}"));
        }
        fs::write(file, backup).unwrap();
        team.restart().await;
        assert!(reader.shipped_numbers().await.len() < calls.end as usize);
        laptop.upload();
        reader.assert_has_all(&laptop, calls.end).await;
    }
}

#[tokio::test]
async fn records_wait_for_a_token_and_for_its_renewal() {
    let db = Db::sqlite();
    let (team, reader, mut laptop) = start(&db).await;
    let ann = team.log_in("ann", &[]).await;
    // No token, one that was never good, and one that is revoked after it has served.
    laptop.token.clear();
    laptop.call(0..1);
    assert!(complaint(&laptop.try_upload(60)).contains("login --team"));
    laptop.token = "mistyped".into();
    laptop.call(1..2);
    assert!(complaint(&laptop.try_upload(60)).contains("whole token"));
    eventually("its sender has tried", async || laptop.outbox("progress.json").exists()).await;
    laptop.token = ann.new_ci_token("build").await;
    laptop.call(2..3);
    laptop.upload();
    assert_eq!(reader.shipped_numbers().await, [0, 1, 2]);

    let revoked = team.bearer(&laptop.token).request(Method::DELETE, "/api/v1/token").send().await;
    assert!(revoked.unwrap().status().is_success());
    laptop.call(3..4);
    assert!(complaint(&laptop.try_upload(60)).contains("revoked"));
    laptop.token = ann.new_ci_token("build").await;
    laptop.upload();
    assert_eq!(reader.shipped_numbers().await, [0, 1, 2, 3]);
    assert_eq!(reader.findings().await, [""; 0]);
}

#[tokio::test]
async fn jobs_that_share_an_account_each_keep_their_own_calls() {
    let db = Db::sqlite();
    let (team, reader, mut laptop) = start(&db).await;
    let tokens = [laptop.token.clone(), team.log_in("bob", &[]).await.new_token("desk").await];
    let mut held = Vec::new();
    for (number, token) in (0..4).zip(tokens.iter().cycle()) {
        laptop.token = token.clone();
        held.extend((number < 2).then(|| laptop.hold_senders()));
        laptop.call(number..number + 1);
    }
    laptop.upload();
    assert_eq!(reader.shipped_numbers().await, [1, 3]);
    assert!(reader.shipped_calls().await.iter().all(|call| call["user"] == "bob"));
    laptop.token.clear();
    assert!(complaint(&laptop.try_upload(60)).contains("login --team"));
    laptop.token = tokens[0].clone();
    laptop.upload();
    assert_eq!(reader.shipped_numbers().await, [0, 1, 2, 3]);
    assert_eq!(reader.findings().await, [""; 0]);
}

#[tokio::test]
async fn another_users_token_does_not_send_the_earlier_calls_again() {
    let db = Db::sqlite();
    let (team, reader, mut laptop) = start(&db).await;
    let ann = std::mem::take(&mut laptop.token);
    let bob = team.log_in("bob", &[]).await.new_token("desk").await;
    let _held = laptop.hold_senders();
    for (calls, token) in [(0..2, ann), (2..3, bob)] {
        laptop.call(calls);
        laptop.token = token;
        laptop.upload();
        laptop.token.clear();
    }
    assert_eq!(reader.shipped_numbers().await, [0, 1, 2]);
    assert_eq!(reader.shipped_calls().await.iter().filter(|call| call["user"] == "bob").count(), 1);
    let [bobs, anns] = &reader.shipped_lines().await[..] else { panic!() };
    assert_eq!(format!("{anns}{bobs}"), laptop.outbox_text());
}

/// Its first call was sent as Bob, which only `progress.json` tells.
#[tokio::test]
async fn an_outbox_of_version_1_is_taken_up_where_it_was_left() {
    let db = Db::sqlite();
    let (_team, reader, laptop) = start(&db).await;
    let _held = laptop.hold_senders();
    for name in ["outbox.jsonl", "progress.json"] {
        fs::copy(format!("tests/team/ship/outbox_1/{name}"), laptop.outbox(name)).unwrap();
    }
    laptop.upload();
    assert!(reader.shipped_lines().await[0].contains("case-1"));
    assert!(!reader.shipped_lines().await[0].contains("case-0"));
}
