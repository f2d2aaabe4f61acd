use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use tower_tool::config::Config;
use tower_tool::policy::{Answer, ApprovalRequest, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolResult};

use crate::rules::project::{Project, answer};

const VERSION_1: &str = include_str!("cases/version-1.toml");
const HEAD: &str = "[permission]\ndefault = \"allow\"\n";

fn version_1(project: &Project) -> Config {
    Config::load(project.file("policy.toml", VERSION_1), &project.root).unwrap()
}

fn echo() -> MockTool {
    MockTool::answering(|call| Ok(ToolOutput::text(call.input()["text"].as_str().unwrap_or("ok"))))
}

async fn call(runtime: &Runtime, tool: &str, input: Value) -> ToolResult {
    runtime.execute(ToolCall::new(tool, input)).await
}

/// The first release gave the answers, rules and reasons in that file, so never edit it.
#[test]
fn version_1_decides_as_the_first_release_did() {
    let project = Project::new();
    let config = version_1(&project);
    for line in include_str!("cases/version-1.decisions.jsonl").lines() {
        let released: Value = serde_json::from_str(line).unwrap();
        let (tool, input) = (released["tool"].as_str().unwrap(), &released["input"]);
        let decision = config.rules().decide(&ToolCall::new(tool, input.clone()));
        let now = json!({
            "tool": tool,
            "input": input,
            "answer": answer(&config.rules(), tool, input.clone()),
            "rule": decision.rule(),
            "reason": decision.reason(),
        });
        assert_eq!(now, released);
    }
}

#[tokio::test(start_paused = true)]
async fn version_1_permission() {
    let (project, tool) = (Project::new(), echo());
    let config = version_1(&project).approver(|request: ApprovalRequest| async move {
        if request.call().input()["script"] != "git push" {
            std::future::pending::<()>().await;
        }
        Answer::Once
    });
    let tools = ["run", "other"].map(|name| Tool::new(name, tool.clone()));
    let read = Tool::new("read", tool.clone()).read_only();
    let runtime = config.builder().tools(tools).tool(read).start().await.unwrap();
    assert_eq!(runtime.offered_tools().len(), 2);

    let error = call(&runtime, "read", json!({"path": "app/notes"})).await.unwrap_err();
    assert_eq!(error.to_string(), "Permission denied: it holds secrets");
    assert_eq!(call(&runtime, "other", json!({})).await.unwrap_err().kind(), ErrorKind::Denied);
    let error = call(&runtime, "run", json!({"script": "git push -f"})).await.unwrap_err();
    assert!(error.to_string().contains("within 120s"), "{error}");
    assert_eq!(tool.call_count(), 0);

    call(&runtime, "read", json!({"path": "a"})).await.unwrap();
    call(&runtime, "run", json!({"script": "git push"})).await.unwrap();
}

#[tokio::test]
async fn version_1_output() {
    let project = Project::new();
    let config = version_1(&project);
    let text = format!("ACME-12345678 {} {}", env!("CARGO_PKG_DESCRIPTION"), "a ".repeat(2000));
    let runtime = config.builder().tool(Tool::new("run", echo())).start().await.unwrap();
    let output = call(&runtime, "run", json!({"text": text})).await.unwrap().to_text();
    assert!(output.starts_with("[REDACTED] [REDACTED] a") && output.len() <= 1000, "{output}");
    assert_eq!(project.root.join("results").read_dir().unwrap().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn version_1_timeouts_and_limits() {
    let project = Project::new();
    let slow = ["slow_build", "slow_test"]
        .map(|name| Tool::new(name, echo().delay(Duration::from_secs(40))));
    let runtime = version_1(&project)
        .builder()
        .tools(slow)
        .tool(Tool::new("run", echo()))
        .start()
        .await
        .unwrap();
    let began = Instant::now();
    let build = |number| call(&runtime, "slow_build", json!({"number": number}));
    tokio::try_join!(build(1), build(2)).unwrap();
    assert_eq!(began.elapsed().as_secs(), 80);
    let error = call(&runtime, "slow_test", json!({})).await.unwrap_err();
    assert!(error.to_string().contains("timed out after 500ms"), "{error}");

    let run = || call(&runtime, "run", json!({}));
    tokio::try_join!(run(), run()).unwrap();
    assert_eq!(run().await.unwrap_err().kind(), ErrorKind::Overloaded);
}

#[tokio::test(start_paused = true)]
async fn version_1_retry_repeat_and_routes() {
    let project = Project::new();
    let (failing, new) = (MockTool::answering(|_| Err(ToolError::failed("no"))), echo());
    let tools = [
        Tool::new("write", failing.clone()),
        Tool::new("flaky", failing.clone()).read_only(),
        Tool::new("new", new.clone()),
    ];
    let runtime = version_1(&project).builder().tools(tools).start().await.unwrap();
    call(&runtime, "write", json!({})).await.unwrap_err();
    assert_eq!(failing.call_count(), 3);
    for tool in ["flaky", "old", "old"] {
        call(&runtime, tool, json!({})).await.unwrap();
    }
    assert_eq!(call(&runtime, "old", json!({})).await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(new.call_count(), 3);
}

#[tokio::test]
async fn the_smallest_file_redacts_and_its_guard_outlasts_the_layer() {
    let text = format!("{HEAD}[[permission.deny]]\ntool = \"drop\"");
    let open = tower_tool::layer::PermissionLayer::new(|_: &ToolCall| {
        tower_tool::policy::Decision::allow()
    });
    let (config, tool) = (Config::from_toml(&text, ".").unwrap().map_permission(|_| open), echo());
    let runtime = config.builder().fallback(tool.clone()).start().await.unwrap();
    assert_eq!(call(&runtime, "drop", json!({})).await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(tool.call_count(), 0);
    let output = call(&runtime, "echo", json!({"text": format!("ghp_{}", "a1B2".repeat(9))})).await;
    assert_eq!(output.unwrap().to_text(), "[REDACTED]");
}

#[test]
fn faults_name_the_file_and_the_line_however_it_was_saved() {
    let project = Project::new();
    for (rest, line, cause) in [
        ("[[permission.deny]]\npaths = [\".env\"]", 4, "unknown field `paths`"),
        ("[[permission.deny]]\npath = [\n\"a\",\n\"b[\",\n]", 6, "bad path pattern `b[`"),
        ("[[permission.deny]]\n\ncommand = \"a | b\"", 5, "bad command pattern"),
        ("[[permission.deny]]\ntool = \"{a,b}\"", 4, "bad tool pattern"),
        ("[[permission.deny]]\ntool = []", 4, "empty"),
        ("\n[[permission.allow]]\nreason = \"a\"", 4, "the allow rule is empty"),
        ("[[permission.allow]]", 3, "the allow rule is empty"),
        ("[permission.deny]\ntool = \"a\"", 3, "[[double brackets]]"),
        ("[timeouts]", 3, "unknown field `timeouts`"),
        ("[timeout]\ndefault = 30", 4, "with its unit"),
        ("[redact]\npatterns = [\"(\"]", 4, "invalid redaction pattern"),
        ("[truncate]\nmax_bytes = 0", 4, "nonzero"),
        ("[[limits]]\nper = \"1s\"", 3, "needs `calls`"),
        ("[[routes]]\ntool = \"a\"", 3, "either `to` or `on_failure`"),
        ("a = b c", 3, ""),
        ("enforce =\u{a0}true", 3, "an unusual space, U+00A0"),
        ("\u{200b}[timeout]", 3, "an invisible character, U+200B"),
        ("[timeout]\ndefault = “30s”", 4, "a curly quotation mark, U+201C"),
    ] {
        let plain = format!("{HEAD}{rest}\n");
        for text in [format!("\u{feff}{}", plain.replace('\n', "\r\n")), plain] {
            let file = project.file("bad.toml", &text);
            let error = Config::load(&file, &project.root).unwrap_err();
            let (message, place) = (error.to_string(), format!("{}:{line}: ", file.display()));
            assert!(message.starts_with(&place) && message.contains(cause), "{rest}: {message}");
            assert_eq!(error.line(), Some(line));
        }
    }
    for (text, cause) in [
        ("", "`permission`"),
        ("[permission]", "`default`"),
        ("version = 2\nnew = 1", "version 1, not 2"),
    ] {
        let message = Config::from_toml(text, ".").unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let saved = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let push = ToolCall::new("run", json!({"script": "git push"}));
    let [plain, saved] =
        [VERSION_1, &saved].map(|text| Config::from_toml(text, ".").unwrap().rules().decide(&push));
    assert_eq!(plain.rule(), Some("ask command git push * (configuration:14)"));
    assert_eq!(plain, saved);
}

#[test]
fn settings_that_fit_no_tool_give_warnings() {
    let text = format!(
        "{HEAD}[[permission.deny]]\ntool = \"bsah\"\n[[routes]]\ntool = \"bash\"\nto = \"box\""
    );
    let bash = Tool::new("bash", echo()).spec().clone();
    assert_eq!(
        Config::from_toml(&text, ".").unwrap().warnings(&[bash]),
        [
            "the rule `deny tool bsah (configuration:3)` fits no tool",
            "`box` (configuration:7) fits no tool",
        ]
    );
}

#[test]
fn a_generated_file_loads_or_is_refused_with_a_line_that_it_has() {
    const PIECES: [&str; 14] =
        ["*", "**/", "~", "..", "[", "{a,", "\"", "'", "\\", "\n", "\r", "漢", "0", "99999999999"];
    let (project, mut rng) = (Project::new(), fastrand::Rng::with_seed(8));
    let mut loaded = 0;
    for _ in 0..500 {
        let mut text = VERSION_1.to_owned();
        let start = text.floor_char_boundary(rng.usize(..text.len()));
        let end = text.floor_char_boundary(start + rng.usize(..4));
        text.replace_range(start..end, rng.choice(PIECES).unwrap());
        match Config::from_toml(&text, &project.root) {
            Ok(_) => loaded += 1,
            Err(error) => {
                let lines = 1..=text.lines().count() + 1;
                assert!(error.line().is_some_and(|line| lines.contains(&line)), "{error}");
            }
        }
    }
    assert!((20..480).contains(&loaded), "{loaded} loaded");
}
