//! Printing rows while a bar shows how much has been read.

use std::fs;
use std::io::{self, IsTerminal, Write};

use indicatif::ProgressBar;

const BATCH_BYTES: usize = 64 << 10;

pub struct Screen {
    /// Whole rows only, since the bar erases the line that it is drawn on.
    pub rows: Vec<u8>,
    bar: ProgressBar,
    is_watched: bool,
    is_piped: bool,
}

impl Screen {
    /// `is_live` if the next row may be a long time coming.
    pub fn new(bar: ProgressBar, is_live: bool) -> Self {
        let is_terminal = io::stdout().is_terminal();
        let is_file = fs::metadata("/dev/stdout").is_ok_and(|metadata| metadata.is_file());
        let (is_watched, is_piped) = (is_live || is_terminal, !is_terminal && !is_file);
        Self { rows: Vec::new(), bar, is_watched, is_piped }
    }

    pub fn end_row(&mut self) -> io::Result<()> {
        if self.is_watched || self.rows.len() >= BATCH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        // The program at the other end, such as a pager, may now write to the terminal itself.
        if self.is_piped {
            self.bar.finish_and_clear();
        }
        let written = self.bar.suspend(|| io::stdout().write_all(&self.rows));
        self.rows.clear();
        written
    }
}
