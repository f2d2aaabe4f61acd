//! Rules over tools, paths, shell commands, hosts and the values of an input.
//!
//! A rule over hosts needs the feature `hosts`, and one with a condition needs `cel`.
//!
//! ```
//! use serde_json::json;
//! use tower_tool::ToolCall;
//! use tower_tool::policy::rules::{Rule, Rules};
//! use tower_tool::policy::{Effect, Policy};
//!
//! let rules = Rules::builder(Effect::Ask)
//!     .root(".")
//!     .rule(Rule::deny().paths([".env"]).reason("it holds secrets"))
//!     .rule(Rule::allow().tools("bash").commands(["git status *"]))
//!     .build()?;
//!
//! let effect = |tool, input| rules.decide(&ToolCall::new(tool, input)).effect();
//! assert_eq!(effect("read_file", json!({"path": "src/../.env"})), Effect::Deny);
//! assert_eq!(effect("bash", json!({"command": "git status -s"})), Effect::Allow);
//! assert_eq!(effect("bash", json!({"command": "git status && rm x"})), Effect::Ask);
//! # Ok::<(), tower_tool::policy::rules::RulesError>(())
//! ```

mod access;
mod aliases;
mod allow;
#[cfg(feature = "journal")]
mod altered;
mod arguments;
mod builder;
mod compiled;
mod content;
mod dotenv;
mod explain;
mod hidden;
#[cfg(feature = "hosts")]
mod host;
mod index;
mod levels;
mod names;
#[cfg(feature = "packs")]
mod pack;
#[cfg(feature = "journal")]
mod partial;
mod patch;
mod path;
mod rule;
mod servers;
mod set;
mod shell;
mod subject;
#[cfg(feature = "cel")]
mod when;
mod writes;

use std::cmp::Reverse;
use std::sync::Arc;

pub use self::access::Access;
pub use self::aliases::Aliases;
#[cfg(feature = "journal")]
pub(crate) use self::altered::{AlteredValues, InputGaps};
pub use self::builder::{RulesBuilder, RulesError};
pub(crate) use self::dotenv::searchable_text;
pub use self::explain::{Explanation, Finding, FindingKind};
pub(super) use self::hidden::hides_code;
#[cfg(feature = "config")]
pub(crate) use self::levels::Role;
#[cfg(any(feature = "config", feature = "flow"))]
pub(crate) use self::levels::Standing;
#[cfg(feature = "packs")]
pub use self::pack::Pack;
#[cfg(feature = "journal")]
pub use self::partial::{IncompleteRecord, MissingFact, RecordGaps};
pub use self::path::WorkingFolders;
#[cfg(all(feature = "config", feature = "agents"))]
pub(crate) use self::path::is_replaceable;
pub use self::rule::Rule;
#[cfg(feature = "config")]
pub(crate) use self::rule::check_tool_pattern;
use self::set::{RuleSet, Subset};
#[cfg(feature = "flow")]
pub(super) use self::subject::line_of;
#[cfg(all(feature = "cel", feature = "flow"))]
pub(super) use self::when::Condition;
pub(crate) use self::writes::only_looks_for;
use super::{Decision, Effect, Policy};
use crate::{Principal, ToolCall, ToolSpec};

/// What a decision gives as its rule where none matched.
const DEFAULT: &str = "default";

/// A [`Policy`] made of [`Rule`]s. Deny beats ask and ask beats allow, so their order is of no
/// account. Cheap to clone.
///
/// A deny rule applies to the call as the model sent it and as it was rewritten or redirected. If
/// one cannot be evaluated, as for `$CMD push`, the call needs a person's approval at least.
///
/// A call can print a denied `.env` without naming it. So the rules give the secrets in the root's
/// denied dotenv files to the [`Redactor`](crate::redact::Redactor) of each call that they judge.
///
/// Rules read arguments, and are no boundary: an allowed program may do anything.
/// [`SandboxLayer`](crate::layer::SandboxLayer) confines it.
#[derive(Clone, Debug)]
pub struct Rules {
    /// One, unless these are the rules of several levels. Never none.
    sets: Arc<[Arc<RuleSet>]>,
    only_refuses: bool,
}

/// An [extension](ToolCall::with_extension) that puts allow in place of the rules' default, for one
/// call. Deny and ask rules still apply to it.
///
/// It is for a request that a host puts to the rules although they were not written for its kind, as
/// the proxy does with a resource inside a tool's result. A model cannot set an extension.
#[derive(Clone, Copy, Debug)]
pub struct AllowByDefault;

/// Whether a deny or ask rule matches, from no to yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    /// With the reason, as a clause.
    Unknown(&'static str),
    /// Not the path itself, but something this many names beneath it.
    Beneath(Reverse<usize>),
    Yes,
}

impl Rules {
    /// Begins a set of rules. `default` is the answer where none matches.
    pub fn builder(default: Effect) -> RulesBuilder {
        RulesBuilder::new(default)
    }

    /// These rules as a [guard](crate::RuntimeBuilder::guard): it denies what they deny and wants a
    /// person where a deny rule cannot be evaluated, but leaves other questions to the
    /// [`PermissionLayer`](crate::layer::PermissionLayer). Give that layer the rules themselves,
    /// since a guard lets pass what they ask about.
    ///
    /// [`Runtime::offered_tools`](crate::Runtime::offered_tools) then leaves out the tools that are
    /// always denied. A session also leaves out those that a condition denies to its principal,
    /// whatever the input.
    #[must_use]
    pub fn to_guard(&self) -> impl Policy + Clone + use<> {
        Self { sets: self.sets.clone(), only_refuses: true }
    }

    /// The decision about `call`, with each command, path and host that the rules found in it.
    pub fn explain(&self, call: &ToolCall) -> Explanation {
        let each = self.sets.iter().map(|set| explain::explain(set, call));
        each.reduce(Explanation::join).expect("there is a set")
    }

    /// Whether all the rules are enforced, and none is only [tried out](RulesBuilder::enforce).
    pub fn is_enforced(&self) -> bool {
        self.sets.iter().all(|set| set.enforced_default.is_none())
    }

    /// A sentence for each rule that fits none of `tools`, or none of their arguments. The rules of
    /// packs get none, since they are written for any tools.
    pub fn warnings(&self, tools: &[ToolSpec]) -> Vec<String> {
        let written = self.distinct_sets().flat_map(RuleSet::written_rules);
        written.filter_map(|rule| rule.warning(tools)).collect()
    }

    /// The names of the rules that decide none of `calls`, nor any command, path or host in one. Given
    /// the calls of your tests, these are the untested rules. Those of packs have tests of their own.
    pub fn unreached_by(&self, calls: &[ToolCall]) -> Vec<&str> {
        self.distinct_sets().flat_map(|set| set.unreached_by(calls)).collect()
    }
}

impl Policy for Rules {
    fn decide(&self, call: &ToolCall) -> Decision {
        if let Some(events) = call.observed_by()
            && self.sets.iter().any(|set| set.dotenv.is_some())
        {
            self.add_secrets_to(&events.redactor());
        }
        let mut subject = None;
        if self.only_refuses {
            self.strictest(|set| set.judge(call, Subset::Enforced, true, &mut subject))
        } else {
            self.strictest(|set| set.decide(call, &mut subject))
        }
    }

    fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        self.sets.iter().any(|set| set.always_denies(tool, principal))
    }
}
