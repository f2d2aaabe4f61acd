use std::fs::File;
use std::process::{Command, Output};

use serde_json::{Value, from_str, json};

use crate::rules::project::{Case, Project};

fn subcommand(name: &str, project: &Project, config: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command.arg(name).arg("--config").arg(project.file("policy.toml", config));
    command.arg("--root").arg(&project.root).env("HOME", &project.home);
    command
}

fn check(project: &Project, config: &str, arguments: &[&str]) -> Output {
    subcommand("check", project, config).args(arguments).output().unwrap()
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_first_word_answers_every_case() {
    let project = Project::new();
    for case in Case::all() {
        let output = check(
            &project,
            include_str!("cases/policy.toml"),
            &[&case.tool, &case.input.to_string()],
        );
        case.check(printed(output).split_whitespace().next().unwrap());
    }
}

#[test]
fn it_explains_what_the_whole_file_would_do() {
    let project = Project::new();
    let explain = |arguments: &[&str]| {
        printed(check(&project, include_str!("cases/version-1.toml"), arguments))
    };
    assert_eq!(
        explain(&["read", r#"{"path": ".env"}"#]),
        "deny\nrule: secrets\nreason: it holds secrets\npath `.env` (read): deny, by secrets\n"
    );
    assert_eq!(
        explain(&["--read-only", "read", "{}"]),
        "allow\nrule: allow read-only tools (policy.toml:19)\n"
    );
    assert!(explain(&["old", "{}"]).ends_with("(policy.toml:22)\nrouted to: new\n"));
    assert!(explain(&["\x1b[2J", "{}"]).contains("`\\u{1b}[2J`"));
}

#[test]
fn bad_input_gives_a_message_and_no_answer() {
    let good = "[permission]\ndefault = \"allow\"";
    for (config, input, cause) in [
        (good, "{", "not valid JSON"),
        (good, "[]", "must be a JSON object"),
        ("[permission]\ndefault = \"yes\"", "{}", "policy.toml:2: unknown variant `yes`"),
    ] {
        let output = check(&Project::new(), config, &["bash", input]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn every_decision_case_holds() {
    let project = Project::new();
    let mut init = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    printed(
        init.arg("init").current_dir(&project.root).env("HOME", &project.home).output().unwrap(),
    );
    let starter = std::fs::read_to_string(project.root.join("tower-tool.toml")).unwrap();

    let files = [include_str!("cases/decisions.jsonl"), include_str!("cases/commands.jsonl")];
    for row in files.into_iter().flat_map(str::lines) {
        let (case, more): (Case, Value) = (from_str(row).unwrap(), from_str(row).unwrap());
        let input = case.input.to_string();
        let flags = more["flags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let arguments: Vec<_> = flags.chain([&*case.tool, &input]).collect();
        let config = more["config"].as_str().filter(|config| *config != "starter");
        let output = check(&project, config.unwrap_or(&starter), &arguments);
        match output.status.code() {
            Some(2) => case.check("error"),
            _ => case.check(printed(output).split_whitespace().next().unwrap()),
        }
    }
}

#[test]
fn it_says_which_rule_decided_each_command_path_and_host() {
    let config = r#"[permission]
        default = "ask"
        allow = [{ command = "cat *", name = "reads" }, { host = "docs.rs", name = "docs" }]
        deny = [{ path = ".env", in_commands = true, name = "secrets" }]"#;
    let input = json!({"command": "cat .env | wc $A", "path": "a", "url": "https://DOCS.rs/a"});
    let output = printed(check(&Project::new(), config, &["--json", "t", &input.to_string()]));
    let output: Value = from_str(&output).unwrap();
    assert_eq!((&output["decision"], &output["rule"]), (&json!("deny"), &json!("secrets")));
    let found = |kind, text, decision, rule| json!({"kind": kind, "text": text, "decision": decision, "rule": rule});
    let path = |text, access: &[&str], decision, rule| {
        let mut path = found("path", text, decision, rule);
        path["access"] = json!(access);
        path
    };
    let findings = [
        found("command", "cat .env", "allow", "reads"),
        found("command", "wc …", "ask", "default"),
        path("a", &["read", "write"], "ask", "default"),
        path(".env", &["read"], "deny", "secrets"),
        found("host", "docs.rs", "allow", "docs"),
    ];
    assert_eq!(output["findings"], json!(findings));
}

#[test]
fn it_reads_the_input_from_standard_input() {
    let project = Project::new();
    let input = File::open(project.file("input.json", "\u{feff}{\"path\": \".env\"}\r\n")).unwrap();
    let mut command = subcommand("check", &project, include_str!("cases/policy.toml"));
    assert!(
        printed(command.args(["read", "-"]).stdin(input).output().unwrap()).starts_with("deny")
    );
}

const REFUNDS: &str = r#"[permission]
default = "allow"
ask = [{ tool = "refund", when = "input.amount > 100 && !('finance' in principal.groups)" }]
deny = [{ server = "prod-*" }]
[[test]]
tool = "refund"
input = { amount = 500 }
expect = "ask"
[[test]]
tool = "refund"
input = { amount = 500 }
user = "u-17"
groups = ["finance"]
expect = "allow"
[[test]]
tool = "query"
server = "prod-db"
expect = "deny"
"#;

#[test]
fn the_test_command_fails_with_the_line_of_a_test_that_does_not_hold() {
    let project = Project::new();
    let run = |config| subcommand("test", &project, config).output().unwrap();
    assert_eq!(printed(run(REFUNDS)), "3 passed, 0 failed\n");
    let wrong = REFUNDS.replace("prod-*", "live-*");
    let output = run(&wrong);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text.starts_with("FAILED policy.toml:15: query: expected deny, got allow\n  rule: default"),
        "{text}"
    );
    assert!(text.ends_with("2 passed, 1 failed\n"), "{text}");
}

#[test]
fn each_command_says_that_enforcement_is_off() {
    let project = Project::new();
    let config = REFUNDS.replacen('\n', "\nenforce = false\n", 1);
    for (name, arguments, start) in [
        ("check", &["--server", "prod-db", "query", "{}"][..], "allow\nif enforced: deny\n"),
        ("test", &[], "3 passed"),
        ("proxy", &["--", "cat"], ""),
    ] {
        let output = subcommand(name, &project, &config).args(arguments).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("enforcement is off"),
            "{output:?}"
        );
        assert!(printed(output).starts_with(start), "{name}");
    }
}

#[test]
fn a_reader_that_leaves_early_changes_no_exit_status() {
    let project = Project::new();
    let config = "[permission]\ndefault = 'deny'\n[[test]]\ntool = 't'\nexpect = 'allow'";
    for (name, arguments, status) in [("check", &["t", "{}"][..], 0), ("test", &[], 1)] {
        let (_, closed) = std::io::pipe().unwrap();
        let output =
            subcommand(name, &project, config).args(arguments).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(status), &b""[..]), "{name}");
    }
}
