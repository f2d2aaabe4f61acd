//! What a replay gives, what it costs and who may have it.

use tower_tool::event::payload::ToolFinished;
use tower_tool::layer::{BudgetLayer, RedactLayer, RouteLayer};
use tower_tool::policy::{Answer, Decision};
use tower_tool::testing::EventRecorder;
use tower_tool::trail::Changed;
use tower_tool::{Content, ErrorKind, SetupError, ToolError, ToolOutput};

use super::*;

on_both_databases!(
    a_batch_replays_what_has_finished_and_goes_on_from_the_parked_call,
    a_denial_stops_a_replay_and_an_ask_does_not,
    a_replay_has_all_parts_of_the_result_or_the_error,
    a_result_past_the_limit_does_not_run_again,
    a_secret_is_not_kept_and_its_marker_is_not_written_back,
    the_guards_judge_the_stand_in_whose_result_it_is,
);

async fn a_batch_replays_what_has_finished_and_goes_on_from_the_parked_call(db: Db) {
    for asks_together in [false, true] {
        let (tool, name) = (MockTool::new(), format!("conversation {asks_together}"));
        let send = async || {
            let budget = BudgetLayer::total(3).counted_in(db.store(), "calls");
            let layers = [BoxLayer::new(by_ids(&db)), parking(&db), BoxLayer::new(budget)];
            let host = host(layers, &tool).await;
            let events = EventRecorder::new(host.runtime.events());
            let session = host.runtime.session_with_id(name.as_str()).await.unwrap();
            let calls = [("1", "read"), ("2", "refund"), ("3", "credit")].map(|(id, tool)| {
                ToolCall::new(tool, json!({ "amount": 500, "of": name })).with_model_call_id(id)
            });
            let batch = session.batch(calls).stop_on_refusal();
            (if asks_together { batch.ask_together() } else { batch }.await, events)
        };
        let id_of =
            |result: &ToolResult| result.as_ref().unwrap_err().approval_id().unwrap().into();

        let (first, _) = send().await;
        let refund: String = id_of(&first[1]);
        db.answer(&refund, Answer::Edit(json!({ "amount": 50 }))).await;
        let (second, _) = send().await;
        let credit: String = id_of(&second[2]);
        db.answer(&credit, Answer::Once).await;
        let (third, _) = send().await;
        assert_eq!(third.iter().map(is_replay).collect::<Vec<_>>(), [true, true, false]);
        assert!(output_of(&third[1]).to_text().contains("A person edited this call"));

        // The budget is used up, and no approval is left.
        let (last, events) = send().await;
        assert!(last.iter().all(|result| result.is_ok() && is_replay(result)));
        let amounts = Vec::from_iter(tool.inputs().iter().map(|input| input["amount"].clone()));
        assert_eq!(amounts, [500, 50, 500]);
        assert!(!events.names().iter().any(|name| name == "tool.started"));
        let endings = events.payloads::<ToolFinished>();
        let shows_replay = |ending: &ToolFinished| {
            !ending.started() && ending.trail()[0].changed() == Changed::Replayed
        };
        assert_eq!(endings.iter().filter(|ending| shows_replay(ending)).count(), 3);
    }
}

async fn a_denial_stops_a_replay_and_an_ask_does_not(db: Db) {
    let tool = MockTool::answering(|call| match call.input()["amount"].as_u64() {
        Some(1) => Ok(ToolOutput::text("paid")),
        _ => Err(ToolError::new(ErrorKind::InvalidInput, "the account is closed")),
    });
    let first = keyed(by_order(&db), &tool).await;
    for (call, ending) in [(order("A", 1), None), (order("B", 2), Some(ErrorKind::InvalidInput))] {
        assert_eq!(kind(&first.send(call.clone()).await), ending);
        for (decision, expected) in [
            (Decision::ask_another_person("it is large"), ending),
            (Decision::deny("the right was revoked"), Some(ErrorKind::Denied)),
        ] {
            let policy = move |_: &ToolCall| decision.clone();
            let builder =
                || Runtime::builder().layer(by_order(&db)).tool(Tool::new("refund", tool.clone()));
            let guarded = builder().guard(policy.clone()).start().await.unwrap();
            let layered = builder().layer(PermissionLayer::new(policy)).start().await.unwrap();
            for runtime in [guarded, layered] {
                assert_eq!(kind(&runtime.execute(call.clone()).await), expected);
            }
        }
    }
    assert_eq!(tool.call_count(), 2);
}

async fn a_replay_has_all_parts_of_the_result_or_the_error(db: Db) {
    let exact = serde_json::value::RawValue::from_string("[123456789012345678901234567890]".into());
    let rich = ToolOutput::new([Content::text("a\0b"), Content::image("AAAA", "image/png")])
        .with_structured(json!({ "paid": 0.1 }))
        .with_context("a note");
    let results = [
        Ok(rich.clone()),
        Ok(ToolOutput::raw_json(&exact.unwrap()).unwrap()),
        Err(ToolError::from_output(rich).fatal()),
        Err(ToolError::new(ErrorKind::Overloaded, "the bank is busy")),
    ];
    for (number, result) in results.into_iter().enumerate() {
        let host = keyed(by_order(&db), &MockTool::answering(move |_| result.clone())).await;
        let first = host.send(order(&number.to_string(), 1)).await;
        let again = host.send(order(&number.to_string(), 1)).await;
        assert_eq!((output_of(&again), kind(&again)), (output_of(&first), kind(&first)));
        let is_fatal = |result: &ToolResult| result.as_ref().is_err_and(ToolError::is_fatal);
        assert_eq!((is_fatal(&again), host.tool.call_count()), (is_fatal(&first), 1));
    }
}

async fn a_result_past_the_limit_does_not_run_again(db: Db) {
    let large = [Content::text("x ".repeat(1000)), Content::image("A".repeat(2000), "image/png")];
    for (number, piece) in large.into_iter().enumerate() {
        let output = ToolOutput::new([piece]);
        let given = output.clone();
        let tool = MockTool::answering(move |_| Ok(given.clone()));
        let host = keyed(by_order(&db).max_bytes(1000), &tool).await;
        assert_eq!(host.send(order(&number.to_string(), 1)).await.unwrap(), output);
        let note = host.send(order(&number.to_string(), 1)).await.unwrap().to_text();
        assert!(note.contains("has run before and succeeded"), "{note}");
        assert_eq!(tool.call_count(), 1);
    }
}

async fn a_secret_is_not_kept_and_its_marker_is_not_written_back(db: Db) {
    let link = "https://files.example/receipt?Signature=k7QzX2vJ9qWm4RzT";
    let text = format!("TOKEN={}\nSent to billing@example.org as {link}", made_up_token());
    let shown = text.replace(&made_up_token(), "[REDACTED]");
    let tool = MockTool::answering(move |_| Ok(ToolOutput::text(text.clone())));
    let call = || refund_with(json!({ "order": "A", "token": made_up_token() }));
    keyed(by_order(&db), &tool).await.send(call()).await.unwrap();
    let kept = "SELECT result || COALESCE(summary, '') FROM tower_tool_keys";
    assert!(!db.direct().await.texts(kept).await[0].contains(&made_up_token()));

    let (redact, keys) = (|| BoxLayer::new(RedactLayer::new()), || BoxLayer::new(by_order(&db)));
    for layers in [vec![redact(), keys()], vec![keys(), redact()], vec![keys()]] {
        let host = host(layers, &tool).await;
        assert_eq!(host.send(in_step("1", call())).await.unwrap().to_text(), shown);
        let write = in_step("2", ToolCall::new("credit", json!({ "text": "TOKEN=[REDACTED]" })));
        assert_eq!(kind(&host.send(write).await), Some(ErrorKind::Denied));
    }
    assert_eq!(tool.call_count(), 1);

    let exempting = BoxLayer::new(RedactLayer::new().allow_markers_in("credit"));
    let host = host([exempting, keys()], &tool).await;
    host.send(call()).await.unwrap();
    host.send(ToolCall::new("credit", json!({ "text": "TOKEN=[REDACTED]" }))).await.unwrap();
}

async fn the_guards_judge_the_stand_in_whose_result_it_is(db: Db) {
    let tool = MockTool::new();
    let denying = async |denied: &'static str| {
        let guard = move |call: &ToolCall| match call.name() == denied {
            true => Decision::deny("not this one"),
            false => Decision::allow(),
        };
        let routes = RouteLayer::new().always("refund", "credit");
        let builder = Runtime::builder().guard(guard).layer(by_ids(&db)).layer(routes);
        let runtime = builder.tool(Tool::new("credit", tool.clone())).start().await.unwrap();
        kind(&runtime.execute(pay()).await)
    };
    assert_eq!([denying("refund").await, denying("refund").await], [None, None]);
    assert_eq!((denying("credit").await, tool.call_count()), (Some(ErrorKind::Denied), 1));
}

#[tokio::test]
async fn a_runtime_that_would_park_above_the_layer_does_not_start() {
    let db = Db::sqlite().await.unwrap();
    let started = Runtime::builder().layer(parking(&db)).layer(by_ids(&db)).start().await;
    assert!(matches!(started, Err(SetupError::ParkingAboveIdempotency)));
}
