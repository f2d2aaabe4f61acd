use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Report;
use super::screen::section;
use super::table::Column::{Number, Text};
use super::table::{Table, count, money, time};

const TOOL_ROWS: usize = 8;

/// Two runs side by side: which made fewer calls, and which wasted less?
///
/// Each difference is B minus A. `Display` and `Serialize` give what `tower-tool diff` and its
/// `--json` do.
///
/// ```no_run
/// use tower_tool::journal::{Comparison, Report};
///
/// println!("{}", Comparison::new(&Report::read("old-prompt.jsonl")?, &Report::read("new-prompt.jsonl")?));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    calls: Pair,
    failures: Pair,
    repeated_calls: Pair,
    unfinished_calls: Pair,
    total_time_us: Pair,
    call_time_us: Pair,
    waiting_for_people_us: Pair,
    model_responses: Pair,
    input_tokens: Pair,
    output_tokens: Pair,
    cost: Pair<f64>,
    lost_events: Pair,
    damaged_lines: Pair,
    calls_by_tool: BTreeMap<String, Pair>,
}

/// One figure of both runs, where they have it.
#[derive(Clone, Copy, Debug, Serialize)]
struct Pair<T = i64> {
    a: Option<T>,
    b: Option<T>,
    difference: Option<T>,
}

impl<T: Copy + std::ops::Sub<Output = T>> Pair<T> {
    fn new(a: Option<T>, b: Option<T>) -> Self {
        Self { a, b, difference: a.zip(b).map(|(a, b)| b - a) }
    }
}

impl Pair {
    fn whole(a: Option<u64>, b: Option<u64>) -> Self {
        let signed = |number: u64| number.try_into().unwrap_or(i64::MAX);
        Self::new(a.map(signed), b.map(signed))
    }

    fn show(self, table: &mut Table<5>, label: &str, unit: fn(u64) -> String) {
        let real = |number: Option<i64>| number.map(|number| number as f64);
        Pair::new(real(self.a), real(self.b)).show(table, label, |number| unit(number as u64));
    }

    fn is_zero(self) -> bool {
        self.a == Some(0) && self.b == Some(0)
    }
}

impl Pair<f64> {
    fn show(self, table: &mut Table<5>, label: &str, unit: impl Fn(f64) -> String) {
        let figure = |number: Option<f64>| number.map_or("unknown".into(), &unit);
        let (difference, percent) = match self.difference.zip(self.a) {
            None => Default::default(),
            Some((0.0, _)) => ("0".into(), String::new()),
            Some((by, a)) => (
                format!("{}{}", if by < 0.0 { '-' } else { '+' }, unit(by.abs())),
                if a > 0.0 && by.abs() / a > 0.005 {
                    format!("{:+.0}%", by / a * 100.0)
                } else {
                    String::new()
                },
            ),
        };
        table.row([label, &figure(self.a), &figure(self.b), &difference, &percent]);
    }
}

impl Comparison {
    /// Compares run `b` with run `a`. Costs are compared if both reports have one.
    pub fn new(a: &Report, b: &Report) -> Self {
        let pair = |figure: fn(&Report) -> u64| Pair::whole(Some(figure(a)), Some(figure(b)));
        let mut by_tool = BTreeMap::<_, [u64; 2]>::new();
        for (side, report) in [a, b].into_iter().enumerate() {
            for tool in &report.tools {
                by_tool.entry(tool.tool.clone()).or_default()[side] = tool.calls;
            }
        }
        Self {
            calls: pair(Report::calls),
            failures: pair(Report::failures),
            repeated_calls: Pair::whole(a.repeated_calls, b.repeated_calls),
            unfinished_calls: pair(Report::unfinished_calls),
            total_time_us: pair(|run| run.total_time_us),
            call_time_us: pair(|run| run.call_time_us),
            waiting_for_people_us: pair(|run| run.waiting_for_people.total_us),
            model_responses: pair(Report::responses),
            input_tokens: pair(|run| run.usage().input_tokens()),
            output_tokens: pair(|run| run.usage().output_tokens()),
            cost: Pair::new(a.cost, b.cost),
            lost_events: pair(Report::lost_events),
            damaged_lines: pair(|run| run.damaged_lines.count),
            calls_by_tool: by_tool
                .into_iter()
                .map(|(tool, [a, b])| (tool, Pair::whole(Some(a), Some(b))))
                .collect(),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new([Text(24), Number, Number, Number, Number]);
        table.row(["", "A", "B", "B - A", ""]);
        self.calls.show(&mut table, "Calls", count);
        self.failures.show(&mut table, "Failures", count);
        self.repeated_calls.show(&mut table, "Repeated calls", count);
        self.total_time_us.show(&mut table, "Total time", time);
        self.call_time_us.show(&mut table, "Time in calls", time);
        self.waiting_for_people_us.show(&mut table, "Waiting for people", time);
        self.model_responses.show(&mut table, "Model responses", count);
        self.input_tokens.show(&mut table, "Tokens in", count);
        self.output_tokens.show(&mut table, "Tokens out", count);
        if self.cost.a.or(self.cost.b).is_some() {
            self.cost.show(&mut table, "Cost", money);
        }
        let mishaps = [
            ("Unfinished", self.unfinished_calls),
            ("Lost events", self.lost_events),
            ("Damaged lines", self.damaged_lines),
        ];
        for (label, pair) in mishaps.into_iter().filter(|(_, pair)| !pair.is_zero()) {
            pair.show(&mut table, label, count);
        }
        let mut screen = table.to_string();

        let mut tools: Vec<_> = self.calls_by_tool.iter().collect();
        tools.sort_by_key(|(_, calls)| Reverse(calls.difference.map(i64::unsigned_abs)));
        let mut table = Table::new([Text(24), Number, Number, Number, Number]);
        table.row(["Calls by tool", "A", "B", "B - A", ""]);
        for (tool, calls) in tools.iter().take(TOOL_ROWS) {
            calls.show(&mut table, tool, count);
        }
        section(&mut screen, &table, tools.len(), TOOL_ROWS)?;
        f.write_str(screen.trim_end())
    }
}
