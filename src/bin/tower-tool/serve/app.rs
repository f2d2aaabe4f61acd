//! What all handlers share.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Proxy, redirect};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower_tool::store::Store;
use tower_tool_database::Database;
use url::Url;

use super::Settings;
use super::limits::Limits;
use super::login::Login;
use super::records::Records;
use super::schema::SCHEMA;

const DATABASE_TIME_LIMIT: Duration = Duration::from_secs(5);
const HTTP_TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct App(Arc<Shared>);

/// Nothing here is lost with the process: all that must last is in the database.
pub struct Shared {
    /// The questions.
    pub store: Store,
    /// The server's own tables, in the same database.
    pub database: Database,
    pub settings: Settings,
    /// Where browsers reach the server. It is never taken from a request's headers.
    pub url: Url,
    /// Follows no redirect, since that would take its secrets to another address.
    pub http: reqwest::Client,
    pub limits: Limits,
    pub login: Login,
    pub records: Records,
    /// Cancelled when the process is asked to end.
    pub stopping: CancellationToken,
    /// The process waits a while for these before it ends.
    pub tasks: TaskTracker,
}

impl App {
    /// Fails if the database cannot be used, so that a wrong address shows at the start.
    pub async fn connect(settings: Settings, listening: SocketAddr) -> anyhow::Result<Self> {
        let store = settings.store.clone();
        store.connect().await?;
        let database = Database::new(settings.database.clone(), &SCHEMA, DATABASE_TIME_LIMIT);
        database.run(async { database.connection().await.map(drop) }).await?;

        let url = match &settings.url {
            Some(url) => url.clone(),
            None => Url::parse(&format!("http://{listening}"))?,
        };
        Ok(Self(Arc::new(Shared {
            store,
            records: Records::new(&database),
            database,
            url,
            http: http_client()?,
            limits: Limits::new(),
            login: Login::new(settings.oidc.clone()),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            settings,
        })))
    }

    /// The public address of `path`, which begins with a slash.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.url.origin().ascii_serialization())
    }

    pub fn has_tls(&self) -> bool {
        self.url.scheme() == "https"
    }
}

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// Only TLS goes through the environment's proxy. That would read a plain request, which is
/// usually for this machine.
fn http_client() -> reqwest::Result<reqwest::Client> {
    let mut client = reqwest::Client::builder().no_proxy();
    let named = ["HTTPS_PROXY", "https_proxy"].iter().find_map(|name| std::env::var(name).ok());
    if let Some(proxy) = named.filter(|proxy| !proxy.is_empty()) {
        client = client.proxy(Proxy::https(proxy)?.no_proxy(reqwest::NoProxy::from_env()));
    }
    client.redirect(redirect::Policy::none()).timeout(HTTP_TIME_LIMIT).build()
}
