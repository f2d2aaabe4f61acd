//! The further ways in which an agent reads the path that a file tool is given.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::listing::nearest_entries;
use super::{Lookup, Target, goes_up};

impl Lookup<'_> {
    /// Gemini CLI drops the `@` or `@/` with which users mention a file, and decodes `%2E`.
    pub(super) fn read_as_agents_do(&self, text: &str, target: &mut Target) {
        let bare = text.strip_prefix('@').map(|rest| rest.trim_start_matches('/'));
        let bare = bare.filter(|rest| !rest.is_empty() && !self.exists(text));
        if let Some(bare) = bare {
            let places = target.places.len();
            self.read(bare, target);
            // A new file in a real `@scope` folder needs no allow rule for `scope`.
            if text.split('/').next().is_some_and(|first| self.exists(first))
                && !goes_up(bare.as_ref())
            {
                target.places.truncate(places);
            }
        }
        for escaped in [text].into_iter().chain(bare).filter(|text| text.contains('%')) {
            match percent_decode_str(escaped).decode_utf8() {
                Ok(decoded) if decoded != escaped => self.read(&decoded, target),
                _ => {}
            }
        }
    }

    /// Where a file to edit is missing, Gemini CLI edits one whose path ends the same way.
    pub(super) fn read_as_ending(&self, text: &str, target: &mut Target) {
        if Path::new(text).is_absolute() || self.exists(text) {
            return;
        }
        let entries = self.working.iter().flat_map(|folder| nearest_entries(folder));
        for path in entries.filter(|path| path.ends_with(text.trim_start_matches('@'))) {
            self.follow(self.root, &path, target);
        }
    }

    fn exists(&self, path: &str) -> bool {
        self.working.iter().all(|folder| folder.join(path).symlink_metadata().is_ok())
    }
}
