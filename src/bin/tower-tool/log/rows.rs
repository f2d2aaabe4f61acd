//! The rows of the table.

use std::io::{self, Write};

use tower_tool::Printable;
use tower_tool::journal::{
    RecordedApproval, RecordedCall, RecordedDecision, RecordedSession, RecordedSettlement,
};
use tower_tool::policy::Effect;
use unicode_width::UnicodeWidthStr;

use crate::journals::{clock, outcome_words};

pub const CALL_HEADING: [&str; 5] = ["Time (UTC)", "User", "Tool", "Outcome", "Input"];
pub const SESSION_HEADING: [&str; 5] = ["Time (UTC)", "User", "Agent", "Version", "Folder"];

/// One row: who did what, how it ended, and who stopped or approved it.
pub fn write_call(out: &mut impl Write, call: &RecordedCall) -> io::Result<()> {
    let mut rest = without_notes(&call.summary());
    if let Some(decision) = call.decision().filter(|decision| decision.effect() != Effect::Allow) {
        rest += &objection(decision);
    }
    if let Some(question) = call.question()
        && let Some(person) = question.by()
    {
        let verb = if question.is_approved() { "approved" } else { "answered" };
        rest += &signature(verb, person, question.unverified_login());
    }
    if call.is_replay() {
        rest += "  [replayed, not run]";
    }
    if let Some(id) = call.question().and_then(|question| question.approval_id()) {
        rest += &format!("  [approval {id}]");
    }
    let tool = call.server().map(|server| format!("{server}/{}", call.tool()));
    let (time, tool) = (clock(call.time()), tool.as_deref().unwrap_or(call.tool()));
    write_row(out, [&time, call.user().unwrap_or("-"), tool, &outcome_words(call.outcome()), &rest])
}

pub fn write_approval(out: &mut impl Write, approval: &RecordedApproval) -> io::Result<()> {
    let outcome = approval.outcome().to_string();
    let mut rest = format!("[approval {}]", approval.id());
    if let Some(person) = approval.by() {
        rest += &signature(&outcome, person, approval.unverified_login());
    }
    if let Some(comment) = approval.comment() {
        rest += &format!("  {}", serde_json::Value::from(comment));
    }
    let (time, user) = (clock(approval.time()), approval.user().unwrap_or("-"));
    write_row(out, [&time, user, approval.tool(), &outcome, &rest])
}

pub fn write_settlement(out: &mut impl Write, settlement: &RecordedSettlement) -> io::Result<()> {
    let settled = settlement.settled();
    let outcome = if settled.took_effect() { "confirmed" } else { "no effect" };
    let mut rest = format!("[key {}]", settled.key());
    if let Some(person) = settled.by() {
        rest += &signature("settled", person, settled.unverified_login());
    }
    let (time, user) = (clock(settlement.time()), settlement.user().unwrap_or("-"));
    write_row(out, [&time, user, settled.tool(), outcome, &rest])
}

/// Recorded text must not pass for one of the notes that follow it.
fn without_notes(text: &str) -> String {
    text.replace("  [", r" \u{20}[")
}

fn objection(decision: &RecordedDecision) -> String {
    let (would, effect) = (if decision.is_enforced() { "" } else { "would " }, decision.effect());
    let ground = decision.rule().or(decision.reason()).unwrap_or("no rule");
    // A rule with no name of its own is called by its effect and what it covers.
    let has_effect = decision.rule().is_some() && ground.starts_with(&format!("{effect} "));
    let note = if has_effect { ground.into() } else { format!("{effect}: {ground}") };
    format!("  [{would}{}]", without_notes(&note))
}

fn signature(verb: &str, person: &str, unverified_login: Option<&str>) -> String {
    match unverified_login {
        Some(login) => format!("  [{verb} by {person}]  [unverified, login {login}]"),
        None => format!("  [{verb} by {person}]"),
    }
}

pub fn write_session(out: &mut impl Write, session: &RecordedSession) -> io::Result<()> {
    let [user, agent, policy] =
        [&session.user, &session.agent, &session.policy].map(|cell| cell.as_deref().unwrap_or("-"));
    let rest = format!("{}  [policy {policy}]", session.folder);
    write_row(out, [&clock(session.time), user, agent, &session.version, &rest])
}

/// Rows are printed as they are read, so the widths are fixed and a long cell pushes the rest along.
pub fn write_row(out: &mut impl Write, cells: [&str; 5]) -> io::Result<()> {
    const SPACES: &[u8] = &[b' '; 32];
    for (cell, width) in cells.into_iter().zip([19, 10, 16, 10, 0]) {
        let is_plain = cell.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let spelled = (!is_plain).then(|| Printable(cell).to_string());
        out.write_all(spelled.as_deref().unwrap_or(cell).as_bytes())?;
        if width > 0 {
            let used = spelled.map_or(cell.len(), |spelled| spelled.width());
            out.write_all(&SPACES[..usize::saturating_sub(width, used) + 2])?;
        }
    }
    out.write_all(b"\n")
}
