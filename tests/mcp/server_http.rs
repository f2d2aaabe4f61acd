//! `McpServer` in axum, with rmcp's client and our own.

use std::time::Duration;

use axum::http::{HeaderValue, Request, Response, StatusCode};
use rmcp::ServiceExt;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig as HttpConfig;
use serde_json::json;
use tower_tool::event::payload::ToolProgress;
use tower_tool::mcp::{McpBody, McpClient, McpServer, McpService};
use tower_tool::{Principal, Runtime, Tool, ToolCall, ToolOutput, tool_fn};

use crate::mcp::client::{run, start};
use crate::mcp::eventually;
use crate::mcp::fixture::call;

fn whoami(name: &str) -> Tool {
    let id = |call: ToolCall| async move { Ok(ToolOutput::text(call.principal().unwrap().id())) };
    Tool::new(name, tool_fn(id))
}

/// The bearer token is the user's id.
async fn serve() -> (Runtime, String) {
    let runtime = Runtime::builder().tool(whoami("whoami")).start().await.unwrap();
    let service = McpServer::new(&runtime, "demo", "1").into_service(|request| {
        let token = request.headers.get("authorization")?.to_str().ok()?;
        Some(Principal::new(token.strip_prefix("Bearer ")?))
    });
    let app = axum::Router::new().route_service("/mcp", service.allow_host("tools.test"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(async move { axum::serve(listener, app).await });
    (runtime, url)
}

fn transport(url: &str, user: &str) -> StreamableHttpClientTransport<reqwest::Client> {
    StreamableHttpClientTransport::from_config(HttpConfig::with_uri(url).auth_header(user))
}

#[tokio::test]
async fn promise_13_each_call_has_the_principal_of_its_request() {
    let (_runtime, url) = serve().await;
    let stateless =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let first = ().serve(transport(&url, "u-1")).await.unwrap();
    let second = ().serve_with_lifecycle(transport(&url, "u-2"), stateless).await.unwrap();
    for (client, user) in [(&first, "u-1"), (&second, "u-2"), (&first, "u-1")] {
        assert_eq!(call(client, "whoami", json!({})).await["content"][0]["text"], user);
    }
}

#[tokio::test]
async fn a_request_needs_a_principal_a_known_host_and_a_session_of_its_own() {
    let (runtime, url) = serve().await;
    let mut started = runtime.events().subscribe(["tool.started", "session.closed"]);
    let post = async |method: &str, params, headers: &[(&str, &str)]| {
        let request = reqwest::Client::new().post(&url);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let request = request.header("accept", "application/json, text/event-stream");
        request.json(&message).send().await.unwrap()
    };
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "a", "version": "1" } });
    let owner = ("authorization", "Bearer u-1");
    for (headers, status) in [
        (&[][..], StatusCode::UNAUTHORIZED),
        (&[owner, ("host", "other.test")], StatusCode::FORBIDDEN),
        (&[owner, ("origin", "https://other.test")], StatusCode::FORBIDDEN),
        (&[owner, ("host", "tools.test"), ("origin", "https://tools.test")], StatusCode::OK),
    ] {
        assert_eq!(post("initialize", hello.clone(), headers).await.status(), status);
    }

    let opened = post("initialize", hello, &[owner]).await;
    let session = ("mcp-session-id", opened.headers()["mcp-session-id"].to_str().unwrap());
    let whoami = json!({ "name": "whoami" });
    let other =
        post("tools/call", whoami.clone(), &[("authorization", "Bearer u-2"), session]).await;
    assert_eq!(other.status(), StatusCode::NOT_FOUND);
    assert!(started.try_recv().is_none());
    let own = post("tools/call", whoami, &[owner, session]).await;
    assert!(own.text().await.unwrap().contains("u-1"));

    let delete = reqwest::Client::new().delete(&url).header(owner.0, owner.1);
    assert!(delete.header(session.0, session.1).send().await.unwrap().status().is_success());
    for name in ["tool.started", "session.closed"] {
        let event = tokio::time::timeout(crate::mcp::PATIENCE, started.recv()).await.unwrap();
        assert_eq!(event.unwrap().name(), name);
    }
}

#[tokio::test]
async fn a_request_with_too_many_values_is_refused() {
    let (_runtime, url) = serve().await;
    for (values, status) in [(1000, StatusCode::OK), (250_001, StatusCode::PAYLOAD_TOO_LARGE)] {
        let client = json!({ "name": "a", "version": "1" });
        let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client, "_meta": { "rows": vec![0; values] } });
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello });
        let request = reqwest::Client::new().post(&url).bearer_auth("u-1").json(&message);
        let response = request.header("accept", "application/json, text/event-stream").send().await;
        assert_eq!(response.unwrap().status(), status);
    }
}

#[tokio::test]
async fn a_client_follows_the_runtimes_tools() {
    let (served, url) = serve().await;
    let client = start(McpClient::http("demo", url).header("Authorization", "Bearer u-3")).await;
    let added = served.add_tool(whoami("again")).unwrap();
    eventually("the tool came", async || client.tools().len() == 2).await;
    assert_eq!(run(&client, "again", json!({})).await.unwrap().to_text(), "u-3");
    added.dispose();
    eventually("the tool went", async || client.tools().len() == 1).await;
}

#[tokio::test]
async fn a_tools_progress_reaches_the_call_in_the_clients_runtime() {
    let (served, url) = serve().await;
    let build = tool_fn(|call: ToolCall| async move {
        call.report_progress(1.0, Some(2.0), &crate::mcp::secret());
        call.report_progress(2.0, None, "");
        Ok(ToolOutput::text("built"))
    });
    served.add_tool(Tool::new("build", build)).unwrap();
    let client = start(McpClient::http("demo", url).header("Authorization", "Bearer u-3")).await;
    let mut events = client.events().subscribe("tool.progress");
    let call = ToolCall::new("build", json!({}));
    let id = call.id();
    client.execute(call).await.unwrap();
    for expected in [(Some(1.0), Some(2.0), Some("[REDACTED]")), (Some(2.0), None, None)] {
        let event = events.try_recv().unwrap();
        let progress = event.payload::<ToolProgress>().unwrap();
        assert_eq!((progress.done(), progress.total(), progress.message()), expected);
        assert_eq!(event.ids().call_id(), Some(id));
    }
}

async fn respond(service: &McpService, session: Option<&HeaderValue>) -> Response<McpBody> {
    let client = json!({ "name": "a", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let method = if session.is_some() { "ping" } else { "initialize" };
    let params = if session.is_some() { json!({}) } else { hello };
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let request = (Request::post("/").header("host", "localhost"))
        .header("accept", "application/json, text/event-stream")
        .header("content-type", "application/json");
    let request = session.iter().fold(request, |request, id| request.header("mcp-session-id", *id));
    tower::ServiceExt::oneshot(service.clone(), request.body(message.to_string()).unwrap())
        .await
        .unwrap()
}

#[tokio::test]
async fn a_401_has_a_challenge() {
    let runtime = Runtime::builder().start().await.unwrap();
    let plain = McpServer::new(&runtime, "demo", "1").into_service(|_| None);
    let own = r#"Bearer resource_metadata="https://tools.test/meta""#;
    let with_login = plain.clone().challenge(HeaderValue::from_static(own));
    for (service, challenge) in [(plain, "Bearer"), (with_login, own)] {
        assert_eq!(respond(&service, None).await.headers()["www-authenticate"], challenge);
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_outlasts_a_pause_and_ends_at_its_idle_timeout() {
    const HOUR: Duration = Duration::from_secs(3600);
    let runtime = Runtime::builder().start().await.unwrap();
    let plain = McpServer::new(&runtime, "demo", "1").into_service(|_| Some(Principal::new("u")));
    for (service, pause, status) in [
        (plain.clone(), HOUR / 15, StatusCode::OK),
        (plain.clone(), HOUR / 10, StatusCode::NOT_FOUND),
        (plain.clone().idle_timeout(HOUR * 2), HOUR, StatusCode::OK),
        (plain.idle_timeout(HOUR / 60), HOUR / 30, StatusCode::NOT_FOUND),
    ] {
        let session = respond(&service, None).await.headers()["mcp-session-id"].clone();
        tokio::time::sleep(pause).await;
        assert_eq!(respond(&service, Some(&session)).await.status(), status);
    }
}
