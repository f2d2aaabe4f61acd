//! The secrets that the server hands out, and the form in which it keeps them.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::hex::hex;

/// 256 bits that need no escaping in an address or a cookie.
pub fn random() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

/// SHA-256 in lowercase hex. The time that it takes to compare two tells nothing of a secret.
pub fn digest(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}
