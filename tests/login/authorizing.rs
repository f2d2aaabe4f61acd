//! From the command to the tokens.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use axum::http::StatusCode;
use url::Url;

use super::mock::{METADATA, RESOURCE, Server};
use super::*;

#[test]
fn both_requests_name_the_resource_and_use_pkce() {
    let rig = Rig::new();
    assert_has(&rig.log_in(&["--scope", "extra"]).unwrap(), "Scopes: read extra");
    let server = rig.mock.server();
    let [asked, exchanged] = ["/authorize", "/token"].map(|path| &server.sent_to(path)[0].fields);
    assert_eq!([&asked["resource"], &exchanged["resource"]], [&server.origin; 2]);
    assert_eq!([&asked["client_id"], &asked["code_challenge_method"]], ["made", "S256"]);
    assert!(
        exchanged["code_verifier"].len() >= 43
            && asked["redirect_uri"].starts_with("http://127.0.0.1:")
    );
}

#[test]
fn metadata_is_also_found_at_the_well_known_address_and_by_openid_discovery() {
    let rig = Rig::new();
    {
        let mut server = rig.mock.server();
        server.challenge = "Bearer".into();
        for (from, to) in [
            (RESOURCE, "/.well-known/oauth-protected-resource/mcp"),
            (METADATA, "/.well-known/openid-configuration"),
        ] {
            let mut document = server.documents.remove(from).unwrap();
            document["scopes_supported"] = json!(["listed"]);
            server.documents.insert(to.into(), document);
        }
    }
    assert_has(&rig.log_in(&[]).unwrap(), "Scopes: listed");
    assert_has(&rig.proxy().call("look"), "ran");
}

#[test]
fn a_server_that_breaks_the_spec_gets_no_login() {
    const PKCE: &str = "code_challenge_methods_supported";
    type Spoil = fn(&mut Server);
    let cases: [(Spoil, &str); 11] = [
        (|server| server.metadata()[PKCE] = Value::Null, "does not announce PKCE"),
        (|server| server.metadata()[PKCE] = json!(["plain"]), "does not announce PKCE"),
        (|server| server.metadata()["issuer"] = "https://other.invalid".into(), "issuer mismatch"),
        (
            |server| server.metadata()["token_endpoint"] = "http://plain.invalid/t".into(),
            "not https",
        ),
        (|server| server.metadata()["authorization_endpoint"] = "file:///page".into(), "not https"),
        (|server| server.metadata()["registration_endpoint"] = Value::Null, "--client-id"),
        (|server| server.documents.clear(), "--header-env"),
        (
            |server| {
                server.documents.get_mut(RESOURCE).unwrap()["resource"] =
                    "https://other.invalid".into()
            },
            "resource mismatch",
        ),
        (|server| server.answer_fields = vec![("iss", String::new())], "names no issuer"),
        (
            |server| {
                server.answer_fields =
                    vec![("iss", "https://other.invalid".into()), ("error", "x".into())]
            },
            "comes from the issuer",
        ),
        (
            |server| {
                server.answer_fields = vec![
                    ("error", "access_denied".into()),
                    ("error_description", "\u{1b}[2Jno".into()),
                ]
            },
            r"refused the login with `access_denied`: \u{1b}[2Jno",
        ),
    ];
    for (spoil, cause) in cases {
        let rig = Rig::new();
        spoil(&mut rig.mock.server());
        assert_has(&rig.log_in(&[]).expect_err(cause), cause);
        assert!(
            rig.mock.server().sent_to("/token").is_empty() && rig.files().is_empty(),
            "{cause}"
        );
    }
}

#[test]
fn a_failed_login_quotes_no_secret_and_leaves_the_earlier_one() {
    let rig = Rig::logged_in();
    let before = fs::read(&rig.files()[0]).unwrap();
    rig.mock.server().token_fields["token_type"] = "DPoP".into();
    assert_has(&rig.log_in(&[]).unwrap_err(), "MCP needs `Bearer`");
    let error = json!({ "error": "invalid_grant", "error_description": format!("used {}", token("code", 0)) });
    rig.mock.server().token_error = Some((StatusCode::BAD_REQUEST, error));
    assert_has(&rig.log_in(&[]).unwrap_err(), "used [REDACTED]");
    assert_eq!(fs::read(&rig.files()[0]).unwrap(), before);
}

#[test]
fn a_bad_flag_fails_before_the_browser_and_shows_no_secret() {
    let rig = Rig::new();
    let with_password = rig.mock.url.replace("//", "//ann:sesame@");
    for (flags, cause) in [
        (&["http://plain.invalid/mcp?key=sesame"][..], "https://"),
        (&["tracker.invalid/mcp"], "https://"),
        (&[&with_password], "no user and password"),
        (&[&rig.mock.url, "--client-id", "a", "--client-secret-env", "sesame"], "is not set"),
        (&[&rig.mock.url, "--redirect-uri", "https://other.invalid/"], "on this machine"),
    ] {
        let said = rig.run(&[&["login", "--no-browser", "--url"], flags].concat()).unwrap_err();
        assert!(said.contains(cause) && !said.contains("sesame"), "{said}");
    }
}

#[test]
fn only_the_answer_with_our_state_ends_the_wait() {
    let rig = Rig::new();
    let login = rig.begin_login(&[]);
    let answer = Url::parse(&rig.consent(login.page.as_ref().unwrap())).unwrap();
    let _idle = TcpStream::connect(("127.0.0.1", answer.port().unwrap())).unwrap();
    for other in ["/favicon.ico", "?code=planted&state=guessed", "?code=planted", "?error=stop"] {
        assert_eq!(rig.get(answer.join(other).unwrap().as_str()).status(), 400);
    }
    assert_eq!(rig.get(answer.as_str()).status(), 200);
    login.end().unwrap();
    assert_eq!(rig.mock.server().sent_to("/token")[0].fields["code"], token("code", 0));
}

#[test]
fn the_address_can_be_pasted_from_another_machine() {
    let rig = Rig::new();
    let mut login = rig.begin_login(&[]);
    let page = login.page.clone().unwrap();
    let answer = rig.consent(&page);
    for mistake in ["", "what?", &page, &answer.replace("state=", "state=old")] {
        login.paste(mistake);
    }
    login.paste(&format!("  {}\r", answer.trim_start_matches("http://")));
    assert_eq!(login.end().unwrap().matches("that is not the answer").count(), 3);
    assert_has(&rig.proxy().call("look"), "ran");
}

#[cfg(target_os = "linux")]
#[test]
fn a_browser_is_opened_and_no_terminal_is_needed() {
    let rig = Rig::new();
    let (browser, opened) = (rig.home.path().join("browser"), rig.home.path().join("opened"));
    fs::write(&browser, "#!/bin/sh\nprintf %s \"$1\" > draft && mv draft opened\n").unwrap();
    fs::set_permissions(&browser, fs::Permissions::from_mode(0o700)).unwrap();
    let mut command = rig.command(&["login", "--url", &rig.mock.url]);
    command.env("BROWSER", &browser).stdin(Stdio::null());
    let login = Login::start(command);
    wait_until(|| opened.exists());
    rig.get(&rig.consent(&fs::read_to_string(opened).unwrap()));
    assert_has(&login.end().unwrap(), "Logged in");
}

#[test]
fn a_client_that_was_registered_ahead_is_kept_for_its_issuer_alone() {
    let rig = Rig::new();
    rig.mock.server().metadata()["registration_endpoint"] = Value::Null;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let uri = format!("http://127.0.0.1:{port}");
    rig.log_in(&[
        "--client-id",
        "ours",
        "--client-secret-env",
        "THE_SECRET",
        "--redirect-uri",
        &uri,
    ])
    .unwrap();
    for method in ["client_secret_basic", "client_secret_post"] {
        rig.mock.server().metadata()["token_endpoint_auth_methods_supported"] = json!([method]);
        rig.log_in(&[]).unwrap();
        rig.mock.server().expire_tokens();
        assert_has(&rig.proxy().call("look"), "ran");

        let server = rig.mock.server();
        let [.., exchange, refresh] = server.sent_to("/token")[..] else { panic!("too few") };
        assert_eq!(exchange.fields["redirect_uri"], uri);
        for request in [exchange, refresh] {
            let posted = request.fields.get("client_secret").map_or("", String::as_str);
            let expected = match method {
                "client_secret_basic" => ["Basic b3VyczpwbGFpbit3b3JkcyUyQm1vcmU=", ""],
                _ => ["", "plain words+more"],
            };
            assert_eq!([&*request.authorization, posted], expected);
        }
    }

    let other = Mock::start();
    let issuers = json!([other.server().origin]);
    rig.mock.server().documents.get_mut(RESOURCE).unwrap()["authorization_servers"] = issuers;
    rig.log_in(&[]).unwrap();
    let server = other.server();
    let exchange = server.sent_to("/token")[0];
    assert_eq!([&exchange.fields["client_id"], &exchange.authorization], ["made", ""]);
    assert!(!exchange.fields.contains_key("client_secret"));
}
