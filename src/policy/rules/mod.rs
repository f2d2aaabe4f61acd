//! Rules over tool names, paths and shell commands.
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

mod allow;
mod arguments;
mod builder;
mod names;
mod path;
mod rule;
mod shell;
mod subject;

use std::sync::Arc;

pub use self::builder::{RulesBuilder, RulesError};
use self::path::Folders;
use self::rule::Compiled;
pub use self::rule::Rule;
#[cfg(feature = "config")]
pub(crate) use self::rule::check_tool_pattern;
use self::subject::Subject;
use super::{Decision, Effect, Policy};
use crate::ToolCall;
use crate::ToolSpec;

/// A [`Policy`] made of [`Rule`]s. Deny beats ask and ask beats allow, so their order is of no
/// account. Cheap to clone.
///
/// A deny rule applies to the call as the model sent it and as it was rewritten or redirected. If
/// one cannot be evaluated, as for `$CMD push`, the call needs a person's approval at least.
///
/// Rules read arguments, and are no boundary: a path rule does not look into a shell command, and
/// an allowed program may do anything. [`SandboxLayer`](crate::layer::SandboxLayer) confines it.
#[derive(Clone, Debug)]
pub struct Rules {
    set: Arc<RuleSet>,
    only_refuses: bool,
}

#[derive(Debug)]
struct RuleSet {
    default: Effect,
    folders: Folders,
    rules: Vec<Compiled>,
}

/// Whether a deny or ask rule matches, from no to yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    /// With the reason, as a clause.
    Unknown(&'static str),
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
    #[must_use]
    pub fn to_guard(&self) -> impl Policy + Clone + use<> {
        Self { set: self.set.clone(), only_refuses: true }
    }

    /// A sentence for each rule that fits none of `tools`, or none of their arguments.
    pub fn warnings(&self, tools: &[ToolSpec]) -> Vec<String> {
        self.set.rules.iter().filter_map(|rule| rule.warning(tools)).collect()
    }
}

impl Policy for Rules {
    fn decide(&self, call: &ToolCall) -> Decision {
        let set = &*self.set;
        let mut now = Subject::new(call, call.input(), &set.folders);
        let mut refusal = set.objection(Effect::Deny, &mut now);
        if !std::ptr::eq(call.input(), call.original_input()) {
            let mut sent = Subject::new(call, call.original_input(), &set.folders);
            let as_sent = set.objection(Effect::Deny, &mut sent);
            refusal = refusal.into_iter().chain(as_sent).reduce(Decision::strictest);
        }
        match refusal {
            Some(denial) if denial.effect() == Effect::Deny => denial,
            Some(doubt) => doubt.strictest(set.apart_from_deny_rules(&mut now)),
            None if !self.only_refuses => set.apart_from_deny_rules(&mut now),
            None => (set.default == Effect::Deny)
                .then(|| set.apart_from_deny_rules(&mut now))
                .filter(|decision| decision.effect() == Effect::Deny)
                .unwrap_or_else(Decision::allow),
        }
    }

    fn always_denies(&self, tool: &ToolSpec) -> bool {
        let fitting = || self.set.rules.iter().filter(|rule| rule.fits_tool(tool));
        fitting().any(|rule| rule.effect == Effect::Deny && rule.is_unconditional())
            || (self.set.default == Effect::Deny
                && fitting().all(|rule| rule.effect == Effect::Deny))
    }
}

impl RuleSet {
    /// The strictest thing that the deny rules, or the ask rules, have to say.
    fn objection(&self, effect: Effect, subject: &mut Subject<'_>) -> Option<Decision> {
        let call = subject.call;
        let rules = self.rules.iter().filter(|rule| {
            rule.effect == effect
                && (rule.fits(call.name(), call.spec())
                    || rule.fits(call.original_name(), call.spec()))
        });
        rules.filter_map(|rule| rule.objection(subject)).reduce(Decision::strictest)
    }

    fn apart_from_deny_rules(&self, subject: &mut Subject<'_>) -> Decision {
        self.objection(Effect::Ask, subject).unwrap_or_else(|| {
            match (allow::check(&self.rules, subject), self.default) {
                (Ok(rule), _) => Decision::allow().with_rule(rule),
                (Err(_), Effect::Allow) => Decision::allow().with_rule("default"),
                (Err(why), Effect::Ask) => Decision::ask(why).with_rule("default"),
                (Err(why), Effect::Deny) => Decision::deny(why).with_rule("default"),
            }
        })
    }
}
