//! A load balancer that notes each question, and can lose the replies.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::Value;

pub struct Relay {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The first that takes a connection gets the request.
    replicas: Vec<String>,
    bodies: Vec<Value>,
    filter: Option<Filter>,
}

/// Runs once the server has replied, and says whether the laptop gets that.
type Filter = Arc<dyn Fn() -> bool + Send + Sync>;

impl Relay {
    pub fn to(replica: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let relay = Self { url, state: Arc::default() };
        relay.add(replica);
        let state = relay.state.clone();
        thread::spawn(move || {
            for laptop in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || pass_on(laptop, &state));
            }
        });
        relay
    }

    pub fn add(&self, replica: &str) {
        self.state.lock().replicas.push(replica["http://".len()..].into());
    }

    pub fn filter(&self, passes: impl Fn() -> bool + Send + Sync + 'static) {
        self.state.lock().filter = Some(Arc::new(passes));
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.state.lock().bodies.clone()
    }
}

fn pass_on(mut laptop: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let (mut reader, mut head, mut length) = (BufReader::new(&laptop), String::new(), 0);
    for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length = line.strip_prefix("content-length: ").map_or(length, |n| n.parse().unwrap());
        head += &format!("{line}\r\n");
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    // The records that a hook sends meanwhile are not the subject here.
    if !head.starts_with("POST /api/v1/questions ") {
        return Ok(());
    }
    state.lock().bodies.push(serde_json::from_slice(&body)?);

    let replicas = state.lock().replicas.clone();
    let server = replicas.iter().find_map(|address| TcpStream::connect(address).ok());
    let (Some(mut server), mut reply) = (server, Vec::new()) else { return Ok(()) };
    server.write_all(&[format!("{head}connection: close\r\n\r\n").into_bytes(), body].concat())?;
    server.read_to_end(&mut reply)?;
    let filter = state.lock().filter.clone();
    if filter.is_none_or(|passes| passes()) { laptop.write_all(&reply) } else { Ok(()) }
}
