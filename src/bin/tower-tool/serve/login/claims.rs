//! Reading a user and their groups from what a provider says of them.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{CoreGenderClaim, CoreIdToken};
use openidconnect::{AdditionalClaims, UserInfoClaims};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tower_tool::Printable;

use crate::serve::Error;
use crate::serve::sessions::Identity;
use crate::serve::settings::Oidc;
use crate::serve::tokens::CI_PREFIX;

const MAX_ID_BYTES: usize = 255;

/// The claims of one answer. The server's file chooses among them by name.
#[derive(Debug, Deserialize, Serialize)]
pub struct Claims {
    #[serde(flatten)]
    by_name: Map<String, Value>,
}

impl AdditionalClaims for Claims {}

impl Claims {
    pub fn of_verified(token: &CoreIdToken) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD.decode(token.to_string().split('.').nth(1)?).ok()?;
        serde_json::from_slice(&payload).ok()
    }

    pub fn of_user_info(info: &UserInfoClaims<Self, CoreGenderClaim>) -> serde_json::Result<Self> {
        serde_json::from_value(serde_json::to_value(info)?)
    }

    pub fn are_complete(&self, settings: &Oidc) -> bool {
        self.user(&settings.user_claim).is_some() && self.get(&settings.groups_claim).is_some()
    }

    /// The first source that has a claim gives it.
    pub fn identity(sources: &[Self], settings: &Oidc) -> Result<Identity, Error> {
        let name = &settings.user_claim;
        let Some(id) = sources.iter().find_map(|claims| claims.user(name)) else {
            let has_email = sources.iter().any(|claims| claims.get("email").is_some());
            return Err(Error::forbidden(if name == "email" && has_email {
                "The provider does not say that your email address is verified.".into()
            } else {
                format!("The provider did not give the claim `{name}`, which names a user here.")
            }));
        };
        // Nobody may pass for a CI token's user, or for another person by a hidden character.
        if id.starts_with(CI_PREFIX) || id.len() > MAX_ID_BYTES || Printable(&id).to_string() != id
        {
            return Err(Error::forbidden(format_args!(
                "This server cannot take `{id}` as a user's name."
            )));
        }
        let groups = match sources.iter().find_map(|claims| claims.get(&settings.groups_claim)) {
            Some(Value::Array(groups)) => {
                groups.iter().filter_map(Value::as_str).map(Into::into).collect()
            }
            Some(Value::String(group)) => vec![group.clone()],
            _ => Vec::new(),
        };
        Ok(Identity { id, groups })
    }

    /// At many providers anybody can enter any email address, so only a verified one counts.
    fn user(&self, name: &str) -> Option<String> {
        let id = match self.get(name)? {
            Value::String(id) if !id.is_empty() => id.clone(),
            Value::Number(id) => id.to_string(),
            _ => return None,
        };
        if name != "email" {
            return Some(id);
        }
        let verified = self.get("email_verified")?;
        (*verified == true || *verified == "true").then(|| id.to_ascii_lowercase())
    }

    /// A name with dots is a claim of its own, as a URL is, or else a path into an object.
    fn get(&self, name: &str) -> Option<&Value> {
        let found = self.by_name.get(name).or_else(|| {
            let mut steps = name.split('.');
            let first = self.by_name.get(steps.next()?)?;
            steps.try_fold(first, |value, step| value.get(step))
        });
        found.filter(|value| !value.is_null())
    }
}
