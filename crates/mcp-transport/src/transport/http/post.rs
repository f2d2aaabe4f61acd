//! Posting one message, until it has its response or has failed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use tokio::time::{Instant, sleep};

use super::client::read_body;
use super::exchange::Exchange;
use super::fault::{Fault, HEADER_MISMATCH};
use super::headers::SESSION;
use super::streams::{Position, has_events};
use super::{ACCEPT_WITHIN, FIRST_WAIT, Http, INITIALIZE, LONGEST_WAIT};
use crate::OnDrop;
use crate::jsonrpc::{Code, Envelope};
use crate::peer::{Cause, Decline};
use crate::transport::{Received, TO_FINISH};

/// How often in a row a message is posted again, or its stream is resumed, in vain.
const MAX_REPEATS: u32 = 2;

impl Http {
    pub(super) async fn post(self: Arc<Self>, exchange: Arc<Exchange>) {
        let (lost, is_request) = (self.lost(), exchange.is_waiting());
        let given_up = async {
            lost.cancelled().await;
            // The requests that are under way can still learn that they were not taken.
            sleep(TO_FINISH).await;
        };
        let outcome = tokio::select! {
            outcome = self.carry(&exchange) => outcome,
            () = given_up => Err(Fault::no_session().why.into()),
        };
        match outcome {
            Err(Fault { cause: Some(Cause::Outdated), .. }) if lost.is_cancelled() => {
                self.session.lock().untaken.push(exchange);
            }
            Err(fault) if !is_request => {
                let problem = format!("the server did not take a message: {}", fault.why);
                self.emit(Received::Lost(None, problem)).await;
            }
            Err(fault) => self.fail(&exchange, fault).await,
            Ok(()) => {}
        }
    }

    /// Gives an error for each request that has no response.
    pub(super) async fn fail(&self, exchange: &Exchange, fault: Fault) {
        let ids = exchange.unanswered();
        let is_servers_to_explain =
            matches!(fault.cause, None | Some(Cause::NotUnderstood | Cause::Undeliverable));
        if let (Some(error), [id], true) = (&fault.error, &*ids, is_servers_to_explain) {
            // It often has no id, since it was refused before it was read.
            return self.deliver(error.with_id(id).into()).await;
        }
        for id in ids {
            let why = fault.why.clone();
            self.emit(match fault.cause {
                Some(cause) => Received::Declined(id, Decline { why, cause }),
                None => Received::Lost(Some(Envelope::Response(id)), why),
            })
            .await;
        }
    }

    /// Succeeds once the server has taken the line, and has answered each request in it.
    pub(super) async fn carry(self: &Arc<Self>, exchange: &Arc<Exchange>) -> Result<(), Fault> {
        let ids = exchange.unanswered();
        self.awaited.lock().extend(ids.into_iter().map(|id| (id, exchange.clone())));
        let _forget = OnDrop(|| {
            exchange.unanswered().iter().for_each(|id| _ = self.awaited.lock().remove(id));
        });
        let response = self.hand_over(exchange).await?;
        if !exchange.is_waiting() {
            return Ok(());
        } else if self.session.lock().sse_endpoint.is_some() {
            exchange.answered.cancelled().await;
            return Ok(());
        }
        let mut outcome = self.read_response(response, exchange).await;
        let mut wait = FIRST_WAIT;
        // From 2026-07-28 a subscription is one long request, which ends with a restart.
        while exchange.is_waiting() && exchange.is_subscribed.load(Ordering::Relaxed) {
            self.outdate().await;
            sleep(wait).await;
            match self.offer(exchange).await {
                Ok(response) => {
                    (outcome, wait) = (self.read_response(response, exchange).await, FIRST_WAIT);
                }
                Err(fault) if fault.is_temporary() => {
                    wait = LONGEST_WAIT.min(wait * 2).max(fault.retry_after.unwrap_or_default());
                }
                Err(fault) => return Err(fault),
            }
        }
        if exchange.is_waiting() {
            return Err(outcome.err().unwrap_or("the server sent no response".into()).into());
        }
        Ok(())
    }

    /// Posts until the server takes the line, where waiting or the older transport can help.
    async fn hand_over(self: &Arc<Self>, exchange: &Exchange) -> Result<Response, Fault> {
        for _ in 0..MAX_REPEATS {
            let fault = match self.offer(exchange).await {
                Ok(response) => return Ok(response),
                Err(fault) => fault,
            };
            match fault.cause {
                Some(Cause::Busy(wait)) if !exchange.is_call() && wait <= Some(ACCEPT_WITHIN) => {
                    sleep(wait.unwrap_or(FIRST_WAIT)).await;
                }
                Some(Cause::NotUnderstood) if exchange.method() == INITIALIZE => {
                    self.fall_back_to_sse(fault).await?;
                }
                _ => return Err(fault),
            }
        }
        self.offer(exchange).await
    }

    /// One POST, unless it is known to be in vain.
    async fn offer(&self, exchange: &Exchange) -> Result<Response, Fault> {
        if self.lost().is_cancelled() {
            return Err(Fault::no_session());
        } else if let Some(wait) = self.pause_left(exchange) {
            return Err(Fault::new("the server has asked us to wait", Cause::Busy(Some(wait))));
        }
        let mut fault = match self.client.send(self.request_for(exchange)).await {
            Ok(response) => {
                if exchange.method() == INITIALIZE {
                    self.session.lock().headers.session = response.headers().get(SESSION).cloned();
                }
                return Ok(response);
            }
            Err(fault) => fault,
        };
        if let Some(wait) = fault.retry_after {
            let (mut pauses, now) = (self.pauses.lock(), Instant::now());
            pauses.retain(|_, until| *until > now);
            pauses.insert(exchange.topic(), now + wait);
        }
        // A server may also give this status to its answer, as for an unknown resource.
        let is_not_found = fault.status == Some(StatusCode::NOT_FOUND) && !fault.answers(exchange);
        let has_session = !self.is_stateless() && self.session.lock().is_known_to_server();
        if has_session && (is_not_found || self.has_lost_session(&fault).await) {
            self.lost().cancel();
            return Err(Fault::no_session());
        }
        let is_mismatch =
            fault.status == Some(StatusCode::BAD_REQUEST) && fault.code() == Some(HEADER_MISMATCH);
        if is_mismatch && exchange.is_call() {
            self.outdate().await;
            fault.cause = Some(Cause::Outdated);
        }
        Err(fault)
    }

    fn pause_left(&self, exchange: &Exchange) -> Option<Duration> {
        let pauses = self.pauses.lock();
        let until = (!pauses.is_empty()).then(|| pauses.get(&exchange.topic()))??;
        Some(until.duration_since(Instant::now())).filter(|wait| !wait.is_zero())
    }

    fn request_for(&self, exchange: &Exchange) -> RequestBuilder {
        let session = &mut *self.session.lock();
        let headers = match &exchange.message {
            Some(message) => session.headers.of(message),
            None => session.headers.of_session(),
        };
        (self.client.request(Method::POST, session.sse_endpoint.as_ref()).headers(headers))
            .header(ACCEPT, "application/json, text/event-stream")
            .header(CONTENT_TYPE, "application/json")
            .body(exchange.text().to_owned())
    }

    /// Many servers answer an unknown session with 400, and those that have no stream of their own
    /// answer the GET for it with 404. So a ping decides whether `fault` means that.
    pub(super) async fn has_lost_session(&self, fault: &Fault) -> bool {
        let is_suspect = |fault: &Fault| {
            matches!(fault.status, Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND))
        };
        if !is_suspect(fault) || !self.session.lock().is_known_to_server() {
            return false;
        }
        let ping = self.request_for(&Exchange::own("ping", "{}"));
        let lacks_ping = |fault: &Fault| fault.code() == Some(Code::MethodNotFound as i32);
        self.client.send(ping).await.is_err_and(|fault| is_suspect(&fault) && !lacks_ping(&fault))
    }

    async fn read_response(&self, response: Response, exchange: &Exchange) -> Result<(), String> {
        if !has_events(&response) {
            let body = read_body(response).await?;
            if !body.trim().is_empty() {
                self.deliver(body).await;
            }
            return Ok(());
        }
        let (mut position, mut in_vain) = (Position::default(), 0);
        let mut outcome = self.read_events(response, &mut position, Some(exchange)).await;
        // Before 2026-07-28 a server may close a stream at any time, for the client to resume it.
        while exchange.is_waiting()
            && position.last_event.is_some()
            && in_vain < MAX_REPEATS
            && !self.is_stateless()
        {
            sleep(position.wait()).await;
            let before = position.last_event.clone();
            outcome = match self.get(&position).await {
                Ok(response) => self.read_events(response, &mut position, Some(exchange)).await,
                Err(Fault { why, retry_after, .. }) => {
                    sleep(retry_after.unwrap_or_default().min(LONGEST_WAIT)).await;
                    Err(format!("the stream of events ended, and cannot be resumed: {why}"))
                }
            };
            in_vain = if position.last_event == before { in_vain + 1 } else { 0 };
        }
        outcome
    }
}
