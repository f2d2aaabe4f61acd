//! The policies of one command. Claude Code's has several if a hook names a file beside the levels.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use tower_tool::ToolCall;
use tower_tool::config::{Config, ConfigError, Level, Levels};
use tower_tool::layer::SandboxLayer;
use tower_tool_sandbox::{Creation, Patterns, Profile, Restriction};

use super::hooks::HookFlags;
use crate::flags::ConfigFlags;

#[derive(Debug, clap::Args)]
pub struct PolicyFlags {
    #[command(flatten)]
    pub files: ConfigFlags,
    /// Append the connections that the sandbox refuses to this file, unless [journal] chooses the store
    /// [default without --config: the journal in your state folder]
    #[arg(long, value_name = "FILE")]
    journal: Option<PathBuf>,
    /// A hook names the project's file with --config, so that file needs no trust
    #[arg(long, hide = true, conflicts_with = "config")]
    pub is_named: bool,
}

pub struct Policy {
    pub config: Config,
    pub journal: Option<PathBuf>,
}

impl PolicyFlags {
    /// The levels of `project`, and then whatever else the hooks read.
    pub fn of_hooks(project: &Path, hooks: &[HookFlags]) -> Vec<Self> {
        let plain = |config, root| Self {
            files: ConfigFlags { config, root },
            journal: None,
            is_named: false,
        };
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let mut all = vec![plain(None, real(project))];
        for hook in hooks {
            let root = real(hook.root.as_deref().unwrap_or(project));
            let is_projects = |file: &&Path| {
                let own = Levels::of(&root).file(Level::Project);
                own.is_some_and(|own| own.parent() == Some(&root) && real(&own) == real(file))
            };
            let is_named = hook.config.as_deref().filter(is_projects).is_some();
            let config = hook.config.clone().filter(|_| !is_named);
            let is_same = |known: &Self| known.files.config == config && known.files.root == root;
            let place = all.iter().position(is_same).unwrap_or(all.len());
            if place == all.len() {
                all.push(plain(config, root));
            }
            all[place].is_named |= is_named;
            all[place].journal = hook.journal.clone().or(all[place].journal.take());
        }
        all
    }

    pub fn load(&self) -> Result<Policy, ConfigError> {
        let config = if self.is_named {
            Levels::of(&self.files.root).assume_trusted().load()?
        } else {
            self.files.load_quietly()?
        };
        Ok(Policy { config, journal: self.journal.clone() })
    }
}

/// The sandbox that is asked for, and the place of its policy. Only levels can combine two.
pub fn sandbox(policies: &[Policy]) -> anyhow::Result<Option<(SandboxLayer, usize)>> {
    let asked = policies.iter().enumerate();
    let mut asked = Vec::from_iter(asked.filter_map(|(at, one)| Some((one.config.sandbox()?, at))));
    if asked.len() < 2 {
        return Ok(asked.pop());
    }
    let files = Vec::from_iter(asked.iter().map(|&(_, at)| real_files(&policies[at].config)));
    let has_all = |own: &Vec<_>| files.iter().flatten().all(|file| own.contains(file));
    let whole = files.iter().rposition(has_all).with_context(|| {
        let names = Vec::from_iter(files.iter().flatten().map(|file| file.display().to_string()));
        format!(
            "the command was not run, since both a hook's --config and another policy have \
             [sandbox]. The user can keep that section in only one of these: {}",
            names.join(", ")
        )
    })?;
    Ok(Some(asked.swap_remove(whole)))
}

fn real_files(config: &Config) -> Vec<PathBuf> {
    config.files().into_iter().map(|file| file.canonicalize().unwrap_or(file)).collect()
}

/// Where refused connections are recorded: with the hook that has chosen a place.
pub fn recording(policies: &[Policy]) -> &Policy {
    let has_chosen = |one: &&Policy| one.journal.is_some() || one.config.has_journal_in_store();
    policies.iter().rfind(has_chosen).unwrap_or(&policies[0])
}

/// Has `profile` also keep from `call` what the rules of `other` deny.
pub fn add_denials(profile: &mut Profile, other: &Config, call: &ToolCall) -> anyhow::Result<()> {
    let layer = SandboxLayer::from_rules(&other.rules());
    // The rules are looked for wherever the command can write, and in what it was shown.
    let layer = profile.writable.iter().fold(layer, SandboxLayer::writable);
    let theirs = profile.read_only.iter().fold(layer, SandboxLayer::protect).profile(call)?;
    profile.system_only |= theirs.system_only;
    let all = profile.patterns.take().into_iter().chain(theirs.patterns);
    profile.patterns = Some(Arc::new(Strictest(all.collect())));
    Ok(())
}

#[derive(Debug)]
struct Strictest(Vec<Arc<dyn Patterns>>);

impl Patterns for Strictest {
    fn roots(&self) -> Vec<PathBuf> {
        let mut roots = Vec::from_iter(self.0.iter().flat_map(|one| one.roots()));
        roots.sort();
        roots.dedup();
        roots
    }

    fn restriction(&self, path: &Path, is_folder: bool) -> Option<Restriction> {
        self.0.iter().filter_map(|one| one.restriction(path, is_folder)).max()
    }

    fn enters(&self, folder: &Path) -> bool {
        self.0.iter().any(|one| one.enters(folder))
    }

    fn creation(&self, path: &Path) -> Creation {
        self.0.iter().map(|one| one.creation(path)).fold(Creation::Allowed, Ord::max)
    }
}
