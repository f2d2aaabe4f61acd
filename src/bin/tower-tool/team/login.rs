//! `tower-tool login --team` and `tower-tool logout --team`.

pub mod file;

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{Method, StatusCode};
use tokio::time::{Instant, sleep};
use tower_tool::Printable;

use self::file::{Login, LoginFile};
use super::device::{self, Codes, Grant, Poll, Start};
use super::{Client, Error, token, upload};
use crate::flags::ConfigFlags;
use crate::login::open_browser;
use crate::output::{complain, print};

/// What RFC 8628 adds to the pause between two polls, when the server finds them too many.
const SLOW_DOWN: Duration = Duration::from_secs(5);
const TOO_LATE: &str = "the code has expired, so run `tower-tool login --team` again";

pub async fn log_in(
    flags: &ConfigFlags,
    machine: Option<String>,
    opens_browser: bool,
) -> anyhow::Result<ExitCode> {
    let client = client(flags)?;
    let (url, file) = (client.url(), LoginFile::of(client.url())?);
    // A folder that cannot be written should show before the person has gone through the browser.
    file.prepare()?;
    let machine = machine.map_or_else(whoami::hostname, Ok);
    let machine = machine.context("this machine has no name, so give it one with --machine")?;
    let start = client.request_without_token(Method::POST, device::START)?;
    let codes: Codes = client.send(start.json(&Start { machine })).await?;

    // The address is the configuration's, so that no server can have another program or site opened.
    let page = format!("{url}/device");
    eprintln!("Open this address:\n\n{page}\n\nEnter this code: {}", Printable(&codes.user_code));
    if opens_browser {
        thread::spawn(move || open_browser(&page));
    }
    let Grant { access_token, holder } = wait_for_person(&client, codes).await?;
    ensure!(token::is_well_formed(&access_token), "the server's answer holds no token");

    // Logging in is also how a broken file is mended.
    let earlier = file.read().ok().flatten();
    if earlier.as_ref().is_some_and(|earlier| earlier.user != holder.user) {
        upload::send_last(&client).await;
        file.delete()?;
    }
    upload::hand_to(&client, &holder.user)?;
    file.write(&holder.user, &access_token)?;
    if let Some(earlier) = earlier {
        tell_if_still_valid(url, revoke(&client, &earlier).await);
    }
    tell_of_variable(&client);
    upload::wake(&client);
    let (user, until) = (Printable(&holder.user), holder.expires_at.strftime("%F"));
    print(&format!("Logged in to {url} as {user}, until {until}."))
}

pub async fn log_out(flags: &ConfigFlags) -> anyhow::Result<ExitCode> {
    let client = client(flags)?;
    let (url, file) = (client.url(), LoginFile::of(client.url())?);
    tell_of_variable(&client);
    let Some(login) = file.read().transpose() else {
        return print(&format!("You are not logged in to {url}."));
    };
    upload::send_last(&client).await;
    file.delete()?;
    let revoked = match login {
        Ok(login) => revoke(&client, &login).await,
        Err(_) => Err(anyhow!("its file could not be read")),
    };
    tell_if_still_valid(url, revoked);
    print(&format!("Logged out of {url}."))
}

fn client(flags: &ConfigFlags) -> anyhow::Result<Client> {
    Client::of(&flags.load()?).context(
        "no `[team]` is in force here: add that section to your tower-tool.toml, with the server's `url`",
    )
}

/// The person may have confirmed already, so a server that is away for a while does not end this.
async fn wait_for_person(client: &Client, codes: Codes) -> anyhow::Result<Grant> {
    let deadline = Instant::now() + Duration::from_secs(codes.expires_in.into());
    let mut pause = Duration::from_secs(codes.interval.max(1).into());
    let (poll, mut was_away) = (Poll { device_code: codes.device_code }, false);
    while Instant::now() < deadline {
        sleep(pause).await;
        let request = client.request_without_token(Method::POST, device::POLL)?.json(&poll);
        let error = match client.send(request).await {
            Ok(grant) => return Ok(grant),
            Err(error) => error,
        };
        match &error {
            Error::Refused { status: StatusCode::TOO_MANY_REQUESTS, .. } => pause += SLOW_DOWN,
            Error::Refused { message, .. } => match message.as_str() {
                device::PENDING => {}
                device::DENIED => bail!("the login was declined in the browser"),
                device::EXPIRED => bail!(TOO_LATE),
                _ => return Err(error.into()),
            },
            Error::Away(_) if was_away => {}
            Error::Away(cause) => complain(&format!("still waiting, but {cause}")),
            Error::Login(_) => return Err(error.into()),
        }
        was_away = matches!(error, Error::Away(_));
    }
    bail!(TOO_LATE)
}

async fn revoke(client: &Client, login: &Login) -> anyhow::Result<()> {
    let request = client.request_without_token(Method::DELETE, device::OWN_TOKEN)?;
    match client.send(request.bearer_auth(&login.token)).await {
        Ok(()) | Err(Error::Login(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn tell_if_still_valid(url: &str, revoked: anyhow::Result<()>) {
    if let Err(error) = revoked {
        complain(&format!(
            "the old token is deleted here, but was not revoked: {error:#}\nRevoke it at {url}/tokens"
        ));
    }
}

fn tell_of_variable(client: &Client) {
    if client.has_token_from_variable() {
        complain(&format!("{} is set, and counts in place of a login", token::VARIABLE));
    }
}
