//! The typed payload of every known event.
//!
//! Read one with [`Event::payload`](super::Event::payload). Those with a `new` are for the host
//! to [`publish`](super::Events::publish).

#[macro_use]
mod define;
mod call;
mod host;
mod lifecycle;
#[cfg(feature = "sandbox")]
mod sandbox;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::call::*;
pub use self::host::*;
pub use self::lifecycle::*;
#[cfg(feature = "sandbox")]
pub use self::sandbox::*;

/// The payload of the events with one name.
///
/// ```
/// use tower_tool::event::{Events, payload::Payload};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Deployed { target: String }
///
/// impl Payload for Deployed {
///     const NAME: &'static str = "deploy.done";
/// }
///
/// let events = Events::default();
/// let mut deploys = events.subscribe("deploy.*");
/// events.publish(Deployed { target: "staging".into() });
/// assert_eq!(deploys.try_recv().unwrap().payload::<Deployed>().unwrap().target, "staging");
/// ```
pub trait Payload: Serialize + DeserializeOwned {
    /// The event's name, such as `tool.finished`.
    const NAME: &'static str;

    /// The fields that hold users' content, which [`Detail::None`](crate::redact::Detail::None)
    /// empties. Give them the type `String` or `serde_json::Value`. Text in other fields is
    /// redacted and shortened, but always there.
    const CONTENT: &'static [&'static str] = &[];
}
