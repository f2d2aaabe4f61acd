//! Finding restricted paths in other mounts of their file system. WSL, for one, shows all files a
//! second time in `/mnt/wslg/distro`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Layout, system};

const LIST: &str = "/proc/thread-self/mountinfo";

struct Mount {
    /// What it shows, as a path within the file system.
    root: PathBuf,
    point: PathBuf,
}

impl Layout {
    /// Restricts each restricted path wherever else it is mounted.
    pub(super) fn add_mounts(&mut self) -> Result<(), String> {
        let list = fs::read(LIST).map_err(|error| format!("{LIST} cannot be read: {error}"))?;
        let mut file_systems = BTreeMap::<_, Vec<_>>::new();
        for line in list.split(|byte| *byte == b'\n') {
            let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
            if let [_, _, device, root, point, ..] = fields[..] {
                let mount = Mount { root: unescape(root), point: unescape(point) };
                file_systems.entry(device).or_default().push(mount);
            }
        }
        file_systems.retain(|_, mounts| mounts.len() > 1);

        let mut found = Vec::new();
        for (path, &access) in &self.paths {
            if access > self.access_around(path)
                && !system::PRIVATE.iter().any(|it| path == Path::new(it))
            {
                let others = file_systems.values().flat_map(|mounts| other_names(path, mounts));
                found.extend(others.map(|other| (other, access)));
            }
        }
        found.sort();
        for (other, access) in found {
            if access > self.access(&other) && !system::is_backends_own(&other) {
                self.tighten(other, access);
            }
        }
        Ok(())
    }
}

fn other_names(path: &Path, mounts: &[Mount]) -> impl Iterator<Item = PathBuf> {
    let moved = |path: &Path, from: &Path, to: &Path| -> Option<PathBuf> {
        Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
    };
    let identity = |path: &Path| path.symlink_metadata().ok().map(|it| (it.dev(), it.ino()));
    let within = mounts.iter().filter_map(move |own| moved(path, &own.point, &own.root));
    let names = within.flat_map(move |within| {
        mounts.iter().filter_map(move |other| moved(&within, &other.root, &other.point))
    });
    // A later mount may cover either name.
    names.filter(move |name| {
        name != path && identity(name).is_some_and(|it| Some(it) == identity(path))
    })
}

/// The kernel writes a space, a tab, a line break and a backslash as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
