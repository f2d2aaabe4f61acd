//! How the rules together come to a decision.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::iter::once;
use std::path::Path;
use std::ptr;

use serde_json::json;
use smallvec::SmallVec;

use super::arguments::{Kind, Names};
use super::compiled::Compiled;
use super::dotenv::DotenvFiles;
use super::explain::{Finding, explain};
use super::index::ToolIndex;
use super::levels::Role;
use super::path::{Folders, PACKED};
use super::subject::Subject;
use super::{Access, Aliases, AllowByDefault, DEFAULT, Fit, allow, names};
use crate::policy::{Decision, DecisionSource, Effect};
use crate::{Principal, ToolCall, ToolSpec};

#[derive(Debug)]
pub(super) struct RuleSet {
    pub(super) folders: Folders,
    pub(super) rules: Vec<Compiled>,
    /// How many of `rules` come before those of packs.
    pub(super) written: usize,
    pub(super) index: ToolIndex,
    pub(super) default: Effect,
    /// The default apart from the parts with `enforce` off. `None` if there is no such part.
    pub(super) enforced_default: Option<Effect>,
    /// `None` if no rule is about paths.
    pub(super) dotenv: Option<DotenvFiles>,
    pub(super) level: Option<&'static str>,
    pub(super) role: Role,
}

/// Which rules take part in a decision.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subset {
    All,
    Enforced,
}

/// The rules for one tool, in the order in which they were written.
pub(super) type Fitting<'r> = SmallVec<[&'r Compiled; 16]>;

impl RuleSet {
    /// `last` keeps what has been read of `call`, for the next set.
    pub(super) fn decide<'a>(
        &'a self,
        call: &'a ToolCall,
        last: &mut Option<Subject<'a>>,
    ) -> Decision {
        let enforced = self.judge(call, Subset::Enforced, false, last);
        if self.enforced_default.is_none() || enforced.effect() != Effect::Allow {
            return self.as_level(enforced);
        }
        self.as_level(self.judge(call, Subset::All, false, last).unenforced())
    }

    /// With `only_refuses`, the questions of ask rules and of the default are left out.
    pub(super) fn judge<'a>(
        &'a self,
        call: &'a ToolCall,
        subset: Subset,
        only_refuses: bool,
        last: &mut Option<Subject<'a>>,
    ) -> Decision {
        self.judge_by(
            &self.for_call(call, subset),
            self.default_in(subset),
            call,
            only_refuses,
            last,
        )
    }

    pub(super) fn judge_by<'a>(
        &'a self,
        rules: &[&Compiled],
        default: Effect,
        call: &'a ToolCall,
        only_refuses: bool,
        last: &mut Option<Subject<'a>>,
    ) -> Decision {
        if let Err(fault) = call.check_input() {
            let denial = Decision::deny(fault.to_string()).with_rule("invalid input");
            return denial.with_source(DecisionSource::InvalidInput);
        }
        let default =
            if call.extension::<AllowByDefault>().is_some() { Effect::Allow } else { default };
        let now = Subject::shared(last, call, &self.folders, rules);
        let mut refusal = self.objection(rules, Effect::Deny, now);
        if !ptr::eq(call.input(), call.original_input()) {
            let mut sent =
                Subject::new(call, call.original_input(), &self.folders).with_commands_of(rules);
            let as_sent = self.objection(rules, Effect::Deny, &mut sent);
            refusal = refusal.into_iter().chain(as_sent).reduce(Decision::strictest);
        }
        let mut by_other_rules = || {
            self.objection(rules, Effect::Ask, now).unwrap_or_else(|| {
                let by_default = match (allow::check(rules, now), default) {
                    (Ok(rule), _) => return Decision::allow().with_rule(rule),
                    (Err(_), Effect::Allow) => Decision::allow(),
                    (Err(why), Effect::Ask) => Decision::ask(why),
                    (Err(why), Effect::Deny) => Decision::deny(why),
                };
                by_default.labelled(DEFAULT).with_source(DecisionSource::Default)
            })
        };
        match refusal {
            Some(denial) if denial.effect() == Effect::Deny => denial,
            Some(doubt) => self.beside_doubt(doubt, by_other_rules()),
            None if !only_refuses => by_other_rules(),
            None => (default == Effect::Deny)
                .then(by_other_rules)
                .filter(|decision| decision.effect() == Effect::Deny)
                .unwrap_or_else(Decision::allow),
        }
    }

    /// The strictest thing that the deny rules, or the ask rules, have to say.
    fn objection(
        &self,
        rules: &[&Compiled],
        effect: Effect,
        subject: &mut Subject<'_>,
    ) -> Option<Decision> {
        let mut found = Vec::new();
        for rule in rules.iter().filter(|rule| rule.effect == effect) {
            match rule.objection(subject) {
                Some((Fit::Yes, denial)) if denial.effect() == Effect::Deny => return Some(denial),
                // Dozens of the packs' rules have the same doubt, and equal reasons are given once.
                Some((fit @ Fit::Unknown(why), doubt))
                    if why != PACKED && self.is_of_pack(&rule.name) =>
                {
                    let reason = format!("{why}, so the packs cannot check the call");
                    found.push((rank(rule, fit), doubt.reworded(reason)));
                }
                other => found.extend(other.map(|(fit, decision)| (rank(rule, fit), decision))),
            }
        }
        found.sort_by_key(|(rank, _)| Reverse(*rank));
        found.into_iter().map(|(_, decision)| decision).reduce(Decision::strictest)
    }

    /// Joins the doubt of a deny rule to what the other rules say. An ask rule says more about
    /// `curl … | sh` than a pack's rule for the home folder, which cannot rule it out.
    fn beside_doubt(&self, doubt: Decision, other: Decision) -> Decision {
        let is_by_ask_rule =
            other.effect() == Effect::Ask && other.source() == DecisionSource::Rule;
        if is_by_ask_rule && doubt.rule().is_some_and(|name| self.is_of_pack(name)) {
            other.with_concerns(doubt.concerns)
        } else {
            doubt.strictest(other)
        }
    }

    fn is_of_pack(&self, name: &str) -> bool {
        self.rules[self.written..].iter().any(|rule| *rule.name == *name)
    }

    /// After a redirect, the deny and ask rules of the tool that the model named apply too.
    pub(super) fn for_call(&self, call: &ToolCall, subset: Subset) -> Fitting<'_> {
        self.for_call_as(call, subset, call.spec().is_some_and(ToolSpec::is_read_only))
    }

    pub(super) fn for_call_as(
        &self,
        call: &ToolCall,
        subset: Subset,
        read_only: bool,
    ) -> Fitting<'_> {
        static NONE: Aliases = Aliases::new();
        let aliases = call.extension::<Aliases>().unwrap_or(&NONE);
        let server = call.server();
        let applies = |rule: &Compiled| {
            (rule.is_enforced || subset == Subset::All)
                && rule.fits_server_called(server.into_iter().chain(aliases.servers()))
        };
        let as_called = once(call.original_name()).chain(aliases.tools());
        let objects = |rule: &Compiled| rule.effect != Effect::Allow && applies(rule);
        let mut rules;
        if call.name() == call.original_name() {
            rules = self.for_tool(as_called, read_only, applies);
        } else {
            rules = self.for_tool(once(call.name()), read_only, applies);
            rules.extend(self.for_tool(as_called, read_only, objects));
        }
        // A command that is forbidden in bash must not pass because another shell runs it.
        if names::is_other_shell(call.name()) {
            let is_new = |rule: &Compiled| {
                rule.reads_commands()
                    && objects(rule)
                    && !rules.iter().any(|own| ptr::eq(*own, rule))
            };
            let for_bash = self.for_tool(["bash", "Bash"].into_iter(), read_only, is_new);
            rules.extend(for_bash);
        }
        rules
    }

    /// The rules that are not from a pack.
    pub(super) fn written_rules(&self) -> &[Compiled] {
        &self.rules[..self.written]
    }

    pub(super) fn unreached_by(&self, calls: &[ToolCall]) -> Vec<&str> {
        let mut reached = HashSet::new();
        for explanation in calls.iter().map(|call| explain(self, call)) {
            let of_findings = explanation.findings().iter().map(Finding::rule);
            reached.extend(of_findings.chain(explanation.decision().rule()).map(str::to_owned));
        }
        let is_unreached = |rule: &&Compiled| !rule.all_names().any(|name| reached.contains(name));
        self.written_rules().iter().filter(is_unreached).map(|rule| &*rule.name).collect()
    }

    /// Whether reading it is denied to any tool, by a rule for paths or by the default.
    pub(super) fn denies_file(&self, file: &Path) -> bool {
        let call = ToolCall::new("read", json!({"path": file.to_string_lossy()}));
        let is_about_paths = |rule: &&Compiled| rule.is_enforced && rule.kind() == Some(Kind::Path);
        let rules: Fitting<'_> = self.rules.iter().filter(is_about_paths).collect();
        // Under the usual name, since a rule with `arg` denies the file all the same.
        let mut subject = Subject::new(&call, call.input(), &self.folders);
        let paths = subject.paths(&Names::USUAL, false);
        let denies_it = |rule: &&Compiled| {
            let closest = rule.paths.closest(|pattern| paths.find(pattern, &rule.paths.except));
            rule.effect == Effect::Deny && matches!(closest, Some((Fit::Yes, ..)))
        };
        rules.iter().any(denies_it)
            || (self.default_in(Subset::Enforced) == Effect::Deny
                && allow::check(&rules, &mut subject).is_err())
    }

    /// `names` are those of one tool.
    fn for_tool<'n>(
        &self,
        names: impl Iterator<Item = &'n str> + Clone,
        read_only: bool,
        keep: impl Fn(&Compiled) -> bool,
    ) -> Fitting<'_> {
        let numbers = self.index.find(names.clone());
        let named = numbers.iter().map(|number| &self.rules[number]);
        named
            .filter(|rule| names.clone().all(|name| rule.admits(name, read_only)) && keep(rule))
            .collect()
    }

    /// Without a `principal`, whether that holds whoever calls.
    pub(super) fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        let rules = self.for_tool(once(tool.name()), tool.is_read_only(), |rule| rule.is_enforced);
        let holds = |rule: &Compiled| rule.holds_for_any_input(tool, principal);
        let denies_all = |rule: &&Compiled| {
            rule.effect == Effect::Deny
                && rule.kind().is_none()
                && rule.fits_server(tool.server())
                && holds(rule) == Some(true)
        };
        // A call may name a server that the tool's spec does not.
        let may_pass = |rule: &&Compiled| {
            rule.effect != Effect::Deny
                && (tool.server().is_none() || rule.fits_server(tool.server()))
                && holds(rule) != Some(false)
        };
        rules.iter().any(denies_all)
            || (self.default_in(Subset::Enforced) == Effect::Deny && !rules.iter().any(may_pass))
    }

    fn default_in(&self, subset: Subset) -> Effect {
        self.enforced_default.filter(|_| subset == Subset::Enforced).unwrap_or(self.default)
    }
}

/// Among equally strict answers the closest match gives the reason. Where a folder goes with all that
/// is in it, a rule about deleting says more than one about some file in there.
fn rank(rule: &Compiled, fit: Fit) -> (bool, Fit) {
    match fit {
        Fit::No | Fit::Unknown(_) => (false, Fit::No),
        Fit::Beneath(_) => (rule.access == Some(Access::Delete), fit),
        Fit::Yes => (true, fit),
    }
}
