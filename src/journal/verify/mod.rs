//! Checking that the lines of journals still form their chains.
//!
//! Each file is checked by itself, and gives runs of lines that follow each other. The runs are then
//! joined by their numbers, so the files' names and order do not matter, and a copy counts once.

mod findings;
mod run;
mod scan;

use std::io::Read;
use std::path::PathBuf;

use foldhash::HashMap;
use indexmap::IndexMap;

pub use self::findings::Verification;
use self::findings::{Break, Cause, Chain, Place};
use self::run::Run;
use self::scan::Scan;
use super::error::{Fault, JournalError};
use super::{JournalReader, Link};

/// A source with all of its lines.
pub(super) struct Whole {
    pub(super) path: Option<PathBuf>,
    pub(super) kind: Kind,
    pub(super) lines: Box<dyn Read + Send>,
}

pub(super) enum Kind {
    /// It has one chain. With the path that it was rotated from, or else its own.
    File(PathBuf),
    /// It may have several files one after the other, or the chains of several writers.
    Stream,
    /// With the heads that it keeps, and for each whether all lines of its chain must be there.
    #[cfg_attr(not(feature = "store"), expect(dead_code))]
    Store(Vec<(Link, bool)>),
}

impl JournalReader {
    /// Checks that no line was changed, removed, added or moved. A filter has no effect here.
    ///
    /// Whoever can write to a journal can also cut off its end, or write it anew with a chain that
    /// fits. That shows only against `heads`: links that were kept elsewhere, whose lines must still
    /// be there.
    ///
    /// ```
    /// use tower_tool::journal::JournalReader;
    ///
    /// let today = JournalReader::open(["tests/journal/chained"])?.verify(&[])?;
    /// assert!(today.is_intact(), "{today}");
    /// let heads: Vec<_> = today.heads().collect();
    ///
    /// let tomorrow = JournalReader::open(["tests/journal/chained"])?.verify(&heads)?;
    /// assert!(tomorrow.is_intact(), "{tomorrow}");
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a journal cannot be read or is being followed, or if no line has a link. A journal from
    /// before the chain cannot be told from one that was stripped of it.
    pub fn verify(self, heads: &[Link]) -> Result<Verification, JournalError> {
        // Rows that expire while they are read leave a gap. Unlike an edit, it is gone the next time.
        let again = [self.of_same_store(), self.of_same_store()];
        let mut found = self.verify_once(heads)?;
        for reader in again.into_iter().flatten() {
            if !found.is_intact() {
                found = reader.verify_once(heads)?;
            }
        }
        if found.is_intact() && found.chains.is_empty() {
            return Err(Fault::NoChain.at(None));
        }
        Ok(found)
    }

    fn verify_once(mut self, heads: &[Link]) -> Result<Verification, JournalError> {
        let mut eras = HashMap::default();
        let (mut found, mut chains) = (Verification::default(), IndexMap::<_, Vec<_>>::new());
        let (mut breaks, mut heads, mut source) = (Vec::new(), heads.to_vec(), 0);
        while let Some(Whole { path, kind, lines }) = self.next_whole()? {
            let name = path.as_deref().map(|path| path.to_string_lossy().into());
            let scan = Scan::of(lines, &kind, Place { source, file: name, line: 0 });
            let mut scan = scan.map_err(|error| Fault::Io(error).at(path.as_deref()))?;
            match kind {
                Kind::File(journal) => scan.comes_after(eras.entry(journal).or_default()),
                Kind::Store(kept) => heads.extend(kept.iter().map(|(head, _)| head)),
                Kind::Stream => {}
            }
            found.add_notes(scan.unchained, scan.torn);
            breaks.extend(scan.first_break);
            for run in scan.runs {
                chains.entry(run.first.chain).or_default().push(run);
            }
            source += 1;
        }
        let mut whole = Vec::new();
        for runs in chains.into_values() {
            match Run::join(runs) {
                Ok(run) => whole.push(run),
                Err(broken) => breaks.push(broken),
            }
        }
        let first = breaks.into_iter().min_by_key(|broken| broken.place.as_ref().map(Place::order));
        found.first_break = first.or_else(|| heads.iter().find_map(|head| misfit(head, &whole)));
        if found.first_break.is_none() {
            found.chains = whole.iter().map(Chain::of).collect();
        }
        Ok(found)
    }
}

/// What is wrong, unless `head` is a line of `chains` or the one just before the first that is left.
fn misfit(head: &Link, chains: &[Run]) -> Option<Break> {
    let Some(run) = chains.iter().find(|run| run.first.chain == head.chain) else {
        return Some(Break { cause: Cause::ChainMissing, place: None, head: Some(*head) });
    };
    let (cause, number) = match run.hash_of(head.number) {
        Some(hash) if hash == head.hash => return None,
        Some(_) => (Cause::Rewritten, head.number.max(run.first.number)),
        None if head.number > run.last.number => (Cause::CutOff, run.last.number),
        None => (Cause::HeadTooOld, run.first.number),
    };
    Some(Break { cause, place: Some(run.place_of(number)), head: Some(*head) })
}
