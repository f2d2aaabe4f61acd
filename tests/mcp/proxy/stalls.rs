//! Peers that stop reading.

use super::lifecycle::start;
use super::*;

fn megabyte() -> Value {
    notification("note", json!({ "padding": "x".repeat(1 << 20) }))
}

#[test]
fn a_server_that_stops_reading_holds_up_neither_refusals_nor_the_end() {
    let folder = tempfile::tempdir().unwrap();
    let (mut proxy, mut client) = start(folder.path(), "exec sleep 600");
    (0..4).for_each(|_| client.send(megabyte()));
    client.send(call(1, "write_file", json!({ "path": ".env" })));
    assert_tool_error(&client.json(), "protected by policy");
    client.output = None;
    assert!(proxy.wait().unwrap().success());
    assert_eq!(count(&journal(folder.path()), "runtime.stopped"), 1);
}

/// A proxy whose output nobody reads, and whose server sends it `count` megabytes.
fn flooded(folder: &Path, count: usize) -> Child {
    fs::write(folder.join("megabyte"), format!("{}\n", megabyte())).unwrap();
    let script = format!("for n in $(seq {count}); do cat megabyte; done; touch sent; cat > got");
    spawn(proxy_command(folder, CONFIG, &["sh", "-c", &script]))
}

#[tokio::test]
async fn a_client_that_stops_reading_is_still_heard_and_can_end() {
    let folder = tempfile::tempdir().unwrap();
    let mut proxy = flooded(folder.path(), 4);
    crate::mcp::eventually("the flood was taken", async || folder.path().join("sent").exists())
        .await;
    let lines = format!("{MARK}\n").repeat(3);
    proxy.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    assert!(proxy.wait().unwrap().success());
    assert_eq!(fs::read_to_string(folder.path().join("got")).unwrap(), lines);
}

#[test]
fn a_peer_that_lets_too_much_pile_up_ends_the_session() {
    let folder = tempfile::tempdir().unwrap();
    let mut proxy = flooded(folder.path(), 70);
    let _still_open = proxy.stdin.take();
    assert_eq!(proxy.wait().unwrap().code(), Some(1));
    let log = std::io::read_to_string(proxy.stderr.take().unwrap()).unwrap();
    assert!(log.contains("the client stopped reading"), "{log}");
}

#[test]
fn unanswered_requests_are_bounded_and_cancelled_ones_make_room() {
    let mut rig = Rig::new();
    let ping = |id: i32| request(id, "ping", json!({}));
    (0..=10_000).for_each(|id| rig.client.send(ping(id)));
    let refusal = rig.client.json();
    assert!(refusal["id"] == 10_000 && refusal["error"].to_string().contains("10000 requests"));
    (0..10_000).for_each(|id| assert_eq!(rig.server.json()["id"], id));
    rig.passes_up(cancel(0));
    rig.passes_up(ping(10_000));
}
