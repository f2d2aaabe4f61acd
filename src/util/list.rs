use std::sync::Arc;

/// A copy-on-write list in order of priority. A clone is a snapshot, which later changes leave as
/// it is.
pub(crate) struct SharedList<T>(Arc<Vec<Entry<T>>>);

#[derive(Clone)]
struct Entry<T> {
    id: u64,
    priority: i32,
    item: T,
}

impl<T: Clone> SharedList<T> {
    /// Puts `item` after all that have the same priority or a higher one.
    pub(crate) fn insert(&mut self, id: u64, priority: i32, item: T) {
        let place = self.0.partition_point(|entry| entry.priority >= priority);
        Arc::make_mut(&mut self.0).insert(place, Entry { id, priority, item });
    }

    pub(crate) fn remove(&mut self, id: u64) -> Option<T> {
        let place = self.0.iter().rposition(|entry| entry.id == id)?;
        Some(Arc::make_mut(&mut self.0).remove(place).item)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.iter_from(0)
    }

    pub(crate) fn iter_from(&self, place: usize) -> impl Iterator<Item = &T> {
        self.0[place..].iter().map(|entry| &entry.item)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The items that `earlier` does not have.
    pub(crate) fn added_since(&self, earlier: &Self) -> Vec<T> {
        let is_new = |entry: &&Entry<T>| earlier.0.iter().all(|old| old.id != entry.id);
        self.0.iter().filter(is_new).map(|entry| entry.item.clone()).collect()
    }
}

impl<T> Clone for SharedList<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}
