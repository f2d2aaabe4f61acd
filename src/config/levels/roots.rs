//! The folders from which the patterns of each level count.

use std::path::{Path, PathBuf};

use crate::util::folders::is_checkout;

pub(super) struct Roots {
    /// The root of the machine's and the user's level: the top of the git checkout, or else the
    /// working folder. No project's file has a say in it, since a file in a subfolder would narrow
    /// their deny rules, and one in a folder above would widen their allow rules.
    pub(super) main: PathBuf,
    /// Their deny and ask rules also count from these: the checkouts further out, and `project`.
    pub(super) further: Vec<PathBuf>,
    pub(super) project: Option<PathBuf>,
}

impl Roots {
    pub(super) fn new(working: &Path, project: Option<&Path>) -> Self {
        let mut checkouts = working.ancestors().filter(|folder| is_checkout(folder));
        let main = checkouts.next().unwrap_or(working);
        let mut further: Vec<_> = checkouts.map(PathBuf::from).collect();
        let is_new =
            |folder: &&Path| *folder != main && further.iter().all(|known| known != folder);
        let of_project = project.filter(is_new).map(PathBuf::from);
        further.extend(of_project);
        Self { main: main.into(), further, project: project.map(Into::into) }
    }
}
