//! Wildcards within one name.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};

/// Compiling a glob takes far longer than loading a rule, so it waits for a name that needs it.
#[derive(Clone, Debug)]
pub(super) struct NameGlob {
    /// The plain text before the first wildcard, and after the last.
    prefix: String,
    suffix: String,
    middle: Middle,
}

#[derive(Clone, Debug)]
enum Middle {
    /// The plain pieces between stars.
    Stars(Vec<String>),
    Other(Box<Glob>, OnceLock<Box<GlobMatcher>>),
}

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

impl NameGlob {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let prefix = text.split(SPECIAL).next().unwrap_or_default();
        let suffix = text.rsplit(SPECIAL).next().unwrap_or_default();
        let middle = if text.contains(&SPECIAL[1..]) {
            let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build();
            Middle::Other(glob.map_err(|error| error.kind().to_string())?.into(), OnceLock::new())
        } else {
            let pieces = text[prefix.len()..text.len() - suffix.len()].split('*');
            Middle::Stars(pieces.filter(|piece| !piece.is_empty()).map(Into::into).collect())
        };
        Ok(Self { prefix: prefix.into(), suffix: suffix.into(), middle })
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        let inner =
            name.strip_prefix(&self.prefix).and_then(|rest| rest.strip_suffix(&self.suffix));
        inner.is_some_and(|inner| match &self.middle {
            Middle::Stars(pieces) => pieces
                .iter()
                .try_fold(inner, |left, piece| Some(left.split_once(piece)?.1))
                .is_some(),
            Middle::Other(glob, matcher) => {
                matcher.get_or_init(|| glob.compile_matcher().into()).is_match(name)
            }
        })
    }
}
