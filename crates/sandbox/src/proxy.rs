//! A command's only way to the listed hosts.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::command::OnRefusal;
use crate::{Hosts, Refusal, Why};

/// More connections wait, so that a command cannot use up the host's file descriptors.
const MAX_CONNECTIONS: usize = 256;
/// For each address of a name. The next one may work where this one is not routed.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER: usize = 256 * 1024;

type Response = hyper::Response<Either<Incoming, String>>;

/// The variables that send programs to the proxy on this loopback port.
pub(crate) fn variables(hosts: &Hosts, port: u16) -> Vec<(OsString, OsString)> {
    // Those of cargo, npm and Yarn outrank a proxy in their settings files.
    let proxies = "http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY \
        CARGO_HTTP_PROXY npm_config_proxy npm_config_https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY";
    let address = format!("http://127.0.0.1:{port}");
    let direct = hosts.own_loopback().collect::<Vec<_>>().join(",");
    let proxies = proxies.split_whitespace().map(|name| (name, &*address));
    let direct = ["no_proxy", "NO_PROXY", "npm_config_noproxy"].map(|name| (name, &*direct));
    let all = proxies.chain(direct).chain([("NODE_USE_ENV_PROXY", "1")]);
    all.map(|(name, value)| (name.into(), value.into())).collect()
}

/// Serves the proxy on the current runtime.
pub(crate) fn serve(
    listener: std::net::TcpListener,
    hosts: Hosts,
    on_refusal: Option<OnRefusal>,
) -> io::Result<()> {
    let proxy = Arc::new(Proxy { hosts, on_refusal });
    accept(listener, move |client, permit| {
        let (proxy, permit) = (proxy.clone(), Arc::new(permit));
        let service = hyper::service::service_fn(move |request| {
            let (proxy, permit) = (proxy.clone(), permit.clone());
            async move {
                let answer = proxy.answer(request, permit).await;
                Ok::<_, Infallible>(answer.unwrap_or_else(Failure::into_response))
            }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.preserve_header_case(true).half_close(true).auto_date_header(false);
        tokio::spawn(server.serve_connection(TokioIo::new(client), service).with_upgrades());
    })
}

/// Passes each connection on to the listener's own address, as this process sees that address.
pub(crate) fn forward(listener: std::net::TcpListener) -> io::Result<()> {
    let address = listener.local_addr()?;
    accept(listener, move |client, permit| {
        tokio::spawn(async move {
            if let Ok(server) = connect(&[address]).await {
                join(client, server).await;
            }
            drop(permit);
        });
    })
}

fn accept(
    listener: std::net::TcpListener,
    handle: impl Fn(TcpStream, OwnedSemaphorePermit) + Send + 'static,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(permit) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((client, _)) => {
                    let _ = client.set_nodelay(true);
                    handle(client, permit);
                }
                // The process is out of file descriptors, which may pass.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    });
    Ok(())
}

struct Proxy {
    hosts: Hosts,
    on_refusal: Option<OnRefusal>,
}

struct Failure(StatusCode, String);

impl Failure {
    fn into_response(self) -> Response {
        let mut response = Response::new(Either::Right(format!("{}\n", self.1)));
        *response.status_mut() = self.0;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    }
}

impl Proxy {
    async fn answer(
        &self,
        mut request: Request<Incoming>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Response, Failure> {
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        let (host, port) = match (uri.host(), uri.port_u16()) {
            (Some(host), Some(port)) if is_tunnel => (host, port),
            (Some(host), port) if uri.scheme_str() == Some("http") => (host, port.unwrap_or(80)),
            _ => {
                let text = "the sandbox's proxy takes CONNECT, or a whole address with http://";
                return Err(Failure(StatusCode::BAD_REQUEST, text.into()));
            }
        };
        let server = self.reach(host, port).await?;
        let client = hyper::upgrade::on(&mut request);
        if is_tunnel {
            tokio::spawn(tunnel(client, async { Some(server) }, permit));
            return Ok(Response::new(Either::Right(String::new())));
        }
        // The client's own `Host` could name another site on the same server.
        let authority = uri.port().map_or(host.to_owned(), |port| format!("{host}:{port}"));
        let authority = HeaderValue::try_from(authority).map_err(|it| unreachable(host, &it))?;
        remove_hop_headers(request.headers_mut());
        request.headers_mut().insert(header::HOST, authority);
        *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        let mut response = send(request, server).await.map_err(|it| unreachable(host, &it))?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let server = hyper::upgrade::on(&mut response);
            tokio::spawn(tunnel(client, async { server.await.ok().map(TokioIo::new) }, permit));
        }
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    /// Connects to an address that was checked, so a second lookup cannot give another. A name that
    /// is not listed is not even looked up, since a lookup carries data out too.
    async fn reach(&self, host: &str, port: u16) -> Result<TcpStream, Failure> {
        let refuse = |why| {
            let refusal = Refusal { host: host.to_owned(), port, why };
            let failure = Failure(StatusCode::FORBIDDEN, refusal.to_string());
            self.on_refusal.iter().for_each(|tell| tell(refusal.clone()));
            failure
        };
        if !self.hosts.lists(host, port) {
            return Err(refuse(Why::NotListed));
        }
        let addresses = tokio::net::lookup_host((host.trim_matches(['[', ']']), port)).await;
        let (admitted, private): (Vec<_>, Vec<_>) = addresses
            .map_err(|error| unreachable(host, &error))?
            .partition(|address| self.hosts.admits(*address));
        match private.first() {
            Some(address) if admitted.is_empty() => Err(refuse(Why::PrivateAddress(address.ip()))),
            _ => connect(&admitted).await.map_err(|error| unreachable(host, &error)),
        }
    }
}

fn unreachable(host: &str, error: &dyn std::error::Error) -> Failure {
    Failure(StatusCode::BAD_GATEWAY, format!("the sandbox's proxy could not reach {host}: {error}"))
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut last = io::Error::other("it has no address");
    for address in addresses {
        match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(server)) => return server.set_nodelay(true).map(|()| server),
            Ok(Err(error)) => last = error,
            Err(elapsed) => last = elapsed.into(),
        }
    }
    Err(last)
}

async fn send(
    request: Request<Incoming>,
    server: TcpStream,
) -> hyper::Result<hyper::Response<Incoming>> {
    let mut client = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) =
        client.preserve_header_case(true).handshake(TokioIo::new(server)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

/// Removes what is meant for one connection alone. An upgrade is passed on.
fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in ["keep-alive", "proxy-authorization", "proxy-connection"] {
        headers.remove(name);
    }
    if !headers.contains_key(header::UPGRADE) {
        headers.remove(header::CONNECTION);
    }
}

async fn tunnel(
    client: OnUpgrade,
    server: impl Future<Output = Option<impl AsyncRead + AsyncWrite + Unpin>>,
    _permit: Arc<OwnedSemaphorePermit>,
) {
    if let (Ok(client), Some(server)) = (client.await, server.await) {
        join(TokioIo::new(client), server).await;
    }
}

async fn join(
    mut client: impl AsyncRead + AsyncWrite + Unpin,
    mut server: impl AsyncRead + AsyncWrite + Unpin,
) {
    // Each side learns of a failure when its connection is closed.
    let _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER / 8, BUFFER)
        .await;
}
