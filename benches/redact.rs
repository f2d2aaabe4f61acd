//! Redacting and truncating: how the time grows from 10 MB to 100 MB, and the speed of redaction
//! beside one bare `regex` scan with the same patterns.

#[allow(dead_code, reason = "two of the patterns are for JSON fields, not text")]
#[path = "../src/redact/patterns.rs"]
mod patterns;

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use futures::executor::block_on;
use regex::Regex;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_tool::layer::TruncateLayer;
use tower_tool::redact::Redactor;
use tower_tool::{ToolCall, ToolOutput, tool_fn};

/// A debug build only shows that the benchmark runs.
const SMALL: usize = if cfg!(debug_assertions) { 60_000 } else { 10_000_000 };
const LARGE: usize = 10 * SMALL;

fn megabytes(bytes: usize) -> f64 {
    bytes as f64 / 1e6
}

/// The median times of two pieces of work, which take turns since a machine's speed drifts.
fn side_by_side(mut first: impl FnMut(), mut second: impl FnMut()) -> [Duration; 2] {
    let time = |work: &mut dyn FnMut()| {
        let began = Instant::now();
        work();
        began.elapsed()
    };
    let rounds = [(); 7].map(|()| [time(&mut first), time(&mut second)]);
    [0, 1].map(|side| {
        let mut times = rounds.map(|round| round[side]);
        times.sort();
        times[times.len() / 2]
    })
}

fn read_all(path: &Path) -> io::Result<String> {
    if path.is_file() {
        return fs::read_to_string(path);
    }
    fs::read_dir(path)?.map(|entry| read_all(&entry?.path())).collect()
}

fn repeated(piece: &str, bytes: usize) -> String {
    let mut text = piece.repeat(bytes.div_ceil(piece.len()));
    text.truncate(text.floor_char_boundary(bytes));
    text
}

fn growth<W: FnMut()>(name: &str, prepare: impl Fn(usize) -> W) {
    let mut small = prepare(SMALL);
    // Ten times, so that both sides run for about as long.
    let [ten_small, large] = side_by_side(|| (0..10).for_each(|_| small()), prepare(LARGE));
    let small = ten_small / 10;
    println!("{name:<36} {small:>10.1?} {large:>10.1?} {:>7.1}", large.div_duration_f64(small));
}

fn redacting(text: String) -> impl FnMut() {
    let redactor = Redactor::new();
    move || drop(black_box(redactor.redact(&text)))
}

fn truncating(output: ToolOutput) -> impl FnMut() {
    let service = TruncateLayer::new(50_000).layer(tool_fn(|_| async { Ok(output) }));
    move || drop(black_box(block_on(service.clone().oneshot(ToolCall::new("read", json!({}))))))
}

fn main() -> io::Result<()> {
    let source = read_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))?;
    let token = format!("{}_{}", "ghp", "a1B2".repeat(9));
    let with_secrets = source.replace("\nimpl", &format!("\n{token}"));
    let unfinished = format!("-----BEGIN {} KEY----- ://a:b eyJ-{token}-token=token=", "PRIVATE");

    println!("{:<36} {:>7} MB {:>7} MB {:>7}", "", megabytes(SMALL), megabytes(LARGE), "ratio");
    growth("redact source code", |bytes| redacting(repeated(&source, bytes)));
    growth("redact source code with secrets", |bytes| redacting(repeated(&with_secrets, bytes)));
    growth("redact unfinished secrets", |bytes| redacting(repeated(&unfinished, bytes)));
    growth("truncate text", |bytes| truncating(ToolOutput::text(repeated(&source, bytes))));
    growth("truncate a list of lines", |bytes| {
        truncating(ToolOutput::json(repeated(&source, bytes).lines().collect::<Value>()))
    });

    let same_patterns = [
        patterns::TOKEN,
        patterns::WORD_TOKEN,
        patterns::JSON_WEB_TOKEN,
        patterns::PRIVATE_KEY_HEADER,
        patterns::URL_PASSWORD,
        patterns::AUTHORIZATION,
        patterns::ASSIGNMENT,
    ];
    let alternatives =
        same_patterns.map(|pattern| format!("(?:{})", pattern.replace("(?<secret>", "(?:")));
    let bare = Regex::new(&alternatives.join("|")).expect("the patterns are valid");
    let text = repeated(&source, LARGE);
    let scanning = || _ = black_box(bare.find_iter(&text).count());
    let [scan, ours] = side_by_side(scanning, redacting(text.clone()));
    let speed = |time: Duration| megabytes(LARGE) / time.as_secs_f64();
    println!(
        "\nsource code: bare regex {:.0} MB/s, redactor {:.0} MB/s, ratio {:.2}",
        speed(scan),
        speed(ours),
        speed(ours) / speed(scan)
    );
    Ok(())
}
