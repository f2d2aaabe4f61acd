//! Wildcards within one name.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};

/// Compiling a glob takes far longer than loading a rule. The usual ones need no compiling, and the
/// others wait for a name to match.
#[derive(Clone, Debug)]
pub(super) enum NameGlob {
    /// It has only `*` and at most one `{a,b}`: for each choice, the plain pieces around the stars.
    Stars(Vec<Vec<String>>),
    Other(Box<Glob>, OnceLock<Box<GlobMatcher>>),
}

impl NameGlob {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let braces =
            text.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
        let choices: Vec<_> = match braces {
            Some((before, (list, after))) => {
                list.split(',').map(|one| format!("{before}{one}{after}")).collect()
            }
            None => vec![text.into()],
        };
        if choices.iter().any(|choice| choice.contains(['?', '[', '{', '}', '\\'])) {
            let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build();
            return Ok(Self::Other(
                glob.map_err(|error| error.kind().to_string())?.into(),
                OnceLock::new(),
            ));
        }
        Ok(Self::Stars(
            choices.iter().map(|choice| choice.split('*').map(Into::into).collect()).collect(),
        ))
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Stars(choices) => choices.iter().any(|pieces| has_pieces(name, pieces)),
            Self::Other(glob, matcher) => {
                matcher.get_or_init(|| glob.compile_matcher().into()).is_match(name)
            }
        }
    }
}

/// Whether `name` is these pieces with any text between them.
fn has_pieces(name: &str, pieces: &[String]) -> bool {
    let [first, middle @ .., last] = pieces else { return pieces == [name] };
    let inner = name.strip_suffix(last).and_then(|rest| rest.strip_prefix(first));
    inner.is_some_and(|inner| {
        middle.iter().try_fold(inner, |left, piece| Some(left.split_once(piece)?.1)).is_some()
    })
}
