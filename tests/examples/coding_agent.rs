use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tower_tool::journal::Report;

use crate::examples::agent::{Server, says};
use crate::examples::{example, run};

#[test]
fn it_has_at_most_100_lines() {
    assert!(include_str!("../../examples/coding_agent.rs").lines().count() <= 100);
}

#[test]
fn it_streams_judges_runs_and_records() {
    let commands = ["cat notes", "git push", "touch made"];
    let call = |line| json!({"id": line, "function": {"name": "bash", "arguments": json!({"command": line}).to_string()}});
    let message = json!({"content": "Looking.\u{1b}", "tool_calls": commands.map(call)});
    let calls = json!({"choices": [{"finish_reason": "tool_calls", "message": message}]});
    let server = Server::new(vec![(200, calls), says("Done.")]);
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join(".git")).unwrap();
    fs::write(folder.path().join("notes"), "A note.\n").unwrap();

    let mut agent = example("coding_agent");
    agent.args([&server.url, "tiny", "run.jsonl", "Work."]).env("NO_PROXY", "127.0.0.1");
    let ran = run(agent.current_dir(&folder)).success();

    let second = &server.bodies()[1];
    let results: Vec<&Value> = (2..5).map(|place| &second["messages"][place]["content"]).collect();
    assert_eq!(results[1], "Error: Permission denied: a person publishes the work");
    assert_eq!(Report::read(folder.path().join("run.jsonl")).unwrap().calls(), 3);
    // It needs approval, and there is no terminal at which to ask.
    assert!(results[2].as_str().unwrap().contains("not a terminal"), "{results:?}");
    assert!(!folder.path().join("made").exists());
    let trial = Command::new("bwrap").args("--unshare-all --ro-bind / / true".split(' ')).output();
    if trial.is_ok_and(|trial| trial.status.success()) {
        assert_eq!(
            (ran.stdout.as_str(), results[0]),
            ("Looking.\nA note.\nDone.\n", &json!("A note.\n"))
        );
    } else {
        assert!(results[0].as_str().unwrap().contains("for lack of a sandbox"), "{results:?}");
    }
}
