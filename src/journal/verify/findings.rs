//! What a verification has found, in words and as JSON.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::run::Run;
use crate::journal::Link;
use crate::journal::reader::MAX_LISTED;
use crate::util::text::Printable;

/// What [`JournalReader::verify`](crate::journal::JournalReader::verify) has found. `Display` and
/// `Serialize` give what `tower-tool verify` prints, without and with `--json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    #[serde(rename = "break")]
    pub(super) first_break: Option<Break>,
    /// Empty after a break, so that nobody keeps the head of an edited journal.
    pub(super) chains: Vec<Chain>,
    lines_before_chain: u64,
    before_chain: Vec<Unchained>,
    torn_lines: u64,
    first_torn: Vec<Place>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Chain {
    head: Link,
    /// Where its last line is.
    file: Option<Arc<str>>,
    lines: u64,
    /// Those before the first that is left.
    lines_gone: u64,
}

/// The lines of one source that are from before the chain.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Unchained {
    #[serde(flatten)]
    pub(super) first: Place,
    pub(super) lines: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Place {
    /// Counts the sources, from the oldest.
    #[serde(skip)]
    pub(super) source: usize,
    pub(super) file: Option<Arc<str>>,
    pub(super) line: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Break {
    pub(super) cause: Cause,
    #[serde(flatten)]
    pub(super) place: Option<Place>,
    /// The head that does not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) head: Option<Link>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Changed,
    Removed,
    Added,
    Moved,
    CopiesDiffer,
    CutOff,
    Rewritten,
    ChainMissing,
    HeadTooOld,
}

impl Verification {
    /// Whether every line follows the one before it, and every head that was given is there.
    pub fn is_intact(&self) -> bool {
        self.first_break.is_none()
    }

    /// The link of each chain's last line, if the journals are intact.
    pub fn heads(&self) -> impl Iterator<Item = Link> {
        self.chains.iter().map(|chain| chain.head)
    }

    pub(super) fn add_notes(&mut self, unchained: Option<Unchained>, torn: Vec<Place>) {
        self.lines_before_chain += unchained.as_ref().map_or(0, |unchained| unchained.lines);
        self.before_chain.extend(unchained);
        self.torn_lines += torn.len() as u64;
        self.first_torn.extend(torn.into_iter().take(MAX_LISTED - self.first_torn.len()));
    }
}

impl Chain {
    pub(super) fn of(run: &Run) -> Self {
        let (head, lines_gone) = (run.last, run.first.number - 1);
        let file = run.place_of(head.number).file;
        Self { head, file, lines: head.number - lines_gone, lines_gone }
    }
}

impl Place {
    pub(super) fn at(&self, line: u64) -> Self {
        Self { line, ..self.clone() }
    }

    pub(super) fn order(&self) -> (usize, u64) {
        (self.source, self.line)
    }
}

impl Cause {
    pub(super) fn at(self, place: Place) -> Break {
        Break { cause: self, place: Some(place), head: None }
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(broken) = &self.first_break {
            return writeln!(f, "{broken}");
        }
        for place in &self.first_torn {
            writeln!(f, "{place} is torn, as after a crash or on a full disk, and holds no event")?;
        }
        if let more @ 1.. = self.torn_lines - self.first_torn.len() as u64 {
            writeln!(f, "{} more: torn", Count(more))?;
        }
        for Unchained { first, lines } in &self.before_chain {
            let file = Name(&first.file);
            writeln!(f, "{file}not checked: {} from before the chain", Count(*lines))?;
        }
        for Chain { head, file, lines, lines_gone } in &self.chains {
            write!(f, "{}intact: {}", Name(file), Count(*lines))?;
            if *lines_gone > 0 {
                write!(f, ", after {lines_gone} that were rotated away or have expired")?;
            }
            writeln!(f, "\nhead {head}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place} ")?;
        }
        f.write_str(match self.cause {
            Cause::Changed => "was changed",
            Cause::Removed => "does not follow: what came before it was removed",
            Cause::Added => "was added",
            Cause::Moved => "is out of order: lines were moved",
            Cause::CopiesDiffer => "differs from the same line in another file: one was rewritten",
            Cause::CutOff => "is the last: the end was cut off, and with it the head",
            Cause::Rewritten => "or an earlier one was rewritten, since it does not fit the head",
            Cause::ChainMissing => {
                "the journal was removed or replaced: it has no line of the head"
            }
            Cause::HeadTooOld => {
                "is the oldest that is left, so it cannot be tied to the older head"
            }
        })?;
        self.head.map_or(Ok(()), |head| write!(f, " {head}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}line {}", Name(&self.file), self.line)
    }
}

struct Name<'a>(&'a Option<Arc<str>>);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_deref().map_or(Ok(()), |file| write!(f, "{}: ", Printable(file)))
    }
}

struct Count(u64);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} line{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}
