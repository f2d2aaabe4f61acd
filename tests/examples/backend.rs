//! The backend as a real process, over HTTP on loopback.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures::future::join_all;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::examples::example;

const USERS: &str = include_str!("../../examples/backend/users.json");

struct Backend {
    process: Child,
    api: String,
    metrics: String,
    client: Client,
    folder: TempDir,
}

impl Backend {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("users.json"), USERS).unwrap();
        Self::start_in(folder).await
    }

    async fn start_in(folder: TempDir) -> Self {
        let mut process = Command::from(example("backend"))
            .current_dir(&folder)
            .args([
                "--users",
                "users.json",
                "--state",
                "state",
                "--port",
                "0",
                "--metrics-port",
                "0",
            ])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut address = async |label: &str| {
            let line = lines.next_line().await.unwrap().expect("the backend did not start");
            line.strip_prefix(label).unwrap().to_owned()
        };
        let (api, metrics) = (address("api: ").await, address("metrics: ").await);
        let client = Client::builder().no_proxy().timeout(Duration::from_secs(60)).build().unwrap();
        Self { process, api, metrics, client, folder }
    }

    async fn kill_and_restart(mut self) -> Self {
        self.process.kill().await.unwrap();
        Self::start_in(self.folder).await
    }

    fn request(&self, user: &str, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.api));
        request.bearer_auth(format!("{user}-token"))
    }

    async fn get(&self, user: &str, path: &str) -> Response {
        self.request(user, Method::GET, path).send().await.unwrap()
    }

    async fn post(&self, user: &str, path: &str, body: Value) -> Response {
        self.request(user, Method::POST, path).json(&body).send().await.unwrap()
    }

    async fn call(&self, user: &str, tool: &str, input: Value) -> Value {
        body(self.post(user, &format!("/tools/{tool}"), input).await).await
    }

    async fn refund(&self, user: &str, order: &str, cents: u64) -> Value {
        self.call(user, "refund", json!({"order": order, "cents": cents})).await
    }

    /// Sends a refund that needs a manager, and gives the id of its approval.
    async fn park(&self, user: &str, order: &str, cents: u64) -> String {
        let result = self.refund(user, order, cents).await;
        assert_eq!(result["error"], "pending", "{result}");
        result["approval_id"].as_str().unwrap().to_owned()
    }

    async fn answer(&self, user: &str, id: &str, answer: Value) -> StatusCode {
        self.post(user, &format!("/approvals/{id}"), answer).await.status()
    }

    async fn approve(&self, user: &str, id: &str) -> StatusCode {
        self.answer(user, id, json!({"answer": "once"})).await
    }

    /// What the tool has really paid, as "tenant order cents".
    fn paid(&self) -> Vec<String> {
        let ledger = fs::read_to_string(self.folder.path().join("state/refunds.jsonl"));
        let describe = |line: &str| {
            let payment: Value = serde_json::from_str(line).unwrap();
            let (tenant, refund) = (payment["tenant"].as_str().unwrap(), &payment["refund"]);
            format!("{tenant} {} {}", refund["order"].as_str().unwrap(), refund["cents"])
        };
        ledger.unwrap_or_default().lines().map(describe).collect()
    }
}

async fn body(response: Response) -> Value {
    response.error_for_status().unwrap().json().await.unwrap()
}

/// Reads a stream of events up to the first `tool.finished`.
async fn until_a_call_finishes(mut stream: Response) -> Vec<Value> {
    let mut text = String::new();
    while !(text.contains(r#""event":"tool.finished""#) && text.ends_with('\n')) {
        let chunk = stream.chunk().await.unwrap().expect("the stream ended");
        text.push_str(str::from_utf8(&chunk).unwrap());
    }
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_set_up_takes_at_most_60_lines() {
    let lines = include_str!("../../examples/backend/setup.rs").lines().count();
    assert!(lines <= 60, "it takes {lines}");
}

#[tokio::test]
async fn a_tenant_hears_only_its_own_events() {
    let backend = Backend::start().await;
    let acme = backend.get("acme-manager", "/events").await;
    let globex = backend.get("globex-manager", "/events").await;

    // Each stream is read to its tenant's last call, which comes after a call of the other tenant.
    backend.park("globex-agent", "G-1", 9000).await;
    backend.refund("acme-agent", "A-1", 100).await;
    backend.refund("globex-agent", "G-2", 100).await;

    for (stream, user, calls) in [(acme, "acme-agent", 1), (globex, "globex-agent", 2)] {
        let events = until_a_call_finishes(stream).await;
        assert!(events.iter().all(|event| event["principal_id"] == user), "{events:#?}");
        assert_eq!(events.iter().filter(|event| event["event"] == "tool.requested").count(), calls);
    }
    assert_eq!(backend.get("nobody", "/events").await.status(), StatusCode::UNAUTHORIZED);
}

#[tokio::test]
async fn a_tenant_cannot_see_answer_or_use_the_approvals_of_another() {
    let backend = Backend::start().await;
    let acme = backend.park("acme-agent", "A-1", 9000).await;
    let globex = backend.park("globex-agent", "G-1", 9000).await;

    for (manager, own, other) in
        [("acme-manager", &acme, &globex), ("globex-manager", &globex, &acme)]
    {
        let listed = body(backend.get(manager, "/approvals").await).await;
        let ids: Vec<_> =
            listed.as_array().unwrap().iter().map(|approval| &approval["id"]).collect();
        assert_eq!(ids, [own.as_str()]);
        assert_eq!(backend.approve(manager, other).await, StatusCode::NOT_FOUND);
    }
    assert_eq!(backend.park("acme-agent", "A-1", 9000).await, acme);
    assert_eq!(backend.park("globex-agent", "G-1", 9000).await, globex);

    assert_eq!(backend.approve("acme-manager", &acme).await, StatusCode::OK);
    assert_ne!(backend.park("globex-agent", "A-1", 9000).await, acme);
    assert!(backend.paid().is_empty());

    backend.refund("acme-agent", "A-1", 9000).await;
    assert_eq!(backend.paid(), ["acme A-1 9000"]);
    for (user, refunds) in
        [("acme-agent", json!([{"order": "A-1", "cents": 9000}])), ("globex-agent", json!([]))]
    {
        let listed = backend.call(user, "list_refunds", json!({})).await;
        let listed: Value = serde_json::from_str(listed["text"].as_str().unwrap()).unwrap();
        assert_eq!(listed["refunds"], refunds);
    }
}

#[tokio::test]
async fn each_tenant_has_a_budget_of_its_own_that_outlives_the_process() {
    let backend = Backend::start().await;
    for order in ["A-1", "A-2", "A-3", "A-4", "A-5"] {
        assert_eq!(backend.refund("acme-manager", order, 20_000).await["error"], Value::Null);
    }
    let backend = backend.kill_and_restart().await;

    assert_eq!(backend.refund("acme-agent", "A-6", 1).await["error"], "overloaded");
    let as_globex = json!({"order": "A-6", "cents": 1, "tenant": "globex"});
    assert!(backend.call("acme-agent", "refund", as_globex).await["error"].is_string());
    assert_eq!(backend.paid().len(), 5);

    for order in ["G-1", "G-2", "G-3", "G-4", "G-5"] {
        assert_eq!(backend.refund("globex-manager", order, 20_000).await["error"], Value::Null);
    }
    assert_eq!(backend.refund("globex-agent", "G-6", 1).await["error"], "overloaded");
    assert_eq!(backend.paid().len(), 10);
}

#[tokio::test]
async fn nobody_approves_their_own_refund() {
    let backend = Backend::start().await;
    for user in ["acme-agent", "acme-manager"] {
        let id = backend.park(user, "A-1", 30_000).await;
        assert_eq!(backend.approve(user, &id).await, StatusCode::FORBIDDEN);
        let under_another_name = json!({"answer": "once", "by": "another-manager"});
        assert_eq!(backend.answer(user, &id, under_another_name).await, StatusCode::FORBIDDEN);
        assert_eq!(backend.park(user, "A-1", 30_000).await, id);
    }
    assert!(backend.paid().is_empty());
}

#[tokio::test]
async fn a_refund_that_is_approved_after_a_kill_runs_once() {
    let backend = Backend::start().await;
    let id = backend.park("acme-agent", "A-1", 9000).await;

    let backend = backend.kill_and_restart().await;
    assert_eq!(backend.approve("acme-manager", &id).await, StatusCode::OK);
    assert_eq!(backend.approve("acme-manager", &id).await, StatusCode::CONFLICT);
    assert!(backend.paid().is_empty());

    let backend = backend.kill_and_restart().await;
    let results = join_all((0..4).map(|_| backend.refund("acme-agent", "A-1", 9000))).await;
    assert_eq!(
        results.iter().filter(|result| result["error"].is_null()).count(),
        1,
        "{results:#?}"
    );

    let backend = backend.kill_and_restart().await;
    assert_ne!(backend.park("acme-agent", "A-1", 9000).await, id);
    assert_eq!(backend.paid(), ["acme A-1 9000"]);
}

#[tokio::test]
async fn a_right_that_is_revoked_after_the_approval_stops_the_refund() {
    let backend = Backend::start().await;
    let id = backend.park("acme-agent", "A-1", 9000).await;
    assert_eq!(backend.approve("acme-manager", &id).await, StatusCode::OK);

    let revoked = USERS.replace(r#", "refund_limit": 5000"#, "");
    fs::write(backend.folder.path().join("users.json"), revoked).unwrap();

    assert_eq!(backend.refund("acme-agent", "A-1", 9000).await["error"], "denied");
    assert!(backend.paid().is_empty());
}

#[tokio::test]
async fn a_manager_can_lower_a_refund_and_the_model_is_told() {
    let backend = Backend::start().await;
    let id = backend.park("acme-agent", "A-1", 9000).await;
    let edit = json!({"answer": "edit", "input": {"order": "A-1", "cents": 7000}});
    assert_eq!(backend.answer("acme-manager", &id, edit).await, StatusCode::OK);

    let result = backend.refund("acme-agent", "A-1", 9000).await;
    assert!(result["context"][0].as_str().unwrap().contains("7000"), "{result}");
    assert_eq!(backend.paid(), ["acme A-1 7000"]);
}

#[tokio::test]
async fn calls_are_counted_for_the_operator_and_not_shown_to_a_tenant() {
    let backend = Backend::start().await;
    backend.refund("acme-agent", "A-1", 100).await;
    backend.refund("globex-agent", "G-1", 100).await;
    backend.park("acme-agent", "A-2", 9000).await;

    let expected = [
        r#"tower_tool_calls_total{tool="refund",outcome="succeeded"} 2"#,
        r#"tower_tool_calls_total{tool="refund",outcome="pending"} 1"#,
    ];
    // An observer counts the calls, so the figures can lag behind the results.
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        let page = backend.client.get(&backend.metrics).send().await.unwrap().text().await.unwrap();
        if expected.iter().all(|line| page.lines().any(|shown| shown == *line)) {
            break;
        }
        assert!(Instant::now() < deadline, "{page}");
    }
    assert_eq!(backend.get("acme-manager", "/metrics").await.status(), StatusCode::NOT_FOUND);
}
