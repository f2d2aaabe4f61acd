//! The server as a Streamable HTTP service.

use std::convert::Infallible;
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::{Body, Frame};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tower::Service;
use tower_tool_mcp_transport::MAX_MESSAGE_BYTES;

use super::McpServer;
use super::handler::Handler;
use crate::Principal;

const SESSION: &str = "mcp-session-id";

type Identify = Arc<dyn Fn(&Parts) -> Option<Principal> + Send + Sync>;

/// An [`McpServer`] over Streamable HTTP, from [`McpServer::into_service`]. Cheap to clone.
///
/// A session serves only the principal that began it, with the same groups and attributes. Sessions
/// are kept in memory, so behind a load balancer a client must stay with one process.
#[derive(Clone)]
#[must_use]
pub struct McpService {
    inner: StreamableHttpService<Handler, LocalSessionManager>,
    identify: Identify,
    /// Signs session ids.
    key: RandomState,
}

impl McpService {
    pub(super) fn new(server: McpServer, identify: Identify) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_max_request_body_bytes(MAX_MESSAGE_BYTES)
            .with_allowed_hosts([""; 0]);
        let handler = move || Ok(Handler::new(server.clone(), None));
        let inner = StreamableHttpService::new(handler, Arc::default(), config);
        let service = Self { inner, identify, key: RandomState::new() };
        ["localhost", "127.0.0.1", "[::1]"].into_iter().fold(service, Self::allow_host)
    }

    /// Also takes requests for `host`, such as `tools.example.com`, and from its web pages.
    ///
    /// By default `Host` and `Origin` must be loopback names, so that no web page can reach a server
    /// on its visitor's machine.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        let (host, config) = (host.into(), &mut self.inner.config);
        let has_port = host.parse::<http::uri::Authority>().is_ok_and(|it| it.port().is_some());
        let port = if has_port { "" } else { ":*" };
        config.allowed_origins.extend(["http", "https"].map(|it| format!("{it}://{host}{port}")));
        config.allowed_hosts.push(host);
        self
    }

    /// The id as the client has it, which is of no use to any other principal.
    fn signed(&self, session: &str, principal: &Principal) -> String {
        let groups = Vec::from_iter(principal.groups());
        let whose = (principal.id(), groups, Vec::from_iter(principal.attributes()));
        format!("{session}.{:016x}", self.key.hash_one((session, whose)))
    }

    async fn respond<B>(self, request: Request<B>) -> Result<Response<McpBody>, StatusCode>
    where
        B: Body<Data: Send, Error: Display> + Send + 'static,
    {
        let (mut parts, body) = request.into_parts();
        let principal = (self.identify)(&parts).ok_or(StatusCode::UNAUTHORIZED)?;
        if let Some(given) = parts.headers.remove(SESSION) {
            let session = given.to_str().ok().and_then(|it| Some(it.rsplit_once('.')?.0));
            let session = session.filter(|session| given == self.signed(session, &principal));
            let session = session.and_then(|session| HeaderValue::try_from(session).ok());
            parts.headers.insert(SESSION, session.ok_or(StatusCode::NOT_FOUND)?);
        }
        parts.extensions.insert(principal.clone());
        let mut response = self.inner.handle(Request::from_parts(parts, body)).await;
        if let Some(session) = response.headers_mut().get_mut(SESSION) {
            let signed = self.signed(session.to_str().unwrap_or_default(), &principal);
            *session = signed.try_into().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        }
        Ok(response.map(|body| McpBody(Box::pin(body))))
    }
}

impl<B: Body<Data: Send, Error: Display> + Send + 'static> Service<Request<B>> for McpService {
    type Response = Response<McpBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<McpBody>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let responding = self.clone().respond(request);
        Box::pin(async move {
            Ok(responding.await.unwrap_or_else(|status| {
                let mut refusal = Response::new(McpBody(Box::pin(status.to_string())));
                *refusal.status_mut() = status;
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
