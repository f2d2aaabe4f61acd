//! What went wrong with an HTTP request, and whether the server can have acted on it.

use std::time::{Duration, SystemTime};

use reqwest::header::{DATE, RETRY_AFTER};
use reqwest::{Response, StatusCode};

use super::exchange::Exchange;
use crate::jsonrpc::Message;
use crate::peer::Cause;

/// A longer `Retry-After` is more likely a mistake, such as a time stamp in place of seconds.
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);

/// The JSON-RPC error for headers that do not fit the message.
pub(super) const HEADER_MISMATCH: i32 = -32020;

#[derive(Clone)]
pub(super) struct Fault {
    pub(super) why: String,
    /// `None` if the server may have acted on the message.
    pub(super) cause: Option<Cause>,
    pub(super) status: Option<StatusCode>,
    pub(super) retry_after: Option<Duration>,
    /// The JSON-RPC error in the response's body.
    pub(super) error: Option<Box<Message>>,
}

impl Fault {
    pub(super) fn new(why: impl Into<String>, cause: Cause) -> Self {
        Self { cause: Some(cause), ..why.into().into() }
    }

    /// The server has lost the session, and so did not take the message.
    pub(super) fn no_session() -> Self {
        Self::new("the server has ended the session", Cause::Outdated)
    }

    pub(super) fn of_status(response: &Response) -> Self {
        let (status, retry_after) = (response.status(), retry_after(response));
        let cause = match status.as_u16() {
            401 | 403 => Some(Cause::Unauthorized),
            429 => Some(Cause::Busy(retry_after)),
            400 | 404 | 405 => Some(Cause::NotUnderstood),
            307 | 308 | 402 | 406 | 407 | 411 | 413..=415 | 421 | 431 => Some(Cause::Undeliverable),
            // A gateway may answer with any of the others after it has passed the request on.
            _ => None,
        };
        let why = format!("the server answered with HTTP {status}");
        Self { why, cause, status: Some(status), retry_after, error: None }
    }

    pub(super) fn code(&self) -> Option<i32> {
        self.error.as_ref()?.fields().get("code")?.parse().ok()
    }

    /// Whether its body is the response to a request of `exchange`.
    pub(super) fn answers(&self, exchange: &Exchange) -> bool {
        let id = self.error.as_ref().and_then(|error| error.id.as_ref());
        id.is_some_and(|id| exchange.unanswered().contains(id))
    }

    /// Whether the same request may well succeed later.
    pub(super) fn is_temporary(&self) -> bool {
        match self.status {
            Some(status) => {
                status.is_server_error() || matches!(status.as_u16(), 408 | 409 | 425 | 429)
            }
            None => true,
        }
    }
}

impl From<String> for Fault {
    fn from(why: String) -> Self {
        Self { why, cause: None, status: None, retry_after: None, error: None }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let cause = (error.is_connect() || error.is_builder()).then_some(Cause::Undeliverable);
        Self { cause, ..describe(error).into() }
    }
}

/// With its causes, and without the address, which may hold a secret.
pub(super) fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}

/// The header holds seconds, or a date on the server's clock.
fn retry_after(response: &Response) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    let wait = match header(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let now = date(DATE).unwrap_or_else(SystemTime::now);
            date(RETRY_AFTER)?.duration_since(now).unwrap_or_default()
        }
    };
    Some(wait.min(LONGEST_PAUSE))
}
