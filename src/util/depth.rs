//! How deeply the code on this thread is nested in work that can start more of itself.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::panic::resume_unwind;
use std::pin::pin;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tracing::Instrument;

/// A quarter of what Rust and tokio give a thread, which leaves the rest to the innermost work.
const STACK_BUDGET: usize = 512 << 10;

/// The kinds of loop that are counted.
#[derive(Clone, Copy)]
pub(crate) enum Depth {
    Calls,
    Hooks,
    Events,
}

thread_local! {
    static LEVELS: [Cell<u8>; 3] = const { [const { Cell::new(0) }; 3] };
    /// Where the stack stood when the outermost level was entered, or zero outside all levels.
    static STACK_START: Cell<usize> = const { Cell::new(0) };
}

impl Depth {
    #[inline]
    pub(crate) fn current(self) -> u8 {
        LEVELS.with(|levels| levels[self as usize].get())
    }

    #[inline]
    fn replace(self, level: u8) -> u8 {
        LEVELS.with(|levels| levels[self as usize].replace(level))
    }

    /// Runs `work` at `level`.
    #[inline]
    pub(crate) fn within<T>(self, level: u8, work: impl FnOnce() -> T) -> T {
        let stack_start = STACK_START.get();
        if stack_start == 0 {
            STACK_START.set(stack_position());
        }
        let _outer = Restore { depth: self, level: self.replace(level), stack_start };
        work()
    }

    /// Runs each poll of `work` at `level`.
    pub(crate) async fn around<F: Future>(self, level: u8, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|cx| self.within(level, || work.as_mut().poll(cx))).await
    }
}

struct Restore {
    depth: Depth,
    level: u8,
    stack_start: usize,
}

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        self.depth.replace(self.level);
        STACK_START.set(self.stack_start);
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(&local).addr()
}

/// Whether the levels have used so much stack that further work should go [`on_new_task`].
pub(crate) fn is_stack_deep() -> bool {
    let start = STACK_START.get();
    start != 0 && start.abs_diff(stack_position()) > STACK_BUDGET && Handle::try_current().is_ok()
}

/// Runs `work` on a task of its own, at the present levels but on an empty stack. Dropping the
/// future aborts the task.
pub(crate) fn on_new_task<T: Send + 'static>(
    mut work: BoxFuture<'static, T>,
) -> BoxFuture<'static, T> {
    for depth in [Depth::Calls, Depth::Hooks, Depth::Events] {
        work = Box::pin(depth.around(depth.current(), work));
    }
    let mut task = JoinSet::new();
    task.spawn(work.in_current_span());
    Box::pin(async move {
        match task.join_next().await {
            Some(Ok(output)) => output,
            Some(Err(error)) if error.is_panic() => resume_unwind(error.into_panic()),
            // The executor is shutting down, and is about to drop this future too.
            _ => pending().await,
        }
    })
}
