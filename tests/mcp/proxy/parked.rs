//! Questions that the client cannot be asked, and which go to the store.

use super::*;

const NAMED: [&str; 6] = ["--name", "prod", "--user", "u-17", "--group", "ops"];

/// A store that outlives the proxies, and the configuration that names it.
struct Shared {
    folder: TempDir,
    config: String,
}

impl Shared {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = format!(
            "{CONFIG}\n[[permission.ask]]\ntool = 'pay'\nanother_person = true\n\
             [store]\nurl = 'sqlite:{}/state.db'\napprovals = true\ntime_limit = '60s'",
            folder.path().display()
        );
        fs::write(folder.path().join("tower-tool.toml"), &config).unwrap();
        Self { folder, config }
    }

    fn proxy(&self, flags: &[&str]) -> Rig {
        Rig::with_flags(&self.config, flags)
    }

    fn approvals(&self, arguments: &[&str]) -> Vec<u8> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.current_dir(self.folder.path()).args(["approvals", "--config", "tower-tool.toml"]);
        let output = command.args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    fn rows(&self) -> Vec<Value> {
        serde_json::from_slice(&self.approvals(&["list", "--all", "--json"])).unwrap()
    }

    fn approve_first(&self) {
        self.approvals(&["approve", self.rows()[0]["id"].as_str().unwrap(), "--user", "u-2"]);
    }
}

#[track_caller]
fn assert_parks(rig: &mut Rig, call: impl ToString) {
    rig.client.send(call);
    assert_tool_error(&rig.client.json(), "the user runs: tower-tool approvals approve ");
    rig.assert_quiet();
}

fn deploy() -> Value {
    call(1, "deploy", json!({ "to": "prod" }))
}

#[test]
fn promise_15_a_parked_call_runs_once_in_a_later_proxy_of_the_same_user_and_server() {
    let store = Shared::new();
    assert_parks(&mut store.proxy(&NAMED), deploy());
    let row = &store.rows()[0];
    assert_eq!(json!([row["user"], row["server"], row["tool"]]), json!(["u-17", "prod", "deploy"]));
    store.approve_first();

    for changed in [1, 3, 5] {
        let mut flags = NAMED;
        flags[changed] = "other";
        assert_parks(&mut store.proxy(&flags), deploy());
    }
    let mut rig = store.proxy(&NAMED);
    rig.passes_up(deploy());
    rig.passes_down(response(1, text("live")));
    assert_eq!(store.rows()[0]["state"], "ended");
    assert_parks(&mut rig, deploy());
}

#[test]
fn promise_15_without_a_name_an_approval_is_bound_to_the_servers_command() {
    let store = Shared::new();
    let mut rig = store.proxy(&[]);
    assert_parks(&mut rig, deploy());
    store.approve_first();
    // Each rig's server has a port of its own in its command.
    assert_parks(&mut store.proxy(&[]), deploy());
    rig.passes_up(deploy());
}

#[test]
fn promise_15_an_approval_is_bound_to_every_digit_of_a_long_number() {
    let store = Shared::new();
    let mut rig = store.proxy(&NAMED);
    let paying = |arguments| deploy().to_string().replace(r#"{"to":"prod"}"#, arguments);
    assert_parks(&mut rig, paying(r#"{"a":[100000000000000000000001],"b":0.12345678901234567}"#));
    store.approve_first();
    assert_parks(&mut rig, paying(r#"{"a":[100000000000000000000002],"b":0.12345678901234567}"#));
    rig.passes_up(paying(r#"{"b": 0.12345678901234567, "a": [ 100000000000000000000001 ]}"#));
}

#[test]
fn a_client_with_forms_is_asked_unless_the_rule_wants_another_person() {
    let store = Shared::new();
    let mut rig = store.proxy(&NAMED);
    rig.passes_up(request(0, "initialize", json!({ "capabilities": { "elicitation": {} } })));
    rig.passes_down(response(0, json!({})));

    rig.client.send(deploy());
    let question = rig.client.json()["id"].take();
    rig.client.send(response(question, yes()));
    assert_eq!(rig.server.json(), deploy());
    rig.passes_down(response(1, text("live")));
    assert!(!store.folder.path().join("state.db").exists());

    assert_parks(&mut rig, call(2, "pay", json!({})));
    store.approve_first();
    rig.passes_up(call(2, "pay", json!({})));
}

#[test]
fn rules_see_the_name_the_user_and_the_groups() {
    let rule = "[[permission.deny]]\nserver = 'prod'\nreason = 'not there'\n\
                when = \"principal.id == 'u-17' && 'ops' in principal.groups\"";
    let mut rig = Rig::with_flags(&format!("{CONFIG}\n{rule}"), &NAMED);
    rig.client.send(call(1, "query", json!({})));
    assert_tool_error(&rig.client.json(), "not there");
    rig.assert_quiet();

    Rig::with_flags(&format!("{CONFIG}\n{rule}"), &NAMED[2..]).passes_up(call(
        1,
        "query",
        json!({}),
    ));
}
