//! The entries of a flow, as they are written.

use std::path::PathBuf;

use super::Flow;
use super::section::Section;
use crate::Patterns;
#[cfg(feature = "packs")]
use crate::policy::rules::Pack;
use crate::policy::rules::{RulesError, Standing};

/// Puts a [`Flow`] together. Each method adds to what was given before.
#[derive(Clone, Debug)]
#[must_use]
pub struct FlowBuilder {
    own: Part,
    included: Vec<Part>,
}

/// The entries of one author.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) entries: Vec<Entry>,
    pub(super) is_enforced: bool,
    /// The folder from which the paths of settings count.
    pub(super) root: PathBuf,
    pub(super) standing: Standing,
    #[cfg(feature = "packs")]
    pub(super) packs: Vec<Pack>,
    #[cfg(feature = "packs")]
    pub(super) without: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Reads(Calls),
    Local(Calls),
    Settings(Patterns),
    Secret(Calls),
    After(Calls),
    Allow(Allow),
    Origin(Origin),
}

impl FlowBuilder {
    pub(super) fn new() -> Self {
        let own = Part {
            entries: Vec::new(),
            is_enforced: true,
            root: ".".into(),
            standing: Standing::default(),
            #[cfg(feature = "packs")]
            packs: Vec::new(),
            #[cfg(feature = "packs")]
            without: Vec::new(),
        };
        Self { own, included: Vec::new() }
    }

    /// These calls change nothing and send nothing out. All others have an effect, whatever their
    /// tools declare.
    pub fn reads(self, calls: impl Into<Calls>) -> Self {
        self.entry(Entry::Reads(calls.into()))
    }

    /// These calls work on this machine, so only what their shell commands send out needs an origin.
    /// A call to an MCP server is never one of them.
    pub fn local(self, calls: impl Into<Calls>) -> Self {
        self.entry(Entry::Local(calls.into()))
    }

    /// The files at these [paths](crate::policy::rules::Rule::paths) say where programs connect, so a
    /// [local](Self::local) call that may write one asks. They count from the working folder.
    pub fn settings(self, paths: impl Into<Patterns>) -> Self {
        self.entry(Entry::Settings(paths.into()))
    }

    /// Adds the entries of built-in packs that are flows, as [`Pack::UntrustedInput`] is. They join this
    /// builder's own, which then also hold only after the pack's calls. To keep the two apart,
    /// [`include`](Self::include) one.
    #[cfg(feature = "packs")]
    pub fn packs(mut self, packs: impl IntoIterator<Item: Into<Pack>>) -> Self {
        self.own.packs.extend(packs.into_iter().map(Into::into));
        self
    }

    /// Leaves out entries of this builder's own [packs](Self::packs), such as `untrusted-input/mcp`.
    #[cfg(feature = "packs")]
    pub fn without(mut self, entries: impl IntoIterator<Item: Into<String>>) -> Self {
        self.own.without.extend(entries.into_iter().map(Into::into));
        self
    }

    /// After one of these calls, no free argument passes unasked.
    pub fn secret(self, calls: impl Into<Calls>) -> Self {
        self.entry(Entry::Secret(calls.into()))
    }

    /// Makes the flow hold only once the session has made one of these calls.
    pub fn after(self, calls: impl Into<Calls>) -> Self {
        self.entry(Entry::After(calls.into()))
    }

    /// Lets some calls with an effect run unasked if their arguments have origins.
    pub fn allow(self, allow: Allow) -> Self {
        self.entry(Entry::Allow(allow))
    }

    /// Adds an origin beside the user's own words and earlier approvals.
    pub fn origin(self, origin: Origin) -> Self {
        self.entry(Entry::Origin(origin))
    }

    /// With `false`, this builder's own entries stop no call, and the decision tells what
    /// [would have](crate::policy::Decision::would_have) happened.
    pub fn enforce(mut self, enforce: bool) -> Self {
        self.own.is_enforced = enforce;
        self
    }

    /// Adds another author's flow. Each is judged by itself, so neither opens anything in the other.
    pub fn include(mut self, other: Self) -> Self {
        self.included.push(other.own);
        self.included.extend(other.included);
        self
    }

    /// Checks the entries.
    ///
    /// # Errors
    ///
    /// If one selects nothing, or has a bad pattern or condition.
    pub fn build(self) -> Result<Flow, RulesError> {
        let parts = [self.own].into_iter().chain(self.included);
        parts.map(Section::new).collect::<Result<_, _>>().map(Flow::of)
    }

    #[cfg(feature = "config")]
    pub(crate) fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.own.root = folder.into();
        self
    }

    #[cfg(feature = "config")]
    pub(crate) fn standing(mut self, standing: Standing) -> Self {
        self.own.standing = standing;
        self
    }

    pub(crate) fn entry(mut self, entry: Entry) -> Self {
        self.own.entries.push(entry);
        self
    }
}

/// The calls that an entry is for, selected as by a [`Rule`](crate::policy::rules::Rule). Patterns
/// over tool names convert to it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Calls {
    pub(crate) tools: Option<Patterns>,
    pub(crate) servers: Option<Patterns>,
    pub(crate) commands: Option<Patterns>,
    pub(crate) except: Option<Patterns>,
    pub(crate) fetches: bool,
    #[cfg(feature = "cel")]
    pub(crate) when: Option<String>,
}

impl Calls {
    /// The calls of the tools with these names.
    pub fn tools(tools: impl Into<Patterns>) -> Self {
        Self { tools: Some(tools.into()), ..Self::any() }
    }

    /// The calls of any tool. It needs one of the other conditions.
    pub fn any() -> Self {
        Self {
            tools: None,
            servers: None,
            commands: None,
            except: None,
            fetches: false,
            #[cfg(feature = "cel")]
            when: None,
        }
    }

    /// Only those that go to MCP servers of these names.
    pub fn servers(self, servers: impl Into<Patterns>) -> Self {
        Self { servers: Some(servers.into()), ..self }
    }

    /// Only those with these [shell commands](crate::policy::rules::Rule::commands).
    pub fn commands(self, commands: impl Into<Patterns>) -> Self {
        Self { commands: Some(commands.into()), ..self }
    }

    /// Only those with a shell command that gets a stranger's text, such as `curl` or `gh issue view`.
    pub fn fetches(self) -> Self {
        Self { fetches: true, ..self }
    }

    /// Leaves some commands, servers or tools [out](crate::policy::rules::Rule::except).
    pub fn except(self, patterns: impl Into<Patterns>) -> Self {
        Self { except: Some(patterns.into()), ..self }
    }

    /// Only those for which this [condition](crate::policy::rules::Rule::when) holds.
    #[cfg(feature = "cel")]
    pub fn when(self, condition: impl Into<String>) -> Self {
        Self { when: Some(condition.into()), ..self }
    }
}

impl<P: Into<Patterns>> From<P> for Calls {
    fn from(tools: P) -> Self {
        Self::tools(tools)
    }
}

/// Calls with an effect that run unasked if each of their arguments is free or has an origin.
#[derive(Clone, Debug)]
#[must_use]
pub struct Allow {
    pub(super) calls: Calls,
    pub(super) free: Option<Patterns>,
}

impl Allow {
    /// Every argument of these calls needs an origin.
    pub fn new(calls: impl Into<Calls>) -> Self {
        Self { calls: calls.into(), free: None }
    }

    /// These arguments need no origin, though the links in them do.
    pub fn free(self, arguments: impl Into<Patterns>) -> Self {
        Self { free: Some(arguments.into()), ..self }
    }
}

/// Where else than from the user a value may come.
#[derive(Clone, Debug)]
#[must_use]
pub struct Origin {
    pub(super) supply: Supply,
    pub(super) field: Option<String>,
    pub(super) arguments: Option<Patterns>,
    pub(super) when: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Supply {
    Values(Patterns),
    Result(Calls),
}

impl Origin {
    /// Listed values, such as `general`, `*@example.com` or `https://docs.rs/*`.
    pub fn values(patterns: impl Into<Patterns>) -> Self {
        Self::of(Supply::Values(patterns.into()))
    }

    /// The result of these calls, if it is a plain value or a list of them.
    pub fn result(calls: impl Into<Calls>) -> Self {
        Self::of(Supply::Result(calls.into()))
    }

    /// Takes only the field of this name from the result, at any depth.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    /// Takes a field only if this CEL expression over `item`, the object that holds it, is true.
    #[cfg(feature = "cel")]
    pub fn when(self, condition: impl Into<String>) -> Self {
        Self { when: Some(condition.into()), ..self }
    }

    /// The arguments for which the origin counts. All by default.
    pub fn arguments(self, names: impl Into<Patterns>) -> Self {
        Self { arguments: Some(names.into()), ..self }
    }

    fn of(supply: Supply) -> Self {
        Self { supply, field: None, arguments: None, when: None }
    }
}
