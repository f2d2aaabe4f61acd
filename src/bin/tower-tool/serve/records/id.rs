//! The id of a call's row: its time in microseconds, and then some bits that tell calls apart.
//!
//! So the order of the ids is that of time, and both indexes can be read from a given time backwards.

const EXTRA_BITS: u32 = 10;

/// The lowest id that a call of this time can have.
pub fn first_at(micros: u64) -> i64 {
    (micros.min(i64::MAX as u64 >> EXTRA_BITS) << EXTRA_BITS) as i64
}

pub fn micros_of(id: i64) -> u64 {
    id.max(0) as u64 >> EXTRA_BITS
}

/// An id at or just after `first`. Each try is spread more widely, since any number of calls may
/// claim one time. It is random, so that no laptop can take the ids that another will need.
pub fn near(first: i64, failed_tries: u32) -> i64 {
    first.saturating_add(fastrand::i64(0..1 << (EXTRA_BITS + 3 * failed_tries).min(40)))
}
