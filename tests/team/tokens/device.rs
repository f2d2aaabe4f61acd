//! The server's side of a machine's login.

use futures::future::join_all;
use serde_json::json;

use super::{query, user_of};
use crate::agents::support::assert_has;
use crate::team::rig::{Team, on_both};

#[tokio::test]
async fn a_code_is_shown_confirmed_and_taken_once_over_two_replicas() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (second, ann) = (team.replica().await, team.log_in("ann", &[]).await);
        let (bob, machines) =
            (team.log_in("bob", &[]).await, [team.anonymous(), second.anonymous()]);
        let device = machines[0].begin_device("<b>ann's</b>\u{202e}").await;
        assert_eq!(machines[1].poll_device(&device).await.json()["error"], "authorization_pending");

        let typed = format!(" {} ", device.code.to_lowercase().replace('-', "\u{2013}"));
        let page = ann.at(&second).post_form("/device", &[("code", &typed)]).await.text;
        assert_has(&page, &device.code);
        assert_has(&page, "&lt;b&gt;ann");
        assert!(!page.contains('\u{202e}'));
        // Looking confirms nothing.
        assert_eq!(machines[0].poll_device(&device).await.json()["error"], "authorization_pending");

        assert_eq!(ann.answer_device(&device.code, "confirm").await.status, 200);
        assert_eq!(bob.at(&second).answer_device(&device.code, "confirm").await.status, 400);
        let polls = join_all((0..8).map(|turn| machines[turn % 2].poll_device(&device))).await;
        let (grants, refusals): (Vec<_>, Vec<_>) =
            polls.iter().partition(|poll| poll.status == 200);
        assert_eq!(grants.len(), 1);
        assert!(refusals.iter().all(|refusal| refusal.json()["error"] == "expired_token"));

        let token = grants[0].json()["access_token"].as_str().unwrap().to_owned();
        assert_eq!(user_of(&second, &token).await.as_deref(), Some("ann"));
        assert_eq!(ann.token_ids().await.len(), 1);
        let stored = query(&db, "SELECT id || hash FROM tower_tool_team_tokens").await;
        assert!(!stored[0].contains(&token["ttteam_".len()..]));
    })
    .await;
}

#[tokio::test]
async fn a_declined_or_an_old_code_gives_no_token() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (ann, machine) = (team.log_in("ann", &[]).await, team.anonymous());
        let declined = machine.begin_device("a").await;
        assert_eq!(ann.answer_device(&declined.code, "decline").await.status, 200);
        assert_eq!(ann.answer_device(&declined.code, "confirm").await.status, 400);
        assert_eq!(machine.poll_device(&declined).await.json()["error"], "access_denied");

        let (waiting, confirmed) =
            (machine.begin_device("b").await, machine.begin_device("c").await);
        assert_eq!(ann.answer_device(&confirmed.code, "confirm").await.status, 200);
        query(&db, "UPDATE tower_tool_team_devices SET expires_at = expires_at - 600000").await;
        assert_eq!(ann.answer_device(&waiting.code, "confirm").await.status, 400);
        for device in [&waiting, &confirmed] {
            assert_eq!(machine.poll_device(device).await.json()["error"], "expired_token");
        }
        assert!(ann.token_ids().await.is_empty());

        machine.begin_device("d").await;
        assert_eq!(query(&db, "SELECT machine FROM tower_tool_team_devices").await, ["d"]);
    })
    .await;
}

#[tokio::test]
async fn wrong_codes_are_counted_for_each_person_over_all_replicas() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (second, ann) = (team.replica().await, team.log_in("ann", &[]).await);
        for _ in 0..25 {
            ann.new_token("right codes do not count").await;
        }
        let device = team.anonymous().begin_device("a").await;
        let tabs = [ann.at(&team), ann.at(&second)];
        let tries = (0..30).map(|turn| tabs[turn % 2].answer_device("BBBB-BBBB", "confirm"));
        let statuses = Vec::from_iter(join_all(tries).await.iter().map(|reply| reply.status));
        let count = |status| statuses.iter().filter(|&&own| own == status).count();
        assert_eq!((count(400), count(429)), (20, 10));
        assert_eq!(ann.post_form("/device", &[("code", &device.code)]).await.status, 429);
        let bob = team.log_in("bob", &[]).await;
        assert_eq!(bob.post_form("/device", &[("code", &device.code)]).await.status, 200);

        query(&db, "UPDATE tower_tool_team_guesses SET expires_at = expires_at - 600000").await;
        assert_eq!(ann.answer_device(&device.code, "confirm").await.status, 200);
    })
    .await;
}

#[tokio::test]
async fn a_machines_name_is_one_short_line() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        for name in ["", " ", "a\0b", "a\nb", &"é".repeat(101)] {
            let body = json!({ "machine": name });
            let refusal = team.anonymous().post_json("/api/v1/device", &body).await;
            assert_eq!(refusal.status, 400);
            assert_has(refusal.text, "one line of 1 to 100");
        }
    })
    .await;
}
