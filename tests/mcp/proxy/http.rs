//! `--url`. tests/interop has the TypeScript server, and TLS.

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use axum::routing::post;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};

use super::*;
use crate::mcp::remote::Http;
use crate::mcp::{eventually, fixture};

const KEY: &str = "open sesame";

fn proxy_to(folder: &Path, url: &str, header: &str, value: &str) -> Command {
    let flags = ["--url", url, "--header-env", header];
    let mut command = proxy_with_flags(folder, CONFIG, &flags, &[""; 0]);
    command.env("THE_KEY", value);
    command
}

#[tokio::test]
async fn rules_hold_and_the_header_is_sent_but_never_shown_in_both_families_of_versions() {
    for lifecycle in [
        ClientLifecycleMode::Initialize,
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (folder, server) = (folder.path(), Http::start(folder.path()));
        let proxy = fixture::child(proxy_to(folder, &server.url, "X-Key=THE_KEY", KEY));
        let client = ().serve_with_lifecycle(proxy, lifecycle).await.unwrap();
        let run = async |tool, input| fixture::call(&client, tool, input).await;

        let denied = run("write_file", json!({ "path": ".env", "content": "" })).await;
        assert!(denied["isError"] == true && !folder.join(".env").exists());
        run("write_file", json!({ "path": "a", "content": KEY })).await;
        assert_eq!(fs::read_to_string(folder.join("a")).unwrap(), KEY);
        assert_eq!(
            run("read_file", json!({ "path": "a" })).await["content"][0]["text"],
            "[REDACTED]"
        );
        tokio::select! {
            _ = run("hang", json!({ "started": "started" })) => panic!("it ended"),
            () = eventually("it began", async || folder.join("started").exists()) => {}
        }
        eventually("the server was told", async || folder.join("told").exists()).await;
        client.cancel().await.unwrap();
        assert!(!format!("{:?}", journal(folder)).contains(KEY));
    }
}

/// Answers each request as its method asks.
async fn mock(headers: HeaderMap, body: String) -> axum::response::Response {
    let asked: Value = serde_json::from_str(&body).unwrap();
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
    let result = |result| axum::Json(response(asked["id"].clone(), result));
    let sse = [("content-type", "text/event-stream")];
    match asked["method"].as_str().unwrap() {
        "initialize" => {
            ([("mcp-session-id", "s-1")], result(json!({ "protocolVersion": "2025-06-18" })))
                .into_response()
        }
        "tools/list" => {
            let mut tool = tool("città", &["region"]);
            tool["inputSchema"]["properties"]["region"]["x-mcp-header"] = "Region".into();
            result(json!({ "tools": [tool] })).into_response()
        }
        "tools/call" | "headers" => {
            let names = ["authorization", "mcp-session-id", "mcp-protocol-version", "mcp-name", "mcp-param-region"];
            let token = header("authorization").map(|value| value.replace("Bearer ", ""));
            result(json!({ "seen": names.map(header), "token": token })).into_response()
        }
        "lines" => (sse, ": hello\r\n\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":1,\r\ndata: \"result\":{\"n\":1.10,\"t\":\"\\ud83d\"}}\r\n\r\n").into_response(),
        "silent" => (sse, "").into_response(),
        "page" => "<html>".into_response(),
        "moved" => Redirect::temporary("/elsewhere").into_response(),
        "expired" => StatusCode::NOT_FOUND.into_response(),
        _ => StatusCode::UNAUTHORIZED.into_response(),
    }
}

#[test]
fn every_request_gets_its_headers_and_a_response_whatever_the_server_does() {
    let threads = tokio::runtime::Runtime::new().unwrap();
    let listener = threads.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    threads.spawn(async {
        axum::serve(listener, axum::Router::new().route("/mcp", post(mock))).await
    });
    let folder = tempfile::tempdir().unwrap();
    let mut proxy = proxy_to(folder.path(), &url, "Authorization=THE_KEY", "Bearer plain-words\n");
    let proxy = proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut proxy = proxy.spawn().unwrap();
    let mut client = End::new(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
    let mut ask = |message: String| {
        client.send(message);
        client.line()
    };
    let plain = |method| request(1, method, json!({})).to_string();

    let seen = ask(stateless(call(1, "città", json!({ "region": "eu" }))).to_string());
    assert!(seen.contains(r#"null,"2026-07-28","=?base64?Y2l0dMOg?=","eu"]"#), "{seen}");
    // Sent at once, as a script would, the second must still get the session's id.
    let both = format!("{}\n{}", request(0, "initialize", json!({})), plain("headers"));
    assert!(ask(both).contains("2025-06-18"));
    let seen =
        json!({ "seen": ["[REDACTED]", "s-1", "2025-06-18", null, null], "token": "[REDACTED]" });
    assert_eq!(ask(String::new()), response(1, seen).to_string());
    assert!(ask(plain("lines")).ends_with(r#""result":{"n":1.10,"t":"\ud83d"}}"#));
    for (method, cause) in [
        ("silent", "no response"),
        ("page", "no response"),
        ("moved", "307"),
        ("other", "401"),
        ("expired", "ended the session"),
    ] {
        let error = ask(plain(method));
        assert!(error.contains(r#""id":1,"error""#) && error.contains(cause), "{error}");
    }
    client.output = None;
    assert!(proxy.wait().unwrap().success());
}

#[test]
fn a_bad_address_or_header_fails_at_once_and_shows_no_value() {
    let local = "http://127.0.0.1:1/mcp";
    for (url, header, value, cause) in [
        ("localhost/mcp", "X-Key=THE_KEY", KEY, "http://"),
        (local, "X-Key=THE_KEY", "", "not set"),
        (local, "X-Key=sesame", KEY, "not set"),
        (local, "X-Key: sesame", KEY, "HEADER=VARIABLE"),
        (local, "X-Key=THE_KEY", "open\nsesame", "`X-Key`"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let output = proxy_to(folder.path(), url, header, value).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && log.contains(cause), "{log}");
        assert!(!log.contains("sesame"), "{log}");
    }
}
