//! Calls that another program runs: `Runtime::admit` and `Runtime::complete`.

use std::time::Duration;

use serde_json::json;
use tower::{Layer, ServiceBuilder};
use tower_tool::event::payload::{ApprovalResolved, CloseReason, Resolution, ToolFailed};
use tower_tool::layer::{
    BoxLayer, BudgetLayer, ConcurrencyLayer, Next, PermissionLayer, RedactLayer, RepeatLayer,
    RetryLayer, RouteLayer, TimeoutLayer, after, before, from_fn, only,
};
use tower_tool::policy::{Answer, Decision};
use tower_tool::testing::{EventRecorder, MockTool, ScriptedApprover};
use tower_tool::{
    Admission, ErrorKind, HandOff, Principal, Runtime, Ticket, Tool, ToolCall, ToolError,
    ToolOutput, ToolResult, ToolService, Toolbox, Verdict, tool_fn,
};

use crate::core::support::*;

/// A runtime with the external tools `t` and `other`, and the tool `local`.
struct Host {
    runtime: Runtime,
    events: EventRecorder,
    local: MockTool,
}

impl Host {
    async fn new(layer: impl Layer<Toolbox, Service: ToolService>) -> Self {
        let local = MockTool::new();
        let tools = [
            Tool::external("t").idempotent(),
            Tool::external("other"),
            Tool::new("local", local.clone()),
        ];
        let runtime = Runtime::builder().layer(layer).tools(tools).start().await.unwrap();
        Self { events: EventRecorder::new(runtime.events()), runtime, local }
    }

    async fn hand_off(&self, call: ToolCall) -> Box<HandOff> {
        match self.runtime.admit(call).await {
            Admission::HandedOff(admitted) => admitted,
            Admission::Ended(result) => panic!("{result:?}"),
        }
    }

    async fn ended(&self, call: ToolCall) -> ToolResult {
        match self.runtime.admit(call).await {
            Admission::HandedOff(_) => panic!("it was handed off"),
            Admission::Ended(result) => result,
        }
    }

    /// Completes the call with a ticket that has been stored as JSON.
    async fn complete(&self, admitted: &HandOff, result: ToolResult) -> ToolResult {
        let ticket = serde_json::from_value(json!(admitted.ticket())).unwrap();
        self.runtime.complete(admitted.call().clone(), ticket, result).await
    }
}

fn text(text: &str) -> ToolResult {
    Ok(ToolOutput::text(text))
}

fn declined() -> ToolResult {
    Err(ToolError::new(ErrorKind::Declined, "no"))
}

fn deferring() -> PermissionLayer {
    PermissionLayer::new(always_ask).approver(|_| async { Answer::Deferred })
}

#[tokio::test(start_paused = true)]
async fn promise_01_the_two_steps_publish_one_call_with_one_ending() {
    let layers =
        || stack([BoxLayer::new(RedactLayer::new()), BoxLayer::new(PermissionLayer::new(no_env))]);
    let (first, second) = (Host::new(layers()).await, Host::new(layers()).await);
    let admitted = first.hand_off(at("a")).await;
    let expected = ["tool.requested", "permission.granted", "tool.started", "tool.handed_off"];
    assert_eq!(first.events.names(), expected);

    // Nothing is left to wait for, or to cancel.
    let began = tokio::time::Instant::now();
    first.runtime.shutdown().await;
    assert_eq!((began.elapsed(), count(&first.events, "tool.failed")), (Duration::ZERO, 0));

    let output = second.complete(&admitted, text(&secret())).await.unwrap();
    assert_eq!(output.to_text(), "[REDACTED]");
    assert_eq!(second.events.names(), ["tool.finished"]);
    let call_id = |events: &EventRecorder| events.events()[0].ids().call_id();
    assert_eq!([call_id(&first.events), call_id(&second.events)], [Some(admitted.call().id()); 2]);
}

#[tokio::test]
async fn a_refused_call_is_not_handed_off_even_after_a_rewrite() {
    let permission = || BoxLayer::new(PermissionLayer::new(no_env));
    for (layers, path) in
        [(stack([permission()]), ".env"), (stack([permission(), set_path(".env")]), "a")]
    {
        let host = Host::new(layers).await;
        assert_eq!(kind(&host.ended(at(path)).await), Some(ErrorKind::Denied));
        assert_eq!(
            ["tool.started", "tool.handed_off"].map(|name| count(&host.events, name)),
            [0, 0]
        );
    }
}

#[tokio::test]
async fn a_local_tool_runs_in_admit_and_never_in_complete() {
    let host = Host::new(PermissionLayer::new(no_env)).await;
    let local = |path| ToolCall::new("local", json!({ "path": path }));
    assert_eq!(host.ended(local("a")).await.unwrap().to_text(), "ok");

    let completed = host.runtime.complete(local(".env"), Ticket::default(), text("given")).await;
    assert_eq!((completed.unwrap().to_text(), host.local.call_count()), ("given".into(), 1));
}

#[tokio::test]
async fn execute_refuses_an_external_tool_before_anyone_is_asked() {
    let approver = ScriptedApprover::new([Answer::Once]);
    let host = Host::new(PermissionLayer::new(always_ask).approver(approver.clone())).await;
    let error = host.runtime.execute(call()).await.unwrap_err();
    assert!(!error.started() && error.to_string().contains("`Runtime::admit`"), "{error}");
    assert!(approver.requests().is_empty());
}

#[tokio::test]
async fn a_call_that_was_admitted_is_judged_again_if_it_is_sent_again() {
    let host = Host::new(BudgetLayer::total(1)).await;
    let admitted = host.hand_off(call()).await;
    assert_eq!(kind(&host.ended(admitted.call().clone()).await), Some(ErrorKind::Denied));
}

#[tokio::test(start_paused = true)]
async fn each_layer_does_its_work_once() {
    let log = Log::default();
    let (going_in, coming_out) = (log.clone(), log.clone());
    let host = Host::new(stack([
        BoxLayer::new(after(move |_, result| {
            coming_out.push(format!("after {:?}", kind(result)));
            Verdict::Pass
        })),
        BoxLayer::new(before(move |call| {
            going_in.push("before");
            Verdict::modify(
                "moved",
                json!({ "path": format!("a/{}", call.input()["path"].as_str().unwrap()) }),
            )
        })),
        BoxLayer::new(RouteLayer::new().on_failure("t", "local")),
        BoxLayer::new(RetryLayer::new(3)),
        BoxLayer::new(TimeoutLayer::new(SECOND)),
        BoxLayer::new(ConcurrencyLayer::new(1)),
        BoxLayer::new(ServiceBuilder::new().buffer(4).concurrency_limit(1)),
    ]))
    .await;
    // The first holds no permit while it runs elsewhere.
    let (first, _second) = (host.hand_off(at("b")).await, host.hand_off(at("c")).await);
    assert_eq!(first.call().input()["path"], "a/b");
    tokio::time::sleep(HOUR).await;

    let error = host.complete(&first, Err(ToolError::failed("it broke"))).await.unwrap_err();
    assert_eq!((error.to_string(), error.trail().unwrap().attempts()), ("it broke".into(), 1));
    assert_eq!(log.entries(), ["before", "before", "after Some(Failed)"]);
    assert_eq!((count(&host.events, "tool.started"), host.local.call_count()), (2, 0));
}

#[tokio::test]
async fn a_tools_own_layers_see_both_steps() {
    let shout = after(|_, _| Verdict::modify("shouted", text("LOUD")));
    let tool = Tool::external("t").layer(shout).layer(PermissionLayer::new(always_ask));
    let runtime = Runtime::builder().tool(tool).start().await.unwrap();
    assert!(matches!(runtime.admit(call()).await, Admission::Ended(_)));
    let output = runtime.complete(call(), Ticket::default(), text("quiet")).await.unwrap();
    assert_eq!(output.to_text(), "LOUD");
}

#[tokio::test]
async fn a_layer_that_refuses_a_completed_call_withholds_a_result_of_a_tool_that_started() {
    let host = Host::new(from_fn(|call: ToolCall, next: Next| async move {
        if call.has_run() {
            Err(ToolError::new(ErrorKind::Denied, "no"))
        } else {
            next.run(call).await
        }
    }))
    .await;
    let admitted = host.hand_off(call()).await;
    assert!(host.complete(&admitted, text("done")).await.unwrap_err().started());
    assert!(host.events.payloads::<ToolFailed>()[0].started());
}

#[tokio::test]
async fn a_deferred_question_stays_open_until_the_result_shows_its_answer() {
    let approved = ["approval.resolved", "permission.granted", "tool.started", "tool.finished"];
    for (result, answer, names) in [
        (text("done"), Resolution::Once, &approved[..]),
        (declined(), Resolution::Declined, &["approval.resolved", "tool.failed"]),
    ] {
        let host = Host::new(deferring()).await;
        let admitted = host.hand_off(call().with_principal(Principal::new("u-1"))).await;
        assert_eq!(admitted.question().unwrap().reason(), "it writes");
        assert_eq!(
            host.events.names(),
            ["tool.requested", "approval.requested", "tool.handed_off"]
        );

        let _ = host.complete(&admitted, result).await;
        assert_eq!(host.events.names()[3..], *names);
        let resolved = &host.events.payloads::<ApprovalResolved>()[0];
        assert_eq!((resolved.answer(), resolved.by()), (answer, Some("u-1")));
    }
}

#[tokio::test]
async fn a_deferred_question_lets_nothing_happen_here() {
    let cache = from_fn(|_: ToolCall, _: Next| async { text("cached") });
    let to_local = RouteLayer::new().always("t", "local");
    let another = PermissionLayer::new(|_: &ToolCall| Decision::ask_another_person("it pays"));
    for (layers, tool) in [
        (stack([BoxLayer::new(deferring())]), "local"),
        (stack([BoxLayer::new(deferring()), BoxLayer::new(cache)]), "t"),
        (stack([BoxLayer::new(deferring()), BoxLayer::new(to_local)]), "t"),
        (stack([BoxLayer::new(deferring()), BoxLayer::new(BudgetLayer::total(0))]), "t"),
        (stack([BoxLayer::new(another.approver(|_| async { Answer::Deferred }))]), "t"),
    ] {
        let host = Host::new(layers).await;
        let result = host.ended(ToolCall::new(tool, json!({}))).await;
        assert_eq!((kind(&result), host.local.call_count()), (Some(ErrorKind::Denied), 0));
        let counts =
            ["approval.resolved", "permission.granted"].map(|name| count(&host.events, name));
        assert_eq!(counts, [1, 0]);
    }
}

#[tokio::test]
async fn the_model_hears_of_an_edit() {
    let approver = ScriptedApprover::new([Answer::Edit(json!({ "path": "b" }))]);
    let host = Host::new(PermissionLayer::new(always_ask).approver(approver)).await;
    let admitted = host.hand_off(at("a")).await;
    assert_eq!((admitted.call().input()["path"].as_str(), admitted.question()), (Some("b"), None));
    assert!(admitted.context()[0].starts_with("A person edited this call."));
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_settled_by_the_result() {
    for budget in [BudgetLayer::total(10), BudgetLayer::rate(10, HOUR)] {
        let actual =
            |_: &ToolCall, result: &ToolResult| result.as_ref().ok()?.to_text().parse().ok();
        let host = Host::new(budget.cost(|_| 5).settle(actual)).await;
        let first = host.hand_off(call()).await;
        tokio::time::sleep(SECOND).await;
        let second = host.hand_off(call()).await;
        assert!(host.ended(call()).await.is_err());

        let _ = host.complete(&first, declined()).await;
        let third = host.hand_off(call()).await;
        host.complete(&second, text("1")).await.unwrap();
        assert!(host.ended(call()).await.is_err());
        host.complete(&third, text("4")).await.unwrap();
        host.hand_off(call()).await;
        assert!(host.ended(call()).await.is_err());
    }
}

#[tokio::test]
async fn a_budget_gives_back_only_what_it_charged() {
    let (first, second) =
        (Host::new(BudgetLayer::total(1)).await, Host::new(BudgetLayer::total(1)).await);
    second.hand_off(call()).await;
    let _ = second.complete(&*first.hand_off(call()).await, declined()).await;
    assert!(second.ended(call()).await.is_err());
}

#[tokio::test]
async fn the_repeat_guard_counts_once_and_reads_the_real_results() {
    let (host, mut fates) = (Host::new(RepeatLayer::new()).await, String::new());
    for answer in ["1", "2", "3", "4", "5", "5", "5", "5", "5"] {
        fates.push(match host.runtime.admit(call()).await {
            Admission::Ended(_) => 'x',
            Admission::HandedOff(admitted) => {
                let output = host.complete(&admitted, text(answer)).await.unwrap();
                if output.context().is_empty() { '.' } else { 'w' }
            }
        });
    }
    assert_eq!(fates, "......wwx");
}

#[tokio::test(start_paused = true)]
async fn a_session_names_its_principal_in_both_steps_and_closes_without_waiting() {
    let host = Host::new(PermissionLayer::new(no_env)).await;
    let session = host.runtime.session_for(Principal::new("u-1")).await.unwrap();
    let Admission::HandedOff(admitted) = session.admit(call()).await else { panic!() };
    session.complete(call(), admitted.ticket().clone(), text("done")).await.unwrap();
    assert!(matches!(session.admit(call()).await, Admission::HandedOff(_)));
    session.close(CloseReason::Finished).await;

    let mut events = host.events.events();
    events.retain(|event| event.ids().call_id().is_some());
    assert!(events.iter().all(|event| event.ids().principal_id() == Some("u-1")));
    assert_eq!(["tool.finished", "tool.failed"].map(|name| count(&host.events, name)), [1, 0]);
}

#[tokio::test]
async fn promise_08_a_layer_for_one_tool_reads_the_result_of_its_stand_in() {
    let host = Host::new(stack([
        BoxLayer::new(only("fetch", RedactLayer::new())),
        BoxLayer::new(RouteLayer::new().always("fetch", "t")),
    ]))
    .await;
    let admitted = host.hand_off(ToolCall::new("fetch", json!({}))).await;
    assert_eq!(host.complete(&admitted, text(&secret())).await.unwrap().to_text(), "[REDACTED]");

    let direct = host.hand_off(call()).await;
    assert_eq!(host.complete(&direct, text(&secret())).await.unwrap().to_text(), secret());
}

#[tokio::test]
async fn a_charge_goes_back_to_the_count_that_paid_it() {
    let by_path = |call: &ToolCall| call.input()["path"].to_string();
    let fetch = || ToolCall::new("fetch", json!({ "path": "a" }));
    for budget in [BudgetLayer::total(1).per_tool(), BudgetLayer::total(1).per_key(by_path)] {
        let route = BoxLayer::new(RouteLayer::new().always("fetch", "t"));
        let host = Host::new(stack([BoxLayer::new(budget), route, set_path("b")])).await;
        host.hand_off(at("b")).await;
        let _ = host.complete(&*host.hand_off(fetch()).await, declined()).await;

        assert_eq!(kind(&host.ended(at("b")).await), Some(ErrorKind::Denied));
        host.hand_off(fetch()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_local_stand_in_for_an_external_tool_is_timed_and_limited() {
    let start = async |layer: BoxLayer| {
        let slow = tool_fn(|_| async {
            tokio::time::sleep(HOUR).await;
            text("late")
        });
        let builder = Runtime::builder().layer(layer).layer(RouteLayer::new().always("t", "slow"));
        builder.tools([Tool::external("t"), Tool::new("slow", slow)]).start().await.unwrap()
    };
    let runtime = start(BoxLayer::new(TimeoutLayer::new(SECOND))).await;
    let Admission::Ended(result) = runtime.admit(call()).await else { panic!("handed off") };
    assert_eq!(kind(&result), Some(ErrorKind::TimedOut));

    let runtime = start(BoxLayer::new(ConcurrencyLayer::new(1))).await;
    let began = tokio::time::Instant::now();
    let _ = tokio::join!(runtime.admit(call()), runtime.admit(call()));
    assert_eq!(began.elapsed(), 2 * HOUR);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_does_not_cut_the_checks_of_an_external_call_short() {
    let slow_check = from_fn(|call: ToolCall, next: Next| async move {
        tokio::time::sleep(HOUR).await;
        next.run(call).await
    });
    let layers = stack([BoxLayer::new(TimeoutLayer::new(SECOND)), BoxLayer::new(slow_check)]);
    let host = Host::new(layers).await;
    host.complete(&*host.hand_off(call()).await, text("done")).await.unwrap();
}

#[tokio::test]
async fn a_call_is_completed_after_its_session_has_closed() {
    let host = Host::new(BudgetLayer::total(2)).await;
    let open = || host.runtime.session_with_id_for("chat", Principal::new("u-1"));
    let session = open().await.unwrap();
    let Admission::HandedOff(ran) = session.admit(call()).await else { panic!() };
    let Admission::HandedOff(never_ran) = session.admit(call()).await else { panic!() };
    session.close(CloseReason::Finished).await;

    assert_eq!(host.complete(&ran, text("done")).await.unwrap().to_text(), "done");
    assert_eq!(kind(&host.complete(&never_ran, declined()).await), Some(ErrorKind::Declined));
    let session = open().await.unwrap();
    assert!(matches!(session.admit(call()).await, Admission::HandedOff(_)));
    assert!(matches!(session.admit(call()).await, Admission::Ended(_)));
}

#[tokio::test]
async fn a_question_of_an_attempt_that_was_given_up_is_not_shown_as_approved() {
    let or_else = from_fn(|mut call: ToolCall, next: Next| async move {
        if !call.has_run() && next.run(call.clone()).await.is_err() {
            call.redirect("it has no budget", "other");
        }
        next.run(call).await
    });
    let policy = |call: &ToolCall| match call.name() {
        "t" => Decision::ask("it writes"),
        _ => Decision::allow(),
    };
    let host = Host::new(stack([
        BoxLayer::new(or_else),
        BoxLayer::new(PermissionLayer::new(policy).approver(|_| async { Answer::Deferred })),
        BoxLayer::new(only("t", BudgetLayer::total(0))),
    ]))
    .await;
    let admitted = host.hand_off(call()).await;
    assert_eq!(admitted.question(), None);
    host.complete(&admitted, text("done")).await.unwrap();

    let resolved = host.events.payloads::<ApprovalResolved>();
    assert_eq!(
        Vec::from_iter(resolved.iter().map(|event| event.answer())),
        [Resolution::Cancelled]
    );
    assert_eq!(
        ["permission.granted", "tool.started"].map(|name| count(&host.events, name)),
        [1, 1]
    );
}
