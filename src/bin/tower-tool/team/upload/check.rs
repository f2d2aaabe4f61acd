//! Verifying a journal on this machine against the heads that the server keeps.

use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tower_tool::journal::{JournalErrorKind, JournalReader};

use super::wire::JournalHeads;

/// What `tower-tool verify --json` prints, as far as it matters here.
#[derive(Deserialize)]
struct Printed {
    r#break: Break,
}

#[derive(Deserialize)]
struct Break {
    cause: String,
}

/// The cause and the message, if the journal was edited.
pub fn edit_in(kept: &JournalHeads) -> Option<(String, String)> {
    // A rotation during the reading can look like an edit, but not twice.
    verify(kept)?;
    verify(kept)
}

pub fn size_of(kept: &JournalHeads) -> u64 {
    let files = with_rotated(Path::new(&kept.journal));
    files.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
}

fn verify(kept: &JournalHeads) -> Option<(String, String)> {
    let journal = Path::new(&kept.journal);
    // A name such as `/dev/stdout` means something else in this process.
    if journal.metadata().is_ok_and(|found| !found.is_file()) {
        return None;
    }
    let gone = |how: &str| Some(("chain_missing".into(), format!("{}: {how}", kept.journal)));
    let files = with_rotated(journal);
    if files.is_empty() {
        return gone("the journal was removed");
    }
    // The first head that does not fit is the one that is named, and the oldest may be rotated away.
    let heads = Vec::from_iter(kept.heads.iter().rev().copied());
    let found = match JournalReader::open(files).and_then(|reader| reader.verify(&heads)) {
        Ok(found) => found,
        // logrotate may have just removed a file, or have given it to root.
        Err(error) if matches!(error.kind(), JournalErrorKind::Io(NotFound | PermissionDenied)) => {
            return None;
        }
        Err(error) => return Some(("unreadable".into(), error.to_string())),
    };
    let printed: Printed = serde_json::from_value(serde_json::to_value(&found).ok()?).ok()?;
    let cause = printed.r#break.cause;
    let message = found.to_string().trim_end().to_owned();
    match &*cause {
        "head_too_old" => None,
        "chain_missing" => gone(&message),
        _ => Some((cause, message)),
    }
}

/// Those that we or logrotate have made of `journal`, as in `run.jsonl.2` or `run.jsonl-20270131.gz`.
fn with_rotated(journal: &Path) -> Vec<PathBuf> {
    let own = journal.file_name().unwrap_or_default().to_string_lossy();
    let is_part = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let plain = name.strip_suffix(".gz").unwrap_or(&name);
        let is_number = |suffix: &str| {
            suffix.starts_with(['.', '-'])
                && suffix.len() > 1
                && suffix[1..].bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
        };
        // A compressed file is incomplete while the plain one is still there.
        let is_whole = plain == name || !file.with_extension("").exists();
        name == own || (plain.strip_prefix(&*own).is_some_and(is_number) && is_whole)
    };
    let beside = journal.with_file_name(".").read_dir().into_iter().flatten().flatten();
    let beside = beside.map(|entry| journal.with_file_name(entry.file_name()));
    beside.filter(is_part).filter(|file| file.is_file()).collect()
}
