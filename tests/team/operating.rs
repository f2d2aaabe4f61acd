//! The server's limits, its health and its end.

use std::process::Command;

use futures::StreamExt;
use reqwest::Method;
use reqwest::header::COOKIE;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::rig::{Client, Db, Reply, Server, Team, on_both};

const FORM: &str = "POST /login/link HTTP/1.1\r\nhost: localhost\r\n\
                    content-type: application/x-www-form-urlencoded\r\n";

async fn send(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&server.url["http://".len()..]).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// The beginning of the next response, or nothing if the server has closed the connection.
async fn heard(stream: &mut TcpStream) -> String {
    let mut bytes = vec![0; 1 << 16];
    let count = stream.read(&mut bytes).await.unwrap_or(0);
    String::from_utf8_lossy(&bytes[..count]).into()
}

/// The route is cheap, and needs a right that these users lack.
async fn status_of(client: &Client) -> u16 {
    Reply::of(client.request(Method::GET, "/metrics")).await.status
}

#[tokio::test]
async fn metrics_need_their_token_or_a_reader_and_hold_nobodys_text() {
    let db = Db::sqlite();
    let team =
        Team::with(&db, "[metrics]\ntoken_env = 'SCRAPER'", &[("SCRAPER", "for-metrics")]).await;
    let reader = team.log_in("private-name", &["auditors"]).await;
    assert_eq!(reader.get("/private-path?private-query").await.status, 404);
    assert_eq!(status_of(&team.anonymous()).await, 401);
    assert_eq!(status_of(&team.bearer("for-metric")).await, 401);
    assert_eq!(status_of(&team.log_in("max", &["managers"]).await).await, 403);
    assert_eq!(status_of(&reader).await, 200);

    let text = team.bearer("for-metrics").get("/metrics").await.text;
    for line in [
        r#"tower_tool_team_requests_total{route="/metrics",status="401"} 2"#,
        r#"tower_tool_team_requests_total{route="other",status="404"} 1"#,
        r#"tower_tool_team_request_duration_seconds_count{route="/login"} 2"#,
    ] {
        assert!(text.lines().any(|found| found == line), "{line}\n{text}");
    }
    assert!(!text.contains("private"), "{text}");
    assert_eq!(team.bearer("for-metrics").post_form("/logout", &[]).await.status, 401);
}

#[tokio::test]
async fn an_error_is_a_page_or_json_and_each_response_has_the_headers() {
    let db = Db::sqlite();
    let (server, owner) = Server::with_owner(&db).await;
    let missing = owner.get("/api/v1/nothing").await;
    assert_eq!(missing.json()["error"], "There is nothing at this address.");
    let wrong_method = owner.get("/logout").await;
    assert!(wrong_method.status == 405 && wrong_method.text.contains("<h1>"), "{wrong_method:?}");
    let style = server.anonymous().get("/assets/page.css").await;
    assert_eq!(style.headers["content-type"], "text/css; charset=utf-8");
    for reply in [missing, wrong_method, style, server.anonymous().get("/login").await] {
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
        assert_eq!(reply.headers["cache-control"], "no-store");
    }
}

#[tokio::test]
async fn a_replica_says_that_postgresql_is_away_and_recovers() {
    let Some(db) = Db::postgres().await else { return };
    let team = Team::start(&db).await;
    let ann = team.log_in("ann", &["auditors"]).await;
    db.crash();
    team.anonymous().wait_for("/healthz", 503).await;
    let reply = ann.get("/metrics").await;
    assert!(reply.status == 503 && reply.headers.contains_key("retry-after"), "{reply:?}");
    assert!(!reply.text.contains("test_0"), "{reply:?}");
    let log = team.log();
    assert!(log.contains("test_0") && !log.contains(crate::cluster::PASSWORD), "{log}");
    assert!(log.lines().all(|line| line.starts_with("tower-tool: ")), "{log}");

    db.resume();
    team.anonymous().wait_for("/healthz", 200).await;
    assert_eq!(ann.get("/metrics").await.status, 200);
}

#[tokio::test]
async fn what_is_too_large_is_refused_before_it_has_all_come() {
    let db = Db::sqlite();
    let (server, _) = Server::with_owner(&db).await;
    let filler = "a".repeat(65 << 10);
    for (request, status) in [
        (format!("{FORM}content-length: 1000000000\r\n\r\n"), "413"),
        (format!("{FORM}transfer-encoding: chunked\r\n\r\nffffff\r\n{filler}"), "413"),
        (format!("{FORM}filler: {filler}"), "431"),
    ] {
        let response = heard(&mut send(&server, &request).await).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
    }
}

/// This takes the ten seconds of the server's own clock.
#[tokio::test]
async fn a_client_that_stalls_is_sent_away() {
    let db = Db::sqlite();
    let (server, _) = Server::with_owner(&db).await;
    let mut silent = send(&server, "").await;
    let mut in_head = send(&server, FORM).await;
    let mut in_body = send(&server, &format!("{FORM}content-length: 9\r\n\r\nto")).await;
    assert_eq!(heard(&mut silent).await + &heard(&mut in_head).await, "");
    assert!(heard(&mut in_body).await.starts_with("HTTP/1.1 400"));
}

#[tokio::test]
async fn strangers_who_fill_all_connections_lock_nobody_out() {
    let server = Server::start("127.0.0.1:0", None, |command| {
        let mut limited = Command::new("/bin/sh");
        limited.args(["-c", r#"ulimit -n 160; exec "$@""#, "sh"]).arg(command.get_program());
        limited
            .args(command.get_args())
            .env_clear()
            .env("HOME", command.get_current_dir().unwrap());
        *command = limited;
    });
    let server = server.unwrap();
    let owner = server.log_in_by_link().await;
    let request = owner.request(Method::HEAD, "/metrics").build().unwrap();
    let cookie = request.headers()[COOKIE].to_str().unwrap();
    let request = format!("HEAD /metrics HTTP/1.1\r\nhost: localhost\r\ncookie: {cookie}\r\n\r\n");
    let mut owners = send(&server, &request).await;
    assert!(heard(&mut owners).await.starts_with("HTTP/1.1 200"));

    let mut strangers = Vec::new();
    for _ in 0..200 {
        strangers.push(send(&server, FORM).await);
    }
    let metrics = owner.get("/metrics").await.text;
    assert!(metrics.contains("tower_tool_team_connections_shed_total"), "{metrics}");
    owners.write_all(request.as_bytes()).await.unwrap();
    assert!(heard(&mut owners).await.starts_with("HTTP/1.1 200"));
    assert_eq!(server.log(), "");
}

#[tokio::test]
async fn made_up_sessions_use_up_nobodys_rate() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (known, new) = (team.log_in("ann", &[]).await, team.log_in("bob", &[]).await);
        assert_eq!(status_of(&known).await, 403);
        let flood = futures::stream::iter(0..600).for_each_concurrent(16, async |number| {
            let made_up = team.anonymous().with(COOKIE, format!("tower_tool_session={number}"));
            assert_eq!(status_of(&made_up).await, 401);
            if number == 550 {
                assert_eq!([status_of(&known).await, status_of(&new).await], [403, 403]);
            }
        });
        flood.await;
    })
    .await;
}

#[tokio::test]
async fn two_hundred_laptops_pass_while_strangers_have_used_up_their_rate() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let mut laptops = Vec::new();
    for user in 0..40 {
        let person = team.log_in(&format!("user{user}"), &[]).await;
        for _ in 0..5 {
            laptops.push(team.bearer(&person.new_token("laptop").await));
        }
    }
    let (stranger, nameless) = (team.anonymous(), json!({ "machine": "" }));
    let flood =
        futures::stream::iter(0..20_000).map(|_| stranger.post_json("/api/v1/device", &nameless));
    assert!(flood.buffer_unordered(32).any(async |reply| reply.status == 429).await);

    let replies = futures::stream::iter(&laptops).map(|laptop| laptop.get("/api/v1/token"));
    assert!(replies.buffer_unordered(32).all(async |reply| reply.status == 200).await);
    assert_eq!(status_of(&team.log_in("ann", &["auditors"]).await).await, 200);
    // A laptop's token makes no person.
    assert_eq!(status_of(&laptops[0]).await, 401);
    assert_eq!(laptops[0].post_form("/logout", &[]).await.status, 401);
}

#[tokio::test]
async fn a_session_past_its_rate_is_refused_and_the_others_are_not() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let (eager, other) = (team.log_in("ann", &[]).await, team.log_in("bob", &[]).await);
    assert_eq!(status_of(&eager).await, 403);
    let requests =
        futures::stream::iter(0..20_000).map(|_| eager.request(Method::HEAD, "/metrics"));
    let mut replies = requests.map(Reply::of).buffer_unordered(100).enumerate();
    let (count, refusal) = loop {
        match replies.next().await.unwrap() {
            (_, reply) if reply.status == 403 => {}
            other => break other,
        }
    };
    assert!(count >= 400 && refusal.status == 429, "{count} {refusal:?}");
    assert_eq!(refusal.headers["retry-after"], "1");
    assert_eq!(status_of(&other).await, 403);
}

#[tokio::test]
async fn a_request_under_way_is_answered_after_the_signal_to_end() {
    let server = Server::start("127.0.0.1:0", None, |_| {}).unwrap();
    let body = format!("token={}", server.link_token());
    let head = format!("{FORM}expect: 100-continue\r\ncontent-length: {}\r\n\r\n", body.len());
    let mut under_way = send(&server, &head).await;
    assert!(heard(&mut under_way).await.starts_with("HTTP/1.1 100"));
    let mut idle = send(&server, "HEAD /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").await;
    assert!(heard(&mut idle).await.starts_with("HTTP/1.1 200"));

    server.ask_to_end();
    assert_eq!(heard(&mut idle).await, "");
    under_way.write_all(body.as_bytes()).await.unwrap();
    assert!(heard(&mut under_way).await.starts_with("HTTP/1.1 303"));
    assert!(server.terminate().success());
}
