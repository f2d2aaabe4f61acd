//! `--url`, with a server that refuses, is busy or breaks a stream.

use std::time::Duration;

use axum::response::IntoResponse;

use super::*;
use crate::mcp::mock::{Asked, Mock, events, open_events, status, with_header};

/// A proxy in front of a [`Mock`].
pub(super) struct Remote {
    pub(super) client: End,
    pub(super) proxy: Child,
    folder: TempDir,
}

impl Remote {
    pub(super) fn start(server: &Mock, config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tools.lock"), pins::VERSION_1).unwrap();
        let flags = ["--url", &server.url];
        let mut proxy = spawn(proxy_with_flags(folder.path(), config, &flags, &[""; 0]));
        let client = End::new(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
        Self { client, proxy, folder }
    }

    pub(super) fn greeted(server: &Mock, config: &str) -> Self {
        let mut remote = Self::start(server, config);
        let hello = json!({ "protocolVersion": "2025-11-25", "clientInfo": { "name": "me" } });
        assert!(remote.ask(request(0, "initialize", hello))["result"].is_object());
        remote.client.send(notification("notifications/initialized", json!({})));
        remote
    }

    /// The next message that the client gets after it has sent `message`.
    #[track_caller]
    pub(super) fn ask(&mut self, message: Value) -> Value {
        self.client.send(message);
        self.client.json()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.client.output = None;
        self.proxy.wait().unwrap();
    }
}

const RETRYING: &str =
    "[permission]\ndefault = 'allow'\n[retry]\nattempts = 3\nassume_idempotent = 'add'";

pub(super) fn add() -> Value {
    call(1, "add", json!({}))
}

#[test]
fn a_401_or_403_says_that_nothing_ran_and_is_not_retried() {
    for code in [401, 403] {
        let server = Mock::start(move |asked| match &*asked.method {
            "tools/call" => {
                with_header("www-authenticate", r#"Bearer scope="files""#, status(code))
            }
            _ => asked.as_usual(),
        });
        let refusal = Remote::greeted(&server, RETRYING).ask(add());
        for words in ["nothing ran", &code.to_string(), "files"] {
            assert_tool_error(&refusal, words);
        }
        assert!(!refusal.to_string().contains("may have happened"), "{refusal}");
        assert_eq!(server.got("tools/call").len(), 1);
    }
}

#[test]
fn a_401_is_recorded_as_a_failure_and_not_as_our_denial() {
    for (config, refused) in [(CONFIG.into(), "tools/call"), (pins::config(), "tools/list")] {
        let server =
            Mock::start(
                move |asked| {
                    if asked.method == refused { status(401) } else { asked.as_usual() }
                },
            );
        let mut remote = Remote::greeted(&server, &config);
        let refusal = remote.ask(add());
        assert_tool_error(&refusal, "401");
        assert_tool_error(&refusal, "nothing ran");
        remote.client.output = None;
        remote.proxy.wait().unwrap();
        let journal = journal(remote.folder.path());
        assert_eq!((count(&journal, "tool.failed"), count(&journal, "permission.denied")), (1, 0));
        assert!(!json!(journal).to_string().contains(r#""denied""#), "{journal:?}");
        assert_eq!(server.got("tools/call").len(), usize::from(refused == "tools/call"));
    }
}

#[test]
fn a_refused_retry_says_that_nothing_ran_only_if_no_attempt_was_taken() {
    for (first, may_have_run) in [(504, true), (429, false)] {
        let server = Mock::start(move |asked| match (&*asked.method, asked.earlier) {
            ("tools/call", 0) => status(first),
            ("tools/call", _) => status(429),
            _ => asked.as_usual(),
        });
        let failure = Remote::greeted(&server, RETRYING).ask(add()).to_string();
        assert_eq!(failure.contains("may have happened"), may_have_run, "{failure}");
        assert_eq!(failure.contains("nothing ran"), !may_have_run, "{failure}");
        assert_eq!(server.got("tools/call").len(), 3);
    }
}

#[test]
fn a_429_says_that_nothing_ran_and_pauses_that_tool_alone() {
    let server = Mock::start(|asked| match asked.message["params"]["name"].as_str() {
        Some("add") => with_header("retry-after", "3600", status(429)),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, RETRYING);
    for _ in 0..2 {
        let refusal = remote.ask(add());
        assert_tool_error(&refusal, "nothing ran");
        assert_tool_error(&refusal, "try again in 3");
        assert!(!refusal.to_string().contains("may have happened"), "{refusal}");
    }
    assert_eq!(remote.ask(call(2, "other", json!({})))["result"], text("done"));
    assert_eq!(server.got("tools/call").len(), 2);
}

#[test]
fn a_retry_a_greeting_and_the_servers_stream_come_back_after_retry_after() {
    let server = Mock::start(|asked| match (&*asked.method, asked.earlier) {
        ("initialize" | "tools/call" | "GET", 0) => with_header("retry-after", "2", status(429)),
        ("GET", _) => open_events(format!("data: {MARK}\n\n")),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, RETRYING);
    assert_eq!(remote.client.line(), MARK);
    assert_eq!(remote.ask(add())["result"], text("done"));
    for method in ["initialize", "tools/call", "GET"] {
        let [first, second] = &server.got(method)[..] else { panic!("not twice: {method}") };
        assert!(second.at - first.at >= Duration::from_secs(2), "{method}");
    }
}

#[test]
fn a_call_that_may_have_run_says_so_and_is_sent_once() {
    let answers: [fn(&Asked) -> _; 3] =
        [|_| status(500), |_| status(504), |_| events("id: 1\nretry: 1\ndata:\n\n".into())];
    for answer in answers {
        let server = Mock::start(move |asked| match &*asked.method {
            "initialize" => with_header("mcp-session-id", "s", asked.as_usual()),
            "tools/call" => answer(asked),
            "GET" => status(404),
            _ => asked.as_usual(),
        });
        assert_tool_error(&Remote::greeted(&server, CONFIG).ask(add()), "may have happened");
        assert_eq!(server.got("tools/call").len(), 1);
    }
}

#[test]
fn a_stream_is_known_in_any_case_and_is_not_resumed_without_a_session() {
    let server = Mock::start(|asked| match (&*asked.method, asked.earlier) {
        ("tools/call", 0) => events(format!("data: {}\n\n", asked.response(text("streamed")))),
        ("tools/call", _) => events("id: 1\ndata:\n\n".into()),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::start(&server, CONFIG);
    assert_eq!(remote.ask(stateless(add()))["result"], text("streamed"));
    assert_tool_error(&remote.ask(stateless(add())), "sent no response");
    assert!(server.got("GET").is_empty());
}

fn annotated(name: &str, properties: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

#[test]
fn a_tool_with_an_invalid_header_is_left_out() {
    let text = |header: &str| json!({ "type": "string", "x-mcp-header": header });
    let valid = [
        annotated("nested", json!({ "a": { "properties": { "b": text("B") } } })),
        annotated("named so", json!({ "x-mcp-header": { "default": { "x-mcp-header": 1 } } })),
    ];
    let invalid = [
        json!({ "a": text("") }),
        json!({ "a": text("two words") }),
        json!({ "a": text("Same"), "b": text("same") }),
        json!({ "a": { "type": "number", "x-mcp-header": "A" } }),
        json!({ "a": { "items": text("A") } }),
        json!({ "a": { "anyOf": [text("A")] } }),
    ];
    let invalid = invalid.map(|properties| annotated("invalid", properties));
    let tools = [&valid[..], &invalid].concat();
    let server = Mock::start(move |asked| asked.answer(json!({ "tools": tools })));
    let list = Remote::start(&server, CONFIG).ask(stateless(request(1, "tools/list", json!({}))));
    assert_eq!(list["result"]["tools"], json!(valid));
}

#[test]
fn after_a_header_mismatch_the_tools_are_listed_and_the_call_is_sent_with_its_header() {
    let server = Mock::start(|asked| match &*asked.method {
        "tools/list" => {
            let header = if asked.earlier == 0 { "Old" } else { "Region" };
            let tool = annotated("add", json!({ "a": { "x-mcp-header": header } }));
            asked.answer(json!({ "tools": [tool] }))
        }
        _ if asked.header("mcp-param-region") == "eu" => asked.as_usual(),
        _ => {
            let error = json!({ "code": -32020, "message": "Header mismatch" });
            let body = json!({ "jsonrpc": "2.0", "id": asked.message["id"], "error": error });
            (status(400).status(), axum::Json(body)).into_response()
        }
    });
    let mut remote = Remote::start(&server, CONFIG);
    assert_eq!(
        remote.ask(stateless(call(1, "add", json!({ "a": "eu" })))),
        response(1, text("done"))
    );
    assert_eq!(server.got("tools/call").len(), 2);
    assert_tool_error(&remote.ask(stateless(add())), "Header mismatch");
}

#[test]
fn the_session_is_ended_even_if_the_last_request_was_cancelled() {
    let server = Mock::start(|asked| match &*asked.method {
        "initialize" => with_header("mcp-session-id", "s", asked.as_usual()),
        "tools/call" => open_events(format!("data: {MARK}\n\n")),
        _ => asked.as_usual(),
    });
    let mut remote = Remote::greeted(&server, CONFIG);
    assert_eq!(remote.ask(add())["method"], "mark");
    remote.client.send(cancel(1));
    drop(remote);
    assert_eq!((server.got("notifications/cancelled").len(), server.got("DELETE").len()), (1, 1));
}

#[test]
fn a_server_on_this_machine_is_not_reached_through_http_proxy() {
    let [server, between] = [(); 2].map(|()| Mock::start(Asked::as_usual));
    let folder = tempfile::tempdir().unwrap();
    let mut proxy = proxy_with_flags(folder.path(), CONFIG, &["--url", &server.url], &[""; 0]);
    proxy.env("HTTP_PROXY", &between.url).env_remove("NO_PROXY").env_remove("no_proxy");
    let mut proxy = spawn(proxy);
    let mut client = End::new(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
    client.send(request(1, "ping", json!({})));
    assert_eq!(client.json(), response(1, json!({})));
    drop(client);
    proxy.wait().unwrap();
    assert_eq!((server.got("ping").len(), between.got("ping").len()), (1, 0));
}
