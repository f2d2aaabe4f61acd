//! Limits that outlive one proxy.

use super::*;

/// Starts a proxy in `folder`, sends one call, and gives the answer and the proxy's log.
fn one_session(folder: &Path, sections: &str) -> (Value, String) {
    let config = format!("[permission]\ndefault = 'allow'\n{sections}");
    // A server that answers each request with an empty list of tools or an empty result.
    let answer = r#"s/.*"id":\("[^"]*"\|[0-9]*\).*/{"jsonrpc":"2.0","id":\1,"result":{"tools":[],"content":[]}}/"#;
    let mut command = proxy_command(folder, &config, &["sed", "-u", answer]);
    command.env("XDG_STATE_HOME", folder.join("state"));
    let mut proxy = spawn(command);
    let mut client = End::new(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
    client.send(call(1, "search", json!({})));
    let response = client.json();
    drop(client);
    (response, String::from_utf8(proxy.wait_with_output().unwrap().stderr).unwrap())
}

#[test]
fn a_new_proxy_starts_a_rate_afresh_only_if_it_is_per_session() {
    for (key, is_fresh) in [("", false), ("per_session = true", true)] {
        let folder = tempfile::tempdir().unwrap();
        let limit = format!("[[limits]]\ncalls = 1\nper = '1h'\n{key}");
        let passes = |()| one_session(folder.path(), &limit).0["result"]["content"] == json!([]);
        assert_eq!([(); 2].map(passes), [true, is_fresh]);
        assert_eq!(folder.path().join("state").exists(), !is_fresh);
    }
}

#[test]
fn a_broken_store_is_named_in_the_log_and_not_to_the_model() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("ledger.db"), "This is no database. ".repeat(50)).unwrap();
    let sections = "[[limits]]\ncalls = 1\nper = '1h'\n[store]\nurl = 'sqlite:ledger.db'";
    let (response, log) = one_session(folder.path(), sections);
    assert_tool_error(&response, "the store that it needs failed");
    assert!(!response.to_string().contains("ledger.db"), "{response}");
    assert!(log.contains("ledger.db failed: file is not a database"), "{log}");
}
