//! Routing events to the queues that want them.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::data::Data;
use super::envelope::{Draft, DraftIds, Source};
use super::handler::Handlers;
use super::id::SessionId;
use super::payload::{self, ObserverFailed, Payload};
use super::queue::Queue;
use super::{Events, Topic};
use crate::redact::Redactor;
use crate::util::sync::RwLock;
use crate::util::wakers::Wakers;

/// The events of an ordinary call. Their routes are worked out on subscribing, so that
/// subscribers to other events cost a call nothing.
#[derive(Clone, Copy)]
pub(crate) enum CallEvent {
    Requested,
    Granted,
    Started,
    Finished,
    Failed,
}

const CALL_EVENTS: [&str; 5] = [
    payload::ToolRequested::NAME,
    payload::PermissionGranted::NAME,
    payload::ToolStarted::NAME,
    payload::ToolFinished::NAME,
    payload::ToolFailed::NAME,
];

/// The queues that listen to the whole runtime, or to one session.
#[derive(Default)]
struct Listeners {
    all: Vec<Arc<Queue>>,
    by_call_event: [Vec<Arc<Queue>>; CALL_EVENTS.len()],
}

#[derive(Default)]
struct Routes {
    runtime: Listeners,
    sessions: foldhash::HashMap<SessionId, Listeners>,
    /// How many queues want each call event.
    counts: [usize; CALL_EVENTS.len()],
    closed: bool,
}

impl Routes {
    fn listeners(&self, session: Option<&SessionId>) -> impl Iterator<Item = &Listeners> + Clone {
        [&self.runtime].into_iter().chain(session.and_then(|id| self.sessions.get(id)))
    }

    fn wanting<'a>(
        &'a self,
        name: &str,
        session: Option<&SessionId>,
    ) -> impl Iterator<Item = &'a Arc<Queue>> {
        let all = self.listeners(session).flat_map(|listeners| &listeners.all);
        all.filter(move |queue| queue.topic.matches(name))
    }

    fn add(&mut self, queue: &Arc<Queue>) {
        let listeners = match &queue.topic.session {
            Some(id) => self.sessions.entry(id.clone()).or_default(),
            None => &mut self.runtime,
        };
        listeners.all.push(queue.clone());
        for (event, name) in CALL_EVENTS.into_iter().enumerate() {
            if queue.topic.matches(name) {
                listeners.by_call_event[event].push(queue.clone());
                self.counts[event] += 1;
            }
        }
    }

    fn remove(&mut self, queue: &Arc<Queue>) {
        let listeners = match &queue.topic.session {
            Some(id) => self.sessions.get_mut(id),
            None => Some(&mut self.runtime),
        };
        let Some(listeners) = listeners else { return };
        let remove_from =
            |list: &mut Vec<_>| list.extract_if(.., |other| Arc::ptr_eq(other, queue)).count();
        remove_from(&mut listeners.all);
        for (list, count) in listeners.by_call_event.iter_mut().zip(&mut self.counts) {
            *count -= remove_from(list);
        }
        if listeners.all.is_empty()
            && let Some(id) = &queue.topic.session
        {
            self.sessions.remove(id);
        }
    }
}

pub(super) struct Bus {
    pub(super) source: Arc<Source>,
    pub(super) handlers: Handlers,
    routes: RwLock<Routes>,
    /// One bit for each call event that some queue wants, and one for whether there is any queue.
    /// They are read without the lock.
    heard: AtomicU8,
}

impl Bus {
    pub(super) fn new(redactor: Redactor) -> Self {
        Self {
            source: Arc::new(Source::new(redactor)),
            handlers: Handlers::default(),
            routes: RwLock::default(),
            heard: AtomicU8::new(0),
        }
    }

    #[inline]
    pub(super) fn hears(&self, event: CallEvent) -> bool {
        self.heard.load(Ordering::Acquire) & (1 << event as u8) != 0
    }

    #[inline]
    pub(super) fn hears_anything(&self) -> bool {
        self.heard.load(Ordering::Acquire) != 0
    }

    pub(super) fn is_heard(&self, name: &str, session: Option<&SessionId>) -> bool {
        self.routes.read().wanting(name, session).next().is_some()
    }

    /// Builds the event only if a listener of the runtime or of `session` wants it.
    pub(super) fn send_call_event(
        &self,
        event: CallEvent,
        session: Option<&SessionId>,
        depth: u8,
        wakers: &mut Wakers,
        build: impl FnOnce() -> (DraftIds, Data),
    ) {
        if depth > Events::MAX_DEPTH {
            let (ids, data) = build();
            return self.send(session, ids, depth, data, wakers);
        }
        let routes = self.routes.read();
        let of_session = session.and_then(|id| routes.sessions.get(id));
        let of_session = of_session.map_or(&[][..], |it| &it.by_call_event[event as usize]);
        deliver(
            routes.runtime.by_call_event[event as usize].iter().chain(of_session),
            wakers,
            || {
                let (ids, data) = build();
                Draft::new(&self.source, ids, depth, data)
            },
        );
    }

    pub(super) fn send(
        &self,
        session: Option<&SessionId>,
        ids: DraftIds,
        depth: u8,
        data: Data,
        wakers: &mut Wakers,
    ) {
        let data = match depth.cmp(&(Events::MAX_DEPTH + 1)) {
            Less => data,
            Equal => {
                let error = format!(
                    "not published: events caused events more than {} times in a row",
                    Events::MAX_DEPTH
                );
                Data::of(&ObserverFailed::new(data.name(), error))
            }
            Greater => return,
        };
        let routes = self.routes.read();
        let queues: Vec<_> = routes.wanting(data.name(), session).collect();
        deliver(queues.into_iter(), wakers, || Draft::new(&self.source, ids, depth, data));
    }

    pub(super) fn add(&self, topic: Topic) -> Arc<Queue> {
        let queue = Arc::new(Queue::new(topic, self.source.clone()));
        self.edit(&mut Wakers::default(), |routes| {
            if routes.closed {
                return vec![queue.clone()];
            }
            routes.add(&queue);
            Vec::new()
        });
        queue
    }

    pub(super) fn remove(&self, queue: &Arc<Queue>) {
        self.edit(&mut Wakers::default(), |routes| {
            routes.remove(queue);
            vec![queue.clone()]
        });
    }

    pub(super) fn close_session(&self, session: &SessionId, wakers: &mut Wakers) {
        self.edit(wakers, |routes| {
            let queues = routes.sessions.get(session).map_or(Vec::new(), |it| it.all.clone());
            queues.iter().for_each(|queue| routes.remove(queue));
            queues
        });
    }

    pub(super) fn close(&self) {
        self.edit(&mut Wakers::default(), |routes| {
            let old = mem::replace(routes, Routes { closed: true, ..Routes::default() });
            old.sessions.into_values().chain([old.runtime]).flat_map(|it| it.all).collect()
        });
    }

    /// Closes the queues that `change` gives back.
    fn edit(&self, wakers: &mut Wakers, change: impl FnOnce(&mut Routes) -> Vec<Arc<Queue>>) {
        let mut routes = self.routes.write();
        change(&mut routes).iter().for_each(|queue| queue.close(wakers));
        let any = u8::from(!routes.runtime.all.is_empty() || !routes.sessions.is_empty());
        let heard = routes.counts.iter().rev().fold(any, |bits, n| bits << 1 | u8::from(*n > 0));
        self.heard.store(heard, Ordering::Release);
    }
}

/// Gives each queue a draft of its own, so that none keeps another reader's copy alive.
#[inline]
fn deliver<'a>(
    mut queues: impl Iterator<Item = &'a Arc<Queue>>,
    wakers: &mut Wakers,
    draft: impl FnOnce() -> Draft,
) {
    let Some(first) = queues.next() else { return };
    let draft = draft();
    queues.for_each(|queue| queue.push(draft.clone(), wakers));
    first.push(draft, wakers);
}

impl Drop for Bus {
    fn drop(&mut self) {
        self.close();
    }
}
