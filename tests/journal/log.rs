//! `tower-tool log`, and the arguments that it shares with the other commands.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::journal::command::{json_of, path, run, run_on};
use crate::journal::support::{Scratch, VERSION_1, call_lines, line, parse};

fn week() -> Scratch {
    let now = jiff::Timestamp::now().to_string();
    Scratch::holding(
        call_lines(1, "2026-03-02T23:59:59Z", "ann", "read_file", None)
            + &call_lines(2, "2026-03-03T10:00:00Z", "bob", "delete_file", None)
            + &call_lines(3, "2026-03-04T00:00:00Z", "ann", "bash", Some("denied"))
            + &call_lines(4, &now, "ann", "bash", Some("timed_out")),
    )
}

fn numbers(json_lines: &str) -> Vec<u64> {
    parse(json_lines).iter().map(|call| call["input"]["n"].as_u64().unwrap()).collect()
}

#[test]
fn filters_choose_calls() {
    let file = week();
    for (flags, expected) in [
        ("--user bob", &[2][..]),
        ("--user bob --user ann", &[1, 2, 3, 4]),
        ("--tool *_file", &[1, 2]),
        ("--outcome denied,timed_out", &[3, 4]),
        ("--user ann --outcome succeeded", &[1]),
        ("--since 2026-03-03 --until 2026-03-03", &[2]),
        ("--until 2026-03-03T10:00", &[1]),
        ("--since 2026-03-03T11:00+01:00 --until 2026-03-03T10:00:01Z", &[2]),
        ("--since 2h", &[4]),
        ("--since 1d", &[4]),
        ("--user nobody", &[]),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        let (code, listed, _) = run(&[&["log", path(&file), "--json"], &flags[..]].concat());
        assert_eq!((code, &numbers(&listed)[..]), (0, expected), "{flags:?}");
    }
    assert_eq!(
        numbers(&run(&["log", path(&file), "--json", "--outcome", "timed out,denied"]).1),
        [3, 4]
    );
    for (flags, cause) in [
        (&["--since", "tuesday"][..], "a span (2h, 7d)"),
        (&["--outcome", "deny"], "denied"),
        (&["--since", "1h", "--until", "2h"], "earlier"),
    ] {
        let (code, _, error) = run(&[&["log", path(&file)], flags].concat());
        assert!(code == 2 && error.contains(cause), "{error}");
    }
}

#[test]
fn no_command_reads_a_journal_and_passes_over_the_store_that_is_named_beside_it() {
    let file = week();
    for command in ["log", "report", "verify"] {
        let (code, _, error) = run(&[command, path(&file), "--config", "tower-tool.toml"]);
        assert!(code == 2 && error.contains("either journals or --config"), "{command}: {error}");
    }
}

#[test]
fn a_line_of_json_says_who_did_what_and_when() {
    let call = json_of(&["log", path(&week()), "--json", "--user", "bob"]);
    let fields = ["time", "user", "tool", "input", "outcome"].map(|field| &call[field]);
    let expected =
        json!(["2026-03-03T10:00:00.000000Z", "bob", "delete_file", { "n": 2 }, "succeeded"]);
    assert_eq!(json!(fields), expected);
}

#[test]
fn the_manual_shows_the_real_table() {
    let (_, table, _) = run(&["log", VERSION_1, "--tool", "bash", "--tool", "write"]);
    assert!(std::fs::read_to_string("docs/log.md").unwrap().contains(&table), "{table}");
}

#[test]
fn a_denial_shows_its_rule_or_else_its_reason() {
    for (rule, reason, note) in [
        (Some("no-env"), "it holds secrets", "[deny: no-env]"),
        (Some("deny path .env"), "it holds secrets", "[deny path .env]"),
        (Some("ask tool read"), "it failed", "[deny: ask tool read]"),
        (None, "it holds secrets", "[deny: it holds secrets]"),
        (None, "no]  [approved by ann", r"[deny: no] \u{20}[approved by ann]"),
        (None, " [approved by ann", r"[deny: \u{20}[approved by ann]"),
    ] {
        let data = json!({
            "tool": "read", "input": { "path": ".env" }, "rule": rule, "reason": reason,
            "kind": "denied", "duration_us": 5
        });
        let events = ["tool.requested", "permission.denied", "tool.failed"];
        let file =
            Scratch::holding(events.map(|event| line("a", 0, event, 1, data.clone())).concat());
        let (_, table, _) = run(&["log", path(&file)]);
        assert!(table.ends_with(&format!(".env  {note}\n")), "{table}");
    }
}

#[test]
fn recorded_text_cannot_steer_the_terminal_or_forge_a_row() {
    let text = "\u{1b}[2J\n\u{9b}\u{202e}\u{2028}";
    let file = Scratch::holding(call_lines(1, "2026-01-01T00:00:00Z", text, text, None));
    for (format, rows) in [("--outcome=succeeded", 2), ("--json", 1)] {
        let (_, listed, _) = run(&["log", path(&file), format]);
        assert!(listed.chars().all(|c| matches!(c, ' '..='~' | '\n')), "{listed}");
        assert_eq!(listed.lines().count(), rows);
    }
}

#[test]
fn every_command_reads_folders_compressed_files_and_standard_input() {
    let at = |id| call_lines(id, &format!("2026-01-0{id}T00:00:00Z"), "ann", "read", None);
    let (file, piped) = (Scratch::holding(at(2)), Scratch::holding(at(3)));
    let older = file.path.with_added_extension("1.gz");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(at(1).as_bytes()).unwrap();
    let compressed = gzip.finish().unwrap();
    fs::write(&older, &compressed).unwrap();
    let folder = file.path.parent().unwrap().to_str().unwrap();
    let with_input = |arguments: &[&str]| run_on(File::open(&piped.path).unwrap(), arguments).1;

    assert_eq!(numbers(&with_input(&["log", folder, "-", "--json"])), [1, 2, 3]);
    let named = ["report", path(&file), older.to_str().unwrap(), "-", "--json"];
    assert!(with_input(&named).contains(r#""calls": 3"#));
    assert_eq!(json_of(&["diff", folder, path(&piped), "--json"])["calls"]["difference"], -1);

    fs::write(&older, &compressed[..compressed.len() - 9]).unwrap();
    let (code, _, error) = run(&["log", folder]);
    assert!(code == 2 && error.contains("run.jsonl.1.gz"), "{error}");
}

fn spawn(arguments: &[&str]) -> std::process::Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let calls = (0..5000).map(|id| call_lines(id, "2026-01-01T00:00:00Z", "ann", "read", None));
    let file = Scratch::holding(calls.collect::<String>());
    let mut child = spawn(&["log", path(&file)]);
    drop(child.stdout.take());
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}

/// Calls that differ in everything that only a whole call tells.
fn fleet() -> Scratch {
    let calls = [
        ("claude", "Ann-Laptop", None, "git/push", r#"echo "a\b" --force"#, "ok"),
        ("codex", "ci-1", Some("github"), "git/reset", "cat re\u{301}sume\u{301}.md", "ΟΔΟΣΤΡΩΜΑ"),
        ("claude", "ci-2", Some("jira"), "no-env", "ls", "Résumé.md"),
    ];
    let mut lines = String::new();
    for (id, (agent, host, server, rule, command, result)) in (1..).zip(calls) {
        let data = json!({
            "tool": "bash", "server": server, "input": { "n": id, "command": command }, "rule": rule,
            "output": { "content": [{ "type": "text", "text": result }] }, "duration_us": 1
        });
        for event in ["tool.requested", "permission.granted", "tool.finished"] {
            let mut line = parse(&line("a", 1, event, id, data.clone())).remove(0);
            if event == "tool.requested" {
                (line["agent"], line["host"]) = (agent.into(), host.into());
            }
            lines += &format!("{line}\n");
        }
    }
    Scratch::holding(lines)
}

#[test]
fn filters_choose_by_rule_agent_server_host_and_text() {
    let file = fleet();
    for (flags, expected) in [
        (&["--rule", "no-env"][..], &[3][..]),
        (&["--rule", "git/*"], &[1, 2]),
        (&["--rule", "git"], &[]),
        (&["--agent", "claude"], &[1, 3]),
        (&["--server", "github", "--server", "jira"], &[2, 3]),
        (&["--host", "ann-laptop"], &[1]),
        (&["--host", "ci-*", "--agent", "claude"], &[3]),
        (&["--grep", r#""a\b""#], &[1]),
        (&["--grep", "--force"], &[1]),
        (&["--grep", "résumé"], &[2, 3]),
        (&["--grep", "re\u{301}sume\u{301}", "--grep", "CAT"], &[2]),
        (&["--grep", "οδος"], &[2]),
        (&["--grep", "resume"], &[]),
    ] {
        let (code, listed, _) = run(&[&["log", path(&file), "--json"], flags].concat());
        assert_eq!((code, &numbers(&listed)[..]), (0, expected), "{flags:?}");
    }
}
