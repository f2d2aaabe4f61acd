//! One spelling for an absolute path.

use std::path::Path;

/// On Windows, `C:\a` for the `\\?\C:\a` that `canonicalize` gives, since the two are not equal.
pub(crate) fn simplified(path: &Path) -> &Path {
    #[cfg(windows)]
    let path = dunce::simplified(path);
    path
}
