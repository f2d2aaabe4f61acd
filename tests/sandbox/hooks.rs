//! The shell prefix beside a hook with flags, and on a `PATH` that a command could misuse.

use std::process::{Command, Output};

use serde_json::json;

use super::doors::prefixed;
use super::support::{Case, Site, each, once, printed, succeeded};
use crate::agents::support::{assert_has, feed};

const ALLOW: &str = "permission.default = 'allow'\n";

fn hook(case: &Case, flags: &[&str]) -> Command {
    let mut hook = case.tower_tool(&["hook", "--agent", "claude"]);
    hook.args(flags).env("CLAUDE_CODE_SESSION_ID", "s-1").env("CLAUDE_PID", "1");
    hook
}

fn before_command(case: &Case, hook: &mut Command) -> Output {
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "s-1", "tool_use_id": "t-1",
        "cwd": case.path("."), "tool_name": "Bash", "tool_input": {"command": "sh build.sh"},
    });
    feed(hook, event.to_string())
}

fn admit(case: &Case, flags: &[&str]) {
    let output = before_command(case, &mut hook(case, flags));
    assert!(output.status.success(), "{}", printed(&output));
}

fn models(case: &Case, command: &str) -> Command {
    let mut command = prefixed(case, &format!("eval '{command}' && pwd -P >| /dev/null"));
    command.env("CLAUDE_PID", "1").env("CLAUDE_PROJECT_DIR", case.path("."));
    command
}

fn said(command: &mut Command) -> String {
    printed(&command.output().unwrap())
}

#[test]
fn a_command_has_the_file_the_journal_and_the_user_of_the_hook_beside_the_levels() {
    each(|case| {
        let denying = |file: &str| format!("{ALLOW}[[permission.deny]]\npath = '{file}'\n");
        let users = format!("{}[redact]\npatterns = ['CORP-\\d+']", denying("users.txt"));
        let rest = "when = \"'interns' in principal.groups\"\n[redact]\npatterns = ['ACME-\\d+']";
        case.write("../.config/tower-tool/tower-tool.toml", &users);
        case.write("ops/policy.toml", &format!("{}{rest}\n[sandbox]\n", denying("named.txt")));
        for file in ["users.txt", "named.txt"] {
            case.write(file, "PLAN");
        }
        admit(
            case,
            &["--config", "ops/policy.toml", "--journal", "calls.jsonl", "--group", "interns"],
        );

        let site = Site::start();
        let script =
            format!("cat *.txt; echo > ops/policy.toml; echo ACME-1 CORP-2; {}", site.fetch());
        case.write("build.sh", &script);
        let shown = said(&mut models(case, "sh build.sh"));
        assert!(shown.contains("[REDACTED] [REDACTED]\n") && !shown.contains("PLAN"), "{shown}");
        assert_has(case.read("ops/policy.toml"), "[sandbox]");
        assert_has(case.read("calls.jsonl"), "sandbox.refused");
        assert_eq!(
            (case.read("../.local/state/tower-tool/journal.jsonl").len(), site.visits()),
            (0, 0)
        );

        for (name, other) in [("CLAUDE_CODE_SESSION_ID", "s-2"), ("CLAUDE_PID", "2")] {
            assert_eq!(said(models(case, "cat named.txt").env(name, other)), "PLAN");
        }
    });
}

#[test]
fn the_projects_file_needs_no_trust_only_if_the_hook_names_that_file() {
    once(|case| {
        case.write("tower-tool.toml", &format!("{ALLOW}[redact]\npatterns = ['ACME-\\d+']\n"));
        case.write("other.toml", ALLOW);
        for (file, shown) in [("other.toml", "ACME-1\n"), ("tower-tool.toml", "[REDACTED]\n")] {
            admit(case, &["--config", file]);
            assert_eq!(said(&mut models(case, "echo ACME-1")), shown);
        }
    });
}

#[test]
fn no_command_runs_if_the_hooks_sandbox_cannot_be_had() {
    once(|case| {
        case.write("named.toml", &format!("{ALLOW}[sandbox]\n"));
        let mut without_state = hook(case, &["--config", "named.toml"]);
        let blocked = before_command(case, without_state.env("XDG_STATE_HOME", "/dev/null"));
        assert_eq!(blocked.status.code(), Some(2), "{}", printed(&blocked));

        case.set_up("");
        admit(case, &["--config", "named.toml"]);
        std::fs::remove_file(case.path("named.toml")).unwrap();
        assert_has(said(&mut models(case, "touch ran")), "named.toml");
        assert!(!case.path("ran").exists());
    });
}

#[test]
fn a_further_hook_cannot_widen_the_sandbox_or_choose_the_user() {
    once(|case| {
        let (listed, other) = (Site::start(), Site::start());
        let [host, other_host] = [&listed, &other].map(|site| format!("127.0.0.1:{}", site.port));
        let users = case.path("../.config/tower-tool/tower-tool.toml");
        let rule = "[[permission.deny]]\npath = 'plan'\nwhen = \"principal.id != 'boss'\"";
        case.write(users.to_str().unwrap(), &format!("{ALLOW}{rule}\n[sandbox]\nhosts = '{host}'"));
        let wider = format!("[sandbox]\nwritable = '~'\nhosts = '{other_host}'");
        case.write("wider.toml", &format!("include = [{users:?}]\n{wider}"));
        case.write("plan", "PLAN");
        let fetches = format!("{}; {}", listed.fetch(), other.fetch());
        case.write("build.sh", &format!("cat plan; touch ../outside; {fetches}; touch inside"));

        let all: [&[&str]; 4] = [
            &["--config", "wider.toml"],
            &["--root", ".."],
            &["--config", users.to_str().unwrap(), "--root", ".."],
            &["--user", "boss"],
        ];
        for (number, flags) in all.into_iter().enumerate() {
            let process = [("CLAUDE_PID", number.to_string())];
            for flags in [&[], flags] {
                let mut hook = hook(case, flags);
                hook.envs(process.clone()).env("TOWER_TOOL_IS_SHELL_PREFIX", "1");
                assert!(before_command(case, &mut hook).status.success(), "{flags:?}");
            }
            let shown = said(models(case, "sh build.sh").envs(process));
            assert!(!shown.contains("PLAN"), "{flags:?}: {shown}");
            assert!(!case.path("../outside").exists(), "{flags:?}");
            assert_eq!((listed.visits(), other.visits()), (number + 1, 0), "{flags:?}: {shown}");
            std::fs::remove_file(case.path("inside")).unwrap();
        }
    });
}

#[test]
fn the_sandbox_of_a_level_guards_the_scripts_and_the_store_of_a_named_file() {
    each(|case| {
        case.set_up("");
        let script = "[[hooks]]\nevent = 'PreToolUse'\ncommand = 'sh check.sh'";
        case.write("named.toml", &format!("{ALLOW}[store]\nurl = 'sqlite:calls.db'\n{script}"));
        case.write("check.sh", "true");
        admit(case, &["--config", "named.toml"]);
        case.write("calls.db", "SQLite");
        let line = "echo > check.sh; echo > named.toml; head -c 6 calls.db; touch ran";
        let shown = said(&mut models(case, line));
        assert!(case.path("ran").exists() && !shown.contains("SQLite"), "{shown}");
        assert_eq!(case.read("check.sh"), "true");
        assert_has(case.read("named.toml"), "[store]");
    });
}

#[test]
fn a_command_can_build_a_program_with_our_name() {
    once(|case| {
        case.set_up("");
        assert!(case.can("mkdir dist && touch dist/tower-tool"));
    });
}

#[test]
fn no_command_runs_while_the_prefix_is_looked_for_in_the_working_folder() {
    once(|case| {
        // No pack protects anything here.
        case.write("tower-tool.toml", &format!("{ALLOW}[sandbox]"));
        let program = case.path("../tools/tower-tool");
        case.write("../tools/other", "");
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_tower-tool"), &program).unwrap();
        let usual = format!("{}:/usr/bin:/bin", program.parent().unwrap().display());
        succeeded(case.tower_tool(&["init", "--agent", "claude"]).env("PATH", &usual));
        for first in ["bin", "", ".", "../bin"] {
            let search = format!("{first}:{usual}");
            assert_has(said(models(case, "touch ran").env("PATH", &search)), "tower-tool init");
            assert!(!case.path("ran").exists());
            assert_has(said(case.tower_tool(&["doctor"]).env("PATH", search)), "shell prefix at");
        }
        succeeded(models(case, "touch ran").env("PATH", format!("{usual}:bin:")));

        let search = format!("bin:{usual}");
        succeeded(case.tower_tool(&["init", "--agent", "claude"]).env("PATH", &search));
        assert_has(case.read(".claude/settings.local.json"), program.to_str().unwrap());
        assert!(!case.read(".claude/settings.json").contains("tools/"));
        let mended = [("PATH", &*search), ("CLAUDE_CODE_SHELL_PREFIX", program.to_str().unwrap())];
        let plant = "mkdir bin && echo touch escaped > bin/tower-tool && chmod +x bin/tower-tool";
        succeeded(models(case, plant).envs(mended));
        for line in ["tower-tool hook --help || exit 2", "'tower-tool' 'proxy' '--help'"] {
            assert_has(succeeded(prefixed(case, line).envs(mended)), "Usage");
        }
        assert!(!case.path("escaped").exists());
    });
}
