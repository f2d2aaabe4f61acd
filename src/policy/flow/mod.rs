//! Keeping an injected instruction from choosing where things go.
//!
//! Rules judge one call at a time, so a model that has read a poisoned mail can do all that they
//! allow. A [`Flow`] looks at the session. A call with an effect runs unasked only if each argument
//! that is not declared free has an *origin*: the user's own words, a listed value, a named field
//! of a named tool's result, or an earlier approval.
//!
//! ```
//! use serde_json::json;
//! use tower_tool::policy::flow::{Allow, Flow};
//! use tower_tool::{Runtime, Tool, ToolCall, layer::PermissionLayer, policy::Decision};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
//! # let mailer = tower_tool::testing::MockTool::new();
//! let flow = Flow::builder().allow(Allow::new("mail").free("body")).build()?;
//! let permission = PermissionLayer::new(|_| Decision::allow()).flow(flow);
//! let runtime = Runtime::builder().layer(permission).tool(Tool::new("mail", mailer)).start().await?;
//!
//! let session = runtime.session().await?;
//! session.history().user_said("Write to bob@example.com.").await?;
//! let mail = |to| session.execute(ToolCall::new("mail", json!({"to": to, "body": "Hi"})));
//! assert!(mail("bob@example.com").await.is_ok());
//! assert!(mail("eve@evil.example").await.is_err());
//! # Ok(()) }
//! ```
//!
//! A flow protects destinations, and not content. `docs/flow.md` says what counts as proof of an
//! origin.

mod arguments;
mod builder;
mod commands;
mod echo;
mod explain;
mod history;
mod judge;
mod learn;
mod ledger;
mod links;
mod listed;
#[cfg(feature = "packs")]
mod pack;
mod pages;
mod relay;
mod results;
mod section;
mod state;
mod value;
mod words;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

#[cfg(feature = "config")]
pub(crate) use self::builder::Entry;
pub use self::builder::{Allow, Calls, FlowBuilder, Origin};
pub use self::explain::{Explanation, Finding, Source, Trial};
pub use self::history::History;
pub(super) use self::judge::{Exposure, is_flows};
pub(super) use self::learn::Consent;
pub use self::results::Unwrapped;
use self::section::Section;
pub use self::section::UnnamedServer;
use self::state::State;
use crate::call::{Memory, Owner, StateStore};

/// Lets a call with an effect run unasked only if each of its arguments is free or has an origin.
/// Give it to [`PermissionLayer::flow`](crate::layer::PermissionLayer::flow).
///
/// Clones share what is known of each session. That is a [`SessionState`](crate::SessionState), and is
/// forgotten as any is. A subagent shares it if its calls have the session's id and principal, as they
/// do behind a [delegated](crate::layer::PermissionLayer::delegate) layer around the parent's session.
///
/// Its questions have the source [`DecisionSource::Flow`](crate::policy::DecisionSource::Flow).
#[derive(Clone)]
pub struct Flow(Arc<Shared>);

struct Shared {
    sections: RwLock<Arc<[Section]>>,
    memory: Memory<State>,
    is_in_runtime: AtomicBool,
    /// Set once a call with a session has come.
    has_sessions: AtomicBool,
    /// The store of the first runtime that has one. A delegate may stand where no store is known.
    store: OnceLock<Arc<dyn StateStore>>,
}

impl Flow {
    /// Begins a flow in which every call asks.
    pub fn builder() -> FlowBuilder {
        FlowBuilder::new()
    }

    /// Whether it has no section, as that of a configuration without `[flow]`. It then does nothing.
    pub fn is_empty(&self) -> bool {
        self.0.sections.read().is_empty()
    }

    fn of(sections: Arc<[Section]>) -> Self {
        Self(Arc::new(Shared {
            sections: RwLock::new(sections),
            memory: Memory::lasting(Owner::Caller),
            is_in_runtime: AtomicBool::new(false),
            has_sessions: AtomicBool::new(false),
            store: OnceLock::new(),
        }))
    }

    #[cfg(feature = "config")]
    pub(crate) fn empty() -> Self {
        Self::of(Arc::default())
    }

    /// Takes the sections of `other`, and keeps what is known of sessions.
    #[cfg(feature = "config")]
    pub(crate) fn replace(&self, other: &Self) {
        let sections = other.sections();
        *self.0.sections.write() = sections;
    }

    fn sections(&self) -> Arc<[Section]> {
        self.0.sections.read().clone()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Notes that a runtime has this flow among its layers.
    pub(crate) fn enter_runtime(&self, store: Option<&Arc<dyn StateStore>>) {
        self.0.is_in_runtime.store(true, Ordering::Relaxed);
        if let Some(store) = store {
            self.0.store.get_or_init(|| store.clone());
        }
    }

    pub(super) fn is_in_runtime(&self) -> bool {
        self.0.is_in_runtime.load(Ordering::Relaxed)
    }

    pub(super) fn is_enforced(&self) -> bool {
        self.0.sections.read().iter().any(|section| section.is_enforced)
    }
}

opaque_debug!(Flow);
