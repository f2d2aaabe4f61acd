//! The time of `tower-tool hook` from start to exit, beside that of `tower-tool --version`.
//!
//! `cargo bench --features cli --bench hook [-- ROUNDS]`. The cases take turns, 200 times by default.

use std::fmt::Write as _;
use std::fs;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::json;
use tower_tool::journal::Link;

const RULES: usize = 200;
const STATE: &str = r#"
[store]
url = "sqlite:state.db"
approvals = true

[repeat]

[[limits]]
calls = 1000000
per = "1h"
"#;

/// The session has no start, so the pack's `after` counts as met and each call is judged.
const FLOW: &str = r#"
packs = ["untrusted-input"]
permission.default = "allow"
store.url = "sqlite:flow.db"
"#;

struct Case {
    name: &'static str,
    args: &'static str,
    /// The name of the event on standard input, if there is one.
    event: Option<&'static str>,
    /// A part of what it must print.
    answer: &'static str,
}

const JOURNAL_ALONE: &str = "hook --agent claude --config rules.toml --journal alone.jsonl";
const RECORDED: &str = "hook --agent claude --config state.toml --journal journal.jsonl";
const WITH_FLOW: &str = "hook --agent claude --config flow.toml";
const CASES: [Case; 10] = [
    Case { name: "--version", args: "--version", event: None, answer: "tower-tool" },
    Case {
        name: "the starter file",
        args: "hook --agent claude --config tower-tool.toml",
        event: Some("PreToolUse"),
        answer: "{}",
    },
    Case {
        name: "200 rules",
        args: "hook --agent claude --config rules.toml",
        event: Some("PreToolUse"),
        answer: "allow",
    },
    Case { name: "+ journal", args: JOURNAL_ALONE, event: Some("PreToolUse"), answer: "allow" },
    Case { name: "+ journal, store", args: RECORDED, event: Some("PreToolUse"), answer: "allow" },
    Case { name: "  after the call", args: RECORDED, event: Some("PostToolUse"), answer: "{}" },
    Case {
        name: "a prompt, no flow",
        args: "hook --agent claude --config tower-tool.toml",
        event: Some("UserPromptSubmit"),
        answer: "",
    },
    Case { name: "a prompt, [flow]", args: WITH_FLOW, event: Some("UserPromptSubmit"), answer: "" },
    Case { name: "a call, [flow]", args: WITH_FLOW, event: Some("PreToolUse"), answer: "{}" },
    Case { name: "  after the call", args: WITH_FLOW, event: Some("PostToolUse"), answer: "{}" },
];

fn main() -> anyhow::Result<()> {
    let rounds = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let rounds: usize = rounds.map_or(Ok(200), |rounds| rounds.parse()).context("ROUNDS")?;
    ensure!(rounds > 0, "ROUNDS must be above zero");
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("rules.toml"), rules()?)?;
    fs::write(folder.join("state.toml"), rules()? + STATE)?;
    fs::write(folder.join("flow.toml"), FLOW)?;
    Case { name: "init", args: "init", event: None, answer: "Wrote" }.time(folder, 0)?;

    let mut times = CASES.map(|_| Vec::new());
    // The first round creates the store, and is not counted.
    for round in 0..=rounds {
        for (case, times) in CASES.iter().zip(&mut times) {
            let time = case.time(folder, round)?;
            times.extend((round > 0).then_some(time));
        }
    }
    times.iter_mut().for_each(|times| times.sort());
    println!("                    median ms   95th ms   median / that of --version");
    for (case, own) in CASES.iter().zip(&times) {
        let (median, slow) = (own[rounds / 2], own[rounds * 95 / 100]);
        println!(
            "{:<18} {:>10.2} {:>9.2} {:>28.2}",
            case.name,
            median.as_secs_f64() * 1e3,
            slow.as_secs_f64() * 1e3,
            median.div_duration_f64(times[0][rounds / 2]),
        );
    }
    let median = |name| {
        let index = CASES.iter().position(|case| case.name == name).expect("it is a case");
        times[index][rounds / 2]
    };
    let (without, with) = (median("200 rules"), median("+ journal"));
    println!(
        "The whole journal adds {:.1}% to the hook's time, and the work of its chain is {:.2}% of it.",
        100.0 * (with.div_duration_f64(without) - 1.0),
        100.0 * chain_work(&folder.join("alone.jsonl"), rounds + 1)?.div_duration_f64(with),
    );
    Ok(())
}

/// The chain cannot be turned off, so this repeats what it costs each of `calls`: reading the file's
/// end, and hashing the call's lines.
fn chain_work(journal: &Path, calls: usize) -> anyhow::Result<Duration> {
    let (text, mut file) = (fs::read_to_string(journal)?, fs::File::open(journal)?);
    let began = Instant::now();
    for _ in 0..calls {
        file.seek(SeekFrom::End(-256))?;
        file.read_exact(&mut [0; 256])?;
    }
    ensure!(text.lines().all(|line| Link::of(line).is_some()), "a line has no link");
    Ok(began.elapsed() / u32::try_from(calls)?)
}

/// As many rules over commands as over paths, and as many that deny as allow.
fn rules() -> anyhow::Result<String> {
    let mut text = String::from("[permission]\ndefault = \"ask\"\n");
    for number in 0..RULES / 4 {
        write!(
            text,
            r#"
[[permission.deny]]
tool = "bash"
command = "deploy{number} --force *"

[[permission.deny]]
path = "**/secret{number}/*.key"

[[permission.allow]]
tool = "bash"
command = "tool{number} run *"

[[permission.allow]]
tool = "edit"
path = "src/part{number}/**"
"#
        )?;
    }
    Ok(text)
}

impl Case {
    fn time(&self, folder: &Path, round: usize) -> anyhow::Result<Duration> {
        let event = self.event.map(|name| {
            if name == "UserPromptSubmit" {
                let prompt =
                    format!("Fix case {round} in src/lib.rs, as https://docs.rs/tower says.");
                let event =
                    json!({ "hook_event_name": name, "session_id": "session-1", "prompt": prompt });
                return event.to_string();
            }
            let event = json!({
                "hook_event_name": name,
                "session_id": "session-1",
                "cwd": folder,
                "tool_name": "Bash",
                "tool_use_id": format!("call-{round}"),
                "tool_input": { "command": format!("tool7 run --case {round} && tool42 run src") },
                "tool_response": { "stdout": "a line of a result\n".repeat(50) },
            });
            event.to_string()
        });
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(self.args.split(' ')).current_dir(folder).env_remove("CLAUDE_PROJECT_DIR");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());

        let began = Instant::now();
        let mut child = command.spawn()?;
        child.stdin.take().context("no pipe")?.write_all(event.unwrap_or_default().as_bytes())?;
        let output = child.wait_with_output()?;
        let time = began.elapsed();

        let answer = String::from_utf8_lossy(&output.stdout);
        let has_answered = matches!(output.status.code(), Some(0 | 2));
        ensure!(has_answered && answer.contains(self.answer), "{}: {answer}", self.name);
        Ok(time)
    }
}
