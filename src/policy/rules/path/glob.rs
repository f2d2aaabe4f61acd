//! Wildcards within one name.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};
use wildmatch::WildMatch;

/// `globset` compiles a glob to a regular expression, which takes longer than loading its rule, and
/// the hook would pay for that on each call. So it gets only the globs that `wildmatch` cannot read.
#[derive(Clone, Debug)]
pub(super) enum NameGlob {
    /// It has only `*`, `?` and at most one `{a,b}`, whose choices are written out.
    Simple(Vec<WildMatch>),
    /// It is compiled when it first meets a name.
    Full { glob: Box<Glob>, matcher: OnceLock<Box<GlobMatcher>>, letters: Vec<char> },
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
        if choices.iter().any(|choice| choice.contains(['[', '{', '}', '\\'])) {
            let mut letters: Vec<_> = text.chars().filter(|c| !c.is_ascii()).collect();
            letters.sort_unstable();
            letters.dedup();
            let text = one_byte_each(text, &letters);
            let glob =
                GlobBuilder::new(&text).backslash_escape(true).empty_alternates(true).build();
            let glob = glob.map_err(|error| error.kind().to_string())?;
            return Ok(Self::Full { glob: glob.into(), matcher: OnceLock::new(), letters });
        }
        Ok(Self::Simple(choices.iter().map(|choice| WildMatch::new(choice)).collect()))
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::Simple(choices) => choices.iter().any(|choice| choice.matches(name)),
            Self::Full { glob, matcher, letters } => matcher
                .get_or_init(|| glob.compile_matcher().into())
                .is_match(one_byte_each(name, letters)),
        }
    }
}

/// To `globset`, `?` and `[…]` stand for one byte. So each of a glob's own `letters` beyond ASCII
/// becomes a control character, in their order, and all other letters share the last one.
fn one_byte_each(text: &str, letters: &[char]) -> String {
    let stand_in = |c: char| match letters.binary_search(&c) {
        Ok(at) => char::from(1 + at.min(30) as u8),
        Err(_) => '\x7f',
    };
    text.chars().map(|c| if c.is_ascii() { c } else { stand_in(c) }).collect()
}
