//! A report as one screen of text.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use super::Report;
use super::figures::{SUCCEEDED, Stage, UNKNOWN};
use super::table::Column::{Ends, Number, Rest, Text};
use super::table::{Table, count, money, plural, time};
use super::words::outcome_words;
use crate::journal::Outcome;

const NAME_WIDTH: usize = 22;
const TOOL_ROWS: usize = 8;
const OTHER_ROWS: usize = 3;
const OUTCOMES_IN_A_ROW: usize = 3;
const OUTCOME_ROWS: usize = 4;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut screen = self.totals().to_string();
        self.tools(&mut screen)?;
        self.users(&mut screen)?;
        self.answers(&mut screen)?;
        self.slowest(&mut screen)?;
        self.denials(&mut screen)?;
        self.unenforced(&mut screen)?;
        self.models(&mut screen)?;
        self.unfinished(&mut screen)?;
        self.always_approved(&mut screen)?;
        f.write_str(screen.trim_end())
    }
}

impl Report {
    fn totals(&self) -> Table<2> {
        let mut table = Table::new([Text(NAME_WIDTH), Rest]);
        let runtimes = if self.runtimes > 1 {
            format!(" over {} runtimes", self.runtimes)
        } else {
            String::new()
        };
        table.row(["Total time", &format!("{}{runtimes}", time(self.total_time_us))]);
        let repeated = self
            .repeated_calls
            .map(|calls| format!(", {} repeated", count(calls)))
            .unwrap_or_default();
        table.row([
            "Calls",
            &format!("{} taking {}{repeated}", count(self.calls), time(self.call_time_us)),
        ]);

        if self.replayed_calls > 0 {
            table.row(["Replayed, not run", &count(self.replayed_calls)]);
        }

        let mut outcomes: Vec<_> =
            self.outcomes.iter().map(|(outcome, calls)| (outcome.as_str(), *calls)).collect();
        outcomes.sort_by_key(|&(outcome, calls)| (outcome != SUCCEEDED, Reverse(calls)));
        let unknown = self.unfinished.unknown;
        let open =
            [(UNKNOWN, unknown), (Outcome::Unfinished.as_str(), self.unfinished.count - unknown)];
        outcomes.extend(open.into_iter().filter(|(_, calls)| *calls > 0));
        for (row, outcomes) in outcomes.chunks(OUTCOMES_IN_A_ROW).take(OUTCOME_ROWS).enumerate() {
            let phrases: Vec<_> = outcomes
                .iter()
                .map(|(outcome, calls)| format!("{} {}", count(*calls), outcome_words(outcome)))
                .collect();
            table.row([if row == 0 { "Outcomes" } else { "" }, &phrases.join(", ")]);
        }

        let waiting = self.waiting_for_people;
        let mut waits =
            format!("{} for {}", time(waiting.total_us), plural(waiting.questions, "question"));
        if waiting.untimed > 0 {
            waits += &format!(", {} not timed", count(waiting.untimed));
        }
        table.row(["Waiting for people", &waits]);
        let parked = &self.parked_questions;
        if !parked.is_empty() {
            let figures = [
                (parked.approved, "approved"),
                (parked.declined, "declined"),
                (parked.withdrawn, "withdrawn"),
                (parked.expired, "expired"),
            ];
            let phrases = figures.map(|(number, what)| format!("{} {what}", count(number)));
            table.row(["Parked questions", &phrases.join(", ")]);
        }
        if self.audit_records > 0 {
            table.row(["Audit records", &count(self.audit_records)]);
        }
        let caveat = if self.lost_events > 0 { ", so the figures are incomplete" } else { "" };
        table.row(["Lost events", &format!("{}{caveat}", count(self.lost_events))]);
        if let Some(first) = self.damaged_lines.first.first() {
            table.row([
                "Damaged lines",
                &format!(
                    "{} skipped, first line {}",
                    count(self.damaged_lines.count),
                    first.number()
                ),
            ]);
        }
        table
    }

    fn tools(&self, screen: &mut String) -> fmt::Result {
        let mut table =
            Table::new([Text(NAME_WIDTH), Number, Number, Number, Number, Number, Rest]);
        table.row(["Tool", "Calls", "Errors", "Median", "95th", "Total", "Share of time"]);
        let maybe = |micros: Option<u64>| micros.map_or("-".into(), time);
        for tool in self.tools.iter().take(TOOL_ROWS) {
            let (median, p95) = (maybe(tool.median_us), maybe(tool.p95_us));
            table.row([
                &tool.tool,
                &count(tool.calls),
                &count(tool.failures),
                &median,
                &p95,
                &time(tool.total_us),
                "",
            ]);
        }
        table.add_bars(self.tools.iter().map(|tool| tool.share));
        section(screen, &table, self.tools.len(), TOOL_ROWS)
    }

    fn users(&self, screen: &mut String) -> fmt::Result {
        let mut table = Table::new([Text(NAME_WIDTH), Number, Number, Number, Number, Number]);
        table.row(["User", "Calls", "Errors", "Refused", "Questions", "Total"]);
        for user in self.users.iter().take(TOOL_ROWS) {
            table.row([
                user.user.as_deref().unwrap_or("(none)"),
                &count(user.calls),
                &count(user.failures),
                &count(user.refused),
                &count(user.questions),
                &time(user.total_us),
            ]);
        }
        section(screen, &table, self.users.len(), TOOL_ROWS)
    }

    fn answers(&self, screen: &mut String) -> fmt::Result {
        let people = &self.parked_questions.people;
        let mut table = Table::new([Text(NAME_WIDTH), Number, Number, Rest]);
        table.row(["Answered by", "Approved", "Declined", ""]);
        for person in people.values().take(TOOL_ROWS) {
            let name = person.by.as_deref().unwrap_or("(unnamed)");
            let login = person.unverified_login.as_deref();
            let mark = login.map(|login| format!("unverified, login {login}")).unwrap_or_default();
            table.row([name, &count(person.approved), &count(person.declined), &mark]);
        }
        section(screen, &table, people.len(), TOOL_ROWS)
    }

    /// The rules are not cut at the edge of the screen, since they are there to be copied.
    fn always_approved(&self, screen: &mut String) -> fmt::Result {
        let mut rules =
            "Always approved, and the rules that could replace the questions\n".to_owned();
        for habit in self.always_approved.iter().take(OTHER_ROWS) {
            writeln!(rules, "# Approved {} times.", count(habit.approvals))?;
            writeln!(rules, "{}", habit.rule)?;
        }
        section(screen, &rules, self.always_approved.len(), OTHER_ROWS)
    }

    fn slowest(&self, screen: &mut String) -> fmt::Result {
        let mut table = Table::new([Text(NAME_WIDTH), Number, Text(18), Ends]);
        table.row(["Slowest calls", "Time", "Outcome", "Input"]);
        for slow in self.slowest.iter().take(OTHER_ROWS) {
            table.row([
                &slow.call.tool,
                &time(slow.duration_us),
                &outcome_words(&slow.outcome),
                &slow.call.summary,
            ]);
        }
        section(screen, &table, self.slowest.len().min(OTHER_ROWS), OTHER_ROWS)
    }

    fn denials(&self, screen: &mut String) -> fmt::Result {
        let mut table = Table::new([Text(32), Number, Rest]);
        table.row(["Denials by rule", "Count", "Reason"]);
        for denials in self.denials.iter().take(OTHER_ROWS) {
            table.row([
                denials.rule.as_deref().unwrap_or("(unnamed)"),
                &count(denials.count),
                &denials.reason,
            ]);
        }
        section(screen, &table, self.denials.len(), OTHER_ROWS)
    }

    fn unenforced(&self, screen: &mut String) -> fmt::Result {
        let mut table = Table::new([Text(32), Text(5), Number, Rest]);
        table.row(["Not enforced, by rule", "Would", "Count", "Reason"]);
        for stopped in self.unenforced.iter().take(TOOL_ROWS) {
            let rule = stopped.rule.as_deref().unwrap_or("(unnamed)");
            table.row([rule, &stopped.would_have, &count(stopped.count), &stopped.reason]);
        }
        section(screen, &table, self.unenforced.len(), TOOL_ROWS)
    }

    fn models(&self, screen: &mut String) -> fmt::Result {
        let priced = self.models.iter().any(|used| used.cost.is_some());
        let cost = |cost: Option<f64>| {
            if priced { cost.map_or("no price".into(), money) } else { String::new() }
        };
        let mut table = Table::new([Text(30), Number, Number, Number, Number]);
        table.row([
            "Model",
            "Responses",
            "Tokens in",
            "Tokens out",
            if priced { "Cost" } else { "" },
        ]);
        for used in self.models.iter().take(OTHER_ROWS) {
            table.row([
                &used.model,
                &count(used.responses),
                &count(used.input_tokens),
                &count(used.output_tokens),
                &cost(used.cost),
            ]);
        }
        if self.models.len() > 1 {
            let (tokens, all) = (self.usage(), format!("all {} models", self.models.len()));
            table.row([
                &all,
                &count(self.responses()),
                &count(tokens.input_tokens()),
                &count(tokens.output_tokens()),
                &cost(self.cost),
            ]);
        }
        section(screen, &table, self.models.len().min(OTHER_ROWS), OTHER_ROWS)
    }

    fn unfinished(&self, screen: &mut String) -> fmt::Result {
        let mut table = Table::new([Text(NAME_WIDTH), Text(18), Ends]);
        let title = if self.unfinished.unknown > 0 { "Result unknown" } else { "Unfinished" };
        table.row([title, "Last seen", "Input"]);
        for open in self.unfinished.first.iter().take(OTHER_ROWS) {
            let stage = match open.stage {
                Stage::Requested => "requested",
                Stage::AwaitingApproval => "awaiting approval",
                Stage::Started => "started",
            };
            table.row([&open.call.tool, stage, &open.call.summary]);
        }
        section(screen, &table, self.unfinished.count as usize, OTHER_ROWS)
    }

    pub(super) fn responses(&self) -> u64 {
        self.models.iter().map(|used| used.responses).sum()
    }
}

/// Adds a table that shows up to `shown` of `entries`, unless there are none.
pub(super) fn section(
    screen: &mut String,
    table: &impl fmt::Display,
    entries: usize,
    shown: usize,
) -> fmt::Result {
    if entries > 0 {
        write!(screen, "\n{table}")?;
    }
    if entries > shown {
        writeln!(screen, "and {} more", count((entries - shown) as u64))?;
    }
    Ok(())
}
