//! Keeping a redacted copy of a file from replacing the file.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::event::Origin;
use crate::ToolCall;
use crate::policy::Decision;
use crate::redact::MARKER;
use crate::util::text::quoted;

/// How many different words of a command or a patch are tried as the name of a file.
const MAX_WORDS: usize = 10_000;
/// A model does not write a larger file out again.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// A guard for the calls of a [`HookEvent`](super::HookEvent). It denies an edit or a command that
/// holds the redaction marker and names a file with a secret in it.
///
/// A model that reads `KEY=[REDACTED]` and writes the file again destroys the key.
/// [`RedactLayer`](crate::layer::RedactLayer) prevents that by remembering its markers, but a
/// hook's process ends after each event. So this guard looks at the file itself.
pub fn write_back_guard(call: &ToolCall) -> Decision {
    let origin = call.extension::<Origin>().filter(|origin| origin.built_in);
    let input = call.input();
    let text = |name: &str| input[name].as_str().unwrap_or_default();
    let written = ["content", "new_string", "new_source", "patch", "command"].map(text);
    let Some(origin) = origin.filter(|_| written.iter().any(|text| text.contains(MARKER))) else {
        return Decision::allow();
    };

    let in_patch = text("patch").lines().filter_map(|line| line.strip_prefix("*** "));
    let in_patch = in_patch.filter_map(|header| Some(header.split_once(": ")?.1));
    let words = text("command").split(|c: char| c.is_whitespace() || "<>|;&'\"".contains(c));
    let names = [text("file_path"), text("notebook_path")].into_iter().chain(in_patch).chain(words);
    let mut seen = HashSet::new();
    let mut names = names.filter(|name| seen.insert(*name)).take(MAX_WORDS);

    let folder = origin.cwd.as_deref().unwrap_or(Path::new(".")).join(text("dir_path"));
    let redactor = call.redactor();
    let holds_secret = |name: &&str| {
        let file = folder.join(name);
        fs::metadata(&file).is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)
            && fs::read_to_string(file).is_ok_and(|old| redactor.redact(&old) != old)
    };
    names.find(holds_secret).map_or_else(Decision::allow, |name| {
        Decision::deny(format!(
            "{} holds a secret that you saw as a marker, and writing the marker back would destroy \
             it. Make a smaller edit that leaves those lines alone",
            quoted(name)
        ))
        .with_rule("redaction marker")
    })
}
