//! The cancellation scopes of one run. A timeout or an attempt opens one, which is a flag until
//! someone wants a token for it.

use std::iter;
use std::task::Waker;

use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

/// A tree whose root, scope 0, is the whole call.
pub(super) struct Scopes {
    tree: SmallVec<[Scope; 6]>,
    /// Those who wait for any scope. There are few, so a cancellation wakes them all.
    waiters: SmallVec<[Waker; 2]>,
}

#[derive(Default)]
struct Scope {
    parent: u32,
    cancelled: bool,
    token: Option<CancellationToken>,
}

/// What a cancellation has to tell, once the record is unlocked.
#[must_use]
pub(super) struct Alarm(Option<CancellationToken>, SmallVec<[Waker; 2]>);

impl Alarm {
    pub(super) fn ring(self) {
        self.0.iter().for_each(CancellationToken::cancel);
        self.1.into_iter().for_each(Waker::wake);
    }
}

impl Default for Scopes {
    fn default() -> Self {
        let mut tree = SmallVec::new();
        tree.push(Scope::default());
        Self { tree, waiters: SmallVec::new() }
    }
}

impl Scopes {
    pub(super) fn open(&mut self, parent: u32) -> u32 {
        self.tree.push(Scope { parent, ..Scope::default() });
        self.tree.len() as u32 - 1
    }

    /// A token of the caller's own, which fires with the scope and cancels nothing.
    pub(super) fn token(
        &mut self,
        scope: u32,
        callers: Option<&CancellationToken>,
    ) -> CancellationToken {
        let Scope { parent, cancelled, token } = &self.tree[scope as usize];
        if let Some(token) = token {
            return token.child_token();
        }
        let cancelled = *cancelled;
        let token = match scope {
            0 => callers.map(CancellationToken::child_token).unwrap_or_default(),
            _ => self.token(*parent, callers),
        };
        if cancelled {
            token.cancel();
        }
        self.tree[scope as usize].token.insert(token).child_token()
    }

    pub(super) fn is_cancelled(&self, scope: u32) -> bool {
        let outwards = |&scope: &u32| (scope > 0).then(|| self.tree[scope as usize].parent);
        iter::successors(Some(scope), outwards).any(|scope| self.tree[scope as usize].cancelled)
    }

    pub(super) fn cancel(&mut self, scope: u32) -> Alarm {
        let scope = &mut self.tree[scope as usize];
        scope.cancelled = true;
        Alarm(scope.token.clone(), self.waiters.clone())
    }

    /// Has `waker` woken by any cancellation or the end, after which this must not be called.
    /// `seat` is the waiter's place from an earlier call.
    pub(super) fn wait(&mut self, seat: &mut Option<usize>, waker: &Waker) {
        match *seat {
            Some(seat) => self.waiters[seat].clone_from(waker),
            None => {
                *seat = Some(self.waiters.len());
                self.waiters.push(waker.clone());
            }
        }
    }

    /// Ends the run. Its wakers go, since they keep tasks alive whose results may hold the call.
    pub(super) fn end(&mut self, left_running: bool) -> Alarm {
        let root = &mut self.tree[0];
        root.cancelled |= left_running;
        Alarm(root.token.clone().filter(|_| left_running), std::mem::take(&mut self.waiters))
    }
}
