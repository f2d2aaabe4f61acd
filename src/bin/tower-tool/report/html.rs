//! The report as one page.
//!
//! Recorded text reaches the page only as JSON in which `<` is escaped, and the page's script shows
//! it only as text nodes. So there is no template in which a value could go unescaped.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde::Serialize;
use tower_tool::id::RuntimeId;
use tower_tool::journal::{RecordedCall, Report};

use super::page::{BODY, HEAD, MAIN, MODULES, STYLE};
use super::row::Row;
use crate::files::{self, Readers};
use crate::journals::{Selection, clock, warn};

const MAX_CALLS: usize = 20_000;
const MAX_BYTES: usize = 24 << 20;
/// How the reports of every release begin, and what they have within their first `HEAD_BYTES`.
const OPENING: &str = "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
    <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; ";
const TITLE: &str = "<title>Tool calls</title>";
const HEAD_BYTES: u64 = 64 << 10;

/// The latest calls, each as JSON.
#[derive(Default)]
pub struct Page {
    /// By the time at which each came in, and then by the order in which they were added.
    calls: BTreeMap<(SystemTime, u64), String>,
    bytes: usize,
    left_out: u64,
    last_left_out: Option<SystemTime>,
}

/// JSON that cannot end the script element around it.
fn inert(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| "null".into()).replace('<', "\\u003c")
}

impl Page {
    /// Refuses to write over anything but an earlier report, such as the journal or a user's page.
    pub fn check_target(path: &Path) -> anyhow::Result<()> {
        let mut head = Vec::new();
        if path.is_file() {
            let read = File::open(path).and_then(|old| old.take(HEAD_BYTES).read_to_end(&mut head));
            read.with_context(|| format!("cannot read {}", path.display()))?;
        }
        let head = String::from_utf8_lossy(&head);
        ensure!(
            head.is_empty() || (head.starts_with(OPENING) && head.contains(TITLE)),
            "{} holds something other than a report, so it is not replaced",
            path.display()
        );
        Ok(())
    }

    pub fn add(&mut self, call: &RecordedCall) {
        let row = inert(&Row::of(call));
        self.bytes += row.len();
        self.calls.insert((call.time(), self.left_out + self.calls.len() as u64), row);
        self.leave_out_excess();
    }

    fn add_paths(&mut self) -> serde_json::Result<()> {
        for json in self.calls.values_mut() {
            let mut row: Row = serde_json::from_str(json)?;
            row.find_paths();
            self.bytes -= std::mem::replace(json, inert(&row)).len();
            self.bytes += json.len();
        }
        self.leave_out_excess();
        Ok(())
    }

    fn leave_out_excess(&mut self) {
        while (self.calls.len() > MAX_CALLS || self.bytes > MAX_BYTES)
            && let Some(((time, _), earliest)) = self.calls.pop_first()
        {
            self.bytes -= earliest.len();
            self.last_left_out = self.last_left_out.max(Some(time));
            self.left_out += 1;
        }
    }

    /// A new file is private to its owner, as the journal is.
    pub fn write(
        mut self,
        report: &Report,
        selection: &Selection,
        path: &Path,
    ) -> anyhow::Result<()> {
        self.add_paths()?;
        let notice = self.last_left_out.map(|last| {
            format!(
                "The page leaves out the {} earliest calls, up to {} UTC, since a page holds \
                 {MAX_CALLS} calls or {} MiB. Narrow the range with --since, --until, --user or --tool.",
                self.left_out,
                clock(last),
                MAX_BYTES >> 20
            )
        });
        if let Some(notice) = &notice {
            warn(notice);
        }
        files::replace_with(path, Readers::OwnerOnly, |out| {
            let nonce = RuntimeId::random();
            write!(
                out,
                "{OPENING}script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; base-uri 'none'\">\n\
                 <style nonce=\"{nonce}\">\n{STYLE}</style>\n{HEAD}{BODY}\
                 <script type=\"application/json\" id=\"data\">\
                 {{\"made\":{},\"selection\":{},\"notice\":{},\"report\":{},\"calls\":[",
                Timestamp::now().as_microsecond(),
                inert(selection),
                inert(&notice),
                inert(report),
            )?;
            for (index, row) in self.calls.values().enumerate() {
                write!(out, "{}\n{row}", if index > 0 { "," } else { "" })?;
            }
            writeln!(out, "]}}</script>\n<script type=\"module\" nonce=\"{nonce}\">")?;
            // As one module they share a scope, and have nothing left to import.
            let lines =
                MODULES.iter().map(|(_, module)| *module).chain([MAIN]).flat_map(str::lines);
            for line in lines.filter(|line| !line.starts_with("import ")) {
                writeln!(out, "{line}")?;
            }
            writeln!(out, "</script>")
        })
    }
}
