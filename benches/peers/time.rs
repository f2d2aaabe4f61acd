//! The time of one call: beside the peers, and as layers, tools, subscribers and threads are added.
//! Ends with the ratios of the medians.

mod stacks;

use std::collections::HashMap;
use std::thread;
use std::time::{Duration, Instant};

use criterion::Criterion;
use futures::StreamExt;
use stacks::*;

struct Bench {
    criterion: Criterion,
    nanoseconds: HashMap<String, f64>,
}

impl Bench {
    /// `run` makes that many calls and gives their time.
    fn custom(&mut self, name: &str, mut run: impl FnMut(u64) -> Duration) {
        let mut samples = Vec::new();
        self.criterion.bench_function(name, |bencher| {
            bencher.iter_custom(|calls| {
                let took = run(calls);
                samples.push(took.as_nanos() as f64 / calls as f64);
                took
            });
        });
        // The earlier ones are the warm-up.
        let mut samples = samples.split_off(samples.len().saturating_sub(SAMPLES));
        samples.sort_by(f64::total_cmp);
        if let Some(median) = samples.get(samples.len() / 2) {
            self.nanoseconds.insert(name.into(), *median);
        }
    }

    fn time(&mut self, name: &str, call: impl AsyncFn()) {
        let executor = executor();
        self.custom(name, |calls| executor.block_on(repeat(calls, &call)));
    }

    fn compare(&self, name: &str, base: &str) {
        if let (Some(time), Some(other)) = (self.nanoseconds.get(name), self.nanoseconds.get(base)) {
            println!("{name:26} {time:7.0} ns = {:5.2} x {other:6.0} ns  {base}", time / other);
        }
    }
}

const SAMPLES: usize = 50;
const OURS: &str = "Instant/tower-tool";

async fn repeat(calls: u64, call: impl AsyncFn()) -> Duration {
    let began = Instant::now();
    for _ in 0..calls {
        call().await;
    }
    began.elapsed()
}

fn main() {
    let criterion = Criterion::default()
        .sample_size(SAMPLES)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let mut bench = Bench { criterion, nanoseconds: HashMap::new() };
    let setup = executor();
    let plain = || setup.block_on(runtime(Work::Instant));

    for work in [Work::Waits, Work::Instant] {
        bench.time(&format!("{work:?}/tower-mcp"), tower_mcp(work));
        bench.time(&format!("{work:?}/synaptic-middleware"), synaptic(work));
        bench.time(&format!("{work:?}/tower by hand"), by_hand(work));
        bench.time(&format!("{work:?}/tower-tool"), ours(&setup.block_on(runtime(work))));
    }

    let crowded = plain();
    for n in 1..1000 {
        crowded.add_tool(tool(&format!("tool_{n}"), Work::Instant)).unwrap();
    }
    bench.time("1,000 tools", ours(&crowded));

    let popular = plain();
    let _others: Vec<_> = (0..1000).map(|_| popular.events().subscribe("llm.*")).collect();
    bench.time("1,000 other subscribers", ours(&popular));

    let watched = plain();
    let mut events = watched.events().subscribe("*");
    let reader = thread::spawn(move || {
        let received = executor().block_on(events.by_ref().count());
        (received, events.dropped())
    });
    bench.time("watched", ours(&watched));
    setup.block_on(watched.shutdown());
    let (received, dropped) = reader.join().unwrap();

    let shared = plain();
    for threads in [1, 2] {
        bench.custom(&format!("{threads} thread(s)"), |calls| {
            let began = Instant::now();
            thread::scope(|scope| {
                for _ in 0..threads {
                    scope.spawn(|| executor().block_on(repeat(calls / threads, ours(&shared))));
                }
            });
            began.elapsed()
        });
    }

    for layers in [10, 100] {
        bench.time(&format!("{layers} from_fn"), ours(&setup.block_on(from_fn_layers(layers))));
    }

    for work in [Work::Instant, Work::Waits] {
        for peer in ["tower by hand", "tower-mcp", "synaptic-middleware"] {
            bench.compare(&format!("{work:?}/tower-tool"), &format!("{work:?}/{peer}"));
        }
    }
    for name in ["1,000 tools", "1,000 other subscribers", "watched"] {
        bench.compare(name, OURS);
    }
    bench.compare("1 thread(s)", "2 thread(s)");
    bench.compare("100 from_fn", "10 from_fn");
    println!("the watcher received {received} events and lost {dropped}");
}
