//! Calls whose outcome is unknown. This is the side of the person who finds out.

use std::collections::BTreeSet;
use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::payload::OutcomeSettled;
use crate::id::Ids;
use crate::layer::{IdempotencyLayer, KeptResult};
use crate::redact::{Detail, keeping_personal_data};
use crate::store::approvals::{Time, claims, label, wake_for_key};
use crate::store::database::Param::{Int, Text};
use crate::store::database::{Fault, Sql, sql};
use crate::store::journal::add_event;
use crate::store::{Store, StoreError, StoreErrorKind, digest};
use crate::util::text::quoted;
use crate::{ToolCall, ToolOutput};

/// A statement about the unknown outcomes whose labels are like `$1`.
macro_rules! unknown_sql {
    ([$($before:tt)+] $($after:tt)+) => {
        sql!($($before)+ " WHERE expires_at IS NULL AND lease_until <= " now " AND labels LIKE $1 "
            $($after)+)
    };
}

const LIST: Sql = unknown_sql!(["SELECT id, summary, started_at, claim FROM tower_tool_keys"]
    "ORDER BY started_at, id LIMIT $2"
);

const RUN_AGAIN: Sql = unknown_sql!(["DELETE FROM tower_tool_keys"]
    "AND id = $2 RETURNING id, summary, started_at, claim"
);

const CONFIRM: Sql = unknown_sql!(
    ["UPDATE tower_tool_keys SET state = 'confirmed', result = $3, expires_at = " now " + lifetime"]
    "AND id = $2 RETURNING id, summary, started_at, claim"
);

type Columns = (String, String, i64, String);

/// The calls whose tool started under an [`IdempotencyLayer`] and was not seen to end, or those of
/// them that a filter admits. Made by [`Store::unknown_outcomes`].
///
/// Filters add up, and hold for every method. So a route that narrows this to its tenant first
/// cannot reach another's calls.
#[derive(Clone, Debug)]
#[must_use]
pub struct UnknownOutcomes {
    store: Store,
    labels: BTreeSet<String>,
    limit: i64,
    person: Option<String>,
    unverified_login: Option<String>,
}

impl UnknownOutcomes {
    pub(in crate::store) fn new(store: Store) -> Self {
        Self {
            store,
            labels: BTreeSet::new(),
            limit: i64::MAX,
            person: None,
            unverified_login: None,
        }
    }

    /// Only the calls of principals with this id, in any tenant.
    pub fn of_user(mut self, id: &str) -> Self {
        self.labels.insert(label::user(id));
        self
    }

    /// Only the calls of principals with this attribute, such as a tenant.
    pub fn with_attribute(mut self, name: &str, value: &str) -> Self {
        self.labels.insert(label::attribute(name, value));
        self
    }

    /// Ends a list after this many calls.
    pub fn limit(mut self, calls: u32) -> Self {
        self.limit = calls.into();
        self
    }

    /// Names the person whose word [`run_again`](Self::run_again) and [`confirm`](Self::confirm)
    /// give, for the store's journal. It is your job to authenticate that person.
    pub fn by(mut self, person: impl Into<String>) -> Self {
        (self.person, self.unverified_login) = (Some(person.into()), None);
        self
    }

    /// As [`by`](Self::by), for a name that nobody has authenticated. `login` is the account that
    /// gave it.
    pub fn by_unverified(self, person: impl Into<String>, login: impl Into<String>) -> Self {
        Self { unverified_login: Some(login.into()), ..self.by(person) }
    }

    /// The calls, oldest first.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn list(&self) -> Result<Vec<UnknownOutcome>, StoreError> {
        let (database, labels) = (&self.store.database, label::pattern(&self.labels));
        let work = async {
            let params = [Text(&labels), Int(self.limit)];
            let rows = database.connection().await?.fetch::<Columns>(LIST, &params).await?;
            rows.into_iter().map(UnknownOutcome::read).collect()
        };
        database.run(work).await
    }

    /// Says that the call had no effect, so that it runs when it is sent again. A parked approval
    /// that it had claimed serves that run.
    ///
    /// # Errors
    ///
    /// [`NotFound`](StoreErrorKind::NotFound) unless [`list`](Self::list) would give `key`, or if
    /// the database cannot be used.
    pub async fn run_again(&self, key: &str) -> Result<UnknownOutcome, StoreError> {
        self.resolve(key, None).await
    }

    /// Says that the call took effect, so that it gets `result` when it is sent again. A parked
    /// approval that it had claimed ends.
    ///
    /// # Errors
    ///
    /// As [`run_again`](Self::run_again), and [`InvalidAnswer`](StoreErrorKind::InvalidAnswer) if
    /// `result` is larger than 1 MiB.
    pub async fn confirm(
        &self,
        key: &str,
        result: ToolOutput,
    ) -> Result<UnknownOutcome, StoreError> {
        let (redactor, max_bytes) = (&self.store.redactor, IdempotencyLayer::DEFAULT_MAX_BYTES);
        let json = KeptResult::whole(&Ok(result), None, redactor, max_bytes).ok_or_else(|| {
            StoreError::new(StoreErrorKind::InvalidAnswer, "the result is too large to keep")
        })?;
        self.resolve(key, Some(&json)).await
    }

    async fn resolve(&self, key: &str, result: Option<&str>) -> Result<UnknownOutcome, StoreError> {
        let not_found = || {
            let message = format!("no call with the key {} has an unknown outcome", quoted(key));
            StoreError::new(StoreErrorKind::NotFound, message)
        };
        // PostgreSQL takes no text with a NUL in it.
        if key.contains('\0') {
            return Err(not_found());
        }
        let (database, labels) = (&self.store.database, label::pattern(&self.labels));
        let work = async {
            let mut db = database.connection().await?;
            db.begin().await?;
            let mut rows: Vec<Columns> = match result {
                None => db.fetch(RUN_AGAIN, &[Text(&labels), Text(key)]).await?,
                Some(json) => db.fetch(CONFIRM, &[Text(&labels), Text(key), Text(json)]).await?,
            };
            if let Some((_, summary, _, claim)) = rows.first() {
                match result {
                    None => claims::run_again(&mut db, claim).await?,
                    Some(_) => claims::confirm(&mut db, claim).await?,
                }
                wake_for_key(&mut db, key).await?;
                let Stored { call, ids, scope_hash } = serde_json::from_str(summary)?;
                let settled = OutcomeSettled {
                    key: key.into(),
                    tool: call.tool,
                    took_effect: result.is_some(),
                    by: self.person.clone(),
                    unverified_login: self.unverified_login.clone(),
                };
                add_event(&mut db, scope_hash.as_deref(), ids, &settled).await?;
            }
            db.commit().await?;
            rows.pop().map(UnknownOutcome::read).transpose()
        };
        database.run(work).await?.ok_or_else(not_found)
    }
}

/// A call whose tool has started, and was not seen to end.
///
/// As JSON it is one object with a field for each method, and the time in RFC 3339.
#[derive(Clone, Serialize)]
pub struct UnknownOutcome {
    key: String,
    #[serde(flatten)]
    call: Summary,
    started_at: Time,
}

/// What the `summary` column holds.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    call: Summary,
    /// What the event about it carries, and whose journal has that event.
    ids: Ids,
    scope_hash: Option<String>,
}

/// What a person is shown.
#[derive(Clone, Serialize, Deserialize)]
struct Summary {
    tool: String,
    input: Value,
    user: Option<String>,
    session_id: Option<String>,
    scope: Option<String>,
}

pub(super) fn summary_column(call: &ToolCall, scope: Option<&str>) -> Result<String, Fault> {
    // A person must find out whether this very payment happened.
    let redactor = keeping_personal_data(call.redactor()).with_detail(Detail::Summary);
    let Ids { session_id, principal_id, attributes, .. } = call.ids();
    let ids = Ids { session_id, principal_id, attributes, ..Ids::default() };
    let call = Summary {
        tool: redactor.view_text(call.name()),
        input: redactor.view(call.input()),
        user: call.principal().map(|principal| principal.id().into()),
        session_id: call.session_id().map(|session| session.as_str().into()),
        scope: scope.map(|scope| redactor.view_text(scope)),
    };
    Ok(serde_json::to_string(&Stored { call, ids, scope_hash: scope.map(digest::scope) })?)
}

impl UnknownOutcome {
    fn read((key, summary, started_at, _claim): Columns) -> Result<Self, Fault> {
        Ok(Self { key, call: serde_json::from_str(&summary)?, started_at: Time(started_at) })
    }

    /// The key that the tool got from [`ToolCall::idempotency_key`].
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The tool that started.
    pub fn tool(&self) -> &str {
        &self.call.tool
    }

    /// The input that it got, redacted and shortened as in an event.
    pub fn input(&self) -> &Value {
        &self.call.input
    }

    /// The id of the call's principal.
    pub fn user(&self) -> Option<&str> {
        self.call.user.as_deref()
    }

    /// The conversation to go on with.
    pub fn session_id(&self) -> Option<&str> {
        self.call.session_id.as_deref()
    }

    /// The [scope](Store::with_scope) of the layer's store.
    pub fn scope(&self) -> Option<&str> {
        self.call.scope.as_deref()
    }

    /// When the tool started, by the database's clock.
    pub fn started_at(&self) -> SystemTime {
        self.started_at.into()
    }
}

/// Leaves the input out, as a call's `Debug` does.
impl fmt::Debug for UnknownOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnknownOutcome")
            .field("key", &self.key)
            .field("tool", &self.tool())
            .field("user", &self.user())
            .finish_non_exhaustive()
    }
}
