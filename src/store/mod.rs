//! State that survives a restart and is shared between processes, in SQLite or PostgreSQL.
//!
//! A manager may answer a question tomorrow, and the answer may reach another replica. So the
//! approver from [`Store::approver`] *parks* a question: it saves it, and ends the call as
//! [`Pending`](crate::ErrorKind::Pending). Once somebody has answered through [`Approvals`], the
//! same call, sent to any process, runs once.
//!
//! A [`Store`] also keeps budgets, the keys of an
//! [`IdempotencyLayer`](crate::layer::IdempotencyLayer), what layers remember of each session, and
//! a journal. `docs/guides/backend.md` builds a service on it, and `docs/store.md` is the reference.

mod approvals;
mod budget;
mod database;
mod digest;
mod error;
pub(crate) mod journal;
mod keys;
mod state;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use self::approvals::{
    Approval, ApprovalState, Approvals, ParkingApprover, ParkingReply, ParkingRequest, Resumption,
};
use self::database::{Address, Database};
use self::digest::Digest;
pub use self::error::{StoreError, StoreErrorKind};
pub use self::keys::{UnknownOutcome, UnknownOutcomes};
use crate::redact::Redactor;
use crate::util::folders::{self, STATE_VARIABLE};
use crate::util::variables;

/// An SQLite file or a PostgreSQL database. Clones share its connections.
///
/// Making one touches nothing. The first call that needs the store connects, and creates the
/// tables if they are missing.
///
/// ```
/// use tower_tool::layer::{BudgetLayer, PermissionLayer};
/// use tower_tool::{ToolCall, policy::Decision, store::Store};
///
/// let store = Store::new("postgres://agent@db.example.org/agents")?;
/// let policy = |_: &ToolCall| Decision::ask("every call needs a manager");
///
/// let permission = PermissionLayer::new(policy).approver(store.approver());
/// let budget = BudgetLayer::total(1000).per_attribute("tenant").counted_in(store, "calls");
/// # Ok::<(), tower_tool::store::StoreError>(())
/// ```
#[derive(Clone)]
pub struct Store {
    database: Arc<Database>,
    scope: Option<Arc<str>>,
    redactor: Redactor,
}

impl Store {
    /// The store at `sqlite:PATH` or `postgres://user:password@host:port/database`.
    ///
    /// A PostgreSQL server on another machine must have a valid certificate, as with
    /// `sslmode=verify-full`, unless the address has another `sslmode`. `sslrootcert` names the root
    /// certificates, which are the system's if there is no `~/.postgresql/root.crt`.
    ///
    /// # Errors
    ///
    /// If `url` is neither.
    pub fn new(url: &str) -> Result<Self, StoreError> {
        Self::relative_to(url, Path::new(""))
    }

    /// As [`new`](Self::new), where a relative path counts from `base`.
    pub(crate) fn relative_to(url: &str, base: &Path) -> Result<Self, StoreError> {
        Address::parse(url, base, variables::text).map(Self::at).map_err(StoreError::of_database)
    }

    /// The store in an SQLite file. The file and its folders are made for their owner alone.
    ///
    /// While another program keeps a transaction open, later writes stay in the `-wal` file, until
    /// the store's first operation after it.
    pub fn sqlite(path: impl AsRef<Path>) -> Self {
        Self::at(Address::sqlite(path.as_ref()))
    }

    /// The SQLite file `tower-tool/state.db` in the user's state folder. That is `$XDG_STATE_HOME`
    /// or else `~/.local/state`, or `~/Library/Application Support` on macOS. On Windows it is
    /// `%LOCALAPPDATA%`.
    ///
    /// # Errors
    ///
    /// If the user has no such folder and no home.
    pub fn in_state_folder() -> Result<Self, StoreError> {
        let folder = folders::state().ok_or_else(|| {
            let why =
                format!("the store's address is unknown: set {STATE_VARIABLE}, or give a `url`");
            StoreError::new(StoreErrorKind::InvalidAddress, why)
        })?;
        Ok(Self::sqlite(folder.join("state.db")))
    }

    /// `None` for PostgreSQL.
    #[cfg(feature = "config")]
    pub(crate) fn file(&self) -> Option<&Path> {
        match &self.database.address {
            Address::Sqlite(file) => Some(file),
            Address::Postgres(_) => None,
        }
    }

    fn at(address: Address) -> Self {
        let database = Arc::new(Database::new(address, Duration::from_secs(5)));
        Self { database, scope: None, redactor: Redactor::new() }
    }

    /// How long one operation may take, with its waits for a connection and for locks. After that
    /// the call that needs it is refused. 5 seconds by default.
    #[must_use]
    pub fn with_time_limit(mut self, limit: Duration) -> Self {
        self.database = Arc::new(Database::new(self.database.address.clone(), limit));
        self
    }

    /// Keeps this store's calls apart from those of other projects in the same database: they
    /// claim only approvals of the same scope, and have counts of their own.
    /// [`approvals`](Self::approvals) still lists the questions of every scope.
    #[must_use]
    pub fn with_scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into().into());
        self
    }

    /// Sets the redactor for answers, which do not come with a call. Give it the runtime's. The
    /// built-in patterns apply by default.
    #[must_use]
    pub fn with_redactor(mut self, redactor: Redactor) -> Self {
        self.redactor = redactor;
        self
    }

    /// The approver that parks a policy's questions here.
    pub fn approver(&self) -> ParkingApprover {
        ParkingApprover::new(self.clone())
    }

    /// The parked questions, to list and to answer.
    pub fn approvals(&self) -> Approvals {
        Approvals::new(self.clone())
    }

    /// The calls that an [`IdempotencyLayer`](crate::layer::IdempotencyLayer) refuses until a person
    /// says what has happened.
    pub fn unknown_outcomes(&self) -> UnknownOutcomes {
        UnknownOutcomes::new(self.clone())
    }

    /// Connects now and brings the tables up to date, for a host that wants to fail at its start.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    pub async fn connect(&self) -> Result<(), StoreError> {
        self.database.run(async { self.database.connection().await.map(drop) }).await
    }

    /// Closes the idle connections, and the one that listens for answers. The store connects again if it is used later.
    ///
    /// Nothing is lost without this. SQLite removes its `-wal` and `-shm` files when the last
    /// connection of any process is closed.
    pub async fn close(&self) {
        self.database.close().await;
    }

    /// The start of a hash that differs between scopes.
    fn digest(&self, purpose: &str) -> Digest {
        Digest::new(purpose).optional(self.scope.as_deref())
    }
}

/// Shows the address without its user and password.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.database.address.fmt(f)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("address", &format_args!("{self}"))
            .field("scope", &self.scope)
            .finish_non_exhaustive()
    }
}
