use std::fmt;
use std::sync::Arc;

use wildmatch::WildMatch;

/// One pattern or several: `"bash"`, `["write*", "move_file"]`.
///
/// In the names of tools and events, `*` stands for any text and `?` for one character, and letter
/// case counts. Rules over paths and commands say how they read theirs.
#[derive(Clone)]
pub struct Patterns(Arc<[(Box<str>, WildMatch)]>);

impl Patterns {
    /// Whether any of the patterns matches the whole name.
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|(_, pattern)| pattern.matches(name))
    }

    /// Each pattern as it was written.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(text, _)| &**text)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Patterns {
    fn from_iter<I: IntoIterator<Item = S>>(patterns: I) -> Self {
        let read = |text: S| (text.as_ref().into(), WildMatch::new(text.as_ref()));
        Self(patterns.into_iter().map(read).collect())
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

impl<S: AsRef<str>> From<&[S]> for Patterns {
    fn from(patterns: &[S]) -> Self {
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
        f.write_str(&self.texts().collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Patterns({self})")
    }
}
