//! Allow rules work together: each path, command and host of a call needs one of them.

use std::sync::Arc;

use tower_tool_bash::{AllowedPattern, Line};

use super::access::Access;
use super::arguments::{Kind, Names, may_declare};
use super::compiled::Compiled;
use super::names::{Vague, handles_files};
use super::path::Found;
use super::set::Fitting;
use super::shell;
use super::subject::Subject;
use crate::policy::Effect;
use crate::util::text::quoted;

/// A rule that has a part in allowing the call, and its name.
type Used<'r> = (&'r Compiled, &'r Arc<str>);

/// The error says why the call is not allowed.
type Outcome<'r> = Result<Used<'r>, String>;

/// The name of one of the tool's `rules` that allows the call, or why none does.
pub(super) fn check(rules: &[&Compiled], subject: &mut Subject<'_>) -> Result<Arc<str>, String> {
    let mut holding = Fitting::new();
    for rule in rules.iter().filter(|rule| rule.effect == Effect::Allow) {
        match rule.kind() {
            _ if rule.holds(subject) != Ok(true) || !subject.holds_as_declared(rule) => {}
            None => return Ok(rule.name.clone()),
            Some(_) => holding.push(rule),
        }
    }
    let of_kind = |kind| -> Fitting<'_> {
        holding.iter().copied().filter(|rule| rule.kind() == Some(kind)).collect()
    };
    let outcomes = [
        (Kind::Command, commands(&of_kind(Kind::Command), subject)),
        (Kind::Path, paths(&of_kind(Kind::Path), subject)),
        #[cfg(feature = "hosts")]
        (Kind::Host, hosts(&of_kind(Kind::Host), subject)),
    ];
    // Where rules of several kinds apply, all must agree, unless only one kind names this tool.
    let is_about_tool =
        |kind| holding.iter().any(|rule| rule.kind() == Some(kind) && rule.tools.is_some());
    let is_settled = |kind, outcome: &Option<Outcome<'_>>, winner: &Compiled| match outcome {
        Some(Ok(_)) => true,
        Some(Err(_)) => winner.tools.is_some() && !is_about_tool(kind),
        // A rule for all tools knows nothing of what else this one takes.
        None => winner.tools.is_some() || !subject.has(kind),
    };
    let all = || outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref());
    let winner = all().flatten().find(|(winner, _)| {
        outcomes.iter().all(|(kind, outcome)| is_settled(*kind, outcome, winner))
    });
    match (winner, all().find_map(|outcome| outcome.as_ref().err())) {
        (Some((_, name)), _) => Ok(Arc::clone(name)),
        (None, Some(why)) => Err(why.clone()),
        (None, None) => Err(format!("no rule allows this call of {}", quoted(subject.call.name()))),
    }
}

pub(super) fn names_of(rules: &[&Compiled]) -> Option<Names> {
    let mut names = Names::default();
    rules.iter().for_each(|rule| names.include(&rule.names));
    (!rules.is_empty()).then_some(names)
}

/// Of the rules that take part, one for all tools if there is any, so that order is of no account.
fn least_specific<'r>(used: impl IntoIterator<Item = Used<'r>>) -> Option<Used<'r>> {
    used.into_iter().min_by_key(|(rule, _)| rule.tools.is_some())
}

/// Of the rules that could take part, one that names the tool if there is any.
fn most_specific<'r>(able: impl IntoIterator<Item = Used<'r>>) -> Option<Used<'r>> {
    able.into_iter().min_by_key(|(rule, _)| rule.tools.is_none())
}

/// `None` if there is no such rule, or the call has no path.
fn paths<'r>(rules: &[&'r Compiled], subject: &mut Subject<'_>) -> Option<Outcome<'r>> {
    let (names, call, tool) = (names_of(rules)?, subject.call, subject.call.spec());
    let paths = subject.paths(&names, false);
    // An argument that the tool does not take is a decoy, and must not earn the call a pass.
    let is_given = |name: &str| paths.found.iter().any(|found| found.argument == name);
    if paths.doubt.is_none() && tool.is_some_and(|tool| !may_declare(tool, &is_given)) {
        return None;
    }
    if let Some(why) = paths.doubt.or(paths.unplaced) {
        return Some(Err(why.into()));
    }
    let used: Result<Vec<_>, _> =
        paths.found.iter().map(|found| covering_path(rules, found)).collect();
    let (rule, name) = match used {
        Ok(used) => least_specific(used)?,
        Err(why) => return Some(Err(why)),
    };
    let earns_pass = |argument: &str| match names.vagueness(argument) {
        None | Some(Vague::Address) => true,
        // A rule for all tools must not pass an email because its `to` could be a file in the root.
        Some(Vague::End) => rule.tools.is_some() || handles_files(call.name()),
        // Beside an `output` there is likely an `input`, which no rule has looked at.
        Some(Vague::Loose) => false,
    };
    let is_declared = |tool| may_declare(tool, &|name| is_given(name) && earns_pass(name));
    let passes = paths.found.iter().any(|found| earns_pass(found.argument));
    (passes && tool.is_none_or(is_declared)).then_some(Ok((rule, name)))
}

/// Each place that the path may lead to needs a rule.
pub(super) fn covering_path<'r>(rules: &[&'r Compiled], found: &Found<'_>) -> Outcome<'r> {
    let Found { argument, in_patch, target } = found;
    if let Some(why) = target.doubt {
        return Err(why.into());
    }
    let is_usual = *in_patch || Names::USUAL.holds(Kind::Path, argument).is_some();
    let reads_it =
        |rule: &Compiled| (is_usual && rule.names.has_usual()) || rule.names.is_given(argument);
    let cover = |(place, access): (_, &Access)| {
        let able = rules.iter().filter(|rule| reads_it(rule) && access.is_granted_by(rule.access));
        most_specific(able.filter_map(|rule| {
            let named = rule.paths.patterns.iter().find(|named| named.pattern.covers(place))?;
            let is_excepted = rule.paths.except.iter().any(|except| except.may_hold(target));
            (!is_excepted).then_some((*rule, &named.name))
        }))
    };
    let needs = target.usage.action.needs();
    let needs = target.places().flat_map(|place| needs.iter().map(move |access| (place, access)));
    let used: Option<Vec<_>> = needs.map(cover).collect();
    used.and_then(least_specific)
        .ok_or_else(|| format!("no rule allows the path in {}", quoted(argument)))
}

/// `None` if there is no such rule, or the call has no command.
fn commands<'r>(rules: &[&'r Compiled], subject: &mut Subject<'_>) -> Option<Outcome<'r>> {
    let (names, tool) = (names_of(rules)?, subject.call.spec());
    let line = subject.line(&names);
    if line.is_absent() || tool.is_some_and(|tool| !names.may_be_declared(Kind::Command, tool)) {
        return None;
    }
    let check = |rules: &mut dyn Iterator<Item = &'r Compiled>| {
        let (used, patterns) = command_patterns(rules);
        line.check_allowed(&patterns).map(|number| used[number]).map_err(shell::refusal_reason)
    };
    let for_this_tool = check(&mut rules.iter().copied().filter(|rule| rule.tools.is_some()));
    Some(match rules.iter().find(|rule| rule.tools.is_none()) {
        Some(general) if for_this_tool.is_err() => {
            check(&mut rules.iter().copied()).map(|(_, name)| (*general, name))
        }
        _ => for_this_tool,
    })
}

/// For each command of the line, the name of a rule that allows it.
pub(super) fn each_command<'r>(rules: &[&'r Compiled], line: &Line) -> Vec<Option<&'r Arc<str>>> {
    let (used, patterns) = command_patterns(&mut rules.iter().copied());
    line.allowed_by(&patterns).into_iter().map(|number| Some(used[number?].1)).collect()
}

fn command_patterns<'r>(
    rules: &mut dyn Iterator<Item = &'r Compiled>,
) -> (Vec<Used<'r>>, Vec<AllowedPattern<'r>>) {
    let of_rule = |rule: &'r Compiled| {
        let (except, env) = (&rule.commands().except[..], &rule.allow_env[..]);
        rule.commands().patterns.iter().map(move |named| {
            ((rule, &named.name), AllowedPattern { pattern: &named.pattern, except, env })
        })
    };
    rules.flat_map(of_rule).unzip()
}

/// `None` if there is no such rule, or the call has no argument for addresses.
#[cfg(feature = "hosts")]
fn hosts<'r>(rules: &[&'r Compiled], subject: &mut Subject<'_>) -> Option<Outcome<'r>> {
    let (names, tool) = (names_of(rules)?, subject.call.spec());
    let hosts = subject.hosts(&names, false);
    if let Some(why) = hosts.doubt.or(hosts.unplaced) {
        return Some(Err(why.into()));
    }
    let is_given = |name: &str| hosts.found.iter().any(|(argument, _)| *argument == Some(name));
    if hosts.found.iter().all(|(argument, _)| argument.is_none())
        || tool.is_some_and(|tool| !may_declare(tool, &is_given))
    {
        return None;
    }
    let cover = |(_, host): &(_, String)| {
        covering_host(rules, host)
            .ok_or_else(|| format!("no rule allows the host {}", quoted(host)))
    };
    hosts.found.iter().map(cover).collect::<Result<Vec<_>, _>>().map(least_specific).transpose()
}

#[cfg(feature = "hosts")]
pub(super) fn covering_host<'r>(rules: &[&'r Compiled], host: &str) -> Option<Used<'r>> {
    most_specific(rules.iter().filter_map(|rule| {
        let mut patterns = rule.hosts.patterns.iter();
        let named =
            patterns.find(|named| named.pattern.matches_except(host, &rule.hosts.except))?;
        Some((*rule, &named.name))
    }))
}
