//! The Markdown of the manual and of the doc comments.

use std::path::{Path, PathBuf};
use std::{env, fs};

use pulldown_cmark::{Event, Options, Parser};

pub struct Page {
    /// From the root of the package, which is the working folder of a test.
    pub path: PathBuf,
    pub text: String,
}

impl Page {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn read(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap_or_else(|why| panic!("{path:?}: {why}"));
        Self { path, text }
    }

    /// Each event comes with its offset in the text.
    pub fn events(&self) -> impl Iterator<Item = (Event<'_>, usize)> {
        let parser = Parser::new_ext(&self.text, Options::ENABLE_TABLES);
        parser.into_offset_iter().map(|(event, span)| (event, span.start))
    }

    /// The file and the line at `offset`, such as `docs/store.md:12`.
    pub fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.text[..offset].split('\n').count())
    }
}

/// The README and all pages under `docs`. `.ci/released-manual` names another folder in `MANUAL`.
pub fn manual() -> Vec<Page> {
    let folder = PathBuf::from(env::var_os("MANUAL").unwrap_or_default());
    let paths = files(&folder.join("docs"), "md").into_iter().chain([folder.join("README.md")]);
    paths.map(Page::read).collect()
}

/// The files beneath `folder` that have this extension.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            found.push(path);
        }
    }
    found
}
