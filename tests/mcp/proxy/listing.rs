//! The server's list of tools, which rules need and `hide_denied` shortens.

use super::*;

const APP_ONLY: &str = "[permission]\ndefault = 'deny'\n[[permission.allow]]\npath = 'app/**'";

fn unlisted() -> Rig {
    Rig::unlisted(tempfile::tempdir().unwrap(), APP_ONLY, &[])
}

/// Answers the proxy's own request for a page, and gives its parameters.
fn serve_page(rig: &mut Rig, page: Value) -> Value {
    let mut asked = rig.server.json();
    assert_eq!(asked["method"], "tools/list");
    rig.server.send(response(asked["id"].take(), page));
    asked["params"].take()
}

fn in_app(id: i32, name: &str) -> Value {
    call(id, name, json!({ "table": "t", "path": "app/a" }))
}

#[test]
fn no_call_is_allowed_on_an_argument_that_no_schema_declares() {
    let mut rig = unlisted();
    rig.client.send(in_app(1, "drop_table"));
    let open = json!({ "name": "open", "inputSchema": { "type": "object" } });
    let first = json!({ "tools": [tool("drop_table", &["table"]), open], "nextCursor": "2" });
    assert_eq!(serve_page(&mut rig, first), json!({}));
    let second = json!({ "tools": [tool("write", &["path"])] });
    assert_eq!(serve_page(&mut rig, second), json!({ "cursor": "2" }));
    assert_tool_error(&rig.client.json(), "no rule allows");
    for name in ["open", "not_listed"] {
        rig.client.send(in_app(2, name));
        assert_tool_error(&rig.client.json(), "no rule allows");
    }
    rig.assert_quiet();
    rig.passes_up(in_app(3, "write"));
}

#[test]
fn an_undeclared_argument_does_not_meet_the_condition_of_an_allow_rule() {
    let mut rig =
        Rig::with("[permission]\ndefault = 'deny'\n[[permission.allow]]\nwhen = 'input.dry_run'");
    rig.list(json!([tool("drop_table", &["table"]), tool("migrate", &["dry_run"])]));
    let input = json!({ "table": "t", "dry_run": true });
    rig.client.send(call(1, "drop_table", input.clone()));
    assert_tool_error(&rig.client.json(), "no rule allows");
    rig.assert_quiet();
    rig.passes_up(call(2, "migrate", input));
}

#[test]
fn requests_that_wait_for_the_list_get_errors_when_the_server_dies() {
    let mut rig = Rig::unlisted(tempfile::tempdir().unwrap(), CONFIG, &[]);
    rig.client.send(format!("{}\n{}", call(1, "a", json!({})), request(2, "ping", json!({}))));
    assert_eq!(rig.server.json()["method"], "tools/list");
    rig.socket.shutdown(std::net::Shutdown::Both).unwrap();
    assert_tool_error(&rig.client.json(), "was not sent");
    assert_eq!(rig.client.json()["error"]["code"], -32603);
}

#[test]
fn the_list_is_fetched_again_once_it_has_changed() {
    let mut rig = unlisted();
    rig.list(json!([tool("write", &["path"])]));
    rig.passes_up(in_app(1, "write"));
    rig.passes_down(notification("notifications/tools/list_changed", json!({})));
    let mut again = stateless(in_app(2, "write"));
    let meta = again["params"]["_meta"].clone();
    again["params"]["_meta"]["progressToken"] = 5.into();
    rig.client.send(again);
    let params = serve_page(&mut rig, json!({ "tools": [tool("write", &["table"])] }));
    assert_eq!(params, json!({ "_meta": meta }));
    assert_tool_error(&rig.client.json(), "no rule allows");
    rig.assert_quiet();
}

#[test]
fn a_list_that_fails_allows_nothing() {
    let mut rig = unlisted();
    rig.client.send(in_app(1, "write"));
    let id = rig.server.json()["id"].take();
    rig.server
        .send(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -1, "message": "no" } }));
    assert_tool_error(&rig.client.json(), "no rule allows");
    rig.assert_quiet();
}

#[test]
fn while_the_list_is_fetched_responses_pass_and_the_rest_keeps_its_order_to_the_end() {
    let mut rig = unlisted();
    rig.client.send(format!("{}\n{MARK}", in_app(1, "write")));
    let id = rig.server.json()["id"].take();
    rig.passes_down(request("s", "ping", json!({})));
    rig.passes_up(response("s", json!({})));
    rig.client.output = None;
    rig.server.send(response(id, json!({ "tools": [tool("write", &["path"])] })));
    assert_eq!((rig.server.json(), rig.server.line()), (in_app(1, "write"), MARK.into()));
}

#[test]
fn the_server_and_not_the_proxy_checks_the_values_of_arguments() {
    let mut rig = Rig::new();
    let broken = json!({ "name": "broken", "inputSchema": { "required": 5 } });
    rig.list(json!([tool("sum", &["n"]), broken, { "name": "any", "inputSchema": true }]));
    for (id, name) in ["sum", "broken", "any"].into_iter().enumerate() {
        rig.passes_up(call(id, name, json!({ "n": 1 })));
    }
}

#[test]
fn hide_denied_leaves_out_what_is_always_denied_to_this_user_on_this_server() {
    let rules = "[[permission.deny]]\ntool = 'drop'\n\
                 [[permission.deny]]\ntool = 'query'\nserver = 'prod'\n\
                 [[permission.deny]]\ntool = 'refund'\nwhen = \"!('finance' in principal.groups)\"";
    let tools = json!(["drop", "query", "refund", "write_file"].map(|name| tool(name, &["path"])));
    assert_eq!(Rig::with(&format!("{CONFIG}\n{rules}")).list(tools.clone()), tools);

    let config = format!("{CONFIG}\n{rules}\n[tools]\nhide_denied = true");
    let mut rig = Rig::with_flags(&config, &["--name", "prod", "--group", "finance"]);
    assert_eq!(rig.list(tools.clone()), json!([tools[2], tools[3]]));
    rig.client.send(call(1, "drop", json!({})));
    assert_tool_error(&rig.client.json(), "denied");
    rig.assert_quiet();
    assert_eq!(Rig::with(&config).list(tools.clone()), json!([tools[1], tools[3]]));
}
