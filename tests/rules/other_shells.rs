//! Shells whose syntax the rules cannot read.

use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::Rule;

use crate::rules::commands::expect;
use crate::rules::project::{Project, answer};

#[test]
fn rules_for_bash_send_another_shells_tool_to_a_person() {
    let project = Project::new();
    for rule in [
        Rule::deny().tools("bash").commands("git push"),
        Rule::deny().tools("Bash").paths(".env"),
        Rule::deny().commands("git push"),
    ] {
        let rules = project.rules(Effect::Allow, [rule]);
        for tool in ["PowerShell", "powershell", "run_pwsh", "cmd_exe"] {
            let hidden = json!({"command": "Invoke-Expression 'git push; gc .env'"});
            assert_eq!(answer(&rules, tool, hidden), "person", "{tool}");
            assert_eq!(answer(&rules, tool, json!({"command": "git push .env"})), "deny", "{tool}");
        }
        assert_eq!(answer(&rules, "powershell_docs", json!({"topic": "gc"})), "allow");
    }
}

#[test]
fn rules_that_read_no_commands_leave_another_shell_alone() {
    let rules = [Rule::deny().tools("read").paths(".env"), Rule::deny().tools("deploy")];
    let rules = Project::new().rules(Effect::Allow, rules);
    assert_eq!(answer(&rules, "PowerShell", json!({"command": "Get-Date"})), "allow");
}

#[test]
fn no_command_rule_allows_another_shells_line() {
    let allowed = [Rule::allow().commands("echo *"), Rule::allow().tools("bash")];
    let rules = Project::new().rules(Effect::Ask, allowed);
    assert_eq!(answer(&rules, "run", json!({"command": "echo a", "shell": "/bin/bash"})), "allow");
    assert_eq!(answer(&rules, "PowerShell", json!({"command": "echo a"})), "ask");
    for shell in ["pwsh", r"C:\Windows\System32\CMD.EXE", "/usr/bin/fish"] {
        assert_eq!(answer(&rules, "run", json!({"command": "echo a", "shell": shell})), "ask");
    }
}

#[test]
fn another_shell_that_bash_starts_needs_a_person() {
    let rules = Project::new().rules(Effect::Allow, [Rule::deny().commands("git push")]);
    let hidden = [
        "pwsh -Command 'git push'",
        "powershell.exe -enc ZwBpAHQA",
        "sudo cmd /c git push",
        "fish -c 'true; and git push'",
    ];
    expect(&rules, "person", &hidden);
    expect(&rules, "deny", &["fish -c 'git push'"]);
    expect(&rules, "allow", &["pwsh --version", "which pwsh", "go run ./cmd"]);
}
