//! The time and memory of `tower-tool report`, on a journal and on one a tenth of its size.
//!
//! `cargo bench --features cli --bench report [-- EVENTS]`, with a million events by default.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tower_tool::event::payload::{LlmResponse, Usage};
use tower_tool::journal::Journal;
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::{Runtime, ToolCall, ToolOutput, tool_fn};

/// Requested, granted, started, finished, and the model's response.
const EVENTS_PER_CALL: u64 = 5;
const TOOLS: [&str; 5] = ["read_file", "search", "bash", "write_file", "fetch"];
const ROUNDS: usize = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let size = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let events: u64 = size.map_or(Ok(1_000_000), |size| size.parse()).context("EVENTS")?;
    let folder = tempfile::tempdir()?;

    println!("   events   file MB   report s   peak MB   report / parsing each line");
    let mut times = Vec::new();
    for events in [events / 10, events] {
        let (path, calls) = (folder.path().join(events.to_string()), events / EVENTS_PER_CALL);
        record(&path, calls).await?;
        let rounds: Vec<_> = (0..ROUNDS).map(|_| report(&path, calls)).collect::<Result<_, _>>()?;
        let time = rounds.iter().map(|round| round.time).min().context("no rounds")?;
        let peak = rounds.iter().filter_map(|round| round.peak_bytes).max();
        println!(
            "{events:>9} {:>9.1} {:>10.3} {:>9} {:>28.2}",
            fs::metadata(&path)?.len() as f64 / 1e6,
            time.as_secs_f64(),
            peak.map_or("unknown".into(), |bytes| format!("{:.1}", bytes as f64 / 1e6)),
            time.div_duration_f64(parse_each_line(&path)?),
        );
        times.push(time);
    }
    println!("Ten times the events take {:.1} times as long.", times[1].div_duration_f64(times[0]));
    Ok(())
}

/// No two inputs are equal, which is the worst case for the report's memory.
async fn record(path: &Path, calls: u64) -> anyhow::Result<()> {
    let journal = Journal::open(path)?;
    let runtime = Runtime::builder()
        .journal(journal.clone())
        .layer(PermissionLayer::new(|_: &ToolCall| Decision::allow().with_rule("workspace")))
        .fallback(tool_fn(|_| async { Ok(ToolOutput::text("a line of a result\n".repeat(10))) }))
        .start()
        .await?;
    let session = runtime.session().await?;
    for (number, tool) in (0..calls).zip(TOOLS.into_iter().cycle()) {
        let usage = Usage::new(1200, 80);
        session.events().publish(LlmResponse::new(number.to_string(), "model", "tool_use", usage));
        let input = json!({ "path": format!("src/module_{number}.rs"), "limit": 200 });
        session
            .execute(ToolCall::new(tool, input).with_model_call_id(format!("call_{number}")))
            .await?;
        if number % 5000 == 0 {
            runtime.events().flush(Duration::from_secs(600)).await;
        }
    }
    runtime.shutdown().await;
    ensure!(journal.lost() == 0, "the journal lost events");
    Ok(())
}

struct Round {
    time: Duration,
    peak_bytes: Option<u64>,
}

/// Standard error is left to the command, so that a terminal shows its progress bar.
fn report(path: &Path, calls: u64) -> anyhow::Result<Round> {
    let began = Instant::now();
    let mut child = Command::new(env!("CARGO_BIN_EXE_tower-tool"))
        .args(["report", "--json"])
        .arg(path)
        .stdout(Stdio::piped())
        .spawn()?;
    let mut peak_bytes = None;
    while child.try_wait()?.is_none() {
        peak_bytes = peak_bytes.max(peak_of(child.id()));
        std::thread::sleep(Duration::from_millis(1));
    }
    let time = began.elapsed();
    let figures: Value = serde_json::from_slice(&child.wait_with_output()?.stdout)?;
    ensure!(figures["calls"] == calls, "the report counted {} calls", figures["calls"]);
    Ok(Round { time, peak_bytes })
}

/// The most memory that a process has had resident so far, on Linux.
fn peak_of(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// The least that a plain script would do with the file.
fn parse_each_line(path: &Path) -> anyhow::Result<Duration> {
    let began = Instant::now();
    for line in BufReader::new(File::open(path)?).lines() {
        black_box(serde_json::from_str::<Value>(&line?)?);
    }
    Ok(began.elapsed())
}
