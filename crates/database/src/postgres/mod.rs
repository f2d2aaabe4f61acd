//! A connection to PostgreSQL.
//!
//! The driver is not sqlx's, which adds a given root certificate to the public ones and so cannot
//! trust that one alone.
//!
//! Nothing here outlasts a transaction, neither a setting nor a prepared statement. So a pooler may
//! give the server's connection to another client after each one. Only `LISTEN` does, on a
//! connection of its own, and nothing depends on it.

mod address;
mod password;
mod pem;
mod tls;

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::try_join3;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::broadcast::Sender;
use tokio::time::timeout;
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, Config, NoTls};
use tokio_util::task::AbortOnDropHandle;

pub use self::address::Address;
pub(super) use self::tls::TlsError;
use super::Fault;
use super::sql::{Param, Row};

/// How often a listening connection is tested, since a firewall may forget one that is silent.
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    client: Client,
    /// Reads and writes the socket. Dropping it closes that, which rolls a transaction back.
    task: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
    /// The statements that begin a transaction with our settings.
    begin: String,
    /// Where `task` sends the payloads of notifications.
    listener: Arc<OnceLock<Sender<String>>>,
}

impl Connection {
    /// The server gives up on a statement after `patience`.
    pub(super) async fn open(address: &Address, patience: Duration) -> Result<Self, Fault> {
        let limit = address.connect_timeout.unwrap_or(Duration::MAX);
        let connecting = timeout(limit, Self::connect(address, patience));
        connecting.await.unwrap_or(Err(Fault::TimedOut(limit)))
    }

    async fn connect(address: &Address, patience: Duration) -> Result<Self, Fault> {
        let mut config = address.login.clone();
        config.ssl_mode(SslMode::Disable);
        #[cfg(unix)]
        if let Some(socket) = address.socket() {
            let stream = tokio::net::UnixStream::connect(socket).await.map_err(Fault::Network)?;
            return Ok(Self::log_in(&config, stream, NoTls, patience).await?);
        }
        let stream = match address.hostaddr {
            Some(ip) => TcpStream::connect((ip, address.port)).await,
            None => TcpStream::connect((&*address.host, address.port)).await,
        };
        let mut stream = stream.map_err(Fault::Network)?;
        stream.set_nodelay(true)?;
        let Some(mut connector) = address.tls.negotiate(&mut stream).await? else {
            return Ok(Self::log_in(&config, stream, NoTls, patience).await?);
        };
        // The server has agreed to TLS already, so the driver goes straight to the handshake.
        config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
        let Ok(tls) = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut connector, &address.host);
        Self::log_in(&config, stream, tls, patience).await.map_err(tls::explain)
    }

    async fn log_in<S>(
        config: &Config,
        stream: S,
        tls: impl TlsConnect<S, Stream: Send + 'static>,
        patience: Duration,
    ) -> Result<Self, tokio_postgres::Error>
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let (client, mut socket) = config.connect_raw(stream, tls).await?;
        let millis = patience.as_millis().clamp(1, i32::MAX as u128);
        // The second setting frees the locks of a client that hangs or loses its network.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL statement_timeout = {millis};
             SET LOCAL idle_in_transaction_session_timeout = {millis}"
        );
        let listener = Arc::new(OnceLock::<Sender<String>>::new());
        let subjects = listener.clone();
        let task = tokio::spawn(async move {
            while let Some(message) = poll_fn(|cx| socket.poll_message(cx)).await {
                if let (AsyncMessage::Notification(news), Some(to)) = (message?, subjects.get()) {
                    let _ = to.send(news.payload().to_owned());
                }
            }
            Ok(())
        });
        Ok(Self { client, task: AbortOnDropHandle::new(task), begin, listener })
    }

    /// Sends the subject of each notification to `subjects`, until the connection is lost. The first
    /// is an empty one, which stands for all that were missed.
    pub(super) async fn listen(
        address: &Address,
        patience: Duration,
        subjects: &Sender<String>,
    ) -> Result<(), Fault> {
        let connecting = async {
            let connection = Self::open(address, patience).await?;
            connection.listener.get_or_init(|| subjects.clone());
            connection.script("LISTEN tower_tool").await?;
            Ok::<_, Fault>(connection)
        };
        let timed_out = |_| Fault::TimedOut(patience);
        let mut connection = timeout(patience, connecting).await.map_err(timed_out)??;
        let _ = subjects.send(String::new());
        while timeout(KEEP_ALIVE, &mut connection.task).await.is_err() {
            timeout(patience, connection.script("")).await.map_err(timed_out)??;
        }
        Ok(())
    }

    pub(super) async fn begin(&self) -> Result<(), Fault> {
        self.script(&self.begin).await
    }

    pub(super) async fn script(&self, sql: &str) -> Result<(), Fault> {
        Ok(self.client.batch_execute(sql).await?)
    }

    /// Runs a statement in the transaction that is open.
    pub(super) async fn fetch<T: Row>(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, Fault> {
        let params: Vec<_> = params.iter().map(typed).collect();
        let rows = self.client.query_typed(sql, &params).await?;
        Ok(rows.iter().map(T::from_postgres).collect::<Result<_, _>>()?)
    }

    /// Runs a statement in a transaction of its own.
    pub(super) async fn fetch_alone<T: Row>(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<T>, Fault> {
        // The driver sends each request when it is first polled, so this is one round trip.
        let steps = try_join3(self.begin(), self.fetch(sql, params), self.script("COMMIT"));
        steps.await.map(|((), rows, ())| rows)
    }

    pub(super) async fn is_alive(&self) -> bool {
        self.script("").await.is_ok()
    }

    pub(super) async fn close(self) {
        // With no client left, the task says goodbye to the server and ends.
        drop(self.client);
        let _ = self.task.await;
    }
}

fn typed<'a>(param: &'a Param<'_>) -> (&'a (dyn ToSql + Sync), Type) {
    match param {
        Param::Int(number) => (number, Type::INT8),
        Param::Text(text) => (text, Type::TEXT),
        Param::Bytes(bytes) => (bytes, Type::BYTEA),
    }
}
