//! A server's tools in a runtime.

mod call;
mod connection;
mod mirror;
mod reader;

use std::time::Duration;
use std::{fmt, io};

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tower::BoxError;
use tower_tool_mcp_transport::transport::{Endpoint, TO_FINISH, TokenSource};

use self::connection::Connection;
use self::mirror::{Mirror, Options};
use crate::redact::Redactor;
use crate::{Plugin, Scope};

/// A [`Plugin`] that connects to an MCP server and adds its tools, which follow the server's list
/// as it changes.
///
/// Disposing the plugin, as a shutdown does, closes the connection and ends a child process with
/// all that it started. The server's tools pass through the runtime's layers as your own do, and
/// none counts as read-only unless you [trust its hints](Self::trust_hints).
#[must_use]
pub struct McpClient {
    name: String,
    endpoint: Endpoint,
    options: Options,
}

/// What a server offers, each entry whole and as the server describes it. From
/// [`McpClient::definitions`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Definitions {
    /// The entries of `tools/list`.
    pub tools: Vec<Value>,
    /// The entries of its skills, if it has any.
    pub skills: Vec<Value>,
}

impl McpClient {
    /// Starts `command`, a std or tokio `Command`, and talks to it over its standard input and
    /// output. `name` is the plugin's.
    ///
    /// The server gets the variables that `command` sets, and of this process's only `HOME`,
    /// `LOGNAME`, `PATH`, `SHELL`, `TERM` and `USER`. Its standard error goes to ours, redacted,
    /// unless, on Unix, `command` sends it elsewhere.
    ///
    /// To pass on every variable, use `command.envs(std::env::vars_os())`.
    pub fn stdio(name: impl Into<String>, command: impl Into<tokio::process::Command>) -> Self {
        Self::new(name.into(), Endpoint::stdio(command.into()))
    }

    /// Connects to `url` over Streamable HTTP, or else the older HTTP+SSE. `name` is the plugin's.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self::new(name.into(), Endpoint::http(url, Vec::new()))
    }

    fn new(name: String, endpoint: Endpoint) -> Self {
        let options = Options {
            prefix: String::new(),
            trust_hints: false,
            patience: Duration::from_secs(60),
            backoff: None,
        };
        Self { name, endpoint, options }
    }

    /// Sends a header, such as `Authorization`, with every HTTP request. Has no effect on stdio.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        if let Endpoint::Http(address) = &mut self.endpoint {
            address.headers.push((name.into(), value.into()));
        }
        self
    }

    /// Asks `source` for a bearer token before every HTTP request. Has no effect on stdio.
    pub fn token_source(mut self, source: impl TokenSource) -> Self {
        self.endpoint = self.endpoint.token_source(source);
        self
    }

    /// Puts `prefix`, just as it is, in front of each tool's name. Rules match the whole name.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.prefix = prefix.into();
        self
    }

    /// Believes the server where it says that a tool is read-only or idempotent. Such tools may be
    /// retried and run beside others, and a policy may ask less of them.
    pub fn trust_hints(mut self) -> Self {
        self.options.trust_hints = true;
        self
    }

    /// How long the server may take to start and list its tools, and to list them again later.
    /// 60 seconds by default. For calls there is [`TimeoutLayer`](crate::layer::TimeoutLayer).
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.options.patience = limit;
        self
    }

    /// Connects again, or starts the server again, whenever it is lost. The wait is about `first`,
    /// and doubles up to `longest` while tries fail or connections last less than that.
    ///
    /// The tools stay meanwhile, and their calls fail without being sent. No call is sent twice.
    ///
    /// A server that is down at the start does not fail the runtime either: its tools appear once it
    /// answers. Each failed try is a `plugin.failed` event and a warning in the log. A command that
    /// cannot be started, or a URL or a header that is not valid, still fails the setup.
    pub fn reconnect(mut self, first: Duration, longest: Duration) -> Self {
        let first = first.max(Duration::from_millis(1));
        self.options.backoff = Some((first, longest.max(first)));
        self
    }

    /// Connects only to list the tools and the skills, so that they can be reviewed before a model
    /// reads them. `redactor` learns the headers, and serves the log.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached, or does not list them in time.
    pub async fn definitions(mut self, redactor: &Redactor) -> Result<Definitions, BoxError> {
        let (began, patience) = (Instant::now(), self.options.patience);
        let skills_of = async |connection: &Connection| {
            let skills = timeout(patience, connection.skills()).await;
            connection.close().await;
            skills.unwrap_or_else(|_| Err("the MCP server did not list its skills in time".into()))
        };
        let (connection, tools) = self.connect_to_review(redactor).await?;
        // An older server may never answer the second greeting.
        let limit = patience.min(began.elapsed() * 2 + TO_FINISH);
        let mut skills = skills_of(&connection).await?;
        // A server of both families may offer its skills only in the newer, for which they were made.
        if skills.is_none() && !connection.is_stateless() {
            let newer = Connection::discover(self.endpoint.open(redactor)?, json!({}), redactor);
            if let Ok(Ok(connection)) = timeout(limit, newer).await {
                skills = skills_of(&connection).await?;
            }
        }
        Ok(Definitions { tools, skills: skills.unwrap_or_default() })
    }

    async fn connect_to_review(
        &mut self,
        redactor: &Redactor,
    ) -> Result<(Connection, Vec<Value>), BoxError> {
        self.endpoint.secrets().iter().for_each(|secret| redactor.add_secret(secret));
        // Servers keep some tools from clients that lack these.
        let offered =
            json!({ "roots": {}, "sampling": {}, "elicitation": { "form": {}, "url": {} } });
        connect(&mut self.endpoint, offered, self.options.patience, redactor).await
    }
}

impl Plugin for McpClient {
    fn name(&self) -> &str {
        &self.name
    }

    async fn setup(mut self, scope: Scope) -> Result<(), BoxError> {
        let redactor = scope.events().redactor().clone();
        let mut mirror = Mirror::new(scope.clone(), self.options);
        match connect(&mut self.endpoint, json!({}), mirror.options.patience, &redactor).await {
            Ok((connection, tools)) => mirror.fill(connection, tools)?,
            // Only `Endpoint::open` gives this error: the command, the URL or a header is wrong.
            Err(error) if error.is::<io::Error>() || mirror.options.backoff.is_none() => {
                return Err(error);
            }
            Err(error) => {
                mirror.report(error.to_string());
                mirror.explain_absence();
            }
        }
        // It ends when the plugin is disposed, and also when the runtime is merely dropped.
        let plugin_ended = scope.events().subscribe("runtime.stopped").count();
        let follower = tokio::spawn(async move {
            tokio::select! {
                _ = plugin_ended => {}
                () = follow(&mut mirror, &mut self.endpoint, &redactor) => {}
            }
            if let Some(connection) = mirror.connection() {
                connection.close().await;
            }
        });
        scope.on_dispose(async move { Ok(follower.await?) });
        Ok(())
    }
}

/// Connects with the capabilities that are `offered`, and lists the tools.
async fn connect(
    endpoint: &mut Endpoint,
    offered: Value,
    patience: Duration,
    redactor: &Redactor,
) -> Result<(Connection, Vec<Value>), BoxError> {
    let connecting = async {
        let connection = Connection::open(endpoint, offered, redactor).await?;
        let tools = connection.tools().await?;
        Ok((connection, tools))
    };
    let late = |_| format!("the MCP server did not answer within {patience:?}");
    timeout(patience, connecting).await.map_err(late)?
}

/// Follows the server's list, across reconnections. Ends if the server is lost for good.
async fn follow(mirror: &mut Mirror, endpoint: &mut Endpoint, redactor: &Redactor) {
    let mut wait = Duration::ZERO;
    loop {
        let (connection, since) = (mirror.connection(), Instant::now());
        if let Some(connection) = &connection {
            let refreshing = async {
                loop {
                    connection.tools_changed().await;
                    mirror.refresh(connection).await;
                }
            };
            tokio::select! {
                () = connection.lost() => {}
                () = connection.subscribe() => {}
                () = connection.poll() => {}
                () = refreshing => {}
            }
        }
        let Some((first, longest)) = mirror.options.backoff else { return };
        if let Some(connection) = connection {
            mirror.report("the MCP server was lost; connecting again".into());
            connection.close().await;
        }
        if since.elapsed() >= longest {
            wait = Duration::ZERO;
        }
        loop {
            wait = wait.saturating_mul(2).clamp(first, longest);
            // Spread out, so that the clients of one server do not all return at once.
            sleep(wait - (wait / 4).mul_f64(fastrand::f64())).await;
            match connect(endpoint, json!({}), mirror.options.patience, redactor).await {
                Ok((connection, tools)) => break mirror.reconnected(connection, tools),
                Err(error) => mirror.report(error.to_string()),
            }
        }
    }
}

/// Leaves out the command, the URL and the headers, which may hold secrets.
impl fmt::Debug for McpClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpClient")
            .field("name", &self.name)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
