//! Looking into the files that a call would write.
//!
//! Without a store, a session's memory of its markers ends with its process, and a hook's process
//! ends after each event. The files themselves always tell what a marker would replace.

use std::fs;
use std::path::Path;

use super::Written;
use super::find::{self, Marker};
use crate::ToolCall;
use crate::policy::Effect;
use crate::policy::rules::{Rules, searchable_text};
use crate::redact::{MARKER, Redactor};
use crate::util::text::quoted;

/// How much is read for one call.
const MAX_BYTES: u64 = 64 << 20;

/// Why the call must not write these markers, if it would destroy what one of them stands for.
///
/// `rules` know the root and the arguments that hold paths. Without them, the usual arguments
/// count, from the working folder.
pub(super) fn objection(
    call: &ToolCall,
    markers: &Written,
    rules: Option<&Rules>,
) -> Option<String> {
    let written = match rules {
        Some(rules) => rules.written_by(call),
        None => match Rules::builder(Effect::Allow).build() {
            Ok(rules) => rules.written_by(call),
            Err(_) => return Some(unknown("the working folder cannot be read")),
        },
    };
    let (redactor, mut bytes_left) = (call.redactor(), MAX_BYTES);
    for file in &written.files {
        let Some(found) = fs::metadata(file).ok().filter(fs::Metadata::is_file) else { continue };
        let Some(left) = bytes_left.checked_sub(found.len()) else {
            return Some(unknown("its files are larger than 64 MiB"));
        };
        bytes_left = left;
        // What we cannot read, no tool has shown to the model.
        let Ok(bytes) = fs::read(file) else { continue };
        if let Some(objection) = loss(file, &searchable_text(&bytes), markers, &redactor) {
            return Some(objection);
        }
    }
    written.doubt.map(unknown)
}

fn loss(file: &Path, text: &str, markers: &Written, redactor: &Redactor) -> Option<String> {
    let name = quoted(&file.file_name()?.to_string_lossy());
    let own = find::counted(text);
    let is_cut_from_it = |marker: &Marker| match marker {
        Marker::Cut { count } => *count < text.len() as u64 && !own.contains_key(marker),
        Marker::Secret { .. } => false,
    };
    if markers.keys().any(is_cut_from_it) {
        return Some(format!(
            "The call was refused: its input has a marker for text that was left out, so writing \
             it would lose a part of {name}. Read the missing part in smaller pieces first, or make \
             a smaller edit that leaves that part alone."
        ));
    }
    let redacted = redactor.redact(text);
    if redacted == text {
        return None;
    }
    // A marker that the file has by itself may stay, unless the same one is also shown for a secret.
    let shown = find::counted(&redacted);
    let is_own =
        |marker: &Marker| own.get(marker).is_some_and(|times| shown.get(marker) == Some(times));
    let mut secrets = markers.keys().filter(|marker| matches!(marker, Marker::Secret { .. }));
    secrets.any(|marker| !is_own(marker)).then(|| {
        format!(
            "The call was refused: {name} holds a secret that results show as {MARKER}, and \
             writing that marker would destroy the real value. Make a smaller edit that leaves \
             those lines alone, or ask the user."
        )
    })
}

fn unknown(why: &str) -> String {
    format!(
        "The call was refused: its input has a marker that stands for hidden text, and {why}, so \
         it may overwrite that text. Leave the marker out, or write it to a new file with a plain \
         name."
    )
}
