//! One author's entries, checked and ready for matching.

use std::hash::Hasher;

use serde_json::{Value, json};
use siphasher::sip::SipHasher13;

use super::arguments::{Claims, Names};
use super::builder::{Allow, Calls, Entry, Origin, Part, Supply};
use super::commands;
use super::listed::Listed;
#[cfg(feature = "cel")]
use crate::policy::rules::Condition;
use crate::policy::rules::{Access, Rule, Rules, RulesError};
use crate::policy::{DecisionSource, Effect, Policy};
use crate::{Patterns, ToolCall};

/// An [extension](ToolCall::with_extension) for a call that goes to an MCP server with no name, as
/// behind a proxy. To a flow, `*` fits that server, and the call is not local.
#[derive(Clone, Copy, Debug)]
pub struct UnnamedServer;

#[derive(Default)]
pub(super) struct Section {
    pub(super) level: Option<&'static str>,
    pub(super) is_enforced: bool,
    reads: Vec<Selector>,
    pub(super) local: Vec<Selector>,
    /// Each asks about a call that may write a file of settings.
    settings: Vec<Rules>,
    pub(super) secret: Vec<Selector>,
    pub(super) after: Vec<Selector>,
    allowed: Vec<Allowed>,
    pub(super) listed: Vec<ListedOrigin>,
    pub(super) fields: Vec<FieldOrigin>,
}

/// Tells whether a call is among some [`Calls`].
pub(super) struct Selector {
    /// A hash of all that it says. A session's state keeps it, so it must stay the same from one
    /// release to the next.
    pub(super) id: u64,
    /// `Allow` if a match opens something, so that doubt is no match. `Ask` if it closes something.
    effect: Effect,
    rules: Rules,
    needs_fetch: bool,
}

struct Allowed {
    calls: Selector,
    free: Names,
}

pub(super) struct ListedOrigin {
    pub(super) values: Vec<Listed>,
    pub(super) arguments: Option<Names>,
}

pub(super) struct FieldOrigin {
    /// As [`Selector::id`]. What an entry has learnt is of no use to a different one.
    pub(super) id: u64,
    calls: Selector,
    /// The tools, as a refusal names them.
    pub(super) tools: Option<Patterns>,
    pub(super) field: Option<String>,
    pub(super) arguments: Option<Names>,
    #[cfg(feature = "cel")]
    when: Option<Condition>,
}

impl Section {
    pub(super) fn new(part: Part) -> Result<Self, RulesError> {
        let mut section =
            Self { level: part.standing.level, is_enforced: part.is_enforced, ..Self::default() };
        let entries = part.entries;
        #[cfg(feature = "packs")]
        let entries = entries.into_iter().chain(super::pack::entries(&part.packs, &part.without)?);
        for entry in entries {
            match entry {
                Entry::Local(calls) => section.local.push(Selector::new(calls, Effect::Allow)?),
                Entry::Settings(paths) => {
                    let rule = Rule::ask().paths(paths).access(Access::Write);
                    section.settings.push(
                        Rules::builder(Effect::Allow)
                            .root(&part.root)
                            .standing(part.standing.clone())
                            .rule(rule)
                            .build()?,
                    );
                }
                Entry::Reads(calls) => section.reads.push(Selector::new(calls, Effect::Allow)?),
                Entry::Secret(calls) => section.secret.push(Selector::new(calls, Effect::Ask)?),
                Entry::After(calls) => section.after.push(Selector::new(calls, Effect::Ask)?),
                Entry::Allow(Allow { calls, free }) => section.allowed.push(Allowed {
                    calls: Selector::new(calls, Effect::Allow)?,
                    free: free.as_ref().map(Names::new).transpose()?.unwrap_or_default(),
                }),
                Entry::Origin(origin) => section.add_origin(origin)?,
            }
        }
        Ok(section)
    }

    fn add_origin(&mut self, origin: Origin) -> Result<(), RulesError> {
        let Origin { supply, field, arguments, when } = origin;
        let arguments = arguments.as_ref().map(Names::new).transpose()?;
        let fault = |why: &str| Err(RulesError::new(why.into()));
        match supply {
            Supply::Values(_) if field.is_some() || when.is_some() => {
                return fault("`field` and `when` are for an origin with a tool, not with values");
            }
            Supply::Values(patterns) if patterns.texts().next().is_none() => {
                return fault("the list of values is empty, so it would match nothing");
            }
            Supply::Values(patterns) => {
                let values = patterns.texts().map(Listed::new).collect::<Result<_, _>>()?;
                self.listed.push(ListedOrigin { values, arguments });
            }
            Supply::Result(_) if field.as_deref() == Some("") => {
                return fault("the name of the field is empty");
            }
            Supply::Result(calls) => {
                let tools = calls.tools.clone();
                let calls = Selector::new(calls, Effect::Allow)?;
                self.fields.push(FieldOrigin {
                    id: identity(&json!([calls.id, field, when])),
                    #[cfg(feature = "cel")]
                    when: (when.as_deref().map(Condition::over_item).transpose())
                        .map_err(|why| RulesError::new(format!("bad condition: {why}")))?,
                    calls,
                    tools,
                    field,
                    arguments,
                });
            }
        }
        Ok(())
    }

    pub(super) fn is_read(&self, call: &ToolCall) -> bool {
        self.reads.iter().any(|reads| reads.matches(call))
    }

    /// The entries of `secret` and `after`, which a session's state must know of.
    pub(super) fn watches(&self) -> impl Iterator<Item = &Selector> {
        self.secret.iter().chain(&self.after)
    }

    /// The origins for which the result of `call` is read.
    pub(super) fn fields_of(&self, call: &ToolCall) -> impl Iterator<Item = &FieldOrigin> {
        self.fields.iter().filter(move |origin| origin.calls.matches(call))
    }

    /// What in `call` needs an origin. `None` if it has no effect that this section cares about.
    pub(super) fn claims(&self, call: &ToolCall) -> Option<Claims> {
        if self.is_read(call) {
            return None;
        }
        let entries: Vec<_> =
            self.allowed.iter().filter(|entry| entry.calls.matches(call)).collect();
        if entries.is_empty() && self.is_local(call) {
            return self.claims_of_local(call);
        }
        let mut claims = Claims::new(!entries.is_empty());
        let free: Vec<_> = entries.iter().map(|entry| &entry.free).collect();
        let of_listed = self.listed.iter().map(|origin| &origin.arguments);
        let of_fields = self.fields.iter().map(|origin| &origin.arguments);
        let destinations: Vec<_> = of_listed.chain(of_fields).flatten().collect();
        claims.add_input(call, &free, &destinations);
        Some(claims)
    }

    fn is_local(&self, call: &ToolCall) -> bool {
        call.server().is_none()
            && call.extension::<UnnamedServer>().is_none()
            && self.local.iter().any(|local| local.matches(call))
    }

    fn claims_of_local(&self, call: &ToolCall) -> Option<Claims> {
        let mut claims = Claims::new(true);
        claims.add_outbound(call);
        let objects = |rules: &Rules| rules.decide(call).effect() != Effect::Allow;
        // A line that cannot be read would get this reason too, which would only mislead.
        if claims.objections.is_empty() && self.settings.iter().any(objects) {
            claims
                .objections
                .push("the call may change a file that says where programs connect".into());
        }
        (!claims.values.is_empty() || !claims.objections.is_empty()).then_some(claims)
    }
}

impl Selector {
    fn new(calls: Calls, effect: Effect) -> Result<Self, RulesError> {
        let lists = [&calls.tools, &calls.servers, &calls.commands, &calls.except];
        let texts = lists.map(|list| list.as_ref().map(|list| list.texts().collect::<Vec<_>>()));
        #[cfg(feature = "cel")]
        let when = calls.when.as_deref();
        #[cfg(not(feature = "cel"))]
        let when = None::<&str>;
        if texts[..3].iter().all(Option::is_none) && when.is_none() && !calls.fetches {
            let why = "the entry selects no calls: give it a tool, a server or a command";
            return Err(RulesError::new(why.into()));
        }
        let id = identity(&json!([texts, when, calls.fetches]));

        let mut rule = Rule::new(effect);
        if let Some(tools) = calls.tools.or_else(|| calls.fetches.then(|| "*".into())) {
            rule = rule.tools(tools);
        }
        if let Some(servers) = calls.servers {
            rule = rule.servers(servers);
        }
        if let Some(commands) = calls.commands {
            rule = rule.commands(commands);
        }
        if let Some(patterns) = calls.except {
            rule = rule.except(patterns);
        }
        #[cfg(feature = "cel")]
        if let Some(condition) = calls.when {
            rule = rule.when(condition);
        }
        // No path is matched, so any folder will do as the root.
        let rules = Rules::builder(Effect::Allow).root("/").home("/").rule(rule).build()?;
        Ok(Self { id, effect, rules, needs_fetch: calls.fetches })
    }

    pub(super) fn matches(&self, call: &ToolCall) -> bool {
        let decision = match call.extension::<UnnamedServer>() {
            Some(_) => self.rules.decide(&call.clone().with_server("")),
            None => self.rules.decide(call),
        };
        decision.effect() == self.effect
            && decision.source() == DecisionSource::Rule
            && (!self.needs_fetch || commands::fetches(call))
    }
}

impl FieldOrigin {
    /// Whether the entry's condition holds for `item`. One that cannot be evaluated does not.
    #[cfg_attr(not(feature = "cel"), expect(unused_variables))]
    pub(super) fn takes(&self, item: &Value, call: &ToolCall) -> bool {
        #[cfg(feature = "cel")]
        if let Some(when) = &self.when {
            return when.holds_for_item(item, call);
        }
        true
    }
}

fn identity(description: &Value) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(description.to_string().as_bytes());
    hasher.finish()
}
