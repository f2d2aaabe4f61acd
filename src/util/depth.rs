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

#[derive(Clone, Copy)]
struct Levels {
    counts: [u8; 3],
    /// Where the stack stood when the outermost level was entered, or zero outside all levels.
    stack_start: usize,
}

thread_local! {
    static LEVELS: Cell<Levels> = const { Cell::new(Levels { counts: [0; 3], stack_start: 0 }) };
}

impl Depth {
    #[inline]
    pub(crate) fn current(self) -> u8 {
        LEVELS.get().counts[self as usize]
    }

    /// Runs `work` at `level`.
    #[inline]
    pub(crate) fn within<T>(self, level: u8, work: impl FnOnce() -> T) -> T {
        let mut levels = LEVELS.get();
        levels.counts[self as usize] = level;
        levels.enter(work)
    }

    /// Runs each poll of `work` at `level`.
    pub(crate) async fn around<F: Future>(self, level: u8, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|cx| self.within(level, || work.as_mut().poll(cx))).await
    }
}

impl Levels {
    #[inline]
    fn enter<T>(mut self, work: impl FnOnce() -> T) -> T {
        struct Restore(Levels);

        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                LEVELS.set(self.0);
            }
        }

        if self.stack_start == 0 {
            self.stack_start = stack_position();
        }
        let _restore = Restore(LEVELS.replace(self));
        work()
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(&local).addr()
}

/// Whether the levels have used so much stack that further work should go [`on_new_task`].
pub(crate) fn is_stack_deep() -> bool {
    let start = LEVELS.get().stack_start;
    start != 0 && start.abs_diff(stack_position()) > STACK_BUDGET && Handle::try_current().is_ok()
}

/// Runs `work` on a task of its own, at the present levels but on an empty stack. Dropping the
/// future aborts the task.
pub(crate) fn on_new_task<T: Send + 'static>(
    mut work: BoxFuture<'static, T>,
) -> BoxFuture<'static, T> {
    let levels = Levels { stack_start: 0, ..LEVELS.get() };
    let mut task = JoinSet::new();
    task.spawn(poll_fn(move |cx| levels.enter(|| work.as_mut().poll(cx))).in_current_span());
    Box::pin(async move {
        match task.join_next().await {
            Some(Ok(output)) => output,
            Some(Err(error)) if error.is_panic() => resume_unwind(error.into_panic()),
            // The executor is shutting down, and is about to drop this future too.
            _ => pending().await,
        }
    })
}
