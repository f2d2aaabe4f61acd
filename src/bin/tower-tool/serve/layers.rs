//! What every request passes through.

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn, from_fn_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use tower_http::csrf::{CsrfLayer, ProtectionError};
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::timeout::{RequestBodyTimeoutLayer, TimeoutLayer};
use url::Url;

use super::login::secret_path;
use super::{App, Error, error, operator};
use crate::login::is_loopback;

/// A route may raise this with a `DefaultBodyLimit` of its own.
const USUAL_BODY_BYTES: usize = 64 << 10;
const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_PAUSE_IN_BODY: Duration = Duration::from_secs(10);
const RESPONSE_BEGINS_WITHIN: Duration = Duration::from_secs(60);

const HEADERS: [(HeaderName, &str); 7] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    // An owner's secret path must reach this server and no other.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// The layer that is added last sees a request first.
pub fn around(routes: Router<App>, app: &App) -> anyhow::Result<Router> {
    // The public origin is named, since a proxy may send another `Host`.
    let forgery = CsrfLayer::new().add_trusted_origin(app.link(""))?.with_rejection_response(
        |_: ProtectionError| {
            Error::forbidden("Another site sent this request, so nothing was done.").into_response()
        },
    );
    Ok(routes
        .layer(from_fn_with_state(app.clone(), secret_path::keep_under))
        .layer(DefaultBodyLimit::max(USUAL_BODY_BYTES))
        .layer(RequestBodyLimitLayer::new(MAX_BODY_BYTES))
        .layer(RequestBodyTimeoutLayer::new(MAX_PAUSE_IN_BODY))
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, RESPONSE_BEGINS_WITHIN))
        .layer(forgery)
        .layer(from_fn_with_state(app.clone(), check_host))
        .layer(from_fn(error::present))
        .layer(map_response_with_state(app.clone(), add_headers))
        .layer(from_fn(operator::measure))
        .with_state(app.clone()))
}

/// Any site can point a name of its own at loopback. Its pages then count as the server's own,
/// and only the `Host` of their requests shows it.
async fn check_host(State(app): State<App>, request: Request, next: Next) -> Response {
    if is_loopback(&app.url) && !names_loopback(&request) {
        let message = "This server answers only as localhost. Its file can name another `url`.";
        return Error::new(StatusCode::MISDIRECTED_REQUEST, message).into_response();
    }
    next.run(request).await
}

fn names_loopback(request: &Request) -> bool {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    let url = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    url.as_ref().is_some_and(is_loopback)
}

async fn add_headers(State(app): State<App>, mut response: Response) -> Response {
    let only_tls = app.has_tls().then_some((header::STRICT_TRANSPORT_SECURITY, "max-age=31536000"));
    for (name, value) in HEADERS.into_iter().chain(only_tls) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
