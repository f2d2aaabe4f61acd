//! Which uploads a replica works on.
//!
//! An upload that waits costs nothing, while one that passes the database's time limit has been worked
//! on in vain. So the slower they get, the fewer run at once.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::serve::Error;

/// It is below the pool's size on PostgreSQL, so that uploads leave connections to people.
const MOST_AT_ONCE: usize = 6;
/// Each upload that takes longer removes a place, and each that takes a quarter of it adds one.
const SLOW: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

static PLACES: Mutex<usize> = Mutex::new(MOST_AT_ONCE);
static FREE_PLACES: Semaphore = Semaphore::const_new(MOST_AT_ONCE);
static WAITING_BYTES: Semaphore = Semaphore::const_new(64 << 20);
/// A user's uploads take turns in the database, where those that wait would each hold a place.
static USERS: [Semaphore; 1024] = [const { Semaphore::const_new(1) }; 1024];

pub struct Turn {
    began: Instant,
    _user: SemaphorePermit<'static>,
}

impl Turn {
    /// For an upload whose body has so many `bytes`.
    pub async fn wait(user: &str, bytes: usize) -> Result<Self, Error> {
        let wait = async {
            let _room = WAITING_BYTES.try_acquire_many(bytes.try_into().ok()?).ok()?;
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(user);
            let _user = USERS[hash as usize % USERS.len()].acquire().await.ok()?;
            FREE_PLACES.acquire().await.ok()?.forget();
            Some(Self { began: Instant::now(), _user })
        };
        let busy = || Error::new(StatusCode::SERVICE_UNAVAILABLE, "Too many uploads are waiting.");
        timeout(LONGEST_WAIT, wait).await.ok().flatten().ok_or_else(busy)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let (time, mut places) = (self.began.elapsed(), PLACES.lock());
        let freed = match *places {
            2.. if time > SLOW => 0,
            ..MOST_AT_ONCE if time < SLOW / 4 => 2,
            _ => 1,
        };
        *places = *places + freed - 1;
        FREE_PLACES.add_permits(freed);
    }
}
