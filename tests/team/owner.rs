//! A server with no file, whose owner logs in with the printed link.

use std::fs::{self, File};
use std::process::Command;

use reqwest::Method;
use reqwest::header::{COOKIE, REFERER};
use serde_json::json;

use super::rig::{Db, OWNER, Reply, Server, Team, on_both};

fn server() -> Server {
    Server::start("127.0.0.1:0", None, |_| {}).unwrap()
}

#[tokio::test]
async fn a_preview_does_not_spend_the_link_and_it_logs_in_once() {
    let server = server();
    let (token, stranger) = (server.link_token(), server.anonymous());
    let link = format!("/login/link?token={token}");
    for _ in 0..2 {
        let preview = stranger.get(&link).await;
        assert!(preview.text.contains(OWNER) && preview.cookies().is_empty(), "{preview:?}");
    }
    for wrong in ["", &token[1..]] {
        assert_eq!(stranger.post_form("/login/link", &[("token", wrong)]).await.status, 403);
    }

    let fields = [("token", &*token)];
    let tries = (0..8).map(|_| stranger.post_form("/login/link", &fields));
    let replies = futures::future::join_all(tries).await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 303);
    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|reply| reply.status == 403 && reply.cookies().is_empty()));
    assert_eq!(stranger.get(&link).await.status, 403);
    assert_eq!(server.anonymous().with_cookies_of(won[0]).get("/metrics").await.status, 200);

    // An agent may read the state folder.
    let cookie = won[0].cookies()[0].split(['=', ';']).nth(1).unwrap();
    let files = fs::read_dir(server.home.path().join(".local/state/tower-tool")).unwrap();
    let bytes = Vec::from_iter(files.flat_map(|file| fs::read(file.unwrap().path()).unwrap()));
    let kept = server.log() + &*String::from_utf8_lossy(&bytes);
    assert!(kept.contains(OWNER) && !kept.contains(cookie) && !kept.contains(&token));
}

#[tokio::test]
async fn the_owner_answers_what_their_own_hook_has_parked() {
    let server = server();
    let (home, project) = (server.home.path(), tempfile::tempdir().unwrap());
    let policy = "permission.default = 'ask'\nstore.approvals = true";
    fs::write(project.path().join("policy.toml"), policy).unwrap();
    let hook_lets_it_run = |id: &str| {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "s", "cwd": project.path(),
            "tool_name": "Bash", "tool_input": { "command": "make release" }, "tool_use_id": id,
        });
        fs::write(home.join("event"), event.to_string()).unwrap();
        let mut hook = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        hook.args(["hook", "--agent", "claude", "--unattended", "--config", "policy.toml"])
            .current_dir(&project);
        hook.env_clear().env("HOME", home).env("USER", OWNER);
        hook.stdin(File::open(home.join("event")).unwrap()).output().unwrap().status.success()
    };
    assert!(!hook_lets_it_run("1"));

    let owner = server.log_in_by_link().await;
    let inbox = owner.get("/").await.text;
    assert!(inbox.contains("make release"), "{inbox}");
    let question = regex::Regex::new(r"/questions/[\w-]+").unwrap().find(&inbox).unwrap().as_str();
    let yes = [("answer", "approve")];
    assert_eq!(server.anonymous().post_form(question, &yes).await.status, 401);
    assert!(!hook_lets_it_run("2"));
    assert!(owner.post_form(question, &yes).await.status < 400);
    assert!(hook_lets_it_run("3") && !hook_lets_it_run("4"));
}

#[tokio::test]
async fn the_cookie_has_a_secret_path_and_a_pages_requests_return_under_it() {
    let server = server();
    let end = server.anonymous().post_form("/login/link", &[("token", &server.link_token())]).await;
    let (inbox, cookie) = (end.location(), end.cookies()[0]);
    assert!(inbox.len() > 40 && cookie.contains(&format!("Path={inbox};")), "{end:?}");

    // Other ports may have set any cookie, also one of the same name.
    let cookies = format!("{}; name=Zoë; tower_tool_session=0", cookie.split(';').next().unwrap());
    let request = server.anonymous().request(Method::GET, &format!("{inbox}metrics?a=/b"));
    assert_eq!(Reply::of(request.header(COOKIE, cookies.as_bytes())).await.status, 200);
    assert_eq!(
        server.anonymous().get(&format!("{inbox}tokens")).await.location(),
        "/login?next=%2Ftokens"
    );

    let owner = server.anonymous().with_cookies_of(&end);
    let from_inbox = |path: &str| {
        let request = owner.request(Method::POST, path).body("a".repeat(1 << 20));
        Reply::of(request.header(REFERER, format!("{}{inbox}", server.url)))
    };
    let back = from_inbox("/logout?a=1").await;
    assert_eq!((back.status, back.location()), (307, &*format!("{inbox}logout?a=1")));
    assert_eq!(owner.get("/metrics").await.status, 200);

    // A proxy's rules for a team's paths cannot be passed by.
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    assert_eq!(team.anonymous().get(&format!("{inbox}healthz")).await.status, 404);
}

/// Whoever listens on the port in between gets the cookie from an open tab.
#[tokio::test]
async fn the_owners_login_ends_with_the_process() {
    on_both(async |db: Db| {
        let (first, owner) = Server::with_owner(&db).await;
        assert!(first.terminate().success());
        let (second, anew) = Server::with_owner(&db).await;
        assert_eq!(owner.at(&second).post_form("/logout", &[]).await.status, 401);
        assert_eq!(anew.get("/metrics").await.status, 200);
        assert_eq!(first.log() + &second.log(), "");
    })
    .await;
}

#[tokio::test]
async fn another_site_reaches_nothing_on_loopback() {
    let server = server();
    let owner = server.log_in_by_link().await;
    let port = server.url.rsplit(':').next().unwrap();
    for (host, status) in [
        ("localhost", 200),
        ("[::1]", 200),
        ("rebound.example", 421),
        ("127.0.0.1.example", 421),
        ("localhost.example", 421),
        ("0.0.0.0", 421),
    ] {
        let request =
            owner.request(Method::GET, "/metrics").header("host", format!("{host}:{port}"));
        assert_eq!(Reply::of(request).await.status, status, "{host}");
    }
    // Another port of loopback is the same site, so its requests do carry the cookie.
    for (header, value) in [
        ("sec-fetch-site", "same-site"),
        ("sec-fetch-site", "cross-site"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ] {
        let reply = Reply::of(owner.request(Method::POST, "/logout").header(header, value)).await;
        assert!(reply.status == 403 && reply.text.contains("Another site"), "{reply:?}");
    }
    assert_eq!(owner.get("/metrics").await.status, 200);
}

#[test]
fn it_does_not_listen_beyond_loopback_with_no_login() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let said = Server::start(address, None, |_| {}).err().unwrap();
        assert!(said.contains("no login is set up"), "{said}");
    }
}
