//! The events before and after a call are one call in the journal.

use std::collections::HashSet;
use std::thread;

use serde_json::{Value, json};

use crate::agents::support::{AGENTS, Project, after, assert_has, secret};

fn names(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["event"].as_str().unwrap()).collect()
}

#[test]
fn two_processes_write_one_call_under_the_session_and_the_user() {
    for agent in AGENTS {
        let project = Project::allowing("");
        let before = project.shell(agent, "ls");
        project.reply(agent, &before);
        project.reply(agent, &after(agent, &before, "a.txt"));

        let lines = project.journal();
        let admitted = ["tool.requested", "permission.granted", "tool.started", "tool.handed_off"];
        assert_eq!(names(&lines), [&admitted[..], &["tool.finished"]].concat());
        for line in &lines {
            assert_eq!(line["runtime"], format!("{agent}:session-1"));
            assert_eq!(line["call_id"], lines[0]["call_id"]);
            assert_eq!([&line["session_id"], &line["principal_id"]], ["session-1", "tester"]);
            assert_eq!(line["data"]["tool"], "bash");
        }
        assert!(lines.is_sorted_by_key(|line| line["seq"].as_u64()));
        assert_has(&lines[4]["data"]["output"], "a.txt");

        let time =
            |line: &Value| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let between = time(&lines[4]).duration_since(time(&lines[3])).as_micros() as u64;
        let took = lines[4]["data"]["duration_us"].as_u64().unwrap();
        assert!(took.abs_diff(between) < between, "{took} µs for {between} µs");
        let report = project.report();
        assert_eq!((&report["calls"], &report["outcomes"]), (&json!(1), &json!({"succeeded": 1})));
    }
}

#[test]
fn a_denial_and_a_failure_are_counted_as_such() {
    let project = Project::allowing("[[permission.deny]]\ncommand = 'rm *'\nname = 'no-rm'");
    project.reply("claude", &project.shell("claude", "rm a"));
    let mut event = project.shell("claude", "false");
    project.reply("claude", &event);
    event["hook_event_name"] = "PostToolUseFailure".into();
    event["error"] = "Exit code 1".into();
    project.reply("claude", &event);

    let mut event = project.before("gemini", "read_file", json!({ "file_path": "a" }));
    project.reply("gemini", &event);
    event["hook_event_name"] = "AfterTool".into();
    event["tool_response"] = json!({ "llmContent": "No.", "error": { "message": "Not found" } });
    project.reply("gemini", &event);

    let report = project.report();
    assert_eq!(report["outcomes"], json!({ "denied": 1, "failed": 2 }));
    assert_eq!(report["denials"][0]["rule"], "no-rm");
    assert_eq!(report["unfinished"]["count"], 0);
}

#[test]
fn a_result_that_never_comes_is_unknown_and_takes_no_later_one() {
    let project = Project::allowing("");
    let event = project.shell("gemini", "make");
    project.reply("gemini", &event);
    project.reply("gemini", &event);
    project.reply("gemini", &after("gemini", &event, "built"));

    let report = project.report();
    assert_eq!((&report["calls"], &report["unfinished"]["unknown"]), (&json!(2), &json!(1)));
    assert_eq!(report["unfinished"]["first"][0]["call_id"], project.journal()[0]["call_id"]);
    assert_has(project.run(&["report", "journal.jsonl"]), "1 succeeded, 1 unknown");

    project.reply("gemini", &after("gemini", &event, "built"));
    assert_eq!(project.report()["outcomes"], json!({ "succeeded": 2 }));
}

#[test]
fn a_question_counts_as_approved_only_once_its_result_comes() {
    let project = Project::new("[permission]\ndefault = 'ask'");
    let event = project.shell("claude", "make");
    project.reply("claude", &event);
    assert_eq!(
        names(&project.journal()),
        ["tool.requested", "approval.requested", "tool.handed_off"]
    );
    assert_eq!(project.report()["unfinished"]["first"][0]["stage"], "awaiting_approval");

    project.reply("claude", &after("claude", &event, "built"));
    let rest = ["approval.resolved", "permission.granted", "tool.started", "tool.finished"];
    assert_eq!(names(&project.journal())[3..], rest);
    assert_eq!(project.report()["waiting_for_people"]["questions"], 1);
}

#[test]
fn a_result_without_a_beginning_is_a_whole_call() {
    let project = Project::allowing("");
    let mut event = after("claude", &project.shell("claude", "ls"), "a.txt");
    event["duration_ms"] = 72.into();
    project.reply("claude", &event);
    assert_eq!(names(&project.journal()), ["tool.requested", "tool.started", "tool.finished"]);
    assert_eq!(project.report()["call_time_us"], 72_000);
}

#[test]
fn a_beginning_is_found_behind_many_other_lines() {
    let project = Project::allowing("");
    let event = project.shell("codex", "make");
    project.reply("codex", &event);
    let other = json!({ "v": 1, "runtime": "r", "time": "2026-01-01T00:00:00Z", "event": "note" });
    let torn = format!("{}{{\"v\":1,\"runt", format!("{other}\n").repeat(20_000));
    project.write("journal.jsonl", project.read("journal.jsonl") + &torn);
    project.reply("codex", &after("codex", &event, "built"));
    let report = project.report();
    assert_eq!((&report["calls"], &report["outcomes"]), (&json!(1), &json!({ "succeeded": 1 })));
}

#[test]
fn many_hooks_append_at_once() {
    let project = &Project::allowing("");
    thread::scope(|threads| {
        for number in 0..24 {
            threads.spawn(move || {
                let agent = AGENTS[number % 3];
                let mut event = project.shell(agent, "ls");
                if agent != "gemini" {
                    event["tool_use_id"] = format!("call-{number}").into();
                }
                project.reply(agent, &event);
                project.reply(agent, &after(agent, &event, "a.txt"));
            });
        }
    });
    let report = project.report();
    assert_eq!((&report["calls"], &report["outcomes"]), (&json!(24), &json!({ "succeeded": 24 })));
    let places: HashSet<_> = project.journal().iter().map(|line| line["seq"].as_u64()).collect();
    assert_eq!(places.len(), 24 * 5);
}

#[test]
fn promise_08_no_secret_reaches_the_journal_of_a_hook() {
    let project = Project::allowing("");
    for agent in AGENTS {
        let event = project.shell(agent, &format!("echo {}", secret()));
        project.reply(agent, &event);
        project.reply(agent, &after(agent, &event, &secret()));
    }
    assert_eq!(project.report()["outcomes"], json!({ "succeeded": 3 }));
    assert!(!project.read("journal.jsonl").contains(&secret()));
}
