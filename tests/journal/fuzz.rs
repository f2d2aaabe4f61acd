//! Damaged journals, through all that reads one: no panic and no hang.

use std::sync::mpsc::channel;
use std::{fs, thread};

use fastrand::Rng;
use serde_json::Value;
use tower_tool::journal::{Comparison, Journal, ReplayLayer, Report};
use tower_tool::{Runtime, ToolCall};

use crate::journal::support::{PATIENCE, Scratch, VERSION_1, figures, parse, report_of};
use crate::mutator::{mutate, seeds};

/// Some of the lines are changed, lost or out of place.
fn damaged(random: &mut Rng, lines: &[Value]) -> Vec<u8> {
    let one_in = random.usize(1..20);
    let mut journal = Vec::new();
    for line in lines {
        let other = random.choice(lines).unwrap();
        journal.extend(match (random.usize(..one_in), random.u8(..8)) {
            (0, 0) => continue,
            (0, 1) => other.to_string().into_bytes(),
            (0, _) => mutate(random, line, other),
            _ => line.to_string().into_bytes(),
        });
        journal.push(b'\n');
    }
    journal.truncate(journal.len().saturating_sub(random.usize(..3)));
    journal
}

/// Says whether the journal could be read.
async fn use_in_every_way(journal: &[u8], clean: &Report, lines: &[Value]) -> bool {
    let file = Scratch::holding(journal);
    drop(Journal::open(&file.path));
    assert!(fs::read(&file.path).unwrap().starts_with(journal), "opening it lost something");

    if let Ok(replay) = ReplayLayer::open(&file.path) {
        let runtime = Runtime::builder().layer(replay).start().await.unwrap();
        for line in lines.iter().filter(|line| line["event"] == "tool.requested") {
            let (tool, input) = (line["data"]["tool"].as_str().unwrap(), &line["data"]["input"]);
            drop(runtime.execute(ToolCall::new(tool, input.clone())).await);
        }
    }

    let Ok(report) = report_of(journal) else { return false };
    let report = report.with_price("small-model", 0.5, 4.0);
    assert!(figures(&report).is_object());
    let screens =
        format!("{report}{}{}", Comparison::new(clean, &report), Comparison::new(&report, clean));
    assert!(!screens.contains(|c: char| c.is_control() && c != '\n'), "{screens:?}");
    true
}

#[test]
fn no_damage_to_a_journal_panics_or_hangs() {
    let seeds = seeds(200);
    let (rounds, (sender, outcomes)) = (seeds.clone(), channel());
    thread::spawn(move || {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let clean = Report::read(VERSION_1).unwrap();
        let lines = parse(&fs::read_to_string(VERSION_1).unwrap());
        for seed in rounds {
            let journal = damaged(&mut Rng::with_seed(seed), &lines);
            sender.send(tokio.block_on(use_in_every_way(&journal, &clean, &lines))).unwrap();
        }
    });
    let was_read = |seed: &u64| {
        outcomes
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|_| panic!("FUZZ_SEED={seed} panics or hangs"))
    };
    let read = seeds.clone().filter(was_read).count();
    assert!(read >= seeds.count() / 2, "only {read} were read, so little was tested");
}
