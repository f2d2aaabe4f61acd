//! The `[team]` section.

use std::time::Duration;

use serde::Deserialize;
use url::{Host, Url};

use super::files::Files;
use super::format::Time;
use super::source::{ConfigError, Spanned};

pub(super) const TOKEN_VARIABLE: &str = "TOWER_TOOL_TEAM_TOKEN";
const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[team]` section")]
pub(super) struct Section {
    /// The address of `tower-tool serve`. It begins with "https://", or with "http://" on this machine.
    pub(super) url: Spanned<String>,
    /// How long one request to the server may take. "5s" by default.
    pub(super) time_limit: Option<Time>,
    /// How long a question and its answer count. "72h" by default.
    pub(super) expire_after: Option<Time>,
    /// How long a call waits for its answer, such as "30s". Not at all by default.
    pub(super) wait: Option<Time>,
    /// Lets an approval serve only the session that asked for it.
    #[serde(default)]
    pub(super) bind_to_session: bool,
}

/// What `[team]` says, from [`HostSettings::team`](super::HostSettings::team).
#[derive(Clone)]
#[non_exhaustive]
pub struct Team {
    /// The server's address, with no slash at its end.
    pub url: String,
    /// How long one request may take.
    pub time_limit: Duration,
    /// How long a question and its answer count.
    pub expire_after: Option<Duration>,
    /// How long a call waits for its answer.
    pub wait: Option<Duration>,
    /// Whether an approval serves only the session that asked for it.
    pub bind_to_session: bool,
    /// The value of `TOWER_TOOL_TEAM_TOKEN`, which stands in for a login.
    pub token: Option<String>,
}

opaque_debug!(Team);

impl Team {
    pub(super) fn of(files: &Files) -> Result<Option<Self>, ConfigError> {
        let Some((written, source)) = files.first(|file| file.team.as_ref()) else {
            return Ok(None);
        };
        let store = files.first(|file| file.store.as_ref());
        if store.is_some_and(|(store, _)| store.get_ref().approvals) {
            let why = "questions wait either at the team's server or in the store, so take \
                       `approvals` out of `[store]`";
            return Err(source.error(written, why));
        }
        let Section { url, time_limit, expire_after, wait, bind_to_session } = written.get_ref();
        Ok(Some(Self {
            url: address(url.get_ref()).map_err(|why| source.error(url, why))?,
            time_limit: time_limit.map_or(TIME_LIMIT, |limit| limit.0),
            expire_after: expire_after.map(|lifetime| lifetime.0),
            wait: wait.map(|wait| wait.0),
            bind_to_session: *bind_to_session,
            token: crate::util::variables::text(TOKEN_VARIABLE),
        }))
    }
}

impl Section {
    /// Whether it names the server of `other`, and says nothing else.
    pub(super) fn only_repeats(&self, other: &Self) -> bool {
        let Self { url, time_limit: None, expire_after: None, wait: None, bind_to_session: false } =
            self
        else {
            return false;
        };
        address(url.get_ref()).is_ok_and(|own| address(other.url.get_ref()) == Ok(own))
    }
}

/// No error quotes `text`, which may hold a password.
fn address(text: &str) -> Result<String, &'static str> {
    let is_protected = |url: &Url| match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(Host::Domain(name))) => name == "localhost",
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    };
    let url = Url::parse(text.trim()).ok().filter(is_protected).ok_or(
        "expected an address that begins with https://, or with http:// on this machine, since a \
         token is sent to it",
    )?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the address takes no user and no password: run `tower-tool login --team`");
    } else if url.query().is_some() || url.fragment().is_some() {
        return Err("the address takes nothing after a `?` or a `#`");
    }
    Ok(url.as_str().trim_end_matches('/').into())
}
