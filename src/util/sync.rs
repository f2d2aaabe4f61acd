//! The locks and flags of the engine. Under `--cfg loom` the model checks swap them for loom's,
//! which tries every order in which threads can take them.

#[cfg(not(all(test, loom)))]
pub(crate) use std::sync::atomic::AtomicBool;

#[cfg(all(test, loom))]
pub(crate) use loom::sync::{MutexGuard, atomic::AtomicBool};
#[cfg(not(all(test, loom)))]
pub(crate) use parking_lot::{Mutex, MutexGuard, RwLock};

#[cfg(all(test, loom))]
pub(crate) use self::modelled::{Mutex, RwLock};

/// Loom's locks with the signatures of parking_lot's.
#[cfg(all(test, loom))]
mod modelled {
    use loom::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

    #[derive(Default)]
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub(crate) fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap()
        }
    }

    #[derive(Default)]
    pub(crate) struct RwLock<T>(loom::sync::RwLock<T>);

    impl<T> RwLock<T> {
        pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
            self.0.read().unwrap()
        }

        pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
            self.0.write().unwrap()
        }
    }
}
