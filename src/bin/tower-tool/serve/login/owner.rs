//! The link with which a single owner logs in.
//!
//! The owner's agents can reach loopback and read the state folder. So coming from loopback proves
//! nothing, the link is only printed, and no request can make the server print another.

use std::time::{Duration, Instant};

use axum_extra::extract::cookie::Cookie;
use maud::{Markup, html};
use tokio::sync::Mutex;

use crate::flags::login_name;
use crate::serve::sessions::{self, Identity};
use crate::serve::{App, Error, Text, bare_page, secret};

pub const LINK: &str = "/login/link";
const MINUTES: u64 = 15;

pub struct Owner {
    /// New at each start, so that no login outlasts the process. An agent may listen on the port
    /// after it, and an open tab would then send the agent its cookie.
    pub realm: String,
    unspent: Mutex<Option<Unspent>>,
}

struct Unspent {
    digest: String,
    printed: Instant,
}

impl Owner {
    pub fn new() -> Self {
        Self { realm: format!("owner {}", secret::random()), unspent: Mutex::default() }
    }

    /// Gives the words to print.
    pub async fn new_link(&self, app: &App) -> String {
        let token = secret::random();
        let unspent = Unspent { digest: secret::digest(&token), printed: Instant::now() };
        *self.unspent.lock().await = Some(unspent);
        let link = app.link(LINK);
        format!(
            "Log in with this link. It works once, within {MINUTES} minutes:\n{link}?token={token}"
        )
    }

    pub async fn offer(&self, token: &str) -> Result<Markup, Error> {
        check(self.unspent.lock().await.as_ref(), token)?;
        let form = html! {
            form.actions method="post" action=(LINK) {
                input type="hidden" name="token" value=(token);
                button.primary autofocus { "Log in as " (Text(&login_name())) }
            }
        };
        Ok(bare_page("Log in", form))
    }

    /// The owner has the name under which their hooks ask, so they are not "another person".
    pub async fn spend(&self, app: &App, token: &str) -> Result<Cookie<'static>, Error> {
        let mut unspent = self.unspent.lock().await;
        check(unspent.as_ref(), token)?;
        let cookie =
            sessions::begin(app, &Identity { id: login_name(), groups: Vec::new() }).await?;
        *unspent = None;
        Ok(cookie)
    }
}

fn check(unspent: Option<&Unspent>, token: &str) -> Result<(), Error> {
    let is_fresh = |link: &&Unspent| link.printed.elapsed() < Duration::from_secs(MINUTES * 60);
    match unspent.filter(is_fresh) {
        Some(link) if link.digest == secret::digest(token.trim()) => Ok(()),
        _ => Err(Error::forbidden(
            "This link was used, has expired or is not whole. Start the server again for a new one.",
        )),
    }
}

pub fn how_to_log_in() -> Markup {
    let body = html! {
        p { "Open the link that " code { "tower-tool serve" } " printed when it started." }
        p { "If that was used or has expired, start the server again for a new one." }
        (super::owner_script())
    };
    bare_page("Log in", body)
}
