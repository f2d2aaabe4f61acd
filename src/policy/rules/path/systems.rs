//! The further names that macOS and Windows have for a file, though no link leads to it.

use std::path::{Component, Path, PathBuf};

/// macOS keeps what can be written here, and shows the same folders at the top.
const DATA_VOLUME: [&str; 4] = ["/", "System", "Volumes", "Data"];

/// What rules call the absolute `place`, if the system takes it for another path.
pub(super) fn usual_name(place: &Path) -> Option<PathBuf> {
    if cfg!(windows) {
        return Some(as_windows_opens(place)).filter(|name| name != place);
    }
    let mut parts = place.iter();
    let is_next = |name: &&str| parts.next().is_some_and(|part| part.eq_ignore_ascii_case(name));
    DATA_VOLUME.iter().all(is_next).then(|| Path::new("/").join(parts.as_path()))
}

/// Windows drops a name's stream, as in `.env::$DATA`, and its final dots and spaces. To Git Bash,
/// `/d/work` is `D:\work`.
fn as_windows_opens(place: &Path) -> PathBuf {
    let mut opened = PathBuf::new();
    for (index, part) in place.components().enumerate() {
        let Component::Normal(name) = part else {
            opened.push(part);
            continue;
        };
        let name = name.to_string_lossy();
        let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        match name.as_bytes() {
            // The drive and the top folder come first.
            [letter] if index == 2 && letter.is_ascii_alphabetic() => {
                opened = format!(r"{name}:\").into();
            }
            _ => opened.push(name),
        }
    }
    opened
}
