//! `tower-tool login` and `tower-tool logout`, and the use of what they keep.

mod address;
mod authorize;
mod callback;
mod endpoint;
mod file;
mod secrets;
mod tokens;
mod wanted;

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use tower_tool::Printable;

use self::address::Address;
pub use self::address::{is_loopback, is_protected, may_be_key};
pub use self::callback::open_browser;
use self::file::LoginFile;
pub use self::file::{EXTENSION, ending_in, folder, read_versioned};
pub use self::secrets::LoginSecrets;
pub use self::tokens::{Tokens, finish_refresh};
pub use self::wanted::wanted_login;
use crate::flags::ConfigFlags;
use crate::output::{complain, print};
use crate::team;

/// Log in to a remote MCP server with OAuth, or to the team's server
///
/// This opens a browser. Where there is none, open the printed address on any machine. For an MCP
/// server, then paste the address that you are sent to.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// An MCP server's address, as the proxy is given it [default: list the logins, and those that are wanted]
    #[arg(long, value_name = "URL", group = "server", conflicts_with_all = ["config", "root"])]
    url: Option<String>,
    #[command(flatten)]
    options: authorize::Options,
    /// Log in to the server that `[team]` names
    #[arg(long, group = "server", conflicts_with_all = ["scope", "client_id", "client_secret_env", "redirect_uri"])]
    team: bool,
    /// The name under which the team sees this machine [default: its host name]
    #[arg(long, value_name = "NAME", requires = "team", conflicts_with = "url")]
    machine: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
}

/// Revoke and delete the tokens that `login` got
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("server").required(true))]
pub struct LogoutArgs {
    /// An MCP server's address, as `login` was given it
    #[arg(long, value_name = "URL", group = "server", conflicts_with_all = ["config", "root"])]
    url: Option<String>,
    /// Log out of the server that `[team]` names
    #[arg(long, group = "server")]
    team: bool,
    #[command(flatten)]
    config: ConfigFlags,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.team {
        return team::login::log_in(&args.config, args.machine, !args.options.no_browser).await;
    }
    let Some(url) = &args.url else { return list() };
    let address = Address::parse(url)?;
    let file = LoginFile::of(&address)?;
    // A folder that cannot be written should show before the person has gone through the browser.
    drop(file.lock().await?);
    // Logging in is also how a broken file is mended.
    let earlier = || file.read().ok().flatten();
    let mut login = authorize::log_in(&address, &args.options, earlier().as_ref()).await?;

    let change = file.lock().await?.announce().await?;
    if let Some(earlier) = earlier() {
        login.remember_tokens_of(&earlier);
    }
    change.write(&login)?;
    wanted::forget(&file);
    let mut lines = vec![format!("Logged in to {address}.")];
    if !login.scopes.is_empty() {
        lines.push(format!("Scopes: {}", Printable(&login.scopes.join(" "))));
    }
    lines.push(format!("The tokens are in {}.", Printable(&file.folder().to_string_lossy())));
    lines.push("If your client lists the server as failed, reconnect it there.".into());
    print(&lines.join("\n"))
}

fn list() -> anyhow::Result<ExitCode> {
    let logins = file::folder().map(|folder| file::logins_in(&folder)).unwrap_or_default();
    let of_teams = team::login::file::all();
    let addresses = logins.iter().flatten().filter_map(|login| Address::parse(&login.server).ok());
    let mut lines =
        Vec::from_iter(addresses.map(|address| format!("There is a login to {address}.")));
    lines.extend(of_teams.iter().flatten().map(|login| {
        let (server, user) = (Printable(&login.server), Printable(&login.user));
        format!("There is a login to the team's server at {server}, as {user}.")
    }));
    let faults = logins.into_iter().map(Result::err).chain(of_teams.into_iter().map(Result::err));
    lines.extend(
        faults.flatten().map(|fault| {
            format!("A login must be made again: {}.", Printable(&format!("{fault:#}")))
        }),
    );
    lines.extend(
        wanted::all().iter().map(|how| format!("A server wants a login: {}.", Printable(how))),
    );
    if lines.is_empty() {
        lines.push("There are no logins. To make one, run `tower-tool login --url URL`.".into());
    }
    print(&lines.join("\n"))
}

#[tokio::main(flavor = "current_thread")]
pub async fn log_out(args: LogoutArgs) -> anyhow::Result<ExitCode> {
    let Some(url) = &args.url else { return team::login::log_out(&args.config).await };
    let address = Address::parse(url)?;
    let file = LoginFile::of(&address)?;
    let lock = file.lock().await?;
    wanted::forget(&file);
    let Some(login) = file.read().transpose() else {
        return print(&format!("You are not logged in to {address}."));
    };
    lock.delete()?;
    drop(lock);
    let revoked = match login {
        Ok(login) => endpoint::revoke(&login).await,
        Err(_) => Err(anyhow!("their file could not be read")),
    };
    if let Err(error) = revoked.context("the tokens are deleted here, but were not revoked") {
        complain(&format!("{error:#}"));
    }
    print(&format!("Logged out of {address}."))
}
