//! Counting the bytes that have been read.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Default)]
pub(super) struct Progress {
    pub(super) show: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    pub(super) total_bytes: u64,
    read_bytes: Arc<AtomicU64>,
}

impl Progress {
    /// It is an error if `source` ends before `known_bytes`.
    pub(super) fn count<R>(&self, source: R, known_bytes: u64) -> Counted<R> {
        Counted { source, unread_bytes: known_bytes, progress: self.clone() }
    }
}

pub(super) struct Counted<R> {
    source: R,
    unread_bytes: u64,
    progress: Progress,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        if count == 0 && !buffer.is_empty() && self.unread_bytes > 0 {
            return Err(io::Error::other("it was emptied before all of it could be read"));
        }
        self.unread_bytes = self.unread_bytes.saturating_sub(count as u64);
        if let Some(show) = &self.progress.show {
            let before = self.progress.read_bytes.fetch_add(count as u64, Ordering::Relaxed);
            show(before + count as u64, self.progress.total_bytes);
        }
        Ok(count)
    }
}
