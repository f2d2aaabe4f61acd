//! The users and their rights. A file that is read for each look-up stands in for a database.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    /// No two users have the same id, even in different tenants.
    pub id: String,
    token: String,
    pub tenant: String,
    /// The most cents that the user may refund alone. Without it, the user may not refund at all.
    pub refund_limit: Option<u64>,
    #[serde(default)]
    pub is_manager: bool,
}

#[derive(Clone)]
pub struct Directory(PathBuf);

impl Directory {
    pub fn new(file: PathBuf) -> Self {
        Self(file)
    }

    async fn users(&self) -> Result<Vec<User>> {
        let context = || format!("cannot read the users in {}", self.0.display());
        let text = tokio::fs::read_to_string(&self.0).await.with_context(context)?;
        serde_json::from_str(&text).with_context(context)
    }

    pub async fn tenants(&self) -> Result<BTreeSet<String>> {
        Ok(self.users().await?.into_iter().map(|user| user.tenant).collect())
    }

    pub async fn by_id(&self, id: &str) -> Result<Option<User>> {
        Ok(self.users().await?.into_iter().find(|user| user.id == id))
    }

    /// A real service verifies a signed token or a login session here.
    pub async fn by_token(&self, token: &str) -> Result<Option<User>> {
        Ok(self.users().await?.into_iter().find(|user| user.token == token))
    }
}
