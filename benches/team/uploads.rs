//! One laptop's uploads, made from the lines that the real hook wrote for one call.

use std::io::Write;

use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use crate::hex;

/// The text between `start` and the next `end`.
fn between<'a>(text: &'a str, start: &str, end: char) -> anyhow::Result<&'a str> {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    Ok(found.with_context(|| format!("the sample has no {start}"))?.0)
}

/// Each has `size` of the `calls`, which all have ids of their own.
pub fn prepare(sample: &str, calls: usize, size: usize) -> anyhow::Result<Vec<Vec<u8>>> {
    let (call_id, key) =
        (between(sample, r#""call_id":"#, ',')?, between(sample, r#""handoff":""#, '"')?);
    let (chain, journal_chain) = (fastrand::u64(..), fastrand::u64(..));
    let session = sample.replace("SESSION", &format!("{:032x}", fastrand::u128(..)));
    // The server compares these links, and cannot check them.
    let hash = |number: u64| u128::from(number).wrapping_mul(u128::from(chain) << 63 | 0x9e37_79b9);
    let in_journal = |number: u64| {
        format!("{journal_chain:016x}:{number}:{:032x}:{:032x}", hash(number - 1), hash(number))
    };
    let (mut number, mut write_began, mut previous) = (0, 1, "0".repeat(32));
    let mut uploads = Vec::new();
    for first in (0..calls).step_by(size) {
        let mut body = GzEncoder::new(Vec::new(), Compression::default());
        for call in first..calls.min(first + size) {
            let lines = session
                .replace(call_id, &fastrand::u64(1..1 << 53).to_string())
                .replace(key, &format!("{:016x}", fastrand::u64(..)))
                .replace("CALL-0", &format!("toolu_{:024x}", fastrand::u128(..1 << 96)))
                .replace("CASE-0", &format!("case_{call}"));
            for line in lines.lines() {
                number += 1;
                let (fields, copy) = line.rsplit_once(r#","copy":"#).context("it is no copy")?;
                let copy = if copy.starts_with("{}") {
                    "{}".into()
                } else {
                    let (first, last) = (in_journal(write_began), in_journal(number));
                    write_began = number + 1;
                    format!(
                        r#"{{"journal":"/home/ann/journal.jsonl","first":"{first}","last":"{last}"}}"#
                    )
                };
                let start =
                    format!(r#"{fields},"copy":{copy},"chain":"{chain:016x}:{number}:{previous}:"#);
                previous = hex(&Sha256::digest(&start)[..16]);
                body.write_all(format!("{start}{previous}\"}}\n").as_bytes())?;
            }
        }
        uploads.push(body.finish()?);
    }
    Ok(uploads)
}
