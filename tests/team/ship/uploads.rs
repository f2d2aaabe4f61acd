//! The server's side, with uploads that are made by hand.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures::future::join_all;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;
use crate::team::rig::Reply;
use crate::team::tokens::query;

const RECORDS: &str = "/api/v1/records";

/// The same lines with links that fit them, in the chain of the first.
pub fn rechained(text: &str) -> String {
    let chain = &matches(r#""chain":"(\w+)"#, text)[0];
    let mut previous = "0".repeat(32);
    let seal = |(index, line): (usize, &str)| {
        let fields = line.rsplit_once(r#","chain":"#).unwrap().0;
        let start = format!(r#"{fields},"chain":"{chain}:{}:{previous}:"#, index + 1);
        previous = Sha256::digest(&start)[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{start}{previous}\"}}\n")
    };
    text.lines().enumerate().map(seal).collect()
}

/// One line for each call.
pub fn calls(chain: u64, count: u32, host: &str) -> Vec<String> {
    let line = |number| {
        let data = json!({ "tool": "bash", "input": { "command": format!("case-{number}") }, "detail": "whole" });
        format!(
            r#"{{"v":1,"runtime":"r{chain}","seq":{number},"time":"{}","event":"audit.call","call_id":{},"host":{},"version":"9.9","data":{data},"copy":{{}},"chain":"{chain:016x}"}}{}"#,
            jiff::Timestamp::now(),
            number + 1,
            json!(host),
            '\n',
        )
    };
    rechained(&String::from_iter((0..count).map(line)))
        .split_inclusive('\n')
        .map(Into::into)
        .collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(bytes.as_ref()).unwrap();
    gzip.finish().unwrap()
}

pub async fn post(client: &Client, body: Vec<u8>) -> Reply {
    Reply::of(client.request(Method::POST, RECORDS).body(body)).await
}

async fn send(client: &Client, lines: &[String]) -> Value {
    let reply = post(client, gzip(lines.concat())).await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    reply.json()
}

#[tokio::test]
async fn overlapping_uploads_to_two_replicas_store_each_line_once() {
    on_both(async |db| {
        let (team, reader, laptop) = start(&db).await;
        let second = team.replica().await;
        let (lines, ann) =
            (calls(1, 120, "desk"), [&*team, &second].map(|at| at.bearer(&laptop.token)));
        let sender = async |size: usize| {
            for (turn, start) in (0..lines.len()).step_by(size).enumerate() {
                let part = &lines[start..lines.len().min(start + size)];
                assert_eq!(send(&ann[(turn + size) % 2], part).await["status"], "stored");
            }
        };
        join_all([7, 10, 13, 20, 20, 31].map(sender)).await;
        assert_eq!(reader.shipped_numbers().await, Vec::from_iter(0..120));
        assert_eq!(reader.shipped_lines().await, [lines.concat()]);
        assert_eq!(reader.findings().await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn a_bad_upload_is_refused_whole() {
    let db = Db::sqlite();
    let (team, reader, laptop) = start(&db).await;
    let (lines, ann) = (calls(1, 2001, "desk"), team.bearer(&laptop.token));
    let good = lines[..3].concat();
    let cases = [
        (good.clone().into_bytes(), 400),
        (gzip(""), 400),
        (gzip(good.trim_end()), 400),
        ([gzip(&good), b"more".into()].concat(), 400),
        (gzip([good.as_bytes(), b"\xff\n"].concat()), 400),
        (gzip(good.replace("case-1", "case-9")), 400),
        (gzip([&*lines[0], &lines[2]].concat()), 400),
        (gzip(lines.concat()), 413),
        (gzip(vec![b' '; 20 << 20]), 413),
    ];
    for (index, (body, status)) in cases.into_iter().enumerate() {
        assert_eq!(post(&ann, body).await.status, status, "case {index}");
    }
    assert_eq!(
        send(&ann, &lines[1..3]).await,
        json!({ "status": "behind", "user": "ann", "head": null })
    );
    assert!(reader.shipped_calls().await.is_empty() && reader.downloads().await.is_empty());
}

#[tokio::test]
async fn nobody_can_add_to_anothers_chain_or_blame_their_machine() {
    on_both(async |db| {
        let (team, reader, laptop) = start(&db).await;
        let bob = team.log_in("bob", &["managers"]).await;
        let (lines, ann) = (calls(1, 4, "desk"), team.bearer(&laptop.token));
        let bobs = team.bearer(&bob.new_token("desk").await);
        let id = send(&ann, &lines[..2]).await["machine_id"].take();
        assert_eq!(
            send(&bobs, &lines[2..]).await,
            json!({ "status": "behind", "user": "bob", "head": null })
        );
        send(&bobs, &calls(1, 3, "another")).await;
        let edit =
            json!({ "machine_id": id, "journal": "j", "cause": "changed", "message": "<i>\u{0}" });
        assert_eq!(bobs.post_json("/api/v1/records/edits", &edit).await.status, 204);
        send(&ann, &lines[2..]).await;
        assert_eq!(reader.shipped_lines().await[0], lines.concat());
        assert_eq!(reader.findings().await, [""; 0]);
        ann.post_json("/api/v1/records/edits", &edit).await;
        assert!(reader.get("/machines").await.text.contains("&lt;i&gt;"));

        let download = format!("/machines/{}/journal.jsonl.gz", id.as_str().unwrap());
        for (client, status) in [(&team.anonymous(), 401), (&ann, 401), (&bob, 403)] {
            for path in ["/machines", &download] {
                assert_eq!(Reply::of(client.request(Method::GET, path)).await.status, status);
            }
        }
        for client in [&team.anonymous(), &reader] {
            assert_eq!(post(client, gzip(lines.concat())).await.status, 401);
            assert_eq!(client.post_json("/api/v1/records/edits", &edit).await.status, 401);
        }
        assert_eq!(reader.get("/machines/%00/journal.jsonl.gz").await.status, 404);
    })
    .await;
}

#[tokio::test]
async fn machines_are_paged_and_searched_and_their_words_stay_text() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let reader = team.log_in("audrey", &["auditors"]).await;
        let ci = team.bearer(&reader.new_ci_token("build").await);
        for chain in 0..52 {
            send(&ci, &calls(chain, 1, &format!("<script>\u{0}\u{202e}runner_{chain}."))).await;
        }
        let runners = async |path: &str| {
            let page = reader.get(path).await.text;
            assert!(!page.contains("<script>") && !page.contains('\u{202e}'));
            (matches(r"runner_(\d+)\.<", &page), matches(r#"href="([^"]+)" rel="next""#, &page))
        };
        let (first, next) = runners("/machines").await;
        let (second, last) = runners(&next[0].replace("&amp;", "&")).await;
        assert_eq!([first.len(), second.len(), last.len()], [50, 2, 0]);
        assert!(second.iter().all(|runner| !first.contains(runner)));
        assert_eq!(runners("/machines?search=RUNNER_7").await.0, ["7"]);
        for nothing in ["search=%25", "search=runner%00x", "findings=true", "page=4294967295"] {
            assert!(
                reader.get(&format!("/machines?{nothing}")).await.text.contains("No such machine")
            );
        }
    })
    .await;
}

#[tokio::test]
async fn old_lines_are_deleted_and_the_rest_still_verifies() {
    on_both(async |db| {
        let (team, reader, laptop) = start(&db).await;
        let (lines, ann) = (calls(1, 4, "desk"), team.bearer(&laptop.token));
        send(&ann, &lines[..2]).await;
        let age = "UPDATE tower_tool_team_batches SET received_at = received_at - 7776000001";
        query(&db, age).await;
        eventually("the old batch is deleted", async || {
            send(&ann, &lines[2..]).await;
            query(&db, "SELECT machine_id FROM tower_tool_team_batches").await.len() == 1
        })
        .await;
        assert_eq!(reader.shipped_lines().await, [lines[2..].concat()]);
        std::fs::write(laptop.path("rest.jsonl.gz"), &reader.downloads().await[0]).unwrap();
        assert!(laptop.command("verify rest.jsonl.gz").output().unwrap().status.success());
    })
    .await;
}
