use std::fmt;
use std::sync::Arc;

use wildmatch::WildMatch;

/// One or more patterns over the names of tools or events: `"bash"`, `["write*", "move_file"]`.
///
/// `*` stands for any text and `?` for one character. Letter case counts.
#[derive(Clone)]
pub struct Patterns(Arc<[WildMatch]>);

impl Patterns {
    pub(crate) fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Patterns {
    fn from_iter<I: IntoIterator<Item = S>>(patterns: I) -> Self {
        Self(patterns.into_iter().map(|pattern| WildMatch::new(pattern.as_ref())).collect())
    }
}

impl From<&str> for Patterns {
    fn from(pattern: &str) -> Self {
        Self::from_iter([pattern])
    }
}

impl From<&String> for Patterns {
    fn from(pattern: &String) -> Self {
        Self::from_iter([pattern])
    }
}

impl From<String> for Patterns {
    fn from(pattern: String) -> Self {
        Self::from_iter([pattern])
    }
}

impl<S: AsRef<str>, const N: usize> From<[S; N]> for Patterns {
    fn from(patterns: [S; N]) -> Self {
        Self::from_iter(patterns)
    }
}

impl<S: AsRef<str>> From<Vec<S>> for Patterns {
    fn from(patterns: Vec<S>) -> Self {
        Self::from_iter(patterns)
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patterns: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        f.write_str(&patterns.join(", "))
    }
}

impl fmt::Debug for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Patterns({self})")
    }
}
