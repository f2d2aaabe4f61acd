//! The client's side of MCP over HTTP, which carries messages without changing their values.
//!
//! One task takes the messages from the outbox in order, and starts a POST for each. When the
//! server loses the session, that task lets the POSTs end and begins a new one before it goes on.

mod annotations;
mod client;
mod exchange;
mod fault;
mod headers;
mod incoming;
mod post;
mod renewal;
mod streams;

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, stream};
use parking_lot::Mutex;
use reqwest::{Method, Url};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tower_tool_redact::Redactor;

use self::client::Client;
use self::exchange::Exchange;
use self::headers::Headers;
use self::renewal::Replay;
use super::{Address, Credentials, Outbox, Received, TO_FINISH, TO_OBEY};
use crate::jsonrpc::Id;

const INITIALIZE: &str = "initialize";
const INITIALIZED: &str = "notifications/initialized";

const CONNECT_WITHIN: Duration = Duration::from_secs(30);

/// How long later messages wait for the server to accept a notification or a response.
const ACCEPT_WITHIN: Duration = Duration::from_secs(5);

/// The wait before another try, unless the server names another, and the longest that we choose.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

struct Http {
    client: Client,
    incoming: mpsc::Sender<Received>,
    session: Mutex<Session>,
    replay: Mutex<Replay>,
    /// The exchange of each request that waits for its response.
    awaited: Mutex<HashMap<Id, Arc<Exchange>>>,
    /// When each [topic](Exchange::topic) may be sent again, as `Retry-After` said.
    pauses: Mutex<HashMap<String, Instant>>,
}

/// What ends when the server forgets us. `Http::renew` replaces it.
#[derive(Default)]
struct Session {
    headers: Headers,
    /// Where messages are posted, if the server has the HTTP+SSE transport of 2024-11-05.
    sse_endpoint: Option<Url>,
    /// Reads the server's own stream, until it is dropped.
    listener: JoinSet<()>,
    /// The server's requests that the client has yet to answer.
    questions: HashSet<Id>,
    lost: CancellationToken,
    /// The messages that the server did not take, since it had lost the session.
    untaken: Vec<Arc<Exchange>>,
}

impl Session {
    fn is_known_to_server(&self) -> bool {
        self.headers.session.is_some() || self.sse_endpoint.is_some()
    }
}

/// The POSTs under way.
#[derive(Default)]
struct Posts {
    running: JoinSet<()>,
    requests: HashMap<Id, AbortHandle>,
}

impl Posts {
    /// Not `JoinSet::join_all`, which panics at a POST that was cancelled.
    async fn finish(&mut self) {
        while self.running.join_next().await.is_some() {}
        self.requests.clear();
    }
}

/// The work of sending what `outbox` gets, and what comes back.
pub(super) fn open(
    address: &Address,
    outbox: Arc<Outbox>,
    credentials: Credentials,
    redactor: Redactor,
) -> io::Result<(impl Future<Output = ()> + use<>, impl Stream<Item = Received> + use<>)> {
    let client = Client::new(address, credentials, redactor)?;
    let (incoming, mut received) = mpsc::channel(1);
    let (session, replay, awaited, pauses) = Default::default();
    let http = Arc::new(Http { client, incoming, session, replay, awaited, pauses });
    Ok((http.run(outbox), stream::poll_fn(move |cx| received.poll_recv(cx))))
}

impl Http {
    async fn run(self: Arc<Self>, outbox: Arc<Outbox>) {
        let mut posts = Posts::default();
        loop {
            match self.lost().run_until_cancelled(outbox.next()).await {
                Some(Some(line)) => self.dispatch(Exchange::of_line(line), &mut posts).await,
                None if self.recover(&mut posts, &outbox).await.is_continue() => {}
                _ => break,
            }
        }
        outbox.close();
        let _ = timeout(TO_FINISH, posts.finish()).await;
        drop(posts);
        let Session { headers, lost, .. } = std::mem::take(&mut *self.session.lock());
        if headers.session.is_some() && !lost.is_cancelled() {
            let goodbye = self.client.request(Method::DELETE, None).headers(headers.of_session());
            let _ = timeout(TO_OBEY, self.client.send(goodbye)).await;
        }
    }

    async fn dispatch(self: &Arc<Self>, exchange: Arc<Exchange>, posts: &mut Posts) {
        if std::iter::from_fn(|| posts.running.try_join_next()).count() > 0 {
            posts.requests.retain(|_, post| !post.is_finished());
        }
        let (method, cancelled) = (exchange.method(), exchange.cancelled_id());
        let mut post = Box::pin(self.clone().post(exchange.clone()));
        // What follows `initialize` needs the session's id, which comes with the response.
        if let Some(id) = exchange.unanswered().pop().filter(|_| method != INITIALIZE) {
            posts.requests.insert(id, posts.running.spawn(post));
            return;
        }
        exchange.answered_id().inspect(|id| _ = self.session.lock().questions.remove(id));
        // With no session, closing a request's stream is what cancels it.
        if cancelled.is_none() || !self.is_stateless() {
            // Later messages must not overtake this one.
            let limit = if method == INITIALIZE { CONNECT_WITHIN } else { ACCEPT_WITHIN };
            if timeout(limit, &mut post).await.is_err() {
                posts.running.spawn(post);
            }
        }
        cancelled.and_then(|id| posts.requests.remove(&id)).inspect(|post| post.abort());
        if method == INITIALIZED {
            self.start_listening();
        }
    }

    /// Fires when the server has lost the present session.
    fn lost(&self) -> CancellationToken {
        self.session.lock().lost.clone()
    }

    fn is_stateless(&self) -> bool {
        self.session.lock().headers.is_stateless()
    }

    async fn emit(&self, received: Received) {
        // It fails only once nobody reads any more.
        let _ = self.incoming.send(received).await;
    }

    /// Returns once the reader knows that the tools may have changed.
    async fn outdate(&self) {
        let is_known = CancellationToken::new();
        self.emit(Received::Outdated(is_known.clone().drop_guard())).await;
        is_known.cancelled().await;
    }
}
