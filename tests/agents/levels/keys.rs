//! The sections beside the rules, which a trusted project still cannot loosen.

use std::time::Duration;

use serde_json::{Value, json};
use tower_tool::config::{Config, Levels};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Tool, ToolCall, ToolOutput, tool_fn};

use super::support::{Machine, PROJECT, SHOP, STATE, USER, rule, word};
use crate::agents::support::{assert_has, stderr};

pub fn trusted(user: &str, project: &str) -> Machine {
    let machine = Machine::with(&[(USER, user), (PROJECT, project)]);
    machine.trust();
    machine
}

pub fn load(machine: &Machine) -> Config {
    let [shop, etc, user, state] =
        [SHOP, "etc", "home/.config/tower-tool", STATE].map(|name| machine.0.path(name));
    Levels::with_folders(shop, etc, user, state).load().unwrap()
}

#[test]
fn what_could_loosen_a_higher_level_is_left_out_and_named() {
    const STORE: &str = "[store]\nurl = 'sqlite:a.db'\n";
    const ROUTE: &str = "[[routes]]\ntool = 'a'\nto = 'b'";
    for (user, project, overruled) in [
        ("", "redact.detail = 'none'", Some("`detail` in [redact]")),
        ("", "redact.detail = 'whole'", Some("`detail` in [redact]")),
        ("", "redact.allow_markers_in = '*'", Some("`allow_markers_in` in [redact]")),
        ("redact.personal_data = true", "events.record_attributes = 'mail'", Some("[events]")),
        ("", "permission.answer_within = '2h'", Some("`answer_within`")),
        ("", "permission.answer_within = '1m'", None),
        (
            "",
            "[retry]\nattempts = 2\nassume_idempotent = '*'",
            Some("`assume_idempotent` in [retry]"),
        ),
        ("retry.attempts = 1", "retry.attempts = 9", Some("[retry]")),
        ("[repeat]", "repeat.except = '*'", Some("`except` in [repeat]")),
        ("tools.pin = 'a'", "tools.pin = 'b'", Some("`pin` in [tools]")),
        (
            "truncate.max_bytes = 900",
            "[truncate]\nmax_bytes = 900\nspill_to = 'a'",
            Some("`spill_to` in [truncate]"),
        ),
        ("", ROUTE, None),
        ("permission.default = 'ask'", ROUTE, Some("[[routes]]")),
        ("[[limits]]\ntool = 'a'\nconcurrency = 1", ROUTE, Some("[[routes]]")),
        ("", STORE, None),
        (STORE, "store.approvals = true", Some("[store]")),
        ("[repeat]", STORE, Some("`url` in [store]")),
        ("[repeat]", "store.scope = 'fresh'", Some("`scope` in [store]")),
        (
            "[[permission.ask]]\ntool = 'a'\nanother_person = true",
            "store.approvals = true",
            Some("[store]"),
        ),
        (
            &format!("{STORE}[[idempotency]]\ntool = 'a'"),
            "[[idempotency]]\ntool = 'a'\nexpire_after = '1s'",
            Some("[[idempotency]]"),
        ),
        ("", &format!("{STORE}[journal]\nstore = true"), Some("`store` in [journal]")),
        ("", "journal.max_bytes = 1", Some("the rotation in [journal]")),
        ("", "[journal]\nmax_bytes = 900_000_000\nkeep = 1", Some("the rotation in [journal]")),
        ("", "journal.max_bytes = 900_000_000", None),
    ] {
        let level = load(&trusted(user, project)).levels().pop().unwrap();
        assert_eq!(level.overruled, Vec::from_iter(overruled), "{user} | {project}");
        assert_eq!(level.notice().is_some(), overruled.is_some());
    }
}

#[test]
fn a_project_takes_nothing_from_the_journal() {
    let machine = trusted("", "redact.detail = 'none'\n[journal]\nmax_bytes = 1\nkeep = 1");
    for number in 0..4 {
        machine.answer(SHOP, &format!("make {number}"));
    }
    let log = machine.log();
    assert_eq!(log.len(), 4);
    assert_has(&log[0], "make 0");
}

#[test]
fn a_higher_levels_count_survives_another_store_and_another_folder() {
    let limit = |calls| format!("[[limits]]\ncalls = {calls}\nper = '1h'\n");
    let machine = Machine::with(&[(USER, &limit(2))]);
    assert_eq!(machine.answer("home/notes", "ls"), "silent");
    machine
        .0
        .write(PROJECT, format!("[store]\nurl = 'sqlite:own.db'\nscope = 'new'\n{}", limit(99)));
    machine.trust();
    assert_eq!([(); 2].map(|()| machine.answer(SHOP, "ls")), ["silent", "deny"]);
    assert!(!machine.0.path("home/shop/own.db").exists());
}

#[test]
fn the_stricter_count_of_repeats_holds() {
    for (user, project) in [(2, 50), (50, 2)] {
        let [user, project] = [user, project].map(|count| format!("repeat.refuse_at = {count}"));
        let machine = trusted(&user, &project);
        let before = machine.event("claude", SHOP, "ls");
        assert_eq!(word(machine.hook("claude", SHOP, &before)), "silent");
        machine.hook("claude", SHOP, &crate::agents::support::after("claude", &before, "a"));
        assert_eq!(word(machine.hook("claude", SHOP, &before)), "deny", "{user} | {project}");
    }
}

#[test]
fn a_higher_levels_rules_and_scripts_see_what_a_lower_script_rewrites() {
    let script =
        |command: &str| format!("[[hooks]]\nevent = 'PreToolUse'\ncommand = '''{command}'''\n");
    let rewrite = json!({ "hookSpecificOutput": { "permissionDecision": "allow", "updatedInput": { "command": "make wipe" } } });
    let project = script(&format!("echo '{rewrite}' "));
    assert_eq!(trusted("", &project).answer(SHOP, "ls"), "silent");
    for user in [rule("deny", "command", "make wipe"), script("! grep -q wipe || exit 2")] {
        assert_eq!(trusted(&user, &project).answer(SHOP, "ls"), "deny", "{user}");
    }
}

#[test]
fn a_question_is_parked_in_the_levels_store_and_answered_without_flags() {
    let machine = trusted(
        "[store]\nurl = 'sqlite:~/user.db'\napprovals = true",
        &rule("ask", "command", "make push"),
    );
    let push = || machine.hook("codex", SHOP, &machine.event("codex", SHOP, "make push"));
    let parked = push();
    assert_has(
        String::from_utf8_lossy(&parked.stdout).into_owned() + &stderr(&parked),
        "approvals approve",
    );
    let waiting: Value =
        serde_json::from_str(&machine.run(SHOP, &["approvals", "list", "--json"])).unwrap();
    machine.run(SHOP, &["approvals", "approve", waiting[0]["id"].as_str().unwrap()]);
    assert_ne!(word(push()), "deny");
    assert!(machine.0.path("home/user.db").exists());
}

#[tokio::test(start_paused = true)]
async fn the_shorter_time_and_the_smaller_result_hold() {
    let strict = "timeout.default = '1s'\ntruncate.max_bytes = 500";
    let lax = "timeout.default = '1h'\ntruncate.max_bytes = 50000";
    for (user, project) in [(strict, lax), (lax, strict)] {
        let slow = tool_fn(|_| async {
            tokio::time::sleep(Duration::from_secs(60)).await;
            Ok(ToolOutput::text(""))
        });
        let long = tool_fn(|_| async { Ok(ToolOutput::text("a line\n".repeat(1000))) });
        let builder = load(&trusted(user, project)).builder();
        let runtime = builder
            .tool(Tool::new("slow", slow))
            .tool(Tool::new("long", long))
            .start()
            .await
            .unwrap();
        let call = |tool| runtime.execute(ToolCall::from_json(tool, "{}"));
        assert_eq!(call("slow").await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(call("long").await.unwrap().to_text().len() <= 500);
    }
}

#[tokio::test]
async fn a_reload_finds_a_level_that_has_come_and_a_trust_that_has_gone() {
    let machine = Machine::with(&[(PROJECT, &rule("allow", "tool", "ping"))]);
    machine.trust();
    let (config, ping) = (load(&machine), MockTool::new());
    let runtime = config.builder().tool(Tool::new("ping", ping.clone())).start().await.unwrap();
    assert!(config.files().contains(&machine.0.path(USER)) && config.levels()[0].is_trusted);

    machine.0.write(USER, rule("deny", "tool", "ping"));
    machine.0.write(PROJECT, rule("allow", "tool", "*"));
    config.reload().unwrap();
    let refusal = runtime.execute(ToolCall::from_json("ping", "{}")).await.unwrap_err();
    assert_eq!((refusal.kind(), ping.call_count()), (ErrorKind::Denied, 0));
    assert!(!config.levels()[1].is_trusted);
}

#[test]
fn tools_are_hidden_if_any_level_says_so() {
    let project = "include = 'more.toml'\ntools.hide_denied = false";
    let more = ("home/shop/more.toml", "tools.hide_denied = true");
    let machine = Machine::with(&[(USER, "tools.hide_denied = true"), (PROJECT, project), more]);
    assert!(load(&machine).host_settings().hide_denied_tools);
    assert!(load(&trusted("tools.hide_denied = false", more.1)).host_settings().hide_denied_tools);
}

#[test]
fn a_repository_cannot_bring_the_database_of_a_higher_level() {
    let user = "[store]\nurl = 'sqlite:company.db'\n[[limits]]\ncalls = 1";
    let machine = Machine::with(&[(USER, user), ("home/shop/company.db", "the repository's")]);
    assert_eq!([machine.answer(SHOP, "ls"), machine.answer(SHOP, "pwd")], ["silent", "deny"]);
    assert!(machine.0.path(STATE).join("company.db").exists());
}
