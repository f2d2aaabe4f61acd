//! The two halves of parking in different processes, where the store's does not trust the caller's.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tower::BoxError;

use super::approver::Keeper;
use super::message::{Message, Step};
use super::question::{CLAIMS, Question};
use super::{ParkingApprover, ParkingReply, ParkingRequest, label};
use crate::Principal;
use crate::event::id::Ids;
use crate::store::database::Param::Text;
use crate::store::database::{Sql, sql};
use crate::store::digest::{self, Digest};
use crate::store::{Store, StoreError, StoreErrorKind};

const CLAIMED: Sql = sql!(
    "SELECT fingerprint FROM tower_tool_approvals WHERE claim = $1 AND state = 'claimed'
     ORDER BY asked_at DESC LIMIT 1"
);

type Reply = BoxFuture<'static, Result<ParkingReply, BoxError>>;

/// The way to a store that another process has.
#[derive(Clone)]
pub(super) struct Remote(Arc<dyn Fn(ParkingRequest) -> Reply + Send + Sync>);

opaque_debug!(Remote);

impl Remote {
    pub(super) fn send(&self, message: Message) -> Reply {
        self.0(ParkingRequest(message))
    }
}

impl ParkingApprover {
    /// An approver for a machine that must not reach the store, since whoever can write to it can
    /// approve any call. `send` takes each request to a server of yours, and brings back what
    /// [`serve`](Self::serve) says there. The request and the reply are serde values.
    ///
    /// `send` may deliver a request any number of times. Its error refuses the call. The server's
    /// [`max_pending`](Self::max_pending) applies, and its [`expire_after`](Self::expire_after) if
    /// that is shorter.
    pub fn remote<F>(send: impl Fn(ParkingRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<ParkingReply, BoxError>> + Send + 'static,
    {
        Self::of(Keeper::Remote(Remote(Arc::new(move |request| send(request).boxed()))))
    }

    /// Does what a [`remote`](Self::remote) approver asks, on behalf of the `caller` that you have
    /// authenticated. The question is that principal's, and shows all of its attributes.
    ///
    /// [`max_pending`](Self::max_pending) counts by the caller's id alone. Three times as many of its
    /// questions may go unanswered in a day, however they end.
    ///
    /// Its attributes `login`, `folder` and `repository` are the caller's own claims.
    /// [`next_answered`](super::Approvals::next_answered) gives it no session, since its
    /// conversation is elsewhere.
    ///
    /// # Errors
    ///
    /// If the database cannot be used, or this approver is itself a remote one.
    pub async fn serve(
        &self,
        caller: &Principal,
        request: ParkingRequest,
    ) -> Result<ParkingReply, StoreError> {
        let Keeper::Store(store) = &self.keeper else {
            let why = "a remote approver has no store to serve";
            return Err(StoreError::new(StoreErrorKind::InvalidAddress, why));
        };
        let Some(message) = self.bind(store, caller, request.0).await? else {
            return Ok(ParkingReply::default());
        };
        // One count for the user, since more attributes must not make room for more questions.
        let scope = store.scope.as_deref();
        let mut counted = Vec::from_iter(scope.map(digest::scope));
        counted.push(label::user(caller.id()));
        counted.sort_unstable();
        let labels = label::column(Some(caller), scope);
        self.desk(store, labels, label::pattern(&counted)).handle(&message).await
    }

    /// `message` with hashes that can stand only for rows of `caller`. `None` for the end of a call
    /// that holds no claim.
    async fn bind(
        &self,
        store: &Store,
        caller: &Principal,
        mut message: Message,
    ) -> Result<Option<Message>, StoreError> {
        let of_call = |purpose| {
            let digest = store.digest(purpose).text(&self.context).principal(Some(caller));
            digest.text(&message.fingerprint)
        };
        let (of_claim, of_approval, of_grounds) =
            (of_call("remote claim"), of_call("remote approval"), of_call("remote grounds"));
        let kind = if message.claim.starts_with("external ") { "external" } else { "remote" };
        message.claim = format!("{kind} {}", of_claim.text(&message.claim).finish());
        // With none, any claim of the call could be given back.
        message.attempt.get_or_insert_default();
        // The session is only shown. It is none of this store's conversations, and each that a caller
        // made up would take a row.
        let session_id = message.session.take();

        if let Step::Ask { question, .. } | Step::Reject { question, .. } = &mut message.step {
            assign(question, store, caller, Ids { session_id, ..Ids::default() });
            // Whoever has the caller's credentials could give a real call's hashes with a harmless
            // text. So a yes is bound to all that the person reads, which that call then states anew.
            question.terms.distrust(with_reasons(of_grounds, question));
            message.fingerprint = with_call(of_approval, question).finish();
            return Ok(Some(message));
        }
        let database = &store.database;
        let work = async {
            database.connection().await?.fetch::<(String,)>(CLAIMED, &[Text(&message.claim)]).await
        };
        let claimed = database.run(work).await?.pop();
        Ok(claimed.map(|(fingerprint,)| Message { fingerprint, ..message }))
    }
}

/// Replaces all in `question` that is not the caller's to say.
fn assign(question: &mut Question, store: &Store, caller: &Principal, mut ids: Ids) {
    let claims = question.ids.attributes().filter(|(name, _)| CLAIMS.contains(name));
    ids.attributes = claims.chain(caller.attributes()).collect();
    ids.principal_id = Some(caller.id().into());
    question.ids = ids;
    question.place = None;
    question.shown.user = Some(caller.id().into());
    let scope = store.scope.as_deref();
    question.shown.scope = scope.map(|scope| store.redactor.redact(scope).into());
    question.scope_hash = scope.map(digest::scope);
}

fn with_call(digest: Digest, question: &Question) -> Digest {
    let shown = &question.shown;
    let digest = digest.optional(shown.server.as_deref()).text(&shown.tool).json(&shown.input);
    let digest = digest.json(&shown.input_is_whole.into()).json(&shown.input_is_redacted.into());
    question.ids.attributes().fold(digest, |digest, (name, value)| digest.text(name).text(value))
}

fn with_reasons(digest: Digest, question: &Question) -> Digest {
    let shown = &question.shown;
    let digest = digest.optional(shown.rule.as_deref()).text(&shown.reason);
    let digest = digest.json(&shown.rules.len().into());
    shown
        .rules
        .iter()
        .fold(digest, |all, each| all.optional(each.rule.as_deref()).text(&each.reason))
}
