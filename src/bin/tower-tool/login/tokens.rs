//! The access token for each request to a remote server.
//!
//! The file is read for every request. So a running proxy follows a login, a logout, and the
//! refreshes of other proxies.

use std::time::Duration;

use anyhow::{Context, anyhow};
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tower::BoxError;
use tower_tool::mcp::TokenSource;

use super::address::Address;
use super::file::{Login, LoginFile};
use super::{endpoint, wanted};

/// How long a process that is ending waits for a refresh.
const FINISH_WITHIN: Duration = Duration::from_secs(5);

/// Held during a refresh. It keeps the last one that failed, for the requests that waited for it.
static REFRESH: Mutex<Option<Failure>> = Mutex::const_new(None);

struct Failure {
    at: Instant,
    why: String,
}

/// Lets a refresh end. The server may have used up the old refresh token, so its answer is the login.
pub async fn finish_refresh() {
    let _ = timeout(FINISH_WITHIN, REFRESH.lock()).await;
}

/// The login to one server, whether or not there is one yet.
pub struct Tokens {
    address: Address,
    file: LoginFile,
}

impl Tokens {
    /// For a new connection. `None` if nobody could log in to `url`.
    pub fn of(url: &str) -> Option<Self> {
        let address = Address::parse(url).ok()?;
        let file = LoginFile::of(&address).ok()?;
        // The server may get a key by now. If it still wants a login, it will say so again.
        wanted::forget(&file);
        Some(Self { file, address })
    }

    async fn current(&self) -> anyhow::Result<Option<String>> {
        let mut login = self.file.read()?;
        if let Some(due) = login.as_ref().filter(|login| login.grant.expires_soon())
            && due.grant.refresh_token.is_some()
        {
            match self.replace(&due.grant.access_token).await {
                Ok(renewed) => login = renewed,
                Err(error) if due.grant.has_expired() => return Err(error),
                // It is still good, and the next request tries again.
                Err(_) => {}
            }
        }
        match login.map(|login| login.grant) {
            Some(grant) if grant.has_expired() && grant.refresh_token.is_none() => {
                Err(anyhow!("the login has expired"))
            }
            grant => Ok(grant.map(|grant| grant.access_token)),
        }
    }

    /// Gives the login once `old` is no longer its access token, or cannot be replaced.
    async fn replace(&self, old: &str) -> anyhow::Result<Option<Login>> {
        let asked_at = Instant::now();
        let mut failure = REFRESH.lock().await;
        if let Some(failure) = failure.as_ref().filter(|failure| failure.at > asked_at) {
            return Err(anyhow!("{}", failure.why));
        }
        let outcome = self.replace_in_file(old).await.context("cannot refresh the login");
        let failed = |error| Failure { at: Instant::now(), why: format!("{error:#}") };
        *failure = outcome.as_ref().err().map(failed);
        outcome
    }

    async fn replace_in_file(&self, old: &str) -> anyhow::Result<Option<Login>> {
        let lock = self.file.lock().await?;
        // Another process may have refreshed meanwhile. A server takes a second use of a rotated
        // refresh token for theft, and ends the login.
        let Some(mut login) = self.file.read()? else { return Ok(None) };
        let is_current = login.grant.access_token == old;
        if let Some(refresh_token) = login.grant.refresh_token.clone().filter(|_| is_current) {
            let change = lock.announce().await?;
            match endpoint::refresh(&login, &refresh_token).await? {
                Some(grant) => {
                    login.renew(grant);
                    wanted::forget(&self.file);
                }
                None => login.grant.refresh_token = None,
            }
            change.write(&login)?;
        }
        Ok(Some(login))
    }

    /// `purpose` is such as "to log in".
    fn advise(&self, purpose: &str, scope: Option<&str>) -> String {
        let how = self.address.how_to_log_in(scope);
        wanted::note(&self.file, &how);
        format!("{purpose}, {how} (`tower-tool login` alone shows this command)")
    }

    fn with_advice(&self, error: anyhow::Error) -> BoxError {
        format!("{error:#}; {}", self.advise("to log in again", None)).into()
    }
}

impl TokenSource for Tokens {
    async fn token(&self) -> Result<Option<String>, BoxError> {
        self.current().await.map_err(|error| self.with_advice(error))
    }

    async fn refresh(&self, refused: Option<&str>, _challenge: &str) -> Result<(), BoxError> {
        let Some(refused) = refused else { return Ok(()) };
        self.replace(refused).await.map(drop).map_err(|error| self.with_advice(error))
    }

    fn advice(&self, challenge: &str) -> Option<String> {
        let challenge = WWWAuthenticateParams::parse(challenge, self.address.url());
        let scope = challenge.scope.as_deref().filter(|scope| is_list_of_scopes(scope));
        Some(match self.file.read() {
            Ok(Some(_)) if challenge.is_insufficient_scope() => {
                self.advise("to get that scope", scope)
            }
            Ok(Some(_)) => self.advise("to log in again", scope),
            _ => {
                // A client may start the proxy with another state folder than the person's shell has.
                let folder = self.file.folder().display();
                format!("{}; there is no login in {folder}", self.advise("to log in", scope))
            }
        })
    }
}

/// A person pastes these into a shell, so only the characters of real scopes are passed on.
fn is_list_of_scopes(text: &str) -> bool {
    !text.trim().is_empty()
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " :/._-+*@=".contains(c))
}
