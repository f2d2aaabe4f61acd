//! `[tools]`: which of an MCP server's tools the proxy offers.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::files::{Files, from_folder};

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    /// Leaves the tools that are always denied out of the list.
    pub(super) hide_denied: Option<bool>,
    /// The file that `tower-tool pin` writes, from this file's folder. A tool that is new or has
    /// changed since then is hidden and refused.
    pub(super) pin: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) hide_denied: bool,
    pub(super) pin: Option<PathBuf>,
}

impl Settings {
    pub(super) fn new(files: &Files) -> Self {
        let of_levels = files.first_of_each_level(|file| file.tools.hide_denied);
        let hide_denied = of_levels.iter().any(|(hide, _)| *hide);
        // Not from the root: the pins are reviewed with the file, and serve whatever the project.
        let pin = files
            .first(|file| file.tools.pin.as_ref())
            .map(|(pin, source)| from_folder(source.file().parent().unwrap_or(Path::new("")), pin));
        Self { hide_denied, pin }
    }
}
