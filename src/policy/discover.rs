//! Finding the permission layers of a stack, so that its runtime can make guards of them.
//!
//! Tower's `Layer` has no way to look inside a `ServiceBuilder`, a tuple or a box. But a stack is
//! applied in one synchronous call, from the innermost layer to the outermost. So each permission
//! layer notes itself in a thread-local list as it is applied.

use std::cell::RefCell;
use std::sync::Arc;

use super::guard::{Guard, LayerGuard, Step};
use crate::util::pattern::Patterns;

thread_local! {
    /// The layers that have been applied so far, outermost first. `None` unless `collect` runs.
    static FOUND: RefCell<Option<Vec<LayerGuard>>> = const { RefCell::new(None) };
}

/// Runs `apply`, and gives a guard for each permission layer that it applied, outermost first.
pub(crate) fn discover<S>(apply: impl FnOnce() -> S) -> (S, Vec<Guard>) {
    let (service, layers) = collect(apply);
    (service, layers.into_iter().map(Guard::Layer).collect())
}

fn collect<S>(apply: impl FnOnce() -> S) -> (S, Vec<LayerGuard>) {
    /// Puts the list of an outer `collect` back, also if `apply` panics.
    struct Restore(Option<Vec<LayerGuard>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            FOUND.set(self.0.take());
        }
    }

    let _outer = Restore(FOUND.replace(Some(Vec::new())));
    let service = apply();
    (service, FOUND.take().unwrap_or_default())
}

/// Notes a layer that stands above those noted earlier.
pub(super) fn note(layer: LayerGuard) {
    FOUND.with_borrow_mut(|found| {
        if let Some(found) = found {
            found.insert(0, layer);
        }
    });
}

/// For a layer that sends only some tools through the layers that it holds, as
/// [`only`](crate::layer::only) does. Apply those inside `apply`, in your `Layer::layer`.
///
/// A runtime makes a guard of each [`PermissionLayer`](crate::layer::PermissionLayer) in its stack.
/// The guards of those that `apply` applies then hold for `tools` alone.
pub fn guard_only<S>(tools: impl Into<Patterns>, apply: impl FnOnce() -> S) -> S {
    let (service, layers) = collect(apply);
    let step = Step::Only(tools.into());
    for mut layer in layers.into_iter().rev() {
        layer.steps.insert(0, step.clone());
        note(layer);
    }
    service
}

/// Notes a layer that always sends some tools to the stand-ins that `stand_in` gives.
///
/// The guards of the permission layers beneath then judge a call that has not been routed yet as
/// one of the stand-in, and a tool is offered unless they always deny its stand-in.
pub(crate) fn note_routes(stand_in: impl Fn(&str) -> Option<String> + Send + Sync + 'static) {
    let step = Step::Route(Arc::new(stand_in));
    FOUND.with_borrow_mut(|found| {
        for layer in found.iter_mut().flatten() {
            layer.steps.insert(0, step.clone());
        }
    });
}
