use std::path::PathBuf;
use std::sync::Arc;

use super::arguments::Kind;
use super::compiled::Compiled;
use super::dotenv::DotenvFiles;
use super::index::ToolIndex;
use super::levels::{Role, Standing};
#[cfg(feature = "packs")]
use super::pack::{self, Choice, Pack};
use super::path::Folders;
use super::set::RuleSet;
use super::{Rule, Rules};
use crate::policy::Effect;

/// Puts [`Rules`] together.
#[derive(Clone, Debug)]
#[must_use]
pub struct RulesBuilder {
    root: PathBuf,
    home: Option<PathBuf>,
    own: Part,
    included: Vec<Part>,
    standing: Standing,
}

/// The rules of one author, such as a company or a project.
#[derive(Clone, Debug)]
struct Part {
    default: Effect,
    is_enforced: bool,
    rules: Vec<Rule>,
    #[cfg(feature = "packs")]
    choice: Choice,
}

/// A rule is empty or has a bad pattern or condition, a pack or a rule of one is unknown, or the root
/// is not a folder.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[cfg_attr(not(feature = "config"), allow(dead_code, reason = "only a file has lines to point at"))]
pub struct RulesError {
    message: String,
    rule_index: Option<usize>,
    pattern: Option<String>,
}

impl RulesError {
    pub(crate) fn new(message: String) -> Self {
        Self { message, rule_index: None, pattern: None }
    }

    pub(super) fn in_pattern(message: String, pattern: &str) -> Self {
        Self { pattern: Some(pattern.into()), ..Self::new(message) }
    }

    /// The rule at fault, counted from 0: the builder's own rules, then those that it includes.
    #[cfg(feature = "config")]
    pub(crate) fn rule_index(&self) -> Option<usize> {
        self.rule_index
    }

    /// The pattern or condition at fault, as it was given.
    #[cfg(feature = "config")]
    pub(crate) fn pattern(&self) -> Option<&str> {
        self.pattern.as_deref()
    }
}

impl RulesBuilder {
    pub(super) fn new(default: Effect) -> Self {
        let own = Part {
            default,
            is_enforced: true,
            rules: Vec::new(),
            #[cfg(feature = "packs")]
            choice: Choice::default(),
        };
        let (home, standing) = (std::env::home_dir(), Standing::default());
        Self { root: ".".into(), home, own, included: Vec::new(), standing }
    }

    /// The folder from which patterns and relative paths count. It must be the one from which the
    /// tools count them. The working folder by default.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.root = folder.into();
        self
    }

    /// The folder that `~` stands for. The user's home by default.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Adds a rule.
    pub fn rule(self, rule: Rule) -> Self {
        self.rules([rule])
    }

    /// Adds rules.
    pub fn rules(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.own.rules.extend(rules);
        self
    }

    /// Adds the rules of built-in packs. A pack that is added twice counts once.
    ///
    /// [`Pack::UntrustedInput`] is a flow, so give it to `Flow::builder`. Rules know nothing of a
    /// session, and [`build`](Self::build) refuses that pack if it is named alone.
    #[cfg(feature = "packs")]
    pub fn packs(mut self, packs: impl IntoIterator<Item: Into<Pack>>) -> Self {
        self.own.choice.packs.extend(packs.into_iter().map(Into::into));
        self
    }

    /// Leaves out rules of this builder's own [packs](Self::packs), such as `git/branch-delete`. It
    /// does not reach the packs of a builder that is [included](Self::include).
    #[cfg(feature = "packs")]
    pub fn without(mut self, rules: impl IntoIterator<Item: Into<String>>) -> Self {
        self.own.choice.without.extend(rules.into_iter().map(Into::into));
        self
    }

    /// With `false`, this builder's own rules and default stop no call. A call that they would have
    /// stopped is allowed, and the decision tells what [would have](crate::policy::Decision::would_have)
    /// happened. Rules that are [included](Self::include) keep their own setting.
    pub fn enforce(mut self, enforce: bool) -> Self {
        self.own.is_enforced = enforce;
        self
    }

    /// Adds another builder's rules, which then count from this one's root and home. The stricter
    /// default applies, so neither side can loosen the other's deny or ask rules or its default.
    pub fn include(mut self, other: Self) -> Self {
        self.included.push(other.own);
        self.included.extend(other.included);
        self
    }

    #[cfg(any(feature = "config", feature = "flow"))]
    pub(crate) fn standing(self, standing: Standing) -> Self {
        Self { standing, ..self }
    }

    /// Leaves out each pack whose rules `higher` enforces too. Levels often have the same packs, and
    /// loading those is most of what the hook does.
    #[cfg(feature = "config")]
    pub(crate) fn without_packs_of(mut self, higher: &Self) -> Self {
        // A pack's ask beats this level's default, and its paths are looked for in this level's `arg`.
        let shapes_packs = |part: &Part| {
            part.default == Effect::Deny || part.rules.iter().any(|rule| rule.args.is_some())
        };
        if [&self.own].into_iter().chain(&self.included).any(shapes_packs) {
            return self;
        }
        for Part { choice, .. } in [&mut self.own].into_iter().chain(&mut self.included) {
            for pack in Pack::PROTECTIVE {
                let is_of_pack = |rule: &&String| rule.split('/').next() == Some(pack.name());
                let covers = |part: &Part| {
                    let mut left_out = part.choice.without.iter().filter(is_of_pack);
                    part.is_enforced
                        && part.choice.packs.contains(pack)
                        && left_out.all(|rule| choice.without.contains(rule))
                };
                if [&higher.own].into_iter().chain(&higher.included).any(covers) {
                    choice.packs.retain(|own| own != pack);
                    choice.without.retain(|rule| !is_of_pack(&rule));
                }
            }
        }
        self
    }

    /// Checks the rules.
    ///
    /// # Errors
    ///
    /// If a rule is empty or has a bad pattern or condition, a rule to leave out is in none of the
    /// packs, or the root is not a folder.
    pub fn build(self) -> Result<Rules, RulesError> {
        let folders = Folders::new(&self.root, self.home.as_deref()).map_err(|error| {
            RulesError::new(format!("cannot use {} as the root: {error}", self.root.display()))
        })?;
        let Standing { level, role, working_folder } = self.standing;
        let folders = folders.working_in(working_folder);
        let (mut default, mut enforced_default) = (Effect::Allow, Effect::Allow);
        let (mut rules, mut all_enforced) = (Vec::with_capacity(self.own.rules.len()), true);
        #[cfg(feature = "packs")]
        let mut choices = Vec::new();
        for part in [self.own].into_iter().chain(self.included) {
            let own_default = if role == Role::Echo { Effect::Allow } else { part.default };
            default = default.max(own_default);
            all_enforced &= part.is_enforced;
            if part.is_enforced {
                enforced_default = enforced_default.max(own_default);
            }
            for mut rule in part.rules {
                rule.is_built_in |= role == Role::BuiltIn;
                let compiled = Compiled::new(rule, part.is_enforced, &folders)
                    .map_err(|error| RulesError { rule_index: Some(rules.len()), ..error })?;
                rules.push(compiled);
            }
            #[cfg(feature = "packs")]
            choices.push((part.choice, part.is_enforced));
        }
        let written = if role == Role::BuiltIn { 0 } else { rules.len() };
        #[cfg(feature = "packs")]
        for (rule, is_enforced) in pack::chosen_rules(&choices)? {
            // Only a path depends on the root.
            if role != Role::Echo || rule.kinds().any(|(kind, _)| kind == Kind::Path) {
                rules.push(Compiled::new(rule, is_enforced, &folders)?);
            }
        }
        let index = ToolIndex::new(rules.iter().map(|rule| rule.tools.as_ref()));
        let enforced_default = (!all_enforced).then_some(enforced_default);
        let has_paths = rules.iter().any(|rule| rule.kind() == Some(Kind::Path));
        let dotenv = (has_paths && role != Role::BuiltIn).then(DotenvFiles::default);
        let set = RuleSet {
            folders,
            rules,
            written,
            index,
            default,
            enforced_default,
            dotenv,
            level,
            role,
        };
        Ok(Rules { sets: [Arc::new(set)].into(), only_refuses: false })
    }
}
