//! Whole conversations with damaged lines: the proxy neither panics nor hangs, and writes only JSON.

use fastrand::Rng;
use serde_json::value::RawValue;

use super::*;
use crate::mcp::secret;
use crate::mutator::{mutate, seeds};

#[derive(Clone, Copy)]
enum Side {
    Client,
    Server,
}

/// One of each exchange that the proxy looks into. Its ids are those from `first` on.
fn conversation(first: u64) -> Vec<(Side, Value)> {
    use Side::{Client, Server};
    let id = |offset: u64| first + offset;
    let schema = json!({ "type": "object", "properties": { "key": { "pattern": "^ghp" } } });
    let tools =
        json!({ "tools": [{ "name": "read", "inputSchema": schema, "outputSchema": schema }] });
    let mut result = text(&format!("{} {}", secret(), "long ".repeat(500)));
    result["structuredContent"] = json!({ "key": secret(), "list": [1.5, [], "é"] });
    let failure = json!({ "code": -1, "message": secret(), "data": [secret()] });
    let stateless = |tool: &str, state: Option<&str>| {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": { "elicitation": {} },
        });
        let mut params = json!({ "name": tool, "arguments": {}, "_meta": meta });
        state.inspect(|&state| params["requestState"] = state.into());
        params
    };
    let task = json!({ "taskId": "t", "result": result });
    vec![
        (Client, request(id(0), "initialize", json!({ "capabilities": { "elicitation": {} } }))),
        (Server, response(id(0), json!({ "capabilities": {} }))),
        (Client, request(id(1), "tools/list", json!({}))),
        (Server, response(id(1), tools)),
        (Client, call(id(2), "read", json!({ "path": "notes.md" }))),
        (Server, response(id(2), result.clone())),
        (Client, call(id(3), "read", json!({}))),
        (Server, json!({ "jsonrpc": "2.0", "id": id(3), "error": failure })),
        (Client, call(id(4), "write_file", json!({ "path": ".env" }))),
        (Client, call(id(5), "deploy", json!({ "to": "live" }))),
        (Client, cancel(id(5))),
        (Client, request(id(6), "tools/call", stateless("deploy", None))),
        (Client, request(id(7), "tools/call", stateless("read", None))),
        (Server, response(id(7), json!({ "resultType": "input_required", "requestState": "s" }))),
        (Client, request(id(8), "tools/call", stateless("read", Some("s")))),
        (Server, response(id(8), json!({ "task": { "taskId": "t" } }))),
        (Client, request(id(9), "tasks/result", json!({ "taskId": "t" }))),
        (Server, response(id(9), result)),
        (Client, json!([request(id(10), "tasks/get", json!({ "taskId": "t" })), cancel(id(2))])),
        (Server, json!([response(id(10), task.clone())])),
        (Server, json!({ "jsonrpc": "2.0", "method": "notifications/tasks", "params": task })),
        (Server, request("from-server", "roots/list", json!({}))),
        (Client, response("from-server", json!({ "roots": [] }))),
    ]
}

/// Sends `line`, and waits until the proxy has dealt with it. Gives how many lines came out.
fn relay(from: &mut End, to: &End, line: &[u8], seed: u64) -> usize {
    let context = || format!("FUZZ_SEED={seed}, after {}", line.escape_ascii());
    from.send_bytes(&[line, b"\n", MARK.as_bytes()].concat());
    let next = || to.lines.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("{}", context()));
    std::iter::repeat_with(next)
        .take_while(|out| out != MARK)
        .inspect(|out| assert!(serde_json::from_str::<&RawValue>(out).is_ok(), "{}", context()))
        .count()
}

#[test]
fn no_damage_to_a_conversation_panics_or_hangs() {
    let mut rig = Rig::new();
    let stderr = rig.proxy.stderr.take().unwrap();
    let log = thread::spawn(|| std::io::read_to_string(stderr).unwrap());
    let (mut sent, mut relayed) = (0, 0);
    for seed in seeds(100) {
        let (mut random, lines) = (Rng::with_seed(seed), conversation(seed * 100));
        for (side, line) in &lines {
            let (_, other) = random.choice(&lines).unwrap();
            let line = match random.u8(..3) {
                0 => mutate(&mut random, line, other),
                _ => line.to_string().into_bytes(),
            };
            sent += 1;
            relayed += match side {
                Side::Client => relay(&mut rig.client, &rig.server, &line, seed),
                Side::Server => relay(&mut rig.server, &rig.client, &line, seed),
            };
        }
    }
    assert!(relayed > sent / 2, "only {relayed} of {sent} lines came out, so little was tested");

    rig.client.output = None;
    while rig.server.lines.recv_timeout(PATIENCE).is_ok() {}
    rig.socket.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(rig.proxy.wait().unwrap().success());
    // A panic in one call's task would not end the process.
    let log = log.join().unwrap();
    assert_eq!(
        log.find("panicked at").map(|at| log[at..].lines().take(2).collect::<Vec<_>>()),
        None
    );
    let journal = journal(rig.folder.path());
    assert!(count(&journal, "tool.finished") > 0);
}
