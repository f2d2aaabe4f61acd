use crate::examples::{example, run};

fn lines(name: &str) -> Vec<String> {
    run(&mut example(name)).success().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn the_custom_layer_adds_its_note_and_explains_it() {
    let lines = lines("custom_layer");
    assert_eq!([&lines[0], &lines[2]], ["Hello.", "trail: add the time taken"]);
    assert!(lines[1].starts_with("This took "), "{lines:?}");
}

#[test]
fn towers_errors_come_back_as_kinds() {
    let lines = lines("tower_middleware");
    assert_eq!(lines[..3], ["search: 3 hits"; 3]);
    assert!(
        lines[3].starts_with("build: TimedOut") && lines[4].starts_with("build: Overloaded"),
        "{lines:?}"
    );
}

#[test]
fn the_policys_tests_pass() {
    assert_eq!(lines("test_policy"), ["3 tests passed"]);
}

#[test]
fn away_from_a_terminal_the_approval_example_runs_only_what_its_rules_allow() {
    let lines = lines("approval");
    let results: Vec<_> = lines.iter().skip(2).step_by(3).collect();
    // The file is still there, and no other is.
    assert_eq!([results[0], results[5]], [r#"ran: "draft.txt\n""#; 2]);
    assert!(results[1..4].iter().all(|result| result.contains("not a terminal")), "{results:#?}");
    assert!(results[4].contains("only a person may push"), "{results:#?}");
}

#[test]
fn the_guarded_example_has_25_lines_and_reads_nothing_unapproved() {
    assert!(include_str!("../../examples/guarded.rs").lines().count() <= 25);
    let folder = tempfile::tempdir().unwrap();
    let ran = run(example("guarded").env("TMPDIR", folder.path())).failure("not a terminal");
    assert_eq!(ran.stdout, "");
    assert_eq!(std::fs::read(folder.path().join("audit.jsonl")).unwrap(), b"");
}
