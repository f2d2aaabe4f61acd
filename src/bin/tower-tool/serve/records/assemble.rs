//! From lines to rows.
//!
//! The lines of an upload are grouped by call, and each group goes through the library's reader
//! behind the lines that came before it. A group's lines are kept until the reader says that its
//! calls can get no more.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Cursor;
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_tool::event::Event;
use tower_tool::journal::{JournalReader, RecordedCall};

use super::answers::Answers;
use super::id;
use super::terms::{self, Term};
use crate::report::row::{Claims, MAX_TEXT_BYTES, Row, clipped, micros_since_1970};
use crate::serve::secret;

/// A group that is larger is not kept, since each upload that adds to it reads it all.
const MAX_OPEN_BYTES: usize = 8 << 20;
const MAX_OPEN_CALLS: usize = 8;
/// How far a laptop's clock may be ahead. A later call gets the time at which it arrived.
const MAX_MICROS_AHEAD: u64 = 60_000_000;

const MAX_NAME_BYTES: usize = 1 << 10;
const MAX_INPUT_BYTES: usize = 256 << 10;
const MAX_CHANGES: usize = 50;

/// What one call and one upload may spend on making searches quick. Past that a call is still found.
const TERMS_OF_CALL: usize = 8000;
const TERMS_OF_UPLOAD: usize = 300_000;
const PATHS_IN_BYTES: usize = 32 << 10;
const TIME_FOR_PATHS: Duration = Duration::from_secs(1);

/// What is kept of a group whose calls may get more lines.
#[derive(Default, Serialize, Deserialize)]
pub struct Open {
    /// Those of its rows, in the reader's order.
    pub ids: Vec<i64>,
    answers: Answers,
    lines: String,
}

pub struct NewRow {
    pub id: i64,
    pub terms: Vec<Term>,
    pub json: String,
}

#[derive(Default)]
pub struct Assembled {
    /// The ids of the rows that `rows` take the place of.
    pub replaced: Vec<i64>,
    pub rows: Vec<NewRow>,
    /// Each group to keep: its key, where its rows are in `rows`, and its lines.
    pub open: Vec<(String, Range<usize>, Open)>,
}

pub struct Upload {
    user: String,
    /// The lines under each key.
    groups: IndexMap<String, String>,
    answers: Answers,
    terms_left: usize,
    time_for_paths: Duration,
}

/// The same for all lines that the reader may put into one call.
fn key_of(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Ids<'a> {
        v: u32,
        #[serde(borrow)]
        runtime: Cow<'a, str>,
        call_id: u64,
    }
    let Ids { v, runtime, call_id } = serde_json::from_str(line).ok()?;
    // A call that is handed off has a random id, which other runtimes use too. Others are counted.
    let is_counted = u32::try_from(call_id).is_ok();
    (v == Event::FORMAT_VERSION).then(|| match is_counted {
        true => format!("{call_id} {}", secret::digest(&runtime)),
        false => call_id.to_string(),
    })
}

impl Upload {
    pub fn of(user: &str, lines: &[&str], answers: Answers) -> Self {
        let mut groups = IndexMap::<_, String>::new();
        for line in lines {
            if let Some(key) = key_of(line) {
                groups.entry(key).or_default().extend([line, "\n"]);
            }
        }
        let (terms_left, time_for_paths) = (TERMS_OF_UPLOAD, TIME_FOR_PATHS);
        Self { user: user.into(), groups, answers, terms_left, time_for_paths }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn keys(&self) -> Vec<&str> {
        self.groups.keys().map(String::as_str).collect()
    }

    /// Calls before `oldest_id` are left out.
    pub fn assemble(mut self, mut earlier: HashMap<String, Open>, oldest_id: i64) -> Assembled {
        let now = micros_since_1970(SystemTime::now());
        let mut assembled = Assembled::default();
        for (key, lines) in mem::take(&mut self.groups) {
            let mut open = earlier.remove(&key).unwrap_or_default();
            open.lines += &lines;
            let reader = JournalReader::from_reader(Cursor::new(open.lines.clone()));
            let calls: Vec<_> = reader.on_warning(|_| {}).calls().map_while(Result::ok).collect();

            let first = assembled.rows.len();
            for (at, call) in calls.iter().enumerate() {
                // A call keeps its id, so that a link to it lasts.
                let id = open.ids.get(at).copied();
                let mut row = self.row_of(call, id.map_or(now, id::micros_of));
                self.answers.copy_for(&row, &mut open.answers);
                open.answers.correct(&mut row);
                let id = id.unwrap_or_else(|| id::near(id::first_at(row.start), 0));
                if id >= oldest_id {
                    assembled.rows.extend(self.indexed(id, row));
                }
            }
            assembled.replaced.append(&mut open.ids);
            let its_rows = first..assembled.rows.len();
            let fits = open.lines.len() <= MAX_OPEN_BYTES && calls.len() <= MAX_OPEN_CALLS;
            if fits && !its_rows.is_empty() && calls.iter().any(RecordedCall::is_open) {
                assembled.open.push((key, its_rows, open));
            }
        }
        assembled
    }

    /// The call as the token's user's, with no text of unbounded length and no time after `arrived`.
    fn row_of(&self, call: &RecordedCall, arrived: u64) -> Row {
        let mut row = Row::of(call);
        bound(&mut row);
        let user = row.user.replace(as_stored(self.user.clone())).filter(|own| *own != self.user);
        let is_ahead = row.start > arrived + MAX_MICROS_AHEAD;
        let start = is_ahead.then(|| mem::replace(&mut row.start, arrived));
        row.claimed = Some(Claims { user, start, ..Claims::default() });
        row
    }

    fn indexed(&mut self, id: i64, mut row: Row) -> Option<NewRow> {
        let input_bytes: usize = row.inputs().map(str::len).sum();
        if input_bytes <= PATHS_IN_BYTES && !self.time_for_paths.is_zero() {
            let began = Instant::now();
            row.find_paths();
            self.time_for_paths = self.time_for_paths.saturating_sub(began.elapsed());
            // Braces and variables can make far more of a command than its own length.
            row.paths
                .take_if(|paths| paths.iter().map(String::len).sum::<usize>() > PATHS_IN_BYTES);
        }
        let terms = terms::of_call(&row, TERMS_OF_CALL.min(self.terms_left));
        self.terms_left = self.terms_left.saturating_sub(terms.len());
        Some(NewRow { id, terms, json: serde_json::to_string(&row).ok()? })
    }
}

/// A name as a row has it.
pub fn as_stored(name: String) -> String {
    clipped(name, MAX_NAME_BYTES)
}

fn bound(row: &mut Row) {
    let Row { session, user, agent, subagent, host, cwd, repository, .. } = row;
    let mut names = vec![session, user, agent, subagent, host, cwd, repository];
    names.extend([&mut row.version, &mut row.server, &mut row.policy, &mut row.final_tool]);
    let mut reasons = Vec::new();
    if let Some(decision) = &mut row.decision {
        names.push(&mut decision.rule);
        reasons.push(&mut decision.reason);
    }
    if let Some(question) = &mut row.question {
        names.extend([&mut question.by, &mut question.unverified_login, &mut question.approval_id]);
        reasons.push(&mut question.comment);
    }
    row.trail.truncate(MAX_CHANGES);
    let changes = row.trail.iter_mut().map(|change| &mut change.reason);
    for name in names.into_iter().flatten().chain([&mut row.tool, &mut row.runtime]).chain(changes)
    {
        *name = as_stored(mem::take(name));
    }
    for reason in reasons.into_iter().flatten() {
        *reason = clipped(mem::take(reason), MAX_TEXT_BYTES);
    }
    for input in [&mut row.input, &mut row.final_input].into_iter().flatten() {
        if input.len() > MAX_INPUT_BYTES {
            *input = Value::from(clipped(mem::take(input), MAX_INPUT_BYTES)).to_string();
        }
    }
}
