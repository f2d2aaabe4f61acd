//! Accepting connections, and closing those that only take up room.
//!
//! `axum::serve` has no limit on their number, nor on the time that a request's head may take.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::App;
use super::error::log;
use super::login::secret_path;

const MAX_CONNECTIONS: usize = 10_000;
const MAX_HEAD_BYTES: usize = 64 << 10;
const FIRST_HEAD_WITHIN: Duration = Duration::from_secs(10);

/// Longer than the minute for which proxies keep an idle connection, so that they close it first.
const NEXT_HEAD_WITHIN: Duration = Duration::from_secs(75);

/// The connections on which nobody has shown a session or a token, oldest first, each with what
/// closes it.
type Strangers = Arc<Mutex<BTreeMap<u64, CancellationToken>>>;

/// The connection of a request, among its extensions.
#[derive(Clone)]
pub struct Peer {
    number: u64,
    strangers: Strangers,
}

impl Peer {
    /// Keeps the connection from being closed to make room for another.
    pub fn trust(&self) {
        self.strangers.lock().remove(&self.number);
    }
}

/// Never ends. Each connection is one of `app.tasks`.
pub async fn accept(listener: TcpListener, router: Router, app: &App) {
    let room = Arc::new(Semaphore::new(capacity()));
    let strangers = Strangers::default();
    for number in 0.. {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                log(format_args!("cannot accept a connection: {error}"));
                sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        if room.available_permits() == 0 {
            metrics::counter!("tower_tool_team_connections_shed_total").increment(1);
            let Some((_, oldest)) = strangers.lock().pop_first() else { continue };
            oldest.cancel();
        }
        let place = room.clone().acquire_owned().await;
        let (peer, evicted) =
            (Peer { number, strangers: strangers.clone() }, CancellationToken::new());
        strangers.lock().insert(number, evicted.clone());
        let conversation = converse(stream, peer.clone(), router.clone(), app.clone());
        app.tasks.spawn(async move {
            evicted.run_until_cancelled(conversation).await;
            peer.strangers.lock().remove(&number);
            drop(place);
        });
    }
}

async fn converse(stream: TcpStream, peer: Peer, router: Router, app: App) {
    let _ = stream.set_nodelay(true);
    let has_asked = AtomicBool::new(false);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        has_asked.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(peer.clone());
        if app.login.is_owner() {
            secret_path::strip(&mut request);
        }
        router.clone().oneshot(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(NEXT_HEAD_WITHIN)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    let stays_silent = async {
        sleep(FIRST_HEAD_WITHIN).await;
        if has_asked.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        // A connection's error is its peer's, so it is not logged.
        _ = connection.as_mut() => {}
        () = stays_silent => {}
        () = app.stopping.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

/// Raises the limit on open files as far as it may, and leaves some for the database.
#[cfg(unix)]
fn capacity() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const RESERVED: u64 = 128;

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = (MAX_CONNECTIONS as u64 + RESERVED).min(maximum.unwrap_or(u64::MAX));
    let current = current.unwrap_or(u64::MAX);
    let is_enough = current >= wanted
        || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let files = if is_enough { wanted } else { current };
    (files - RESERVED.min(files / 2)) as usize
}

#[cfg(not(unix))]
fn capacity() -> usize {
    MAX_CONNECTIONS
}
