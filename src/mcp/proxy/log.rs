//! Standard error, which the client may never read.

use std::fmt::Display;
use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::redact::Redactor;

/// How long standard error may take nothing before it counts as unread.
const PATIENCE: Duration = Duration::from_millis(250);

enum Entry {
    Bytes(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

/// Writes from a thread of its own, and drops what finds no room.
pub(super) struct Log {
    entries: mpsc::Sender<Entry>,
    redactor: Redactor,
}

impl Log {
    pub(super) fn start(redactor: Redactor) -> io::Result<Self> {
        let (sender, mut entries) = mpsc::channel(256);
        thread::Builder::new().name("stderr".into()).spawn(move || {
            while let Some(entry) = entries.blocking_recv() {
                match entry {
                    Entry::Bytes(bytes) => drop(io::stderr().write_all(&bytes)),
                    Entry::Flush(done) => drop(done),
                }
            }
        })?;
        Ok(Self { entries: sender, redactor })
    }

    pub(super) fn note(&self, note: impl Display) {
        let line = format!("tower-tool: {}\n", self.redactor.redact(&note.to_string()));
        let _ = self.entries.try_send(Entry::Bytes(line.into()));
    }

    /// Passes on the server's own log: all of it for as long as someone reads.
    pub(super) async fn copy(&self, mut from: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 16 << 10];
        let mut unread = false;
        while let Ok(read @ 1..) = from.read(&mut buffer).await {
            let entry = Entry::Bytes(buffer[..read].to_vec());
            unread = if unread {
                self.entries.try_send(entry).is_err()
            } else {
                self.entries.send_timeout(entry, PATIENCE).await.is_err()
            };
        }
    }

    pub(super) async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.entries.send_timeout(Entry::Flush(done), PATIENCE).await;
        let _ = timeout(PATIENCE, flushed).await;
    }
}
