//! The hook under `[team]`. A call that it denies is one that the agent never runs.

use super::*;
use crate::agents::support::{AGENTS, secret, stderr};
use crate::team::rig::on_both;

#[tokio::test]
async fn promise_15_a_yes_at_the_server_runs_one_call_and_is_in_the_laptops_journal() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let second = "[[permission.ask]]\ncommand = '* apply'\nreason = 'it costs money'\n";
        let laptop = office.laptop(&format!("{RULE}{second}"), "");
        laptop.write(".git/config", "[remote \"origin\"]\nurl = git@example.org:acme/infra.git");
        let id = office.park(&laptop);
        assert_eq!(office.park(&laptop), id);

        let question = office.get(&id).await;
        assert_eq!((question.user(), question.session_id()), (Some("ann"), Some("session-1")));
        let place =
            ["machine", "repository", "agent", "login"].map(|name| question.attribute(name));
        assert_eq!(place, ["air", "example.org/acme/infra", "claude", "tester"].map(Some));
        assert_eq!(std::path::Path::new(question.attribute("folder").unwrap()), laptop.path(""));
        let (rules, reasons): (Vec<_>, Vec<_>) = question.rules().unzip();
        assert_eq!(reasons, ["it changes production", "it costs money"]);
        assert_has(rules[0].unwrap(), "terraform *");
        assert_has(rules[1].unwrap(), "* apply");

        office.answer(&id, Answer::Once.with_comment("planned")).await;
        assert_eq!(apply(&laptop), Verdict::Allow);
        assert_eq!(office.state(&id).await, ApprovalState::Claimed);
        finish(&laptop);
        assert_eq!(office.state(&id).await, ApprovalState::Ended);
        let journal = laptop.journal();
        let yes = &journal.iter().find(|line| line["data"]["answer"] == "once").unwrap()["data"];
        assert_eq!([&yes["approval_id"], &yes["by"], &yes["comment"]], [&*id, "max", "planned"]);

        let again = office.park(&laptop);
        assert_ne!(again, id);
        office.answer(&again, Answer::Decline("not today".into())).await;
        assert_has(apply(&laptop).denial(), "not today");
    })
    .await;
}

#[tokio::test]
async fn promise_15_a_yes_serves_no_other_user_machine_folder_or_session() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let laptop = office.laptop(RULE, "bind_to_session = true");
        let id = office.park(&laptop);
        office.answer(&id, Answer::Once).await;

        let bob = office.team.log_in("bob", &[]).await;
        for token in [bob.new_token("air").await, office.ann.new_token("air").await] {
            office.log_in(&laptop, &token);
            assert_ne!(office.park(&laptop), id);
        }
        office.log_in(&laptop, &office.token);
        laptop.write("staging/main.tf", "");
        for (field, value) in [("cwd", json!(laptop.path("staging"))), ("session_id", json!("2"))] {
            let mut event = laptop.shell("claude", APPLY);
            event[field] = value;
            assert_ne!(office.question_in(&laptop.judge("claude", &event).denial()), id);
        }
        assert_eq!(apply(&laptop), Verdict::Allow);
    })
    .await;
}

#[tokio::test]
async fn no_secret_leaves_the_laptop_and_an_edit_gets_its_secrets_back() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop("[[permission.ask]]\ntool = 'pay'\nanother_person = true", "");
    let event = laptop.before("claude", "mcp__bank__pay", json!({ "sum": 900, "key": secret() }));
    let id = office.question_in(&laptop.judge("claude", &event).denial());
    let question = office.get(&id).await;
    assert!(question.input_is_redacted());
    office.answer(&id, Answer::Edit(json!({ "sum": 9, "key": question.input()["key"] }))).await;

    let input = laptop.reply("claude", &event)["hookSpecificOutput"]["updatedInput"].take();
    assert_eq!(input, json!({ "sum": 9, "key": secret() }));
    assert!(!json!(office.relay.bodies()).to_string().contains(&secret()));
}

#[tokio::test]
async fn a_huge_or_odd_call_can_still_be_approved() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let laptop = office.laptop("[[permission.ask]]\ntool = 'pay'\nanother_person = true", "");
        let deep = (0..62).fold(json!([]), |inner, _| json!([inner]));
        let inputs = [json!("x ".repeat(1 << 20)), json!("\0".repeat(250 << 10)), deep];
        for (value, is_whole) in inputs.into_iter().zip([false, true, true]) {
            let mut event = laptop.before("claude", "mcp__bank__pay", json!({ "a": value }));
            event["session_id"] = "nul\0".into();
            let id = office.question_in(&laptop.judge("claude", &event).denial());
            assert_eq!(office.get(&id).await.input_is_whole(), is_whole);
            office.answer(&id, Answer::Once).await;
            assert_eq!(laptop.judge("claude", &event), Verdict::Allow);
        }
    })
    .await;
}

#[tokio::test]
async fn the_server_hears_the_end_in_each_agent_and_nothing_of_other_calls() {
    let office = Office::open(Db::sqlite()).await;
    for agent in AGENTS {
        let laptop = office.laptop(RULE, "");
        let judge = |event: &Value| judge_with(&laptop, agent, &[], event);
        let (plain, asked) = (laptop.shell(agent, "ls"), laptop.shell(agent, APPLY));
        let sent = office.relay.bodies().len();
        assert_eq!(judge(&plain), Verdict::Silent);
        judge(&after(agent, &plain, "done"));
        assert_eq!(office.relay.bodies().len(), sent);

        let id = office.question_in(&judge(&asked).denial());
        office.answer(&id, Answer::Once).await;
        assert!(!matches!(judge(&asked), Verdict::Deny(_)), "{agent}");
        judge(&after(agent, &asked, "done"));
        assert_eq!(office.state(&id).await, ApprovalState::Ended, "{agent}");
        assert!(!laptop.path("home/.local/state/tower-tool/state.db").exists());
    }
}

#[tokio::test]
async fn the_agents_own_user_is_asked_where_that_will_do() {
    let office = Office::open(Db::sqlite()).await;
    let laptop =
        office.laptop("[[permission.ask]]\ncommand = 'terraform *'", "expire_after = '1h'");
    assert!(matches!(apply(&laptop), Verdict::Ask(_)));
    assert_eq!(office.relay.bodies().len(), 0);

    let refusal = judge_with(&laptop, "claude", &["--unattended"], &laptop.shell("claude", APPLY));
    let question = office.get(&office.question_in(&refusal.denial())).await;
    assert_eq!(question.expires_at().duration_since(question.asked_at()).unwrap().as_secs(), 3600);
}

#[tokio::test]
async fn a_patch_in_codexs_shell_needs_one_approval() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop("[[permission.ask]]\npath = 'docs/**'", "");
    let mut patch = laptop.edit("codex", "docs/new");
    let text = patch["tool_input"]["command"].as_str().unwrap();
    let command = laptop.shell("codex", &format!("apply_patch <<'E'\n{text}E"));
    (patch["tool_use_id"], patch["parent_tool_use_id"]) = ("inner".into(), "call-1".into());

    let id = office.question_in(&laptop.judge("codex", &command).denial());
    office.answer(&id, Answer::Once).await;
    assert_eq!(laptop.judge("codex", &command), Verdict::Silent);
    assert_eq!(laptop.judge("codex", &patch), Verdict::Silent);
    patch["parent_tool_use_id"] = "call-2".into();
    assert_ne!(office.question_in(&laptop.judge("codex", &patch).denial()), id);
}

#[tokio::test]
async fn an_approved_call_with_a_key_is_replayed_and_not_asked_about_again() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop(&format!("{RULE}[[idempotency]]\ntool = '*'\nkey = 'command'"), "");
    let id = office.park(&laptop);
    office.answer(&id, Answer::Once).await;
    assert_eq!(apply(&laptop), Verdict::Allow);
    finish(&laptop);
    assert_has(apply(&laptop).denial(), "has run before and succeeded");
    assert_eq!(office.state(&id).await, ApprovalState::Ended);
    assert_eq!(office.db.store().approvals().all().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_limit_that_holds_an_approved_call_back_leaves_its_yes() {
    let office = Office::open(Db::sqlite()).await;
    let laptop =
        office.laptop(&format!("{RULE}[[limits]]\ntool = 'bash'\ncalls = 1\nper = '1h'"), "");
    let id = office.park(&laptop);
    office.answer(&id, Answer::Once).await;
    assert_eq!(laptop.judge("claude", &laptop.shell("claude", "ls")), Verdict::Silent);
    apply(&laptop).denial();
    assert_eq!(office.relay.bodies().last().unwrap()["request"]["step"], "give_back");
    assert_eq!(office.state(&id).await, ApprovalState::Approved);
}

#[tokio::test]
async fn a_call_that_waits_goes_on_when_the_answer_comes() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let laptop = office.laptop(RULE, "wait = '1h'\ntime_limit = '10s'");
        let hook = tokio::task::spawn_blocking(move || apply(&laptop));
        while office.relay.bodies().len() < 2 {
            assert!(!hook.is_finished());
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        let id = office.relay.bodies()[1]["request"]["step"]["ask"]["awaited"].clone();
        office.answer(id.as_str().unwrap(), Answer::Once).await;
        assert_eq!(hook.await.unwrap(), Verdict::Allow);
    })
    .await;
}

#[tokio::test]
async fn the_terminal_cannot_answer_and_says_where_to() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop(RULE, "");
    let id = office.park(&laptop);
    let mut approve = laptop.command(&["approvals", "approve", &id, "--config", "tower-tool.toml"]);
    let output = approve.args(["--user", "cto"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(office.question_in(&stderr(&output)), id);
    assert_eq!(office.park(&laptop), id);
}

#[tokio::test]
async fn the_maker_of_a_ci_token_cannot_answer_its_questions() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop(RULE, "");
    office.log_in(&laptop, &office.ann.new_ci_token("deploy").await);
    let id = office.park(&laptop);
    let question = office.get(&id).await;
    assert_eq!((question.user(), question.attribute("ci")), (Some("ann"), Some("ci:deploy:ann")));

    assert_eq!(Reply::of(approval_by(&office.ann, &id)).await.status, 403);
    assert_eq!(office.park(&laptop), id);
    Reply::of(approval_by(&office.team.log_in("max", &["managers"]).await, &id)).await;
    assert_eq!(apply(&laptop), Verdict::Allow);
}

/// Never edit the fixture.
#[tokio::test]
async fn the_notes_of_version_1_are_read() {
    const FOLLOW_UP: &str = include_str!("approved-1/follow-ups/cc4d47a24db77994");
    const PATCH: &str = include_str!("approved-1/patches/b66d9a17f2f26776");
    let office = Office::open(Db::sqlite()).await;
    let laptop = office.laptop(&format!("{RULE}[[permission.ask]]\npath = 'docs/**'"), "");
    let server = Sha256::digest(json!(office.relay.url).to_string());
    let server = u64::from_be_bytes(server[..8].try_into().unwrap());
    let folder = format!("home/.local/state/tower-tool/approved-1/{server:016x}");
    laptop.write(&format!("{folder}/follow-ups/cc4d47a24db77994"), FOLLOW_UP);
    laptop.write(&format!("{folder}/patches/b66d9a17f2f26776"), PATCH);

    let mut patch = laptop.edit("codex", "docs/new");
    (patch["tool_use_id"], patch["parent_tool_use_id"]) = ("inner".into(), "call-1".into());
    assert_eq!(laptop.judge("codex", &patch), Verdict::Silent);
    office.park(&laptop);
    assert!(office.relay.bodies().contains(&serde_json::from_str(FOLLOW_UP).unwrap()));
}
