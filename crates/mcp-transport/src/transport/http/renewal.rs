//! Beginning a new session in the client's name, once the server has lost the old one.

use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use indexmap::IndexMap;
use reqwest::StatusCode;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};

use super::exchange::Exchange;
use super::fault::Fault;
use super::incoming::{LISTS, list_changed};
use super::{CONNECT_WITHIN, FIRST_WAIT, Http, INITIALIZE, INITIALIZED, LONGEST_WAIT};
use super::{Posts, Session};
use crate::jsonrpc::{self, Body, Message, raw};
use crate::peer::Cause;
use crate::transport::{Outbox, Received};

/// What the server has agreed to, and a new session must be told again.
#[derive(Clone, Default)]
pub(super) struct Replay {
    greeting: Option<Greeting>,
    /// The request for the log level, and for each subscription by its resource.
    settings: IndexMap<Option<String>, Message>,
    renewed_at: Option<Instant>,
}

#[derive(Clone)]
struct Greeting {
    /// The client's, but asking for the version that was agreed.
    params: String,
    version: Option<String>,
    /// The lists for which the client expects to be told of changes.
    lists: Vec<&'static str>,
}

impl Replay {
    /// Takes note of a request that has succeeded.
    pub(super) fn learn(&mut self, request: &Message, response: &Message) {
        let uri = || Some(request.fields().string("uri").unwrap_or_default());
        match request.method.as_deref().unwrap_or_default() {
            INITIALIZE => {
                *self = Self { greeting: Some(Greeting::of(request, response)), ..Self::default() }
            }
            "logging/setLevel" => _ = self.settings.insert(None, request.clone()),
            "resources/subscribe" => _ = self.settings.insert(uri(), request.clone()),
            "resources/unsubscribe" => _ = self.settings.swap_remove(&uri()),
            _ => {}
        }
    }
}

impl Greeting {
    fn of(request: &Message, response: &Message) -> Self {
        let result = response.fields();
        let (version, offered) = (result.string("protocolVersion"), result.object("capabilities"));
        let agreed = version.as_ref().map(|version| json!(version).to_string());
        let params = raw::with_fields(request.body(), &[("protocolVersion", agreed.as_deref())]);
        let tells = |list: &&str| offered.object(list).get("listChanged") == Some("true");
        Self { params, version, lists: LISTS.into_iter().filter(tells).collect() }
    }
}

impl Http {
    /// Breaks if the outbox is closed, or the server will not have the client as it is.
    pub(super) async fn recover(
        self: &Arc<Self>,
        posts: &mut Posts,
        outbox: &Outbox,
    ) -> ControlFlow<()> {
        let mut backlog = self.leave_session(posts, outbox).await;
        let mut wait = FIRST_WAIT;
        loop {
            let (fault, is_final) = match self.renew().await {
                Ok(None) => break,
                Ok(Some(refusal)) => (Fault::new(refusal, Cause::Undeliverable), true),
                Err(fault) => (fault, false),
            };
            self.lost().cancel();
            let why =
                format!("{}, and no new one has begun: {}", Fault::no_session().why, fault.why);
            // Whatever became of our own requests, none of these was sent.
            let cause = fault.cause.filter(|cause| !matches!(cause, Cause::Outdated));
            let fault = Fault::new(why, cause.unwrap_or(Cause::Undeliverable));
            for exchange in mem::take(&mut backlog) {
                self.fail(&exchange, fault.clone()).await;
            }
            if is_final {
                self.emit(Received::Lost(None, fault.why)).await;
                return ControlFlow::Break(());
            }
            match timeout(wait, outbox.next()).await {
                Ok(None) => return ControlFlow::Break(()),
                Ok(Some(line)) => backlog.extend(take_all(outbox, Some(line))),
                Err(_) => wait = LONGEST_WAIT.min(wait * 2),
            }
        }
        for exchange in backlog {
            self.dispatch(exchange, posts).await;
        }
        ControlFlow::Continue(())
    }

    /// Ends all that belongs to the lost session. Gives the requests that go on in the next.
    async fn leave_session(&self, posts: &mut Posts, outbox: &Outbox) -> Vec<Arc<Exchange>> {
        posts.finish().await;
        let (untaken, questions) = {
            let session = &mut *self.session.lock();
            session.listener.abort_all();
            (mem::take(&mut session.untaken), mem::take(&mut session.questions))
        };
        // The new session will use the same ids, for other questions.
        for id in questions {
            self.emit(Received::of_text(jsonrpc::cancellation(&id, &Fault::no_session().why)))
                .await;
        }
        // Calls that are sent from here on have been checked against a new list.
        self.outdate().await;
        let mut backlog = Vec::new();
        for exchange in untaken.into_iter().chain(take_all(outbox, None)) {
            if exchange.is_call() || exchange.is_repeat.swap(true, Ordering::Relaxed) {
                self.fail(&exchange, Fault::no_session()).await;
            } else {
                backlog.push(exchange);
            }
        }
        backlog.retain(|exchange| exchange.is_waiting());
        backlog
    }

    /// Gives the reason if the server refuses the greeting that it took before.
    async fn renew(self: &Arc<Self>) -> Result<Option<String>, Fault> {
        let Replay { greeting, settings, renewed_at } = self.replay.lock().clone();
        // A server that ends each session at once must not keep us in a tight loop.
        sleep_until(renewed_at.map_or_else(Instant::now, |last| last + FIRST_WAIT)).await;
        self.replay.lock().renewed_at = Some(Instant::now());
        *self.session.lock() = Session::default();
        let Some(greeting) = greeting else { return Ok(None) };

        let response = match self.ask(INITIALIZE, &greeting.params).await {
            // These are the server's own words, unlike the 404 of a gateway that waits for it.
            Err(Fault { status: Some(StatusCode::BAD_REQUEST), error: Some(error), .. }) => *error,
            response => response?,
        };
        if response.kind != Body::Result {
            return Ok(Some("the server refused the client's greeting".into()));
        } else if response.fields().string("protocolVersion") != greeting.version {
            return Ok(Some("the server now speaks another version of the protocol".into()));
        }
        let ready = Exchange::of_line(jsonrpc::notification(INITIALIZED, "{}").into());
        self.carry_in_time(&ready).await?;
        self.start_listening();
        for setting in settings.values() {
            let method = setting.method.as_deref().unwrap_or_default();
            let is_taken = match self.ask(method, setting.body()).await {
                // A setting that fails for any other reason may always fail, and must not block all else.
                Err(fault) if self.lost().is_cancelled() => return Err(fault),
                response => response.is_ok_and(|response| response.kind == Body::Result),
            };
            if !is_taken {
                let why = format!("the server's new session refused an earlier `{method}`");
                self.emit(Received::Lost(None, why)).await;
            }
        }
        self.emit(Received::Lost(
            None,
            "the server lost the session, so a new one has begun".into(),
        ))
        .await;
        for list in greeting.lists {
            self.emit(list_changed(list, "{}")).await;
        }
        Ok(None)
    }

    async fn ask(self: &Arc<Self>, method: &str, params: &str) -> Result<Message, Fault> {
        let exchange = Exchange::own(method, params);
        self.carry_in_time(&exchange).await?;
        let response = exchange.response.lock().take();
        response.ok_or_else(|| "its response is not valid JSON".to_owned().into())
    }

    async fn carry_in_time(self: &Arc<Self>, exchange: &Arc<Exchange>) -> Result<(), Fault> {
        let late = |_| format!("it did not answer within {CONNECT_WITHIN:?}");
        timeout(CONNECT_WITHIN, self.carry(exchange)).await.map_err(late)?
    }
}

/// The requests among `first` and the lines that wait. All else was meant for the lost session.
fn take_all(outbox: &Outbox, first: Option<Vec<u8>>) -> Vec<Arc<Exchange>> {
    let lines = first.into_iter().chain(std::iter::from_fn(|| outbox.next().now_or_never()?));
    let mut exchanges: Vec<_> = lines.map(Exchange::of_line).collect();
    let cancelled: Vec<_> =
        exchanges.iter().filter_map(|exchange| exchange.cancelled_id()).collect();
    exchanges.retain(|exchange| exchange.unanswered().iter().any(|id| !cancelled.contains(id)));
    exchanges
}
