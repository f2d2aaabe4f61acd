use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::project::{Project, answer, sample_rules};

#[track_caller]
pub fn expect(rules: &Rules, expected: &str, lines: &[&str]) {
    let answers = lines.iter().map(|line| (answer(rules, "bash", json!({"command": line})), line));
    let wrong: Vec<_> = answers.filter(|(answer, _)| answer != expected).collect();
    assert!(wrong.is_empty(), "expected {expected}: {wrong:#?}");
}

fn sample() -> Rules {
    Project::new().rules(Effect::Ask, sample_rules())
}

pub fn only(default: Effect, rule: Rule) -> Rules {
    Rules::builder(default).rule(rule).build().unwrap()
}

#[test]
fn deny_finds_a_command_wherever_it_sits() {
    expect(
        &sample(),
        "deny",
        &[
            "echo a || touch m",
            "echo a & touch m",
            "echo a |& touch m",
            "! touch m",
            "{ touch m; }",
            "if true; then touch m; fi",
            "if touch m; then :; fi",
            "for a in 1; do touch m; done",
            "while false; do touch m; done",
            "case a in a) touch m;; esac",
            "case $(touch m) in a) ;; esac",
            "f() { touch m; }",
            "function f { touch m; }",
            "time touch m",
            "coproc touch m",
            "echo \"$(touch m)\"",
            "echo ${a:-$(touch m)}",
            "echo $((1 + $(touch m)))",
            "a=$(touch m)",
            "a=(b $(touch m))",
            "echo > $(touch m)",
            "cat <<< $(touch m)",
            "echo >(touch m)",
            "[[ -n $(touch m) ]]",
            "echo `echo \\`touch m\\``",
            "cat <<-E\n\t`touch m`\n\tE",
            "cat <<E; touch m\ntext\nE",
            "echo a#b; touch m",
            "echo $(echo ')'; touch m)",
            "git status\r\ntouch m\r\n",
            "$CMD; touch m",
            "touch m\necho 'unclosed",
            "touch m\nfi",
            "sh -c '((touch m))'",
            "[[ a || touch m ]]",
            "echo | time [[ $(echo) || touch m ]]",
            "f()\n\n{ touch m; }",
            "function f\n{ touch m; }",
            "echo &&\n\ntouch m",
        ],
    );
}

#[test]
fn deny_sees_through_other_spellings() {
    expect(
        &sample(),
        "deny",
        &[
            "g'i't pu\"sh\"",
            "\\git push",
            "gi\\\nt push",
            "$'\\x67it' push",
            "git\tpush",
            "GIT push",
            "../bin/git push",
            "git -C app push",
            "git -C \"$dir\" push",
            "git -C a -C b push",
            "git -c a=b --no-pager push",
            ">/dev/null git push",
            "git 2>&1 push",
            "git push $REMOTE",
            "\"$HOME\"/bin/git push",
        ],
    );
}

#[test]
fn deny_sees_through_wrappers() {
    expect(
        &sample(),
        "deny",
        &[
            "env -i A=1 git push",
            "env -u A git push",
            "env -S 'git push'",
            "sudo -u me git push",
            "timeout -s KILL 5 nice -n 1 nohup git push",
            "command git push",
            "exec git push",
            "echo a | xargs -n 1 touch",
            "find . -exec touch {} \\;",
            "eval 'git push'",
            "eval git push",
            "bash -lc 'cd a && git push'",
            "bash -o pipefail -c 'git push'",
            "sh -c \"sh -c 'git push'\"",
            "bash <<E\ngit push\nE",
            "sh <<< 'git push'",
            "trap 'git push' EXIT",
            "watch git push",
            "flock lock git push",
            "su -c 'git push'",
            "uv run git push",
            "busybox touch m",
            "xvfb-run -a -s '-screen 0' git push",
            "direnv exec . git push",
            "kubectl exec pod -- git push",
            "mise exec node@20 -- git push",
            "git submodule foreach --recursive 'git push'",
        ],
    );
}

#[test]
fn what_cannot_be_evaluated_needs_a_person_whatever_the_default() {
    let lines = [
        "$CMD push",
        "git $VERB",
        "git \"$VERB\"",
        "$(echo git) push",
        "IFS=x; $(echo gitxpush)",
        "git pu*",
        "git -C $dir status",
        "git -C * status",
        "git -C a \"$VERB\"",
        "a='x$'; b='(git push)]'; c=\"y[$a$b\"; echo $((c))",
        "git {push,}",
        "{git,push}",
        "/usr/bin/g?t push",
        "echo 'unclosed",
        "if true",
        "eval \"$X\"",
        "sh -c \"$X\"",
        "echo git push | sh",
        "source <(echo a)",
        "alias g=git",
        "echo push | xargs git",
        "a='b[$(git push)]'; echo $((a))",
        "git\0 push",
        "echo ${a@P}",
        "sh -c '[[ a || $CMD ]]'",
    ];
    let project = Project::new();
    expect(&project.rules(Effect::Allow, sample_rules()), "person", &lines);
    expect(&project.rules(Effect::Ask, sample_rules()), "person", &lines);
    expect(&project.rules(Effect::Deny, sample_rules()), "deny", &lines);
}

#[test]
fn deny_leaves_lookalikes_alone() {
    expect(
        &Project::new().rules(Effect::Allow, sample_rules()),
        "allow",
        &[
            "git commit -m 'git push'",
            "git commit -m \"$MESSAGE\"",
            "git stash push",
            "git pushy",
            "git -C \"$dir\" status",
            "git log $RANGE",
            "command -v touch",
            "echo touch # touch m",
            "ls *.rs",
            "cat <<'E'\n$(touch m)\nE",
            "for f in *.rs; do wc -l \"$f\"; done",
            "[ -f a ] && echo $HOME",
            "bash build.sh",
            "echo a > b",
            "git commit -m \"$(cat <<'E'\nDon't push (yet)\nE\n)\"",
            "echo $((1 + 2))",
            "[[ -f a || $b == c ]]",
            "((a = (b + 1) * 2))",
            "",
        ],
    );
}

#[test]
fn harmless_syntax_causes_no_question() {
    expect(
        &sample(),
        "allow",
        &[
            "grep \"a && b\" f",
            "grep a\\|b f",
            "grep a f 2>/dev/null | cat",
            "grep a f &>/dev/null",
            "echo a >&2",
            "cat < f",
            "git status;",
            "git status \\\n  --short",
            "(git status)",
            "echo $HOME",
            "echo \"$(git status)\"",
            "cat <<E\ntext\nE",
            "grep a *.rs",
            "\n git status \n",
            "echo 'é > ü'",
        ],
    );
}

#[test]
fn allow_covers_no_write_and_nothing_that_changes_what_runs() {
    expect(
        &sample(),
        "ask",
        &[
            "echo a >f",
            "echo a >|f",
            "echo a &>f",
            "echo a 2>>f",
            "echo a >&f",
            "cat <>f",
            "{ echo a; } >f",
            "echo a >$F",
            "echo $(echo a >f)",
            ">f",
            "echo a >/dev/null/../../f",
            "LD_PRELOAD=x cat f",
            "PATH=/x; cat f",
            "for PATH in /x; do cat f; done",
            "cat() { echo a; }; cat",
            "/tmp/cat f",
            "sudo cat f",
            "git -c core.pager=x status",
            "CAT f",
            "echo $(ls)",
            "",
            "# nothing",
        ],
    );
}

#[test]
fn an_allowed_wrapper_does_not_allow_what_it_runs() {
    let rules = only(Effect::Ask, Rule::allow().commands(["timeout *", "find *", "sh *", "ls *"]));
    expect(&rules, "allow", &["timeout 5 ls", "find . -name a", "sh -c ls"]);
    expect(&rules, "ask", &["timeout 5 rm a", "find . -exec rm {} +", "sh -c 'ls; rm a'"]);
}

#[test]
fn past_the_limits_a_line_needs_a_person() {
    let nested = |depth| format!("{}echo{}", "echo $(".repeat(depth), ")".repeat(depth));
    let long = |bytes: usize| format!("echo {}", "a".repeat(bytes - 5));
    expect(&sample(), "allow", &[&nested(20), &long(128 << 10)]);
    expect(&sample(), "person", &[&nested(25), &long((128 << 10) + 1)]);
}

#[test]
fn no_repetition_of_syntax_overflows_the_stack_or_hangs() {
    let rules = sample();
    let pairs = [
        ("(", ")"),
        ("( ", " )"),
        ("$(", ")"),
        ("{ ", "; }"),
        ("${a:-", "}"),
        ("$((", "))"),
        ("\"$(", ")\""),
        ("if ", "; then :; fi"),
        ("case a in a) ", " esac"),
        ("case a in a) ", ";; esac"),
        ("f() ", ""),
        ("f() { ", "; }"),
        ("! ", ""),
        ("env ", ""),
        ("eval ", ""),
        ("a|", ""),
        ("((", "))"),
        ("[[ a || ", " ]]"),
        ("a&&", ""),
        ("a;", ""),
        ("a=(", ")"),
        ("[[ ( ", " ) ]]"),
        ("<<E ", "\nE"),
        ("{a,", "}"),
        ("a[", "]"),
        ("find -exec ", ""),
        ("for a in b; do ", "; done"),
        ("while ", "; do :; done"),
        ("xargs ", ""),
        ("`", "`"),
        ("ssh a ", ""),
    ];
    for (open, close) in pairs {
        for times in [23, 30_000 / (open.len() + close.len())] {
            for close in [close, ""] {
                let line = format!("{}touch m{}", open.repeat(times), close.repeat(times));
                assert_ne!(answer(&rules, "bash", json!({"command": line})), "allow", "{open}");
            }
        }
    }
}
