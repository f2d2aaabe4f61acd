//! A reader gets every call once and in order, however the journal is rotated under it.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::SystemTime;

use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::journal::{Calls, JournalError, JournalReader, RecordedCall, Report};

use crate::journal::support::{PATIENCE, Scratch, call_lines, echoing};

/// All have one time, so that only the names of their files can order them.
fn lines(id: u64) -> String {
    call_lines(id, "2026-01-01T00:00:00Z", "ann", "read", None)
}

fn numbered(file: &Scratch, number: u64) -> PathBuf {
    file.path.with_added_extension(number.to_string())
}

fn folder(file: &Scratch) -> &Path {
    file.path.parent().unwrap()
}

/// Starts a new file for each of the calls, and keeps `keep` old ones.
fn rotate_in(file: &Scratch, calls: Range<u64>, keep: u64) {
    for id in calls {
        for number in (1..keep).rev() {
            let _ = fs::rename(numbered(file, number), numbered(file, number + 1));
        }
        fs::rename(&file.path, numbered(file, 1)).unwrap();
        fs::write(&file.path, lines(id)).unwrap();
    }
}

/// A journal with one call in each of its files.
fn series(files: u64) -> Scratch {
    let file = Scratch::holding(lines(files - 1));
    (1..files).for_each(|age| fs::write(numbered(&file, age), lines(files - 1 - age)).unwrap());
    file
}

fn number(call: Result<RecordedCall, JournalError>) -> u64 {
    call.unwrap().input()["n"].as_u64().unwrap()
}

fn numbers(reader: JournalReader) -> Vec<u64> {
    reader.calls().map(number).collect()
}

#[test]
fn files_are_read_by_their_numbers_whatever_their_times() {
    let file = series(12);
    let after_the_clock_was_set_back = call_lines(11, "2020-01-01T00:00:00Z", "ann", "read", None);
    fs::write(&file.path, after_the_clock_was_set_back).unwrap();
    let named: Vec<_> =
        (1..12).map(|age| numbered(&file, age)).chain([file.path.clone()]).collect();
    for reader in [JournalReader::open([folder(&file)]), JournalReader::open(named)] {
        assert_eq!(numbers(reader.unwrap()), Vec::from_iter(0..12));
    }
}

#[test]
fn files_with_dates_for_numbers_are_read_by_their_times() {
    let on = |day| call_lines(day, &format!("2026-01-0{day}T00:00:00Z"), "ann", "read", None);
    for endings in [
        &[20260101, 20260102][..],
        &[2025, 2026],
        &[25, 26],
        &[4000, 8000, 612],
        &[2025, 2026, 2, 1],
    ] {
        let today = endings.len() as u64 + 1;
        let file = Scratch::holding(on(today));
        let mut named = vec![file.path.clone()];
        for (day, ending) in (1..).zip(endings) {
            fs::write(numbered(&file, *ending), on(day)).unwrap();
            named.push(numbered(&file, *ending));
        }
        for reader in [JournalReader::open([folder(&file)]), JournalReader::open(named)] {
            assert_eq!(numbers(reader.unwrap()), Vec::from_iter(1..=today), "{endings:?}");
        }
    }
}

#[test]
fn rotations_between_the_files_lose_none() {
    // The first are deleted before they are read, and the second are too many to hold open.
    for (files, keep) in [(8, 7), (250, 300)] {
        let file = series(files);
        let open = || JournalReader::open([folder(&file)]).unwrap();
        let (mut calls, for_report) = (open().calls(), open());
        let mut read = Vec::from_iter(calls.by_ref().take(2).map(number));
        rotate_in(&file, 1000..1010, keep);
        read.extend(calls.map(number));
        assert_eq!(read, Vec::from_iter(0..files));
        assert_eq!(Report::from_journals(for_report).unwrap().calls(), files);
    }
}

#[test]
fn a_file_that_is_gone_or_emptied_before_its_turn_is_an_error() {
    let (many, one) = (series(150), series(1));
    let readers = [&many, &one].map(|file| JournalReader::open([folder(file)]).unwrap());
    fs::remove_file(numbered(&many, 3)).unwrap();
    fs::write(&one.path, "").unwrap();
    for (reader, cause) in readers.into_iter().zip(["run.jsonl.3: it was deleted", "was emptied"]) {
        let error = reader.calls().find_map(Result::err).unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_journal_that_is_rotated_all_the_time_is_read_without_a_gap() {
    const CALLS: u64 = 1500;
    let file = Scratch::new();
    let journal = file.journal().rotate(8000, 1000);
    let mut followed = JournalReader::follow(&file.path).unwrap().calls();
    let follower =
        thread::spawn(move || Vec::from_iter(followed.by_ref().take(CALLS as usize).map(number)));
    let (written, progress) = mpsc::channel();
    let write = async move {
        let runtime = echoing(journal).await;
        for n in 0..CALLS {
            runtime.execute(ToolCall::new("ping", json!({ "n": n }))).await.unwrap();
            written.send(n + 1).unwrap();
        }
        runtime.shutdown().await;
    };
    thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(write));
    while let Ok(next) = progress.recv() {
        let before = progress.try_iter().last().unwrap_or(next);
        let read = numbers(JournalReader::open([folder(&file)]).unwrap());
        assert!(
            read.len() as u64 >= before && read.iter().copied().eq(0..read.len() as u64),
            "{before}: {read:?}"
        );
    }
    assert_eq!(follower.join().unwrap(), Vec::from_iter(0..CALLS));
}

/// Gives the next call of a followed journal only when it is asked to, as a slow reader does.
struct Following {
    calls: Option<Calls>,
    warnings: Receiver<String>,
}

impl Following {
    fn new(file: &Scratch) -> Self {
        let (warn, warnings) = mpsc::channel();
        let reader = JournalReader::follow(&file.path).unwrap();
        let calls = reader.on_warning(move |warning| warn.send(warning.into()).unwrap()).calls();
        Self { calls: Some(calls), warnings }
    }

    fn take(&mut self, count: usize) -> Vec<u64> {
        let (mut calls, (done, taken)) = (self.calls.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let read = Vec::from_iter(calls.by_ref().take(count).map(number));
            done.send((read, calls)).ok()
        });
        let (read, calls) = taken.recv_timeout(PATIENCE).unwrap();
        self.calls = Some(calls);
        read
    }
}

#[test]
fn a_follower_skips_no_file_even_in_the_middle_of_a_rotation() {
    let file = series(3);
    let mut following = Following::new(&file);
    rotate_in(&file, 3..7, 10);
    // This leaves a number free between the follower's file and the newest.
    for age in (2..=6).rev() {
        fs::rename(numbered(&file, age), numbered(&file, age + 1)).unwrap();
    }
    assert_eq!(following.take(5), [2, 3, 4, 5, 6]);
    assert_eq!(following.warnings.try_recv().ok(), None);
}

#[test]
fn a_follower_that_is_overtaken_reads_what_is_left_and_says_so() {
    let file = series(1);
    let mut following = Following::new(&file);
    rotate_in(&file, 1..7, 2);
    assert_eq!(following.take(4), [0, 4, 5, 6]);
    assert!(following.warnings.try_recv().unwrap().contains("calls may be missing"));
}

#[test]
fn a_follower_whose_file_is_removed_does_not_go_back_to_older_ones() {
    let file = series(3);
    let same_time = SystemTime::now();
    for path in [&file.path, &numbered(&file, 1), &numbered(&file, 2)] {
        File::open(path).unwrap().set_modified(same_time).unwrap();
    }
    let mut following = Following::new(&file);
    fs::remove_file(&file.path).unwrap();
    fs::write(&file.path, lines(3)).unwrap();
    assert_eq!(following.take(2), [2, 3]);
    assert_eq!(following.warnings.try_recv().ok(), None);
}

#[test]
fn a_follower_reads_the_rest_of_an_emptied_file_from_its_copy() {
    let file = series(1);
    let mut following = Following::new(&file);
    assert_eq!(following.take(1), [0]);
    File::options().append(true).open(&file.path).unwrap().write_all(lines(1).as_bytes()).unwrap();
    fs::copy(&file.path, numbered(&file, 1)).unwrap();
    fs::write(&file.path, lines(2) + &lines(3) + &lines(4)).unwrap();
    assert_eq!(following.take(4), [1, 2, 3, 4]);
}
