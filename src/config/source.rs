//! The file's text, and places in it.

use std::fmt::Display;
use std::path::Path;

use toml::Spanned;

/// A configuration cannot be used. It reads `FILE:LINE: cause`.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    message: String,
    line: Option<usize>,
}

impl ConfigError {
    pub(super) fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), line: None }
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

pub(super) fn read(file: &Path) -> Result<String, ConfigError> {
    std::fs::read_to_string(file)
        .map_err(|error| ConfigError::new(format!("cannot read {}: {error}", file.display())))
}

pub(super) struct Source<'a> {
    file: &'a Path,
    pub(super) text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    pub(super) fn new(file: &'a Path, text: &'a str) -> Self {
        Self { file, text, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    /// Without the file's folder, since it goes into events.
    pub(super) fn place<T>(&self, of: &Spanned<T>) -> String {
        format!(
            "{}:{}",
            self.file.file_name().unwrap_or_default().display(),
            self.line(of.span().start)
        )
    }

    pub(super) fn error<T>(&self, at: &Spanned<T>, cause: impl Display) -> ConfigError {
        self.error_at(at.span().start, cause)
    }

    pub(super) fn error_at(&self, offset: usize, cause: impl Display) -> ConfigError {
        let line = self.line(offset);
        ConfigError {
            message: format!("{}:{line}: {cause}", self.file.display()),
            line: Some(line),
        }
    }
}
