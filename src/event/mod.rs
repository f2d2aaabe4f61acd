//! The observer channel.
//!
#![doc = include_str!("../../docs/events.md")]

mod bus;
mod envelope;
mod handler;
pub(crate) mod id;
pub(crate) mod outcome;
pub mod payload;
mod queue;
mod subscription;
mod unread;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use self::bus::Bus;
pub(crate) use self::bus::Frequent;
pub use self::envelope::Event;
use self::payload::{ObserverFailed, Payload};
pub use self::subscription::{Subscription, Topic};
use self::unread::Content;
pub(crate) use self::unread::{Ending, Unread};
use crate::id::{Ids, RuntimeId};
use crate::redact::Redactor;
use crate::util::registration::{Holder, Registration};

/// Only a runtime may say these, or anyone could forge how a call or a session ended.
const RESERVED: [&str; 22] = [
    "audit.call",
    payload::ToolRequested::NAME,
    payload::ToolStarted::NAME,
    payload::ToolFinished::NAME,
    payload::ToolFailed::NAME,
    payload::PermissionGranted::NAME,
    payload::PermissionDenied::NAME,
    payload::ApprovalRequested::NAME,
    payload::ApprovalResolved::NAME,
    payload::EventsDropped::NAME,
    payload::RuntimeStarting::NAME,
    payload::RuntimeStarted::NAME,
    payload::RuntimeStopping::NAME,
    payload::RuntimeStopped::NAME,
    payload::PluginSetup::NAME,
    payload::PluginDispose::NAME,
    payload::PluginFailed::NAME,
    payload::SessionCreated::NAME,
    payload::SessionForked::NAME,
    payload::SessionClosed::NAME,
    payload::TurnStart::NAME,
    payload::TurnEnd::NAME,
];

/// A handle on the observer channel, to publish and to listen. Cheap to clone.
///
/// Publishing never waits and runs no observer's code. A handle from a call or a session puts
/// their ids on what it publishes. Listening through a session's handle gives that session's events
/// until it closes, and through a plugin's handle it ends when the plugin is disposed.
#[derive(Clone)]
pub struct Events {
    bus: Arc<Bus>,
    ids: Ids,
    depth: u8,
    holder: Option<Arc<Holder>>,
}

impl Events {
    /// How long a chain of events that cause events may grow. In place of the next one comes an
    /// `observer.failed`, and reactions to that are discarded.
    pub(crate) const MAX_DEPTH: u8 = 8;

    /// A channel for a stack without a runtime, whose payloads pass through `redactor`.
    pub fn new(redactor: Redactor) -> Self {
        Self { bus: Arc::new(Bus::new(redactor)), ids: Ids::default(), depth: 0, holder: None }
    }

    /// The id that every event on this channel carries.
    pub fn runtime_id(&self) -> &RuntimeId {
        &self.bus.source.runtime
    }

    /// The redactor that serves these events, and the layers of the same runtime.
    pub fn redactor(&self) -> Redactor {
        self.bus.source.redactor()
    }

    /// A stream of the events whose names match `topic`, from now on.
    pub fn subscribe(&self, topic: impl Into<Topic>) -> Subscription {
        let subscription = Subscription::new(&self.bus, self.narrow(topic.into()));
        self.hold(subscription.registration());
        subscription
    }

    /// Calls `handler` with each matching event, and with an `events.dropped` at each gap.
    ///
    /// Each handler has a thread of its own, so it may block. If it panics, `observer.failed` is
    /// published and it gets the next event. After `dispose` it still gets those already queued.
    ///
    /// # Panics
    ///
    /// If the system cannot start a thread.
    pub fn on(
        &self,
        topic: impl Into<Topic>,
        handler: impl FnMut(Event) + Send + 'static,
    ) -> Registration {
        self.hold(handler::spawn(&self.bus, self.narrow(topic.into()), usize::MAX, handler))
    }

    /// Like [`on`](Self::on), for the first matching event only.
    pub fn once(
        &self,
        topic: impl Into<Topic>,
        handler: impl FnOnce(Event) + Send + 'static,
    ) -> Registration {
        let mut handler = Some(handler);
        self.hold(handler::spawn(&self.bus, self.narrow(topic.into()), 1, move |event| {
            if let Some(handler) = handler.take() {
                handler(event);
            }
        }))
    }

    /// Publishes a typed event.
    ///
    /// A payload that cannot be serialized is reported as `observer.failed`. So is an event that
    /// only a runtime may publish, such as `tool.finished` or `session.closed`.
    pub fn publish<P: Payload>(&self, payload: P) {
        if self.may_publish(P::NAME) {
            self.announce(|| payload);
        }
    }

    /// Publishes any JSON under any name, but for those that [`publish`](Self::publish) refuses.
    pub fn publish_json(&self, name: &str, data: Value) {
        if self.may_publish(name) && self.bus.is_heard(name) {
            self.send(name.to_owned().into(), Unread::Json(data, Content::All));
        }
    }

    /// A handle for publishing in reaction to `event`: it carries the event's ids, and counts
    /// towards the limit of 8 events that cause each other. Handlers of [`on`](Self::on) are counted
    /// without it.
    pub fn caused_by(&self, event: &Event) -> Self {
        self.with(event.ids().clone(), event.depth().saturating_add(1))
    }

    /// Waits until the handlers of [`on`](Self::on) have dealt with all that is published so far,
    /// and says whether they did within `limit`. Subscriptions are left to their owners.
    ///
    /// Handlers run on threads, so the limit is in real time even where tokio's is paused.
    pub async fn flush(&self, limit: Duration) -> bool {
        handler::flush(&self.bus, limit).await
    }

    /// Like [`on`](Self::on), but once woken it lets events gather for `linger`, during which
    /// publishing wakes nobody. A failure that `handler` returns is published.
    pub(crate) fn on_batch(
        &self,
        topic: Topic,
        linger: Duration,
        handler: impl FnMut(&[Event]) -> Result<(), ObserverFailed> + Send + 'static,
    ) -> Registration {
        self.hold(handler::spawn_batched(&self.bus, self.narrow(topic), linger, handler))
    }

    /// A sequence number for a record that is stored beside the events, but not published.
    pub(crate) fn next_seq(&self) -> u64 {
        self.bus.source.next_seq()
    }

    fn may_publish(&self, name: &str) -> bool {
        let reserved = RESERVED.contains(&name);
        if reserved {
            self.announce(|| ObserverFailed::new(name, "only a runtime may publish this event"));
        }
        !reserved
    }

    /// Publishes under any name, and builds the payload only if someone listens.
    pub(crate) fn announce<P: Payload>(&self, payload: impl FnOnce() -> P) {
        if !self.bus.is_heard(P::NAME) {
            return;
        }
        match serde_json::to_value(payload()) {
            Ok(data) => self.send(P::NAME.into(), Unread::Json(data, Content::Fields(P::CONTENT))),
            Err(error) => self.publish(ObserverFailed::new(P::NAME, error.to_string())),
        }
    }

    /// Publishes one of the events that every call has. Costs one atomic load if nobody listens.
    pub(crate) fn announce_frequent(
        &self,
        event: Frequent,
        depth: u8,
        build: impl FnOnce() -> (Ids, Unread),
    ) {
        if self.hears(event) {
            let (ids, data) = build();
            self.bus.send(Some(event), event.name().into(), ids, depth, data);
        }
    }

    pub(crate) fn hears(&self, event: Frequent) -> bool {
        self.bus.hears(event)
    }

    fn send(&self, name: Cow<'static, str>, data: Unread) {
        self.bus.send(None, name, self.ids.clone(), self.depth(), data);
    }

    /// How many events stand in the chain of causes behind what is published here and now.
    pub(crate) fn depth(&self) -> u8 {
        self.depth.max(handler::current_depth())
    }

    pub(crate) fn with(&self, ids: Ids, depth: u8) -> Self {
        Self { bus: self.bus.clone(), ids, depth, holder: self.holder.clone() }
    }

    pub(crate) fn ids(&self) -> &Ids {
        &self.ids
    }

    pub(crate) fn held_by(&self, holder: Arc<Holder>) -> Self {
        Self { holder: Some(holder), ..self.clone() }
    }

    pub(crate) fn holder(&self) -> Option<&Arc<Holder>> {
        self.holder.as_ref()
    }

    /// Hands `registration` to the plugin or the session that this handle belongs to.
    pub(crate) fn hold(&self, registration: Registration) -> Registration {
        match &self.holder {
            Some(holder) => holder.hold(registration),
            None => registration,
        }
    }

    fn narrow(&self, topic: Topic) -> Topic {
        Topic { session: self.holder.as_ref().and_then(|holder| holder.session.clone()), ..topic }
    }

    pub(crate) fn set_redactor(&self, redactor: Redactor) {
        self.bus.source.set_redactor(redactor);
    }

    /// Lets every subscriber drain and then end.
    pub(crate) fn close(&self) {
        self.bus.close();
    }
}

impl Default for Events {
    fn default() -> Self {
        Self::new(Redactor::new())
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("runtime", self.runtime_id()).finish_non_exhaustive()
    }
}
