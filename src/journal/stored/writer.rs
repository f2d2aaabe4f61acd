//! The thread that commits a process's lines, all that are waiting at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::store::journal::{FEW_ROWS, Row, Table, Terms};
use crate::store::{StoreError, StoreErrorKind};
use crate::util::random;

/// A commit takes no more writes once it has this many bytes, since it holds up other processes.
const COMMIT_BYTES: usize = 1 << 20;

/// A line that nobody waits for is left out if so many writes are queued.
const BUSY: usize = 4096;

/// Events are tried again for this many of the store's time limits, which is 5 minutes by default.
const PATIENCE: u32 = 60;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Events that have waited for this long hold new calls back, for this long again.
const LAG: Duration = Duration::from_millis(250);

/// The callers that one commit has let go are often back at once, and would then just miss the next.
/// So that waits for them, for a quarter of the last one's time and at most this long. The commits
/// of all processes reach the disk one after another, so fewer and fuller ones are what counts.
const LONGEST_GATHERING: Duration = Duration::from_millis(10);

/// Old rows are deleted after so many new ones, or at the first write after this long.
const CLEAN_UP_AFTER: (usize, Duration) = (2048, Duration::from_secs(1));

pub(in crate::journal) struct Writer {
    pub(in crate::journal) table: Table,
    pub(in crate::journal) keep_for: Duration,
    /// `None` until the first write. The thread ends when this is dropped.
    sender: Mutex<Option<mpsc::Sender<Write>>>,
    queued: Arc<AtomicUsize>,
    behind_until: Mutex<Option<Instant>>,
}

struct Write {
    rows: Vec<Row>,
    syncs: bool,
    /// The id of an earlier try, whose commit may have succeeded without our hearing of it.
    unless_written: Option<i64>,
    /// Since when a call has waited for it, if one does.
    awaited_since: Option<Instant>,
    reply: Reply,
}

impl Write {
    fn new(rows: Vec<Row>, reply: Reply) -> Self {
        Self { rows, syncs: false, unless_written: None, awaited_since: None, reply }
    }
}

type Reply = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

impl Writer {
    pub(super) fn new(table: Table, keep_for: Duration) -> Self {
        let (sender, queued, behind_until) = Default::default();
        Self { table, keep_for, sender, queued, behind_until }
    }

    /// Ends once `row` is committed. It is tried only once, since a call waits for it.
    pub(in crate::journal) async fn commit(&self, row: Row, syncs: bool) -> io::Result<()> {
        // Calls could otherwise come faster than their events are written, until those were dropped.
        for _ in 0..self.table.time_limit().div_duration_f64(LAG / 10) as u32 {
            if self.behind_until.lock().is_none_or(|until| until <= Instant::now()) {
                break;
            }
            tokio::time::sleep(LAG / 10).await;
        }
        let (sender, outcome) = oneshot::channel();
        let reply = Box::new(move |result| drop(sender.send(result)));
        let awaited_since = Some(Instant::now());
        self.send(Write { syncs, awaited_since, ..Write::new(vec![row], reply) })?;
        outcome.await.map_err(io::Error::other)?.map_err(io::Error::other)
    }

    /// Queues a row that nobody waits for, unless the queue is long.
    pub(in crate::journal) fn offer(&self, row: Row) -> io::Result<()> {
        if self.queued.load(Relaxed) >= BUSY {
            return Ok(());
        }
        let reply = Box::new(drop::<Result<(), StoreError>>);
        self.send(Write::new(vec![row], reply))
    }

    /// Blocks until the rows of events that have waited for `age` are committed. If `is_patient`, it
    /// waits out an outage.
    pub(in crate::journal) fn commit_events(
        &self,
        rows: Vec<Row>,
        age: Duration,
        is_patient: bool,
    ) -> io::Result<()> {
        let (mut part, mut bytes) = (Vec::new(), 0);
        let mut rows = rows.into_iter().peekable();
        while let Some(row) = rows.next() {
            bytes += row.line.len();
            part.push(row);
            if bytes >= COMMIT_BYTES || rows.peek().is_none() {
                if age > LAG {
                    *self.behind_until.lock() = Some(Instant::now() + LAG);
                }
                self.commit_once(mem::take(&mut part), is_patient)?;
                bytes = 0;
            }
        }
        Ok(())
    }

    /// However often it is tried, the table gets `rows` at most once.
    fn commit_once(&self, mut rows: Vec<Row>, is_patient: bool) -> io::Result<()> {
        let id = random().cast_signed();
        rows[0].write_id = Some(id);
        let patience = self.table.time_limit().saturating_mul(PATIENCE);
        let (began, mut pause, mut unless_written) = (Instant::now(), LONGEST_PAUSE / 32, None);
        loop {
            let (sender, outcome) = mpsc::channel();
            let reply = Box::new(move |result| drop(sender.send(result)));
            self.send(Write { unless_written, ..Write::new(rows.clone(), reply) })?;
            let Err(error) = outcome.recv().map_err(io::Error::other)? else { return Ok(()) };
            let may_pass = error.kind() == StoreErrorKind::Unavailable;
            if !is_patient || !may_pass || began.elapsed() >= patience {
                return Err(io::Error::other(error));
            }
            if unless_written.replace(id).is_none() {
                tracing::warn!(%error, "the journal's events wait for the store");
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn send(&self, write: Write) -> io::Result<()> {
        let mut sender = self.sender.lock();
        let sender = match &mut *sender {
            Some(sender) => sender,
            unset => unset.insert(self.start()?),
        };
        self.queued.fetch_add(1, Relaxed);
        sender.send(write).map_err(|_| io::Error::other("the journal's thread has ended"))
    }

    fn start(&self) -> io::Result<mpsc::Sender<Write>> {
        let (sender, writes) = mpsc::channel();
        let mut committer = Committer {
            table: self.table.for_another_thread(),
            keep_for: self.keep_for,
            writes,
            queued: self.queued.clone(),
            added: 0,
            cleaned_at: None,
            committed_at: Instant::now(),
        };
        let (started, start) = mpsc::channel();
        thread::Builder::new().name("tower-tool journal".into()).spawn(move || {
            // Made here, since an executor cannot be dropped in the task that may be calling us.
            match super::executor() {
                Ok(executor) => {
                    let _ = started.send(Ok(()));
                    executor.block_on(committer.run());
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        start.recv().map_err(io::Error::other)??;
        Ok(sender)
    }
}

struct Committer {
    table: Table,
    keep_for: Duration,
    writes: mpsc::Receiver<Write>,
    queued: Arc<AtomicUsize>,
    /// At least as many rows as any one table has gained since `cleaned_at`.
    added: usize,
    cleaned_at: Option<Instant>,
    /// When the last commit let its callers go.
    committed_at: Instant,
}

impl Committer {
    /// The executor has nothing else to do while this blocks for the next write.
    async fn run(&mut self) {
        let (mut expected, mut gathering) = (0_usize, Duration::ZERO);
        while let Ok(first) = self.writes.recv() {
            let deadline = Instant::now() + gathering;
            let (mut next, mut group, mut bytes) = (Some(first), Vec::new(), 0);
            while let Some(write) = next {
                self.queued.fetch_sub(1, Relaxed);
                if write.unless_written.is_some() {
                    // Alone, since its own rows may be what the database refuses.
                    self.commit(mem::take(&mut group)).await;
                    self.try_again(write).await;
                    break;
                }
                bytes += write.rows.iter().map(|row| row.line.len()).sum::<usize>();
                // One that was queued during the last commit is not among those that it let go.
                if write.awaited_since.is_some_and(|since| since >= self.committed_at) {
                    expected = expected.saturating_sub(1);
                }
                group.push(write);
                next = if bytes >= COMMIT_BYTES {
                    None
                } else if expected > 0 {
                    let rest = deadline.saturating_duration_since(Instant::now());
                    self.writes.recv_timeout(rest).ok()
                } else {
                    self.writes.try_recv().ok()
                };
            }
            let began = Instant::now();
            expected = group.iter().filter(|write| write.awaited_since.is_some()).count();
            self.commit(group).await;
            gathering = LONGEST_GATHERING.min(began.elapsed() / 4);
        }
        self.table.store.close().await;
    }

    async fn try_again(&mut self, write: Write) {
        let Some(id) = write.unless_written else { return };
        match self.table.has_write(id).await {
            Ok(false) => self.commit(vec![write]).await,
            Ok(true) => (write.reply)(Ok(())),
            Err(error) => self.fail(vec![write.reply], &error),
        }
    }

    async fn commit(&mut self, group: Vec<Write>) {
        if group.is_empty() {
            return;
        }
        let terms = Terms { keep_for: self.keep_for, syncs: group.iter().any(|write| write.syncs) };
        let (mut rows, mut replies) = (Vec::new(), Vec::new());
        for write in group {
            rows.extend(write.rows);
            replies.push(write.reply);
        }
        if let Err(error) = self.table.append(&rows, terms).await {
            return self.fail(replies, &error);
        }
        self.committed_at = Instant::now();
        replies.into_iter().for_each(|reply| reply(Ok(())));

        self.added += rows.iter().map(|row| row.labels().count()).sum::<usize>();
        let (count, time) = CLEAN_UP_AFTER;
        if self.added >= count || self.cleaned_at.is_none_or(|then| then.elapsed() >= time) {
            // More than were added, so that a backlog shrinks.
            self.table.clean_up(2 * mem::take(&mut self.added) + FEW_ROWS).await;
            self.cleaned_at = Some(Instant::now());
        }
    }

    /// Also fails the writes that are queued, so that no call waits for several time limits.
    fn fail(&self, replies: Vec<Reply>, error: &StoreError) {
        let queued: Vec<_> = self.writes.try_iter().map(|write| write.reply).collect();
        self.queued.fetch_sub(queued.len(), Relaxed);
        replies.into_iter().chain(queued).for_each(|reply| reply(Err(error.clone())));
    }
}
