//! What a sender and the server tell each other about records.

use serde::{Deserialize, Serialize};
use tower_tool::journal::Link;

/// Takes gzip of whole lines that follow each other, with [`Options`], and gives a [`Receipt`].
pub const RECORDS: &str = "/api/v1/records";
/// Takes an [`Edit`].
pub const EDITS: &str = "/api/v1/records/edits";

/// The size of an upload, both compressed and not.
pub const MAX_BYTES: usize = 4 << 20;
pub const MAX_LINES: usize = 2000;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The sender has nothing earlier to give, so the lines are wanted even after a gap.
    pub force: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Receipt {
    /// The server has every line of the upload.
    Stored {
        user: String,
        machine_id: String,
        /// How many lines are missing just before them.
        gap: u64,
        journals: Vec<JournalHeads>,
    },
    /// Nothing was stored, since the server lacks the line before them. `head` is the last that it has.
    Behind { user: String, head: Option<Link> },
}

/// What the server remembers of one journal on the machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalHeads {
    pub journal: String,
    /// The newest is last. A head vouches for an older one only if the server has seen all lines
    /// between them, and it does not see those of other projects.
    pub heads: Vec<Link>,
}

/// A journal no longer fits itself or its heads.
#[derive(Debug, Serialize, Deserialize)]
pub struct Edit {
    pub machine_id: String,
    pub journal: String,
    /// As in `tower-tool verify --json`.
    pub cause: String,
    /// What `tower-tool verify` prints.
    pub message: String,
}

/// Where the lines of one write stand in the journal. The line after their copies names it.
#[derive(Debug, Deserialize)]
pub struct Original {
    pub journal: String,
    pub first: Link,
    pub last: Link,
}

impl Original {
    pub fn named_by(line: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Line {
            copy: Original,
        }
        // The search is quick, but a call's input could hold these words too.
        memchr::memmem::rfind(line.as_bytes(), br#","copy":{"journal":"#)?;
        serde_json::from_str::<Line>(line).ok().map(|line| line.copy)
    }
}

/// The link of a line that the server takes.
pub fn link_of(line: &str) -> Option<Link> {
    Link::of(line).filter(|link| link.number() > 0)
}
