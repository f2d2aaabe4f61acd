//! A server's list of tools or skills, and how long it holds.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::jsonrpc::raw::Object;
use crate::peer::{Failure, Peer};

const MAX_PAGES: usize = 1000;

/// The items of all pages.
#[derive(Default)]
pub struct List {
    /// As the server describes them.
    pub items: Vec<Value>,
    /// When the first of the pages becomes stale.
    pub expiry: Expiry,
}

/// When a list becomes stale. With none, it holds until the server says that it has changed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expiry(pub Option<Instant>);

impl Expiry {
    /// Takes in a page that has just arrived.
    pub fn shorten_to(&mut self, page: &Object<'_>) {
        // Only a result of 2026-07-28 has a type, and only there does a missing time mean none.
        let Some(ttl) = page.present("ttlMs").or(page.get("resultType").map(|_| "0")) else {
            return;
        };
        let ttl = Duration::from_millis(ttl.parse::<f64>().unwrap_or_default() as u64);
        self.0 = self.0.into_iter().chain(Instant::now().checked_add(ttl)).min();
    }

    /// Whether the list has been stale for at least `grace`.
    pub fn has_passed(self, grace: Duration) -> bool {
        let stale_for = self.0.and_then(|expiry| Instant::now().checked_duration_since(expiry));
        stale_for >= Some(grace)
    }
}

impl<P> Peer<P> {
    /// A server's `tools` or `skills`. `meta` is what a request must say of its client, if anything.
    pub async fn list(&self, kind: &str, meta: Option<Value>) -> Result<List, Failure> {
        let method = format!("{kind}/list");
        let mut params = meta.map_or(json!({}), |meta| json!({ "_meta": meta }));
        let (mut list, mut cursors) = (List::default(), HashSet::new());
        loop {
            let response = self.response(self.new_id(), &method, params.clone()).await?;
            let mut page = response.values().map_err(Failure::withheld)?;
            list.expiry.shorten_to(&response.fields());
            if let Some(Value::Array(listed)) = page.remove(kind) {
                list.items.extend(listed);
            }
            let Some(Value::String(cursor)) = page.remove("nextCursor") else { return Ok(list) };
            params["cursor"] = cursor.clone().into();
            if !cursors.insert(cursor) || cursors.len() == MAX_PAGES {
                return Err(Failure::Unusable("the list does not end".into()));
            }
        }
    }
}

opaque_debug!(List);
