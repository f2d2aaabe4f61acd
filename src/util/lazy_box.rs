use std::mem::ManuallyDrop;

/// An `Option<Box<T>>` that is filled on the first write, for the parts that most calls never use.
///
/// The compiler does not inline the drop of an `Option<Box<T>>` whose `T` is large, so even an
/// absent one would cost a function call.
#[derive(Clone)]
pub(crate) struct LazyBox<T>(ManuallyDrop<Option<Box<T>>>);

impl<T> LazyBox<T> {
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        self.0.as_deref()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    pub(crate) fn get_or_default(&mut self) -> &mut T
    where
        T: Default,
    {
        self.0.get_or_insert_default()
    }

    #[cold]
    fn free(&mut self) {
        self.0.take();
    }
}

impl<T> Default for LazyBox<T> {
    #[inline]
    fn default() -> Self {
        Self(ManuallyDrop::new(None))
    }
}

impl<T> Drop for LazyBox<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.free();
        }
    }
}
