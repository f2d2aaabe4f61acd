//! The journal in the store: what it holds, and how it is read.

use std::time::{Duration, SystemTime};

use futures::StreamExt;
use futures::future::join_all;
use serde_json::{Value, json};
use tower_tool::event::Topic;
use tower_tool::journal::{AuditLayer, CallFilter, Journal, JournalReader, Outcome, Report};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::store::Store;
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput};

use crate::store::support::*;

on_both_databases!(
    it_holds_what_a_file_holds,
    a_call_is_committed_once_before_its_tool_starts,
    odd_text_is_stored_and_found,
    a_query_gives_one_tenant_session_or_scope_from_all_replicas,
    a_query_by_time_gives_whole_calls,
    large_and_many_lines_are_read_in_pages,
    a_subscriber_and_a_follower_miss_nothing_of_replicas_that_race,
    a_marker_of_lost_events_does_not_name_one_tenant_to_another,
    expired_lines_are_not_read_and_go_faster_than_new_ones_come,
);

pub async fn recording(journal: Journal, tool: MockTool) -> Runtime {
    let builder = Runtime::builder().record_attributes(["tenant"]).journal(journal);
    builder.fallback(tool).start().await.unwrap()
}

pub async fn replica(store: &Store) -> Runtime {
    recording(Journal::in_store(store), MockTool::new()).await
}

pub fn payment(amount: u64, tenant: &str) -> ToolCall {
    ToolCall::new("pay", json!({ "amount": amount })).with_principal(member("u-17", tenant))
}

pub fn amounts(reader: JournalReader) -> Vec<u64> {
    reader.calls().map(|call| call.unwrap().input()["amount"].as_u64().unwrap()).collect()
}

pub async fn lines(db: &Db) -> Vec<Value> {
    let lines = db.direct().await.texts("SELECT line FROM tower_tool_journal ORDER BY id").await;
    lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub async fn count(db: &Db, event: &str) -> usize {
    lines(db).await.iter().filter(|line| line["event"] == event).count()
}

fn found(store: &Store, filter: CallFilter) -> Vec<u64> {
    amounts(JournalReader::from_store(store).filter(filter))
}

async fn it_holds_what_a_file_holds(db: Db) {
    let (store, path) = (db.store(), db.folder.path().join("run.jsonl"));
    let policy = |call: &ToolCall| match call.name() {
        "drop" => Decision::deny("never"),
        _ => Decision::allow(),
    };
    let runtime = Runtime::builder()
        .record_attributes(["tenant"])
        .journal(Journal::open(&path).unwrap().with_agent("clerk"))
        .journal(Journal::in_store(&store).with_agent("clerk"))
        .layer(PermissionLayer::new(policy))
        .fallback(MockTool::new());
    let runtime = runtime.start().await.unwrap();
    let user = member("u-17", "acme").with_attribute("mail", "not-for-the-record");
    for name in ["pay", "drop"] {
        let call = ToolCall::new(name, json!({ "note": made_up_token() }));
        let _ = runtime.execute(call.with_principal(user.clone())).await;
    }
    runtime.shutdown().await;

    let calls = |reader: JournalReader| json!(Vec::from_iter(reader.calls().map(Result::unwrap)));
    let stored = calls(JournalReader::from_store(&store));
    assert_eq!(stored, calls(JournalReader::open([&path]).unwrap()));
    assert_eq!([&stored[0]["outcome"], &stored[1]["outcome"]], ["succeeded", "denied"]);
    assert_eq!(stored[0]["attributes"], json!({ "tenant": "acme" }));
    let text = json!(lines(&db).await).to_string();
    assert!(!text.contains(&made_up_token()) && !text.contains("not-for-the-record"), "{text}");
    assert_eq!(lines(&db).await.len(), std::fs::read_to_string(&path).unwrap().lines().count());

    let of_tenant = |tenant| {
        let filter = CallFilter::new().attribute("tenant", tenant);
        Report::from_journals(JournalReader::open([&path]).unwrap().filter(filter)).unwrap().calls()
    };
    assert_eq!([of_tenant("acme"), of_tenant("globex")], [2, 0]);
}

async fn a_call_is_committed_once_before_its_tool_starts(db: Db) {
    let (store, other) = (db.store(), db.store());
    let tool = MockTool::answering(move |_| {
        Ok(ToolOutput::text(format!("{:?}", amounts(JournalReader::from_store(&other)))))
    });
    let runtime = Runtime::builder()
        .journal(Journal::in_store(&store))
        .layer(AuditLayer::new(Journal::in_store(&store)))
        .tool(Tool::new("pay", tool));
    let runtime = runtime.start().await.unwrap();
    assert_eq!(runtime.execute(payment(7, "acme")).await.unwrap().to_text(), "[7]");
    runtime.shutdown().await;
    assert_eq!(count(&db, "audit.call").await, 1);
}

async fn odd_text_is_stored_and_found(db: Db) {
    let odd = "a\0b\n\t'\"\\u0000 %_\u{2028}\u{1f600}";
    let store = db.store().with_scope(odd);
    let tool = MockTool::answering(move |_| Ok(ToolOutput::text(odd)));
    let runtime = recording(Journal::in_store(&store), tool).await;
    let call = ToolCall::new(odd, json!({ odd: odd })).with_principal(member(odd, odd));
    runtime.execute(call.with_session_id(odd)).await.unwrap();
    runtime.shutdown().await;

    for filter in [CallFilter::new().session(odd), CallFilter::new().attribute("tenant", odd)] {
        let mut calls = JournalReader::from_store(&store).filter(filter).calls();
        let call = calls.next().unwrap().unwrap();
        assert_eq!((call.tool(), call.attribute("tenant")), (odd, Some(odd)));
        assert_eq!(
            (call.input(), call.result().unwrap().to_text()),
            (json!({ odd: odd }), odd.into())
        );
    }
}

async fn a_query_gives_one_tenant_session_or_scope_from_all_replicas(db: Db) {
    let (store, scoped) = (db.store(), db.store().with_scope("other"));
    let replicas = [replica(&store).await, replica(&db.store()).await, replica(&scoped).await];
    for amount in 0..12 {
        let call = payment(amount, ["acme", "globex"][amount as usize % 2]);
        let call = call.with_session_id(format!("chat-{}", amount % 4));
        replicas[amount as usize % 3].execute(call).await.unwrap();
    }
    join_all(replicas.iter().map(Runtime::shutdown)).await;

    let acme = || CallFilter::new().attribute("tenant", "acme");
    assert_eq!(found(&store, CallFilter::new()), [0, 1, 3, 4, 6, 7, 9, 10]);
    assert_eq!(found(&store, acme()), [0, 4, 6, 10]);
    assert_eq!(found(&store, acme().session("chat-2")), [6, 10]);
    assert_eq!(found(&scoped, acme()), [2, 8]);
    for nobody in [acme().session("chat-1"), acme().attribute("tenant", "globex")] {
        assert!(found(&store, nobody).is_empty());
    }
}

async fn a_query_by_time_gives_whole_calls(db: Db) {
    let store = db.store();
    let runtime = Runtime::builder().journal(Journal::in_store(&store)).tool(Tool::external("pay"));
    let runtime = runtime.start().await.unwrap();
    let mut times = vec![SystemTime::now()];
    let mut tickets = Vec::new();
    for amount in [1, 2] {
        let tower_tool::Admission::HandedOff(call) = runtime.admit(payment(amount, "acme")).await
        else {
            panic!("refused")
        };
        tickets.push(call.ticket().clone());
        times.push(SystemTime::now());
    }
    runtime.shutdown().await;
    let other = replica(&db.store()).await;
    other.complete(payment(1, "acme"), tickets.remove(0), Ok(ToolOutput::default())).await.unwrap();
    other.shutdown().await;

    let outcomes = |filter| {
        let calls = JournalReader::from_store(&store).filter(filter).calls();
        Vec::from_iter(calls.map(|call| call.unwrap().outcome()))
    };
    assert_eq!(outcomes(CallFilter::new().since(times[0]).until(times[1])), [Outcome::Succeeded]);
    assert_eq!(outcomes(CallFilter::new().since(times[1])), [Outcome::Unknown]);
    assert_eq!(outcomes(CallFilter::new().since(times[2] + HOUR)), []);
    assert_eq!(outcomes(CallFilter::new().until(times[0] - HOUR)), []);
}

async fn large_and_many_lines_are_read_in_pages(db: Db) {
    let store = db.store();
    let redactor =
        tower_tool::redact::Redactor::new().with_detail(tower_tool::redact::Detail::Whole);
    let runtime = Runtime::builder().redactor(redactor).journal(Journal::in_store(&store));
    let runtime = runtime.fallback(MockTool::new()).start().await.unwrap();
    for amount in 0..600 {
        let text = " ".repeat(if amount % 200 == 0 { 1_200_000 } else { 1 });
        let call = ToolCall::new("pay", json!({ "amount": amount, "text": text }));
        runtime.execute(call).await.unwrap();
    }
    runtime.shutdown().await;
    assert_eq!(found(&store, CallFilter::new()), Vec::from_iter(0..600));
}

async fn a_subscriber_and_a_follower_miss_nothing_of_replicas_that_race(db: Db) {
    let store = db.store();
    let earlier = replica(&store).await;
    earlier.execute(payment(1000, "acme")).await.unwrap();
    earlier.shutdown().await;
    let events = store.subscribe("*", [("tenant", "acme")]).await.unwrap();
    let follower = JournalReader::follow_store(&store).calls();
    let follower = std::thread::spawn(|| Vec::from_iter(follower.take(401).map(Result::unwrap)));

    let work = async |first: u64| {
        let runtime = replica(&db.store()).await;
        for amount in first..first + 100 {
            runtime
                .execute(payment(amount, ["acme", "globex"][amount as usize % 2]))
                .await
                .unwrap();
        }
        runtime.shutdown().await;
    };
    let heard = tokio::time::timeout(PATIENCE, events.take(3 * 200).collect::<Vec<_>>());
    let (heard, _) = tokio::join!(heard, join_all([0, 100, 200, 300].map(work)));

    let heard = heard.unwrap();
    assert!(heard.iter().all(|event| event.ids().attribute("tenant") == Some("acme")));
    let started =
        heard.iter().filter_map(|event| event.payload::<tower_tool::event::payload::ToolStarted>());
    let mut started =
        Vec::from_iter(started.map(|event| event.input()["amount"].as_u64().unwrap()));
    started.sort_unstable();
    assert_eq!(started, Vec::from_iter((0..400).step_by(2)));
    let (mut lines, first) = (lines(&db).await, json!(heard[0]));
    lines.retain(|line| line["runtime"] == first["runtime"] && line["seq"] == first["seq"]);
    assert!(first.as_object().unwrap().iter().all(|(field, value)| lines[0][field] == *value));

    let followed = follower.join().unwrap();
    let mut followed = Vec::from_iter(followed.iter().map(|call| call.input()["amount"].as_u64()));
    followed.sort_unstable();
    assert_eq!(followed, Vec::from_iter((0..400).chain([1000]).map(Some)));
}

async fn a_marker_of_lost_events_does_not_name_one_tenant_to_another(db: Db) {
    let store = db.store();
    let mut of_acme = store.subscribe("note", [("tenant", "acme")]).await.unwrap();
    let mut of_globex = store.subscribe("events.*", [("tenant", "globex")]).await.unwrap();
    let runtime = Runtime::builder().record_attributes(["tenant"]).start().await.unwrap();
    for (tenant, count) in [("globex", 5000), ("acme", 1)] {
        let events = runtime.events().for_attribute("tenant", tenant).unwrap();
        Journal::in_store(&store).topic(Topic::new("note").max_events(1)).attach(&events);
        (0..count).for_each(|_| events.publish_json("note", json!({})));
        assert!(events.flush(PATIENCE).await);
    }
    assert_eq!(of_globex.next().await.unwrap().name(), "events.dropped");
    assert_eq!(of_acme.next().await.unwrap().ids().attribute("tenant"), Some("acme"));
    runtime.shutdown().await;
}

async fn expired_lines_are_not_read_and_go_faster_than_new_ones_come(db: Db) {
    let store = db.store();
    let write = async |journal: Journal, amounts: std::ops::Range<u64>| {
        let runtime = recording(journal, MockTool::new()).await;
        join_all(amounts.map(|amount| runtime.execute(payment(amount, "acme")))).await;
        runtime.shutdown().await;
    };
    write(Journal::in_store(&store).keep_for(HOUR), 1..1000).await;
    write(Journal::in_store(&store), 0..1).await;
    let (mut direct, millis) = (db.direct().await, (HOUR + Duration::from_secs(1)).as_millis());
    for table in ["journal", "journal_labels", "journal_minutes"] {
        let sql = format!("UPDATE tower_tool_{table} SET expires_at = expires_at - {millis}");
        direct.execute(&sql).await;
    }
    assert_eq!(found(&store, CallFilter::new()), [0]);
    assert_eq!(count(&db, "audit.call").await, 1000);

    write(Journal::in_store(&store), 1000..2000).await;
    assert_eq!(count(&db, "audit.call").await, 1001);
    assert_eq!(found(&store, CallFilter::new()).len(), 1001);
}
