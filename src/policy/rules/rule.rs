//! One rule: as it is written, and ready for matching.

use std::sync::Arc;

use super::Fit;
use super::arguments::{Kind, Names};
use super::path::{Folders, PathPattern};
use super::shell::CommandPattern;
use super::subject::Subject;
use crate::Patterns;
use crate::ToolSpec;
use crate::policy::{Decision, Effect};
use crate::util::text::quoted;

/// One of a set of [`Rules`](super::Rules). It matches a call that meets all of its conditions, and
/// needs at least one. Each list grows if its method is called again.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule {
    effect: Effect,
    tools: Option<Patterns>,
    read_only: Option<bool>,
    paths: Option<Vec<String>>,
    commands: Option<Vec<String>>,
    pub(crate) args: Option<Vec<String>>,
    reason: Option<String>,
    name: Option<String>,
    /// The file and line that it comes from.
    pub(crate) place: Option<String>,
}

impl Rule {
    /// A rule that lets the calls it matches run.
    pub fn allow() -> Self {
        Self::new(Effect::Allow)
    }

    /// A rule that wants approval for the calls it matches. It matches as widely as a deny rule.
    pub fn ask() -> Self {
        Self::new(Effect::Ask)
    }

    /// A rule that refuses the calls it matches.
    pub fn deny() -> Self {
        Self::new(Effect::Deny)
    }

    pub(crate) fn new(effect: Effect) -> Self {
        Self {
            effect,
            tools: None,
            read_only: None,
            paths: None,
            commands: None,
            args: None,
            reason: None,
            name: None,
            place: None,
        }
    }

    /// Matches the tools of these names only.
    pub fn tools(mut self, tools: impl Into<Patterns>) -> Self {
        let (earlier, more) = (self.tools.take(), tools.into());
        self.tools = Some(earlier.iter().chain([&more]).flat_map(Patterns::texts).collect());
        self
    }

    /// Matches only the tools that are, or are not, declared [read-only](crate::Tool::read_only).
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = Some(read_only);
        self
    }

    /// Matches by path, with patterns as in gitignore: `.env`, `src/**`, `~/.ssh`.
    ///
    /// To deny, one path of the call must match, as written or as resolved and in any letter case.
    /// To allow, all must match once resolved.
    pub fn paths(mut self, patterns: impl Into<Patterns>) -> Self {
        self.paths.get_or_insert_default().extend(patterns.into().texts().map(Into::into));
        self
    }

    /// Matches by shell command: `cargo test`, `git status *`. A `*` of its own stands for any
    /// arguments, or none.
    ///
    /// To deny, one command anywhere in the line must match, whatever further arguments it has. To
    /// allow, all must match exactly.
    pub fn commands(mut self, patterns: impl Into<Patterns>) -> Self {
        self.commands.get_or_insert_default().extend(patterns.into().texts().map(Into::into));
        self
    }

    /// Names an argument that holds the paths or the command, in place of the usual names.
    pub fn arg(mut self, name: impl Into<String>) -> Self {
        self.args.get_or_insert_default().push(name.into());
        self
    }

    /// What the model or the approver is told. By default, which pattern matched.
    pub fn reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// What decisions and events call the rule. By default, its effect and the pattern that matched.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    pub(super) fn compile(self, folders: &Folders) -> Result<Compiled, Fault> {
        if let Some(what) = self.flaw() {
            let message = format!("the {} rule {what}", self.effect);
            return Err(Fault { message, pattern: None });
        }
        if let Some(tools) = &self.tools {
            let checked = tools.texts().try_for_each(check_tool_pattern);
            checked.map_err(|message| Fault { message, pattern: None })?;
        }
        let paths = self.patterns("path", &self.paths, |text| {
            PathPattern::new(text, folders, self.effect != Effect::Allow)
        })?;
        let commands = self.patterns("command", &self.commands, |text| {
            CommandPattern::new(text).map_err(Into::into)
        })?;
        let name = match (paths.first(), commands.first(), &self.tools, self.read_only) {
            (Some(first), ..) => first.name.clone(),
            (_, Some(first), ..) => first.name.clone(),
            (_, _, Some(tools), _) => self.name_for(&format!("tool {tools}")),
            (.., Some(true)) => self.name_for("read-only tools"),
            _ => self.name_for("tools that are not read-only"),
        };
        Ok(Compiled {
            effect: self.effect,
            tools: self.tools.filter(|tools| tools.to_string() != "*"),
            read_only: self.read_only,
            paths,
            commands,
            names: Names::new(self.args),
            reason: self.reason,
            name,
        })
    }

    fn flaw(&self) -> Option<&'static str> {
        let has_patterns = self.paths.is_some() || self.commands.is_some();
        let lists = [&self.paths, &self.commands, &self.args];
        if !has_patterns && self.tools.is_none() && self.read_only.is_none() {
            Some("is empty: give it a tool, a path, a command or read_only")
        } else if self.paths.is_some() && self.commands.is_some() {
            Some("has both a path and a command: make it two rules")
        } else if self.args.is_some() && !has_patterns {
            Some("names arguments, but has no path or command to look for in them")
        } else if lists.into_iter().flatten().any(Vec::is_empty)
            || self.tools.as_ref().is_some_and(|tools| tools.to_string().is_empty())
        {
            Some("has an empty list, so it would match nothing")
        } else {
            None
        }
    }

    fn patterns<P>(
        &self,
        kind: &str,
        texts: &Option<Vec<String>>,
        parse: impl Fn(&str) -> Result<P, String>,
    ) -> Result<Vec<Named<P>>, Fault> {
        let named = |text: &String| match parse(text) {
            Ok(pattern) => Ok(Named {
                pattern,
                text: text.clone(),
                name: self.name_for(&format!("{kind} {text}")),
            }),
            Err(why) => Err(Fault {
                message: format!("bad {kind} pattern {}: {why}", quoted(text)),
                pattern: Some(text.clone()),
            }),
        };
        texts.iter().flatten().map(named).collect()
    }

    fn name_for(&self, what: &str) -> Arc<str> {
        match (&self.name, &self.place) {
            (Some(name), _) => name.as_str().into(),
            (None, Some(place)) => format!("{} {what} ({place})", self.effect).into(),
            (None, None) => format!("{} {what}", self.effect).into(),
        }
    }
}

/// Refuses what is meant as a richer pattern than tools have, and would match no name.
pub(crate) fn check_tool_pattern(pattern: &str) -> Result<(), String> {
    if pattern.is_empty()
        || pattern.contains(char::is_whitespace)
        || pattern.contains(['[', ']', '{', '}', '(', ')', '|', ',', '^', '$', '\\'])
    {
        let why = "give one name, with `*` and `?` as the only wildcards, or a list of them";
        return Err(format!("bad tool pattern {}: {why}", quoted(pattern)));
    }
    Ok(())
}

pub(super) struct Fault {
    pub(super) message: String,
    pub(super) pattern: Option<String>,
}

/// A pattern, with what the rule is called when this is the one that matched.
#[derive(Debug)]
pub(super) struct Named<P> {
    pub(super) pattern: P,
    text: String,
    pub(super) name: Arc<str>,
}

/// Has paths or commands, or neither.
#[derive(Debug)]
pub(super) struct Compiled {
    pub(super) effect: Effect,
    pub(super) tools: Option<Patterns>,
    read_only: Option<bool>,
    pub(super) paths: Vec<Named<PathPattern>>,
    pub(super) commands: Vec<Named<CommandPattern>>,
    pub(super) names: Names,
    reason: Option<String>,
    pub(super) name: Arc<str>,
}

impl Compiled {
    pub(super) fn fits(&self, tool: &str, spec: Option<&ToolSpec>) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.matches(tool))
            && self
                .read_only
                .is_none_or(|wanted| wanted == spec.is_some_and(ToolSpec::is_read_only))
    }

    pub(super) fn fits_tool(&self, tool: &ToolSpec) -> bool {
        self.fits(tool.name(), Some(tool))
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        match (self.paths.is_empty(), self.commands.is_empty()) {
            (false, _) => Some(Kind::Path),
            (_, false) => Some(Kind::Command),
            _ => None,
        }
    }

    pub(super) fn is_unconditional(&self) -> bool {
        self.kind().is_none()
    }

    /// What a deny or ask rule says about a call of a tool that it fits.
    pub(super) fn objection(&self, subject: &mut Subject<'_>) -> Option<Decision> {
        match self.kind() {
            None => Some(self.verdict(&self.name, || "this tool".into())),
            Some(Kind::Path) => {
                let paths = subject.paths(&self.names);
                self.closest(&self.paths, "a path", |pattern| paths.find(pattern))
            }
            Some(Kind::Command) => {
                let line = subject.line(&self.names);
                self.closest(&self.commands, "a command", |pattern| pattern.find_in(line))
            }
        }
    }

    fn closest<P>(
        &self,
        patterns: &[Named<P>],
        what: &str,
        fit: impl Fn(&P) -> Fit,
    ) -> Option<Decision> {
        // Reversed, so that the first of equals is named.
        let fits = patterns.iter().rev().map(|named| (fit(&named.pattern), named));
        let (fit, Named { text, name, .. }) = fits.max_by_key(|(fit, _)| *fit)?;
        match fit {
            Fit::No => None,
            Fit::Yes => Some(self.verdict(name, || format!("{what} that matches `{text}`"))),
            Fit::Unknown(why) => {
                let reason = format!("{why}, so the {} rule for `{text}` may apply", self.effect);
                let ask =
                    if self.effect == Effect::Deny { Decision::ask_person } else { Decision::ask };
                Some(ask(reason).with_rule(name.clone()))
            }
        }
    }

    fn verdict(&self, name: &Arc<str>, what: impl Fn() -> String) -> Decision {
        let reason = |verb| self.reason.clone().unwrap_or_else(|| format!("{} {verb}", what()));
        let decision = match self.effect {
            Effect::Deny => Decision::deny(reason("is not allowed")),
            _ => Decision::ask(reason("needs approval")),
        };
        decision.with_rule(name.clone())
    }

    pub(super) fn warning(&self, tools: &[ToolSpec]) -> Option<String> {
        let mut fitting = tools.iter().filter(|tool| self.fits_tool(tool)).peekable();
        if fitting.peek().is_none() {
            return Some(format!("the rule `{}` fits no tool", self.name));
        }
        let kind = self.kind()?;
        (!fitting.any(|tool| self.names.may_be_declared(kind, tool))).then(|| {
            format!(
                "the rule `{}` fits no argument of its tools: name the one that holds the {kind} in `arg`",
                self.name
            )
        })
    }
}
