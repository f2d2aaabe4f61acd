//! Listing, making and revoking tokens.

use super::{query, user_of};
use crate::agents::support::assert_has;
use crate::team::provider::Provider;
use crate::team::rig::{Client, Team, on_both};

async fn revoke(by: &Client, id: &str, person: &str) -> u16 {
    by.post_form("/tokens/revoke", &[("id", id), ("person", person)]).await.status
}

#[tokio::test]
async fn a_person_sees_and_revokes_only_their_own_and_that_holds_at_once() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (second, ann) = (team.replica().await, team.log_in("ann", &[]).await);
        let bob = team.log_in("bob", &["managers", "auditors"]).await;
        let kept = ann.new_token("old <i>desk</i>").await;
        assert_has(ann.get("/tokens").await.text, "never");
        assert!(user_of(&second, &kept).await.is_some());
        let page = ann.get("/tokens").await.text;
        assert_has(&page, "old &lt;i&gt;desk");
        assert!(!page.contains("never") && !page.contains(&kept));

        let (known, lost) = (ann.token_ids().await, ann.new_token("lost").await);
        let id = ann.token_ids().await.into_iter().find(|id| !known.contains(id)).unwrap();
        assert!(bob.token_ids().await.is_empty());
        assert_eq!([revoke(&bob, &id, "ann").await, revoke(&bob, &id, "bob").await], [403, 404]);
        assert_eq!(revoke(&bob, "a\0", "bob").await, 422);
        assert!(user_of(&second, &lost).await.is_some());

        assert_eq!(revoke(&ann, &id, "ann").await, 303);
        assert_eq!([user_of(&second, &lost).await, user_of(&team, &lost).await], [None, None]);
        assert!(user_of(&second, &kept).await.is_some());
    })
    .await;
}

#[tokio::test]
async fn a_token_for_ci_names_its_maker_and_no_person() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (ann, bob) = (team.log_in("ann", &[]).await, team.log_in("bob", &[]).await);
        let (anns, bobs) = (ann.new_ci_token("bob").await, bob.new_ci_token("bob").await);
        assert_eq!(user_of(&team, &anns).await.as_deref(), Some("ci:bob:ann"));
        assert_eq!(user_of(&team, &bobs).await.as_deref(), Some("ci:bob:bob"));
        assert!(!ann.get("/tokens").await.text.contains("ttteam_"));

        let long = "a".repeat(65);
        for (name, days) in
            [("a:bob", "90"), ("a@b.c", "90"), ("", "90"), (&long, "90"), ("a", "9")]
        {
            let refusal = ann.post_form("/tokens", &[("name", name), ("days", days)]).await;
            assert_eq!(refusal.status, 400, "{name}");
        }
        let [id] = &ann.token_ids().await[..] else { panic!("not one token") };
        assert_eq!(revoke(&ann, id, "ann").await, 303);
        assert_eq!(user_of(&team, &anns).await, None);
    })
    .await;
}

#[tokio::test]
async fn an_administrator_takes_everything_from_someone_who_has_left() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (ann, bob) = (team.log_in("ann+x", &[]).await, team.log_in("bob", &[]).await);
        let admin = team.log_in("root", &["admins"]).await;
        let (first, bobs) = (ann.new_token("a").await, bob.new_token("b").await);
        assert_has(admin.get("/tokens/people").await.text, "/tokens/person?person=ann%2Bx");
        let id = ann.token_ids().await.remove(0);
        assert_has(admin.get("/tokens/person?person=ann%2Bx").await.text, &id);
        assert_eq!(revoke(&admin, &id, "ann+x").await, 303);
        assert_eq!(user_of(&team, &first).await, None);

        let tokens = [ann.new_token("a").await, ann.new_ci_token("deploy").await];
        let confirmed = team.anonymous().begin_device("late").await;
        ann.answer_device(&confirmed.code, "confirm").await;
        assert_eq!(admin.post_form("/tokens/person", &[("person", "ann+x")]).await.status, 200);
        for token in &tokens {
            assert_eq!(user_of(&team, token).await, None);
        }
        assert_eq!(team.anonymous().poll_device(&confirmed).await.status, 400);
        assert_eq!(ann.post_form("/tokens", &[("name", "a"), ("days", "90")]).await.status, 401);
        assert!(user_of(&team, &bobs).await.is_some() && bob.get("/tokens").await.status == 200);
    })
    .await;
}

#[tokio::test]
async fn a_laptops_token_ends_after_ninety_days() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let ann = team.log_in("ann", &[]).await;
        let token = ann.new_token("old").await;
        query(&db, "UPDATE tower_tool_team_tokens SET expires_at = expires_at - 7689600000").await;
        assert!(user_of(&team, &token).await.is_some(), "after 89 days");
        query(&db, "UPDATE tower_tool_team_tokens SET expires_at = expires_at - 86400000").await;
        assert_eq!((user_of(&team, &token).await, ann.token_ids().await), (None, vec![]));
        ann.new_token("new").await;
        assert_eq!(query(&db, "SELECT machine FROM tower_tool_team_tokens").await, ["new"]);
    })
    .await;
}

#[tokio::test]
async fn a_person_has_at_most_five_hundred() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let ann = team.log_in("ann", &[]).await;
        let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 499)
            INSERT INTO tower_tool_team_tokens (id, hash, user_id, machine, created_at, expires_at)
            SELECT 'id' || i, 'hash' || i, 'ann', 'm', 0, 99999999999999 FROM n";
        query(&db, fill).await;
        ann.new_ci_token("last").await;
        assert_eq!(ann.post_form("/tokens", &[("name", "a"), ("days", "90")]).await.status, 409);
        let device = team.anonymous().begin_device("a").await;
        ann.answer_device(&device.code, "confirm").await;
        assert_has(team.anonymous().poll_device(&device).await.text, "You have 500 tokens");
    })
    .await;
}

#[tokio::test]
async fn a_token_ends_when_the_file_no_longer_lets_its_person_in() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let stricter = Team::custom(&db, Provider::start(), "members.groups = 'staff'", "", &[]);
        for (name, group, stays) in [("ann", "staff", true), ("bob", "guests", false)] {
            let person = team.log_in(name, &[group]).await;
            for token in [person.new_token("desk").await, person.new_ci_token("deploy").await] {
                assert_eq!(user_of(&stricter, &token).await.is_some(), stays, "{name}");
            }
        }
    })
    .await;
}
