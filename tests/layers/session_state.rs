//! What layers remember of a session. The public cases run in memory here, and the store's tests
//! run them on both databases.

use futures::future::try_join_all;
use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_tool::event::payload::CloseReason;
use tower_tool::layer::{
    BoxLayer, BudgetLayer, Next, RedactLayer, RepeatLayer, TruncateLayer, from_fn,
};
use tower_tool::testing::MockTool;
use tower_tool::{
    ErrorKind, Principal, Runtime, RuntimeBuilder, Session, SessionState, Tool, ToolCall,
    ToolOutput,
};

use crate::layers::support::*;

/// Where state is kept.
pub trait Place {
    /// What the next runtime starts from.
    fn builder(&self) -> RuntimeBuilder;

    /// The next runtime's layer. In memory that is a clone of `first`, and otherwise a new one, as
    /// another process would have.
    fn next<L: Clone>(&self, first: &L, new: impl Fn() -> L) -> L;

    fn counting(&self, budget: BudgetLayer, name: &str) -> BudgetLayer;
}

struct InMemory;

impl Place for InMemory {
    fn builder(&self) -> RuntimeBuilder {
        Runtime::builder()
    }

    fn next<L: Clone>(&self, first: &L, _: impl Fn() -> L) -> L {
        first.clone()
    }

    fn counting(&self, budget: BudgetLayer, _: &str) -> BudgetLayer {
        budget
    }
}

/// Notes each tool's name after it has run, and answers with all the names so far.
pub fn noting() -> BoxLayer {
    let names = SessionState::<String>::new("names");
    BoxLayer::new(from_fn(move |call: ToolCall, next: Next| async move {
        names.read(&call, |_| ()).await?;
        next.run(call.clone()).await?;
        let note = |names: &mut String| {
            names.push_str(call.name());
            ToolOutput::text(names.clone())
        };
        names.update(&call, note).await
    }))
}

async fn start(place: &impl Place, layer: BoxLayer) -> Runtime {
    let long = format!("API_KEY={}\n{}", noise(32), "line\n".repeat(500));
    let tools = [Tool::new("read", saying(&long)), Tool::new("a", MockTool::new())];
    place.builder().layer(layer).tools(tools).fallback(MockTool::new()).start().await.unwrap()
}

async fn send(session: &Session, tool: &str) -> String {
    text(&session.execute(call(tool)).await)
}

/// Closes `count` new sessions, in each of which `tool` was called.
pub async fn close_sessions(runtime: &Runtime, tool: &str, count: usize) {
    for _ in 0..count {
        let session = runtime.session().await.unwrap();
        session.execute(call(tool)).await.unwrap();
        session.close(CloseReason::Finished).await;
    }
}

pub async fn a_fork_gets_the_state_of_that_moment(place: impl Place) {
    let layer = noting();
    let runtime = start(&place, layer.clone()).await;
    let parent = runtime.session().await.unwrap();
    send(&parent, "a").await;
    let (child, idle) = (parent.fork().await.unwrap(), parent.fork().await.unwrap());
    assert_eq!(send(&parent, "b").await, "ab");
    let of_idle = idle.fork().await.unwrap();
    assert_eq!(send(&child, "c").await, "ac");
    let grandchild = child.fork().await.unwrap();
    assert_eq!(send(&child, "d").await, "acd");
    assert_eq!(send(&grandchild, "e").await, "ace");
    assert_eq!(send(&of_idle, "f").await, "af");
    assert_eq!(send(&parent, "g").await, "abg");
    runtime.shutdown().await;

    let other = start(&place, place.next(&layer, noting)).await;
    assert_eq!(send(&other.session_with_id(idle.id().clone()).await.unwrap(), "h").await, "ah");
    assert_eq!(send(&other.session().await.unwrap(), "i").await, "i");
}

pub async fn a_session_that_is_opened_again_finds_its_state_and_passes_it_on(place: impl Place) {
    let layer = noting();
    let runtime = start(&place, layer.clone()).await;
    for expected in ["a", "aa"] {
        let session = runtime.session_with_id("s").await.unwrap();
        assert_eq!(send(&session, "a").await, expected);
        session.close(CloseReason::Finished).await;
    }
    // No call has passed this runtime's layer when it forks.
    let other = start(&place, place.next(&layer, noting)).await;
    let session = other.session_with_id("s").await.unwrap();
    let fork = session.fork().await.unwrap();
    assert_eq!([send(&session, "b").await, send(&fork, "c").await], ["aab", "aac"]);
}

pub async fn principals_that_share_a_session_id_are_apart(place: impl Place) {
    let runtime = start(&place, noting()).await;
    let member = |id, tenant| Principal::new(id).with_attribute("tenant", tenant);
    for (principal, tool, expected) in [
        (member("u-1", "acme"), "a", "a"),
        (member("u-2", "acme"), "b", "b"),
        (member("u-1", "globex"), "c", "c"),
        (member("u-1", "acme").with_group("finance"), "d", "ad"),
    ] {
        let session = runtime.session_with_id_for("s", principal).await.unwrap();
        assert_eq!(send(&session, tool).await, expected);
    }
    let session = runtime.session_with_id("s").await.unwrap();
    assert_eq!(send(&session, "e").await, "e");
    let fork = session.fork().await.unwrap();
    assert_eq!(text(&fork.execute(call("f").with_principal(member("u-2", "acme"))).await), "bf");
}

pub async fn parallel_calls_lose_no_change(place: impl Place) {
    let layer = noting();
    let mut calls = Vec::new();
    for _ in 0..4 {
        let runtime = start(&place, place.next(&layer, noting)).await;
        let send = |_| tokio::spawn(runtime.execute(call("a").with_session_id("s")));
        calls.extend((0..10).map(send));
    }
    let mut lengths =
        Vec::from_iter(try_join_all(calls).await.unwrap().iter().map(|result| text(result).len()));
    lengths.sort_unstable();
    assert_eq!(lengths, Vec::from_iter(1..=40));
}

pub async fn markers_are_refused_after_a_fork_and_a_resume(place: impl Place) {
    let new = || BoxLayer::new((TruncateLayer::new(500), RedactLayer::new()));
    let layer = new();
    let runtime = start(&place, layer.clone()).await;
    let parent = runtime.session().await.unwrap();
    let early = parent.fork().await.unwrap();
    let shown = send(&parent, "read").await;
    let late = parent.fork().await.unwrap();
    runtime.shutdown().await;

    let (write, layer) = (MockTool::new(), place.next(&layer, new));
    let other = place.builder().layer(layer).fallback(write.clone()).start().await.unwrap();
    let denied = Some(ErrorKind::Denied);
    for (session, expected) in [(parent, denied), (late, denied), (early, None)] {
        let session = other.session_with_id(session.id().clone()).await.unwrap();
        for line in shown.lines().filter(|line| line.contains('[')) {
            let result = session.execute(ToolCall::new("write", json!({"text": line}))).await;
            assert_eq!(kind(&result), expected, "{line}");
        }
    }
    assert_eq!(write.call_count(), 2);
}

pub async fn neither_a_fork_nor_a_resume_starts_a_budget_afresh(place: impl Place) {
    let budgets: [fn() -> BudgetLayer; 3] = [
        || BudgetLayer::total(3),
        || BudgetLayer::total(3).per_tool(),
        || BudgetLayer::rate(3, 3600 * SECOND).per_session(),
    ];
    let left = async |session: &Session| {
        let results = session.batch(vec![call("a"); 3]).await;
        results.iter().filter(|result| result.is_ok()).count()
    };
    for (number, budget) in budgets.into_iter().enumerate() {
        let new = || BoxLayer::new(place.counting(budget(), &number.to_string()));
        let layer = new();
        let runtime = start(&place, layer.clone()).await;
        assert_eq!(send(&runtime.session_with_id("s").await.unwrap(), "a").await, "ok");
        runtime.shutdown().await;

        let other = start(&place, place.next(&layer, new)).await;
        let session = other.session_with_id("s").await.unwrap();
        let fork = session.fork().await.unwrap();
        assert_eq!([left(&session).await, left(&fork).await], [2, 2], "{number}");
        assert_eq!(left(&fork.fork().await.unwrap()).await, 0);
        assert_eq!(left(&other.session().await.unwrap()).await, 3);
    }
}

pub async fn a_loop_goes_on_after_a_resume(place: impl Place) {
    let new = || BoxLayer::new(RepeatLayer::new().refuse_at(2));
    let layer = new();
    for expected in [None, Some(ErrorKind::Denied)] {
        let runtime = start(&place, place.next(&layer, new)).await;
        let session = runtime.session_with_id("s").await.unwrap();
        assert_eq!(kind(&session.execute(call("a")).await), expected);
        runtime.shutdown().await;
    }
}

mod in_memory {
    macro_rules! cases {
        ($($case:ident),* $(,)?) => {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn $case() {
                super::$case(super::InMemory).await;
            }
        )*};
    }

    cases!(
        a_fork_gets_the_state_of_that_moment,
        a_session_that_is_opened_again_finds_its_state_and_passes_it_on,
        principals_that_share_a_session_id_are_apart,
        parallel_calls_lose_no_change,
        markers_are_refused_after_a_fork_and_a_resume,
        neither_a_fork_nor_a_resume_starts_a_budget_afresh,
        a_loop_goes_on_after_a_resume,
    );
}

#[tokio::test]
async fn memory_keeps_every_open_session_and_the_last_4096_closed_ones() {
    let layer = noting();
    let (runtime, other) = (start(&InMemory, layer.clone()).await, start(&InMemory, layer).await);
    for id in ["reopened", "shared", "oldest", "last kept"] {
        let session = runtime.session_with_id(id).await.unwrap();
        send(&session, "a").await;
        session.close(CloseReason::Finished).await;
    }
    let reopened = runtime.session_with_id("reopened").await.unwrap();
    let shared = other.session_with_id("shared").await.unwrap();
    runtime.session_with_id("shared").await.unwrap().close(CloseReason::Finished).await;
    close_sessions(&runtime, "a", 4095).await;

    assert_eq!([send(&reopened, "b").await, send(&shared, "b").await], ["ab", "ab"]);
    for (id, expected) in [("last kept", "ab"), ("oldest", "b")] {
        assert_eq!(send(&runtime.session_with_id(id).await.unwrap(), "b").await, expected);
    }
}

#[tokio::test]
async fn a_sessions_budget_is_its_principals_and_is_shared_by_its_callers() {
    let runtime = start(&InMemory, BoxLayer::new(BudgetLayer::total(1))).await;
    let denied = Some(ErrorKind::Denied);
    for (user, expected) in [("u-1", None), ("u-2", None), ("u-1", denied)] {
        let session = runtime.session_with_id_for("s", Principal::new(user)).await.unwrap();
        assert_eq!(kind(&session.execute(call("a")).await), expected);
    }
    let session = runtime.session().await.unwrap();
    for (user, expected) in [("u-1", None), ("u-2", denied)] {
        let result = session.execute(call("a").with_principal(Principal::new(user))).await;
        assert_eq!(kind(&result), expected);
    }
}

#[tokio::test]
async fn a_stack_without_a_runtime_keeps_state_by_the_calls_id() {
    let service = noting().layer(MockTool::new());
    for (session, expected) in [("1", "a"), ("2", "a"), ("1", "aa")] {
        assert_eq!(
            text(&service.clone().oneshot(call("a").with_session_id(session)).await),
            expected
        );
    }
}

#[tokio::test]
async fn a_session_of_another_runtime_does_not_renew_a_budget() {
    let start =
        || Runtime::builder().layer(BudgetLayer::total(1)).fallback(MockTool::new()).start();
    let (ours, theirs) = (start().await.unwrap(), start().await.unwrap());
    let send = || ours.execute(ToolCall::from_json("t", "{}").with_session_id("in both runtimes"));
    send().await.unwrap();

    let _open =
        theirs.session_with_id_for("in both runtimes", Principal::new("u-2")).await.unwrap();
    assert_eq!(send().await.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn a_call_with_the_id_of_its_closed_session_finds_the_budget_spent() {
    let builder = Runtime::builder().layer(BudgetLayer::total(1)).fallback(MockTool::new());
    let (runtime, user) = (builder.start().await.unwrap(), Principal::new("u-1"));
    let session = runtime.session_for(user.clone()).await.unwrap();
    let call =
        ToolCall::from_json("t", "{}").with_session_id(session.id().clone()).with_principal(user);
    session.execute(call.clone()).await.unwrap();
    session.close(CloseReason::Finished).await;

    assert_eq!(runtime.execute(call).await.unwrap_err().kind(), ErrorKind::Denied);
}
