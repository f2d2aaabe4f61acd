//! The other side of a connection, and the requests that it has yet to answer.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use indexmap::IndexSet;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tower_tool_text::json::unquote;

use super::jsonrpc::{self, Body, Code, Envelope, Id, Message};
use super::transport::Outbox;
use super::{OnDrop, withheld};

/// How many ids of abandoned requests are remembered. A peer need never answer them.
const MAX_ABANDONED: usize = 10_000;

/// How often a call is sent again after [`Cause::Outdated`].
pub const MAX_RESENDS: u32 = 2;

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The peer answered with an error.
    #[error("{}", unquote(.0.fields().get("message").unwrap_or_default()))]
    Refused(Box<Message>),
    /// It did not take the request, so nothing has run.
    #[error("{0}")]
    Declined(Decline),
    /// Why its answer cannot be used.
    #[error("{0}")]
    Unusable(String),
    /// The connection ended after the request was sent.
    #[error("it closed the connection")]
    Closed,
    /// The connection had ended before.
    #[error("it has closed the connection")]
    NotSent,
}

/// What a [`Failure`] means for a call.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Consequence {
    /// For the model.
    pub text: String,
    /// Set if the server declined the request.
    pub cause: Option<Cause>,
}

/// Why a remote server has not acted on a request.
#[derive(Debug)]
pub struct Decline {
    /// In words.
    pub why: String,
    /// What the sender can do about it.
    pub cause: Cause,
}

/// The kinds of [`Decline`].
#[derive(Clone, Copy, Debug)]
pub enum Cause {
    /// The credentials are missing or not enough.
    Unauthorized,
    /// There were too many requests. The server may have said how long to wait.
    Busy(Option<Duration>),
    /// It was made for an earlier session or schema. List the tools, and then send it again.
    Outdated,
    /// The server may speak another version of the protocol.
    NotUnderstood,
    /// The server cannot be reached, or will not take it as it is.
    Undeliverable,
}

impl fmt::Display for Decline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::Busy(Some(wait)) => {
                write!(f, "{}; try again in {} s", self.why, wait.as_secs_f64().ceil())
            }
            _ => f.write_str(&self.why),
        }
    }
}

impl Failure {
    /// The answer is kept from its reader, for this reason.
    pub fn withheld(why: String) -> Self {
        Self::Unusable(withheld(&why))
    }

    /// Whether the request should be sent again, after the tools have been listed.
    pub fn is_outdated(&self) -> bool {
        matches!(self, Self::Declined(Decline { cause: Cause::Outdated, .. }))
    }

    /// What it means for a call that was sent to a server. `may_have_run` says that an earlier
    /// request for the same call may have reached the server.
    pub fn consequence(&self, may_have_run: bool) -> Consequence {
        let cause = if let Self::Declined(why) = self { Some(why.cause) } else { None };
        Consequence { text: self.in_words(may_have_run), cause }
    }

    fn in_words(&self, may_have_run: bool) -> String {
        let doubt = "so the call's effect may have happened";
        match self {
            Self::Refused(_) => self.to_string(),
            Self::Declined(_) | Self::NotSent if may_have_run => format!(
                "The MCP server did not take this attempt, but may have taken an earlier one, \
                 {doubt}: {self}"
            ),
            Self::Declined(why) => {
                format!("The MCP server did not take the call, so nothing ran: {why}")
            }
            Self::Unusable(why) => format!("The MCP server gave no usable answer, {doubt}: {why}."),
            Self::Closed => format!("The MCP server ended before it answered, {doubt}."),
            Self::NotSent => "The MCP server has ended, so the call was not sent.".into(),
        }
    }
}

/// `P` is what a proxy remembers of a request that it passed on for somebody else.
pub struct Peer<P = Infallible> {
    /// The messages on their way to it.
    pub outbox: Arc<Outbox>,
    /// Fires once no more responses will come.
    pub closed: CancellationToken,
    /// Begins the ids of our own requests. Without one they are numbers.
    prefix: Option<String>,
    requests: Mutex<Requests<P>>,
}

struct Requests<P> {
    ids_given: u64,
    open: HashMap<Id, Waiter<P>>,
    /// Oldest first. These ids stay taken, or a late response could pass for that of a new request.
    abandoned: IndexSet<Id>,
}

enum Waiter<P> {
    Future(oneshot::Sender<Result<Message, Failure>>),
    Passed(P),
}

impl<P> Peer<P> {
    /// `prefix` begins the ids of our own requests, which are otherwise numbers.
    pub fn new(outbox: Arc<Outbox>, prefix: Option<String>) -> Self {
        let requests =
            Requests { ids_given: 0, open: HashMap::default(), abandoned: IndexSet::new() };
        Self { outbox, closed: CancellationToken::new(), prefix, requests: requests.into() }
    }

    /// An id for a request of our own.
    pub fn new_id(&self) -> Id {
        let mut requests = self.requests.lock();
        requests.ids_given += 1;
        match &self.prefix {
            Some(prefix) => Id::String(format!("{prefix}{}", requests.ids_given)),
            None => Id::Number(requests.ids_given.to_string()),
        }
    }

    /// Whether `id` has our prefix.
    pub fn is_own(&self, id: &Id) -> bool {
        matches!((id, &self.prefix), (Id::String(id), Some(prefix)) if id.starts_with(prefix))
    }

    /// Whether a response with this id may yet come.
    pub fn is_taken(&self, id: &Id) -> bool {
        let requests = self.requests.lock();
        requests.open.contains_key(id) || requests.abandoned.contains(id)
    }

    /// How many responses are awaited.
    pub fn open_requests(&self) -> usize {
        self.requests.lock().open.len()
    }

    /// Sends a request and waits for its response. Dropping the future tells the peer to stop.
    pub async fn send(&self, request: Message) -> Result<Message, Failure> {
        let id = request.id.clone().expect("a request has an id");
        let may_cancel = request.method.as_deref() != Some("initialize");
        let (waiter, response) = oneshot::channel();
        self.open(id.clone(), Waiter::Future(waiter))?;
        self.outbox.send(request);
        let _abandon = OnDrop(|| {
            if self.abandon(&id) && may_cancel {
                self.outbox.send(jsonrpc::cancellation(&id, "the call timed out or was stopped"));
            }
        });
        response.await.unwrap_or(Err(Failure::Closed))
    }

    /// As [`send`](Self::send), for a request of our own. An error in its response is a failure.
    pub async fn response(&self, id: Id, method: &str, params: Value) -> Result<Message, Failure> {
        self.outbox.room().await;
        let response = self.send(Message::request(id, method, params)).await?;
        response.check_body().map_err(Failure::withheld)?;
        match response.kind {
            Body::Error => Err(Failure::Refused(response.into())),
            _ => Ok(response),
        }
    }

    /// Takes note of somebody else's request, which the caller sends.
    pub fn pass(&self, id: Id, note: P) -> Result<(), Failure> {
        self.open(id, Waiter::Passed(note))
    }

    fn open(&self, id: Id, waiter: Waiter<P>) -> Result<(), Failure> {
        let mut requests = self.requests.lock();
        if self.closed.is_cancelled() {
            return Err(Failure::NotSent);
        }
        requests.open.insert(id, waiter);
        Ok(())
    }

    /// The passed requests that are open and whose notes are `wanted`.
    pub fn passed(&self, wanted: impl Fn(&P) -> bool) -> Vec<Id> {
        let is_wanted = |waiter: &Waiter<P>| matches!(waiter, Waiter::Passed(note) if wanted(note));
        let requests = self.requests.lock();
        requests
            .open
            .iter()
            .filter(|(_, request)| is_wanted(request))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Stops waiting for a response. Says whether it was being waited for.
    pub fn abandon(&self, id: &Id) -> bool {
        let mut requests = self.requests.lock();
        let was_open = requests.open.remove(id).is_some();
        if was_open
            && requests.abandoned.insert(id.clone())
            && requests.abandoned.len() > MAX_ABANDONED
        {
            requests.abandoned.shift_remove_index(0);
        }
        was_open
    }

    fn claim(&self, id: &Id) -> Option<Waiter<P>> {
        let mut requests = self.requests.lock();
        requests.abandoned.shift_remove(id);
        requests.open.remove(id)
    }

    /// Gives a response to the future that waits for it. That to a passed request comes back.
    pub fn settle(&self, response: Message) -> Option<(P, Message)> {
        match self.claim(response.id.as_ref()?)? {
            Waiter::Passed(note) => return Some((note, response)),
            Waiter::Future(waiter) => drop(waiter.send(Ok(response))),
        }
        None
    }

    /// Tells whoever waits because of a message of the peer's that it is lost. The id of a passed
    /// request comes back.
    pub fn fail(&self, lost: Envelope, why: &str) -> Option<Id> {
        match lost {
            Envelope::Request(id) => {
                self.outbox.send(jsonrpc::error(Some(&id), Code::InvalidRequest, why));
            }
            Envelope::Response(id) => return self.fail_with(id, Failure::Unusable(why.into())),
        }
        None
    }

    /// Ends the wait for a response. The id of a passed request comes back.
    pub fn fail_with(&self, id: Id, failure: Failure) -> Option<Id> {
        match self.claim(&id)? {
            Waiter::Passed(_) => return Some(id),
            Waiter::Future(waiter) => drop(waiter.send(Err(failure))),
        }
        None
    }

    /// Fails all that wait, now or later. The ids of passed requests come back.
    pub fn close(&self) -> Vec<Id> {
        self.closed.cancel();
        let passed = self.passed(|_| true);
        self.requests.lock().open.clear();
        passed
    }
}

opaque_debug!(Peer<P>);
