//! The backend for where bubblewrap cannot run.

use crate::linux::{Launch, Plan, Started};

pub(crate) fn start(_plan: &Plan, _launch: &Launch) -> Result<Started, String> {
    Err("this build has no such backend".into())
}
