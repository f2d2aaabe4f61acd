//! `Debug` for the types that hold a peer's text, which may have secrets in it.

/// Implements `Debug` with the type's name alone.
macro_rules! opaque_debug {
    ($($name:ident $(<$parameter:tt>)?),+) => {$(
        impl$(<$parameter>)? std::fmt::Debug for $name$(<$parameter>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}
