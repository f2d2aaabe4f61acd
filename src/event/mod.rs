//! Events, for observers that only watch.
//!
//! A runtime publishes each step of a call as an [`Event`], such as `tool.started` or
//! `permission.denied`. Events are immutable and redacted. Each listener has a bounded queue of its
//! own, so a slow one loses events, and is told so, but never delays a call.
//!
//! Get [`Events`] from a runtime or a session, and choose events by a pattern over their names.
//! [`payload`] has the type of each.
//!
//! ```
//! use tower_tool::event::payload::ToolFinished;
//! use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! let runtime = Runtime::builder().tool(Tool::new("ls", MockTool::new())).start().await?;
//! runtime.events().on("*.failed", |event| eprintln!("{event}"));
//! let mut finished = runtime.events().subscribe("tool.finished");
//!
//! runtime.execute(ToolCall::from_json("ls", "{}")).await?;
//! let event = finished.recv().await.unwrap();
//! assert_eq!(event.payload::<ToolFinished>().unwrap().tool(), "ls");
//! # Ok(()) }
//! ```
//!
//! `docs/events.md` lists the events, and says what each holds.

mod attributes;
mod bus;
pub(crate) mod content;
mod data;
mod envelope;
mod handler;
pub(crate) mod id;
#[cfg(any(feature = "journal", feature = "store"))]
pub(crate) mod link;
pub(crate) mod outcome;
mod owner;
pub mod payload;
mod pool;
mod queue;
pub(crate) mod structured;
mod subscription;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use serde_json::Value;

pub use self::attributes::NotRecorded;
pub(crate) use self::attributes::Origin;
use self::bus::Bus;
use self::data::UserContent;
pub(crate) use self::data::{Data, Ending, Failure, Notes, Request};
pub(crate) use self::envelope::DraftIds;
pub use self::envelope::Event;
use self::id::{Attributes, Ids, RuntimeId, SessionId};
pub(crate) use self::owner::Owner;
use self::payload::{ObserverFailed, Payload};
pub use self::subscription::{Subscription, Topic};
use crate::redact::Redactor;
use crate::util::depth::Depth;
use crate::util::registration::Registration;
use crate::util::wakers::Wakers;

/// Only a runtime may say these, or anyone could forge how a call or a session ended.
const RESERVED: [&str; 26] = [
    "audit.call",
    "audit.refused",
    "audit.session",
    payload::ToolRequested::NAME,
    payload::ToolStarted::NAME,
    payload::ToolHandedOff::NAME,
    payload::ToolProgress::NAME,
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
    owner: Option<Arc<Owner>>,
    /// The attributes that `for_attribute` has asked for.
    narrowed_to: Option<Arc<[(String, String)]>>,
}

impl Events {
    /// How long a chain of events that cause events may grow. In place of the next one comes an
    /// `observer.failed`, and reactions to that are discarded.
    pub(crate) const MAX_DEPTH: u8 = 8;

    /// A channel for a stack without a runtime, whose payloads pass through `redactor`.
    pub fn new(redactor: Redactor) -> Self {
        Self {
            bus: Arc::new(Bus::new(redactor)),
            ids: Ids::default(),
            depth: 0,
            owner: None,
            narrowed_to: None,
        }
    }

    /// The id that every event on this channel carries.
    pub fn runtime_id(&self) -> &RuntimeId {
        &self.bus.source.runtime
    }

    /// The redactor that serves these events, and the layers of the same runtime.
    pub fn redactor(&self) -> Redactor {
        self.bus.source.redactor()
    }

    /// A handle whose listeners hear only the events with this value of a
    /// [recorded](crate::RuntimeBuilder::record_attributes) attribute, such as those of one tenant.
    ///
    /// What you publish through it carries the value, unless this handle's call or session has
    /// another. Narrowing again can only leave out more.
    ///
    /// # Errors
    ///
    /// If `name` is not recorded, so that the listeners would never hear anything.
    pub fn for_attribute(&self, name: &str, value: &str) -> Result<Self, NotRecorded> {
        if !self.bus.source.recorded.contains(name) {
            return Err(NotRecorded::new(name));
        }
        let mut narrowed = self.clone();
        narrowed.ids.attributes = iter::once((name, value)).chain(self.ids.attributes()).collect();
        let earlier = self.narrowed_to.as_deref().unwrap_or_default().iter().cloned();
        narrowed.narrowed_to = Some(earlier.chain([(name.into(), value.into())]).collect());
        Ok(narrowed)
    }

    /// A stream of the events whose names match `topic`, from now on.
    pub fn subscribe(&self, topic: impl Into<Topic>) -> Subscription {
        let subscription = Subscription::new(&self.bus, self.narrow(topic.into()));
        self.hold(subscription.registration());
        subscription
    }

    /// Calls `handler` with each matching event, and with an `events.dropped` at each gap.
    ///
    /// A handler has a thread to itself for as long as it has events, so it may block. If it panics,
    /// `observer.failed` is published and it gets the next event. After `dispose` it still gets those
    /// already queued.
    pub fn on(
        &self,
        topic: impl Into<Topic>,
        handler: impl FnMut(Event) + Send + 'static,
    ) -> Registration {
        self.hold(handler::add(&self.bus, self.narrow(topic.into()), usize::MAX, handler))
    }

    /// Like [`on`](Self::on), for the first matching event only.
    pub fn once(
        &self,
        topic: impl Into<Topic>,
        handler: impl FnOnce(Event) + Send + 'static,
    ) -> Registration {
        let mut handler = Some(handler);
        self.hold(handler::add(&self.bus, self.narrow(topic.into()), 1, move |event| {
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
        if self.may_publish(name) && self.bus.is_heard(name, &self.ids) {
            let data = Data::Json(name.to_owned().into(), Arc::new(data), UserContent::All);
            self.send_data(data, &mut Wakers::default());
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
        self.bus.handlers.flush(limit).await
    }

    /// Like [`on`](Self::on), but once woken it lets events gather for `linger`, during which
    /// publishing wakes nobody. A failure that `handler` returns is published.
    #[cfg(feature = "journal")]
    pub(crate) fn on_batch(
        &self,
        topic: Topic,
        linger: Duration,
        handler: impl FnMut(&[Event]) -> Result<(), ObserverFailed> + Send + 'static,
    ) -> Registration {
        self.hold(handler::add_batched(&self.bus, self.narrow(topic), linger, handler))
    }

    /// A sequence number for a record that is stored beside the events, but not published.
    #[cfg(feature = "journal")]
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
        self.announce_locked(&mut Wakers::default(), payload);
    }

    /// As [`announce`](Self::announce), for a publisher that holds a lock.
    pub(crate) fn announce_locked<P: Payload>(
        &self,
        wakers: &mut Wakers,
        payload: impl FnOnce() -> P,
    ) {
        if !self.bus.is_heard(P::NAME, &self.ids) {
            return;
        }
        let data = match serde_json::to_value(payload()) {
            Ok(data) => Data::Json(P::NAME.into(), Arc::new(data), UserContent::Fields(P::CONTENT)),
            Err(error) => Data::of(&ObserverFailed::new(P::NAME, error.to_string())),
        };
        self.send_data(data, wakers);
    }

    /// Whether a listener wants the events called `name` from `origin`.
    pub(crate) fn is_heard(&self, name: &str, origin: &impl Origin) -> bool {
        self.bus.is_heard(name, origin)
    }

    /// Whether anyone listens to one of the events that every call has. It takes no lock.
    #[inline]
    pub(crate) fn has_call_listeners(&self) -> bool {
        self.bus.has_call_listeners()
    }

    /// Publishes an event with its own ids and depth, and builds it only if someone listens.
    pub(crate) fn send(
        &self,
        name: &str,
        origin: &impl Origin,
        depth: u8,
        wakers: &mut Wakers,
        build: impl FnOnce() -> (DraftIds, Data),
    ) {
        self.bus.send(name, origin, depth, wakers, build);
    }

    fn send_data(&self, data: Data, wakers: &mut Wakers) {
        let build = || (self.ids.clone().into(), data.clone());
        self.send(data.name(), &self.ids, self.depth(), wakers, build);
    }

    /// How many events stand in the chain of causes behind what is published here and now.
    #[inline]
    pub(crate) fn depth(&self) -> u8 {
        self.depth.max(Depth::Events.current())
    }

    pub(crate) fn with(&self, ids: Ids, depth: u8) -> Self {
        let (owner, narrowed_to) = (self.owner.clone(), self.narrowed_to.clone());
        Self { bus: self.bus.clone(), ids, depth, owner, narrowed_to }
    }

    pub(crate) fn ids(&self) -> &Ids {
        &self.ids
    }

    pub(crate) fn owned_by(&self, owner: Arc<Owner>) -> Self {
        Self { owner: Some(owner), ..self.clone() }
    }

    pub(crate) fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }

    /// Hands `registration` to the plugin or the session that this handle belongs to.
    pub(crate) fn hold(&self, registration: Registration) -> Registration {
        match &self.owner {
            Some(owner) => owner.hold(registration),
            None => registration,
        }
    }

    fn narrow(&self, topic: Topic) -> Topic {
        let session = self.owner.as_ref().and_then(|owner| owner.session.clone());
        let attributes = self.narrowed_to.as_deref().unwrap_or_default().to_vec();
        Topic { session, attributes, ..topic }
    }

    pub(crate) fn record_attributes(&self, names: impl IntoIterator<Item = impl Into<String>>) {
        self.bus.source.recorded.add(names.into_iter().map(Into::into));
    }

    /// Those of a principal's attributes that this channel's events carry.
    pub(crate) fn recorded<'a>(&self, all: impl Iterator<Item = (&'a str, &'a str)>) -> Attributes {
        self.bus.source.recorded.select(all)
    }

    pub(crate) fn set_redactor(&self, redactor: Redactor) {
        self.bus.source.set_redactor(redactor);
    }

    /// Lets the subscribers of one session drain and then end.
    pub(crate) fn close_session(&self, session: &SessionId, wakers: &mut Wakers) {
        self.bus.close_session(session, wakers);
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
