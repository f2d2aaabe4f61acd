//! Finding a work tree's changes, and committing some of them.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tower::BoxError;

use super::git::Git;
use crate::redact::Redactor;

/// A larger file is searched in pieces, so that it need not fit in memory.
const PIECE_BYTES: u64 = 32 << 20;
/// So that a secret at the end of one piece is whole in the next.
const OVERLAP_BYTES: usize = 64 << 10;

/// What git keeps in its folder while a person is in the middle of something.
const UNDER_WAY: [(&str, &str); 7] = [
    ("MERGE_HEAD", "a merge"),
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or a revert"),
    ("BISECT_LOG", "a bisection"),
];

pub(super) struct Repository<'a> {
    git: Git<'a>,
    top: PathBuf,
    git_dir: PathBuf,
    removed_lines: OnceCell<HashSet<String>>,
}

pub(super) struct Change {
    /// From the top of the work tree, in git's own bytes.
    path: Vec<u8>,
    removed: bool,
}

impl<'a> Repository<'a> {
    pub(super) fn around(git: Git<'a>) -> Result<Self, BoxError> {
        Ok(Self {
            git,
            top: git.path("--show-toplevel")?,
            git_dir: git.path("--absolute-git-dir")?,
            removed_lines: OnceCell::new(),
        })
    }

    pub(super) fn path_of(&self, change: &Change) -> PathBuf {
        self.top.join(&*String::from_utf8_lossy(&change.path))
    }

    /// Whether the file has a line with a secret that is new: neither in its last commit, nor moved
    /// here from another file. Indentation does not count. In a very large file, any secret counts.
    pub(super) fn adds_secret(&self, change: &Change, redactor: &Redactor) -> bool {
        let path = self.path_of(change);
        let file =
            fs::symlink_metadata(&path).ok().filter(|file| file.is_file() && !change.removed);
        let Some(file) = file else { return false };
        // Git cannot commit a file that cannot be read, and will say so.
        if file.len() > PIECE_BYTES {
            return has_secret(&path, redactor).unwrap_or_default();
        }
        let bytes = fs::read(path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let redacted = redactor.redact(&text);
        if redacted == text {
            return false;
        }
        // This fails for a new file, in which every line is new.
        let object = format!("HEAD:{}", String::from_utf8_lossy(&change.path));
        let committed = self.git.run(&["cat-file", "blob", &object]).unwrap_or_default();
        let committed = String::from_utf8_lossy(&committed);
        let harmless: HashSet<_> =
            redacted.lines().chain(committed.lines()).map(str::trim).collect();
        let is_new = |line| !harmless.contains(line) && !self.removed_lines().contains(line);
        text.lines().map(str::trim).any(is_new)
    }

    /// The lines that the files under the folder have lost since the last commit, trimmed.
    fn removed_lines(&self) -> &HashSet<String> {
        self.removed_lines.get_or_init(|| {
            // This fails before the first commit, when there is nothing to lose.
            let diff = self.git.run(&["diff-index", "--patch", "--unified=0", "HEAD", "--", "."]);
            let diff = diff.unwrap_or_default();
            let diff = String::from_utf8_lossy(&diff);
            diff.lines().filter_map(|line| Some(line.strip_prefix('-')?.trim().into())).collect()
        })
    }

    /// The changes under the folder, staged or not.
    pub(super) fn changes(&self) -> Result<Vec<Change>, BoxError> {
        let status = self.git.run(&[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=dirty",
            ".",
        ])?;
        let change = |entry: &[u8]| match entry {
            // A repository inside this one.
            [.., b'/'] => None,
            [staged, unstaged, b' ', path @ ..] => {
                Some(Change { path: path.to_vec(), removed: *staged == b'D' || *unstaged == b'D' })
            }
            _ => None,
        };
        Ok(status.split(|byte| *byte == 0).filter_map(change).collect())
    }

    /// Commits these changes and no others, and gives the hash. The commit is put together in an
    /// index of its own, so that a failure leaves what the user has staged as it is.
    pub(super) fn commit(
        &self,
        changes: &[Change],
        message: &str,
    ) -> Result<Option<String>, BoxError> {
        if changes.is_empty() {
            return Ok(None);
        }
        let git = Git { folder: &self.top, ..self.git };
        if let Some((_, work)) =
            UNDER_WAY.iter().find(|(marker, _)| self.git_dir.join(marker).exists())
        {
            return Err(format!("{work} is under way, so nothing was committed").into());
        }
        if !git.run(&["ls-files", "--unmerged"])?.is_empty() {
            return Err("files have unresolved conflicts, so nothing was committed".into());
        }

        let scratch = tempfile::Builder::new().prefix("auto-commit").tempdir_in(&self.git_dir)?;
        let index = scratch.path().join("index");
        let output = format!("--index-output={}", index.display());
        let is_first = git.run(&["rev-list", "--ignore-missing", "-1", "HEAD", "--"])?.is_empty();
        // `--reset` keeps what git knows of unchanged files, and `-i` ignores the work tree.
        let base: &[&str] = if is_first { &["--empty"] } else { &["--reset", "-i", "HEAD"] };
        git.run(&[&["read-tree", &output], base].concat())?;

        let aside = Git { index: Some(&index), ..git };
        stage(&aside, changes)?;
        // As after a change that was staged and then undone in the file.
        if aside.run(&["diff", "--cached", "--name-only", "--no-renames"])?.is_empty() {
            return Ok(None);
        }
        aside.feed(&["commit", "--quiet", "--file=-"], message.as_bytes())?;
        let commit = git.line(&["rev-parse", "HEAD"])?;
        stage(&git, changes).map_err(|error| {
            format!("{commit} was committed, but the index is behind it: {error}")
        })?;
        Ok(Some(commit))
    }
}

fn has_secret(path: &Path, redactor: &Redactor) -> io::Result<bool> {
    let (mut file, mut piece) = (File::open(path)?, Vec::new());
    while file.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
        let text = String::from_utf8_lossy(&piece);
        if redactor.redact(&text) != text {
            return Ok(true);
        }
        piece.drain(..piece.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(false)
}

/// Not `git add`, which would match each file against each name.
fn stage(git: &Git<'_>, changes: &[Change]) -> Result<(), BoxError> {
    for (removed, option) in [(true, "--force-remove"), (false, "--add")] {
        let paths = changes.iter().filter(|change| change.removed == removed);
        let list: Vec<u8> =
            paths.flat_map(|change| change.path.iter().copied().chain([0])).collect();
        git.feed(&["update-index", option, "-z", "--stdin"], &list)?;
    }
    Ok(())
}
