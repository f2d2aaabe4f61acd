//! Writers keep one chain, whatever happens to the file between their lines.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tower_tool::ToolCall;
use tower_tool::journal::{Journal, JournalReader, Link};

use crate::journal::support::{PATIENCE, Scratch, VERSION_1, call, echoing};

/// Written by the first release with a chain. It must never change.
pub const CHAINED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/journal/chained");

pub async fn write_calls(journal: Journal, count: u64) {
    let runtime = echoing(journal).await;
    assert!(runtime.events().flush(PATIENCE).await);
    for n in 0..count {
        let input = json!({ "n": n, "price": -1.5e-7, "text": "é \"x\" \u{2028}", "ok": true });
        runtime.execute(ToolCall::new("ping", input)).await.unwrap();
        assert!(runtime.events().flush(PATIENCE).await);
    }
    runtime.shutdown().await;
}

/// What `verify --json` prints.
pub fn verified(path: impl AsRef<Path>, heads: &[Link]) -> Value {
    json!(JournalReader::open([path]).unwrap().verify(heads).unwrap())
}

/// The head of the one chain that `path` must hold.
#[track_caller]
pub fn head_of(path: impl AsRef<Path>) -> Link {
    let found = JournalReader::open([path]).unwrap().verify(&[]).unwrap();
    let [head] = Vec::from_iter(found.heads())[..] else { panic!("{found}") };
    head
}

pub fn folder(file: &Scratch) -> &Path {
    file.path.parent().unwrap()
}

pub fn rotated(file: &Scratch, number: u32) -> PathBuf {
    file.path.with_added_extension(number.to_string())
}

fn lines_in(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.map(|path| fs::read_to_string(path).unwrap().lines().count() as u64).sum()
}

#[test]
fn the_first_chained_journal_keeps_its_head_and_its_calls() {
    let found = verified(CHAINED, &[]);
    let last = fs::read_to_string(format!("{CHAINED}/run.jsonl")).unwrap();
    let last: Value = serde_json::from_str(last.lines().last().unwrap()).unwrap();
    assert_eq!(found["chains"][0]["head"], last["chain"], "{found}");
    assert_eq!((&found["lines_before_chain"], &found["torn_lines"]), (&json!(2), &json!(1)));

    let call = JournalReader::open([CHAINED]).unwrap().calls().last().unwrap().unwrap();
    let site = [call.host(), call.cwd(), call.repository(), call.version(), call.subagent()];
    let expected = ["laptop", "/srv/shop", "git.example.org/acme/shop", "0.1.0", "Explore"];
    assert_eq!(site, expected.map(Some));
}

#[cfg(unix)]
#[test]
fn processes_that_rotate_one_path_keep_one_chain() {
    use crate::journal::support::{as_child, child_argument};
    if let Some(path) = child_argument() {
        let journal = Journal::open(path).unwrap().rotate(10_000, 1000);
        return tokio::runtime::Runtime::new().unwrap().block_on(write_calls(journal, 40));
    }
    let file = Scratch::new();
    let children = [(); 4].map(|()| as_child(&file.path).spawn().unwrap());
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    assert!(rotated(&file, 10).exists());
    assert_eq!(head_of(folder(&file)).number(), lines_in(folder(&file)));
}

#[cfg(unix)]
#[test]
fn writers_keep_one_chain_while_another_program_holds_the_lock() {
    let file = Scratch::new();
    let journals = [(); 4].map(|()| file.journal());
    let holder = fs::File::open(&file.path).unwrap();
    holder.lock().unwrap();
    std::thread::scope(|scope| {
        for journal in journals {
            scope.spawn(|| {
                tokio::runtime::Runtime::new().unwrap().block_on(write_calls(journal, 60))
            });
        }
    });
    assert_eq!(head_of(&file.path).number(), 4 * (4 + 4 * 60));
}

#[tokio::test]
async fn an_old_journal_is_continued_and_its_lines_are_told_apart() {
    let old = fs::read_to_string(VERSION_1).unwrap();
    let file = Scratch::holding(&old);
    let error = JournalReader::open([&file.path]).unwrap().verify(&[]).unwrap_err();
    assert!(error.to_string().contains("from before the chain"), "{error}");

    write_calls(file.journal(), 2).await;
    assert!(file.text().starts_with(&old));
    let found = verified(&file.path, &[]);
    let unchained = found["lines_before_chain"].as_u64().unwrap();
    assert_eq!(unchained + found["torn_lines"].as_u64().unwrap(), old.lines().count() as u64);
    assert_eq!(head_of(&file.path).number(), 12);

    fs::write(&file.path, &file.text()[old.len()..]).unwrap();
    assert_eq!(verified(&file.path, &[])["break"]["cause"], "removed");
}

#[tokio::test]
async fn a_line_that_is_torn_anywhere_is_no_edit_even_once_writers_go_on() {
    let whole = Scratch::new();
    write_calls(whole.journal(), 1).await;
    let text = whole.text();
    let start = text.split_inclusive('\n').take_while(|line| !line.contains("price")).map(str::len);
    let start: usize = start.sum();
    let end = start + text[start..].find('\n').unwrap();
    for cut in start + 1..=end {
        let file = Scratch::holding(&text.as_bytes()[..cut]);
        let (before, torn) = (head_of(&file.path), u64::from(cut < end));
        assert_eq!(verified(&file.path, &[])["torn_lines"], torn, "cut at {cut}");
        if cut % 16 == 0 || cut + 3 > end {
            write_calls(file.journal(), 0).await;
            let found = verified(&file.path, &[before]);
            assert_eq!((&found["break"], &found["torn_lines"]), (&Value::Null, &json!(torn)));
            assert_eq!(head_of(&file.path).number(), before.number() + 4);
        }
    }
}

#[tokio::test]
async fn the_chain_goes_on_after_a_long_torn_line_and_after_the_zeros_of_a_power_cut() {
    let long = format!(r#"{{"v":1,"runtime":"a","data":"{}"#, "x".repeat(3 << 20));
    for rest in [long, "\0".repeat(4096)] {
        let file = Scratch::new();
        write_calls(file.journal(), 0).await;
        fs::write(&file.path, file.text() + &rest).unwrap();
        write_calls(file.journal(), 0).await;
        assert_eq!(head_of(&file.path).number(), 8);
        assert_eq!(verified(&file.path, &[])["first_torn"][0]["line"], 5);
    }
}

#[tokio::test]
async fn files_that_rotation_deleted_are_told_from_files_and_lines_that_were_removed() {
    let file = Scratch::new();
    write_calls(file.journal().rotate(4000, 3), 1).await;
    let early = head_of(folder(&file));
    write_calls(file.journal().rotate(4000, 3), 30).await;
    let (found, head) = (verified(folder(&file), &[]), head_of(folder(&file)));
    assert_eq!(found["chains"][0]["lines_gone"], head.number() - lines_in(folder(&file)));
    // A forger could claim that all before his own lines was rotated away.
    assert_eq!(verified(folder(&file), &[early])["break"]["cause"], "head_too_old");

    let break_at =
        |cause: &str, number| json!({ "cause": cause, "file": rotated(&file, number), "line": 1 });
    let oldest = fs::read_to_string(rotated(&file, 3)).unwrap();
    fs::write(rotated(&file, 3), oldest.split_once('\n').unwrap().1).unwrap();
    assert_eq!(verified(folder(&file), &[])["break"], break_at("removed", 3));
    fs::write(rotated(&file, 3), oldest).unwrap();
    fs::remove_file(rotated(&file, 2)).unwrap();
    assert_eq!(verified(folder(&file), &[])["break"], break_at("removed", 1));
}

#[tokio::test]
async fn lines_that_copytruncate_dropped_show_as_removed() {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    assert!(runtime.events().flush(PATIENCE).await);
    fs::copy(&file.path, rotated(&file, 1)).unwrap();
    runtime.execute(call("lost")).await.unwrap();
    assert!(runtime.events().flush(PATIENCE).await);
    fs::write(&file.path, "").unwrap();
    runtime.shutdown().await;
    let expected = json!({ "cause": "removed", "file": file.path, "line": 1 });
    assert_eq!(verified(folder(&file), &[])["break"], expected);
}

#[cfg(unix)]
#[tokio::test]
async fn a_full_disk_leaves_the_chain_whole() {
    use tower_tool::redact::{Detail, Redactor};

    use crate::journal::support::{as_child_on_small_disk, child_argument};
    let Some(path) = child_argument() else {
        let file = Scratch::new();
        assert!(as_child_on_small_disk(&file.path).status().unwrap().success());
        assert_eq!(file.named("audit.call").len(), 2);
        return assert_eq!(head_of(&file.path).number(), file.lines().len() as u64);
    };
    let builder =
        tower_tool::Runtime::builder().redactor(Redactor::new().with_detail(Detail::Whole));
    let builder = builder.fallback(tower_tool::testing::MockTool::new());
    let runtime = builder.journal(Journal::open(path).unwrap()).start().await.unwrap();
    for size in [1, 200_000, 1] {
        let result =
            runtime.execute(ToolCall::new("echo", json!({ "a": "a ".repeat(size) }))).await;
        assert_eq!(result.is_ok(), size == 1);
        assert!(runtime.events().flush(PATIENCE).await);
    }
    runtime.shutdown().await;
}

#[tokio::test]
async fn a_single_line_tells_its_place() {
    let file = Scratch::new();
    write_calls(file.journal(), 1).await;
    let text = file.text();
    let links = Vec::from_iter(text.lines().map(|line| Link::of(line).unwrap()));
    assert_eq!(Vec::from_iter(links.iter().map(Link::number)), Vec::from_iter(1..=8));
    assert!(links.is_sorted_by(|earlier, later| later.follows(earlier)));
    assert!(!links[2].follows(&links[0]) && !links[0].follows(&links[1]));
    assert_eq!(file.lines()[7]["chain"], links[7].to_string());
    assert!(links[7].to_string().starts_with(&(links[0].chain() + ":8:")));
    assert_eq!(Link::of(text.lines().next().unwrap().replace("runtime.", "Runtime.")), None);
    assert!("12:abc".parse::<Link>().is_err());
}
