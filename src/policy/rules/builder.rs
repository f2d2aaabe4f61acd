use std::path::PathBuf;
use std::sync::Arc;

use super::path::Folders;
use super::{Rule, RuleSet, Rules};
use crate::policy::Effect;

/// Puts [`Rules`] together.
#[derive(Clone, Debug)]
#[must_use]
pub struct RulesBuilder {
    default: Effect,
    root: PathBuf,
    home: Option<PathBuf>,
    rules: Vec<Rule>,
}

/// A rule is empty or has a bad pattern, or the root is not a folder.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct RulesError {
    message: String,
    /// The rule's number, and its pattern that is at fault.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    pub(crate) culprit: Option<(usize, Option<String>)>,
}

impl RulesBuilder {
    pub(super) fn new(default: Effect) -> Self {
        Self { default, root: ".".into(), home: std::env::home_dir(), rules: Vec::new() }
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
        self.rules.extend(rules);
        self
    }

    /// Checks the rules.
    ///
    /// # Errors
    ///
    /// If a rule is empty or has a bad pattern, or the root is not a folder.
    pub fn build(self) -> Result<Rules, RulesError> {
        let folders = Folders::new(&self.root, self.home.as_deref()).map_err(|error| {
            let message = format!("cannot use {} as the root: {error}", self.root.display());
            RulesError { message, culprit: None }
        })?;
        let compile = |(number, rule): (usize, Rule)| {
            rule.compile(&folders).map_err(|fault| RulesError {
                message: fault.message,
                culprit: Some((number, fault.pattern)),
            })
        };
        let rules = self.rules.into_iter().enumerate().map(compile).collect::<Result<_, _>>()?;
        let set = Arc::new(RuleSet { default: self.default, folders, rules });
        Ok(Rules { set, only_refuses: false })
    }
}
