//! Streams of server-sent events: a request's, the server's own, and that of HTTP+SSE.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, Response};
use sse_stream::{Sse, SseStream};
use tokio::time::{sleep, timeout};

use super::exchange::Exchange;
use super::fault::{Fault, HEADER_MISMATCH, describe};
use super::{FIRST_WAIT, Http, LONGEST_WAIT};
use crate::jsonrpc::Code;
use crate::peer::Cause;
use crate::transport::Received;
use crate::{MAX_MESSAGE_BYTES, too_long};

const EVENTS: &str = "text/event-stream";

/// How long a server of HTTP+SSE may take to say where messages go.
const ENDPOINT_WITHIN: Duration = Duration::from_secs(10);

/// The errors by which a server of 2026-07-28 is known.
const MODERN_ERRORS: [i32; 4] = [HEADER_MISMATCH, -32021, -32022, Code::MethodNotFound as i32];

type Events = BoxStream<'static, Result<Sse, String>>;

/// How far a stream has been read, across the responses that carry it.
#[derive(Default)]
pub(super) struct Position {
    pub(super) last_event: Option<String>,
    retry: Option<Duration>,
}

impl Position {
    /// The wait before the stream is opened again.
    pub(super) fn wait(&self) -> Duration {
        self.retry.unwrap_or(FIRST_WAIT).min(LONGEST_WAIT)
    }
}

pub(super) fn has_events(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let essence = kind.and_then(|kind| kind.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case(EVENTS))
}

fn events_of(response: Response) -> Events {
    let since_event = Arc::new(AtomicUsize::new(0));
    let counter = since_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(describe(error)))?;
        let held = counter.fetch_add(chunk.len(), Ordering::Relaxed);
        if held > MAX_MESSAGE_BYTES { Err(io::Error::other(too_long())) } else { Ok(chunk) }
    });
    let events = SseStream::from_bytes_stream(chunks).map(move |event| {
        if since_event.swap(0, Ordering::Relaxed) > MAX_MESSAGE_BYTES {
            return Err(too_long());
        }
        event.map_err(|error| format!("the stream of events broke: {error}"))
    });
    events.boxed()
}

impl Http {
    /// Passes on the messages of `response`, until it ends or `exchange` has its answers.
    pub(super) async fn read_events(
        &self,
        response: Response,
        position: &mut Position,
        exchange: Option<&Exchange>,
    ) -> Result<(), String> {
        self.pass_on(events_of(response), position, exchange).await
    }

    async fn pass_on(
        &self,
        mut events: Events,
        position: &mut Position,
        exchange: Option<&Exchange>,
    ) -> Result<(), String> {
        while exchange.is_none_or(Exchange::is_waiting)
            && let Some(event) = events.next().await
        {
            // Resuming would only bring a message that is too long again.
            let event =
                event.inspect_err(|why| _ = position.last_event.take_if(|_| *why == too_long()))?;
            position.last_event = event.id.or(position.last_event.take());
            position.retry = event.retry.map(Duration::from_millis).or(position.retry);
            if let Some(data) = event.data.filter(|data| !data.trim().is_empty())
                && event.event.is_none_or(|kind| kind == "message")
            {
                self.deliver(data).await;
            }
        }
        Ok(())
    }

    pub(super) async fn get(&self, position: &Position) -> Result<Response, Fault> {
        let headers = self.session.lock().headers.of_session();
        let mut request = self.client.request(Method::GET, None).headers(headers);
        if let Some(id) = &position.last_event {
            request = request.header("last-event-id", id);
        }
        let response = self.client.send(request.header(ACCEPT, EVENTS)).await?;
        if has_events(&response) { Ok(response) } else { Err(Fault::of_status(&response)) }
    }

    pub(super) fn start_listening(self: &Arc<Self>) {
        let listener = &mut self.session.lock().listener;
        if listener.is_empty() {
            listener.spawn(self.clone().listen());
        }
    }

    /// Keeps open the stream for what the server says of its own accord, if it offers one.
    async fn listen(self: Arc<Self>) {
        let (mut position, mut backoff) = (Position::default(), FIRST_WAIT);
        let (mut was_open, mut has_gap) = (false, false);
        loop {
            let fault = match self.get(&position).await {
                Ok(response) => {
                    if has_gap {
                        self.outdate().await;
                    }
                    has_gap = self.read_events(response, &mut position, None).await.is_err();
                    if has_gap {
                        self.outdate().await;
                    }
                    (was_open, backoff) = (true, FIRST_WAIT);
                    sleep(position.wait()).await;
                    continue;
                }
                Err(fault) => fault,
            };
            if (was_open || has_gap) && self.has_lost_session(&fault).await {
                return self.lost().cancel();
            }
            // A person may log in again, and a server may have forgotten only where we were.
            let may_mend = fault.is_temporary()
                || was_open && matches!(fault.cause, Some(Cause::Unauthorized))
                || position.last_event.take().is_some();
            if !may_mend {
                if was_open {
                    let why = format!("the server no longer offers its own stream: {}", fault.why);
                    self.emit(Received::Lost(None, why)).await;
                }
                return;
            }
            sleep(backoff.max(fault.retry_after.unwrap_or_default())).await;
            (has_gap, backoff) = (true, LONGEST_WAIT.min(backoff * 2));
        }
    }

    /// Opens the stream of HTTP+SSE, after `refusal` of the first POST. The session lasts as long
    /// as that stream, which carries all that the server sends.
    pub(super) async fn fall_back_to_sse(self: &Arc<Self>, refusal: Fault) -> Result<(), Fault> {
        let is_modern = refusal.code().is_some_and(|code| MODERN_ERRORS.contains(&code));
        if is_modern || self.session.lock().sse_endpoint.is_some() {
            return Err(refusal);
        }
        let opening = async {
            let mut events = events_of(self.get(&Position::default()).await?);
            while let Some(event) = events.next().await.transpose()? {
                if let Some(data) = event.data {
                    let is_endpoint = event.event.is_some_and(|kind| kind == "endpoint");
                    return Ok(is_endpoint.then_some((data, events)));
                }
            }
            Ok::<_, Fault>(None)
        };
        let (endpoint, events) = match timeout(ENDPOINT_WITHIN, opening).await {
            Ok(Ok(Some(opened))) => opened,
            Ok(Err(fault @ Fault { cause: Some(Cause::Unauthorized | Cause::Busy(_)), .. })) => {
                return Err(fault);
            }
            _ => return Err(refusal),
        };
        let endpoint = self.client.resolve(endpoint.trim()).ok_or_else(|| {
            Fault::new("the server wants its messages sent to another origin", Cause::Undeliverable)
        })?;
        let (http, mut session) = (self.clone(), self.session.lock());
        let lost = session.lost.clone().drop_guard();
        session.sse_endpoint = Some(endpoint);
        session.listener.spawn(async move {
            if let Err(why) = http.pass_on(events, &mut Position::default(), None).await {
                http.emit(Received::Lost(None, why)).await;
            }
            drop(lost);
        });
        Ok(())
    }
}
