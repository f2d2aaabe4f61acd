use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Label, Unit, counter, describe_counter, describe_histogram, histogram};
use tower::BoxError;

use crate::event::payload::{
    ApprovalResolved, EventsDropped, Payload, PermissionDenied, ToolFailed, ToolFinished,
};
use crate::event::{Event, Events};
use crate::{Plugin, Registration, Scope};

const CALLS: &str = "tower_tool_calls_total";
const DURATION: &str = "tower_tool_call_duration_seconds";
/// As OpenTelemetry's GenAI conventions name it.
const GEN_AI_DURATION: &str = "gen_ai.execute_tool.duration";
const DENIALS: &str = "tower_tool_denials_total";
const WAITS: &str = "tower_tool_approval_wait_seconds";
const LOST: &str = "tower_tool_events_lost_total";

/// The label of all that has none of its own.
const OTHER: &str = "other";
const MAX_LABEL_BYTES: usize = 200;

/// Counters and histograms through the [`metrics`](https://docs.rs/metrics) crate, version 0.25.
///
/// They go to the global recorder, so install an exporter before the runtime starts.
///
/// | Name | Labels |
/// |---|---|
/// | `tower_tool_calls_total` | `tool`, `outcome` |
/// | `tower_tool_call_duration_seconds` | `tool` |
/// | `gen_ai.execute_tool.duration` | `gen_ai.tool.name`, `gen_ai.tool.type`, `error.type` |
/// | `tower_tool_denials_total` | `rule` |
/// | `tower_tool_approval_wait_seconds` | `answer` |
/// | `tower_tool_events_lost_total` | `observer`: `metrics` or `journal` |
///
/// A model can invent tool names, so labels are [bounded](Self::max_labels) and the rest count as
/// `other`.
///
/// ```
/// use tower_tool::{Runtime, plugins::Metrics};
///
/// let builder = Runtime::builder().plugin(Metrics::new());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Metrics {
    max_labels: usize,
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl Metrics {
    /// Makes the plugin, with up to 100 labels of each kind.
    pub fn new() -> Self {
        Self { max_labels: 100 }
    }

    /// Sets how many rules get a label of their own, and how many tools that have succeeded. As many
    /// again are for tools that have only failed, so invented names cannot crowd out real ones.
    pub fn max_labels(self, max_labels: usize) -> Self {
        Self { max_labels }
    }

    /// Measures `events`: those of a running runtime, or of a stack without one.
    pub fn attach(self, events: &Events) -> Registration {
        describe_counter!(CALLS, "Tool calls that have ended.");
        describe_histogram!(
            DURATION,
            Unit::Seconds,
            "The time of a call, with any wait for approval."
        );
        describe_histogram!(GEN_AI_DURATION, Unit::Seconds, "The duration of a tool call.");
        describe_counter!(DENIALS, "Calls that a rule, a guard or a person refused.");
        describe_histogram!(WAITS, Unit::Seconds, "The time that a question waited for a person.");
        describe_counter!(LOST, "Events that an observer did not get or could not write.");
        let labels = || Labels { known: HashSet::new(), max: self.max_labels };
        let mut meter = Meter { working: labels(), failing: labels(), rules: labels() };
        let names =
            [ToolFinished::NAME, ToolFailed::NAME, PermissionDenied::NAME, ApprovalResolved::NAME];
        events.on(names, move |event| meter.measure(&event))
    }
}

impl Plugin for Metrics {
    fn name(&self) -> &str {
        "metrics"
    }

    async fn setup(self, scope: Scope) -> Result<(), BoxError> {
        self.attach(scope.events());
        Ok(())
    }
}

struct Meter {
    working: Labels,
    failing: Labels,
    rules: Labels,
}

impl Meter {
    fn measure(&mut self, event: &Event) {
        if let Some(finished) = event.payload::<ToolFinished>() {
            let name = finished.tool();
            let tool = self.working.admit(name).or_else(|| self.failing.find(name));
            measure_call(tool, None, finished.duration());
        } else if let Some(failed) = event.payload::<ToolFailed>() {
            let (name, kind) = (failed.tool(), failed.kind());
            let may_exist = kind != crate::ErrorKind::UnknownTool;
            let tool =
                self.working.find(name).or_else(|| may_exist.then(|| self.failing.admit(name))?);
            measure_call(tool, Some(kind.as_str()), failed.duration());
        } else if let Some(denied) = event.payload::<PermissionDenied>() {
            let rule = denied.rule().and_then(|rule| self.rules.admit(rule));
            counter!(DENIALS, "rule" => rule.unwrap_or_else(|| OTHER.into())).increment(1);
        } else if let Some(resolved) = event.payload::<ApprovalResolved>() {
            // It has parsed, so it is one of the few names of `Resolution`.
            if let Some(answer) =
                event.data()["answer"].as_str().filter(|answer| *answer != "automatic")
                && !resolved.includes_run()
            {
                histogram!(WAITS, "answer" => answer.to_owned()).record(resolved.waited());
            }
        } else if let Some(dropped) = event.payload::<EventsDropped>() {
            counter!(LOST, "observer" => "metrics").increment(dropped.count());
        }
    }
}

fn measure_call(tool: Option<Arc<str>>, error: Option<&'static str>, duration: Duration) {
    let tool = tool.unwrap_or_else(|| OTHER.into());
    counter!(CALLS, "tool" => tool.clone(), "outcome" => error.unwrap_or("succeeded")).increment(1);
    let mut labels = vec![
        Label::new("gen_ai.tool.name", tool.clone()),
        Label::new("gen_ai.tool.type", "function"),
    ];
    labels.extend(error.map(|kind| Label::new("error.type", kind)));
    histogram!(GEN_AI_DURATION, labels).record(duration);
    histogram!(DURATION, "tool" => tool).record(duration);
}

/// The first names that were seen.
struct Labels {
    known: HashSet<Arc<str>>,
    max: usize,
}

impl Labels {
    fn find(&self, name: &str) -> Option<Arc<str>> {
        self.known.get(name).cloned()
    }

    fn admit(&mut self, name: &str) -> Option<Arc<str>> {
        if self.known.len() < self.max
            && name.len() <= MAX_LABEL_BYTES
            && !self.known.contains(name)
        {
            self.known.insert(name.into());
        }
        self.find(name)
    }
}
