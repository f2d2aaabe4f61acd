//! Requests that no hook would send.

use super::*;
use crate::team::rig::on_both;

const PATH: &str = "/api/v1/questions";

/// A hook's own request, and the id of its question.
fn sample(office: &Office) -> (Value, String) {
    let id = office.park(&office.laptop(RULE, ""));
    (office.relay.bodies().pop().unwrap(), id)
}

/// `body` with `value` at `place`, where `Q` stands for the question.
fn with(body: &Value, place: &str, value: Value) -> Value {
    let mut body = body.clone();
    *body.pointer_mut(&place.replace('Q', "/request/step/ask/question")).expect(place) = value;
    body
}

#[tokio::test]
async fn only_a_token_asks_and_only_as_its_own_user() {
    let office = Office::open(Db::sqlite()).await;
    let (body, id) = sample(&office);
    office.answer(&id, Answer::Once).await;
    for client in [office.team.anonymous(), office.ann.clone(), office.team.bearer("ttteam_0")] {
        assert_eq!(client.post_json(PATH, &body).await.status, 401);
    }

    let lies = json!({ "machine": "air", "token": "1", "ci": "ci:x:ann", "login": "ann" });
    let body = with(&with(&body, "Q/user", "ann".into()), "Q/ids/attributes", lies);
    let body = with(&body, "/request/step/ask/awaited", id.clone().into());
    let token = office.team.log_in("eve", &[]).await.new_token("den").await;
    let reply = office.team.bearer(&token).post_json(PATH, &body).await;
    assert!(!reply.text.contains(&id), "{reply:?}");
    let hers = office.get(reply.json()["id"].as_str().unwrap()).await;
    let shown = [hers.user(), hers.attribute("machine"), hers.attribute("ci")];
    assert_eq!(shown, [Some("eve"), Some("den"), None]);
    assert_eq!(office.state(&id).await, ApprovalState::Approved);
}

#[tokio::test]
async fn a_hostile_body_is_refused_with_its_fault_or_does_no_harm() {
    on_both(async |db| {
        let office = Office::open(db).await;
        let ((body, _), laptop) = (sample(&office), office.team.bearer(&office.token));
        let nested = |levels| (0..levels).fold(json!([]), |inner, _| json!([inner]));
        let long = |bytes: usize| Value::from("x".repeat(bytes));
        let refused = [
            ("Q/input", long((2 << 20) + 1), "too large"),
            ("Q/input", json!(vec![0; 100_000]), "larger than 512 KiB"),
            ("Q/input", nested(70), "too deeply"),
            ("Q/input", nested(200), "recursion limit"),
            ("Q/tool", long(5000), "longer than 4 KiB"),
            ("Q/ids/attributes/folder", long(5000), "longer than 4 KiB"),
            ("Q/reason", long(600_000), "longer than 512 KiB"),
            ("Q/rules", json!(vec![json!({ "reason": "" }); 2000]), "1,024 rules"),
            ("/request/session", long(5000), "longer than 4 KiB"),
            ("/request/step", json!({ "end": { "outcome": "\0" } }), "no kind of error"),
            ("/request/step", json!("approve"), "unknown variant"),
            ("/agent", long(100), "longer than 64 bytes"),
        ];
        for (place, value, fault) in refused {
            let reply = laptop.post_json(PATH, &with(&body, place, value)).await;
            assert!((400..500).contains(&reply.status), "{place}: {reply:?}");
            assert_has(reply.json()["error"].as_str().unwrap(), fault);
        }
        assert_eq!(office.db.store().approvals().all().await.unwrap().len(), 1);

        let texts = ["/agent", "Q/tool", "Q/input", "Q/reason", "Q/ids/attributes/login"];
        let ids = ["fingerprint", "claim", "attempt", "session", "step/ask/awaited"];
        let places =
            texts.map(String::from).into_iter().chain(ids.map(|id| format!("/request/{id}")));
        let odd = places.fold(body, |body, place| with(&body, &place, "a\0%".into()));
        let ages = json!({ "secs": u64::MAX, "nanos": 0 });
        let odd = with(
            &with(&odd, "/request/step/ask/lifetime", ages.clone()),
            "/request/step/ask/patience",
            ages,
        );
        let id = laptop.post_json(PATH, &odd).await.json()["id"].take();
        let question = office.get(id.as_str().unwrap()).await;
        let lifetime = question.expires_at().duration_since(question.asked_at()).unwrap();
        assert_eq!(lifetime.as_secs(), 72 * 3600);
        for page in ["/".to_owned(), format!("/questions/{}", question.id())] {
            assert_eq!(office.ann.get(&page).await.status, 200);
        }
        office.answer(question.id(), Answer::Once).await;
        assert_eq!(laptop.post_json(PATH, &odd).await.json()["answer"]["answer"], "once");
    })
    .await;
}

#[tokio::test]
async fn a_person_has_a_hundred_pending_questions_with_all_their_tokens() {
    let office = Office::open(Db::sqlite()).await;
    let (body, first) = sample(&office);
    let other_machine = office.team.bearer(&office.ann.new_token("pro").await);
    for number in 1..100 {
        let body = with(&body, "Q/ids/attributes/folder", number.to_string().into());
        assert_eq!(
            other_machine.post_json(PATH, &body).await.json()["answer"]["answer"],
            "pending"
        );
    }
    let laptop = office.laptop(RULE, "");
    assert_has(apply(&laptop).denial(), "100 questions of this user");

    let bobs = office.laptop(RULE, "");
    office.log_in(&bobs, &office.team.log_in("bob", &[]).await.new_token("air").await);
    office.park(&bobs);
    office.answer(&first, Answer::Decline(String::new())).await;
    office.park(&laptop);
}

/// A laptop may be a release behind its server, and keeps such requests on its disk.
#[tokio::test]
async fn the_requests_of_version_1_are_understood() {
    let office = Office::open(Db::sqlite()).await;
    let requests: Value = serde_json::from_str(include_str!("requests_1.json")).unwrap();
    let laptop = office.team.bearer(&office.token);
    let send = async |name: &str| laptop.post_json(PATH, &requests[name]).await.json();
    let id = send("ask").await["id"].as_str().unwrap().to_owned();
    assert_eq!(office.get(&id).await.input()["command"], APPLY);
    office.answer(&id, Answer::Once).await;

    for (ending, state) in [("give_back", ApprovalState::Approved), ("end", ApprovalState::Ended)] {
        assert_eq!(send("ask").await["answer"], json!({ "answer": "once", "by": "max" }));
        send(ending).await;
        assert_eq!(office.state(&id).await, state);
    }
}

#[tokio::test]
async fn one_token_has_room_for_64_mib_of_open_requests() {
    let office = Office::open(Db::sqlite()).await;
    let (body, id) = sample(&office);
    let waiting = with(&body, "/request/step/ask/awaited", id.clone().into());
    let waiting = with(&waiting, "/request/step/ask/patience", json!({ "secs": 60, "nanos": 0 }));
    let mut padded = waiting.to_string();
    padded += &" ".repeat((2 << 20) - padded.len());
    let (laptop, padded) = (office.team.bearer(&office.token), axum::body::Bytes::from(padded));
    let mut open = tokio::task::JoinSet::new();
    for _ in 0..33 {
        let request = laptop.request(reqwest::Method::POST, PATH).body(padded.clone());
        open.spawn(request.header("content-type", "application/json").send());
    }
    // The refusal may close the connection while the body is still being sent.
    if let Ok(first) = open.join_next().await.unwrap().unwrap() {
        assert_eq!(first.status(), 429);
    }
    let other = office.team.bearer(&office.ann.new_token("pro").await);
    assert_eq!(other.post_json(PATH, &body).await.status, 200);

    office.answer(&id, Answer::Decline("no".into())).await;
    for reply in open.join_all().await {
        assert_eq!(reply.unwrap().status(), 200);
    }
    assert_eq!(laptop.post_json(PATH, &body).await.status, 200);
}
