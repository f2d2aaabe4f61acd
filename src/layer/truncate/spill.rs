//! Saving the whole of a result.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::path::{self, Path};
use std::sync::Arc;

use crate::ToolOutput;

/// Gives the note for the model, which may take at most `room` bytes.
pub(super) async fn save(folder: Arc<Path>, output: ToolOutput, room: usize) -> io::Result<String> {
    tokio::task::spawn_blocking(move || write(&folder, &output, room)).await?
}

fn write(folder: &Path, output: &ToolOutput, room: usize) -> io::Result<String> {
    let folder = path::absolute(folder)?;
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(&folder)?;

    // New, private, and removed again by any early return.
    let mut file = tempfile::Builder::new().prefix("result-").suffix(".txt").tempfile_in(folder)?;
    let note = format!("The whole result is in {}", file.path().display());
    if note.len() > room {
        return Err(io::Error::other("the limit leaves no room for the file's name"));
    }
    file.write_all(output.to_text().as_bytes())?;
    if let Some(value) = output.structured().filter(|_| !output.content().is_empty()) {
        file.write_all(format!("\n{value}").as_bytes())?;
    }
    file.keep()?;
    Ok(note)
}
