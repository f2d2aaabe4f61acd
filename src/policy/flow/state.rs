//! What is known of one session. It holds hashes and the names of tools, and no value in the clear.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hasher;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::echo::Written;
use super::pages::Pages;
use super::words::Words;
use crate::util::random;

/// The default proves nothing and counts every `secret` and `after` entry as met, so a state that is
/// lost opens nothing.
#[derive(Clone, Default)]
pub(super) struct State {
    head: Head,
    words: Words,
    written: Written,
    /// By `Table`.
    pub(super) tables: [HashMap<u64, Arc<str>>; 5],
}

/// What every check reads. It stays small, however long the session is.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) key: Option<Key>,
    /// The `secret` and `after` entries that have seen the session from its beginning.
    pub(super) watched: BTreeSet<u64>,
    /// Those that a call has matched, with its tool.
    pub(super) met: BTreeMap<u64, String>,
    /// Those of `met` that only [relayed](super::relay) calls have matched.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) relayed: BTreeSet<u64>,
    pub(super) pages: Pages,
}

/// The key of one session's hashes. Without it, nobody can find a value that has another's hash.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Key(u64, u64);

impl Key {
    pub(super) fn random() -> Self {
        Self(random(), random())
    }

    pub(super) fn hash(self, domain: u64, parts: &[&str]) -> u64 {
        let mut hasher = SipHasher13::new_with_keys(self.0, self.1);
        hasher.write(&domain.to_le_bytes());
        for part in parts {
            hasher.write(part.as_bytes());
            // No text holds this byte.
            hasher.write(&[0xff]);
        }
        hasher.finish()
    }
}

/// A part of the state that a store keeps as one value.
pub(super) trait Part: Default + Serialize + DeserializeOwned + Send {
    const NAME: &str;

    fn of(state: &State) -> &Self;
    fn of_mut(state: &mut State) -> &mut Self;
}

macro_rules! parts {
    ($($field:ident: $part:ty),*) => {$(
        impl Part for $part {
            const NAME: &str = concat!("tower_tool.flow.", stringify!($field));

            fn of(state: &State) -> &Self {
                &state.$field
            }

            fn of_mut(state: &mut State) -> &mut Self {
                &mut state.$field
            }
        }
    )*};
}

parts!(head: Head, words: Words, written: Written);

/// A part that maps hashes to the names of tools. Each has a limit of its own, so that a flood in one
/// takes no room from another, and a full one takes nothing more.
#[derive(Clone, Copy)]
pub(super) enum Table {
    Fields,
    Approved,
    /// The values of the questions that were left to another program.
    Asked,
    /// The addresses and links of results. Like `SeenNames`, it only explains.
    SeenDestinations,
    SeenNames,
}

impl Table {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Fields => "tower_tool.flow.fields",
            Self::Approved => "tower_tool.flow.approved",
            Self::Asked => "tower_tool.flow.asked",
            Self::SeenDestinations => "tower_tool.flow.seen_destinations",
            Self::SeenNames => "tower_tool.flow.seen_names",
        }
    }

    pub(super) fn limit(self) -> usize {
        match self {
            Self::Fields => 16_384,
            Self::SeenDestinations => 8192,
            Self::Approved | Self::Asked | Self::SeenNames => 4096,
        }
    }

    pub(super) fn is_expendable(self) -> bool {
        matches!(self, Self::SeenDestinations | Self::SeenNames)
    }
}

/// A tool's name as the state keeps it. A model can make a name of any length.
pub(super) fn short_name(tool: &str) -> &str {
    &tool[..tool.floor_char_boundary(64)]
}
