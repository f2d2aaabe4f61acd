//! What one attempt of a retrying layer led to further in.
//!
//! It travels as an extension and not in the record, so that it also sees into a runtime beneath
//! the layer and into nested calls, which have records of their own.

use std::iter;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ToolCall;
use crate::call::invocation::Invocation;
use crate::call::spec::ToolSpec;
use crate::call::trail::Changed;

#[derive(Clone)]
pub(crate) struct Tally(Arc<Sheet>);

struct Sheet {
    /// Tells the call from its nested ones, whose effects its own tool answers for.
    sent: Arc<Invocation>,
    /// That of a retrying layer further out.
    outer: Option<Tally>,
    is_repeat: bool,
    asked_earlier: bool,
    seen: Mutex<Seen>,
}

#[derive(Clone, Default)]
pub(crate) struct Seen {
    pub(crate) started: bool,
    /// The tools that started and are not declared idempotent.
    pub(crate) acted: Vec<String>,
    asked: bool,
    /// It was refused because a person would have been asked again.
    pub(crate) spared_person: bool,
}

impl Tally {
    pub(crate) fn seen(&self) -> Seen {
        self.0.seen.lock().clone()
    }
}

impl ToolCall {
    /// A clone for one attempt, which follows the one of `earlier`.
    pub(crate) fn tallied(&self, earlier: Option<&Tally>) -> (Self, Tally) {
        let tally = Tally(Arc::new(Sheet {
            sent: self.sent().clone(),
            outer: self.extension().cloned(),
            is_repeat: earlier.is_some(),
            asked_earlier: earlier
                .is_some_and(|Tally(sheet)| sheet.asked_earlier || sheet.seen.lock().asked),
            seen: Mutex::default(),
        }));
        (self.clone().with_extension(tally.clone()), tally)
    }

    fn sheets(&self) -> impl Iterator<Item = &Sheet> {
        iter::successors(self.extension::<Tally>(), |tally| tally.0.outer.as_ref())
            .map(|tally| &*tally.0)
    }

    /// Whether a retrying layer sent this, and not the model.
    pub fn is_retry(&self) -> bool {
        self.sheets().any(|sheet| sheet.is_repeat)
    }

    /// How many times this call and its clones were sent to another tool.
    pub(crate) fn redirects(&self) -> usize {
        self.record.as_ref().map_or(0, |record| {
            let state = record.state.lock();
            state.revisions.iter().filter(|revision| revision.changed == Changed::Tool).count()
        })
    }

    /// Notes that this call's tool starts.
    pub(super) fn tally_start(&self) {
        for sheet in self.sheets().filter(|sheet| Arc::ptr_eq(&sheet.sent, self.sent())) {
            let mut seen = sheet.seen.lock();
            seen.started = true;
            if !self.spec().is_some_and(ToolSpec::is_idempotent) {
                seen.acted.push(self.name().to_owned());
            }
        }
    }

    /// Notes a question to a person. Says no if an earlier attempt put one already.
    pub(crate) fn may_ask_person(&self) -> bool {
        let again = self.sheets().any(|sheet| sheet.asked_earlier);
        for sheet in self.sheets() {
            let mut seen = sheet.seen.lock();
            seen.asked = true;
            seen.spared_person |= again;
        }
        !again
    }
}
