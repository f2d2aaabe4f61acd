//! Commands behind the options of other programs, and patterns over a line's text.

use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::commands::{expect, only};

fn denying(patterns: &[&str]) -> Rules {
    only(Effect::Allow, Rule::deny().commands(patterns))
}

#[test]
fn no_option_hides_what_follows_it() {
    expect(
        &denying(&["git push *", "pip install *"]),
        "deny",
        &[
            "xargs -en git push",
            "xargs -ia git push",
            "xargs -l1 -0r git push",
            "xargs --max-a 1 git push",
            "xargs --new value git push",
            "watch -dn git push",
            "sudo -Z value git push",
            "timeout --new 1 5 git push",
            "nice -10 git push",
            "ssh host -t 'git push'",
            "ssh -p 22 host -o A=b -- git push",
            "ssh -o 'ProxyCommand=git push' host",
            "ssh host <<E\ngit push\nE",
            "ssh host bash <<E\ngit push\nE",
            "sshpass -p a ssh host 'cd a && git push'",
            "uv run --env-file vars git push",
            "uv --directory a run --new git push",
            "uv tool run pip install a",
            "poetry -C a run git push",
            "tower-tool run --config a.toml -- git push",
            "CLAUDE_CODE_SHELL_PREFIX=tower-tool tower-tool 'cd a && git push'",
            "conda run -n base --no-capture-output pip install a",
            "npx -c 'git push'",
            "npx --call='git push'",
            "npx -y cross-env A=1 git push",
            "npm --prefix a exec -c 'git push'",
            "pnpm --filter a exec git push",
            "python3.12 -u -m pip install a",
            "python -Impip install a",
            "docker --context a exec -it --new b api git push",
            "docker container exec api git push",
            "docker compose -f a.yml exec -T api sh -c 'git push'",
            "docker-compose run --rm api git push",
            "docker run --rm -v a:/b image git push",
            "kubectl -n a exec pod -c b git push",
            "git -C . submodule --quiet foreach git push",
            "git rebase -x 'git push' main",
            "git rebase -ix'git push' main",
            "git -c a=b rebase main --exe='git push'",
            "git bisect run git push",
            "git -c alias.p=push p",
            "git -c 'alias.p=!git push' p",
            "uv pip install a",
            "bash --new value -c 'git push'",
            "docker run --entrypoint git -v a:/b image push",
            "su --command='git push' me",
            "nix-shell -p git --run 'git push'",
            "nix develop -c git push",
            "tmux new-session -d -s a 'git push'",
            "hyperfine --runs 1 'git push'",
        ],
    );
}

#[test]
fn a_launched_program_that_is_unknown_needs_a_person() {
    let rules = denying(&["git push *"]);
    expect(&rules, "person", &["ssh host \"$CMD\"", "uv run $CMD push"]);
    expect(&rules, "allow", &["ssh \"$HOST\" ls", "uv run --with \"$A\" pytest"]);
}

#[test]
fn the_arguments_of_a_launched_program_are_no_command() {
    expect(
        &denying(&["git push *", "touch *"]),
        "allow",
        &[
            "xargs -0 grep touch",
            "sudo -n echo git push",
            "env -i echo touch",
            "ssh -t host echo git push",
            "ssh host grep -r touch .",
            "docker exec -it api echo touch",
            "docker logs touch",
            "uv run pytest -k touch",
            "uv add touch",
            "git log -x touch",
            "git rebase main",
        ],
    );
}

#[test]
fn an_unknown_option_of_a_wrapper_is_never_allowed() {
    let rules = only(Effect::Ask, Rule::allow().commands(["xargs *", "echo *"]));
    expect(&rules, "allow", &["xargs -0rt -n1 echo", "xargs --null --new=1 echo"]);
    expect(
        &rules,
        "ask",
        &["xargs -en touch echo", "xargs -Z echo touch", "xargs --new echo touch"],
    );
}

#[test]
fn a_long_option_may_be_shortened() {
    let rules =
        denying(&["rm -rf", "git reset --hard", "git push --force-with-lease", "a --mode=w*"]);
    expect(
        &rules,
        "deny",
        &["rm --r --f a", "git reset --ha", "git push --force-w", "a --mo=write"],
    );
    expect(
        &rules,
        "allow",
        &["git reset --help", "git push --force", "git reset -- a", "a --mo=read"],
    );
}

#[test]
fn a_text_pattern_sees_all_that_is_written() {
    expect(
        &denying(&["*DROP TABLE*", "*HUSKY=0*", "*.pgpass*"]),
        "deny",
        &[
            "psql <<'E'\nDROP\n  TABLE t;\nE",
            "psql <<< 'DROP TABLE t'",
            "{ psql; } <<E\nDROP TABLE t;\nE",
            "psql -c \"$(cat <<'E'\nDROP TABLE t\nE\n)\"",
            "q='DROP TABLE t'; psql -c \"$q\"",
            "for q in 'DROP TABLE t'; do :; done",
            "q=('DROP TABLE t')",
            "HUSKY=0 git commit",
            "env HUSKY=0 git commit",
            "cat < ~/.pgpass",
            "echo a >> ~/.pgpass",
            "cat $HOME/.pgpass",
        ],
    );
}

#[test]
fn a_text_pattern_asks_only_where_an_expansion_could_matter() {
    let harmless =
        ["ls src/*.rs", "echo $A", "cargo test src/*", "wc -l \"$f\"", "git commit -m \"$M\""];
    for (pattern, open) in [
        (
            "*--no-verify*",
            &[
                "git commit $A",
                "git commit \"$(a)\"",
                "git commit --no-*",
                "git commit -F -m \"$A\"",
                "a | xargs git commit",
            ][..],
        ),
        ("*DROP TABLE*", &["psql -c \"$Q\"", "psql -c \"select 1; $Q\"", "psql <<E\n$Q\nE"]),
        ("*HUSKY=0*", &["HUSKY=$A git commit", "export HUSKY=$A", "make $A"]),
        ("*.pgpass*", &["cat ~/.pgp*", "cat $F", "b && a=.pg; cat ${a}pass"]),
    ] {
        expect(&denying(&[pattern]), "allow", &harmless);
        expect(&denying(&[pattern]), "person", open);
    }
}

#[test]
fn a_message_from_a_here_document_is_literal_text() {
    let rules = Rules::builder(Effect::Ask)
        .rule(Rule::allow().commands("git commit *"))
        .rule(Rule::deny().commands(["git commit --no-verify *", "touch *"]))
        .build()
        .unwrap();
    let commit = |inner| format!("git commit \"$({inner})\"");
    for (expected, inner) in [
        ("allow", "cat <<'E'\na $(touch m) `b` )\nE\n"),
        ("allow", "cat <<\"E\"\nit's\nE\n  "),
        ("allow", "cat <<-E\n\ta\n\tE\n"),
        ("deny", "cat <<'E'\n--no-verify\nE\n"),
        ("deny", "cat <<E\n$(touch m)\nE\n"),
        ("deny", "cat <<'E'\na\nE\ntouch m"),
        ("deny", "cat <<'E' | touch m\na\nE\n"),
        ("person", "cat f <<'E'\na\nE\n"),
    ] {
        expect(&rules, expected, &[&commit(inner)]);
    }
    expect(&rules, "person", &[&format!("cat() {{ a; }}; {}", commit("cat <<'E'\na\nE\n"))]);
}

#[test]
fn claude_codes_spelling_of_a_prefix_is_understood() {
    let rules = only(Effect::Ask, Rule::allow().commands(["git status:*", "ls:*"]));
    expect(&rules, "allow", &["git status", "git status -s a", "ls", "ls -la"]);
    expect(&rules, "ask", &["git statusx", "lsof", "ls; rm a"]);
    expect(&denying(&["rm -rf:*"]), "deny", &["rm -rf a", "rm -fr a", "rm -r -f a"]);
}

#[test]
fn an_exception_is_read_so_that_it_never_lets_more_pass_than_it_says() {
    let deny =
        only(Effect::Allow, Rule::deny().commands("git push *").except("git push --dry-run *"));
    expect(&deny, "allow", &["git push --dry-run origin"]);
    expect(&deny, "deny", &["git push -o --dry-run", "git push --dry-run; git push"]);
    let allow = only(Effect::Ask, Rule::allow().commands("git *").except("git push"));
    expect(&allow, "allow", &["git status"]);
    expect(&allow, "ask", &["git -C a push origin", "git $VERB"]);
}

#[test]
fn a_variable_may_be_set_only_where_the_rule_lists_it() {
    let rule = Rule::allow().commands(["cargo test *", "make"]);
    expect(&only(Effect::Ask, rule.clone()), "ask", &["NO_COLOR=1 cargo test", "CI=1 make"]);

    let rules = only(Effect::Ask, rule.allow_env(["CI", "NO_COLOR", "LANG"]));
    expect(&rules, "allow", &["CI=true NO_COLOR=1 cargo test", "CI=1 make", "LANG=C.UTF-8 make"]);
    let others =
        ["RUSTC_WRAPPER=a cargo test", "CI=1 PATH=bin make", "ci=1 make", "CI=1 ls", "CI=1"];
    expect(&rules, "ask", &others);
    expect(&rules, "ask", &["LANG=../a make", "CI=$A make", "CI=$(ls) make", "CI+=1 make"]);
}

#[test]
fn one_rules_variables_do_not_reach_another_rule() {
    let rules = [
        Rule::allow().commands(["make", "git push *"]).allow_env(["CI"]),
        Rule::allow().commands("ls *"),
        Rule::deny().commands("git push *").except("git push --dry-run *"),
    ];
    let rules = Rules::builder(Effect::Ask).rules(rules).build().unwrap();
    expect(&rules, "allow", &["CI=1 make && ls", "git push --dry-run"]);
    expect(&rules, "ask", &["make && CI=1 ls"]);
    expect(&rules, "deny", &["CI=1 git push --dry-run"]);
}

#[test]
fn a_list_of_variables_that_could_do_nothing_is_refused() {
    let fault = |rule| Rules::builder(Effect::Ask).rule(rule).build().unwrap_err().to_string();
    for name in ["RUST_*", "CI=1", "CI, LANG", "", "1A"] {
        let message = fault(Rule::allow().commands("make").allow_env([name]));
        assert!(message.contains("the name of one variable"), "{message}");
    }
    for rule in [Rule::deny().commands("make"), Rule::allow().tools("bash")] {
        assert!(fault(rule.allow_env(["CI"])).contains("allow rules with a command"));
    }
}
