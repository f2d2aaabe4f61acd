//! Which answer wins, and from where.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::support::{MACHINE, Machine, PROJECT, SHOP, USER, has_private_etc, rule, word};
use crate::agents::support::{assert_has, feed, stderr};

const API: &str = "home/shop/api";

const SERVER: &str = r#"while read -r line; do id=${line#*\"id\":}
        printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[],"tools":[{"name":"read","inputSchema":{}}]}}\n' "${id%%[,\}]*}"
    done"#;

#[test]
fn the_strictest_level_decides_and_check_names_it() {
    if !has_private_etc() {
        return;
    }
    let allow_all = rule("allow", "tool", "*");
    let machine = Machine::with(&[
        (MACHINE, &format!("permission.default = 'deny'\n{}", rule("allow", "command", "make *"))),
        (
            USER,
            &(rule("ask", "command", "make push")
                + &rule("deny", "command", "make wipe")
                + &allow_all),
        ),
        (
            PROJECT,
            &(rule("deny", "command", "make push") + &rule("ask", "command", "ssh *") + &allow_all),
        ),
    ]);
    machine.trust();
    for (line, answer, level) in [
        ("make test", "allow", "machine"),
        ("curl example.org", "deny", "machine"),
        // An ask rule beats the default of its own level alone.
        ("ssh prod", "deny", "machine"),
        ("make wipe", "deny", "user"),
        ("make push", "deny", "project"),
    ] {
        for folder in [SHOP, API] {
            let checked = machine.check(folder, line);
            assert_eq!(
                (&checked["decision"], &checked["level"]),
                (&json!(answer), &json!(level)),
                "{line}"
            );
            assert_eq!(machine.answer(folder, line), answer, "{line}");
        }
    }
    assert_eq!(machine.answer("home/notes", "make push"), "ask");
    assert_has(
        machine.run(API, &["check", "bash", r#"{"command": "make wipe"}"#]),
        "level: user\nrule: deny command make wipe (the user's tower-tool.toml:3)",
    );
    // A file that is named stands alone.
    machine.0.write("alone.toml", "permission.default = 'allow'");
    assert_has(
        machine
            .run(".", &["check", "--config", "alone.toml", "bash", r#"{"command": "make wipe"}"#]),
        "allow\nrule: default",
    );
}

#[test]
fn a_lower_level_reaches_neither_the_packs_nor_the_enforcement_of_a_higher_one() {
    let machine = Machine::with(&[(USER, "packs = ['git']")]);
    for project in [
        "packs = ['git']\nwithout = ['git/branch-delete']",
        "packs = ['git']\npermission.enforce = false",
        "packs = ['git']\n[[permission.allow]]\ncommand = 'git *'",
    ] {
        machine.0.write(PROJECT, project);
        machine.trust();
        assert_eq!(machine.answer(SHOP, "git branch -D spike"), "ask", "{project}");
    }
    // Nor is a pack lost to a lower level because a higher one has less of it.
    machine.0.write(PROJECT, "packs = ['git']");
    for user in [
        "packs = ['git']\nwithout = ['git/branch-delete']",
        "packs = ['git']\npermission.enforce = false",
    ] {
        machine.0.write(USER, user);
        assert_eq!(machine.check(SHOP, "git branch -D spike")["level"], "project");
        assert_eq!(machine.answer(SHOP, "git branch -D spike"), "ask", "{user}");
    }
}

#[test]
fn a_prompt_is_lifted_by_a_rule_in_force_if_no_level_objects() {
    let allow = rule("allow", "command", "make *");
    let on_trial = |rules: &str| format!("permission.enforce = false\n{rules}");
    for (user, project, answer) in [
        ("", "", "silent"),
        (&*allow, "", "allow"),
        ("permission.default = 'allow'", &*allow, "allow"),
        ("permission.default = 'ask'", &*allow, "ask"),
        (&*allow, "permission.default = 'ask'", "ask"),
        (&*allow, &*on_trial(""), "allow"),
        ("", &*on_trial(&allow), "silent"),
        ("", &*on_trial(&rule("deny", "command", "make *")), "silent"),
    ] {
        let machine = Machine::with(&[(USER, user), (PROJECT, project)]);
        machine.trust();
        assert_eq!(machine.answer(SHOP, "make test"), answer, "{user} | {project}");
    }
}

#[test]
fn a_projects_file_does_not_move_the_root_of_a_higher_level() {
    let user = format!(
        "packs = ['files']\n{}{}",
        rule("deny", "path", "secrets/**"),
        rule("allow", "path", "src/**")
    );
    // In a subfolder it would narrow a deny rule.
    let machine = Machine::with(&[(USER, &user), ("home/shop/api/tower-tool.toml", "")]);
    machine.run(API, &["trust"]);
    for line in ["cat ../secrets/db", "cat secrets/db"] {
        assert_eq!(machine.answer(API, line), "deny", "{line}");
    }
    // So would a checkout of its own.
    machine.0.write("home/shop/api/.git/HEAD", "");
    assert_eq!(machine.answer(API, "cat ../secrets/db"), "deny");

    // In the home folder it would widen an allow rule, and what counts as the project.
    let machine =
        Machine::with(&[(USER, &user), ("home/tower-tool.toml", ""), ("home/.git/HEAD", "")]);
    machine.run("home", &["trust"]);
    for folder in [SHOP, "home/notes"] {
        assert_eq!(machine.answer(folder, "cat secrets/db"), "deny");
        assert_eq!(machine.answer(folder, "rm ~/thesis.tex"), "ask");
        let mut write = machine.0.before(
            "claude",
            "Write",
            json!({ "file_path": machine.0.path("home/src/a") }),
        );
        write["cwd"] = json!(machine.0.path(folder));
        assert_eq!(word(machine.hook("claude", folder, &write)), "silent");
    }
}

#[test]
fn the_projects_folder_is_its_root_wherever_the_session_starts_or_goes() {
    let tests = "[[test]]\ntool = 'read'\ninput = { path = 'secrets/db' }\nexpect = 'deny'";
    let machine = Machine::with(&[(PROJECT, &(rule("deny", "path", "secrets/**") + tests))]);
    for (line, answer) in [("cat ../secrets/db", "deny"), ("cat secrets/db", "silent")] {
        assert_eq!(machine.answer(API, line), answer);
        assert_eq!(machine.check(API, line)["decision"] == "deny", answer == "deny");
        assert_eq!(word(machine.hook("codex", API, &machine.event("codex", API, line))), answer);
    }
    let after_cd = machine.event("claude", "home/notes", "cat ../shop/secrets/db");
    assert_eq!(word(machine.hook("claude", SHOP, &after_cd)), "deny");
    assert_eq!(machine.run(API, &["test"]), "1 passed, 0 failed\n");
}

#[test]
fn with_no_file_at_all_only_the_levels_themselves_are_protected() {
    let machine = Machine::with(&[]);
    for line in ["ls", "cat ~/.config/tower-tool/tower-tool.toml", "tower-tool log", "echo a > b"] {
        assert_eq!(machine.answer("home/notes", line), "silent", "{line}");
    }
    for line in [
        "tower-tool trust",
        "cd .. && /usr/local/bin/tower-tool uninstall --agent claude",
        "tower-tool approvals approve 7",
        "tower-tool init --agent claude --from=allow-all.json",
        "echo > ~/.config/tower-tool/tower-tool.toml",
        "sudo rm /etc/tower-tool/tower-tool.toml",
        "cp forged ~/.local/state/tower-tool/trust/",
        "mv ~/.config ~/.config-old",
    ] {
        assert_eq!(machine.answer("home/notes", line), "deny", "{line}");
    }
    assert_has(
        stderr(&machine.command(SHOP, &["check", "ping", "{}"]).output().unwrap()),
        "no tower-tool.toml is in force",
    );
}

#[test]
fn the_users_files_are_protected_wherever_they_are() {
    let machine = Machine::with(&[
        ("my [config], v2/tower-tool/tower-tool.toml", "include = '../../company.toml'"),
        ("company.toml", "permission.default = 'allow'"),
        (PROJECT, "permission.enforce = false"),
    ]);
    for file in
        ["my [config], v2/tower-tool/tower-tool.toml", "company.toml", "state/tower-tool/trust/a"]
    {
        let mut hook = machine.command(SHOP, &["hook", "--agent", "claude"]);
        hook.env("XDG_CONFIG_HOME", machine.0.path("my [config], v2"))
            .env("XDG_STATE_HOME", machine.0.path("state"));
        let write =
            machine.0.before("claude", "Write", json!({ "file_path": machine.0.path(file) }));
        assert_eq!(word(feed(&mut hook, write.to_string())), "deny", "{file}");
    }
}

#[test]
fn a_broken_level_blocks_calls_and_a_newer_one_says_so() {
    for (text, cause) in [
        ("[permission", "tower-tool.toml:1"),
        ("version = 2\n[future]", "upgrade tower-tool"),
        ("[future]", "upgrade tower-tool"),
        ("packs = ['future']", "upgrade tower-tool"),
        ("[[hooks]]\nevent = 'Future'\ncommand = 'true'", "upgrade tower-tool"),
    ] {
        for file in [USER, PROJECT] {
            let machine = Machine::with(&[(file, text)]);
            let output = machine.hook("claude", SHOP, &machine.event("claude", SHOP, "ls"));
            assert_eq!(output.status.code(), Some(2), "{text}");
            assert_has(stderr(&output), cause);
            assert_has(stderr(&output), file);
        }
    }
}

#[test]
fn the_proxy_judges_by_the_levels_and_records_in_the_default_journal() {
    let machine = Machine::with(&[
        (USER, &rule("deny", "path", "secrets/**")),
        (PROJECT, &rule("allow", "tool", "*")),
    ]);
    let mut proxy = machine.command(API, &["proxy", "--", "sh", "-c", SERVER]);
    let mut proxy =
        proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut replies = BufReader::new(proxy.stdout.take().unwrap()).lines();
    for (id, (path, is_denied)) in
        [("../secrets/db", true), ("secrets/db", false)].into_iter().enumerate()
    {
        let params = json!({ "name": "read", "arguments": { "path": path } });
        let request =
            json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
        writeln!(proxy.stdin.as_ref().unwrap(), "{request}").unwrap();
        let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        assert_eq!(reply["result"]["isError"] == true, is_denied, "{reply}");
    }
    assert!(proxy.wait().unwrap().success());
    assert_eq!(machine.log().len(), 2);
}

#[test]
fn a_yes_in_the_users_store_serves_only_the_project_of_the_proxy_that_asked() {
    let store = "store = { url = 'sqlite:shared.db', approvals = true, time_limit = '60s' }\n";
    let machine = Machine::with(&[(USER, &format!("{store}{}", rule("ask", "tool", "read")))]);
    let runs_in = |folder| {
        let mut proxy = machine.command(folder, &["proxy", "--", "sh", "-c", SERVER]);
        let mut proxy = proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let params = json!({ "name": "read", "arguments": { "path": "a" } });
        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        writeln!(proxy.stdin.as_ref().unwrap(), "{request}").unwrap();
        let mut replies = BufReader::new(proxy.stdout.take().unwrap()).lines();
        let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        assert!(proxy.wait().unwrap().success());
        reply["result"]["isError"] != true
    };
    assert!(!runs_in(SHOP));
    let listed = machine.run(SHOP, &["approvals", "list", "--json"]);
    let listed: Value = serde_json::from_str(&listed).unwrap();
    machine.run(SHOP, &["approvals", "approve", listed[0]["id"].as_str().unwrap()]);
    assert_eq!([runs_in("home/notes"), runs_in(SHOP)], [false, true]);
}

#[test]
fn run_removes_the_secrets_of_every_level() {
    let machine = Machine::with(&[
        (USER, "packs = ['secrets']\nredact.patterns = 'ACME-\\d+'"),
        (PROJECT, "packs = ['secrets']\nredact.patterns = 'SHOP-\\d+'"),
        ("home/shop/.env", "DB_PASSWORD=x7Kq92mfLp04\n"),
    ]);
    machine.trust();
    let printed = machine.run(API, &["run", "--", "echo", "ACME-1 SHOP-2 x7Kq92mfLp04"]);
    assert_eq!(printed, "[REDACTED] [REDACTED] [REDACTED]\n");
}

#[test]
fn each_levels_flow_is_judged_by_itself() {
    let (strict, lax) = ("[flow]\nreads = 'read'", "[flow]\nreads = '*'");
    for (user, project, level) in [(strict, lax, "user"), (lax, strict, "project")] {
        let machine = Machine::with(&[(USER, user), (PROJECT, project)]);
        let checked = machine.check(SHOP, "make push");
        assert_eq!((&checked["rule"], &checked["level"]), (&json!("flow"), &json!(level)));
        assert_eq!(machine.answer(SHOP, "make push"), "ask");
    }
}
