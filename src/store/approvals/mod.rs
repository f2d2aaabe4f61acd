//! Parked approvals. This file has the side of the person who answers.

mod approval;
mod approver;
pub(super) mod claims;
mod close;
mod desk;
mod edit;
mod ending;
pub(super) mod label;
mod message;
mod park;
mod question;
mod remote;
mod resumption;
mod terms;
mod waiter;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

pub(super) use self::approval::Time;
pub use self::approval::{Approval, ApprovalState};
use self::approval::{Columns, approval_sql};
pub use self::approver::ParkingApprover;
pub(super) use self::approver::claim_of;
use self::close::Change;
pub use self::message::{ParkingReply, ParkingRequest};
pub use self::resumption::Resumption;
pub(super) use self::waiter::{await_key, wake_for_key};
use super::database::Param::{self, Int, Text};
use super::database::{Sql, sql};
use super::{Store, StoreError, StoreErrorKind};
use crate::Principal;
use crate::policy::Answer;
use crate::redact::keeping_personal_data;
use crate::util::text::quoted;

const GET: Sql =
    approval_sql!(["SELECT"] "FROM tower_tool_approvals WHERE id = $1 AND labels LIKE $2");

const LIST_PENDING: Sql = approval_sql!(["SELECT"]
    "FROM tower_tool_approvals
     WHERE state = 'pending' AND expires_at > " now " AND (asked_at, id) > ($1, $2)
         AND labels LIKE $3
     ORDER BY asked_at, id LIMIT $4"
);

const LIST_ALL: Sql = approval_sql!(["SELECT"]
    "FROM tower_tool_approvals WHERE (asked_at, id) > ($1, $2) AND labels LIKE $3
     ORDER BY asked_at, id LIMIT $4"
);

const LIST_LATEST_PENDING: Sql = approval_sql!(["SELECT"]
    "FROM tower_tool_approvals
     WHERE state = 'pending' AND expires_at > " now " AND (asked_at, id) < ($1, $2)
         AND labels LIKE $3
     ORDER BY asked_at DESC, id DESC LIMIT $4"
);

const LIST_LATEST_ANSWERS: Sql = approval_sql!(["SELECT"]
    "FROM tower_tool_approvals
     WHERE answered_at IS NOT NULL AND (answered_at, id) < ($1, $2) AND labels LIKE $3
     ORDER BY answered_at DESC, id DESC LIMIT $4"
);

/// The questions in a [`Store`], or those of them that a filter admits. Made by
/// [`Store::approvals`].
///
/// Filters add up, and hold for every method: a question that they do not admit cannot be listed,
/// read or answered. So a route that narrows this to its tenant first cannot reach another's.
///
/// ```
/// use tower_tool::policy::Answer;
/// use tower_tool::store::{Store, StoreError};
///
/// async fn approve(store: &Store, tenant: &str, id: &str, manager: &str) -> Result<(), StoreError> {
///     let approvals = store.approvals().with_attribute("tenant", tenant);
///     approvals.answer(id, Answer::Once.by(manager)).await?;
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Approvals {
    store: Store,
    labels: BTreeSet<String>,
    after: Cursor,
    limit: i64,
    lease: Duration,
}

/// A place in the order of a list.
#[derive(Clone, Debug, Default)]
struct Cursor {
    asked_at: i64,
    answered_at: Option<i64>,
    id: String,
    session: String,
}

impl Approvals {
    pub(super) fn new(store: Store) -> Self {
        let (labels, after) = Default::default();
        Self { store, labels, after, limit: i64::MAX, lease: Duration::from_secs(30) }
    }

    /// Only the questions of principals with this id, in any tenant.
    pub fn of_user(mut self, id: &str) -> Self {
        self.labels.insert(label::user(id));
        self
    }

    /// Only the questions of this very principal, with its groups and attributes.
    pub fn of_principal(mut self, principal: &Principal) -> Self {
        self.labels.insert(label::principal(principal));
        self
    }

    /// Only the questions of principals with this attribute, such as a tenant.
    pub fn with_attribute(mut self, name: &str, value: &str) -> Self {
        self.labels.insert(label::attribute(name, value));
        self
    }

    /// Ends a list after this many questions.
    pub fn limit(mut self, questions: u32) -> Self {
        self.limit = questions.into();
        self
    }

    /// Begins a list after `last`, which ended the page before.
    pub fn after(mut self, last: &Approval) -> Self {
        let session = waiter::session_column(last.session_id());
        let (asked_at, answered_at) = (last.asked_at.0, last.answered_at.map(|time| time.0));
        self.after = Cursor { asked_at, answered_at, id: last.id().to_owned(), session };
        self
    }

    /// How long a conversation from [`next_answered`](Self::next_answered) stays with a host that
    /// has died. 30 seconds by default, and at least 10 milliseconds.
    pub fn with_lease(mut self, time: Duration) -> Self {
        self.lease = time.max(Duration::from_millis(10));
        self
    }

    /// The questions that wait for an answer, oldest first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn pending(&self) -> Result<Vec<Approval>, StoreError> {
        self.list(LIST_PENDING, self.after.asked_at).await
    }

    /// As [`pending`](Self::pending), but newest first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn latest_pending(&self) -> Result<Vec<Approval>, StoreError> {
        let before = if self.after.id.is_empty() { i64::MAX } else { self.after.asked_at };
        self.list(LIST_LATEST_PENDING, before).await
    }

    /// The questions that have an answer, whatever has become of it since. The last answer comes first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn latest_answers(&self) -> Result<Vec<Approval>, StoreError> {
        self.list(LIST_LATEST_ANSWERS, self.after.answered_at.unwrap_or(i64::MAX)).await
    }

    /// The questions in any state, oldest first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn all(&self) -> Result<Vec<Approval>, StoreError> {
        self.list(LIST_ALL, self.after.asked_at).await
    }

    /// The question with this id.
    ///
    /// # Errors
    ///
    /// [`NotFound`](StoreErrorKind::NotFound), or if the database cannot be used.
    pub async fn get(&self, id: &str) -> Result<Approval, StoreError> {
        // PostgreSQL takes no text with a NUL in it.
        let found = match id.contains('\0') {
            true => None,
            false => self.fetch(GET, &[Text(id), Text(&label::pattern(&self.labels))]).await?.pop(),
        };
        let found = found.ok_or_else(|| not_found(id))?;
        if found.state() == ApprovalState::Expired {
            self.record_expiries().await;
        }
        Ok(found)
    }

    /// Answers a question with [`Once`](Answer::Once), [`Edit`](Answer::Edit) or
    /// [`Decline`](Answer::Decline). Name the person with [`by`](Answer::by).
    ///
    /// # Errors
    ///
    /// [`NotFound`](StoreErrorKind::NotFound), [`Closed`](StoreErrorKind::Closed) for any answer
    /// but the first, [`NeedsAnotherPerson`](StoreErrorKind::NeedsAnotherPerson),
    /// [`InvalidAnswer`](StoreErrorKind::InvalidAnswer), or if the database cannot be used.
    pub async fn answer(&self, id: &str, answer: Answer) -> Result<Approval, StoreError> {
        let mut approval = self.get(id).await?;
        if approval.state() == ApprovalState::Pending {
            let (state, answer) = self.prepare(&answer, &approval)?;
            let answer = serde_json::to_string(&answer).map_err(invalid_answer)?;
            match (Change::Answer { state, answer: &answer }).commit(&self.store, id).await? {
                Some(answered) => return Ok(answered),
                None => approval = self.get(id).await?,
            }
        }
        let by = approval.answer().and_then(Answer::person);
        let by = by.map(|by| format!(", and {} answered it", quoted(by))).unwrap_or_default();
        let login = approval.answer().and_then(Answer::unverified_login);
        let mark = login.map(|login| format!(" (unverified, login {})", quoted(login)));
        let (state, mark) = (approval.state(), mark.unwrap_or_default());
        let message = format!("approval {id} takes no answer: it is {state}{by}{mark}");
        Err(StoreError::new(StoreErrorKind::Closed, message))
    }

    /// Lets the same call be asked about anew. A question or a yes that no call has claimed
    /// becomes [`Withdrawn`](ApprovalState::Withdrawn). A no, or a claim whose outcome is unknown,
    /// keeps its state and no longer stops the call, and neither does that call's idempotency key.
    ///
    /// # Errors
    ///
    /// [`NotFound`](StoreErrorKind::NotFound), or if the database cannot be used.
    pub async fn withdraw(&self, id: &str) -> Result<Approval, StoreError> {
        self.take_back(id, Change::Withdraw { by: None, unverified_login: None }).await
    }

    /// As [`withdraw`](Self::withdraw), and `approval.withdrawn` names the `person`. If nobody has
    /// authenticated that name, `unverified_login` is the account that gave it.
    ///
    /// # Errors
    ///
    /// As for [`withdraw`](Self::withdraw).
    pub async fn withdraw_by(
        &self,
        id: &str,
        person: &str,
        unverified_login: Option<&str>,
    ) -> Result<Approval, StoreError> {
        self.take_back(id, Change::Withdraw { by: Some(person), unverified_login }).await
    }

    async fn take_back(&self, id: &str, change: Change<'_>) -> Result<Approval, StoreError> {
        self.get(id).await?;
        match change.commit(&self.store, id).await? {
            Some(withdrawn) => Ok(withdrawn),
            None => self.get(id).await,
        }
    }

    /// The state that `answer` leads to, and the answer as it may be kept.
    fn prepare(
        &self,
        answer: &Answer,
        approval: &Approval,
    ) -> Result<(&'static str, Answer), StoreError> {
        // The tool gets an edit and the model reads a message, but a comment is only a record.
        let mut records = self.store.redactor.for_records();
        if approval.terms.hides_personal_data {
            records = records.with_personal_data();
        }
        let redactor = &keeping_personal_data(records.clone());
        let (state, kept) = match answer.unsigned() {
            Answer::Once => ("approved", Answer::Once),
            Answer::Edit(input) => {
                edit::check(input, approval, redactor).map_err(invalid_answer)?;
                ("approved", Answer::Edit(input.clone()))
            }
            Answer::Decline(text) => ("declined", Answer::Decline(redactor.redact(text).into())),
            _ => return Err(invalid_answer("a parked question takes `once`, `edit` or `decline`")),
        };
        if state == "approved"
            && approval.needs_another_person()
            && !answer.is_from_other_than(approval.user())
        {
            let id = approval.id();
            let mut message = format!("approval {id} needs a named person other than the caller");
            if let Some(login) = answer.unverified_login().filter(|&at| Some(at) == approval.user())
            {
                message +=
                    &format!(", and this answer is from the caller's login, {}", quoted(login));
            }
            return Err(StoreError::new(StoreErrorKind::NeedsAnotherPerson, message));
        }
        let mut kept = kept.signed_as(answer);
        if let Some(comment) = answer.comment() {
            kept = kept.with_comment(records.redact(comment));
        }
        Ok((state, kept))
    }

    async fn list(&self, statement: Sql, from: i64) -> Result<Vec<Approval>, StoreError> {
        let (after, labels) = (&self.after, label::pattern(&self.labels));
        let params = [Int(from), Text(&after.id), Text(&labels), Int(self.limit)];
        let found = self.fetch(statement, &params).await?;
        self.record_expiries().await;
        Ok(found)
    }

    /// A failure is left for the next time, so that whoever may only read can still do that.
    async fn record_expiries(&self) {
        if let Err(error) = close::expire_all(&self.store).await {
            tracing::warn!(%error, "expiries were not recorded");
        }
    }

    async fn fetch(&self, sql: Sql, params: &[Param<'_>]) -> Result<Vec<Approval>, StoreError> {
        let database = &self.store.database;
        let work = async {
            let rows = database.connection().await?.fetch::<Columns>(sql, params).await?;
            rows.into_iter().map(Approval::read).collect()
        };
        database.run(work).await
    }
}

fn not_found(id: &str) -> StoreError {
    StoreError::new(StoreErrorKind::NotFound, format_args!("there is no approval {}", quoted(id)))
}

fn invalid_answer(why: impl Display) -> StoreError {
    StoreError::new(StoreErrorKind::InvalidAnswer, why)
}
