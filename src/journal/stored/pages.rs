//! The table's lines as a stream of bytes, for the reader that files have.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use crate::journal::CallFilter;
use crate::store::StoreError;
use crate::store::journal::{Label, Table, minute_of};

const POLL: Duration = Duration::from_millis(100);

/// The lines of one call can differ a little on when it came in. The reader's filter is exact.
const MARGIN: Duration = Duration::from_secs(2);

pub(in crate::journal) struct Query {
    pub(in crate::journal) table: Table,
    pub(in crate::journal) filter: CallFilter,
    pub(in crate::journal) approval: Option<String>,
    pub(in crate::journal) is_following: bool,
}

/// Reads from a thread that is at most two pages ahead, and ends when this is dropped. If it
/// follows the table, a read of no bytes means only that there is no more for now.
pub(in crate::journal) struct Pages {
    pages: Receiver<io::Result<Vec<u8>>>,
    current: io::Cursor<Vec<u8>>,
    is_following: bool,
}

impl Pages {
    pub(in crate::journal) fn of(query: Query) -> io::Result<Self> {
        let query = Query { table: query.table.for_another_thread(), ..query };
        let is_following = query.is_following;
        let (sender, pages) = mpsc::sync_channel(1);
        thread::Builder::new().name("tower-tool reader".into()).spawn(move || {
            let read = super::executor().and_then(|executor| {
                let read = executor.block_on(query.send_pages(&sender));
                executor.block_on(query.table.store.close());
                read.map_err(io::Error::other)
            });
            if let Err(error) = read {
                let _ = sender.send(Err(error));
            }
        })?;
        Ok(Self { pages, current: io::Cursor::default(), is_following })
    }
}

impl Read for Pages {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let page = match self.pages.recv() {
                Ok(page) => page?,
                Err(stopped) if self.is_following => return Err(io::Error::other(stopped)),
                Err(_) => return Ok(0),
            };
            if page.is_empty() && self.is_following {
                return Ok(0);
            }
            self.current = io::Cursor::new(page);
        }
    }
}

impl Query {
    async fn send_pages(&self, to: &SyncSender<io::Result<Vec<u8>>>) -> Result<(), StoreError> {
        let CallFilter { since, until, session, attributes, .. } = &self.filter;
        let attribute = attributes.first().map(|(name, value)| Label::Attribute(name, value));
        let label = session.as_deref().map(Label::Session).or(attribute).unwrap_or(Label::All);
        let first = since.and_then(|time| time.checked_sub(MARGIN)).map_or(0, minute_of);
        let last = until.and_then(|time| time.checked_add(MARGIN)).map_or(i64::MAX, minute_of);
        let spans = match &self.approval {
            // Only one line of a call names the approval, and the others are found beside it.
            Some(id) if !self.is_following => {
                let minutes = self.table.minutes_with(Label::Approval(id)).await?.into_iter();
                let minutes = minutes.filter(|minute| (first..=last).contains(minute));
                minutes.map(|minute| minute..=minute).collect()
            }
            _ => Vec::from_iter(Some(first..=last)),
        };
        for minutes in spans {
            let cursor = self.table.cursor(label, minutes).await?;
            let mut cursor = if self.is_following { cursor.without_end() } else { cursor };
            loop {
                let lines = match cursor.next_page().await {
                    Ok(Some(lines)) => lines,
                    // After an error too, since the same page is next.
                    _ if self.is_following => {
                        tokio::time::sleep(POLL).await;
                        Vec::new()
                    }
                    Ok(None) => break,
                    Err(error) => return Err(error),
                };
                // An empty page is sent too, since that shows whether the reader is still there.
                let page: String = lines.iter().flat_map(|line| [line.as_str(), "\n"]).collect();
                if to.send(Ok(page.into_bytes())).is_err() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
