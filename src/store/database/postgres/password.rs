//! libpq's password file, whose lines are `host:port:database:user:password`.

use std::path::PathBuf;
use std::{env, fs};

/// The password of the first line that fits, in `$PGPASSFILE` or `~/.pgpass`.
pub(super) fn find(host: &str, port: u16, database: &str, user: &str) -> Option<String> {
    let file = env::var_os("PGPASSFILE").map(PathBuf::from).or_else(default_file)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&fs::metadata(&file).ok()?) & 0o077 != 0 {
        tracing::warn!(?file, "the password file is ignored, since others have access to it");
        return None;
    }
    let fits = |field: &str, value: &str| field == "*" || field == value;
    fs::read_to_string(file).ok()?.lines().find_map(|line| {
        let [for_host, for_port, for_database, for_user, password, ..] = &fields(line)[..] else {
            return None;
        };
        let is_ours = (fits(for_host, host) || (host.starts_with('/') && for_host == "localhost"))
            && fits(for_port, &port.to_string())
            && fits(for_database, database)
            && fits(for_user, user);
        is_ours.then(|| password.clone())
    })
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

/// Splits a line at each colon. A backslash makes the next character an ordinary one.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
