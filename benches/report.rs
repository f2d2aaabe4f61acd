//! The time and memory of `report`, `verify`, `log` and `simulate`, on a journal and on one a tenth of its size.
//!
//! `cargo bench --features cli --bench report [-- EVENTS]`, with a million events by default.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tower_tool::event::payload::{LlmResponse, Usage};
use tower_tool::journal::Journal;
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::{Principal, Runtime, ToolCall, ToolOutput, tool_fn};

/// Requested, granted, started, finished, and the model's response.
const EVENTS_PER_CALL: u64 = 5;
const TOOLS: [&str; 5] = ["read_file", "search", "bash", "write_file", "fetch"];
const ROUNDS: usize = 3;
const COMMANDS: [&str; 5] =
    ["report --json", "verify --json", "log", "log --json", "simulate --config new.toml --json"];

/// Every call meets a path rule or a command rule, and those of `write_file` are decided otherwise.
const POLICY: &str = r#"
[permission]
default = "ask"
deny = [{ path = [".env", "*.pem"] }, { command = ["git push", "rm -rf"] }]
allow = [{ tool = ["read_file", "search", "fetch"], path = "src/**" }, { command = "cargo test *" }]
"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let size = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let events: u64 = size.map_or(Ok(1_000_000), |size| size.parse()).context("EVENTS")?;
    let folder = tempfile::tempdir()?;

    fs::write(folder.path().join("new.toml"), POLICY)?;

    println!("   events   command          seconds   / report   peak MB");
    let mut sizes = Vec::new();
    for events in [events / 10, events] {
        let (path, calls) = (folder.path().join(events.to_string()), events / EVENTS_PER_CALL);
        record(&path, calls).await?;
        let mut best = [Round { time: Duration::MAX, peak_bytes: None }; COMMANDS.len()];
        for _ in 0..ROUNDS {
            for (command, best) in COMMANDS.iter().zip(&mut best) {
                let round = run(command, &path, calls)?;
                best.time = best.time.min(round.time);
                best.peak_bytes = best.peak_bytes.max(round.peak_bytes);
            }
        }
        for (command, round) in COMMANDS.iter().zip(best) {
            println!(
                "{events:>9}   {:<15} {:>8.3} {:>10.2} {:>9}",
                command.split(" --config").next().unwrap_or(command),
                round.time.as_secs_f64(),
                round.time.div_duration_f64(best[0].time),
                round
                    .peak_bytes
                    .map_or("unknown".into(), |bytes| format!("{:.1}", bytes as f64 / 1e6)),
            );
        }
        println!(
            "The file has {:.1} MB. A report takes {:.2} times as long as parsing each line.",
            fs::metadata(&path)?.len() as f64 / 1e6,
            best[0].time.div_duration_f64(parse_each_line(&path)?),
        );
        sizes.push(best);
    }
    for (index, command) in COMMANDS.iter().enumerate() {
        let growth = sizes[1][index].time.div_duration_f64(sizes[0][index].time);
        println!("Ten times the events take {growth:.1} times as long in `{command}`.");
    }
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
    let session = runtime.session_for(Principal::new("u-17")).await?;
    for (number, tool) in (0..calls).zip(TOOLS.into_iter().cycle()) {
        let usage = Usage::new(1200, 80);
        session.events().publish(LlmResponse::new(number.to_string(), "model", "tool_use", usage));
        let input = match tool {
            "bash" => json!({ "command": format!("cargo test module_{number}") }),
            _ => json!({ "path": format!("src/module_{number}.rs"), "limit": 200 }),
        };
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

#[derive(Clone, Copy)]
struct Round {
    time: Duration,
    peak_bytes: Option<u64>,
}

/// Standard error is left to the command, so that a terminal shows its progress bar.
fn run(command: &str, journal: &Path, calls: u64) -> anyhow::Result<Round> {
    let printed = journal.with_extension("out");
    let output = File::create(&printed)?;
    let began = Instant::now();
    let mut child = Command::new(env!("CARGO_BIN_EXE_tower-tool"))
        .current_dir(journal.parent().context("no folder")?)
        .args(command.split(' '))
        .arg(journal)
        .stdout(output)
        .spawn()?;
    let mut peak_bytes = None;
    while child.try_wait()?.is_none() {
        peak_bytes = peak_bytes.max(peak_of(child.id()));
        std::thread::sleep(Duration::from_millis(1));
    }
    let time = began.elapsed();
    let printed = fs::read_to_string(printed)?;
    if command.starts_with("verify") {
        let lines = serde_json::from_str::<Value>(&printed)?["chains"][0]["lines"].as_u64();
        ensure!(lines >= Some(calls * EVENTS_PER_CALL), "`{command}` printed {printed}");
        return Ok(Round { time, peak_bytes });
    }
    let counted = if command.starts_with("log") {
        printed.lines().filter(|line| line.contains("module_")).count().into()
    } else {
        serde_json::from_str::<Value>(&printed)?["calls"].take()
    };
    ensure!(counted == calls, "`{command}` counted {counted} calls");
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
