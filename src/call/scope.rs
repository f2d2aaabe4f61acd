//! The cancellation scopes of one run. A timeout or an attempt opens one, which is a flag until
//! someone wants a token for it.

use std::task::Waker;
use std::{iter, mem};

use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

/// A tree whose root, scope 0, is the whole call.
pub(super) struct Scopes {
    tree: SmallVec<[Scope; 6]>,
    issued: Vec<Issued>,
    /// Those who wait for any scope. There are few, so a cancellation wakes them all.
    waiters: SmallVec<[Waker; 2]>,
    /// How often `waiters` was emptied.
    round: u32,
}

#[derive(Default)]
struct Scope {
    parent: u32,
    cancelled: bool,
}

/// A token that fires with its scope, and with the caller's token if there is one. Clones in one
/// scope can differ in that token, since a layer can add one.
struct Issued {
    scope: u32,
    callers: Option<CancellationToken>,
    token: CancellationToken,
}

/// A waiter's place among the waiters of one round.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    round: u32,
    at: u32,
}

/// What a cancellation has to tell, once the record is unlocked.
#[must_use]
pub(super) struct Alarm(Vec<Issued>, SmallVec<[Waker; 2]>);

impl Alarm {
    pub(super) fn ring(self) {
        self.0.iter().for_each(|issued| issued.token.cancel());
        self.1.into_iter().for_each(Waker::wake);
    }
}

impl Default for Scopes {
    fn default() -> Self {
        let mut tree = SmallVec::new();
        tree.push(Scope::default());
        Self { tree, issued: Vec::new(), waiters: SmallVec::new(), round: 0 }
    }
}

impl Scopes {
    pub(super) fn open(&mut self, parent: u32) -> u32 {
        self.tree.push(Scope { parent, cancelled: false });
        self.tree.len() as u32 - 1
    }

    /// A token of the asker's own, which fires with the scope and cancels nothing.
    pub(super) fn token(
        &mut self,
        scope: u32,
        callers: Option<&CancellationToken>,
    ) -> CancellationToken {
        let fits = |issued: &&Issued| issued.scope == scope && issued.callers.as_ref() == callers;
        if let Some(issued) = self.issued.iter().rfind(fits) {
            return issued.token.child_token();
        }
        let token = callers.map(CancellationToken::child_token).unwrap_or_default();
        let own = token.child_token();
        if self.is_cancelled(scope) {
            own.cancel();
        } else {
            self.issued.push(Issued { scope, callers: callers.cloned(), token });
        }
        own
    }

    pub(super) fn is_cancelled(&self, scope: u32) -> bool {
        is_cancelled(&self.tree, scope)
    }

    pub(super) fn cancel(&mut self, scope: u32) -> Alarm {
        self.tree[scope as usize].cancelled = true;
        self.round += 1;
        let fired = self.issued.extract_if(.., |issued| is_cancelled(&self.tree, issued.scope));
        Alarm(fired.collect(), mem::take(&mut self.waiters))
    }

    /// Has `waker` woken by the next cancellation or the end, after which this must not be called.
    pub(super) fn wait(&mut self, seat: &mut Option<Seat>, waker: &Waker) {
        match seat.filter(|seat| seat.round == self.round) {
            Some(seat) => self.waiters[seat.at as usize].clone_from(waker),
            None => {
                *seat = Some(Seat { round: self.round, at: self.waiters.len() as u32 });
                self.waiters.push(waker.clone());
            }
        }
    }

    /// Ends the run. Its wakers go, since they keep tasks alive whose results may hold the call.
    pub(super) fn end(&mut self, left_running: bool) -> Alarm {
        if left_running { self.cancel(0) } else { Alarm(Vec::new(), mem::take(&mut self.waiters)) }
    }
}

fn is_cancelled(tree: &[Scope], scope: u32) -> bool {
    let outwards = |&scope: &u32| (scope > 0).then(|| tree[scope as usize].parent);
    iter::successors(Some(scope), outwards).any(|scope| tree[scope as usize].cancelled)
}
