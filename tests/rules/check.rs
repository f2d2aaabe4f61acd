use std::process::{Command, Output};

use crate::project::{Case, Project};

fn check(project: &Project, config: &str, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    command.arg("check").arg("--config").arg(project.file("policy.toml", config));
    command
        .arg("--root")
        .arg(&project.root)
        .args(arguments)
        .env("HOME", &project.home)
        .output()
        .unwrap()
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
        "deny\nrule: secrets\nreason: it holds secrets\n"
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
