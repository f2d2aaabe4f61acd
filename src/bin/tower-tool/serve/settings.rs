//! The server's file.

mod rights;
mod values;

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use toml::Spanned;
use tower_tool::config::state_folder;
use tower_tool::store::Store;
use tower_tool_database::Address;
use tower_tool_text::strip_bom;
use url::Url;

use self::rights::{People, Rights};
use self::values::{Issuer, PublicUrl, SecretUrl, Time, Variable};
use crate::login::is_loopback;

const HOUR: Duration = Duration::from_secs(3600);

pub struct Settings {
    pub url: Option<Url>,
    pub store: Store,
    /// Where `store` is.
    pub database: Address,
    /// `None` if the server has a single owner.
    pub oidc: Option<Oidc>,
    pub rights: Rights,
    pub session_lifetime: Duration,
    /// How long records are kept.
    pub keep_for: Duration,
    pub metrics_token: Option<Variable>,
    pub webhook: Option<Url>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    url: Option<Spanned<PublicUrl>>,
    session_lifetime: Option<Time>,
    keep_for: Option<Time>,
    database: Option<Spanned<DatabaseTable>>,
    oidc: Option<Spanned<Oidc>>,
    members: Option<Spanned<People>>,
    answer: Option<Spanned<People>>,
    read: Option<Spanned<People>>,
    admin: Option<Spanned<People>>,
    metrics: Option<MetricsTable>,
    webhook: Option<WebhookTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url` or `url_env`")]
struct DatabaseTable {
    url: Option<String>,
    url_env: Option<Variable>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `issuer` and `client_id`")]
pub struct Oidc {
    pub issuer: Issuer,
    pub client_id: String,
    /// A public client has none.
    pub client_secret_env: Option<Variable>,
    #[serde(default = "usual_scopes", deserialize_with = "values::one_or_more")]
    pub scopes: Vec<String>,
    #[serde(default = "usual_user_claim")]
    pub user_claim: String,
    #[serde(default = "usual_groups_claim")]
    pub groups_claim: String,
}

fn usual_scopes() -> Vec<String> {
    vec!["email".into(), "profile".into()]
}

fn usual_user_claim() -> String {
    "email".into()
}

fn usual_groups_claim() -> String {
    "groups".into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `token_env`")]
struct MetricsTable {
    token_env: Variable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url_env`")]
struct WebhookTable {
    url_env: SecretUrl,
}

/// What is wrong with the file, and at which of its bytes.
struct Fault {
    offset: usize,
    cause: String,
}

impl Fault {
    fn at<T>(value: &Spanned<T>, cause: impl ToString) -> Self {
        Self { offset: value.span().start, cause: cause.to_string() }
    }
}

impl Settings {
    pub fn load(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path else {
            return Self::of(File::default(), Path::new("")).map_err(|fault| anyhow!(fault.cause));
        };
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = strip_bom(&text);
        // toml's own message quotes the line, which may hold a password.
        let file = toml::from_str(text).map_err(|error: toml::de::Error| Fault {
            offset: error.span().unwrap_or_default().start,
            cause: without_value(error.message()),
        });
        file.and_then(|file| Self::of(file, path.parent().unwrap_or(path))).map_err(|fault| {
            let line = 1 + text.bytes().take(fault.offset).filter(|&byte| byte == b'\n').count();
            anyhow!("{}:{line}: {}", path.display(), fault.cause)
        })
    }

    fn of(file: File, folder: &Path) -> Result<Self, Fault> {
        let (store, database) = match (&file.database, &file.oidc) {
            (Some(table), _) => {
                table.get_ref().open(folder).map_err(|why| Fault::at(table, why))?
            }
            // The default would show the team what the operator's own agents ask.
            (None, Some(oidc)) => {
                return Err(Fault::at(
                    oidc,
                    "a team's server needs a [database], such as `url = \"sqlite:team.db\"`",
                ));
            }
            (None, None) => {
                users_own().map_err(|why| Fault { offset: 0, cause: why.to_string() })?
            }
        };
        let lists = [file.members, file.answer, file.read, file.admin];
        let rights = match &file.oidc {
            Some(oidc) => {
                let lists = lists.map(|list| list.map(Spanned::into_inner).unwrap_or_default());
                Rights::of_team(lists, oidc.get_ref().user_claim == "email")
            }
            None => {
                if let Some(list) = lists.iter().flatten().next() {
                    return Err(Fault::at(
                        list,
                        "only the owner can log in without [oidc], so this names nobody",
                    ));
                }
                if let Some(url) = file.url.as_ref().filter(|url| !is_loopback(&url.get_ref().0)) {
                    return Err(Fault::at(
                        url,
                        "a server that others can reach needs a login: add [oidc]",
                    ));
                }
                Rights::of_owner()
            }
        };
        // A provider is asked again with no effort, while an owner has to start the server again.
        let usual_lifetime = if file.oidc.is_some() { 12 * HOUR } else { 7 * 24 * HOUR };
        Ok(Self {
            url: file.url.map(|url| url.into_inner().0),
            store,
            database,
            oidc: file.oidc.map(Spanned::into_inner),
            rights,
            session_lifetime: file.session_lifetime.map_or(usual_lifetime, |time| time.0),
            keep_for: file.keep_for.map_or(90 * 24 * HOUR, |time| time.0),
            metrics_token: file.metrics.map(|table| table.token_env),
            webhook: file.webhook.map(|table| table.url_env.0),
        })
    }

    pub fn check_listening_on(&self, address: SocketAddr) -> anyhow::Result<()> {
        let is_local = address.ip().is_loopback();
        ensure!(
            is_local || self.oidc.is_some(),
            "{address} is not loopback, and no login is set up: listen on 127.0.0.1, or give --config a file with [oidc]"
        );
        ensure!(
            is_local || self.url.is_some(),
            "{address} is not loopback, so the server's file needs `url`, the address at which browsers reach it"
        );
        Ok(())
    }
}

impl DatabaseTable {
    /// An SQLite file's path counts from `folder`.
    fn open(&self, folder: &Path) -> anyhow::Result<(Store, Address)> {
        let url = match (&self.url, &self.url_env) {
            (Some(url), None) => url,
            (None, Some(variable)) => variable.value(),
            _ => anyhow::bail!("[database] needs either `url` or `url_env`"),
        };
        let parse = |base| Address::parse(url, base, |name| std::env::var(name).ok());
        Ok(match parse(folder)? {
            Address::Sqlite(file) => (Store::sqlite(&file), Address::Sqlite(file)),
            Address::Postgres(_) => (Store::new(url)?, parse(Path::new(""))?),
        })
    }
}

/// The store in which the user's hooks and proxies park their questions by default.
fn users_own() -> anyhow::Result<(Store, Address)> {
    let store = Store::in_state_folder()?;
    let folder = state_folder().context("the user has no state folder")?;
    Ok((store, Address::sqlite(&folder.join("state.db"))))
}

/// serde quotes a string that stands where it wants a table, and that may be a database's address.
fn without_value(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((_, wanted)) if message.starts_with("invalid type: string") => {
            format!("expected {wanted}")
        }
        _ => message.into(),
    }
}
