//! A copy of SQLite's one file, without the `-wal` file beside it.

use std::fs;

use tower_tool::policy::Answer;
use tower_tool::store::ApprovalState;

use crate::store::support::*;
use crate::store::worker::{Job, Step, Task, Worker};

fn copy_of(db: &Db) -> Db {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("copy.db");
    fs::copy(db.file().unwrap(), &file).unwrap();
    Db { url: format!("sqlite:{}", file.display()), folder }
}

#[tokio::test]
async fn a_copy_is_whole_after_a_process_was_killed() {
    if let Some(job) = Job::of_this_process() {
        return job.run().await;
    }
    let db = Db::sqlite().await.unwrap();
    let kill_at = |step, task| Worker::new(&db, task, Some(step)).go().stopped().kill();

    kill_at(Step::AtTheEnd, Task::Refund(1));
    let id = copy_of(&db).store().approvals().pending().await.unwrap()[0].id().to_owned();
    kill_at(Step::AtTheEnd, Task::Approve(id.clone()));
    let approved = copy_of(&db).store().approvals().get(&id).await.unwrap();
    assert_eq!(approved.answer().map(Answer::unsigned), Some(&Answer::Once));
    kill_at(Step::InTheTool, Task::Refund(1));
    assert_eq!(copy_of(&db).state(&id).await, ApprovalState::Claimed);
    kill_at(Step::AtTheEnd, Task::Spend { calls: 3, is_rate: true });
    assert_eq!(copy_of(&db).rows("charges").await, 3);
}
