//! The model: a bundled script, or any server that speaks OpenAI's Chat Completions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};
use tower::BoxError;
use tower_tool::event::Events;
use tower_tool::event::payload::{LlmError, LlmRequest, LlmStream};
use tower_tool::wire::{Format, Reply, ToolSet};

pub const FORMAT: Format = Format::OpenAiChat;

#[derive(Clone)]
pub struct Request {
    pub messages: Vec<Value>,
    pub tools: ToolSet,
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
    pub async fn ask(&self, request: Request, events: &Events) -> Result<Reply, BoxError> {
        let number = self.requests.fetch_add(1, Ordering::Relaxed);
        let id = (number + 1).to_string();
        events.publish(LlmRequest::new(&id, &self.name, request.messages.len() as u64));
        let show = |text: &str| events.publish(LlmStream::new(&id, text));
        let answered = self.send(number, request, show).await;
        match &answered {
            Ok(reply) => events.publish(reply.to_event(&id)),
            Err(error) => events.publish(LlmError::new(&id, error.to_string())),
        }
        answered
    }

    async fn send(
        &self,
        number: usize,
        request: Request,
        show: impl Fn(&str),
    ) -> Result<Reply, BoxError> {
        let (client, url, key) = match &*self.source {
            Source::Server { client, url, key } => (client, url, key),
            Source::Script(responses) => {
                let (status, body) = responses.get(number).ok_or("the script is over")?;
                return match StatusCode::from_u16(*status)? {
                    StatusCode::OK => Ok(request.tools.read(body.clone())?),
                    status => Err(refusal(status, body.to_string())),
                };
            }
        };
        let mut body = json!({
            "model": self.name, "messages": request.messages,
            "stream": true, "stream_options": {"include_usage": true},
        });
        if !request.tools.definitions().is_empty() {
            body["tools"] = request.tools.definitions().into();
        }
        let mut post = client.post(url.clone()).json(&body);
        if let Some(key) = key {
            post = post.bearer_auth(key);
        }
        // The cause, such as a refused connection, is in the error's sources.
        let mut response =
            post.send().await.map_err(|error| format!("{:#}", anyhow::Error::new(error)))?;
        if !response.status().is_success() {
            return Err(refusal(response.status(), response.text().await?));
        }
        let mut joiner = request.tools.joiner();
        while let Some(bytes) = response.chunk().await? {
            match joiner.push_bytes(&bytes)? {
                "" => {}
                text => show(text),
            }
        }
        Ok(joiner.finish()?)
    }
}

fn refusal(status: StatusCode, text: String) -> BoxError {
    if status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error() {
        Busy(status, text).into()
    } else {
        format!("the server sent no completion ({status}): {text}").into()
    }
}
