//! The model: a bundled script, or any server that speaks OpenAI's Chat Completions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};
use tower::BoxError;
use tower_tool::event::Events;
use tower_tool::event::payload::{LlmError, LlmRequest, LlmResponse, Usage};
use tower_tool::wire::{Format, Reply};

pub const FORMAT: Format = Format::OpenAiChat;

#[derive(Clone)]
pub struct Request {
    pub messages: Vec<Value>,
    pub tools: Vec<Value>,
}

#[derive(Clone)]
pub struct Response {
    pub reply: Reply,
    pub finish_reason: String,
}

/// A failure that may pass.
#[derive(Debug, thiserror::Error)]
#[error("the server answered {0}: {1}")]
pub struct Busy(StatusCode, String);

#[derive(Clone)]
pub struct Model {
    name: String,
    source: Arc<Source>,
    requests: Arc<AtomicUsize>,
}

enum Source {
    Script(Vec<(u16, Value)>),
    Server { client: Client, url: Url, key: Option<String> },
}

impl Model {
    pub fn script() -> Result<Self, BoxError> {
        Ok(Self::new(
            "script".into(),
            Source::Script(serde_json::from_str(include_str!("script.json"))?),
        ))
    }

    pub fn server(mut url: Url, name: String, key: Option<String>) -> Result<Self, BoxError> {
        let no_http = |()| "--base-url must start with http:// or https://";
        url.path_segments_mut().map_err(no_http)?.pop_if_empty().extend(["chat", "completions"]);
        let client = Client::builder().timeout(Duration::from_secs(300)).build()?;
        Ok(Self::new(name, Source::Server { client, url, key }))
    }

    fn new(name: String, source: Source) -> Self {
        Self { name, source: Arc::new(source), requests: Arc::default() }
    }

    /// Sends one request, and publishes its `llm.*` events.
    pub async fn ask(&self, request: Request, events: &Events) -> Result<Response, BoxError> {
        let number = self.requests.fetch_add(1, Ordering::Relaxed);
        let id = (number + 1).to_string();
        events.publish(LlmRequest::new(&id, &self.name, request.messages.len() as u64));
        let answered = async {
            let body = self.send(number, request).await?;
            let tokens = |kind: &str| body["usage"][kind].as_u64().unwrap_or_default();
            let usage = Usage::new(tokens("prompt_tokens"), tokens("completion_tokens"));
            let finish_reason =
                body["choices"][0]["finish_reason"].as_str().unwrap_or("stop").to_owned();
            let reply = FORMAT.read(body)?;
            events.publish(LlmResponse::new(&id, &self.name, &finish_reason, usage));
            Ok(Response { reply, finish_reason })
        };
        answered
            .await
            .inspect_err(|error: &BoxError| events.publish(LlmError::new(&id, error.to_string())))
    }

    async fn send(&self, number: usize, request: Request) -> Result<Value, BoxError> {
        let (status, text) = match &*self.source {
            Source::Script(responses) => {
                let (status, body) = responses.get(number).ok_or("the script is over")?;
                (StatusCode::from_u16(*status)?, body.to_string())
            }
            Source::Server { client, url, key } => {
                let mut body = json!({"model": self.name, "messages": request.messages});
                if !request.tools.is_empty() {
                    body["tools"] = request.tools.into();
                }
                let mut post = client.post(url.clone()).json(&body);
                if let Some(key) = key {
                    post = post.bearer_auth(key);
                }
                // The cause, such as a refused connection, is in the error's sources.
                let response = post
                    .send()
                    .await
                    .map_err(|error| format!("{:#}", anyhow::Error::new(error)))?;
                (response.status(), response.text().await?)
            }
        };
        if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
            return Err(Busy(status, text).into());
        }
        match serde_json::from_str(&text) {
            Ok(body) if status.is_success() => Ok(body),
            _ => Err(format!("the server sent no completion ({status}): {text}").into()),
        }
    }
}
