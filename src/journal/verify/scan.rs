//! Going through one source, up to its first line that does not follow.

use std::io::{self, BufRead, BufReader, Read};

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Kind;
use super::findings::{Break, Cause, Place, Unchained};
use super::run::Run;
use crate::event::link::{BEFORE_LINK, Hash, Link};
use crate::journal::head::OPENS_FILE;
use crate::journal::reader::{MAX_LINE_BYTES, OPENING};
use crate::util::text::strip_bom_bytes;

#[derive(Default)]
pub(super) struct Scan {
    pub(super) runs: Vec<Run>,
    pub(super) first_break: Option<Break>,
    pub(super) unchained: Option<Unchained>,
    pub(super) torn: Vec<Place>,
    /// The index of each chain's latest run.
    open: HashMap<u64, usize>,
}

/// What the older files of a journal have held.
#[derive(Clone, Copy, Default)]
pub(super) enum Era {
    #[default]
    Unknown,
    BeforeChain,
    Chained,
}

struct Lines<R> {
    from: BufReader<R>,
    buffer: Vec<u8>,
    place: Place,
}

/// The lines since the last one with a good link.
#[derive(Default)]
struct Strays {
    torn: Vec<Place>,
    /// How many are not torn, and the first of those.
    whole: u64,
    first_whole: Option<Place>,
    /// The first that shows that it once had a link.
    first_altered: Option<Place>,
    last: Option<(Place, Hash)>,
}

/// The fields that only a release with the chain writes.
#[derive(Deserialize)]
struct Traces {
    chain: Option<IgnoredAny>,
    opens_file: Option<IgnoredAny>,
    version: Option<IgnoredAny>,
}

impl Scan {
    pub(super) fn of(from: impl Read, kind: &Kind, place: Place) -> io::Result<Self> {
        let from = BufReader::with_capacity(64 << 10, from);
        let (mut scan, mut lines) = (Self::default(), Lines { from, buffer: Vec::new(), place });
        let mut strays = Strays::default();
        while lines.advance()? {
            let Some(link) = lines.link() else {
                strays.add(lines.text(), &lines.place);
                continue;
            };
            let before = std::mem::take(&mut strays);
            scan.first_break = scan.add(link, &before, &mut lines, kind)?;
            if scan.first_break.is_some() {
                return Ok(scan);
            }
            scan.note(before);
        }
        let may_be_old = scan.runs.is_empty() && !matches!(kind, Kind::Store(_));
        match if may_be_old { &strays.first_altered } else { &strays.first_whole } {
            Some(suspect) => scan.first_break = Some(Cause::Changed.at(suspect.clone())),
            None => scan.note(strays),
        }
        Ok(scan)
    }

    /// Takes `strays` that are no edit.
    fn note(&mut self, mut strays: Strays) {
        if let Some(first) = strays.first_whole {
            self.unchained = Some(Unchained { first, lines: strays.whole });
        }
        self.torn.append(&mut strays.torn);
    }

    /// Checks a file against the older ones of its journal, so that one which has lost all of its
    /// links does not pass as old.
    pub(super) fn comes_after(&mut self, era: &mut Era) {
        match (self.runs.first_mut(), &self.unchained, *era) {
            (Some(run), _, older) => {
                // Rotation would have deleted the older files first.
                run.may_be_oldest &= run.first.number == 1 || !matches!(older, Era::BeforeChain);
                *era = Era::Chained;
            }
            (None, Some(lines), Era::Chained) => {
                self.first_break = Some(Cause::Changed.at(lines.first.clone()));
            }
            (None, Some(_), _) => *era = Era::BeforeChain,
            (None, None, _) => {}
        }
    }

    /// Takes the current line, which has `link` and comes after `strays`.
    fn add(
        &mut self,
        link: Link,
        strays: &Strays,
        lines: &mut Lines<impl Read>,
        kind: &Kind,
    ) -> io::Result<Option<Break>> {
        let run = self.open.get(&link.chain).map(|index| &mut self.runs[*index]);
        let broken = match run {
            Some(run) if link.follows(&run.last) => {
                run.push(link, &lines.place);
                strays.first_whole.clone().map(|place| Cause::Added.at(place))
            }
            Some(run) if !(matches!(kind, Kind::Stream) && opens_file(lines.text())) => {
                Some(match strays.first() {
                    Some(place) => Cause::Changed.at(place),
                    None => lines.why_not_after(run, link)?,
                })
            }
            _ => self.begin_run(link, strays, lines, kind),
        };
        Ok(broken)
    }

    fn begin_run(
        &mut self,
        link: Link,
        strays: &Strays,
        lines: &Lines<impl Read>,
        kind: &Kind,
    ) -> Option<Break> {
        let (here, is_first) = (&lines.place, self.runs.is_empty());
        let may_be_oldest = link.number == 1
            || match kind {
                Kind::Store(kept) => {
                    !kept.iter().any(|(head, is_whole)| head.chain == link.chain && *is_whole)
                }
                _ => opens_file(lines.text()) || is_copy(lines.text()),
            };
        self.open.insert(link.chain, self.runs.len());
        self.runs.push(Run::new(link, here.clone(), may_be_oldest));

        let changed = |place: &Place| Cause::Changed.at(place.clone());
        if !is_first && matches!(kind, Kind::File(_)) {
            Some(strays.first_whole.as_ref().map_or_else(|| Cause::Added.at(here.clone()), changed))
        } else if !is_first || matches!(kind, Kind::Store(_)) {
            strays.first_whole.as_ref().map(changed)
        } else if let Some(altered) = &strays.first_altered {
            Some(changed(altered))
        } else if !may_be_oldest {
            // What stands here is no line from before the chain, or else the chain's first is gone.
            let last = strays.last.as_ref().map(|(place, _)| place)?;
            Some(if strays.whole > 1 { Cause::Removed.at(here.clone()) } else { changed(last) })
        } else if link.number > 1 {
            strays.first_whole.clone().map(|place| Cause::Added.at(place))
        } else {
            strays.misfit_before_chain(link, here, kind)
        }
    }
}

fn opens_file(line: &[u8]) -> bool {
    let before_link = memchr::memmem::rfind(line, BEFORE_LINK.as_bytes());
    before_link.is_some_and(|end| line[..end].ends_with(OPENS_FILE.as_bytes()))
}

/// The lines of an outbox expire one by one where they were sent to, so any can be the oldest.
fn is_copy(line: &[u8]) -> bool {
    str::from_utf8(line).is_ok_and(|line| crate::util::json_text::field(line, "copy").is_some())
}

impl<R: Read> Lines<R> {
    /// Goes on to the next line that is not blank, if there is one.
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            self.buffer.clear();
            self.place.line += 1;
            let read =
                self.from.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.buffer)?;
            if read as u64 == MAX_LINE_BYTES && !self.buffer.ends_with(b"\n") {
                self.from.skip_until(b'\n')?;
            }
            if read == 0 || !self.text().is_empty() {
                return Ok(read > 0);
            }
        }
    }

    fn text(&self) -> &[u8] {
        strip_bom_bytes(&self.buffer).trim_ascii()
    }

    fn link(&self) -> Option<Link> {
        Link::of(&self.buffer).filter(|link| link.number > 0)
    }

    /// The current line has the good `link`, which does not follow `run`. The lines that come later
    /// tell whether any is missing.
    fn why_not_after(&mut self, run: &Run, link: Link) -> io::Result<Break> {
        let (here, expected) = (self.place.clone(), run.last.number + 1);
        if link.number < run.first.number {
            return Ok(Cause::Moved.at(run.place_of(run.first.number)));
        } else if link.number < expected {
            return Ok(Cause::Added.at(here));
        } else if link.number == expected {
            // That line got a new hash to fit its new text.
            return Ok(Cause::Changed.at(run.place_of(run.last.number)));
        }
        let (mut has_expected, mut is_copy) = (false, false);
        while self.advance()? {
            let Some(later) = Link::claimed_by(self.text()) else { continue };
            has_expected |= later.follows(&run.last);
            is_copy |= later == link;
        }
        Ok(match (has_expected, is_copy) {
            (false, _) => Cause::Removed.at(here),
            (true, false) => Cause::Moved.at(here),
            (true, true) => Cause::Added.at(here),
        })
    }
}

impl Strays {
    fn add(&mut self, line: &[u8], place: &Place) {
        self.last = Some((place.clone(), Hash::of(line)));
        if is_torn(line) {
            return self.torn.push(place.clone());
        }
        self.whole += 1;
        self.first_whole.get_or_insert_with(|| place.clone());
        if self.first_altered.is_none() && had_link(line) {
            self.first_altered = Some(place.clone());
        }
    }

    fn first(&self) -> Option<Place> {
        self.first_whole.as_ref().or(self.torn.first()).cloned()
    }

    /// A chain's first line has the hash of the line above it, or zero if there is none.
    fn misfit_before_chain(&self, first: Link, here: &Place, kind: &Kind) -> Option<Break> {
        let began_alone = first.previous == Hash::default();
        match &self.last {
            None => (!began_alone).then(|| Cause::Removed.at(here.clone())),
            Some((_, hash)) if *hash == first.previous => None,
            // An older file may come first.
            Some(_) if began_alone && matches!(kind, Kind::Stream) => None,
            Some(_) if began_alone => self.first().map(|place| Cause::Added.at(place)),
            Some((last, _)) => Some(Cause::Changed.at(last.clone())),
        }
    }
}

/// Whether it is the beginning of a line, as a crash or a full disk leaves it. No reader takes that
/// for an event. After a power cut, a file may end in zeros.
fn is_torn(line: &[u8]) -> bool {
    let line = &line[..line.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
    // A digit completes a number that was cut after its sign or its point.
    let ends_early =
        |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_err_and(|why| why.is_eof());
    OPENING.starts_with(line)
        || (line.starts_with(OPENING)
            && Link::claimed_by(line).is_none()
            && (ends_early(line) || ends_early(&[line, b"0"].concat())))
}

fn had_link(line: &[u8]) -> bool {
    let has_any =
        |Traces { chain, opens_file, version }| chain.or(opens_file).or(version).is_some();
    Link::claimed_by(line).is_some()
        || serde_json::from_slice(line).map_or_else(|_| opens_file(line), has_any)
}
