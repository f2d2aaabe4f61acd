//! Allow rules work together: each path and each command of a call needs one of them.

use std::sync::Arc;

use super::arguments::{Kind, Names, may_declare};
use super::names::{Vague, handles_files};
use super::rule::Compiled;
use super::shell::check_allowed;
use super::subject::Subject;
use crate::policy::Effect;
use crate::util::text::quoted;

/// A rule that has a part in allowing the call and its name, or why the call is not allowed.
type Outcome<'r> = Result<(&'r Compiled, &'r Arc<str>), String>;

/// The name of a rule that allows the call, or why none does.
pub(super) fn check(rules: &[Compiled], subject: &mut Subject<'_>) -> Result<Arc<str>, String> {
    let call = subject.call;
    let fitting = || {
        rules
            .iter()
            .filter(|rule| rule.effect == Effect::Allow && rule.fits(call.name(), call.spec()))
    };
    if let Some(rule) = fitting().find(|rule| rule.is_unconditional()) {
        return Ok(rule.name.clone());
    }
    let of_kind = |kind| -> Vec<_> { fitting().filter(|rule| rule.kind() == Some(kind)).collect() };
    let by_path = paths(&of_kind(Kind::Path), subject);
    let by_command = commands(&of_kind(Kind::Command), subject);
    // Where rules of both kinds apply, both must agree, unless only one kind names this tool.
    let is_about_tool =
        |kind| fitting().any(|rule| rule.kind() == Some(kind) && rule.tools.is_some());
    let is_settled = |kind, outcome: &Option<Outcome<'_>>, winner: &Compiled| match outcome {
        Some(Ok(_)) => true,
        Some(Err(_)) => winner.tools.is_some() && !is_about_tool(kind),
        // A rule for all tools knows nothing of what else this one takes.
        None => winner.tools.is_some() || !subject.has(kind),
    };
    match (&by_path, &by_command) {
        (_, Some(Ok((rule, name)))) if is_settled(Kind::Path, &by_path, rule) => {
            Ok(Arc::clone(name))
        }
        (Some(Ok((rule, name))), _) if is_settled(Kind::Command, &by_command, rule) => {
            Ok(Arc::clone(name))
        }
        (_, Some(Err(why))) | (Some(Err(why)), _) => Err(why.clone()),
        _ => Err(format!("no rule allows this call of {}", quoted(call.name()))),
    }
}

fn names_of(rules: &[&Compiled]) -> Option<Names> {
    let mut names = Names::default();
    rules.iter().for_each(|rule| names.include(&rule.names));
    (!rules.is_empty()).then_some(names)
}

/// Of the rules that take part, one for all tools if there is any, so that order is of no account.
fn least_specific<'r>(
    used: impl IntoIterator<Item = (&'r Compiled, &'r Arc<str>)>,
) -> Option<(&'r Compiled, &'r Arc<str>)> {
    used.into_iter().min_by_key(|(rule, _)| rule.tools.is_some())
}

/// `None` if there is no such rule, or the call has no path.
fn paths<'r>(rules: &[&'r Compiled], subject: &mut Subject<'_>) -> Option<Outcome<'r>> {
    let (names, call, tool) = (names_of(rules)?, subject.call, subject.call.spec());
    let paths = subject.paths(&names);
    // An argument that the tool does not take is a decoy, and must not earn the call a pass.
    let is_given = |name: &str| paths.targets.iter().any(|(argument, _)| *argument == name);
    if paths.doubt.is_none() && tool.is_some_and(|tool| !may_declare(tool, &is_given)) {
        return None;
    }
    if let Some(why) = paths.doubt.or(paths.unplaced) {
        return Some(Err(why.into()));
    }
    let mut used = Vec::new();
    for (argument, target) in &paths.targets {
        if let Some(why) = target.doubt {
            return Some(Err(why.into()));
        }
        for place in target.places() {
            let rules =
                rules.iter().filter(|rule| rule.names.holds(Kind::Path, argument).is_some());
            let covering = rules.filter_map(|rule| {
                let named = rule.paths.iter().find(|named| named.pattern.covers(place))?;
                Some((*rule, &named.name))
            });
            match covering.min_by_key(|(rule, _)| rule.tools.is_none()) {
                Some(found) => used.push(found),
                None => {
                    return Some(Err(format!("no rule allows the path in {}", quoted(argument))));
                }
            }
        }
    }
    let (rule, name) = least_specific(used)?;
    let earns_pass = |argument: &str| match names.vagueness(argument) {
        None | Some(Vague::Address) => true,
        // A rule for all tools must not pass an email because its `to` could be a file in the root.
        Some(Vague::End) => rule.tools.is_some() || handles_files(call.name()),
        // Beside an `output` there is likely an `input`, which no rule has looked at.
        Some(Vague::Loose) => false,
    };
    let is_declared = |tool| may_declare(tool, &|name| is_given(name) && earns_pass(name));
    let passes = paths.targets.iter().any(|(argument, _)| earns_pass(argument));
    (passes && tool.is_none_or(is_declared)).then_some(Ok((rule, name)))
}

/// `None` if there is no such rule, or the call has no command.
fn commands<'r>(rules: &[&'r Compiled], subject: &mut Subject<'_>) -> Option<Outcome<'r>> {
    let (names, tool) = (names_of(rules)?, subject.call.spec());
    let line = subject.line(&names);
    if line.is_absent() || tool.is_some_and(|tool| !names.may_be_declared(Kind::Command, tool)) {
        return None;
    }
    let check = |rules: &mut dyn Iterator<Item = &'r Compiled>| {
        let named: Vec<_> =
            rules.flat_map(|rule| rule.commands.iter().map(move |one| (rule, one))).collect();
        let patterns: Vec<_> = named.iter().map(|(_, one)| &one.pattern).collect();
        check_allowed(line, &patterns).map(|number| (named[number].0, &named[number].1.name))
    };
    let for_this_tool = check(&mut rules.iter().copied().filter(|rule| rule.tools.is_some()));
    Some(match rules.iter().find(|rule| rule.tools.is_none()) {
        Some(general) if for_this_tool.is_err() => {
            check(&mut rules.iter().copied()).map(|(_, name)| (*general, name))
        }
        _ => for_this_tool,
    })
}
