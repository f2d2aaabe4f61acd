use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use serde::Serialize;

use super::error::JournalError;
use super::file::LineFile;
use super::line::{self, AUDIT_RECORD, AUDIT_REFUSAL, Labelled, Sited};
use super::outbox::Outbox;
use super::recorder::Recorder;
use super::rotation::Rotation;
use super::sessions::SESSION_STARTED;
use super::site::Sites;
#[cfg(feature = "store")]
use super::stored::Writer;
use super::{AuditLayer, PolicyHash};
use crate::event::payload::{Payload, PermissionDenied, PermissionGranted, ToolRequested};
use crate::event::{Event, Events, Topic};
use crate::util::text::Printable;
use crate::{Registration, RuntimeBuilder};

/// A file, or a table in the store, that gets each event as one line of JSON. Cheap to clone.
///
/// A runtime that is [built with it](RuntimeBuilder::journal) writes each call down before its tool
/// starts, and refuses a call that it cannot write. So a process that is killed loses no call.
///
/// The events follow within milliseconds, from a thread that no call waits for. What that could not
/// write is counted in [`lost`](Self::lost), reported as `observer.failed` and marked in the file as
/// `events.dropped`. Several runtimes and processes may share one file. If the file is renamed or
/// removed, writing continues at its path.
///
/// ```
/// use tower_tool::journal::{Journal, Report};
/// use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> anyhow::Result<()> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.jsonl");
/// let runtime = Runtime::builder()
///     .journal(Journal::open(&path)?)
///     .tool(Tool::new("ping", MockTool::new()))
///     .start()
///     .await?;
///
/// runtime.execute(ToolCall::from_json("ping", "{}")).await?;
/// runtime.shutdown().await; // waits for the last line
/// assert_eq!(Report::read(&path)?.calls(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Journal {
    shared: Arc<Shared>,
    topic: Topic,
    pub(super) rotation: Option<Rotation>,
    pub(super) outbox: Option<Arc<Outbox>>,
    agent: Option<Arc<str>>,
    subagent: Option<Arc<str>>,
    policy: Option<PolicyHash>,
    /// Whether the line before a tool starts must be on the disk, and not only in the file.
    pub(super) syncs: bool,
}

struct Shared {
    sink: Sink,
    sites: Sites,
    lost: AtomicU64,
}

/// Where the lines go.
pub(super) enum Sink {
    /// With its path as it was given.
    File(Arc<LineFile>, PathBuf),
    #[cfg(feature = "store")]
    Store(Writer),
}

/// Room for a burst. The bound in bytes stays as it is for any observer.
pub(super) const QUEUED_EVENTS: usize = 1 << 17;

/// How long events gather before they are written. Waking a thread for each one would cost a call
/// more than all its layers do, but a crash loses what has gathered.
pub(super) const LINGER: Duration = Duration::from_millis(5);

impl<L> RuntimeBuilder<L> {
    /// Records the runtime's events in a [`Journal`], or in an optional one.
    /// [`Runtime::shutdown`](crate::Runtime::shutdown) waits for the last line.
    ///
    /// Each call is in the file before its tool starts. One that cannot be written is refused as
    /// [`InterceptorFailed`](crate::ErrorKind::InterceptorFailed). To record without ever holding
    /// up a call, use [`Journal::attach`] instead.
    pub fn journal(self, journal: impl Into<Option<Journal>>) -> Self {
        let Some(journal) = journal.into() else { return self };
        journal.attach(self.events());
        if journal.topic.matches(ToolRequested::NAME) || journal.syncs {
            self.recorder(AuditLayer::of(journal))
        } else {
            self
        }
    }
}

impl Journal {
    /// Opens `path` for appending, or creates it. On Unix a new file is private to its owner, and so
    /// is one of ours that everyone could read. A group keeps what it was given.
    ///
    /// # Errors
    ///
    /// If it cannot be opened, holds something other than a journal that this release can read, or
    /// may have been put into a shared folder by another user.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = path.as_ref();
        let file = LineFile::open(path).map_err(|fault| fault.at(Some(path)))?;
        Ok(Self::of(Sink::File(Arc::new(file), path.into())))
    }

    pub(super) fn of(sink: Sink) -> Self {
        let shared = Arc::new(Shared { sink, sites: Sites::new(), lost: AtomicU64::new(0) });
        let topic = Topic::new("*").max_events(QUEUED_EVENTS);
        Self {
            shared,
            topic,
            rotation: None,
            outbox: None,
            agent: None,
            subagent: None,
            policy: None,
            syncs: false,
        }
    }

    #[cfg(feature = "store")]
    pub(super) fn with_sink(self, sink: Sink) -> Self {
        Self { shared: Self::of(sink).shared, ..self }
    }

    /// Sets which events are recorded, and how many may wait to be written. Without this it is all
    /// of them, with room for 131,072 events and 64 MiB.
    ///
    /// If it leaves out `tool.requested`, the journal only observes and refuses no call, unless a
    /// configuration file requires the journal.
    #[must_use]
    pub fn topic(mut self, topic: impl Into<Topic>) -> Self {
        self.topic = topic.into();
        self
    }

    /// Starts a new file before this one would pass `max_bytes`. The full one gets the suffix `.1`,
    /// older ones move up, and all but `keep` of them are deleted. At least one is kept.
    /// It has no effect in the store.
    #[must_use]
    pub fn rotate(mut self, max_bytes: u64, keep: u32) -> Self {
        self.rotation = Some(Rotation { max_bytes, keep: keep.max(1) });
        self
    }

    /// Names the agent in each call's record.
    #[must_use]
    pub fn with_agent(mut self, name: impl Into<Arc<str>>) -> Self {
        self.agent = Some(name.into());
        self
    }

    /// Names the subagent in each call's record. Give such a clone to the subagent's runtime.
    #[must_use]
    pub fn with_subagent(mut self, name: impl Into<Arc<str>>) -> Self {
        self.subagent = Some(name.into());
        self
    }

    /// Names the policy in force in each call's record.
    #[must_use]
    pub fn with_policy(mut self, hash: PolicyHash) -> Self {
        self.policy = Some(hash);
        self
    }

    /// Records `events` from now until they end or the registration is disposed: those of a running
    /// runtime, of one session, or of a stack without a runtime.
    ///
    /// This only observes, so a call runs even if it cannot be recorded, and a crash loses the last
    /// events. [`Runtime::shutdown`](crate::Runtime::shutdown) and [`Events::flush`] wait for the
    /// writing.
    pub fn attach(&self, events: &Events) -> Registration {
        let mut recorder = Recorder::new(self.clone());
        events.on_batch(self.topic.clone(), LINGER, move |batch| recorder.observe(batch))
    }

    /// How many events are missing from the journal so far, for a full queue or a failed write. A loss
    /// is also published as `observer.failed`, and logged through `tracing`.
    pub fn lost(&self) -> u64 {
        self.shared.lost.load(Ordering::Relaxed)
    }

    pub(super) fn count_lost(&self, events: u64) {
        self.shared.lost.fetch_add(events, Ordering::Relaxed);
    }

    pub(crate) fn synced(self, syncs: bool) -> Self {
        Self { syncs, ..self }
    }

    pub(super) fn sink(&self) -> &Sink {
        &self.shared.sink
    }

    pub(super) fn is_clone_of(&self, other: &Self) -> bool {
        match (self.sink(), other.sink()) {
            #[cfg(feature = "store")]
            (Sink::Store(ours), Sink::Store(theirs)) => ours.table.is_clone_of(&theirs.table),
            _ => Arc::ptr_eq(&self.shared, &other.shared),
        }
    }

    pub(super) fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    pub(super) fn sites(&self) -> &Sites {
        &self.shared.sites
    }

    /// Adds the line of an event that a runtime has published.
    pub(super) fn push_event(&self, lines: &mut Vec<u8>, event: &Event) -> io::Result<()> {
        if event.name() != ToolRequested::NAME {
            return self.push(lines, event.name(), event.time(), event);
        }
        let site = self.sites().of_process(&event.redactor());
        self.push(lines, event.name(), event.time(), &Sited { event, site })
    }

    /// Adds the line of the event `name` to `lines`, with the labels that such an event gets.
    pub(super) fn push(
        &self,
        lines: &mut Vec<u8>,
        name: &str,
        time: SystemTime,
        line: &impl Serialize,
    ) -> io::Result<()> {
        let (agent, subagent) = match name {
            ToolRequested::NAME | AUDIT_RECORD | AUDIT_REFUSAL | SESSION_STARTED => {
                (self.agent.as_deref(), self.subagent.as_deref())
            }
            // The policy may have changed while the call waited.
            PermissionGranted::NAME | PermissionDenied::NAME => (None, None),
            _ => return line::push(lines, line),
        };
        let policy = self.policy.as_ref().and_then(|hash| hash.at(time));
        line::push(lines, &Labelled { line, agent, subagent, policy })
    }
}

/// Safe for a terminal, and without a password.
impl fmt::Display for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(_, path) => Printable(&path.to_string_lossy()).fmt(f),
            #[cfg(feature = "store")]
            Self::Store(writer) => Printable(&writer.table.store.to_string()).fmt(f),
        }
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal")
            .field("place", &format_args!("{}", self.sink()))
            .field("lost", &self.lost())
            .finish_non_exhaustive()
    }
}
