//! How far an outbox has been sent. Without this file, lines are only sent again.

use std::fs;
use std::io::Write;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::outbox::{Outbox, Position};

const FILE: &str = "progress.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    version: u32,
    /// The last line that the server has confirmed.
    pub sent: Option<Position>,
    /// Whose token it was sent with.
    pub user: Option<String>,
    /// The last line that was sent as another user. None up to it is sent again.
    pub floor: Option<Position>,
    /// Those that the lines were copied from. The server can have no other file checked.
    pub journals: Vec<String>,
    /// Since `tower-tool upload` last told of them.
    pub lost_lines: u64,
    /// Why the last try has failed.
    pub failure: Option<String>,
    /// The cause is a token that is missing or refused.
    #[serde(default)]
    pub is_token_bad: bool,
    /// The file is older than this.
    #[serde(skip)]
    is_unsaved: bool,
}

impl Progress {
    pub fn read(outbox: &Outbox) -> Self {
        let text = fs::read(outbox.folder.join(FILE)).unwrap_or_default();
        let read = serde_json::from_slice::<Self>(&text).ok();
        read.filter(|read| read.version == VERSION)
            .unwrap_or(Self { version: VERSION, ..Self::default() })
    }

    /// Takes up what another sender has done meanwhile.
    pub fn refresh(&mut self, outbox: &Outbox) {
        if !self.is_unsaved {
            *self = Self::read(outbox);
        }
    }

    /// A full disk must not stop the sending, which is what makes room.
    pub fn save(&mut self, outbox: &Outbox) {
        let save = || {
            let mut file = NamedTempFile::new_in(&outbox.folder)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.persist(outbox.folder.join(FILE))?;
            anyhow::Ok(())
        };
        self.is_unsaved = save().is_err();
    }
}
