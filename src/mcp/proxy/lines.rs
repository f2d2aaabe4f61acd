//! Reading and writing lines in bounded memory.

use std::io;
use std::mem;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Notify;

use crate::mcp::MAX_MESSAGE_BYTES;

const CHUNK: usize = 64 << 10;

pub(super) enum Line {
    /// Without its line feed.
    Whole(Vec<u8>),
    TooLong(Outline),
}

pub(super) struct Lines<R>(BufReader<R>);

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self(BufReader::with_capacity(CHUNK, input))
    }

    /// `None` at the end of the input, or once it cannot be read.
    pub(super) async fn next(&mut self) -> Option<Line> {
        let mut line = self.up_to(MAX_MESSAGE_BYTES + 1).await?;
        line.pop_if(|last| *last == b'\n');
        if line.len() <= MAX_MESSAGE_BYTES {
            return Some(Line::Whole(line));
        }
        let mut outline = Outline::of(&mem::take(&mut line));
        while let Some(more) = self.up_to(CHUNK).await {
            outline.feed(&more);
            if more.ends_with(b"\n") {
                break;
            }
        }
        Some(Line::TooLong(outline))
    }

    async fn up_to(&mut self, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = (&mut self.0).take(limit as u64).read_until(b'\n', &mut bytes).await.ok()?;
        (read > 0).then_some(bytes)
    }
}

/// A message with all that is nested in it left out. It gives the id of one that is too long or
/// too broken to parse, which may well stand at its end.
#[derive(Default)]
pub(super) struct Outline {
    kept: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    pub(super) fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(bytes);
        outline
    }

    fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let outer = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if outer.min(self.depth) <= 1 && self.kept.len() < CHUNK {
                self.kept.push(byte);
            }
        }
    }

    pub(super) fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.kept)
    }
}

/// The lines that wait for one peer. Sending never waits; the loops that read wait for
/// [`room`](Self::room), so a peer that stops reading slows the other one down.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    emptied: Notify,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    closed: bool,
}

impl Outbox {
    pub(super) fn send(&self, line: &str) {
        let mut queue = self.queue.lock();
        if !queue.closed {
            queue.bytes.reserve(line.len() + 1);
            queue.bytes.extend_from_slice(line.as_bytes());
            queue.bytes.push(b'\n');
            self.filled.notify_one();
        }
    }

    /// What was sent so far is still written.
    pub(super) fn close(&self) {
        self.queue.lock().closed = true;
        self.filled.notify_one();
        self.emptied.notify_waiters();
    }

    pub(super) async fn room(&self) {
        let full = |queue: &Queue| queue.bytes.len() > 16 * CHUNK && !queue.closed;
        while full(&self.queue.lock()) {
            let emptied = self.emptied.notified();
            if full(&self.queue.lock()) {
                emptied.await;
            }
        }
    }

    /// Writes until the outbox is closed and empty, or the peer is gone.
    pub(super) async fn drain_into(&self, mut output: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            let (bytes, closed) = {
                let mut queue = self.queue.lock();
                (mem::take(&mut queue.bytes), queue.closed)
            };
            if !bytes.is_empty() {
                self.emptied.notify_waiters();
                let written = async { output.write_all(&bytes).await.and(output.flush().await) };
                written.await.inspect_err(|_| self.close())?;
            } else if closed {
                return Ok(());
            } else {
                self.filled.notified().await;
            }
        }
    }
}
