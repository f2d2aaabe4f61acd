//! Getting the authorization server's answer back from the person's browser.
//!
//! The browser is sent to an address on its own machine. If that is this one, a listener gets the
//! answer. Otherwise the person pastes the address.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;
use std::{env, io, thread};

use anyhow::Context;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use url::{Host, Url};

use super::address::is_loopback;
use crate::output::complain;

const ANY_PORT: &str = "http://127.0.0.1:0/callback";
const ANSWER_WITHIN: Duration = Duration::from_secs(10 * 60);
const MAX_REQUEST_BYTES: u64 = 256 << 10;

pub struct Callback {
    listener: TcpListener,
    /// As it was given, since servers compare it letter by letter.
    redirect_uri: String,
    url: Url,
}

impl Callback {
    pub async fn listen(redirect_uri: Option<&str>) -> anyhow::Result<Self> {
        let url = Url::parse(redirect_uri.unwrap_or(ANY_PORT)).ok();
        let mut url = url.filter(|url| url.scheme() == "http" && is_loopback(url)).context(
            "--redirect-uri must be on this machine, such as http://127.0.0.1:8976/callback",
        )?;
        let host: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let port = url.port().unwrap_or(80);
        let listener = TcpListener::bind((host, port)).await;
        let listener = listener.with_context(|| format!("cannot listen at {url}"))?;
        let _ = url.set_port(Some(listener.local_addr()?.port()));
        let redirect_uri = redirect_uri.filter(|_| port != 0).unwrap_or(url.as_str()).to_owned();
        Ok(Self { listener, redirect_uri, url })
    }

    pub fn redirect_uri(&self) -> &str {
        &self.redirect_uri
    }

    /// Sends the person to `page`, and gives the address that they come back with.
    pub async fn answer_to(self, page: &Url, opens_browser: bool) -> anyhow::Result<Url> {
        let state = parameter(page, "state").context("the request has no state")?;
        let (answers, mut received) = mpsc::channel(1);
        let expected = Expected { url: self.url, state, answers };
        eprintln!(
            "Log in at this address:\n\n{page}\n\nIf your browser is on another machine, it will \
             end at a page that cannot be loaded.\nPaste that page's address here."
        );
        let (page, at_terminal) = (page.to_string(), expected.clone());
        // Nothing can interrupt a read from the terminal, so the thread ends with the process.
        thread::spawn(move || {
            if opens_browser {
                open_browser(&page);
            }
            at_terminal.read_pasted();
        });

        let mut connections = JoinSet::new();
        let answer = async {
            loop {
                tokio::select! {
                    Some(answer) = received.recv() => return answer,
                    accepted = self.listener.accept() => match accepted {
                        // A browser also opens connections that it never uses.
                        Ok((stream, _)) => _ = connections.spawn(expected.clone().serve(stream)),
                        Err(_) => sleep(Duration::from_millis(100)).await,
                    },
                }
            }
        };
        timeout(ANSWER_WITHIN, answer).await.ok().context("nobody logged in within ten minutes")
    }
}

/// Any page or process can send a request here. Only the answer to ours knows `state`.
#[derive(Clone)]
struct Expected {
    url: Url,
    state: String,
    answers: mpsc::Sender<Url>,
}

impl Expected {
    fn fits(&self, answer: &Url) -> bool {
        parameter(answer, "state").is_some_and(|state| state == self.state)
            && ["code", "error"].iter().any(|name| parameter(answer, name).is_some())
    }

    fn read_pasted(self) {
        for line in io::stdin().lines().map_while(Result::ok) {
            let pasted = line.trim().trim_matches(['"', '\'']);
            // Browsers hide the scheme, so only the query counts.
            let query = pasted.find('?').map(|start| &pasted[start..]);
            match query.and_then(|query| self.url.join(query).ok()).filter(|url| self.fits(url)) {
                Some(answer) => return drop(self.answers.blocking_send(answer)),
                None if pasted.is_empty() => {}
                None => complain(&format!(
                    "that is not the answer to this login; paste the whole address, which begins with {}",
                    self.url
                )),
            }
        }
    }

    async fn serve(self, mut stream: TcpStream) -> io::Result<()> {
        let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
        let request = lines.next_line().await?.unwrap_or_default();
        // Closing with the headers unread would reset the connection.
        while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
        let target = request.split(' ').nth(1).and_then(|target| self.url.join(target).ok());
        let answer = target.filter(|target| self.fits(target));
        let (status, text) = match answer {
            Some(_) => ("200 OK", "You can close this page. The terminal says how the login went."),
            None => ("400 Bad Request", "This is not the answer to the login that is under way."),
        };
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
            text.len()
        );
        let written = stream.write_all(response.as_bytes()).await;
        if let Some(answer) = answer {
            let _ = self.answers.send(answer).await;
        }
        written
    }
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// Print the address too, for the case that this fails. It may wait until the browser is closed.
pub fn open_browser(page: &str) {
    // Over SSH it would open on a screen that the person is not sitting at.
    if env::var_os("SSH_CONNECTION").is_none() || env::var_os("BROWSER").is_some() {
        let _ = webbrowser::open(page);
    }
}
