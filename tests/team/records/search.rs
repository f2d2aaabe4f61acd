//! What a search finds. Each test asks both databases for the same answers.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::lines::{Call, DAY, HOUR, micros};
use super::{Laptop, execute, ids, reader, search_once};
use crate::team::rig::{Team, on_both};

#[tokio::test]
async fn text_is_found_as_people_type_it_and_stays_text() {
    let time = SystemTime::now() - HOUR;
    let commands = [
        "terraform apply -auto-approve",
        "terraform plan && echo apply",
        "cat src/billing/PaymentServiceTest.java",
        "cp 'Cafe\u{301} Q3report2024.pdf' ΟΔΟΣ",
        "echo 請求書を削除する",
        "echo \"it's\" 100%_a\\b NEAR(x) OR y* terms:z & !w {1,2}",
        "rm -rf a\u{202e}gpj\0.exe",
        "echo src/billing is fine",
        "cd Straße\nmake a release",
    ];
    let mut calls: Vec<_> = (1..)
        .zip(commands)
        .map(|(id, line)| Call::bash(id, time - HOUR * id as u32, line))
        .collect();
    calls[1].result = "Error: quota exceeded\nin eu-west-1".into();
    calls[7].fields = json!({ "host": "maple" });
    let cases: &[(&str, &str, &[u64])] = &[
        ("all", "terraform apply", &[1]),
        ("all", "  TERRAFORM\u{a0} app", &[1]),
        ("all", "terrafo", &[1, 2]),
        ("all", "terrafox", &[]),
        ("all", "apply terraform", &[]),
        ("all", r#""command":"terraform"#, &[1, 2]),
        ("all", "src/billing", &[3, 8]),
        ("paths", "src/billing", &[3]),
        ("paths", "servicetest.java", &[3]),
        ("input", "PaymentServ", &[3]),
        ("all", "café", &[4]),
        ("all", "report20", &[4]),
        ("all", "2024.pdf", &[4]),
        ("all", "οδος", &[4]),
        ("all", "削除", &[5]),
        ("all", "it’s", &[6]),
        ("all", r"%_a\b", &[6]),
        ("all", "%", &[6]),
        ("all", "NEAR(x) OR y* terms:z & !w {1,2}", &[6]),
        ("all", "terraform OR cat", &[]),
        ("all", "terra*", &[]),
        ("all", "'); DROP TABLE tower_tool_team_calls; --", &[]),
        ("all", "rm", &[7]),
        ("all", "\u{202e}gpj\0", &[7]),
        ("all", r"a\u{202e}gpj\u{0}", &[7]),
        ("result", "exceeded in eu-west-1", &[2]),
        ("input", "exceeded", &[]),
        ("all", "maple", &[8]),
        ("result", "maple", &[]),
        ("all", "quota exceeded", &[2]),
        ("all", "STRASSE make", &[9]),
        ("input", "make a rel", &[9]),
        ("all", r"Straße\nmake a", &[9]),
    ];
    on_both(async |db| {
        let team = Team::start(&db).await;
        Laptop::of(&team, "ann").await.send_calls(&team, &calls).await;
        let reader = reader(&team).await;
        for (scope, text, expected) in cases {
            let found = ids(&reader, &[("scope", scope), ("search", text)]).await;
            assert_eq!(found, *expected, "{text:?} in {scope}");
        }
    })
    .await;
}

#[tokio::test]
async fn no_call_is_missed_or_repeated_however_far_back() {
    const CALLS: u64 = 2600;
    let now = SystemTime::now() - HOUR;
    // A burst with many calls in one microsecond, and then ever longer gaps.
    let time = |id: u64| now - Duration::from_secs((id / 100).pow(4) * 10);
    let calls: Vec<_> = (0..CALLS)
        .map(|id| {
            let command = if id % 650 == 649 { "make deploy" } else { "make test" };
            let mut call = Call::bash(id, time(id), command);
            call.denied_by = (id % 7 == 0).then(|| "no-make".into());
            call.fields = json!({ "host": format!("h{}", id % 3), "version": "0.1.0" });
            call
        })
        .collect();
    let period =
        |id| format!("{}..{}", micros(time(id)), micros(time(id) + Duration::from_secs(1)));
    let (old, older) = (period(2300), period(2500));
    let to_yesterday = format!("0..{}", micros(now - DAY));
    type Case<'a> = (&'a [(&'a str, &'a str)], &'a dyn Fn(u64) -> bool);
    let cases: &[Case<'_>] = &[
        (&[], &|_| true),
        (&[("search", "make")], &|_| true),
        (&[("search", "make dep")], &|id| id % 650 == 649),
        (&[("search", "test make")], &|_| false),
        (&[("search", "nowhere")], &|_| false),
        (&[("search", "ke dep"), ("inside", "true")], &|id| id % 650 == 649),
        (&[("only", "refused"), ("host", "h0"), ("host", "h2")], &|id| id % 7 == 0 && id % 3 != 1),
        (&[("rule", ""), ("host", "h1"), ("search", "deploy")], &|id| id == 649 || id == 2599),
        (&[("user", "bob")], &|_| false),
        (&[("only", "refused"), ("outcome", "succeeded")], &|_| false),
        (&[("only", ""), ("only", "refused"), ("host", "h1")], &|id| id % 3 == 1),
        (&[("host", "h1"), ("user", "ann"), ("tool", "bash"), ("outcome", "denied")], &|id| {
            id % 3 == 1 && id % 7 == 0
        }),
        (&[("only", "refused"), ("limit", "37")], &|id| id % 7 == 0),
        (&[("period", &old), ("period", &older)], &|id| matches!(id / 100, 23 | 25)),
        (&[("period", &old), ("period", &to_yesterday), ("outcome", "denied")], &|id| {
            id >= 1000 && id % 7 == 0
        }),
    ];
    on_both(async |db| {
        let team = Team::start(&db).await;
        Laptop::of(&team, "ann").await.send_calls(&team, &calls).await;
        let reader = reader(&team).await;
        for (parameters, holds) in cases {
            let mut found = ids(&reader, parameters).await;
            assert!(found.is_sorted_by_key(|id| id / 100), "{parameters:?}");
            found.sort();
            assert_eq!(found, Vec::from_iter((0..CALLS).filter(|id| holds(*id))), "{parameters:?}");
        }
        let first = search_once(&reader, &[]).await;
        assert_eq!(first["calls"].as_array().unwrap().len(), 1000);
        assert!(first["searched_back_to"].as_u64().unwrap() <= micros(time(999)));
    })
    .await;
}

/// The test spoils the rows that are not to be read, so reading one fails the search.
#[tokio::test]
async fn a_call_that_has_the_words_far_apart_is_not_read() {
    let now = SystemTime::now();
    let calls =
        [Call::bash(1, now, "git push --force"), Call::bash(2, now, "git pull # force push")];
    on_both(async |db| {
        let team = Team::start(&db).await;
        Laptop::of(&team, "ann").await.send_calls(&team, &calls).await;
        execute(&db, "UPDATE tower_tool_team_calls SET call = '' WHERE call LIKE '%git pull%'")
            .await;
        let reader = reader(&team).await;
        for scope in ["all", "input"] {
            assert_eq!(ids(&reader, &[("scope", scope), ("search", "push --force")]).await, [1]);
        }
        assert_eq!(reader.get("/records/calls?search=force").await.status, 503);
    })
    .await;
}

#[tokio::test]
async fn any_two_filters_of_a_call_find_it() {
    let mut refused = Call::bash(1, SystemTime::now(), "make");
    (refused.denied_by, refused.fields) = (Some("no-make".into()), json!({ "host": "maple" }));
    let filters = [("only", "refused"), ("host", "maple"), ("user", "ann"), ("tool", "bash")];
    on_both(async |db| {
        let team = Team::start(&db).await;
        Laptop::of(&team, "ann").await.send_calls(&team, std::slice::from_ref(&refused)).await;
        let reader = reader(&team).await;
        for (first, second) in filters.iter().flat_map(|one| filters.map(|other| (*one, other))) {
            assert_eq!(ids(&reader, &[first, second]).await, [1], "{first:?} {second:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn only_a_reader_searches_and_a_bad_search_is_told_why() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let mut laptop = Laptop::of(&team, "ann").await;
        laptop.send_calls(&team, &[Call::bash(1, SystemTime::now(), "cat private")]).await;
        let manager = team.log_in("ann", &["managers"]).await;
        for (client, statuses) in [
            (team.anonymous(), &[303, 401][..]),
            (team.bearer(&laptop.token), &[303, 401]),
            (manager, &[403]),
        ] {
            for path in ["/records", "/records/calls"] {
                let reply = client.get(path).await;
                assert!(
                    statuses.contains(&reply.status) && !reply.text.contains("private"),
                    "{path}"
                );
            }
        }
        let reader = reader(&team).await;
        let long = format!("search={}", "a".repeat(2001));
        for (query, why) in [
            ("colour=red", "unknown parameter"),
            ("period=monday", "period"),
            ("before=1e9", "before"),
            ("limit=1001", "limit"),
            ("scope=none", "scope"),
            (&long, "at most 2000 bytes"),
            (&"user=a&".repeat(201), "at most 200 filters"),
        ] {
            let reply = reader.get(&format!("/records/calls?{query}")).await;
            assert!(reply.status == 400 && reply.text.contains(why), "{query}: {}", reply.text);
        }
        let many_words: String = (10..60).map(|word| format!("w{word} ")).collect();
        for odd in [("before", "-5"), ("period", "9..1"), ("user", "\0"), ("search", &many_words)] {
            assert_eq!(search_once(&reader, &[odd]).await["calls"], json!([]));
        }
    })
    .await;
}
