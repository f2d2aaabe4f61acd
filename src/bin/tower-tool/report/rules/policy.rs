//! The policy that the suggestions are for, as it is and with them pasted in.

use std::path::{Path, PathBuf};

use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::config::{Config, Level};
use tower_tool::policy::rules::{Finding, FindingKind, Rules};
use tower_tool::policy::{Decision, DecisionSource, Effect, Policy as _};

use super::evidence::Wanted;
use super::text::quoted;
use crate::flags::ConfigFlags;

pub struct Policy {
    pub config: Config,
    root: PathBuf,
    /// Each level is judged by itself, so every one whose default objects needs the rules.
    pub targets: Vec<Target>,
    /// The rules of the other levels. A decision names only the first of several that ask.
    others: Vec<Rules>,
}

pub struct Target {
    pub file: PathBuf,
    pub is_project: bool,
    pub loses_trust: bool,
}

/// The rules of each level.
pub struct Pasted(Vec<Rules>);

impl Policy {
    pub fn load(flags: &ConfigFlags) -> anyhow::Result<Self> {
        let config = flags.load_quietly()?;
        let mut root = flags.root.canonicalize()?;
        let named =
            |file: &PathBuf| Target { file: file.clone(), is_project: false, loses_trust: false };
        let mut files: Vec<_> = flags.config.iter().map(named).collect();
        for level in config.levels() {
            let (file, is_project) = (level.files[0].clone(), level.level == Level::Project);
            if let Some(folder) = file.parent().filter(|_| is_project) {
                root = folder.into();
            }
            files.push(Target { file, is_project, loses_trust: is_project && level.is_trusted });
        }
        let (mut targets, mut others) = (Vec::new(), Vec::new());
        for target in files {
            let file = std::path::absolute(&target.file)?;
            // A level need not state a default. It then has no objection.
            let lenient = format!("{}\n[permission]\ndefault = \"allow\"", including(&file));
            let alone = Config::load(&file, &root).or_else(|_| Config::from_toml(&lenient, &root));
            match alone?.rules() {
                rules if has_strict_default(&rules) => targets.push(Target { file, ..target }),
                rules => others.push(rules),
            }
        }
        Ok(Self { config, root, targets, others })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Without a target, the sections are tried in a file that has only a default of ask.
    pub fn with(&self, sections: &str) -> anyhow::Result<Pasted> {
        let mut starts: Vec<_> =
            self.targets.iter().map(|target| including(&target.file)).collect();
        if starts.is_empty() {
            starts.push("[permission]\ndefault = \"ask\"".into());
        }
        let load = |start: String| {
            Ok(Config::from_toml(&format!("{start}\n{sections}"), &self.root)?.rules())
        };
        let all = starts.into_iter().map(load).chain(self.others.iter().cloned().map(Ok));
        Ok(Pasted(all.collect::<anyhow::Result<_>>()?))
    }
}

impl Pasted {
    pub fn stops(&self, call: &ToolCall) -> bool {
        self.0.iter().any(|rules| objects(&rules.decide(call)))
    }

    /// Deny beats allow, so such a rule goes on guarding its file or host whatever is allowed around
    /// it. A denied command is different, since it has other spellings.
    pub fn denies_a_place_in(&self, call: &ToolCall) -> bool {
        let is_denied = |found: &Finding| {
            found.kind() != FindingKind::Command
                && found.effect() == Effect::Deny
                && found.rule() != "default"
        };
        self.0.iter().any(|rules| rules.explain(call).findings().iter().any(is_denied))
    }

    pub fn allows(&self, Wanted { call, gaps, .. }: &Wanted) -> bool {
        let is_allowed = |decision: Decision| decision.effect() == Effect::Allow;
        self.0.iter().all(|rules| rules.decide_recorded(call, gaps).is_ok_and(is_allowed))
    }
}

fn including(file: &Path) -> String {
    format!("include = {}", quoted(&file.to_string_lossy()))
}

fn has_strict_default(rules: &Rules) -> bool {
    let decision = rules.decide(&ToolCall::new("a tool that no rule names", json!({})));
    objects(&decision) && decision.source() == DecisionSource::Default
}

/// Whether it is enforced or not.
fn objects(decision: &Decision) -> bool {
    decision.would_have().unwrap_or(decision.effect()) != Effect::Allow
}
