//! Whether the team's server is reached, and as whom.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::Serialize;
use tower_tool::config::Config;

use super::Findings;
use crate::agents::Finding;
use crate::team::device::{Holder, OWN_TOKEN};
use crate::team::{Client, Error, upload};

/// How long ahead the end of a token is a finding.
const NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Serialize)]
pub struct TeamHealth {
    url: String,
    reachable: bool,
    /// As the server says, so this and `expires_at` are not known while it is away.
    user: Option<String>,
    expires_at: Option<Timestamp>,
    /// Of the records that are yet to be sent.
    waiting_bytes: u64,
}

/// `None` if no `[team]` is in force.
pub async fn examine(config: &Config, findings: &mut Findings) -> Option<TeamHealth> {
    let client = Client::of(config)?;
    let url = client.url();
    let renew = match client.has_token_from_variable() {
        true => format!("make a token at {url}/tokens, or unset the variable and log in"),
        false => "run `tower-tool login --team`".into(),
    };
    let mut add = |problem: String, mend: &str| findings.add("team", Finding::new(problem, mend));
    let asked = holder(&client).await;
    match &asked {
        Ok(holder) => {
            if holder.expires_at.duration_since(Timestamp::now()) < NOTICE {
                add(format!("The token expires on {}.", holder.expires_at.strftime("%F")), &renew);
            }
            if let Some(cause) = upload::last_failure(&client) {
                add(format!("Records wait on this machine: {cause}"), "run `tower-tool upload`");
            }
        }
        Err(cause) => add(
            format!("Calls that need a person are refused, and records wait: {cause}"),
            match cause {
                Error::Login(_) => &renew,
                _ => "check the network and `url` in `[team]`, or tell whoever runs the server",
            },
        ),
    }
    let reachable = matches!(asked, Ok(_) | Err(Error::Login(_)));
    let (user, expires_at) = asked.ok().map(|holder| (holder.user, holder.expires_at)).unzip();
    let waiting_bytes = upload::waiting_bytes(&client).unwrap_or_else(|cause| {
        let mend = "make the state folder yours and readable";
        add(format!("The records that wait cannot be read: {cause:#}"), mend);
        0
    });
    Some(TeamHealth { url: url.into(), reachable, user, expires_at, waiting_bytes })
}

/// The error is [`Error::Login`] only if the server has answered.
async fn holder(client: &Client) -> Result<Holder, Error> {
    let no_token = match client.request(Method::GET, OWN_TOKEN) {
        Ok(request) => return client.send(request).await,
        Err(error) => error,
    };
    let asked = client.send(client.request_without_token(Method::GET, OWN_TOKEN)?).await;
    asked.map_err(|error| if matches!(error, Error::Login(_)) { no_token } else { error })
}

impl fmt::Display for TeamHealth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.user, self.reachable) {
            (Some(user), _) => write!(f, "{}, logged in as {user}", self.url)?,
            (None, true) => write!(f, "{}, NOT LOGGED IN", self.url)?,
            (None, false) => write!(f, "{}, CANNOT BE REACHED", self.url)?,
        }
        match self.waiting_bytes.div_ceil(1000) {
            0 => write!(f, "; no records wait"),
            kilobytes => write!(f, "; {kilobytes} kB of records wait"),
        }
    }
}
