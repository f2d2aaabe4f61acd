use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Chain, Handler, HandlerInfo, Hook};
use crate::event::Events;
use crate::util::registration::Registration;

/// Where handlers are registered and dispatched. Cheap to clone.
///
/// A reference to a [`Runtime`](crate::Runtime), a [`Session`](crate::Session) or a plugin's
/// [`Scope`](crate::Scope) converts into one, so it is seldom named. A handler that is registered
/// through a session or a scope ends with it, and a session's runs only for that session.
#[derive(Clone)]
pub struct Hooks {
    points: Arc<Mutex<BTreeMap<&'static str, Chain>>>,
    pub(super) events: Events,
    pub(super) tokens: Vec<CancellationToken>,
    /// For handlers that have no time limit of their own.
    pub(super) default_timeout: Option<Duration>,
}

impl Hooks {
    /// How many dispatches may lie inside each other on one task.
    pub(crate) const MAX_DEPTH: u8 = 32;

    /// Hooks that publish `hook.failed` on `events`.
    pub(crate) fn new(events: Events) -> Self {
        Self { points: Arc::default(), events, tokens: Vec::new(), default_timeout: None }
    }

    /// A handle whose dispatches also end when `token` fires.
    #[must_use]
    pub fn with_cancellation(mut self, token: CancellationToken) -> Self {
        self.tokens.push(token);
        self
    }

    pub(crate) fn with_events(&self, events: Events) -> Self {
        Self { events, ..self.clone() }
    }

    pub(crate) fn with_default_timeout(self, limit: Duration) -> Self {
        Self { default_timeout: Some(limit), ..self }
    }

    pub(super) fn add(
        &self,
        point: &'static str,
        hook: Hook,
        run: impl Any + Send + Sync,
    ) -> Registration {
        let points = Arc::downgrade(&self.points);
        let handler = Handler::new(hook, &self.events, run, move |id| {
            if let Some(points) = points.upgrade() {
                // Dropped after the lock is released, since it holds users' values.
                let _removed = points.lock().get_mut(point).and_then(|chain| chain.remove(id));
            }
        });
        let registration = handler.registration.clone();
        handler.add_to(self.points.lock().entry(point).or_default());
        self.events.hold(registration)
    }

    pub(super) fn chain(&self, point: &str) -> Chain {
        self.points.lock().get(point).cloned().unwrap_or_default()
    }

    pub(crate) fn list(&self) -> Vec<HandlerInfo> {
        let points = self.points.lock();
        points
            .iter()
            .flat_map(|(point, chain)| chain.iter().map(|handler| handler.info(point)))
            .collect()
    }

    pub(crate) fn clear(&self) {
        let _removed = std::mem::take(&mut *self.points.lock());
    }
}

impl From<&Hooks> for Hooks {
    fn from(hooks: &Hooks) -> Self {
        hooks.clone()
    }
}

opaque_debug!(Hooks);
