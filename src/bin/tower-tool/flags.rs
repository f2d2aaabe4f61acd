//! The flags that several subcommands share.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tower_tool::Principal;
use tower_tool::config::{Config, ConfigError, Level, LevelFile, Levels};
use tower_tool::store::Store;

use crate::login::LoginSecrets;
use crate::output::complain;

#[derive(Clone, Debug, clap::Args)]
pub struct ConfigFlags {
    /// Use this configuration file alone [default: the machine's, the user's and the project's]
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
    /// The folder from which relative paths count, and the patterns of --config
    #[arg(long, value_name = "DIR", default_value = ".", global = true)]
    pub root: PathBuf,
}

impl ConfigFlags {
    /// Says on standard error if enforcement is off, and what is left out of a level's file.
    pub fn load(&self) -> anyhow::Result<Config> {
        let config = self.load_quietly()?;
        let of_levels: Vec<_> = config.levels().iter().filter_map(LevelFile::notice).collect();
        config.enforcement_notice().iter().chain(&of_levels).for_each(|notice| complain(notice));
        Ok(config)
    }

    /// As [`load`](Self::load), and also says if there is no file at all.
    pub fn load_or_warn(&self) -> anyhow::Result<Config> {
        let config = self.load()?;
        if self.config.is_none() && config.levels().is_empty() {
            complain("no tower-tool.toml is in force here; `tower-tool init` writes one");
        }
        Ok(config)
    }

    pub fn load_quietly(&self) -> Result<Config, ConfigError> {
        match &self.config {
            Some(file) => load_config(file, &self.root),
            None => checked(Levels::of(&self.root).load()?),
        }
    }

    /// The store that a hook or a proxy with these flags uses. A named file must have `section`.
    pub fn store(&self, section: &str) -> anyhow::Result<Store> {
        let store = self.load_quietly()?.store().cloned();
        match &self.config {
            Some(file) => {
                store.with_context(|| format!("{} has no {section} section", file.display()))
            }
            None => Ok(store.map_or_else(Store::in_state_folder, Ok)?),
        }
    }

    /// The flags as a person can paste them into a shell, in any folder.
    pub fn to_words(&self) -> String {
        let quoted = |path: &Path| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
            shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
        };
        match &self.config {
            Some(file) => format!("--config {} --root {}", quoted(file), quoted(&self.root)),
            None => format!("--root {}", quoted(&self.root)),
        }
    }
}

/// As `Config::load`, which cannot check a `[[test]]` against its agent's tools, and knows
/// nothing of the user's logins.
pub fn load_config(file: impl AsRef<Path>, root: impl AsRef<Path>) -> Result<Config, ConfigError> {
    checked(Config::load(file, root)?)
}

fn checked(config: Config) -> Result<Config, ConfigError> {
    for test in config.tests().iter().filter(|test| test.agent().is_some()) {
        crate::test::call_of(test)?;
    }
    LoginSecrets::add_once(|| config.redactor());
    Ok(config)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct PrincipalFlags {
    /// The user on whose behalf calls are made
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
    /// An attribute of that user, such as tenant=acme; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = parse_attribute)]
    attributes: Vec<(String, String)>,
}

pub fn parse_level(text: &str) -> Result<Level, &'static str> {
    let mut levels = [Level::Machine, Level::User, Level::Project].into_iter();
    levels.find(|level| level.to_string() == text).ok_or("expected machine, user or project")
}

pub fn parse_attribute(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected a name and a value, as in tenant=acme".into()),
    }
}

impl PrincipalFlags {
    /// `None` if no flag is given.
    pub fn principal(&self) -> Option<Principal> {
        let is_given =
            self.user.is_some() || !self.groups.is_empty() || !self.attributes.is_empty();
        is_given.then(|| self.or_user(String::new))
    }

    /// The user is the login name, unless `--user` names another.
    pub fn or_login(&self) -> Principal {
        self.or_user(login_name)
    }

    fn or_user(&self, id: impl FnOnce() -> String) -> Principal {
        let user = Principal::new(self.user.clone().unwrap_or_else(id));
        let user = self.groups.iter().fold(user, Principal::with_group);
        self.attributes.iter().fold(user, |user, (name, value)| user.with_attribute(name, value))
    }
}

/// The name under which the user is logged in. Clients often start a server with few variables set.
pub fn login_name() -> String {
    let variable = std::env::var("USER").ok().filter(|name| !name.is_empty());
    variable.or_else(|| whoami::username().ok()).unwrap_or_default()
}

/// The account that runs this process. Unlike [`login_name`], no variable changes it.
pub fn real_login() -> String {
    // A container's user often has no name.
    #[cfg(unix)]
    let unnamed = format!("uid {}", rustix::process::geteuid().as_raw());
    #[cfg(not(unix))]
    let unnamed = "unknown".to_owned();
    whoami::username().unwrap_or(unnamed)
}
