//! Wildcards within one name.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};
use wildmatch::WildMatch;

/// `globset` compiles a glob to a regular expression, which takes longer than loading its rule, and
/// the hook would pay for that on each call. So it gets only the globs that `wildmatch` cannot read.
#[derive(Clone, Debug)]
pub(super) enum NameGlob {
    /// It has only `*` and at most one `{a,b}`, whose choices are written out.
    Simple(Vec<WildMatch>),
    /// It is compiled when it first meets a name.
    Full(Box<Glob>, OnceLock<Box<GlobMatcher>>),
}

impl NameGlob {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let braces =
            text.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
        let choices: Vec<_> = match braces {
            Some((before, (list, after))) => {
                list.split(',').map(|choice| format!("{before}{choice}{after}")).collect()
            }
            None => vec![text.into()],
        };
        if choices.iter().any(|choice| choice.contains(['?', '[', '{', '}', '\\'])) {
            let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build();
            let glob = glob.map_err(|error| error.kind().to_string())?;
            return Ok(Self::Full(glob.into(), OnceLock::new()));
        }
        Ok(Self::Simple(choices.iter().map(|choice| WildMatch::new(choice)).collect()))
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Simple(choices) => choices.iter().any(|choice| choice.matches(name)),
            Self::Full(glob, matcher) => {
                matcher.get_or_init(|| glob.compile_matcher().into()).is_match(name)
            }
        }
    }
}
