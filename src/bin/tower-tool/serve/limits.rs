//! Limits of rate.
//!
//! Behind a proxy all peers have one address, so a rate belongs to a session or a token. What
//! strangers send is never counted against anybody who has one.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::request::Parts;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Error;
use super::connections::Peer;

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
    rates: HashMap<String, (Arc<DefaultDirectRateLimiter>, Instant)>,
    swept: Instant,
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
            known: Mutex::new(Known { rates: HashMap::new(), swept: Instant::now() }),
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
        let rate = self.known.lock().rate(digest);
        let found = match rate {
            Some(rate) => {
                rate.check().map_err(|_| too_many())?;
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
            self.known.lock().rates.remove(digest);
        }
        Ok(found)
    }

    /// The one rate of all requests that write rows with no login.
    pub fn stranger(&self) -> Result<(), Error> {
        self.strangers.check().map_err(|_| too_many())
    }
}

impl Known {
    fn rate(&mut self, digest: &str) -> Option<Arc<DefaultDirectRateLimiter>> {
        let (rate, used) = self.rates.get_mut(digest)?;
        *used = Instant::now();
        Some(rate.clone())
    }

    fn remember(&mut self, digest: &str) {
        if self.rates.contains_key(digest) {
            return;
        }
        if self.swept.elapsed() > REMEMBERED_FOR {
            self.rates.retain(|_, (_, used)| used.elapsed() < REMEMBERED_FOR);
            self.swept = Instant::now();
        }
        let rate = Arc::new(RateLimiter::direct(quota(100, 500)));
        self.rates.insert(digest.into(), (rate, Instant::now()));
    }
}
