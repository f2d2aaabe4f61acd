//! The folder that a call has to itself, inside the working folder of its tool.
//!
//! The shell declares it, the sandbox confines the command to it, and the rules and the truncating
//! layer follow it.

#![cfg_attr(
    not(all(unix, feature = "shell", feature = "sandbox")),
    allow(dead_code, reason = "only a shell in a sandbox has one")
)]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ToolCall;
use crate::event::id::CallId;
use crate::util::unwind;

type Name = dyn Fn(&ToolCall) -> Option<&str> + Send + Sync;

/// The host's function that names a call's subfolder.
#[derive(Clone)]
pub(crate) struct Subfolder(Arc<Name>);

impl Subfolder {
    pub(crate) fn new(name: impl Fn(&ToolCall) -> Option<&str> + Send + Sync + 'static) -> Self {
        Self(Arc::new(name))
    }
}

impl PartialEq for Subfolder {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

opaque_debug!(Subfolder);

/// The sandbox's word that it has hidden the subfolders of all other calls.
struct Confined {
    /// A child call inherits the extension, but not the sandbox.
    call: CallId,
    folder: PathBuf,
}

impl ToolCall {
    /// Whether the call's tool gives each call a subfolder.
    pub(crate) fn needs_subfolder(&self) -> bool {
        self.spec().is_some_and(|spec| spec.subfolder().is_some())
    }

    /// `None` if the call needs none, has none, or has a name for it that could lead elsewhere.
    pub(crate) fn subfolder(&self) -> Option<PathBuf> {
        let spec = self.spec()?;
        let name_of = &spec.subfolder()?.0;
        let name = unwind::catch(|| name_of(self)).ok()??;
        // A first dot also rules out what the host keeps there, such as `.git`.
        let is_plain = !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0']);
        is_plain.then_some(spec.working_folder()?.join(name))
    }

    pub(crate) fn confine_to(self, folder: PathBuf) -> Self {
        let call = self.id();
        self.with_extension(Confined { call, folder })
    }

    /// The subfolder to which a sandbox further out has confined this call.
    pub(crate) fn confined_to(&self) -> Option<&Path> {
        let confined = self.extension::<Confined>()?;
        (confined.call == self.id()).then_some(confined.folder.as_path())
    }
}
