//! Handlers, and the order in which they run.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::event::Events;
use crate::event::id::SessionId;
use crate::util::list::SharedList;
use crate::util::registration::Registration;
use crate::util::unique;

/// A handler's name and options. A plain name converts into one with none.
#[derive(Clone, Debug)]
#[must_use]
pub struct Hook {
    pub(super) name: String,
    priority: i32,
    pub(super) timeout: Option<Duration>,
    once: bool,
    pub(super) advisory: bool,
}

impl Hook {
    /// A handler that `hook.failed` and listings call `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), priority: 0, timeout: None, once: false, advisory: false }
    }

    /// Higher runs earlier, and in a waterfall further out. Ties go by registration. 0 by default.
    pub fn priority(mut self, priority: i32) -> Self {
        self.priority = priority;
        self
    }

    /// Drops the handler, as failed, after this long. In a waterfall the time in `next` is not counted.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Removes the handler as it runs for the first time.
    pub fn once(mut self) -> Self {
        self.once = true;
        self
    }

    /// If the handler fails, the work goes on without it. `hook.failed` is published all the same.
    pub fn advisory(mut self) -> Self {
        self.advisory = true;
        self
    }
}

impl From<&str> for Hook {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Hook {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}

/// A registered hook or interceptor, as [`Runtime::handlers`](crate::Runtime::handlers) lists it.
#[derive(Clone, Debug)]
pub struct HandlerInfo {
    point: &'static str,
    hook: Hook,
    plugin: Option<Arc<str>>,
}

impl HandlerInfo {
    /// The name of the hook point. Interceptors are at `tool.call`.
    pub fn point(&self) -> &str {
        self.point
    }

    /// The handler's name.
    pub fn name(&self) -> &str {
        &self.hook.name
    }

    /// Its priority.
    pub fn priority(&self) -> i32 {
        self.hook.priority
    }

    /// The plugin that registered it.
    pub fn plugin(&self) -> Option<&str> {
        self.plugin.as_deref()
    }
}

pub(crate) struct Handler {
    id: u64,
    pub(super) hook: Hook,
    plugin: Option<Arc<str>>,
    session: Option<SessionId>,
    spent: AtomicBool,
    pub(crate) registration: Registration,
    /// The function, whose type the point knows.
    run: Box<dyn Any + Send + Sync>,
}

impl Handler {
    /// A handler of whoever holds `events`. `remove` takes it out of its chain, by its id.
    pub(crate) fn new(
        hook: Hook,
        events: &Events,
        run: impl Any + Send + Sync,
        remove: impl FnOnce(u64) + Send + 'static,
    ) -> Arc<Self> {
        let id = unique();
        Arc::new(Self {
            id,
            hook,
            plugin: events.owner().and_then(|owner| owner.plugin.clone()),
            session: events.owner().and_then(|owner| owner.session.clone()),
            spent: AtomicBool::new(false),
            registration: Registration::new(move || remove(id)),
            run: Box::new(run),
        })
    }

    pub(crate) fn add_to(self: Arc<Self>, chain: &mut Chain) {
        chain.insert(self.id, self.hook.priority, self);
    }

    pub(crate) fn info(&self, point: &'static str) -> HandlerInfo {
        HandlerInfo { point, hook: self.hook.clone(), plugin: self.plugin.clone() }
    }

    pub(super) fn is_for(&self, session: Option<&SessionId>) -> bool {
        self.session.is_none() || self.session.as_ref() == session
    }

    /// Whether it runs now, for this session. Uses up a `once`.
    pub(super) fn claim(&self, session: Option<&SessionId>) -> bool {
        if !self.is_for(session) {
            return false;
        }
        if self.hook.once {
            self.registration.dispose();
            return !self.spent.swap(true, Ordering::Relaxed);
        }
        true
    }

    /// Points are told apart by name, so a clash fails the handler and does not silently skip it.
    pub(super) fn function<F: Any>(&self) -> Result<&F, String> {
        self.run
            .downcast_ref()
            .ok_or_else(|| "it was registered at a point of the same name but another type".into())
    }
}

/// The handlers of one point in running order.
pub(crate) type Chain = SharedList<Arc<Handler>>;
