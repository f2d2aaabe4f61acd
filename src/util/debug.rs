/// Implements `Debug` as the bare name, for types that hold closures or futures.
macro_rules! opaque_debug {
    ($($name:ident $(<$($param:ident),*>)?),* $(,)?) => {$(
        impl$(<$($param),*>)? std::fmt::Debug for $name$(<$($param),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}
