//! The time of one call: beside the peers, and as layers, tools, subscribers, sessions and threads
//! are added.
//!
//! Criterion times each case. A machine's speed drifts between cases, so the ratios at the end come
//! from rounds in which all cases take turns.

mod stacks;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use criterion::Criterion;
use futures::StreamExt;
use stacks::*;
use tower_tool::{Principal, Runtime, ToolCall};

/// Shows how much of the watched call's cost is the system allocator's.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 101;
const CALLS_IN_A_TURN: u64 = 20_000;
const OURS: &str = "Instant/tower-tool";

/// Makes that many calls and gives their time.
type Case<'a> = Box<dyn Fn(u64) -> Duration + 'a>;

fn repeated<'a>(call: impl AsyncFn() + 'a) -> Case<'a> {
    let executor = executor();
    Box::new(move |calls| {
        let began = Instant::now();
        executor.block_on(async {
            for _ in 0..calls {
                call().await;
            }
        });
        began.elapsed()
    })
}

fn on_threads<'a, F: AsyncFn()>(threads: u64, call: impl Fn() -> F + Sync + 'a) -> Case<'a> {
    Box::new(move |calls| {
        let began = Instant::now();
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| repeated(call())(calls / threads));
            }
        });
        began.elapsed()
    })
}

fn with_principal(runtime: &Runtime) -> impl AsyncFn() {
    let principal = Principal::new("u-17").with_group("finance").with_attribute("tenant", "acme");
    async move || {
        let call = ToolCall::new("read", input()).with_principal(principal.clone());
        black_box(runtime.execute(call).await.unwrap());
    }
}

/// Opens `live` sessions in a runtime of their own, and gives the calls to `busy` of them in turn.
/// If `watched`, each session has a subscriber, which is read after each of its calls.
async fn in_sessions(live: usize, busy: usize, watched: bool) -> impl AsyncFn() + use<> {
    let runtime = runtime(Work::Instant).await;
    let mut sessions = Vec::new();
    for user in 0..live {
        let session = runtime.session_for(Principal::new(format!("u-{user}"))).await.unwrap();
        let events = watched.then(|| RefCell::new(session.events().subscribe("tool.*")));
        sessions.push((session, events));
    }
    let turns = RefCell::new((0..busy).cycle());
    async move || {
        let (session, events) = &sessions[turns.borrow_mut().next().unwrap()];
        black_box(session.execute(ToolCall::new("read", input())).await.unwrap());
        while events.as_ref().is_some_and(|events| events.borrow_mut().try_recv().is_some()) {}
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let setup = executor();
    let [plain, crowded, popular, watched] =
        [(); 4].map(|()| setup.block_on(runtime(Work::Instant)));
    let waiting = setup.block_on(runtime(Work::Waits));
    let [ten, hundred] = [10, 100].map(|layers| setup.block_on(from_fn_layers(layers)));
    for n in 1..1000 {
        crowded.add_tool(tool(&format!("tool_{n}"), Work::Instant)).unwrap();
    }
    let _others: Vec<_> = (0..1000).map(|_| popular.events().subscribe("llm.*")).collect();
    let mut events = watched.events().subscribe("*");
    let reader =
        thread::spawn(move || (executor().block_on(events.by_ref().count()), events.dropped()));

    let mut cases = BTreeMap::<String, Case>::new();
    let mut pairs = Vec::new();
    for (work, runtime) in [(Work::Instant, &plain), (Work::Waits, &waiting)] {
        let name = |library| format!("{work:?}/{library}");
        cases.insert(name("tower-tool"), repeated(ours(runtime)));
        cases.insert(name("our layers alone"), repeated(our_layers(work)));
        for (peer, case) in [
            ("tower by hand", repeated(by_hand(work))),
            ("tower-mcp", repeated(tower_mcp(work))),
            ("synaptic-middleware", repeated(synaptic(work))),
        ] {
            cases.insert(name(peer), case);
            pairs.extend(["tower-tool", "our layers alone"].map(|ours| (name(ours), name(peer))));
        }
    }
    let sessions = |live, busy, watched| repeated(setup.block_on(in_sessions(live, busy, watched)));
    for (name, case, base) in [
        ("a principal", repeated(with_principal(&plain)), Some(OURS)),
        ("1 session", sessions(1, 1, false), Some(OURS)),
        ("10,000 sessions, 1 busy", sessions(10_000, 1, false), Some("1 session")),
        ("10,000 sessions in turn", sessions(10_000, 10_000, false), Some("1 session")),
        ("1 watched session", sessions(1, 1, true), None),
        ("1,000 watched, 1 busy", sessions(1000, 1, true), Some("1 watched session")),
        ("1,000 watched in turn", sessions(1000, 1000, true), Some("1 watched session")),
        ("1,000 tools", repeated(ours(&crowded)), Some(OURS)),
        ("1,000 other subscribers", repeated(ours(&popular)), Some(OURS)),
        ("watched", repeated(ours(&watched)), Some(OURS)),
        ("1 thread", on_threads(1, || ours(&plain)), Some("2 threads")),
        ("2 threads", on_threads(2, || ours(&plain)), None),
        // These share nothing, so they show what a second core of this machine can give.
        ("1 thread, apart", on_threads(1, || tower_mcp(Work::Instant)), Some("2 threads, apart")),
        ("2 threads, apart", on_threads(2, || tower_mcp(Work::Instant)), None),
        ("100 from_fn", repeated(ours(&hundred)), Some("10 from_fn")),
        ("10 from_fn", repeated(ours(&ten)), None),
    ] {
        cases.insert(name.into(), case);
        pairs.extend(base.map(|base| (name.into(), base.into())));
    }

    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for (name, case) in &cases {
        criterion.bench_function(name, |bencher| bencher.iter_custom(case));
    }

    let nanoseconds =
        |case: &Case| case(CALLS_IN_A_TURN).as_nanos() as f64 / CALLS_IN_A_TURN as f64;
    let round = |_| cases.iter().map(|(name, case)| (name, nanoseconds(case))).collect();
    let rounds: Vec<BTreeMap<_, _>> = (0..ROUNDS).map(round).collect();
    for (name, base) in &pairs {
        let [time, other] = [name, base].map(|name| median(rounds.iter().map(|round| round[name])));
        let ratio = median(rounds.iter().map(|round| round[name] / round[base]));
        println!("{name:26} {time:6.0} ns = {ratio:5.2} x {other:6.0} ns  {base}");
    }
    setup.block_on(watched.shutdown());
    let (received, dropped) = reader.join().unwrap();
    println!("the watcher received {received} events and lost {dropped}");
}
