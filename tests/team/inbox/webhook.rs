//! The webhook, against a chat that the test answers for.

use std::time::Duration;

use axum::http::StatusCode;
use axum::{Json, Router, routing};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, ToolCall, ToolError, tool_fn};

use super::laptop::Laptop;
use super::{Host, MANAGERS, all, approve, call_of, command, eventually};
use crate::team::rig::{Db, Team, on_both};
use crate::team::tokens::query;

struct Chat {
    url: String,
    requests: mpsc::UnboundedReceiver<(Value, oneshot::Sender<StatusCode>)>,
}

impl Chat {
    async fn start() -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let take = async move |Json(body): Json<Value>| {
            let (answer, status) = oneshot::channel();
            sender.send((body, answer)).unwrap();
            status.await.unwrap_or(StatusCode::GONE)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hooks/unguessable", listener.local_addr().unwrap());
        let routes = Router::new().route("/hooks/unguessable", routing::post(take));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, requests }
    }

    async fn team(&self, db: &Db) -> Team {
        Team::with(db, "[webhook]\nurl_env = 'CHAT'", &[("CHAT", &self.url)]).await
    }

    /// The next message's text. Its request waits until the test gives a status.
    async fn hold(&mut self) -> (String, oneshot::Sender<StatusCode>) {
        let next = tokio::time::timeout(Duration::from_secs(120), self.requests.recv());
        let (body, answer) = next.await.unwrap().unwrap();
        assert_eq!(body, json!({ "text": body["text"] }));
        (body["text"].as_str().unwrap().into(), answer)
    }

    async fn answer(&mut self, status: StatusCode) -> String {
        let (text, answer) = self.hold().await;
        answer.send(status).unwrap();
        text
    }
}

fn links(text: &str) -> Vec<String> {
    all(r"http://[\d.:]+(/\S*)", text)
}

#[tokio::test]
async fn each_question_is_told_of_once_with_a_link_and_no_input() {
    on_both(async |db| {
        let mut chat = Chat::start().await;
        let team = chat.team(&db).await;
        let second = team.replica().await;
        let token = team.log_in("ann", &[]).await.new_token("ann-laptop").await;
        let laptop = Laptop::new(&team, &token).await;

        let first = laptop.park("terraform apply -var launch=codename").await;
        let text = chat.answer(StatusCode::OK).await;
        let line =
            "`ann` needs approval for `bash` in `example\u{2024}org/acme/shop` on `ann-laptop`";
        assert!(
            text.starts_with(line) && !text.contains("terraform") && !text.contains("codename"),
            "{text}"
        );
        assert_eq!(links(&text), [&*first]);

        assert_eq!(laptop.park("terraform apply -var launch=codename").await, first);
        let next = Laptop::new(&second, &token).await.park("terraform apply").await;
        assert_eq!(links(&chat.answer(StatusCode::OK).await), [next]);
    })
    .await;
}

#[tokio::test]
async fn a_chat_that_hangs_or_fails_delays_no_call_and_another_replica_tries_again() {
    on_both(async |db| {
        let mut chat = Chat::start().await;
        let team = chat.team(&db).await;
        let maria = team.log_in("maria", MANAGERS).await;
        let token = team.log_in("ann", &[]).await.new_token("laptop").await;
        let laptop = Laptop::new(&team, &token).await;
        let waiting = laptop.park("terraform apply a").await;

        let (_, hanging) = chat.hold().await;
        let answered = laptop.park("terraform apply b").await;
        // The server still waits for this reply, so neither call did.
        hanging.send(StatusCode::INTERNAL_SERVER_ERROR).unwrap();
        let (text, second_try) = chat.hold().await;
        assert_eq!(links(&text), [&*answered, &*waiting]);
        assert_eq!(approve(&maria, &answered).await.status, 303);
        second_try.send(StatusCode::TOO_MANY_REQUESTS).unwrap();

        eventually(async || team.log().contains("tried again in 2s: it answered 429")).await;
        team.kill();
        assert!(!team.log().contains("unguessable"));
        let _second = team.replica().await;
        assert_eq!(links(&chat.answer(StatusCode::OK).await), [waiting]);
    })
    .await;
}

#[tokio::test]
async fn a_question_that_waits_again_after_a_bad_edit_is_told_of_again() {
    let (db, mut chat) = (Db::sqlite(), Chat::start().await);
    let refuse = tower::layer::layer_fn(|_| {
        tool_fn(|_| std::future::ready(Err(ToolError::new(ErrorKind::InvalidInput, "no"))))
    });
    let asking = PermissionLayer::new(|_: &ToolCall| Decision::ask("it builds"));
    let runtime = Runtime::builder().layer(asking.approver(db.store().approver())).layer(refuse);
    let tool = MockTool::new();
    let host = Host { runtime: runtime.fallback(tool.clone()).start().await.unwrap(), tool };
    let path = host.park(&command("make")).await;
    let team = chat.team(&db).await;
    assert_eq!(links(&chat.answer(StatusCode::OK).await), [&*path]);

    let maria = team.log_in("maria", MANAGERS).await;
    maria.post_form(&path, &[("answer", "edit"), ("field-0", "")]).await;
    assert_eq!(host.refusal(&command("make")).await.kind(), ErrorKind::InvalidInput);
    assert_eq!(links(&chat.answer(StatusCode::OK).await), [path]);
}

#[tokio::test]
async fn a_chat_that_drops_the_connection_leaves_its_address_out_of_the_log() {
    let (db, chat) = (Db::sqlite(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}/hooks/unguessable", chat.local_addr().unwrap());
    Host::on(&db).await.park(&command("make")).await;
    let team = Team::with(&db, "[webhook]\nurl_env = 'CHAT'", &[("CHAT", &url)]).await;
    drop(chat.accept().await.unwrap());
    eventually(async || team.log().contains("no answer")).await;
    assert!(!team.log().contains("unguessable"), "{}", team.log());
}

#[tokio::test]
async fn a_flood_is_one_short_message() {
    let (db, mut chat) = (Db::sqlite(), Chat::start().await);
    let host = Host::on(&db).await;
    for number in 0..120 {
        host.park(&call_of(&"u".repeat(200), &"t".repeat(200), json!({ "number": number }))).await;
    }
    let team = chat.team(&db).await;
    let text = chat.answer(StatusCode::OK).await;
    assert!(
        text.len() < 2000 && text.ends_with(&format!("And at least 95 more: {}/", team.url)),
        "{text}"
    );

    let laptop = Laptop::new(&team, &team.log_in("ann", &[]).await.new_token("laptop").await).await;
    let next = laptop.park("terraform apply").await;
    assert_eq!(links(&chat.answer(StatusCode::OK).await), [next]);
}

#[tokio::test]
async fn a_message_after_many_is_followed_by_a_long_pause() {
    // As after 130 messages at once, unless the replica has the turn just now.
    const SPEND: &str =
        "UPDATE tower_tool_team_webhook SET spent_until = (unixepoch() + 3900) * 1000
                         WHERE due_at < (unixepoch() + 3) * 1000 RETURNING 'spent'";
    const PAUSED: &str =
        "SELECT 'paused' FROM tower_tool_team_webhook WHERE due_at > (unixepoch() + 3000) * 1000";
    let (db, mut chat) = (Db::sqlite(), Chat::start().await);
    let team = chat.team(&db).await;
    let laptop = Laptop::new(&team, &team.log_in("ann", &[]).await.new_token("laptop").await).await;
    eventually(async || !query(&db, SPEND).await.is_empty()).await;

    laptop.park("terraform apply").await;
    chat.answer(StatusCode::OK).await;
    eventually(async || !query(&db, PAUSED).await.is_empty()).await;
}

#[tokio::test]
async fn a_name_is_no_mention_link_or_markup_and_a_reason_is_left_out() {
    let (db, mut chat) = (Db::sqlite(), Chat::start().await);
    let host = Host::on(&db).await;
    let input = command("make").input().clone();
    host.park(&call_of("<!channel> @all <@U1> #general &amp;", "", input)).await;
    host.park(&call_of(
        "`\n*a* [b](https://c.example)\u{202e}",
        "www.example.org",
        json!({ "quoted": "codename" }),
    ))
    .await;
    let _team = chat.team(&db).await;

    let text = chat.answer(StatusCode::OK).await;
    assert!(text.lines().count() == 2 && !text.contains("codename"), "{text}");
    for line in text.lines() {
        let [_, user, " needs approval for ", tool, link] = Vec::from_iter(line.split('`'))[..]
        else {
            panic!("{line}");
        };
        let is_active = |c: char| c == '\u{202e}' || (c.is_ascii_punctuation() && c != '/');
        assert!(
            !user.contains(is_active) && !tool.contains(is_active) && !tool.is_empty(),
            "{line}"
        );
        assert!(link.starts_with(": http://127.0.0.1:"), "{line}");
    }
}
