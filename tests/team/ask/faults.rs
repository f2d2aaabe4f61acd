//! A server that is away, and a replica or PostgreSQL that dies in mid-request.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::task::spawn_blocking;

use super::*;
use crate::cluster;
use crate::team::rig::on_both;

#[tokio::test]
async fn without_the_server_only_a_call_that_needs_a_person_is_refused() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop(RULE, "");
    let assert_refused = |laptop: &Project, cause: &str| {
        let refusal = apply(laptop).denial();
        assert_has(&refusal, "needs a person's approval");
        assert_has(&refusal, cause);
        assert_eq!(laptop.judge("claude", &laptop.shell("claude", "ls")), Verdict::Silent);
    };
    let id = office.park(&laptop);
    office.answer(&id, Answer::Once).await;

    let stranger = Project::new(&laptop.read("tower-tool.toml"));
    assert_refused(&stranger, "run `tower-tool login --team`");
    let revoke =
        office.team.bearer(&office.token).request(reqwest::Method::DELETE, "/api/v1/token");
    Reply::of(revoke).await;
    assert_refused(&laptop, "has expired or was revoked");
    office.team.kill();
    assert_refused(&laptop, &format!("{} cannot be reached", office.relay.url));
    assert_eq!(office.state(&id).await, ApprovalState::Approved);
}

#[test]
fn a_server_that_never_answers_is_given_up_on_within_the_hooks_limit() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let team = format!("[team]\nurl = 'http://{}'", silent.local_addr().unwrap());
    let laptop = Project::allowing(&format!("{RULE}{team}\ntime_limit = '1h'"));
    let mut hook = laptop.hook_command("claude");
    hook.args(["--time-limit", "8"]);
    hook.env("TOWER_TOOL_TEAM_TOKEN", format!("ttteam_{}", "0".repeat(64)));
    let output = feed(&mut hook, laptop.shell("claude", APPLY).to_string());
    assert_has(Verdict::of("claude", &reply(output)).denial(), "did not answer in time");
}

#[tokio::test]
async fn promise_15_a_claim_whose_replica_dies_before_its_reply_serves_only_its_own_retry() {
    on_both(async |db| {
        let office = Arc::new(Office::open(db).await);
        let (laptop, second) = (Arc::new(office.laptop(RULE, "")), office.team.replica().await);
        office.relay.add(&second.url);
        let id = office.park(&laptop);
        office.answer(&id, Answer::Once).await;

        let (has_died, rival) = (AtomicBool::new(false), Arc::new(std::sync::OnceLock::new()));
        // The relay's thread outlives the test, and a laptop's sender ends only with its folder.
        let (server, same_laptop, verdict) =
            (Arc::downgrade(&office), Arc::downgrade(&laptop), rival.clone());
        office.relay.filter(move || {
            if has_died.swap(true, Ordering::SeqCst) {
                return true;
            }
            server.upgrade().unwrap().team.kill();
            verdict.set(apply(&same_laptop.upgrade().unwrap())).unwrap();
            false
        });
        assert_eq!(apply(&laptop), Verdict::Allow);
        assert!(matches!(rival.get(), Some(Verdict::Deny(_))), "{rival:?}");
        finish(&laptop);
        assert_eq!(office.state(&id).await, ApprovalState::Ended);
        assert_ne!(office.park(&laptop), id);
    })
    .await;
}

#[tokio::test]
async fn a_yes_whose_replies_are_all_lost_serves_the_agents_next_try() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let laptop = office.laptop(RULE, "");
        let id = office.park(&laptop);
        office.answer(&id, Answer::Once).await;

        office.relay.filter(|| false);
        assert_has(apply(&laptop).denial(), "cannot be reached");
        assert_eq!(office.state(&id).await, ApprovalState::Claimed);
        office.relay.filter(|| true);
        assert_eq!(apply(&laptop), Verdict::Allow);
        assert_ne!(office.park(&laptop), id);
    })
    .await;
}

/// Stops a claim or an answer after it has changed its question, and before it commits.
struct Hold(tokio_postgres::Client);

impl Hold {
    async fn on(db: &Db) -> Self {
        let client = cluster::connect(&db.url).await;
        client.batch_execute("BEGIN; LOCK TABLE tower_tool_waiters").await.unwrap();
        Self(client)
    }

    async fn release(self) {
        self.0.batch_execute("ROLLBACK").await.unwrap();
    }

    async fn caught_one(&self) {
        let waiting = "SELECT 1 FROM pg_locks WHERE NOT granted";
        while self.0.query(waiting, &[]).await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

#[tokio::test]
async fn promise_15_a_replica_that_dies_in_mid_answer_or_mid_claim_loses_and_doubles_nothing() {
    let Some(db) = Db::postgres().await else { return };
    let office = Office::open(db).await;
    let (second, third) = (office.team.replica().await, office.team.replica().await);
    office.relay.add(&second.url);
    office.relay.add(&third.url);
    let (laptop, max) =
        (Arc::new(office.laptop(RULE, "")), office.team.log_in("max", &["managers"]).await);
    let id = office.park(&laptop);

    let hold = Hold::on(&office.db).await;
    let answer = tokio::spawn(approval_by(&max, &id).send());
    hold.caught_one().await;
    office.team.kill();
    hold.release().await;
    answer.await.unwrap().unwrap_err();
    assert_eq!(office.park(&laptop), id);
    Reply::of(approval_by(&max.at(&second), &id)).await;

    let (hold, same_laptop) = (Hold::on(&office.db).await, laptop.clone());
    let hook = spawn_blocking(move || apply(&same_laptop));
    hold.caught_one().await;
    second.kill();
    hold.release().await;
    assert_eq!(hook.await.unwrap(), Verdict::Allow);
    assert_ne!(office.park(&laptop), id);
}

#[tokio::test]
async fn promise_15_postgres_that_dies_in_mid_answer_or_mid_claim_loses_and_doubles_nothing() {
    let Some(db) = Db::postgres().await else { return };
    let office = Office::open(db).await;
    let (laptop, max) =
        (Arc::new(office.laptop(RULE, "")), office.team.log_in("max", &["managers"]).await);
    let id = office.park(&laptop);

    let hold = Hold::on(&office.db).await;
    let answer = tokio::spawn(Reply::of(approval_by(&max, &id)));
    hold.caught_one().await;
    office.db.crash();
    assert_eq!(answer.await.unwrap().status, 503);
    office.db.resume();
    assert_eq!(office.park(&laptop), id);
    Reply::of(approval_by(&max, &id)).await;

    let (hold, same_laptop) = (Hold::on(&office.db).await, laptop.clone());
    let hook = spawn_blocking(move || apply(&same_laptop));
    hold.caught_one().await;
    office.db.crash();
    let refusal = hook.await.unwrap().denial();
    assert_has(&refusal, "HTTP 503");
    assert!(!refusal.contains("postgres"), "{refusal}");
    office.db.resume();
    assert_eq!(apply(&laptop), Verdict::Allow);
    assert_ne!(office.park(&laptop), id);
}
