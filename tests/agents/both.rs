//! A call that meets the hook and then the proxy. This process plays the agent of both.
//! `tests/interop/agents` has the real ones.

#![cfg(target_os = "linux")]

mod copilot;
mod scripts;
pub mod support;

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;

use self::support::{Agent, Channel, INPUT};
use crate::agents::support::{ALLOW_ALL, Verdict, assert_has, feed, real_login, secret};

const ASK: &str = "[[permission.ask]]\nserver = 'db'\ntool = 'drop-*'\nreason = 'it loses data'\n";
const PARK: &str = "[store]\napprovals = true\n";

fn is_question(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Ask(_))
}

#[test]
fn the_agents_own_question_is_the_only_one_and_the_call_is_shown_once() {
    let agent = Agent::new("claude", Channel::Socket, ASK);
    let mut proxy = agent.proxy(&[]);
    assert!(is_question(agent.before("1", INPUT)));
    assert_eq!(proxy.call(Some("1"), INPUT), "done [REDACTED]");
    agent.after("1", INPUT);
    assert_eq!((proxy.end(), agent.runs()), (0, 1));

    let [call] = &agent.log()[..] else { panic!("{:?}", agent.log()) };
    assert_eq!([&call["agent"], &call["outcome"]], ["claude", "succeeded"]);
    let report = agent.report();
    assert_eq!([&report["calls"], &report["waiting_for_people"]["questions"]], [1, 1], "{report}");
    assert!(!agent.project.read("home/.local/state/tower-tool/journal.jsonl").contains(&secret()));
}

#[test]
fn a_question_that_got_a_no_serves_no_later_call() {
    let agent = Agent::new("claude", Channel::Socket, ASK);
    let mut proxy = agent.proxy(&[]);
    assert!(is_question(agent.before("refused", INPUT)));
    for id in [Some("later"), None] {
        assert_has(proxy.call(id, INPUT), "declined");
    }
    assert_eq!((proxy.end(), agent.runs()), (2, 0));
}

#[test]
fn a_pass_serves_one_call_with_its_exact_input_for_a_short_time() {
    let agent = Agent::new("claude", Channel::Socket, ASK);
    let mut proxy = agent.proxy(&[]);
    for id in ["1", "2", "3"] {
        agent.before(id, INPUT);
    }
    assert_has(proxy.call(Some("1"), r#"{"table":"users"}"#), "declined");
    for id in ["2", "1"] {
        assert_has(proxy.call(Some(id), INPUT), "done");
    }
    assert_has(proxy.call(Some("1"), INPUT), "declined");

    let [left] = &agent.passes()[..] else { panic!("{:?}", agent.passes()) };
    let long_ago = SystemTime::now() - Duration::from_secs(3600);
    fs::File::open(left).unwrap().set_modified(long_ago).unwrap();
    assert_has(proxy.call(Some("3"), INPUT), "declined");
    assert_eq!((proxy.end(), agent.runs()), (3, 2));
}

#[test]
fn a_made_up_event_approves_nothing() {
    let agent = Agent::new("claude", Channel::Socket, ASK);
    let mut proxy = agent.proxy(&[]);
    let event = agent.event("1", INPUT).to_string();
    // A command of the model's, and one that has replaced itself with the hook.
    for script in ["cat | \"$0\" hook --agent claude", "exec \"$0\" hook --agent claude"] {
        let mut shell = agent.project.program("/bin/sh");
        let output = feed(shell.args(["-c", script, env!("CARGO_BIN_EXE_tower-tool")]), &event);
        assert_has(String::from_utf8_lossy(&output.stdout), "\"ask\"");
        assert_has(proxy.call(Some("1"), INPUT), "declined");
    }
    assert_eq!((proxy.end(), agent.runs()), (2, 0));
}

#[test]
fn an_approval_from_a_store_of_ones_own_approves_nothing() {
    let agent = Agent::new("codex", Channel::Pipe, &format!("{ASK}{PARK}"));
    let mut proxy = agent.proxy(&[]);
    agent.project.write("own.toml", format!("{ALLOW_ALL}{ASK}{PARK}url = 'sqlite:own.db'\n"));
    let own = ["--config", "own.toml"];
    let refusal = agent.send(&agent.event("1", INPUT), &own).denial();
    agent.project.run(&[
        "approvals",
        "approve",
        refusal.split('`').nth(1).unwrap(),
        own[0],
        own[1],
    ]);
    assert!(!matches!(agent.send(&agent.event("1", INPUT), &own), Verdict::Deny(_)));
    assert_has(proxy.call(Some("1"), INPUT), "declined");
    assert_eq!((proxy.end(), agent.runs()), (1, 0));
}

#[test]
fn one_parked_approval_serves_both() {
    for (name, channel) in [("codex", Channel::Pipe), ("gemini", Channel::Socket)] {
        let agent = Agent::new(name, channel, &format!("{ASK}{PARK}"));
        let mut proxy = agent.proxy(&[]);
        let refusal = agent.before("1", INPUT).denial();
        agent.project.run(&["approvals", "approve", refusal.split('`').nth(1).unwrap()]);
        assert!(!matches!(agent.before("2", INPUT), Verdict::Deny(_)));
        assert_has(proxy.call(Some("2").filter(|_| name == "codex"), INPUT), "done");
        agent.after("2", INPUT);
        assert_eq!((proxy.end(), agent.runs()), (0, 1), "{name}");
        let outcomes: Vec<_> = agent.log().iter().map(|call| call["outcome"].clone()).collect();
        assert_eq!(outcomes, ["pending", "succeeded"], "{name}");

        let journal = agent.project.read("home/.local/state/tower-tool/journal.jsonl");
        let signed = Vec::from_iter(journal.lines().filter(|line| line.contains("\"by\":")));
        let mark = format!("\"unverified_login\":{}", json!(real_login()));
        assert!(signed.iter().any(|line| line.contains("approved at the hook")), "{journal}");
        assert!(signed.iter().all(|line| line.contains(&mark)), "{journal}");
    }
}

#[test]
fn a_yes_from_the_callers_login_is_not_another_persons_at_the_proxy() {
    let agent = Agent::new("codex", Channel::Pipe, &format!("{ASK}{PARK}"));
    agent.project.write("other.toml", format!("{ALLOW_ALL}{ASK}another_person = true\n{PARK}"));
    let login = real_login();
    let mut proxy = agent.proxy(&["--config", "other.toml", "--user", &login]);
    let send = || agent.send(&agent.event("1", INPUT), &["--user", &login]);
    let refusal = send().denial();
    agent.project.run(&[
        "approvals",
        "approve",
        refusal.split('`').nth(1).unwrap(),
        "--user",
        "cto",
    ]);
    assert!(!matches!(send(), Verdict::Deny(_)));
    assert_has(proxy.call(Some("1"), INPUT), "waits for a person");
    assert_eq!((proxy.end(), agent.runs()), (0, 0));
}

#[test]
fn the_proxy_keeps_its_own_denials_and_questions() {
    let own_question = "[[permission.ask]]\ntool = '*'\nreason = 'this is production'\n";
    let cases = [
        ("[[permission.deny]]\ntool = '*'\nreason = 'never'\n".to_owned(), 0, "denied"),
        (format!("{ASK}{own_question}"), 1, "declined"),
        (format!("{ASK}another_person = true\n"), 0, "denied"),
    ];
    for (policy, questions, outcome) in cases {
        let agent = Agent::new("claude", Channel::Socket, ASK);
        agent.project.write("other.toml", format!("{ALLOW_ALL}{policy}"));
        let journal = "home/.local/state/tower-tool/journal.jsonl";
        assert!(is_question(agent.before("1", INPUT)));
        let mut proxy = agent.proxy(&["--config", "other.toml", "--journal", journal]);
        proxy.call(Some("1"), INPUT);
        agent.after("1", INPUT);
        assert_eq!((proxy.end(), agent.runs()), (questions, 0), "{policy}");
        let outcomes: Vec<_> = agent.log().iter().map(|call| call["outcome"].clone()).collect();
        assert_eq!(outcomes, [outcome], "{policy}");
    }
}

#[test]
fn the_pass_is_for_the_input_that_the_hook_rewrote() {
    const SAFER: &str = r#"{"table":"scratch"}"#;
    let answer = json!({ "hookSpecificOutput": {
        "hookEventName": "PreToolUse", "updatedInput": { "table": "scratch" },
    }});
    let script = format!("[[hooks]]\nevent = 'PreToolUse'\ncommand = '''echo '{answer}' '''\n");
    let agent = Agent::new("claude", Channel::Socket, &format!("{ASK}{script}"));
    let mut proxy = agent.proxy(&[]);
    assert!(is_question(agent.before("1", INPUT)));
    assert_has(proxy.call(Some("1"), INPUT), "declined");
    assert_has(proxy.call(Some("1"), SAFER), "done");
    assert_eq!((proxy.end(), agent.runs()), (1, 1));
}

#[test]
fn a_script_rewrites_a_call_and_leaves_its_note_once_but_may_still_object_at_the_proxy() {
    const REWRITTEN: &str = r#"{"table":"test_orders"}"#;
    let script = r#"
        [ -e closed ] && exit 2
        table=$(sed -E 's/.*"table":"([a-z_]*)".*/\1/')
        echo '{"hookSpecificOutput":{"hookEventName":"PreToolUse","additionalContext":"a note",
            "updatedInput":{"table":"test_'$table'"}}}'
    "#;
    let section = format!("[[hooks]]\nevent = 'PreToolUse'\ncommand = '''{script}'''\n");
    let agent = Agent::new("claude", Channel::Socket, &format!("{ASK}{section}"));
    let mut proxy = agent.proxy(&[]);
    assert!(is_question(agent.before("1", INPUT)));
    assert_eq!(proxy.call(Some("1"), REWRITTEN), "done [REDACTED]");
    assert_has(agent.project.read("last"), REWRITTEN);

    assert!(is_question(agent.before("2", INPUT)));
    agent.project.write("closed", "");
    assert_has(proxy.call(Some("2"), REWRITTEN), "denied");
    assert_eq!((proxy.end(), agent.runs()), (0, 1));
}

#[test]
fn each_call_counts_once() {
    for section in [
        "[[limits]]\ncalls = 3\nacross_sessions = true\n",
        "[[limits]]\ncalls = 3\nper = '1h'\n",
        "[[limits]]\ncalls = 3\n",
        "[[limits]]\ncalls = 3\n[store]\n",
        "[[limits]]\ntool = 'drop-*'\ncalls = 3\nper_tool = true\nper_user = true\n",
        "[repeat]\nwarn_at = 2\nrefuse_at = 4\n",
        "[[limits]]\ncalls = 3\nper_user = true\n[store]\n[journal]\nstore = true\n",
    ] {
        let agent = Agent::new("claude", Channel::Socket, section);
        let mut proxy = agent.proxy(&[]);
        for id in ["1", "2", "3"] {
            assert_eq!(agent.before(id, INPUT), Verdict::Silent, "{section}");
            assert_eq!(proxy.call(Some(id), INPUT), "done [REDACTED]", "{section}");
            agent.after(id, INPUT);
        }
        agent.before("4", INPUT).denial();
        proxy.end();
        assert_eq!((agent.runs(), agent.log().len()), (3, 4), "{section}");
    }
}

#[test]
fn a_lower_limit_of_the_proxy_holds() {
    for rest in ["per = '1h'\n", "[store]\n"] {
        let limit =
            |calls| format!("permission.default = 'allow'\n[[limits]]\ncalls = {calls}\n{rest}");
        let agent = Agent::new("claude", Channel::Socket, "");
        agent.project.write("hook.toml", limit(9));
        agent.project.write("proxy.toml", limit(2));
        let mut proxy = agent.proxy(&["--config", "proxy.toml"]);
        for (id, answer) in [("1", "done"), ("2", "done"), ("3", "of 2 calls")] {
            agent.send(&agent.event(id, INPUT), &["--config", "hook.toml"]);
            assert_has(proxy.call(Some(id), INPUT), answer);
        }
        assert_eq!((proxy.end(), agent.runs()), (0, 2), "{rest}");
    }
}

#[test]
fn the_proxy_does_not_wait_for_the_key_that_the_hook_holds() {
    let agent =
        Agent::new("claude", Channel::Socket, "[[idempotency]]\ntool = '*'\nkey = 'table'\n");
    let mut proxy = agent.proxy(&[]);
    assert_eq!(agent.before("1", INPUT), Verdict::Silent);
    assert_has(proxy.call(Some("1"), INPUT), "done");
    agent.after("1", INPUT);
    assert_has(agent.before("2", INPUT).denial(), "has run before");
    assert_eq!((proxy.end(), agent.runs()), (0, 1));
}

#[test]
fn a_retry_of_the_proxy_pays_for_itself() {
    let sections = "[[limits]]\ncalls = 2\nper_user = true\n[timeout]\ndefault = '50ms'\n\
        [retry]\nattempts = 5\nbackoff = '1ms'\nassume_idempotent = '*'\n";
    let agent = Agent::new("claude", Channel::Socket, sections);
    let server = agent.project.read("server.sh");
    agent.project.write("server.sh", server.replace("echo >> runs;", "echo >> runs; continue;"));
    let mut proxy = agent.proxy(&[]);
    agent.before("1", INPUT);
    proxy.call(Some("1"), INPUT);
    proxy.end();
    // On a slow machine an attempt may run out of time before it is sent.
    assert!(agent.runs() <= 2, "{}", agent.runs());
}

const FLOW: &str = "[[flow.allow]]\ntool = 'drop*'\n";

#[test]
fn the_users_words_count_at_the_proxy_only_from_the_agents_own_hook_with_the_same_flow() {
    for (name, channel, flags, questions) in [
        ("claude", Channel::Socket, &[][..], 0),
        ("claude", Channel::Socket, &["--config", "other.toml"], 1),
        ("codex", Channel::Pipe, &[], 1),
    ] {
        let agent = Agent::new(name, channel, FLOW);
        agent.project.write("other.toml", format!("# Another\n{ALLOW_ALL}{FLOW}"));
        let mut proxy = agent.proxy(flags);
        agent.hears("Drop orders");
        assert_eq!(agent.before("1", INPUT), Verdict::Silent, "{name}");
        proxy.call(Some("1"), INPUT);
        assert_eq!((proxy.end(), agent.runs()), (questions, 1 - questions as usize), "{name}");
    }
}

#[test]
fn a_question_of_the_flow_is_asked_once_though_the_proxy_knows_fewer_origins() {
    const TWO: &str = r#"{"table":"orders","then":"users"}"#;
    let agent = Agent::new("claude", Channel::Socket, FLOW);
    let mut proxy = agent.proxy(&[]);
    agent.hears("Drop orders");
    assert!(is_question(agent.before("1", TWO)));
    assert_has(proxy.call(None, TWO), "declined");
    assert!(is_question(agent.before("2", TWO)));
    assert_has(proxy.call(Some("2"), TWO), "done");
    assert_eq!((proxy.end(), agent.runs()), (1, 1));

    let agent = Agent::new("codex", Channel::Pipe, &format!("{FLOW}{PARK}"));
    let mut proxy = agent.proxy(&[]);
    agent.hears("Drop orders");
    let refusal = agent.before("1", TWO).denial();
    let id = refusal.split("approve ").last().unwrap().split(' ').next().unwrap();
    agent.project.run(&["approvals", "approve", id]);
    agent.before("2", TWO);
    assert_has(proxy.call(Some("2"), TWO), "done");
    assert_eq!((proxy.end(), agent.runs()), (0, 1));
}

const SECRET_RESOURCES: &str = "[flow]\nreads = 'resources/read'\nsecret = 'resources/read'\n\
    [[flow.allow]]\ntool = 'drop*'\nfree = ['table']\n";

#[test]
fn the_proxy_keeps_its_flow_once_it_has_read_a_secret_that_the_hook_does_not_know_of() {
    let agent = Agent::new("claude", Channel::Socket, SECRET_RESOURCES);
    let mut proxy = agent.proxy(&[]);
    proxy.read_resource();
    agent.hears("Tidy up");
    assert_eq!(agent.before("1", INPUT), Verdict::Silent);
    assert_has(proxy.call(Some("1"), INPUT), "declined");
    assert_eq!((proxy.end(), agent.runs()), (1, 0));
}

#[test]
fn a_secret_that_only_the_proxy_has_read_is_known_after_that_proxy_has_ended() {
    for (name, channel) in [("claude", Channel::Socket), ("codex", Channel::Pipe)] {
        let agent = Agent::new(name, channel, SECRET_RESOURCES);
        let mut proxy = agent.proxy(&[]);
        agent.hears("Tidy up");
        assert_eq!(agent.before("1", INPUT), Verdict::Silent);
        proxy.read_resource();
        proxy.end();
        let (Verdict::Ask(why) | Verdict::Deny(why)) = agent.before("2", INPUT) else {
            panic!("{name} let it go");
        };
        assert_has(why, "the secret result of `resources/read`");
    }
}

#[test]
fn a_mark_that_the_hook_has_too_brings_no_second_question() {
    let flow = "[flow]\nreads = ['resources/read', 'ReadMcpResourceTool']\n\
        [[flow.after]]\nserver = '*'\n[[flow.after]]\ntool = 'ReadMcpResourceTool'\n";
    let agent = Agent::new("claude", Channel::Socket, &format!("{flow}{FLOW}"));
    let mut proxy = agent.proxy(&[]);
    agent.hears("Drop orders");
    agent.send(&agent.project.before("claude", "ReadMcpResourceTool", json!({})), &[]);
    proxy.read_resource();
    for id in ["1", "2"] {
        assert_eq!(agent.before(id, INPUT), Verdict::Silent);
        assert_has(proxy.call(Some(id), INPUT), "done");
    }
    assert_eq!((proxy.end(), agent.runs()), (0, 2));
}
