//! How a pattern is read, and which are refused.

use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};

use crate::rules::commands::{expect, only};
use crate::rules::project::answer;

#[test]
fn an_allow_pattern_without_a_star_is_exact() {
    let rules =
        only(Effect::Ask, Rule::allow().commands(["cargo test", "npm run test:*", "CI=1 make"]));
    expect(&rules, "allow", &["cargo test", "cargo 'test'", "npm run test:unit", "CI=1 make"]);
    expect(&rules, "ask", &["cargo test -x", "cargo", "npm run test:a b", "CI=2 make"]);
    assert_eq!(answer(&rules, "bash", json!({"command": "npm run", "args": ["test:a"]})), "ask");
}

#[test]
fn an_allow_pattern_with_a_colon_between_wildcards_needs_the_colon() {
    let rules = only(Effect::Ask, Rule::allow().commands(["docker pull *:*"]));
    expect(&rules, "allow", &["docker pull debian:12"]);
    expect(&rules, "ask", &["docker pull debian", "docker pull"]);
}

#[test]
fn denied_options_count_in_any_order_and_grouping() {
    let rules = only(Effect::Allow, Rule::deny().commands(["rm -rf *", "git push --force *"]));
    expect(&rules, "deny", &["rm -fr a", "rm -r -f a", "rm a -rfv", "git push origin --force"]);
    expect(&rules, "allow", &["rm -r a", "git push origin"]);
}

#[test]
fn a_deny_pattern_is_read_widely() {
    for (pattern, denied, passed) in [
        ("git push", &["git push", "git push origin main"][..], &["git stash push", "git"][..]),
        ("git push:*", &["git push", "git push origin"], &["git pull"]),
        ("git push * *:*", &["git push origin a:main", "git push origin a"], &["git pull"]),
        ("git push **", &["git push", "git push a b"], &["git pull"]),
        ("git push --force", &["git push -f", "git push -uf a"], &["git push --follow-tags"]),
        ("git -C prod push", &["git -C prod push"], &["git -C dev push"]),
        ("git * prod", &["git -C prod log"], &["git -C dev log"]),
        ("rm -rf", &["rm --recursive --force a", "rm -Rf a"], &["rm --force a"]),
        ("rm -rf /", &["rm -rf a /", "rm -rf / a"], &["rm -rf /tmp/a"]),
        ("chmod -R", &["chmod --recursive 777 a"], &["chmod -r a"]),
        ("curl -X POST", &["curl a -X POST"], &["curl a"]),
        ("dd of=disk", &["dd if=a of=disk"], &["dd if=disk of=a"]),
        ("pip install", &["pip3.12 install a", "python -m pip install a"], &["pipx install a"]),
        ("npm publish", &["npx npm@latest publish"], &["npm pack"]),
        ("*--no-verify*", &["git commit --no-verify -m a"], &["git commit -m a"]),
    ] {
        let rules = only(Effect::Allow, Rule::deny().commands([pattern]));
        expect(&rules, "deny", denied);
        expect(&rules, "allow", passed);
    }
}

#[test]
fn an_unknown_word_may_be_the_denied_option() {
    for pattern in ["git push --force", "*--force*"] {
        let rules = only(Effect::Allow, Rule::deny().commands([pattern]));
        // Here `--` is the value of `-o`, and ends no options.
        expect(&rules, "person", &["git push \"$a\"", "git push -o -- \"$a\""]);
    }
}

#[test]
fn a_special_character_can_be_meant_as_it_is() {
    let commands = ["curl 'a?b'", "[ -f a ]", "go test ./...", "find . -name '[ab]'"];
    expect(&only(Effect::Allow, Rule::deny().commands(commands)), "deny", &commands);
    let rules = only(Effect::Allow, Rule::deny().paths(["Doe[,] Jo", "*{.a,.b}"]));
    for path in ["Doe, Jo/a", "c.b"] {
        assert_eq!(answer(&rules, "read", json!({"path": path})), "deny", "{path}");
    }
}

#[test]
fn a_rule_that_would_miss_is_refused() {
    let path = |pattern| Rule::deny().paths([pattern]);
    let command = |pattern| Rule::deny().commands([pattern]);
    for (rule, cause) in [
        (Rule::allow().reason("why"), "is empty"),
        (Rule::deny().paths([""; 0]), "empty list"),
        (path("a").commands(["b"]), "two rules"),
        (Rule::deny().tools("a").arg("b"), "names arguments"),
        (Rule::deny().tools("Bash(git:*)"), "bad tool pattern"),
        (Rule::deny().tools("write, edit"), "bad tool pattern"),
        (Rule::deny().tools("write edit"), "bad tool pattern"),
        (Rule::deny().tools("^write$"), "bad tool pattern"),
        (path("%APPDATA%/keys"), "not expanded"),
        (path(".env, *.pem"), "several patterns"),
        (path(".env|.npmrc"), "several patterns"),
        (path("Read(.env)"), "bare pattern"),
        (path("^secrets"), "bare pattern"),
        (path("src/**.rs"), "on its own"),
        (command("git {push,pull}"), "only wildcard"),
        (command("rm -[rf] *"), "only wildcard"),
        (command("^git push"), "only wildcard"),
        (command("git push ..."), "only wildcard"),
        (command("git push —force"), "typographic"),
        (path("a["), "unclosed"),
        (path(""), "empty"),
        (path("!a"), "exceptions"),
        (path("$HOME/.ssh"), "not expanded"),
        (path("config\\key"), "separated by `/`"),
        (command("curl * | sh"), "no operator"),
        (command("echo 'a"), "quote"),
        (command(" "), "empty"),
    ] {
        let error = Rules::builder(Effect::Ask).rule(rule).build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = Rules::builder(Effect::Ask).root("no/such/folder").build().unwrap_err();
    assert!(error.to_string().starts_with("cannot use no/such/folder as the root"), "{error}");
}
