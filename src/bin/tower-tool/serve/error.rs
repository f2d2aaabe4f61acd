//! Refusals and faults, as a page for a person and as JSON for a laptop.

use std::fmt::Display;
use std::sync::LazyLock;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use governor::{DefaultDirectRateLimiter, RateLimiter};
use maud::{Markup, html};
use tower_tool::Printable;
use tower_tool::store::{StoreError, StoreErrorKind};

use super::limits::quota;
use super::{Text, bare_page};
use crate::output::complain;

const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// A status, and a sentence that whoever sent the request may read.
#[derive(Clone, Debug)]
pub struct Error {
    status: StatusCode,
    message: String,
}

impl Error {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorized(message: impl Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is nothing at this address.")
    }

    /// The cause goes only to the log.
    pub fn internal(cause: impl Display) -> Self {
        log(cause);
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The server failed. Its log says why.")
    }

    /// The cause goes only to the log, since it names an address.
    pub fn away(what: &str, cause: impl Display) -> Self {
        log(cause);
        let message = format!("The server cannot use its {what} just now. Try again in a moment.");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

/// One line on standard error. An outage fails every request, so it must not fill the disk too.
pub fn log(fault: impl Display) {
    static LINES: LazyLock<DefaultDirectRateLimiter> =
        LazyLock::new(|| RateLimiter::direct(quota(1, 30)));
    if LINES.check().is_ok() {
        complain(&Printable(&format!("{fault:#}")).to_string());
    }
}

impl From<tower_tool_database::Error> for Error {
    fn from(error: tower_tool_database::Error) -> Self {
        Self::away("database", error)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error.kind() {
            StoreErrorKind::NotFound => Self::not_found(),
            StoreErrorKind::Closed => Self::new(StatusCode::CONFLICT, error),
            StoreErrorKind::NeedsAnotherPerson => Self::forbidden(error),
            StoreErrorKind::InvalidAnswer => Self::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            _ => Self::away("database", error),
        }
    }
}

/// Plain text, which [`present`] gives its form.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}

/// Turns each error in plain text, ours or a layer's, into JSON for a program and else a page.
pub async fn present(request: Request, next: Next) -> Response {
    let is_for_program = request.uri().path().starts_with("/api/")
        || request.headers().get(ACCEPT).is_some_and(|kind| kind == "application/json");
    let response = next.run(request).await;
    let status = response.status();
    let kind = response.headers().get(CONTENT_TYPE);
    if status.as_u16() < 400 || kind.is_some_and(|kind| !kind.as_bytes().starts_with(b"text/plain"))
    {
        return response;
    }

    let (mut head, body) = response.into_parts();
    let text = to_bytes(body, MAX_MESSAGE_BYTES).await.unwrap_or_default();
    let message = match (status, &*String::from_utf8_lossy(&text)) {
        (_, "") => format!("{}.", status.canonical_reason().unwrap_or_default()),
        (StatusCode::PAYLOAD_TOO_LARGE, text) if text.contains("length limit") => {
            "The request is too large.".into()
        }
        (_, text) => text.into(),
    };
    head.headers.remove(CONTENT_TYPE);
    head.headers.remove(CONTENT_LENGTH);
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        head.headers.entry(RETRY_AFTER).or_insert(HeaderValue::from_static("1"));
    }
    if !is_for_program {
        return (head, error_page(status, &message)).into_response();
    }
    if status == StatusCode::UNAUTHORIZED {
        head.headers.entry(WWW_AUTHENTICATE).or_insert(HeaderValue::from_static("Bearer"));
    }
    (head, Json(serde_json::json!({ "error": message }))).into_response()
}

fn error_page(status: StatusCode, message: &str) -> Markup {
    let title = match status {
        StatusCode::UNAUTHORIZED => "Not logged in",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let body = html! {
        p.notice.bad role="alert" { (Text(message)) }
        @if status == StatusCode::UNAUTHORIZED {
            p { a href="/login" { "Log in" } }
        } @else {
            p { a href="/" { "Go to the inbox" } }
        }
    };
    bare_page(title, body)
}
