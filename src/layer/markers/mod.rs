//! Refusing a call that would write back a marker which a layer put into its session's results.

mod find;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::find::Marker;
use crate::redact::MARKER;
use crate::service::PerSession;
use crate::util::text::quoted;
use crate::{ErrorKind, Patterns, ToolCall, ToolError, ToolOutput};

/// How many different markers of one kind a session remembers.
const REMEMBERED: usize = 4096;
/// These fields hold text to search for, which is never written. So they are exempt even if the
/// tool is not declared read-only.
const SEARCH_FIELDS: [&str; 2] = ["pattern", "regex"];
/// How the notes begin that mark an excerpt: that of the shell tool, and that of a timeout.
const EXCERPT_NOTES: [&str; 2] = ["Only the start and the end of the output", "The output so far:"];

/// The markers that one layer has put into results. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Markers(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Until a result has been changed, no input needs to be read.
    is_used: AtomicBool,
    sessions: PerSession<Issued>,
    hasher: RandomState,
    exempt: Vec<Patterns>,
}

/// Hashes of one session's markers, so that no text of a result is kept.
#[derive(Default)]
struct Issued {
    secrets: HashSet<u64>,
    cuts: HashSet<u64>,
}

impl Issued {
    fn like(&mut self, marker: &Marker) -> &mut HashSet<u64> {
        match marker {
            Marker::Secret { .. } => &mut self.secrets,
            Marker::Cut { .. } => &mut self.cuts,
        }
    }
}

impl Markers {
    /// Returns a new, empty set of markers that also exempts these tools.
    pub(super) fn exempting(&self, tools: Patterns) -> Self {
        let exempt = self.0.exempt.iter().cloned().chain([tools]).collect();
        Self(Arc::new(Shared { exempt, ..Shared::default() }))
    }

    /// Runs `change`, and remembers the markers that it adds to the output. Those that the tool
    /// wrote itself are there before and after.
    pub(super) fn recording(
        &self,
        call: &ToolCall,
        output: &mut ToolOutput,
        change: impl FnOnce(&mut ToolOutput),
    ) {
        let mut added: HashMap<Marker, isize> = HashMap::new();
        find::in_output(output, &mut |marker, _| *added.entry(marker).or_default() -= 1);
        change(output);
        find::in_output(output, &mut |marker, _| *added.entry(marker).or_default() += 1);
        self.remember(call, added.into_iter().filter(|(_, count)| *count > 0).map(|(it, _)| it));
    }

    /// Remembers all markers of an excerpt. It was cut and redacted further in, so its markers
    /// would otherwise pass for the tool's own text.
    pub(super) fn record_excerpt(&self, call: &ToolCall, output: &ToolOutput) {
        let is_excerpt = |note: &String| EXCERPT_NOTES.iter().any(|start| note.starts_with(start));
        if output.context().iter().any(is_excerpt) {
            let mut found = HashSet::new();
            find::in_output(output, &mut |marker, _| _ = found.insert(marker));
            self.remember(call, found);
        }
    }

    fn remember(&self, call: &ToolCall, markers: impl IntoIterator<Item = Marker>) {
        self.0.sessions.with(call, |issued| {
            for marker in markers {
                let hashes = issued.like(&marker);
                if hashes.len() < REMEMBERED {
                    hashes.insert(self.0.hasher.hash_one(marker));
                }
            }
        });
        self.0.is_used.store(true, Ordering::Release);
    }

    /// The refusal for a call whose input has one of its session's markers.
    pub(super) fn refusal(&self, call: &ToolCall) -> Option<ToolError> {
        if !self.0.is_used.load(Ordering::Acquire)
            || call.spec().is_some_and(|spec| spec.is_read_only())
            || self.0.exempt.iter().any(|tools| tools.matches(call.name()))
        {
            return None;
        }
        let mut reason = None;
        let fields = call.input().as_object()?.iter();
        for (name, value) in fields.filter(|(name, _)| !SEARCH_FIELDS.contains(&name.as_str())) {
            find::in_value(name, value, &mut |marker, spelling| {
                if reason.is_none() && self.was_issued(call, &marker) {
                    reason = Some(explain(&marker, spelling));
                }
            });
        }
        Some(ToolError::new(ErrorKind::Denied, reason?))
    }

    /// A session's set stops growing when it is full. From then on any marker may be one that was
    /// not recorded, so all of them count as issued.
    fn was_issued(&self, call: &ToolCall, marker: &Marker) -> bool {
        let hash = self.0.hasher.hash_one(marker);
        self.0.sessions.with(call, |issued| {
            let hashes = issued.like(marker);
            hashes.len() >= REMEMBERED || hashes.contains(&hash)
        })
    }
}

fn explain(marker: &Marker, spelling: &str) -> String {
    match marker {
        Marker::Secret { label } => {
            let place = match label.is_empty() {
                true => "on a line of its own".to_owned(),
                false => format!("next to {}", quoted(spelling)),
            };
            format!(
                "The call was refused: its input has the marker {MARKER} {place}. An earlier \
                 result showed that marker in place of a secret, so writing it would destroy the \
                 real value. Make an edit that leaves that line out, refer to the secret by its \
                 variable or file, or ask the user."
            )
        }
        Marker::Cut { .. } => format!(
            "The call was refused: its input has the marker {spelling}. An earlier result was \
             shortened there, so writing it would lose all that was left out. Read the missing \
             part in smaller pieces first, or make an edit that leaves that part alone."
        ),
    }
}

// A panic can at worst leave a marker unrecorded.
impl UnwindSafe for Markers {}
impl RefUnwindSafe for Markers {}

impl fmt::Debug for Markers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Markers").field("sessions", &self.0.sessions).finish_non_exhaustive()
    }
}
