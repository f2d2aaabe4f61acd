//! The client's side of Streamable HTTP, which carries messages without changing their values.

use std::collections::HashMap;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, WWW_AUTHENTICATE,
};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, redirect};
use sse_stream::SseStream;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower_tool_redact::Redactor;
use tower_tool_text::quoted;

use super::headers::{Headers, SESSION};
use super::token::{Refusal, Tokens};
use super::{Address, Credentials, Outbox, Received, TO_FINISH, TO_OBEY, text_of};
use crate::jsonrpc::{Body, Envelope, Frame, Id, Message};
use crate::{MAX_MESSAGE_BYTES, too_long};

const EVENTS: &str = "text/event-stream";
const CONNECT_WITHIN: Duration = Duration::from_secs(30);

/// How long later messages wait for the server to accept a notification or a response.
const ACCEPT_WITHIN: Duration = Duration::from_secs(5);

/// The wait before a stream is opened again, unless the server names another, and the longest.
const RETRY_AFTER: Duration = Duration::from_secs(1);
const RETRY_WITHIN: Duration = Duration::from_secs(30);

/// How often in a row the stream of a request is resumed in vain before the request fails.
const MAX_RESUMPTIONS: u32 = 2;

struct Http {
    client: Client,
    url: Url,
    tokens: Option<Arc<dyn Tokens>>,
    credentials: Credentials,
    redactor: Redactor,
    headers: Mutex<Headers>,
    incoming: mpsc::Sender<Received>,
    /// Fires when the server has forgotten the session.
    expired: CancellationToken,
}

/// One stream of events, across the responses that carry it.
#[derive(Default)]
struct Exchange {
    method: String,
    /// The requests that it has yet to answer.
    unanswered: Vec<Id>,
    last_event: Option<String>,
    retry_after: Option<Duration>,
}

/// The work of sending what `outbox` gets, and what comes back.
pub(super) fn open(
    Address { url, headers, tokens }: &Address,
    outbox: Arc<Outbox>,
    credentials: Credentials,
    redactor: Redactor,
) -> io::Result<(impl Future<Output = ()> + use<>, impl Stream<Item = Received> + use<>)> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        io::Error::other("the MCP server's address is not an http:// or https:// URL")
    })?;
    let mut fixed = HeaderMap::new();
    for (name, value) in headers {
        let invalid = || {
            io::Error::other(format!("the header {} has an invalid name or value", quoted(name)))
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        fixed.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    let tokens = tokens.clone().filter(|_| !fixed.contains_key(AUTHORIZATION));
    // A redirect would take the headers, which are credentials, to another address.
    let client = Client::builder().default_headers(fixed).redirect(redirect::Policy::none());
    let client = client.connect_timeout(CONNECT_WITHIN).build();
    let client = client.map_err(|error| io::Error::other(describe(error)))?;
    let (incoming, mut received) = mpsc::channel(1);
    let (headers, expired) = Default::default();
    let http =
        Arc::new(Http { client, url, tokens, credentials, redactor, headers, incoming, expired });
    Ok((http.run(outbox), stream::poll_fn(move |cx| received.poll_recv(cx))))
}

/// With its causes, and without the address, which may hold a secret.
fn describe(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}

impl Http {
    async fn run(self: Arc<Self>, outbox: Arc<Outbox>) {
        let (mut posts, mut listener) = (JoinSet::new(), JoinSet::new());
        let mut requests = HashMap::<Id, AbortHandle>::new();
        while let Some(Some(line)) = self.expired.run_until_cancelled(outbox.next()).await {
            if std::iter::from_fn(|| posts.try_join_next()).count() > 0 {
                requests.retain(|_, post| !post.is_finished());
            }
            let (request, exchange, cancelled) = self.prepare(text_of(line));
            let (id, method) = (exchange.unanswered.first().cloned(), exchange.method.clone());
            let post = self.clone().post(request, exchange);
            // What follows `initialize` needs the session's id, which comes with the response.
            if let Some(id) = id.filter(|_| method != "initialize") {
                requests.insert(id, posts.spawn(post));
                continue;
            }
            // With no session, closing a request's stream is what cancels it.
            if cancelled.is_none() || !self.headers.lock().is_stateless() {
                // Later messages must not overtake this one.
                let mut post = Box::pin(post);
                let limit = if method == "initialize" { CONNECT_WITHIN } else { ACCEPT_WITHIN };
                if timeout(limit, &mut post).await.is_err() {
                    posts.spawn(post);
                }
            }
            cancelled.and_then(|id| requests.remove(&id)).inspect(|post| post.abort());
            if method == "notifications/initialized" && listener.is_empty() {
                listener.spawn(self.clone().listen());
            }
        }
        outbox.close();
        let _ = timeout(TO_FINISH, async { while posts.join_next().await.is_some() {} }).await;
        let headers = self.headers.lock().of_session();
        if headers.contains_key(SESSION) && !self.expired.is_cancelled() {
            let _ =
                timeout(TO_OBEY, self.send(self.client.delete(self.url.clone()).headers(headers)))
                    .await;
        }
    }

    /// The POST that carries `text`, what it waits for, and the request that it cancels.
    fn prepare(&self, text: String) -> (RequestBuilder, Exchange, Option<Id>) {
        let (mut exchange, mut cancelled) = (Exchange::default(), None);
        let frame = Frame::parse(text).unwrap_or_default();
        let headers = match frame.single() {
            Some(message) => {
                exchange.method = message.method.clone().unwrap_or_default();
                cancelled = message.cancelled_id();
                self.headers.lock().of(message)
            }
            None => self.headers.lock().of_session(),
        };
        let requests = frame.messages.iter().filter(|message| message.method.is_some());
        exchange.unanswered = requests.filter_map(|request| request.id.clone()).collect();
        let request = (self.client.post(self.url.clone()).headers(headers))
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json");
        (request.body(frame.into_line().unwrap_or_default()), exchange, cancelled)
    }

    async fn post(self: Arc<Self>, request: RequestBuilder, mut exchange: Exchange) {
        let is_request = !exchange.unanswered.is_empty();
        let mut outcome = self.fetch(request, &mut exchange).await;
        let mut in_vain = 0;
        // A server may close a stream at any time, and expects the client to resume it.
        while !exchange.unanswered.is_empty()
            && exchange.last_event.is_some()
            && in_vain < MAX_RESUMPTIONS
        {
            sleep(exchange.retry_after.unwrap_or(RETRY_AFTER)).await;
            let before = exchange.last_event.clone();
            outcome = self.fetch(self.get(&exchange), &mut exchange).await;
            in_vain =
                if outcome.is_ok() && exchange.last_event != before { 0 } else { in_vain + 1 };
        }
        match outcome {
            Err(Fault { text, .. }) if !is_request => {
                let problem = format!("the server did not take a message: {text}");
                self.emit(Received::Lost(None, problem)).await;
            }
            outcome => {
                let problem = outcome.err().map(|fault| fault.text);
                let problem = problem.unwrap_or("the server sent no response".into());
                for id in exchange.unanswered {
                    self.emit(Received::Lost(Some(Envelope::Response(id)), problem.clone())).await;
                }
            }
        }
    }

    /// Keeps open the stream for what the server says of its own accord, if it offers one.
    async fn listen(self: Arc<Self>) {
        let (mut exchange, mut wait) = (Exchange::default(), RETRY_AFTER);
        loop {
            wait = match self.fetch(self.get(&exchange), &mut exchange).await {
                Ok(()) => exchange.retry_after.unwrap_or(RETRY_AFTER),
                Err(fault) if fault.is_refusal => return,
                Err(_) => RETRY_WITHIN.min(wait * 2),
            };
            sleep(wait).await;
        }
    }

    fn get(&self, exchange: &Exchange) -> RequestBuilder {
        let request = self.client.get(self.url.clone()).headers(self.headers.lock().of_session());
        let request = request.header(ACCEPT, EVENTS);
        match &exchange.last_event {
            Some(id) => request.header("last-event-id", id),
            None => request,
        }
    }

    /// Sends `request` with the current token, and once more if a 401 leads to another.
    async fn send(&self, request: RequestBuilder) -> Result<Response, String> {
        let Some(tokens) = &self.tokens else { return request.send().await.map_err(describe) };
        let send_with = |token: &Option<String>| {
            let request = request.try_clone().expect("the body is text");
            token.iter().for_each(|token| self.credentials.add(token, &self.redactor));
            token.iter().fold(request, RequestBuilder::bearer_auth).send()
        };
        let redacted = |text: String| self.redactor.redact(&text).to_string();
        let token = tokens.clone().next(None).await.map_err(redacted)?;
        let response = send_with(&token).await.map_err(describe)?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let refusal = Refusal { token: token.clone(), challenge: challenge(&response) };
        match tokens.clone().next(Some(refusal)).await.map_err(redacted)? {
            fresh @ Some(_) if fresh != token => send_with(&fresh).await.map_err(describe),
            _ => Ok(response),
        }
    }

    /// Makes one HTTP request, and passes on the messages of its response.
    async fn fetch(&self, request: RequestBuilder, exchange: &mut Exchange) -> Result<(), Fault> {
        let response = self.send(request).await?;
        let (status, challenge) = (response.status(), challenge(&response));
        if exchange.method == "initialize" && status.is_success() {
            let mut headers = self.headers.lock();
            headers.session = response.headers().get(SESSION).cloned().or(headers.session.take());
        }
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        if status.is_success() && kind.is_some_and(|kind| kind.starts_with(EVENTS)) {
            return Ok(self.read_events(response, exchange).await?);
        }
        let body = read_body(response).await?;
        if status.is_success() {
            if !body.trim().is_empty() && !exchange.unanswered.is_empty() {
                self.deliver(body, exchange).await;
            }
            return Ok(());
        }
        let mut text = format!("the server answered with HTTP {status}");
        if status == StatusCode::UNAUTHORIZED || !challenge.is_empty() {
            text.extend((!challenge.is_empty()).then(|| format!(" ({challenge})")));
            let advice = self.tokens.as_ref().and_then(|tokens| tokens.advice(&challenge));
            text.extend(advice.map(|advice| format!("; {advice}")));
            return Err(Fault { text: self.redactor.redact(&text).to_string(), is_refusal: true });
        }
        // Servers with no stream of their own answer the GET for it with 404 too.
        let is_post = !exchange.method.is_empty();
        if status == StatusCode::NOT_FOUND && is_post && self.headers.lock().session.is_some() {
            self.expired.cancel();
            text.push_str(", so it has ended the session");
        } else if let (Ok(refusal), [id]) = (Message::parse(&body), &*exchange.unanswered)
            && refusal.is_protocol()
            && refusal.kind == Body::Error
        {
            // It often has no id, since it was refused before it was read.
            self.deliver(refusal.with_id(id).into(), exchange).await;
        }
        Err(Fault { text, is_refusal: !status.is_server_error() })
    }

    async fn read_events(&self, response: Response, exchange: &mut Exchange) -> Result<(), String> {
        let (is_request, since_event) = (!exchange.unanswered.is_empty(), AtomicUsize::new(0));
        let chunks = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(describe(error)))?;
            let held = since_event.fetch_add(chunk.len(), Ordering::Relaxed);
            if held > MAX_MESSAGE_BYTES { Err(io::Error::other(too_long())) } else { Ok(chunk) }
        });
        let mut events = pin!(SseStream::from_bytes_stream(chunks));
        while let Some(event) = events.next().await {
            if since_event.swap(0, Ordering::Relaxed) > MAX_MESSAGE_BYTES {
                // Resuming would only bring the same message again.
                exchange.last_event = None;
                return Err(too_long());
            }
            let event = event.map_err(|error| format!("the stream of events broke: {error}"))?;
            exchange.last_event = event.id.or(exchange.last_event.take());
            let retry_after = event.retry.map(|ms| RETRY_WITHIN.min(Duration::from_millis(ms)));
            exchange.retry_after = retry_after.or(exchange.retry_after);
            if let Some(data) = event.data.filter(|data| !data.trim().is_empty())
                && event.event.is_none_or(|kind| kind == "message")
            {
                self.deliver(data, exchange).await;
            }
            if is_request && exchange.unanswered.is_empty() {
                break;
            }
        }
        Ok(())
    }

    async fn deliver(&self, mut text: String, exchange: &mut Exchange) {
        // In JSON a line break can only be white space.
        if text.contains('\n') || text.contains('\r') {
            text = text.trim().replace(['\n', '\r'], " ");
        }
        let received = Received::of_text(text);
        if let Received::Frame(frame) = &received {
            for response in frame.messages.iter().filter(|message| message.is_response()) {
                exchange.unanswered.retain(|id| Some(id) != response.id.as_ref());
                self.headers.lock().learn(&exchange.method, response);
            }
        }
        self.emit(received).await;
    }

    async fn emit(&self, received: Received) {
        // It fails only once nobody reads any more.
        let _ = self.incoming.send(received).await;
    }
}

fn challenge(response: &Response) -> String {
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    Vec::from_iter(challenges.filter_map(|challenge| challenge.to_str().ok())).join(", ")
}

struct Fault {
    text: String,
    /// The server will not do it, however often we ask.
    is_refusal: bool,
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self { text, is_refusal: false }
    }
}

async fn read_body(mut response: Response) -> Result<String, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(too_long());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(text_of(body))
}
