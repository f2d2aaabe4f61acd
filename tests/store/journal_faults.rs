//! The journal in the store, when processes are killed and the database fails.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tower_tool::journal::{AuditLayer, CallFilter, Journal, JournalReader, Outcome, Report};
use tower_tool::store::Store;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime};

use crate::store::cluster::Cluster;
use crate::store::journal::{amounts, count, payment, recording};
use crate::store::support::*;
use crate::store::worker::{Task, Worker, runs};

on_both_databases!(
    a_kill_loses_no_call_that_ran,
    no_tool_runs_without_its_row_and_events_wait_for_the_store,
    events_that_are_given_up_are_counted_for_every_tenant,
);

/// The work of [`Task::Audit`].
pub async fn audit<T>(store: &Store, tool: MockTool, first: u64) -> T {
    let journal = Journal::in_store(store);
    let runtime = Runtime::builder().journal(journal.clone()).layer(AuditLayer::new(journal));
    let runtime = runtime.fallback(tool).start().await.unwrap();
    let work = async |lane: u64| {
        for amount in (first + lane..).step_by(8) {
            runtime.execute(payment(amount, "acme")).await.unwrap();
        }
    };
    join_all((0..8).map(work)).await;
    unreachable!("the calls have no end")
}

async fn until(mut is_done: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !is_done().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap();
}

async fn a_kill_loses_no_call_that_ran(db: Db) {
    let mut random = fastrand::Rng::with_seed(26);
    for round in 0..3_u64 {
        let start =
            |worker: u64| Worker::new(&db, Task::Audit((round * 4 + worker) << 20), None).go();
        for worker in Vec::from_iter((0..4).map(start)) {
            let enough = runs(&db).len() + random.usize(20..80);
            until(async || runs(&db).len() >= enough).await;
            worker.kill();
        }
    }
    let recorded = amounts(JournalReader::from_store(&db.store()));
    let distinct = BTreeSet::from_iter(recorded.iter().map(u64::to_string));
    assert_eq!(distinct.len(), recorded.len());
    assert!(runs(&db).iter().all(|amount| distinct.contains(amount)));
}

async fn no_tool_runs_without_its_row_and_events_wait_for_the_store(db: Db) {
    let (journal, tool) = (Journal::in_store(&db.store()), MockTool::new());
    let runtime = recording(journal.clone(), tool.clone()).await;
    runtime.execute(payment(1, "acme")).await.unwrap();

    let mut direct = db.direct().await;
    direct.execute("ALTER TABLE tower_tool_journal RENAME TO away").await;
    let error = runtime.execute(payment(2, "acme")).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::InterceptorFailed, 1));
    assert!(!runtime.events().flush(Duration::from_millis(200)).await);
    direct.execute("ALTER TABLE away RENAME TO tower_tool_journal").await;

    assert!(runtime.events().flush(PATIENCE).await);
    runtime.execute(payment(3, "acme")).await.unwrap();
    runtime.shutdown().await;
    let calls = JournalReader::from_store(&db.store()).calls();
    let refused = Outcome::Failed(ErrorKind::InterceptorFailed);
    let outcomes = Vec::from_iter(calls.map(|call| call.unwrap().outcome()));
    assert_eq!(
        (outcomes, journal.lost()),
        (vec![Outcome::Succeeded, refused, Outcome::Succeeded], 0)
    );
}

async fn events_that_are_given_up_are_counted_for_every_tenant(db: Db) {
    db.store().connect().await.unwrap();
    let mut direct = db.direct().await;
    direct.execute("INSERT INTO tower_tool_schema VALUES (99)").await;
    let runtime = Runtime::builder().record_attributes(["tenant"]).fallback(MockTool::new());
    let (runtime, journal) = (runtime.start().await.unwrap(), Journal::in_store(&db.store()));
    journal.attach(runtime.events());
    let mut failures = runtime.events().subscribe("observer.failed");

    runtime.execute(payment(1, "acme")).await.unwrap();
    failures.recv().await.unwrap();
    assert!(runtime.events().flush(PATIENCE).await);
    direct.execute("DELETE FROM tower_tool_schema WHERE version = 99").await;
    runtime.execute(payment(2, "acme")).await.unwrap();
    runtime.shutdown().await;

    let filter = CallFilter::new().attribute("tenant", "acme");
    let report = Report::from_journals(JournalReader::from_store(&db.store()).filter(filter));
    let report = report.unwrap();
    assert!(journal.lost() >= 3);
    assert_eq!((report.calls(), report.lost_events()), (1, journal.lost()));
}

#[tokio::test]
async fn a_crash_of_the_server_loses_nothing() {
    let Some(server) = Cluster::start() else { return };
    let db = Db::in_cluster(&server).await;
    let (store, tool) = (db.store(), MockTool::new());
    let mut endings = store.subscribe("tool.f*", []).await.unwrap();
    let runtime = recording(Journal::in_store(&store), tool.clone()).await;
    runtime.execute(payment(1, "acme")).await.unwrap();

    server.crash();
    let error = runtime.execute(payment(2, "acme")).await.unwrap_err();
    assert_eq!((error.kind(), tool.call_count()), (ErrorKind::InterceptorFailed, 1));
    assert!(JournalReader::from_store(&store).calls().next().unwrap().is_err());
    server.resume();
    assert!(runtime.events().flush(PATIENCE).await);

    assert_eq!(amounts(JournalReader::from_store(&store)), [1, 2]);
    for name in ["tool.finished", "tool.failed"] {
        assert_eq!(futures::StreamExt::next(&mut endings).await.unwrap().name(), name);
    }
}

/// Passes all on, until `swallows` is set. The answer to the next write is then lost with its connection.
async fn relay(mut client: UnixStream, mut server: UnixStream, swallows: Arc<AtomicBool>) {
    let (mut request, mut answer, mut is_deaf) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    let has = |bytes: &[u8], text: &str| String::from_utf8_lossy(bytes).contains(text);
    loop {
        tokio::select! {
            Ok(count @ 1..) = client.read(&mut request) => {
                is_deaf |= has(&request[..count], "journal_append") && swallows.swap(false, Ordering::SeqCst);
                server.write_all(&request[..count]).await.unwrap();
            }
            Ok(count @ 1..) = server.read(&mut answer) => {
                let is_over = match is_deaf {
                    true => has(&answer[..count], "COMMIT"),
                    false => client.write_all(&answer[..count]).await.is_err(),
                };
                if is_over {
                    return;
                }
            }
            else => return,
        }
    }
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_not_made_twice() {
    let Some(db) = Db::postgres().await else { return };
    db.store().connect().await.unwrap();
    let host = db.url.split_once('@').unwrap().1.split_once(':').unwrap().0;
    let socket = format!("{}/.s.PGSQL.5432", host.replace("%2F", "/"));
    let listener = UnixListener::bind(db.folder.path().join(".s.PGSQL.5432")).unwrap();
    let swallows = Arc::new(AtomicBool::new(true));
    let swallowing = swallows.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let server = UnixStream::connect(&socket).await.unwrap();
            tokio::spawn(relay(client, server, swallowing.clone()));
        }
    });
    let url = db.url.replace(host, &db.folder.path().display().to_string().replace('/', "%2F"));

    let journal = Journal::in_store(&Store::new(&url).unwrap().with_time_limit(PATIENCE));
    let runtime = Runtime::builder().fallback(MockTool::new()).start().await.unwrap();
    journal.attach(runtime.events());
    runtime.execute(payment(1, "acme")).await.unwrap();
    assert!(runtime.events().flush(PATIENCE).await);

    assert!(!swallows.load(Ordering::SeqCst));
    let counts = [count(&db, "tool.requested").await, count(&db, "tool.finished").await];
    assert_eq!((counts, journal.lost()), ([1, 1], 0));
}
