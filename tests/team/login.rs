//! Logging in at a provider, and what a session allows.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::provider::Provider;
use super::rig::{Client, Db, Reply, Server, Team, on_both};

/// A page that needs the right to read.
const GUARDED: &str = "/metrics";

fn team(db: &Db, keys: &str, oidc: &str) -> Team {
    Team::custom(db, Provider::start(), keys, oidc, &[])
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, words: &str) {
    assert!(reply.status == status && reply.text.contains(words), "{reply:?}");
    assert_eq!(reply.cookies(), [""; 0]);
}

/// The page that names who has logged in with `claims`, and says whether they may read.
async fn guarded_page(team: &Team, claims: Value) -> Reply {
    let end = team.try_login(claims).await;
    assert_eq!(end.status, 303, "{end:?}");
    team.anonymous().with_cookies_of(&end).get(GUARDED).await
}

async fn is_logged_in(client: &Client) -> bool {
    !matches!(Reply::of(client.request(Method::GET, GUARDED)).await.status, 401)
}

#[tokio::test]
async fn a_login_begins_at_one_replica_and_ends_at_another() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let second = team.replica().await;
        let sent_away = team.anonymous().get("/metrics?a=1&b=%2F").await;
        let begun = team.anonymous().get(sent_away.location()).await;
        let claims = json!({ "sub": "ann", "groups": ["auditors"] });
        let back = team.provider.consent(begun.location(), claims);
        team.kill();

        let end = second.anonymous().with_cookies_of(&begun).get(&back).await;
        assert_eq!(end.location(), "/metrics?a=1&b=%2F");
        let ann = second.anonymous().with_cookies_of(&end);
        assert_eq!(ann.get(GUARDED).await.status, 200);

        team.restart().await;
        assert_eq!(ann.at(&team).get(GUARDED).await.status, 200);
        let out = ann.at(&team).post_form("/logout", &[]).await;
        assert!(out.cookies()[0].contains("Max-Age=0"), "{out:?}");
        assert!(!is_logged_in(&ann).await);
    })
    .await;
}

#[tokio::test]
async fn a_session_ends_with_its_lifetime() {
    on_both(async |db| {
        let team = team(&db, "session_lifetime = '1s'\nread.users = '*'", "user_claim = 'sub'");
        let ann = team.log_in("ann", &[]).await;
        // The clock is the database's, which no test can pause.
        tokio::time::sleep(Duration::from_millis(1100)).await;
        assert!(!is_logged_in(&ann).await);
    })
    .await;
}

#[tokio::test]
async fn a_session_counts_only_under_the_login_that_gave_it() {
    let db = Db::sqlite();
    let (_server, owner) = Server::with_owner(&db).await;
    let [first, second] = [(); 2].map(|()| team(&db, "read.users = '*'", "user_claim = 'sub'"));
    let ann = first.log_in("ann", &[]).await;
    assert!(is_logged_in(&owner).await && is_logged_in(&ann).await);
    assert!(!is_logged_in(&owner.at(&first)).await && !is_logged_in(&ann.at(&second)).await);
    assert_eq!(first.anonymous().post_form("/login/link", &[("token", "")]).await.status, 404);
}

#[tokio::test]
async fn a_login_ends_only_in_its_own_browser_and_only_once() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let (begun, other) =
        (team.anonymous().get("/login").await, team.anonymous().get("/login").await);
    let back = team.provider.consent(begun.location(), json!({}));
    let other_browser = team.anonymous().with_cookies_of(&other);
    assert_refused(&team.anonymous().get(&back).await, 401, "another browser");
    assert_refused(&other_browser.get(&back).await, 401, "another browser");

    // A code is worth nothing with the state of another attempt, since PKCE ties it to its own.
    let code = team.provider.consent(begun.location(), json!({}));
    let state = team.provider.consent(other.location(), json!({}));
    let mixed = [code.split_once('&').unwrap().0, state.split_once('&').unwrap().1].join("&");
    assert_refused(&other_browser.get(&mixed).await, 401, "is over");

    let browser = team.anonymous().with_cookies_of(&begun);
    assert_eq!(browser.get(&back).await.status, 303);
    assert_refused(&browser.get(&back).await, 401, "is over");

    let state = back.split_once('&').unwrap().1;
    let denied = browser.get(&format!("/login/callback?error=%3Cb%3Eno&{state}")).await;
    assert_refused(&denied, 401, "did not log you in: &lt;b&gt;no");
}

#[tokio::test]
async fn a_token_that_is_not_for_this_login_is_refused() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    for (claims, logged) in [
        (json!({ "nonce": "another" }), "nonce"),
        (json!({ "aud": "another" }), "audience"),
        (json!({ "aud": ["tower-tool", "another"] }), "another client"),
        (json!({ "azp": "another" }), "another client"),
        (json!({ "iss": "https://id.example.org" }), "issuer"),
        (json!({ "exp": 1 }), "Expired"),
    ] {
        assert_refused(&team.try_login(claims).await, 502, "cannot be trusted");
        assert!(team.log().lines().last().unwrap().contains(logged), "{}", team.log());
    }
    let shared = json!({ "aud": ["project", "tower-tool"], "azp": "tower-tool" });
    assert_eq!(team.try_login(shared).await.status, 303);
    team.provider.behaviour.lock().user_info =
        Some(json!({ "sub": "another", "groups": "admins" }));
    assert_refused(&team.try_login(json!({})).await, 503, "login provider");
}

#[tokio::test]
async fn a_new_key_is_taken_once_the_provider_lists_it() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    team.log_in("ann", &[]).await;
    team.provider.behaviour.lock().signing_key = 1;
    assert_refused(&team.try_login(json!({})).await, 502, "cannot be trusted");
    team.provider.behaviour.lock().listed_key = 1;
    assert!(is_logged_in(&team.log_in("ann", &[]).await).await);
}

#[tokio::test]
async fn the_server_starts_and_recovers_while_the_provider_is_away() {
    let (db, provider) = (Db::sqlite(), Provider::start());
    provider.behaviour.lock().is_away = true;
    let team = Team::custom(&db, provider, "read.users = '*'", "user_claim = 'sub'", &[]);
    assert_eq!(team.anonymous().get("/healthz").await.status, 200);
    let refused = team.anonymous().get("/login").await;
    assert_refused(&refused, 503, "login provider");
    assert!(!refused.text.contains(&team.provider.issuer) && team.log().contains("502"));

    team.provider.behaviour.lock().is_away = false;
    team.anonymous().wait_for("/login", 303).await;
    assert_eq!(team.log_in("ann", &[]).await.get(GUARDED).await.status, 200);
}

#[tokio::test]
async fn only_a_verified_email_names_a_user() {
    let db = Db::sqlite();
    let team = team(&db, "read.users = 'Ann@Example.org'", "");
    for verified in [json!(false), json!("false"), Value::Null] {
        let claims = json!({ "email": "ann@example.org", "email_verified": verified });
        assert_refused(&team.try_login(claims).await, 403, "verified");
    }
    assert_refused(&team.try_login(json!({})).await, 403, "the claim `email`");
    let claims = json!({ "email": "ANN@example.org", "email_verified": true });
    assert_eq!(guarded_page(&team, claims).await.status, 200);

    // That one address is verified says nothing of the other.
    let info = json!({ "sub": "subject", "email": "eve@example.org", "email_verified": true });
    team.provider.behaviour.lock().user_info = Some(info);
    let reply = team.try_login(json!({ "email": "ann@example.org" })).await;
    assert_refused(&reply, 403, "You are eve@example.org");
}

#[tokio::test]
async fn claims_may_have_the_forms_that_some_providers_use() {
    let db = Db::sqlite();
    let team = team(&db, "read.groups = 'auditors'", "groups_claim = 'https://example.org/groups'");
    let claims = json!({
        "email": "ann@example.org", "email_verified": "true", "updated_at": "2026-03-03T10:00:00Z",
        "https://example.org/groups": "auditors",
    });
    assert_eq!(guarded_page(&team, claims).await.status, 200);
}

#[tokio::test]
async fn nobody_has_a_right_that_the_file_does_not_give() {
    let db = Db::sqlite();
    let claims = |user: &str, group: &str| json!({ "sub": user, "access": { "roles": [group] } });
    let oidc = "user_claim = 'sub'\ngroups_claim = 'access.roles'";
    assert_refused(&team(&db, "", oidc).try_login(claims("ann", "a")).await, 403, "[members]");

    let team =
        team(&db, "members.users = '*@a.org'\nanswer.groups = 'a'\nread.groups = ['r']", oidc);
    assert_refused(&team.try_login(claims("eve@a.org.example", "R")).await, 403, "[members]");
    assert_eq!(guarded_page(&team, claims("rita", "r")).await.status, 200);
    assert_eq!(guarded_page(&team, claims("max", "a")).await.status, 403);
    let member = guarded_page(&team, claims("<i>@a.org", "")).await;
    assert!(
        member.status == 403 && member.text.contains("<bdi>&lt;i&gt;@a.org</bdi>"),
        "{member:?}"
    );
    for id in ["ci:deploy:ann@a.org", "ann\u{200b}@a.org", "\0@a.org"] {
        assert_refused(&team.try_login(claims(id, "r")).await, 403, "cannot take");
    }
}

#[tokio::test]
async fn a_login_returns_only_to_the_servers_own_paths() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let long = format!("/{}", "a".repeat(5000));
    let with_own_host = format!("{}//example.org", team.url);
    for wanted in [
        "https://example.org/",
        "//example.org",
        "/\\example.org",
        "/\t/example.org",
        "/.//example.org",
        "javascript:0",
        &format!("blob:{}/a", team.url),
        &with_own_host,
        &long,
    ] {
        let address = Url::parse_with_params("http://localhost/", [("next", wanted)]).unwrap();
        let begun = team.anonymous().get(&format!("/login?{}", address.query().unwrap())).await;
        let back = team.provider.consent(begun.location(), json!({}));
        let end = team.anonymous().with_cookies_of(&begun).get(&back).await;
        assert_eq!(end.location(), "/", "{wanted}");
    }
}

#[tokio::test]
async fn cookies_and_links_follow_the_public_address_and_no_header() {
    let db = Db::sqlite();
    let team =
        team(&db, "url = 'https://tools.example.org/'\nread.users = '*'", "user_claim = 'sub'");
    let request = team.anonymous().request(Method::GET, "/login").header("host", "inside:8477");
    let request =
        request.header("x-forwarded-host", "eve.example").header("x-forwarded-proto", "http");
    let begun = Reply::of(request).await;
    let ours = "redirect_uri=https%3A%2F%2Ftools.example.org%2Flogin%2Fcallback";
    assert!(begun.location().contains(ours), "{begun:?}");
    assert!(begun.headers.contains_key("strict-transport-security"));

    let end = team.try_login(json!({})).await;
    assert_eq!(end.cookies().len(), 2);
    for cookie in [begun.cookies(), end.cookies()].concat() {
        let has_all = ["HttpOnly", "Secure", "SameSite=Lax", "Path=/"]
            .iter()
            .all(|part| cookie.contains(part));
        assert!(cookie.starts_with("__Host-") && has_all, "{cookie}");
    }

    let ann = team.anonymous().with_cookies_of(&end);
    let log_out_from =
        |origin| Reply::of(ann.request(Method::POST, "/logout").header("origin", origin));
    assert_eq!(log_out_from("https://blog.example.org").await.status, 403);
    assert!(is_logged_in(&ann).await);
    assert_eq!(log_out_from("https://tools.example.org").await.status, 200);
    assert!(!is_logged_in(&ann).await);
}
