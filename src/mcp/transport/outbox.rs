//! The messages that wait for one peer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::CancellationToken;
use crate::mcp::MAX_MESSAGE_BYTES;

/// With more than this waiting, those who send are slowed to the peer's pace.
const COMFORTABLE_BYTES: usize = 1 << 20;

/// How long a peer may take nothing before nobody waits for it any more.
const PATIENCE: Duration = Duration::from_secs(1);

/// A peer that has stopped reading counts as gone once this much waits for it.
const MAX_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

/// Sending never waits. The loops that read wait for [`room`](Self::room) instead.
#[derive(Default)]
pub(crate) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    progressed: Notify,
    overflowed: CancellationToken,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<String>,
    bytes: usize,
    stalled: bool,
    closed: bool,
}

impl Outbox {
    pub(crate) fn send(&self, message: impl Into<String>) {
        let mut queue = self.queue.lock();
        if queue.stalled && queue.bytes > MAX_BYTES {
            *queue = Queue { closed: true, ..Queue::default() };
            self.overflowed.cancel();
        } else if !queue.closed {
            let message = message.into();
            queue.bytes += message.len();
            queue.messages.push_back(message);
        }
        self.filled.notify_one();
    }

    /// What was sent so far is still delivered.
    pub(crate) fn close(&self) {
        self.queue.lock().closed = true;
        self.filled.notify_one();
        self.progressed.notify_waiters();
    }

    /// Whether it was closed because the peer let too much pile up.
    pub(crate) fn has_overflowed(&self) -> bool {
        self.overflowed.is_cancelled()
    }

    /// Waits while much is queued, but only for as long as the peer keeps reading.
    pub(crate) async fn room(&self) {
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
    pub(crate) async fn next(&self) -> Option<String> {
        loop {
            {
                let mut queue = self.queue.lock();
                if let Some(message) = queue.messages.pop_front() {
                    queue.bytes -= message.len();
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

    /// Writes a line for each message, until the outbox is closed and empty or the peer is gone.
    pub(crate) async fn drain_into(self: Arc<Self>, mut output: impl AsyncWrite + Unpin) {
        let writing = async {
            while let Some(mut line) = self.next().await {
                line.push('\n');
                for piece in line.as_bytes().chunks(64 << 10) {
                    output.write_all(piece).await?;
                    self.note_progress();
                }
                output.flush().await?;
            }
            std::io::Result::Ok(())
        };
        self.overflowed.run_until_cancelled(writing).await;
        self.close();
    }
}
