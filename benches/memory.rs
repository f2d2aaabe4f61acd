//! The peak memory of the hook and of the proxy, beside the size of the result that they redact.
//!
//! `cargo bench --features cli --bench memory [-- MEGABYTES]`, on Linux. A result has 12 MB by
//! default. Each process runs under a cap of 2 GiB, and the run fails if one takes over ten times
//! the size of its result.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

const MOST: f64 = 10.0;
const POLICY: &str =
    "[permission]\ndefault = 'allow'\n[store]\nurl = 'sqlite:state.db'\n[repeat]\n";
const TRUNCATE: &str = "[truncate]\nmax_bytes = 50000\nspill_to = 'whole'\n";

/// Lists no tools, answers one call, and stays until its input ends.
const SERVER: &str = r#"read list; echo '{"jsonrpc":"2.0","id":0,"result":{"tools":[]}}'
    read call; cat response; read end"#;

/// A name, what opens the value, the piece that is repeated, and what closes it. `KEY` is a secret.
const SHAPES: [[&str; 4]; 7] = [
    ["rows", "[", r#"{"id":1234567,"name":"a customer","total":19.90,"paid":true},"#, r#""KEY"]"#],
    ["tiny objects", "[", r#"{"a":0},"#, r#""KEY"]"#],
    ["nested objects", "[", r#"{"":{"":{"":{"":{}}}}},"#, r#""KEY"]"#],
    ["zeros", "[", "0,", r#""KEY"]"#],
    ["nested empty lists", "[", "[[[]]],", r#""KEY"]"#],
    ["one long string", "\"", r"a line of a long text\n", r#"KEY""#],
    ["a string of secrets", "\"", r"KEY\n", "\""],
];

fn main() -> anyhow::Result<()> {
    let megabytes = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let megabytes: usize = megabytes.map_or(Ok(12), |text| text.parse()).context("MEGABYTES")?;
    let secret = format!("ghp_{}", "k7Qz".repeat(9));

    println!("{:<20} {:>24} {:>24} {:>24}", "", "hook", "proxy", "proxy, truncating");
    let mut worst: f64 = 0.0;
    for [name, parts @ ..] in SHAPES {
        let [open, piece, close] = parts.map(|part| part.replace("KEY", &secret));
        let pieces = piece.repeat(megabytes * 1_000_000 / piece.len());
        let result = format!(r#"{{"data":{open}{pieces}{close}}}"#);
        print!("{name:<20}");
        for (door, sections) in [(hook as Door, TRUNCATE), (proxy, ""), (proxy, TRUNCATE)] {
            let folder = tempfile::tempdir()?;
            fs::write(folder.path().join("tower-tool.toml"), format!("{POLICY}{sections}"))?;
            let Run { answer, peak, time } = door(folder.path(), &result)?;
            ensure!(answer.contains("[REDACTED]") && !answer.contains(&secret), "{answer:.500}");
            let journal = fs::read_to_string(folder.path().join("journal.jsonl"))?;
            ensure!(journal.contains("tool.finished"), "the call is not in the journal");
            let ratio = peak / result.len() as f64;
            print!(" {:>7.0} MB {ratio:>4.1}× {:>5.2} s", peak / 1e6, time.as_secs_f64());
            worst = worst.max(ratio);
        }
        println!();
    }
    ensure!(worst <= MOST, "a result took {worst:.1} times its size");
    Ok(())
}

type Door = fn(&Path, &str) -> anyhow::Result<Run>;

struct Run {
    answer: String,
    /// In bytes, with those of the program itself.
    peak: f64,
    time: Duration,
}

fn hook(folder: &Path, result: &str) -> anyhow::Result<Run> {
    let began = Instant::now();
    let mut child = start(folder, "hook", &["--agent", "claude"])?;
    let call = r#""hook_event_name":"PostToolUse","tool_name":"mcp__db__query","tool_input":{}"#;
    write!(child.stdin.take().context("no pipe")?, r#"{{{call},"tool_response":{result}}}"#)?;
    let mut output = BufReader::new(child.stdout.take().context("no pipe")?);
    // The answer is whole by its first byte, and too long for the pipe, so the hook waits for us.
    output.fill_buf()?;
    let (peak, mut answer) = (peak(&child)?, String::new());
    output.read_to_string(&mut answer)?;
    ensure!(child.wait()?.success(), "the hook failed");
    Ok(Run { answer, peak, time: began.elapsed() })
}

fn proxy(folder: &Path, result: &str) -> anyhow::Result<Run> {
    let result = format!(r#"{{"content":[],"structuredContent":{result}}}"#);
    let response = format!("{{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{result}}}\n");
    fs::write(folder.join("response"), response)?;
    let mut child = start(folder, "proxy", &["--", "sh", "-c", SERVER])?;
    let mut input = child.stdin.take().context("no pipe")?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    writeln!(input, r#"{{"jsonrpc":"2.0","id":0,"method":"tools/list"}}"#)?;
    lines.next().context("no list")??;

    let began = Instant::now();
    writeln!(input, r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"q"}}}}"#)?;
    let (answer, time) = (lines.next().context("no result")??, began.elapsed());
    // The journal's writer takes memory too, and may come after the answer.
    while !fs::read_to_string(folder.join("journal.jsonl"))?.contains("tool.finished") {
        ensure!(began.elapsed() < Duration::from_secs(300), "the call is not in the journal");
        std::thread::sleep(Duration::from_millis(20));
    }
    let peak = peak(&child)?;
    drop(input);
    child.wait()?;
    Ok(Run { answer, peak, time })
}

fn start(folder: &Path, subcommand: &str, arguments: &[&str]) -> std::io::Result<Child> {
    Command::new("sh")
        .args(["-c", r#"ulimit -v 2097152 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_tower-tool")])
        .args([subcommand, "--config", "tower-tool.toml", "--journal", "journal.jsonl"])
        .args(arguments)
        .current_dir(folder)
        .env_remove("CLAUDE_PROJECT_DIR")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
}

fn peak(child: &Child) -> anyhow::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(line.context("the process has ended")?.trim_end_matches("kB").trim().parse::<f64>()?
        * 1024.0)
}
