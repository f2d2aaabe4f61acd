//! Parked approvals. This file has the side of the person who answers.

mod approval;
mod approver;
mod edit;
mod label;
mod terms;

use std::collections::BTreeSet;
use std::fmt::Display;

pub use self::approval::{Approval, ApprovalState};
use self::approval::{Columns, approval_sql};
pub use self::approver::ParkingApprover;
use super::database::Param::{self, Int, Text};
use super::database::{Sql, sql};
use super::{Store, StoreError, StoreErrorKind};
use crate::Principal;
use crate::policy::Answer;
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

/// The test of the state is what lets the first answer win.
const ANSWER: Sql = approval_sql!([
    "UPDATE tower_tool_approvals SET state = $2, answer = $3, answered_at = " now "
     WHERE id = $1 AND state = 'pending' AND expires_at > " now " RETURNING"
]);

const WITHDRAW: Sql = approval_sql!(["UPDATE tower_tool_approvals SET is_current = NULL,
         state = CASE WHEN state IN ('pending', 'approved') THEN 'withdrawn' ELSE state END
     WHERE id = $1 RETURNING"]);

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
    after: (i64, String),
    limit: i64,
}

impl Approvals {
    pub(super) fn new(store: Store) -> Self {
        Self { store, labels: BTreeSet::new(), after: (i64::MIN, String::new()), limit: i64::MAX }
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
        self.after = (last.asked_at.0, last.id().to_owned());
        self
    }

    /// The questions that wait for an answer, oldest first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn pending(&self) -> Result<Vec<Approval>, StoreError> {
        self.list(LIST_PENDING).await
    }

    /// The questions in any state, oldest first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn all(&self) -> Result<Vec<Approval>, StoreError> {
        self.list(LIST_ALL).await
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
        found.ok_or_else(|| not_found(id))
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
            match self.fetch(ANSWER, &[Text(id), Text(state), Text(&answer)]).await?.pop() {
                Some(answered) => return Ok(answered),
                None => approval = self.get(id).await?,
            }
        }
        let by = approval.answer().and_then(Answer::person);
        let by = by.map(|by| format!(", and {} answered it", quoted(by))).unwrap_or_default();
        let message = format!("approval {id} takes no answer: it is {}{by}", approval.state());
        Err(StoreError::new(StoreErrorKind::Closed, message))
    }

    /// Lets the same call be asked about anew. A question or a yes that no call has claimed
    /// becomes [`Withdrawn`](ApprovalState::Withdrawn). A no, or a claim whose outcome is unknown,
    /// keeps its state and no longer stops the call.
    ///
    /// # Errors
    ///
    /// [`NotFound`](StoreErrorKind::NotFound), or if the database cannot be used.
    pub async fn withdraw(&self, id: &str) -> Result<Approval, StoreError> {
        self.get(id).await?;
        self.fetch(WITHDRAW, &[Text(id)]).await?.pop().ok_or_else(|| not_found(id))
    }

    /// The state that `answer` leads to, and the answer as it may be kept.
    fn prepare(
        &self,
        answer: &Answer,
        approval: &Approval,
    ) -> Result<(&'static str, Answer), StoreError> {
        let redactor = &self.store.redactor.for_records();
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
            && !approval.is_from_another_person(answer)
        {
            let id = approval.id();
            let message = format!("approval {id} needs a named person other than the caller");
            return Err(StoreError::new(StoreErrorKind::NeedsAnotherPerson, message));
        }
        let comment = answer.comment().map(|comment| redactor.redact(comment));
        Ok((state, signed(kept, answer.person(), comment.as_deref())))
    }

    async fn list(&self, statement: Sql) -> Result<Vec<Approval>, StoreError> {
        let ((time, id), labels) = (&self.after, label::pattern(&self.labels));
        self.fetch(statement, &[Int(*time), Text(id), Text(&labels), Int(self.limit)]).await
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

fn signed(mut answer: Answer, person: Option<&str>, comment: Option<&str>) -> Answer {
    if let Some(person) = person {
        answer = answer.by(person);
    }
    if let Some(comment) = comment {
        answer = answer.with_comment(comment);
    }
    answer
}

fn not_found(id: &str) -> StoreError {
    StoreError::new(StoreErrorKind::NotFound, format_args!("there is no approval {}", quoted(id)))
}

fn invalid_answer(why: impl Display) -> StoreError {
    StoreError::new(StoreErrorKind::InvalidAnswer, why)
}
