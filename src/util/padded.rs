use std::ops::Deref;

/// A value on cache lines of its own, so that threads which write to its neighbours do not slow
/// those that use it. Processors fetch lines in pairs of 64 bytes.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct CachePadded<T>(T);

impl<T> Deref for CachePadded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
