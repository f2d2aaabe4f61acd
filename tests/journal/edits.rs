//! Each edit of a journal is named, and no harmless change is taken for one.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::journal::chain::{folder, head_of, rotated, verified, write_calls};
use crate::journal::support::{Scratch, line};

async fn journal_lines(calls: u64) -> Vec<String> {
    let file = Scratch::new();
    write_calls(file.journal(), calls).await;
    file.text().lines().map(Into::into).collect()
}

fn holding(lines: &[String]) -> Scratch {
    Scratch::holding(lines.join("\n") + "\n")
}

fn without_link(line: &str) -> String {
    format!("{}}}", &line[..line.rfind(r#","chain":"#).unwrap()])
}

/// Edits anything but the last line, and gives the cause and the index of the first wrong line.
fn edit(lines: &mut Vec<String>, foreign: &[String], rng: &mut Rng) -> (&'static str, usize) {
    let at = rng.usize(..lines.len() - 1);
    let later = rng.usize(at + 1..lines.len());
    match rng.u8(..9) {
        0 => {
            let mut text = Vec::from_iter(lines[at].chars());
            let place = rng.usize(..text.len());
            let others = (' '..='~').filter(|c| *c != text[place] && *c != ' ');
            text[place] = rng.choice(Vec::from_iter(others)).unwrap();
            lines[at] = String::from_iter(text);
            ("changed", at)
        }
        1 => {
            let end = lines[at].floor_char_boundary(rng.usize(1..lines[at].len()));
            lines[at].truncate(end);
            ("changed", at)
        }
        2 => {
            lines[at..later].iter_mut().for_each(|line| *line = without_link(line));
            ("changed", at)
        }
        3 => {
            lines.drain(at..later);
            ("removed", at)
        }
        4 => {
            lines.insert(at, line("a", 1, "tool.requested", 1, json!({})).trim().into());
            ("added", at)
        }
        5 => {
            lines.insert(later, rng.choice(foreign).unwrap().clone());
            ("added", later)
        }
        6 => {
            let copy = Vec::from_iter((0..lines.len()).filter(|other| *other != later));
            lines.insert(later, lines[rng.choice(copy).unwrap()].clone());
            ("added", later)
        }
        7 => {
            lines.swap(at, later);
            ("moved", at)
        }
        _ => {
            lines[at..=later].rotate_left(1);
            ("moved", at)
        }
    }
}

#[tokio::test]
async fn a_random_edit_is_named_with_its_line() {
    let (whole, foreign) = (journal_lines(5).await, journal_lines(1).await);
    for seed in 0..1500 {
        let mut lines = whole.clone();
        let (cause, at) = edit(&mut lines, &foreign, &mut Rng::with_seed(seed));
        let file = holding(&lines);
        let found = verified(&file.path, &[]);
        let expected = json!({ "cause": cause, "file": file.path, "line": at + 1 });
        assert_eq!(found["break"], expected, "seed {seed}: {}", lines[at]);
        assert_eq!(found["chains"], json!([]));
    }
}

#[tokio::test]
async fn with_the_head_no_edit_of_any_byte_in_any_file_passes() {
    let file = Scratch::new();
    write_calls(file.journal().rotate(4000, 100), 8).await;
    let head = head_of(folder(&file));
    let paths = [file.path.clone(), rotated(&file, 1), rotated(&file, 2)];
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let path = rng.choice(&paths).unwrap();
        let whole = fs::read(path).unwrap();
        // Past the version, and before the last line feed.
        let (mut edited, at) = (whole.clone(), rng.usize(8..whole.len() - 1));
        match rng.u8(..4) {
            0 => edited[at] ^= 0x80,
            1 => drop(edited.remove(at)),
            2 => edited.insert(at, b'x'),
            _ => edited.truncate(at),
        }
        fs::write(path, edited).unwrap();
        assert_ne!(verified(folder(&file), &[head])["break"], Value::Null, "seed {seed}");
        fs::write(path, whole).unwrap();
    }
    assert_eq!(verified(folder(&file), &[head])["break"], Value::Null);
}

#[tokio::test]
async fn lines_that_lost_their_links_do_not_pass_as_old() {
    let lines = journal_lines(2).await;
    let stripped = Vec::from_iter(lines.iter().map(|line| without_link(line)));
    let file = holding(&stripped);
    assert_eq!(verified(&file.path, &[])["break"]["line"], 1);
    write_calls(file.journal(), 1).await;
    assert_eq!(verified(&file.path, &[])["break"]["line"], 1);

    let tail = [&lines[..9], &stripped[9..]].concat();
    assert_eq!(verified(&holding(&tail).path, &[])["break"]["line"], 10);
    // Nothing in these two lines shows that they are new.
    let mut front = [&stripped[..2], &lines[2..]].concat();
    front[0] = front[0].replace(r#","opens_file":true"#, "");
    assert_eq!(verified(&holding(&front).path, &[])["break"]["cause"], "removed");
}

#[tokio::test]
async fn a_first_line_that_was_given_a_later_format_is_an_edit() {
    let mut lines = journal_lines(1).await;
    lines[0] = lines[0].replacen(r#""v":1"#, r#""v":2"#, 1);
    for lines in [&lines[..], &lines[..1]] {
        let file = holding(lines);
        let expected = json!({ "cause": "changed", "file": file.path, "line": 1 });
        assert_eq!(verified(folder(&file), &[])["break"], expected);
    }
}

#[tokio::test]
async fn a_file_with_no_trace_of_the_chain_passes_only_before_the_chains_first_line() {
    let file = Scratch::new();
    write_calls(file.journal().rotate(4000, 100), 8).await;
    let (head, old) = (head_of(folder(&file)), line("a", 1, "tool.requested", 1, json!({})));
    let oldest = (1..).take_while(|number| rotated(&file, *number).exists()).last().unwrap();

    fs::write(rotated(&file, oldest + 1), &old).unwrap();
    let found = verified(folder(&file), &[head]);
    let named = json!([{ "file": rotated(&file, oldest + 1), "line": 1, "lines": 1 }]);
    assert_eq!((&found["break"], &found["before_chain"]), (&Value::Null, &named));

    let cases = [
        (rotated(&file, oldest), "removed", rotated(&file, oldest - 1)),
        (file.path.clone(), "changed", file.path.clone()),
    ];
    for (stripped, cause, named) in cases {
        let whole = fs::read(&stripped).unwrap();
        fs::write(&stripped, &old).unwrap();
        let expected = json!({ "cause": cause, "file": named, "line": 1 });
        assert_eq!(verified(folder(&file), &[])["break"], expected);
        fs::write(&stripped, whole).unwrap();
    }
}

#[tokio::test]
async fn a_cut_off_end_and_a_rewrite_show_only_against_the_head() {
    let lines = journal_lines(2).await;
    let head = head_of(&holding(&lines).path);
    let cause = |file: &Scratch| {
        assert_eq!(verified(&file.path, &[])["break"], Value::Null);
        verified(&file.path, &[head])["break"]["cause"].take()
    };
    let file = holding(&lines[..5]);
    assert_eq!(cause(&file), "cut_off");
    write_calls(file.journal(), 5).await;
    assert_eq!(cause(&file), "rewritten");
    assert_eq!(cause(&holding(&journal_lines(2).await)), "chain_missing");
    assert_eq!(verified(&Scratch::holding("").path, &[head])["break"]["cause"], "chain_missing");

    let file = holding(&lines);
    write_calls(file.journal(), 1).await;
    assert_eq!(cause(&file), Value::Null);
}

#[tokio::test]
async fn a_copy_from_windows_and_one_that_was_collected_earlier_count_once() {
    let lines = journal_lines(3).await;
    let file = holding(&lines);
    let (head, copy) = (head_of(&file.path), folder(&file).join("copy.jsonl"));
    fs::write(&copy, format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"))).unwrap();
    assert_eq!(head_of(&copy), head);
    fs::write(folder(&file).join("early.jsonl"), lines[..7].join("\n") + "\n" + &lines[7][..40])
        .unwrap();
    assert_eq!(head_of(folder(&file)), head);
    assert_eq!(verified(folder(&file), &[])["chains"][0]["lines"], lines.len());

    // No copy hides behind another, even if its own chain is whole.
    fs::write(&copy, lines[..5].join("\n")).unwrap();
    write_calls(tower_tool::journal::Journal::open(&copy).unwrap(), 1).await;
    let found = verified(folder(&file), &[])["break"].take();
    assert_eq!((&found["cause"], &found["line"]), (&json!("copies_differ"), &json!(6)));
}
