//! A Chat Completions server on loopback, which plays a script. Both packages' tests use it.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::post};
use serde_json::Value;

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Server {
    /// Gives these bodies in turn.
    pub async fn start(content_type: &'static str, bodies: Vec<String>) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let answer = move |Json(request): Json<Value>| async move {
            let mut seen = seen.lock().unwrap();
            seen.push(request);
            ([("content-type", content_type)], bodies[seen.len() - 1].clone())
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let routes = Router::new().route("/v1/chat/completions", post(answer));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}
