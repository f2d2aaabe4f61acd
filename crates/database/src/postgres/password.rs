//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The password of the first line that fits, in `$PGPASSFILE` or else in `~/.pgpass`. `hosts` are
/// the names of one server.
pub(super) fn find(hosts: &[&str], port: u16, database: &str, user: &str) -> Option<String> {
    let fits = |field: &str, value: &str| field == "*" || field == value;
    let password_in = |line: &str| {
        let [for_host, for_port, for_database, for_user, password] =
            fields(line).try_into().ok()?;
        let is_ours = hosts.iter().any(|host| fits(&for_host, host))
            && fits(&for_port, &port.to_string())
            && fits(&for_database, database)
            && fits(&for_user, user);
        is_ours.then_some(password)
    };
    let files = [env::var_os("PGPASSFILE").map(PathBuf::from), default_file()];
    files.iter().flatten().find_map(|file| read_private(file)?.lines().find_map(password_in))
}

fn read_private(file: &Path) -> Option<String> {
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&fs::metadata(file).ok()?) & 0o077 != 0 {
        tracing::warn!(?file, "the password file is ignored, since others have access to it");
        return None;
    }
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

fn default_file() -> Option<PathBuf> {
    if cfg!(windows) { user_file("pgpass.conf") } else { Some(env::home_dir()?.join(".pgpass")) }
}

/// A file in libpq's folder for this user.
pub(super) fn user_file(name: &str) -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        PathBuf::from(env::var_os("APPDATA")?).join("postgresql")
    } else {
        env::home_dir()?.join(".postgresql")
    };
    Some(folder.join(name))
}

/// Splits a line at its first four colons. A backslash makes the next character an ordinary one.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' if fields.len() < 4 => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
