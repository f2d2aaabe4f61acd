//! The policies of one command. Claude Code's has several if a hook names a file beside the levels.

use std::path::{Path, PathBuf};
use std::sync::Arc;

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

/// The sandbox that is asked for. A project's settings can add a hook, so none may widen it.
pub fn sandbox(policies: &[Policy]) -> Option<SandboxLayer> {
    let (first, others) = policies.split_first()?;
    first.config.sandbox_beside(&Vec::from_iter(others.iter().map(|one| one.config.clone())))
}

/// Where refused connections are recorded: with the hook that has chosen a place.
pub fn recording(policies: &[Policy]) -> &Policy {
    let has_chosen =
        |one: &&Policy| one.journal.is_some() || one.config.host_settings().journal_in_store;
    policies.iter().rfind(has_chosen).unwrap_or(&policies[0])
}

/// Has `profile` also deny what the same layer denies to another user.
pub fn add_denials(profile: &mut Profile, theirs: Profile) {
    profile.system_only |= theirs.system_only;
    let all = profile.patterns.take().into_iter().chain(theirs.patterns);
    profile.patterns = Some(Arc::new(Strictest(all.collect())));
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
