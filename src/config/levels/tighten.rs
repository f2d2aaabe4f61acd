//! What each key may do at a lower level, and in a file that is not trusted.
//!
//! The sections are taken apart with no `..`, so a new key does not compile until it has its place here.

#[cfg(feature = "sandbox")]
mod sandbox;
#[cfg(feature = "store")]
mod store;

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

#[cfg(feature = "sandbox")]
pub(super) use self::sandbox::sandbox;
use super::{Level, LevelFile};
use crate::config::files::{Files, from_folder};
use crate::config::format::{Events, File, Redact, Repeat, Retry, Truncate};
use crate::config::journal::Settings as Journal;
use crate::config::permission::Permission;
use crate::config::{packs, tools};
use crate::policy::Effect;

/// The defaults of the layers, which a lower level must not raise.
const ANSWER_WITHIN: Duration = Duration::from_secs(15 * 60);
const WARN_AT: u32 = 3;
const REFUSE_AT: u32 = 5;

/// Takes out of `files` what they may not say beneath `higher`, and notes that in `report`. Where only
/// one section can count, that of `higher` gets the stricter values.
pub(super) fn level(files: &mut Files, higher: &mut Files, report: &mut LevelFile) {
    let mut sieve = Sieve { report, higher };
    files.iter_mut().for_each(|(file, source)| sieve.file(file, source.file()));
}

/// The highest level says where the journal is. A lower one can require it, and have more of it kept.
pub(super) fn journal(own: Journal, higher: Option<Journal>, report: &mut LevelFile) -> Journal {
    let Journal {
        required,
        max_bytes,
        default_max_bytes,
        keep,
        in_store,
        keep_for,
        default_file: _,
    } = own;
    let is_lower = higher.is_some();
    let mut all = higher.unwrap_or_default();
    all.required |= required;
    if in_store && !all.in_store {
        all.in_store = report.keeps("`store` in [journal]", is_lower);
    }
    if let Some(time) = keep_for.filter(|_| all.in_store)
        && report.keeps("`keep_for` in [journal]", is_lower && time < all.lifetime())
    {
        all.keep_for = Some(time);
    }
    let keeps_less = default_max_bytes < all.default_max_bytes || keep < all.keep;
    if max_bytes.is_some() && report.keeps("the rotation in [journal]", is_lower && keeps_less) {
        // A file that `--journal` names is rotated only if the highest level says so.
        all.max_bytes = max_bytes.filter(|_| !is_lower || all.max_bytes.is_some());
        (all.default_max_bytes, all.keep) = (default_max_bytes, keep);
    }
    all
}

impl LevelFile {
    /// Whether a key that does more than deny or ask stays. If not, the reason is noted.
    fn keeps(&mut self, key: &'static str, is_overruled: bool) -> bool {
        let list = if is_overruled { &mut self.overruled } else { &mut self.needs_trust };
        if (is_overruled || self.level == Level::Project) && !list.contains(&key) {
            list.push(key);
        }
        self.is_trusted && !is_overruled
    }

    fn sift<T>(&mut self, key: &'static str, value: &mut Option<T>, is_overruled: bool) {
        value.take_if(|_| !self.keeps(key, is_overruled));
    }

    fn sift_all<T>(&mut self, key: &'static str, values: &mut Vec<T>, is_overruled: bool) {
        values.retain(|_| self.keeps(key, is_overruled));
    }
}

struct Sieve<'a> {
    report: &'a mut LevelFile,
    higher: &'a mut Files,
}

impl Sieve<'_> {
    fn file(&mut self, file: &mut File, path: &Path) {
        let File {
            version: _,
            include: _,
            // Each level's rules and flows are judged by themselves, and its tests change no call.
            packs: _,
            without: _,
            flow: _,
            test: _,
            // They only deny, and hold beside those of the other levels.
            limits: _,
            // They have been through `journal` and `sandbox` above.
            journal: _,
            sandbox: _,
            permission,
            redact,
            events,
            truncate,
            timeout,
            retry,
            repeat,
            idempotency,
            store,
            team,
            hooks,
            tools,
            routes,
        } = file;
        self.permission(permission);
        self.redact(redact);
        self.truncate(truncate);
        self.retry(retry);
        self.repeat(repeat);
        self.tools(tools, path);
        #[cfg(feature = "store")]
        {
            self.store(store);
            self.team(team);
        }
        #[cfg(not(feature = "store"))]
        {
            self.report.sift("[store]", store, false);
            self.report.sift("[team]", team, false);
        }

        if let Some(Events { record_attributes }) = events {
            // Their values are never redacted.
            let hides_people = self.higher_has(|file| file.redact.personal_data);
            self.report.sift("[events]", record_attributes, hides_people);
        }
        // Each level's time limits hold beside the others'.
        self.report.sift("[timeout]", timeout, false);
        // A second section for one tool could free the first one's keys.
        let has_keys = self.higher_has(|file| !file.idempotency.is_empty());
        self.report.sift_all("[[idempotency]]", idempotency, has_keys);
        // A lower level's scripts run first, so the higher ones and all rules see what they leave.
        self.report.sift_all("[[hooks]]", hooks, false);
        // Deny and ask rules follow a call to its stand-in. All else goes by one of the two names.
        let goes_by_name = self.higher_keeps_state()
            || self.higher_has(|file| {
                file.permission.default.is_some_and(|default| default != Effect::Allow)
                    || file.timeout.is_some()
                    || !(file.routes.is_empty() && file.hooks.is_empty())
            });
        self.report.sift_all("[[routes]]", routes, goes_by_name);
    }

    fn is_lower(&self) -> bool {
        self.higher_has(|_| true)
    }

    fn higher_has(&self, has: impl Fn(&File) -> bool) -> bool {
        self.higher.iter().any(|(file, _)| has(file))
    }

    /// Whether a higher level decides by what the store remembers.
    fn higher_keeps_state(&self) -> bool {
        self.higher.iter().any(|(file, source)| {
            file.flow.is_some()
                || packs::has_flow(file, source)
                || file.repeat.is_some()
                || !(file.limits.is_empty() && file.idempotency.is_empty())
        })
    }

    fn permission(&mut self, section: &mut Permission) {
        let Permission { default: _, enforce: _, deny: _, ask: _, allow, answer_within } = section;
        if !allow.is_empty() {
            // They stay in any case, as exceptions to the file's own default.
            self.report.keeps("lifting prompts by allow rules", false);
        }
        let theirs = self.higher.first(|file| file.permission.answer_within);
        let longest = theirs.map_or(ANSWER_WITHIN, |(time, _)| time.0);
        let is_longer = self.is_lower() && answer_within.is_some_and(|time| time.0 > longest);
        self.report.sift("`answer_within`", answer_within, is_longer);
        if answer_within.is_some() {
            self.higher.iter_mut().for_each(|(file, _)| file.permission.answer_within = None);
        }
    }

    fn redact(&mut self, section: &mut Redact) {
        let Redact { patterns, env, personal_data, detail, allow_markers_in } = section;
        // A stranger's pattern could blank the journal, or take any time to compile.
        self.report.sift("`patterns` in [redact]", patterns, false);
        self.report.sift("`env` in [redact]", env, false);
        *personal_data = *personal_data && self.report.keeps("`personal_data` in [redact]", false);
        // Less detail lessens the journal, and more lessens the redaction.
        let theirs = self.higher.first(|file| file.redact.detail).map(|(detail, _)| detail);
        let differs = self.is_lower() && *detail != Some(theirs.unwrap_or_default());
        self.report.sift("`detail` in [redact]", detail, differs);
        let is_lower = self.is_lower();
        self.report.sift("`allow_markers_in` in [redact]", allow_markers_in, is_lower);
    }

    fn truncate(&mut self, section: &mut Option<Truncate>) {
        self.report.sift("[truncate]", section, false);
        let theirs = self.higher.iter_mut().find_map(|(file, _)| file.truncate.as_mut());
        if let (Some(theirs), Some(own)) = (theirs, section) {
            let Truncate { max_bytes, spill_to, spill_max_bytes, spill_max_age } = own;
            theirs.max_bytes = theirs.max_bytes.min(*max_bytes);
            self.report.sift("`spill_to` in [truncate]", spill_to, true);
            self.report.sift("`spill_max_bytes` in [truncate]", spill_max_bytes, true);
            self.report.sift("`spill_max_age` in [truncate]", spill_max_age, true);
        }
    }

    fn retry(&mut self, section: &mut Option<Retry>) {
        let (is_lower, is_set) = (self.is_lower(), self.higher_has(|file| file.retry.is_some()));
        self.report.sift("[retry]", section, is_set);
        if let Some(Retry { attempts: _, backoff: _, max_backoff: _, assume_idempotent }) = section
        {
            // A call that a higher level has had approved would run more than once.
            self.report.sift("`assume_idempotent` in [retry]", assume_idempotent, is_lower);
        }
    }

    fn repeat(&mut self, section: &mut Option<Repeat>) {
        let theirs = self.higher.iter_mut().find_map(|(file, _)| file.repeat.as_mut());
        if let (Some(theirs), Some(Repeat { warn_at, refuse_at, except })) = (theirs, section) {
            let fewer = |counts: [Option<NonZeroU32>; 2], default| {
                counts.map(|count| count.or(NonZeroU32::new(default))).into_iter().flatten().min()
            };
            theirs.warn_at = fewer([theirs.warn_at, *warn_at], WARN_AT);
            theirs.refuse_at = fewer([theirs.refuse_at, *refuse_at], REFUSE_AT);
            self.report.sift("`except` in [repeat]", except, true);
        }
    }

    fn tools(&mut self, section: &mut tools::Section, named_in: &Path) {
        // Tools are hidden if any level says so.
        let tools::Section { hide_denied: _, pin } = section;
        let is_pinned = self.higher_has(|file| file.tools.pin.is_some());
        // Pins only refuse. But a stranger must not choose another file to be read, or written by `pin`.
        if is_pinned || !pin.as_ref().is_some_and(|pin| lies_with(named_in, pin)) {
            self.report.sift("`pin` in [tools]", pin, is_pinned);
        }
    }
}

/// Whether `path`, as `file` names it, leads to a plain file in that one's folder or below.
fn lies_with(file: &Path, path: &Path) -> bool {
    let Some(Ok(folder)) = file.parent().map(Path::canonicalize) else { return false };
    let real = from_folder(&folder, path).canonicalize();
    real.is_ok_and(|real| real.starts_with(&folder) && real.is_file())
}
