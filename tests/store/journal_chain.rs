//! The chain of the store's journal.

use std::sync::{Once, mpsc};

use futures::future::join_all;
use serde_json::{Value, json};
use tower_tool::journal::{Journal, JournalReader, Link};
use tower_tool::redact::{Detail, Redactor};
use tower_tool::store::Store;
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, ToolCall};

use crate::store::journal::{payment, recording};
use crate::store::support::*;

on_both_databases!(
    replicas_that_race_keep_one_chain_for_each_scope,
    an_edited_row_is_named,
    lines_that_expire_before_older_ones_are_no_edit,
    lines_that_expire_while_they_are_read_are_no_edit,
);

async fn write(journal: Journal, calls: u64) {
    let runtime = recording(journal, MockTool::new()).await;
    assert!(runtime.events().flush(PATIENCE).await);
    let odd = ToolCall::new("pay", json!({ "note": "é\0\\\"\u{1f600}" }));
    for call in (0..calls).map(|amount| payment(amount, "acme")).chain([odd]) {
        runtime.execute(call).await.unwrap();
    }
    runtime.shutdown().await;
}

fn verified(store: &Store) -> Value {
    json!(JournalReader::from_store(store).verify(&[]).unwrap())
}

async fn replicas_that_race_keep_one_chain_for_each_scope(db: Db) {
    let stores = [db.store(), db.store(), db.store(), db.store().with_scope("other")];
    join_all(stores.iter().map(|store| write(Journal::in_store(store), 24))).await;
    for (store, lines) in [(&stores[0], 3 * 104), (&stores[3], 104)] {
        let found = verified(store);
        let [chain] = &found["chains"].as_array().unwrap()[..] else { panic!("{found}") };
        assert_eq!((&chain["lines"], &chain["lines_gone"]), (&json!(lines), &json!(0)));
    }
    let rows = db.direct().await.texts("SELECT line FROM tower_tool_journal").await;
    assert!(rows.iter().all(|line| Link::of(line).is_some()));
}

async fn an_edited_row_is_named(db: Db) {
    let store = db.store();
    write(Journal::in_store(&store), 2).await;
    let mut direct = db.direct().await;
    direct.execute("CREATE TABLE whole AS SELECT * FROM tower_tool_journal").await;
    let edits = [
        ("UPDATE J SET line = replace(line, 'pay', 'buy') WHERE id > 4", "changed", 5),
        ("UPDATE J SET expires_at = 0 WHERE id = 5", "removed", 5),
        ("DELETE FROM J WHERE id < 3", "removed", 1),
        ("DELETE FROM J WHERE id > 9", "cut_off", 9),
        (
            "UPDATE J SET line = (SELECT line FROM whole WHERE id = 11 - J.id) WHERE id IN (4, 7)",
            "moved",
            4,
        ),
    ];
    for (edit, cause, line) in edits {
        direct.execute(&edit.replace('J', "tower_tool_journal")).await;
        let found = verified(&store)["break"].take();
        assert_eq!((&found["cause"], &found["line"]), (&json!(cause), &json!(line)), "{edit}");
        direct.execute("DELETE FROM tower_tool_journal").await;
        direct.execute("INSERT INTO tower_tool_journal SELECT * FROM whole").await;
    }
    assert_eq!(verified(&store)["break"], Value::Null);
}

async fn lines_that_expire_before_older_ones_are_no_edit(db: Db) {
    let (store, mut direct) = (db.store(), db.direct().await);
    write(Journal::in_store(&store), 0).await;
    for _ in 0..2 {
        write(Journal::in_store(&store).keep_for(HOUR), 0).await;
        let passed = (HOUR * 2 / 3).as_millis();
        for table in ["journal", "journal_labels", "journal_minutes", "journal_chains"] {
            direct
                .execute(&format!(
                    "UPDATE tower_tool_{table} SET expires_at = expires_at - {passed}"
                ))
                .await;
        }
        direct
            .execute(&format!(
                "UPDATE tower_tool_journal_chains SET whole_until = whole_until - {passed}"
            ))
            .await;
    }
    write(Journal::in_store(&store), 0).await;
    let found = verified(&store);
    let counts = |index: usize| {
        json!([found["chains"][index]["lines"], found["chains"][index]["lines_gone"]])
    };
    assert_eq!([counts(0), counts(1)], [json!([16, 0]), json!([8, 8])], "{found}");
}

async fn lines_that_expire_while_they_are_read_are_no_edit(db: Db) {
    let store = db.store();
    let builder = Runtime::builder().redactor(Redactor::new().with_detail(Detail::Whole));
    let builder = builder.journal(Journal::in_store(&store)).fallback(MockTool::new());
    let runtime = builder.start().await.unwrap();
    // These fill more pages than a reader fetches ahead.
    for _ in 0..8 {
        runtime.execute(ToolCall::new("pay", json!({ "a": "a ".repeat(300_000) }))).await.unwrap();
        assert!(runtime.events().flush(PATIENCE).await);
    }
    runtime.shutdown().await;

    let ((began, mut has_begun), once) = (tokio::sync::mpsc::unbounded_channel(), Once::new());
    let reader = JournalReader::from_store(&store).on_progress(move |_, _| {
        once.call_once(|| {
            let (go_on, wait) = mpsc::channel::<()>();
            began.send(go_on).unwrap();
            wait.recv().unwrap();
        });
    });
    let verifying = tokio::task::spawn_blocking(move || reader.verify(&[]).unwrap());
    let (go_on, mut direct) = (has_begun.recv().await.unwrap(), db.direct().await);
    direct.execute("UPDATE tower_tool_journal SET expires_at = 0 WHERE id < 35").await;
    direct.execute("UPDATE tower_tool_journal_chains SET whole_until = 0").await;
    go_on.send(()).unwrap();
    let found = json!(verifying.await.unwrap());
    assert_eq!(found["chains"][0]["lines_gone"], 34, "{found}");
}
