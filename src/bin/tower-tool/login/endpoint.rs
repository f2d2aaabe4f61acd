//! The requests that use a login's own endpoints.
//!
//! rmcp cannot revoke, and it refreshes with the right `resource` only after a new discovery. That
//! would let the MCP server choose anew where the refresh token goes.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode, redirect};
use serde::Deserialize;
use serde_json::Value;
use tower_tool::redact::Redactor;
use tower_tool_text::quoted;
use url::{Url, form_urlencoded};

use super::address::{is_loopback, is_protected};
use super::file::{Grant, Login};
use super::secrets;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;

/// The errors after which the same refresh token will never work.
const FINAL_ERRORS: [&str; 4] =
    ["invalid_grant", "invalid_client", "unauthorized_client", "unsupported_grant_type"];

/// RFC 6749, section 5.1.
///
/// The fields that we can do without may have any type. A refresh has used up the old token, so an
/// answer that is refused ends the login.
#[derive(Deserialize)]
pub struct TokenResponse {
    access_token: String,
    token_type: Option<String>,
    refresh_token: Option<String>,
    #[serde(default)]
    expires_in: Value,
    #[serde(default)]
    scope: Value,
}

impl TokenResponse {
    pub fn scope(&self) -> Option<&str> {
        self.scope.as_str()
    }

    pub fn into_grant(self) -> anyhow::Result<Grant> {
        let Self { access_token, token_type, refresh_token, expires_in, .. } = self;
        if let Some(kind) = token_type.filter(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            bail!("the token has the type {}, and MCP needs `Bearer`", quoted(&kind));
        }
        ensure!(
            !access_token.is_empty() && access_token.bytes().all(|byte| byte.is_ascii_graphic()),
            "the access token is empty, or has characters that no header can carry"
        );
        let seconds = expires_in.as_f64().or_else(|| expires_in.as_str()?.parse().ok());
        Ok(Grant {
            access_token,
            refresh_token: refresh_token.filter(|token| !token.is_empty()),
            received_at: Timestamp::now(),
            // Some servers write 0 for a token that does not expire.
            expires_in: seconds.map(|seconds| seconds as u64).filter(|&seconds| seconds > 0),
        })
    }
}

/// A POST that follows no redirect, since that would take its secrets to another address.
pub fn post(url: &Url) -> anyhow::Result<RequestBuilder> {
    let client = reqwest::Client::builder().redirect(redirect::Policy::none());
    // The proxy that HTTP_PROXY names would read the request, and has another loopback.
    let client = if is_loopback(url) { client.no_proxy() } else { client };
    Ok(client.timeout(ANSWER_WITHIN).build()?.post(url.clone()))
}

/// `None` if the server has ended the login. After an error, a later attempt may succeed.
pub async fn refresh(login: &Login, refresh_token: &str) -> anyhow::Result<Option<Grant>> {
    let fields = [
        ("grant_type", "refresh_token"),
        ("refresh_token", refresh_token),
        ("resource", &login.resource),
    ];
    let answer = send(login, &login.token_endpoint, &fields).await?;
    if let Ok(tokens) = serde_json::from_slice::<TokenResponse>(&answer.body) {
        return tokens.into_grant().map(Some);
    }
    match answer.error() {
        Some(code) if FINAL_ERRORS.contains(&&*code) && !answer.status.is_server_error() => {
            Ok(None)
        }
        _ => Err(answer.into_failure(login)),
    }
}

/// RFC 7009. Not every server lets the access token end with the refresh token, so both are sent.
pub async fn revoke(login: &Login) -> anyhow::Result<()> {
    let endpoint = login.revocation_endpoint.as_ref().context("the server offers no revocation")?;
    let Grant { access_token, refresh_token, .. } = &login.grant;
    let refresh_token = refresh_token.as_ref().map(|token| (token, "refresh_token"));
    let mut outcome = Ok(());
    for (token, kind) in refresh_token.into_iter().chain([(access_token, "access_token")]) {
        let answer = send(login, endpoint, &[("token", token), ("token_type_hint", kind)]).await?;
        if !answer.status.is_success() {
            outcome = Err(answer.into_failure(login));
        }
    }
    outcome
}

struct Answer {
    status: StatusCode,
    body: Vec<u8>,
}

impl Answer {
    /// The code of RFC 6749, section 5.2.
    fn error(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Refusal {
            error: String,
        }
        serde_json::from_slice::<Refusal>(&self.body).ok().map(|refusal| refusal.error)
    }

    fn into_failure(self, login: &Login) -> anyhow::Error {
        let redactor = Redactor::new();
        secrets::add(login.secrets(), &redactor);
        let code = self.error().map(|code| format!(" and {}", quoted(&redactor.redact(&code))));
        let (status, code) = (self.status, code.unwrap_or_default());
        anyhow!("the authorization server answered with HTTP {status}{code}")
    }
}

async fn send(login: &Login, endpoint: &str, fields: &[(&str, &str)]) -> anyhow::Result<Answer> {
    let url = Url::parse(endpoint).ok().filter(is_protected);
    let mut request = post(&url.context("the authorization server's address is not https")?)?;
    let (client, mut fields) = (&login.client, fields.to_vec());
    match &client.secret {
        Some(secret) if !client.posts_secret => {
            let encoded =
                |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(&client.id), Some(encoded(secret)));
        }
        secret => {
            fields.push(("client_id", &client.id));
            fields.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
        }
    }
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let mut response = request.header(ACCEPT, "application/json").body(form).send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_BODY_BYTES, "the authorization server's answer is over 1 MiB");
    }
    Ok(Answer { status: response.status(), body })
}
