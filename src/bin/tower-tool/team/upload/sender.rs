//! Sending an outbox, and going back for what the server lacks.

use std::fs::File;
use std::io::Write;
use std::mem;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use tower_tool::journal::Link;

use super::check;
use super::outbox::{Batch, Outbox, Position};
use super::progress::Progress;
use super::wire::{EDITS, Edit, JournalHeads, RECORDS, Receipt};
use crate::team::{Client, Error};

const BATCH_BYTES: RangeInclusive<usize> = (32 << 10)..=(512 << 10);
/// No call waits for an upload, so it can have longer than a question.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_JOURNALS: usize = 64;

/// Several may work on one outbox at once, which only wastes requests.
pub struct Sender {
    client: Client,
    pub outbox: Outbox,
    progress: Progress,
    /// It halves after a failure, since a batch may be too much for a proxy, the network or a busy
    /// server, and would then hold up all later ones.
    batch_bytes: usize,
    /// From the last receipt.
    kept: Option<(String, Vec<JournalHeads>)>,
    /// The journals and causes that the server has been told of.
    reported: Vec<(String, String)>,
}

impl Sender {
    pub fn new(client: Client, outbox: Outbox) -> Self {
        let (progress, batch_bytes) = (Progress::read(&outbox), *BATCH_BYTES.end());
        Self { client, outbox, progress, batch_bytes, kept: None, reported: Vec::new() }
    }

    pub fn sent(&self) -> Option<Position> {
        self.progress.sent
    }

    /// Sends what is new, and says whether there was anything.
    pub async fn send_new(&mut self) -> anyhow::Result<bool> {
        self.send_noting_failure(false).await
    }

    /// Also sends the last line again, since the server may have lost what it once confirmed.
    pub async fn confirm_all(&mut self) -> anyhow::Result<()> {
        self.send_noting_failure(true).await.map(drop)
    }

    pub fn take_lost_lines(&mut self) -> u64 {
        let lost = mem::take(&mut self.progress.lost_lines);
        self.progress.save(&self.outbox);
        lost
    }

    async fn send_noting_failure(&mut self, repeats_last: bool) -> anyhow::Result<bool> {
        self.progress.refresh(&self.outbox);
        let result = self.send(repeats_last).await;
        let failure = result.as_ref().err().map(|error| format!("{error:#}"));
        if self.progress.failure != failure {
            let error = result.as_ref().err().and_then(|error| error.downcast_ref::<Error>());
            self.progress.is_token_bad = matches!(error, Some(Error::Login(_)));
            self.progress.failure = failure;
            self.progress.save(&self.outbox);
        }
        result
    }

    async fn send(&mut self, mut repeats_last: bool) -> anyhow::Result<bool> {
        let (mut from, mut has_sent) = (self.progress.sent, false);
        // Where we have gone back from, and whether we have only just done so.
        let (mut turned_at, mut has_turned) = (None, false);
        let owner = self.outbox.owner();
        loop {
            let left_out = if mem::take(&mut repeats_last) { None } else { from };
            let read = || self.outbox.lines_from(from)?.batch(left_out, self.batch_bytes);
            let place = || format!("cannot read {}", self.outbox.folder.display());
            let Some(batch) = read().with_context(place)? else { return Ok(has_sent) };
            let force = mem::take(&mut has_turned) || turned_at == Some(batch.first);
            self.sync(&batch);
            let receipt = self.post(&batch, force, owner.as_deref()).await;
            let bytes =
                if receipt.is_ok() { self.batch_bytes / 8 * 9 } else { self.batch_bytes / 2 };
            self.batch_bytes = bytes.clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end());
            match receipt? {
                Receipt::Stored { user, machine_id, gap, journals } => {
                    self.note_stored(&batch, user, gap);
                    self.kept = Some((machine_id, journals));
                    (from, has_sent) = (Some(batch.last), true);
                }
                Receipt::Behind { user, head } => {
                    ensure!(!force, "the team's server does not take the lines that it lacks");
                    from = self.resume_point(&user, head)?;
                    (turned_at, has_turned) = (Some(batch.first), true);
                }
            }
        }
    }

    /// A line that the server has and a power cut takes from the disk would look like an edit.
    fn sync(&self, batch: &Batch) {
        let journals = batch.journals.iter().map(PathBuf::from);
        for path in journals.chain([self.outbox.file(0)]).filter(|path| path.is_file()) {
            let _ = File::options().append(true).open(path).and_then(|file| file.sync_data());
        }
    }

    /// `owner` is the outbox's from before the batch was read.
    async fn post(
        &self,
        batch: &Batch,
        force: bool,
        owner: Option<&str>,
    ) -> anyhow::Result<Receipt> {
        let mut body = GzEncoder::new(Vec::new(), Compression::default());
        body.write_all(batch.text.as_bytes())?;
        let request = self.client.request(Method::POST, &format!("{RECORDS}?force={force}"))?;
        ensure!(self.outbox.owner().as_deref() == owner, "another user has logged in meanwhile");
        let request = request.header(CONTENT_TYPE, "application/gzip").timeout(TIME_LIMIT);
        Ok(self.client.send(request.body(body.finish()?)).await?)
    }

    fn is_new(&self, user: &str) -> bool {
        self.progress.user.as_ref().is_some_and(|last| last != user)
    }

    /// The line to go on after, for a server whose last line of `user` is `head`.
    fn resume_point(&self, user: &str, head: Option<Link>) -> anyhow::Result<Option<Position>> {
        // The earlier lines are there, under the user who sent them.
        if self.is_new(user) {
            return Ok(self.progress.sent);
        }
        let found = head.map(|head| self.outbox.find(head)).transpose()?.flatten();
        let floor = self.progress.floor;
        let is_above = |found: &Position| {
            floor.is_none_or(|Position { link: floor, .. }| {
                floor.chain() != found.link.chain() || floor.number() < found.link.number()
            })
        };
        Ok(found.filter(is_above).or(floor))
    }

    fn note_stored(&mut self, batch: &Batch, user: String, gap: u64) {
        if self.is_new(&user) {
            self.progress.floor = self.progress.sent;
        } else {
            self.progress.lost_lines = self.progress.lost_lines.saturating_add(gap);
        }
        let journals = &mut self.progress.journals;
        journals.retain(|known| !batch.journals.contains(known));
        journals.splice(..0, batch.journals.iter().cloned());
        journals.truncate(MAX_JOURNALS);
        (self.progress.sent, self.progress.user) = (Some(batch.last), Some(user));
        self.progress.save(&self.outbox);
        // What stays now is deleted after a later upload.
        let _ = self.outbox.delete_before(batch.last);
    }

    /// Verifies each journal against the heads that the server keeps, and tells it of any edit.
    /// Gives the size of their files.
    pub async fn check_journals(&mut self) -> anyhow::Result<u64> {
        let Some((machine_id, journals)) = &self.kept else { return Ok(0) };
        let mut bytes = 0;
        for kept in journals.iter().filter(|kept| self.progress.journals.contains(&kept.journal)) {
            bytes += check::size_of(kept);
            let Some((cause, message)) = check::edit_in(kept) else { continue };
            let (machine_id, journal) = (machine_id.clone(), kept.journal.clone());
            let key = (journal.clone(), cause.clone());
            if !self.reported.contains(&key) {
                self.client
                    .post::<()>(EDITS, &Edit { machine_id, journal, cause, message })
                    .await?;
                self.reported.push(key);
            }
        }
        Ok(bytes)
    }
}

/// Whether trying again can help, with nobody doing anything.
pub fn may_pass(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(Error::Away(_)) => true,
        // A proxy with no replica behind it may answer with 404.
        Some(Error::Refused { status, .. }) => matches!(
            *status,
            StatusCode::TOO_MANY_REQUESTS
                | StatusCode::PAYLOAD_TOO_LARGE
                | StatusCode::REQUEST_TIMEOUT
                | StatusCode::NOT_FOUND
        ),
        _ => false,
    }
}

/// It grows with the `outage`, and varies so that a team's laptops do not all come back at once.
pub fn pause_after(error: &anyhow::Error, outage: Duration) -> Duration {
    let wanted = match error.downcast_ref() {
        Some(Error::Refused { retry_after: Some(wanted), .. }) => *wanted,
        _ => Duration::ZERO,
    };
    let pause = (outage / 4).max(wanted).clamp(Duration::from_millis(250), Duration::from_secs(20));
    pause.mul_f64(1.0 + fastrand::f64() / 2.0)
}
