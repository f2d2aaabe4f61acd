//! Which texts are bulk, and what a summary keeps of them.

use super::STRING_BYTES;

pub(super) const BEGIN_PATCH: &str = "*** Begin Patch";
/// How the note ends that follows the outline of a patch.
const END_OF_OUTLINE: &str = " more bytes of the patch]";
/// Enough for the note of any text, and the mark at its gap.
const NOTE_BYTES: usize = 32;
const LONGEST_NAME: usize = 128;

/// What the name of a field says about its text.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// It says what to do, as a command or a query does.
    Command,
    Address,
    /// A file's content, or the like.
    Content,
    Unknown,
}

impl Role {
    pub(super) fn of(name: &str) -> Self {
        const COMMAND: [&str; 16] = [
            "command",
            "commandline",
            "cmd",
            "cmdline",
            "arg",
            "argv",
            "argument",
            "script",
            "shell",
            "bash",
            "code",
            "sql",
            "query",
            "querie",
            "statement",
            "expression",
        ];
        const ADDRESS: [&str; 3] = ["url", "uri", "href"];
        const CONTENT: [&str; 15] = [
            "content", "text", "body", "data", "patch", "diff", "html", "markdown", "base64",
            "blob", "image", "byte", "stdout", "stderr", "stdin",
        ];
        // Such a key is itself data, and would be read again for each item of a list under it.
        if name.len() > LONGEST_NAME {
            return Self::Unknown;
        }
        let spaced = with_spaces(name);
        let words: Vec<_> =
            spaced.split_whitespace().map(|word| word.strip_suffix('s').unwrap_or(word)).collect();
        match words[..] {
            _ if words.iter().any(|word| COMMAND.contains(word)) => Self::Command,
            _ if words.iter().any(|word| ADDRESS.contains(word)) => Self::Address,
            [.., last] if CONTENT.contains(&last) => Self::Content,
            ["old" | "new", "string" | "str" | "source"] => Self::Content,
            _ => Self::Unknown,
        }
    }
}

/// `fileText`, `file_text` and `FILE-TEXT` all give `file text`.
fn with_spaces(name: &str) -> String {
    let (mut spaced, mut after_lowercase) = (String::new(), false);
    for letter in name.chars() {
        if after_lowercase && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        after_lowercase = letter.is_lowercase();
    }
    spaced
}

/// The two ends of a text that is longer than `bytes`. They fit in `bytes` together with their note,
/// so a summary of a summary is the same.
pub(super) fn ends(text: &str, bytes: usize) -> String {
    let kept = bytes.saturating_sub(NOTE_BYTES);
    let head = &text[..text.floor_char_boundary(kept - kept / 4)];
    let tail = &text[text.ceil_char_boundary(text.len() - kept / 4)..];
    // The note comes last, since that is where older readers of journals look for it.
    format!("{head}[…]{tail}… [{} more bytes]", text.len() - head.len() - tail.len())
}

/// The first lines of a patch and all that name its files, or `None` for any other text.
pub(super) fn patch_outline(text: &str) -> Option<String> {
    const OPENINGS: [&str; 2] = [BEGIN_PATCH, "diff --git "];
    const HEADERS: [&str; 9] = [
        "*** ",
        "--- ",
        "+++ ",
        "Index: ",
        "rename from ",
        "rename to ",
        "copy from ",
        "copy to ",
        "deleted file ",
    ];
    let opens = |text: &str| OPENINGS.iter().any(|opening| text.contains(opening));
    if !opens(text) && !text.contains("+++ ") && !text.contains("\n***************") {
        return None;
    } else if text.ends_with(END_OF_OUTLINE) {
        return Some(text.into());
    }
    let (mut outline, mut read, mut left_out) = (String::new(), 0, 0);
    let (mut follows_name, mut is_in_gap) = (false, false);
    for line in text.split_inclusive('\n') {
        read += line.len();
        let start = line.trim_start();
        // The line after a new name shows that it is one.
        let is_kept = read <= STRING_BYTES
            || HEADERS.iter().any(|header| start.starts_with(header))
            || (follows_name && start.starts_with("@@"))
            || opens(line);
        if is_kept {
            outline += if is_in_gap { "…\n" } else { "" };
            outline += line;
        } else {
            left_out += line.len();
        }
        (follows_name, is_in_gap) = (start.starts_with("+++ "), !is_kept);
    }
    if left_out > 0 {
        outline += if outline.ends_with('\n') { "" } else { "\n" };
        outline += &format!("… [{left_out}{END_OF_OUTLINE}");
    }
    Some(outline)
}
