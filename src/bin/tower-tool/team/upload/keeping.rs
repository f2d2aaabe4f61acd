//! Whose lines an outbox holds, and how long it is kept.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use anyhow::Context;

use super::outbox::Outbox;
use super::progress::Progress;
use crate::files::{self, Readers};

const OWNER_FILE: &str = "owner";
/// Each process that writes to the outbox has a shared lock on it.
const WRITERS_FILE: &str = "writers.lock";
/// So long after its last line, an outbox that is sent has nothing for a restored server either.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl Outbox {
    /// The user who was the last to log in. That of a token in the variable has none.
    pub fn owner(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(OWNER_FILE)).ok()
    }

    /// Makes it the outbox of `user`. Another user's is put aside until they log in again.
    pub fn hand_to(&self, user: &str) -> anyhow::Result<()> {
        if self.owner().is_some_and(|owner| owner != user) {
            let aside = self.folder.with_extension(format!("{:016x}", fastrand::u64(..)));
            let theirs = self.others().into_iter().find(|it| it.owner().as_deref() == Some(user));
            fs::rename(&self.folder, aside)
                .and_then(|()| theirs.map_or(Ok(()), |it| fs::rename(it.folder, &self.folder)))
                .with_context(|| format!("cannot put {} aside", self.folder.display()))?;
        }
        self.create_folder()?;
        files::put(&self.folder.join(OWNER_FILE), Readers::OwnerOnly, user.as_bytes())
    }

    /// The outbox stays while the file is open, however long a proxy is idle.
    pub fn keep(&self) -> Option<File> {
        self.writers().ok().filter(|file| file.try_lock_shared().is_ok())
    }

    /// Deletes those of earlier tokens and users, if the server has had all of their lines.
    pub fn delete_old_others(&self) {
        for other in self.others().into_iter().filter(|other| !other.is_of_login()) {
            let written = other.file(0).metadata().and_then(|file| file.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR))
                && let Ok(writers) = other.writers()
                && writers.try_lock().is_ok()
                && other.bytes_after(Progress::read(&other).sent).is_ok_and(|bytes| bytes == 0)
            {
                let _ = fs::remove_dir_all(&other.folder);
            }
        }
    }

    fn writers(&self) -> io::Result<File> {
        File::options().read(true).append(true).create(true).open(self.folder.join(WRITERS_FILE))
    }
}
