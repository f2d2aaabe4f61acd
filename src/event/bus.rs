//! Routing events to the queues that want them.

use std::borrow::Cow;
use std::cmp::Ordering::{Equal, Greater, Less};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::envelope::{Draft, Event, Source};
use super::payload::{self, ObserverFailed, Payload};
use super::queue::{Item, Queue};
use super::unread::Unread;
use super::{Events, Topic};
use crate::id::Ids;
use crate::redact::Redactor;

/// The events of an ordinary call. Their routes are worked out on subscribing, so that
/// subscribers to other events cost a call nothing.
#[derive(Clone, Copy)]
pub(crate) enum Frequent {
    Requested,
    Granted,
    Started,
    Finished,
    Failed,
}

const FREQUENT: [&str; 5] = [
    payload::ToolRequested::NAME,
    payload::PermissionGranted::NAME,
    payload::ToolStarted::NAME,
    payload::ToolFinished::NAME,
    payload::ToolFailed::NAME,
];

impl Frequent {
    pub(super) fn name(self) -> &'static str {
        FREQUENT[self as usize]
    }
}

#[derive(Clone, Default)]
struct Routes {
    all: Vec<Arc<Queue>>,
    frequent: [Vec<Arc<Queue>>; FREQUENT.len()],
    closed: bool,
}

pub(super) struct Bus {
    pub(super) source: Arc<Source>,
    routes: ArcSwap<Routes>,
    /// One bit for each frequent event that has a route.
    heard: AtomicU8,
    editing: Mutex<()>,
    /// The queues whose handler threads still run, disposed or not.
    pub(super) handled: Mutex<Vec<Arc<Queue>>>,
}

impl Bus {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self {
            source: Arc::new(Source::new(redactor)),
            routes: ArcSwap::default(),
            heard: AtomicU8::new(0),
            editing: Mutex::default(),
            handled: Mutex::default(),
        }
    }

    pub(super) fn hears(&self, event: Frequent) -> bool {
        self.heard.load(Ordering::Acquire) & (1 << event as u8) != 0
    }

    pub(super) fn is_heard(&self, name: &str) -> bool {
        self.routes.load().all.iter().any(|queue| queue.wants(name))
    }

    pub(super) fn send(
        &self,
        frequent: Option<Frequent>,
        name: Cow<'static, str>,
        ids: Ids,
        depth: u8,
        data: Unread,
    ) {
        let (frequent, name, data) = match depth.cmp(&(Events::MAX_DEPTH + 1)) {
            Less => (frequent, name, data),
            Equal => {
                let error = format!(
                    "not published: events caused events more than {} times in a row",
                    Events::MAX_DEPTH
                );
                (None, ObserverFailed::NAME.into(), Unread::of(&ObserverFailed::new(name, error)))
            }
            Greater => return,
        };
        let draft = Draft::new(&self.source, name, ids, depth, data);
        let routes = self.routes.load();
        match frequent {
            Some(frequent) => self.deliver(&routes.frequent[frequent as usize], draft),
            None => {
                let wanting = routes.all.iter().filter(|queue| queue.wants(&draft.name));
                self.deliver(&wanting.cloned().collect::<Vec<_>>(), draft);
            }
        }
    }

    fn deliver(&self, queues: &[Arc<Queue>], draft: Draft) {
        if let [only] = queues {
            return only.push(Item::Own(draft));
        }
        let event = Event::new(&self.source, draft);
        queues.iter().for_each(|queue| queue.push(Item::Shared(event.clone())));
    }

    pub(super) fn add(&self, topic: Topic) -> Arc<Queue> {
        let queue = Arc::new(Queue::new(topic, self.source.clone()));
        self.edit(|routes| {
            if routes.closed {
                return queue.close();
            }
            routes.all.push(queue.clone());
            for (route, name) in routes.frequent.iter_mut().zip(FREQUENT) {
                if queue.wants(name) {
                    route.push(queue.clone());
                }
            }
        });
        queue
    }

    pub(super) fn remove(&self, queue: &Arc<Queue>) {
        self.edit(|routes| {
            for route in routes.frequent.iter_mut().chain([&mut routes.all]) {
                route.retain(|other| !Arc::ptr_eq(other, queue));
            }
        });
        queue.close();
    }

    pub(super) fn close(&self) {
        let ended = self
            .edit(|routes| std::mem::replace(routes, Routes { closed: true, ..Routes::default() }));
        ended.all.iter().for_each(|queue| queue.close());
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Routes) -> T) -> T {
        let _editing = self.editing.lock();
        let mut routes = Routes::clone(&self.routes.load());
        let outcome = change(&mut routes);
        let heard = routes
            .frequent
            .iter()
            .rev()
            .fold(0, |bits, route| bits << 1 | u8::from(!route.is_empty()));
        self.routes.store(Arc::new(routes));
        self.heard.store(heard, Ordering::Release);
        outcome
    }
}

impl Drop for Bus {
    fn drop(&mut self) {
        self.close();
    }
}
