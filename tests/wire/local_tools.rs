//! The tools of OpenAI's Responses that the client runs.

use tower_tool::layer::PermissionLayer;
use tower_tool::policy::rules::{Access, Pack, Rule, Rules};
use tower_tool::policy::{Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{Content, ErrorKind, Runtime, Tool, ToolError, ToolOutput};

use super::*;

const FORMAT: Format = Format::OpenAiResponses;

fn shell(commands: &[&str]) -> Value {
    let action = json!({"commands": commands, "max_output_length": 4096, "timeout_ms": null});
    json!({"type": "shell_call", "id": "sh_1", "call_id": "a", "status": "completed", "environment": null, "action": action})
}

fn local_shell(argv: &[&str]) -> Value {
    let action = json!({"type": "exec", "command": argv, "env": {}, "timeout_ms": null, "user": null, "working_directory": null});
    json!({"type": "local_shell_call", "id": "lsh_1", "call_id": "b", "status": "completed", "action": action})
}

fn patch(kind: &str, path: &str) -> Value {
    let operation = json!({"type": kind, "path": path, "diff": "@@\n-old\n+new\n"});
    json!({"type": "apply_patch_call", "id": "apc_1", "call_id": "c", "status": "completed", "operation": operation})
}

fn computer(field: &str, actions: Value) -> Value {
    json!({"type": "computer_call", "id": "cu_1", "call_id": "d", "status": "completed", "pending_safety_checks": [], field: actions})
}

fn moving(path: &str, rest: &str) -> Value {
    with(patch("update_file", path), "/operation/diff", format!("*** Move to: {rest}").into())
}

fn with(mut item: Value, place: &str, value: Value) -> Value {
    *item.pointer_mut(place).unwrap() = value;
    item
}

fn whole(items: &[Value]) -> Reply {
    FORMAT.read(json!({"status": "completed", "output": items})).unwrap()
}

/// From a server that leaves the output out of its last event.
fn streamed(items: &[Value], steps: &[&str]) -> Reply {
    let mut events = Vec::new();
    for (index, item) in items.iter().enumerate() {
        for step in steps {
            let item = if *step == "added" {
                with(item.clone(), "/status", "in_progress".into())
            } else {
                item.clone()
            };
            events.push(json!({"type": format!("response.output_item.{step}"), "output_index": index, "item": item}));
        }
    }
    events.push(
        json!({"type": "response.completed", "response": {"status": "completed", "output": []}}),
    );
    join(FORMAT, &events).unwrap().1
}

fn rules(root: &std::path::Path) -> Rules {
    let packs = [Pack::Secrets, Pack::SelfProtection, Pack::Git, Pack::Files];
    let builder = Rules::builder(Effect::Ask).packs(packs);
    let own = [
        Rule::allow().commands(["ls *", "cat *", "echo *"]),
        Rule::allow().paths(["src/**"]).access(Access::Write),
        Rule::deny().commands(["deploy prod"]),
        Rule::deny().paths(["migrations/**"]).access(Access::Write),
        Rule::deny().paths(["src/keep.rs"]).access(Access::Delete),
        Rule::deny().paths(["src/blind.rs", "vault/**"]).access(Access::Read),
    ];
    builder.rules(own).root(root).build().unwrap()
}

#[test]
fn rules_and_packs_judge_what_would_run() {
    let root = tempfile::tempdir().unwrap();
    let rules = rules(root.path());
    let (allow, ask, deny) = (Effect::Allow, Effect::Ask, Effect::Deny);
    for (item, expected) in [
        (shell(&["ls -l", "cat README.md"]), allow),
        (shell(&["ls", "make"]), ask),
        (shell(&["ls", "cat .env"]), deny),
        (shell(&["deploy", "prod"]), ask),
        (shell(&["echo a # b", "deploy prod"]), deny),
        (shell(&["cd vault", "cat a"]), deny),
        (shell(&["cd src", "cat vault/a"]), deny),
        (shell(&["ls", "rm -rf ~"]), deny),
        (shell(&["echo > tower-tool.toml"]), deny),
        (local_shell(&["echo", "a; deploy prod"]), allow),
        (local_shell(&["deploy", "prod"]), deny),
        (local_shell(&["/my tools/deploy", "prod"]), deny),
        (with(local_shell(&["ls"]), "/action/user", "root".into()), ask),
        (local_shell(&["rm", "-rf", "/"]), deny),
        (local_shell(&["bash", "-lc", "ls && cat .env"]), deny),
        (with(local_shell(&["cat", "a"]), "/action/working_directory", "vault".into()), deny),
        (with(local_shell(&["ls"]), "/action/env", json!({"PATH": "/tmp"})), ask),
        (patch("update_file", "src/keep.rs"), allow),
        (patch("create_file", "src/blind.rs"), allow),
        (patch("delete_file", "src/old.rs"), allow),
        (patch("update_file", "README.md"), ask),
        (patch("delete_file", "src/keep.rs"), deny),
        (patch("delete_file", "migrations/1.sql"), deny),
        (patch("create_file", "src/../migrations/2.sql"), deny),
        (patch("update_file", ".env"), deny),
        (moving("src/a.rs", "docs/b.rs\n@@\n-old\n+new\n"), ask),
        (moving("src/a.rs", ".env\n@@\n-old\n+new\n"), deny),
        (moving("src/a.rs", "migrations/2.sql"), deny),
        (moving("src/keep.rs", "src/b.rs\n"), deny),
        (moving("src/blind.rs", "src/b.rs\n"), deny),
        (patch("update_file", ".claude/settings.json"), deny),
    ] {
        let items = [item];
        for reply in [whole(&items), streamed(&items, &["added", "done"])] {
            let [call] = reply.calls() else { panic!("{reply:?}") };
            let decision = rules.decide(call);
            assert_eq!(decision.effect(), expected, "{}: {}", items[0], decision.reason());
            assert!(call.check_input().is_ok() && !reply.is_final() && reply.messages() == items);
        }
    }
}

#[tokio::test]
async fn a_refused_call_never_runs_and_is_answered_in_its_own_shape() {
    let (root, tool) = (tempfile::tempdir().unwrap(), MockTool::new());
    let runtime = Runtime::builder()
        .layer(PermissionLayer::new(rules(root.path())))
        .tools(["shell", "local_shell", "apply_patch"].map(|name| Tool::new(name, tool.clone())));
    let runtime = runtime.start().await.unwrap();
    let reply =
        whole(&[shell(&["cat .env"]), local_shell(&["cat", ".env"]), patch("delete_file", ".env")]);
    let results = runtime.batch(reply.calls().to_vec()).await;
    let why = |index: usize| results[index].as_ref().unwrap_err().to_string();

    let chunk =
        json!({"stdout": "", "stderr": why(0), "outcome": {"type": "exit", "exit_code": 1}});
    let expected = [
        json!({"type": "shell_call_output", "call_id": "a", "max_output_length": 4096, "output": [chunk]}),
        json!({"type": "local_shell_call_output", "id": "b", "call_id": "b", "output": format!("Error: {}", why(1))}),
        json!({"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": why(2)}),
    ];
    assert_eq!(reply.answer(&results), expected);
    assert!((0..3).all(|index| why(index).contains("holds secrets")) && tool.calls().is_empty());
    assert!(whole(&[reply.messages(), &expected].concat()).is_final());
}

#[test]
fn a_result_says_how_the_command_ended() {
    let reply = whole(&[shell(&["make"])]);
    let chunk = |result| reply.answer(&[result])[0]["output"][0].clone();
    let exited = |code: i32| json!({"stdout": "said", "stderr": "", "outcome": {"type": "exit", "exit_code": code}});
    assert_eq!(chunk(Ok(ToolOutput::text("said"))), exited(0));
    let failed = ToolOutput::text("said").with_structured(json!({"exit_code": 2}));
    assert_eq!(chunk(Err(ToolError::from_output(failed))), exited(2));
    assert_eq!(
        chunk(Err(ToolError::new(ErrorKind::TimedOut, "late")))["outcome"],
        json!({"type": "timeout"})
    );

    let mut item = patch("create_file", "a");
    item["caller"] = json!({"type": "program", "caller_id": "p"});
    let image = ToolOutput::new([Content::image("AAAA", "image/png")]);
    let [output, images] = &whole(&[item.clone()]).answer(&[Ok(image)])[..] else {
        panic!("not two")
    };
    assert_eq!((&output["status"], &output["caller"]), (&json!("completed"), &item["caller"]));
    assert_eq!(images["content"][1]["type"], "input_image");
}

#[test]
fn a_call_that_was_cut_off_is_invalid() {
    let items = [shell(&["rm -r build"]), local_shell(&["ls"]), patch("create_file", "a")];
    let marked = |status: &str| items.clone().map(|item| with(item, "/status", status.into()));
    let cut_off =
        FORMAT.read(json!({"status": "incomplete", "output": marked("in_progress")})).unwrap();
    for reply in [streamed(&items, &["added"]), whole(&marked("incomplete")), cut_off] {
        let errors = Vec::from_iter(
            reply.calls().iter().map(|call| call.check_input().unwrap_err().to_string()),
        );
        assert!(
            errors.len() == 3 && errors.iter().all(|error| error.contains("cut off")),
            "{errors:?}"
        );
    }
    // In a finished response, this status says that the call waits for its result.
    assert!(whole(&marked("in_progress")).calls().iter().all(|call| call.check_input().is_ok()));
}

#[test]
fn a_command_in_the_container_of_the_provider_is_no_call() {
    let place = |environment| whole(&[with(shell(&["ls"]), "/environment", environment)]);
    assert!(place(json!({"type": "container_reference", "container_id": "c"})).is_final());
    assert_eq!(call_ids(&place(json!({"type": "local"}))), ["a"]);
    assert_eq!(Format::detect(&json!([shell(&["ls"])])), Some(FORMAT));
}

#[tokio::test]
async fn a_computer_call_is_judged_and_is_answered_with_a_screenshot_even_if_it_was_refused() {
    let rules = Rules::builder(Effect::Allow).packs([Pack::Secrets]);
    let typing = Rule::deny().tools("computer").when("input.actions.exists(a, a.type == 'type')");
    let (rules, tool) = (rules.rule(typing).build().unwrap(), MockTool::new());
    let runtime = Runtime::builder().layer(PermissionLayer::new(rules));
    let runtime = runtime.tool(Tool::new("computer", tool.clone())).start().await.unwrap();
    let drag = json!({"type": "drag", "path": [{"x": 1, "y": 2}, {"x": 3, "y": 4}]});
    let typed = json!({"type": "type", "text": "hello"});

    for item in [computer("action", typed.clone()), computer("actions", json!([drag, typed]))] {
        let items = [item];
        for reply in [whole(&items), streamed(&items, &["added", "done"])] {
            let answer = reply.answer(&runtime.batch(reply.calls().to_vec()).await);
            let [output, words] = &answer[..] else { panic!("{answer:?}") };
            assert_eq!([&output["type"], &output["call_id"]], ["computer_call_output", "d"]);
            assert!(output["output"]["image_url"].as_str().unwrap().starts_with("data:image/png"));
            assert!(words["content"][1]["text"].as_str().unwrap().contains("denied"), "{words}");
            assert!(whole(&[reply.messages(), &answer].concat()).is_final());
        }
    }
    assert!(tool.calls().is_empty());

    let checks = json!([{"id": "sc_1", "code": "sensitive_domain", "message": "Careful."}]);
    let reply =
        whole(&[with(computer("action", drag.clone()), "/pending_safety_checks", checks.clone())]);
    runtime.execute(reply.calls()[0].clone()).await.unwrap();
    assert_eq!(
        *tool.calls()[0].input(),
        json!({"actions": [drag], "pending_safety_checks": checks})
    );
    let shot = ToolOutput::new([Content::image("AAAA", "image/png")]);
    let image = json!({"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"});
    let mut expected = json!({"type": "computer_call_output", "call_id": "d", "output": image});
    assert_eq!(reply.answer(&[Ok(shot.clone())]), [expected.clone()]);
    expected["acknowledged_safety_checks"] = checks.clone();
    let seen = shot.with_structured(json!({"acknowledged_safety_checks": checks}));
    assert_eq!(reply.answer(&[Ok(seen)]), [expected]);
}
