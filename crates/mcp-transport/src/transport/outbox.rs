//! The messages that wait for one peer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{MAX_MESSAGE_BYTES, OnDrop};

/// With more than this waiting, those who send are slowed to the peer's pace.
const COMFORTABLE_BYTES: usize = 1 << 20;

/// How long a peer may take nothing before nobody waits for it any more.
const PATIENCE: Duration = Duration::from_secs(1);

/// A peer that has stopped reading counts as gone once this much waits for it.
const MAX_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

/// How much is written at a time.
const PIECE_BYTES: usize = 64 << 10;

type Output = Pin<Box<dyn AsyncWrite + Send>>;

/// Sending never waits. The loops that read wait for [`room`](Self::room) instead.
#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    progressed: Notify,
    overflowed: CancellationToken,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Vec<u8>>,
    bytes: usize,
    stalled: bool,
    closed: bool,
    /// Kept here between two messages.
    output: Option<Output>,
    /// A message has been taken out, and may not be written yet.
    is_writing: bool,
}

impl Queue {
    /// Writes a short message at once if nothing is ahead of it, so that the peer works on it while
    /// the sender tidies up. Says whether that was all; if not, `message` is what remains.
    fn write_now(&mut self, message: &mut Vec<u8>) -> bool {
        let is_next = self.messages.is_empty() && !self.is_writing && message.len() <= PIECE_BYTES;
        let Some(output) = self.output.as_mut().filter(|_| is_next) else { return false };
        let cx = &mut Context::from_waker(Waker::noop());
        // The task that writes the rest meets any error again.
        if let Poll::Ready(Ok(written)) = output.as_mut().poll_write(cx, message) {
            message.drain(..written);
        }
        message.is_empty() && matches!(output.as_mut().poll_flush(cx), Poll::Ready(Ok(())))
    }
}

impl Outbox {
    /// Sends `message` as a line.
    pub fn send(&self, message: impl Into<String>) {
        self.push((message.into() + "\n").into());
    }

    /// Sends bytes of a log, which are dropped if much is waiting already.
    pub fn offer(&self, bytes: Vec<u8>) {
        if self.queue.lock().bytes <= 2 * COMFORTABLE_BYTES {
            self.push(bytes);
        }
    }

    fn push(&self, mut message: Vec<u8>) {
        let mut queue = self.queue.lock();
        if queue.stalled && queue.bytes > MAX_BYTES {
            *queue = Queue { closed: true, ..Queue::default() };
            self.overflowed.cancel();
        } else if queue.closed || queue.write_now(&mut message) {
            return;
        } else {
            queue.bytes += message.len();
            queue.messages.push_back(message);
        }
        self.filled.notify_one();
    }

    /// What was sent so far is still delivered.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.filled.notify_one();
        self.progressed.notify_waiters();
    }

    /// Whether it was closed because the peer let too much pile up.
    pub fn has_overflowed(&self) -> bool {
        self.overflowed.is_cancelled()
    }

    /// Waits while much is queued, but only for as long as the peer keeps reading.
    pub async fn room(&self) {
        let is_full = || {
            let queue = self.queue.lock();
            queue.bytes > COMFORTABLE_BYTES && !queue.closed && !queue.stalled
        };
        while is_full() {
            let progressed = self.progressed.notified();
            if is_full() && timeout(PATIENCE, progressed).await.is_err() {
                self.queue.lock().stalled = true;
            }
        }
    }

    /// `None` once the outbox is closed and empty.
    pub async fn next(&self) -> Option<Vec<u8>> {
        loop {
            {
                let mut queue = self.queue.lock();
                if let Some(message) = queue.messages.pop_front() {
                    queue.bytes -= message.len();
                    queue.is_writing = true;
                    drop(queue);
                    self.note_progress();
                    return Some(message);
                } else if queue.closed {
                    return None;
                }
            }
            self.filled.notified().await;
        }
    }

    fn note_progress(&self) {
        self.queue.lock().stalled = false;
        self.progressed.notify_waiters();
    }

    /// Writes each message, until the outbox is closed and empty or the peer is gone.
    pub async fn drain_into(self: Arc<Self>, output: impl AsyncWrite + Send + 'static) {
        self.queue.lock().output = Some(Box::pin(output));
        let _close = OnDrop(|| {
            self.close();
            let _output = self.queue.lock().output.take();
        });
        let writing = async {
            while let Some(message) = self.next().await {
                let mut output = self.queue.lock().output.take()?;
                for piece in message.chunks(PIECE_BYTES) {
                    output.write_all(piece).await.ok()?;
                    self.note_progress();
                }
                output.flush().await.ok()?;
                let mut queue = self.queue.lock();
                (queue.output, queue.is_writing) = (Some(output), false);
            }
            Some(())
        };
        self.overflowed.run_until_cancelled(writing).await;
    }
}

opaque_debug!(Outbox);
