//! `tower-tool report --rules`: allow rules for the routine calls that a policy's default stops.
//!
//! A rule is only printed once the policy has been loaded with it, and has allowed recorded calls
//! that it does not allow without it.

mod checkouts;
mod evidence;
mod grant;
mod policy;
mod programs;
mod text;

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Finding, FindingKind, Rules};

use self::evidence::{Evidence, Wanted};
use self::grant::{Grant, Suggestion};
use self::policy::Policy;
use crate::journals::QueryFlags;
use crate::progress::with_progress;

/// One call is no habit.
const MIN_CALLS: u64 = 2;
/// How many patterns are tried, and how many are printed at most.
const MAX_TRIED: usize = 200;
const MAX_PRINTED: usize = 60;

/// With those that cover the most calls first.
type Suggestions = IndexMap<Grant, Suggestion>;

pub fn suggest(flags: &QueryFlags) -> anyhow::Result<String> {
    let policy = Policy::load(&flags.config_flags())?;
    let mut evidence = Evidence::new(&policy, !flags.splits_sessions())?;
    for call in with_progress(flags.open()?).calls() {
        evidence.add(&call?)?;
    }

    let mut vetoed = HashSet::new();
    let mut suggestions = loop {
        let suggestions = widest(evidence.wanted(), &vetoed);
        let too_wide = covering_a_refusal(&suggestions, &evidence, &policy)?;
        if too_wide.is_empty() {
            break suggestions;
        }
        vetoed.extend(too_wide);
    };

    let mut calls: Vec<_> = evidence.wanted().collect();
    settle(&mut suggestions, &mut calls, &policy)?;
    drop_needless(&mut suggestions, &calls, &policy)?;
    suggestions.truncate(MAX_PRINTED);
    settle(&mut suggestions, &mut calls, &policy)?;

    let allowed = calls.iter().map(|wanted| wanted.count).sum();
    Ok(text::preface(&evidence.counts, allowed, &policy) + &text::sections(&suggestions))
}

/// For each command, path and host of the calls, the widest grant that is not vetoed.
fn widest<'a>(calls: impl Iterator<Item = &'a Wanted>, vetoed: &HashSet<Grant>) -> Suggestions {
    let mut suggestions = Suggestions::new();
    for wanted in calls {
        let chosen = wanted
            .choices
            .iter()
            .filter_map(|grants| grants.iter().find(|grant| !vetoed.contains(*grant)));
        for grant in chosen.collect::<indexmap::IndexSet<_>>() {
            suggestions.entry(grant.clone()).or_default().add(wanted);
        }
    }
    rank(&mut suggestions);
    suggestions.truncate(MAX_TRIED);
    suggestions
}

fn rank(suggestions: &mut Suggestions) {
    suggestions.retain(|_, suggestion| suggestion.calls >= MIN_CALLS);
    suggestions.sort_by_cached_key(|_, suggestion| Reverse(suggestion.calls));
}

/// The grants that match some part of a call that was refused, whichever tool made it.
fn covering_a_refusal(
    suggestions: &Suggestions,
    evidence: &Evidence<'_>,
    policy: &Policy,
) -> anyhow::Result<Vec<Grant>> {
    let named = suggestions
        .keys()
        .zip(0..)
        .map(|(grant, number): (_, usize)| grant.to_rule().name(number.to_string()));
    let rules = Rules::builder(Effect::Ask).root(policy.root()).rules(named).build()?;
    let pasted = policy.with(&text::sections(suggestions))?;
    let is_forbidden = |found: &Finding| {
        found.kind() == FindingKind::Command && programs::is_forbidden(found.text())
    };
    let mut numbers = HashSet::new();
    for call in evidence.refused().chain(&evidence.refused_in_other_checkouts()) {
        if pasted.denies_a_place_in(call) {
            continue;
        }
        let explained = rules.explain(call);
        // A no to `git status && git push` says nothing against the status.
        if explained.findings().iter().any(is_forbidden) && pasted.stops(call) {
            continue;
        }
        let names = explained.findings().iter().map(|found| found.rule());
        let names = names.chain(explained.decision().rule());
        numbers.extend(names.filter_map(|name| name.parse::<usize>().ok()));
    }
    Ok(numbers.into_iter().filter_map(|at| Some(suggestions.get_index(at)?.0.clone())).collect())
}

/// Keeps the calls that the policy allows with the suggestions, and the suggestions that enough of
/// those calls use. Either can cost the other, so it goes on until nothing changes.
fn settle(
    suggestions: &mut Suggestions,
    calls: &mut Vec<&Wanted>,
    policy: &Policy,
) -> anyhow::Result<()> {
    loop {
        let pasted = policy.with(&text::sections(suggestions))?;
        calls.retain(|wanted| pasted.allows(wanted));
        let before = suggestions.len();
        for (grant, suggestion) in suggestions.iter_mut() {
            *suggestion = Suggestion::default();
            calls.iter().filter(|call| call.may_use(grant)).for_each(|call| suggestion.add(call));
        }
        rank(suggestions);
        if suggestions.len() == before {
            return Ok(());
        }
    }
}

/// Drops what the policy or another suggestion allows already, and what needs no rule, as `cd src`.
fn drop_needless(
    suggestions: &mut Suggestions,
    calls: &[&Wanted],
    policy: &Policy,
) -> anyhow::Result<()> {
    for at in (0..suggestions.len()).rev() {
        let mut others = suggestions.clone();
        let Some((grant, _)) = others.shift_remove_index(at) else { continue };
        let pasted = policy.with(&text::sections(&others))?;
        if calls.iter().filter(|call| call.may_use(&grant)).all(|call| pasted.allows(call)) {
            *suggestions = others;
        }
    }
    Ok(())
}
