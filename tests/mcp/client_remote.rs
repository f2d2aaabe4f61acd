//! `McpClient`, with a remote server that wants a token, is busy, restarts or speaks another version.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;
use tower::BoxError;
use tower_tool::layer::RetryLayer;
use tower_tool::mcp::{McpClient, TokenSource};
use tower_tool::{ErrorKind, Runtime};

use crate::mcp::client::{run, start};
use crate::mcp::eventually;
use crate::mcp::mock::{Mock, greeting, open_events, status, with_header};

const CHALLENGE: &str = r#"Bearer error="invalid_token""#;

/// Its tokens are numbered, and each refresh gives the next.
#[derive(Default)]
struct Numbered(Mutex<u32>);

fn token(number: u32) -> String {
    format!("plain-token-{number}")
}

impl TokenSource for Numbered {
    async fn token(&self) -> Result<Option<String>, BoxError> {
        Ok(Some(token(*self.0.lock().unwrap())))
    }

    async fn refresh(&self, refused: Option<&str>, challenge: &str) -> Result<(), BoxError> {
        let mut number = self.0.lock().unwrap();
        assert_eq!((refused, challenge), (Some(&*token(*number)), CHALLENGE));
        *number += 1;
        Ok(())
    }

    fn advice(&self, _: &str) -> Option<String> {
        Some("log in again".into())
    }
}

fn client(server: &Mock) -> McpClient {
    McpClient::http("remote", &server.url)
}

async fn refusal(client: McpClient) -> String {
    Runtime::builder().plugin(client).start().await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_401_refreshes_the_token_once_and_no_error_shows_a_token() {
    let server = Mock::start(|asked| match (&*asked.method, asked.earlier) {
        ("tools/call", 0 | 2..) => {
            let error = json!({ "code": 1, "message": asked.header("authorization")[7..] });
            let body = axum::Json(json!({ "jsonrpc": "2.0", "id": null, "error": error }));
            let refusal = axum::response::IntoResponse::into_response((status(401).status(), body));
            with_header("www-authenticate", CHALLENGE, refusal)
        }
        _ => asked.as_usual(),
    });
    let runtime = start(client(&server).token_source(Numbered::default())).await;
    assert_eq!(run(&runtime, "add", json!({})).await.unwrap().to_text(), "done");

    let error = run(&runtime, "add", json!({})).await.unwrap_err();
    let text = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert!(text.contains("nothing ran") && text.ends_with("; log in again"), "{text}");
    assert!(text.contains("invalid_token") && !text.contains("plain-token"), "{text}");
    let calls = server.got("tools/call");
    let sent = Vec::from_iter(calls.iter().map(|call| call.header("authorization")));
    assert_eq!(sent, [0, 1, 1, 2].map(|number| format!("Bearer {}", token(number))));
}

#[tokio::test]
async fn a_401_ends_the_retries_and_does_not_hide_an_attempt_that_may_have_run() {
    let server = Mock::start(|asked| match (&*asked.method, asked.earlier) {
        ("tools/call", 0) => status(504),
        ("tools/call", _) => status(401),
        _ => asked.as_usual(),
    });
    let retrying = Runtime::builder().layer(RetryLayer::new(5).assume_idempotent("add"));
    let runtime = retrying.plugin(client(&server)).start().await.unwrap();
    let text = run(&runtime, "add", json!({})).await.unwrap_err().to_string();
    assert!(text.contains("may have happened") && !text.contains("nothing ran"), "{text}");
    assert_eq!(server.got("tools/call").len(), 2);
}

#[tokio::test]
async fn a_fixed_header_wins_over_the_source() {
    let server = Mock::start(|asked| asked.as_usual());
    let client = client(&server).header("Authorization", "Basic abc");
    start(client.token_source(Numbered::default())).await.shutdown().await;
    assert!(server.all(|asked| asked.header("authorization") != "Basic abc").is_empty());
}

#[tokio::test]
async fn a_token_follows_neither_a_redirect_nor_an_endpoint_to_another_origin() {
    let other = Mock::start(|asked| asked.as_usual());
    let url = other.url.clone();
    let redirecting = Mock::start(move |_| with_header("location", &url, status(307)));
    let url = other.url.clone();
    let pointing = Mock::start(move |asked| match &*asked.method {
        "GET" => open_events(format!("event: endpoint\ndata: {url}\n\n")),
        _ => status(405),
    });
    for (server, why) in [(redirecting, "307"), (pointing, "another origin")] {
        let error = refusal(client(&server).token_source(Numbered::default())).await;
        assert!(error.contains(why), "{error}");
    }
    assert!(other.all(|_| true).is_empty());
}

#[tokio::test]
async fn a_busy_server_is_left_alone_for_as_long_as_it_says_in_seconds_or_by_a_date() {
    for until in ["600", "Sun, 06 Nov 1994 08:59:37 GMT"] {
        let server = Mock::start(move |asked| match &*asked.method {
            "tools/call" => {
                let busy = with_header("retry-after", until, status(429));
                with_header("date", "Sun, 06 Nov 1994 08:49:37 GMT", busy)
            }
            _ => asked.as_usual(),
        });
        let runtime = start(client(&server)).await;
        let first = run(&runtime, "add", json!({})).await.unwrap_err();
        assert_eq!(first.retry_after(), Some(Duration::from_secs(600)));
        assert!(first.to_string().ends_with("try again in 600 s"), "{first}");
        let second = run(&runtime, "add", json!({})).await.unwrap_err();
        assert_eq!((first.kind(), second.kind()), (ErrorKind::Overloaded, ErrorKind::Overloaded));
        assert_eq!(server.got("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn a_call_goes_on_in_a_new_session() {
    let server = Mock::start(|asked| match &*asked.method {
        "initialize" => with_header("mcp-session-id", &asked.earlier.to_string(), asked.as_usual()),
        "tools/call" if asked.header("mcp-session-id") == "0" => status(404),
        _ => asked.as_usual(),
    });
    let runtime = start(client(&server)).await;
    assert_eq!(run(&runtime, "add", json!({})).await.unwrap().to_text(), "done");
    assert_eq!((server.got("initialize").len(), server.got("tools/call").len()), (2, 2));
}

#[tokio::test]
async fn an_unknown_version_is_refused_in_both_families() {
    for is_stateless in [false, true] {
        let server = Mock::start(move |asked| match (&*asked.method, is_stateless) {
            ("initialize", false) => asked.answer(greeting("1999-01-01")),
            ("server/discover", true) => {
                asked.answer(json!({ "supportedVersions": ["1999-01-01"] }))
            }
            _ => status(400),
        });
        let error = refusal(client(&server)).await;
        assert!(error.contains("unknown protocol version") && error.contains("1999"), "{error}");
    }
}

#[tokio::test]
async fn a_bare_400_leads_to_discovery_and_a_stale_list_is_fetched_again() {
    let server = Mock::start(|asked| match &*asked.method {
        "initialize" => status(400),
        "server/discover" => asked.answer(
            json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } }),
        ),
        "tools/list" => {
            let name = if asked.earlier == 0 { "old" } else { "new" };
            asked.answer(json!({ "tools": [{ "name": name }], "ttlMs": 0 }))
        }
        _ => asked.as_usual(),
    });
    let runtime = start(client(&server)).await;
    let has_new = async || runtime.tools().iter().map(|tool| tool.name()).eq(["new"]);
    eventually("the list was fetched again", has_new).await;
}
