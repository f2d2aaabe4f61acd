//! Limits of rate, and of the memory that one token's requests hold.
//!
//! Behind a proxy all peers have one address, so a rate belongs to a session or a token. What
//! strangers send is never counted against anybody who has one.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::request::Parts;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::Error;
use super::connections::Peer;
use crate::team::upload::wire;

/// For the bodies of all requests that one token has open.
const ROOM_BYTES: usize = 64 << 20;

/// How many of the database's connections may be busy with credentials that could be made up.
const FIRST_LOOKUPS: usize = 3;
const FIRST_LOOKUP_WAIT: Duration = Duration::from_secs(5);

/// A credential that was not used for this long is looked up like a new one.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

pub struct Limits {
    known: Mutex<Known>,
    first_lookups: Semaphore,
    strangers: DefaultDirectRateLimiter,
}

/// The credentials that were valid at their last use, by their digest. This only chooses a
/// request's limit: each is still looked up every time.
struct Known {
    shares: HashMap<String, (Arc<Share>, Instant)>,
    swept: Instant,
}

struct Share {
    rate: DefaultDirectRateLimiter,
    room: Arc<Semaphore>,
}

pub fn quota(each_second: u32, burst: u32) -> Quota {
    let above_zero = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
    Quota::per_second(above_zero(each_second)).allow_burst(above_zero(burst))
}

pub fn too_many() -> Error {
    Error::new(StatusCode::TOO_MANY_REQUESTS, "There are too many requests. Try again in a moment.")
}

impl Limits {
    pub fn new() -> Self {
        Self {
            known: Mutex::new(Known { shares: HashMap::new(), swept: Instant::now() }),
            first_lookups: Semaphore::new(FIRST_LOOKUPS),
            strangers: RateLimiter::direct(quota(20, 400)),
        }
    }

    /// Runs `lookup` for the credential with this digest, within that credential's rate.
    pub async fn authenticate<T>(
        &self,
        request: &Parts,
        digest: &str,
        lookup: impl Future<Output = Result<Option<T>, Error>>,
    ) -> Result<Option<T>, Error> {
        let share = self.known.lock().share(digest);
        let found = match share {
            Some(share) => {
                share.rate.check().map_err(|_| too_many())?;
                lookup.await?
            }
            // A queue and not a rate, so that a real token gets its turn during a flood.
            None => {
                let turn = timeout(FIRST_LOOKUP_WAIT, self.first_lookups.acquire()).await;
                let _turn = turn.map_err(|_| too_many())?;
                lookup.await?
            }
        };
        if found.is_some() {
            self.known.lock().remember(digest);
            request.extensions.get().inspect(|peer: &&Peer| peer.trust());
        } else {
            self.known.lock().shares.remove(digest);
        }
        Ok(found)
    }

    /// Room for the body of a request that has been authenticated. It is taken before the body is read.
    pub fn room(&self, request: &Parts, digest: &str) -> Result<OwnedSemaphorePermit, Error> {
        let length = request.headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok());
        let bytes = match length.and_then(|length| length.parse::<usize>().ok()) {
            _ if request.headers.contains_key(TRANSFER_ENCODING) => wire::MAX_BYTES,
            // No route reads more.
            length => length.unwrap_or_default().min(wire::MAX_BYTES),
        };
        let share = self.known.lock().share(digest).ok_or_else(too_many)?;
        share.room.clone().try_acquire_many_owned(bytes as u32).map_err(|_| too_many())
    }

    /// The one rate of all requests that write rows with no login.
    pub fn stranger(&self) -> Result<(), Error> {
        self.strangers.check().map_err(|_| too_many())
    }
}

impl Known {
    fn share(&mut self, digest: &str) -> Option<Arc<Share>> {
        let (share, used) = self.shares.get_mut(digest)?;
        *used = Instant::now();
        Some(share.clone())
    }

    fn remember(&mut self, digest: &str) {
        if self.shares.contains_key(digest) {
            return;
        }
        if self.swept.elapsed() > REMEMBERED_FOR {
            self.shares.retain(|_, (_, used)| used.elapsed() < REMEMBERED_FOR);
            self.swept = Instant::now();
        }
        let rate = RateLimiter::direct(quota(100, 500));
        let share = Share { rate, room: Arc::new(Semaphore::new(ROOM_BYTES)) };
        self.shares.insert(digest.into(), (Arc::new(share), Instant::now()));
    }
}
