//! Which values of a recorded input are not as they were sent.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ptr;

use serde_json::Value;

use crate::redact::{Alteration, Alterations};

/// What a record says of the gaps in an input.
#[derive(Clone, Debug)]
pub(crate) enum InputGaps {
    Listed(Alterations),
    /// The record does not say, and the function tells it from each value.
    Guessed(fn(&Value) -> Option<Alteration>),
    Everywhere,
}

/// The altered values of some inputs. Rules find arguments by reference and not by their places, so
/// this knows values by their addresses, and says nothing true of a clone.
pub(crate) struct AlteredValues<'a> {
    by_address: HashMap<*const Value, Alteration>,
    is_everywhere: bool,
    inputs: PhantomData<&'a Value>,
}

impl<'a> AlteredValues<'a> {
    pub(crate) fn of<const N: usize>(inputs: [(&'a Value, &InputGaps); N]) -> Self {
        let mut altered =
            Self { by_address: HashMap::new(), is_everywhere: false, inputs: PhantomData };
        for (input, gaps) in inputs {
            match gaps {
                InputGaps::Listed(places) => {
                    for (place, alteration) in places {
                        match input
                            .pointer(place)
                            .filter(|_| *alteration != Alteration::Unspecified)
                        {
                            Some(value) => altered.add(value, *alteration),
                            None => altered.is_everywhere = true,
                        }
                    }
                }
                InputGaps::Guessed(guess) => altered.add_guesses(input, *guess),
                InputGaps::Everywhere => altered.is_everywhere = true,
            }
        }
        altered
    }

    fn add(&mut self, value: &Value, alteration: Alteration) {
        self.by_address.insert(ptr::from_ref(value), alteration);
    }

    fn add_guesses(&mut self, value: &Value, guess: fn(&Value) -> Option<Alteration>) {
        if let Some(alteration) = guess(value) {
            self.add(value, alteration);
        }
        children(value).for_each(|child| self.add_guesses(child, guess));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_address.is_empty() && !self.is_everywhere
    }

    /// What was done to `value` itself.
    pub(crate) fn at(&self, value: &Value) -> Option<Alteration> {
        if self.is_everywhere {
            return Some(Alteration::Unspecified);
        }
        self.by_address.get(&ptr::from_ref(value)).copied()
    }

    /// Whether `value` or anything in it was altered.
    pub(crate) fn any_in(&self, value: &Value) -> bool {
        self.at(value).is_some() || children(value).any(|child| self.any_in(child))
    }

    /// Whether an argument may have been left out altogether, at any depth.
    pub(crate) fn lacks_fields(&self, value: &Value) -> bool {
        match (self.at(value), value.as_array().map(Vec::as_slice)) {
            // The items that are missing are taken to be like those before the note.
            (Some(Alteration::Incomplete), Some([kept @ .., _note])) => {
                kept.is_empty() || kept.iter().any(|item| item.is_object() || item.is_array())
            }
            (Some(Alteration::Incomplete | Alteration::Unspecified), _) => true,
            _ => children(value).any(|child| self.lacks_fields(child)),
        }
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    value.as_array().into_iter().flatten().chain(fields)
}
