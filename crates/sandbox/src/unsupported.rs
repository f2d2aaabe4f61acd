//! The systems that have no backend.

use crate::command::Starting;
use crate::{Command, Error, Profile};

const REASON: &str = "only Linux on x86-64 or AArch64 has a sandbox. The user can run this there, or turn the sandbox off";

#[derive(Debug)]
pub(crate) enum Group {}

impl Group {
    pub(crate) fn signal(&self, _signal: i32) {}

    pub(crate) fn kill(&self) {}
}

pub(crate) fn spawn(_profile: Profile, _command: Command, starting: Starting) {
    let _ = starting.send(Err(Error(REASON.into())));
}

#[derive(Debug)]
pub(crate) struct Relay {
    pub(crate) words: Vec<String>,
}

impl Relay {
    pub(crate) fn new(_profile: Profile, _command: Command) -> Result<Self, Error> {
        Err(Error(REASON.into()))
    }

    pub(crate) fn take_failure(&self) -> Option<Error> {
        None
    }
}
