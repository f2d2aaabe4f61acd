//! HTTP requests to one origin, with its credentials.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, redirect};
use tower_tool_redact::Redactor;
use tower_tool_text::quoted;

use super::CONNECT_WITHIN;
use super::fault::{Fault, describe};
use crate::jsonrpc::{Body, Message};
use crate::peer::Cause;
use crate::transport::token::{Refusal, Tokens};
use crate::transport::{Address, Credentials, text_of};
use crate::{MAX_MESSAGE_BYTES, too_long};

/// How much of a server's own words an error repeats.
const QUOTED_CHARS: usize = 500;

pub(super) struct Client {
    inner: reqwest::Client,
    url: Url,
    tokens: Option<Arc<dyn Tokens>>,
    credentials: Credentials,
    redactor: Redactor,
}

impl Client {
    pub(super) fn new(
        Address { url, headers, tokens }: &Address,
        credentials: Credentials,
        redactor: Redactor,
    ) -> io::Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            io::Error::other("the MCP server's address is not an http:// or https:// URL")
        })?;
        let mut fixed = HeaderMap::new();
        for (name, value) in headers {
            let invalid = || {
                io::Error::other(format!(
                    "the header {} has an invalid name or value",
                    quoted(name)
                ))
            };
            let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
            value.set_sensitive(true);
            fixed.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        }
        let tokens = tokens.clone().filter(|_| !fixed.contains_key(AUTHORIZATION));
        // A redirect would take the headers, which are credentials, to another address.
        let inner = reqwest::Client::builder().redirect(redirect::Policy::none());
        // `HTTP_PROXY` would get them in the clear, and could not reach this machine anyway.
        let inner = if is_loopback(&url) { inner.no_proxy() } else { inner };
        let inner = inner.default_headers(fixed).connect_timeout(CONNECT_WITHIN).build();
        let inner = inner.map_err(|error| io::Error::other(describe(error)))?;
        Ok(Self { inner, url, tokens, credentials, redactor })
    }

    /// The address that the server means by `reference`, unless that has another origin.
    pub(super) fn resolve(&self, reference: &str) -> Option<Url> {
        self.url.join(reference).ok().filter(|url| url.origin() == self.url.origin())
    }

    /// A request to the server's own address, or to one from [`resolve`](Self::resolve).
    pub(super) fn request(&self, method: Method, url: Option<&Url>) -> RequestBuilder {
        self.inner.request(method, url.unwrap_or(&self.url).clone())
    }

    /// Gives a response only if its status is a success.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let response = self.send_with_token(request).await?;
        if response.status().is_success() { Ok(response) } else { Err(self.fault(response).await) }
    }

    /// Sends `request` with the current token, and once more if a 401 leads to another.
    async fn send_with_token(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let Some(tokens) = &self.tokens else { return Ok(request.send().await?) };
        let send_with = |token: &Option<String>| {
            let request = request.try_clone().expect("the body is text");
            token.iter().for_each(|token| self.credentials.add(token, &self.redactor));
            token.iter().fold(request, RequestBuilder::bearer_auth).send()
        };
        let no_token = |why: String| Fault::new(self.redactor.redact(&why), Cause::Unauthorized);
        let token = tokens.clone().next(None).await.map_err(no_token)?;
        let response = send_with(&token).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let refusal = Refusal { token: token.clone(), challenge: challenge(&response) };
        match tokens.clone().next(Some(refusal)).await.map_err(no_token)? {
            fresh @ Some(_) if fresh != token => Ok(send_with(&fresh).await?),
            _ => Ok(response),
        }
    }

    async fn fault(&self, response: Response) -> Fault {
        let (mut fault, challenge) = (Fault::of_status(&response), challenge(&response));
        let body = read_body(response).await.ok().and_then(|body| Message::of_text(body).ok());
        fault.error =
            body.filter(|body| body.is_protocol() && body.kind == Body::Error).map(Box::new);
        let message = fault.error.as_ref().and_then(|error| error.fields().string("message"));
        for words in [&message.unwrap_or_default(), &challenge] {
            let words: String = self.redactor.redact(words).chars().take(QUOTED_CHARS).collect();
            fault.why.extend((!words.is_empty()).then(|| format!(" ({words})")));
        }
        let wants_login = fault.status == Some(StatusCode::UNAUTHORIZED) || !challenge.is_empty();
        let tokens = self.tokens.as_ref().filter(|_| wants_login);
        if let Some(advice) = tokens.and_then(|tokens| tokens.advice(&challenge)) {
            fault.why = format!("{}; {}", fault.why, self.redactor.redact(&advice));
        }
        fault
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn challenge(response: &Response) -> String {
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    Vec::from_iter(challenges.filter_map(|challenge| challenge.to_str().ok())).join(", ")
}

pub(super) async fn read_body(mut response: Response) -> Result<String, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(too_long());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(text_of(body))
}
