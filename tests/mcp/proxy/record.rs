//! What the journal and the pin file hold after a kill, or on a full disk.

use super::*;

fn printed(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    String::from_utf8(command.current_dir(folder).args(arguments).output().unwrap().stdout).unwrap()
}

fn logged(folder: &Path) -> Vec<Value> {
    let calls = printed(folder, &["log", "journal.jsonl", "--json"]);
    calls.lines().map(|call| serde_json::from_str(call).unwrap()).collect()
}

#[test]
fn a_proxy_that_is_killed_after_its_answer_has_recorded_the_call() {
    for amount in 0..20 {
        let mut rig = Rig::new();
        rig.passes_up(call(1, "refund", json!({ "amount": amount })));
        rig.passes_down(response(1, text("paid")));
        rig.proxy.kill().unwrap();
        rig.proxy.wait().unwrap();

        let folder = rig.folder.path();
        let [refund] = &logged(folder)[..] else { panic!("{:?}", journal(folder)) };
        assert_eq!(
            json!([refund["tool"], refund["input"]]),
            json!(["refund", { "amount": amount }])
        );
        assert!(refund["outcome"] == "unknown" || refund["outcome"] == "succeeded", "{refund}");
        fs::write(folder.join("new.toml"), "[permission]\ndefault = 'deny'").unwrap();
        let simulated = printed(folder, &["simulate", "journal.jsonl", "--config", "new.toml"]);
        assert!(simulated.contains("1 call: 1 decided otherwise"), "{simulated}");
    }
}

#[test]
fn a_proxy_that_is_killed_after_a_refusal_has_recorded_it() {
    let mut rig = Rig::new();
    rig.client.send(call(1, "write_file", json!({ "path": ".env" })));
    let answer = rig.client.json();
    rig.proxy.kill().unwrap();
    rig.proxy.wait().unwrap();
    assert_tool_error(&answer, "protected by policy");
    let [write] = &logged(rig.folder.path())[..] else { panic!() };
    assert_eq!(json!([write["input"], write["outcome"]]), json!([{ "path": ".env" }, "denied"]));
}

#[test]
fn the_server_gets_no_call_that_cannot_be_recorded() {
    let mut rig = Rig::new();
    let path = rig.folder.path().join("journal.jsonl");
    while fs::remove_file(&path).and_then(|()| fs::create_dir(&path)).is_err() {}
    rig.client.send(call(2, "refund", json!({})));
    assert_tool_error(&rig.client.json(), "could not be written");
    rig.assert_quiet();

    fs::remove_dir(&path).unwrap();
    rig.passes_up(call(3, "refund", json!({})));
    rig.passes_down(response(3, text("paid")));
}

#[test]
fn a_full_disk_leaves_the_pins_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tower-tool.toml"), pins::config()).unwrap();
    fs::write(folder.path().join("tools.lock"), pins::VERSION_1).unwrap();
    let full = r#"trap '' XFSZ; ulimit -f 0; exec "$0" pin --config tower-tool.toml -- "$@""#;
    let mut command = Command::new("sh");
    command.current_dir(folder.path()).args(["-c", full, env!("CARGO_BIN_EXE_tower-tool")]);
    let output = command.args(fixture::words("files")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write"), "{output:?}");
    assert_eq!(fs::read_to_string(folder.path().join("tools.lock")).unwrap(), pins::VERSION_1);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
