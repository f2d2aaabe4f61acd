//! Metrics. A process has one recorder, so this is one test.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use metrics::{
    Counter, CounterFn, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, SharedString, Unit,
};
use tower_tool::layer::PermissionLayer;
use tower_tool::plugins::Metrics;
use tower_tool::policy::{Answer, ApprovalRequest, Decision};
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, Tool, ToolCall};

use crate::journal::support::{Scratch, as_child, call, child_argument};

/// The value of each counter, and the number of samples of each histogram.
static SERIES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

struct Series(String);

impl Series {
    fn of(key: &Key) -> Arc<Self> {
        let labels: Vec<_> =
            key.labels().map(|label| format!("{}={}", label.key(), label.value())).collect();
        Arc::new(Self(format!("{} {}", key.name(), labels.join(" "))))
    }
}

impl CounterFn for Series {
    fn increment(&self, value: u64) {
        *SERIES.lock().unwrap().entry(self.0.clone()).or_default() += value;
    }

    fn absolute(&self, value: u64) {
        SERIES.lock().unwrap().insert(self.0.clone(), value);
    }
}

impl HistogramFn for Series {
    fn record(&self, _: f64) {
        self.increment(1);
    }
}

struct Recorder;

impl metrics::Recorder for Recorder {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(Series::of(key))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Series::of(key))
    }
}

#[tokio::test]
async fn calls_denials_waits_and_losses_are_counted_under_bounded_labels() {
    if child_argument().is_none() {
        return assert!(as_child("").status().unwrap().success());
    }
    assert!(metrics::set_global_recorder(Recorder).is_ok());
    let policy = |call: &ToolCall| match call.name() {
        "read" | "missing" => Decision::allow(),
        "write" => Decision::ask("it writes"),
        other => Decision::deny("no").with_rule(format!("not-{other}")),
    };
    let file = Scratch::new();
    let journal = file.journal().topic("tool.finished");
    file.remove_folder();
    let runtime = Runtime::builder()
        .journal(journal)
        .plugin(Metrics::new().max_labels(2))
        .layer(PermissionLayer::new(policy).approver(|_: ApprovalRequest| async { Answer::Once }))
        .tools(["read", "write"].map(|name| Tool::new(name, MockTool::new())));
    let runtime = runtime.start().await.unwrap();
    let invented = (0..500).map(|n| format!("x{n}"));
    for name in invented.chain(["read", "read", "write", "missing"].map(Into::into)) {
        let _ = runtime.execute(call(&name)).await;
    }
    runtime.shutdown().await;

    let series = SERIES.lock().unwrap().clone();
    for (name, expected) in [
        ("calls_total tool=read outcome=succeeded", 2),
        ("calls_total tool=x0 outcome=denied", 1),
        ("calls_total tool=other outcome=denied", 498),
        ("calls_total tool=other outcome=unknown_tool", 1),
        ("call_duration_seconds tool=write", 1),
        ("denials_total rule=not-x1", 1),
        ("denials_total rule=other", 498),
        ("approval_wait_seconds answer=once", 1),
        ("events_lost_total observer=journal", 3),
    ] {
        assert_eq!(
            series.get(&format!("tower_tool_{name}")),
            Some(&expected),
            "{name}: {series:?}"
        );
    }
    for (tool, error, expected) in [("read", "", 2), ("other", " error.type=denied", 498)] {
        let name = format!(
            "gen_ai.execute_tool.duration gen_ai.tool.name={tool} gen_ai.tool.type=function{error}"
        );
        assert_eq!(series.get(&name), Some(&expected), "{name}: {series:?}");
    }
    assert_eq!(series.len(), 22, "{series:?}");
}
