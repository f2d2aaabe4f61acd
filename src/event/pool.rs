//! The threads on which handlers run. On an executor's worker, one that blocks would delay calls.
//!
//! A job never waits for another, since that one may block for ever. So there is a thread for each
//! job that is running, and none for a handler that has no events. The pools of tokio
//! and of `blocking` have a cap that the whole process shares, so stalled handlers would stop others.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

const MAX_IDLE_THREADS: usize = 4;
/// An idle thread ends after this long.
const IDLE_TIME: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

struct Pool {
    jobs: VecDeque<Job>,
    /// The threads that will look for a job next: those that are idle, and those that are starting.
    free: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), free: 0 });
static JOB_ADDED: Condvar = Condvar::new();

/// Runs `job`, which must not panic, on a thread of the pool.
pub(super) fn run(job: impl FnOnce() + Send + 'static) {
    let mut pool = POOL.lock();
    pool.jobs.push_back(Box::new(job));
    find_thread(pool);
}

/// Makes sure that one thread is on its way to the queued jobs. That one finds the next, so a burst
/// of short jobs starts few threads, and a publisher starts at most one.
fn find_thread(mut pool: MutexGuard<'_, Pool>) {
    if pool.jobs.is_empty() {
        return;
    }
    if pool.free > 0 {
        drop(pool);
        JOB_ADDED.notify_one();
        return;
    }
    pool.free += 1;
    drop(pool);
    if let Err(error) = thread::Builder::new().name("tower-tool observer".into()).spawn(work) {
        // The job stays queued, for a thread that ends its own or for the next try.
        POOL.lock().free -= 1;
        tracing::error!(%error, "could not start a thread for an observer");
    }
}

fn work() {
    let mut pool = POOL.lock();
    loop {
        if pool.free <= MAX_IDLE_THREADS {
            JOB_ADDED.wait_while_for(&mut pool, |pool| pool.jobs.is_empty(), IDLE_TIME);
        }
        pool.free -= 1;
        let Some(job) = pool.jobs.pop_front() else { return };
        find_thread(pool);
        job();
        pool = POOL.lock();
        pool.free += 1;
    }
}
