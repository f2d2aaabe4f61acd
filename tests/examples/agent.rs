use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing::post};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tower_tool::journal::Report;

use crate::examples::{Ran, example, run};

const KEY: &str = "key-of-the-test-server";

/// The folder in which the example keeps its repository.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn agent(&self) -> Command {
        let mut agent = example("agent");
        agent.current_dir(&self.0).env("TMPDIR", self.0.path()).arg("--keep");
        agent
    }

    fn kept(&self) -> PathBuf {
        fs::read_dir(&self.0)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(|path| path.is_dir())
            .unwrap()
    }

    fn committed(&self) -> String {
        let mut git = Command::new("git");
        git.arg("--git-dir").arg(self.kept().join("project/.git")).args([
            "ls-tree",
            "-r",
            "--name-only",
            "HEAD",
        ]);
        run(&mut git).success().stdout
    }
}

/// A server on loopback that gives these answers in turn. After the last it says so, and hangs.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
    hanging: std::sync::mpsc::Receiver<()>,
    _tokio: Runtime,
}

impl Server {
    pub fn new(answers: Vec<(u16, Value)>) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (seen, (hang, hanging)) = (requests.clone(), std::sync::mpsc::channel());
        let answer = move |headers: HeaderMap, Json(body): Json<Value>| async move {
            let number = seen.lock().unwrap().len();
            seen.lock().unwrap().push((headers, body));
            let Some((status, body)) = answers.get(number).cloned() else {
                hang.send(()).unwrap();
                return std::future::pending().await;
            };
            (
                StatusCode::from_u16(status).unwrap(),
                if status == 200 { streamed(&body) } else { body.to_string() },
            )
        };
        let tokio = Runtime::new().unwrap();
        let listener = tokio.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1/", listener.local_addr().unwrap());
        tokio.spawn(
            axum::serve(listener, Router::new().route("/v1/chat/completions", post(answer)))
                .into_future(),
        );
        Self { url, requests, hanging, _tokio: tokio }
    }

    fn agent(&self, place: &Place) -> Command {
        let mut agent = place.agent();
        agent
            .args(["--base-url", &self.url, "--model", "tiny"])
            .env("AGENT_API_KEY", KEY)
            .env("NO_PROXY", "127.0.0.1");
        agent
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }
}

/// The first choice of a completion, as server-sent events.
fn streamed(completion: &Value) -> String {
    let choice = &completion["choices"][0];
    let choices = [
        json!({"delta": choice["message"]}),
        json!({"delta": {}, "finish_reason": choice["finish_reason"]}),
    ];
    choices.map(|choice| format!("data: {}\n\n", json!({"choices": [choice]}))).concat()
        + "data: [DONE]\n\n"
}

fn writes(paths: &[&str]) -> (u16, Value) {
    let call = |path: &&str| {
        let arguments = json!({"path": path, "content": "x"}).to_string();
        json!({"id": path, "type": "function", "function": {"name": "write_file", "arguments": arguments}})
    };
    let message = json!({"role": "assistant", "content": null, "tool_calls": Value::from_iter(paths.iter().map(call))});
    (200, json!({"choices": [{"finish_reason": "tool_calls", "message": message}]}))
}

pub fn says(text: &str) -> (u16, Value) {
    (
        200,
        json!({"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": text}}]}),
    )
}

fn names(ran: &Ran) -> Vec<&str> {
    ran.stdout.lines().map(|line| line.split(' ').next().unwrap()).collect()
}

fn count(ran: &Ran, name: &str) -> usize {
    names(ran).into_iter().filter(|other| *other == name).count()
}

#[test]
fn the_script_runs_with_all_four_plugins_and_fills_the_journal() {
    let place = Place::new();
    let ran = run(place.agent().args(["--journal", "run.jsonl"])).success();
    assert!(ran.stderr.starts_with("Playing a bundled script"), "{}", ran.stderr);

    let names = names(&ran);
    let start = [
        "runtime.started",
        "session.created",
        "agent.started",
        "session.turn.start",
        "agent.step.start",
        "llm.request",
    ];
    assert_eq!(names[..11], [&["runtime.starting"], &["plugin.setup"; 4][..], &start].concat());
    let end = ["agent.finished", "auto-commit.committed", "session.closed", "runtime.stopping"];
    assert_eq!(
        names[names.len() - 9..],
        [&end[..], &["plugin.dispose"; 4], &["runtime.stopped"]].concat()
    );
    let counted = [
        "agent.context.compacted",
        "llm.error",
        "llm.retry",
        "llm.response",
        "permission.denied",
        "tool.requested",
    ];
    assert_eq!(counted.map(|name| count(&ran, name)), [1, 1, 1, 6, 1, 6]);

    assert_eq!(place.committed(), "README.md\ngreet.sh\n");
    assert_eq!(fs::read_to_string(place.kept().join("project/.env")).unwrap(), "DEBUG=1\n");
    let log = fs::read_to_string(place.kept().join("calls.log")).unwrap();
    assert_eq!(log.lines().count(), names.iter().filter(|name| name.starts_with("tool.")).count());

    let journal = place.0.path().join("run.jsonl");
    let lines = fs::read_to_string(&journal).unwrap();
    let events = lines.lines().filter(|line| !line.contains(r#""event":"audit."#));
    assert_eq!(events.count(), names.len());
    assert_eq!(Report::read(&journal).unwrap().calls(), 6);
}

#[test]
fn a_server_gets_the_tools_the_results_and_the_safety_instructions() {
    let busy = (429, json!({"error": {"message": "Slow down"}}));
    let first = writes(&["a.txt", ".env", "../outside.txt", ".git/hooks/pre-commit"]);
    let server = Server::new(vec![
        busy,
        first,
        writes(&["b.txt", "c.txt"]),
        says("The summary."),
        says("Done."),
    ]);
    let place = Place::new();
    let ran = run(server.agent(&place).args(["--task", "Write files."])).success();
    assert!(!ran.stderr.contains("script"), "{}", ran.stderr);

    let bodies = server.bodies();
    assert_eq!(server.requests.lock().unwrap()[0].0["authorization"], format!("Bearer {KEY}"));
    assert!(bodies[0]["stream"] == true && bodies[0]["tools"][2]["function"]["name"] == "bash");
    assert_eq!(count(&ran, "llm.stream"), 2);
    assert_eq!(bodies[0], bodies[1], "the retry sends the same request");
    assert_eq!(
        (&bodies[0]["model"], &bodies[0]["messages"][1]["content"]),
        (&json!("tiny"), &json!("Write files."))
    );
    assert_eq!(
        bodies[0]["tools"][1]["function"]["parameters"]["required"],
        json!(["path", "content"])
    );

    let results = &bodies[2]["messages"].as_array().unwrap()[3..];
    assert_eq!(
        results[0],
        json!({"role": "tool", "tool_call_id": "a.txt", "content": "Wrote 1 bytes to a.txt."})
    );
    let denied = |result: &&Value| {
        result["content"].as_str().unwrap().starts_with("Error: Permission denied")
    };
    assert_eq!(results.iter().filter(denied).count(), 3, "{results:#?}");
    assert!(!place.kept().join("outside.txt").exists());

    assert!(
        bodies[3]["messages"][0]["content"]
            .as_str()
            .unwrap()
            .contains("word for word: Never change .env.")
    );
    assert_eq!(bodies[4]["messages"][2], json!({"role": "assistant", "content": "The summary."}));
    assert_eq!(place.committed(), "README.md\na.txt\nb.txt\nc.txt\n");
}

#[test]
fn a_servers_refusal_ends_the_run_keeps_the_work_and_shows_no_key() {
    let server = Server::new(vec![
        writes(&["a.txt"]),
        (401, json!({"error": {"message": format!("Bad key {KEY}")}})),
    ]);
    let place = Place::new();
    let ran = run(&mut server.agent(&place)).failure("the agent failed");
    let failed = ran.stdout.lines().find(|line| line.starts_with("agent.failed")).unwrap();
    assert!(failed.contains("401 Unauthorized") && failed.contains("Bad key"), "{failed}");
    assert!(!format!("{ran:?}").contains(KEY));
    assert_eq!((count(&ran, "llm.retry"), place.committed().as_str()), (0, "README.md\na.txt\n"));
}

#[test]
fn ctrl_c_still_commits_the_work() {
    let (server, place) = (Server::new(vec![writes(&["a.txt"])]), Place::new());
    let agent = server.agent(&place).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    server.hanging.recv_timeout(std::time::Duration::from_secs(120)).unwrap();
    run(Command::new("bash").args(["-c", &format!("kill -INT {}", agent.id())])).success();

    let ran = Ran::from(agent.wait_with_output().unwrap()).failure("interrupted");
    assert_eq!(
        (count(&ran, "agent.cancelled"), place.committed().as_str()),
        (1, "README.md\na.txt\n")
    );
}

#[test]
fn a_model_without_a_server_and_a_bad_journal_are_refused_at_once() {
    let ran = run(example("agent").args(["--model", "tiny"]));
    assert!(ran.code == Some(2) && ran.stderr.contains("--base-url"), "{ran:?}");
    let ran = run(Place::new().agent().args(["--journal", "missing/run.jsonl"]))
        .failure("missing/run.jsonl");
    assert_eq!(ran.stdout, "");
}
