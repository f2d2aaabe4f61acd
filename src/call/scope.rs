//! The cancellation scopes of one run. A timeout or an attempt opens one, which is only a flag
//! until someone wants a token for it.

use std::task::Waker;
use std::{iter, mem};

use smallvec::SmallVec;
use tokio_util::sync::CancellationToken;

use crate::util::rare::Rare;
use crate::util::wakers::Wakers;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ScopeId(usize);

impl ScopeId {
    /// The root of the tree.
    pub(super) const WHOLE_CALL: Self = Self(0);
}

/// How the work in a scope stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Live,
    Cancelled,
    /// The run has ended, so there is no grace left.
    Over,
}

/// A watcher's place in the list, which holds until the next cancellation empties that.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    generation: u32,
    index: u32,
}

/// A tree of scopes, in which cancelling one cancels those inside it.
#[derive(Default)]
pub(super) struct Scopes {
    is_root_cancelled: bool,
    /// All but the root. The scope with the id `n` is at index `n - 1`.
    inner: SmallVec<[Scope; 6]>,
    issued: Rare<Vec<Issued>>,
    /// Those who wait for any scope. There are few, so a cancellation wakes them all.
    watchers: SmallVec<[Option<Waker>; 2]>,
    /// How often `watchers` has been emptied.
    generation: u32,
}

struct Scope {
    /// The id of the scope around it.
    parent: u32,
    cancelled: bool,
}

/// A token that fires with its scope, and with the caller's token if there is one. Clones in one
/// scope can differ in that token, since a layer can add one.
struct Issued {
    scope: ScopeId,
    parent: Option<CancellationToken>,
    token: CancellationToken,
}

impl Scopes {
    #[inline]
    pub(super) fn open(&mut self, parent: ScopeId) -> ScopeId {
        self.inner.push(Scope { parent: parent.0 as u32, cancelled: false });
        ScopeId(self.inner.len())
    }

    /// A token of the asker's own, which fires with the scope and cancels nothing.
    pub(super) fn token(
        &mut self,
        scope: ScopeId,
        parent: Option<&CancellationToken>,
    ) -> CancellationToken {
        let fits = |issued: &&Issued| issued.scope == scope && issued.parent.as_ref() == parent;
        if let Some(issued) = self.issued.get_or_default().iter().rfind(fits) {
            return issued.token.child_token();
        }
        let token = parent.map(CancellationToken::child_token).unwrap_or_default();
        let own = token.child_token();
        if self.is_cancelled(scope) {
            own.cancel();
        } else {
            self.issued.get_or_default().push(Issued { scope, parent: parent.cloned(), token });
        }
        own
    }

    /// `scope` and the scopes around it, apart from the root.
    pub(super) fn enclosing(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        let parent = |id: &ScopeId| Some(ScopeId(self.inner[id.0.checked_sub(1)?].parent as usize));
        iter::successors(Some(scope), parent).take_while(|id| *id != ScopeId::WHOLE_CALL)
    }

    pub(super) fn is_cancelled(&self, scope: ScopeId) -> bool {
        self.is_root_cancelled || self.enclosing(scope).any(|id| self.inner[id.0 - 1].cancelled)
    }

    /// Gives the tokens that must be cancelled once the record is unlocked.
    #[must_use]
    pub(super) fn cancel(&mut self, scope: ScopeId, wakers: &mut Wakers) -> Vec<CancellationToken> {
        match scope.0.checked_sub(1) {
            Some(index) => self.inner[index].cancelled = true,
            None => self.is_root_cancelled = true,
        }
        wakers.add(self.take_watchers());
        let mut issued = mem::take(&mut self.issued);
        let fired =
            issued.get_mut().map(|all| all.extract_if(.., |it| self.is_cancelled(it.scope)));
        let tokens = fired.into_iter().flatten().map(|issued| issued.token).collect();
        self.issued = issued;
        tokens
    }

    pub(super) fn watch(&mut self, slot: &mut Option<Slot>, waker: &Waker) {
        slot.take_if(|slot| slot.generation != self.generation);
        let Slot { index, .. } = *slot.get_or_insert_with(|| {
            let free = self.watchers.iter().position(Option::is_none).unwrap_or_else(|| {
                self.watchers.push(None);
                self.watchers.len() - 1
            });
            Slot { generation: self.generation, index: free as u32 }
        });
        match &mut self.watchers[index as usize] {
            Some(known) => known.clone_from(waker),
            free => *free = Some(waker.clone()),
        }
    }

    pub(super) fn unwatch(&mut self, slot: Slot) -> Option<Waker> {
        (slot.generation == self.generation).then(|| self.watchers[slot.index as usize].take())?
    }

    #[inline]
    pub(super) fn is_watched(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// The end of the run does this too, since wakers keep tasks alive that may hold the call.
    #[inline]
    pub(super) fn take_watchers(&mut self) -> impl Iterator<Item = Waker> + use<> {
        self.generation = self.generation.wrapping_add(1);
        mem::take(&mut self.watchers).into_iter().flatten()
    }
}
