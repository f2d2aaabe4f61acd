//! What judging a call costs with 200 rules, against 5. Run with `cargo bench --bench rules --all-features`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::config::Config;
use tower_tool::policy::{Effect, Policy};

const ROUNDS: usize = 15;
const TURN: Duration = Duration::from_millis(15);

/// The rule of this number, as a line of TOML.
type Shape = fn(usize) -> String;

fn command(n: usize) -> String {
    let pattern = match n % 8 {
        0 => format!("git verb{n} --force *"),
        1 => format!("*--flag{n}*"),
        2 | 3 => format!("git verb{n}:*"),
        _ => format!("program{n} run *"),
    };
    format!(r#"tool = "bash", command = "{pattern}""#)
}

fn path(n: usize) -> String {
    let patterns = [
        format!("*.ext{n}"),
        format!("folder{n}/**"),
        format!(".name{n}"),
        format!("src/**/*.{{a{n},b{n}}}"),
    ];
    format!(r#"path = "{}""#, patterns[n / 3 % 4])
}

fn tool(n: usize) -> String {
    format!(r#"tool = "mcp__server{n}__{}""#, if n.is_multiple_of(2) { "*" } else { "query" })
}

fn host(n: usize) -> String {
    format!(r#"tool = "fetch", host = "*.host{n}.example""#)
}

fn condition(n: usize) -> String {
    format!(r#"tool = "tool{n}", when = "input.amount > {n} && !('finance' in principal.groups)""#)
}

fn mixed(n: usize) -> String {
    [command, path, tool, host, condition][n % 5](n / 5)
}

/// `count` rules, of which only the last matches, so that no decision ends early.
fn file(count: usize, shape: Shape, last: &str) -> String {
    let mut lists = [String::new(), String::new(), String::new()];
    (0..count - 1).for_each(|n| lists[n % 3] += &format!("{{ {} }},\n", shape(n)));
    let [deny, ask, allow] = lists;
    format!(
        "[permission]\ndefault = \"ask\"\ndeny = [{deny}]\nask = [{ask}]\nallow = [{allow}{{ {last} }}]"
    )
}

/// The median time of each side, which take turns.
fn compare(work: [&dyn Fn(); 2]) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
        let (began, mut count) = (Instant::now(), 0);
        while began.elapsed() < TURN {
            (0..8).for_each(|_| work[side]());
            count += 8;
        }
        times[side].push(began.elapsed().as_secs_f64() * 1e6 / f64::from(count));
    }
    times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    })
}

fn main() -> anyhow::Result<()> {
    let line = json!({"command": "git status -s && cargo test --workspace 2>&1 | tail -20"});
    let shell = ("bash", line, r#"tool = "bash", command = ["git status *", "cargo *", "tail *"]"#);
    let short = ("bash", json!({"command": "git status"}), shell.2);
    let read = ("read", json!({"path": "src/lib.rs"}), r#"path = "src/**""#);
    let fetch =
        ("fetch", json!({"url": "https://docs.rs/tower"}), r#"tool = "fetch", host = "docs.rs""#);
    let named = ("mcp__server__list", json!({}), r#"tool = "mcp__server__list""#);
    let refund =
        ("refund", json!({"amount": 20}), r#"tool = "refund", when = "input.amount < 100""#);
    let cases: [(_, Shape, _); 10] = [
        ("mixed rules, a shell line", mixed, &shell),
        ("mixed rules, a path", mixed, &read),
        ("mixed rules, a tool's name", mixed, &named),
        ("mixed rules, a condition", mixed, &refund),
        ("command rules, a shell line", command, &shell),
        ("command rules, one command", command, &short),
        ("path rules", path, &read),
        ("host rules", host, &fetch),
        ("tool rules", tool, &named),
        ("conditions on many tools", condition, &refund),
    ];
    println!("{:30}{:>12}{:>12}{:>8}{:>14}", "", "5 rules", "200 rules", "ratio", "loading 200");
    for (name, shape, (tool, input, last)) in cases {
        let (few, text) = (Config::from_toml(&file(5, shape, last), ".")?, file(200, shape, last));
        let began = Instant::now();
        let many = Config::from_toml(&text, ".")?;
        let loading = began.elapsed().as_secs_f64() * 1e3;
        let call = ToolCall::new(*tool, input.clone());
        let judge = |config: &Config| {
            assert_eq!(config.rules().decide(black_box(&call)).effect(), Effect::Allow)
        };
        let [few, many] = compare([&|| judge(&few), &|| judge(&many)]);
        println!("{name:30}{few:>9.2} µs{many:>9.2} µs{:>7.1}×{loading:>11.2} ms", many / few);
    }
    Ok(())
}
