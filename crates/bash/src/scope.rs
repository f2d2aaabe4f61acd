//! Which variables surely have a value at the point that the parser has reached.
//!
//! A loop, a function or a trap may run an assignment that stands later in the text. So a script is
//! read twice, and the first reading only finds out which variables are assigned more than once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::word::Word;

// Past any of these limits, a variable counts as unknown.
const MAX_VARIABLES: usize = 64;
pub(crate) const MAX_CHOICES: usize = 64;
const MAX_VALUE_BYTES: usize = 8192;

/// The variables that are surely set, each with the values that it may have. Cheap to copy.
#[derive(Clone, Debug, Default)]
pub(crate) struct Known(Arc<BTreeMap<Arc<str>, Arc<[Word]>>>);

impl Known {
    pub(crate) fn get(&self, name: &str) -> Option<&[Word]> {
        self.0.get(name).map(|values| &**values)
    }

    pub(crate) fn set(&mut self, name: &str, values: Vec<Word>) {
        let fits = self.0.len() < MAX_VARIABLES
            && (1..=MAX_CHOICES).contains(&values.len())
            && values.iter().map(|value| value.text.len()).sum::<usize>() <= MAX_VALUE_BYTES;
        if fits {
            Arc::make_mut(&mut self.0).insert(name.into(), values.into());
        } else {
            self.forget(name);
        }
    }

    pub(crate) fn forget(&mut self, name: &str) {
        if self.0.contains_key(name) {
            Arc::make_mut(&mut self.0).remove(name);
        }
    }

    /// Keeps what holds whether the script comes here by this way or by `other`.
    pub(crate) fn join(&mut self, other: &Self) {
        if Arc::ptr_eq(&self.0, &other.0) {
            return;
        }
        for (name, ours) in &*Arc::clone(&self.0) {
            match other.0.get(name) {
                Some(theirs) if Arc::ptr_eq(ours, theirs) => {}
                Some(theirs) => {
                    let further = ours.iter().filter(|value| !theirs.contains(value));
                    self.set(name, theirs.iter().chain(further).cloned().collect());
                }
                None => self.forget(name),
            }
        }
    }
}

/// What one reading of a script finds out for the next.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    assigned: BTreeSet<String>,
    reassigned: BTreeSet<String>,
    functions: BTreeSet<String>,
    /// Whether a variable may change without being named, as through `declare -n`.
    assigns_unseen: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Scope {
    pub(crate) known: Known,
    /// From the first reading. Empty during it.
    earlier: Survey,
    found: Survey,
    /// Set after a function, a trap or `readonly`, when the last assignment in the text need not be
    /// the one that holds.
    is_out_of_order: bool,
    pub(crate) is_in_function: bool,
}

impl Scope {
    /// Prepares to read the script again that was read in `first`.
    pub(crate) fn begin_second_reading(&mut self, first: Self) {
        let mut earlier = first.found;
        // What other scripts of the line have assigned may be in this one's environment.
        for name in self.earlier.assigned.iter().chain(&self.found.assigned) {
            if !earlier.assigned.insert(name.clone()) {
                earlier.reassigned.insert(name.clone());
            }
        }
        *self = Self { earlier, ..Self::default() };
    }

    /// Whether the script leaves the variable as it is in the environment.
    pub(crate) fn inherits(&self, name: &str) -> bool {
        !self.earlier.assigned.contains(name) && !self.found.assigned.contains(name)
    }

    /// Whether the one assignment to the variable cannot have been made when it is reached.
    pub(crate) fn inherits_until_assigned(&self, name: &str) -> bool {
        !(self.earlier.reassigned.contains(name)
            || self.earlier.assigns_unseen
            || self.is_in_function)
    }

    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.earlier.functions.contains(name) || self.found.functions.contains(name)
    }

    /// Notes an assignment. With no `values`, the variable becomes unknown.
    pub(crate) fn assign(&mut self, name: &str, values: Vec<Word>) {
        if !self.found.assigned.insert(name.into()) {
            self.found.reassigned.insert(name.into());
        }
        // It changes how every value is split.
        self.found.assigns_unseen |= name == "IFS";
        let is_unsure = self.earlier.assigns_unseen
            || (self.is_out_of_order && self.earlier.reassigned.contains(name))
            || is_set_by_shell(name);
        self.known.set(name, if is_unsure { Vec::new() } else { values });
    }

    /// Notes a variable that is only set for one command, and so for all that this starts.
    pub(crate) fn assign_for_command(&mut self, name: &str) {
        if name != "IFS" {
            self.assign(name, Vec::new());
        }
    }

    pub(crate) fn note_unseen_assignment(&mut self) {
        self.found.assigns_unseen = true;
    }

    pub(crate) fn note_function(&mut self, name: &str) {
        self.found.functions.insert(name.into());
        self.note_out_of_order();
    }

    pub(crate) fn note_out_of_order(&mut self) {
        self.is_out_of_order = true;
        self.forget_reassigned();
    }

    /// For code that may run again or later, when any of the script's assignments may have been made.
    pub(crate) fn forget_reassigned(&mut self) {
        self.known.forget_folder();
        for name in Arc::clone(&self.known.0).keys() {
            if self.earlier.reassigned.contains(&**name) {
                self.known.forget(name);
            }
        }
    }

    /// For code that may assign to any variable, such as a file that is sourced.
    pub(crate) fn forget_all(&mut self) {
        let known = std::mem::take(&mut self.known);
        self.found.reassigned.extend(known.0.keys().map(|name| name.to_string()));
    }
}

/// Whether bash or zsh changes the variable by itself, ties it to another, or refuses to set it.
fn is_set_by_shell(name: &str) -> bool {
    const NAMES: &str = "_ PWD OLDPWD REPLY reply OPTARG OPTIND RANDOM SRANDOM SECONDS LINENO UID \
        EUID GID EGID PPID USERNAME GROUPS FUNCNAME PIPESTATUS pipestatus status SHELLOPTS HISTCMD \
        DIRSTACK EPOCHSECONDS EPOCHREALTIME MAPFILE COPROC MATCH match ARGC argv PATH CDPATH FPATH \
        MANPATH";
    name.starts_with("BASH") || crate::programs::is_listed(NAMES, name)
}
