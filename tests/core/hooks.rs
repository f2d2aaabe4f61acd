//! The four modes of a hook point.

use tokio::time::{Instant, sleep};
use tower::BoxError;
use tower_tool::event::payload::HookFailed;
use tower_tool::hook::{Bail, Hook, HookErrorKind, Hooks, Parallel, Serial, Waterfall};
use tower_tool::testing::MockTool;
use tower_tool::{CancellationToken, Verdict};

use crate::core::support::*;

const SAVE: Parallel<u32> = Parallel::new("save");
const PROMPT: Serial<String> = Serial::new("prompt");
const LOOK_UP: Bail<u32, &str> = Bail::new("look-up");
const ASK: Waterfall<String, String> = Waterfall::new("ask");

#[tokio::test(start_paused = true)]
async fn parallel_runs_all_together_awaits_all_and_reports_every_error() {
    let ((runtime, events), log) = (bare(MockTool::new()).await, Log::default());
    SAVE.on(&runtime, "fails", |_| async { Err("disk full".into()) });
    SAVE.on(&runtime, "panics", |_| async { panic!("boom") });
    SAVE.on(&runtime, Hook::new("overruns").timeout(SECOND), |_| std::future::pending());
    SAVE.on(&runtime, Hook::new("optional").advisory(), |_| async { Err("never mind".into()) });
    for _ in 0..2 {
        let log = log.clone();
        SAVE.on(&runtime, "slow", |n| async move {
            sleep(5 * SECOND).await;
            log.push(n);
            Ok(())
        });
    }
    let began = Instant::now();
    let error = SAVE.dispatch(&runtime, 7).await.unwrap_err();
    assert_eq!((began.elapsed(), log.entries()), (5 * SECOND, vec!["7".into(); 2]));
    let names: Vec<_> = error.reasons().map(|(name, _)| name).collect();
    assert_eq!((error.kind(), names), (HookErrorKind::Failed, vec!["fails", "panics", "overruns"]));
    let failed = events.payloads::<HookFailed>();
    assert_eq!(
        failed.iter().map(HookFailed::name).collect::<Vec<_>>(),
        ["fails", "panics", "optional", "overruns"]
    );
}

#[tokio::test]
async fn serial_hands_changes_on_by_priority_and_then_registration() {
    let (runtime, _) = bare(MockTool::new()).await;
    for (name, priority) in [("b", 0), ("d", -1), ("c", 0), ("a", 5)] {
        PROMPT.on(&runtime, Hook::new(name).priority(priority), move |text| async move {
            Ok(Verdict::modify("signed", text + name))
        });
    }
    PROMPT.on(&runtime, Hook::new("broken").advisory().priority(1), |_| async { panic!() });
    assert_eq!(PROMPT.dispatch(&runtime, ">".into()).await.unwrap(), ">abcd");

    runtime.add_interceptor("layer", stack([]));
    let listed: Vec<_> =
        runtime.handlers().iter().map(|h| format!("{} {}", h.point(), h.name())).collect();
    assert_eq!(
        listed,
        ["tool.call layer", "prompt a", "prompt broken", "prompt b", "prompt c", "prompt d"]
    );
}

#[tokio::test]
async fn promise_06_serial_stops_at_the_first_block_or_failure() {
    let ((runtime, _), log) = (bare(MockTool::new()).await, Log::default());
    PROMPT.on(&runtime, Hook::new("broken").once(), |_| async { Err("down".into()) });
    PROMPT.on(&runtime, "first", |_| async { Ok(Verdict::block("too long")) });
    let ran = log.clone();
    PROMPT.on(&runtime, "second", |_| async move {
        ran.push("second");
        Ok(Verdict::block("rude"))
    });
    let error = PROMPT.dispatch(&runtime, String::new()).await.unwrap_err();
    assert_eq!(error.to_string(), "`broken` failed at `prompt`: down");
    let error = PROMPT.dispatch(&runtime, String::new()).await.unwrap_err();
    assert_eq!(error.to_string(), "`first` blocked `prompt`: too long");
    assert!(log.entries().is_empty());
}

#[tokio::test]
async fn bail_gives_the_first_answer() {
    let (runtime, _) = bare(MockTool::new()).await;
    LOOK_UP.on(&runtime, "even", |n| async move { Ok((n % 2 == 0).then_some("even")) });
    LOOK_UP.on(&runtime, "small", |n| async move { Ok((n < 10).then_some("small")) });
    for (n, answer) in [(2, Some("even")), (3, Some("small")), (11, None)] {
        assert_eq!(LOOK_UP.dispatch(&runtime, n).await.unwrap(), answer);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_next_runs_the_whole_inner_chain_and_its_time_is_not_the_handlers() {
    let ((runtime, _), log) = (bare(MockTool::new()).await, Log::default());
    ASK.on(&runtime, Hook::new("twice").timeout(SECOND), |text, next| async move {
        next.run(next.run(text).await?).await
    });
    ASK.on(&runtime, "bracket", |text, next| next.run(format!("[{text}]")));
    let asked = log.clone();
    let model = |text: String| async move {
        sleep(HOUR).await;
        asked.push(&text);
        Ok(text + "!")
    };
    assert_eq!(ASK.dispatch(&runtime, "a".into(), model).await.unwrap(), "[[a]!]!");
    assert_eq!(log.entries(), ["[a]", "[[a]!]"]);
}

#[tokio::test]
async fn an_error_from_the_end_of_a_waterfall_is_no_handlers_failure() {
    let (runtime, events) = bare(MockTool::new()).await;
    ASK.on(&runtime, "passes", |text, next| next.run(text));
    let error = ASK.dispatch(&runtime, String::new(), |_| async { Err("busy".into()) }).await;
    assert_eq!((error.unwrap_err().to_string(), count(&events, "hook.failed")), ("busy".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn once_runs_once_even_for_dispatches_that_overlap() {
    let ((runtime, _), log) = (bare(MockTool::new()).await, Log::default());
    PROMPT.on(&runtime, "pause", |_| async {
        sleep(SECOND).await;
        Ok(Verdict::pass())
    });
    let ran = log.clone();
    PROMPT.on(&runtime, Hook::new("once").once(), |_| async move {
        ran.push("ran");
        Ok(Verdict::pass())
    });
    let dispatch = || PROMPT.dispatch(&runtime, String::new());
    tokio::try_join!(dispatch(), dispatch()).unwrap();
    assert_eq!((log.entries().len(), runtime.handlers().len()), (1, 1));
}

#[tokio::test]
async fn promise_11_a_handler_may_register_dispose_and_publish_during_a_dispatch() {
    let (runtime, events) = bare(MockTool::new()).await;
    let sign = |name: &'static str| {
        move |text: String| async move { Ok(Verdict::modify("signed", text + name)) }
    };
    let (inner, old) = (runtime.clone(), PROMPT.on(&runtime, "old", sign("old")));
    PROMPT.on(&runtime, Hook::new("swap").priority(1).once(), move |_| async move {
        old.dispose();
        PROMPT.on(&inner, "new", sign("new"));
        inner.events().publish_json("swapped", serde_json::json!({}));
        Ok(Verdict::pass())
    });
    for expected in ["old", "new"] {
        assert_eq!(PROMPT.dispatch(&runtime, String::new()).await.unwrap(), expected);
    }
    assert_eq!(count(&events, "swapped"), 1);
}

#[tokio::test(start_paused = true)]
async fn promise_09_cancellation_ends_a_dispatch() {
    let ((runtime, _), token) = (bare(MockTool::new()).await, CancellationToken::new());
    SAVE.on(&runtime, "stuck", |_| std::future::pending());
    let hooks = Hooks::from(&runtime).with_cancellation(token.clone());
    let running = tokio::spawn(SAVE.dispatch(hooks, 0));
    settle().await;
    token.cancel();
    assert_eq!(running.await.unwrap().unwrap_err().kind(), HookErrorKind::Cancelled);
}

#[tokio::test]
async fn two_points_with_one_name_fail_closed() {
    let (runtime, _) = bare(MockTool::new()).await;
    PROMPT.on(&runtime, "check", |_| async { Ok(Verdict::block("no")) });
    let error = Serial::<u32>::new("prompt").dispatch(&runtime, 0).await.unwrap_err();
    assert!(error.to_string().contains("same name but another type"));
}

#[tokio::test(start_paused = true)]
async fn the_time_limit_holds_for_a_handler_that_never_rests() {
    let (runtime, _) = bare(MockTool::new()).await;
    let limited = || Hook::new("busy").timeout(SECOND);
    ASK.on(&runtime, limited(), |_, _| busy());
    SAVE.on(&runtime, limited(), |_| busy());
    let asked = tokio::spawn(ASK.dispatch(&runtime, "q".into(), |q| async { Ok(q) }));
    let saved = tokio::spawn(SAVE.dispatch(Hooks::from(&runtime), 1));
    assert!(ends_within_seconds(asked).await.unwrap_err().to_string().contains("overran"));
    assert!(ends_within_seconds(saved).await.unwrap_err().to_string().contains("overran"));
}

#[tokio::test]
async fn promise_09_nothing_runs_after_a_handler_that_cancels_its_dispatch() {
    let ((runtime, _), log) = (bare(MockTool::new()).await, Log::default());
    let tokens = [(); 4].map(|()| CancellationToken::new());
    let hooks = |at: usize| Hooks::from(&runtime).with_cancellation(tokens[at].clone());
    let [a, b, c, d] = tokens.clone();
    SAVE.on(&runtime, "cancels", |_| async move {
        a.cancel();
        Ok(())
    });
    PROMPT.on(&runtime, "cancels", |_| async move {
        b.cancel();
        Ok(Verdict::pass())
    });
    LOOK_UP.on(&runtime, "cancels", |_| async move {
        c.cancel();
        Ok(None)
    });
    ASK.on(&runtime, "cancels", move |q, next| {
        d.cancel();
        next.run(q)
    });
    let ran = log.clone();
    let ran = move || {
        ran.push("ran");
        BoxError::from("it ran")
    };
    let [a, b, c, d] = [(); 4].map(|()| ran.clone());
    SAVE.on(&runtime, "later", |_| async move { Err(a()) });
    PROMPT.on(&runtime, "later", |_| async move { Err(b()) });
    LOOK_UP.on(&runtime, "later", |_| async move { Err(c()) });
    let end = |_| async move { Err(d()) };

    let errors = [
        SAVE.dispatch(hooks(0), 1).await.unwrap_err(),
        PROMPT.dispatch(hooks(1), "p".into()).await.unwrap_err(),
        LOOK_UP.dispatch(hooks(2), 1).await.unwrap_err(),
        *ASK.dispatch(hooks(3), "q".into(), end).await.unwrap_err().downcast().unwrap(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [HookErrorKind::Cancelled; 4]);
    assert!(log.entries().is_empty());
}

#[tokio::test(start_paused = true)]
async fn work_that_a_failed_advisory_handler_left_with_a_task_does_not_run_twice() {
    let ((runtime, _), log) = (bare(MockTool::new()).await, Log::default());
    ASK.on(&runtime, Hook::new("careless").advisory(), |q, next| async move {
        tokio::spawn(next.run(q));
        Err("broken".into())
    });
    let ran = log.clone();
    let end = |q| async move {
        ran.push("ran");
        Ok(q)
    };
    assert_eq!(ASK.dispatch(&runtime, "q".into(), end).await.unwrap(), "q");
    settle().await;
    assert_eq!(log.entries(), ["ran"]);
}
