//! Whatever is printed keeps every script readable, and spells out what would be invisible.

use std::fs;

use serde_json::{Value, json};
use tower_tool::config::Config;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Printable, ToolCall};

use crate::journal::command::{path, run};
use crate::journal::support::{Scratch, call_lines};

const WORDS: [&str; 14] = [
    "कृपया",
    "ที่นี่",
    "cafe\u{301}",
    "Vie\u{323}\u{302}t",
    "שָׁלוֹם",
    "می\u{200c}خواهم",
    "PDF\u{200c}ها",
    "ശ്രീന്\u{200d}",
    "👩🏽\u{200d}💻",
    "❤\u{fe0f}\u{200d}🔥",
    "1\u{fe0f}\u{20e3}🅰\u{fe0f}",
    "葛\u{e0100}城",
    "田中\u{3000}太郎",
    "\u{600}١٢",
];

const HIDDEN: [char; 17] = [
    '\u{7}',
    '\u{1b}',
    '\u{7f}',
    '\u{85}',
    '\u{9b}',
    '\u{a0}',
    '\u{ad}',
    '\u{61c}',
    '\u{200b}',
    '\u{200f}',
    '\u{2028}',
    '\u{202e}',
    '\u{2066}',
    '\u{2800}',
    '\u{3164}',
    '\u{feff}',
    '\u{e0041}',
];

fn mixed() -> String {
    format!("{} {}", WORDS.join(" "), String::from_iter(HIDDEN))
}

#[track_caller]
fn assert_readable(printed: &str) {
    assert!(printed.contains(&WORDS.join(" ")) && !printed.contains(HIDDEN), "{printed:?}");
}

#[test]
fn words_stay_and_hidden_characters_are_spelled_out() {
    for word in WORDS {
        assert_eq!(Printable(word).to_string(), word);
    }
    for hidden in HIDDEN {
        let spelled = format!("ก{}ก", hidden.escape_unicode());
        assert_eq!(Printable(&format!("ก{hidden}ก")).to_string(), spelled);
    }
    for (disguised, shown) in [
        (".e\u{200d}nv", r".e\u{200d}nv"),
        ("é\u{200c}é", r"é\u{200c}é"),
        ("a\u{fe0f}", r"a\u{fe0f}"),
        ("😀\u{e0100}\u{e0101}", r"😀\u{e0100}\u{e0101}"),
        ("ls\u{3000}#", r"ls\u{3000}#"),
    ] {
        assert_eq!(Printable(disguised).to_string(), shown);
    }
}

#[test]
fn json_keeps_its_value_with_every_character() {
    let all = json!({ "all": String::from_iter('\0'..='\u{1ffff}') + "\u{e0041}\u{10ffff}" });
    let text = format!("{all:#}").replace('\n', "\r\n\t");
    let shown = Printable(&text).as_json();
    assert!(!shown.contains(HIDDEN) && !shown.contains(['\r', '\t']));
    assert!(serde_json::from_str::<Value>(&shown).unwrap() == all);
}

#[test]
fn the_readers_of_journals_print_it_so() {
    let journal = Scratch::holding(call_lines(1, "2026-01-01T00:00:00Z", "ann", &mixed(), None));
    let policy = Scratch::holding("[permission]\ndefault = 'deny'");
    let simulate = ["simulate", path(&journal), "--config", path(&policy)];
    for command in [&["log", path(&journal)][..], &simulate] {
        assert_readable(&run(command).1);
    }
    let diff = ["diff", path(&journal), path(&journal)];
    for command in [&["log", path(&journal)][..], &simulate, &["report", path(&journal)], &diff] {
        let printed = run(&[command, &["--json"]].concat()).1;
        assert_readable(&printed);
        let value: Value = serde_json::from_str(&printed).unwrap();
        assert!(value.to_string().contains(&json!(mixed()).to_string()), "{value}");
    }
}

#[tokio::test]
async fn check_and_approvals_print_it_so() {
    let reason: String = mixed().chars().map(|c| format!("\\U{:08X}", u32::from(c))).collect();
    let policy = Scratch::holding(format!(
        "[permission]\ndefault = 'deny'\n[[permission.ask]]\ntool = 'mail'\nreason = \"{reason}\"\n\
         [store]\nurl = 'sqlite:state.db'\napprovals = true"
    ));
    let root = policy.path.parent().unwrap();
    let builder = Config::load(&policy.path, root).unwrap().builder();
    let runtime = builder.fallback(MockTool::new()).start().await.unwrap();
    let parked = runtime.execute(ToolCall::new("mail", json!({ "to": mixed() }))).await;
    assert_eq!(parked.unwrap_err().kind(), ErrorKind::Pending);

    let flags = ["--config", path(&policy), "--root", root.to_str().unwrap()];
    for command in [&["check", "mail", "{}"][..], &["approvals", "list"]] {
        assert_readable(&run(&[command, &flags].concat()).1);
        let printed = run(&[command, &flags, &["--json"]].concat()).1;
        assert_readable(&printed);
        let value: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(value.get(0).unwrap_or(&value)["reason"], mixed());
    }
}

#[cfg(unix)]
#[test]
fn errors_and_warnings_print_it_so() {
    let journal = Scratch::holding(call_lines(1, "2026-01-01T00:00:00Z", "ann", "read", None));
    let odd = journal.path.with_file_name(mixed());
    fs::write(&odd, "neither a journal nor TOML").unwrap();
    let (odd, folder) = (odd.to_str().unwrap(), odd.parent().unwrap().to_str().unwrap());
    for command in [
        &["log", folder][..],
        &["log", odd],
        &["log", folder, "--since", odd],
        &["test", "--config", odd],
        &["approvals", "list", "--config", odd],
        &["report", path(&journal), "--html", odd],
    ] {
        assert_readable(&run(command).2);
    }
}
