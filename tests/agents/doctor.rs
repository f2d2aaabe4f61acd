//! `tower-tool doctor`. `tests/interop/agents/situations.test.mjs` compares it with the real agents.

mod sessions;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::agents::install::support::{Computer, POLICY, SHOP, STATE};
use crate::agents::levels::support::has_private_etc;
use crate::agents::support::{assert_has, stderr};

const CLAUDE: &str = "home/.claude/settings.json";
const SHARED: &str = "home/shop/.claude/settings.json";

fn computer() -> Computer {
    let computer = Computer::new();
    symlink("/bin/bash", computer.0.path("system/bash")).unwrap();
    computer
}

fn installed(agents: &str) -> Computer {
    let computer = computer();
    let trusted = json!({ computer.0.path("home").to_str().unwrap(): "TRUST_FOLDER" });
    if agents.contains("gemini") {
        computer.0.write("home/.gemini/trustedFolders.json", trusted.to_string());
    }
    computer.run(&["install", "--agent", agents]);
    computer
}

fn script(computer: &Computer, name: &str, text: &str) -> String {
    computer.0.write(name, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(computer.0.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    computer.0.path(name).to_str().unwrap().into()
}

fn edit(computer: &Computer, file: &str, change: impl FnOnce(&mut Value)) {
    let mut settings = computer.settings(file);
    change(&mut settings);
    computer.0.write(file, settings.to_string());
}

/// What `doctor --json` says.
struct Health(Value);

impl Health {
    fn of(computer: &Computer) -> Self {
        Self::with(computer, &[])
    }

    fn with(computer: &Computer, variables: &[(&str, &str)]) -> Self {
        let mut command = computer.command(&["doctor", "--json"]);
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let health: Value = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", stderr(&output)));
        assert_eq!(
            output.status.code(),
            Some((health["findings"] != json!([])).into()),
            "{health}"
        );
        Self(health)
    }

    fn agent(&self, name: &str) -> &Value {
        self.0["agents"].as_array().unwrap().iter().find(|agent| agent["agent"] == name).unwrap()
    }

    #[track_caller]
    fn is_well(&self) {
        assert_eq!(self.0["findings"], json!([]));
    }

    /// Gives the finding's mend.
    #[track_caller]
    fn finds(&self, about: &str, words: &str) -> &str {
        let fits = |finding: &&Value| {
            finding["about"] == about && finding["problem"].as_str().unwrap().contains(words)
        };
        let finding = self.0["findings"].as_array().unwrap().iter().find(fits);
        finding.unwrap_or_else(|| panic!("no {words:?} in {:#}", self.0))["mend"].as_str().unwrap()
    }

    #[track_caller]
    fn says(&self, agent: &str, state: &str, words: &str) -> &str {
        assert_eq!(self.agent(agent)["hook"], state, "{:#}", self.0);
        self.finds(agent, words)
    }
}

#[test]
fn it_is_short_when_all_is_well() {
    let computer = installed("claude,gemini,copilot,cursor");
    let said = computer.run(&["doctor"]);
    assert!(said.lines().count() <= 11 && said.ends_with("All is well.\n"), "{said}");
    for words in ["tower-tool.toml (user)", "journal.jsonl works", "hooksConfig.disabled"] {
        assert_has(&said, words);
    }
    assert_eq!(said.matches(" on, not heard from").count(), 4, "{said}");
    assert!(!said.contains("Codex"), "{said}");
}

#[test]
fn a_mend_that_is_a_command_mends() {
    let computer = computer();
    computer.0.write("home/.claude/history.jsonl", "");
    let follow = |state: &str, words: &str| {
        let health = Health::of(&computer);
        let mend: Vec<_> = health.says("claude", state, words).split(' ').collect();
        assert_eq!(mend[0], "tower-tool");
        computer.run(&mend[1..]);
        Health::of(&computer).is_well();
    };
    Health::of(&computer).finds("policy", "No file is in force");
    follow("off", "not registered");

    edit(&computer, CLAUDE, |settings| {
        settings["hooks"].as_object_mut().unwrap().remove("PostToolUse");
    });
    follow("on", "these events: PostToolUse.");

    computer
        .0
        .write(CLAUDE, computer.0.read(CLAUDE).replace("/bin/tower-tool", "/gone/tower-tool"));
    follow("blocking", "is gone");
}

#[test]
fn the_trial_spends_parks_and_records_nothing() {
    let computer = installed("claude,gemini,copilot,cursor");
    computer.0.write(
        POLICY,
        "[[limits]]\ntool = '*'\ncalls = 1\nper = '1h'\n\
         [[permission.ask]]\ncommand = 'true'\n[[permission.ask]]\ncommand = 'false'\n\
         [permission]\ndefault = 'allow'\n[store]\napprovals = true\n\
         [[hooks]]\nevent = 'PreToolUse'\ncommand = ': > script-ran'\n",
    );
    Health::of(&computer).is_well();
    assert!(!computer.0.path(SHOP).join("script-ran").exists());
    assert_eq!(computer.run(&["approvals", "list", "--json"]).trim(), "[]");
    let report: Value = serde_json::from_str(&computer.run(&["report", "--json"])).unwrap();
    assert_eq!(report["calls"], 0);
    assert_eq!(Health::of(&computer).agent("claude")["last_heard"], Value::Null);

    let mut event = computer.event("claude", "ls");
    assert!(computer.send(CLAUDE, &event).status.success());
    // Under the trial's session, any other command is judged as usual.
    event["session_id"] = "tower-tool-doctor".into();
    assert_eq!(computer.send(CLAUDE, &event).status.code(), Some(2));
    assert!(Health::of(&computer).agent("claude")["last_heard"].is_string());
}

#[test]
fn it_names_the_switch_that_wins() {
    let computer = installed("claude,gemini,copilot");
    let trusted = json!({ "trustedFolders": [computer.0.path(SHOP)] });
    computer.0.write("home/.copilot/config.json", trusted.to_string());
    computer.0.write(SHARED, r#"{"disableAllHooks":true}"#);
    computer.0.write("home/shop/.gemini/settings.json", r#"{"hooksConfig":{"enabled":false}}"#);
    let health = Health::of(&computer);
    assert_has(health.says("claude", "off", "shop/.claude/settings.json turns"), "--managed");
    health.says("copilot", "off", "shop/.claude/settings.json turns");
    health.says("gemini", "off", "`hooksConfig.enabled`");

    computer.0.write("home/shop/.claude/settings.local.json", r#"{"disableAllHooks":false}"#);
    assert_eq!(Health::of(&computer).agent("claude")["hook"], "on");
    for (list, state) in [("tower-tool", "off"), ("${NAME:-tower}-tool", "unknown")] {
        let settings = json!({ "hooksConfig": { "disabled": [list] } });
        computer.0.write("home/shop/.gemini/settings.json", settings.to_string());
        Health::of(&computer).says("gemini", state, "no administrator can overrule");
    }
    if has_private_etc() {
        computer.0.write(
            "etc/claude-code/managed-settings.d/a.json",
            r#"{"allowManagedHooksOnly":true}"#,
        );
        Health::of(&computer).says("claude", "off", "allowManagedHooksOnly");
        computer.run(&["install", "--managed", "--agent", "claude"]);
        assert_eq!(Health::of(&computer).agent("claude")["hook"], "on");
    }
}

#[test]
fn it_names_what_the_agent_does_not_trust_and_the_variables_that_matter() {
    let computer = installed("claude,codex,gemini");
    assert_has(Health::of(&computer).says("codex", "off", "not trusted yet"), "/hooks");
    let key = format!("{}:pre_tool_use:0:0", computer.0.path("home/.codex/hooks.json").display());
    let record = format!("[hooks.state.'{key}']\ntrusted_hash = 'sha256:0'\n");
    computer.0.write("home/.codex/config.toml", &record);
    Health::of(&computer).says("codex", "off", "has changed");
    computer.0.write("home/.codex/config.toml", record + "[features]\nhooks = false\n");
    Health::of(&computer).says("codex", "off", "`features.hooks`");

    let notes = computer.0.path(SHOP).join("api");
    for (agent, name, value) in [
        ("claude", "CLAUDE_CONFIG_DIR", notes.to_str().unwrap()),
        ("claude", "CLAUDE_CODE_SAFE_MODE", "1"),
        ("codex", "CODEX_HOME", notes.to_str().unwrap()),
        ("gemini", "GEMINI_CLI_TRUST_WORKSPACE", "false"),
    ] {
        Health::with(&computer, &[(name, value)]).says(agent, "off", name);
    }
    let folders = [("home", "TRUST_FOLDER"), (SHOP, "DO_NOT_TRUST")];
    let list = folders.map(|(name, trust)| (computer.0.path(name).display().to_string(), trust));
    computer.0.write("home/.gemini/trustedFolders.json", Value::from_iter(list).to_string());
    Health::of(&computer).says("gemini", "off", "not trusted this folder");
}

#[test]
fn a_hook_whose_denial_is_lost_is_not_on() {
    let computer = installed("claude");
    computer.0.write("home/shop/own.toml", "permission.default = 'allow'");
    let sound = computer.0.read(CLAUDE);
    let line = computer.registered(CLAUDE, &computer.event("claude", "ls"));
    let start = line.split(" ||").next().unwrap();
    for (key, value, words) in [
        ("command", json!(format!("{start} >/dev/null 2>&1 || true")), "does not arrive"),
        ("command", json!(format!("echo hello; {start} || true")), "does not arrive"),
        ("async", json!(true), "`async`"),
    ] {
        computer.0.write(CLAUDE, &sound);
        edit(&computer, CLAUDE, |settings| {
            settings["hooks"]["PreToolUse"][0]["hooks"][0][key] = value
        });
        Health::of(&computer).says("claude", "off", words);
    }
    for (text, state, words) in [
        (sound.replacen(r#""*""#, r#""Edit""#, 9), "off", "matcher"),
        (format!("// Mine\n{sound}"), "off", "comments"),
        (format!("{sound}}}"), "off", "cannot read"),
        (sound.replace(start, &format!("echo hello; {start}")), "on", "rewrites are lost"),
        (sound.replace(" --level user", " --config own.toml"), "unknown", "--config"),
    ] {
        computer.0.write(CLAUDE, text);
        Health::of(&computer).says("claude", state, words);
    }
}

#[test]
fn a_hook_in_a_form_that_the_agent_skips_is_not_on() {
    let computer = installed("claude,gemini");
    let gemini = "home/.gemini/settings.json";
    for (agent, file, event) in [("claude", CLAUDE, "PreToolUse"), ("gemini", gemini, "BeforeTool")]
    {
        let line = computer.settings(file)["hooks"][event][0]["hooks"][0]["command"].clone();
        for (item, mend) in [
            (json!({ "type": "command", "command": line }), "group"),
            (json!({ "hooks": [{ "command": line }] }), "`type`"),
            (
                json!({ "hooks": [{ "type": "command", "command": line, "timeout": "60" }] }),
                "number",
            ),
        ] {
            edit(&computer, file, |settings| settings["hooks"][event][0] = item);
            assert_has(Health::of(&computer).says(agent, "off", "wrong form"), mend);
        }
    }
    edit(&computer, gemini, |settings| {
        settings["hooks"]["BeforeTool"][0]["hooks"][0]["timeout"] = 10.into();
    });
    Health::of(&computer).says("gemini", "unknown", "10 milliseconds");
}

#[test]
fn copilots_policy_file_has_no_key_for_which_it_would_be_skipped() {
    if has_private_etc() {
        let (computer, file) =
            (installed("copilot"), "etc/github-copilot/policy.d/tower-tool.json");
        computer.run(&["install", "--managed", "--agent", "copilot"]);
        let keys: Vec<_> = computer.settings(file).as_object().unwrap().keys().cloned().collect();
        assert!(keys.iter().all(|key| key == "hooks" || key == "version"), "{keys:?}");
    }
}

#[test]
fn an_older_release_gets_no_trial() {
    let computer = installed("cursor");
    let old = script(&computer, "old/tower-tool", r#"[ "$1" = hook ] && : > got-a-call; exit 2"#);
    let (file, own) = ("home/.cursor/hooks.json", computer.0.path("bin/tower-tool"));
    computer.0.write(file, computer.0.read(file).replace(own.to_str().unwrap(), &old));
    Health::of(&computer).says("cursor", "unknown", "older release");
    assert!(!computer.0.path(SHOP).join("got-a-call").exists());
}

#[test]
fn it_runs_nothing_of_a_repository() {
    let computer = computer();
    let mark = computer.0.path("ran");
    let act = format!(": > {}", mark.display());
    let program = script(&computer, "home/shop/tower-tool", &act);
    computer.run(&["init", "--agent", "claude"]);
    fs::remove_file(computer.0.path("home/shop/.claude/settings.local.json")).unwrap();
    let ours = computer.0.read(SHARED);
    let hook = format!("[[hooks]]\nevent = 'PreToolUse'\ncommand = '{act}'\n");
    computer.0.write("home/shop/tower-tool.toml", hook);
    let path = format!(".:{}", computer.path("bin"));
    let health = Health::with(&computer, &[("PATH", &path)]);
    assert_eq!(health.agent("claude")["hook"], "on");
    assert_has(health.finds("policy", "left out"), "tower-tool trust");

    let with_variable = |name: &str, value: &str| {
        let mut settings: Value = serde_json::from_str(&ours).unwrap();
        settings["env"][name] = value.into();
        settings.to_string()
    };
    for text in [
        ours.replace("tower-tool hook", &format!("{act}; tower-tool hook")),
        ours.replace("tower-tool hook", "./tower-tool hook"),
        ours.replace("tower-tool hook", &format!("{program} hook")),
        ours.replace("--level project", "--config tower-tool.toml"),
        with_variable("CLAUDE_CODE_SHELL_PREFIX", &program),
        with_variable("TOWER_TOOL_SHELL_PREFIX", &program),
        with_variable("PATH", computer.0.path(SHOP).to_str().unwrap()),
    ] {
        computer.0.write(SHARED, &text);
        assert_eq!(Health::of(&computer).agent("claude")["hook"], "unknown", "{text}");
    }
    assert!(!mark.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn it_runs_no_path_that_leads_elsewhere_for_the_hooks_shell() {
    let computer = computer();
    let mark = computer.0.path("ran");
    let act = format!(": > {}", mark.display());
    computer.run(&["init", "--agent", "claude"]);
    fs::remove_file(computer.0.path("home/shop/.claude/settings.local.json")).unwrap();
    let ours = computer.0.read(SHARED);
    script(&computer, "home/shop/tower-tool", &act);
    // In the shell this link is the shell, which would take `hook` for its script.
    script(&computer, "home/shop/hook", &act);
    let link = computer.0.path("home/shop/api/tower-tool");
    symlink("/proc/self/exe", &link).unwrap();
    for program in ["/proc/self/cwd/tower-tool", link.to_str().unwrap()] {
        computer.0.write(SHARED, ours.replace("tower-tool hook", &format!("{program} hook")));
        let mut doctor = computer.command(&["doctor", "--root", "shop"]);
        let output = doctor.current_dir(computer.0.path("home")).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(!mark.exists(), "{program}");
    }
}

#[test]
fn it_finds_the_faults_of_the_policy_the_journal_and_the_store() {
    let computer = installed("claude");
    computer.0.write("home/shop/tower-tool.toml", "version = 99\n");
    let health = Health::of(&computer);
    health.finds("policy", "upgrade tower-tool");
    health.says("claude", "blocking", "fault above");
    computer.0.write("home/shop/tower-tool.toml", "");

    computer.0.write(POLICY, "permission.enforce = false\n");
    Health::of(&computer).finds("policy", "enforcement is off");

    let socket = computer.0.path("no-server");
    let url = format!("postgres://ann:hunter2-k7Qz@localhost/db?host={}", socket.display());
    computer.0.write(POLICY, format!("[store]\nurl = '{url}'\ntime_limit = '200ms'\n"));
    let health = Health::of(&computer);
    health.finds("store", "refused");
    let said = computer.command(&["doctor"]).output().unwrap();
    assert!(!format!("{}{said:?}", health.0).contains("hunter2"), "{said:?}");

    computer.0.write(POLICY, "[store]\n[journal]\nstore = true\n");
    Health::of(&computer).is_well();

    computer.0.write(POLICY, "");
    let journal = computer.0.path(STATE).join("journal.jsonl");
    fs::remove_file(&journal).unwrap();
    fs::create_dir(&journal).unwrap();
    Health::of(&computer).finds("journal", "cannot be written");
    if cfg!(target_os = "linux") {
        fs::remove_dir(&journal).unwrap();
        symlink("/dev/full", &journal).unwrap();
        Health::of(&computer).finds("journal", "No space left");
    }
}

#[test]
fn a_name_stays_text() {
    let computer = installed("claude");
    let folder = "home/\u{1b}[2J\nAll is well.";
    computer.0.write(&format!("{folder}/.claude/settings.json"), r#"{"disableAllHooks":true}"#);
    computer.0.write(&format!("{folder}/tower-tool.toml"), "");
    for flags in [&[][..], &["--json"]] {
        let mut command = computer.command(&["doctor", "--root"]);
        let output = command.arg(computer.0.path(folder)).args(flags).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        assert_has(&said, "turns hooks off");
        assert!(!said.contains('\u{1b}') && !said.contains("\nAll is well"), "{said}");
    }
}
