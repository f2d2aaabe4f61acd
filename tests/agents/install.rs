//! `tower-tool install` and `uninstall`. `tests/interop/agents` has the real agents.

mod managed;
mod mcp;
mod noise;
mod once;
pub mod support;
mod upgrade;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use self::support::{BINARY, Computer, POLICY, STATE, USER_FILES};
use crate::agents::support::{AGENTS, Verdict, assert_has, stderr};

const ALL: [&str; 3] = ["install", "--agent", "claude,codex,gemini"];
const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";

#[test]
fn it_guards_every_folder_for_the_agents_that_it_finds() {
    let computer = Computer::new();
    assert_has(computer.refusal(&["install"]), "--agent");
    computer.0.write("home/.claude/history.jsonl", "");
    computer.0.write("bin/codex", "");
    let said = computer.run(&["install"]);
    assert_has(&said, "/hooks");
    assert!(!computer.0.path("home/.gemini").exists(), "{said}");
    for (agent, file) in AGENTS.into_iter().zip(USER_FILES).take(2) {
        assert_has(computer.judge(agent, file, "cat .env").denial(), "secrets");
        assert_eq!(computer.judge(agent, file, "ls"), Verdict::Silent);
        for command in ["tower-tool uninstall", "tower-tool install --agent gemini"] {
            computer.judge(agent, file, command).denial();
        }
    }
    assert_eq!(computer.calls().len(), 8);
}

#[test]
fn a_second_run_changes_nothing_and_uninstall_gives_every_byte_back() {
    let own = json!({ "matcher": "Bash", "hooks": [{ "type": "command", "command": "./a.sh" }] });
    let clean = format!(
        "{{\n\t// Mine\n\t\"z\": 1.50, /* and */\n\t\"hooks\": {{\n\t\t\"PreToolUse\": [\n\t\t\t{own}\n\t\t]\n\t}},\n\t\"a\": \"\\u00e9\" // last\n}}\n"
    );
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for old in
        [&*clean, &windows, "{}", "", "// None yet\n", r#"{"hooks":{"PreToolUse":[ ]},"env":{}}"#]
    {
        let computer = Computer::new();
        computer.0.write(POLICY, "");
        USER_FILES.iter().for_each(|file| computer.0.write(file, old));
        computer.run(&ALL);
        let installed = computer.files();
        for file in USER_FILES {
            let new = computer.0.read(file);
            assert_has(&new, "--level user");
            let mut rest = new.chars();
            let mut kept = old.chars().filter(|c| old.contains("Mine") || !c.is_whitespace());
            assert!(kept.all(|kept| rest.any(|c| c == kept)), "{new}");
            assert_eq!(old.contains('\r'), !new.replace("\r\n", "").contains('\n'), "{new}");
            assert!(!(old.contains('\t') && new.contains("\n ")), "{new}");
        }
        assert_has(computer.run(&ALL), "already");
        assert_eq!(computer.files(), installed);

        computer.run(&["uninstall"]);
        assert_eq!(USER_FILES.map(|file| computer.0.read(file)), [old; 3]);
        assert_eq!(computer.0.read(POLICY), "");
    }
}

#[test]
fn uninstall_removes_what_was_made_but_the_policy_and_the_journal() {
    let computer = Computer::new();
    computer.run(&ALL);
    computer.judge("codex", USER_FILES[1], "ls");
    computer.run(&["uninstall", "--agent", "claude"]);
    assert!(!computer.0.path("home/.claude").exists());
    computer.judge("codex", USER_FILES[1], "cat .env").denial();

    computer.run(&["uninstall"]);
    let mut left = computer.files().into_keys();
    assert!(
        left.all(|file| file == POLICY || file.starts_with(STATE) && !file.contains("installed"))
    );
    assert!(computer.0.path(POLICY).exists() && !computer.0.path("home/.codex").exists());
    assert_eq!(computer.calls().len(), 2);
    assert_has(computer.run(&["uninstall"]), "not installed");
}

#[test]
fn uninstall_keeps_later_changes_and_restores_the_switches() {
    const CODEX: &str = "home/.codex/config.toml";
    let olds = [
        (
            USER_FILES[0],
            format!(
                "{{\n  \"a\": 1,\n  \"disableAllHooks\": true,\n  \"env\": {{\n    \"{PREFIX}\": \"own\"\n  }}\n}}\n"
            ),
        ),
        (CODEX, "a = 1\r\n\r\n[features] # Mine\r\nhooks = false # for now\r\n".into()),
        (
            USER_FILES[2],
            "{\n  // Mine\n  \"a\": 1,\n  \"hooksConfig\": { \"enabled\": false }\n}\n".into(),
        ),
    ];
    for installs_again in [false, true] {
        let computer = Computer::new();
        olds.iter().for_each(|(file, text)| computer.0.write(file, text));
        assert_eq!(computer.run(&ALL).matches("had all hooks off").count(), 3);
        assert_has(computer.0.read(CODEX), "hooks = true # for now\r\n");
        assert_eq!(computer.settings(USER_FILES[0])["disableAllHooks"], false);
        assert_eq!(computer.settings(USER_FILES[0])["env"]["TOWER_TOOL_SHELL_PREFIX"], "own");
        assert_has(computer.0.read(USER_FILES[2]), r#"{ "enabled": true }"#);

        for (file, _) in &olds {
            computer.0.write(file, computer.0.read(file).replacen('1', "2", 1));
        }
        if installs_again {
            fs::rename(computer.0.path("bin"), computer.0.path("other")).unwrap();
            let mut again = computer.command(&ALL);
            assert!(again.env("PATH", computer.path("other")).output().unwrap().status.success());
            assert_has(computer.0.read(USER_FILES[2]), "other/tower-tool");
        }
        computer.run(&["uninstall"]);
        for (file, old) in &olds {
            assert_eq!(computer.0.read(file), old.replacen('1', "2", 1));
        }
    }
}

/// Never edit the fixture.
#[test]
fn the_receipts_of_version_1_give_every_byte_back() {
    let computer = Computer::new();
    let home = computer.0.path("home").canonicalize().unwrap();
    let text = include_str!("install/receipts-1.json").replace("/home/ann", home.to_str().unwrap());
    let receipts: serde_json::Value = serde_json::from_str(&text).unwrap();
    let receipt = receipts["files"].as_object().unwrap().values().next().unwrap();
    computer.0.write(USER_FILES[0], receipt["after"].as_str().unwrap());

    let file = format!("{STATE}/installed.json");
    computer.0.write(&file, text.replace(r#""version": 1"#, r#""version": 2"#));
    assert_has(computer.refusal(&["uninstall"]), "a newer release");
    computer.0.write(&file, &text);
    computer.run(&["uninstall"]);
    assert_eq!(computer.0.read(USER_FILES[0]), receipt["before"].as_str().unwrap());
}

#[test]
fn receipts_that_were_saved_again_serve_and_damaged_ones_change_nothing() {
    let computer = Computer::new();
    computer.0.write(USER_FILES[0], "{ }");
    computer.run(&["install", "--agent", "claude"]);
    let own = format!("{STATE}/installed.json");
    let text = computer.0.read(&own);
    for file in [&own, &format!("{STATE}/installed-mcp.json")] {
        for (bad, why) in [(&text[..40], "it is damaged"), (r#"{"version":2}"#, "a newer release")]
        {
            computer.0.write(file, bad);
            let files = computer.files();
            assert_has(computer.refusal(&["uninstall"]), why);
            assert_eq!(computer.files(), files);
        }
        computer.0.write(&own, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let said = computer.command(&["doctor"]).output().unwrap().stdout;
    assert_has(String::from_utf8_lossy(&said), "installed-mcp.json");
    fs::remove_file(computer.0.path(&format!("{STATE}/installed-mcp.json"))).unwrap();
    computer.run(&["uninstall"]);
    assert_eq!(computer.0.read(USER_FILES[0]), "{ }");
}

#[test]
fn a_receipt_with_a_wrong_earlier_text_costs_no_setting() {
    for before in [Value::Null, json!(""), json!("{}")] {
        let (computer, file) = (Computer::new(), format!("{STATE}/installed.json"));
        computer.0.write(USER_FILES[0], r#"{"model":"opus"}"#);
        computer.run(&["install", "--agent", "claude"]);
        let damage = |before: Value| {
            let mut receipts = computer.settings(&file);
            let files = receipts["files"].as_object_mut().unwrap();
            files.values_mut().next().unwrap()["before"] = before;
            computer.0.write(&file, receipts.to_string());
        };
        damage(json!("no JSON"));
        assert_has(computer.refusal(&["uninstall"]), "settings.json is damaged");
        damage(before);
        computer.run(&["uninstall"]);
        assert_eq!(computer.settings(USER_FILES[0]), json!({ "model": "opus" }));
    }
}

#[test]
fn a_hook_that_a_person_registered_stays() {
    let computer = Computer::new();
    let own = json!({ "hooks": [{ "command": "tower-tool hook --agent codex --config /a.toml" }] });
    let old = json!({ "hooks": { "PreToolUse": [own] } });
    computer.0.write(USER_FILES[1], old.to_string());
    computer.run(&ALL);
    assert_eq!(computer.settings(USER_FILES[1])["hooks"]["PreToolUse"][0], own);
    fs::remove_file(computer.0.path(STATE).join("installed.json")).unwrap();
    computer.run(&["uninstall"]);
    assert_eq!(computer.settings(USER_FILES[1]), old);
    assert_eq!(computer.settings(USER_FILES[0]), json!({}));
}

#[test]
fn a_link_and_a_mode_stay_and_variables_move_the_folders() {
    let computer = Computer::new();
    computer.0.write("home/dotfiles/claude.json", r#"{"env": {"KEY": "private"}}"#);
    let target = computer.0.path("home/dotfiles/claude.json");
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    fs::create_dir(computer.0.path("home/a")).unwrap();
    symlink(&target, computer.0.path("home/a/settings.json")).unwrap();
    let mut install = computer.command(&ALL);
    for (name, folder) in
        [("CLAUDE_CONFIG_DIR", "a"), ("CODEX_HOME", "b"), ("GEMINI_CLI_HOME", "c")]
    {
        install.env(name, computer.0.path("home").join(folder));
    }
    assert!(install.output().unwrap().status.success());
    for file in ["home/dotfiles/claude.json", "home/b/hooks.json", "home/c/.gemini/settings.json"] {
        assert_has(computer.0.read(file), "--level user");
    }
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(computer.0.path(STATE).join("installed.json")), 0o600);

    computer.run(&["uninstall"]);
    assert!(computer.0.path("home/a/settings.json").is_symlink());
    assert_eq!(computer.settings("home/a/settings.json"), json!({ "env": { "KEY": "private" } }));
    assert_eq!(mode(target), 0o640);
    assert!(!computer.0.path("home/b").exists() && !computer.0.path("home/c").exists());
}

#[test]
fn a_file_that_cannot_be_read_stops_everything() {
    for (file, text, cause) in [
        (USER_FILES[2], "{\n\"a\": 1,,}", "line 2"),
        (USER_FILES[2], "[]", "an object"),
        (USER_FILES[2], r#"{"hooks": {"BeforeTool": {}}}"#, "`hooks.BeforeTool` must be a list"),
        (USER_FILES[2], r#"{"hooks": {}, "hooks": {}}"#, "twice"),
        (USER_FILES[0], r#"{"env": null}"#, "`env` must be an object"),
        ("home/.codex/config.toml", "a = 1\nkey = private", "line 2"),
        (POLICY, "[redact", "block every call"),
    ] {
        let computer = Computer::new();
        computer.0.write(file, text);
        let before = computer.files();
        let said = computer.refusal(&ALL);
        [file, cause, "nothing was changed"].iter().for_each(|part| assert_has(&said, part));
        assert!(!said.contains("private"));
        assert_eq!(computer.files(), before);
    }
}

#[test]
fn it_says_where_an_agent_would_ignore_the_file() {
    let computer = Computer::new();
    for (file, text) in USER_FILES.into_iter().zip(["// a\n{}", "\u{feff}{}", "// a\n{}"]) {
        computer.0.write(file, text);
    }
    let said = computer.run(&ALL);
    assert_has(&said, "Claude Code ignores a file with comments");
    assert_has(&said, "Codex ignores a file with a byte-order mark");
    assert!(!said.contains("Gemini CLI ignores"));
}

#[test]
fn a_program_off_the_path_is_copied_so_that_it_may_go() {
    let computer = Computer::new();
    let cache = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let program = cache.path().join("bin/tower-tool");
    fs::create_dir(cache.path().join("bin")).unwrap();
    fs::write(cache.path().join("pyvenv.cfg"), "").unwrap();
    fs::hard_link(BINARY, &program).unwrap();
    let mut install = computer.program(program.to_str().unwrap());
    let output =
        install.args(ALL).env("PATH", computer.path(cache.path().join("bin"))).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    drop(cache);

    computer.judge("codex", USER_FILES[1], "cat .env").denial();
    assert_eq!(computer.judge("codex", USER_FILES[1], "ls"), Verdict::Silent);
    computer.run(&["uninstall"]);
    assert!(!computer.0.path(STATE).join("bin").exists());
}

#[test]
fn a_path_with_spaces_and_quotes_stays_one_word() {
    let computer = Computer::new();
    let folder = "it's \"my\" $HOME `bin`";
    fs::rename(computer.0.path("bin"), computer.0.path(folder)).unwrap();
    for _ in 0..2 {
        let mut install = computer.command(&ALL);
        assert!(install.env("PATH", computer.path(folder)).output().unwrap().status.success());
    }
    let settings = computer.settings(USER_FILES[0]);
    assert_eq!(settings["env"][PREFIX], json!(computer.0.path(folder).join("tower-tool")));
    assert_eq!(settings["hooks"]["PreToolUse"].as_array().map(Vec::len), Some(1));
    assert_eq!(computer.judge("claude", USER_FILES[0], "ls"), Verdict::Silent);
}

#[test]
fn a_dry_run_prints_what_a_run_writes() {
    let computer = Computer::new();
    computer.0.write(USER_FILES[0], "{\n  \"model\": \"small\"\n}\n");
    let before = computer.files();
    let printed = computer.run(&[&ALL[..], &["--dry-run"]].concat());
    assert_eq!(computer.files(), before);
    computer.run(&ALL);
    let shown =
        |file| format!("==> {} <==\n{}", computer.0.path(file).display(), computer.0.read(file));
    assert_eq!(printed, [POLICY].into_iter().chain(USER_FILES).map(shown).collect::<String>());
    assert_eq!(computer.settings(USER_FILES[0])["model"], Value::from("small"));
}

#[test]
fn a_prefix_that_was_chosen_after_the_install_outlasts_it() {
    for before in [json!({}), json!({ "env": { PREFIX: "old" } })] {
        let computer = Computer::new();
        computer.0.write(USER_FILES[0], before.to_string());
        computer.run(&["install", "--agent", "claude"]);
        let mut settings = computer.settings(USER_FILES[0]);
        settings["env"]["TOWER_TOOL_SHELL_PREFIX"] = "new".into();
        computer.0.write(USER_FILES[0], settings.to_string());
        computer.run(&["uninstall"]);
        assert_eq!(computer.settings(USER_FILES[0]), json!({ "env": { PREFIX: "new" } }));
    }
}
