//! Lines that follow each other, and joining those of several files.

use super::findings::{Break, Cause, Place};
use crate::event::link::{Hash, Link};

pub(super) struct Run {
    pub(super) first: Link,
    pub(super) last: Link,
    /// No line is missing before it, or those that are can have been rotated away or have expired.
    pub(super) may_be_oldest: bool,
    /// One for each line.
    hashes: Vec<Hash>,
    /// By their numbers, the lines that are not right below the line before them.
    places: Vec<(u64, Place)>,
}

impl Run {
    pub(super) fn new(first: Link, place: Place, may_be_oldest: bool) -> Self {
        let (hashes, places) = (vec![first.hash], vec![(first.number, place)]);
        Self { first, last: first, may_be_oldest, hashes, places }
    }

    pub(super) fn push(&mut self, link: Link, place: &Place) {
        let (number, last) = self.places.last().expect("the first line has one");
        if last.line + (link.number - number) != place.line {
            self.places.push((link.number, place.clone()));
        }
        self.hashes.push(link.hash);
        self.last = link;
    }

    /// The first line also tells the hash of the one before it.
    pub(super) fn hash_of(&self, number: u64) -> Option<Hash> {
        match number.checked_sub(self.first.number) {
            Some(index) => self.hashes.get(usize::try_from(index).ok()?).copied(),
            None => (number + 1 == self.first.number).then_some(self.first.previous),
        }
    }

    /// `number` must be that of one of its lines.
    pub(super) fn place_of(&self, number: u64) -> Place {
        let after = self.places.partition_point(|(first, _)| *first <= number);
        let (first, place) = &self.places[after - 1];
        place.at(place.line + (number - first))
    }

    /// Makes one of all the runs of a chain. Where they overlap, they must be equal.
    pub(super) fn join(mut runs: Vec<Self>) -> Result<Self, Break> {
        runs.sort_by_key(|run| run.first.number);
        let mut runs = runs.into_iter();
        let mut whole = runs.next().expect("a chain is known by a run");
        if !whole.may_be_oldest {
            return Err(Cause::Removed.at(whole.place_of(whole.first.number)));
        }
        runs.try_for_each(|run| whole.append(run))?;
        Ok(whole)
    }

    fn append(&mut self, next: Self) -> Result<(), Break> {
        let (start, end) = (next.first.number, self.last.number);
        if start > end + 1 {
            return Err(Cause::Removed.at(next.place_of(start)));
        }
        let shared = start - 1..=end.min(next.last.number);
        if let Some(number) = shared.into_iter().find(|at| self.hash_of(*at) != next.hash_of(*at)) {
            return Err(if start > end {
                Cause::Changed.at(self.place_of(end))
            } else {
                Cause::CopiesDiffer.at(next.place_of(number.max(start)))
            });
        }
        if next.last.number > end {
            self.places.push((end + 1, next.place_of(end + 1)));
            self.hashes.extend(&next.hashes[(end + 1 - start) as usize..]);
            self.places.extend(next.places.into_iter().filter(|(number, _)| *number > end + 1));
            self.last = next.last;
        }
        Ok(())
    }
}
