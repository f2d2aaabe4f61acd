//! What a lower level may say about where state is kept, and where questions are answered.

use super::Sieve;
use crate::config::format::File;
use crate::config::source::Spanned;
use crate::config::{store, team};

impl Sieve<'_> {
    pub(super) fn store(&mut self, section: &mut Option<Spanned<store::Section>>) {
        // Whoever chooses the store can answer its questions under any name.
        let is_decided = self.higher_has(|file| file.store.is_some() || needs_colleague(file));
        self.report.sift("[store]", section, is_decided);
        let Some(section) = section else { return };
        let store::Section {
            url,
            url_env,
            scope,
            // An operation that overruns it refuses the call.
            time_limit: _,
            approvals,
            expire_after,
            wait,
            bind_to_session,
        } = section.get_mut();
        // Another database or scope would begin the higher level's counts anew.
        if self.higher_keeps_state() {
            self.report.sift("`url` in [store]", url, true);
            self.report.sift("`url_env` in [store]", url_env, true);
            self.report.sift("`scope` in [store]", scope, true);
        }
        if *approvals && self.higher_has(|file| file.team.is_some()) {
            *approvals = self.report.keeps("`approvals` in [store]", true);
            (*expire_after, *wait, *bind_to_session) = (None, None, false);
        }
    }

    pub(super) fn team(&mut self, section: &mut Option<Spanned<team::Section>>) {
        // A repository may name the company's server for those whose machine does not.
        if let Some((theirs, _)) = self.higher.first(|file| file.team.as_ref()) {
            section.take_if(|own| own.get_ref().only_repeats(theirs.get_ref()));
        }
        // Whoever chooses the server can answer its questions under any name.
        let parks =
            |file: &File| file.store.as_ref().is_some_and(|store| store.get_ref().approvals);
        let is_decided =
            self.higher_has(|file| file.team.is_some() || parks(file) || needs_colleague(file));
        self.report.sift("[team]", section, is_decided);
    }
}

fn needs_colleague(file: &File) -> bool {
    file.permission.wants_another_person()
}
