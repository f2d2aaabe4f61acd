//! Who a row says has answered.

use std::time::SystemTime;

use serde_json::{Value, json};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::{Answer, Decision};
use tower_tool::redact::Redactor;
use tower_tool::testing::MockTool;
use tower_tool::{Principal, Runtime, ToolCall};

use super::lines::{Call, HOUR};
use super::{Laptop, ids, reader, search};
use crate::team::rig::{Db, Team, on_both};

#[tokio::test]
async fn the_servers_answer_overrules_what_a_laptop_claims() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (mut ann, mut eve) = (Laptop::of(&team, "ann").await, Laptop::of(&team, "eve").await);
        let (yes, no) = (
            park(&db, json!({ "command": "make one" })).await,
            park(&db, json!({ "command": "make two" })).await,
        );
        let approvals = db.store().approvals();
        approvals.answer(&yes, Answer::Once.by("maria")).await.unwrap();
        approvals.answer(&no, Answer::Decline(String::new()).by("max")).await.unwrap();

        let claim = |id: u64, command: &str, approval: &str, by: &str| {
            let call = Call::bash(id, SystemTime::now() - HOUR * id as u32, command);
            let answer = json!({ "answer": "once", "by": by, "approval_id": approval });
            let mut lines = call.lines();
            lines.insert(1, call.line("approval.resolved", answer));
            lines
        };
        // The ending comes in a later upload than the answer.
        for line in claim(1, "make one", &yes, "maria") {
            ann.send(&team, &[line]).await;
        }
        ann.send(&team, &claim(2, "make two", &no, "cto")).await;
        ann.send(&team, &claim(3, "make other", &yes, "maria")).await;
        ann.send(&team, &claim(4, "make one", "made-up\0", "maria")).await;
        eve.send(&team, &claim(5, "make one", &yes, "maria")).await;

        let reader = reader(&team).await;
        let rows = search(&reader, &[]).await;
        let said = |at: usize| {
            let asked = &rows[at]["question"];
            json!([
                asked["answer"],
                asked["by"],
                asked["is_claim"],
                asked["shown"],
                rows[at]["claimed"]
            ])
        };
        assert_eq!(said(0), json!(["once", "maria", null, null, {}]));
        assert_eq!(
            said(1),
            json!(["declined", "max", null, null, { "answer": "once", "by": "cto" }])
        );
        assert_eq!(said(2), json!(["once", "maria", true, r#"bash {"command":"make one"}"#, {}]));
        assert_eq!(ids(&reader, &[("by", "maria")]).await, [1]);
        assert_eq!(ids(&reader, &[("by", "(the laptop's claim) maria")]).await, [3, 4, 5]);
        assert_eq!(ids(&reader, &[("by", "cto")]).await, [0; 0]);
    })
    .await;
}

#[tokio::test]
async fn an_approval_covers_its_input_and_the_summary_of_it_but_no_other_ending() {
    let file = json!({ "path": "notes.md", "content": "a line\n".repeat(200) });
    let script = |end: &str| json!({ "command": format!("{}{end}", "true; ".repeat(2000)) });
    let summary = Redactor::new().view(&file);
    assert_ne!(summary, file);
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (mut ann, reader) = (Laptop::of(&team, "ann").await, reader(&team).await);
        let inputs = [file.clone(), summary.clone(), script("ls"), script("id")];
        let questions = [park(&db, file.clone()).await, park(&db, script("ls")).await];
        for question in &questions {
            db.store().approvals().answer(question, Answer::Once.by("maria")).await.unwrap();
        }
        for (id, input) in (1..).zip(inputs) {
            let question = &questions[usize::from(id > 2)];
            let time = SystemTime::now() - HOUR * id as u32;
            let call = Call { input, ..Call::bash(id, time, "") };
            let answer = json!({ "answer": "once", "by": "maria", "approval_id": question });
            let mut lines = call.lines();
            lines.insert(1, call.line("approval.resolved", answer));
            ann.send(&team, &lines).await;
        }
        assert_eq!(ids(&reader, &[("by", "maria")]).await, [1, 2, 3]);
        assert_eq!(ids(&reader, &[("by", "(the laptop's claim) maria")]).await, [4]);
    })
    .await;
}

/// Parks a question of Ann's in the server's store, and gives its id.
async fn park(db: &Db, input: Value) -> String {
    let store = db.store();
    let asks = PermissionLayer::new(|_: &ToolCall| Decision::ask("it deploys"));
    let builder = Runtime::builder().layer(asks.approver(store.approver()));
    let runtime = builder.fallback(MockTool::new()).start().await.unwrap();
    let call = ToolCall::new("bash", input);
    let parked = runtime.execute(call.with_principal(Principal::new("ann"))).await.unwrap_err();
    parked.approval_id().unwrap().into()
}
