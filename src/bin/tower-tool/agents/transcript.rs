//! Looking up what an agent writes to its transcript about a call, and leaves out of the event.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// How far back a row is looked for. It is nearly always in the first span.
const SPANS: [u64; 2] = [64 << 10, 2 << 20];

/// What `read` finds in the newest row for which it finds anything, among those that hold `word`.
pub fn find_recent<T>(
    transcript: &Path,
    word: &str,
    read: impl Fn(&str) -> Option<T>,
) -> Option<T> {
    // To open a pipe would block.
    let size = transcript.metadata().ok().filter(|found| found.is_file())?.len();
    let mut file = File::open(transcript).ok()?;
    for span in SPANS {
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(size.saturating_sub(span))).ok()?;
        file.read_to_end(&mut tail).ok()?;
        let tail = String::from_utf8_lossy(&tail);
        // The rest of a row may begin with an object from a tool's input, which would pass for a row.
        let whole = if size > span { tail.split_once('\n').unwrap_or_default().1 } else { &*tail };
        let found = whole.lines().rev().filter(|row| row.contains(word)).find_map(&read);
        if found.is_some() || size <= span {
            return found;
        }
    }
    None
}
