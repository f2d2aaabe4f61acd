//! A server that cannot keep up makes uploads wait, and throws no work away.

use axum::body::Bytes;
use futures::future::{join, join_all};

use super::uploads::{calls, gzip, post};
use super::*;
use crate::cluster::connect;

async fn send_until_stored(client: &Client, chain: u64) {
    let body = gzip(calls(chain, 1, "desk").concat());
    eventually("it is stored", async || post(client, body.clone()).await.status == 200).await;
}

#[tokio::test]
async fn slow_uploads_come_to_run_one_at_a_time() {
    let Some(db) = Db::postgres().await else { return };
    let team = Team::start(&db).await;
    let mut users = Vec::new();
    for number in 0..8 {
        let token = team.log_in("ann", &[]).await.new_ci_token(&format!("job{number}")).await;
        users.push(team.bearer(&token));
    }
    let database = connect(&db.url).await;
    let slow_down = "CREATE TABLE spans (span tstzrange);
        CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(1.1);
            INSERT INTO spans VALUES (tstzrange(now(), clock_timestamp()));
            RETURN NULL;
        END $$;
        CREATE TRIGGER slowly AFTER INSERT ON tower_tool_team_batches EXECUTE FUNCTION slowly()";
    database.batch_execute(slow_down).await.unwrap();
    join_all(users.iter().map(|user| send_until_stored(user, 1))).await;

    let beside_last = "SELECT FROM spans
        WHERE span && (SELECT span FROM spans ORDER BY lower(span) DESC LIMIT 1)";
    assert_eq!(database.query(beside_last, &[]).await.unwrap().len(), 1);
}

#[tokio::test]
async fn one_users_uploads_leave_room_for_others() {
    let Some(db) = Db::postgres().await else { return };
    let (team, reader, laptop) = start(&db).await;
    let ann = team.bearer(&laptop.token);
    let bob = team.bearer(&team.log_in("bob", &[]).await.new_token("desk").await);
    let blocker = connect(&db.url).await;
    let lock = "SELECT pg_advisory_lock(hashtext('tower_tool_team_machines'), hashtext('ann'))";
    blocker.batch_execute(lock).await.unwrap();
    let stuck =
        async || blocker.query("SELECT FROM pg_locks WHERE NOT granted", &[]).await.unwrap().len();
    let meanwhile = async {
        eventually("Ann's are stuck", async || stuck().await > 0).await;
        send_until_stored(&bob, 1).await;
        // One that has just run out of time may not have left yet.
        assert!(stuck().await <= 2);
        blocker.batch_execute("SELECT pg_advisory_unlock_all()").await.unwrap();
    };
    join(join_all((0..12).map(|chain| send_until_stored(&ann, chain))), meanwhile).await;
    assert_eq!(reader.shipped_calls().await.len(), 13);
}

#[tokio::test]
async fn a_batch_that_is_too_large_for_a_proxy_is_sent_in_parts() {
    let db = Db::sqlite();
    let (team, reader, laptop) = start(&db).await;
    let server = std::sync::Arc::new(team.bearer(&laptop.token));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let forward = move |body: Bytes| async move { post(&server, body.into()).await.text };
    let proxy = axum::Router::new().fallback(forward);
    let proxy = proxy.layer(axum::extract::DefaultBodyLimit::max(16 << 10));
    tokio::spawn(async { axum::serve(listener, proxy).await });

    let laptop = Laptop::new(&url, &laptop.token);
    let _held = laptop.hold_senders();
    let lines = calls(1, 1500, "desk").concat();
    assert!(gzip(&lines).len() > 32 << 10);
    std::fs::write(laptop.outbox("outbox.jsonl"), &lines).unwrap();
    let mut upload = tokio::process::Command::from(laptop.command("upload --config team.toml"));
    let output = upload.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(reader.shipped_lines().await == [lines]);
}
