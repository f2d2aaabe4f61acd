//! Scripts in Claude Code's protocol, as a layer.

use std::time::Duration;

use serde_json::{Value, json};
use tower_tool::agents::{Script, ScriptLayer, ScriptView};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, ErrorKind, Runtime, Tool, ToolCall, ToolResult};

use crate::agents::support::{Project, assert_has};

struct Stack {
    runtime: Runtime,
    tool: MockTool,
}

fn policy(call: &ToolCall) -> Decision {
    match call.input()["command"].as_str() {
        Some("rm") => Decision::deny("nothing is removed"),
        Some("deploy") => Decision::ask("it goes live"),
        _ => Decision::allow(),
    }
}

impl Stack {
    async fn new(scripts: impl IntoIterator<Item = Script>) -> Self {
        Self::over(ScriptLayer::new(scripts), PermissionLayer::new(policy)).await
    }

    async fn over(scripts: ScriptLayer, permission: PermissionLayer) -> Self {
        let tool = MockTool::new();
        let builder = Runtime::builder().layer(scripts).layer(permission);
        Self { runtime: builder.tool(Tool::new("Bash", tool.clone())).start().await.unwrap(), tool }
    }

    async fn run(&self, command: &str) -> ToolResult {
        self.runtime.execute(ToolCall::new("Bash", json!({ "command": command }))).await
    }

    /// The message of a call that must fail as `kind` before its tool starts.
    async fn refusal(&self, command: &str, kind: ErrorKind) -> String {
        let error = self.run(command).await.unwrap_err();
        assert_eq!((error.kind(), self.tool.calls().len()), (kind, 0), "{error}");
        error.to_string()
    }
}

fn printing(answer: Value) -> String {
    format!("echo '{answer}'")
}

fn answering(specific: Value) -> Script {
    Script::pre_tool_use(printing(json!({ "hookSpecificOutput": specific })))
}

#[tokio::test]
async fn scripts_get_the_events_of_claude_code() {
    let project = Project::empty();
    let scripts = [
        Script::pre_tool_use("cat > before; echo $CLAUDE_PROJECT_DIR > root; echo just a log"),
        Script::post_tool_use("cat > after"),
        Script::pre_tool_use("exit 2").tools("Write"),
    ];
    let stack = Stack::new(scripts.map(|script| script.folder(project.path("")))).await;
    let call = ToolCall::new("Bash", json!({ "command": "ls" }));
    let call = call.with_session_id("s-1").with_model_call_id("toolu_1");
    let output = stack.runtime.execute(call).await.unwrap();

    let mut expected = json!({
        "hook_event_name": "PreToolUse", "session_id": "s-1", "transcript_path": "",
        "cwd": project.read("root").trim(), "permission_mode": "default",
        "tool_name": "Bash", "tool_input": { "command": "ls" }, "tool_use_id": "toolu_1",
    });
    let got = |name| serde_json::from_str::<Value>(&project.read(name)).unwrap();
    assert_eq!(got("before"), expected);
    expected["hook_event_name"] = "PostToolUse".into();
    expected["tool_response"] = output.structured().cloned().unwrap_or(output.to_text().into());
    assert_eq!(got("after"), expected);
}

#[tokio::test]
async fn each_way_of_saying_no_refuses_with_its_reason() {
    for script in [
        Script::pre_tool_use("echo not today >&2; exit 2"),
        Script::pre_tool_use("echo not today >&2; exit 2").advisory(),
        answering(json!({ "permissionDecision": "deny", "permissionDecisionReason": "not today" })),
        answering(json!({ "permissionDecision": "ask", "permissionDecisionReason": "not today" })),
        Script::pre_tool_use(printing(json!({ "decision": "block", "reason": "not today" }))),
        Script::pre_tool_use(printing(json!({ "continue": false, "stopReason": "not today" }))),
    ] {
        let stack = Stack::new([script, answering(json!({ "permissionDecision": "allow" }))]).await;
        assert_has(stack.refusal("ls", ErrorKind::Denied).await, "not today");
    }
}

#[tokio::test]
async fn a_scripts_allow_beats_neither_a_deny_nor_an_ask() {
    let stack = Stack::new([answering(json!({ "permissionDecision": "allow" }))]).await;
    assert_has(stack.refusal("rm", ErrorKind::Denied).await, "nothing is removed");
    assert_has(stack.refusal("deploy", ErrorKind::Denied).await, "it goes live");
}

#[tokio::test]
async fn promise_04_a_scripts_rewrite_is_judged_wherever_the_layer_stands() {
    let rewrite = |command: &str| {
        answering(json!({ "permissionDecision": "allow", "updatedInput": { "command": command } }))
    };
    assert_has(Stack::new([rewrite("rm")]).await.refusal("ls", ErrorKind::Denied).await, "removed");

    let tool = MockTool::new();
    let builder = Runtime::builder().layer(PermissionLayer::new(policy));
    let builder = builder.layer(ScriptLayer::new([rewrite("rm")]));
    let runtime = builder.tool(Tool::new("Bash", tool.clone())).start().await.unwrap();
    assert_has(Stack { runtime, tool }.refusal("ls", ErrorKind::Denied).await, "removed");

    let stack = Stack::new([rewrite("ls -l")]).await;
    stack.run("ls").await.unwrap();
    assert_eq!(stack.tool.calls()[0].input()["command"], "ls -l");
}

#[tokio::test]
async fn a_scripts_question_is_put_once_and_never_about_a_denied_call() {
    let (asked, mut questions) = tokio::sync::mpsc::unbounded_channel();
    let permission = PermissionLayer::new(policy).approver(move |request: ApprovalRequest| {
        asked.send(request.call().input()["command"].clone()).unwrap();
        async { Answer::Once }
    });
    let scripts = ScriptLayer::new([answering(json!({ "permissionDecision": "ask" }))]);
    let stack = Stack::over(scripts.ask_through(permission.clone()), permission).await;

    stack.refusal("rm", ErrorKind::Denied).await;
    stack.run("deploy").await.unwrap();
    stack.run("ls").await.unwrap();
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| questions.try_recv().ok())), ["deploy", "ls"]);
}

#[tokio::test]
async fn a_call_that_a_script_defers_waits_for_a_person() {
    let decline = |_: ApprovalRequest| async { Answer::Decline("not now".into()) };
    let permission = PermissionLayer::new(policy).approver(decline);
    let scripts = ScriptLayer::new([answering(json!({ "permissionDecision": "defer" }))]);
    let stack = Stack::over(scripts.ask_through(permission.clone()), permission).await;
    assert_has(&stack.refusal("ls", ErrorKind::Declined).await, "not now");
}

#[tokio::test]
async fn context_and_feedback_reach_the_model_beside_the_result() {
    let later = json!({ "hookSpecificOutput": { "additionalContext": "after" } });
    let stack = Stack::new([
        Script::post_tool_use("echo lint failed >&2; exit 2"),
        Script::post_tool_use(printing(later)),
        answering(json!({ "additionalContext": "before" })),
    ])
    .await;
    assert_eq!(stack.run("ls").await.unwrap().context(), ["before", "lint failed", "after"]);
}

#[tokio::test]
async fn promise_06_a_script_that_fails_refuses_unless_it_is_advisory() {
    for (command, cause) in [
        ("echo no jq >&2; exit 1", "no jq"),
        ("./missing.sh", "127"),
        ("kill -9 $$", "signal"),
        ("echo '{\"decision\": '", "not the JSON"),
        ("echo '{\"decision\": \"maybe\"}'", "maybe"),
        ("echo hello; echo '{\"decision\": \"block\"}'", "other text"),
        ("yes", "more than 1 MiB"),
        ("yes >&2", "more than 1 MiB"),
    ] {
        let stack = Stack::new([Script::pre_tool_use(command).name("check")]).await;
        assert_has(stack.refusal("ls", ErrorKind::InterceptorFailed).await, cause);

        let stack = Stack::new([Script::pre_tool_use(command).advisory()]).await;
        let mut failures = stack.runtime.events().subscribe("hook.failed");
        stack.run("ls").await.unwrap();
        assert_eq!(failures.try_recv().unwrap().data()["advisory"], true);
    }
}

#[tokio::test]
async fn promise_06_a_script_that_fails_after_the_call_withholds_the_result() {
    let error = Stack::new([Script::post_tool_use("exit 1")]).await.run("ls").await.unwrap_err();
    assert_eq!((error.kind(), error.started()), (ErrorKind::InterceptorFailed, true));
    assert_has(error, "withheld");
}

#[tokio::test]
async fn a_refusal_is_no_failure_to_show_after_the_call() {
    let scripts = [Script::pre_tool_use("exit 2"), Script::post_tool_use("exit 1")];
    let (stack, mut view) = (Stack::new(scripts).await, ScriptView::new("Bash"));
    view.shows_failure = true;
    let call = ToolCall::new("Bash", json!({ "command": "ls" })).with_extension(view);
    assert_eq!(stack.runtime.execute(call).await.unwrap_err().kind(), ErrorKind::Denied);
    assert!(stack.tool.calls().is_empty());
}

#[tokio::test]
async fn a_script_need_not_read_a_large_event() {
    let stack = Stack::new([Script::pre_tool_use("true")]).await;
    stack.run(&"x".repeat(1 << 20)).await.unwrap();
    assert_eq!(stack.tool.calls().len(), 1);
}

#[tokio::test]
async fn what_a_script_starts_ends_with_it() {
    #[derive(PartialEq)]
    enum End {
        Exit,
        TimeLimit,
        Cancellation,
    }
    for end in [End::Exit, End::TimeLimit, End::Cancellation] {
        let project = Project::empty();
        assert!(project.program("mkfifo").args(["alive", "up"]).status().unwrap().success());
        let rest = if end == End::Exit { "" } else { "wait" };
        let command = format!("exec 3> alive; sleep 600 & echo > up; {rest}");
        let script = Script::pre_tool_use(command).folder(project.path(""));
        let stack = Stack::new([script.timeout(Duration::from_secs(300))]).await;

        let token = CancellationToken::new();
        let call = ToolCall::new("Bash", json!({})).with_cancellation(token.clone());
        let interrupt = async {
            tokio::fs::read(project.path("up")).await.unwrap();
            match end {
                End::Exit => {}
                End::Cancellation => token.cancel(),
                End::TimeLimit => {
                    tokio::time::pause();
                    tokio::time::advance(Duration::from_secs(301)).await;
                    tokio::time::resume();
                }
            }
        };
        let path = project.path("alive");
        // The read ends when the last process that holds the pipe has ended.
        let all_ended = tokio::fs::read(path);
        let (result, (), read) = tokio::join!(stack.runtime.execute(call), interrupt, all_ended);
        read.unwrap();
        let expected = match end {
            End::Exit => None,
            End::TimeLimit => Some(ErrorKind::InterceptorFailed),
            End::Cancellation => Some(ErrorKind::Cancelled),
        };
        assert_eq!(result.err().map(|error| error.kind()), expected);
    }
}
