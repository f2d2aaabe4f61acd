//! The messages with which a machine gets its token, after RFC 8628, and asks about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const START: &str = "/api/v1/device";
pub const POLL: &str = "/api/v1/device/token";
/// `GET` gives the caller's [`Holder`], and `DELETE` revokes its token.
pub const OWN_TOKEN: &str = "/api/v1/token";

/// The errors of a poll, from section 3.5.
pub const PENDING: &str = "authorization_pending";
pub const DENIED: &str = "access_denied";
pub const EXPIRED: &str = "expired_token";

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub machine: String,
}

#[derive(Serialize, Deserialize)]
pub struct Codes {
    pub device_code: String,
    pub user_code: String,
    pub verification_uri: String,
    /// In seconds, as is `interval`.
    pub expires_in: u32,
    pub interval: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Poll {
    pub device_code: String,
}

#[derive(Serialize, Deserialize)]
pub struct Grant {
    pub access_token: String,
    #[serde(flatten)]
    pub holder: Holder,
}

/// Whom a token names.
#[derive(Serialize, Deserialize)]
pub struct Holder {
    pub user: String,
    pub machine: String,
    pub expires_at: Timestamp,
}
