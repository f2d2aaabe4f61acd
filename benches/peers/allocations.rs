//! The allocations of one call in each library, its request and its result included.

mod stacks;

use stacks::*;

fn main() {
    let executor = executor();
    for work in [Work::Instant, Work::Waits] {
        let runtime = executor.block_on(runtime(work));
        count(&executor, work, "tower-tool", ours(&runtime));
        count(&executor, work, "our layers alone", our_layers(work));
        count(&executor, work, "tower by hand", by_hand(work));
        count(&executor, work, "tower-mcp", tower_mcp(work));
        count(&executor, work, "synaptic-middleware", synaptic(work));
    }
}

fn count(executor: &tokio::runtime::Runtime, work: Work, name: &str, call: impl AsyncFn()) {
    executor.block_on(call());
    let counted = allocation_counter::measure(|| executor.block_on(call()));
    let name = format!("{work:?}/{name}");
    println!("{name:30} {:3} allocations {:6} bytes", counted.count_total, counted.bytes_total);
}
