//! The record that the user trusts a project's file: one small file for each, in the state folder.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::config::ConfigError;
use crate::config::files::Files;
use crate::util::folders;
use crate::util::text::strip_bom;

/// A record with another version is not kept, so its file needs trust again.
const VERSION: u32 = 1;

pub(super) struct Record {
    /// It is named after the policy's path, so the same text in another folder is not trusted.
    pub(super) file: PathBuf,
    /// The version, a hash of the texts that are in use, and the policy's path for a person who looks.
    text: String,
}

impl Record {
    pub(super) fn new(state: &Path, policy: &Path, files: &Files) -> Self {
        let mut content = Sha256::new();
        for (_, source) in files.iter() {
            content.update((source.text.len() as u64).to_le_bytes());
            content.update(&source.text);
        }
        let name = hex(&Sha256::digest(policy.as_os_str().as_encoded_bytes()));
        let text = format!("{VERSION} {} {}\n", hex(&content.finalize()), policy.display());
        Self { file: state.join("trust").join(name), text }
    }

    pub(super) fn is_kept(&self) -> bool {
        // The file's name has the path, so the rest may be as an editor has left it.
        let own = self.text.split_whitespace().take(2);
        let kept = fs::read_to_string(&self.file).unwrap_or_default();
        strip_bom(&kept).split_whitespace().take(2).eq(own)
    }

    pub(super) fn write(&self) -> Result<(), ConfigError> {
        let folder = self.file.parent().expect("the record is in a folder");
        let write = || -> io::Result<()> {
            folders::create_private(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(self.text.as_bytes())?;
            draft.persist(&self.file).map(drop).map_err(|failure| failure.error)
        };
        write()
            .map_err(|why| ConfigError::new(format!("cannot write {}: {why}", self.file.display())))
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
