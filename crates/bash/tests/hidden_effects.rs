//! Lines that hide what they do from a pattern. No line is ever run.

use tower_tool_bash::{AllowedPattern, CommandPattern, Line, Match};

#[track_caller]
fn check_allow(allow: &[&str], except: &[&str], allowed: &[&str], refused: &[&str]) {
    let parse = |texts: &[&str]| -> Vec<_> {
        texts.iter().map(|text| CommandPattern::new(text).unwrap()).collect()
    };
    let (allow, except) = (parse(allow), &parse(except));
    let allow: Vec<_> =
        allow.iter().map(|pattern| AllowedPattern { pattern, except, env: &[] }).collect();
    let is_allowed = |line: &&&str| Line::parse(line).check_allowed(&allow).is_ok();
    let wrong =
        allowed.iter().filter(|line| !is_allowed(line)).chain(refused.iter().filter(is_allowed));
    assert_eq!(wrong.collect::<Vec<_>>(), [&""; 0]);
}

#[track_caller]
fn check_deny(deny: &str, stopped: &[&str], passed: &[&str]) {
    let deny = CommandPattern::new(deny).unwrap();
    let passes = |line: &&&str| deny.find_in(&Line::parse(line), &[]) == Match::No;
    let wrong = stopped.iter().filter(passes).chain(passed.iter().filter(|line| !passes(line)));
    assert_eq!(wrong.collect::<Vec<_>>(), [&""; 0]);
}

#[test]
fn no_word_that_may_be_an_option_is_allowed_where_one_could_write() {
    check_allow(
        &["find *", "sort *", "rg *", "git log *", "git merge-base *", "cat *", "read *"],
        &[],
        &[
            "cat $file *",
            "(f=a); cat $f",
            r#"find "./$dir" -name "$x""#,
            r#"find "$HOME/a""#,
            r#"git log --author "$(cat a)" -- "$file""#,
            "rg a ./*.rs src/*",
            "f=a; sort $f",
            "git log $(git merge-base HEAD main)",
            "find . -exec sort {} +",
        ],
        &[
            r#"find . "$file""#,
            r#"git log "$branch""#,
            r#"rg a "$dir/b""#,
            "(f=a); sort $f",
            "rg a *.rs",
            "sort -k *",
            "for f in $(cat a); do sort $f; done",
            r#"cat a | while read f; do find . "$f"; done"#,
            r#"find . -exec cat "$x" -delete -exec cat {} +"#,
        ],
    );
}

#[test]
fn a_variables_name_does_not_get_past_an_allow_rules_exception() {
    let (plain, unknown) = ("git push origin a", r#"git push origin "$branch""#);
    check_allow(&["git push *"], &["git push --force"], &[plain], &[unknown]);
    check_allow(&["git branch -d *"], &[], &["git branch -d a"], &[r#"git branch -d a "$b""#]);
}

#[test]
fn a_script_with_an_unknown_part_is_not_allowed() {
    check_allow(
        &["sed -n *", "awk *", "cat *", "find *"],
        &[],
        &[
            "n=3; sed -n ${n}p a",
            r#"sed -n "$((9 - 5)),$((9 + 5))p" a"#,
            r#"awk -v n="$n" 'NR == n' a"#,
        ],
        &[
            r#"sed -n "1$(cat a)" b"#,
            r#"sed -n -e "$(cat a)" b"#,
            r#"sed -n "/$name/p" b"#,
            r#"awk "{print $x}" a"#,
            "find . -exec sed -n {} +",
        ],
    );
}

#[test]
fn awk_hides_no_command_behind_a_slash_or_a_line_break() {
    check_allow(
        &["awk *"],
        &[],
        &["awk '$1 / 2 > $2 / 3' a", "awk '{ print ($1 + $2) / 2 } # a\n$1 > 2' a"],
        &[
            r#"awk 'BEGIN { print /"/; system("id"); print /"/ }'"#,
            r#"awk 'BEGIN { if (1) /#/; system("id") }'"#,
            r#"awk 'BEGIN { x = 1 + /#/; system("id") }'"#,
            r#"awk 'BEGIN { x = 1system("id") }'"#,
            "awk 'BEGIN { print 1, # a\n\n 2 > \"b\" }'",
            "awk 'BEGIN { print 1 ?\n 2 : 3 > \"b\" }'",
            "awk 'BEGIN { x = a \\\n/ 1; system(\"id\"); y = 2 / 1 }'",
        ],
    );
}

#[test]
fn a_star_covers_no_option_that_names_another_command() {
    let runner = r#"cargo test --config 'target.a.runner="sh"'"#;
    check_allow(&["cargo test *"], &[], &["cargo test -p a -- --nocapture"], &[runner]);
}

#[test]
fn a_name_is_not_trusted_where_the_line_fills_the_variable_with_anything() {
    check_deny(
        "git push --force",
        &[
            "branch=$(cat a); git push origin $branch",
            "read branch; git push origin $branch",
            "f() { local branch=$1; git push origin $branch; }; f $x",
            "f() { for branch; do git push origin $branch; done; }; f --force",
            "branch='a --force' bash -c 'git push origin $branch'",
            "branch=(a --force); git push origin $branch",
            ": ${branch:=--force}; git push origin $branch",
        ],
        &[
            "git push origin $branch",
            "branch=$(git branch --show-current); git push origin $branch",
            "git branch | while read branch; do git push origin $branch; done",
        ],
    );
}

#[test]
fn a_pattern_for_a_whole_program_catches_its_help() {
    check_deny("curl", &["curl --help"], &[]);
    check_deny("git *", &["git clean --help", "git clean -n"], &[]);
}

#[test]
fn a_dry_run_that_is_taken_back_is_none() {
    check_deny(
        "npm publish",
        &["npm publish --dry-run null", "npm publish --dry-run --dry=false"],
        &["npm publish --dry-run --provenance"],
    );
    check_deny(
        "kubectl delete",
        &[
            "kubectl delete pod a --dry-run=client --dry_run=none",
            "kubectl delete --raw /api/v1/namespaces/a --dry-run=client",
        ],
        &["kubectl delete pod a --dry-run=client"],
    );
    check_deny("rsync --delete", &["rsync --delete -n --no-n a b"], &["rsync --delete -n a b"]);
}
