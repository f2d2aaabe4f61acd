//! Saving the whole of a result.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::fs::{self, DirBuilder, DirEntry};
use std::io::{self, BufWriter, Write};
use std::path::{self, Path};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::value::text_len;
use crate::{ToolCall, ToolOutput};

const PREFIX: &str = "result-";
const RANDOM_CHARACTERS: usize = 6;
const SUFFIX: &str = ".txt";

/// When saved results are removed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Retention {
    pub(super) max_bytes: Option<u64>,
    pub(super) max_age: Option<Duration>,
}

/// Where the layers further out save results, for a sandbox to keep tenants out of each other's.
#[derive(Clone, Default)]
struct Folders(Vec<Arc<Path>>);

/// Tells the layers further in that results are saved in `folder`.
pub(super) fn announce(call: ToolCall, folder: &Arc<Path>) -> ToolCall {
    let mut folders = call.extension::<Folders>().cloned().unwrap_or_default();
    if !folders.0.contains(folder) {
        folders.0.push(folder.clone());
    }
    call.with_extension(folders)
}

#[cfg(feature = "sandbox")]
pub(in crate::layer) fn folders_of(call: &ToolCall) -> impl Iterator<Item = &Path> {
    call.extension::<Folders>().into_iter().flat_map(|folders| &folders.0).map(|folder| &**folder)
}

/// The folder for the result of `call`. A call that ran in a subfolder gets one of the same name.
pub(super) fn folder_for(call: &ToolCall, folder: &Arc<Path>) -> io::Result<Arc<Path>> {
    if call.confined_to().is_some() {
        return Err(io::Error::other("a sandbox can only hide it if this layer is further out"));
    }
    let subfolder = match call.state() {
        Some(state) => state.latest().subfolder(),
        None => call.subfolder(),
    };
    Ok(match subfolder.as_deref().and_then(Path::file_name) {
        Some(name) => folder.join(name).into(),
        None => folder.clone(),
    })
}

/// Creates the folder and those above it, for their owner alone.
pub(in crate::layer) fn create_private(folder: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)
}

/// Saves the output, and returns the note that tells the model where. The note may take at most
/// `room` bytes.
pub(super) async fn save(
    folder: Arc<Path>,
    retention: Retention,
    output: ToolOutput,
    room: usize,
) -> io::Result<String> {
    tokio::task::spawn_blocking(move || write(&folder, retention, &output, room)).await?
}

fn write(
    folder: &Path,
    retention: Retention,
    output: &ToolOutput,
    room: usize,
) -> io::Result<String> {
    let text = FullText(output);
    let left =
        retention.max_bytes.unwrap_or(u64::MAX).checked_sub(text_len(&text, usize::MAX) as u64);
    let left =
        left.ok_or_else(|| io::Error::other("it is larger than all saved results may be"))?;

    let folder = path::absolute(folder)?;
    create_private(&folder)?;

    // The file is new and private, and any early return removes it again.
    let mut file = tempfile::Builder::new()
        .prefix(PREFIX)
        .rand_bytes(RANDOM_CHARACTERS)
        .suffix(SUFFIX)
        .tempfile_in(&folder)?;
    let note = format!("The whole result is in {}", file.path().display());
    if note.len() > room {
        return Err(io::Error::other("the limit leaves no room for the file's name"));
    }
    if retention.max_bytes.is_some() || retention.max_age.is_some() {
        remove_old(&folder, file.path(), left, retention.max_age.unwrap_or(Duration::MAX))?;
    }
    let mut writer = BufWriter::new(&mut file);
    write!(writer, "{text}")?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?;
    file.keep()?;
    Ok(note)
}

/// Displays an output's text, and then a structured value that the text leaves out. It makes no copy.
struct FullText<'a>(&'a ToolOutput);

impl Display for FullText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (content, context) = (self.0.content(), self.0.context());
        let value = self.0.body().structured.as_ref().map(|value| value as &dyn Display);
        let (instead, beside) = if content.is_empty() { (value, None) } else { (None, value) };
        let content = content.iter().map(|piece| piece as &dyn Display);
        let context = context.iter().map(|note| note as &dyn Display);
        for (index, piece) in content.chain(instead).chain(context).chain(beside).enumerate() {
            write!(f, "{}{piece}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

/// Keeps the newest results that fit into `bytes` and are younger than `max_age`.
fn remove_old(folder: &Path, new: &Path, bytes: u64, max_age: Duration) -> io::Result<()> {
    let describe = |entry: DirEntry| {
        let metadata =
            entry.metadata().ok().filter(|metadata| metadata.is_file() && is_ours(&entry))?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().filter_map(describe).collect();
    files.sort_by_key(|(written, ..)| Reverse(*written));
    let (now, mut total) = (SystemTime::now(), 0_u64);
    for (written, size, path) in files.into_iter().filter(|(.., path)| path != new) {
        total = total.saturating_add(size);
        if total > bytes || now.duration_since(written).is_ok_and(|age| age > max_age) {
            // Another call may have removed it meanwhile.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

fn is_ours(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let random = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
    random.is_some_and(|random| {
        random.len() == RANDOM_CHARACTERS && random.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}
