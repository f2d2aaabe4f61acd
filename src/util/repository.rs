//! Naming the git repository of a folder from its files. Starting `git` would take longer than a
//! whole hook does, and would run what the repository's configuration says.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::util::text::strip_bom;

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 1024;

/// Its remote as `host/path`, or else the folder of its main work tree. So all clones and work trees
/// of one repository have one name.
pub(crate) fn around(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    folder.ancestors().find_map(|top| {
        let mut git = top.join(".git");
        // A linked work tree or a submodule has a file here.
        if let Some(pointer) = read(&git) {
            git = top.join(pointer.strip_prefix("gitdir:")?.trim());
            if let Some(common) = read(&git.join("commondir")) {
                git = git.join(common.trim());
            }
        }
        let config = read(&git.join("config"))?;
        remote(strip_bom(&config)).as_deref().and_then(name_of).or_else(|| {
            let git = git.canonicalize().ok()?;
            let main = if git.ends_with(".git") { git.parent()? } else { &git };
            Some(main.to_string_lossy().into())
        })
    })
}

/// Only a plain file, since opening a pipe would wait for its writer.
fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// The address of `origin`, or else of the first remote.
fn remote(config: &str) -> Option<String> {
    let (mut remote, mut first) = (None, None);
    for mut line in config.lines().map(str::trim) {
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            let named = header.split_once([' ', '\t', '.']);
            remote = named.filter(|(section, _)| section.eq_ignore_ascii_case("remote"));
            line = rest;
        }
        let (Some((_, name)), Some((key, text))) = (remote, line.split_once('=')) else { continue };
        if key.trim().eq_ignore_ascii_case("url") {
            if name.trim().trim_matches('"') == "origin" {
                return value(text);
            }
            first = first.or_else(|| value(text));
        }
    }
    first
}

/// `None` if a comment or a line's end may have cut it off in the middle of a password.
fn value(text: &str) -> Option<String> {
    let text = text.trim();
    let (value, rest) = match text.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => text.split_once([' ', '\t']).unwrap_or((text, "")),
    };
    let is_whole = rest.is_empty() || rest.trim_start().starts_with(['#', ';']);
    (is_whole && !rest.contains('@') && !value.ends_with('\\')).then(|| value.into())
}

/// `None` for a remote on this machine, and where it is not plain which part is a credential.
fn name_of(url: &str) -> Option<String> {
    if url.len() > MAX_NAME_BYTES || url.starts_with(['/', '.', '~']) || url.contains([' ', '\\']) {
        return None;
    }
    let (has_scheme, rest) = url.split_once("://").map_or((false, url), |(_, rest)| (true, rest));
    let (rest, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
    if query.contains('@') {
        return None;
    }
    // A password may hold a `/` or an `@` that was not escaped.
    let address = rest.rsplit('@').next()?;
    let (host, path) = address.split_once(if has_scheme { '/' } else { ':' })?;
    // One letter is a drive of Windows. A remote helper's address, as in `rclone::…`, holds settings.
    if host.len() < 2 || path.contains([':', '=']) {
        return None;
    }
    // The port differs between the ways to one repository.
    let host =
        host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(host, _)| host);
    let path = path.trim_matches('/');
    Some(format!("{}/{}", host.to_lowercase(), path.strip_suffix(".git").unwrap_or(path)))
}
