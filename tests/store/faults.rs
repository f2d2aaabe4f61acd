//! A database that is down, locked, full or corrupt, and addresses that are wrong.

use std::fs;
use std::time::Duration;

use serde_json::json;
use tower_tool::layer::{BudgetLayer, PermissionLayer, only};
use tower_tool::policy::Answer;
use tower_tool::store::{ApprovalState, Store, StoreError, StoreErrorKind};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, ToolCall};

use crate::store::cluster::{Cluster, PASSWORD};
use crate::store::support::*;

on_both_databases!(
    a_locked_store_refuses_and_keeps_the_approval,
    a_store_that_takes_no_writes_refuses_with_the_cause,
    a_corrupt_row_refuses_its_own_call_only,
);

const LIMIT: Duration = Duration::from_secs(2);

/// `refund` needs an approval, `search` is counted, and `read` needs no store.
async fn host(store: Store) -> Host {
    let (tool, budget) = (MockTool::new(), BudgetLayer::total(100).across_sessions());
    let runtime = Runtime::builder()
        .layer(only("refund", PermissionLayer::new(asking).approver(store.approver())))
        .layer(only("search", budget.counted_in(store, "searches")))
        .fallback(tool.clone());
    Host { runtime: runtime.start().await.unwrap(), tool }
}

fn search() -> ToolCall {
    ToolCall::new("search", json!({}))
}

/// The calls that need the store are refused with one of `causes`, and the other one runs.
async fn assert_refuses(host: &Host, causes: &[&str]) {
    let before = host.tool.call_count();
    for call in [refund(500), search()] {
        let error = host.send(call).await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (ErrorKind::InterceptorFailed, false));
        let found = error.cause().unwrap().downcast_ref::<StoreError>().unwrap().to_string();
        assert!(causes.iter().any(|cause| found.contains(cause)), "{found}");
        let text = format!("{error} {error:?} {:?}", error.cause());
        assert!(!text.contains(PASSWORD), "{text}");
    }
    host.send(ToolCall::new("read", json!({}))).await.unwrap();
    assert_eq!(host.tool.call_count(), before + 1);
}

/// A host for which a refund of 500 is approved.
async fn approved(db: &Db) -> Host {
    db.answer(&Host::on(db).await.park(refund(500)).await, Answer::Once).await;
    host(db.store().with_time_limit(LIMIT)).await
}

async fn assert_recovered(host: &Host) {
    host.send(search()).await.unwrap();
    host.send(refund(500)).await.unwrap();
    host.park(refund(500)).await;
}

async fn a_locked_store_refuses_and_keeps_the_approval(db: Db) {
    let (host, mut other) = (approved(&db).await, db.direct().await);
    let lock = match db.file() {
        Some(_) => "BEGIN IMMEDIATE",
        None => "BEGIN; LOCK tower_tool_approvals, tower_tool_budgets IN EXCLUSIVE MODE",
    };
    other.execute(lock).await;
    assert_refuses(&host, &["locked", "statement timeout"]).await;
    other.execute("COMMIT").await;
    assert_recovered(&host).await;
}

/// A disk cannot be filled without privileges, so triggers fail each write as a full one does.
async fn a_store_that_takes_no_writes_refuses_with_the_cause(db: Db) {
    let (host, mut other) = (approved(&db).await, db.direct().await);
    let (fill, free) = match db.file() {
        Some(_) => (
            "CREATE TRIGGER a BEFORE UPDATE ON tower_tool_approvals
                 BEGIN SELECT RAISE(ROLLBACK, 'disk is full'); END;
             CREATE TRIGGER b BEFORE INSERT ON tower_tool_budgets
                 BEGIN SELECT RAISE(ROLLBACK, 'disk is full'); END",
            "DROP TRIGGER a; DROP TRIGGER b",
        ),
        None => (
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
                 AS 'BEGIN RAISE disk_full USING MESSAGE = ''disk is full''; END';
             CREATE TRIGGER a BEFORE UPDATE ON tower_tool_approvals EXECUTE FUNCTION fail();
             CREATE TRIGGER b BEFORE INSERT ON tower_tool_budgets EXECUTE FUNCTION fail()",
            "DROP FUNCTION fail CASCADE",
        ),
    };
    other.execute(fill).await;
    assert_refuses(&host, &["disk is full"]).await;
    other.execute(free).await;
    assert_recovered(&host).await;
}

async fn a_corrupt_row_refuses_its_own_call_only(db: Db) {
    let host = approved(&db).await;
    db.direct().await.execute("UPDATE tower_tool_approvals SET answer = '{\"ans'").await;
    let error = host.send(refund(500)).await.unwrap_err();
    assert!(error.cause().unwrap().to_string().contains("a row is corrupt"), "{error}");
    host.park(refund(501)).await;
    assert_eq!(host.tool.call_count(), 0);
}

#[tokio::test]
async fn a_corrupt_file_is_left_alone_and_a_restored_one_is_used() {
    let db = Db::sqlite().await.unwrap();
    let (file, store) = (db.file().unwrap(), db.store());
    let host = host(store.clone()).await;
    store.approvals().answer(&host.park(refund(500)).await, Answer::Once).await.unwrap();
    store.close().await;
    let whole = fs::read(&file).unwrap();

    for (broken, cause) in [(&[7; 8192][..], "not a database"), (&whole[..6000], "malformed")] {
        fs::write(&file, broken).unwrap();
        assert_refuses(&host, &[cause]).await;
        assert_eq!(fs::read(&file).unwrap(), broken);
    }
    fs::write(&file, whole).unwrap();
    assert_recovered(&host).await;
}

#[tokio::test]
async fn a_lock_that_another_program_has_on_the_folder_refuses_nothing() {
    let db = Db::sqlite().await.unwrap();
    db.store().connect().await.unwrap();
    let folder = fs::File::open(db.file().unwrap().parent().unwrap()).unwrap();
    folder.lock().unwrap();
    let host = host(Store::new(&db.url).unwrap()).await;
    // If each waited for the folder in turn, all but the first would run out of time.
    futures::future::try_join_all((0..4).map(|_| host.send(search()))).await.unwrap();
    assert_eq!(host.tool.call_count(), 4);
}

#[tokio::test]
async fn a_file_that_was_removed_is_made_again() {
    let db = Db::sqlite().await.unwrap();
    let host = Host::on(&db).await;
    host.park(refund(1)).await;
    fs::remove_dir_all(db.file().unwrap().parent().unwrap()).unwrap();
    // A connection that was in use a moment ago is not tested.
    std::thread::sleep(Duration::from_millis(60));
    assert_eq!(db.state(&host.park(refund(2)).await).await, ApprovalState::Pending);
}

#[tokio::test]
async fn promise_15_a_crash_of_postgresql_loses_no_answer_and_runs_nothing_twice() {
    let Some(cluster) = Cluster::start() else { return };
    let db = Db::in_cluster(&cluster).await;
    let host = approved(&db).await;
    host.send(search()).await.unwrap();

    cluster.crash();
    assert_refuses(&host, &["error communicating with database", "terminating connection"]).await;
    cluster.resume();
    host.send(refund(500)).await.unwrap();

    // This time the host does not notice, and holds a dead connection.
    cluster.crash();
    cluster.resume();
    host.park(refund(500)).await;
    assert_eq!(host.tool.calls().iter().filter(|call| call.name() == "refund").count(), 1);
}

#[tokio::test]
async fn a_server_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://agent:{PASSWORD}@{}/agents", silent.local_addr().unwrap());
    let store = Store::new(&url).unwrap().with_time_limit(Duration::from_millis(50));
    assert_refuses(&host(store).await, &["did not answer within 50ms"]).await;
}

#[tokio::test]
async fn connect_timeout_ends_the_wait_before_the_time_limit() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://agent@{}/a?connect_timeout=2", silent.local_addr().unwrap());
    tokio::time::pause();
    let error = Store::new(&url).unwrap().with_time_limit(HOUR).connect().await.unwrap_err();
    assert!(error.to_string().contains("did not answer within 2s"), "{error}");
}

#[tokio::test]
async fn a_parameter_takes_the_place_of_a_part_of_the_address() {
    let Some(db) = Db::postgres().await else { return };
    let (socket, database) = db.url.split_once('@').unwrap().1.split_once(":5432/").unwrap();
    let query = format!("host={socket}&port=5432&dbname={database}&user=agent&password={PASSWORD}");
    let store = Store::new(&format!("postgres://a:b@localhost:1/c?{query}")).unwrap();
    store.with_time_limit(PATIENCE).connect().await.unwrap();
    assert_ne!(db.rows("schema").await, 0);
}

#[tokio::test]
async fn a_wrong_password_is_named_and_not_shown() {
    let Some(db) = Db::postgres().await else { return };
    let store = Store::new(&db.url.replace(PASSWORD, &format!("{PASSWORD}-not"))).unwrap();
    assert!(!format!("{store:?} {:?}", store.approver()).contains(PASSWORD));
    let host = host(store).await;
    assert_refuses(&host, &["password authentication failed"]).await;

    let error = host.send(search()).await.unwrap_err();
    let cause = error.cause().unwrap().downcast_ref::<StoreError>().unwrap();
    assert_eq!(cause.kind(), StoreErrorKind::Unavailable);
}

#[test]
fn a_wrong_address_is_refused_without_being_quoted() {
    let cases = [
        ("mysql://agent:hunter2@db/x", "must begin with"),
        ("host=db password=hunter2", "must begin with"),
        ("postgres:agent:hunter2@db", "must begin with"),
        ("postgres://agent:hunter2", "not of the form"),
        ("postgres://agent:1/hunter2@db/x", "percent-encode"),
        ("postgres://agent:a@hunter2#b@db/x", "percent-encode"),
        ("postgres://db/x?sslmode=hunter2", "wrong value"),
        ("postgres://db/x?password=a&hunter2=b", "a parameter other than"),
        ("postgres://db/x?channel_binding=hunter2", "wrong value from `channel_binding`"),
        ("sqlite:", "must name a file"),
        ("sqlite::memory:", "must name a file"),
        ("sqlite:a.db?key=hunter2", "no options"),
    ];
    for (url, cause) in cases {
        let error = Store::new(url).unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::InvalidAddress);
        let text = format!("{error:?}");
        assert!(text.contains(cause) && !text.contains("hunter2"), "{url}: {text}");
    }
    for url in ["postgresql://agent:hunter2@db:1/x\n", "postgres://db:1/x?password=hunter2"] {
        let shown = format!("{:?}", Store::new(url).unwrap());
        assert!(shown.contains("postgres://db:1/x,") && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
async fn a_call_that_needs_no_store_touches_none() {
    let db = Db::sqlite().await.unwrap();
    let store = db.store();
    host(store.clone()).await.send(ToolCall::new("read", json!({}))).await.unwrap();
    store.close().await;
    assert_eq!(fs::read_dir(db.folder.path()).unwrap().count(), 0);
}
