//! Requests to the team's server.

use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fmt};

use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tower_tool::Printable;
use tower_tool::config::Config;
use url::Url;

use super::login::file::LoginFile;
use super::token::{self, VARIABLE};
use crate::login::{is_loopback, is_protected};

const MAX_ANSWER_BYTES: usize = 16 << 20;
/// How much of the server's own words is passed on.
const MAX_MESSAGE_CHARS: usize = 500;
const LOG_IN: &str = "run `tower-tool login --team` in a terminal";

/// Making one reads nothing and connects to nothing.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    url: String,
    time_limit: Duration,
    /// It counts in place of the login's token.
    given_token: Option<String>,
    http: OnceLock<Result<reqwest::Client, String>>,
}

/// Each message names the server and the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no token that the server takes.
    #[error("{0}")]
    Login(String),
    /// The same request may succeed later.
    #[error("{0}")]
    Away(String),
    /// The server has read the request and says no, with `message` as its reason.
    #[error("the team's server answered with HTTP {}: {message}", status.as_u16())]
    Refused { status: StatusCode, retry_after: Option<Duration>, message: String },
}

impl Client {
    /// `None` if no `[team]` is in force.
    pub fn of(config: &Config) -> Option<Self> {
        let team = config.host_settings().team?;
        Some(Self::with(&team.url, team.time_limit, team.token.as_deref()))
    }

    /// For a process that is given the address by one that has read the configuration.
    pub fn new(url: &str, time_limit: Duration) -> anyhow::Result<Self> {
        let is_safe = Url::parse(url).is_ok_and(|url| is_protected(&url));
        anyhow::ensure!(is_safe, "the team's server needs an address that begins with https://");
        Ok(Self::with(url, time_limit, env::var(VARIABLE).ok().as_deref()))
    }

    fn with(url: &str, time_limit: Duration, token: Option<&str>) -> Self {
        // A CI system sets the variable to nothing for a job that gets no secrets.
        let given_token = token.map(str::trim).filter(|token| !token.is_empty()).map(Into::into);
        let url = url.trim_end_matches('/').into();
        Self(Arc::new(Shared { url, time_limit, given_token, http: OnceLock::new() }))
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }

    pub fn has_token_from_variable(&self) -> bool {
        self.0.given_token.is_some()
    }

    /// Tells the token in the variable from others, and is no secret.
    pub fn digest_of_variable(&self) -> Option<String> {
        self.0.given_token.as_deref().map(token::short_hash)
    }

    /// Lets a process of ours use the same token, also if the agent has kept the variable from this one.
    pub fn pass_token_to(&self, command: &mut Command) {
        command.envs(self.0.given_token.iter().map(|token| (VARIABLE, token)));
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.send(self.request(Method::POST, path)?.json(body)).await
    }

    /// A request with the token and the time limit, for [`send`](Self::send).
    pub fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        let token = self.token()?;
        Ok(self.request_without_token(method, path)?.bearer_auth(token))
    }

    pub fn request_without_token(
        &self,
        method: Method,
        path: &str,
    ) -> Result<RequestBuilder, Error> {
        let http = self.0.http.get_or_init(|| http_client(self.url()));
        let http = http.as_ref().map_err(|cause| self.away("cannot be reached", cause))?;
        let request = http.request(method, format!("{}{path}", self.url()));
        Ok(request.header(ACCEPT, "application/json").timeout(self.0.time_limit))
    }

    /// Reads the answer as JSON, and an empty one as `null`.
    pub async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        let (status, headers) = (response.status(), response.headers());
        let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = self.read(response).await?;
        if !status.is_success() {
            return Err(self.refusal(status, seconds.map(Duration::from_secs), &body));
        }
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|_| {
            self.away("gave an answer that this release cannot read", "check `url` in `[team]`")
        })
    }

    /// It is read for each request, so that a running proxy finds a new login.
    fn token(&self) -> Result<String, Error> {
        let url = self.url();
        match &self.0.given_token {
            Some(given) if !token::is_well_formed(given) => {
                Err(format!("{VARIABLE} does not hold a whole token: make one at {url}/tokens"))
            }
            Some(given) if token::is_foreign_to(url, given) => {
                Err(format!("the token in {VARIABLE} is for another server than {url}"))
            }
            Some(given) => Ok(given.clone()),
            None => match LoginFile::of(url).and_then(|file| file.read()) {
                Ok(Some(login)) => Ok(login.token),
                Ok(None) => {
                    Err(format!("you are not logged in to the team's server at {url}: {LOG_IN}"))
                }
                Err(error) => Err(format!("{error:#}: {LOG_IN}")),
            },
        }
        .map_err(Error::Login)
    }

    async fn read(&self, mut response: Response) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(self.away("gave too long an answer", "it is over 16 MiB"));
            }
        }
        Ok(body)
    }

    fn refusal(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Error {
        #[derive(Deserialize)]
        struct Refusal {
            error: String,
        }
        // Any other body is the page of a proxy in between.
        let reason = serde_json::from_slice::<Refusal>(body).ok().map(|refusal| {
            let start = String::from_iter(refusal.error.chars().take(MAX_MESSAGE_CHARS));
            Printable(&start).to_string()
        });
        if status == StatusCode::UNAUTHORIZED && reason.is_some() {
            let url = self.url();
            return Error::Login(match self.0.given_token {
                Some(_) => format!(
                    "the token in {VARIABLE} has expired or was revoked: make a new one at {url}/tokens"
                ),
                None => format!(
                    "the login to the team's server at {url} has expired or was revoked: {LOG_IN}"
                ),
            });
        } else if status.is_redirection() {
            return self
                .away("redirects", "a token follows no redirect, so check `url` in `[team]`");
        }
        let message = reason.unwrap_or_else(|| status.canonical_reason().unwrap_or("?").into());
        if status.is_client_error() {
            Error::Refused { status, retry_after, message }
        } else {
            self.away(&format!("answered with HTTP {}", status.as_u16()), &message)
        }
    }

    fn unreachable(&self, error: &reqwest::Error) -> Error {
        if error.is_timeout() {
            return self.away("cannot be reached", "it did not answer in time");
        }
        self.away("cannot be reached", &root_cause(error))
    }

    fn away(&self, what: &str, cause: &str) -> Error {
        Error::Away(format!("the team's server at {} {what}: {cause}", self.url()))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("url", &self.url()).finish_non_exhaustive()
    }
}

fn http_client(url: &str) -> Result<reqwest::Client, String> {
    let url = Url::parse(url).map_err(|error| error.to_string())?;
    let mut builder = reqwest::Client::builder()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("tower-tool/", env!("CARGO_PKG_VERSION")));
    if is_loopback(&url) {
        // The proxy that HTTP_PROXY names would read the request, and has another loopback.
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Reading the system's roots would take longer than the request.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| root_cause(&error))
}

/// The errors above it say only that a request has failed.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let last = std::iter::successors(Some(error), |error| error.source()).last();
    Printable(&last.unwrap_or(error).to_string()).to_string()
}
