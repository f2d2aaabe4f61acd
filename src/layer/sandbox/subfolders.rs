//! Showing a call its own subfolders, and nothing else that could hold the data of others.

use std::io;
use std::path::{Path, PathBuf};

use tower_tool_sandbox::Profile;

use super::resolved;
use crate::ToolCall;
use crate::layer::truncate::spill;

/// The call's working folder, and then one for each layer that saves results. All are resolved.
/// There are none unless the call's tool gives each call a subfolder.
#[derive(Default)]
pub(super) struct Subfolders(Vec<PathBuf>);

impl Subfolders {
    /// Creates those that are missing, since only what exists can be shown.
    pub(super) fn create(call: &ToolCall) -> Result<Self, String> {
        if !call.needs_subfolder() {
            return Ok(Self::default());
        }
        let working = call.subfolder();
        let (parent, name) = (working.as_deref())
            .and_then(|working| working.parent().zip(working.file_name()))
            .ok_or("the caller has none, or its name is not allowed")?;
        let create = |parent: &Path| {
            spill::create_private(&parent.join(name))?;
            let own = parent.canonicalize()?.join(name);
            if own.is_symlink() { Err(io::Error::other("it is a link")) } else { Ok(own) }
        };
        let all: io::Result<_> =
            [parent].into_iter().chain(spill::folders_of(call)).map(create).collect();
        all.map(Self).map_err(|error| format!("the caller's cannot be used: {error}"))
    }

    pub(super) fn working(&self) -> Option<&Path> {
        self.0.first().map(PathBuf::as_path)
    }

    /// Hides each parent. The working folder is writable if it was, and the others are read-only.
    pub(super) fn isolate(&self, profile: &mut Profile) {
        let Some(working) = self.working() else { return };
        let Profile { writable, read_only, hidden, system_only, .. } = profile;
        // A list of what to hide could not know of every journal and database with tenants' data.
        *system_only = true;
        let nearest = |paths: &[PathBuf]| {
            paths.iter().cloned().map(resolved).filter(|path| working.starts_with(path)).max()
        };
        let is_writable = nearest(writable) > nearest(read_only).max(nearest(hidden));
        let parents = || self.0.iter().filter_map(|own| own.parent());
        let is_own = |path: &Path| self.0.iter().any(|own| path.starts_with(own));
        // A folder that all could write in would carry one tenant's data to the next.
        writable.retain(|path| is_own(path));
        // A path that the host protects in another subfolder would show through the hidden parent.
        read_only.retain(|path| {
            let path = resolved(path.clone());
            is_own(&path) || !parents().any(|parent| path.starts_with(parent))
        });
        for own in &self.0 {
            let list = if own == working && is_writable { &mut *writable } else { &mut *read_only };
            list.push(own.clone());
        }
        // This wins where one tenant's name is that of the folder of all saved results.
        hidden.extend(parents().map(Path::to_owned));
    }
}
