//! One subscriber's bounded queue. It has no synchronisation but two mutexes.
//!
//! The reader takes all that is queued at once and reads it from a batch of its own, so that the
//! publishers seldom share memory with it.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};

use super::Topic;
use super::envelope::{Draft, Event, Source};
use super::payload::{DropCause, EventsDropped, Payload};
use super::unread::Unread;
use crate::id::Ids;
use crate::util::unwind;

/// How long a reader that keeps up with another thread looks away before it looks again or sleeps.
/// Waking it for each event would cost the publisher several times what the whole call does.
const LINGER: Duration = Duration::from_micros(50);

/// How many items a drained buffer keeps room for.
const KEPT_ROOM: usize = 256;

pub(super) struct Queue {
    pub(super) topic: Topic,
    source: Arc<Source>,
    /// Locked before `batch`.
    state: CachePadded<Mutex<State>>,
    batch: CachePadded<Mutex<Batch>>,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    /// What is queued or in the batch, and what was read since the two last met.
    load: Load,
    /// The thread that pushed last.
    publisher: usize,
    dropped: u64,
    /// Items ever queued, and how many of them a handler is done with.
    queued: u64,
    handled: u64,
    closed: bool,
    /// Taken by the push that wakes it, so that one wake serves all pushes until the next poll.
    waker: Option<Waker>,
}

#[derive(Default)]
struct Batch {
    items: VecDeque<Item>,
    read: Load,
    /// Set if the items came from another thread.
    linger_until: Option<Instant>,
}

#[derive(Default)]
struct Load {
    events: usize,
    bytes: usize,
}

#[expect(clippy::large_enum_variant, reason = "a box is the allocation that `Own` saves")]
pub(super) enum Item {
    /// For this queue alone, so its reader can pay for the allocation.
    Own(Draft),
    Shared(Event),
    Gap {
        count: u64,
        cause: DropCause,
        depth: u8,
    },
}

impl Item {
    fn draft(&self) -> Option<&Draft> {
        match self {
            Self::Own(draft) => Some(draft),
            Self::Shared(event) => Some(event.draft()),
            Self::Gap { .. } => None,
        }
    }
}

/// Tells running threads apart.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl Queue {
    pub(super) fn new(topic: Topic, source: Arc<Source>) -> Self {
        let (state, batch, progress) = Default::default();
        Self { topic, source, state, batch, progress }
    }

    pub(super) fn wants(&self, name: &str) -> bool {
        self.topic.matches(name)
    }

    pub(super) fn push(&self, item: Item) {
        let Some(&Draft { ref ids, size, depth, .. }) = item.draft() else { return };
        if self.topic.session.is_some() && self.topic.session.as_ref() != ids.session_id() {
            return;
        }
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        if self.overflow(&state.load, size).is_some() {
            state.settle(&mut self.batch.lock());
        }
        match self.overflow(&state.load, size) {
            Some(cause) => state.lose(cause, depth),
            None => {
                state.load.events += 1;
                state.load.bytes += size;
                state.enqueue(item);
            }
        }
        state.publisher = this_thread();
        let waker = state.waker.take();
        drop(state);
        wake(waker);
    }

    fn overflow(&self, load: &Load, size: usize) -> Option<DropCause> {
        if load.events >= self.topic.max_events {
            return Some(DropCause::TooManyEvents);
        }
        // An empty queue takes any event, or a large result could never be seen.
        (load.events > 0 && load.bytes + size > self.topic.max_bytes)
            .then_some(DropCause::TooManyBytes)
    }

    /// With no waker it never lingers.
    pub(super) fn pop(&self, waker: Option<&Waker>) -> Poll<Option<Event>> {
        let mut batch = self.batch.lock();
        if batch.items.is_empty() {
            let linger_until = batch.linger_until;
            drop(batch);
            if let (Some(waker), Some(until)) = (waker, linger_until)
                && Instant::now() < until
            {
                waker.wake_by_ref();
                return Poll::Pending;
            }
            let mut state = self.state.lock();
            batch = self.batch.lock();
            state.settle(&mut batch);
            if state.items.is_empty() {
                if let Some(waker) = waker {
                    state.waker = Some(waker.clone());
                }
                return if state.closed { Poll::Ready(None) } else { Poll::Pending };
            }
            batch.items.shrink_to(KEPT_ROOM);
            mem::swap(&mut state.items, &mut batch.items);
            let lingers = state.publisher != this_thread();
            drop(state);
            batch.linger_until = lingers.then(|| Instant::now() + LINGER);
        }
        let item = batch.items.pop_front().expect("the batch is not empty");
        if let Some(draft) = item.draft() {
            batch.read.events += 1;
            batch.read.bytes += draft.size;
        }
        drop(batch);
        Poll::Ready(Some(self.finish(item)))
    }

    fn finish(&self, item: Item) -> Event {
        let draft = match item {
            Item::Shared(event) => return event,
            Item::Own(draft) => draft,
            Item::Gap { count, cause, depth } => {
                let marker = Unread::of(&EventsDropped { count, cause });
                Draft::new(&self.source, EventsDropped::NAME.into(), Ids::default(), depth, marker)
            }
        };
        Event::new(&self.source, draft)
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let waker = state.waker.take();
        drop(state);
        wake(waker);
    }

    pub(super) fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    /// How far the handler must get to have caught up, unless it has. The handler of a closed
    /// queue must end, since dropping it may be what writes its last output.
    pub(super) fn backlog(&self) -> Option<u64> {
        let state = self.state.lock();
        let goal = if state.closed { u64::MAX } else { state.queued };
        (state.handled < goal).then_some(goal)
    }

    pub(super) fn note_handled(&self, items: u64) {
        let mut state = self.state.lock();
        state.handled = state.handled.saturating_add(items);
        self.progress.notify_all();
    }

    pub(super) fn wait_until_handled(&self, goal: u64, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        self.progress.wait_while_until(&mut state, |state| state.handled < goal, deadline);
        state.handled >= goal
    }
}

impl State {
    /// Frees the room of what has been read.
    fn settle(&mut self, batch: &mut Batch) {
        let read = mem::take(&mut batch.read);
        self.load.events -= read.events;
        self.load.bytes -= read.bytes;
    }

    fn enqueue(&mut self, item: Item) {
        self.queued += 1;
        self.items.push_back(item);
    }

    /// The marker inherits the depth, or a loop that overflows its own queue would never end.
    fn lose(&mut self, cause: DropCause, lost_depth: u8) {
        self.dropped += 1;
        match self.items.back_mut() {
            Some(Item::Gap { count, depth, .. }) => {
                *count += 1;
                *depth = lost_depth.max(*depth);
            }
            _ => self.enqueue(Item::Gap { count: 1, cause, depth: lost_depth }),
        }
    }
}

fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        // The waker belongs to the observer's executor, whose faults must not reach a call.
        let _ = unwind::catch(|| waker.wake());
    }
}
