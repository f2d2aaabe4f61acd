//! What a server's process gets from ours, and what becomes of its log.

use std::collections::HashSet;
use std::env;
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::time::timeout;
use tower_tool_redact::{Pieces, Redactor};

/// The variables that the official SDKs for TypeScript and Python pass on.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"]
};

/// How long the log may be silent before an unfinished line is shown as far as is safe.
const LINE_WAIT: Duration = Duration::from_millis(100);

/// Removes our variables one by one, since `env_clear` would also drop those that `command` sets.
pub(super) fn withhold_variables(command: &mut Command) {
    let set: HashSet<OsString> = command.get_envs().map(|(name, _)| name.to_owned()).collect();
    for (name, value) in env::vars_os().filter(|(name, _)| !set.contains(name)) {
        let is_it =
            |known: &&str| name == *known || cfg!(windows) && name.eq_ignore_ascii_case(known);
        // An old bash runs a value that looks like a function.
        if !INHERITED.iter().any(is_it) || value.as_encoded_bytes().starts_with(b"()") {
            command.env_remove(name);
        }
    }
}

/// Pipes the standard error to us, unless `command` has a place for it.
pub(super) fn capture_log(command: &mut Command) {
    // `Command` has no getter for this. Should its debug form change, the log is still redacted.
    if !format!("{command:#?}").contains("\n    stderr: Some(") {
        command.stderr(Stdio::piped());
    }
}

/// The log without its secrets, in pieces as it comes.
pub(super) fn redacted_log(log: ChildStderr, redactor: Redactor) -> BoxStream<'static, Vec<u8>> {
    // The log is `None` once it has ended. Only a read that follows a piece has a time limit.
    let start = (Some(log), Pieces::default(), redactor, false);
    let pieces = stream::unfold(start, |(log, mut pieces, redactor, is_paused)| async move {
        let (mut log, mut piece) = (log?, Vec::with_capacity(16 << 10));
        let read = log.read_buf(&mut piece);
        let read = if is_paused { Ok(read.await) } else { timeout(LINE_WAIT, read).await };
        let (shown, log) = match read {
            Ok(Ok(1..)) => (pieces.push(&redactor, &piece), Some(log)),
            Ok(_) => (pieces.finish(&redactor), None),
            Err(_) => (pieces.pause(&redactor), Some(log)),
        };
        Some((shown, (log, pieces, redactor, piece.is_empty())))
    });
    pieces.filter(|piece| std::future::ready(!piece.is_empty())).boxed()
}
