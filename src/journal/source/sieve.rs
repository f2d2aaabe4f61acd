//! What happens to each line, from whatever source: it is passed on, left out or warned of.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, mem};

use super::copies::Copies;
use super::filter::Selection;
use crate::journal::error::JournalError;
use crate::journal::line::{Incomplete, Line};
use crate::journal::reader::{Damage, MAX_LISTED, Reader};
use crate::util::text::Printable;

pub(super) struct Sieve {
    /// The file that is being read.
    pub(super) path: Option<Arc<Path>>,
    pub(super) copies: Copies,
    pub(super) selection: Option<Selection>,
    pub(super) on_warning: Box<dyn FnMut(&str) + Send>,
    pub(super) damage: Damage,
}

impl Default for Sieve {
    fn default() -> Self {
        Self {
            path: None,
            copies: Copies::default(),
            selection: None,
            on_warning: Box::new(|warning| tracing::warn!("{warning}")),
            damage: Damage::default(),
        }
    }
}

impl Sieve {
    /// Reads a line, and shows it to `visit` unless it is blank, damaged, a copy or filtered out.
    /// False if there was none.
    pub(super) fn step(
        &mut self,
        reader: &mut Reader<impl Read>,
        visit: impl FnOnce(&Line<'_>) -> Result<(), Incomplete>,
    ) -> Result<bool, JournalError> {
        let damaged = reader.damage.count;
        let stepped = reader.step(|line| {
            let is_wanted = self.copies.is_new(line)
                && self.selection.as_mut().is_none_or(|selection| selection.admits(line));
            if is_wanted { visit(line) } else { Ok(()) }
        });
        let has_more = stepped.map_err(|fault| fault.at(self.path.as_deref()))?;
        self.damage.count += reader.damage.count - damaged;
        // Until a file is known to be a journal, its lines are not damaged but something else.
        if reader.recognized && !reader.damage.first.is_empty() {
            for line in mem::take(&mut reader.damage.first) {
                if self.damage.first.len() < MAX_LISTED {
                    self.damage.first.push(line);
                    self.warn(&line);
                }
            }
        }
        Ok(has_more)
    }

    /// Warns of something in the file that is being read.
    pub(super) fn warn(&mut self, about: &dyn fmt::Display) {
        let name =
            self.path.as_ref().map(|path| format!("{}: ", Printable(&path.to_string_lossy())));
        (self.on_warning)(&format!("{}{about}", name.unwrap_or_default()));
    }
}
