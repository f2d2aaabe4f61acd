//! One rule, as it is written.

use std::sync::Arc;

use serde_json::json;
use tower_tool_bash::Line;

use super::arguments::Kind;
use super::content::Content;
use super::{Access, RulesError};
use crate::Patterns;
use crate::policy::Effect;
use crate::util::text::quoted;

/// One of a set of [`Rules`](super::Rules). It matches a call that meets all of its conditions, and
/// needs at least one. Each list grows if its method is called again.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule {
    pub(super) effect: Effect,
    pub(super) tools: Option<Patterns>,
    pub(super) servers: Option<Patterns>,
    pub(super) read_only: Option<bool>,
    paths: Option<Vec<String>>,
    pub(super) access: Option<Access>,
    commands: Option<Vec<String>>,
    #[cfg(feature = "hosts")]
    hosts: Option<Vec<String>>,
    pub(super) except: Option<Vec<String>>,
    pub(super) except_setup: bool,
    pub(super) allow_env: Vec<String>,
    pub(super) when: Vec<String>,
    pub(super) args: Option<Vec<String>>,
    in_commands: Option<bool>,
    pub(super) content: Content,
    pub(super) another_person: bool,
    pub(super) reason: Option<String>,
    name: Option<String>,
    /// It is a pack's, so its patterns are known to be good and can wait until a call needs them.
    pub(super) is_built_in: bool,
    place: Option<String>,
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

    /// A rule with this effect.
    pub(crate) fn new(effect: Effect) -> Self {
        Self {
            effect,
            tools: None,
            read_only: None,
            paths: None,
            access: None,
            commands: None,
            #[cfg(feature = "hosts")]
            hosts: None,
            servers: None,
            except: None,
            except_setup: false,
            allow_env: Vec::new(),
            when: Vec::new(),
            in_commands: None,
            content: Content::default(),
            another_person: false,
            args: None,
            reason: None,
            name: None,
            is_built_in: false,
            place: None,
        }
    }

    /// Matches the tools of these names only.
    pub fn tools(mut self, tools: impl Into<Patterns>) -> Self {
        self.tools = Some(joined(self.tools.take(), tools.into()));
        self
    }

    /// Matches only calls that go to an [MCP server](crate::ToolCall::server) of these names.
    pub fn servers(mut self, servers: impl Into<Patterns>) -> Self {
        self.servers = Some(joined(self.servers.take(), servers.into()));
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

    /// Matches its [paths](Self::paths) only where they are read, or only where they are written.
    ///
    /// An unknown tool or program may do both.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_tool::ToolCall;
    /// use tower_tool::policy::rules::{Access, Rule, Rules};
    /// use tower_tool::policy::{Effect, Policy};
    ///
    /// let frozen = Rule::deny().paths("migrations/**").access(Access::Write);
    /// let rules = Rules::builder(Effect::Allow).rule(frozen).build()?;
    ///
    /// let effect = |line| rules.decide(&ToolCall::new("bash", json!({"command": line}))).effect();
    /// assert_eq!(effect("cat migrations/1.sql"), Effect::Allow);
    /// assert_eq!(effect("rm migrations/1.sql"), Effect::Deny);
    /// # Ok::<(), tower_tool::policy::rules::RulesError>(())
    /// ```
    pub fn access(mut self, access: Access) -> Self {
        self.access = Some(access);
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

    /// Lets the [commands](Self::commands) of an allow rule have these variables set in front of
    /// them, as in `NO_COLOR=1 cargo test`.
    ///
    /// A variable can change which program runs, so by default a command that sets one is not
    /// allowed. List only harmless ones, and never `PATH` or `LD_PRELOAD`. Names are exact, and a
    /// value may hold only letters, digits and `_-.,:=`.
    pub fn allow_env(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allow_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Matches by the hosts of the call's web addresses: `docs.rs`, `*.example.org`, `192.0.2.1`.
    ///
    /// To deny, one host must match, and to allow, all. This is no defence against a redirect, or
    /// against a name that resolves to a forbidden address.
    #[cfg(feature = "hosts")]
    pub fn hosts(mut self, patterns: impl Into<Patterns>) -> Self {
        self.hosts.get_or_insert_default().extend(patterns.into().texts().map(Into::into));
        self
    }

    /// Takes some of its paths, commands or hosts out of this rule. If it has none of those, it
    /// takes out some of its [servers](Self::servers), or else some tools. Other rules still apply
    /// to them.
    pub fn except(mut self, patterns: impl Into<Patterns>) -> Self {
        self.except.get_or_insert_default().extend(patterns.into().texts().map(Into::into));
        self
    }

    /// Makes a deny or ask rule for dotenv files pass over two uses that show nobody their content:
    /// `--env-file` of a runtime such as `node` or `docker`, and `cp` from a sample to a new file.
    pub fn except_setup(mut self, except_setup: bool) -> Self {
        self.except_setup = except_setup;
        self
    }

    /// A deny or ask rule matches its paths or hosts also where a shell command names them. `false`
    /// turns that off.
    pub fn in_commands(mut self, in_commands: bool) -> Self {
        self.in_commands = Some(in_commands);
        self
    }

    /// Matches only if this CEL expression over `input`, `tool`, `server` and `principal` is true.
    ///
    /// If it cannot be evaluated, a deny or ask rule needs a person and an allow rule does not match.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_tool::ToolCall;
    /// use tower_tool::policy::rules::{Rule, Rules};
    /// use tower_tool::policy::{Effect, Policy};
    ///
    /// let large = Rule::ask().tools("refund").when("input.amount > 100");
    /// let rules = Rules::builder(Effect::Allow).rule(large).build()?;
    ///
    /// let effect = |amount| rules.decide(&ToolCall::new("refund", json!({"amount": amount}))).effect();
    /// assert_eq!([effect(100), effect(101)], [Effect::Allow, Effect::Ask]);
    /// # Ok::<(), tower_tool::policy::rules::RulesError>(())
    /// ```
    #[cfg(feature = "cel")]
    pub fn when(mut self, condition: impl Into<String>) -> Self {
        self.when.push(condition.into());
        self
    }

    /// Makes a deny or ask rule match only if the input holds a well-known token, such as GitHub's
    /// `ghp_…`, or a private key. An ask rule then needs a person.
    pub fn has_secret(mut self, has_secret: bool) -> Self {
        self.content.has_secret = has_secret;
        self
    }

    /// Makes a deny or ask rule match only if a text of the input has one of these phrases, such as
    /// `drop table`, as whole words in any letter case and spacing.
    pub fn contains(mut self, phrases: impl IntoIterator<Item: Into<String>>) -> Self {
        self.content.phrases.get_or_insert_default().extend(phrases.into_iter().map(Into::into));
        self
    }

    /// Makes an ask rule need a person other than the call's principal.
    pub fn another_person(mut self, another_person: bool) -> Self {
        self.another_person = another_person;
        self
    }

    /// Names an argument that holds the paths, the command or the addresses, in place of the usual names.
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

    /// Where the rule is written, such as `tower-tool.toml:12`. Its default name then ends with that.
    #[cfg(feature = "config")]
    pub(crate) fn defined_at(mut self, place: impl Into<String>) -> Self {
        self.place = Some(place.into());
        self
    }

    /// The kinds of patterns that it has, each with their texts.
    pub(super) fn kinds(&self) -> impl Iterator<Item = (Kind, &Vec<String>)> {
        let lists = [
            (Kind::Path, &self.paths),
            (Kind::Command, &self.commands),
            #[cfg(feature = "hosts")]
            (Kind::Host, &self.hosts),
        ];
        lists.into_iter().filter_map(|(kind, list)| Some((kind, list.as_ref()?)))
    }

    /// False if none of its command patterns can be found in `line`, which is quick to tell.
    pub(super) fn may_find_command(&self, line: &Line) -> bool {
        self.commands.iter().flatten().any(|pattern| {
            let program = pattern.split(' ').find(|word| !word.contains('=')).unwrap_or_default();
            let start = program.split('*').next().unwrap_or_default();
            // `curl | sh` stands for any program that downloads.
            pattern.contains('|') || line.may_run(start)
        })
    }

    fn has_paths_or_hosts(&self) -> bool {
        self.kinds().any(|(kind, _)| kind != Kind::Command)
    }

    /// Whether it looks for its paths or hosts in shell commands.
    pub(super) fn looks_into_commands(&self) -> bool {
        self.effect != Effect::Allow && self.has_paths_or_hosts() && self.in_commands != Some(false)
    }

    /// For a rule whose `except` lists tools or servers. A path or a host there would take nothing out.
    pub(super) fn check_excepted_name(&self, name: &str) -> Result<(), RulesError> {
        check_tool_pattern(name)?;
        // A tool's name may have a dot or a slash too, and a read of a resource counts as a file tool.
        let is_plain =
            |tools: &Patterns| tools.texts().all(|tool| !tool.contains(['*', '?', '.', '/']));
        let has_only_plain_names = self.servers.is_none()
            && self.tools.as_ref().is_some_and(is_plain)
            && !name.starts_with("resources/");
        if name.starts_with(['.', '~', '/'])
            || name.contains("**")
            || (has_only_plain_names && name.contains(['.', '/']))
        {
            let why = "in a rule with no path or host, `except` lists tools or servers. \
                       To leave out a path, also give the rule one, such as `**`";
            let message = format!("bad exception {}: {why}", quoted(name));
            return Err(RulesError::in_pattern(message, name));
        }
        Ok(())
    }

    pub(super) fn flaw(&self) -> Option<&'static str> {
        let kinds = self.kinds().count();
        let mut lists = self.kinds().map(|(_, list)| list).chain(&self.except).chain(&self.args);
        let mut names = self.tools.iter().chain(&self.servers).peekable();
        Some(
            if kinds == 0
                && names.peek().is_none()
                && self.read_only.is_none()
                && self.when.is_empty()
                && self.content.is_empty()
            {
                "is empty: give it a tool, a server, a path, a command, a host, `when` or `read_only`"
            } else if kinds > 1 {
                "has more than one of a path, a command and a host: make it two rules"
            } else if self.access.is_some() && self.paths.is_none() {
                "has `access`, which is for rules with a path"
            } else if self.except_setup && (self.paths.is_none() || self.effect == Effect::Allow) {
                "has `except_setup`, which is for deny and ask rules with a path"
            } else if self.args.is_some() && kinds == 0 {
                "names arguments, but has no path, command or host to look for in them"
            } else if lists.any(Vec::is_empty)
                || self.content.phrases.as_ref().is_some_and(Vec::is_empty)
                || names.any(|names| names.texts().all(str::is_empty))
            {
                "has an empty list, so it would match nothing"
            } else if self.in_commands == Some(true) && !self.has_paths_or_hosts() {
                "has `in_commands`, but no path or host to look for in them"
            } else if self.in_commands == Some(true) && self.effect == Effect::Allow {
                "has `in_commands`, which is for deny and ask rules: only a command rule allows a command"
            } else if !self.allow_env.is_empty()
                && (self.effect != Effect::Allow || self.commands.is_none())
            {
                "has `allow_env`, which is for allow rules with a command"
            } else if !self.content.is_empty() && self.effect == Effect::Allow {
                "has `has_secret` or `contains`, which are for deny and ask rules"
            } else if self.content.phrases.iter().flatten().any(|phrase| phrase.trim().is_empty()) {
                "has an empty phrase in `contains`"
            } else if self.another_person && self.effect != Effect::Ask {
                "has `another_person`, which is for ask rules"
            } else {
                return None;
            },
        )
    }

    /// What the rule is about, for its default name.
    pub(super) fn subject(&self) -> String {
        let first = self.kinds().find_map(|(kind, list)| Some((kind, list.first()?)));
        let what = match (first, &self.tools, &self.servers, self.read_only) {
            (Some((kind, text)), ..) => return format!("{kind} {text}"),
            (_, Some(tools), Some(servers), _) => format!("tool {tools} of {servers}"),
            (_, Some(tools), ..) => format!("tool {tools}"),
            (_, _, Some(servers), _) => format!("server {servers}"),
            (.., Some(true)) => "read-only tools".into(),
            (.., Some(false)) => "tools that are not read-only".into(),
            (.., None) => "any tool".into(),
        };
        let words =
            self.when.iter().flat_map(|text| ["when"].into_iter().chain(text.split_whitespace()));
        words.fold(what, |name, word| name + " " + word)
    }

    /// All that the rule says about which calls it is for and why, and nothing of where it stands.
    /// A parked approval keeps a hash of this, so a change to its form has every question put anew.
    pub(super) fn identity(&self) -> Arc<str> {
        let names = [&self.tools, &self.servers].map(|list| list.as_ref().map(Patterns::to_string));
        let mut patterns: Vec<_> =
            self.kinds().map(|(kind, list)| (kind.to_string(), &list[..])).collect();
        patterns.extend(self.content.has_secret.then(|| ("secret".into(), &[][..])));
        patterns.extend(self.content.phrases.as_deref().map(|list| ("contains".into(), list)));
        patterns.extend(self.except_setup.then(|| ("except setup".into(), &[][..])));
        let conditions = (names, self.read_only, patterns, &self.except, &self.when, &self.args);
        let identity = json!([self.effect, self.name, self.reason, conditions]);
        match self.access {
            Some(access) => json!([identity, access]).to_string().into(),
            None => identity.to_string().into(),
        }
    }

    pub(super) fn name_for(&self, what: &str) -> Arc<str> {
        match (&self.name, &self.place) {
            (Some(name), _) => name.as_str().into(),
            (None, Some(place)) => format!("{} {what} ({place})", self.effect).into(),
            (None, None) => format!("{} {what}", self.effect).into(),
        }
    }
}

fn joined(earlier: Option<Patterns>, more: Patterns) -> Patterns {
    match earlier {
        Some(earlier) => earlier.texts().chain(more.texts()).collect(),
        None => more,
    }
}

/// Checks a pattern over tool names that a user wrote, as [`Rule::tools`] has it checked.
///
/// # Errors
///
/// If it is meant as a richer pattern than [`Patterns`] knows, and so would match no name.
pub(crate) fn check_tool_pattern(pattern: &str) -> Result<(), RulesError> {
    if pattern.is_empty()
        || pattern.contains(char::is_whitespace)
        || pattern.contains(['[', ']', '{', '}', '(', ')', '|', ',', '^', '$', '\\'])
    {
        let why = "give one name, with `*` and `?` as the only wildcards, or a list of them";
        return Err(RulesError::in_pattern(
            format!("bad tool pattern {}: {why}", quoted(pattern)),
            pattern,
        ));
    }
    Ok(())
}

/// Refuses a name that no assignment can have, which would load and then match nothing.
pub(super) fn check_variable_name(name: &str) -> Result<(), RulesError> {
    if name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(());
    }
    let why = "give the name of one variable, with no wildcard and no value";
    Err(RulesError::in_pattern(format!("bad `allow_env` entry {}: {why}", quoted(name)), name))
}
