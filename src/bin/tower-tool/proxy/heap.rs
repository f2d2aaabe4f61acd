//! Keeping the memory that one large result has used for the next.

use std::hint::black_box;
use std::sync::Once;

const LARGE_RESULT_BYTES: usize = 512 << 10;

/// Just under the most that glibc's thresholds follow.
const BLOCK_BYTES: usize = 31 << 20;

/// glibc returns free memory to the system once it is twice the largest block that was ever freed
/// (see `M_MMAP_THRESHOLD` in `mallopt(3)`). A result and its copies take more than that, so each
/// would fault all of its pages in again, which takes as long as the rest of the work. Freeing one
/// large block, which is never touched, has up to 62 MiB kept.
///
/// This waits for the first large result, since it would raise the peak of a lone one.
pub(super) fn note_response(bytes: usize) {
    static KEEP: Once = Once::new();
    if cfg!(target_env = "gnu") && bytes >= LARGE_RESULT_BYTES {
        KEEP.call_once(|| drop(black_box(Vec::<u8>::with_capacity(BLOCK_BYTES))));
    }
}
