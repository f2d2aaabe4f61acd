//! The heads of the journals that a machine's lines were copied from.

use super::findings::{Finding, Kind};
use crate::team::upload::wire::{JournalHeads, Original};

/// Past these, the ones that were written to least recently are forgotten.
const MAX_JOURNALS: usize = 32;
const MAX_HEADS: usize = 16;

/// Takes the head after one write. The journal that was written to last is first.
pub fn advance(journals: &mut Vec<JournalHeads>, write: &Original) -> Option<Finding> {
    let known = journals.iter().position(|known| known.journal == write.journal);
    let mut heads = known.map(|index| journals.remove(index).heads).unwrap_or_default();
    let mut finding = None;
    match heads.last() {
        Some(head) if write.first.follows(head) => drop(heads.pop()),
        // Any other number may be that of a writer who has overtaken another on the way to the outbox.
        Some(head)
            if head.chain() == write.first.chain() && head.number() + 1 == write.first.number() =>
        {
            let message = format!(
                "{}: line {} of its chain or an earlier one was rewritten, since the next does not follow the head {head}",
                write.journal,
                head.number(),
            );
            finding =
                Some(Finding { kind: Kind::Rewritten, subject: write.journal.clone(), message });
        }
        _ => {}
    }
    heads.push(write.last);
    heads.drain(..heads.len().saturating_sub(MAX_HEADS));
    journals.insert(0, JournalHeads { journal: write.journal.clone(), heads });
    journals.truncate(MAX_JOURNALS);
    finding
}
