//! The server as a Streamable HTTP service.

use std::convert::Infallible;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::util::json_text::{MAX_VALUES, has_more_values};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use sha2::Sha256;
use tower::Service;
use tower_tool_mcp_transport::MAX_MESSAGE_BYTES;

use super::McpServer;
use super::handler::Handler;
use crate::Principal;

const SESSION: &str = "mcp-session-id";

/// Many clients never end their sessions, and each that lingers costs memory and a timer.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);

type Identify = Arc<dyn Fn(&Parts) -> Option<Principal> + Send + Sync>;

/// An [`McpServer`] over Streamable HTTP, from [`McpServer::into_service`]. Cheap to clone.
///
/// A session serves only the principal that began it, with the same groups and attributes. Sessions
/// are kept in memory, so behind a load balancer a client must stay with one process.
#[derive(Clone)]
#[must_use]
pub struct McpService {
    inner: StreamableHttpService<Handler, LocalSessionManager>,
    server: McpServer,
    identify: Identify,
    /// The `WWW-Authenticate` of a 401.
    challenge: HeaderValue,
    /// Signs session ids.
    key: Hmac<Sha256>,
}

impl McpService {
    pub(super) fn new(server: McpServer, identify: Identify) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_allowed_hosts([""; 0]);
        let inner = transport(server.clone(), config, IDLE_TIMEOUT);
        let challenge = HeaderValue::from_static("Bearer");
        let mut key = [0; 64];
        getrandom::fill(&mut key).expect("the system has a source of random bytes");
        let service = Self { inner, server, identify, challenge, key: Hmac::new(&key.into()) };
        ["localhost", "127.0.0.1", "[::1]"].into_iter().fold(service, Self::allow_host)
    }

    /// Also takes requests for `host`, such as `tools.example.com`, and from its web pages.
    ///
    /// By default `Host` and `Origin` must be loopback names, so that no web page can reach a server
    /// on its visitor's machine.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        let (host, config) = (host.into(), &mut self.inner.config);
        let has_port =
            host.parse::<http::uri::Authority>().is_ok_and(|authority| authority.port().is_some());
        let port = if has_port { "" } else { ":*" };
        config
            .allowed_origins
            .extend(["http", "https"].map(|scheme| format!("{scheme}://{host}{port}")));
        config.allowed_hosts.push(host);
        self
    }

    /// Ends a session that has had no request and no open stream for this long. 5 minutes by default.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.inner = transport(self.server.clone(), self.inner.config.clone(), limit);
        self
    }

    /// Sets the `WWW-Authenticate` header of a 401, which is `Bearer` by default. A client finds
    /// your OAuth login through `Bearer resource_metadata="URL"`.
    pub fn challenge(mut self, challenge: HeaderValue) -> Self {
        self.challenge = challenge;
        self
    }

    fn mac(&self, session: &str, principal: &Principal) -> Hmac<Sha256> {
        let attributes = Vec::from_iter(principal.attributes());
        let signed = json!([session, principal.id(), principal.groups(), attributes]);
        self.key.clone().chain_update(signed.to_string())
    }

    /// The id as the client has it, which is of no use to any other principal.
    fn signed(&self, session: &str, principal: &Principal) -> String {
        let tag = self.mac(session, principal).finalize().into_bytes();
        let tag = u128::from_be_bytes(*tag.first_chunk().expect("SHA-256 has 32 bytes"));
        format!("{session}.{tag:032x}")
    }

    /// The session in an id that was signed for this principal.
    fn verified(&self, id: &HeaderValue, principal: &Principal) -> Option<HeaderValue> {
        let (session, tag) = id.to_str().ok()?.rsplit_once('.')?;
        let tag = u128::from_str_radix(tag, 16).ok()?.to_be_bytes();
        self.mac(session, principal).verify_truncated_left(&tag).ok()?;
        session.try_into().ok()
    }

    async fn respond<B>(self, request: Request<B>) -> Result<Response<McpBody>, StatusCode>
    where
        B: Body<Data: Send, Error: Display> + Send + 'static,
    {
        let (mut parts, body) = request.into_parts();
        let principal = (self.identify)(&parts).ok_or(StatusCode::UNAUTHORIZED)?;
        if let Some(given) = parts.headers.remove(SESSION) {
            let session = self.verified(&given, &principal);
            parts.headers.insert(SESSION, session.ok_or(StatusCode::NOT_FOUND)?);
        }
        parts.extensions.insert(principal.clone());
        let body = Full::new(read_within_limits(body).await?);
        let mut response = self.inner.handle(Request::from_parts(parts, body)).await;
        if let Some(session) = response.headers_mut().get_mut(SESSION) {
            let signed = self.signed(session.to_str().unwrap_or_default(), &principal);
            *session = signed.try_into().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        }
        Ok(response.map(|body| McpBody(Box::pin(body))))
    }
}

fn transport(
    server: McpServer,
    config: StreamableHttpServerConfig,
    idle_timeout: Duration,
) -> StreamableHttpService<Handler, LocalSessionManager> {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(idle_timeout);
    let handler = move || Ok(Handler::new(server.clone(), None));
    StreamableHttpService::new(handler, Arc::new(sessions), config)
}

/// rmcp limits only the bytes, and their values can take over 100 times as much room.
async fn read_within_limits(body: impl Body<Error: Display>) -> Result<Bytes, StatusCode> {
    let body = Limited::new(body.map_err(|error| error.to_string()), MAX_MESSAGE_BYTES);
    let bytes = match body.collect().await {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(StatusCode::PAYLOAD_TOO_LARGE),
        Err(_) => return Err(StatusCode::BAD_REQUEST),
    };
    if has_more_values(&String::from_utf8_lossy(&bytes), MAX_VALUES) {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
    Ok(bytes)
}

impl<B: Body<Data: Send, Error: Display> + Send + 'static> Service<Request<B>> for McpService {
    type Response = Response<McpBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<McpBody>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (responding, challenge) = (self.clone().respond(request), self.challenge.clone());
        Box::pin(async move {
            Ok(responding.await.unwrap_or_else(|status| {
                let mut refusal = Response::new(McpBody(Box::pin(status.to_string())));
                *refusal.status_mut() = status;
                if status == StatusCode::UNAUTHORIZED {
                    refusal.headers_mut().insert(WWW_AUTHENTICATE, challenge);
                }
                refusal
            }))
        })
    }
}

/// The body of an [`McpService`]'s responses.
pub struct McpBody(Pin<Box<dyn Body<Data = Bytes, Error = Infallible> + Send>>);

impl Body for McpBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.as_mut().poll_frame(cx)
    }
}

opaque_debug!(McpService, McpBody);
