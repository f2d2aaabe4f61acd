//! Reaching a server, and agreeing on a protocol version.

use std::sync::Arc;

use futures_util::FutureExt;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig as HttpConfig;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tower::BoxError;

use super::connection::{Connection, Handler};
use crate::call::error::describe;
use crate::mcp::MAX_MESSAGE_BYTES;
use crate::mcp::process::{Launcher, TO_OBEY};
use crate::util::text::quoted;

pub(super) enum Transport {
    Stdio(Box<Launcher>),
    Http { url: String, headers: Vec<(String, String)> },
}

/// Why one try to connect failed.
enum Failure {
    /// The server answered with an error.
    Refused(String),
    Broken(BoxError),
}

impl Transport {
    /// Tries `initialize` first: some older servers end at any other first request.
    pub(super) async fn connect(&mut self) -> Result<Arc<Connection>, BoxError> {
        let refusal = match self.open(ClientLifecycleMode::Initialize).await {
            Ok(connection) => return Ok(connection),
            Err(Failure::Broken(error)) => return Err(error),
            Err(Failure::Refused(refusal)) => refusal,
        };
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let stateless = self.open(ClientLifecycleMode::Discover { preferred_versions }).await;
        stateless.map_err(|_| format!("the MCP server refused the connection: {refusal}").into())
    }

    async fn open(&mut self, lifecycle: ClientLifecycleMode) -> Result<Arc<Connection>, Failure> {
        let handler = Handler::default();
        match self {
            Self::Stdio(launcher) => {
                let (mut process, pipes) =
                    launcher.spawn().map_err(|error| Failure::Broken(error.into()))?;
                let transport = AsyncRwTransport::new(pipes.stdout, pipes.stdin)
                    .with_max_line_length(MAX_MESSAGE_BYTES);
                let failure = tokio::select! {
                    opened = handler.serve_with_lifecycle(transport, lifecycle) => match opened {
                        Ok(service) => return Ok(Connection::new(service, Some(process))),
                        Err(error) => Failure::from(error),
                    },
                    // Its last words may still be in the pipe, which its own child may keep open.
                    () = process.exited().then(|_| sleep(TO_OBEY)) => Failure::Broken("the MCP server ended before it answered".into()),
                };
                Err(match (failure, timeout(TO_OBEY, process.exited()).await) {
                    (Failure::Broken(error), Ok(Some(status))) => {
                        Failure::Broken(format!("{error} ({status})").into())
                    }
                    (failure, _) => failure,
                })
            }
            Self::Http { url, headers } => {
                let config = http_config(url, headers).map_err(Failure::Broken)?;
                let transport = StreamableHttpClientTransport::from_config(config);
                Ok(Connection::new(handler.serve_with_lifecycle(transport, lifecycle).await?, None))
            }
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        let problem = match error {
            ClientInitializeError::JsonRpcError(refusal) => {
                return Self::Refused(refusal.message.into());
            }
            ClientInitializeError::ConnectionClosed(_) => "it closed the connection".to_owned(),
            ClientInitializeError::TransportError { error, .. } => describe(&*error.error),
            other => describe(&other),
        };
        Self::Broken(format!("cannot connect to the MCP server: {problem}").into())
    }
}

fn http_config(url: &str, headers: &[(String, String)]) -> Result<HttpConfig, BoxError> {
    if !reqwest::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err("the MCP server's address is not an http:// or https:// URL".into());
    }
    let mut config = HttpConfig::with_uri(url)
        // Limits are the business of the layers.
        .max_concurrent_requests(Semaphore::MAX_PERMITS)
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    for (name, value) in headers {
        let invalid = || format!("the header {} has an invalid name or value", quoted(name));
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        config.custom_headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    // The default tries for ever, and so a call to a dead server would never end.
    let mut retry = ExponentialBackoff::default();
    retry.max_times = Some(2);
    config.retry_config = Arc::new(retry);
    Ok(config)
}
