use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

/// How many hashes are remembered for events that are still waiting to be written.
const REMEMBERED: usize = 64;

/// Names the policy in force, for [`Journal::with_policy`](super::Journal::with_policy). Clones
/// share it.
///
/// A line is written a little after its event, and gets the hash that was in force at the event.
#[derive(Clone, Debug)]
pub struct PolicyHash(Arc<Mutex<VecDeque<Period>>>);

#[derive(Debug)]
struct Period {
    since: SystemTime,
    hash: Arc<str>,
}

impl PolicyHash {
    /// Begins with `hash`, which is any short text that tells this policy from others, such as
    /// a commit's id.
    pub fn new(hash: impl Into<Arc<str>>) -> Self {
        let first = Period { since: SystemTime::UNIX_EPOCH, hash: hash.into() };
        Self(Arc::new(Mutex::new([first].into())))
    }

    /// Says that another policy is in force from now on.
    pub fn replace(&self, hash: impl Into<Arc<str>>) {
        let mut periods = self.0.lock();
        periods.truncate(REMEMBERED);
        periods.push_front(Period { since: SystemTime::now(), hash: hash.into() });
    }

    /// The hash that is in force now.
    #[cfg(feature = "config")]
    pub(crate) fn current(&self) -> Arc<str> {
        self.0.lock()[0].hash.clone()
    }

    pub(super) fn at(&self, time: SystemTime) -> Option<Arc<str>> {
        self.0.lock().iter().find(|period| period.since <= time).map(|period| period.hash.clone())
    }
}
