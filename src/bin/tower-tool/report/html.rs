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
use serde::Serialize;
use serde_json::Value;
use tower_tool::id::{CallId, RuntimeId};
use tower_tool::journal::{Outcome, RecordedCall, RecordedDecision, RecordedQuestion, Report};
use tower_tool::redact::Redactor;
use tower_tool::trail::Revision;

use crate::files::{self, Readers};
use crate::journals::{clock, warn};

const MAX_CALLS: usize = 20_000;
const MAX_BYTES: usize = 24 << 20;
const MAX_TEXT_BYTES: usize = 8 << 10;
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

/// The `Call` of page.js.
#[derive(Serialize)]
struct Row<'a> {
    start: u64,
    duration: Option<u64>,
    asked: Option<u64>,
    runtime: &'a RuntimeId,
    id: CallId,
    parent: Option<CallId>,
    session: Option<&'a str>,
    user: Option<&'a str>,
    agent: Option<&'a str>,
    server: Option<&'a str>,
    policy: Option<&'a str>,
    tool: &'a str,
    outcome: Outcome,
    input: Option<String>,
    final_tool: Option<&'a str>,
    final_input: Option<String>,
    result: Option<String>,
    decision: Option<&'a RecordedDecision>,
    question: Option<&'a RecordedQuestion>,
    trail: &'a [Revision],
}

fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

fn clipped(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES)) {
        (all, "") => all.into(),
        (head, rest) => format!("{head}… [{} more bytes in the journal]", rest.len()),
    }
}

/// A long input is shortened value by value, so that no command or path is lost from it.
fn without_bulk(input: &Value) -> String {
    let text = input.to_string();
    if text.len() <= MAX_TEXT_BYTES { text } else { Redactor::new().view(input).to_string() }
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
        let row = inert(&Row {
            start: micros(call.time()),
            duration: call.duration().map(|duration| duration.as_micros() as u64),
            asked: call.question().map(|question| micros(question.time())),
            runtime: call.runtime_id(),
            id: call.id(),
            parent: call.parent_id(),
            session: call.session_id(),
            user: call.user(),
            agent: call.agent(),
            server: call.server(),
            policy: call.policy(),
            tool: call.tool(),
            outcome: call.outcome(),
            input: call.input_json().map(|_| without_bulk(&call.input())),
            final_tool: call.final_tool(),
            final_input: call.final_input().as_ref().map(without_bulk),
            result: call.result().map(|result| clipped(&result.to_text())),
            decision: call.decision(),
            question: call.question(),
            trail: call.trail(),
        });
        self.bytes += row.len();
        self.calls.insert((call.time(), self.left_out + self.calls.len() as u64), row);
        while (self.calls.len() > MAX_CALLS || self.bytes > MAX_BYTES)
            && let Some(((time, _), earliest)) = self.calls.pop_first()
        {
            self.bytes -= earliest.len();
            self.last_left_out = self.last_left_out.max(Some(time));
            self.left_out += 1;
        }
    }

    /// A new file is private to its owner, as the journal is.
    pub fn write(&self, report: &Report, path: &Path) -> anyhow::Result<()> {
        let notice = self.last_left_out.map(|last| {
            format!(
                "The timeline leaves out the {} earliest calls, up to {} UTC, since a page holds \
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
                 <style nonce=\"{nonce}\">\n{}</style>\n{}\
                 <script type=\"application/json\" id=\"data\">\
                 {{\"notice\":{},\"report\":{},\"calls\":[",
                include_str!("page.css"),
                include_str!("page.html"),
                inert(&notice),
                inert(report),
            )?;
            for (index, row) in self.calls.values().enumerate() {
                write!(out, "{}\n{row}", if index > 0 { "," } else { "" })?;
            }
            let script = include_str!("page.js");
            writeln!(out, "]}}</script>\n<script nonce=\"{nonce}\">\n{script}</script>")
        })
    }
}
