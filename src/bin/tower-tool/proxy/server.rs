//! The flags that say which MCP server is meant.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use tower_tool::Principal;
use tower_tool::config::Config;
use tower_tool::mcp::McpClient;
use tower_tool_mcp_transport::transport::Endpoint;

use super::confined::{Confined, Server};
use crate::login::Tokens;

#[derive(Debug, clap::Args)]
pub struct ServerFlags {
    /// The name by which rules, approvals and pins know the server
    #[arg(long, value_name = "NAME")]
    pub name: Option<String>,
    /// The address of a Streamable HTTP server, in place of a command
    #[arg(long, value_name = "URL", conflicts_with = "command")]
    url: Option<String>,
    /// As --url, for an address with a secret in it, which is in this environment variable
    #[arg(long, value_name = "VARIABLE", conflicts_with_all = ["command", "url"])]
    url_env: Option<String>,
    /// Send this header, with the value of this environment variable; may be repeated
    #[arg(long, value_name = "HEADER=VARIABLE", conflicts_with = "command")]
    header_env: Vec<String>,
    /// As --header-env, but leave the header out if the variable is empty or not set
    #[arg(long, value_name = "HEADER=VARIABLE", conflicts_with = "command")]
    optional_header_env: Vec<String>,
    /// Send `Authorization: Bearer` and the value of this environment variable
    #[arg(long, value_name = "VARIABLE", conflicts_with = "command")]
    bearer_env: Option<String>,
    /// The server's program and its arguments
    #[arg(last = true, required_unless_present_any = ["url", "url_env"], value_name = "SERVER_COMMAND")]
    command: Vec<OsString>,
}

impl ServerFlags {
    /// For relaying the server's messages.
    pub fn endpoint(
        &self,
        config: &Config,
        confined: Option<&Confined>,
    ) -> anyhow::Result<Endpoint> {
        Ok(match &self.url() {
            None => Endpoint::stdio(self.command(config, confined).into()),
            Some(url) => Tokens::of(url)
                .into_iter()
                .fold(Endpoint::http(url, self.headers()?), Endpoint::token_source),
        })
    }

    /// For asking the server in our own name.
    pub fn client(
        &self,
        config: &Config,
        confined: Option<&Confined>,
    ) -> anyhow::Result<McpClient> {
        let name = self.name.clone().unwrap_or_default();
        let Some(url) = &self.url() else {
            return Ok(McpClient::stdio(name, self.command(config, confined)));
        };
        let headers = self.headers()?.into_iter();
        let client =
            Tokens::of(url).into_iter().fold(McpClient::http(name, url), McpClient::token_source);
        Ok(headers.fold(client, |client, (name, value)| client.header(name, value)))
    }

    /// The sandbox for the server's command, if the configuration wants one. Keep it while the server runs.
    pub fn confine(
        &self,
        config: &Config,
        user: Principal,
        journal: Option<&Path>,
    ) -> anyhow::Result<Option<Confined>> {
        if self.url().is_some() {
            return Ok(None);
        }
        let is_kept = |name: &OsString| {
            config.host_settings().store_variables.iter().all(|own| name != &**own)
        };
        let variables = std::env::vars_os().filter(|(name, _)| is_kept(name)).collect();
        let name = self.name.as_deref().unwrap_or_default();
        Confined::new(Server { name, argv: &self.command, variables, user }, config, journal)
    }

    fn command(&self, config: &Config, confined: Option<&Confined>) -> Command {
        if let Some(confined) = confined {
            return confined.command();
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // What the client's configuration gives the server cannot be told from the rest.
        command.envs(std::env::vars_os());
        for variable in config.host_settings().store_variables {
            command.env_remove(variable);
        }
        command
    }

    /// A variable that is not set gives an empty address, which no transport takes.
    fn url(&self) -> Option<String> {
        self.url_env.as_deref().map(value_of).or_else(|| self.url.clone())
    }

    fn headers(&self) -> anyhow::Result<Vec<(String, String)>> {
        let bearer = self.bearer_env.iter().map(|variable| {
            let (name, token) = header(&format!("Authorization={variable}"))?;
            Ok((name, format!("Bearer {token}")))
        });
        let is_given = |flag: &&String| {
            flag.split_once('=').is_none_or(|(_, name)| !value_of(name).is_empty())
        };
        let flags = self.header_env.iter().chain(self.optional_header_env.iter().filter(is_given));
        flags.map(|flag| header(flag)).chain(bearer).collect()
    }

    /// What tells this server from others, if it has no name.
    pub fn identity(&self) -> impl Iterator<Item = String> {
        let words = self.command.iter().map(|word| word.to_string_lossy().into());
        words.chain(self.url()).filter(|_| self.name.is_none())
    }
}

fn value_of(variable: &str) -> String {
    std::env::var(variable).unwrap_or_default().trim().to_owned()
}

/// No error quotes what follows the `=`, where the secret itself may have been put by mistake.
fn header(flag: &str) -> anyhow::Result<(String, String)> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let (name, variable) = (flag.split_once('=').filter(|(name, _)| is_name(name)))
        .context("--header-env takes HEADER=VARIABLE, such as Authorization=TRACKER_AUTH")?;
    let value = value_of(variable);
    ensure!(!value.is_empty(), "the environment variable for the header `{name}` is not set");
    Ok((name.into(), value))
}
