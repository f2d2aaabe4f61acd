//! Stands in for the backend where we have no table of system calls.

use crate::linux::{Launch, Plan, Started};

pub(crate) fn start(_plan: &Plan, _launch: &Launch) -> Result<Started, String> {
    Err("it is written for x86-64 and AArch64 only".into())
}
