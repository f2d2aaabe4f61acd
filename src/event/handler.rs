//! Handlers, each on a thread of its own: on a runtime's worker, one that blocks would delay calls.

use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::bus::Bus;
use super::payload::ObserverFailed;
use super::queue::Queue;
use super::{Event, Events, Topic};
use crate::util::registration::Registration;
use crate::util::unwind;

thread_local! {
    /// The depth of whatever the handler on this thread publishes.
    static DEPTH: std::cell::Cell<u8> = const { std::cell::Cell::new(0) };
}

pub(super) fn current_depth() -> u8 {
    DEPTH.get()
}

pub(super) fn spawn(
    bus: &Arc<Bus>,
    topic: Topic,
    times: usize,
    mut handler: impl FnMut(Event) + Send + 'static,
) -> Registration {
    start(bus, topic, move |observer, waker| {
        for event in std::iter::from_fn(|| observer.next(waker)).take(times) {
            observer.handle(std::slice::from_ref(&event), || {
                handler(event.clone());
                Ok(())
            });
        }
    })
}

pub(super) fn spawn_batched(
    bus: &Arc<Bus>,
    topic: Topic,
    linger: Duration,
    mut handler: impl FnMut(&[Event]) -> Result<(), ObserverFailed> + Send + 'static,
) -> Registration {
    const LARGEST: usize = 512;
    start(bus, topic, move |observer, waker| {
        let mut behind = false;
        while let Some(first) = observer.next(waker) {
            if !behind {
                thread::sleep(linger);
            }
            let mut batch = vec![first];
            while batch.len() < LARGEST
                && let Poll::Ready(Some(event)) = observer.queue.pop(None)
            {
                batch.push(event);
            }
            behind = batch.len() == LARGEST;
            observer.handle(&batch, || handler(&batch));
        }
    })
}

fn start(
    bus: &Arc<Bus>,
    topic: Topic,
    work: impl FnMut(&Observer, &Waker) + Send + 'static,
) -> Registration {
    let queue = bus.add(topic);
    bus.handled.lock().push(queue.clone());
    let observer = Observer { bus: Arc::downgrade(bus), queue };
    let on_thread = observer.clone();
    let tokio = Handle::try_current().ok();
    thread::Builder::new()
        .name("tower-tool observer".into())
        .spawn(move || {
            // So that a handler can spawn tasks.
            let _entered = tokio.as_ref().map(Handle::enter);
            on_thread.run(work);
        })
        .expect("failed to start an observer's thread");
    Registration::new(move || observer.unsubscribe())
}

#[derive(Clone)]
struct Observer {
    bus: Weak<Bus>,
    queue: Arc<Queue>,
}

impl Observer {
    fn run(&self, mut work: impl FnMut(&Self, &Waker)) {
        work(self, &Waker::from(Arc::new(Unpark(thread::current()))));
        self.unsubscribe();
        let _ = unwind::catch(|| drop(work));
        if let Some(bus) = self.bus.upgrade() {
            bus.handled.lock().retain(|queue| !Arc::ptr_eq(queue, &self.queue));
        }
        self.queue.note_handled(u64::MAX);
    }

    fn handle(&self, events: &[Event], handler: impl FnOnce() -> Result<(), ObserverFailed>) {
        DEPTH.set(events.iter().map(Event::depth).max().unwrap_or(0).saturating_add(1));
        let outcome = unwind::catch(handler).unwrap_or_else(|panic| {
            Err(ObserverFailed::new(self.queue.topic.patterns.to_string(), panic.to_string()))
        });
        if let Err(failure) = outcome
            && let Some(bus) = self.bus.upgrade()
        {
            let ids = if let [event] = events { event.ids().clone() } else { Default::default() };
            Events { bus, ids, depth: 0, holder: None }.publish(failure);
        }
        self.queue.note_handled(events.len() as u64);
    }

    fn next(&self, waker: &Waker) -> Option<Event> {
        loop {
            match self.queue.pop(Some(waker)) {
                Poll::Ready(event) => return event,
                Poll::Pending => thread::park(),
            }
        }
    }

    fn unsubscribe(&self) {
        if let Some(bus) = self.bus.upgrade() {
            bus.remove(&self.queue);
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(super) async fn flush(bus: &Bus, within: Duration) -> bool {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let deadline = Instant::now() + within.min(YEAR);
    let behind: Vec<_> = bus
        .handled
        .lock()
        .iter()
        .filter_map(|queue| Some((queue.clone(), queue.backlog()?)))
        .collect();
    if behind.is_empty() {
        return true;
    }
    let wait = move || behind.iter().all(|(queue, goal)| queue.wait_until_handled(*goal, deadline));
    tokio::task::spawn_blocking(wait).await.unwrap_or(false)
}
