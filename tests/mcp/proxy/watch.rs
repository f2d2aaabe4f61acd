//! `--watch`.

use super::*;

const HIDING: &str = "[tools]\nhide_denied = true\n[permission]\ndefault = 'allow'\n";
const CHANGED: &str = "notifications/tools/list_changed";

fn greet(rig: &mut Rig) {
    rig.passes_up(request(0, "initialize", json!({})));
    rig.server.send(response(0, json!({ "capabilities": { "tools": {} } })));
    assert_eq!(rig.client.json()["result"]["capabilities"]["tools"]["listChanged"], true);
}

#[test]
fn new_rules_hold_and_the_client_is_told_while_a_broken_file_changes_nothing() {
    let mut rig = Rig::with_flags(HIDING, &["--watch"]);
    let log = End::new(rig.proxy.stderr.take().unwrap(), std::io::sink());
    let (file, tools) = (rig.folder.path().join("tower-tool.toml"), json!([tool("drop", &[])]));
    greet(&mut rig);
    assert_eq!(rig.list(tools.clone()), tools);

    fs::write(&file, format!("{HIDING}[[permission.deny]]\ntool = 'drop'")).unwrap();
    assert_eq!(rig.client.json()["method"], CHANGED);
    assert_eq!(rig.list(tools.clone()), json!([]));
    for (broken, cause) in [("", "is empty"), ("[permission]\ndefault = 'perhaps'", "perhaps")] {
        fs::write(&file, broken).unwrap();
        while !log
            .line()
            .split_once("the old rules stay")
            .is_some_and(|halves| halves.1.contains(cause))
        {}
        rig.client.send(call(1, "drop", json!({})));
        assert_tool_error(&rig.client.json(), "denied");
        rig.assert_quiet();
    }
    fs::write(&file, HIDING).unwrap();
    assert_eq!(rig.client.json()["method"], CHANGED);
    rig.passes_up(call(2, "drop", json!({})));
}

#[test]
fn new_pins_hold_and_a_stateless_client_is_told_through_its_subscription() {
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("tools.lock");
    fs::write(&lock, pins::VERSION_1.replace("Adds", "Sums")).unwrap();
    let mut rig = Rig::unlisted(folder, &pins::config(), &["--watch"]);
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    rig.passes_up(stateless(request(9, "subscriptions/listen", filter)));
    assert_eq!(rig.list(json!([pins::add()])), json!([]));

    fs::write(&lock, pins::VERSION_1).unwrap();
    let meta = json!({ "_meta": { "io.modelcontextprotocol/subscriptionId": 9 } });
    assert_eq!(rig.client.json(), notification(CHANGED, meta));
    rig.passes_up(call(1, "add", json!({})));
}

#[test]
fn a_stateless_client_is_told_even_if_the_server_has_nothing_to_tell() {
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 9 });
    let agreed = |filter: &Value| {
        let params = json!({ "_meta": meta, "notifications": filter });
        notification("notifications/subscriptions/acknowledged", params)
    };
    let unknown = json!({ "jsonrpc": "2.0", "id": 9, "error": { "code": -32601, "message": "" } });
    for answers in [vec![unknown], vec![agreed(&json!({})), response(9, json!({}))]] {
        let mut rig = Rig::with_flags(HIDING, &["--watch"]);
        rig.passes_up(stateless(request(0, "server/discover", json!({}))));
        rig.server.send(response(0, json!({ "capabilities": { "tools": {} } })));
        assert_eq!(rig.client.json()["result"]["capabilities"]["tools"]["listChanged"], true);

        let filter = json!({ "toolsListChanged": true });
        let listen = request(9, "subscriptions/listen", json!({ "notifications": filter }));
        rig.passes_up(stateless(listen));
        answers.iter().for_each(|answer| rig.server.send(answer));
        assert_eq!(rig.client.json(), agreed(&filter));
        rig.assert_quiet();
        let rules = format!("{HIDING}[[permission.deny]]\ntool = 'drop'");
        fs::write(rig.folder.path().join("tower-tool.toml"), rules).unwrap();
        assert_eq!(rig.client.json(), notification(CHANGED, json!({ "_meta": meta })));
    }
}
