//! Taking an approver's requests to the server, so that a lost reply costs no approval.

use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use tokio::time::{Instant, sleep};
use tower_tool::store::ParkingReply;
use tower_tool::{ErrorKind, ToolError};

use super::{Envelope, PATH, Shelf};
use crate::output::complain;
use crate::team::{Client, Error};

/// Enough to reach another replica, and short enough for a quick refusal.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(500)];

/// How many follow-ups are sent at once.
const AT_ONCE: usize = 4;

pub struct Courier {
    client: Client,
    /// For one delivery with all its tries, apart from any wait for a person.
    time_limit: Duration,
}

impl Courier {
    pub fn new(client: Client, time_limit: Duration) -> Self {
        Self { client, time_limit }
    }

    /// The model reads the error.
    pub async fn deliver(&self, envelope: Envelope) -> Result<ParkingReply, ToolError> {
        let (began, shelf) = (Instant::now(), Shelf::of(self.client.url(), "follow-ups"));
        let delivery = async {
            if envelope.request.is_question() {
                self.catch_up(&shelf, began).await?;
            }
            let mut unanswered = Unanswered { envelope: Some(&envelope), shelf: &shelf };
            let reply = self.post(&envelope, began).await;
            if !reply.as_ref().is_err_and(may_pass) {
                unanswered.envelope = None;
            }
            reply
        };
        let reply = delivery.await;
        reply.map_err(|error| {
            let message = format!(
                "The call has not run: it needs a person's approval, but {}. Tell the user. \
                 Do not try another way to do the same thing.",
                error.to_string().trim_end_matches('.')
            );
            ToolError::new(ErrorKind::InterceptorFailed, message).with_cause(error)
        })
    }

    /// Sends what earlier calls have left, since it may free the approval that this one needs.
    async fn catch_up(&self, shelf: &Shelf, began: Instant) -> Result<(), Error> {
        let send = async |name: String| {
            if let Some(envelope) = shelf.get::<Envelope>(&name)
                && let Err(error) = self.post(&envelope, began).await
                && (may_pass(&error) || matches!(error, Error::Login(_)))
            {
                return Err(error);
            }
            shelf.remove(&name);
            Ok(())
        };
        let names = stream::iter(shelf.names().into_iter().map(Ok));
        names.try_for_each_concurrent(AT_ONCE, send).await
    }

    async fn post(&self, envelope: &Envelope, began: Instant) -> Result<ParkingReply, Error> {
        let allowed = self.time_limit.saturating_add(envelope.request.wait());
        let left = || allowed.saturating_sub(began.elapsed());
        let mut pauses = PAUSES.into_iter();
        loop {
            let request = self.client.request(Method::POST, PATH)?.timeout(left()).json(envelope);
            match (self.client.send(request).await, pauses.next()) {
                (Err(error), Some(pause)) if may_pass(&error) && left() > 2 * pause => {
                    sleep(pause).await;
                }
                (reply, _) => return reply,
            }
        }
    }
}

/// Whether the same request may fare better later.
fn may_pass(error: &Error) -> bool {
    matches!(error, Error::Away(_) | Error::Refused { status: StatusCode::TOO_MANY_REQUESTS, .. })
}

/// Leaves a request's follow-up for the next call, also if this one is cancelled.
struct Unanswered<'a> {
    envelope: Option<&'a Envelope>,
    shelf: &'a Shelf,
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        let Some(Envelope { agent, request }) = self.envelope else { return };
        let follow_up = Envelope { agent: agent.clone(), request: request.follow_up() };
        if let Err(why) = self.shelf.add(&follow_up) {
            complain(&format!("an approval may have to be given again: {why:#}"));
        }
    }
}
