//! Where the copy of an input differs from the input.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Past this many bytes of JSON, the places are not listed one by one.
const MAX_LIST_BYTES: usize = 64 << 10;
/// What an entry takes beside its place.
const ENTRY_BYTES: usize = 16;

/// The values that a copy does not show as they were, by their
/// [JSON pointers](serde_json::Value::pointer) into the copy. It is empty if the copy is exact.
pub type Alterations = BTreeMap<String, Alteration>;

/// What was done to a value for the copy that an event carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Alteration {
    /// A secret was removed from the text or the number.
    Redacted,
    /// The text lacks a part, and may be redacted too.
    Shortened,
    /// The text is a patch that lacks some lines, but names all its files.
    Outlined,
    /// Keys of the object were redacted or shortened.
    Keys,
    /// The list or the object lacks entries, and a note counts them. Keys may be altered too.
    Incomplete,
    /// Anything in the value may differ or be missing. A kind that this release does not know is read
    /// as this.
    #[serde(other)]
    Unspecified,
}

/// The way from the whole input down to a value. Its pointer is spelled only if the value is altered.
pub(super) enum Place<'a> {
    Root,
    Item(&'a Self, usize),
    Field(&'a Self, &'a str),
}

impl Place<'_> {
    fn pointer(&self) -> String {
        match self {
            Self::Root => String::new(),
            Self::Item(list, index) => list.pointer() + "/" + &index.to_string(),
            Self::Field(object, key) => {
                object.pointer() + "/" + &key.replace('~', "~0").replace('/', "~1")
            }
        }
    }
}

#[derive(Default)]
pub(super) struct AlterationList {
    listed: Alterations,
    bytes: usize,
}

impl AlterationList {
    pub(super) fn add(&mut self, place: &Place<'_>, alteration: Alteration) {
        if self.bytes <= MAX_LIST_BYTES {
            let pointer = place.pointer();
            self.bytes += pointer.len() + ENTRY_BYTES;
            self.listed.insert(pointer, alteration);
        }
    }

    pub(super) fn finish(self) -> Alterations {
        if self.bytes <= MAX_LIST_BYTES { self.listed } else { everywhere() }
    }
}

pub(crate) fn everywhere() -> Alterations {
    [(String::new(), Alteration::Unspecified)].into()
}
