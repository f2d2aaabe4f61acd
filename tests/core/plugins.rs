//! Plugins, and the start and the end of a runtime.

use std::sync::Arc;

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower_tool::hook::Parallel;
use tower_tool::layer::before;
use tower_tool::testing::{EventRecorder, MockTool};
use tower_tool::{
    ErrorKind, Plugin, Runtime, Scope, SetupError, Tool, ToolCall, ToolOutput, Verdict, plugin_fn,
};

use crate::core::support::*;

const POINT: Parallel<()> = Parallel::new("point");

/// Registers one of everything but a handler thread, and each part holds `kept`.
fn register_all(scope: &Scope, kept: &Arc<()>) -> Result<(), SetupError> {
    let [a, b, c, d, e] = [(); 5].map(|()| kept.clone());
    scope.add_tool(Tool::new(
        "extra",
        MockTool::answering(move |_| Ok(ToolOutput::text(format!("{a:?}")))),
    ))?;
    scope.add_guard(move |call: &ToolCall| (no_env(call), &b).0);
    // Like the mock tool, it keeps the calls that it sees.
    let seen = std::sync::Mutex::new(Vec::new());
    scope.add_interceptor(
        "layer",
        before(move |call| {
            seen.lock().unwrap().push((call.clone(), c.clone()));
            Verdict::pass()
        }),
    );
    POINT.on(scope, "hook", |()| async move { (Ok(()), d).0 });
    scope.on_dispose(async move { (Ok(()), e).0 });
    Ok(())
}

fn noting(name: &'static str, log: &Log) -> impl Plugin {
    let log = log.clone();
    plugin_fn(name, move |scope: Scope| async move {
        log.push(format!("+{name}"));
        scope.on_dispose(async move {
            log.push(format!("-{name}"));
            if name == "b" { Err("could not flush".into()) } else { Ok(()) }
        });
        Ok(())
    })
}

fn story(events: &EventRecorder) -> String {
    let told = events.events().into_iter().map(|event| match event.data()["name"].as_str() {
        Some(plugin) => format!("{}:{plugin}", event.name()),
        None => event.name().to_owned(),
    });
    told.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn setup_is_in_order_and_disposal_in_reverse() {
    let log = Log::default();
    let builder = Runtime::builder().plugin(noting("a", &log)).plugin(noting("b", &log));
    let events = EventRecorder::new(builder.events());
    let runtime = builder.start().await.unwrap();
    tokio::join!(runtime.shutdown(), runtime.shutdown());

    assert_eq!(log.entries(), ["+a", "+b", "-b", "-a"]);
    assert_eq!(
        story(&events),
        "runtime.starting plugin.setup:a plugin.setup:b runtime.started runtime.stopping \
         plugin.failed:b plugin.dispose:b plugin.dispose:a runtime.stopped"
    );
}

#[tokio::test]
async fn a_failed_start_disposes_the_plugins_before_it() {
    let log = Log::default();
    let broken = plugin_fn("broken", |_| async { Err("no database".into()) });
    let builder =
        Runtime::builder().plugin(noting("a", &log)).plugin(broken).plugin(noting("c", &log));
    let error = builder.start().await.unwrap_err();
    assert_eq!(error.to_string(), "the setup of plugin `broken` failed: no database");
    assert_eq!(log.entries(), ["+a", "-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_setup_that_fails_panics_or_is_dropped_is_rolled_back() {
    for how in ["fails", "panics", "hangs"] {
        let ((runtime, events), kept) = (bare(MockTool::new()).await, Arc::new(()));
        let held = kept.clone();
        let plugin = plugin_fn(how, move |scope: Scope| async move {
            register_all(&scope, &held)?;
            match how {
                "fails" => Err("no".into()),
                "panics" => panic!(),
                _ => std::future::pending().await,
            }
        });
        let added = tokio::time::timeout(SECOND, runtime.add_plugin(plugin)).await;
        assert!(!matches!(added, Ok(Ok(_))));
        settle().await;
        assert_eq!((runtime.plugins().len(), Arc::strong_count(&kept)), (0, 1));
        assert_eq!(story(&events), format!("plugin.failed:{how}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_plugins_tool_never_runs_without_its_guard() {
    let ((runtime, _), tool) = (bare(MockTool::new()).await, MockTool::new());
    let extra = Tool::new("extra", tool.clone());
    let plugin = plugin_fn("slow", |scope: Scope| async move {
        scope.add_tool(extra)?;
        sleep(SECOND).await;
        scope.add_guard(no_env);
        Ok(())
    });
    let attempt = || runtime.execute(ToolCall::new("extra", json!({"path": ".env"})));
    let (scope, early) = tokio::join!(runtime.add_plugin(plugin), async { attempt().await });
    let active = attempt().await;
    scope.unwrap().dispose().await;

    let unknown = Some(ErrorKind::UnknownTool);
    assert_eq!(
        [early, active, attempt().await].each_ref().map(kind),
        [unknown, Some(ErrorKind::Denied), unknown]
    );
    assert_eq!(tool.call_count(), 0);
}

#[tokio::test]
async fn ten_thousand_loads_and_unloads_leave_nothing_behind() {
    let runtime = Runtime::builder().start().await.unwrap();
    let kept = Arc::new(());
    for _ in 0..10_000 {
        let held = kept.clone();
        let plugin = plugin_fn("p", |scope: Scope| async move {
            register_all(&scope, &held)?;
            scope.events().on("tool.finished", move |_| _ = &held);
            Ok(())
        });
        let scope = runtime.add_plugin(plugin).await.unwrap();
        runtime.execute(ToolCall::new("extra", json!({}))).await.unwrap();
        scope.dispose().await;
    }
    assert!(runtime.events().flush(PATIENCE).await);
    let left = [runtime.plugins().len(), runtime.tools().len(), runtime.handlers().len()];
    assert_eq!((left, Arc::strong_count(&kept)), ([0; 3], 1));
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_then_cancels_and_later_calls_get_a_clear_error() {
    let tool = slow();
    let (runtime, events) = bare(tool.clone()).await;
    let running = tokio::spawn(runtime.execute(call()));
    let began = Instant::now();
    runtime.shutdown().await;
    assert_eq!(began.elapsed(), 10 * SECOND);
    assert_eq!(kind(&running.await.unwrap()), Some(ErrorKind::Cancelled));
    assert!(story(&events).ends_with("tool.failed runtime.stopped"));

    let late = runtime.execute(call()).await.unwrap_err();
    assert_eq!(late.to_string(), "The call was not run: the runtime has shut down.");
    assert_eq!((late.is_fatal(), tool.call_count()), (true, 1));
    assert!(matches!(runtime.add_tool(Tool::new("late", tool)), Err(SetupError::Ended)));
    assert!(runtime.session().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn dropping_a_runtime_ends_its_subscriptions() {
    let (runtime, _) = bare(MockTool::new()).await;
    let mut finished = runtime.events().subscribe("tool.finished");
    runtime.execute(call()).await.unwrap();
    drop(runtime);
    assert!(finished.recv().await.is_some());
    assert!(tokio::time::timeout(SECOND, finished.recv()).await.unwrap().is_none());
}

#[tokio::test]
async fn a_call_and_its_children_outlive_the_last_handle_of_their_runtime() {
    let tool = tower_tool::tool_fn(|call: ToolCall| async move {
        match call.parent_id() {
            None => call.execute_child(at("child")).await,
            Some(_) => Ok(ToolOutput::text("from the child")),
        }
    });
    let (runtime, events) = bare(tool).await;
    let running = runtime.execute(call());
    drop(runtime);
    assert_eq!(running.await.unwrap().to_text(), "from the child");
    assert_eq!(count(&events, "tool.finished"), 2);
}

#[tokio::test(start_paused = true)]
async fn promise_11_a_disposal_that_is_dropped_still_cleans_up() {
    let (runtime, events) = bare(MockTool::new()).await;
    let log = Log::default();
    let cleaned = log.clone();
    let plugin = plugin_fn("p", |scope| async move {
        scope.on_dispose(async move {
            tokio::time::sleep(SECOND).await;
            cleaned.push("cleaned");
            Ok(())
        });
        Ok(())
    });
    let scope = runtime.add_plugin(plugin).await.unwrap();
    assert!(futures::FutureExt::now_or_never(scope.dispose()).is_none());
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!((log.entries(), count(&events, "plugin.dispose")), (vec!["cleaned".into()], 1));
}
