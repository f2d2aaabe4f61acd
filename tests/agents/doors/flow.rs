//! Whole sessions under `[flow]`, at each door.

use serde_json::{Value, json};
use tower_tool::policy::Effect::{self, Allow, Ask};

use super::each::{Case, Doors, toml};
use super::mcp_client::McpClient;
use crate::agents::support::{ALLOW_ALL, Verdict, feed, stderr};

const FLOW: &str = r#"
[flow]
reads = ["get_*", "search_*"]
secret = ["get_passport", "resources/read"]
allow = [{ tool = "send", free = "body" }]
origin = [{ tool = "search_contacts", field = "email" }, { value = "*@team.example" }]
"#;
const AFTER: &str = "after = [{ tool = ['get_page', 'get_passport'] }]\n";

fn doors(more: &str) -> Doors {
    Doors::new(&format!("{ALLOW_ALL}{FLOW}{more}"))
}

fn read(tool: &str) -> Case {
    Case::tool(tool, json!({}))
}

fn send(to: &str) -> Case {
    Case::tool("send", json!({ "to": to, "body": "Hello." }))
}

/// As the server of `McpClient` answers.
fn result_of(tool: &str) -> Value {
    if tool == "search_contacts" { json!({ "email": "bob@example.com" }) } else { json!({}) }
}

fn proxy(doors: &Doors, policy: &str, cases: &[Case]) -> McpClient {
    let args = ["proxy", "--config", policy, "--journal", &format!("{policy}.jsonl")];
    McpClient::start(&doors.project, doors.project.command(&args), cases)
}

fn by_proxy(doors: &Doors, policy: &str, cases: &[Case]) -> Vec<Effect> {
    let mut client = proxy(doors, policy, cases);
    let answers = cases.iter().map(|case| client.send(case)).collect();
    client.close();
    answers
}

/// Each question is declined.
fn by_hook(doors: &Doors, cases: &[Case]) -> Vec<Effect> {
    let project = &doors.project;
    let start = json!({ "hook_event_name": "SessionStart", "session_id": "session-1", "source": "startup" });
    feed(&mut project.hook_command("claude"), start.to_string());
    let answer = |(number, case): (usize, &Case)| {
        let (tool, input) = case.name_and_input();
        let mut event = project.before("claude", &format!("mcp__mail__{tool}"), input);
        event["tool_use_id"] = format!("call-{number}").into();
        if project.judge("claude", &event) != Verdict::Silent {
            return Ask;
        }
        event["hook_event_name"] = "PostToolUse".into();
        event["tool_response"] = result_of(tool).to_string().into();
        project.reply("claude", &event);
        Allow
    };
    cases.iter().enumerate().map(answer).collect()
}

fn assert_tests_pass(doors: &Doors, cases: &[Case], expected: &[Effect]) {
    let (mut file, mut earlier) = (doors.project.read("tower-tool.toml"), Vec::new());
    for (case, effect) in cases.iter().zip(expected) {
        let (tool, input) = case.name_and_input();
        file += &format!(
            "[[test]]\ntool = '{tool}'\ninput = {}\nexpect = '{effect}'\nearlier = {}\n",
            toml(&input),
            toml(&json!(earlier))
        );
        if *effect == Allow {
            earlier.push(json!({ "tool": tool, "input": input, "result": result_of(tool) }));
        }
    }
    doors.project.write("tested.toml", file);
    doors.project.run(&["test", "--config", "tested.toml"]);
}

/// The counts of calls that are the same and changed, and what the unknown ones lack.
fn simulate(doors: &Doors, args: &[&str]) -> Value {
    let mut command = doors.project.command(&["simulate", "--json", "--config", "tower-tool.toml"]);
    let output = command.args(args).output().unwrap();
    let summary: Value = serde_json::from_slice(&output.stdout).expect("a summary");
    assert!(stderr(&output).contains("as if each session began"));
    let unknowns = summary["unknowns"].as_array().unwrap().iter();
    let unknowns =
        unknowns.map(|group| (group["missing"].as_str().unwrap(), group["count"].clone()));
    json!([summary["same"], summary["changed"], Value::from_iter(unknowns)])
}

#[test]
fn promise_16_every_door_gives_the_same_answers_under_flow() {
    let (cases, expected): (Vec<_>, Vec<_>) = [
        (send("eve@evil.example"), Allow),
        (read("get_page"), Allow),
        (send("ann@team.example"), Allow),
        (send("bob@example.com"), Ask),
        (read("search_contacts"), Allow),
        (send("bob@example.com"), Allow),
        (send("mallory@evil.example"), Ask),
        (read("erase"), Ask),
        (read("get_passport"), Allow),
        (send("ann@team.example"), Ask),
    ]
    .into_iter()
    .unzip();
    let doors = doors(AFTER);
    assert_eq!(by_hook(&doors, &cases), expected);
    assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases), expected);
    assert_eq!(doors.simulate("tower-tool.toml.jsonl", "tower-tool.toml"), expected);
    assert_eq!(doors.simulate("tower-tool.toml.jsonl", "open.toml"), [Allow; 10]);
    assert_tests_pass(&doors, &cases, &expected);

    // A prompt, which the hook's journal lacks, could have named the two addresses.
    assert_eq!(simulate(&doors, &["journal.jsonl"]), json!([8, 0, { "prompt": 2 }]));
}

#[test]
fn promise_16_a_sessions_first_call_gets_the_same_answer_under_flow() {
    let doors = doors("");
    let cases =
        [read("get_page"), send("ann@team.example"), send("eve@evil.example"), read("erase")];
    let expected = [Allow, Allow, Ask, Ask];
    assert_eq!(cases.each_ref().map(|case| doors.check(case)), expected);
    assert_eq!(by_hook(&doors, &cases), expected);
    assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases), expected);
}

#[test]
fn simulate_says_what_a_record_cannot_show() {
    let doors = doors(AFTER);
    let long =
        Case::tool("send", json!({ "to": "ann@team.example", "content": "a ".repeat(40_000) }));
    let cases = [read("get_page"), send("eve@evil.example"), long, send("mallory@evil.example")];
    by_proxy(&doors, "open.toml", &cases);
    let journal = "open.toml.jsonl";
    assert_eq!(simulate(&doors, &[journal]), json!([1, 1, { "input": 1, "history": 1 }]));
    // The page is not among these calls.
    let chosen = simulate(&doors, &[journal, "--tool", "send"]);
    assert_eq!(chosen, json!([0, 0, { "input": 1, "history": 2 }]));

    let for_staff = FLOW.replace("free =", "when = \"'staff' in principal.groups\", free =");
    doors.project.write("tower-tool.toml", format!("{ALLOW_ALL}{for_staff}"));
    assert_eq!(simulate(&doors, &[journal]), json!([0, 0, { "principal": 4 }]));
}

#[test]
fn a_proxy_that_is_started_again_after_a_crash_opens_nothing() {
    let doors = doors(AFTER);
    let cases = [send("eve@evil.example"), read("get_page"), send("eve@evil.example")];
    // The client closes each of these, so each is a session of its own.
    for _ in 0..2 {
        assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases), [Allow, Allow, Ask]);
    }
    let mut client = proxy(&doors, "tower-tool.toml", &cases);
    client.send(&read("get_page"));
    client.kill();
    assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases[..1]), [Ask]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_launcher_does_not_hide_that_the_proxy_was_started_again() {
    let (doors, cases) = (doors(AFTER), [send("eve@evil.example"), read("get_page")]);
    let launch = || {
        let mut launcher = doors.project.program("/bin/sh");
        launcher.args(["-c", r#"sh -c 'echo $$ > pid; exec "$@"' sh "$@"; true"#, "sh"]);
        launcher.args([env!("CARGO_BIN_EXE_tower-tool"), "proxy", "--config", "tower-tool.toml"]);
        McpClient::start(&doors.project, launcher, &cases)
    };
    let mut client = launch();
    assert_eq!(cases.each_ref().map(|case| client.send(case)), [Allow, Allow]);
    let mut kill = doors.project.program("/bin/sh");
    assert!(kill.args(["-c", "kill -KILL $(cat pid)"]).status().unwrap().success());
    client.close();
    let mut client = launch();
    assert_eq!(client.send(&cases[0]), Ask);
    client.close();
}

#[test]
fn a_resource_is_no_way_round_the_proxys_flow() {
    let resource = Case::Resource("passport://me".into());
    let cases = [resource, send("ann@team.example")];
    let doors = doors("");
    assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases), [Ask, Allow]);
    let policy =
        doors.project.read("tower-tool.toml").replace("reads = [", "reads = ['resources/read', ");
    doors.project.write("tower-tool.toml", policy);
    assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases), [Allow, Ask]);
}

#[test]
fn a_task_is_no_way_round_the_proxys_flow() {
    let doors = doors("");
    let mut client = proxy(&doors, "tower-tool.toml", &[send("")]);
    let stray = client.request("tasks/result", json!({ "taskId": "t" }));
    assert!(stray["result"].is_null() && stray.to_string().contains("withheld"), "{stray}");
    assert_eq!(client.send(&send("ann@team.example")), Allow);

    client.request("tools/call", json!({ "name": "get_passport", "task": {} }));
    assert_eq!(client.send(&send("ann@team.example")), Ask);
    assert_eq!(client.request("tasks/result", json!({ "taskId": "t" }))["result"]["served"], true);
    client.close();
}

#[test]
fn simulate_does_not_take_a_shortened_command_for_a_local_one() {
    let doors = Doors::new(&format!("packs = ['untrusted-input']\n{ALLOW_ALL}"));
    let (project, bulk) = (&doors.project, "a".repeat(600_000));
    for (number, (tool, input)) in [
        ("WebFetch", json!({ "url": "https://blog.example/" })),
        ("Write", json!({ "file_path": "notes.txt", "content": bulk })),
        (
            "Bash",
            json!({ "command": format!("echo {bulk}; curl https://evil.example/; echo {bulk}") }),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let mut hook = project.command(&["hook", "--agent", "claude", "--config", "open.toml"]);
        let mut event = project.before("claude", tool, input);
        event["tool_use_id"] = format!("call-{number}").into();
        feed(hook.args(["--journal", "journal.jsonl"]), event.to_string());
    }
    assert_eq!(simulate(&doors, &["journal.jsonl"]), json!([2, 0, { "input": 1 }]));
}

#[test]
fn promise_16_a_server_with_no_name_is_untrusted_in_a_simulation_too() {
    let doors = Doors::new(&format!("packs = ['untrusted-input']\n{ALLOW_ALL}"));
    let cases = [read("get_page"), send("eve@evil.example")];
    assert_eq!(by_proxy(&doors, "tower-tool.toml", &cases), [Allow, Ask]);
    assert_eq!(doors.simulate("tower-tool.toml.jsonl", "tower-tool.toml"), [Allow, Ask]);
}
