//! Who may answer, and what an answer does.

use std::time::Duration;

use serde_json::json;
use tower_tool::ErrorKind;
use tower_tool::policy::Answer;
use tower_tool::store::ApprovalState;
use tower_tool::testing::MockTool;

use super::{Host, MANAGERS, all, approve, assert_says, buttons, call_of, command, stored};
use crate::agents::support::real_login;
use crate::team::rig::{Client, Db, OWNER, Reply, Server, Team, on_both};

/// Sends the page's own form.
async fn withdraw(person: &Client, path: &str) -> Reply {
    let seen = all(r#"name="seen" value="([^"]*)""#, &person.get(path).await.text).remove(0);
    person.post_form(path, &[("answer", "withdraw"), ("seen", &seen)]).await
}

#[tokio::test]
async fn a_yes_is_recorded_under_the_login_and_serves_one_call() {
    on_both(async |db| {
        let (team, host, call) = (Team::start(&db).await, Host::on(&db).await, command("make"));
        let (maria, path) = (team.log_in("maria", MANAGERS).await, host.park(&call).await);
        assert_eq!(buttons(&maria.get(&path).await), ["approve", "edit", "decline", "withdraw"]);

        // As with a second tap, which is no conflict.
        for _ in 0..2 {
            let reply = maria.post_form(&path, &[("answer", "approve"), ("by", "cto")]).await;
            assert_eq!((reply.status, reply.location()), (303, &*path));
        }
        assert_eq!(stored(&db, &path).await.answer(), Some(&Answer::Once.by("maria")));
        host.send(&call).await.unwrap();
        assert_ne!(host.park(&call).await, path);
        assert_eq!(host.tool.call_count(), 1);

        let page = maria.get(&path).await;
        assert_says(&page, 200, &["Approved by maria", "The call has run."]);
        assert!(buttons(&page).is_empty() && !page.text.contains("unverified"));
    })
    .await;
}

#[tokio::test]
async fn of_two_answers_on_two_replicas_one_wins_and_the_other_is_told_by_whom() {
    on_both(async |db| {
        let (team, host) = (Team::start(&db).await, Host::on(&db).await);
        let (second, maria) = (team.replica().await, team.log_in("maria", MANAGERS).await);
        let max = team.log_in("max", MANAGERS).await.at(&second);
        for round in 0..8 {
            let path = host.park(&command(&format!("make {round}"))).await;
            let no = max.post_form(&path, &[("answer", "decline")]);
            let (yes, no) = tokio::join!(approve(&maria, &path), no);
            let (won, lost, first) = match stored(&db, &path).await.state() {
                ApprovalState::Approved => (yes, no, "came first: Approved by maria"),
                _ => (no, yes, "came first: Declined by max"),
            };
            assert_eq!(won.status, 303);
            assert_says(&lost, 409, &["Your answer was not recorded", first]);
        }
    })
    .await;
}

#[tokio::test]
async fn nobody_answers_their_own_question_where_the_rule_needs_another_person() {
    on_both(async |db| {
        let (team, host) = (Team::start(&db).await, Host::on(&db).await);
        let maria = team.log_in("maria", MANAGERS).await;
        let deploy = call_of("maria", "deploy", json!({ "to": "prod" }));
        let path = host.park(&deploy).await;

        let page = maria.get(&path).await;
        assert_says(&page, 200, &["This is your own question"]);
        assert_eq!(buttons(&page), ["withdraw"]);
        assert_says(&maria.get("/").await, 200, &["Waits for another person"]);
        for answer in ["approve", "edit", "decline"] {
            let reply = maria.post_form(&path, &[("answer", answer), ("field-0", "test")]).await;
            assert_says(&reply, 403, &["not recorded", "needs another person"]);
        }
        assert_eq!((host.park(&deploy).await, host.tool.call_count()), (path.clone(), 0));

        assert_eq!(approve(&team.log_in("max", MANAGERS).await, &path).await.status, 303);
        let own = host.park(&call_of("maria", "bash", json!({}))).await;
        assert_eq!(approve(&maria, &own).await.status, 303);
    })
    .await;
}

#[tokio::test]
async fn without_the_right_one_sees_and_withdraws_only_ones_own_and_answers_none() {
    on_both(async |db| {
        let (team, host, call) = (Team::start(&db).await, Host::on(&db).await, command("make"));
        let ann = team.log_in("ann", &["auditors"]).await;
        let maria = team.log_in("maria", MANAGERS).await;
        let (answered, other) = (call_of("bob", "a", json!({})), call_of("bob", "b", json!({})));
        approve(&maria, &host.park(&answered).await).await;
        let (own, other) = (host.park(&call).await, host.park(&other).await);

        // The first of these fills the list that managers share.
        assert!(maria.get("/waiting").await.text.contains("bob"));
        for list in ["/waiting", "/", "/answers"] {
            let page = ann.get(list).await;
            assert!(page.status == 200 && !page.text.contains("bob"), "{}", page.text);
            assert_eq!(page.text.contains(&own), list != "/answers");
        }
        let after = format!("/?after={}", stored(&db, &other).await.id());
        for path in [
            &*other,
            &format!("{other}/status"),
            &format!("{other}/calls"),
            &after,
            "/questions/0123",
        ] {
            assert_says(&ann.get(path).await, 403, &["you see only your own"]);
        }
        assert_says(&ann.get(&own).await, 200, &["make", "You have no right to answer"]);
        let take_back = [("answer", "withdraw"), ("seen", "pending")];
        let refused = [
            approve(&ann, &own).await,
            approve(&ann, &other).await,
            ann.post_form(&other, &take_back).await,
            approve(&team.anonymous(), &own).await,
        ];
        assert_eq!(refused.map(|reply| reply.status), [403, 403, 403, 401]);
        assert_eq!(stored(&db, &other).await.state(), ApprovalState::Pending);
        assert_eq!(host.park(&call).await, own);

        assert_eq!(withdraw(&ann, &own).await.status, 303);
        assert_says(
            &approve(&maria, &own).await,
            409,
            &["came first: Withdrawn", "ann withdrew it"],
        );
        let again = host.park(&call).await;
        maria.post_form(&again, &[("answer", "decline")]).await;
        let lift = ann.post_form(&again, &[("answer", "withdraw"), ("seen", "declined")]).await;
        assert_eq!((lift.status, buttons(&lift).len()), (403, 0));
        assert_eq!(host.refusal(&call).await.kind(), ErrorKind::Declined);
        assert_eq!(host.tool.call_count(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_no_gives_the_model_its_message_until_it_is_lifted() {
    on_both(async |db| {
        let (team, host, call) = (Team::start(&db).await, Host::on(&db).await, command("make"));
        let (maria, path) = (team.log_in("maria", MANAGERS).await, host.park(&call).await);
        let long = "é".repeat(4001);
        let reply = maria.post_form(&path, &[("answer", "decline"), ("message", &long)]).await;
        assert_says(&reply, 422, &["more than 4000 characters"]);
        assert!(reply.text.contains(&long));

        let no = [("answer", "decline"), ("message", "Not <today>.\r\nAsk\0 on Monday.\r\n")];
        assert_eq!(maria.post_form(&path, &no).await.status, 303);
        let told = host.refusal(&call).await.output().to_text();
        assert!(told.contains("Not <today>.\nAsk\0 on Monday."), "{told}");

        // From a page that was loaded before the answer.
        let stale = maria.post_form(&path, &[("answer", "withdraw"), ("seen", "pending")]).await;
        assert_says(&stale, 409, &["Declined by maria", "Not <today>."]);
        assert_eq!(host.refusal(&call).await.kind(), ErrorKind::Declined);

        assert_eq!(withdraw(&team.log_in("max", MANAGERS).await, &path).await.status, 303);
        let page = maria.get(&path).await;
        assert_says(&page, 200, &["Declined by maria", "max lifted the refusal"]);
        assert!(buttons(&page).is_empty());
        assert_ne!(host.park(&call).await, path);
        assert_eq!(host.tool.call_count(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_claim_whose_outcome_is_unknown_can_be_lifted() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let host = Host::with(&db, MockTool::new().delay(Duration::from_secs(3600))).await;
        let (maria, call) = (team.log_in("maria", MANAGERS).await, command("make"));
        let path = host.park(&call).await;
        approve(&maria, &path).await;
        tokio::select! {
            result = host.send(&call) => panic!("{result:?}"),
            () = async { while host.tool.call_count() == 0 { tokio::task::yield_now().await } } => {}
        }
        assert_eq!(host.refusal(&call).await.kind(), ErrorKind::Denied);
        assert_says(&maria.get(&path).await, 200, &["outcome is not known"]);

        assert_eq!(withdraw(&maria, &path).await.status, 303);
        assert_says(&maria.get(&path).await, 200, &["outcome is not known", "maria released it"]);
        assert_says(&maria.get(&host.park(&call).await).await, 200, &["may have run"]);
        assert_eq!(host.tool.call_count(), 1);
    })
    .await;
}

#[tokio::test]
async fn an_answer_from_a_terminal_is_marked_on_every_page() {
    let db = Db::sqlite();
    let (team, host) = (Team::start(&db).await, Host::on(&db).await);
    let (maria, path) = (team.log_in("maria", MANAGERS).await, host.park(&command("make")).await);
    let id = stored(&db, &path).await.id().to_owned();
    db.store().approvals().answer(&id, Answer::Once.by_unverified("maria", "ann")).await.unwrap();

    let marked = ["Approved by maria (unverified: named at a terminal, by the login ann)"];
    for page in ["/", "/answers", &path] {
        assert_says(&maria.get(page).await, 200, &marked);
    }
    assert_says(&approve(&maria, &path).await, 409, &marked);
}

#[tokio::test]
async fn an_owner_whose_name_is_not_the_real_login_is_unverified_too() {
    let db = Db::sqlite();
    let ((_server, owner), host) = (Server::with_owner(&db).await, Host::on(&db).await);
    let path = host.park(&command("make")).await;
    approve(&owner, &path).await;
    let yes = Answer::Once.by_unverified(OWNER, real_login());
    assert_eq!(stored(&db, &path).await.answer(), Some(&yes));
}

#[tokio::test]
async fn another_name_does_not_make_the_callers_login_another_person() {
    let db = Db::sqlite();
    let ((_server, owner), host) = (Server::with_owner(&db).await, Host::on(&db).await);
    let deploy = call_of(&real_login(), "deploy", json!({}));
    let path = host.park(&deploy).await;
    assert_says(&approve(&owner, &path).await, 403, &["from the caller's login"]);

    let (folder, id) = (tempfile::tempdir().unwrap(), path.rsplit('/').next().unwrap());
    let file = format!("[permission]\ndefault = 'ask'\n[store]\nurl = '{}'", db.url);
    std::fs::write(folder.path().join("own.toml"), file).unwrap();
    for flags in [&[][..], &["--user", "cto"], &["--user", "cto", "--edit", "{}"]] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.env_clear().env("HOME", folder.path()).env("USER", "ceo").current_dir(&folder);
        command.args(["approvals", "approve", id, "--config", "own.toml"]).args(flags);
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains("caller's login"), "{said}");
    }
    assert_eq!((host.park(&deploy).await, host.tool.call_count()), (path, 0));
}
