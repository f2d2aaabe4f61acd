//! `--url`, with a server that restarts. tests/interop restarts the official SDK's servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use axum::response::{IntoResponse, Response};

use super::remote::{Remote, add};
use super::*;
use crate::mcp::mock::{Asked, Mock, events, greeting, open_events, status, with_header};

/// A server that knows only the session of its present life, and answers any other with `unknown`.
/// Gives what restarts it.
fn restarting(
    unknown: u16,
    respond: impl Fn(&Asked, u8) -> Response + Send + Sync + 'static,
) -> (Mock, impl Fn()) {
    let lives = Arc::new(AtomicU8::new(0));
    let restarts = lives.clone();
    let server = Mock::start(move |asked| {
        let life = lives.load(Ordering::SeqCst);
        match &*asked.method {
            "initialize" => with_header("mcp-session-id", &life.to_string(), respond(asked, life)),
            _ if asked.header("mcp-session-id") == life.to_string() => respond(asked, life),
            _ => status(unknown),
        }
    });
    (server, move || _ = restarts.fetch_add(1, Ordering::SeqCst))
}

/// The server's own error for `asked`, under an HTTP status.
fn refusal(asked: &Asked, http: u16, code: i32) -> Response {
    let error = json!({ "code": code, "message": "not here" });
    let body = json!({ "jsonrpc": "2.0", "id": asked.message["id"], "error": error });
    (status(http).status(), axum::Json(body)).into_response()
}

#[test]
fn a_server_that_answers_a_call_with_400_or_404_keeps_its_session_and_gets_the_call_once() {
    for (http, has_ping) in [(404, true), (404, false), (400, false)] {
        let (server, _) = restarting(404, move |asked, _| match &*asked.method {
            "tools/call" => refusal(asked, http, -32002),
            "ping" if !has_ping => refusal(asked, http, -32601),
            _ => asked.as_usual(),
        });
        let answer = Remote::greeted(&server, CONFIG).ask(add());
        assert_eq!((server.got("initialize").len(), server.got("tools/call").len()), (1, 1));
        assert_eq!(answer["error"]["message"], "not here");
    }
}

#[test]
fn a_subscription_that_always_fails_after_a_restart_does_not_block_the_calls() {
    let (server, restart) = restarting(404, |asked, life| match (&*asked.method, life) {
        ("resources/subscribe", 1) => status(500),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, CONFIG);
    remote.ask(request(1, "resources/subscribe", json!({ "uri": "a:gone" })));
    restart();
    assert_eq!(remote.ask(add())["result"], text("done"));
}

#[test]
fn the_proxy_ends_if_the_server_comes_back_and_refuses_the_greeting_with_400() {
    let (server, restart) = restarting(404, |asked, life| match life {
        0 => asked.as_usual(),
        _ => refusal(asked, 400, -32022),
    });
    let mut remote = Remote::greeted(&server, CONFIG);
    assert_eq!(remote.ask(add())["result"], text("done"));
    restart();
    let refusal = remote.ask(request(1, "ping", json!({})));
    assert!(refusal.to_string().contains("refused the client's greeting"), "{refusal}");
    assert_eq!(remote.proxy.wait().unwrap().code(), Some(1));
}

#[test]
fn a_new_session_gets_the_greeting_the_level_and_the_subscriptions_and_then_the_call() {
    for unknown in [404, 400] {
        let (server, restart) = restarting(unknown, |asked, _| asked.as_usual());
        let mut remote = Remote::greeted(&server, CONFIG);
        for (method, params) in [
            ("logging/setLevel", json!({ "level": "info" })),
            ("logging/setLevel", json!({ "level": "debug" })),
            ("resources/subscribe", json!({ "uri": "a:kept" })),
            ("resources/subscribe", json!({ "uri": "a:left" })),
            ("resources/unsubscribe", json!({ "uri": "a:left" })),
            ("tools/list", json!({})),
        ] {
            assert!(remote.ask(request(1, method, params))["result"].is_object());
        }
        restart();
        assert_eq!(remote.ask(add()), response(1, text("done")));

        let greetings = server.got("initialize");
        assert_eq!(greetings[0].message["params"], greetings[1].message["params"]);
        let renewed =
            server.all(|asked| asked.header("mcp-session-id") == "1" && asked.method != "GET");
        let renewed =
            renewed.iter().map(|asked| format!("{} {}", asked.method, asked.message["params"]));
        let expected = [
            "notifications/initialized {}",
            r#"logging/setLevel {"level":"debug"}"#,
            r#"resources/subscribe {"uri":"a:kept"}"#,
            "tools/list {}",
            &format!("tools/call {}", add()["params"]),
        ];
        assert_eq!(Vec::from_iter(renewed), expected);

        restart();
        assert_eq!(remote.ask(request(2, "ping", json!({}))), response(2, json!({})));
    }
}

#[test]
fn a_tool_that_the_restart_has_changed_never_runs_under_a_pin() {
    let (server, restart) = restarting(404, |asked, life| match &*asked.method {
        "tools/list" if life == 0 => asked.answer(json!({ "tools": [pins::add()] })),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, &pins::config());
    assert_eq!(remote.ask(add())["result"], text("done"));
    restart();
    (0..20).for_each(|id| remote.client.send(call(id, "add", json!({}))));
    (0..20)
        .for_each(|_| assert_tool_error(&remote.client.json(), "has changed since it was pinned"));
    assert!(server.got("tools/call").iter().all(|call| call.header("mcp-session-id") == "0"));
}

#[test]
fn requests_fail_unsent_while_no_session_can_begin_and_work_once_one_can() {
    let (server, restart) = restarting(404, |asked, life| match life {
        1 => status(503),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, CONFIG);
    assert_eq!(remote.ask(add())["result"], text("done"));
    restart();
    assert_tool_error(&remote.ask(add()), "nothing ran");
    restart();
    assert_eq!(remote.ask(add())["result"], text("done"));
}

#[test]
fn the_end_of_the_servers_stream_shows_a_restart_and_its_questions_are_withdrawn() {
    let (server, restart) = restarting(404, |asked, life| match (&*asked.method, life) {
        ("GET", 0) if asked.earlier == 0 => {
            events(format!("data: {}\n\n", request(7, "roots/list", json!({}))))
        }
        ("GET", 0) => events(String::new()),
        ("GET", _) => open_events(format!("data: {MARK}\n\n")),
        _ => asked.as_usual(),
    });
    let remote = Remote::greeted(&server, CONFIG);
    assert_eq!(remote.client.json()["method"], "roots/list");
    restart();
    assert_eq!(remote.client.json()["params"]["requestId"], 7);
    assert_eq!(remote.client.line(), MARK);
}

#[test]
fn the_proxy_ends_if_the_server_comes_back_with_another_version() {
    let (server, restart) = restarting(404, |asked, life| match (&*asked.method, life) {
        ("initialize", 1) => asked.answer(greeting("2025-03-26")),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, CONFIG);
    assert_eq!(remote.ask(add())["result"], text("done"));
    restart();
    let refusal = remote.ask(request(1, "ping", json!({})));
    assert!(refusal["error"]["message"].to_string().contains("another version"), "{refusal}");
    assert_eq!(remote.proxy.wait().unwrap().code(), Some(1));
}

#[test]
fn a_subscription_with_no_session_is_made_again_and_the_client_is_told_to_list() {
    let meta = json!({ "io.modelcontextprotocol/subscriptionId": 9 });
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    let params = json!({ "_meta": meta, "notifications": filter["notifications"] });
    let agreed = notification("notifications/subscriptions/acknowledged", params);
    let stream = format!("data: {agreed}\n\n");
    let server = Mock::start(move |asked| match asked.earlier {
        0 => events(stream.clone()),
        1 => status(502),
        _ => open_events(stream.clone()),
    });
    let mut remote = Remote::start(&server, CONFIG);
    assert_eq!(remote.ask(stateless(request(9, "subscriptions/listen", filter))), agreed);
    let changed = notification("notifications/tools/list_changed", json!({ "_meta": meta }));
    assert_eq!(remote.client.json(), changed);
}
