//! What `[sandbox]` comes to at several levels.

use std::path::PathBuf;

use crate::config::sandbox::Settings as Sandbox;
use crate::config::{Level, LevelFile};
use crate::layer::sandbox::credentials;

/// A command may do what each level with a `[sandbox]` lets it do.
pub(in super::super) fn sandbox(
    own: Sandbox,
    higher: Option<Sandbox>,
    report: &mut LevelFile,
) -> Sandbox {
    let Sandbox { root, writable, readable, hosts, env, servers, max_memory, max_processes } = own;
    let theirs = higher.as_ref();
    let mut writable = report.common(
        "`writable` in [sandbox]",
        writable,
        theirs.map(|all| all.all_writable()).as_ref(),
        holds_folder,
    );
    // Either root is writable only as far as the other level lets it be.
    if let Some(theirs) = theirs {
        writable.extend(common(
            &Vec::from_iter(root.clone()),
            &theirs.all_writable(),
            holds_folder,
        ));
    }
    Sandbox {
        root: root.filter(|_| theirs.is_none()),
        writable,
        readable: report.common(
            "`readable` in [sandbox]",
            readable,
            theirs.map(|all| &all.readable),
            PartialEq::eq,
        ),
        hosts: report.common(
            "`hosts` in [sandbox]",
            hosts,
            theirs.map(|all| &all.hosts),
            |wide, narrow| holds_host(wide, narrow),
        ),
        env: report.common("`env` in [sandbox]", env, theirs.map(|all| &all.env), PartialEq::eq),
        servers: servers || theirs.is_some_and(|all| all.servers),
        max_memory: max_memory.into_iter().chain(theirs.and_then(|all| all.max_memory)).min(),
        max_processes: (max_processes.into_iter())
            .chain(theirs.and_then(|all| all.max_processes))
            .min(),
    }
}

impl Sandbox {
    /// What both allow. Neither is a level above the other, so nobody is told what is left out.
    pub(in crate::config) fn within(self, other: Self) -> Self {
        let (files, needs_trust, overruled) = Default::default();
        let mut unread =
            LevelFile { level: Level::User, files, is_trusted: true, needs_trust, overruled };
        sandbox(other, Some(self), &mut unread)
    }
}

/// The entries of each list that one of the other `holds`.
fn common<T: Clone>(ours: &[T], theirs: &[T], holds: fn(&T, &T) -> bool) -> Vec<T> {
    let is_in = |list: &[T], entry: &T| list.iter().any(|wide| holds(wide, entry));
    let narrower = theirs.iter().filter(|entry| is_in(ours, entry));
    ours.iter().filter(|entry| is_in(theirs, entry)).chain(narrower).cloned().collect()
}

impl LevelFile {
    /// What a list of `[sandbox]` comes to. Beneath another it can only narrow, and so needs no trust.
    fn common<T: Clone>(
        &mut self,
        key: &'static str,
        mut own: Vec<T>,
        higher: Option<&Vec<T>>,
        holds: fn(&T, &T) -> bool,
    ) -> Vec<T> {
        let Some(higher) = higher else {
            self.sift_all(key, &mut own, false);
            return own;
        };
        if !own.iter().all(|entry| higher.iter().any(|wide| holds(wide, entry))) {
            self.keeps(key, true);
        }
        common(&own, higher, holds)
    }
}

/// Whether all that `narrow` makes writable is so by `wide` too. To name a credential shows it,
/// which naming a folder above it does not.
#[allow(clippy::ptr_arg, reason = "it is passed for lists of any type")]
fn holds_folder(wide: &PathBuf, narrow: &PathBuf) -> bool {
    let is_between = |hidden: &PathBuf| narrow.starts_with(hidden) && !wide.starts_with(hidden);
    narrow.starts_with(wide) && !credentials().iter().any(is_between)
}

/// Whether each connection that `narrow` allows is allowed by `wide` too.
fn holds_host(wide: &str, narrow: &str) -> bool {
    let split = |host: &str| match host.rsplit_once(':') {
        Some((name, port)) if !name.contains(':') || name.ends_with(']') => {
            (name.to_ascii_lowercase(), Some(port.to_owned()))
        }
        _ => (host.to_ascii_lowercase(), None),
    };
    let ((wide, port), (narrow, own_port)) = (split(wide), split(narrow));
    // An address must be listed itself, so no wildcard stands for one.
    let is_name = narrow.ends_with(|c: char| c.is_ascii_alphabetic());
    let is_beneath = wide.strip_prefix('*').is_some_and(|end| narrow.ends_with(end));
    (wide == narrow || (is_name && is_beneath)) && (port.is_none() || port == own_port)
}
