//! What one hook process must know of another goes through the store.

use serde_json::{Value, json};

use crate::agents::support::{AGENTS, Project, Verdict, after, assert_has, feed, reply};

const PARKING: &str = r#"
[[permission.ask]]
command = "make deploy"

[store]
url = "sqlite:state.db"
approvals = true
"#;

/// The id of the one question that waits.
fn waiting(project: &Project) -> String {
    let list = project.run(&["approvals", "list", "--json", "--config", "tower-tool.toml"]);
    let list: Vec<Value> = serde_json::from_str(&list).unwrap();
    assert_eq!(list.len(), 1, "{list:?}");
    assert_eq!([&list[0]["tool"], &list[0]["user"]], ["bash", "tester"]);
    list[0]["id"].as_str().unwrap().into()
}

#[test]
fn promise_15_an_approval_lets_one_try_through_in_the_same_folder() {
    for agent in ["codex", "gemini"] {
        let project = Project::allowing(PARKING);
        let deploy = project.shell(agent, "make deploy");
        let reason = project.judge(agent, &deploy).denial();
        assert_has(&reason, &waiting(&project));
        project.judge(agent, &deploy).denial();

        // The command that the model is told to pass on works as it stands.
        let words = shlex::split(reason.rsplit_once("tower-tool approvals").unwrap().1).unwrap();
        let words = words.iter().map(|word| &**word);
        project.run(&["approvals"].into_iter().chain(words).collect::<Vec<_>>());
        let mut elsewhere = deploy.clone();
        elsewhere["cwd"] = json!(project.path("other"));
        project.judge(agent, &elsewhere).denial();

        assert!(matches!(project.judge(agent, &deploy), Verdict::Silent | Verdict::Allow));
        assert_has(project.judge(agent, &deploy).denial(), "approvals approve");
    }
}

#[test]
fn a_parked_approval_ends_only_when_its_tool_has_and_shows_how() {
    const CONFIG: [&str; 2] = ["--config", "tower-tool.toml"];
    for has_journal in [true, false] {
        let project = Project::allowing(PARKING);
        let send = |event: &Value| {
            let mut hook = project.command(
                &[&["hook", "--agent", "gemini", "--user", "tester"], &CONFIG[..]].concat(),
            );
            hook.args(has_journal.then_some("--journal=journal.jsonl"));
            reply(feed(&mut hook, event.to_string()))
        };
        let mut deploy = project.shell("gemini", "make deploy");
        send(&deploy);
        let id = waiting(&project);
        project.run(&[&["approvals", "approve", &id], &CONFIG[..]].concat());
        let shown = || project.run(&[&["approvals", "list", "--all"], &CONFIG[..]].concat());

        send(&deploy);
        assert_has(shown(), "claimed");
        deploy["hook_event_name"] = "AfterTool".into();
        deploy["tool_response"] = json!({ "llmContent": "No.", "error": { "message": "No rule" } });
        send(&deploy);
        assert_has(shown(), "failed");
    }
}

#[test]
fn a_declined_question_stays_refused() {
    let project = Project::allowing(PARKING);
    let deploy = project.shell("codex", "make deploy");
    project.judge("codex", &deploy).denial();
    project.run(&["approvals", "decline", &waiting(&project), "--config", "tower-tool.toml"]);
    assert_has(project.judge("codex", &deploy).denial(), "declined");
}

#[test]
fn claude_asks_its_user_and_parks_only_where_it_cannot() {
    let project = Project::allowing(PARKING);
    let mut deploy = project.shell("claude", "make deploy");
    assert!(matches!(project.judge("claude", &deploy), Verdict::Ask(_)));
    deploy["permission_mode"] = "dontAsk".into();
    project.judge("claude", &deploy).denial();
    project.run(&["approvals", "approve", &waiting(&project), "--config", "tower-tool.toml"]);
    assert_eq!(project.judge("claude", &deploy), Verdict::Allow);
}

#[test]
fn a_budget_holds_over_processes_for_each_session() {
    for store in ["", "[store]\nurl = 'sqlite:state.db'"] {
        let project = Project::allowing(&format!("[[limits]]\ntool = 'bash'\ncalls = 3\n{store}"));
        for agent in AGENTS {
            let event = project.shell(agent, "ls");
            assert_eq!(project.judge(agent, &event), Verdict::Silent);
            project.reply(agent, &after(agent, &event, "a.txt"));
        }
        let mut event = project.shell("claude", "ls");
        project.judge("claude", &event).denial();
        assert_eq!(project.judge("claude", &project.edit("claude", "a")), Verdict::Silent);
        event["session_id"] = "session-2".into();
        assert_eq!(project.judge("claude", &event), Verdict::Silent);
    }
}

#[test]
fn a_loop_is_warned_about_and_then_refused_but_polling_is_not() {
    for agent in AGENTS {
        let project = Project::allowing("[repeat]\nwarn_at = 2\nrefuse_at = 3");
        let run = |event: &Value, printed: &str| {
            assert_eq!(project.judge(agent, event), Verdict::Silent);
            project.reply(agent, &after(agent, event, printed))
        };
        let poll = project.shell(agent, "tail log");
        for line in 0..4 {
            assert_eq!(run(&poll, &format!("line {line}")), json!({}));
        }
        let stuck = project.shell(agent, "make");
        let pid = |pid| {
            if agent == "gemini" { format!("Process Group PGID: {pid}\n") } else { "".into() }
        };
        assert_eq!(run(&stuck, &format!("error\n{}", pid(1))), json!({}));
        let warned = run(&stuck, &format!("error\n{}", pid(2)));
        assert_has(&warned["hookSpecificOutput"]["additionalContext"], "same call");
        assert_has(project.judge(agent, &stuck).denial(), "same call");
    }
}
