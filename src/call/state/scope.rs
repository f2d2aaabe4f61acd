//! The cancel scopes of one call. A timeout or an attempt opens one, which is only a flag
//! until someone wants a token for it.

use std::task::Waker;
use std::{iter, mem};

use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

use crate::util::wakers::Wakers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::call) struct ScopeId(usize);

impl ScopeId {
    /// The root of the tree.
    pub(in crate::call) const WHOLE_CALL: Self = Self(0);
}

/// How the work in a scope stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::call) enum Status {
    Live,
    Cancelled,
    /// The call has ended, so there is no grace left.
    Ended,
}

/// An index into `ScopeTree::watchers`. It is valid until `wake_watchers` empties that list.
#[derive(Clone, Copy)]
pub(in crate::call) struct WatcherKey {
    generation: u32,
    index: u32,
}

/// A tree of scopes, in which cancelling one cancels those inside it.
#[derive(Default)]
pub(super) struct ScopeTree {
    is_root_cancelled: bool,
    /// All but the root. The scope with the id `n` is at index `n - 1`.
    nodes: SmallVec<[Node; 6]>,
    issued: Vec<IssuedToken>,
    /// Those who wait for any scope. There are few, so a cancellation wakes them all.
    watchers: SmallVec<[Option<Waker>; 2]>,
    /// How often `watchers` has been emptied.
    generation: u32,
}

struct Node {
    /// The id of the scope around it.
    parent: u32,
    cancelled: bool,
}

/// A token that fires with its scope, and with the caller's token if there is one. Clones in one
/// scope can differ in that token, since a layer can add one.
struct IssuedToken {
    scope: ScopeId,
    parent: Option<CancellationToken>,
    token: CancellationToken,
}

impl ScopeTree {
    #[inline]
    pub(super) fn open(&mut self, parent: ScopeId) -> ScopeId {
        self.nodes.push(Node { parent: parent.0 as u32, cancelled: false });
        ScopeId(self.nodes.len())
    }

    /// A new child token, which fires with `scope`. Cancelling it cancels nothing else.
    pub(super) fn token(
        &mut self,
        scope: ScopeId,
        parent: Option<&CancellationToken>,
    ) -> CancellationToken {
        let fits =
            |issued: &&IssuedToken| issued.scope == scope && issued.parent.as_ref() == parent;
        if let Some(issued) = self.issued.iter().rfind(fits) {
            return issued.token.child_token();
        }
        let token = parent.map(CancellationToken::child_token).unwrap_or_default();
        let own = token.child_token();
        if self.is_cancelled(scope) {
            own.cancel();
        } else {
            self.issued.push(IssuedToken { scope, parent: parent.cloned(), token });
        }
        own
    }

    /// `scope` and the scopes around it, apart from the root.
    pub(super) fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        let parent = |id: &ScopeId| Some(ScopeId(self.nodes[id.0.checked_sub(1)?].parent as usize));
        iter::successors(Some(scope), parent).take_while(|id| *id != ScopeId::WHOLE_CALL)
    }

    pub(super) fn is_cancelled(&self, scope: ScopeId) -> bool {
        self.is_root_cancelled || self.enclosing(scope).any(|id| self.nodes[id.0 - 1].cancelled)
    }

    /// Gives the tokens that must be cancelled once the state is unlocked.
    #[must_use]
    pub(super) fn cancel(&mut self, scope: ScopeId, wakers: &mut Wakers) -> Vec<CancellationToken> {
        match scope.0.checked_sub(1) {
            Some(index) => self.nodes[index].cancelled = true,
            None => self.is_root_cancelled = true,
        }
        self.wake_watchers(wakers);
        let (fired, live): (Vec<_>, _) = mem::take(&mut self.issued)
            .into_iter()
            .partition(|issued| self.is_cancelled(issued.scope));
        self.issued = live;
        fired.into_iter().map(|issued| issued.token).collect()
    }

    pub(super) fn watch(&mut self, key: &mut Option<WatcherKey>, waker: &Waker) {
        key.take_if(|key| key.generation != self.generation);
        let WatcherKey { index, .. } = *key.get_or_insert_with(|| {
            let free = self.watchers.iter().position(Option::is_none).unwrap_or_else(|| {
                self.watchers.push(None);
                self.watchers.len() - 1
            });
            WatcherKey { generation: self.generation, index: free as u32 }
        });
        match &mut self.watchers[index as usize] {
            Some(known) => known.clone_from(waker),
            free => *free = Some(waker.clone()),
        }
    }

    pub(super) fn unwatch(&mut self, key: WatcherKey) -> Option<Waker> {
        (key.generation == self.generation).then(|| self.watchers[key.index as usize].take())?
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// The end of the call does this too, since wakers keep tasks alive that may hold the call.
    pub(super) fn wake_watchers(&mut self, wakers: &mut Wakers) {
        self.generation = self.generation.wrapping_add(1);
        while let Some(watcher) = self.watchers.pop() {
            wakers.add(watcher);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::task::Wake;

    use super::*;

    #[derive(Default)]
    struct WakeCount(AtomicUsize);

    impl Wake for WakeCount {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn a_cancellation_reaches_the_scopes_inside_and_no_others() {
        let mut tree = ScopeTree::default();
        let [cancelled, sibling] = [(); 2].map(|()| tree.open(ScopeId::WHOLE_CALL));
        let inside = tree.open(cancelled);
        let tokens = [cancelled, inside, sibling].map(|scope| tree.token(scope, None));

        tree.cancel(cancelled, &mut Wakers::default()).iter().for_each(CancellationToken::cancel);

        assert_eq!(tokens.map(|token| token.is_cancelled()), [true, true, false]);
        assert!(!tree.is_cancelled(ScopeId::WHOLE_CALL));
        let opened_later = tree.open(inside);
        assert!(tree.token(opened_later, None).is_cancelled());
    }

    #[test]
    fn a_key_from_before_a_cancellation_does_not_remove_a_later_watcher() {
        let (mut tree, count) = (ScopeTree::default(), Arc::new(WakeCount::default()));
        let scope = tree.open(ScopeId::WHOLE_CALL);
        let (mut old, mut new) = (None, None);
        tree.watch(&mut old, Waker::noop());
        let _ = tree.cancel(scope, &mut Wakers::default());
        tree.watch(&mut new, &count.clone().into());

        assert!(tree.unwatch(old.unwrap()).is_none());
        tree.wake_watchers(&mut Wakers::default());
        assert_eq!(count.0.load(SeqCst), 1);
    }
}
