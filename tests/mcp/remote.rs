//! The fixture's server over Streamable HTTP, behind a key.

use std::path::Path;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::IntoResponse;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tower_tool::mcp::McpClient;

use crate::mcp::fixture::Files;

/// A server on threads of its own, so that dropping it cuts every connection as a crash would.
pub struct Http {
    pub url: String,
    threads: Option<tokio::runtime::Runtime>,
}

impl Http {
    pub fn start(folder: &Path) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let threads = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let files = Files::new(folder);
        threads.spawn(async move {
            let sessions = Arc::new(LocalSessionManager::default());
            let service = StreamableHttpService::new(
                move || Ok(files.clone()),
                sessions,
                StreamableHttpServerConfig::default(),
            );
            let check_key =
                async |request: Request, next: Next| match request.headers().get("x-key") {
                    Some(key) if key == "open sesame" => next.run(request).await,
                    _ => StatusCode::FORBIDDEN.into_response(),
                };
            let app = axum::Router::new()
                .nest_service("/mcp", service)
                .layer(axum::middleware::from_fn(check_key));
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).await
        });
        Self { url, threads: Some(threads) }
    }

    pub fn client(&self, key: &str) -> McpClient {
        McpClient::http("remote", &self.url).header("X-Key", key)
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        self.threads.take().unwrap().shutdown_background();
    }
}
