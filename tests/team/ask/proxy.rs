//! The proxy under `[team]`, alone and behind a hook.

use super::*;
use crate::agents::both::support::{Agent, Channel, INPUT};
use crate::team::rig::on_both;

const DROP: &str = "[[permission.ask]]\nserver = 'db'\ntool = 'drop-*'\nreason = 'it loses data'\n";
const ANOTHER: &str = "another_person = true\n";

fn agent(office: &Office, name: &'static str, channel: Channel, more: &str) -> Agent {
    let agent = Agent::new(name, channel, &office.policy(&format!("{DROP}{more}"), ""));
    office.log_in(&agent.project, &office.token);
    agent
}

#[tokio::test]
async fn promise_15_a_call_runs_once_in_a_later_proxy_of_the_same_folder() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let [here, elsewhere] = [(); 2].map(|()| agent(&office, "claude", Channel::Pipe, ANOTHER));
        let id = office.question_in(&here.proxy(&[]).call(None, INPUT));
        let question = office.get(&id).await;
        assert_eq!((question.server(), question.attribute("agent")), (Some("db"), Some("mcp")));
        office.answer(&id, Answer::Once).await;
        assert_ne!(office.question_in(&elsewhere.proxy(&[]).call(None, INPUT)), id);
        assert_eq!((here.runs(), elsewhere.runs()), (0, 0));

        let mut proxy = here.proxy(&[]);
        assert_has(proxy.call(None, INPUT), "done");
        assert_eq!(office.state(&id).await, ApprovalState::Ended);
        assert_ne!(office.question_in(&proxy.call(None, INPUT)), id);
        assert_eq!((proxy.end(), here.runs()), (0, 1));
    })
    .await;
}

#[tokio::test]
async fn one_approval_serves_the_hook_and_the_proxy() {
    let office = Office::open(Db::sqlite()).await;
    for (name, channel) in [("codex", Channel::Pipe), ("claude", Channel::Socket)] {
        let agent = agent(&office, name, channel, ANOTHER);
        let mut proxy = agent.proxy(&[]);
        let id = office.question_in(&agent.before("1", INPUT).denial());
        office.answer(&id, Answer::Once).await;
        assert!(!matches!(agent.before("2", INPUT), Verdict::Deny(_)));
        assert_has(proxy.call(Some("2"), INPUT), "done");
        agent.after("2", INPUT);
        assert_eq!(office.state(&id).await, ApprovalState::Ended);
        office.question_in(&proxy.call(Some("2"), INPUT));
        assert_eq!((proxy.end(), agent.runs()), (0, 1), "{name}");
    }
}

#[tokio::test]
async fn the_proxy_does_not_take_a_yes_from_the_local_store_or_from_the_caller() {
    let office = Office::open(Db::sqlite()).await;
    let agent = agent(&office, "codex", Channel::Pipe, &format!("{ANOTHER}[store]"));
    let (mut proxy, own) = (agent.proxy(&[]), ["--config", "own.toml"]);
    let send = || agent.send(&agent.event("1", INPUT), &own);

    agent.project.write("own.toml", format!("{ALLOW_ALL}{DROP}{ANOTHER}[store]\napprovals = true"));
    let refusal = send().denial();
    let id = refusal.split('`').nth(1).unwrap();
    agent.project.run(&["approvals", "approve", id, "--user", "cto", own[0], own[1]]);
    assert!(!matches!(send(), Verdict::Deny(_)));
    office.question_in(&proxy.call(Some("1"), INPUT));

    agent.project.write("own.toml", format!("{ALLOW_ALL}{}", office.policy(DROP, "")));
    let id = office.question_in(&send().denial());
    office.db.store().approvals().answer(&id, Answer::Once.by("ann")).await.unwrap();
    assert!(!matches!(send(), Verdict::Deny(_)));
    office.question_in(&proxy.call(Some("1"), INPUT));
    assert_eq!((proxy.end(), agent.runs()), (0, 0));
}

#[tokio::test]
async fn a_rule_that_is_added_under_watch_asks_at_the_server() {
    let office = Office::open(Db::sqlite()).await;
    let laptop = Agent::new("claude", Channel::Pipe, &office.policy("", ""));
    office.log_in(&laptop.project, &office.token);
    let mut proxy = laptop.proxy(&["--watch"]);
    let stricter = format!("{ALLOW_ALL}{}", office.policy(&format!("{DROP}{ANOTHER}"), ""));
    laptop.project.write("home/.config/tower-tool/tower-tool.toml", stricter);
    let (refusal, runs) = loop {
        let (runs, said) = (laptop.runs(), proxy.call(None, INPUT));
        if !said.starts_with("done") {
            break (said, runs);
        }
    };
    office.answer(&office.question_in(&refusal), Answer::Once).await;
    assert_eq!(laptop.runs(), runs);
    assert_has(proxy.call(None, INPUT), "done");
}

#[tokio::test]
async fn an_ending_that_the_server_has_missed_does_not_block_the_next_call() {
    let office = std::sync::Arc::new(Office::open(Db::sqlite()).await);
    let agent = agent(&office, "claude", Channel::Pipe, ANOTHER);
    let mut proxy = agent.proxy(&[]);
    let id = office.question_in(&proxy.call(None, INPUT));
    office.answer(&id, Answer::Once).await;
    let server = std::sync::Arc::downgrade(&office);
    office.relay.filter(move || {
        server.upgrade().unwrap().team.kill();
        true
    });
    assert_has(proxy.call(None, INPUT), "done");
    assert_has(proxy.call(None, INPUT), "cannot be reached");
    assert_eq!(office.state(&id).await, ApprovalState::Claimed);

    office.relay.filter(|| true);
    let second = office.team.replica().await;
    office.relay.add(&second.url);
    assert_ne!(office.question_in(&proxy.call(None, INPUT)), id);
    assert_eq!((office.state(&id).await, agent.runs()), (ApprovalState::Ended, 1));
}
