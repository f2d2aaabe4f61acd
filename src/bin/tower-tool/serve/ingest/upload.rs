//! The body of an upload, unpacked and checked.

use std::io::{self, Read, Write};

use axum::body::Bytes;
use axum::http::StatusCode;
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use tower_tool::journal::Link;

use super::clipped;
use crate::serve::Error;
use crate::team::upload::wire::{self, MAX_BYTES, MAX_LINES, Original};

const MAX_LABEL_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 4096;

/// At least one line, each of which follows the one before.
pub struct Upload {
    gzip: Bytes,
    text: String,
    pub links: Vec<Link>,
    /// Each with the index of the line that names it.
    pub originals: Vec<(usize, Original)>,
    pub labels: Labels,
}

/// What the newest line that names them says of its machine. Each may be empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub host: String,
    pub version: String,
    pub policy: String,
}

impl Upload {
    pub fn unpack(gzip: Bytes) -> Result<Self, Error> {
        let too_large = || {
            let why = format!("An upload has {MAX_LINES} lines and {MAX_BYTES} bytes at most.");
            Error::new(StatusCode::PAYLOAD_TOO_LARGE, why)
        };
        let mut text = Vec::new();
        let read = MultiGzDecoder::new(&*gzip).take(MAX_BYTES as u64 + 1).read_to_end(&mut text);
        if read.map_err(|_| Error::bad_request("The body is not gzip."))? > MAX_BYTES {
            return Err(too_large());
        }
        let text = String::from_utf8(text).ok().filter(|text| text.ends_with('\n'));
        let text =
            text.ok_or_else(|| Error::bad_request("The body is not whole lines of UTF-8."))?;

        let (mut links, mut originals) = (Vec::new(), Vec::new());
        for (index, line) in text.lines().enumerate() {
            if index == MAX_LINES {
                return Err(too_large());
            }
            let bad = |why| Error::bad_request(format!("Line {} {why}.", index + 1));
            let link = wire::link_of(line).ok_or_else(|| bad("has no link that fits it"))?;
            if links.last().is_some_and(|last| !link.follows(last)) {
                return Err(bad("does not follow the one before it"));
            }
            links.push(link);
            let original = Original::named_by(line);
            let original = original.filter(|original| original.journal.len() <= MAX_PATH_BYTES);
            originals.extend(original.map(|original| (index, original)));
        }
        let labels = text.lines().rev().find_map(Labels::of).unwrap_or_default();
        Ok(Self { gzip, text, links, originals, labels })
    }

    pub fn lines(&self) -> Vec<&str> {
        self.text.lines().collect()
    }

    /// The lines from the one at `index` on.
    pub fn gzip_from(&self, index: usize) -> io::Result<Bytes> {
        if index == 0 {
            return Ok(self.gzip.clone());
        }
        let start: usize = self.text.split_inclusive('\n').take(index).map(str::len).sum();
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&self.text.as_bytes()[start..])?;
        Ok(gzip.finish()?.into())
    }
}

impl Labels {
    fn of(line: &str) -> Option<Self> {
        memchr::memmem::find(line.as_bytes(), br#""version":"#)?;
        let found = serde_json::from_str::<Self>(line).ok()?;
        let [host, version, policy] =
            [found.host, found.version, found.policy].map(|text| clipped(&text, MAX_LABEL_BYTES));
        (!version.is_empty()).then_some(Self { host, version, policy })
    }
}
