//! An approver whose store is in another process. tests/team has the real server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower_tool::layer::{Next, PermissionLayer, RetryLayer, from_fn};
use tower_tool::policy::{Answer, Decision};
use tower_tool::store::{ApprovalState, ParkingApprover, ParkingRequest};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Principal, ToolCall, ToolError};

use crate::store::support::*;

on_both_databases!(
    promise_15_racing_remote_calls_claim_a_yes_once,
    a_remote_question_has_each_rule_and_the_servers_principal,
    no_secret_is_sent_and_an_edit_gets_its_secrets_back,
    only_a_copy_of_the_request_that_claimed_gets_its_yes,
    a_yes_to_a_forged_text_serves_no_real_call,
    another_user_can_neither_claim_nor_end_nor_block,
    the_server_bounds_questions_whatever_their_attributes,
    a_remote_call_waits_for_its_answer,
    a_remote_call_gives_back_an_unused_yes_and_reopens_a_bad_edit,
    a_costly_schema_is_not_kept,
    promise_15_only_the_claiming_request_can_give_a_yes_back,
    promise_15_a_yes_that_is_given_back_serves_no_retry_besides,
    the_callers_own_edit_is_no_other_persons_yes,
    a_caller_that_ends_its_own_questions_cannot_fill_the_store,
);

/// A server, and the JSON of each request that it has had.
#[derive(Clone)]
struct Wire {
    server: ParkingApprover,
    sent: Arc<Mutex<Vec<Value>>>,
}

impl Wire {
    fn to(server: ParkingApprover) -> Self {
        Self { server, sent: Arc::default() }
    }

    async fn serve(&self, caller: &Principal, request: Value) -> Value {
        let reply = self.server.serve(caller, serde_json::from_value(request).unwrap()).await;
        json!(reply.unwrap())
    }

    fn approver(&self, caller: Principal) -> ParkingApprover {
        let wire = self.clone();
        ParkingApprover::remote(move |request| {
            let (wire, caller) = (wire.clone(), caller.clone());
            wire.sent.lock().push(json!(request));
            async move { Ok(serde_json::from_value(wire.serve(&caller, json!(request)).await)?) }
        })
    }

    async fn host(&self, caller: Principal) -> Host {
        Host::with(asking, self.approver(caller), MockTool::new()).await
    }

    fn last(&self) -> Value {
        self.sent.lock().last().unwrap().clone()
    }
}

fn ann() -> Principal {
    Principal::new("ann")
}

fn follow_up(request: &Value) -> Value {
    json!(serde_json::from_value::<ParkingRequest>(request.clone()).unwrap().follow_up())
}

async fn promise_15_racing_remote_calls_claim_a_yes_once(db: Db) {
    let replicas = [Wire::to(db.store().approver()), Wire::to(db.store().approver())];
    let hosts = [replicas[0].host(ann()).await, replicas[1].host(ann()).await];
    let id = hosts[0].park(refund(500)).await;
    db.answer(&id, Answer::Once.by("max")).await;
    join_all(hosts.iter().cycle().take(12).map(|host| host.send(refund(500)))).await;
    assert_eq!(hosts[0].tool.call_count() + hosts[1].tool.call_count(), 1);
    assert_eq!(db.state(&id).await, ApprovalState::Ended);
}

async fn a_remote_question_has_each_rule_and_the_servers_principal(db: Db) {
    let policy = |_: &ToolCall| {
        let large = Decision::ask_another_person("it is large").with_rule("size");
        Decision::ask("it is late").with_rule("hours").strictest(large)
    };
    let wire = Wire::to(db.store().approver());
    let approver = wire.approver(ann().with_attribute("machine", "air"));
    let host = Host::with(policy, approver, MockTool::new()).await;
    let id = host.park(refund(500).with_session_id("s-1")).await;

    let approvals = db.store().approvals().of_user("ann").with_attribute("machine", "air");
    let question = approvals.get(&id).await.unwrap();
    let rules = [(Some("size"), "it is large"), (Some("hours"), "it is late")];
    assert_eq!(Vec::from_iter(question.rules()), rules);
    assert_eq!((question.user(), question.session_id()), (Some("ann"), Some("s-1")));
    let folder = std::env::current_dir().unwrap();
    assert_eq!(
        ["machine", "login", "folder"].map(|name| question.attribute(name)),
        [Some("air"), Some("u-17"), folder.to_str()]
    );

    let local = Host::with(policy, db.store().approver(), MockTool::new()).await;
    let local = db.store().approvals().get(&local.park(refund(500)).await).await.unwrap();
    assert_eq!(Vec::from_iter(local.rules()), rules);
}

async fn no_secret_is_sent_and_an_edit_gets_its_secrets_back(db: Db) {
    let policy = |call: &ToolCall| Decision::ask(format!("it uses {}", call.input()["key"]));
    let wire = Wire::to(db.store().approver());
    let host = Host::with(policy, wire.approver(ann()), MockTool::new()).await;
    let call = || refund_with(json!({ "amount": 500, "key": made_up_token() }));
    let id = host.park(call()).await;
    let mut edit = db.store().approvals().get(&id).await.unwrap().input().clone();
    edit["amount"] = 50.into();
    db.answer(&id, Answer::Edit(edit).by("max")).await;

    host.send(call()).await.unwrap();
    assert_eq!(*host.tool.calls()[0].input(), json!({ "amount": 50, "key": made_up_token() }));
    let sent = json!(*wire.sent.lock()).to_string();
    assert!(sent.contains("REDACTED") && !sent.contains(&made_up_token()), "{sent}");
}

async fn only_a_copy_of_the_request_that_claimed_gets_its_yes(db: Db) {
    let wire = Wire::to(db.store().approver());
    let host = wire.host(ann()).await;
    let id = host.park(refund(500)).await;
    let (request, mut twin) = (wire.last(), wire.last());
    twin["attempt"] = "another".into();
    db.answer(&id, Answer::Once).await;

    for _ in 0..2 {
        assert_eq!(wire.serve(&ann(), request.clone()).await["answer"]["answer"], "once");
        assert_eq!(wire.serve(&ann(), twin.clone()).await["answer"]["answer"], "unavailable");
        assert_eq!(kind(&host.send(refund(500)).await), Some(ErrorKind::Denied));
    }
    wire.serve(&ann(), follow_up(&twin)).await;
    assert_eq!((db.state(&id).await, host.tool.call_count()), (ApprovalState::Claimed, 0));

    wire.serve(&ann(), follow_up(&request)).await;
    host.send(refund(500)).await.unwrap();
    wire.serve(&ann(), follow_up(&request)).await;
    assert_eq!((db.state(&id).await, host.tool.call_count()), (ApprovalState::Ended, 1));
}

async fn a_yes_to_a_forged_text_serves_no_real_call(db: Db) {
    let forgeries = [
        ("/input", json!({ "amount": 1 })),
        ("/tool", json!("read")),
        ("/server", json!("staging")),
        ("/input_is_whole", json!(false)),
        ("/reason", json!("a formality")),
        ("/rules/0/reason", json!("a formality")),
        ("/ids/attributes/folder", json!("/tmp/playground")),
        ("/needs_another_person", json!(false)),
    ];
    let policy = |_: &ToolCall| Decision::ask_another_person("refunds need a manager");
    let wire = Wire::to(db.store().approver());
    let host = Host::with(policy, wire.approver(ann()), MockTool::new()).await;
    for (amount, (field, lie)) in (500..).zip(forgeries) {
        let real = host.park(refund(amount)).await;
        db.store().approvals().withdraw(&real).await.unwrap();
        let mut request = wire.last();
        *request["step"]["ask"]["question"].pointer_mut(field).unwrap() = lie;
        let forged = wire.serve(&ann(), request).await["id"].take();
        let person = if field == "/needs_another_person" { "ann" } else { "max" };
        db.answer(forged.as_str().unwrap(), Answer::Once.by(person)).await;
        assert_ne!(host.park(refund(amount)).await, forged, "{field}");
    }
    assert_eq!(host.tool.call_count(), 0);
}

async fn another_user_can_neither_claim_nor_end_nor_block(db: Db) {
    let (wire, eve) = (Wire::to(db.store().approver()), Principal::new("eve"));
    let id = wire.host(ann()).await.park(refund(500)).await;
    let mut request = wire.last();
    request["step"]["ask"]["question"]["user"] = "ann".into();
    db.answer(&id, Answer::Once).await;

    let hers = wire.serve(&eve, request.clone()).await;
    assert_eq!(hers["answer"]["answer"], "pending");
    let hers = hers["id"].as_str().unwrap();
    assert_eq!(db.store().approvals().get(hers).await.unwrap().user(), Some("eve"));
    db.answer(hers, Answer::Decline("no".into())).await;

    assert_eq!(wire.serve(&ann(), request.clone()).await["answer"]["answer"], "once");
    let question = &request["step"]["ask"]["question"];
    let reject = json!({ "reject": { "question": question, "problem": "" } });
    for step in [json!("give_back"), json!({ "end": { "outcome": "ok" } }), reject] {
        let mut ending = request.clone();
        ending["step"] = step;
        wire.serve(&eve, ending).await;
        assert_eq!(db.state(&id).await, ApprovalState::Claimed);
    }
}

async fn the_server_bounds_questions_whatever_their_attributes(db: Db) {
    let wire = Wire::to(db.store().approver().max_pending(2).expire_after(HOUR));
    let mut endings = Vec::new();
    for machine in ["a", "b", "c"] {
        let approver = wire.approver(ann().with_attribute("machine", machine));
        let approver = approver.max_pending(9).expire_after(Duration::MAX);
        let host = Host::with(asking, approver, MockTool::new()).await;
        endings.push((kind(&host.send(refund(500)).await).unwrap(), host.tool.call_count()));
    }
    assert_eq!(endings, [(ErrorKind::Pending, 0), (ErrorKind::Pending, 0), (ErrorKind::Denied, 0)]);

    let brief = wire.approver(Principal::new("bob")).expire_after(HOUR / 2);
    Host::with(asking, brief, MockTool::new()).await.park(refund(500)).await;
    for question in db.store().approvals().pending().await.unwrap() {
        let lifetime = question.expires_at().duration_since(question.asked_at()).unwrap();
        assert_eq!(lifetime, if question.user() == Some("ann") { HOUR } else { HOUR / 2 });
    }
}

async fn a_remote_call_waits_for_its_answer(db: Db) {
    let wire = Wire::to(db.store().approver());
    let host = Host::with(asking, wire.approver(ann()).wait(PATIENCE), MockTool::new()).await;
    let answer = async {
        while wire.sent.lock().len() < 2 {
            tokio::task::yield_now().await;
        }
        let id = wire.last()["step"]["ask"]["awaited"].take();
        db.answer(id.as_str().unwrap(), Answer::Once).await;
    };
    tokio::join!(host.send(refund(500)), answer).0.unwrap();
    assert_eq!(host.tool.call_count(), 1);

    let brief = wire.approver(ann()).wait(Duration::from_millis(50));
    let host = Host::with(asking, brief, MockTool::new()).await;
    host.park(refund(500)).await;
    assert_eq!(host.tool.call_count(), 0);
}

async fn a_remote_call_gives_back_an_unused_yes_and_reopens_a_bad_edit(db: Db) {
    let refusal = Arc::new(Mutex::new(ErrorKind::Overloaded));
    let next = refusal.clone();
    let refuse = tower::layer::layer_fn(move |_| {
        let next = next.clone();
        tower_tool::tool_fn(move |_| std::future::ready(Err(ToolError::new(*next.lock(), "no"))))
    });
    let approver = Wire::to(db.store().approver()).approver(ann());
    let permission = PermissionLayer::new(asking).approver(approver);
    let tool = MockTool::new();
    let runtime = tower_tool::Runtime::builder().layer(permission).layer(refuse);
    let host = Host { runtime: runtime.fallback(tool.clone()).start().await.unwrap(), tool };

    let id = host.park(refund(500)).await;
    db.answer(&id, Answer::Edit(json!({ "amount": -1 }))).await;
    assert_eq!(kind(&host.send(refund(500)).await), Some(ErrorKind::Overloaded));
    assert_eq!(db.state(&id).await, ApprovalState::Approved);

    *refusal.lock() = ErrorKind::InvalidInput;
    assert_eq!(kind(&host.send(refund(500)).await), Some(ErrorKind::InvalidInput));
    assert_eq!((host.park(refund(500)).await, host.tool.call_count()), (id.clone(), 0));
    let question = db.store().approvals().get(&id).await.unwrap();
    assert!(question.rules().last().unwrap().1.contains("an edit that could not run"));
}

async fn promise_15_only_the_claiming_request_can_give_a_yes_back(db: Db) {
    let wire = Wire::to(db.store().approver());
    let id = wire.host(ann()).await.park(refund(500)).await;
    let request = wire.last();
    db.answer(&id, Answer::Once).await;
    assert_eq!(wire.serve(&ann(), request.clone()).await["answer"]["answer"], "once");

    // All else in a request follows from the call and its id.
    for attempt in [Value::Null, "".into()] {
        let mut give_back = follow_up(&request);
        give_back["attempt"] = attempt;
        wire.serve(&ann(), give_back).await;
        assert_eq!(db.state(&id).await, ApprovalState::Claimed);
    }
}

async fn promise_15_a_yes_that_is_given_back_serves_no_retry_besides(db: Db) {
    for approver in [db.store().approver(), Wire::to(db.store().approver()).approver(ann())] {
        let is_busy = Arc::new(AtomicBool::new(true));
        let busy_once = from_fn(move |call: ToolCall, next: Next| {
            let is_busy = is_busy.swap(false, Ordering::SeqCst);
            async move {
                match is_busy {
                    true => Err(ToolError::new(ErrorKind::Overloaded, "wait")),
                    false => next.run(call).await,
                }
            }
        });
        let tool = MockTool::new();
        let runtime = tower_tool::Runtime::builder()
            .layer(RetryLayer::new(3).backoff(Duration::ZERO, Duration::ZERO))
            .layer(PermissionLayer::new(asking).approver(approver))
            .layer(busy_once);
        let host = Host { runtime: runtime.fallback(tool.clone()).start().await.unwrap(), tool };

        let id = host.park(refund(500)).await;
        db.answer(&id, Answer::Once).await;
        let endings = [host.send(refund(500)).await, host.send(refund(500)).await];
        assert_eq!(endings.each_ref().map(kind), [Some(ErrorKind::Overloaded), None]);
        assert_eq!((db.state(&id).await, host.tool.call_count()), (ApprovalState::Ended, 1));
    }
}

/// The call's principal is "u-17", and the server knows that person as "ann".
async fn the_callers_own_edit_is_no_other_persons_yes(db: Db) {
    let policy = |call: &ToolCall| match call.input()["amount"].as_u64() {
        Some(..=500) => Decision::ask("it is a refund").with_rule("refunds"),
        _ => Decision::ask_another_person("it is large").with_rule("refunds"),
    };
    let approver = Wire::to(db.store().approver()).approver(ann());
    let host = Host::with(policy, approver, MockTool::new()).await;
    for (person, runs) in [("ann", 0), ("max", 1)] {
        let id = host.park(refund(5)).await;
        db.answer(&id, Answer::Edit(json!({ "amount": 9000 })).by(person)).await;
        let ending = host.send(refund(5)).await;
        assert_eq!(host.tool.call_count(), runs, "{person}: {ending:?}");
    }
}

async fn a_caller_that_ends_its_own_questions_cannot_fill_the_store(db: Db) {
    let wire = Wire::to(db.store().approver().max_pending(2));
    let host = wire.host(ann()).await;
    host.park(refund(500)).await;
    let request = wire.last();
    let send_with = async |place: &str, value: Value| {
        let mut request = request.clone();
        *request.pointer_mut(place).unwrap() = value;
        wire.serve(&ann(), request).await;
    };
    for number in 0..10 {
        send_with("/session", number.to_string().into()).await;
    }
    assert_eq!((db.rows("approvals").await, db.rows("waiters").await), (1, 1));
    for number in 0..10 {
        send_with("/step/ask/question/reason", number.to_string().into()).await;
    }
    let refusal = host.send(refund(7)).await.unwrap_err().to_string();
    assert!(refusal.contains("6 questions of this user have had no answer"), "{refusal}");
    assert_eq!((db.rows("approvals").await, host.tool.call_count()), (6, 0));

    wire.host(Principal::new("bob")).await.park(refund(7)).await;
    let a_day_later = "UPDATE tower_tool_approvals SET asked_at = asked_at - 86400000";
    db.direct().await.execute(a_day_later).await;
    host.park(refund(7)).await;
}

async fn a_costly_schema_is_not_kept(db: Db) {
    let wire = Wire::to(db.store().approver());
    wire.host(ann()).await.park(refund(500)).await;
    for (name, schema) in
        [("plain", json!({ "required": ["a"] })), ("loop", json!({ "$ref": "#" }))]
    {
        let mut request = wire.last();
        request["fingerprint"] = name.into();
        request["step"]["ask"]["question"]["input_schema"] = schema;
        wire.serve(&ann(), request).await;
    }
    let kept = db.direct().await.texts("SELECT question FROM tower_tool_approvals").await.concat();
    assert!(kept.contains("required") && !kept.contains("$ref"), "{kept}");
}
