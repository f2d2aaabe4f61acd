//! Changing a value without a copy where nothing changes.

use std::borrow::Cow;

/// A copy of the list with its changes, if `change` has any.
pub fn changed_items<T: Clone>(items: &[T], change: impl Fn(&T) -> Option<T>) -> Option<Vec<T>> {
    let (at, first) = items.iter().enumerate().find_map(|(at, item)| Some((at, change(item)?)))?;
    let rest = items[at + 1..].iter().map(|item| change(item).unwrap_or_else(|| item.clone()));
    Some(items[..at].iter().cloned().chain([first]).chain(rest).collect())
}

/// The value, if it is a changed copy.
pub fn owned<T: ToOwned + ?Sized>(value: Cow<'_, T>) -> Option<T::Owned> {
    match value {
        Cow::Owned(changed) => Some(changed),
        Cow::Borrowed(_) => None,
    }
}
