//! One subscriber's bounded queue. All its state is behind one mutex.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::Topic;
use super::envelope::{Event, Source};
use super::payload::{DropCause, EventsDropped, Payload};
use super::unread::Unread;
use crate::id::Ids;
use crate::unwind;

pub(super) struct Queue {
    pub(super) topic: Topic,
    source: Arc<Source>,
    state: Mutex<State>,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    events: usize,
    bytes: usize,
    dropped: u64,
    /// Items ever queued, and how many of them a handler is done with.
    queued: u64,
    handled: u64,
    closed: bool,
    /// Taken by the push that wakes it, so that one wake serves all pushes until the next poll.
    waker: Option<Waker>,
}

enum Item {
    Event(Event),
    Gap { count: u64, cause: DropCause, depth: u8 },
}

impl Queue {
    pub(super) fn new(topic: Topic, source: Arc<Source>) -> Self {
        Self { topic, source, state: Mutex::default(), progress: Condvar::new() }
    }

    pub(super) fn wants(&self, name: &str) -> bool {
        self.topic.matches(name)
    }

    pub(super) fn push(&self, event: Event) {
        if self.topic.session.is_some() && self.topic.session.as_ref() != event.ids().session_id() {
            return;
        }
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        if state.events >= self.topic.max_events {
            state.lose(DropCause::TooManyEvents, event.depth());
        } else if state.events > 0 && state.bytes + event.size() > self.topic.max_bytes {
            // An empty queue takes any event, or a large result could never be seen.
            state.lose(DropCause::TooManyBytes, event.depth());
        } else {
            state.events += 1;
            state.bytes += event.size();
            state.enqueue(Item::Event(event));
        }
        let waker = state.waker.take();
        drop(state);
        wake(waker);
    }

    pub(super) fn pop(&self, waker: Option<&Waker>) -> Poll<Option<Event>> {
        let mut state = self.state.lock();
        match state.items.pop_front() {
            Some(Item::Event(event)) => {
                state.events -= 1;
                state.bytes -= event.size();
                Poll::Ready(Some(event))
            }
            Some(Item::Gap { count, cause, depth }) => {
                drop(state);
                let marker = Unread::of(&EventsDropped { count, cause });
                Poll::Ready(Some(Event::new(
                    &self.source,
                    EventsDropped::NAME.into(),
                    Ids::default(),
                    depth,
                    marker,
                )))
            }
            None if state.closed => Poll::Ready(None),
            None => {
                if let Some(waker) = waker {
                    state.waker = Some(waker.clone());
                }
                Poll::Pending
            }
        }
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
