//! The points whose handlers get a payload and answer.

use std::marker::PhantomData;

use futures_util::future::join_all;
use tower::BoxError;

use super::dispatch::Function;
use super::verdict::Verdict;
use super::{Dispatch, Hook, HookError, HookErrorKind, Hooks};
use crate::util::registration::Registration;

/// Declares a point type: a name, with its payload types.
macro_rules! point {
    ($(#[$doc:meta])* $name:ident<$($param:ident $(= $default:ty)?),*>) => {
        $(#[$doc])*
        pub struct $name<$($param $(= $default)?),*> {
            name: &'static str,
            types: std::marker::PhantomData<fn($($param),*)>,
        }

        impl<$($param),*> $name<$($param),*> {
            /// A point that no other has the name of. Keep it in a `const`.
            pub const fn new(name: &'static str) -> Self {
                Self { name, types: PhantomData }
            }

            /// The point's name.
            pub const fn name(&self) -> &'static str {
                self.name
            }
        }

        impl<$($param),*> Clone for $name<$($param),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),*> Copy for $name<$($param),*> {}

        impl<$($param),*> std::fmt::Debug for $name<$($param),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.name).finish()
            }
        }
    };
}
pub(super) use point;

point! {
    /// A point whose handlers all run together. All are awaited, and every error is reported.
    Parallel<T>
}

point! {
    /// A point whose handlers run in order, and each passes, modifies or blocks the payload.
    Serial<T>
}

point! {
    /// A point whose handlers run in order until one gives an answer of type `A`.
    Bail<T, A>
}

fn add<T: 'static, R: 'static, F, Fut>(
    hooks: Hooks,
    point: &'static str,
    hook: Hook,
    handler: F,
) -> Registration
where
    F: FnOnce(T) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<R, BoxError>> + Send + 'static,
{
    let function: Function<T, R> = Box::new(move |payload| Box::pin(handler.clone()(payload)));
    hooks.add(point, hook, function)
}

impl<T: Clone + Send + 'static> Parallel<T> {
    /// Registers a handler. It is cloned for each dispatch, and gets a clone of the payload.
    pub fn on<F, Fut>(
        &self,
        hooks: impl Into<Hooks>,
        hook: impl Into<Hook>,
        handler: F,
    ) -> Registration
    where
        F: FnOnce(T) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        add(hooks.into(), self.name, hook.into(), handler)
    }

    /// Runs all handlers to their end. The error names each one that failed.
    pub async fn dispatch(self, hooks: impl Into<Hooks>, payload: T) -> Result<(), HookError> {
        let dispatch = &Dispatch::of(hooks.into(), self.name);
        let work = async move {
            let calls: Vec<_> = dispatch
                .handlers()
                .map(|handler| dispatch.call::<T, ()>(handler, payload.clone()))
                .collect();
            let failures = join_all(calls).await.into_iter().filter_map(Result::err);
            failures.reduce(HookError::merge).map_or(Ok(()), Err)
        };
        dispatch.guard(work).await?
    }
}

impl<T: Clone + Send + 'static> Serial<T> {
    /// Registers a handler. It is cloned for each dispatch, and gets a clone of the payload.
    pub fn on<F, Fut>(
        &self,
        hooks: impl Into<Hooks>,
        hook: impl Into<Hook>,
        handler: F,
    ) -> Registration
    where
        F: FnOnce(T) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Verdict<T>, BoxError>> + Send + 'static,
    {
        add(hooks.into(), self.name, hook.into(), handler)
    }

    /// Gives the payload as the handlers left it, or the first block or failure.
    pub async fn dispatch(self, hooks: impl Into<Hooks>, mut payload: T) -> Result<T, HookError> {
        let dispatch = &Dispatch::of(hooks.into(), self.name);
        let work = async move {
            for handler in dispatch.handlers() {
                match dispatch.call::<T, Verdict<T>>(handler, payload.clone()).await? {
                    None | Some(Verdict::Pass) => {}
                    Some(Verdict::Modify { value, .. }) => payload = value,
                    Some(Verdict::Block { reason }) => {
                        return Err(dispatch.error(
                            HookErrorKind::Blocked,
                            &handler.hook.name,
                            &reason,
                        ));
                    }
                }
            }
            Ok(payload)
        };
        dispatch.guard(work).await?
    }
}

impl<T: Clone + Send + 'static, A: Send + 'static> Bail<T, A> {
    /// Registers a handler. It is cloned for each dispatch, and gets a clone of the payload.
    pub fn on<F, Fut>(
        &self,
        hooks: impl Into<Hooks>,
        hook: impl Into<Hook>,
        handler: F,
    ) -> Registration
    where
        F: FnOnce(T) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Option<A>, BoxError>> + Send + 'static,
    {
        add(hooks.into(), self.name, hook.into(), handler)
    }

    /// Gives the first answer, or `None` if no handler has one.
    pub async fn dispatch(
        self,
        hooks: impl Into<Hooks>,
        payload: T,
    ) -> Result<Option<A>, HookError> {
        let dispatch = &Dispatch::of(hooks.into(), self.name);
        let work = async move {
            for handler in dispatch.handlers() {
                if let Some(answer) =
                    dispatch.call::<T, Option<A>>(handler, payload.clone()).await?.flatten()
                {
                    return Ok(Some(answer));
                }
            }
            Ok(None)
        };
        dispatch.guard(work).await?
    }
}
