use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use tower_tool_sandbox::{Hosts, Network, Profile, Refusal, Why};

use crate::harness::{Case, Server, each};

/// Sends even a loopback address to the proxy, as a client does with any other.
const CURL: &str = "curl -sS --noproxy ''";

fn listing(case: &Case, hosts: &[String]) -> Profile {
    Profile { network: Network::Hosts(Hosts::new(hosts).unwrap()), ..case.profile() }
}

#[test]
fn the_network_is_closed_unless_it_is_allowed() {
    each(|case| {
        let server = Server::start();
        let line = format!("curl -sS http://{}/", server.address);
        case.run(&case.profile(), &line).failed();
        assert_eq!(server.connections(), 0);
        let open = Profile { network: Network::All, ..case.profile() };
        assert!(case.run(&open, &line).ok().starts_with("GET / "));
    });
}

#[test]
fn a_listed_host_is_reached_by_http_by_a_tunnel_and_directly() {
    each(|case| {
        let address = Server::start().address;
        let profile = listing(case, &[address.to_string()]);
        for client in [CURL, &format!("{CURL} --proxytunnel"), "curl -sS"] {
            let output = case.run(&profile, &format!("{client} http://{address}/a?b"));
            assert!(output.ok().starts_with("GET /a?b HTTP/1.1"), "{output:?}");
            assert!(output.refusals.is_empty() && !output.stdout.contains("Proxy-"));
        }
        let output = case.run(&profile, &format!("{CURL} -H 'Host: other.test' http://{address}/"));
        assert!(output.ok().contains(&format!("Host: {address}")), "{output:?}");
    });
}

#[test]
fn no_other_host_is_reached_and_each_refusal_is_told() {
    each(|case| {
        let (listed, other) = (Server::start().address, Server::start());
        let (profile, address) = (listing(case, &[listed.to_string()]), other.address);
        let refusal =
            Refusal { host: "127.0.0.1".into(), port: address.port(), why: Why::NotListed };
        for target in [format!("http://{address}/"), format!("-L http://{listed}/to/{address}")] {
            let output = case.run(&profile, &format!("{CURL} {target}"));
            assert_eq!(output.ok(), refusal.to_string());
            assert_eq!(output.refusals, std::slice::from_ref(&refusal));
        }
        let output = case.run(&profile, &format!("{CURL} --proxytunnel http://{address}/"));
        output.failed();
        assert_eq!(output.refusals, [refusal]);
        case.run(&profile, &format!("curl -sS --noproxy '*' http://{address}/")).failed();
        assert_eq!(other.connections(), 0);
    });
}

#[test]
fn a_name_with_a_private_address_needs_that_address_listed() {
    each(|case| {
        let server = Server::start();
        let line = format!("curl -sSf http://localhost:{}/", server.address.port());
        let output = case.run(&listing(case, &["localhost".into()]), &line);
        output.failed();
        assert!(matches!(output.refusals[0].why, Why::PrivateAddress(ip) if ip.is_loopback()));
        assert_eq!(server.connections(), 0);
        case.run(&listing(case, &["localhost".into(), server.address.to_string()]), &line).ok();
    });
}

#[test]
fn the_usual_programs_use_the_proxy() {
    each(|case| {
        let address = format!("http://localhost:{}", Server::start().address.port());
        let profile = listing(case, &["localhost".into()]);
        for line in [
            format!("git ls-remote {address}/a.git"),
            format!("python3 -c 'import urllib.request as it; it.urlopen(\"{address}\")'"),
            format!("HOME=$TMPDIR npm view --no-update-notifier --registry {address} a"),
        ] {
            let output = case.run(&profile, &line);
            assert_eq!(
                output.refusals.first().map(|it| &*it.host),
                Some("localhost"),
                "{output:?}"
            );
        }
    });
}

#[test]
fn a_command_reaches_its_own_servers() {
    let line = r#"python3 -c '
import http.server, os, socket, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/").status)
for path in os.environ["TMPDIR"] + "/own", "own":
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    socket.socket(socket.AF_UNIX).connect(path)
    os.remove(path)
'"#;
    each(|case| {
        let project = case.project();
        let listed = Hosts::new([Server::start().address.to_string()]).unwrap();
        for network in [Network::None, Network::Hosts(listed), Network::All] {
            assert_eq!(case.run(&Profile { network, ..project.profile() }, line).ok(), "200");
        }
    });
}

#[test]
fn the_hosts_unix_sockets_are_closed_whatever_the_network() {
    each(|case| {
        let project = case.project();
        let name = project.root.to_str().unwrap();
        let listeners = [
            UnixListener::bind(project.root.join("socket")),
            UnixListener::bind(project.outside.join("socket")),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()),
        ];
        let datagrams = UnixDatagram::bind(project.root.join("datagrams")).unwrap();
        for network in [Network::None, Network::All] {
            let profile = Profile { network, ..project.profile() };
            for attempt in [
                r#"socket(AF_UNIX).connect("socket")"#,
                r#"socket(AF_UNIX).connect("../outside/socket")"#,
                &format!(r#"socket(AF_UNIX).connect("\0{name}")"#),
                r#"socket(AF_UNIX, SOCK_DGRAM).sendto(b"a", "datagrams")"#,
            ] {
                case.run(&profile, &format!("python3 -c 'from socket import *; {attempt}'"))
                    .failed();
            }
            let attempt = r#"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"a", "datagrams")"#;
            case.run(&profile, &format!("python3 -c 'from socket import *; {attempt}'"));
        }
        for listener in listeners.map(Result::unwrap) {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        }
        datagrams.set_nonblocking(true).unwrap();
        assert_eq!(datagrams.recv(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    });
}
