//! The form of the tokens with which machines speak to the team's server.

use sha2::{Digest, Sha256};

use crate::hex::hex;

/// Takes the place of a login.
pub const VARIABLE: &str = "TOWER_TOOL_TEAM_TOKEN";

/// The redactor knows it.
const PREFIX: &str = "ttteam_";
const RANDOM_BYTES: usize = 32;

pub fn generate() -> Result<String, getrandom::Error> {
    let mut bytes = [0; RANDOM_BYTES];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{PREFIX}{}", hex(&bytes)))
}

/// A login's file says which server its token is for. A variable does not, so such a token says it itself.
pub fn marked_for(server: &str, token: &str) -> String {
    format!("{token}_{}", &short_hash(server)[..8])
}

pub fn is_well_formed(token: &str) -> bool {
    let is_hex = |text: &str, len| text.len() == len && text.bytes().all(|b| b.is_ascii_hexdigit());
    token.strip_prefix(PREFIX).is_some_and(|rest| match rest.split_once('_') {
        Some((random, mark)) => is_hex(random, RANDOM_BYTES * 2) && is_hex(mark, 8),
        None => is_hex(rest, RANDOM_BYTES * 2),
    })
}

/// Whether a well-formed token has the mark of another server.
pub fn is_foreign_to(server: &str, token: &str) -> bool {
    let (random, mark) = token.split_at(PREFIX.len() + RANDOM_BYTES * 2);
    !mark.is_empty() && marked_for(server, random) != token
}

pub fn short_hash(text: &str) -> String {
    hex(&Sha256::digest(text)[..16])
}
