//! Reading lines in bounded memory.

use futures_util::{Stream, stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::MAX_MESSAGE_BYTES;
use crate::jsonrpc::Outline;

const CHUNK: usize = 256 << 10;

/// A line without its line feed, or the outline of one that is too long.
pub type Line = Result<Vec<u8>, Outline>;

/// Ends with the input, or once that cannot be read.
pub fn read<R: AsyncRead + Unpin>(input: R) -> impl Stream<Item = Line> {
    stream::unfold(BufReader::with_capacity(CHUNK, input), |mut input| async move {
        Some((next(&mut input).await?, input))
    })
}

async fn next(input: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Line> {
    let mut line = up_to(input, MAX_MESSAGE_BYTES + 1).await?;
    line.pop_if(|last| *last == b'\n');
    if line.len() <= MAX_MESSAGE_BYTES {
        return Some(Ok(line));
    }
    let mut outline = Outline::of(&line);
    drop(line);
    while let Some(more) = up_to(input, CHUNK).await {
        outline.feed(&more);
        if more.ends_with(b"\n") {
            break;
        }
    }
    Some(Err(outline))
}

async fn up_to(input: &mut BufReader<impl AsyncRead + Unpin>, limit: usize) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = input.take(limit as u64).read_until(b'\n', &mut bytes).await.ok()?;
    (read > 0).then_some(bytes)
}
