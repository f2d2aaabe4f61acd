//! A rule that is checked and ready for matching.

use std::sync::{Arc, OnceLock};

use tower_tool_bash::CommandPattern;

use super::arguments::{Kind, Names};
#[cfg(feature = "hosts")]
use super::host::HostPattern;
use super::path::{Folders, PathException, PathPattern};
use super::rule::{Rule, check_tool_pattern, check_variable_name};
use super::servers::Servers;
use super::shell;
use super::subject::Subject;
#[cfg(feature = "cel")]
use super::when::Condition;
use super::{Access, Fit, RulesError};
use crate::policy::{Decision, Effect};
use crate::util::text::quoted;
use crate::{Patterns, Principal, ToolSpec};

const EXCEPT_LISTS_SERVERS: &str =
    " (the rule's `except` lists servers: a tool is left out with `when`)";

/// A pattern, with what the rule is called when this is the one that matched.
#[derive(Debug)]
pub(super) struct Named<P> {
    pub(super) pattern: P,
    text: String,
    pub(super) name: Arc<str>,
}

/// A rule's patterns of one kind, and its exceptions to them.
#[derive(Debug)]
pub(super) struct List<P, E = P> {
    pub(super) patterns: Vec<Named<P>>,
    pub(super) except: Vec<E>,
}

/// Has patterns of one kind at most.
#[derive(Debug)]
pub(super) struct Compiled {
    pub(super) effect: Effect,
    pub(super) is_enforced: bool,
    pub(super) tools: Option<Patterns>,
    except_tools: Option<Patterns>,
    servers: Option<Servers>,
    pub(super) read_only: Option<bool>,
    kind: Option<Kind>,
    pub(super) paths: List<PathPattern, PathException>,
    pub(super) access: Option<Access>,
    /// Those of a pack are read on first use, since the hook would pay for hundreds on each call.
    commands: OnceLock<List<CommandPattern>>,
    pub(super) allow_env: Vec<String>,
    #[cfg(feature = "hosts")]
    pub(super) hosts: List<HostPattern>,
    #[cfg(feature = "cel")]
    pub(super) when: Option<Condition>,
    pub(super) names: Names,
    pub(super) in_commands: bool,
    /// What a yes to the rule's question is bound to.
    identity: OnceLock<Arc<str>>,
    written: Rule,
    pub(super) name: Arc<str>,
}

impl Compiled {
    pub(super) fn new(
        rule: Rule,
        is_enforced: bool,
        folders: &Folders,
    ) -> Result<Self, RulesError> {
        if let Some(what) = rule.flaw() {
            return Err(RulesError::new(format!("the {} rule {what}", rule.effect)));
        }
        let kind = rule.kinds().next().map(|(kind, _)| kind);
        let mut except = rule.except.clone().filter(|_| kind.is_none()).unwrap_or_default();
        except.iter().try_for_each(|name| rule.check_excepted_name(name))?;
        let servers = rule.servers.clone();
        let servers =
            servers.map(|names| Servers::new(names, rule.effect, rule.tools.as_ref(), &mut except));
        let except_tools: Option<Patterns> = (!except.is_empty()).then(|| except[..].into());
        rule.tools.iter().flat_map(Patterns::texts).try_for_each(check_tool_pattern)?;
        rule.allow_env.iter().try_for_each(|name| check_variable_name(name))?;
        let wide = rule.effect != Effect::Allow;
        // A pack asks before a file is written for what it may run later, and a deleted one runs nothing.
        let is_about_running =
            rule.is_built_in && (rule.effect, rule.access) == (Effect::Ask, Some(Access::Write));
        let paths = List::new(
            &rule,
            Kind::Path,
            |text| {
                PathPattern::new(text, folders, wide, rule.access)
                    .map(|pattern| [pattern.sparing(rule.except_setup, is_about_running)])
            },
            |text| PathException::new(text, folders, !wide, rule.access).map(|pattern| [pattern]),
        )?;
        let commands = if rule.is_built_in { OnceLock::new() } else { commands_of(&rule)?.into() };
        #[cfg(feature = "hosts")]
        let hosts = {
            let parse = |text: &str| HostPattern::new(text).map(|pattern| [pattern]);
            List::new(&rule, Kind::Host, parse, parse)?
        };
        #[cfg(feature = "cel")]
        let when = rule.when.iter().map(|text| {
            Condition::new(text, rule.effect)
                .map_err(|why| RulesError::in_pattern(format!("bad condition: {why}"), text))
        });
        Ok(Self {
            #[cfg(feature = "cel")]
            when: when.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(Condition::and),
            name: rule.name_for(&rule.subject()),
            in_commands: rule.looks_into_commands(),
            identity: OnceLock::new(),
            effect: rule.effect,
            is_enforced,
            tools: rule.tools.clone().filter(|tools| !tools.texts().eq(["*"])),
            except_tools,
            servers,
            read_only: rule.read_only,
            kind,
            paths,
            access: rule.access,
            commands,
            allow_env: rule.allow_env.clone(),
            #[cfg(feature = "hosts")]
            hosts,
            names: Names::new(rule.args.clone()),
            written: rule,
        })
    }

    pub(super) fn commands(&self) -> &List<CommandPattern> {
        self.commands.get_or_init(|| commands_of(&self.written).expect("the tests load each pack"))
    }

    /// Whether it has `has_secret` or `contains`.
    pub(super) fn reads_all_text(&self) -> bool {
        !self.written.content.is_empty()
    }

    /// Whether the rule is for a tool that its `tools` name.
    pub(super) fn admits(&self, tool: &str, read_only: bool) -> bool {
        self.read_only.is_none_or(|wanted| wanted == read_only)
            && self.except_tools.as_ref().is_none_or(|tools| !tools.matches(tool))
    }

    pub(super) fn fits_server(&self, server: Option<&str>) -> bool {
        self.fits_server_called(server.into_iter())
    }

    /// `names` are all that one call's server may be called.
    pub(super) fn fits_server_called<'n>(
        &self,
        names: impl Iterator<Item = &'n str> + Clone,
    ) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.fit(names))
    }

    /// What a decision may call the rule, which depends on the pattern that matched.
    pub(super) fn all_names(&self) -> impl Iterator<Item = &str> {
        let names = self.paths.names().chain(self.commands().names());
        #[cfg(feature = "hosts")]
        let names = names.chain(self.hosts.names());
        names.chain([&*self.name])
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        self.kind
    }

    pub(super) fn reads_commands(&self) -> bool {
        self.in_commands || self.kind == Some(Kind::Command)
    }

    /// The value of `has_secret`, `contains` and `when`, or why they have none. A rule without them holds.
    pub(super) fn holds(&self, subject: &mut Subject<'_>) -> Result<bool, String> {
        if !subject.has_content(&self.written.content) {
            return Ok(false);
        }
        #[cfg(feature = "cel")]
        if let Some(when) = &self.when {
            let call = subject.call;
            let now = subject.evaluate(when, call.name());
            if now == Ok(true)
                || self.effect == Effect::Allow
                || call.name() == call.original_name()
            {
                return now;
            }
            return match subject.evaluate(when, call.original_name()) {
                Ok(false) => now,
                as_sent => as_sent,
            };
        }
        Ok(true)
    }

    /// The value of `when`, if that can be told without a call.
    #[cfg_attr(not(feature = "cel"), allow(unused_variables))]
    pub(super) fn holds_for_any_input(
        &self,
        tool: &ToolSpec,
        principal: Option<&Principal>,
    ) -> Option<bool> {
        if self.reads_all_text() {
            return None;
        }
        #[cfg(feature = "cel")]
        if let Some(when) = &self.when {
            return when.without_input(tool.name(), tool.server(), principal);
        }
        Some(true)
    }

    pub(super) fn has_condition(&self) -> bool {
        #[cfg(feature = "cel")]
        return self.when.is_some();
        #[cfg(not(feature = "cel"))]
        false
    }

    /// The pattern of a deny or ask rule that fits the call best, with the rule's name for it.
    pub(super) fn closest(&self, subject: &mut Subject<'_>) -> Option<(Fit, &str, &Arc<str>)> {
        Some(match self.kind {
            None => (Fit::Yes, "", &self.name),
            Some(Kind::Path) => {
                let (paths, except) =
                    (subject.paths(&self.names, self.in_commands), &self.paths.except);
                self.paths.closest(|pattern| paths.find(pattern, except))?
            }
            Some(Kind::Command) => {
                let line = subject.line(&self.names);
                if self.commands.get().is_none() && !self.written.may_find_command(line) {
                    return None;
                }
                let commands = self.commands();
                commands.closest(|pattern| pattern.find_in(line, &commands.except).into())?
            }
            #[cfg(feature = "hosts")]
            Some(Kind::Host) => {
                let hosts = subject.hosts(&self.names, self.in_commands);
                self.hosts.closest(|pattern| hosts.find(pattern, &self.hosts.except))?
            }
        })
    }

    /// What a deny or ask rule says about a call of a tool that it fits, and how closely it matches.
    pub(super) fn objection(&self, subject: &mut Subject<'_>) -> Option<(Fit, Decision)> {
        let (fit, text, name) = self.closest(subject)?;
        let holds = self.holds(subject);
        // The hook shows no warnings, so this is where the author of such a rule learns of it.
        let is_mistaken = self.servers.iter().any(|servers| servers.mistakes(subject.call.name()));
        let hint = if is_mistaken { EXCEPT_LISTS_SERVERS } else { "" };
        let sureness = if holds.is_ok() { fit } else { Fit::Unknown("") };
        let decision = match (holds, fit) {
            (Ok(false), _) => return None,
            (Err(why), _) => {
                let reason = format!("{why}, so the {} rule's condition may hold", self.effect);
                self.question(reason, true)
            }
            (Ok(true), Fit::Unknown(why)) => {
                let reason = format!("{why}, so the {} rule for `{text}` may apply", self.effect);
                self.question(reason, self.effect == Effect::Deny)
            }
            (Ok(true), _) if self.effect == Effect::Deny => {
                Decision::deny(self.reason(text, "is not allowed") + hint)
            }
            (Ok(true), _) => self.question(
                self.reason(text, "needs approval") + hint,
                self.written.content.has_secret,
            ),
        };
        Some((
            sureness,
            decision
                .grounded_in(self.identity.get_or_init(|| self.written.identity()))
                .labelled(name.clone()),
        ))
    }

    fn question(&self, reason: String, needs_person: bool) -> Decision {
        match (self.written.another_person, needs_person) {
            (true, _) => Decision::ask_another_person(reason),
            (_, true) => Decision::ask_person(reason),
            _ => Decision::ask(reason),
        }
    }

    fn reason(&self, pattern: &str, verb: &str) -> String {
        match (&self.written.reason, self.kind) {
            (Some(reason), _) => reason.clone(),
            (None, _) if self.written.content.has_secret => {
                format!("a call with a secret in it {verb}")
            }
            (None, None) if self.reads_all_text() => format!("this use of the tool {verb}"),
            (None, Some(kind)) => format!("a {kind} that matches `{pattern}` {verb}"),
            #[cfg(feature = "cel")]
            (None, None) if self.when.is_some() => format!("this use of the tool {verb}"),
            (None, None) => format!("this tool {verb}"),
        }
    }

    pub(super) fn warning(&self, tools: &[ToolSpec]) -> Option<String> {
        let fits = |tool: &&ToolSpec| {
            self.tools.as_ref().is_none_or(|tools| tools.matches(tool.name()))
                && self.admits(tool.name(), tool.is_read_only())
        };
        // One file serves many servers, so a rule for another one is no mistake.
        if !tools.is_empty() && !tools.iter().any(|tool| self.fits_server(tool.server())) {
            return None;
        }
        let mut fitting = tools.iter().filter(fits).peekable();
        if fitting.peek().is_none() {
            return Some(format!("the rule `{}` fits no tool", self.name));
        }
        let is_mistaken =
            |tool: &&ToolSpec| self.servers.iter().any(|servers| servers.mistakes(tool.name()));
        if let Some(tool) = tools.iter().find(is_mistaken) {
            return Some(format!(
                "the `except` of the rule `{}` lists servers, so it does not take out the tool {}: use `when` for that",
                self.name,
                quoted(tool.name())
            ));
        }
        let kind = self.kind?;
        let has_argument = |tool: &ToolSpec| {
            self.names.may_be_declared(kind, tool)
                || (self.in_commands && Names::USUAL.may_be_declared(Kind::Command, tool))
                || (kind == Kind::Path && super::names::is_patch_tool(tool.name()))
        };
        (!fitting.any(has_argument)).then(|| {
            format!(
                "the rule `{}` fits no argument of its tools: name the one that holds the {kind} in `arg`",
                self.name
            )
        })
    }
}

fn commands_of(rule: &Rule) -> Result<List<CommandPattern>, RulesError> {
    let wide = rule.effect != Effect::Allow;
    List::new(
        rule,
        Kind::Command,
        |text| shell::patterns(text, wide),
        |text| shell::patterns(text, !wide),
    )
}

impl<P, E> List<P, E> {
    /// Empty unless the rule has patterns of this `kind`. One text may give several patterns.
    fn new<Ps: IntoIterator<Item = P>, Es: IntoIterator<Item = E>>(
        rule: &Rule,
        kind: Kind,
        pattern: impl Fn(&str) -> Result<Ps, String>,
        exception: impl Fn(&str) -> Result<Es, String>,
    ) -> Result<Self, RulesError> {
        let mut list = Self { patterns: Vec::new(), except: Vec::new() };
        let Some((_, texts)) = rule.kinds().find(|(own, _)| *own == kind) else { return Ok(list) };
        let bad = |text: &str, why: String| {
            RulesError::in_pattern(format!("bad {kind} pattern {}: {why}", quoted(text)), text)
        };
        for text in texts {
            let name = rule.name_for(&format!("{kind} {text}"));
            let named = |pattern| Named { pattern, text: text.clone(), name: name.clone() };
            list.patterns
                .extend(pattern(text).map_err(|why| bad(text, why))?.into_iter().map(named));
        }
        for text in rule.except.iter().flatten() {
            list.except.extend(exception(text).map_err(|why| bad(text, why))?);
        }
        Ok(list)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().map(|named| &*named.name)
    }

    /// The first of the patterns that fit best, with its text and the rule's name for it.
    pub(super) fn closest(&self, fit: impl Fn(&P) -> Fit) -> Option<(Fit, &str, &Arc<str>)> {
        let fits = self.patterns.iter().rev().map(|named| (fit(&named.pattern), named));
        let (fit, named) = fits.max_by_key(|(fit, _)| *fit)?;
        (fit != Fit::No).then_some((fit, &named.text, &named.name))
    }
}
