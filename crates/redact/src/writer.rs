//! Redacting what is written to a stream.

use std::fmt;
use std::io::{self, Write};

use super::{Pieces, Redactor};

/// Removes secrets from what is written to it, also where one is split across writes.
///
/// It passes each line on when that is complete. [`flush`](Write::flush) passes an unfinished line
/// on too, such as a prompt, but holds back what may be the start of a secret. Bytes that are not
/// UTF-8 pass unchanged, and memory stays bounded however long a line is.
///
/// ```
/// use std::io::Write;
/// # use tower_tool_redact::{RedactWriter, Redactor};
/// let redactor = Redactor::new();
/// redactor.add_secret("correct horse");
///
/// let mut shown = Vec::new();
/// let mut writer = RedactWriter::new(redactor, &mut shown);
/// writer.write_all(b"it is corr")?;
/// writer.flush()?;
/// writer.write_all(b"ect horse")?;
/// writer.finish()?;
/// assert_eq!(shown, b"it is [REDACTED]");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct RedactWriter<W: Write> {
    redactor: Redactor,
    pieces: Pieces,
    inner: W,
}

impl<W: Write> RedactWriter<W> {
    /// Writes to `inner`.
    pub fn new(redactor: Redactor, inner: W) -> Self {
        Self { redactor, pieces: Pieces::default(), inner }
    }

    /// Ends the stream, and writes what was held back. Dropping the writer does the same, but
    /// cannot report an error.
    pub fn finish(mut self) -> io::Result<()> {
        self.write_rest()
    }

    fn write_rest(&mut self) -> io::Result<()> {
        self.inner.write_all(&self.pieces.finish(&self.redactor))?;
        self.inner.flush()
    }
}

impl<W: Write> Write for RedactWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const MOST_AT_ONCE: usize = 64 << 10;
        let piece = &bytes[..bytes.len().min(MOST_AT_ONCE)];
        self.inner.write_all(&self.pieces.push(&self.redactor, piece))?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.write_all(&self.pieces.pause(&self.redactor))?;
        self.inner.flush()
    }
}

impl<W: Write> Drop for RedactWriter<W> {
    fn drop(&mut self) {
        if self.pieces.held() > 0 && !std::thread::panicking() {
            let _ = self.write_rest();
        }
    }
}

/// Leaves out what is held back, which may be a secret.
impl<W: Write> fmt::Debug for RedactWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedactWriter").finish_non_exhaustive()
    }
}
