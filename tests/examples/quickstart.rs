use std::fs;

use serde_json::{Value, json};

use crate::examples::{Ran, example, run};

const BUNDLED: &str = include_str!("../../examples/quickstart/message.json");

fn with_file(content: impl AsRef<[u8]>) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("reply.json"), content).unwrap();
    let ran = run(example("quickstart").current_dir(&folder).arg("reply.json"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "the tools ran in the user's folder");
    ran
}

fn messages(ran: &Ran) -> Vec<Value> {
    let (_, messages) = ran.stdout.split_once("Messages for the model:\n").unwrap();
    messages.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// What the model reads after these calls.
fn results(calls: &[(&str, Value)]) -> Vec<String> {
    let call =
        |(name, input): &(&str, Value)| json!({"function": {"name": name, "arguments": input}});
    let ran = with_file(Value::from_iter(calls.iter().map(call)).to_string()).success();
    messages(&ran).iter().map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_bundled_message_shows_a_rewrite_a_denial_a_timeout_and_a_transform() {
    let ran = run(&mut example("quickstart")).success();
    let events = ran.stdout.lines().skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> = events.map(|line| line.split(' ').next().unwrap()).collect();
    let finished = ["tool.requested", "tool.started", "tool.finished"];
    let denied = ["tool.requested", "permission.denied", "tool.failed"];
    let timed_out = ["tool.requested", "tool.started", "tool.failed"];
    assert_eq!(names, [finished, denied, timed_out, finished, finished].concat());
    assert!(ran.stdout.contains("[Input changed: end with a newline]"), "{}", ran.stdout);
    assert!(ran.stdout.contains("[Result changed: number the lines]"), "{}", ran.stdout);

    let messages = messages(&ran);
    let texts: Vec<_> =
        messages.iter().map(|message| message["content"].as_str().unwrap()).collect();
    assert_eq!(
        messages[0],
        json!({"role": "tool", "tool_call_id": "call_1", "content": "Wrote 19 bytes to todo.txt."})
    );
    assert!(texts[1].starts_with("Error: Permission denied"), "{}", texts[1]);
    assert!(texts[2].contains("timed out"), "{}", texts[2]);
    // The last is the shell's listing, which has no `.env`.
    assert_eq!(texts[3..], ["1: buy milk\n2: call home", "todo.txt\n"]);
}

#[test]
fn a_file_is_answered_in_its_own_format() {
    let input = json!({"command": "echo $((6 * 7))"});
    let anthropic = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "bash", "input": input}]});
    let answer = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "42\n"}]});
    assert_eq!(messages(&with_file(anthropic.to_string()).success()), [answer]);

    let responses = json!({"output": [{"type": "function_call", "call_id": "c", "name": "bash", "arguments": input.to_string()}]});
    let answer = json!({"type": "function_call_output", "call_id": "c", "output": "42\n"});
    assert_eq!(messages(&with_file(responses.to_string()).success()), [answer]);
}

#[test]
fn a_file_saved_on_windows_gives_the_same_output() {
    let clean = BUNDLED.replace("sleep 60", "true");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(with_file(windows).success().stdout, with_file(clean).success().stdout);
}

#[test]
fn a_bad_file_is_named_with_the_cause_and_nothing_runs() {
    let cases: [(&[u8], &str); 4] = [
        (&BUNDLED.as_bytes()[..300], "reply.json: this is not one JSON value"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
        (br#"{"role": "assistant", "content": "Hi"}"#, "no tool calls"),
        (br#"{"error": {"message": "Overloaded"}}"#, "an error: Overloaded"),
    ];
    for (content, cause) in cases {
        assert_eq!(with_file(content).failure(cause).stdout, "");
    }
    run(example("quickstart").arg("no-such-reply.json"))
        .failure("no-such-reply.json: No such file");
}

#[test]
fn bad_calls_get_errors_and_the_others_run() {
    let results = results(&[
        ("write_file", json!({"path": "a.txt"})),
        ("raed_file", json!({})),
        ("bash", json!("{\"command\": ")),
        ("bash", json!({"command": "ls; echo no >&2; exit 3"})),
    ]);
    assert!(
        results[0].contains("content")
            && results[1].contains("`read_file`")
            && results[2].contains("not valid JSON"),
        "{results:#?}"
    );
    assert_eq!(results[3], "Error: no\n\nexit status: 3");
}

#[test]
fn a_timeout_ends_the_shells_children_too() {
    // Reading a pipe ends only when its last writer is gone.
    let results = results(&[
        ("bash", json!({"command": "mkfifo pipe; exec 3<>pipe; (sleep 60; true) & wait"})),
        ("bash", json!({"command": "exec 3<>pipe 4<pipe 3>&-; cat <&4; echo no writer is left"})),
    ]);
    assert!(results[0].contains("timed out"), "{results:?}");
    assert_eq!(results[1], "no writer is left\n");
}

#[test]
fn a_tools_output_cannot_steer_the_terminal() {
    let call = json!({"id": "\u{1b}[2J", "function": {"name": "bash", "arguments": {"command": r"printf '\033[2J\302\233'; false"}}});
    let ran = with_file(call.to_string()).success();
    assert!(!ran.stdout.contains(['\u{1b}', '\u{9b}']), "{:?}", ran.stdout);
    assert!(messages(&ran)[0]["content"].as_str().unwrap().contains("\u{1b}[2J\u{9b}"));
}

#[test]
fn env_is_denied_under_any_spelling() {
    let write = |path| ("write_file", json!({"path": path, "content": "x"}));
    let bash = |command| ("bash", json!({"command": command}));
    let results = results(&[
        bash("perl -e 'symlink scalar(reverse(q(vne.))), q(link)'"),
        write("a/../.env"),
        write("link"),
        bash("cat .env"),
        bash("echo x > .env"),
        bash("ls -A"),
    ]);
    assert_eq!(results[1..5], ["Error: Permission denied: it holds secrets"; 4]);
    assert_eq!(results[5], "link\n");
}
