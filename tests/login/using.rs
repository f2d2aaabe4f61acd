//! The proxy's use of a login.

use std::sync::Arc;

use axum::http::StatusCode;
use tokio::sync::Semaphore;

use super::*;

fn advice(rig: &Rig) -> String {
    format!("run `tower-tool login --url {}", rig.mock.url)
}

#[test]
fn a_running_proxy_names_the_command_and_follows_a_login_and_a_logout() {
    let rig = Rig::new();
    let mut proxy = rig.proxy_to(&rig.mock.url);
    assert_has(&proxy.initialize(), &advice(&rig));
    rig.log_in(&[]).unwrap();
    assert_has(&proxy.initialize(), "serverInfo");
    assert_has(&proxy.call("look"), "ran, and knows [REDACTED] and [REDACTED]");

    let log_out = || rig.run(&["logout", "--url", &format!("{}/", rig.mock.url)]).unwrap();
    assert!(log_out().starts_with("Logged out") && rig.files().is_empty());
    assert_has(&proxy.call("look"), &advice(&rig));
    assert_has(&log_out(), "not logged in");
    assert_has(&proxy.end(), &advice(&rig));
    let server = rig.mock.server();
    let revoked =
        Vec::from_iter(server.sent_to("/revoke").iter().map(|sent| sent.fields["token"].clone()));
    assert_eq!((revoked, server.tools_run), (vec![token("refresh", 1), token("access", 1)], 1));
}

/// In the file of a client that is no coding agent.
fn set_up_server(rig: &Rig, flags: &[&str]) {
    let server = json!({ "command": "tower-tool", "args": ([&["proxy"], flags].concat()) });
    let applications =
        if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let folder = rig.home.path().join(applications).join("Claude");
    fs::create_dir_all(&folder).unwrap();
    let servers = json!({ "mcpServers": { "tracker": server } });
    fs::write(folder.join("claude_desktop_config.json"), servers.to_string()).unwrap();
}

#[test]
fn doctor_asks_for_no_login_to_a_server_that_was_dropped_or_got_a_key() {
    let rig = Rig::new();
    let asks = || rig.run(&["doctor"]).unwrap_or_else(|said| said).contains(&advice(&rig));
    rig.proxy_to(&rig.mock.url).initialize();
    set_up_server(&rig, &["--", "cat"]);
    assert!(!asks());
    set_up_server(&rig, &[&format!("--url={}", rig.mock.url)]);
    assert!(asks());
    rig.run(&["proxy", "--url", &rig.mock.url, "--bearer-env", "THE_SECRET"]).unwrap();
    assert!(!asks());
}

#[test]
fn a_rotated_token_is_kept_from_an_answer_with_unusual_types() {
    let rig = Rig::logged_in();
    for (number, life) in [(2, json!("3599")), (3, json!(3599.5))] {
        rig.mock.server().token_fields = json!({ "expires_in": life, "scope": ["read"] });
        rig.mock.server().expire_tokens();
        rig.proxy();
        let login: Value = serde_json::from_slice(&fs::read(&rig.files()[0]).unwrap()).unwrap();
        assert_eq!(login["grant"]["refresh_token"], token("refresh", number));
        assert_eq!(login["grant"]["expires_in"], 3599);
    }
}

#[test]
fn the_command_can_be_found_when_the_client_hides_the_error() {
    let rig = Rig::new();
    set_up_server(&rig, &["--url", &rig.mock.url]);
    let shown =
        || ["login", "doctor"].map(|command| rig.run(&[command]).unwrap_or_else(|said| said));
    assert_has(&shown()[0], "There are no logins");
    assert_has(&rig.proxy_to(&rig.mock.url).initialize(), "`tower-tool login` alone");
    shown().iter().for_each(|said| assert_has(said, &advice(&rig)));
    rig.log_in(&[]).unwrap();
    assert!(shown().iter().all(|said| !said.contains(&advice(&rig))));
    assert_has(&shown()[0], &format!("There is a login to {}", rig.mock.url));
    assert_has(&rig.run(&["login", "--scope", "a"]).unwrap_err(), "--url");
}

#[test]
fn a_call_that_needs_more_scope_names_the_command_that_gets_it() {
    let rig = Rig::new();
    rig.log_in(&["--scope", "earlier"]).unwrap();
    let mut proxy = rig.proxy();
    let refusal = proxy.call("change");
    assert_has(&refusal, &format!("{} --scope='files:write admin'`", advice(&rig)));
    assert_eq!(rig.mock.server().tools_run, 0);
    let said = rig.log_in(&["--scope=files:write admin"]).unwrap();
    assert_has(&said, "Scopes: read earlier files:write admin");
    assert_has(&proxy.call("change"), "ran");
}

#[test]
fn the_advice_holds_no_query_and_no_command_of_the_server() {
    let rig = Rig::new();
    rig.mock.server().challenge = r#"Bearer scope="a`; echo $(b)""#.into();
    let refusal = rig.proxy_to(&format!("{}?tenant=sesame", rig.mock.url)).initialize();
    assert_has(&refusal, "/mcp?...'` in a terminal, with the whole address");
    assert!(!refusal.contains("sesame"), "{refusal}");
}

#[test]
fn a_token_goes_to_no_other_address() {
    let (rig, other) = (Rig::logged_in(), Mock::start());
    rig.mock.server().requests.clear();
    for url in
        [other.url.clone(), format!("{}/b", rig.mock.url), format!("{}?tenant=b", rig.mock.url)]
    {
        assert_has(&rig.proxy_to(&url).initialize(), "error");
    }
    for server in [rig.mock.server(), other.server()] {
        assert!(!server.requests.is_empty());
        assert!(server.requests.iter().all(|request| request.authorization.is_empty()));
    }
}

#[test]
fn a_token_is_refreshed_before_it_expires_and_after_a_refusal() {
    let rig = Rig::logged_in();
    let mut proxy = rig.proxy();
    rig.age_login(3590);
    assert_has(&proxy.call("look"), "ran");
    let last_token = || rig.mock.server().requests.last().unwrap().authorization.clone();
    assert_has(&last_token(), &token("access", 2));
    rig.mock.server().expire_tokens();
    assert_has(&proxy.call("look"), "ran");
    assert_has(&last_token(), &token("access", 3));

    let recorded =
        proxy.end() + &fs::read_to_string(rig.home.path().join("journal.jsonl")).unwrap();
    assert!(recorded.contains("[REDACTED]") && !recorded.contains("of-the-mock"), "{recorded}");
    let server = rig.mock.server();
    let resources = Vec::from_iter(server.refreshes().iter().map(|sent| &sent.fields["resource"]));
    assert_eq!((resources, server.tools_run), (vec![&server.origin; 2], 2));
}

#[test]
fn a_refresh_token_that_is_not_rotated_is_kept() {
    let rig = Rig::logged_in();
    rig.mock.server().token_fields["refresh_token"] = Value::Null;
    rig.mock.server().expire_tokens();
    rig.proxy();
    let login: Value = serde_json::from_slice(&fs::read(&rig.files()[0]).unwrap()).unwrap();
    assert_eq!(login["grant"]["access_token"], token("access", 2));
    assert_eq!(login["grant"]["refresh_token"], token("refresh", 1));
}

/// Makes the next refresh wait, and has each proxy meet a 401 meanwhile.
fn refuse_all(rig: &Rig, proxies: &mut [Proxy]) -> Arc<Semaphore> {
    let gate = Arc::new(Semaphore::new(0));
    {
        let mut server = rig.mock.server();
        server.gate = Some(gate.clone());
        server.expire_tokens();
        server.requests.clear();
    }
    proxies.iter_mut().for_each(|proxy| proxy.send("tools/call", json!({ "name": "look" })));
    wait_until(|| {
        let server = rig.mock.server();
        server.sent_to("/mcp").len() == proxies.len() && !server.refreshes().is_empty()
    });
    gate
}

#[test]
fn several_proxies_share_one_refresh() {
    let rig = Rig::logged_in();
    let mut proxies = [(); 6].map(|()| rig.proxy());
    for _ in 0..3 {
        refuse_all(&rig, &mut proxies).add_permits(1);
        proxies.iter_mut().for_each(|proxy| assert_has(&proxy.answer(), "ran"));
        assert_eq!(rig.mock.server().refreshes().len(), 1);
    }
}

#[test]
fn a_proxy_that_is_killed_during_a_refresh_holds_up_no_other() {
    let rig = Rig::logged_in();
    let [killed, mut other] = [(); 2].map(|()| rig.proxy());
    rig.mock.server().token_error = Some((StatusCode::SERVICE_UNAVAILABLE, Value::Null));
    let mut killed = [killed];
    let gate = refuse_all(&rig, &mut killed);
    killed[0].process.kill().unwrap();
    rig.mock.server().token_error = None;
    gate.add_permits(1);
    assert_has(&other.call("look"), "ran");
}

#[test]
fn a_proxy_that_is_told_to_end_still_saves_a_rotated_token() {
    let rig = Rig::logged_in();
    let mut proxies = [rig.proxy()];
    let gate = refuse_all(&rig, &mut proxies);
    let [mut proxy] = proxies;
    let id = rustix::process::Pid::from_child(&proxy.process);
    rustix::process::kill_process(id, rustix::process::Signal::TERM).unwrap();
    proxy.answer();
    gate.add_permits(1);
    proxy.end();
    assert_has(&fs::read_to_string(&rig.files()[0]).unwrap(), &token("refresh", 2));
}

#[test]
fn an_outage_of_the_authorization_server_loses_no_login() {
    let rig = Rig::logged_in();
    let mut proxy = rig.proxy();
    let busy = json!({ "error": format!("busy with {}", token("refresh", 1)) });
    rig.mock.server().token_error = Some((StatusCode::SERVICE_UNAVAILABLE, busy));
    rig.age_login(3541);
    assert_has(&proxy.call("look"), "ran");
    rig.age_login(3601);
    assert_has(
        &proxy.call("look"),
        "cannot refresh the login: the authorization server answered with HTTP 503",
    );
    assert_eq!(rig.mock.server().tools_run, 1);
    rig.mock.server().token_error = None;
    assert_has(&proxy.call("look"), "ran");
}

#[test]
fn a_login_that_the_server_has_ended_is_tried_once_and_then_names_the_command() {
    let rig = Rig::logged_in();
    let mut proxy = rig.proxy();
    rig.mock.server().token_error =
        Some((StatusCode::BAD_REQUEST, json!({ "error": "invalid_grant" })));
    rig.mock.server().expire_tokens();
    assert_has(&proxy.call("look"), &format!("to log in again, {}", advice(&rig)));
    rig.age_login(3601);
    assert_has(
        &proxy.call("look"),
        &format!("the login has expired; to log in again, {}", advice(&rig)),
    );
    let server = rig.mock.server();
    assert_eq!((server.refreshes().len(), server.tools_run), (1, 0));
}

#[test]
fn pin_uses_the_login() {
    let rig = Rig::new();
    fs::write(
        rig.home.path().join("policy.toml"),
        "permission.default = 'allow'\ntools.pin = 'tools.lock'",
    )
    .unwrap();
    let pin = || rig.run(&["pin", "--config", "policy.toml", "--url", &rig.mock.url]);
    assert_has(&pin().unwrap_err(), &advice(&rig));
    rig.log_in(&[]).unwrap();
    assert_has(&pin().unwrap(), "Pinned 1 tools");
}
