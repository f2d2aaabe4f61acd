//! A remote server whose every response the test chooses.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

/// A request that the server got.
#[derive(Clone, Debug)]
pub struct Asked {
    /// That of the message, or else that of HTTP.
    pub method: String,
    pub message: Value,
    pub at: Instant,
    /// How many requests with this method came before.
    pub earlier: usize,
    headers: HeaderMap,
}

impl Asked {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn response(&self, result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.message["id"], "result": result })
    }

    pub fn answer(&self, result: Value) -> Response {
        axum::Json(self.response(result)).into_response()
    }

    /// What a plain server answers, which has one tool and no stream of its own.
    pub fn as_usual(&self) -> Response {
        match &*self.method {
            "initialize" => self.answer(greeting("2025-11-25")),
            "tools/list" => self.answer(json!({ "tools": [{ "name": "add" }] })),
            "tools/call" => self.answer(json!({ "content": [{ "type": "text", "text": "done" }] })),
            "GET" | "DELETE" => status(405),
            _ if self.message["id"].is_null() => status(202),
            _ => self.answer(json!({})),
        }
    }
}

pub fn greeting(version: &str) -> Value {
    json!({ "protocolVersion": version, "capabilities": { "tools": {} } })
}

pub fn status(code: u16) -> Response {
    StatusCode::from_u16(code).unwrap().into_response()
}

pub fn with_header(name: &'static str, value: &str, mut response: Response) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

/// A stream that ends after `text`.
pub fn events(text: String) -> Response {
    with_header("content-type", "Text/Event-Stream; charset=utf-8", text.into_response())
}

/// A stream that stays open after `text`.
pub fn open_events(text: String) -> Response {
    let body = stream::iter([Ok::<_, Infallible>(text)]).chain(stream::pending());
    with_header("content-type", "text/event-stream", Body::from_stream(body).into_response())
}

pub struct Mock {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
    threads: Option<tokio::runtime::Runtime>,
}

impl Mock {
    pub fn start(respond: impl Fn(&Asked) -> Response + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let (asked, respond) = (Arc::<Mutex<Vec<Asked>>>::default(), Arc::new(respond));
        let log = asked.clone();
        let handler = move |verb: Method, headers: HeaderMap, body: String| async move {
            let message: Value = serde_json::from_str(&body).unwrap_or_default();
            let method = message["method"].as_str().unwrap_or(verb.as_str()).to_owned();
            let mut log = log.lock().unwrap();
            let earlier = log.iter().filter(|asked| asked.method == method).count();
            log.push(Asked { method, message, at: Instant::now(), earlier, headers });
            respond(log.last().unwrap())
        };
        let mut threads = tokio::runtime::Builder::new_multi_thread();
        let threads = threads.worker_threads(1).enable_all().build().unwrap();
        threads.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(handler)).await
        });
        Self { url, asked, threads: Some(threads) }
    }

    /// The requests so far that `is_wanted`.
    pub fn all(&self, is_wanted: impl Fn(&Asked) -> bool) -> Vec<Asked> {
        self.asked.lock().unwrap().iter().filter(|asked| is_wanted(asked)).cloned().collect()
    }

    pub fn got(&self, method: &str) -> Vec<Asked> {
        self.all(|asked| asked.method == method)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.threads.take().unwrap().shutdown_background();
    }
}
