//! Journals that a shipper has collected from many machines, some of them more than once.

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use tower_tool::journal::{JournalErrorKind, JournalReader, Outcome, Report};

use crate::journal::support::call_lines;

fn calls(numbers: impl IntoIterator<Item = u64>) -> String {
    let at = |id| call_lines(id, &format!("2026-01-01T00:00:{id:02}Z"), "ann", "read", None);
    numbers.into_iter().map(at).collect()
}

fn tree(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = top.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    top
}

/// Panics if a call is not whole, or if a report counts otherwise.
fn numbers_in(top: &Path) -> Vec<u64> {
    let listed = JournalReader::open([top]).unwrap().calls().map(Result::unwrap);
    let whole = listed.inspect(|call| assert_eq!(call.outcome(), Outcome::Succeeded));
    let numbers: Vec<_> = whole.map(|call| call.input()["n"].as_u64().unwrap()).collect();
    assert_eq!(Report::read(top).unwrap().calls(), numbers.len() as u64);
    numbers
}

#[test]
fn folders_of_folders_are_read_oldest_first() {
    let [first, second, third] = [1, 2, 3].map(|id| calls([id]));
    let top = tree(&[
        ("berlin/ann/run.jsonl", third.as_bytes()),
        ("berlin/ann/run.jsonl.1", first.as_bytes()),
        ("paris/run.jsonl", second.as_bytes()),
        ("rome/notes.txt", b"nothing yet"),
    ]);
    #[cfg(unix)]
    std::os::unix::fs::symlink(top.path(), top.path().join("paris/all")).unwrap();
    assert_eq!(numbers_in(top.path()), [1, 2, 3]);

    let error = JournalReader::open([top.path().join("rome")]).unwrap_err();
    assert_eq!(error.kind(), JournalErrorKind::NotAJournal);
}

#[test]
fn a_folder_of_other_files_gives_few_warnings() {
    let top = tree(&[("run.jsonl", calls([1]).as_bytes())]);
    (0..50).for_each(|id| fs::write(top.path().join(format!("{id}.txt")), "a note").unwrap());
    let (sender, warnings) = mpsc::channel();
    let reader = JournalReader::open([top.path()]).unwrap();
    let reader = reader.on_warning(move |warning| sender.send(warning.to_owned()).unwrap());
    assert_eq!(reader.calls().count(), 1);
    let warnings = Vec::from_iter(warnings);
    assert_eq!((warnings.len(), &*warnings[10]), (11, "skipped 40 more that are no journals"));
}

#[test]
fn a_file_that_was_collected_twice_counts_once() {
    let whole = calls(1..=3);
    let in_mid_call = whole.split_inclusive('\n').take(3).collect::<String>();
    let copies = [
        ("the same", whole.clone()),
        ("before it grew", in_mid_call),
        ("through Windows", format!("\u{feff}{}", whole.replace('\n', "\r\n"))),
        ("its end alone", calls(2..=3)),
    ];
    for (kind, copy) in copies {
        for name in ["a/run.jsonl", "z/run.jsonl"] {
            let top = tree(&[("m/run.jsonl", whole.as_bytes()), (name, copy.as_bytes())]);
            assert_eq!(numbers_in(top.path()), [1, 2, 3], "{kind}, as {name}");
        }
    }
}

#[cfg(feature = "gzip")]
#[test]
fn a_file_counts_once_that_was_rotated_and_compressed_between_two_collections() {
    use std::io::Write;

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(calls(1..=2).as_bytes()).unwrap();
    let top = tree(&[
        ("monday/run.jsonl", calls([1]).as_bytes()),
        ("tuesday/run.jsonl.1.gz", &gzip.finish().unwrap()),
        ("tuesday/run.jsonl", calls([3]).as_bytes()),
    ]);
    assert_eq!(numbers_in(top.path()), [1, 2, 3]);
}

#[test]
fn machines_from_one_image_share_only_its_calls() {
    let top = tree(&[("a", calls([1, 2]).as_bytes()), ("b", calls([1, 3]).as_bytes())]);
    assert_eq!(numbers_in(top.path()), [1, 2, 3]);
}

#[test]
fn any_overlapping_parts_of_a_journal_give_each_call_once() {
    let mut random = fastrand::Rng::with_seed(31);
    for _ in 0..200 {
        let parts = Vec::from_iter((0..random.usize(2..6)).map(|_| {
            let first = random.u64(1..20);
            first..=first + random.u64(0..8)
        }));
        let top = tree(&[]);
        for (name, part) in parts.iter().enumerate() {
            fs::write(top.path().join(format!("part-{name}")), calls(part.clone())).unwrap();
        }
        let expected = (1..30).filter(|id| parts.iter().any(|part| part.contains(id)));
        assert_eq!(numbers_in(top.path()), Vec::from_iter(expected), "{parts:?}");
    }
}

#[test]
fn an_edited_copy_does_not_hide_what_the_original_says() {
    let edited = calls(1..=2).replace(r#"{"n":2}"#, r#"{"n":9}"#);
    let top = tree(&[("a", edited.as_bytes()), ("b", calls(1..=2).as_bytes())]);
    assert_eq!(numbers_in(top.path()), [1, 9, 2]);
}
