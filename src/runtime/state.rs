//! What can be added to a running runtime. Each call keeps the state that it began with.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::Shared;
use super::execute::View;
use super::gate::{self, LANES};
use crate::hook::Chain;
use crate::service::Next;
use crate::tool::Shelf;

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) shelf: Shelf,
    pub(super) interceptors: Chain,
    /// The builder's layers around the toolbox. `None` once the runtime has shut down.
    pub(super) stack: Option<Next>,
}

pub(super) struct Live {
    /// Locked before any lane.
    current: Mutex<Arc<State>>,
    /// A view of `current` for each lane, so that threads do not share a reference count.
    lanes: [CachePadded<Mutex<Option<Arc<View>>>>; LANES],
}

impl Live {
    pub(super) fn new(state: State) -> Self {
        Self { current: Mutex::new(Arc::new(state)), lanes: Default::default() }
    }

    pub(super) fn now(&self) -> Arc<State> {
        self.current.lock().clone()
    }

    pub(super) fn view(&self, runtime: &Arc<Shared>) -> Arc<View> {
        let lane = gate::lane();
        if let Some(view) = &*self.lanes[lane].lock() {
            return view.clone();
        }
        let current = self.current.lock();
        self.lanes[lane]
            .lock()
            .get_or_insert_with(|| View::new(runtime, current.clone(), lane))
            .clone()
    }

    /// Gives `None` once the runtime has shut down. Copies the state only if a call still uses it.
    pub(super) fn edit<T>(&self, change: impl FnOnce(&mut State) -> T) -> Option<T> {
        let mut current = self.current.lock();
        current.stack.as_ref()?;
        for lane in &self.lanes {
            lane.lock().take();
        }
        Some(change(Arc::make_mut(&mut current)))
    }

    pub(super) fn end(&self) {
        self.edit(std::mem::take);
    }
}
