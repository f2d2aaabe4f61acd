//! Arguments whose meaning goes beyond their spelling.

use tower_tool_bash::{CommandPattern, Line, Match, Setup};

fn find(pattern: &str, line: &str) -> Match {
    CommandPattern::new(pattern).unwrap().find_in(&Line::parse(line), &[])
}

#[track_caller]
fn check(pattern: &str, caught: &[&str], passed: &[&str]) {
    caught.iter().for_each(|line| assert_ne!(find(pattern, line), Match::No, "{line}"));
    passed.iter().for_each(|line| assert_eq!(find(pattern, line), Match::No, "{line}"));
}

#[test]
fn git_checks_out_files_without_two_dashes() {
    check(
        "git checkout -- *",
        &["git checkout trunk Makefile", "git checkout src/app.py", "git checkout docs/"],
        &["git checkout release-1.x", "git checkout -b a origin/a", "git checkout \"$branch\""],
    );
}

#[test]
fn git_takes_an_option_back_with_no() {
    check(
        "git rm --force",
        &["git rm --no-force -f a", "git rm -f -- --no-force", "git rm -f -n --no-dry-run a"],
        &["git rm -f --no-force a", "git rm --no-dry-run -n -f a"],
    );
}

#[test]
fn gits_own_settings_stand_before_the_subcommand() {
    check("git -c alias.*", &["git -c alias.a=b a", "git $options status"], &["git add $(ls)"]);
}

#[test]
fn a_restore_that_git_refuses_changes_nothing() {
    check(
        "git restore",
        &[
            "git restore -p",
            "git restore $all",
            "git restore --no-staged -W a",
            "git restore -- -h",
        ],
        &["git restore", "git restore --no-worktree a", "git restore a --help"],
    );
}

#[test]
fn a_check_of_the_syntax_runs_nothing() {
    check(
        "git push",
        &["bash -n +n -c 'git push'", "bash -in -c 'git push'", "bash --norc -c 'git push'"],
        &["bash -n -c 'git push'", "ls | xargs bash -n"],
    );
}

#[test]
fn a_script_is_found_behind_programs_that_join_or_unescape_it() {
    let lines = [
        "watch sh -c 'git push'",
        "parallel sh -c 'git {}' ::: status push",
        r#"python -c 'import os; os.system("git\x20push")'"#,
        "awk '{ system($0) }' list",
    ];
    check("git push", &lines, &["watch sh -c 'git status'", "awk '{ print $0 }' list"]);
}

#[test]
fn words_are_expanded_before_their_commands_assignment() {
    check(
        "rm /srv/a",
        &[
            "TMPDIR=/srv; rm $TMPDIR/a",
            "TMPDIR=/srv sh -c 'rm $TMPDIR/a'",
            "TMPDIR=/srv; TMPDIR=/b rm $TMPDIR/a",
        ],
        &["TMPDIR=/srv rm $TMPDIR/a"],
    );
}

#[test]
fn only_loading_and_copying_a_sample_count_as_setup() {
    let from_sample = |replaces| Some(Setup::FromSample { replaces });
    for (line, setup) in [
        ("timeout 60 bun test --env-file=.env", Some(Setup::Loaded)),
        ("docker compose --env-file .env up", Some(Setup::Loaded)),
        ("uv run --env-file .env pytest", Some(Setup::Loaded)),
        ("cp .env.example .env", from_sample(true)),
        ("cp -n .env.example .env", from_sample(false)),
        ("cp notes .env", None),
        ("cat -- --env-file .env", None),
        ("node --env-file=a .env", None),
    ] {
        let mentions = Line::parse(line).mentions();
        let found: Vec<_> = mentions.files().filter(|one| one.text == ".env").collect();
        assert!(
            !found.is_empty() && found.iter().all(|one| one.setup == setup),
            "{line}: {found:?}"
        );
    }
}
