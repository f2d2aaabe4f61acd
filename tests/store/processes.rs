//! Processes that race, and processes that are killed.

use std::time::Duration;

use tower_tool::ErrorKind;
use tower_tool::policy::Answer;
use tower_tool::store::ApprovalState::{Approved, Claimed, Ended};

use crate::store::support::*;
use crate::store::worker::{Step, Task, Worker, race, runs};

on_both_databases!(
    promise_15_sixteen_processes_race_for_one_approval_and_one_runs,
    promise_15_a_kill_at_any_step_loses_no_answer_and_runs_nothing_twice,
    promise_15_kills_at_random_moments_run_nothing_twice,
    eight_processes_share_a_total_of_100,
    eight_processes_share_a_rate_of_100,
);

fn count(outcomes: &[String], wanted: &str) -> usize {
    outcomes.iter().filter(|outcome| *outcome == wanted).count()
}

async fn only_question(db: &Db) -> String {
    let pending = db.store().approvals().pending().await.unwrap();
    assert_eq!(pending.len(), 1);
    pending[0].id().to_owned()
}

async fn promise_15_sixteen_processes_race_for_one_approval_and_one_runs(db: Db) {
    // They also race to create the tables.
    assert_eq!(race(&db, 16, Task::Refund(500)), ["pending"; 16]);
    db.answer(&only_question(&db).await, Answer::Once).await;

    let outcomes = race(&db, 16, Task::Refund(500));
    let refused = count(&outcomes, "denied") + count(&outcomes, "pending");
    assert_eq!((count(&outcomes, "ok"), refused), (1, 15), "{outcomes:?}");
    assert_eq!(runs(&db), ["500"]);
}

async fn promise_15_a_kill_at_any_step_loses_no_answer_and_runs_nothing_twice(db: Db) {
    let kill_at = |step, task| Worker::new(&db, task, Some(step)).go().stopped().kill();
    let host = Host::on(&db).await;
    let cases = [
        (1, Step::BeforeTheTool, Claimed, ErrorKind::Denied),
        (2, Step::InTheTool, Claimed, ErrorKind::Denied),
        (3, Step::AtTheEnd, Ended, ErrorKind::Pending),
    ];
    for (amount, step, state, sent_again) in cases {
        kill_at(Step::AtTheEnd, Task::Refund(amount));
        let id = only_question(&db).await;
        kill_at(Step::AtTheEnd, Task::Approve(id.clone()));
        assert_eq!(db.state(&id).await, Approved);

        kill_at(step, Task::Refund(amount));
        assert_eq!(db.state(&id).await, state, "{step:?}");
        let error = host.send(refund(amount)).await.unwrap_err();
        assert_eq!(error.kind(), sent_again, "{step:?}");
        let is_unknown = error.to_string().contains(&format!("{id} and its outcome is unknown"));
        assert_eq!(is_unknown, state == Claimed, "{error}");
    }
    assert_eq!((runs(&db), host.tool.call_count()), (vec!["2".into(), "3".into()], 0));

    let first = db.store().approvals().all().await.unwrap().remove(0);
    assert_eq!(first.state().to_string(), "claimed, outcome unknown");
    db.store().approvals().withdraw(first.id()).await.unwrap();
    assert_ne!(host.park(refund(1)).await, first.id());
}

async fn promise_15_kills_at_random_moments_run_nothing_twice(db: Db) {
    let (host, mut random) = (Host::on(&db).await, fastrand::Rng::with_seed(15));
    for amount in 0..20 {
        let id = host.park(refund(amount)).await;
        db.answer(&id, Answer::Once).await;
        let worker = Worker::new(&db, Task::Refund(amount), None).go();
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        worker.kill();
        Worker::new(&db, Task::Refund(amount), None).go().finish();

        let (state, ran) = (db.state(&id).await, count(&runs(&db), &amount.to_string()));
        assert!(matches!((state, ran), (Ended, 1) | (Claimed, 0 | 1)), "{state}, {ran} runs");
    }
}

async fn eight_processes_share_a_total_of_100(db: Db) {
    let outcomes = race(&db, 8, Task::Spend { calls: 25, is_rate: false });
    assert_eq!((runs(&db).len(), count(&outcomes, "denied")), (100, 100));
}

async fn eight_processes_share_a_rate_of_100(db: Db) {
    let outcomes = race(&db, 8, Task::Spend { calls: 25, is_rate: true });
    assert_eq!((runs(&db).len(), count(&outcomes, "overloaded")), (100, 100));
}
